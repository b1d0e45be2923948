-- How much sampling slows a program: make bench BENCH=sample [ARGS="WORKLOAD..."]
local bench = require("test.support.bench")
local support = require("test.support")
local workloads = require("test.support.workloads")

local RUNS = 5

--- The wall time of the program alone, which a shell measures around it, whatever runs that shell.
local function seconds(before, command)
  local usage = support.path("usage")
  local timed = ("TIMEFORMAT=%%3R; { time %s >/dev/null 2>&1; } 2>%s"):format(command, usage)
  support.output(("cd %s && %s bash -c %s"):format(support.path("workloads"), before, support.quote(timed)))
  return tonumber(support.read(usage))
end

local METHODS = { "", support.bina .. " -m sample --", support.bina .. " -m sample --timer --" }
local by_events, by_timer = {}, {}
for _, workload in ipairs(workloads.all(arg)) do
  local best = { math.huge, math.huge, math.huge }
  for _ = 1, RUNS do
    for i, method in ipairs(METHODS) do
      best[i] = math.min(best[i], seconds(method, workload.command))
    end
  end
  by_events[#by_events + 1], by_timer[#by_timer + 1] = best[2] / best[1], best[3] / best[1]
  bench.report(workload.name, best[2] / best[1])
end
bench.report("geometric mean", bench.geometric_mean(by_events), 1.05)
bench.report("geometric mean, with --timer", bench.geometric_mean(by_timer))
support.clean_up()
