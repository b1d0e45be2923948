-- Which instruction sets a binary uses, and where: will it run on that other machine? bina extensions.lua BINARY
local uses = {}
for fn in bina.open(arg[1]):functions() do
  for insn in fn:instructions() do
    local name = insn.extension
    uses[name] = uses[name] or { extension = name, instructions = 0, ["function"] = fn.name }
    uses[name].instructions = uses[name].instructions + 1
  end
  fn:release()
end

local rows = {}
for i, name in ipairs(bina.keys(uses)) do
  rows[i] = uses[name]
end
local columns = { { "extension" }, { "instructions", format = "count" }, { "function", "FIRST IN" } }
print(table.concat(bina.text.table(columns, rows), "\n"))
