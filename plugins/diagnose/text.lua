-- The one screen of a diagnosis.
local text = {}

local percent = bina.text.percent
local ROWS, DETAILED, WIDTH = 10, 1, 100

---@param share number
---@return string
local function whole_percent(share)
  return share < 0.0095 and "<1%" or ("%.0f%%"):format(100 * share)
end

---@param record table
---@return string
local function where(record)
  local name = bina.text.name(record.file and record["function"] or record.loop or record.id)
  name = name:gsub("%._omp_fn.*", ""):gsub("%b()", "")
  name = (utf8.len(name) or 0) > 30 and "..." .. name:sub(utf8.offset(name, -27)) or name
  return record.file and ("%s %s"):format(bina.text.source(record), name) or name
end

---@param record table
---@return string
local function cycles_of(record)
  local real = record.cycles and (record.cycles < 20 and "%.1f" or "%.0f"):format(record.cycles) or "-"
  return ("%5s / %s"):format(
    real,
    record.model_cycles and not record.lower_bound and ("%.1f"):format(record.model_cycles) or "-"
  )
end

---The start of the advice, up to its first alternative.
---@param record table
---@return string
local function action(record)
  local fix = record.fix:gsub("^if [^,]*, ", ""):gsub(";.*", ""):gsub(", or .*", ""):gsub(", so .*", "")
  fix = fix:gsub(" on the machine.*", ""):gsub(", and the compiler.*", "")
  local lines = bina.text.wrap(fix, 44)
  return lines[1] .. (lines[2] and " ..." or "")
end

local COLUMNS = {
  { "rank", "#" },
  {
    "saves",
    format = "%s",
    value = function(record)
      return whole_percent(record.saves)
    end,
  },
  {
    "share",
    "TIME",
    format = "%s",
    value = function(record)
      return whole_percent(record.share)
    end,
  },
  { "where", value = where },
  { "cycles", "REAL / MODEL", value = cycles_of },
  { "fix", "DO THIS", value = action },
}

---@param ctx bina.Context
---@param paragraph string
local function say_wrapped(ctx, paragraph)
  for _, line in ipairs(bina.text.wrap(paragraph, WIDTH)) do
    ctx:say("%s", line)
  end
end

---@param ctx bina.Context
---@param records bina.Records
local function say_loops_left(ctx, records)
  local alone, open = {}, {}
  for _, loop in ipairs(records.loops) do
    local list = loop.share >= 0.02 and not loop.finding and (loop.settled and alone or open)
    if list and #list < 4 then
      list[#list + 1] = ("%s (%s: %s)"):format(where(loop), whole_percent(loop.share), loop.tried or loop.verdict)
    end
  end
  say_wrapped(ctx, alone[1] and "Leave alone: " .. table.concat(alone, "; ") .. "." or "")
  say_wrapped(ctx, open[1] and "No fix found: " .. table.concat(open, "; ") .. "." or "")
end

---@param ctx bina.Context
---@param records bina.Records
function text.show(ctx, records)
  local everything = ctx.options.all or ctx.options.verbose
  local rows =
    table.move(records.findings, 1, math.min(#records.findings, ctx.options.all and math.maxinteger or ROWS), 1, {})
  ctx:say("One run of %.2f s: sampled, loops counted, accesses traced in bursts.", records.seconds or 0)
  say_wrapped(ctx, records.runs > 1 and "A second run timed variants of the hot loops." or "")
  say_wrapped(ctx, records.verdict)
  if rows[1] then
    ctx:say()
    for rank, row in ipairs(rows) do
      row.rank = rank
    end
    ctx:table(COLUMNS, rows)
    ctx:say(
      "TIME and REAL cycles per iteration are measured. MODEL (%s, data in L1) and SAVES are predicted.",
      records.model.name
    )
  end
  if records.totals.findings > #rows then
    ctx:say("%d more save %s or less each (--all).", records.totals.findings - #rows, percent(rows[#rows].saves))
  end
  say_loops_left(ctx, records)
  for rank = 1, math.min(#rows, everything and #rows or DETAILED) do
    ctx:say()
    require("bina.findings").say(ctx, rows[rank])
    for i, line in ipairs(bina.text.wrap(rows[rank].seen or "", WIDTH - 8)) do
      ctx:say("  %-5s %s", i == 1 and "seen" or "", line)
    end
    for i, line in ipairs(bina.text.wrap(rows[rank].tried or "", WIDTH - 8)) do
      ctx:say("  %-5s %s", i == 1 and "tried" or "", line)
    end
  end
  ctx:say()
  for _, note in ipairs(records.notes) do
    say_wrapped(ctx, "Note: " .. note .. ".")
  end
  local folder = assert(ctx.folder)
  folder = bina.sys.quote(ctx.command and bina.sys.dirname(folder) or folder)
  ctx:say(
    "%sAll details: bina -m diagnose -v %s",
    records.report and "Report: " .. records.report .. "   " or "",
    folder
  )
  ctx:say("After your fix, run it again; then: bina -m diff %s", folder)
end

return text
