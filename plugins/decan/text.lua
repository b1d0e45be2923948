-- DECAN's results in the terminal.
local variants = require("decan.variants")

local percent, name_of = bina.text.percent, bina.text.name
local text = {}

local QUIETER = 0.85

local ABOUT = { REF = "the loop as it is", FTZ = "denormals flushed to zero", ALIGNED = "all data in L1, and aligned" }
local ORDER = { REF = 0, ALIGNED = 1.5, FTZ = #variants.rules + 1 }
for position, rule in ipairs(variants.rules) do
  ABOUT[rule.name], ORDER[rule.name] = rule.about, position
end

text.tables = {
  { "loops", sort = "weight" },
  { "refused", all = true, title = "Not tried:", columns = { { "id", "LOOP" }, { "source" }, { "reason" } } },
  {
    "listing",
    all = true,
    columns = {
      { "address" },
      { "original" },
      {
        "variant",
        value = function(row)
          return not row.changed and "=" or row.variant == "" and "deleted" or row.variant
        end,
      },
    },
  },
}

local VARIANT_COLUMNS = {
  { "name", "VARIANT" },
  { "cycles", format = "%.2f" },
  { "saturation", format = "%.2f" },
  { "spread", format = "percent" },
  { "about", "WHAT RUNS" },
}
local BLAME_COLUMNS = { { "impact", format = "percent" }, { "what", "WITHOUT" }, { "source" } }

---@param ctx bina.Context
---@param loop table
local function say_measurements(ctx, loop)
  local rows, blamed = {}, {}
  for name, variant in pairs(loop.variants) do
    rows[#rows + 1], variant.name, variant.about = variant, name, variant.failed or ABOUT[name] or ""
  end
  table.sort(rows, function(a, b)
    local first, second = ORDER[a.name] or math.huge, ORDER[b.name] or math.huge
    return first < second or first == second and a.name < b.name
  end)
  ctx:table(VARIANT_COLUMNS, rows, "  ")
  local in_l1 = loop.variants.DL1
  if in_l1 and not in_l1.failed and in_l1.cycles < QUIETER * in_l1.saturation * loop.cycles then
    ctx:say("  Another thread shared the core. DL1's cycles are from a quiet moment; the saturations are not.")
  end
  for _, list in ipairs({ loop.delinquent, loop.arrays }) do
    for _, each in ipairs(ctx.options.all and list or { table.unpack(list, 1, math.min(#list, 3)) }) do
      each.what = each.name and "all accesses to " .. each.name or each.address .. "  " .. each.text
      blamed[#blamed + 1] = each
    end
  end
  if blamed[1] then
    ctx:table(BLAME_COLUMNS, blamed, "  ")
  end
end

---@param ctx bina.Context
---@param loop table
local function say_loop(ctx, loop)
  local place = loop.file and ("%s:%d: "):format(bina.source.short_path(loop.file), loop.line) or ""
  ctx:say("%s%s: %s", place, name_of(loop.id), loop.verdict or ("no verdict: " .. loop.withheld))
  if not loop.cycles then
    return
  end
  local real = loop.real_cycles and ("%.2f"):format(loop.real_cycles) or "?"
  local alone = loop.threads > 1 and (", with %d threads; the variants ran on one"):format(loop.threads) or ""
  ctx:say(
    "  %s cycles an iteration in the program%s. %s of the time in the loops tried.",
    real,
    alone,
    percent(loop.weight)
  )
  say_measurements(ctx, loop)
end

---@param ctx bina.Context
---@param records bina.Records
function text.show(ctx, records)
  if ctx.options.variant then
    return ctx:show(records, "listing")
  end
  for _, loop in ipairs(records.loops) do
    say_loop(ctx, loop)
    ctx:say()
  end
  if #records.loops == 0 then
    ctx:say("No loop was timed. Name one with -l, or give the program more to do.")
  end
  local all, shown = records.refused, {}
  for _, loop in ipairs(all) do
    shown[#shown + 1] = (loop.named or loop.weight > 0 or ctx.options.verbose) and loop or nil
  end
  if shown[1] then
    ctx:say("Not tried:")
    ctx:table(text.tables[2].columns, shown, "  ")
  end
  if #all > #shown then
    ctx:say("%s cannot be varied: -v says why.", bina.text.plural(#all - #shown, "other loop"))
  end
end

return text
