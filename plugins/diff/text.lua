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

local FIXED_COLUMNS = { { "id", "FINDING" }, { "source", "WAS AT" }, { "loop" }, { "data", optional = true } }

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

---@param ctx bina.Context
---@param records bina.Records
return function(ctx, records)
  say_verdict(ctx, records)
  local changed = {}
  for _, loop in ipairs(records.loops) do
    changed[#changed + 1] = (ctx.options.all or loop.verdict ~= "same") and loop or nil
  end
  if #changed > 0 then
    ctx:say()
    ctx:table(LOOP_COLUMNS, table.move(changed, 1, math.min(#changed, ctx.options.top), 1, {}))
  end
  if #changed > ctx.options.top then
    ctx:say("... and %s more: --all shows them", bina.text.count(#changed - ctx.options.top))
  end
  if #records.fixed > 0 then
    ctx:say("\n%s gone:", bina.text.plural(records.totals.fixed, "finding"))
    ctx:table(FIXED_COLUMNS, records.fixed)
  end
  if #records.findings > 0 then
    ctx:say("\n%s new:", bina.text.plural(records.totals.findings, "finding"))
    ctx:show(records, "findings")
  end
end
