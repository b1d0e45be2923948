-- diagnose: one run of a program, and the fixes ranked by the share of its time that each saves.
local hot = require("diagnose.hot")
local rerun = require("diagnose.rerun")
local review = require("cqa.review")
local savings = require("diagnose.savings")
local store = require("diagnose.store")

local percent = bina.text.percent
local LEAST_SAVING, FEW_SAMPLES = 0.001, 300

---@param a bina.Finding
---@param b bina.Finding
local function saves_more(a, b)
  return a.saves > b.saves or a.saves == b.saves and a.id < b.id
end

---What the model leaves out that could slow this loop.
---@param estimate cqa.Estimate
---@return string
local function waits_for(estimate)
  local causes = {}
  causes[#causes + 1] = estimate.traffic.indirect + estimate.traffic.far_lines > 0 and "scattered data" or nil
  causes[#causes + 1] = estimate.analyst.engine:shape(estimate.loop).data_branches[1] and "mispredicted branches" or nil
  return causes[1] and "likely slowed by " .. table.concat(causes, " or ") or "slower than its model"
end

---Why a hot loop has no finding, and whether that is as it should be.
---@param each diagnose.Loop
---@param verdict string? cqa's
---@return string, boolean
local function verdict_on(each, verdict)
  local estimate = each.estimate
  if not estimate or estimate.counts.calls >= 0.01 then
    return estimate and "it calls functions" or "the work around its inner loops", false
  elseif each.cycles and each.cycles > 1.6 * estimate.cycles and estimate.levels.RAM > 1.3 * estimate.cycles then
    local streams = estimate.traffic.indirect == 0 and estimate.traffic.far_lines == 0
    return streams and "it streams from memory" or waits_for(estimate), streams
  elseif verdict == "nothing to do" or verdict == "hand-tuned" then
    return verdict == "hand-tuned" and verdict or "a true recurrence", true
  elseif each.cycles and each.cycles > 1.6 * estimate.cycles then
    return waits_for(estimate), false
  end
  return estimate.counts.packed > 0 and "already vectorized" or "bound by " .. estimate.bound,
    estimate.counts.packed > 0
end

---@param each diagnose.Loop
---@param best bina.Finding?
---@param verdict string?
---@return table
local function loop_record(each, best, verdict)
  local record = bina.describe(each.loop, { object = each.object, share = each.share, finding = best and best.id })
  record.entries, record.iterations, record.cycles = each.entries, each.iterations, each.cycles
  record.model_cycles, record.bound = each.estimate and each.estimate.levels.L1, each.estimate and each.estimate.bound
  if not best then
    record.verdict, record.settled = verdict_on(each, verdict)
  end
  return record
end

---@param ctx bina.Context
---@param loops diagnose.Loop[]
---@return bina.Finding[] findings by what they save
---@return table[] rows of the loops
local function judge(ctx, loops)
  local wanted = review.wanted({ confidence_levels = "all", min_gain = 1.02, hints = ctx.options.hints })
  local shares, all, rows, findings = {}, {}, {}, {}
  for _, each in ipairs(loops) do
    shares[each.loop] = each.share
  end
  for i, each in ipairs(loops) do
    local own, verdict = savings.of(each, wanted, shares)
    table.move(own, 1, #own, #all + 1, all)
    rows[i] = loop_record(each, own[1] and own[1].saves >= 0.1 * each.share and own[1] or nil, verdict)
  end
  table.sort(all, saves_more)
  for _, finding in ipairs(savings.merge_flags(all)) do
    findings[#findings + 1] = finding.saves >= LEAST_SAVING and require("bina.findings").record(finding) or nil
  end
  table.sort(findings, saves_more)
  return findings, rows
end

---@param ctx bina.Context
---@param sampled bina.Records
---@param loops diagnose.Loop[]
---@param findings bina.Finding[]
---@return string
local function summary(ctx, sampled, loops, findings)
  local in_loops, saved = 0, 0
  for _, each in ipairs(loops) do
    in_loops = in_loops + each.share
  end
  for _, finding in ipairs(findings) do
    saved = saved + finding.saves
  end
  local name = bina.sys.basename(ctx.parts[1].program or "the program")
  local start = ("%s: %.2f s of CPU, %.0f%% of its time in %s."):format(
    name,
    sampled.cpu_seconds,
    100 * math.min(in_loops, 1),
    bina.text.plural(#loops, "loop")
  )
  if sampled.too_short then
    return name .. " ran too briefly to tell where its time goes."
  elseif saved < 0.02 then
    return start .. " No fix that bina knows would save 2%."
  end
  local all, first = 1 / (1 - math.min(saved, 0.98)), 1 / (1 - math.min(findings[1].saves, 0.98))
  return start .. (" Possible: about %.1fx; the first fix gives %.1fx."):format(all, first)
end

---@param ctx bina.Context
---@param sampled bina.Records
---@param traced bina.Records
---@return string[]
local function notes_on(ctx, sampled, traced)
  local notes = table.move(sampled.notes, 1, #sampled.notes, 1, {})
  if not sampled.too_short and sampled.samples < FEW_SAMPLES then
    notes[#notes + 1] = ("there are only %d samples, so small shares are rough; a longer run tells more"):format(
      sampled.samples
    )
  end
  local where = {
    openmp = "waiting in the OpenMP run time",
    mpi = "in MPI",
    io = "in input and output",
    system = "in system libraries",
  }
  for _, category in ipairs(bina.keys(where)) do
    local share = sampled.categories[category]
    notes[#notes + 1] = share >= 0.1
        and not sampled.too_short
        and ("%s of the CPU time goes %s"):format(percent(share), where[category])
      or nil
  end
  if store.load(ctx.parts[1]).threads > 1 and (traced.topology or require("common.topology").read()).nodes > 1 then
    notes[#notes + 1] = "bursts cannot show which thread first touched each page; `bina -m numa` does"
  end
  return notes
end

---@param ctx bina.Context
local function run(ctx)
  local sampled, traced = ctx:call("sample"), ctx:call("memprof")
  local model = require("cqa.uarch").of(ctx)
  local loops = hot.loops(ctx, require("cqa.analysis").new(model), sampled, traced)
  local findings, rows = judge(ctx, loops)
  local decan = ctx:has("decan") and ctx:call("decan") or nil
  if decan then
    rerun.add(decan, findings, rows)
  end
  local fields = {
    runs = decan and 2 or 1,
    model = { name = model.name, title = model.title, note = model.note },
    seconds = ctx.parts[1].seconds,
    cpu_seconds = sampled.cpu_seconds,
    verdict = summary(ctx, sampled, loops, findings),
    notes = notes_on(ctx, sampled, traced),
    partial = sampled.partial or traced.partial,
  }
  for key, value in pairs(fields) do
    ctx:set(key, value)
  end
  fields.findings, fields.loops = findings, rows
  for _, finding in ipairs(findings) do
    ctx:emit("findings", finding)
  end
  for _, row in ipairs(rows) do
    ctx:emit("loops", row)
  end
  if ctx.command and not ctx.options.no_report and bina.sys.type(bina.home .. "/plugins/report/page.js") then
    local path, records = ctx.folder .. "/report.html", bina.json.decode(bina.json.encode(fields))
    local given = { diagnose = records, sample = sampled, memprof = traced }
    given.decan = decan
    require("report.page").write(ctx, path, given)
    ctx:set("report", path)
  end
end

return {
  summary = "run a program once, and rank the fixes by the time that each saves",
  examples = { "bina -- ./app 100", "bina -m diagnose -v bina.out", "mpirun -n 4 bina -- ./app" },
  options = {
    rerun = { help = "run the program a second time, to time variants of its hot loops" },
    no_report = { help = "write no report.html" },
    max_instructions = { default = 20000, help = "how much code the report holds" },
    hints = { value = "FILE", many = true, help = "add the hints of a Lua file" },
  },
  tables = { { "findings", sort = "saves" }, { "loops", sort = "share", all = true } },
  findings = {},
  record = function(ctx, part)
    return ctx.options.rerun and rerun.record(ctx, part, store.record) or store.record(ctx, part)
  end,
  run = run,
  text = function(ctx, records)
    require("diagnose.text").show(ctx, records)
  end,
}
