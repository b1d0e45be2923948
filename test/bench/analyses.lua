-- What the analyses of an event stream cost on the workloads, in CPU seconds of the whole command, beside their peers;
-- how L1's misses compare with cachegrind's; and that memory does not grow with the length of a run.
-- Arguments narrow it: workloads by name, and the rows below by theirs.
local bench = require("test.support.bench")
local support = require("test.support")
local workloads = require("test.support.workloads")

local BINA = support.bina .. " -o out -m "
local ROWS = {
  { "cachegrind", "valgrind --tool=cachegrind --cache-sim=yes --D1=32768,8,64 --cachegrind-out-file=cachegrind.out" },
  { "memprof", BINA .. "memprof --caches 32K:8 --" },
  { "numa", BINA .. "numa --", 7 },
  { "exp-bbv", "valgrind --tool=exp-bbv --bb-out-file=bb.out" },
  { "phases", BINA .. "phases --" },
  { "bbv", BINA .. "phases --vectors bbv --", 3 },
  { "mix", BINA .. "mica --analyses mix --", 2 },
  { "mica", BINA .. "mica --", 100 },
}

local asked, names = {}, {}
for _, word in ipairs(arg or {}) do
  local is_row = support.find(ROWS, 1, word) or word == "length"
  asked[word], asked.some = true, asked.some or is_row
  names[#names + 1] = not is_row and word or nil
end

local function misses_of(row)
  if row == "cachegrind" then
    local _, _, _, _, reads, _, _, writes =
      support.read(support.path("workloads/cachegrind.out")):match("summary:" .. (" (%d+)"):rep(8))
    return tonumber(reads) + tonumber(writes)
  end
  return row == "memprof" and bina.json.decode(support.read(support.path("workloads/out/memprof.json"))).total.l1_misses
end

local means, misses = {}, { cachegrind = {}, memprof = {} }

local function time_row(name, prefix, limit)
  local ratios = {}
  for i, workload in ipairs(workloads.all(names)) do
    local filling = prefix:find(BINA, 1, true)
      and workloads.seconds(("%s %s --version || true"):format(prefix, workload.command:match("%S+")))
    local native = workloads.seconds(workload.command, 3)
    local seconds = workloads.seconds(("rm -rf out; %s %s"):format(prefix, workload.command))
    ratios[i] = seconds / math.min(native, workloads.seconds(workload.command, 2));
    (misses[name] or {})[i] = misses_of(name)
    bench.report(
      ("  %-8s native %.2f s, warm %.2f s, filling the cache %.2f s"):format(
        workload.name,
        native,
        seconds,
        filling or 0
      ),
      ratios[i]
    )
  end
  means[name] = bench.geometric_mean(ratios)
  bench.report(name .. ": geometric mean", means[name], limit)
  io.stdout:flush()
end

for _, row in ipairs(ROWS) do
  if not asked.some or asked[row[1]] then
    time_row(table.unpack(row))
  end
end

for _, pair in ipairs({ { "memprof", "cachegrind", 1 / 2 }, { "phases", "exp-bbv", 1 / 3 } }) do
  if means[pair[1]] and means[pair[2]] then
    bench.report(pair[1] .. " over " .. pair[2], means[pair[1]] / means[pair[2]], pair[3])
  end
end

for i, workload in ipairs(means.memprof and means.cachegrind and workloads.all(names) or {}) do
  bench.report(
    workload.name .. ": L1 misses, % from cachegrind's",
    100 * (misses.memprof[i] / misses.cachegrind[i] - 1),
    2
  )
end

if not asked.some or asked.length then
  local pic = support.build("cqa/pic.c", "-O3 -g -fopenmp -lm")
  for _, module in ipairs({ "memprof", "numa" }) do
    local command = ("OMP_NUM_THREADS=2 %s -m %s -o %s -- %s %%d 2>&1"):format(
      support.bina,
      module,
      support.path("length"),
      pic
    )
    bench.time(command:format(1), 1)
    local _, short = bench.time(command:format(3), 1)
    local _, long = bench.time(command:format(30), 1)
    bench.report(("%s: peak memory at ten times the length, over %.0f MB"):format(module, short), long / short)
  end
end
support.clean_up()
