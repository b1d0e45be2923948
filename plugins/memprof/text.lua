local streams = require("common.streams")

local bytes, count, percent = bina.text.bytes, bina.text.count, bina.text.percent

local text = {}

text.explanations = {
  ["false-sharing"] = "Threads write different bytes of one 64-byte cache line, which then travels between their cores "
    .. "at each write. Give each thread's data a line of its own, or let it work in a local variable.",
  ["cache-thrashing"] = "An address can go into only one set of the cache. Lines that lie a multiple of 4 KiB apart "
    .. "share a set of L1, and more of them than it has ways evict each other while the rest of the cache stays empty. "
    .. "Pad the rows or shift the arrays.",
  ["bank-conflict"] = "A load is compared with earlier stores by its low 12 address bits only, and waits if they "
    .. "match. On some processors, two loads from one bank of L1 also take turns. Shift one of the arrays.",
  affinity = "Threads that hand data to each other do best on cores that share a cache or a node.",
  ["core-count"] = "The threads' data no longer fits the cache that they share, and memory cannot feed them all.",
  ["loop-order"] = "The inner loop steps from row to row, and the outer one along a row. Swap them.",
  ["strided-access"] = "The loop uses a few bytes of each cache line that it fetches. Store those side by side.",
}

---@param ... bina.Column
---@return bina.Column[]
local function with_counts(...)
  local columns = { ... }
  for _, column in ipairs({
    { "loads" },
    { "stores" },
    { "l1_misses", "L1 MISS" },
    { "l2_misses", "L2 MISS" },
    { "l3_misses", "L3 MISS" },
  }) do
    column.format = "count"
    columns[#columns + 1] = column
  end
  return columns
end

local FOOTPRINT = { "footprint", "TOUCHED", format = "bytes" }

text.tables = {
  { "functions", sort = "l1_misses", columns = with_counts({ "name", "FUNCTION" }, FOOTPRINT) },
  {
    "loops",
    sort = "own_misses",
    columns = {
      { "id", "LOOP" },
      { "source" },
      { "accesses", format = "count" },
      { "l1_miss_rate", "L1 MISS", format = "percent" },
      { "l3_misses", "L3 MISS", format = "count" },
      FOOTPRINT,
      { "pattern" },
    },
  },
  { "data", sort = "l1_misses", columns = with_counts({ "name", "DATA" }, { "source" }, FOOTPRINT) },
  {
    "instructions",
    sort = "l1_misses",
    columns = {
      { "address" },
      { "text", "INSTRUCTION" },
      { "data" },
      { "accesses", format = "count" },
      { "l1_miss_rate", "L1 MISS", format = "percent" },
      { "shape", "PATTERN" },
    },
  },
  {
    "calls",
    sort = "accesses",
    title = "Accesses inside the C, C++, Fortran and OpenMP libraries, by the call that led there:",
    columns = {
      { "function" },
      { "source" },
      { "callee" },
      { "loads", format = "count" },
      { "stores", format = "count" },
    },
  },
  {
    "values",
    sort = "count",
    title = "Values that hardly vary:",
    columns = {
      { "loop" },
      { "source" },
      { "role" },
      { "register" },
      { "value" },
      { "share", format = "percent" },
      { "count", format = "count" },
    },
  },
  { "threads", sort = "accesses", columns = with_counts({ "number", "THREAD" }, FOOTPRINT) },
  {
    "shared",
    sort = "accesses",
    title = "Lines that threads use with nothing to order them:",
    columns = {
      { "field" },
      { "source" },
      { "kind", "SHARING" },
      { "lines" },
      { "accesses", "HANDOVERS", format = "count" },
    },
  },
  { "traffic", sort = "transfers", columns = { { "from" }, { "to" }, { "lines" }, { "transfers", format = "count" } } },
  { "findings", sort = "share" },
}

---@param ctx bina.Context
---@param records bina.Records
local function say_summary(ctx, records)
  local total, levels = records.total, {}
  for level, cache in ipairs(records.caches) do
    local misses = total[("l%d_misses"):format(level)] / math.max(total.accesses, 1)
    levels[level] = ("%s L%d (%s, %d ways)"):format(percent(misses), level, bytes(cache.size), cache.ways)
  end
  local name = bina.sys.basename(records.program or "the program")
  ctx:say(
    "%s: %s loads and %s stores by %s.",
    name,
    count(total.loads),
    count(total.stores),
    bina.text.plural(records.totals.threads, "thread")
  )
  ctx:say("Simulated misses: %s.", table.concat(levels, ", "))
  streams.say_coverage(ctx, records)
end

---@param ctx bina.Context
---@param records bina.Records
local function say_reuse(ctx, records)
  local total, below, parts, limit = records.cold, 0, {}, 16 << 10
  for _, bin in ipairs(records.reuse) do
    total = total + bin.accesses
  end
  for i, bin in ipairs(records.reuse) do
    below = below + bin.accesses
    while bin.bytes > limit do
      limit = limit * 8
    end
    parts[#parts + 1] = (records.reuse[i + 1] or { bytes = math.huge }).bytes > limit
        and ("%s within %s"):format(percent(below / total), bytes(limit))
      or nil
  end
  parts[#parts + 1] = percent(records.cold / math.max(total, 1)) .. " first uses"
  ctx:say("Reuse (%s): %s.", records.reuse_method, table.concat(parts, ", "))
end

---@param ctx bina.Context
---@param records bina.Records
function text.show(ctx, records)
  local detailed, threaded = ctx.options.verbose or ctx.selection:narrows(), records.totals.threads > 1
  local shown = {
    { "loops", true },
    { "data", true },
    { "functions", detailed or #records.loops == 0 },
    { "instructions", detailed },
    { "calls", detailed },
    { "values", true },
    { "threads", threaded },
    { "shared", true },
    { "traffic", ctx.options.verbose },
  }
  say_summary(ctx, records)
  say_reuse(ctx, records)
  for _, each in ipairs(shown) do
    if each[2] and #records[each[1]] > 0 then
      ctx:say()
      ctx:show(records, each[1])
    end
  end
  if threaded and records.placement and ctx.options.verbose then
    ctx:say("\nTo keep threads that exchange data together: %s", records.placement.places)
  end
  ctx:say(#records.findings == 0 and "\nNothing to change in how memory is used." or "")
  ctx:show(records, "findings")
end

return text
