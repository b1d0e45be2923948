-- cqa: the cycles of each innermost loop by a model of the processor, what bounds them, and what to change.
local analysis = require("cqa.analysis")
local detail = require("cqa.detail")
local review = require("cqa.review")
local uarch = require("cqa.uarch")

-- The part of a loop's time that ranks a finding whose gain is not known.
local UNKNOWN_SAVING = 0.1

---@param ctx bina.Context
---@param model cqa.Model
---@param binary? bina.Binary
---@return cqa.Analyst
local function start(ctx, model, binary)
  local in_order = model.settings["in-order"] == 1
  if binary and binary.isa == "knc" and not in_order then
    bina.misuse("%s is code for Knights Corner, which %s cannot run; leave out --uarch", binary.name, model.name)
  end
  if binary and binary.isa ~= "knc" and in_order then
    ctx:warn(binary.name .. " is not code for Knights Corner, which has no SSE or AVX: their costs are guesses")
  end
  ctx:set("model", { name = model.name, title = model.title, note = model.note, unvalidated = in_order })
  return analysis.new(model)
end

---@param ctx bina.Context
---@param estimate cqa.Estimate
---@param wanted cqa.Wanted
---@param share? number of a run
local function report_loop(ctx, estimate, wanted, share)
  local record = estimate:record()
  local findings, verdict = review.findings(estimate, wanted)
  for _, finding in ipairs(findings) do
    finding.share, finding.score = share, finding.gain
    if share then
      finding.saves = finding.gain and share * (1 - 1 / finding.gain)
      finding.score, finding.object = finding.saves or share * UNKNOWN_SAVING, estimate.loop.binary.path
      finding.gain_text = ("%s%sthe loop is %s of the run"):format(
        finding.gain_text or "",
        finding.gain_text and "; " or "",
        bina.text.percent(share)
      )
    end
    ctx:finding(finding)
  end
  record.gain, record.finding, record.verdict = findings[1] and findings[1].gain or 1, (findings[1] or {}).id, verdict
  record.share, record.score, record.object = share, share or record.gain, share and estimate.loop.binary.path
  if ctx.options.verbose then
    detail.add(record, estimate.analyst, estimate.main, estimate.counts, estimate.loop.binary)
    record.what_if = detail.what_ifs(estimate)
  end
  ctx:emit("loops", record)
end

---@param ctx bina.Context
---@param analyst cqa.Analyst
---@param wanted cqa.Wanted
---@param ran cqa.Ran[]
local function report_ran(ctx, analyst, wanted, ran)
  local any = false
  for _, each in ipairs(ran) do
    if ctx:selects(each.loop) then
      any, analyst.odds[each.loop] = true, each.odds
      report_loop(ctx, analyst:loop(each.loop, ctx.options.verbose), wanted, each.share)
    end
  end
  if not any and ctx.selection:narrows() then
    bina.fail("the run shows no innermost loop that matches; for one that did not run, name the binary")
  end
end

---Every loop of the file; or of a result folder, those that ran, in any object.
---@param ctx bina.Context
---@param analyst cqa.Analyst
---@param wanted cqa.Wanted
local function report_loops(ctx, analyst, wanted)
  local ran, measure = nil, nil
  if ctx.folder and ctx.format ~= "records" then
    ran, measure = require("cqa.ran").loops(ctx)
  end
  ctx:set("weighted_by", measure)
  if ran then
    return report_ran(ctx, analyst, wanted, ran)
  end
  collectgarbage("generational") -- what a loop leaves dies young, and the model's tables never do
  for loop in ctx:loops() do
    if analysis.covers(loop) then
      report_loop(ctx, analyst:loop(loop, ctx.options.verbose), wanted)
    end
  end
end

---@param ctx bina.Context
---@param analyst cqa.Analyst
local function report_bodies(ctx, analyst)
  local Selection = require("bina.selection")
  local selection = Selection.new({ ["function"] = ctx.options.fct_body, format = ctx.format, top = ctx.options.top })
  for func in ctx.binary:functions() do
    if selection:has_function(func) then
      local result = analyst.engine:body(func, ctx.options.verbose)
      local record = bina.describe(func, analyst:record(result, result))
      if ctx.options.verbose then
        detail.add(record, analyst, result, result.counts, ctx.binary)
      end
      ctx:emit("bodies", record)
    end
  end
  selection:check()
end

---MAQAO's options take lists with commas, and match a part of a name.
---@param values? string[]
---@return string[]?
local function globs_of(values)
  local globs = {}
  for pattern in table.concat(values or {}, ","):gmatch("[^,%s]+") do
    globs[#globs + 1] = ("*" .. pattern:gsub("%.%*", "*") .. "*"):gsub("^%*%^", ""):gsub("%$%*$", "")
  end
  return globs[1] and globs
end

---@param ctx bina.Context
local function run(ctx)
  local options = ctx.options
  local wanted = review.wanted(options)
  if options.hex then
    if ctx.operands[1] then
      bina.misuse("give --hex FILE or a binary, not both")
    end
    return require("cqa.hex").run(ctx, start(ctx, uarch.load(options.uarch)))
  elseif options.unrolled then
    bina.misuse("--unrolled goes with --hex FILE")
  end
  local binary, by_name = ctx.binary, globs_of(options.fct_loops)
  local analyst = start(ctx, uarch.of(ctx, binary.isa), binary)
  options.fct_body = globs_of(options.fct_body)
  if by_name then
    options["function"] = table.move(options["function"] or {}, 1, #(options["function"] or {}), #by_name + 1, by_name)
    ctx.selection = require("bina.selection").new(options)
  end
  if options.fct_body then
    report_bodies(ctx, analyst)
  end
  if not options.fct_body or options["function"] or options.loop then
    report_loops(ctx, analyst, wanted)
  end
  ctx:set("build", review.build_summary(wanted))
end

return {
  summary = "cycles of each loop by a model of the processor, the bottleneck, and what to change",
  examples = {
    "bina -m cqa app                      every innermost loop, by possible gain",
    "bina -m cqa app -l smooth.2 -v       one loop: its listing, ports, chain and what-ifs",
    "bina -m cqa app --uarch zen5         for another processor",
    "bina -m cqa bina.out                 the loops of a sampled or counted run, the hottest first",
    "bina -m cqa app --fail-on maybe-alias",
  },
  options = {
    confidence_levels = { default = "gain,potential", help = "findings to show: gain, potential, hint, expert or all" },
    min_gain = { default = 1.1, help = "hide findings that gain less than this factor" },
    hints = { value = "FILE", many = true, help = "add the hints of a Lua file" },
    fct_loops = { value = "NAMES", many = true, help = "the loops of functions whose names hold one of these" },
    fct_body = { value = "NAMES", many = true, help = "the code outside loops of such functions" },
    hex = { value = "FILE", help = "in place of a binary: one loop body a line, in hexadecimal" },
    unrolled = { help = "with --hex: each line is a block repeated back to back" },
  },
  tables = {
    { "loops", sort = "score" },
    { "findings", sort = "score" },
    { "bodies", sort = "cycles" },
    { "blocks" },
  },
  findings = review.explanations(),
  streaming = true,
  folders = true,
  run = run,
  text = function(ctx, records)
    require("cqa.text").show(ctx, records)
  end,
}
