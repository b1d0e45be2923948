-- The text that cqa prints.
local text = {}

local BOUNDS = {
  stores = "store rate",
  forwarding = "store forwarding",
  transitions = "SSE-AVX switches",
  issue = "issue width",
  branches = "taken branches",
  ["loop-buffer"] = "loop buffer",
  ["uop-cache"] = "uop cache",
  rob = "reorder buffer",
  scheduler = "scheduling",
}
local WHAT_IFS = {
  { "clean", "without scalar integer work" },
  { "fp_vectorized", "floating point vectorized" },
  { "fully_vectorized", "fully vectorized" },
  { "no_recurrence", "without recurrences" },
  { "next_bottleneck", "at the next bottleneck" },
}

---@param record table
---@return string?
local function cycles_of(record)
  return record.cycles and (record.lower_bound and ">%.2f" or "%.2f"):format(record.cycles)
end

---@param record table
---@return string?
function text.bound_of(record)
  return record.lower_bound and (record.threads and "a callee or gather" or "a call")
    or record.ports and "ports " .. record.ports
    or BOUNDS[record.bound]
    or record.bound
end

---@param record table
---@return string?
local function vector_of(record)
  if record.vector_bits == 0 then
    return "no"
  end
  return record.vector_bits and (record.vector_ratio < 0.75 and "partly" or ("%d bit"):format(record.vector_bits))
end

local CYCLES = { "cycles", format = "%s", value = cycles_of }
local BOUND, VECTOR = { "bound", "BOUND BY", value = text.bound_of }, { "vector", value = vector_of }
local LOOP_COLUMNS = {
  { "id", "LOOP" },
  { "source" },
  CYCLES,
  { "elements", "ELEMS" },
  BOUND,
  VECTOR,
  {
    "gain",
    format = "%.1fx",
    value = function(record)
      return record.gain > 1 and record.gain or nil
    end,
  },
  {
    "finding",
    value = function(record)
      return record.finding or record.verdict or ""
    end,
  },
}
local WEIGHTED_COLUMNS = { { "share", format = "percent" }, table.unpack(LOOP_COLUMNS) }
local THREAD_COLUMNS = { { "id", "LOOP" }, { "threads.1", "1 THREAD" }, { "threads.2", "2" }, { "threads.4", "4" } }
local LISTING_COLUMNS = {
  { "address" },
  {
    "critical",
    "",
    value = function(row)
      return row.critical and "*" or ""
    end,
  },
  { "text", "INSTRUCTION" },
  { "slots" },
  { "uops" },
  {
    "latency",
    format = "%s",
    value = function(row)
      return (row.load_latency and ("%g+"):format(row.load_latency) or "") .. ("%.3g"):format(row.latency)
    end,
  },
  { "notes", "" },
}

---@param ctx bina.Context
---@param label string
---@param items string[]
local function say_items(ctx, label, items)
  for i, line in ipairs(bina.text.wrap(table.concat(items, ", "), 88)) do
    ctx:say("  %-9s %s", i == 1 and label or "", line)
  end
end

---@param numbers table<string, number>
---@param names? table<string, string>
---@return string[] the largest first
local function ranked(numbers, names)
  local keys, items = bina.keys(numbers), {}
  table.sort(keys, function(a, b)
    return numbers[a] > numbers[b] or numbers[a] == numbers[b] and a < b
  end)
  for _, key in ipairs(keys) do
    items[#items + 1] = numbers[key] >= 0.005 and ("%s %.2f"):format(names and names[key] or key, numbers[key]) or nil
  end
  return items
end

---@param ctx bina.Context
---@param record table
local function say_rates(ctx, record)
  local counts, chain, levels = record.counts, {}, {}
  for i, link in ipairs(record.chain) do
    local carried = link.distance > 1 and (", %d iterations back"):format(link.distance) or ""
    chain[i] = ("%s %.3g (%s through %s%s)"):format(link.mnemonic, link.latency, link.address, link.through, carried)
  end
  for _, name in ipairs(record.levels and { "L1", "L2", "L3", "RAM" } or {}) do
    local worst = record.worst_levels and record.worst_levels[name]
    levels[#levels + 1] = ("%s %.2f"):format(name, record.levels[name]) .. (worst and (" to %.0f"):format(worst) or "")
  end
  local work = { ("%.4g FLOP"):format(counts.flop), ("%.4g B loaded"):format(counts.bytes_loaded) }
  work[#work + 1] = ("%.4g B stored"):format(counts.bytes_stored)
  work[#work + 1] = record.intensity and ("%.2f FLOP/B"):format(record.intensity)
  work[#work + 1] = record.peak_share and bina.text.percent(record.peak_share) .. " of peak"
  work[#work + 1] = ("%.0f%% packed"):format(100 * record.vector_ratio)
  say_items(ctx, "bounds", ranked(record.bounds, BOUNDS))
  say_items(ctx, "ports", ranked(record.pressure))
  say_items(ctx, "chain *", chain)
  say_items(ctx, "work", work)
  say_items(ctx, "data in", levels)
end

---@param ctx bina.Context
---@param record table
---@param name string
local function say_detail(ctx, record, name)
  local place = record.file and bina.text.source(record) .. ": " or ""
  ctx:say()
  ctx:say("%s%s: %s cycles, bound by %s", place, name, cycles_of(record), text.bound_of(record))
  if record.paths then
    ctx:say(
      "  The mean of %d of %s; the listing is of the costliest.",
      #record.paths,
      bina.text.plural(record.path_count, "path")
    )
    for _, path in ipairs(record.paths) do
      local route = table.concat(path.blocks, " ", 1, math.min(#path.blocks, 7)) .. (path.blocks[8] and " ..." or "")
      ctx:say("  %5.1f%% %7.2f  %-12s %s", 100 * path.weight, path.cycles, path.bound, route)
    end
  end
  ctx:table(LISTING_COLUMNS, record.listing, "  ")
  say_rates(ctx, record)
  for i, what in ipairs(record.what_if and WHAT_IFS or {}) do
    local cycles = record.what_if[what[1]]
    local gain = cycles > 0 and ("%5.1fx"):format(record.cycles / cycles) or ""
    ctx:say("  %-9s %-28s %7.2f %s", i == 1 and "what if" or "", what[2], cycles, gain)
  end
end

---@param ctx bina.Context
---@param records bina.Records
---@param name string
---@param columns bina.Column[]
local function say_table(ctx, records, name, columns)
  local rows, unknown, calls = records[name], {}, false
  if #rows == 0 then
    return
  end
  ctx:say()
  ctx:table(columns, rows)
  if records.totals[name] > #rows then
    ctx:say("... and %s more: --all shows them", bina.text.count(records.totals[name] - #rows))
  end
  for _, record in ipairs(rows) do
    calls = calls or record.lower_bound
    for _, form in ipairs(record.estimated or {}) do
      unknown[form] = true
    end
  end
  if calls then
    ctx:say(
      "> marks a lower bound: the time inside called functions%s is left out.",
      rows[1].threads and ", and all but one trip of each gather," or ""
    )
  end
  for _, line in
    ipairs(
      next(unknown)
          and bina.text.wrap("Not in this model, so estimated: " .. table.concat(bina.keys(unknown), "; "), 100)
        or {}
    )
  do
    ctx:say("%s", line)
  end
  if rows[1].threads and name == "loops" then
    ctx:say("\nCycles of the core for each iteration, by its number of threads:")
    ctx:table(THREAD_COLUMNS, rows)
  end
  for _, record in ipairs(rows) do
    if record.listing then
      say_detail(ctx, record, bina.text.name(record.id or record.name or "line " .. record.line))
    end
  end
end

---@param ctx bina.Context
---@param records bina.Records
local function say_heading(ctx, records)
  local model = records.model
  if not ctx.options.hex then
    ctx:say("%s: %s%s.", ctx.binary.name, ctx.binary.isa, records.build and ", " .. records.build or "")
  end
  ctx:say("Model: %s%s, data in L1.", model.name, model.note and " (" .. model.note .. ")" or "")
  if model.unvalidated then
    ctx:say("This model is unvalidated: it follows Intel's manuals, and has not been checked against a real card.")
  end
  if records.weighted_by and records.loops[1] then
    ctx:say("Sorted by SHARE of the run's %s; findings by what they would save of it.", records.weighted_by)
  elseif #records.loops > 1 then
    local runs = ctx.binary.kind == "executable" and not model.unvalidated
    ctx:say("Sorted by possible gain, not by time%s.", runs and "; `bina -- PROGRAM` also measures it" or "")
  elseif #records.loops + #records.bodies == 0 and not ctx.options.hex then
    ctx:say("No loops.")
  end
end

---@param ctx bina.Context
---@param records bina.Records
function text.show(ctx, records)
  say_heading(ctx, records)
  say_table(ctx, records, "blocks", { { "line" }, CYCLES, BOUND, VECTOR, { "error", "" } })
  say_table(
    ctx,
    records,
    "bodies",
    { { "name", "OUTSIDE LOOPS" }, { "source" }, CYCLES, BOUND, { "instructions", format = "count" } }
  )
  say_table(ctx, records, "loops", records.weighted_by and WEIGHTED_COLUMNS or LOOP_COLUMNS)
  if #records.findings > 0 then
    ctx:say()
    ctx:show(records, "findings")
  end
  if records.loops[1] and not ctx.options.verbose then
    ctx:say()
    local binary, loop = bina.sys.quote(ctx.operands[1] or ctx.binary.path), bina.sys.quote(records.loops[1].id)
    ctx:say("More: bina -m cqa %s -l %s -v   (listing, ports, chain, what-ifs)", binary, loop)
  end
end

return text
