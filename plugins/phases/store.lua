-- A run's intervals in its part: phases.run.json, with names for their code and data, and phases.bb.
local name_data = require("common.data_names")
local native = require("phases.native")
local streams = require("common.streams")

local store = {}

local SMALLEST_INTERVAL = 1000

---@class phases.Interval
---@field thread integer
---@field start integer? instructions before it, in its thread
---@field instructions integer
---@field bbv number[] projected
---@field code table<string, integer> instructions in its heaviest loops and functions
---@field accesses integer?
---@field mv number[]?
---@field data table<string, integer>? accesses to its heaviest data
---@field working_set integer? bytes
---@field run integer?

--- From a flat list of ids and counts to counts by name.
---@param flat integer[]?
---@param names table<integer, string>
---@return table<string, integer>?
local function by_name(flat, names)
  local counts = {}
  for i = 1, #(flat or {}), 2 do
    local name = names[assert(flat)[i]]
    counts[name] = (counts[name] or 0) + assert(flat)[i + 1]
  end
  return flat and bina.json.object(counts)
end

---@param results table
---@param open fun(position: integer): bina.Binary?
local function put_names(results, open)
  local code, data = {}, {}
  for _, place in ipairs(results.code) do
    local binary = open(place.object)
    local block = binary and binary:block_at(place.address)
    code[place.id] = block and (place.is_loop and block.loop and block.loop.id or block.func.name)
      or bina.hex(place.address)
  end
  for _, each in ipairs(results.data) do
    name_data(each, open)
    data[each.id] = each.name
  end
  for _, interval in ipairs(results.intervals) do
    interval.code, interval.data = by_name(interval.code, code), by_name(interval.data, data)
  end
  results.code, results.data = nil, nil
end

---@param ctx bina.Context
---@param part bina.Part
---@return integer status
function store.record(ctx, part)
  local options, path = ctx.options, part:file("phases.bb")
  local memory, length, grain_bits =
    options.vectors == "both", math.tointeger(options.interval), math.tointeger(math.log(options.grain, 2))
  if not length or length ~= 0 and length < SMALLEST_INTERVAL then
    bina.misuse("--interval takes a number of instructions from %d", SMALLEST_INTERVAL)
  elseif not grain_bits or grain_bits < 6 or grain_bits > 30 then
    bina.misuse("--grain takes a power of two from 64")
  end
  local analysis <close> = native.new({ memory = memory, length = length, grain_bits = grain_bits, bb_path = path })
  local outcome, results =
    streams.run(ctx, part, { analyses = { analysis }, addresses = memory, follows_data = memory, skips_stack = memory })
  if results.problem then
    os.remove(path)
    bina.fail("cannot write %s: %s", path, results.problem)
  end
  put_names(results, streams.opener(part, outcome))
  results.outcome = outcome
  part:store("phases.run", results)
  return outcome.status
end

---@param part bina.Part
---@return { intervals: phases.Interval[], length: integer, outcome: bina.Outcome }
function store.load(part)
  return (bina.check(part:load("phases.run"), part.path .. " holds no whole result of phases; run the program again"))
end

return store
