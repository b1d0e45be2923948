-- What the bursts saw of a loop's branches: which way they go, and what a simulated predictor made of them.
local store = require("diagnose.store")

local branches = {}

local FEWEST_ITERATIONS = 200

---@class diagnose.Branch
---@field executed integer
---@field taken integer
---@field missed integer

---@class diagnose.Branches
---@field odds cqa.Odds
---@field missed number for each iteration, by the branches that stay in the loop
---@field missed_exits number likewise, by those that may leave it
---@field worst? bina.Instruction of the first kind
---@field worst_rate? number the part of its executions that was missed

---@param block bina.Block
---@param loop bina.Loop
---@param seen diagnose.Branch
---@return table<integer, number> ways, boolean leaves
local function ways_of(block, loop, seen)
  local ways, leaves, taken = {}, false, seen.taken / seen.executed
  for edge in block:edges() do
    ways[edge.to.address] = edge.kind == "jump" and taken or edge.kind == "next" and 1 - taken or nil
    leaves = leaves or not loop:contains(edge.to)
  end
  return ways, leaves
end

---@param loop bina.Loop
---@param object string
---@param all table<string, diagnose.Branch>
---@return diagnose.Branches? nothing if the bursts hardly met the loop
function branches.of(loop, object, all)
  local found, iterations, most = { odds = {}, missed = 0, missed_exits = 0 }, 0, 0
  for block in loop:blocks() do
    local seen = block.loop == loop and all[store.key_of({ object = object, header = bina.hex(block.address) })]
    if seen then
      local ways, leaves = ways_of(block, loop, seen)
      local kind = leaves and "missed_exits" or "missed"
      -- The first branch of the body runs in every iteration, and none runs more often.
      found.odds[block.address], found[kind], iterations =
        ways, found[kind] + seen.missed, math.max(iterations, seen.executed)
      if not leaves and seen.missed > most then
        most, found.worst, found.worst_rate = seen.missed, block.last, seen.missed / seen.executed
      end
    end
  end
  found.missed, found.missed_exits = found.missed / iterations, found.missed_exits / iterations
  return iterations >= FEWEST_ITERATIONS and found or nil
end

---A real predictor may do better than the simulated one, and a miss that is found late costs up to twice the least
---penalty. So where there is a model, the gap between it and the measurement decides.
---@param hot diagnose.Loop
---@param missed number for each iteration
---@return number the part of the loop's time
function branches.loss(hot, missed)
  local real, estimate = hot.cycles, hot.estimate
  local least = real and missed * hot.model.settings.mispredict / real or 0
  if real and estimate and estimate.counts.calls < 0.01 then
    return math.max(0, math.min(2 * least, 1 - estimate.cycles / real))
  end
  return math.min(least, 0.5)
end

---@param hot diagnose.Loop
---@return bina.Finding?
function branches.finding(hot)
  local seen = assert(hot.branches)
  local loss = branches.loss(hot, seen.missed)
  if loss < 0.2 then
    return nil
  end
  local branch = bina.text.source(seen.worst) or bina.hex(seen.worst.address)
  local is_fortran = hot.loop.unit and hot.loop.unit.language == "fortran"
  return {
    id = "unpredictable-branch",
    at = hot.loop,
    branch = branch,
    title = "its branches are hard to predict",
    why = ("a simulated predictor misses %.2f branches in an iteration; the worst, at %s, %s of the time"):format(
      seen.missed,
      branch,
      bina.text.percent(seen.worst_rate)
    ),
    fix = ("select the value without a branch: `%s`, min, max or a table; or sort the data by the condition"):format(
      is_fortran and "merge(a, b, test)" or "test ? a : b"
    ),
    gain = 1 / (1 - loss),
  }
end

return branches
