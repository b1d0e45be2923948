---@param loop table
---@return string?
local function change_of(loop)
  return loop.change and ("%+.3f s (noise %.3f)"):format(loop.change, loop.noise)
end

local LOOP_COLUMNS = {
  { "id", "LOOP" },
  { "source" },
  { "verdict" },
  { "before.seconds", "SECONDS", format = "%.3f", optional = true },
  { "after.seconds", "NOW", format = "%.3f", optional = true },
  { "change", value = change_of, optional = true },
  { "before.cycles", "MODEL CYCLES/ELEMENT", optional = true },
  { "after.cycles", "NOW", optional = true },
}

local IN_FULL = 2 -- more new findings than this are only listed, unless -v
local LEAST_SHARE = 0.005

--- One line for each kind of finding.
---@param ctx bina.Context
---@param findings table[]
local function say_kinds(ctx, findings)
  local places = {}
  for _, finding in ipairs(findings) do
    places[finding.id] = places[finding.id] or {}
    table.insert(
      places[finding.id],
      bina.text.source(finding) or bina.text.name(tostring(finding.loop or finding["function"] or finding.data))
    )
  end
  for _, id in ipairs(bina.keys(places)) do
    local all = places[id]
    local shown = ctx.options.all and #all or math.min(#all, 4)
    ctx:say(
      "  %s: %s%s",
      id,
      table.concat(all, ", ", 1, shown),
      shown < #all and (" and %d more"):format(#all - shown) or ""
    )
  end
end

---@param ctx bina.Context
---@param records bina.Records
local function say_verdict(ctx, records)
  local before, after, counts = records.before, records.after, records.counts
  ctx:say("From %s to %s:", before.path, after.path)
  if records.basis == "time" then
    local ratio = math.max(before.seconds, after.seconds) / math.max(math.min(before.seconds, after.seconds), 1e-9)
    local verdict = records.verdict == "same" and "no clear change" or ("%.2f times %s"):format(ratio, records.verdict)
    ctx:say("%.3f s of CPU, now %.3f s (noise %.3f s): %s.", before.seconds, after.seconds, records.noise, verdict)
  end
  if before.instructions and after.instructions then
    ctx:say("%s instructions, now %s.", bina.text.count(before.instructions), bina.text.count(after.instructions))
  end
  local basis = records.basis == "time" and "By measured time" or "By the model, with the data in L1"
  ctx:say(
    "%s: %s faster, %d slower, %d the same, %d new, %d gone.",
    basis,
    bina.text.plural(counts.faster, "loop"),
    counts.slower,
    counts.same,
    counts.new,
    counts.gone
  )
end

--- Of two timed runs, what took next to no time is only counted.
---@param ctx bina.Context
---@param findings table[]
---@param how string
---@param least number seconds
local function say_findings(ctx, findings, how, least)
  local shown = {}
  for _, finding in ipairs(findings) do
    shown[#shown + 1] = (finding.seconds or least) >= least and finding or nil
  end
  if not shown[1] then
    return
  end
  local rest = #shown < #findings and (", and %d in loops that took little time"):format(#findings - #shown) or ""
  ctx:say("\n%s %s%s:", bina.text.plural(#shown, "finding"), how, rest)
  if how == "gone" or #shown > IN_FULL and not ctx.options.verbose then
    return say_kinds(ctx, shown)
  end
  for _, finding in ipairs(shown) do
    ctx:say()
    require("bina.findings").say(ctx, finding)
  end
end

---@param ctx bina.Context
---@param records bina.Records
return function(ctx, records)
  say_verdict(ctx, records)
  local changed, least =
    {}, not ctx.options.all and records.basis == "time" and LEAST_SHARE * records.before.seconds or 0
  for _, loop in ipairs(records.loops) do
    local matters = loop.verdict ~= "same" and math.abs(loop.change or 0) >= least
    changed[#changed + 1] = (ctx.options.all or matters) and loop or nil
  end
  if #changed > 0 then
    ctx:say()
    ctx:table(LOOP_COLUMNS, table.move(changed, 1, math.min(#changed, ctx.options.top), 1, {}))
  end
  if #changed > ctx.options.top then
    ctx:say("... and %s more: --all shows them", bina.text.count(#changed - ctx.options.top))
  end
  say_findings(ctx, records.fixed, "gone", least)
  say_findings(ctx, records.findings, "new", least)
end
