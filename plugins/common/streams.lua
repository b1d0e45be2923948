-- Runs the program through analyses of its event stream, and keeps what they need to be shown again.
local native = require("common.native")
local watched = require("common.watched")

local streams = {}

--- A consumer of events, written in C. Closing it frees its memory.
---@class common.Analysis

---@class common.StreamOptions
---@field analyses common.Analysis[]
---@field addresses boolean? of every access
---@field skips_stack boolean? as in bina/patch.h
---@field skips_empty boolean?
---@field untraced boolean? only the analyses' own probes
---@field follows_data boolean? allocations and synchronization too, in their order
---@field only string? a glob for the objects to probe, unless the user gives --only
---@field key string? names the analyses' own probes, for the cache
---@field samplers sample.Sampler[]? one or two, which sample the run too
---@field burst_period number? trace only `burst_bytes` of events, so many seconds apart
---@field burst_bytes integer?
---@field inspect? fun(run: userdata, outcome: bina.Outcome) called once the program has ended, while its counters live
---@field stored string? replay the trace whose files start so, and run nothing

--- A code address, as the analyses give it.
---@class common.Place
---@field object integer a position in the run's objects
---@field address integer

--- Gives the outcome, then each analysis's results.
---@param ctx bina.Context
---@param part bina.Part
---@param options common.StreamOptions
---@return bina.Outcome
---@return any ...
function streams.run(ctx, part, options)
  local results = table.pack(native.run({
    analyses = options.analyses,
    stored = options.stored,
    command = ctx.command,
    program = ctx.command and bina.sys.which(ctx.command[1]),
    only = ctx.options.only and ("@(%s)"):format(table.concat(ctx.options.only, "|")) or options.only,
    no_debug = ctx.options.no_debug,
    key = options.key or "streams",
    samplers = options.samplers,
    burst_period = options.burst_period,
    burst_bytes = options.burst_bytes,
    inspect = options.inspect,
    addresses = options.addresses,
    skips_stack = options.skips_stack,
    skips_empty = options.skips_empty,
    untraced = options.untraced,
    times = options.follows_data,
    watched = options.follows_data and watched.names or nil,
  }))
  local outcome = bina.check(results[1], results[2])
  part.seconds = not options.stored and outcome.seconds or part.seconds
  return table.unpack(results, 1, results.n)
end

--- Opens an object of a run, and keeps a copy with the results if the run is new.
---@param part bina.Part
---@param outcome bina.Outcome
---@param keep? boolean
---@return fun(position: integer): bina.Binary?
function streams.opener(part, outcome, keep)
  local opened = {}
  return function(position)
    local path = outcome.objects[position].path
    if opened[position] == nil then
      local ok, binary = pcall(function()
        return (not keep or part:keep(path)) and part:open(path)
      end)
      opened[position] = ok and binary or false
    end
    return opened[position] or nil
  end
end

--- Its user cannot change it, and its debug information takes longer to read than a short run.
---@param binary bina.Binary
---@return boolean
function streams.is_system_library(binary)
  local is_installed = (binary.path:find("^/usr/lib") or binary.path:find("^/lib")) ~= nil
  return binary.kind == "library" and (is_installed or native.is_runtime(binary.path))
end

--- As `bina.describe`, but without source lines from system libraries, unless the user asks about them.
---@param ctx bina.Context
---@param handle bina.Function|bina.Loop
---@param record table
---@return table
function streams.describe(ctx, handle, record)
  record.object = handle.binary.path
  if ctx.options.verbose or ctx.selection:narrows() or not streams.is_system_library(handle.binary) then
    return bina.describe(handle, record)
  end
  record.file, record.line = bina.null, bina.null
  if bina.type(handle) == "loop" then
    record.id, record["function"], record.header = handle.id, handle.func.name, bina.hex(handle.address)
  else
    record.name, record.address = handle.name, bina.hex(handle.address)
  end
  return record
end

--- Sets the fields that say how much of the run was seen.
---@param ctx bina.Context
---@param outcomes bina.Outcome[]
function streams.set_coverage(ctx, outcomes)
  local partial, functions, instrumented, left, seen = nil, 0, 0, {}, {}
  for _, outcome in ipairs(outcomes) do
    partial = partial or outcome.partial
    for _, object in ipairs(outcome.objects) do
      if not seen[object.path] then
        seen[object.path] = true
        functions, instrumented = functions + object.functions, instrumented + object.instrumented
        left[#left + 1] = object.left and { path = object.path, reason = object.left } or nil
      end
    end
  end
  ctx:set("program", ctx.parts[1].program or bina.null)
  ctx:set("partial", partial or false)
  ctx:set("coverage", { functions = functions, instrumented = instrumented, left = left })
end

---@param ctx bina.Context
---@param records bina.Records
function streams.say_coverage(ctx, records)
  local coverage, names = records.coverage, {}
  for i, object in ipairs(coverage.left) do
    names[i] = bina.sys.basename(object.path)
  end
  local share = bina.text.percent(coverage.instrumented / math.max(coverage.functions, 1))
  ctx:say("Traced: %s of the functions%s.", share, #names > 0 and "; not " .. table.concat(names, ", ") or "")
  if records.partial then
    ctx:say("Partial: %s.", records.partial)
  end
end

--- Adds the numbers of one record, and its lists of numbers, to another's.
---@param into table
---@param from table
---@param keys string[]
function streams.add(into, from, keys)
  for _, key in ipairs(keys) do
    if type(from[key]) == "table" then
      into[key] = into[key] or {}
      for i, value in ipairs(from[key]) do
        into[key][i] = (into[key][i] or 0) + value
      end
    else
      into[key] = (into[key] or 0) + (from[key] or 0)
    end
  end
end

return streams
