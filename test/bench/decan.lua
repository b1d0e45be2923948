-- Whether decan names the right cause and instruction on kernels built for one each, and how near DL1 comes to the
-- same loop on data that fits in L1, which the program times for itself.
local bench = require("test.support.bench")
local support = require("test.support")

local CASES = {
  { "triad", "8000000", "20", bound = "memory", small = 1024 },
  { "strided", "16000000", "20", bound = "memory", small = 1024 },
  { "one_miss", "8388608", "3", bound = "memory", small = 512, line = "the miss" },
  { "divide", "1280", "80000", bound = "divide", small = 1024, blamed = "div" },
  { "reduce", "1024", "50000", bound = "reduction", small = 1024, blamed = "[am][du][dl]" },
  { "masked", "8000000", "20", bound = "memory", small = 1024, needs = "avx512" },
  { "gather", "8388608", "3", bound = "memory", small = 1024, needs = "avx512", blamed = "gather" },
}
local BUILDS = { "-O2 -fno-tree-vectorize", "-O3 -march=x86-64-v3" }
if support.read("/proc/cpuinfo"):find(" avx512vl") then
  BUILDS[3] = "-O3 -march=skylake-avx512 -mprefer-vector-width=512"
end

--- Cycles for each element. The difference between two sizes leaves out the cost of a call.
local function own_cycles(program, kernel, elements)
  local least = { math.huge, math.huge }
  for _ = 1, 20 do
    for i, count in ipairs({ elements, elements // 2 }) do
      least[i] = math.min(least[i], tonumber(support.run({ program, kernel, count, 20000 }).err:match("own: (%S+)")))
    end
  end
  return (least[1] - least[2]) * 2 / elements
end

local function elements_per_iteration(program, header)
  local binary <close>, most = bina.open(program), 1
  for stream in assert(binary:block_at(tonumber(header))).loop:streams() do
    most = math.type(stream.stride) and math.max(most, stream.stride / 8) or most
  end
  return most
end

--- Gives whether the verdict and the instruction are right.
local function try(program, flags, case)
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
  print(
    ("%s %s: %s, %s: %s"):format(
      case[1],
      flags,
      loop.bound or loop.withheld,
      first.text,
      is_right and "right" or "WRONG"
    )
  )
  local own = own_cycles(program, case[1], case.small) * elements_per_iteration(program, loop.header)
  local in_l1 = loop.variants.DL1.cycles
  bench.report(("  DL1 %.2f cycles, on small data %.2f: error"):format(in_l1, own), math.abs(in_l1 / own - 1), 0.15)
  return is_right
end

local wrong = 0
for _, flags in ipairs(BUILDS) do
  local program = support.build("decan/kernels.c", "-g " .. flags)
  for _, case in ipairs(CASES) do
    wrong = wrong + (flags:find(case.needs or "") and not try(program, flags, case) and 1 or 0)
  end
end
bench.report("wrong verdicts or instructions", wrong, 0)
support.clean_up()
