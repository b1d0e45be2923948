-- Several programs side by side: their traits are standardized, then seen on principal axes and by nearest neighbour.
local components = require("common.components")

local AXES, NAMED_TRAITS = 3, 3

--- The traits that all programs have and that differ, each scaled to mean 0 and deviation 1. Footprints span orders of
--- magnitude, and go by their logarithm.
---@param programs { traits: mica.Trait[] }[]
---@return number[][] points
---@return string[] names
local function standardize(programs)
  local points, names, values = {}, {}, {}
  for i, program in ipairs(programs) do
    points[i] = {}
    for _, trait in ipairs(program.traits) do
      values[trait.name] = values[trait.name] or {}
      table.insert(values[trait.name], trait.per and trait.value or math.log(1 + trait.value))
    end
  end
  for _, name in ipairs(bina.keys(values)) do
    local mean, variance = 0, 0
    for _, value in ipairs(values[name]) do
      mean = mean + value / #programs
    end
    for _, value in ipairs(values[name]) do
      variance = variance + (value - mean) ^ 2 / #programs
    end
    if #values[name] == #programs and variance > 1e-6 then -- a trait that hardly differs would be noise blown up
      names[#names + 1] = name
      for i, value in ipairs(values[name]) do
        points[i][#names] = (value - mean) / math.sqrt(variance)
      end
    end
  end
  return points, names
end

---@param a number[]
---@param b number[]
---@return number
local function distance(a, b)
  local sum = 0
  for k = 1, #a do
    sum = sum + (a[k] - b[k]) ^ 2
  end
  return math.sqrt(sum / math.max(#a, 1))
end

---@param axis number[]
---@param names string[]
---@return string[]
local function heaviest(axis, names)
  local order, found = {}, {}
  for k in ipairs(axis) do
    order[k] = k
  end
  table.sort(order, function(a, b)
    return math.abs(axis[a]) > math.abs(axis[b]) or math.abs(axis[a]) == math.abs(axis[b]) and a < b
  end)
  for i = 1, math.min(NAMED_TRAITS, #order) do
    found[i] = (axis[order[i]] < 0 and "-" or "") .. names[order[i]]
  end
  return found
end

--- Adds `pc1` to `pc3`, `nearest` and `distance` to each program's record, and gives the axes' records.
---@param programs { traits: mica.Trait[], record: table }[]
---@return table[]
return function(programs)
  local points, names = standardize(programs)
  local coordinates, explained, axes = components(points, AXES)
  for i, program in ipairs(programs) do
    local record = program.record
    record.pc1, record.pc2, record.pc3 = table.unpack(coordinates[i])
    for k, other in ipairs(programs) do
      if k ~= i and distance(points[i], points[k]) < (record.distance or math.huge) then
        record.nearest, record.distance = other.record.name, distance(points[i], points[k])
      end
    end
  end
  local records = {}
  for axis = 1, math.min(AXES, #programs - 1, #names) do
    records[axis] =
      { name = "pc" .. axis, explained = explained[axis], traits = table.concat(heaviest(axes[axis], names), " ") }
  end
  return records
end
