-- Instrumentation for scripts: `binary:patch()` and its probes. doc/instrumentation.md is the guide.
local Run = require("bina.run")

--- What is to run at a point.
---@class bina.Probe
---@field [integer] any the kind, and its arguments
---@field first_version integer?
---@field version_count integer?
local Probe = {}
Probe.__index = Probe

---@param first integer
---@param last? integer
---@return integer count
local function count_versions(first, last)
  last = last or first
  if math.type(first) ~= "integer" or math.type(last) ~= "integer" or first < 0 or last < first or last > 255 then
    error("versions are numbers from 0 to 255, the first and maybe the last", 3)
  end
  return last - first + 1
end

--- The same probe, in one version of the code alone, or in several in a row.
---@param first integer
---@param last? integer
---@return bina.Probe
function Probe:only(first, last)
  return setmetatable({ first_version = first, version_count = count_versions(first, last), table.unpack(self) }, Probe)
end

--- A counter for each key, and for each thread.
---@class bina.Counters
---@field patch bina.Patch
---@field keys any[] in the order of their first use
---@field numbers table<any, integer>
local Counters = {}
Counters.__index = Counters

---@param self bina.Counters
---@param key any
---@return integer
local function number_of(self, key)
  if not self.numbers[key] then
    self.keys[#self.keys + 1], self.numbers[key] = key, self.patch.plan:counters(1)
  end
  return self.numbers[key]
end

--- A value that makes a call rare. It points to the key's counter, where the function stores how many passes to skip.
---@param key any
---@return bina.Value
function Counters:countdown(key)
  return { "countdown", number_of(self, key) }
end

--- A probe that adds 1 to the key's counter.
---@param key any
---@return bina.Probe
function Counters:add(key)
  return setmetatable({ "count", number_of(self, key) }, Probe)
end

---@alias bina.Value { [1]: string, [2]: any }|integer|string an entry of `bina.arg`, a constant, or a register's name

--- The values that a probe can take.
bina.arg = {
  address = { "address", 0 },
  second_address = { "address", 1 },
  size = { "size", 0 },
  taken = { "taken" },
  target = { "target" },
  flags = { "flags" },
  caller = { "caller" },
  time = { "time" },
  thread = { "thread" },
  storage = { "storage" },
  version = { "version" },
  machine = { "machine" },
}

--- The value that is a link-time address, as it is in the process.
---@param address integer
---@return bina.Value
function bina.arg.static(address)
  return { "static", address }
end

---@param ... bina.Value
---@return table[]
local function values_of(...)
  local values = {}
  for i = 1, select("#", ...) do
    local value = select(i, ...)
    values[i] = math.type(value) == "integer" and { "constant", value }
      or type(value) == "string" and { "register", (value:lower():gsub("^%%", "")) }
      or type(value) == "table" and value
      or error(("value %d is no entry of bina.arg, integer or register name"):format(i), 3)
  end
  return values
end

--- A plan of probes and edits for one binary.
---@class bina.Patch
---@field binary bina.Binary
---@field plan any
---@field loops table<bina.Loop, integer> the first trip counter of each
---@field on_access function?
local Patch = {}
Patch.__index = Patch

--- The functions that records go to, by tag. Tags are unique, so that several patches can share a run.
---@type function[]
local listeners = {}

--- A new set of counters. With a count, the keys from 0 up to it lie in a row, as an array does.
---@param count? integer
---@return bina.Counters
function Patch:counters(count)
  local keys, numbers, first = {}, {}, count and self.plan:counters(count)
  for key = 0, (count or 0) - 1 do
    keys[key + 1], numbers[key] = key, first + key
  end
  return setmetatable({ patch = self, keys = keys, numbers = numbers }, Counters)
end

--- A probe that goes on in the version that the thread's `bina.arg.version` names: in any, or in one of these.
---@param first? integer
---@param last? integer
---@return bina.Probe
function Patch:switch(first, last) -- luacheck: no self
  return setmetatable({ "switch", first or 0, first and count_versions(first, last) or 0 }, Probe)
end

--- A probe whose values reach `listener` in bina, later and in each thread's order.
---@param listener fun(...: integer)
---@param ... bina.Value
---@return bina.Probe
function Patch:record(listener, ...) -- luacheck: no self
  assert(type(listener) == "function", "record needs a function, then the values")
  listeners[#listeners + 1] = listener
  return setmetatable({ "record", values_of(...), #listeners }, Probe)
end

--- A probe that calls a C function of a shared object, inside the program.
---@param library string
---@param name string
---@param ... bina.Value
---@return bina.Probe
function Patch:call(library, name, ...) -- luacheck: no self
  return setmetatable({ "call", values_of(...), library, name }, Probe)
end

--- A probe that is these instructions, as they are.
---@param bytes string
---@return bina.Probe
function Patch:code(bytes) -- luacheck: no self
  return setmetatable({ "insert", bytes }, Probe)
end

---@param self bina.Patch
---@param point string
---@param at any
---@param probe bina.Probe
---@param to? bina.Block
local function add(self, point, at, probe, to)
  if getmetatable(probe) ~= Probe then
    error("that is no probe: make one with counters:add, patch:record, patch:call or patch:code", 3)
  end
  self.plan:add(point, at, to, probe.first_version, probe.version_count, table.unpack(probe))
end

--- Just before the instruction.
---@param insn bina.Instruction
---@param probe bina.Probe
function Patch:before(insn, probe)
  add(self, "before", insn, probe)
end

--- After a call, that is when it has returned.
---@param insn bina.Instruction
---@param probe bina.Probe
function Patch:after(insn, probe)
  add(self, "after", insn, probe)
end

--- At the start of the block.
---@param block bina.Block
---@param probe bina.Probe
function Patch:on_block(block, probe)
  add(self, "block", block, probe)
end

--- On the way from one block to the other.
---@param edge { from: bina.Block, to: bina.Block }
---@param probe bina.Probe
function Patch:on_edge(edge, probe)
  add(self, "edge", edge.from, probe, edge.to)
end

--- Once for each call, or each time that the loop is entered.
---@param what bina.Loop|bina.Function
---@param probe bina.Probe
function Patch:on_entry(what, probe)
  add(self, bina.type(what) == "loop" and "loop_entry" or "entry", what, probe)
end

--- At each return and tail call, or each way out of the loop.
---@param what bina.Loop|bina.Function
---@param probe bina.Probe
function Patch:on_exit(what, probe)
  add(self, bina.type(what) == "loop" and "loop_exit" or "exit", what, probe)
end

--- Each time that the header runs.
---@param loop bina.Loop
---@param probe bina.Probe
function Patch:on_iteration(loop, probe)
  add(self, "iteration", loop, probe)
end

--- Before each call in the binary to a function whose name matches, be it in another object. Gives their number.
---@param glob string
---@param probe bina.Probe
---@return integer
function Patch:on_call(glob, probe)
  local count = 0
  for fn in self.binary:functions() do
    for call in fn:calls({ name = glob }) do
      add(self, "before", call.instruction, probe)
      count = count + 1
    end
  end
  return count
end

--- At the start or end of each thread or program.
---@param event "thread_start"|"thread_end"|"program_start"|"program_end"
---@param probe bina.Probe a call
function Patch:on(event, probe)
  add(self, event, nil, probe)
end

--- Puts other instructions in the place of one, in all versions or in one. "" deletes it.
---@param insn bina.Instruction
---@param bytes string
---@param version? integer
function Patch:replace(insn, bytes, version)
  local probe = setmetatable({ "replace", bytes }, Probe)
  add(self, "before", insn, version and probe:only(version) or probe)
end

--- Counts a loop's entries and iterations, with a histogram, for `run:trips`.
---@param loop bina.Loop
function Patch:trips(loop)
  self.loops[loop] = self.loops[loop] or self.plan:trips(loop)
end

--- Counts where an indirect call or jump goes, for `run:targets`.
---@param insn bina.Instruction
function Patch:targets(insn)
  self.plan:targets(insn)
end

--- Places the counters that `bina -m profile` reads, in one function or in all.
---@param fn? bina.Function
function Patch:profile(fn)
  self.plan:flow(fn)
end

--- Moves every function, even those without a probe.
function Patch:move_all()
  self.plan:move_all()
end

--- Traces every access of the binary.
---@param listener? fun(address: integer, size: integer, stores: boolean, insn: integer, thread: integer)
---@param options? { times: boolean?, watched: string[]? } as in bina/patch.h
function Patch:trace(listener, options)
  self.on_access = listener
  self.plan:trace({ addresses = true, times = options and options.times, watched = options and options.watched })
end

--- Writes a program or library that runs on its own, and keeps its data under $BINA_OUT.
---@param path string
---@param module? string names its files; by default they are for `patch:read`
---@return bina.Coverage
function Patch:write(path, module)
  return self.plan:write(path, module or "patch")
end

---@param tag integer
---@param ... integer
local function on_record(tag, ...)
  listeners[tag](...)
end

--- Runs the binary once with these arguments. For a library, `program` is what to run. `with` lists more patches.
---@param arguments? { [integer]: any, program: string?, with: bina.Patch[]? }
---@return bina.PatchRun?
---@return string? problem
function Patch:run(arguments)
  arguments = arguments or {}
  local own = self.binary.path:find("/") and self.binary.path or "./" .. self.binary.path
  if not arguments.program and self.binary.kind ~= "executable" then
    return nil, own .. " is no program: give one as `program`"
  end
  local command, plans, on_access = { arguments.program or own }, { self.plan }, self.on_access
  for i, word in ipairs(arguments) do
    command[i + 1] = tostring(word)
  end
  for i, other in ipairs(arguments.with or {}) do
    plans[i + 1], on_access = other.plan, on_access or other.on_access
  end
  return Run.new(self, bina._host.run({ command = command, plans = plans }, on_record, on_access))
end

--- Reads the newest run that a file from `write` left in a result folder. The script must have made the same patch.
---@param folder? string
---@return bina.PatchRun?
---@return string? problem
function Patch:read(folder)
  local prefix = require("bina.results").parts(folder or "bina.out", "patch")[1]:file("patch")
  return Run.new(self, bina._host.run({ prefix = prefix, plans = { self.plan } }, on_record, self.on_access))
end

---@param binary bina.Binary
---@return bina.Patch
function bina._host.members.binary.patch(binary)
  return setmetatable({ binary = binary, plan = bina._host.new_plan(binary), loops = {} }, Patch)
end
