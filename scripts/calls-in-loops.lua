-- Calls from innermost loops, which keep them from being vectorized: bina calls-in-loops.lua BINARY
local rows = {}
for fn in bina.open(arg[1]):functions() do
  for call in fn:calls({ returns = true }) do
    local insn = call.instruction
    if insn.loop and insn.loop.innermost then
      table.insert(
        rows,
        { loop = insn.loop.id, file = insn.file, line = insn.line, callee = call.name or "(indirect)" }
      )
    end
  end
end
print(table.concat(bina.text.table({ { "loop" }, { "source" }, { "callee" } }, rows), "\n"))
