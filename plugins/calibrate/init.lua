-- calibrate: measures this machine, and stores the nearest built-in model with what differs from it.
local uarch = require("cqa.uarch")

local SECONDS, SHOWN = 50, 12

---Shows how far a stage has come: as a running figure on a terminal, else as one line when it starts.
---@param stage string
---@return fun(share: number)
local function progress_of(stage)
  local live, shown = bina.sys.isatty(io.stderr), -1
  io.stderr:write(live and "" or ("calibrate: %s\n"):format(stage))
  return function(share)
    local percent = math.floor(100 * share)
    if live and percent > shown then
      io.stderr:write(("\rcalibrate: %s: %d%%%s"):format(stage, percent, percent == 100 and "\n" or ""))
      shown = percent
    end
  end
end

---@param session calibrate.Session
---@param base cqa.Model
---@return string
local function model_text(session, base)
  local lines = {
    "format 1",
    "# Written by `bina -m calibrate`. Remove this file to go back to the built-in model.",
    "include " .. base.name,
    ("name %s-calibrated"):format(base.name),
    ("title %s, measured on %s"):format(uarch.host_key(), os.date("!%Y-%m-%d")),
  }
  for _, change in ipairs(session.changes) do
    lines[#lines + 1] = change.line
  end
  return table.concat(lines, "\n") .. "\n"
end

---@param base cqa.Model
---@return calibrate.Session
local function measure(base)
  local instructions, memory = require("calibrate.instructions"), require("calibrate.memory")
  local sizes = memory.cache_sizes(base.settings)
  local bytes = memory.working_sets(sizes).ram + 8192
  local timer = require("calibrate.native").timer(bytes)
    or bina.fail("calibrate needs %s of free memory", bina.text.bytes(bytes)) --[[@as calibrate.Timer]]
  local session = require("calibrate.session").new(timer, base.name, SECONDS)
  local progress, quiet = progress_of("waiting for a quiet core"), nil
  for i = 1, 8 do
    quiet = timer:settle()
    progress(i / 8)
  end
  -- A sibling thread that never rests makes a steady probe too, but at half the width.
  if not quiet or 48 / quiet < 0.8 * base.settings["issue-width"] then
    session.give_up()
  end
  timer:fill(1 << 16, string.pack("<ff", 1.2345, 1.9))
  session:set("vector-bits", select(4, require("cqa.native").host()))
  instructions.measure_widths(session)
  instructions.measure_forms(session, progress_of("instructions"))
  memory.measure(session, sizes, progress_of("caches and RAM"))
  if assert(timer:settle()) < 0.95 * quiet then
    session.give_up() -- what passed for quiet was not
  end
  return session
end

---@param ctx bina.Context
local function run(ctx)
  local path = bina.check(ctx.options.output or uarch.calibrated_path(), "HOME is not set: name a file with -o")
  local base = ctx.options.uarch and uarch.load(ctx.options.uarch) or uarch.built_in_host()
  if base.path ~= require("cqa.model").built_in(base.name) or base.settings["in-order"] == 1 then
    bina.misuse("--uarch %s: calibrate starts from a built-in model of an x86-64 core", ctx.options.uarch)
  end
  bina.sys.make_folders(bina.sys.dirname(path))
  local file <close> = bina.sys.create(path)
  local session = measure(base)
  file:write(model_text(session, base))
  file:commit()
  ctx:set("model", { base = base.name, path = path, host = uarch.host_key(), checked = session.checked })
  for _, name in ipairs({ "l2", "l3", "ram" }) do
    local record = { level = name:upper() } ---@type table<string, string|number>
    for _, field in ipairs({ "size", "read", "update", "write", "latency" }) do
      record[field] = session.model.settings[name .. "-" .. field]
    end
    ctx:emit("memory", record)
  end
  for _, change in ipairs(session.changes) do
    if not change.what:find("^l%d%-") and not change.what:find("^ram%-") and change.model ~= change.measured then
      ctx:emit("corrections", change)
    end
  end
end

---@param ctx bina.Context
---@param records bina.Records
local function text(ctx, records)
  local model, total = records.model, records.totals.corrections
  ctx:show(records, "memory")
  ctx:say()
  ctx:say(
    "Checked %s against the %s model, and corrected %d.",
    bina.text.plural(model.checked, "figure"),
    model.base,
    total
  )
  if total > 0 and (ctx.options.verbose or ctx.options.all or total <= SHOWN) then
    ctx:show(records, "corrections")
  end
  ctx:say("Stored %s", model.path)
  ctx:say(ctx.options.output and "Use it with --uarch." or "cqa now uses it on every %s machine.", model.host)
end

return {
  summary = "measure this machine, and store a processor model of it for cqa",
  examples = { "bina -m calibrate", "bina -m calibrate -o node.cpu        for --uarch node.cpu" },
  operands = 0,
  own_output = true,
  tables = {
    {
      "memory",
      title = "Bytes a cycle for one core, and latency in cycles:",
      columns = { { "level" }, { "size", format = "bytes" }, { "read" }, { "update" }, { "write" }, { "latency" } },
    },
    {
      "corrections",
      columns = { { "what" }, { "field" }, { "model", format = "%.2f" }, { "measured", format = "%.2f" } },
    },
  },
  run = run,
  text = text,
}
