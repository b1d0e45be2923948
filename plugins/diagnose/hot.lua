-- The loops that took time, with what was sampled, counted and traced about each.
local ran = require("cqa.ran")
local store = require("diagnose.store")

local hot = {}

local LEAST_SHARE, FEWEST_SAMPLES = 0.002, 4

---@class diagnose.Loop
---@field loop bina.Loop
---@field object string
---@field share number of the run's time, with the library calls that it makes
---@field samples number
---@field entries? number
---@field iterations? number
---@field cycles? number measured, for an iteration
---@field estimate? cqa.Estimate of an innermost loop
---@field level? string where the bursts found most of the lines that it fetched
---@field seen table[] the findings of memprof about it

---The time of the run: that of each rank's busiest thread, which also waits while others work.
---@param sampled bina.Records
---@return number
function hot.run_seconds(sampled)
  local busiest, sum = {}, 0
  for _, thread in ipairs(sampled.threads) do
    busiest[thread.rank or 0] = math.max(busiest[thread.rank or 0] or 0, thread.seconds)
  end
  for _, seconds in pairs(busiest) do
    sum = sum + seconds
  end
  return sum
end

---@param parts bina.Part[]
---@return table<string, diagnose.Trips> trips added up over the parts
---@return number frequency
local function all_trips(parts)
  local sums, frequency = {}, 0
  for _, part in ipairs(parts) do
    local stored = store.load(part)
    frequency = frequency + stored.frequency / #parts
    for key, trips in pairs(stored.trips) do
      local sum = sums[key] or { entries = 0, iterations = 0, threads = 1 }
      sum.entries, sum.threads = sum.entries + trips.entries, math.max(sum.threads, trips.threads or 1)
      sum.iterations = sum.iterations and trips.iterations and sum.iterations + trips.iterations
      sums[key] = sum
    end
  end
  return sums, frequency
end

---A burst starts with cold caches, so the footprint of its data says more than its misses do.
---@param traced table a row of memprof's loops
---@return string
local function level_of(traced)
  local fetched = traced.l1_misses
  if fetched < 0.01 * traced.accesses then
    return "L1"
  end
  return traced.l2_misses < fetched / 2 and "L2" or "L3"
end

---@param traced bina.Records
---@return table<string, table> rows, table<string, table[]> findings by loop id
local function by_loop(traced)
  local rows, findings = {}, {}
  for _, row in ipairs(traced.loops) do
    rows[row.id] = row
  end
  for _, finding in ipairs(traced.findings) do
    findings[finding.loop or ""] = findings[finding.loop or ""] or {}
    table.insert(findings[finding.loop or ""], finding)
  end
  return rows, findings
end

---@param ctx bina.Context
---@param analyst cqa.Analyst
---@param sampled bina.Records
---@param traced bina.Records
---@return diagnose.Loop[] by share
function hot.loops(ctx, analyst, sampled, traced)
  local trips, frequency = all_trips(ctx.parts)
  local rows, findings = by_loop(traced)
  local total, loops, odds_of = hot.run_seconds(sampled), {}, ran.sampled_odds(sampled)
  for _, record in ipairs(sampled.loops) do
    local counted, seconds = trips[store.key_of(record)] or {}, record.charged * sampled.cpu_seconds
    local share = math.min(1, seconds / (counted.threads or 1) / total)
    local loop = record.category == "program" and share >= LEAST_SHARE and ran.loop_of(ctx.parts, record)
    if loop then
      local samples = record.charged * sampled.samples
      analyst.odds[loop] = odds_of(loop, record)
      loops[#loops + 1] = {
        loop = loop,
        object = record.object,
        share = share,
        samples = samples,
        entries = counted.entries,
        iterations = counted.iterations,
        cycles = counted.iterations and samples >= FEWEST_SAMPLES and seconds * frequency / counted.iterations or nil,
        estimate = loop.innermost and analyst:loop(loop) or nil,
        level = rows[record.id] and level_of(rows[record.id]),
        seen = findings[record.id] or {},
      }
    end
  end
  table.sort(loops, function(a, b)
    return a.share > b.share or a.share == b.share and a.loop.id < b.loop.id
  end)
  return loops
end

return hot
