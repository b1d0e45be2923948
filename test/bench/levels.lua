-- The model's cycles for data in L2, L3 and RAM, after `calibrate`, against the time that streaming kernels take.
local analysis = require("cqa.analysis")
local bench = require("test.support.bench")
local memory = require("calibrate.memory")
local support = require("test.support")

-- No call takes a loop's place, and its code fixes its iterations.
local PLAIN_LOOPS = "-fno-tree-loop-distribute-patterns -fno-unroll-loops"

local path = support.path("host.cpu")
support.output({ support.bina, "-m", "calibrate", "-o", path })
local model = require("cqa.uarch").load(path)
local analyst, sets = analysis.new(model), memory.working_sets(memory.cache_sizes(model.settings))
local timer = assert(require("calibrate.native").timer(sets.ram + (1 << 20)))
timer:fill(sets.ram + (1 << 20), string.pack("<d", 1):rep(512))
assert(timer:settle() and timer:settle(), "the core is too busy")

local total, count = 0, 0
for _, level in ipairs({ "L2", "L3", "RAM" }) do
  -- Not the size that calibrate used.
  local bytes, sum, loops = sets[level:lower()] * 3 // 4, 0, 0
  for _, target in ipairs({ "-O2 -fno-tree-vectorize -fno-openmp-simd", "-O3 -march=native" }) do
    local flags = ("-fopenmp-simd %s %s -w -shared -fPIC -DBYTES=%d"):format(target, PLAIN_LOOPS, bytes)
    local binary <close> = bina.open(support.build(bina.sys.realpath("test/bench/cycles/streams.c"), flags))
    for func in binary:functions({ named = true }) do
      local loop = func:loops({ depth = 2 })()
      if loop then
        local code = ("\x90"):rep(func.address % 64) .. binary:bytes(func.address, func.size) -- aligned as in the file
        local estimate, passes = analyst:loop(loop), (8 << 20) // bytes + 1
        local cycles = assert(timer:cycles(code, passes, 5, 20), "the core is too busy")
        local measured = cycles / passes / assert(loop.trips)
        local error = estimate.levels[level] / measured - 1
        print(
          ("%-4s %-12s %-4s %8.2f measured %8.2f model %+5.0f%%"):format(
            level,
            func.name,
            target:sub(1, 3),
            measured,
            estimate.levels[level],
            100 * error
          )
        )
        sum, loops = sum + math.abs(error), loops + 1
      end
    end
  end
  bench.report(("%s: mean error of %d loops, in percent"):format(level, loops), 100 * sum / loops, 25)
  total, count = total + sum, count + loops
end
bench.report("all levels", 100 * total / count, 25)
support.clean_up()
