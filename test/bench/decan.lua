-- Whether decan names the right cause and instruction on kernels built for one each, and how near DL1 comes to the
-- same loop on data that fits in L1, which the program times for itself. make bench BENCH=decan [ARGS=KERNEL]
local bench = require("test.support.bench")
local support = require("test.support")

local CASES = {
  { "triad", "8000000", "20", bound = "memory", small = 1024 },
  { "triad", "8000000", "20", "16", bound = "memory", small = 1024 },
  { "strided", "16000000", "20", bound = "memory", small = 1024 },
  { "one_miss", "8388608", "3", bound = "memory", small = 512, line = "the miss" },
  { "divide", "1024", "100000", bound = "divide", small = 1024, blamed = "div" },
  { "reduce", "1024", "50000", bound = "reduction", small = 1024, blamed = "[am][du][dl]" },
  { "masked", "8000000", "20", bound = "memory", small = 1024, lanes = true },
  { "gather", "8388608", "3", bound = "memory", small = 1024, lanes = true, blamed = "gather" },
}
local BUILDS = { "-O2 -fno-tree-vectorize", "-O3 -march=x86-64-v3" }
local WITH_LANES = { "-O3 -march=x86-64-v3 -mtune=haswell -mgather -fno-trapping-math" }
if support.read("/proc/cpuinfo"):find(" avx512vl") then
  local wide = "-O3 -march=skylake-avx512 -mprefer-vector-width=512 -mgather"
  BUILDS[3], WITH_LANES[2] = wide, wide
end

--- Cycles for each element, on small arrays with the same alignment. Noise mostly adds time.
local function own_cycles(program, case)
  local runs = {}
  for i = 1, 7 do
    runs[i] = tonumber(support.output({ program, case[1], case.small, 0, case[4] }))
  end
  table.sort(runs)
  return runs[2]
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
      case[1] .. (case[4] and ", misaligned," or ""),
      flags,
      loop.bound or loop.withheld,
      first.text,
      is_right and "right" or "WRONG"
    )
  )
  local own = own_cycles(program, case) * elements_per_iteration(program, loop.header)
  local in_l1 = loop.variants.DL1.cycles
  bench.report(("  DL1 %.2f cycles, on small data %.2f: error"):format(in_l1, own), math.abs(in_l1 / own - 1), 0.15)
  return is_right
end

local wrong = 0
for _, case in ipairs(CASES) do
  for _, flags in ipairs((arg[1] or case[1]) ~= case[1] and {} or case.lanes and WITH_LANES or BUILDS) do
    wrong = wrong + (try(support.build("decan/kernels.c", "-g " .. flags), flags, case) and 0 or 1)
  end
end
bench.report("wrong verdicts or instructions", wrong, 0)
support.clean_up()
