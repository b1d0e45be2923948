-- What the rule of a variant is given: facts about one loop, and the replacements that rules are made of. Each gives
-- the bytes that take an instruction's place, or nil where it has no such form.
local native = require("decan.native")
local slices = require("decan.slices")

local GENERAL = { "r11", "r10", "r9", "r8", "rsi", "rdi", "rdx", "rcx", "rax", "rbx", "r12", "r13", "r14", "r15" }
local VECTORS = {}
for number = 15, 0, -1 do
  VECTORS[#VECTORS + 1] = "zmm" .. number
end

local LINE, LOAD_LINES, FIRST_STORE_LINE, STORE_LINES = 64, 4, 8, 16
local BELOW_RED_ZONE = -256

---@class decan.Editor
---@field loop bina.Loop
---@field cells integer where the scratch cells are: a child may write over the ELF header
---@field control decan.Slice what the branches need
---@field addresses decan.Slice that, and what the addresses need
---@field carried table<bina.Instruction, string[]|true> the registers, or the memory, that the last iteration feeds
---@field frame table<string, true>
---@field written table<string, true>
---@field read table<string, true>
---@field uses_avx boolean
---@field has_wide_accesses boolean some access may cross a line
---@field cell_count integer
local Editor = {}
Editor.__index = Editor

---@param binary bina.Binary
---@return integer
function Editor.cells_of(binary)
  return assert(binary:sections()()).address & ~4095
end

---@param insn bina.Instruction
---@return boolean
local function has_lanes(insn)
  return insn.class == "gather" or insn.class == "scatter"
end

--- Whether it moves half a line or more, and need not be aligned.
---@param insn bina.Instruction
---@return boolean
function Editor.may_split(insn)
  local memory, name = slices.memory_of(insn), insn.mnemonic
  local is_aligned = name:find("mova") or name:find("dqa") or name:find("movnt") or has_lanes(insn)
  return memory ~= nil and memory.size >= LINE // 2 and not is_aligned and not memory.address
end

--- The memory operand of an access to the program's data. Slots of the frame do not count.
---@param insn bina.Instruction
---@return bina.Operand?
function Editor:access(insn)
  local memory = slices.memory_of(insn)
  return memory and not slices.is_local(memory, self.frame) and memory or nil
end

---@param self decan.Editor
local function find_carried(self)
  for dependence in self.loop:dependences() do
    local to, register = dependence.to, dependence.register
    if dependence.distance > 0 and not self.addresses.kept[to] and not self.addresses.kept[dependence.from] then
      local registers = self.carried[to] or {}
      if register and registers ~= true and #register > 2 then -- no flag
        table.insert(registers --[[@as table]], register)
      end
      self.carried[to] = not register or registers
    end
  end
end

---@param loop bina.Loop
---@param nest bina.Loop
---@return decan.Editor
function Editor.new(loop, nest)
  local self = setmetatable({ loop = loop, carried = {}, written = {}, read = {}, cell_count = 0 }, Editor)
  self.cells, self.frame = Editor.cells_of(loop.binary), { [loop.binary.stack_pointer] = true }
  for stream in loop:streams({ origin = "stack" }) do
    local memory = stream.stride == 0 and slices.memory_of(stream.accesses[1].instruction)
    self.frame[memory and memory.base or false] = true
  end
  for _, register in ipairs(loop.writes) do
    self.written[register] = true
  end
  for _, register in ipairs(loop.reads) do
    self.read[register] = true
  end
  self.uses_avx = loop:count({ mnemonic = "v*" }) > 0
  self.has_wide_accesses = false
  for insn in loop:instructions() do
    self.has_wide_accesses = self.has_wide_accesses or self:access(insn) ~= nil and Editor.may_split(insn)
  end
  local slice = slices.of(loop, nest)
  self.addresses = slice(function()
    return true
  end)
  self.control = slice(function(insn)
    local stays = insn.class == "div" and not insn.float
    return stays or not self:access(insn) or insn.stores and self.addresses.kept[insn] ~= nil
  end)
  find_carried(self)
  return self
end

---@param register string
---@return boolean
local function is_vector(register)
  return register:find("^zmm") ~= nil
end

--- The register that an instruction computes, if it is a general or a vector one.
---@param insn bina.Instruction
---@return bina.Operand?
local function result_of(insn)
  local first = insn.operands[1]
  return first and first.written and first.register and first.register:find("^[rz]") and first or nil
end

--- Any instruction, from its Intel mnemonic and operands. `offset` says how many bytes of the replacement come before.
---@param insn bina.Instruction
---@param offset integer
---@param mnemonic string
---@param ... table|integer
---@return string?
function Editor:encode(insn, offset, mnemonic, ...) -- luacheck: no self
  return native.encode(insn.address + offset, mnemonic, ...)
end

--- Sets a register to zero with no input, and leaves the flags.
---@param register string
---@return string
function Editor:zero(register)
  local operand = { register = register, size = 4 }
  if not is_vector(register) then
    return native.encode(0, "mov", operand, 0) or ""
  elseif not self.uses_avx then
    return native.encode(0, "xorps", operand, operand)
  end
  return native.encode(0, tonumber(register:sub(4)) < 16 and "vxorps" or "vpxord", operand, operand, operand)
end

--- Nothing; but a result that the instruction made anew becomes zero, or its users would form a chain.
---@param insn bina.Instruction
---@return string
function Editor:delete(insn)
  local result = result_of(insn)
  return result and not result.read and self:zero(result.register) or ""
end

--- A nop of the same length.
---@param insn bina.Instruction
---@return string
function Editor:nop(insn) -- luacheck: no self
  return native.nop(insn.size)
end

---@param registers string[]
---@param ... table<string, true> sets that it should not be in, the most important first
---@return string?
local function first_outside(registers, ...)
  for strictness = select("#", ...), 1, -1 do
    for _, register in ipairs(registers) do
      local fits = true
      for i = 1, strictness do
        fits = fits and not select(i, ...)[register]
      end
      if fits then
        return register
      end
    end
  end
end

--- A plain load of the same bytes, into the instruction's own result or a register that nothing needs.
---@param insn bina.Instruction
---@return string?
function Editor:load_only(insn)
  local memory, result = assert(slices.memory_of(insn)), result_of(insn)
  local wants_vector = insn.simd and memory.size >= 4
  local register = result and is_vector(result.register) == wants_vector and result.register
    or first_outside(wants_vector and VECTORS or GENERAL, self.addresses.registers, self.read, self.written)
  if insn.masked then -- it stays, or it would touch lanes that it must not; but it waits for no earlier result
    return result and result.read and not memory.address and self:zero(result.register) .. insn.bytes or nil
  elseif not register then
    return self:encode(insn, 0, "prefetcht0", {
      size = 1,
      base = memory.base,
      index = memory.index,
      scale = memory.scale,
      displacement = memory.displacement,
      address = memory.address,
    })
  end
  local mnemonic = not wants_vector and (memory.size < 4 and "movzx" or "mov")
    or (self.uses_avx and "v" or "") .. (memory.size == 4 and "movss" or memory.size == 8 and "movsd" or "movups")
  return self:encode(insn, 0, mnemonic, { register = register, size = math.max(memory.size, 4) }, memory)
end

--- Whether the load unit does all of it.
---@param insn bina.Instruction
---@return boolean
local function only_transfers(insn)
  return insn.class == "move"
    or insn.stores
    or insn.mnemonic:find("broadcast") ~= nil
    or insn.mnemonic:find("dup$") ~= nil
end

--- The same work on a register that the loop does not change; or, if it changes all, on one that the instruction waits
--- for anyway. A plain load or a store is deleted.
---@param insn bina.Instruction
---@return string?
function Editor:without_memory(insn)
  local memory = assert(slices.memory_of(insn))
  if insn.class == "div" and not insn.float then
    return nil -- it would divide by garbage
  end
  for _, registers in ipairs(not only_transfers(insn) and { VECTORS, GENERAL } or {}) do
    local own = insn.operands[#insn.operands > 2 and 2 or 1].register
    local register = first_outside(registers, self.written) or own
    for _, size in ipairs({ memory.size, insn.width }) do
      local bytes = register and native.with_operand(insn.address, insn.bytes, { register = register, size = size })
      if bytes then
        return bytes
      end
    end
  end
  return self:delete(insn)
end

--- Cells are out of an index's reach, so every lane goes to one place on the stack.
---@param self decan.Editor
---@param insn bina.Instruction
---@param memory bina.Operand
---@return string?
local function lanes_to_stack(self, insn, memory)
  local index = first_outside({ memory.index, table.unpack(VECTORS) }, self.control.registers) --[[@as string]]
  local place = { base = "rsp", index = index, scale = 1, displacement = memory.written and BELOW_RED_ZONE or 0 }
  local bytes = index and native.with_operand(insn.address, insn.bytes, place)
  return bytes and self:zero(index) .. bytes
end

--- The same instruction on a fixed cell in L1. Loads and stores have separate cells, so that none waits for another.
--- Neighbouring loads use other banks, and stores share a line only if their displacements do.
---@param insn bina.Instruction
---@param split? boolean across two lines
---@return string?
function Editor:to_cell(insn, split)
  local memory = assert(slices.memory_of(insn))
  if has_lanes(insn) then
    return lanes_to_stack(self, insn, memory)
  end
  self.cell_count = self.cell_count + 1
  local from = LINE * (self.cell_count % LOAD_LINES)
    + (memory.size <= LINE // 2 and self.cell_count % 2 * LINE // 2 or 0)
  local to = LINE * FIRST_STORE_LINE + (memory.displacement or 0) % (LINE * STORE_LINES) // memory.size * memory.size
  local function cell(offset)
    return { address = self.cells + (split and offset // LINE * LINE + LINE - 16 or offset), size = memory.size }
  end
  local loaded, stored = cell(from), cell(to)
  if not (memory.read and memory.written) or insn.atomic then
    return native.with_operand(insn.address, insn.bytes, memory.written and stored or loaded)
  end
  local source = insn.operands[2] and insn.operands[2].register and insn.operands[2]
    or { register = "rsp", size = memory.size }
  local load = assert(self:encode(insn, 0, "cmp", loaded, source))
  return load .. assert(self:encode(insn, #load, "mov", stored, source))
end

--- The same instruction, with what it takes from the last iteration made zero first.
---@param insn bina.Instruction
---@return string?
function Editor:uncarried(insn)
  local carried, prefix = self.carried[insn], ""
  if carried == true then
    return self:to_cell(insn)
  end
  for _, register in ipairs(carried or {}) do
    prefix = prefix .. (register:find("^[rz]") and self:zero(register) or "")
  end
  local memory = slices.memory_of(insn)
  local same = memory and memory.address and native.with_operand(insn.address + #prefix, insn.bytes, memory)
    or insn.bytes
  return prefix ~= "" and prefix .. same or nil
end

return Editor
