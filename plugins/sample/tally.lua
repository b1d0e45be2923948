-- Adds up stacks by function, loop, line, instruction, call and thread.
local categories = require("common.categories")

--- Nanoseconds: with the innermost frame here; with any frame here; and in libraries that were called from here.
---@class sample.Sum
---@field key any
---@field own number
---@field total number
---@field called number
---@field peak number the most that `own` and `called` came to on one rank
---@field rank integer?
---@field in_rank number?
---@field order integer
---@field stack sample.Stack? the last that `total` counted, since recursion brings one place several times

---@class sample.Sums
---@field by_key table<any, sample.Sum>
---@field list sample.Sum[]
local Sums = {}
Sums.__index = Sums

---@return sample.Sums
local function new_sums()
  return setmetatable({ by_key = {}, list = {} }, Sums)
end

---@param key any
---@param stack sample.Stack
---@param field? "own"|"called"
function Sums:add(key, stack, field)
  local sum = self.by_key[key]
  if not sum then
    sum = { key = key, own = 0, total = 0, called = 0, peak = 0, order = #self.list }
    self.by_key[key], self.list[#self.list + 1] = sum, sum
  end
  if sum.stack ~= stack then
    sum.total, sum.stack = sum.total + stack.weight, stack
  end
  if field then
    local rank = stack.thread.rank
    sum.in_rank, sum.rank = (sum.rank == rank and sum.in_rank or 0) + stack.weight, rank
    sum[field], sum.peak = sum[field] + stack.weight, math.max(sum.peak, sum.in_rank)
  end
end

--- The sums, with the most own time first.
---@return sample.Sum[]
function Sums:ranked()
  table.sort(self.list, function(a, b)
    if a.own ~= b.own then
      return a.own > b.own
    end
    return a.total > b.total or a.total == b.total and a.order < b.order
  end)
  return self.list
end

--- One table for each pair of values, to serve as a key.
---@return fun(first: any, second: any): any[]
local function pair_maker()
  local made = {}
  return function(first, second)
    made[first] = made[first] or {}
    made[first][second] = made[first][second] or { first, second }
    return made[first][second]
  end
end

---@class sample.Tally
---@field weight number
---@field count integer
---@field functions sample.Sums by owner
---@field loops sample.Sums
---@field lines sample.Sums by { owner, { file, line } }
---@field places sample.Sums
---@field calls sample.Sums by { caller, callee }
---@field threads table<sample.Thread, table<string, number>> by category
---@field owners table<bina.Function, sample.Owner> of the loops
---@field categories table<string, number>

---@param tally sample.Tally
---@param stack sample.Stack
---@param pair fun(first: any, second: any): any[]
---@param sources table<sample.Place, any[]|false>
local function add_stack(tally, stack, pair, sources)
  local category, program = categories.of_stack(stack.places)
  local by_category = tally.threads[stack.thread] or {}
  tally.threads[stack.thread], by_category[category] = by_category, (by_category[category] or 0) + stack.weight
  tally.categories[category] = (tally.categories[category] or 0) + stack.weight
  tally.weight, tally.count = tally.weight + stack.weight, tally.count + stack.count

  -- Waiting for other threads or ranks is no loop's fault.
  local charged = category == "openmp" or category == "mpi"
  for i, place in ipairs(stack.places) do
    local field = i == 1 and "own" or i == program and category ~= "openmp" and category ~= "mpi" and "called" or nil
    tally.functions:add(place.owner, stack, field)
    tally.places:add(place, stack, field)
    if sources[place] then
      tally.lines:add(pair(place.owner, sources[place]), stack, field)
    end
    if i > 1 then
      tally.calls:add(pair(place.owner, stack.places[i - 1].owner), stack)
    end
    -- What runs outside any loop of the program's is charged to the nearest one that it was called from.
    local loop = place.loop
    if loop then
      tally.owners[loop.func] = place.owner
    end
    local takes = loop and not charged and place.owner.category == "program"
    charged, field = charged or takes or false, i == 1 and "own" or takes and "called" or nil
    while loop do
      tally.loops:add(loop, stack, field)
      loop, field = loop.parent, nil
    end
  end
end

---@param stacks fun(): sample.Stack? rank after rank
---@return sample.Tally
return function(stacks)
  local tally = { weight = 0, count = 0, owners = {}, threads = {}, categories = {} }
  for _, name in ipairs({ "functions", "loops", "lines", "places", "calls" }) do
    tally[name] = new_sums()
  end
  local pair, interned = pair_maker(), pair_maker()
  local sources = setmetatable({}, {
    __index = function(known, place)
      local file, line = nil, nil
      if place.owner.func then
        file, line = place.owner.func.binary:line_at(place.address)
      end
      known[place] = file and interned(file, line) or false
      return known[place]
    end,
  })
  for stack in stacks do
    add_stack(tally, stack, pair, sources)
  end
  return tally
end
