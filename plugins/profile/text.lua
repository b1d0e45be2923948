-- The profile in the terminal.
local annotate = require("common.annotate")
local comments = require("profile.comments")

local count, percent, name_of = bina.text.count, bina.text.percent, bina.text.name
local text = {}

--- What each run of the module has loaded.
---@type table<bina.Context, profile.Profile>
text.profiles = setmetatable({}, { __mode = "k" })

local FAINTEST = 0.0005 -- a row with a smaller share is shown only with --all
local ANNOTATED = 3

---@param key string
---@return fun(record: table): string?
local function file_name(key)
  return function(record)
    return record[key] and bina.sys.basename(record[key])
  end
end

---@param key string
---@return fun(record: table): string
local function symbol(key)
  return function(record)
    return record[key] and name_of(record[key]) or "?"
  end
end

---@param loop table
---@return string
local function mean_trips(loop)
  local mean = loop.iterations / math.max(loop.entries, 1)
  return mean < 100 and ("%.1f"):format(mean) or count(mean)
end

--- The two fullest buckets: "32-63: 80%, 1: 20%".
---@param loop table
---@return string
local function spread(loop)
  local buckets, words, entries = table.move(loop.histogram, 1, #loop.histogram, 1, {}), {}, 0
  for _, bucket in ipairs(buckets) do
    entries = entries + bucket.entries
  end
  table.sort(buckets, function(a, b)
    return a.entries > b.entries or a.entries == b.entries and a.low < b.low
  end)
  for i = 1, math.min(#buckets, 2) do
    local bucket = buckets[i]
    local range = bucket.low == 1 and "1" or count(bucket.low) .. "-" .. count(bucket.high)
    words[i] = #buckets == 1 and range or ("%s: %.0f%%"):format(range, 100 * bucket.entries / entries)
  end
  return table.concat(words, ", ")
end

local SHARE, INSTRUCTIONS = { "share", format = "percent" }, { "instructions", format = "count" }

text.tables = {
  {
    "functions",
    sort = "instructions",
    columns = {
      SHARE,
      INSTRUCTIONS,
      { "calls", format = "count" },
      { "name", "FUNCTION" },
      { "object", value = file_name("object") },
      { "source" },
    },
  },
  {
    "loops",
    sort = "own_instructions",
    columns = {
      { "own_share", "SHARE", format = "percent" },
      { "id", "LOOP" },
      { "source" },
      { "entries", format = "count" },
      { "iterations", format = "count" },
      { "trips", value = mean_trips },
      { "spread", value = spread },
    },
  },
  {
    "calls",
    sort = "count",
    columns = {
      { "count", "CALLS", format = "count" },
      { "caller", value = symbol("caller") },
      { "callee", value = symbol("callee") },
      { "kind" },
      { "site" },
    },
  },
  { "paths", all = true },
  {
    "units",
    sort = "instructions",
    columns = {
      SHARE,
      INSTRUCTIONS,
      { "functions", "FUNCTIONS RUN" },
      { "name", "UNIT", value = file_name("name") },
      { "object", value = file_name("object") },
    },
  },
  {
    "threads",
    sort = "instructions",
    columns = { SHARE, INSTRUCTIONS, { "number", "THREAD" }, { "pid" }, { "rank" } },
  },
  { "objects", all = true },
  { "findings", sort = "share" },
}

---@param ctx bina.Context
---@param records bina.Records
local function say_summary(ctx, records)
  local functions, instrumented, changed = 0, 0, 0
  for _, object in ipairs(records.objects) do
    functions, instrumented = functions + object.functions, instrumented + object.instrumented
    changed = changed + (object.left and 0 or 1)
  end
  local threads, program = bina.text.plural(records.totals.threads, "thread"), bina.sys.basename(records.program or "?")
  ctx:say("%s: %s instructions in %s.", program, count(records.instructions), threads)
  ctx:say(
    "Counted: %s of %s functions, in %d of %s.",
    count(instrumented),
    count(functions),
    changed,
    bina.text.plural(#records.objects, "object")
  )
  for _, object in ipairs(records.objects) do
    if object.left and (ctx.options.verbose or object.left:find("rewrit", 1, true)) then
      ctx:say("Not counted: %s: %s.", bina.sys.basename(object.path), object.left)
    end
  end
  if records.partial then
    ctx:say("Partial: %s.", records.partial)
  end
end

--- Shows a table without the rows that hardly count.
---@param ctx bina.Context
---@param records bina.Records
---@param name string
---@param share fun(record: table): number
local function show_hot(ctx, records, name, share)
  local rows = records[name]
  while #rows > 1 and not ctx.options.all and not ctx.selection:narrows() and share(rows[#rows]) < FAINTEST do
    rows[#rows] = nil
  end
  if #rows > 0 then
    ctx:say()
    ctx:show(records, name)
  end
end

---@param ctx bina.Context
---@param records bina.Records
local function say_paths(ctx, records)
  for i, path in ipairs(records.paths) do
    local blocks = #path.blocks > 8 and { table.unpack(path.blocks, 1, 8) } or path.blocks
    ctx:say(
      i == 1 and "\nHot paths, by their share of the loop's iterations:\n%6s  %s: %s%s" or "%6s  %s: %s%s",
      percent(path.share),
      name_of(path.loop),
      table.concat(blocks, " "),
      #blocks < #path.blocks and " ..." or ""
    )
  end
end

---@param ctx bina.Context
---@param profile profile.Profile
---@param fn bina.Function
---@param time? fun(insn: bina.Instruction): number
local function annotate_function(ctx, profile, fn, time)
  local counts, notes = profile.counts, {}
  local instructions, calls = counts:of_function(fn)
  for _, comment in ipairs(comments.on(profile, fn)) do
    notes[#notes + 1] = { at = comment.at, text = ("%s [%s]"):format(comment.title, comment.id) }
  end
  ctx:say(
    "\n%s: %s instructions (%s), %s",
    fn.demangled,
    count(instructions),
    percent(profile:share(instructions)),
    bina.text.plural(calls, "call")
  )
  local columns = {
    {
      title = "COUNT",
      format = count,
      combine = math.max,
      value = function(insn)
        return counts:of_instruction(insn)
      end,
    },
  }
  columns[2] = time and { title = "TIME", format = percent, value = time } or nil
  annotate(ctx, fn, columns, notes)
  for i, use in ipairs(counts:data(fn)) do
    local how = use.reads + use.writes > 0 and ("%s reads, %s writes"):format(count(use.reads), count(use.writes))
      or ("address taken %s times"):format(count(use.references))
    ctx:say(
      "%-13s%s: %s",
      i == 1 and "Static data:" or "",
      use.name and bina.demangle(use.name) or bina.hex(use.address),
      how
    )
  end
end

--- Each instruction's share of the time, if the folder has a `sample` run of this build.
---@param ctx bina.Context
---@return (fun(insn: bina.Instruction): number)?
local function sampled_time(ctx)
  local folder, shares = assert(ctx.folder), {}
  if #require("bina.results").newest(folder, "sample") == 0 then
    return nil
  end
  for _, record in ipairs(ctx:call("sample", { operands = { folder } }).instructions) do
    shares[record.object .. record.address] = record.share_with_callees
  end
  return function(insn)
    return shares[insn.binary.path .. bina.hex(insn.address)] or 0
  end
end

---@param ctx bina.Context
---@param records bina.Records
local function annotate_hottest(ctx, records)
  local profile, binaries, time = text.profiles[ctx], {}, sampled_time(ctx)
  for _, binary in ipairs(profile.binaries) do
    binaries[binary.path] = binary
  end
  for i, record in ipairs(records.functions) do
    local binary = (i <= ANNOTATED or ctx.selection:narrows()) and binaries[record.object]
    if binary then
      annotate_function(ctx, profile, assert(binary:func(tonumber(record.address) --[[@as integer]])), time)
    end
  end
end

---@param ctx bina.Context
---@param records bina.Records
function text.show(ctx, records)
  local function share_of(record)
    return record.share
  end
  say_summary(ctx, records)
  if ctx.options.annotate then
    return annotate_hottest(ctx, records)
  end
  show_hot(ctx, records, "functions", share_of)
  show_hot(ctx, records, "loops", function(loop)
    return loop.own_share
  end)
  if ctx.options.verbose or ctx.selection:narrows() then
    show_hot(ctx, records, "calls", function(call)
      return 100 * call.count / math.max(records.instructions, 1)
    end)
    say_paths(ctx, records)
  end
  if ctx.options.verbose then
    show_hot(ctx, records, "units", share_of)
  end
  if records.totals.threads > 1 then
    show_hot(ctx, records, "threads", share_of)
  end
  show_hot(ctx, records, "findings", share_of)
  ctx:say(
    "\nMore: bina -m profile %s, with -v (calls, paths, units) or --annotate -f FUNCTION",
    bina.sys.quote(ctx.folder)
  )
end

return text
