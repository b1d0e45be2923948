-- Divisions in loops by a value that does not change, which a reciprocal could replace: bina divides.lua BINARY
for loop in bina.open(arg[1]):loops({ innermost = true }) do
  for insn in loop:instructions({ class = "div" }) do
    if insn.divisor and loop:invariant(insn.divisor) then
      print(bina.text.clean(("%s: %s: %s"):format(insn.source or bina.hex(insn.address), loop, insn)))
    end
  end
end
