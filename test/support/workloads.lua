-- The seven programs behind every overhead figure, and their cost in CPU seconds.
local support = require("test.support")

local workloads = {}

local list

--- { name, command } for each, or for those that `names` lists. Makes their inputs on first use.
function workloads.all(names)
  list = list or support.output({ "sh", "test/bench/workloads/workloads.sh", support.path("workloads") })
  local found, wanted = {}, names and #names > 0 and " " .. table.concat(names, " ") .. " "
  for name, command in list:gmatch("(%S+)\t([^\n]+)") do
    found[#found + 1] = (not wanted or wanted:find(" " .. name .. " ", 1, true)) and { name = name, command = command }
      or nil
  end
  return found
end

--- The least user plus system time of `runs` runs of a shell line in the workloads' folder, children included.
function workloads.seconds(command, runs)
  local best, usage = math.huge, support.path("usage")
  for _ = 1, runs or 1 do
    local timed = ('bash -c \'TIMEFORMAT="%%3U %%3S"; time sh -c "$0" >/dev/null 2>&1\' %s'):format(
      support.quote(command)
    )
    support.output(("cd %s && %s 2>%s"):format(support.path("workloads"), timed, usage))
    local user, system = support.read(usage):match("(%S+) (%S+)")
    best = math.min(best, tonumber(user) + tonumber(system))
  end
  return best
end

return workloads
