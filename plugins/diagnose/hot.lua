-- The loops that took time, with what was sampled, counted and traced about each.
local branches = require("diagnose.branches")
local ran = require("cqa.ran")
local store = require("diagnose.store")
local streams = require("common.streams")

local hot = {}

local LEAST_SHARE, FEWEST_SAMPLES = 0.002, 4

---@class diagnose.Loop
---@field loop bina.Loop
---@field object string
---@field share number of the run's time, with the library calls that it makes
---@field samples number
---@field threads number that share its iterations
---@field model cqa.Model
---@field entries? number
---@field iterations? number
---@field cycles? number measured, for an iteration
---@field estimate? cqa.Estimate of an innermost loop
---@field level? string where most of the lines that it fetched were; L3 stands for RAM too
---@field overlap? boolean what it stored through one pointer was touched through another
---@field branches? diagnose.Branches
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
---@return table<string, diagnose.Branch> branches likewise
---@return number frequency
local function all_counts(parts)
  local sums, seen, frequency = {}, {}, 0
  for _, part in ipairs(parts) do
    local stored = store.load(part)
    frequency = frequency + stored.frequency / #parts
    for key, trips in pairs(stored.trips) do
      local sum = sums[key] or { entries = 0, iterations = 0, threads = 1 }
      sum.entries, sum.threads = sum.entries + trips.entries, math.max(sum.threads, trips.threads or 1)
      sum.iterations = sum.iterations and trips.iterations and sum.iterations + trips.iterations
      sums[key] = sum
    end
    for key, branch in pairs(stored.branches) do
      seen[key] = seen[key] or {}
      streams.add(seen[key], branch, { "executed", "taken", "missed" })
    end
  end
  return sums, seen, frequency
end

---A burst sees only the start of a long loop, so the bytes that one entry sweeps count too.
---@param each diagnose.Loop
---@param traced table? a row of memprof's loops
---@return string?
local function level_of(each, traced)
  local moved = each.estimate and each.estimate.traffic
  local trips = each.iterations and each.iterations / math.max(each.entries or 1, 1)
  if moved and trips and trips * (moved.read + moved.updated + moved.written) > each.model.settings["l2-size"] then
    return "L3"
  elseif not traced or traced.l1_misses < 0.01 * traced.accesses then
    return traced and "L1"
  end
  return traced.l2_misses < traced.l1_misses / 2 and "L2" or "L3"
end

---@param traced bina.Records
---@return table<string, table> rows, table<string, table[]> findings by object and loop id
local function by_loop(traced)
  local rows, findings = {}, {}
  for _, row in ipairs(traced.loops) do
    rows[row.object .. " " .. row.id] = row
  end
  for _, finding in ipairs(traced.findings) do
    local key = ("%s %s"):format(finding.object, finding.loop)
    findings[key] = findings[key] or {}
    table.insert(findings[key], finding)
  end
  return rows, findings
end

---@param ctx bina.Context
---@param analyst cqa.Analyst
---@param sampled bina.Records
---@param traced bina.Records
---@return diagnose.Loop[] by share
function hot.loops(ctx, analyst, sampled, traced)
  local trips, all_branches, frequency = all_counts(ctx.parts)
  local rows, findings = by_loop(traced)
  local total, loops, odds_of = hot.run_seconds(sampled), {}, ran.sampled_odds(sampled)
  for _, record in ipairs(sampled.loops) do
    local counted, seconds = trips[store.key_of(record)] or {}, record.charged * sampled.cpu_seconds
    local share = math.min(1, seconds / (counted.threads or 1) / total)
    local loop = record.category == "program" and share >= LEAST_SHARE and ran.loop_of(ctx.parts, record)
    if loop then
      local samples, key = record.charged * sampled.samples, record.object .. " " .. record.id
      local own = branches.of(loop, record.object, all_branches)
      analyst.odds[loop] = own and own.odds or odds_of(loop, record)
      loops[#loops + 1] = {
        loop = loop,
        object = record.object,
        share = share,
        samples = samples,
        threads = counted.threads or 1,
        model = analyst.model,
        entries = counted.entries,
        iterations = counted.iterations,
        cycles = counted.iterations and samples >= FEWEST_SAMPLES and seconds * frequency / counted.iterations or nil,
        estimate = loop.innermost and analyst:loop(loop) or nil,
        overlap = rows[key] and rows[key].overlap,
        branches = own,
        seen = findings[key] or {},
      }
      loops[#loops].level = level_of(loops[#loops], rows[key])
    end
  end
  table.sort(loops, function(a, b)
    return a.share > b.share or a.share == b.share and a.loop.id < b.loop.id
  end)
  return loops
end

return hot
