local categories = require("common.categories")
local native = require("sample.native")
local stacks = require("sample.stacks")
local stored = require("sample.stored")
local tally_of = require("sample.tally")
local text = require("sample.text")

local FEWEST_SAMPLES = 50

--- The stacks of the input. As they are read, `recordings` gets the facts about each part.
---@param ctx bina.Context
---@param recordings sample.Recording[]
---@return fun(): sample.Stack?
local function stacks_of(ctx, recordings)
  if ctx.options.from then
    recordings[1] = require("sample.perf").read(ctx.options.from, ctx.operands[1] and bina.open(ctx.operands[1]))
    return stacks.resolve(bina.each(recordings))
  end
  local parts = table.move(ctx.parts, 1, #ctx.parts, 1, {})
  table.sort(parts, function(a, b)
    return a.rank < b.rank or a.rank == b.rank and a.path < b.path
  end)
  return stacks.resolve(function()
    local count = #recordings
    if count > 0 then
      recordings[count].stacks, recordings[count].objects = {}, {}
    end
    recordings[count + 1] = parts[count + 1] and stored.load(parts[count + 1])
    return recordings[count + 1]
  end)
end

--- What limits the trust in this profile.
---@param recordings sample.Recording[]
---@param tally sample.Tally
---@return string[]
local function notes_on(recordings, tally)
  local notes, lost, signal, count, unseen = {}, 0, nil, tally.count, -tally.weight / 1e9
  local status
  for _, recording in ipairs(recordings) do
    status = recording.status ~= 0 and recording.status or status
    unseen = unseen + (recording.seconds or 0) - recording.in_probes / 1e9
    lost, signal = lost + recording.lost, signal or recording.signal
  end
  if count < FEWEST_SAMPLES then
    local cause = status and not signal and ": the program ended with status " .. status
    notes[1] = "the run was too short to sample" .. (cause or "; give it a larger input")
  end
  notes[#notes + 1] = signal and ("the profile is partial: signal %d ended the program"):format(signal) or nil
  notes[#notes + 1] = lost > count / 100 and ("%d samples were lost; lower --frequency"):format(lost) or nil
  if count >= FEWEST_SAMPLES and unseen > math.max(0.1, 0.2 * tally.weight / 1e9) then
    notes[#notes + 1] = ("the shares leave out %.1f s in which the program %s"):format(
      unseen,
      recordings[1].kernel and "waited" or "waited, or ran in the kernel, which this user may not sample"
    )
  end
  return notes
end

---@param ctx bina.Context
---@param recordings sample.Recording[]
---@param tally sample.Tally
local function set_summary(ctx, recordings, tally)
  local shares, partial, in_probes = {}, false, 0
  for _, name in ipairs(categories.NAMES) do
    shares[name] = (tally.categories[name] or 0) / math.max(tally.weight, 1)
  end
  for _, recording in ipairs(recordings) do
    partial = partial or recording.signal ~= nil
    in_probes = in_probes + recording.in_probes
  end
  ctx:set("method", recordings[1].method)
  ctx:set("event", recordings[1].event)
  ctx:set("samples", tally.count)
  ctx:set("cpu_seconds", not recordings[1].event and tally.weight / 1e9 or nil)
  ctx:set("probe_seconds", in_probes > 0 and in_probes / 1e9 or nil)
  ctx:set("categories", shares)
  ctx:set("too_short", tally.count < FEWEST_SAMPLES)
  ctx:set("partial", partial)
  ctx:set("notes", notes_on(recordings, tally))
end

---@param ctx bina.Context
---@param tally sample.Tally
---@param ranks integer
local function emit_code(ctx, tally, ranks)
  ---@param handle bina.Function|bina.Loop|bina.Block|nil
  local function emit(name, handle, sum, record)
    if handle and ctx:selects(handle) or not handle and not ctx.selection:narrows() then
      record.share, record.share_with_callees = sum.own / tally.weight, math.min(sum.total / tally.weight, 1)
      local waits = name == "loops" and (record.category == "openmp" or record.category == "mpi")
      record.charged = waits and 0 or math.min((sum.own + sum.called) / tally.weight, 1)
      record.imbalance = ranks > 1 and sum.peak > 0 and sum.peak * ranks / (sum.own + sum.called) or nil
      ctx:emit(name, record)
    end
  end
  for _, sum in ipairs(tally.functions:ranked()) do
    local owner = sum.key
    local record = { name = owner.name, object = owner.object, category = owner.category, seconds = sum.own / 1e9 }
    emit("functions", owner.func, sum, owner.func and bina.describe(owner.func, record) or record)
  end
  for _, sum in ipairs(tally.loops:ranked()) do
    local loop = sum.key
    local record = {
      object = loop.binary.path,
      parent = loop.parent or bina.null,
      innermost = loop.innermost,
      seconds = sum.own / 1e9,
    }
    record.category = tally.owners[loop.func].category
    emit("loops", loop, sum, bina.describe(loop, record))
  end
  for _, sum in ipairs(tally.lines:ranked()) do
    local owner, source = table.unpack(sum.key)
    emit(
      "lines",
      owner.func,
      sum,
      { ["function"] = owner.name, object = owner.object, file = source[1], line = source[2] }
    )
  end
  for _, sum in ipairs(tally.places:ranked()) do
    local place = sum.key
    if place.instruction then
      emit(
        "instructions",
        place.block,
        sum,
        { address = place.instruction, ["function"] = place.owner.name, object = place.owner.object }
      )
    end
  end
end

---@param ctx bina.Context
---@param tally sample.Tally
local function emit_calls(ctx, tally)
  for _, sum in ipairs(tally.calls:ranked()) do
    local caller, callee = table.unpack(sum.key)
    if not ctx.selection:narrows() or caller.func and ctx:selects(caller.func) then
      ctx:emit("calls", {
        caller = caller.name,
        callee = callee.name,
        object = caller.object,
        callee_object = callee.object,
        from = caller.func and bina.hex(caller.func.address),
        to = callee.func and bina.hex(callee.func.address),
        share = sum.total / tally.weight,
      })
    end
  end
end

--- Adds nanoseconds by category to the record of a thread or a rank.
---@param record table
---@param weights table<string, number>
---@param total number
---@return table
local function add_time(record, weights, total)
  record.categories = record.categories or {}
  for _, name in ipairs(categories.NAMES) do
    local weight = weights[name] or 0
    record.categories[name] = (record.categories[name] or 0) + weight / 1e9
    record.seconds, record.share = (record.seconds or 0) + weight / 1e9, (record.share or 0) + weight / total
  end
  return record
end

---@param ctx bina.Context
---@param tally sample.Tally
---@return integer ranks
local function emit_workers(ctx, tally)
  local threads, ranks = {}, {}
  for thread in pairs(tally.threads) do
    threads[thread.rank << 32 | thread.thread] = thread
  end
  for _, key in ipairs(bina.keys(threads)) do
    local rank, weights = threads[key].rank, tally.threads[threads[key]]
    ctx:emit("threads", add_time({ rank = rank, thread = threads[key].thread }, weights, tally.weight))
    ranks[rank] = add_time(ranks[rank] or { rank = rank }, weights, tally.weight)
  end
  local numbers = bina.keys(ranks)
  for _, number in ipairs(numbers) do
    local rank = ranks[number]
    rank.work = rank.seconds - rank.categories.mpi
    ctx:add_work(number, rank.work, "time outside MPI")
    ctx:emit("ranks", rank)
  end
  return #numbers
end

---@param record table
---@return string
local function object_name(record)
  return bina.sys.basename(record.object)
end

---@param ... bina.Column
---@return bina.Column[]
local function after_shares(...)
  return {
    { "charged", "TIME", format = "percent" },
    { "share", "OWN", format = "percent" },
    { "share_with_callees", "ALL INSIDE", format = "percent" },
    { "imbalance", "MAX/MEAN", optional = true },
    ...,
  }
end

---@param columns bina.Column[]
---@return bina.Column[]
local function with_categories(columns)
  for _, name in ipairs(categories.NAMES) do
    table.insert(columns, { "categories." .. name, text.TITLES[name]:upper() })
  end
  return columns
end

---@type bina.Plugin
return {
  summary = "where the time goes, by function, loop, line and thread",
  examples = {
    "bina -m sample -- ./app 100",
    "bina -m sample --annotate -f smooth bina.out",
    "bina -m sample --format folded bina.out | flamegraph.pl >flames.svg",
    "bina -m sample --from perf.data",
  },
  options = {
    annotate = { help = "show the source and assembly of the hottest or the selected functions, with their time" },
    frequency = { default = 499, help = "samples for each second of CPU time" },
    stack_size = { default = 16384, help = "how many bytes of stack to unwind; up to 61440" },
    timer = { help = "sample on a timer, as it does anyway where perf_event_open is forbidden" },
    from = { value = "FILE", help = "show a profile that `perf record` wrote" },
  },
  tables = {
    {
      "functions",
      sort = "charged",
      columns = after_shares({ "name", "FUNCTION" }, { "object", value = object_name }),
    },
    { "loops", sort = "charged", columns = after_shares({ "id", "LOOP" }, { "source" }) },
    { "lines", sort = "charged", columns = after_shares({ "source" }, { "function" }) },
    { "instructions" },
    { "calls" },
    { "threads", columns = with_categories({ { "rank" }, { "thread" }, { "seconds" } }) },
    { "ranks", sort = "work", columns = with_categories({ { "rank" }, { "seconds" } }) },
  },
  formats = {
    folded = function(ctx)
      text.folded(ctx, stacks_of(ctx, {}))
    end,
  },
  record = function(ctx, part)
    if ctx.options.from then
      bina.misuse("--from shows a profile that exists, and runs no program")
    elseif ctx.options.frequency < 1 or ctx.options.frequency > 100000 then
      bina.misuse("--frequency must lie between 1 and 100000")
    end
    local sampler <close> = native.new(ctx.options)
    local status, seconds = sampler:run(bina.sys.which(ctx.command[1]), ctx.command)
    part.seconds = bina.check(status and seconds, seconds)
    stored.save(part, sampler:finish())
    return status
  end,
  run = function(ctx)
    local recordings = {}
    local tally = tally_of(stacks_of(ctx, recordings))
    set_summary(ctx, recordings, tally)
    emit_code(ctx, tally, emit_workers(ctx, tally))
    emit_calls(ctx, tally)
  end,
  text = function(ctx, records)
    text.summary(ctx, records)
    if ctx.options.annotate then
      text.annotate(ctx, tally_of(stacks_of(ctx, {})))
    else
      text.tables(ctx, records)
    end
  end,
}
