-- Pairs the loops of two builds. An edit moves lines, so within a source function it goes by order, then by distance.

local GAP = 1000 -- the cost of leaving a loop without a partner: more than any distance between two lines

---@param loops diff.Loop[]
---@return table<string, diff.Loop[]>
local function by_group(loops)
  local groups = {}
  for _, loop in ipairs(loops) do
    groups[loop.group] = groups[loop.group] or {}
    table.insert(groups[loop.group], loop)
  end
  for _, group in pairs(groups) do
    table.sort(group, function(a, b)
      return a.position < b.position
    end)
  end
  return groups
end

--- The groups that the other side lacks, by their function's name; false where several have it.
---@param own table<string, diff.Loop[]>
---@param other table<string, diff.Loop[]>
---@return table<string, string|false>
local function strays(own, other)
  local found = {}
  for group, loops in pairs(own) do
    local func = not other[group] and loops[1].func
    if func then
      found[func] = found[func] == nil and group
    end
  end
  return found
end

--- A function that moved to another file, or whose file was renamed, is still the same.
---@param old table<string, diff.Loop[]>
---@param new table<string, diff.Loop[]> its groups take their old names
local function follow_moves(old, new)
  local gone = strays(old, new)
  for func, group in pairs(strays(new, old)) do
    if group and gone[func] then
      new[gone[func]], new[group] = new[group], nil
    end
  end
end

--- Aligns two lists in order, so that partners lie alike from the start or from the end of their group.
---@param old diff.Loop[]
---@param new diff.Loop[]
---@param matches { before: diff.Loop?, after: diff.Loop? }[] gets the result
local function align(old, new, matches)
  local function distance(i, j)
    local moved = new[j].position - old[i].position
    local first, last = new[1].position - old[1].position, new[#new].position - old[#old].position
    local unlike = moved ~= 0 and old[i].main.innermost ~= new[j].main.innermost and 20 or 0
    return math.min(math.abs(moved), math.abs(moved - first), math.abs(moved - last), GAP) + unlike
  end
  local costs = {}
  for i = #old + 1, 1, -1 do
    costs[i] = {}
    for j = #new + 1, 1, -1 do
      local left = #old + #new + 2 - i - j
      costs[i][j] = (old[i] and new[j])
          and math.min(distance(i, j) + costs[i + 1][j + 1], GAP + costs[i + 1][j], GAP + costs[i][j + 1])
        or GAP * left
    end
  end
  local i, j = 1, 1
  while old[i] or new[j] do
    local paired = old[i] and new[j] and costs[i][j] == distance(i, j) + costs[i + 1][j + 1]
    local gone = not paired and old[i] and (not new[j] or costs[i][j] == GAP + costs[i + 1][j])
    local before, after = (paired or gone) and old[i] or nil, not gone and new[j] or nil
    matches[#matches + 1], i, j = { before = before, after = after }, i + (before and 1 or 0), j + (after and 1 or 0)
  end
end

---@param before diff.Loop[]
---@param after diff.Loop[]
---@return { before: diff.Loop?, after: diff.Loop? }[]
return function(before, after)
  local old, new, names, matches = by_group(before), by_group(after), {}, {}
  follow_moves(old, new)
  for _, groups in ipairs({ old, new }) do
    for name in pairs(groups) do
      names[name] = true
    end
  end
  for _, name in ipairs(bina.keys(names)) do
    align(old[name] or {}, new[name] or {}, matches)
  end
  return matches
end
