-- What every benchmark shares: timing a command, and printing a ratio beside its targets.
local support = require("test.support")

local bench = {}

--- The least wall time in seconds of `runs` runs of a shell line, whose output is dropped, and its peak memory in MB.
function bench.time(command, runs)
  local best, peak, usage = math.huge, 0, support.path("usage")
  for _ = 1, runs or 3 do
    local start = bina.sys.now()
    support.output(("/usr/bin/time -o %s -f %%M sh -c %s >/dev/null"):format(usage, support.quote(command)))
    best = math.min(best, bina.sys.now() - start)
    peak = math.max(peak, tonumber(support.read(usage)) / 1024)
  end
  return best, peak
end

function bench.geometric_mean(values)
  local sum = 0
  for _, value in ipairs(values) do
    sum = sum + math.log(value)
  end
  return math.exp(sum / #values)
end

--- Prints one measure, and its limit if it has one.
function bench.report(name, value, limit)
  print(("%-64s %9.3f%s"):format(name, value, limit and ("   (limit %g)"):format(limit) or ""))
end

return bench
