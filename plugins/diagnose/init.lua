-- diagnose: one run of a program, and the fixes ranked by the share of its time that each saves.
local first_touch = require("diagnose.first_touch")
local hot = require("diagnose.hot")
local rerun = require("diagnose.rerun")
local review = require("cqa.review")
local savings = require("diagnose.savings")
local store = require("diagnose.store")
local verdicts = require("diagnose.verdicts")

local percent = bina.text.percent
local LEAST_SAVING, FEW_SAMPLES = 0.001, 300

---@param a bina.Finding
---@param b bina.Finding
local function saves_more(a, b)
  return a.saves > b.saves or a.saves == b.saves and a.id < b.id
end

---@param each diagnose.Loop
---@param best bina.Finding?
---@param verdict string?
---@return table
local function loop_record(each, best, verdict)
  local record = bina.describe(each.loop, { object = each.object, share = each.share, finding = best and best.id })
  record.source_function = each.loop.source_function
  record.entries, record.iterations, record.cycles = each.entries, each.iterations, each.cycles
  record.model_cycles, record.bound = each.estimate and each.estimate.levels.L1, each.estimate and each.estimate.bound
  if not best then
    record.verdict, record.settled = verdicts.on(each, verdict)
  end
  return record
end

---@param ctx bina.Context
---@param loops diagnose.Loop[]
---@param all bina.Finding[] those about the whole program
---@return bina.Finding[] findings by what they save
---@return table[] rows of the loops
local function judge(ctx, loops, all)
  local wanted = review.wanted({ confidence_levels = "all", min_gain = 1.02, hints = ctx.options.hints })
  local shares, rows, findings = {}, {}, {}
  for _, each in ipairs(loops) do
    shares[each.loop] = each.share
  end
  for i, each in ipairs(loops) do
    local own, verdict = savings.of(each, wanted, shares)
    table.move(own, 1, #own, #all + 1, all)
    rows[i] = loop_record(each, own[1] and own[1].saves >= 0.1 * each.share and own[1] or nil, verdict)
  end
  table.sort(all, saves_more)
  for _, finding in ipairs(savings.merge(all)) do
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
  elseif saved < 0.05 then
    return start .. " The fixes that bina knows would save less than 5%."
  end
  local all, first = 1 / (1 - math.min(saved, 0.98)), 1 / (1 - math.min(findings[1].saves, 0.98))
  local pattern = first < 1.05 and " Possible: about %.1fx, in small steps."
    or " Possible: about %.1fx; the first fix gives %.1fx."
  return start .. pattern:format(all, first)
end

---@param sampled bina.Records
---@param harmless bina.Finding? a serial first touch, on a machine where it costs nothing
---@return string[]
local function notes_on(sampled, harmless)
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
  if harmless then
    notes[#notes + 1] = ("one thread first touches the memory that several use (%s); %s"):format(
      bina.text.source(harmless.at) or bina.hex(harmless.at.address),
      "that is harmless on this machine, but not on one with several NUMA nodes"
    )
  end
  return notes
end

---@param ctx bina.Context
local function run(ctx)
  local sampled, traced = ctx:call("sample"), ctx:call("memprof")
  local model = require("cqa.uarch").of(ctx)
  local loops = hot.loops(ctx, require("cqa.analysis").new(model), sampled, traced)
  local touch = first_touch.finding(ctx, loops)
  local has_nodes = touch and store.load(ctx.parts[1]).nodes > 1
  local findings, rows = judge(ctx, loops, { has_nodes and touch or nil })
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
    notes = notes_on(sampled, not has_nodes and touch or nil),
    too_short = sampled.too_short,
    partial = sampled.partial or traced.partial,
  }
  for key, value in pairs(fields) do
    ctx:set(key, value)
  end
  for _, rank in ipairs(sampled.ranks) do
    ctx:add_work(rank.rank, rank.work, "time outside MPI")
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
