-- What instrumentation costs on the workloads, in CPU seconds of the program plus bina, and how much it covers.
-- Arguments narrow it: workloads by name, and the rows none, counts, sum, walk, profile, rewrite and coverage.
local bench = require("test.support.bench")
local engine = require("test.support.engine")
local support = require("test.support")
local workloads = require("test.support.workloads")

local RUNS = tonumber(os.getenv("RUNS")) or 3
local ROWS = {
  { "none", "all code moved, no probe", 1.05 },
  { "counts", "exact block counts", 1.3 },
  { "sum", "every address, to a plugin that sums them", 5 },
  { "walk", "the same, event by event" },
  { "profile", "bina -m profile, the whole command", 2 },
}

local asked, names = {}, {}
for _, word in ipairs(arg or {}) do
  local is_row = support.find(ROWS, 1, word) or word == "rewrite" or word == "coverage"
  asked[word], asked.some = true, asked.some or is_row
  names[#names + 1] = not is_row and word or nil
end

local function wanted(row)
  return not asked.some or asked[row]
end

local function prefix_for(row)
  local cache = "BINA_CACHE=" .. support.path("cache-" .. row) .. " "
  if row == "profile" then
    return ("rm -rf out; %s%s -m profile -o out -- "):format(cache, support.bina)
  end
  return cache .. table.concat(engine.driver(row), " ") .. " "
end

local function time_row(row, title, limit)
  local ratios = {}
  for _, workload in ipairs(workloads.all(names)) do
    local command = prefix_for(row) .. workload.command
    local cold, native, warm = workloads.seconds(command), math.huge, math.huge
    for _ = 1, RUNS do
      native = math.min(native, workloads.seconds(workload.command))
      warm = math.min(warm, workloads.seconds(command))
    end
    ratios[#ratios + 1] = warm / native
    bench.report(
      ("  %-8s native %.2f s, warm %.2f s, cold %.2f s"):format(workload.name, native, warm, cold),
      warm / native
    )
  end
  bench.report(title .. ": geometric mean", bench.geometric_mean(ratios), limit)
end

for _, row in ipairs(ROWS) do
  if wanted(row[1]) then
    time_row(table.unpack(row))
  end
end

if wanted("rewrite") then
  local cc1 = support.output("gcc -print-prog-name=cc1"):match("[^\n]+")
  local objdump = bench.time("objdump -d " .. cc1, 1)
  for _, probe in ipairs({ "none", "blocks", "memory" }) do
    local command = ("%s -m instrument --probe %s -o %s %s 2>&1"):format(support.bina, probe, support.path("cc1"), cc1)
    bench.report("rewriting cc1 with --probe " .. probe .. ", over objdump -d", bench.time(command, 1) / objdump, 1)
  end
end

--- The instructions that callgrind saw in each object. It counts each round of a rep, and picks other string functions.
local function callgrind_objects(command)
  local out, totals, known, object, is_call = support.path("callgrind.out"), {}, {}, nil, false
  support.output(
    ("cd %s && valgrind -q --tool=callgrind --callgrind-out-file=%s %s"):format(support.path("workloads"), out, command)
  )
  for line in io.lines(out) do
    local key, number, name = line:match("^(c?ob)=%((%d+)%) ?(.*)")
    known[number or ""] = known[number] or name
    object = key == "ob" and known[number] or object
    local cost = not is_call and line:match("^[%d+*-]%S* (%d+)$")
    totals[object or ""] = (totals[object or ""] or 0) + (tonumber(cost) or 0)
    is_call = line:find("^calls=") ~= nil
  end
  return totals
end

for _, workload in ipairs(wanted("coverage") and workloads.all(names) or {}) do
  support.run(("cd %s && %s%s"):format(support.path("workloads"), prefix_for("profile"), workload.command))
  local profile = bina.json.decode(support.read(support.path("workloads/out/profile.json")))
  local functions, instrumented, covered, total = 0, 0, 0, 0
  local peer = callgrind_objects(workload.command)
  for _, object in ipairs(profile.objects) do
    functions, instrumented = functions + object.functions, instrumented + object.instrumented
    covered = covered + math.min(object.instructions, peer[object.path] or 0)
  end
  for _, instructions in pairs(peer) do
    total = total + instructions
  end
  bench.report(workload.name .. ": functions instrumented, in percent", 100 * instrumented / functions, 99.5)
  bench.report(workload.name .. ": callgrind's instructions that bina counted, in percent", 100 * covered / total, 99)
end
