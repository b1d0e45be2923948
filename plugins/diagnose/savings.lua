-- What each fix would save of the run's time, from a loop's measured share and cycles and the model's cycles after it.
local branches = require("diagnose.branches")
local levels = require("cqa.levels")
local review = require("cqa.review")

local savings = {}

-- Findings of one cause; of each, the loop keeps the one that comes first here.
local CAUSES = {
  layout = { "array-temporary", "loop-order", "strided-access", "cache-thrashing", "bank-conflict" },
  sharing = { "false-sharing", "atomic-in-loop" },
  width = { "narrow-vectors", "prefer-512", "no-fma" },
  divide = { "invariant-code", "invariant-divide", "repeated-divide", "divider-bound" },
  sum = { "serial-reduction", "few-accumulators" },
}
local CAUSE_OF, RANK = {}, {}
for cause, ids in pairs(CAUSES) do
  for rank, id in ipairs(ids) do
    CAUSE_OF[id], RANK[id] = cause, rank
  end
end

-- Gains that the model does not compute, as the hints' own examples show them at the least.
local TYPICAL = { ["rounding-call"] = 4, ["call-in-loop"] = 3, x87 = 3, ["libm-call"] = 1.5, spills = 1.15 }
-- Hints that are too unsure on a file alone, but not once a run has shown that the loop is hot.
local PROMOTED = " call-in-loop not-vectorized maybe-alias address-arithmetic divider-bound "
local VECTORIZING = " not-vectorized maybe-alias serial-reduction narrow-vectors "
  .. "prefer-512 errno-sqrt few-accumulators memory-accumulator "
-- A loop this much slower than its model waits for something else than its instructions.
local WAITS = 1.6
savings.WAITS = WAITS

---@param list string
---@param id string
local function among(list, id)
  return list:find(" " .. id .. " ", 1, true) ~= nil
end

---@param hot diagnose.Loop
---@return number? elements that it handles for each entry
local function length_of(hot)
  return hot.iterations
    and hot.estimate
    and hot.iterations / math.max(hot.entries or 1, 1) * hot.estimate.traffic.elements
end

---The factor that a change to the instructions gains, given what else the loop waits for.
---@param hot diagnose.Loop
---@param finding bina.Finding
---@return number
local function core_gain(hot, finding)
  local estimate = assert(hot.estimate)
  local model, real, after = estimate.cycles, hot.cycles or estimate.cycles, estimate.cycles / finding.gain
  if hot.level and hot.level ~= "L1" then
    local blocking = levels.blocking(estimate.analyst.model.settings, estimate.counts) * after / model
    after = math.min(model, levels.cycles(estimate.analyst, "L2", after, estimate.traffic, blocking))
  end
  -- A gap that neither memory nor branches explain, such as a busy sibling thread's, shrinks with the work.
  local is_steady = hot.branches and branches.loss(hot, hot.branches.missed + hot.branches.missed_exits) < 0.1
  local waits = real > WAITS * model
    and not (is_steady and (hot.level == "L1" or hot.level == "L2") and not hot.overlap)
  local gain = waits and real / (real - (model - after) / 2) or model / after
  local length = among(VECTORIZING, finding.id) and length_of(hot)
  return length and math.min(gain, math.max(1, length / 8)) or gain
end

---@param hot diagnose.Loop
---@param finding bina.Finding
---@param shares table<bina.Loop, number>
---@return number gain, string basis, number? share of the time that it applies to, if not the loop's
local function gain_of(hot, finding, shares)
  local id, real, model = finding.id, hot.cycles, hot.estimate and hot.estimate.cycles
  if id == "array-temporary" then
    local around = bina.type(finding.at) == "loop" and hot.loop.parent or hot.loop
    local share = shares[around] or 0
    for child in around:children() do
      share = share + (shares[child] or 0)
    end
    return 20, "typical", share
  elseif id == "unpredictable-branch" and hot.branches then
    return assert(tonumber(finding.gain)), "measured and modelled"
  elseif
    CAUSE_OF[id] == "sharing"
    or id == "unpredictable-branch"
    or id == "cache-thrashing"
    or id == "bank-conflict"
  then
    -- The model leaves these out, so they are the gap between it and the measurement.
    local floor = id == "atomic-in-loop" and finding.cycles_after
      or id:find("^[cb]a") and hot.estimate and hot.estimate.levels.L2
      or model
    local gap = real and floor and real / floor
    return gap and gap > WAITS and math.min(gap, id == "bank-conflict" and 1.2 or 20) or 1, "measured"
  elseif id == "loop-order" and real then
    return real / (finding.cycles_after or model or real / 3), "measured and modelled"
  elseif not finding.gain then
    return TYPICAL[id] or CAUSE_OF[id] == "layout" and 2 or 1, "typical"
  elseif CAUSE_OF[id] == "layout" or id == "libm-call" or id == "unoptimized" then
    return assert(tonumber(finding.gain)), finding.cycles_after and "modelled" or "typical"
  end
  return core_gain(hot, finding), "modelled"
end

---A loop that leaves most of its work to its remainder is too short for its vectors.
---@param hot diagnose.Loop
---@param finding bina.Finding
---@return bina.Finding
local function with_remainder_gain(hot, finding)
  local estimate = assert(hot.estimate)
  local main = estimate.analyst:loop(assert(hot.loop.source_loop).main)
  local gain = estimate.cycles / estimate.traffic.elements / (main.cycles / main.traffic.elements)
  finding.gain, finding.why =
    math.min(gain, 2), finding.why .. ("; it makes %.1f iterations for each entry"):format(length_of(hot) or 0)
  return finding
end

---@param hot diagnose.Loop
---@param wanted cqa.Wanted
---@return bina.Finding[] candidates, string? verdict
local function candidates_of(hot, wanted)
  local candidates, static, verdict = {}, {}, nil
  if hot.estimate then
    wanted.said = {}
    static, verdict = review.findings(hot.estimate, wanted)
  end
  for _, finding in ipairs(static) do
    local is_sure = finding.level == "gain"
      or finding.level == "potential"
      or among(PROMOTED, finding.id)
      or finding.id == "narrow-vectors" and (hot.level == "L1" or hot.level == "L2")
    local is_refuted = finding.id == "maybe-alias" and hot.overlap
      or finding.id == "unpredictable-branch" and hot.branches
    finding.seen = finding.id == "maybe-alias" and hot.overlap == false and "its arrays did not overlap in the bursts"
      or nil
    candidates[#candidates + 1] = finding.id == "remainder-loop" and with_remainder_gain(hot, finding)
      or is_sure and not is_refuted and finding.id ~= "no-march" and finding
      or nil
  end
  candidates[#candidates + 1] = verdict ~= "hand-tuned" and hot.branches and branches.finding(hot) or nil
  for _, finding in ipairs(verdict ~= "hand-tuned" and hot.seen or {}) do
    local known = nil
    for _, other in ipairs(candidates) do
      known = other.id == finding.id and other or known
    end
    if known then
      known.seen = finding.why
    else
      candidates[#candidates + 1] = finding
    end
  end
  return candidates, verdict
end

---@param candidates bina.Finding[]
---@return bina.Finding[] one for each cause; changes to the loop come before changes to the flags
local function one_for_each_cause(candidates)
  local best, kept = {}, {}
  for _, finding in ipairs(candidates) do
    local cause = CAUSE_OF[finding.id] or finding.id
    if
      finding.factor > (finding.level == "hint" and 1.2 or 1.02)
      and (not best[cause] or (RANK[finding.id] or 0) < (RANK[best[cause].id] or 0))
    then
      best[cause] = finding
    end
  end
  for _, cause in ipairs(bina.keys(best)) do
    kept[#kept + 1] = best[cause]
  end
  table.sort(kept, function(a, b)
    local a_flag, b_flag = CAUSE_OF[a.id] == "width", CAUSE_OF[b.id] == "width"
    return b_flag and not a_flag or a_flag == b_flag and (a.factor > b.factor or a.factor == b.factor and a.id < b.id)
  end)
  return kept
end

---The findings about one loop. Each saves a part of what those before it leave.
---@param hot diagnose.Loop
---@param wanted cqa.Wanted
---@param shares table<bina.Loop, number>
---@return bina.Finding[] findings, string? verdict
function savings.of(hot, wanted, shares)
  local candidates, verdict = candidates_of(hot, wanted)
  for _, finding in ipairs(candidates) do
    finding.factor, finding.basis, finding.share = gain_of(hot, finding, shares)
  end
  local findings, left = one_for_each_cause(candidates), 1
  for _, finding in ipairs(findings) do
    finding.share = finding.share or hot.share
    finding.saves, left = finding.share * left * (1 - 1 / finding.factor), left / finding.factor
    finding.gain, finding.factor = (finding.factor * 100 + 0.5) // 1 / 100, nil
    finding.object, finding.cycles, finding.model_cycles =
      hot.object, hot.cycles, hot.estimate and hot.estimate.levels.L1
    finding.source_function = hot.loop.source_function
    finding.lower_bound, finding.trips =
      hot.estimate and hot.estimate.counts.calls >= 0.01,
      hot.iterations and hot.iterations / math.max(hot.entries or 1, 1)
  end
  return findings, verdict
end

---What a fix changes, where that can mend several loops: a flag, an array's layout, or a line that was copied.
---@param finding bina.Finding
---@return string
local function target_of(finding)
  local at = finding.at or finding --[[@as table]]
  local flag = finding.fix:match("^build with [^;,]*") or finding.id == "jcc-erratum" and finding.id
  local place = finding.id == "strided-access" and finding.data and ("%s %s"):format(at.file, finding.data)
    or finding.branch
    or at.file and at.file .. ":" .. at.line
    or tostring(finding)
  return finding.object .. " " .. (flag or finding.id .. " " .. place)
end

---The findings that one change mends become that of the loop that gains most.
---@param findings bina.Finding[] by what they save
---@return bina.Finding[]
function savings.merge(findings)
  local merged, first_of = {}, {}
  for _, finding in ipairs(findings) do
    local key = target_of(finding)
    local first, place = first_of[key], bina.text.source(finding.at or finding --[[@as table]])
    if first then
      first.saves, first.share = first.saves + finding.saves, first.share + finding.share
      first.loops, first.also = (first.loops or 1) + 1, first.also or {}
      first.also[#first.also + 1] = not first_of[("%s %s"):format(key, place)] and place or nil
    else
      merged[#merged + 1], first_of[key] = finding, finding
    end
    first_of[("%s %s"):format(key, place)] = finding
  end
  for _, finding in ipairs(merged) do
    finding.gain_text = ("saves %s of the run%s (%s)"):format(
      bina.text.percent(finding.saves),
      finding.loops and (", in %d loops"):format(finding.loops)
        or (": the loop becomes %." .. (finding.gain < 1.1 and 2 or 1) .. "f times as fast"):format(finding.gain),
      finding.basis
    )
  end
  return merged
end

return savings
