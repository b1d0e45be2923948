-- The groups of the instruction mix: bina's, MICA's built-in ones, and those of a user's file.
local lines_of = require("common.lines")

local groups = {}

local MOST_GROUPS = 63
local KINDS = { CATEGORY = true, OPCODE = true, SPECIAL = true, EXTENSION = true, CLASS = true }
local SPECIALS = { mem_read = true, mem_write = true, reg_transfer = true, float = true, integer = true, packed = true }

---@class mica.Groups
---@field names string[]
---@field members { group: integer, kind: string, name: string }[] in the order of their groups

---@param list string[][] each a name, then members as `KIND:NAME`, or a category's name
---@return mica.Groups
local function spelt(list)
  local made = { names = {}, members = {} }
  for position, group in ipairs(list) do
    made.names[position] = group[1]
    for word in group[2]:gmatch("%S+") do
      local kind, name = word:match("^(%u+):(.*)")
      table.insert(made.members, { group = position - 1, kind = kind or "CATEGORY", name = name or word })
    end
  end
  return made
end

groups.modern = spelt({
  { "reads", "SPECIAL:mem_read" },
  { "writes", "SPECIAL:mem_write" },
  { "control", "CLASS:branch CLASS:call CLASS:return" },
  { "integer", "SPECIAL:integer" },
  { "floating_point", "SPECIAL:float" },
  { "moves", "CLASS:move" },
  { "stack", "CLASS:stack" },
  { "string", "CLASS:string" },
  { "x87", "X87_ALU FCMOV" },
  { "sse", "EXTENSION:SSE[0-9]* EXTENSION:SSE EXTENSION:SSSE* EXTENSION:*MMX" },
  { "avx", "EXTENSION:AVX EXTENSION:AVX2* EXTENSION:AVX_* EXTENSION:F16C EXTENSION:FMA*" },
  { "avx512", "EXTENSION:AVX512*" },
  { "fma", "CLASS:fma" },
  { "packed", "SPECIAL:packed" },
  { "system", "CLASS:system CLASS:fence CLASS:prefetch" },
  { "nop", "CLASS:nop" },
})

groups.original = spelt({
  { "reads", "SPECIAL:mem_read" },
  { "writes", "SPECIAL:mem_write" },
  { "control", "COND_BR UNCOND_BR OPCODE:LEAVE OPCODE:RET_NEAR OPCODE:CALL_NEAR" },
  { "arithmetic", "LOGICAL DATAXFER BINARY FLAGOP BITBYTE" },
  { "floating_point", "X87_ALU FCMOV" },
  { "stack", "POP PUSH" },
  { "shift", "SHIFT" },
  { "string", "STRINGOP" },
  { "sse", "MMX SSE" },
  { "other", "INTERRUPT ROTATE SEMAPHORE CMOV SYSTEM MISC PREFETCH SYSCALL" },
  { "nop", "WIDENOP NOP" },
  { "register_moves", "SPECIAL:reg_transfer" },
})

--- Lines of `group, member, TYPE, name`.
---@param path string
---@return mica.Groups
function groups.read(path)
  local made = { names = {}, members = {} }
  for text, complain in lines_of(path) do
    local group, kind, name =
      text:gsub('["%s]+', " "):match("^ ?(%d+) ?[,; ] ?%d+ ?[,; ] ?(%a+) ?[,; ] ?([^,; ]+)[,; ]*$")
    if not group then
      complain("expected `group, member, TYPE, name`, as in `0, 0, SPECIAL, mem_read`")
    end
    group, kind = tonumber(group), kind:upper()
    if not KINDS[kind] then
      complain(("%s is no type; the types are %s"):format(kind, table.concat(bina.keys(KINDS), ", ")))
    elseif kind == "SPECIAL" and not SPECIALS[name:lower()] then
      complain(("%s is not one of %s"):format(name, table.concat(bina.keys(SPECIALS), ", ")))
    elseif group ~= #made.names and group ~= #made.names - 1 or group >= MOST_GROUPS then
      complain(
        ("group %d is out of order: they count from 0 to at most %d, without gaps"):format(group, MOST_GROUPS - 1)
      )
    end
    made.names[group + 1] = "group" .. group
    table.insert(made.members, { group = group, kind = kind, name = name })
  end
  bina.check(#made.names > 0, path .. " names no group")
  return made
end

return groups
