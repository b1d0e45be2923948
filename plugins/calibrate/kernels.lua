-- Machine code for the timer. A kernel is called with a count in rdi and its data in rsi.
local encodings = require("calibrate.encodings")

local kernels = {}

local RAX, RDX, RSI = 0, 2, 6
local SAVE = "\x53\x55\x41\x54\x41\x55\x41\x56\x41\x57" -- push rbx, rbp, r12 to r15
local RESTORE = "\x41\x5f\x41\x5e\x41\x5d\x41\x5c\x5d\x5b\xc3" -- pop them, ret
local VZEROUPPER, DEC_RDI, NOP = "\xc5\xf8\x77", "\x48\xff\xcf", "\x90"
local MOV_LOAD, MOV_STORE, MOVUPS_LOAD, MOVUPS_STORE = 0x8b, 0x89, 0x10, 0x11

kernels.NOP = NOP

---@param body string ends with what sets the flags
---@return string the body and a jnz back to its start
local function repeated(body)
  return body .. string.pack("<BBi4", 0x0f, 0x85, -#body - 6)
end

---A move between a register and memory.
---@param width string "r", "x", "y" or "z"
---@param stores boolean
---@param fields calibrate.Fields
---@return string
function kernels.move(width, stores, fields)
  local op = { space = "legacy", prefix = 0, map = 0, byte = stores and MOV_STORE or MOV_LOAD, w = 1, length = 0 }
  if width ~= "r" then
    op.space, op.length = ({ x = "legacy", y = "vex", z = "evex" })[width], ("xyz"):find(width) - 1
    op.map, op.byte, op.w = 1, stores and MOVUPS_STORE or MOVUPS_LOAD, 0
  end
  return encodings.encode(op, fields)
end

---@param body string
---@return string the loop alone, as the model is to see it
function kernels.loop(body)
  return repeated(body .. DEC_RDI)
end

---A function that runs a body `count` times. Its vector registers start as the data does, and the others as 1.
---@param body string
---@param width? string of the vector registers that it uses
---@param around? { before: string, after: string }
---@return string
function kernels.whole(body, width, around)
  local start = SAVE
  for reg = 0, 15 do
    start = start .. kernels.move(width or "x", false, { reg = reg, rm = RSI, offset = 0 })
    start = start
      .. ((reg < 4 or reg > 7 or reg == 5) and string.pack("<BBi4", 0x40 | reg >> 3, 0xb8 | reg & 7, 1) or "")
  end
  start = start .. (around and around.before or "")
  local finish = (around and around.after or "") .. ((width or "x") ~= "x" and VZEROUPPER or "")
  return start .. NOP:rep(-#start % 64) .. kernels.loop(body) .. finish .. RESTORE
end

---Follows the pointers that `timer:link` laid, from where the last call stopped.
---@return string
function kernels.chase()
  local resume = { reg = RAX, rm = RSI, offset = 8 }
  local around = { before = kernels.move("r", false, resume), after = kernels.move("r", true, resume) }
  return kernels.whole("\x48\x8b\x00", nil, around) -- mov rax, [rax]
end

---One pass over two arrays of `bytes` each: it reads the first, and reads, updates or writes the second.
---@param action "read"|"update"|"write"
---@param bytes integer a multiple of 256
---@param width string
---@return string
function kernels.stream(action, bytes, width)
  local size, body = 16 << ("xyz"):find(width) - 1, ""
  local second = bytes + 2048 -- so that no load shares the low bits of its address with a recent store
  for offset = 0, 255, size do
    body = body .. kernels.move(width, false, { reg = 0, rm = RAX, offset = offset })
    local other = { reg = action == "write" and 0 or 1, rm = RAX, offset = second + offset }
    body = body .. (action ~= "write" and kernels.move(width, false, other) or "")
    body = body .. (action ~= "read" and kernels.move(width, true, other) or "")
  end
  local start = "\x48\x89\xf0" .. string.pack("<Bi4", 0xb8 | RDX, bytes // 256) -- mov rax, rsi; mov edx, N
  return kernels.whole(start .. repeated(body .. "\x48\x05\0\1\0\0\xff\xca"), width) -- add rax, 256; dec edx
end

return kernels
