-- Runs one module from the command line: on a file, on a stored run, or on a program.
local Context = require("bina.context")
local errors = require("bina.errors")
local plugins = require("bina.plugins")
local results = require("bina.results")

local sys = bina.sys
local module = {}

--- Without a `text` of the module's own: its tables in turn.
---@param ctx bina.Context
---@param records bina.Records
local function show_tables(ctx, records)
  local names, first = {}, true
  for _, declared in ipairs(ctx.plugin.tables) do
    names[#names + 1] = (declared.columns or declared[1] == "findings" or #ctx.plugin.tables == 1) and declared[1]
      or nil
  end
  for _, name in ipairs(bina.keys(records.totals)) do
    names[#names + 1] = not plugins.table_named(ctx.plugin, name) and name or nil
  end
  for _, name in ipairs(names) do
    local has_rows = #records[name] > 0
    ctx:write(has_rows and not first and "\n" or "")
    ctx:show(records, name)
    first = first and not has_rows
  end
end

--- Says once what the binary's debug information lacks.
---@param ctx bina.Context
local function note_source(ctx)
  local binary = rawget(ctx, "binary")
  if not binary or bina._host.no_debug then
    return
  elseif binary.source_problem then
    bina.warn(("%s: %s"):format(binary.name, binary.source_problem))
  elseif ctx.format == "text" and not binary.has_source then
    bina.warn(binary.name .. " has no debug information: building it with -g would add source lines and variable names")
  end
end

--- Runs the module and writes `ctx.format` to a stream. With `store`, the JSON goes there as well.
---@param ctx bina.Context
---@param stream file*?
---@param store? { file: file*, done: fun() }
local function present(ctx, stream, store)
  local format = ctx.format
  ctx.stream = format ~= "json" and format ~= "csv" and stream or nil
  local json = store and store.file or format == "json" and stream or nil
  local records = ctx:collect(format == "text" and ctx.options.top or 0, json, format == "csv" and stream or nil)
  if store then -- before any text: a reader such as `head` may end bina in the middle of that
    store.done()
  end
  if format == "text" then
    local text = ctx.plugin.text or show_tables
    text(ctx, records)
    if records.busiest_rank then
      local line = "\nThe busiest rank, %d, does %.2f times the mean work, by %s."
      ctx:say(line, records.busiest_rank, records.imbalance, ctx.work_unit)
    end
  end
  note_source(ctx)
end

---@param ctx bina.Context
---@return string[]
local function fatal_ids(ctx)
  local ids, declared = {}, ctx.plugin.findings
  for id in table.concat(ctx.options.fail_on or {}, ","):gmatch("[^,%s]+") do
    if declared and not declared[id] and not plugins.explanations()[id] then
      bina.misuse("--fail-on %s: no finding has that id; `bina --explain` lists them", id)
    end
    table.insert(ids, id)
  end
  return ids
end

---@param ctx bina.Context
local function check_findings(ctx)
  for _, id in ipairs(fatal_ids(ctx)) do
    if ctx.found[id] then
      bina.fail("there is a finding %s, which --fail-on forbids", id)
    end
  end
end

---@param ctx bina.Context
local function analyse(ctx)
  local path = not ctx.plugin.own_output and ctx.options.output
  if not path or path == "-" then
    present(ctx, io.stdout)
    return
  end
  local existing = sys.stat(path)
  for _, operand in ipairs(existing and ctx.operands or {}) do
    if (sys.stat(operand) or {}).identity == assert(existing).identity then
      bina.misuse("-o %s would overwrite the input; choose another name", path)
    end
  end
  local new <close> = sys.create(path)
  present(ctx, new.file)
  new:commit()
end

--- Shows a run that has just ended, and stores its records beside it.
---@param ctx bina.Context
---@param run bina.Run
local function conclude(ctx, run)
  local name, format = ctx.plugin.name, ctx.format
  local is_own_format = ctx.plugin.formats[format] ~= nil
  local json <close> = sys.create(("%s/%s.json"):format(run.path, name))
  bina.source.snapshots, bina.source.taking_snapshots = run.path .. "/sources", true
  ctx.format = is_own_format and "json" or format
  local function done()
    json:commit()
    results.link(run, name .. ".json")
  end
  present(ctx, ctx.format ~= "json" and io.stderr or nil, { file = json.file, done = done })
  if format == "json" then
    io.stderr:write(assert(sys.read(json.path)))
  elseif is_own_format then
    local export <close> = sys.create(("%s/%s.%s"):format(run.path, name, format))
    ctx.format = format
    present(ctx, export.file)
    export:commit()
    bina.warn("wrote " .. export.path)
  end
  check_findings(ctx)
end

---@param name string
---@return string path
local function find_program(name)
  local hint = sys.type(name) == "file" and " on PATH; write ./" .. name or ""
  local path = bina.check(sys.which(name), name .. ": no such program" .. hint)
  local file = assert(sys.stat(path))
  if file.type ~= "file" or not file.executable then
    bina.fail("%s is not an executable file", path)
  end
  return (assert(sys.realpath(path)))
end

---@param ctx bina.Context
---@param command string[]
---@return integer status
local function record(ctx, command)
  local program = find_program(command[1])
  ctx.command, ctx.program = command, program
  local run, part = results.start(ctx.options.output or "bina.out", ctx.plugin.name, command, program)
  ctx.folder, ctx.operands, ctx.parts = run.path, { run.path }, { part }
  local status = ctx.plugin.record(ctx, part) or 0
  local own_status = errors.status_of(function()
    part:finish(status)
    if results.is_last(run, part) then
      ctx.parts =
        results.parts(ctx.options.merge and sys.dirname(run.path) or run.path, ctx.plugin.name, ctx.options.merge)
      conclude(ctx, run)
    end
  end)
  return status ~= 0 and status or math.min(own_status, 1)
end

---@param plugin bina.Plugin
---@param options bina.Options
---@param operands string[]
---@param command string[]? what follows `--`
---@return integer status
function module.main(plugin, options, operands, command)
  if command and not plugin.record then
    -- For a module on a file, `--` ends the options as it does anywhere.
    operands, command = table.move(command, 1, #command, #operands + 1, operands), nil
    if #operands > (plugin.operands or 1) then
      bina.misuse("%s reads a file and runs nothing: bina -m %s BINARY", plugin.name, plugin.name)
    end
  elseif command and (#command == 0 or #operands > 0) then
    bina.misuse("give the program and its arguments after `--`, and only options before it")
  end
  local ctx = Context.new(plugin, options, operands)
  fatal_ids(ctx)
  if command then
    return record(ctx, command)
  end
  analyse(ctx)
  check_findings(ctx)
  return 0
end

return module
