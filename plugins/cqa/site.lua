-- What a hint may ask about a loop. A fact is worked out when it is first asked for.
local Build = require("cqa.build")
local cause_of = require("cqa.cause")

---@class cqa.Site
---@field estimate cqa.Estimate
---@field loop bina.Loop
---@field counts cqa.Counts for one iteration, as a mean over its paths
---@field cycles number
---@field settings table<string, number> of the processor model
---@field build cqa.Build
---@field shape cqa.Shape
---@field instructions bina.Instruction[]
---@field streams bina.Stream[]
---@field arrays bina.Stream[] the streams that move
---@field calls bina.Call[]
---@field calling boolean it calls a function in a fair share of its iterations
---@field vector boolean its work is packed
---@field short boolean the code fixes too few iterations for a change to the loop to pay
---@field width integer bytes of vector that its compiler may use
---@field unoptimized boolean
---@field misorder false|{ outer: bina.Loop, level: integer, streams: bina.Stream[] }
---@field reloads bina.Instruction[] loads of a value that the loop has loaded before
---@field inner_sums bina.Instruction[] the scalar adds of a long sum of vector products, within one iteration
---@field cause string why it is scalar: see cause.lua
local Site = {}

---@type table<string, fun(site: cqa.Site): any>
local facts = { cause = cause_of }

local LINE, FEWEST_TRIPS, RARE = 64, 8, 0.01

---@param key string
---@return any
function Site:__index(key)
  local fact = facts[key]
  if not fact then
    return Site[key]
  end
  local value = fact(self)
  self[key] = value
  return value
end

---@param estimate cqa.Estimate
---@return cqa.Site
function Site.new(estimate)
  local self = { estimate = estimate, loop = estimate.loop, counts = estimate.counts, cycles = estimate.cycles }
  self.settings, self.calling = estimate.analyst.model.settings, estimate.counts.calls >= RARE
  return setmetatable(self, Site)
end

---@generic T
---@param iterator fun(): T?
---@return T[]
local function list(iterator)
  local items = {}
  for item in iterator do
    items[#items + 1] = item
  end
  return items
end

---The items of a list that pass a test.
---@generic T
---@param items T[]
---@param test fun(item: T): any
---@return T[]
function Site.those(items, test)
  local passed = {}
  for _, item in ipairs(items) do
    passed[#passed + 1] = test(item) and item or nil
  end
  return passed
end
local those = Site.those

---@type table<string, cqa.Build>
local builds = {}

function facts.build(site)
  local unit = site.loop.unit
  local key = unit and (unit.producer or "") .. unit.language or ""
  builds[key] = builds[key] or Build.of(unit)
  return builds[key]
end

function facts.shape(site)
  return site.estimate.analyst.engine:shape(site.loop)
end

function facts.instructions(site)
  return list(site.loop:instructions())
end

function facts.streams(site)
  return list(site.loop:streams())
end

function facts.arrays(site)
  return those(site.streams, function(stream)
    return stream.stride ~= 0
  end)
end

---@type bina.Function?, table<bina.Loop, bina.Call[]>
local caller, calls_by_loop = nil, {}

---The calls in a loop and in those inside it.
---@param loop bina.Loop
---@return bina.Call[]
function Site.calls_in(loop)
  if loop.func ~= caller then
    caller, calls_by_loop = loop.func, {}
    for call in loop.func:calls() do
      local around = call.instruction.loop
      while around do
        calls_by_loop[around] = calls_by_loop[around] or {}
        table.insert(calls_by_loop[around], call)
        around = around.parent
      end
    end
  end
  return calls_by_loop[loop] or {}
end

function facts.calls(site)
  return Site.calls_in(site.loop)
end

function facts.vector(site)
  return site.counts.packed > 0 and site.counts.packed_float + site.counts.packed >= 4 * site.counts.scalar_float
end

function facts.short(site)
  return (site.loop.trips or math.huge) * site.estimate.traffic.elements <= FEWEST_TRIPS
end

function facts.width(site)
  local avx = site.counts.legacy_simd == 0 and (site.counts.vectorizable > 0 or site.build:chose_isa())
  return site.settings["in-order"] == 1 and 64 or avx and math.min(32, site.settings["vector-bits"] // 8) or 16
end

-- Without recorded flags, the sign is a counter that lives in the frame of a loop that has registers to spare.
function facts.unoptimized(site)
  local counts = site.counts
  if site.build.level then
    return site.build.level == "0"
  elseif counts.stack_stores == 0 or counts.stack_loads < 2 then
    return false
  elseif counts.stack_loads + counts.stack_stores < counts.instructions / 4 then
    return false
  end
  for insn in site.loop.func:instructions({ mnemonic = "push" }) do
    if (insn.operands[1].register or ""):find("^r1") then
      return false
    end
  end
  return those(list(site.loop:inductions()), function(counter)
    return not counter.register
  end)[1] ~= nil
end

---How many bytes of each stride a stream touches.
---@param stream bina.Stream
---@return integer
function Site.used_bytes(stream)
  local stride, sizes, used = math.abs(stream.stride --[[@as integer]]), {}, 0
  for _, access in ipairs(stream.accesses) do
    sizes[access.offset % stride] = math.max(sizes[access.offset % stride] or 0, access.size)
  end
  for _, size in pairs(sizes) do
    used = used + size
  end
  return math.min(used, stride)
end

---@param stream bina.Stream
---@return boolean
function Site.is_dense(stream)
  local stride = stream.stride
  return type(stride) == "number" and (stride == 0 or 2 * Site.used_bytes(stream) > math.abs(stride))
end

---@param stride bina.Stride
---@return boolean
local function is_far(stride)
  return stride == "symbolic" or type(stride) == "number" and math.abs(stride) >= 2 * LINE
end

-- A swap helps the streams that leap here and creep there, and hurts those that do the opposite.
function facts.misorder(site)
  local outer, traffic = site.loop.parent, site.estimate.traffic
  if not outer or traffic.read + traffic.updated + traffic.written < LINE then
    return false
  end
  for level = 2, site.loop.depth do
    local helped, hurt = {}, 0
    for _, stream in ipairs(site.arrays) do
      local there, leaps = stream.strides[level], is_far(stream.stride) and not Site.is_dense(stream)
      local creeps = type(there) == "number" and there ~= 0 and math.abs(there) <= math.min(stream.span + 8, LINE)
      helped[#helped + 1] = leaps and creeps and stream or nil
      hurt = hurt + (not leaps and there ~= 0 and not creeps and 1 or 0)
    end
    if #helped > hurt then
      return { outer = outer, level = level, streams = helped }
    end
    outer = outer and outer.parent
  end
  return false
end

---@param binary bina.Binary
---@param stream bina.Stream
---@return boolean whether no store can change it
local function is_constant(binary, stream)
  for section in stream.origin == "static" and binary:sections({ writable = false }) or bina.each({}) do
    if stream.address >= section.address and stream.address < section.address + section.size then
      return true
    end
  end
  return false
end

function facts.reloads(site)
  local reloads, straight = {}, #site.estimate.paths == 1
  for _, stream in ipairs(site.counts.stores > site.counts.stack_stores and site.streams or {}) do
    local exposed = stream.origin ~= "stack" and stream.stores == 0 and not is_constant(site.loop.binary, stream)
    local seen = {}
    for _, access in ipairs(exposed and stream.accesses or {}) do
      reloads[#reloads + 1] = (stream.stride == 0 or straight and seen[access.offset]) and access.instruction or nil
      seen[access.offset] = true
    end
  end
  return reloads
end

---Whether an instruction runs in every iteration.
---@param insn bina.Instruction
---@return boolean
function Site:always(insn)
  for latch in self.loop.header:predecessors() do
    if self.loop:contains(latch) and not insn.block:dominates(latch) then
      return false
    end
  end
  return true
end

---Whether it only fills or copies arrays. Such loops are mostly set-up, or wait for memory.
---@return boolean
function Site:only_moves()
  return self.counts.flop == 0
    and not self.shape.carried[1]
    and not those(self.instructions, function(insn)
      local is_counter = (insn.class == "add" or insn.class == "compare")
        and not insn.stores
        and not (insn.loads and insn.class == "add")
      return insn.class ~= "move" and insn.class ~= "branch" and insn.class ~= "nop" and not is_counter
    end)[1]
    and self.counts.instructions <= 4 + 3 * (self.counts.loads + self.counts.stores)
    and self.counts.loads - self.counts.stack_loads - #self.reloads <= self.counts.stores
end

---The first carried value that passes a test.
---@param test fun(carried: cqa.Carried): any
---@return cqa.Carried?
function Site:carried(test)
  return those(self.shape.carried, test)[1]
end

---Whether each iteration computes with a result of the last, and not as a reduction does.
---@return boolean
function Site:recurs()
  return self:carried(function(carried)
    return carried.kind == "recurrence" and carried.operations > 0
  end) ~= nil
end

---The overlap checks that vector code would need at run time.
---@return integer
function Site:overlap_checks()
  local checks = 0
  for i, first in ipairs(self.arrays) do
    for j = i + 1, #self.arrays do
      local second = self.arrays[j]
      local known = first.origin == "stack"
        or second.origin == "stack"
        or first.origin == "static" and second.origin == "static"
      checks = checks + (not known and first.stores + second.stores > 0 and 1 or 0)
    end
  end
  return checks
end

-- What is left of a short inner loop that the compiler vectorized and unrolled, but had to add up in order.
function facts.inner_sums(site)
  if site.counts.packed_float == 0 or site.counts.scalar_float < FEWEST_TRIPS - 1 then
    return {}
  end
  local adds, depth, deepest = {}, {}, 0
  for link in site.loop:dependences() do
    local sums = link.to.mnemonic:find("^v?adds[sd]$") and link.from.mnemonic == link.to.mnemonic
    if sums and link.distance == 0 then
      adds[#adds + 1] = not depth[link.to] and link.to or nil
      depth[link.to] = math.max(depth[link.to] or 0, (depth[link.from] or 1) + 1)
      deepest = math.max(deepest, depth[link.to])
    end
  end
  return deepest >= FEWEST_TRIPS - 1 and adds or {}
end

---The cycles after the same change to each of some instructions.
---@param instructions bina.Instruction[]
---@param change string|fun(insn: bina.Instruction): string?
---@param edit? cqa.Edit more to do
---@return number
function Site:cycles_with(instructions, change, edit)
  edit = edit or {}
  edit.change = edit.change or {}
  for _, insn in ipairs(instructions) do
    edit.change[insn.address] = type(change) == "string" and change or change(insn)
  end
  return self.estimate:what_if(edit)
end

---The cycles as vector code of the width that this build allows.
---@return number
function Site:cycles_vectorized()
  return self:cycles_with(self.reloads, function(insn)
    return self.loop:invariant(Site.memory_operand(insn)) and "unload" or nil
  end, { widen = self.width, integers = true })
end

---@param insn bina.Instruction
---@return bina.Operand
function Site.memory_operand(insn)
  return those(insn.operands, function(operand)
    return operand.kind == "memory"
  end)[1]
end

---The names of the variables behind some streams, as "`a` and `b`"; nil if none is known.
---@param streams bina.Stream[]
---@return string? text, string? first
function Site:names(streams)
  local names, seen, rest = {}, {}, ""
  for _, stream in ipairs(self.loop.binary.has_source and streams or {}) do
    local variable = self.loop:variable_of(stream)
    rest = variable and rest or ", the rest"
    if variable and variable.name and not seen[variable.name] then
      names[#names + 1], seen[variable.name] = variable.name, true
    end
  end
  local text = "`" .. table.concat(names, "`, `") .. "`" .. rest
  return names[1] and text:gsub(", ([^,]*)$", " and %1") or nil, names[1]
end

---The name of the variable that a register holds at an instruction.
---@param insn bina.Instruction
---@param register? string
---@return string?
function Site.name_in(insn, register)
  local found = those(insn:variables(), function(variable)
    return variable.place == "register" and variable.register == register
  end)
  return found[1] and found[#found].name
end

---"0x23fa" or "0x23fa, 0x2405 and 2 more"
---@param instructions bina.Instruction[]
---@return string
function Site.places(instructions)
  local first, second = instructions[1], instructions[2]
  local rest = #instructions > 2 and (" and %d more"):format(#instructions - 2) or ""
  return bina.hex(first.address) .. (second and ", " .. bina.hex(second.address) or "") .. rest
end

---@param addresses integer[]
---@return bina.Instruction[]
function Site:at(addresses)
  local instructions = {}
  for i, address in ipairs(addresses) do
    instructions[i] = self.loop.binary:instruction_at(address)
  end
  return instructions
end

---The instructions of the costliest path whose row in the listing has a note.
---@param note string
---@return bina.Instruction[]
function Site:noted(note)
  local addresses = {}
  for _, row in ipairs(self.estimate.analyst:loop(self.loop, true).main.listing) do
    addresses[#addresses + 1] = row[note] and row.address or nil
  end
  return self:at(addresses)
end

return Site
