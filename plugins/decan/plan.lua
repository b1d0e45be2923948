-- Turns the variants of some loops into a patch: a version of the function for each, and the probes that time them.
local Editor = require("decan.editor")
local ledger = require("decan.ledger")
local slices = require("decan.slices")
local variants = require("decan.variants")

local plan = {}

local PROBES = bina.home .. "/plugins/decan/probes.so"
local LARGEST_NEST, LAST_VERSION = 4000, 255

---@class decan.Subject a loop that is to be tried, or was refused
---@field loop bina.Loop
---@field is_named boolean
---@field refused string?
---@field variants decan.Variant[]?
---@field counters bina.Counters?

--- The outermost loop around it that is worth analysing.
---@param loop bina.Loop
---@return bina.Loop
function plan.nest_of(loop)
  local nest = loop
  while nest.parent and not nest.parent.irreducible and nest.parent.instruction_count <= LARGEST_NEST do
    nest = nest.parent --[[@as bina.Loop]]
  end
  return nest
end

--- How far above the stack pointer the nest stores.
---@param nest bina.Loop
---@return integer
local function frame_of(nest)
  local bytes = 0
  for insn in nest:instructions({ stores = true }) do
    local memory = slices.memory_of(insn)
    if memory and memory.base == nest.binary.stack_pointer then
      bytes = math.max(bytes, (memory.displacement or 0) + memory.size)
    end
  end
  return bytes
end

---@param loop bina.Loop
---@param nest bina.Loop
---@return boolean
local function has_siblings(loop, nest)
  for other in nest.func:loops({ innermost = true }) do
    if other ~= loop and nest:contains(other) then
      return true
    end
  end
  return false
end

--- A window ends where the nest does, and before anything that could reach outside the process.
---@param patch bina.Patch
---@param nest bina.Loop
---@param stop bina.Probe
local function place_stops(patch, nest, stop)
  patch:on_exit(nest, stop)
  for insn in nest:instructions() do
    local leaves = insn.flow == "indirect-jump" and insn.block.unresolved
    if leaves or insn.class == "call" or insn.class == "system" then
      patch:before(insn, stop)
    end
  end
end

--- How many variants after REF are timed in bursts too. The predictor would learn a burst's branches by heart.
---@param subject decan.Subject
---@return integer
local function bursts_of(subject)
  local list = assert(subject.variants)
  return (subject.loop.block_count > 1 or list[2].name ~= "DL1") and 0 or list[3].name == "SPLIT" and 2 or 1
end

--- What the counting version notes: iterations, where bursts start, and how many wide accesses cross a line.
---@param patch bina.Patch
---@param subject decan.Subject
---@param counters bina.Counters
---@param version integer
local function place_counts(patch, subject, counters, version)
  local loop, arg = subject.loop, bina.arg
  patch:on_iteration(loop, counters:add(ledger.ITERATIONS):only(version))
  patch:on_iteration(loop, patch:call(PROBES, "on_mark", counters:countdown(ledger.MARK), arg.machine):only(version))
  for _, variant in ipairs(assert(subject.variants)) do
    for insn in loop:instructions() do
      if variant.name == "SPLIT" and variant.edits[insn] and Editor.may_split(insn) then
        local size = assert(slices.memory_of(insn)).size
        local probe = patch:call(PROBES, "on_access", counters:countdown(ledger.ACCESS), arg.address, size)
        patch:before(insn, probe:only(version))
      end
    end
  end
end

---@param patch bina.Patch
---@param subject decan.Subject
---@param number integer
---@param first integer the version that counts; the variants follow it
local function place_probes(patch, subject, number, first)
  local loop, nest, arg = subject.loop, plan.nest_of(subject.loop), bina.arg
  local counters, last, siblings = patch:counters(ledger.WORDS), first + #subject.variants, has_siblings(loop, nest)
  local settings = first
    | (#subject.variants + 1) << 8
    | (subject.is_named and 1 or 0) << 16
    | bursts_of(subject) << 17
    | number << 19
    | frame_of(nest) << 32
  local cells = arg.static(Editor.cells_of(loop.binary))
  patch:on_entry(
    loop,
    patch:call(
      PROBES,
      "on_entry",
      counters:countdown(ledger.ENTRY),
      arg.machine,
      arg.version,
      cells,
      settings,
      arg.thread
    )
  )
  for _ = 1, 2 do
    patch:on_entry(loop, patch:call(PROBES, "on_gap", counters:countdown(ledger.GAP), arg.machine))
  end
  patch:on_entry(loop, patch:switch(first, last):only(0))
  place_stops(patch, nest, patch:call(PROBES, "on_stop", counters:countdown(ledger.STOP), arg.machine))
  place_counts(patch, subject, counters, first)
  if siblings then
    patch:on_entry(loop, patch:call(PROBES, "on_return"):only(first))
    patch:on_exit(loop, patch:call(PROBES, "on_leave"):only(first))
  end
  for i, variant in ipairs(assert(subject.variants)) do
    for insn in loop:instructions() do
      if variant.edits[insn] then
        patch:replace(insn, variant.edits[insn], first + i)
      end
    end
  end
  patch:on_iteration(loop, patch:code(""):only(last)) -- so that the last version exists, even without an edit
  subject.counters = counters
end

--- Fills in each subject, and gives a patch for each binary.
---@param subjects decan.Subject[]
---@param own decan.Rule[]
---@return bina.Patch[]
function plan.make(subjects, own)
  local patches, by_binary, next_version = {}, {}, {}
  for number, subject in ipairs(subjects) do
    local loop, nest = subject.loop, plan.nest_of(subject.loop)
    local first, binary = next_version[nest] or 1, loop.binary
    local list, obstacle = variants.of(loop, nest, own)
    subject.variants = list and table.move(list, 1, ledger.MOST_VARIANTS - 1, 1, {})
    subject.refused = obstacle
      or first + #subject.variants > LAST_VERSION and "its nest has too many loops; name it with -l"
      or nil
    if not subject.refused then
      patches[#patches + 1] = not by_binary[binary] and binary:patch() or nil
      by_binary[binary] = by_binary[binary] or patches[#patches]
      place_probes(by_binary[binary], subject, number, first)
      next_version[nest] = first + #subject.variants + 1
    end
  end
  return patches
end

return plan
