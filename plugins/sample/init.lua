local categories = require("sample.categories")
local native = require("sample.native")
local stacks = require("sample.stacks")
local stored = require("sample.stored")
local tally_of = require("sample.tally")
local text = require("sample.text")

local FEWEST_SAMPLES = 50

---@param ctx bina.Context
---@return sample.Recording[]
local function recordings_of(ctx)
  if ctx.options.from then
    return { require("sample.perf").read(ctx.options.from, ctx.operands[1] and bina.open(ctx.operands[1])) }
  end
  local recordings = {}
  for i, part in ipairs(ctx.parts) do
    recordings[i] = stored.load(part)
  end
  return recordings
end

--- What limits the trust in this profile.
---@param recordings sample.Recording[]
---@param count integer
---@return string[]
local function notes_on(recordings, count)
  local notes, lost, signal = {}, 0, nil
  for _, recording in ipairs(recordings) do
    lost, signal = lost + recording.lost, signal or recording.signal
  end
  notes[#notes + 1] = count < FEWEST_SAMPLES and "the run was too short to sample; give it a larger input" or nil
  notes[#notes + 1] = signal and ("the profile is partial: signal %d ended the program"):format(signal) or nil
  notes[#notes + 1] = lost > count / 100 and ("%d samples were lost; lower --frequency"):format(lost) or nil
  notes[#notes + 1] = not recordings[1].kernel and "time in the kernel is left out, as this user may not sample it"
    or nil
  return notes
end

---@param ctx bina.Context
---@param recordings sample.Recording[]
---@param tally sample.Tally
local function set_summary(ctx, recordings, tally)
  local shares, ranks, partial, in_probes = {}, {}, false, 0
  for _, name in ipairs(categories.NAMES) do
    shares[name] = (tally.categories[name] or 0) / math.max(tally.weight, 1)
  end
  for _, recording in ipairs(recordings) do
    ranks[recording.rank or 0], partial = true, partial or recording.signal ~= nil
    in_probes = in_probes + recording.in_probes
  end
  ctx:set("method", recordings[1].method)
  ctx:set("event", recordings[1].event)
  ctx:set("samples", tally.count)
  ctx:set("cpu_seconds", not recordings[1].event and tally.weight / 1e9 or nil)
  ctx:set("probe_seconds", in_probes > 0 and in_probes / 1e9 or nil)
  ctx:set("ranks", #bina.keys(ranks))
  ctx:set("categories", shares)
  ctx:set("too_short", tally.count < FEWEST_SAMPLES)
  ctx:set("partial", partial)
  ctx:set("notes", notes_on(recordings, tally.count))
end

---@param ctx bina.Context
---@param tally sample.Tally
local function emit_code(ctx, tally)
  ---@param handle bina.Function|bina.Loop|bina.Block|nil
  local function emit(name, handle, sum, record)
    if handle and ctx:selects(handle) or not handle and not ctx.selection:narrows() then
      record.share, record.share_with_callees = sum.own / tally.weight, math.min(sum.total / tally.weight, 1)
      local waits = name == "loops" and (record.category == "openmp" or record.category == "mpi")
      record.charged = waits and 0 or math.min((sum.own + sum.called) / tally.weight, 1)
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

---@param ctx bina.Context
---@param tally sample.Tally
---@param threads sample.Thread[]
local function emit_threads(ctx, tally, threads)
  for _, thread in ipairs(threads) do
    local seconds, weight = {}, 0
    for _, name in ipairs(tally.threads[thread] and categories.NAMES or {}) do
      local own = tally.threads[thread][name] or 0
      seconds[name], weight = own / 1e9, weight + own
    end
    if weight > 0 then
      ctx:emit("threads", {
        rank = thread.rank,
        thread = thread.thread,
        seconds = weight / 1e9,
        share = weight / tally.weight,
        categories = seconds,
      })
    end
  end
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
    ...,
  }
end

local thread_columns = { { "rank" }, { "thread" }, { "seconds" } }
for _, name in ipairs(categories.NAMES) do
  table.insert(thread_columns, { "categories." .. name, text.TITLES[name]:upper() })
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
    frequency = { default = 997, help = "samples for each second of CPU time" },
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
    { "threads", columns = thread_columns },
  },
  formats = {
    folded = function(ctx)
      text.folded(ctx, (stacks.resolve(recordings_of(ctx))))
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
    local recordings = recordings_of(ctx)
    local all, threads = stacks.resolve(recordings)
    local tally = tally_of(all)
    set_summary(ctx, recordings, tally)
    emit_code(ctx, tally)
    emit_calls(ctx, tally)
    emit_threads(ctx, tally, threads)
  end,
  text = function(ctx, records)
    text.summary(ctx, records)
    if ctx.options.annotate then
      text.annotate(ctx, tally_of((stacks.resolve(recordings_of(ctx)))))
    else
      text.tables(ctx, records)
    end
  end,
}
