-- The counts of a stored run, added up over its parts. Other modules weigh their results by them:
--   local profile = require("profile.counts").load(parts)
local categories = require("common.categories")
local native = require("profile.native")
local store = require("profile.store")

---@class profile.Call
---@field instruction bina.Instruction
---@field callee bina.Function?
---@field name string?
---@field kind "direct"|"plt"|"got"|"indirect"
---@field tail boolean
---@field count integer
---@field plt_instructions integer

---@class profile.DataUse
---@field name string?
---@field address integer
---@field reads integer
---@field writes integer
---@field references integer
---@field through_slot boolean

---@class profile.Counts
---@field add fun(self: profile.Counts, bytes: string, binaries: (bina.Binary|false)[], thread: integer?): table?
---@field total fun(self: profile.Counts): integer instructions
---@field functions fun(self: profile.Counts, binary: bina.Binary): bina.Function[] those that ran
---@field loops fun(self: profile.Counts, fn: bina.Function): bina.Loop[] those that ran
---@field of_function fun(self: profile.Counts, fn: bina.Function): integer, integer instructions and calls
---@field of_instruction fun(self: profile.Counts, insn: bina.Instruction): integer
---@field of_edge fun(self: profile.Counts, from: bina.Block, to: bina.Block): integer? nil if it could not be counted
---@field of_loop fun(self: profile.Counts, loop: bina.Loop): integer, integer, integer instructions, trips, entries
---@field of_branch fun(self: profile.Counts, block: bina.Block): integer, integer mispredictions among those sampled
---@field calls fun(self: profile.Counts, fn: bina.Function): profile.Call[] one for each site and target
---@field data fun(self: profile.Counts, fn: bina.Function): profile.DataUse[]
---@field emit_function fun(self: profile.Counts, ctx: bina.Context, fn: bina.Function, with_source: boolean)
---@field emit_loop fun(self: profile.Counts, ctx: bina.Context, loop: bina.Loop, with_source: boolean): integer

---@class profile.Profile
---@field counts profile.Counts
---@field total integer instructions
---@field binaries bina.Binary[] those that ran, in the order of loading
---@field objects bina.RunObject[] all that were loaded, each once
---@field threads { number: integer, rank: integer, pid: integer, instructions: integer, share: number? }[]
---@field work table<bina.Part, integer> of an MPI job, each part's instructions outside MPI, which spins as it waits
---@field partial string?
local Profile = {}
Profile.__index = Profile

---@param self profile.Profile
---@param part bina.Part
---@param thread integer?
---@param seen table<any, any>
local function add_part(self, part, thread, seen)
  local stored, bytes = store.load(part)
  local binaries = {}
  for position, object in ipairs(stored.objects) do
    local binary = object.ran and part:open(object.path) or false
    local earlier = binary and seen[object.path]
    if earlier and earlier ~= true and earlier ~= binary then
      bina.fail("%s counted another build of %s than the runs before it, so they do not add up", part.path, object.path)
    end
    self.objects[#self.objects + 1] = not seen[object.path] and object or nil
    self.binaries[#self.binaries + 1] = binary and seen[object.path] ~= binary and binary or nil
    binaries[position], seen[object.path] = binary, binary or seen[object.path] or true
  end
  local damaged = part:file("profile.counts") .. " is damaged, or from a newer bina"
  local instructions = bina.check(self.counts:add(bytes, binaries, thread), damaged)
  for _, each in ipairs(stored.threads) do
    if not thread or each.number == thread then
      local count = instructions[each.number] or 0
      self.threads[#self.threads + 1] = { number = each.number, rank = part.rank, pid = each.pid, instructions = count }
    end
  end
  self.partial = self.partial or stored.partial
end

---@param self profile.Profile
---@return integer instructions
local function outside_mpi(self)
  local total = self.counts:total()
  for _, binary in ipairs(self.binaries) do
    for _, fn in ipairs(categories.of_object(binary.path) == "mpi" and self.counts:functions(binary) or {}) do
      total = total - self.counts:of_function(fn)
    end
  end
  return total
end

---@param parts bina.Part[]
---@param thread? integer count only the thread with this number
---@return profile.Profile
function Profile.load(parts, thread)
  local self =
    setmetatable({ counts = native.new_counts(), binaries = {}, objects = {}, threads = {}, work = {} }, Profile)
  local seen, before = {}, 0
  for _, part in ipairs(parts) do
    add_part(self, part, thread, seen)
    if #parts > 1 then
      local now = outside_mpi(self)
      self.work[part], before = now - before, now
    end
  end
  if thread and #self.threads == 0 then
    bina.fail("the run has no thread %d; without --thread they are listed", thread)
  end
  self.total = self.counts:total()
  return self
end

--- The functions that ran, by object and address.
---@return fun(): bina.Function?
function Profile:functions()
  return bina.flatten(bina.each(self.binaries), function(binary)
    return bina.each(self.counts:functions(binary))
  end)
end

--- A number of instructions as a share of the run's.
---@param instructions number
---@return number
function Profile:share(instructions)
  return instructions / math.max(self.total, 1)
end

return Profile
