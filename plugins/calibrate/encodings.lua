-- Finds an encoding for every instruction form by trying the opcode maps on the decoder, and encodes it with any of the
-- first 16 registers.
local native = require("cqa.native")

local encodings = {}

---@class calibrate.Opcode
---@field space "legacy"|"vex"|"evex"
---@field prefix integer 0 to 3: none, 66, F3, F2
---@field map integer
---@field byte integer
---@field w integer
---@field length integer 0 to 2: 128, 256, 512 bits

---@class calibrate.Fields
---@field reg integer
---@field rm integer a register, or with `offset` the base of an address
---@field extra? integer the register in the prefix
---@field offset? integer
---@field index? integer
---@field mask? integer

---@class calibrate.Form
---@field mnemonic string
---@field operands string
---@field class string
---@field extension string
---@field bytes string
---@field opcode calibrate.Opcode
---@field fields calibrate.Fields
---@field sibling? calibrate.Form of a memory form: the same opcode on registers

local PREFIXES, ESCAPES = { [0] = "", "\x66", "\xf3", "\xf2" }, { [0] = "", "\x0f", "\x0f\x38", "\x0f\x3a" }
local IMMEDIATE = "\3\0\0\0\0\0\0\0" -- a shift by 1 and the extract of a low half are special
local RSI, NO_INDEX = 6, 4

---@param op calibrate.Opcode
---@param f calibrate.Fields
---@return string
local function prefix_of(op, f)
  local high = f.reg >> 3 << 2 | (f.index or 0) >> 3 << 1 | f.rm >> 3
  if op.space == "legacy" then
    local rex = op.w << 3 | high
    return PREFIXES[op.prefix] .. (rex > 0 and string.char(0x40 | rex) or "") .. ESCAPES[op.map]
  end
  local first, second = (~high & 7) << 5 | op.map, op.w << 7 | (~(f.extra or 0) & 15) << 3 | op.prefix
  if op.space == "vex" then
    return string.char(0xc4, first, second | op.length << 2)
  end
  return string.char(0x62, first | 0x10, second | 4, op.length << 5 | 8 | (f.mask or 0))
end

---The instruction up to its immediate.
---@param op calibrate.Opcode
---@param f calibrate.Fields
---@return string
function encodings.encode(op, f)
  local start, reg, rm = prefix_of(op, f) .. string.char(op.byte), (f.reg & 7) << 3, f.rm & 7
  if not f.offset then
    return start .. string.char(0xc0 | reg | rm)
  end
  return start .. string.pack("<BBi4", 0x84 | reg, ((f.index or NO_INDEX) & 7) << 3 | rm, f.offset)
end

---@param op calibrate.Opcode
---@param fields calibrate.Fields
---@return calibrate.Form? nil if that is no instruction
function encodings.form(op, fields)
  local bytes = encodings.encode(op, fields) .. IMMEDIATE
  local mnemonic, operands, size, class, extension = native.form("x86-64", bytes)
  return mnemonic
    and {
      mnemonic = mnemonic,
      operands = operands,
      class = class,
      extension = extension,
      bytes = bytes:sub(1, size),
      opcode = op,
      fields = fields,
    }
end

local NOT_OPCODES = "[\x0f\x26\x2e\x36\x3e\x40-\x4f\x62\x64-\x67\xc4\xc5\xf0\xf2\xf3]"

---The values of the fields that may pick another instruction of the same opcode.
---@param op calibrate.Opcode
---@return integer[] regs, integer[] rms
local function selectors(op)
  local all, char = { 0, 1, 2, 3, 4, 5, 6, 7 }, string.char(op.byte)
  if op.space ~= "legacy" then
    return char:find("[\x71-\x73\xae\xf3]") and all or { 1 }, { 3 }
  end
  return op.map < 2 and all or { 1 }, op.map == 0 and char:find("[\xd8-\xdf]") and { 3, 0, 1, 2, 4, 5, 6, 7 } or { 3 }
end

---@param op calibrate.Opcode
---@param found fun(form: calibrate.Form?)
local function try_opcode(op, found)
  local regs, rms = selectors(op)
  local function first_valid(reg, rm, offset)
    local plain = { reg = reg, rm = rm, offset = offset }
    if op.space == "legacy" then
      return encodings.form(op, plain)
    end
    return encodings.form(op, { reg = reg, rm = rm, offset = offset, extra = 2 })
      or encodings.form(op, plain)
      or offset and op.space == "evex" and encodings.form(op, { reg = reg, rm = rm, offset = offset, mask = 1 })
      or nil
  end
  for _, reg in ipairs(regs) do
    local memory = first_valid(reg, RSI, 0)
    for _, rm in ipairs(rms) do
      local form = first_valid(reg, reg == rm and #rms == 1 and 1 or rm)
      if memory and form and form.mnemonic == memory.mnemonic then
        memory.sibling = form
      end
      found(form)
    end
    found(memory)
  end
end

local SPACES = {
  { name = "legacy", maps = { 0, 1, 2, 3 }, lengths = 1 },
  { name = "vex", maps = { 1, 2, 3 }, lengths = 2 },
  { name = "evex", maps = { 1, 2, 3, 5, 6 }, lengths = 3 },
}

---Every form once, in its plainest encoding.
---@return calibrate.Form[]
function encodings.all()
  local forms, seen = {}, {}
  local function found(form)
    local key = form and form.mnemonic .. " " .. form.operands
    if key and not seen[key] then
      forms[#forms + 1], seen[key] = form, true
    end
  end
  for _, space in ipairs(SPACES) do
    for variant = 0, 8 * space.lengths - 1 do
      for _, map in ipairs(space.maps) do
        for byte = 0, 255 do
          local op = { space = space.name, map = map, byte = byte }
          op.w, op.prefix, op.length = variant & 1, variant >> 1 & 3, variant >> 3
          if map > 0 or not string.char(byte):find(NOT_OPCODES) then
            try_opcode(op --[[@as calibrate.Opcode]], found)
          end
        end
      end
    end
  end
  return forms
end

return encodings
