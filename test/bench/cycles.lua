-- The cycle model against published measurements, and its speed beside llvm-mca and objdump.
-- make bench BENCH=cycles ARGS=FOLDER, where FOLDER holds the CSV files that doc/cycle-model.md names.
local bench = require("test.support.bench")
local support = require("test.support")

local folder = assert(arg[1], "name the folder of measurements")

local function rows_of(name)
  local rows, titles = {}, nil
  for line in io.lines(folder .. "/" .. name) do
    local cells = support.list((line:gsub("\r$", "") .. ","):gmatch("(.-),"))
    local row = {}
    for i, title in ipairs(titles or {}) do
      row[title] = cells[i]
    end
    rows[#rows + 1] = titles and row.clean ~= "0" and row or nil
    titles = titles or cells
  end
  return rows
end

local function score(name, model, mode, limit)
  local rows, lines, sum = rows_of(name), {}, 0
  for i, row in ipairs(rows) do
    lines[i] = row.hex
  end
  local file = support.write("blocks.hex", table.concat(lines, "\n"))
  for i, block in ipairs(support.json({ "-m", "cqa", "--uarch", model, "--hex", file, mode }).blocks) do
    sum = sum + math.abs((block.cycles or 0) / tonumber(rows[i].cycles) - 1)
  end
  bench.report(("%s: mean error of %d rows, in percent"):format(name, #rows), 100 * sum / #rows, limit)
end

score("bhive_hsw.csv", "haswell", "--unrolled", 5)
score("bhive_skl.csv", "skylake", "--unrolled", 7)
score("bhive_hsw_uica.csv", "haswell", "--unrolled", 5)
score("loops_skx.csv", "skylake-sp", nil, 5)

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
