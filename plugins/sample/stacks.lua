-- From recorded addresses to functions, loops and lines.
local categories = require("common.categories")

local stacks = {}

--- A function, or all the code of an object that is in none.
---@class sample.Owner
---@field name string
---@field object string
---@field category string
---@field func bina.Function?

---@class sample.Place
---@field owner sample.Owner
---@field address integer
---@field block bina.Block?
---@field instruction bina.Instruction?
---@field loop bina.Loop?

---@class sample.Thread
---@field rank integer
---@field thread integer from 0, in the order of creation

---@class sample.Stack
---@field places sample.Place[] the innermost first
---@field thread sample.Thread
---@field count integer
---@field weight number nanoseconds

---@class sample.Resolver
---@field owners table<any, sample.Owner>
---@field threads table<integer, sample.Thread>
---@field places table<any, table<integer, sample.Place>>
local Resolver = {}
Resolver.__index = Resolver

---@param object string
---@param binary bina.Binary?
---@param address integer
---@return sample.Owner
function Resolver:owner(object, binary, address)
  local fn = binary and binary:func(address)
  local stub = binary and not fn and binary:symbol_at(address)
  local name = fn and fn.name
    or stub and stub.name .. "@plt"
    or object:find("^%[") and object
    or ("[%s]"):format(bina.sys.basename(object))
  local key = fn or object .. "\0" .. name
  self.owners[key] = self.owners[key]
    or { name = name, object = object, func = fn, category = categories.of(object, name) }
  return self.owners[key]
end

--- Gives the places of one object, each made on first use.
---@param object string
---@param binary bina.Binary?
---@return table<integer, sample.Place>
function Resolver:places_in(object, binary)
  local key = binary or object
  self.places[key] = self.places[key]
    or setmetatable({}, {
      __index = function(places, address)
        local block = binary and binary:block_at(address)
        local place = { owner = self:owner(object, binary, address), address = address, block = block }
        for insn in block and block:instructions() or bina.each({}) do
          place.instruction = insn.address <= address and insn or place.instruction
        end
        places[address], place.loop = place, block and block.loop
        return places[address]
      end,
    })
  return self.places[key]
end

--- Where a stack enters the body of an OpenMP region for the last time, counting from the innermost frame.
---@param places sample.Place[]
---@return integer? body
---@return boolean has_callers the program's own frames lie beyond the runtime's
local function region_of(places)
  local body, has_callers = nil, false
  for i, place in ipairs(places) do
    local category, caller = place.owner.category, places[i + 1]
    if category ~= "openmp" and category ~= "system" then
      local entered = caller and caller.owner.category == "openmp"
      body, has_callers = entered and i or body, body ~= nil and not entered
    end
  end
  return body, has_callers
end

--- A worker's stack starts in the OpenMP runtime. It gets the callers that the region had on the thread that started
--- it, shared out by their time there, so that the loop around a parallel region is charged with all its threads.
---@param all sample.Stack[]
---@return sample.Stack[]
local function adopt_workers(all)
  local origins, workers, result = {}, {}, {}
  for _, stack in ipairs(all) do
    local body, has_callers = region_of(stack.places)
    if body and has_callers then
      local owner, callers = stack.places[body].owner, table.move(stack.places, body + 1, #stack.places, 1, {})
      local key = {}
      for i, place in ipairs(callers) do
        key[i] = ("%p"):format(place)
      end
      local known = (origins[owner] or { total = 0 }) --[[@as table]]
      local name = table.concat(key)
      if not known[name] then
        known[name] = { callers = callers, weight = 0 }
        table.insert(known, known[name])
      end
      origins[owner], known.total, known[name].weight =
        known, known.total + stack.weight, known[name].weight + stack.weight
    end
    table.insert(body and not has_callers and workers or result, stack)
  end
  for _, stack in ipairs(workers) do
    local body = assert(region_of(stack.places))
    local known = origins[stack.places[body].owner]
    result[#result + 1] = not known and stack or nil
    for i, origin in ipairs(known or {}) do
      local places = table.move(origin.callers, 1, #origin.callers, body + 1, table.move(stack.places, 1, body, 1, {}))
      local weight = stack.weight * origin.weight / known.total
      table.insert(
        result,
        { places = places, thread = stack.thread, count = i == 1 and stack.count or 0, weight = weight }
      )
    end
  end
  return result
end

---@param recording sample.Recording
---@return sample.Stack[]
function Resolver:stacks_of(recording)
  local objects, threads, rank, all = { [0] = self:places_in("[unknown]") }, {}, recording.rank or 0, {}
  for i, path in ipairs(recording.objects) do
    local ok, binary = pcall(recording.open, path)
    if not ok then
      bina.warn(("%s; its samples stay without names"):format(binary))
    end
    objects[i] = self:places_in(path, ok and binary or nil)
  end
  for i in ipairs(recording.threads) do
    local key = rank << 32 | i
    self.threads[key] = self.threads[key] or { rank = rank, thread = i - 1 }
    threads[i] = self.threads[key]
  end
  for _, stack in ipairs(recording.stacks) do
    local places = {}
    for i = 4, #stack, 2 do
      places[#places + 1] = objects[stack[i]][stack[i + 1]]
    end
    table.insert(all, { places = places, thread = threads[stack[1]], count = stack[2], weight = stack[3] })
  end
  return adopt_workers(all)
end

--- The stacks of the recordings. It holds those of one at a time, so a job's size does not matter.
---@param recordings fun(): sample.Recording?
---@return fun(): sample.Stack?
function stacks.resolve(recordings)
  local resolver = setmetatable({ owners = {}, places = {}, threads = {} }, Resolver)
  return bina.flatten(recordings, function(recording)
    return bina.each(resolver:stacks_of(recording))
  end)
end

return stacks
