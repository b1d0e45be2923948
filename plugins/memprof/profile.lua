-- The stored parts of a run, added up and tied to the code.
local categories = require("common.categories")
local store = require("memprof.store")
local streams = require("common.streams")

local COUNTS = { "loads", "stores", "accesses", "misses" }
local OF_CODE = { "lines", "pages", "conflicts", "bytes_loaded", "bytes_stored", "library_loads", "library_stores" }
local OF_ACCESSES = { "conflicts", "sampled", "aliased", "banked" }

--- A function's or a loop's figures.
---@class memprof.Code: memprof.Region
---@field handle bina.Function|bina.Loop
---@field own memprof.Instruction[] the listed accesses that are in no inner loop
---@field distances table<integer, integer>

---@class memprof.Instruction: memprof.Access
---@field insn bina.Instruction
---@field named common.Data?

---@class memprof.Profile
---@field first memprof.Stored
---@field total memprof.Counts|{ instructions: integer }
---@field code memprof.Code[]
---@field instructions memprof.Instruction[]
---@field data common.Data[]
---@field threads table[]
---@field distances table<integer, integer>
---@field sharing table[]
---@field traffic table[]
---@field calls table[]
---@field values table[]
---@field outcomes bina.Outcome[]
---@field known table<any, table> the entries of these lists, by what they stand for
local Profile = {}
Profile.__index = Profile

--- Gives the entry that stands for `key`: `made` if it is the first, or else the earlier one with `made` added.
---@param list table[]
---@param key any
---@param made table
---@param summed string[]
---@return table
function Profile:merge(list, key, made, summed)
  local entry = self.known[key]
  if entry then
    streams.add(entry, made, COUNTS)
    streams.add(entry, made, summed)
  else
    list[#list + 1], self.known[key] = made, made
  end
  return entry or made
end

---@param stored memprof.Stored
---@param open fun(position: integer): bina.Binary?
---@return table<integer, memprof.Code> by position in the stored regions
function Profile:add_code(stored, open)
  local found = {}
  for position, region in ipairs(stored.regions) do
    local binary = open(region.object)
    local block = binary and region.parent and binary:block_at(region.address)
    region.handle = binary and not region.parent and binary:func(region.address) or block and block.loop
    region.own, region.distances = {}, {}
    found[position] = region.handle and self:merge(self.code, region.handle, region, OF_CODE) or nil
  end
  for i = 1, #stored.distances, 3 do
    local position, distance, count = table.unpack(stored.distances, i, i + 2)
    self.distances[distance] = (self.distances[distance] or 0) + count
    while found[position] do
      found[position].distances[distance] = (found[position].distances[distance] or 0) + count
      position = stored.regions[position].parent
    end
  end
  return found
end

--- Blocks with one name from one line are one data.
---@param stored memprof.Stored
---@param open fun(position: integer): bina.Binary?
---@return table<integer, common.Data> by id
function Profile:add_data(stored, open)
  local found = {}
  for _, data in ipairs(stored.data) do
    data.binary = data.type and open(data.type_object)
    local key = ("%s %s %s %s"):format(
      data.name,
      data.file,
      data.line,
      data.kind == "static" and data.address or data["function"]
    )
    local whole = self:merge(self.data, key, data, { "lines", "blocks", "bytes" })
    whole.size, whole.born, whole.died =
      math.max(whole.size, data.size), math.min(whole.born, data.born), math.max(whole.died, data.died)
    found[data.id] = whole
  end
  return found
end

--- MPI spins as it waits, which would make all ranks look alike.
---@param stored memprof.Stored
---@return integer
local function accesses_outside_mpi(stored)
  local in_mpi, total = {}, 0
  for position, object in ipairs(stored.outcome.objects) do
    in_mpi[position] = categories.of_object(object.path) == "mpi"
  end
  for _, region in ipairs(stored.regions) do
    total = total + (not region.parent and not in_mpi[region.object] and region.accesses or 0)
  end
  return total
end

---@param ctx bina.Context
---@param part bina.Part
function Profile:add(ctx, part)
  local stored = store.load(ctx, part)
  local open, first_thread = streams.opener(part, stored.outcome), #self.threads
  ctx:add_work(part.rank, accesses_outside_mpi(stored), "accesses outside MPI")
  local code, data = self:add_code(stored, open), self:add_data(stored, open)
  local function locate(place)
    local binary = open(place.object)
    place.insn = binary and binary:instruction_at(place.address)
    return place.insn
  end
  for _, access in ipairs(stored.instructions) do
    access.named = data[access.data]
    local key = locate(access) and ("%s %d %s"):format(access.insn.binary.path, access.address, access.stores > 0)
    if key and self:merge(self.instructions, key, access, OF_ACCESSES) == access and code[access.region] then
      table.insert(code[access.region].own, access)
    end
  end
  for _, call in ipairs(stored.calls) do
    local _ = locate(call) and self:merge(self.calls, call.insn, call, {})
  end
  for _, value in ipairs(stored.values) do
    self.values[#self.values + 1] = locate(value) and value or nil
  end
  for _, each in ipairs(stored.sharing) do
    each.named = data[each.data]
    self.sharing[#self.sharing + 1] = locate(each.writer) and locate(each.other) and each or nil
  end
  table.sort(stored.threads, function(a, b)
    return a.number < b.number
  end)
  local positions = {}
  for i, thread in ipairs(stored.threads) do
    thread.rank, positions[thread.number] = #ctx.parts > 1 and part.rank or nil, first_thread + i
    streams.add(self.total, thread, { "instructions", table.unpack(COUNTS) })
    self.threads[first_thread + i] = thread
  end
  for _, each in ipairs(stored.traffic) do
    each.from, each.to = positions[each.from], positions[each.to]
    self.traffic[#self.traffic + 1] = each.from and each.to and each or nil
  end
  self.first, self.outcomes[#self.outcomes + 1] = self.first or stored, stored.outcome
end

---@param ctx bina.Context
---@return memprof.Profile
function Profile.load(ctx)
  local self =
    setmetatable({ total = { loads = 0, stores = 0, accesses = 0, instructions = 0, misses = { 0, 0, 0 } } }, Profile)
  for name in ("code instructions data threads distances sharing traffic calls values outcomes known"):gmatch("%S+") do
    self[name] = {}
  end
  for _, part in ipairs(ctx.parts) do
    self:add(ctx, part)
  end
  return self
end

---@param counts memprof.Counts
---@return number
function Profile:share(counts)
  return counts.accesses / math.max(self.total.accesses, 1)
end

--- Of the first level's misses.
---@param counts memprof.Counts
---@return number
function Profile:miss_share(counts)
  return counts.misses[1] / math.max(self.total.misses[1], 1)
end

return Profile
