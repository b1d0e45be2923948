-- --rerun: a second run, in which decan times variants of the loops that the first one found hot.
local ran = require("cqa.ran")

local rerun = {}

local HOT, MOST_LOOPS = 0.03, 8

-- The variant that removes what a finding blames, and the words for it.
local TRIALS = {
  {
    "DL1",
    "with its accesses held in L1",
    " loop-order strided-access indirect-access cache-thrashing bank-conflict ",
  },
  { "NO_DIV", "without its divides and square roots", " invariant-divide repeated-divide divider-bound errno-sqrt " },
  { "NO_RED", "without the chain between iterations", " serial-reduction few-accumulators " },
}

---@param ctx bina.Context
---@param part bina.Part
---@return decan.Subject[]
local function hot_subjects(ctx, part)
  local rows, subjects, opened = ctx:call("sample").loops, {}, {}
  table.sort(rows, function(a, b)
    return a.share > b.share
  end)
  for _, row in ipairs(rows) do
    local is_hot = row.innermost and row.category == "program" and row.share >= HOT and #subjects < MOST_LOOPS
    local copy = is_hot and ran.loop_of({ part }, row)
    if copy then
      opened[row.object] = opened[row.object] or bina.open(row.object)
      subjects[#subjects + 1] = { loop = opened[row.object]:block_at(copy.address).loop, is_named = true }
    end
  end
  return subjects
end

---@param ctx bina.Context
---@param part bina.Part
---@param first fun(ctx: bina.Context, part: bina.Part): integer makes the first run
---@return integer status of the first run
function rerun.record(ctx, part, first)
  if part.ranks and part.ranks > 1 then
    bina.misuse("--rerun cannot start an MPI rank twice; afterwards, launch `bina -m decan` in the same way")
  end
  local input_start = io.stdin:seek()
  local status, seconds = first(ctx, part), part.seconds
  if status ~= 0 then
    ctx:warn("the program failed, so it is not run again")
    return status
  end
  local subjects = hot_subjects(ctx, part)
  if subjects[1] then
    ctx:warn("running it again, to time variants of " .. bina.text.plural(#subjects, "loop"))
    io.stdin:seek("set", input_start or 0)
    local decan = require("bina.plugins").load("decan") --[[@as any]]
    if decan.record(ctx, part, subjects) ~= 0 then
      ctx:warn("the second run failed")
    end
  end
  part.seconds = seconds
  return status
end

---@param id string of a finding
---@param trial table a row of decan's loops
---@return string?
local function tried(id, trial)
  for _, each in ipairs(trial.withheld and {} or TRIALS) do
    local variant = each[3]:find(" " .. id .. " ", 1, true) and trial.variants[each[1]]
    if variant and type(variant.cycles) == "number" then
      return ("%s, the loop takes %.1f cycles, not %.1f (measured)"):format(each[2], variant.cycles, trial.cycles)
    end
  end
  return not trial.withheld and trial.verdict .. " (measured)" or nil
end

---Adds what the variants showed to the findings and to the rows of the loops.
---@param decan bina.Records
---@param findings table[]
---@param rows table[]
function rerun.add(decan, findings, rows)
  local trials = {}
  for _, trial in ipairs(decan.loops) do
    trials[trial.object .. " " .. trial.id] = trial
  end
  for _, finding in ipairs(findings) do
    local trial = trials[finding.object .. " " .. tostring(bina.type(finding.loop) and finding.loop.id or finding.loop)]
    finding.tried = trial and tried(finding.id, trial)
  end
  for _, row in ipairs(rows) do
    local trial = trials[row.object .. " " .. row.id]
    if trial and not trial.withheld then
      row.tried = trial.verdict
    end
  end
end

return rerun
