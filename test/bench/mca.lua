-- The cycle model's speed beside llvm-mca and objdump. Needs Debian's llvm-22 and libopenblas0.
local bench = require("test.support.bench")
local support = require("test.support")

-- Distinct loops, so that nothing is answered from memory.
local library, seen, hex, assembly = support.library("libopenblas.so.0"), {}, {}, {}
local binary <close> = bina.open(library)
for loop in binary:loops({ block_count = 1 }) do
  local names = table.concat(support.list(loop:instructions(), "mnemonic"), " ")
  if not seen[names] and #hex < 1000 and loop.instruction_count <= 40 and not names:find("vfn?m%a+[ps][sd]") then
    local bytes = binary:bytes(loop.header.address, loop.header.size)
    seen[names], hex[#hex + 1] = true, ("%02x"):rep(#bytes):format(bytes:byte(1, -1))
    local text = support.output("llvm-mc-22 --disassemble " .. support.write("one", (hex[#hex]:gsub("..", "0x%0 "))))
    assembly[#hex] = "# LLVM-MCA-BEGIN\n" .. text .. "# LLVM-MCA-END\n"
  end
end
local mca =
  "llvm-mca-22 -mcpu=skylake-avx512 -all-views=0 -summary-view -skip-unsupported-instructions=any 2>/dev/null "
local theirs = bench.time(mca .. support.write("loops.s", table.concat(assembly)), 2)
local ours = bench.time(
  ("%s -m cqa --json --uarch skylake-sp --hex %s"):format(
    support.bina,
    support.write("loops.hex", table.concat(hex, "\n"))
  )
)
bench.report(("%d loops: llvm-mca's time over bina's"):format(#hex), theirs / ours, 10)
local whole = bench.time(("%s -m cqa --json %s"):format(support.bina, library), 2)
bench.report(
  "all of libopenblas: bina's time over that of objdump -d",
  whole / bench.time("objdump -d " .. library, 2),
  1
)
support.clean_up()
