-- The one screen of a diagnosis.
local text = {}

local percent = bina.text.percent
local ROWS, LOOPS_LEFT, DETAILED, WIDTH = 10, 6, 1, 100
local WORTH_A_ROW, HOT = 0.0095, 0.03

---@param share number
---@return string
local function whole_percent(share)
  return share < WORTH_A_ROW and "<1%" or ("%.0f%%"):format(100 * share)
end

---@param record table
---@return string
local function where(record)
  local name = record.source_function or bina.text.name(record.file and record["function"] or record.loop or record.id)
  name = name:gsub("%._omp_fn.*", ""):gsub("%b()", ""):gsub("(.)%b<>", "%1")
  name = (utf8.len(name) or 0) > 24 and "..." .. name:sub(utf8.offset(name, -21)) or name
  name = record.file and ("%s %s"):format(bina.text.source(record), name) or name
  return record.also and record.also[1] and ("%s +%d"):format(name, #record.also) or name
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
  fix = fix:gsub(" on the machine.*", ""):gsub(", and the compiler.*", ""):gsub(": `.*", ""):gsub(" %(.*", "")
  local lines = bina.text.wrap(fix, 44)
  return lines[1] .. (lines[2] and " ..." or "")
end

---@param key string
---@param title string
---@return bina.Column
local function share_column(key, title)
  return {
    key,
    title,
    format = "%s",
    value = function(record)
      return whole_percent(record[key])
    end,
  }
end

---@param loop table
---@return string
local function verdict_of(loop)
  return (loop.settled and "leave alone: " or "") .. (loop.tried or loop.verdict)
end

local TIME, WHERE, CYCLES =
  share_column("share", "TIME"), { "where", value = where }, { "cycles", "REAL / MODEL", value = cycles_of }
local FIXES =
  { { "rank", "#" }, share_column("saves", "SAVES"), TIME, WHERE, CYCLES, { "fix", "DO THIS", value = action } }
local LEFT = { TIME, WHERE, CYCLES, { "verdict", "VERDICT", value = verdict_of } }

---@param ctx bina.Context
---@param paragraph string
local function say_wrapped(ctx, paragraph)
  for _, line in ipairs(bina.text.wrap(paragraph, WIDTH)) do
    ctx:say("%s", line)
  end
end

---@param ctx bina.Context
---@return string as the user would type it
local function folder_of(ctx)
  local folder = assert(ctx.folder)
  return bina.sys.quote(ctx.command and bina.sys.dirname(folder) or folder)
end

---@param list table[]
---@param most integer
---@param test fun(record: table): any
---@return table[]
local function first_of(list, most, test)
  local rows = {}
  for _, record in ipairs(list) do
    rows[#rows + 1] = #rows < most and test(record) and record or nil
  end
  return rows
end

---The copies of a source loop count as the hottest one.
---@param loops table[] by share
---@return table[] likewise
local function without_fix(loops)
  local rows, by_place = {}, {}
  for _, loop in ipairs(loops) do
    local place = loop.file and loop.file .. ":" .. loop.line .. loop.object or loop
    if not loop.finding then
      by_place[place] = by_place[place] or setmetatable({ share = 0 }, { __index = loop })
      rows[#rows + 1] = by_place[place].share == 0 and by_place[place] or nil
      by_place[place].share = by_place[place].share + loop.share
    end
  end
  table.sort(rows, function(a, b)
    return a.share > b.share
  end)
  return rows
end

---@param ctx bina.Context
---@param records bina.Records
---@return table[] the findings that it showed
local function say_tables(ctx, records)
  local all = ctx.options.all and math.maxinteger
  local fixes = first_of(records.findings, all or ROWS, function(finding)
    return all or finding.saves >= WORTH_A_ROW
  end)
  local left = first_of(without_fix(records.loops), all or LOOPS_LEFT, function(loop)
    return all or loop.share >= HOT
  end)
  for rank, row in ipairs(fixes) do
    row.rank = rank
  end
  if fixes[1] then
    ctx:say()
    ctx:table(FIXES, fixes)
  end
  local next_best = records.findings[#fixes + 1]
  if fixes[1] and next_best then
    ctx:say(
      "%d more, of %s or less each: --all shows them.",
      records.totals.findings - #fixes,
      percent(next_best.saves)
    )
  end
  if left[1] then
    ctx:say()
    ctx:table(LEFT, left)
  end
  if fixes[1] or left[1] then
    ctx:say(
      "TIME and REAL cycles per iteration are measured. MODEL (%s, data in L1) and SAVES are predicted.",
      records.model.name
    )
  end
  local open = first_of(left, 1, function(loop)
    return not loop.settled and loop.share >= 0.1
  end)[1]
  if open then
    ctx:say(
      "To see inside a loop: bina -m sample --annotate -l %s %s",
      bina.sys.quote(bina.text.source(open) or open.id),
      folder_of(ctx)
    )
  end
  return fixes
end

---@param ctx bina.Context
---@param records bina.Records
function text.show(ctx, records)
  ctx:say("One run of %.2f s: sampled, loops counted, accesses traced in bursts.", records.seconds or 0)
  say_wrapped(ctx, records.runs > 1 and "A second run timed variants of the hot loops." or "")
  say_wrapped(ctx, records.verdict)
  local fixes = say_tables(ctx, records)
  for rank = 1, (ctx.options.all or ctx.options.verbose) and #fixes or math.min(#fixes, DETAILED) do
    ctx:say()
    require("bina.findings").say(ctx, fixes[rank])
  end
  ctx:say()
  for _, note in ipairs(records.notes) do
    say_wrapped(ctx, "Note: " .. note .. ".")
  end
  if records.too_short then
    return
  end
  local folder = folder_of(ctx)
  ctx:say(
    "%sAll details: bina -m diagnose -v %s",
    records.report and "Report: " .. records.report .. "   " or "",
    folder
  )
  ctx:say("After your fix, run it again; then: bina -m diff %s", folder)
end

return text
