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

--- Prints a row of a table of ratios, or without `values` its titles.
function bench.row(name, columns, values)
  local cells = {}
  for i, column in ipairs(columns) do
    local value = values and values[column]
    cells[i] = ("%10s"):format(value and (value < 10 and "%.2f" or "%.0f"):format(value) or values and "-" or column)
  end
  print(("%-11s%s"):format(name, table.concat(cells)))
  io.stdout:flush()
end

--- Splits arguments into the `names` that they choose, or all if they choose none, and the rest.
function bench.choose(names, arguments)
  local known, chosen, rest = " " .. table.concat(names, " ") .. " ", {}, {}
  for _, word in ipairs(arguments) do
    table.insert(known:find(" " .. word .. " ", 1, true) and chosen or rest, word)
  end
  return chosen[1] and chosen or names, rest
end

--- The path of a Lua plugin that takes all the records of a module.
function bench.lua_caller(module)
  local plugin = 'return { summary = "", operands = 2, folders = true, run = function(ctx) ctx:call(%q) end }'
  return support.write("caller.lua", plugin:format(module))
end

function bench.c_plugin(source)
  local path = support.path(bina.sys.basename(source):gsub("c$", "so"))
  support.output({ "gcc", "-O2", "-shared", "-fPIC", "-Icore/include", source, "-o", path })
  return path
end

return bench
