-- Why a hot loop has no finding. A cause is named only if the run showed it.
local branches = require("diagnose.branches")
local savings = require("diagnose.savings")

local verdicts = {}

local FEWEST_TRIPS = 8

---What slows a loop that takes far longer than its model.
---@param hot diagnose.Loop
---@param estimate cqa.Estimate
---@return string verdict, boolean settled
local function waits_for(hot, estimate)
  local is_scattered = estimate.traffic.indirect + estimate.traffic.far_lines > 0
  if not is_scattered and hot.level ~= "L1" and estimate.levels.RAM > 1.3 * estimate.cycles then
    return "it streams from " .. (hot.level == "L2" and "L2" or "memory"), true
  elseif hot.overlap then
    return "its arrays overlap, so it may wait for its own stores", false
  elseif hot.level and hot.level ~= "L1" then
    return ("it fetches %sdata from %s"):format(
      is_scattered and "scattered " or "",
      hot.level == "L2" and "L2" or "beyond L2"
    ),
      false
  end
  return "slower than its model, for no cause that was seen", false
end

---@param hot diagnose.Loop
---@param static string? cqa's verdict
---@return string verdict, boolean settled whether it is best left alone
function verdicts.on(hot, static)
  local estimate, trips = hot.estimate, hot.iterations and hot.iterations / math.max(hot.entries or 1, 1)
  if static == "hand-tuned" then
    return static, true
  elseif hot.branches and branches.loss(hot, hot.branches.missed_exits) >= 0.25 then
    return "its number of iterations is hard to predict", false
  elseif not estimate or estimate.counts.calls >= 0.01 then
    return estimate and "it calls functions" or "the work around its inner loops", false
  elseif trips and trips < FEWEST_TRIPS then
    return ("only %.1f iterations for each entry"):format(trips), false
  elseif static == "nothing to do" and hot.level ~= "L3" then
    return "a true recurrence", true
  elseif hot.cycles and hot.cycles > savings.WAITS * estimate.cycles then
    return waits_for(hot, estimate)
  elseif static == "nothing to do" or estimate.counts.packed > 0 then
    return static == "nothing to do" and "a true recurrence" or "already vectorized", true
  end
  return "bound by " .. require("cqa.text").bound_of(estimate:record()), false
end

return verdicts
