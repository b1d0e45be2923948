-- Whether decan names the right cause and instruction on kernels built for one each, and how near DL1 comes to the
-- same loop on data that fits in L1, which the program times for itself.
local bench = require("test.support.bench")
local support = require("test.support")

local CASES = {
  { "triad", "8000000", "20", bound = "memory", small = 1024 },
  { "strided", "16000000", "20", bound = "memory", small = 1024 },
  { "one_miss", "8388608", "3", bound = "memory", small = 512, line = "the miss" },
  { "divide", "1024", "100000", bound = "divide", small = 1024, blamed = "div" },
  { "reduce", "1024", "50000", bound = "reduction", small = 1024, blamed = "[am][du][dl]" },
}

local function call_cycles(program, kernel, elements)
  local least = math.huge
  for _ = 1, 5 do
    least = math.min(least, tonumber(support.run({ program, kernel, elements, 20000 }).err:match("own: (%S+)")))
  end
  return least
end

local wrong = 0
for _, flags in ipairs({ "-O2 -fno-tree-vectorize", "-O3 -march=x86-64-v3" }) do
  local program = support.build("decan/kernels.c", "-g " .. flags)
  for _, case in ipairs(CASES) do
    local folder = support.path("out")
    support.run({ "rm", "-rf", folder })
    support.cli({ "-m", "decan", "-f", case[1], "-o", folder, "--", program, table.unpack(case) })
    local loops = bina.json.decode(support.read(folder .. "/decan.json")).loops
    table.sort(loops, function(a, b)
      return a.weight > b.weight
    end)
    local loop = assert(loops[1], case[1] .. " was not timed")
    local first = loop.delinquent[1] or { text = "", line = 1 }
    local line = assert(bina.source.lines("test/fixtures/decan/kernels.c"))[first.line]
    local is_right = loop.bound == case.bound and first.text:find(case.blamed or "%(") and line:find(case.line or "")
    wrong = wrong + (is_right and 0 or 1)
    print(
      ("%s %s: %s, %s: %s"):format(
        case[1],
        flags,
        loop.bound or loop.withheld,
        first.text,
        is_right and "right" or "WRONG"
      )
    )

    -- The difference between two sizes leaves out the cost of a call.
    local own = (call_cycles(program, case[1], case.small) - call_cycles(program, case[1], case.small // 2))
      * 2
      / case.small
    local binary <close> = bina.open(program)
    local stream = assert(binary:block_at(tonumber(loop.header))).loop:streams({ stride = { 8, 16, 32, 64 } })()
    own = own * (stream and stream.stride / 8 or 1)
    bench.report(
      ("  DL1 %.2f cycles, on small data %.2f: error"):format(loop.variants.DL1.cycles, own),
      math.abs(loop.variants.DL1.cycles / own - 1),
      0.15
    )
  end
end
bench.report("wrong verdicts or instructions", wrong, 0)
support.clean_up()
