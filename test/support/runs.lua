-- Runs a program under a module, for the specs of the modules that read an event stream.
local support = require("test.support")

local runs = {}

local count = 0

--- The module's records, and the result folder. `options.prefix` are words to put before bina.
function runs.records(module, options, command)
  count = count + 1
  local folder, words = support.path("out" .. count), { table.unpack(options.prefix or {}) }
  for _, list in ipairs({ { support.bina, "-m", module, "-o", folder }, options, { "--" }, command }) do
    table.move(list, 1, #list, #words + 1, words)
  end
  support.output(words)
  return bina.json.decode(support.read(("%s/%s.json"):format(folder, module))), folder
end

--- A program of test/fixtures/exact.
function runs.exact(name)
  return support.build("exact/" .. name .. ".c", "-O2 -g -pthread -fopenmp")
end

--- Each finding as "id data", sorted.
function runs.findings(records)
  local list = {}
  for i, finding in ipairs(records.findings) do
    list[i] = finding.id .. (finding.data and " " .. finding.data or "")
  end
  table.sort(list)
  return list
end

--- Words that confine a command to one processor.
function runs.one_processor()
  return { "taskset", "-c", support.read("/proc/self/status"):match("Cpus_allowed_list:%s*(%d+)") }
end

return runs
