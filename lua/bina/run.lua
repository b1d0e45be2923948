-- What `patch:run` and `patch:read` give back.

local FIRST_BUCKET, BUCKETS = 3, 45 -- as in bina/patch.h

---@class bina.Coverage
---@field functions integer those that the patch concerns
---@field instrumented integer
---@field unredirected integer too small for a jump, so that a call through a pointer runs them unprobed
---@field skipped { name: string, reason: string, address: integer }[]

---@class bina.RunObject: bina.Coverage
---@field path string
---@field main boolean
---@field left string? why it ran unchanged

---@class bina.Outcome
---@field status integer the program's, or 128 plus the signal that killed it
---@field partial string? why some of the run is missing
---@field seconds number
---@field rewriting number seconds spent on copies that the cache did not have
---@field objects bina.RunObject[]
---@field threads { number: integer, tid: integer, pid: integer }[]

---@class bina.PatchRun: bina.Outcome
---@field patches table<bina.Patch, integer|false> the position of each one's object
---@field patch bina.Patch
---@field native any
---@field positions table<integer, integer> of the threads, by number
---@field all_targets table<integer, table[]>?
local Run = {}
Run.__index = Run

---@param patch bina.Patch
---@param native any
---@param outcome any the problem, if there is no run
---@return bina.PatchRun?
---@return string? problem
function Run.new(patch, native, outcome)
  if not native then
    return nil, outcome
  end
  outcome.patch, outcome.native, outcome.patches, outcome.positions = patch, native, {}, {}
  for position, thread in ipairs(outcome.threads) do
    outcome.positions[thread.number] = position
  end
  return setmetatable(outcome, Run)
end

---@param self bina.PatchRun
---@param patch bina.Patch
---@return integer|false position false if the program never loaded its binary
local function object_of(self, patch)
  if self.patches[patch] == nil then
    local path = bina.sys.realpath(patch.binary.path)
    self.patches[patch] = false
    for position, object in ipairs(self.objects) do
      self.patches[patch] = object.path == path and position or self.patches[patch]
    end
  end
  return self.patches[patch]
end

---@param self bina.PatchRun
---@param patch bina.Patch
---@param counter integer?
---@param thread integer?
---@return integer
local function count(self, patch, counter, thread)
  local object = object_of(self, patch)
  local position = thread and (self.positions[thread] or error("the run has no thread " .. tostring(thread), 3))
  return object and counter and self.native:counter(object, counter, position) or 0
end

--- A key's count, over all threads or in the one with that number.
---@param counters bina.Counters
---@param key any
---@param thread? integer
---@return integer
function Run:total(counters, key, thread)
  return count(self, counters.patch, counters.numbers[key], thread)
end

--- Iterates over the keys whose count is not 0, with their counts.
---@param counters bina.Counters
---@param thread? integer
---@return fun(): any, integer?
function Run:totals(counters, thread)
  local keys = bina.each(counters.keys)
  return function()
    for key in keys do
      local total = self:total(counters, key, thread)
      if total > 0 then
        return key, total
      end
    end
  end
end

--- What `patch:trips` counted. Each bucket holds the entries that made from `low` to `high` iterations.
---@param loop bina.Loop
---@param thread? integer
---@return { entries: integer, iterations: integer, histogram: { low: integer, high: integer, entries: integer }[] }
function Run:trips(loop, thread)
  local first = self.patch.loops[loop] or error("patch:trips was not asked for this loop", 2)
  local trips = { entries = 0, iterations = count(self, self.patch, first, thread), histogram = {} }
  for k = 0, BUCKETS - 1 do
    local entries = count(self, self.patch, first + FIRST_BUCKET + k, thread)
    trips.entries = trips.entries + entries
    trips.histogram[#trips.histogram + 1] = entries > 0 and { low = 1 << k, high = (2 << k) - 1, entries = entries }
      or nil
  end
  return trips
end

--- What `patch:targets` counted, by object and address.
---@param insn bina.Instruction
---@return { object: string?, address: integer, count: integer }[]
function Run:targets(insn)
  if not self.all_targets then
    local object = object_of(self, self.patch)
    self.all_targets = {}
    for _, target in ipairs(object and self.native:targets(object) or {}) do
      local list = self.all_targets[target.insn] or {}
      local last = list[#list]
      if last and last.object == target.object and last.address == target.address then
        last.count = last.count + target.count
      else
        list[#list + 1] = { object = target.object, address = target.address, count = target.count }
      end
      self.all_targets[target.insn] = list
    end
  end
  return self.all_targets[insn.address] or {}
end

--- The link-time address and the object behind an address that a probe saw, such as `bina.arg.caller`.
---@param address integer
---@param thread? integer says in which process; the first by default
---@return integer? address
---@return string? path
function Run:locate(address, thread)
  return self.native:locate(address, self.positions[thread] or 1)
end

return Run
