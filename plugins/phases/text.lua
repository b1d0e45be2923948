local streams = require("common.streams")

local text = {}

local STRIP, MARKS = 90, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

text.tables = {
  { "intervals" },
  {
    "runs",
    all = true,
    title = "Each run's distance from the first (0: the same, 1.4: nothing in common):",
    columns = {
      { "name", "RUN" },
      { "intervals" },
      { "bbv_distance", "BY CODE", format = "%.2f" },
      { "mv_distance", "BY MEMORY", format = "%.2f" },
    },
  },
}

---@param label integer
---@return string
local function mark(label)
  return label < #MARKS and MARKS:sub(label + 1, label + 1) or "*"
end

---@param key string
---@return fun(phase: table): string
local function first_two(key)
  return function(phase)
    local names = {}
    for i = 1, math.min(#phase[key], 2) do
      names[i] = ("%s %.0f%%"):format(bina.text.name(phase[key][i].name), 100 * phase[key][i].share)
    end
    return table.concat(names, ", ")
  end
end

local COLUMNS = {
  {
    "label",
    "PHASE",
    value = function(phase)
      return mark(phase.label)
    end,
  },
  { "weight", format = "percent" },
  { "point", "INTERVAL" },
  { "working_set", "WORKING SET", format = "bytes" },
  { "loops", "CODE", value = first_two("loops") },
  { "arrays", "DATA", value = first_two("arrays") },
}

---@param ctx bina.Context
---@param title string
---@param kind table
local function say_kind(ctx, title, kind)
  local marks, width = {}, math.min(#kind.labels, STRIP)
  for i = 1, width do
    marks[i] = mark(kind.labels[(i - 1) * #kind.labels // width + 1])
  end
  ctx:say("\nBy %s: %s", title, bina.text.plural(kind.k, "phase"))
  ctx:say("  %s", table.concat(marks))
  ctx:table(COLUMNS, kind.phases, "  ")
end

---@param ctx bina.Context
---@param records bina.Records
function text.show(ctx, records)
  ctx:say(
    "%s of %s instructions.",
    bina.text.plural(#records.bbv.labels, "interval"),
    bina.text.count(records.interval)
  )
  local _ = records.coverage and streams.say_coverage(ctx, records)
  say_kind(ctx, "code (Basic Block Vectors)", records.bbv)
  if records.mv then
    local measures = records.comparison
    say_kind(ctx, "memory (Memory Vectors)", records.mv)
    ctx:say(
      "\nAgreement: adjusted Rand index %.2f (0: chance, 1: the same), mutual information %.2f, Cramer's V %.2f.",
      measures.rand,
      measures.mutual_information,
      measures.cramers_v
    )
  end
  if #records.runs > 0 then
    ctx:say()
    ctx:show(records, "runs")
  end
end

return text
