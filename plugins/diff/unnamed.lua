-- Pairs the functions of two stripped builds, which have no names to go by.
local unnamed = {}

---@class diff.Unnamed
---@field func bina.Function
---@field loops diff.Loop[]
---@field pair integer? the same for its partner

---@param loops diff.Loop[] by address
---@return diff.Unnamed[]
local function functions_of(loops)
  local list, known = {}, {}
  for _, loop in ipairs(loops) do
    local func = loop.main.func
    if not func.named and not known[func] then
      known[func] = { func = func, loops = {} }
      list[#list + 1] = known[func]
    end
    table.insert(known[func] and known[func].loops or {}, loop)
  end
  return list
end

---@param func bina.Function
---@return string
local function mnemonics_of(func)
  local words = {}
  for insn in func:instructions() do
    local mnemonic = insn.mnemonic
    words[#words + 1] = mnemonic ~= "nop" and mnemonic or nil
  end
  return table.concat(words, " ")
end

---@param func bina.Function
---@return string? the named functions that it calls, if any
local function callees_of(func)
  local names = {}
  for call in func:calls() do
    names[call.name and (not call.callee or call.callee.named) and call.name or ""] = true
  end
  names[""] = nil
  return next(names) and table.concat(bina.keys(names), " ")
end

---@param describe fun(func: bina.Function): string?
---@return fun(list: diff.Unnamed[]): table<diff.Unnamed, string>
local function by(describe)
  return function(list)
    local keys = {}
    for _, each in ipairs(list) do
      keys[each] = not each.pair and describe(each.func) or nil
    end
    return keys
  end
end

--- Linkers keep the order of the source, so what lies between the same two pairs belongs together.
---@param list diff.Unnamed[]
---@return table<diff.Unnamed, string>
local function by_neighbours(list)
  local keys, last, gap = {}, 0, {}
  for i = 1, #list + 1 do
    local pair = not list[i] and 0 or list[i].pair
    for _, each in ipairs(pair and gap or {}) do
      keys[each] = last .. " " .. pair
    end
    gap[#gap + 1] = list[i]
    last, gap = pair or last, pair and {} or gap
  end
  return keys
end

---@param list diff.Unnamed[]
---@param keys table<diff.Unnamed, string>
---@return table<string, diff.Unnamed[]>
local function grouped(list, keys)
  local groups = {}
  for _, each in ipairs(list) do
    if keys[each] then
      groups[keys[each]] = groups[keys[each]] or {}
      table.insert(groups[keys[each]], each)
    end
  end
  return groups
end

--- Gives the loops of partners one group, and those of a function without a partner a group of their own.
---@param before diff.Loop[]
---@param after diff.Loop[]
function unnamed.pair(before, after)
  local old, new, count = functions_of(before), functions_of(after), 0
  for _, keys_of in ipairs({ by(mnemonics_of), by(callees_of), by_neighbours }) do
    local olds, news = grouped(old, keys_of(old)), grouped(new, keys_of(new))
    for _, key in ipairs(bina.keys(olds)) do
      for i, each in ipairs(#olds[key] == #(news[key] or {}) and olds[key] or {}) do
        count = count + 1
        each.pair, news[key][i].pair = count, count
      end
    end
  end
  for which, list in ipairs({ old, new }) do
    for i, each in ipairs(list) do
      for _, loop in ipairs(each.loops) do
        loop.group = each.pair and ("pair %08d"):format(each.pair) or ("side %d %08d"):format(which, i)
      end
    end
  end
end

return unnamed
