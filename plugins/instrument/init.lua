local READERS = { blocks = "profile", memory = "memprof" }

---@param ctx bina.Context
---@param patch bina.Patch
local function place_probes(ctx, patch)
  local probe, narrows = ctx.options.probe, ctx.selection:narrows()
  if narrows and probe ~= "blocks" then
    bina.misuse("-f and -l go with --probe blocks; --probe %s covers the whole file", probe)
  elseif narrows then
    for fn in ctx:functions(patch.binary) do
      patch:profile(fn)
    end
    ctx.selection:check()
  elseif probe == "blocks" then
    patch:profile()
  elseif probe == "memory" then
    patch:trace(nil, { times = true, watched = require("common.watched").names })
  else
    patch:move_all()
  end
end

---@type bina.Plugin
return {
  summary = "write a copy of a program or library that counts or traces as it runs on its own",
  examples = {
    "bina -m instrument --probe blocks -o app.counted app && ./app.counted && bina -m profile bina.out",
    "bina -m instrument --probe memory -o app.traced app",
  },
  own_output = true,
  options = {
    probe = {
      default = "blocks",
      choices = { "none", "blocks", "memory" },
      help = "blocks: counts for `profile`; memory: a trace for `memprof`; none: only move the code",
    },
  },
  tables = {
    { "skipped", title = "Left in place:", columns = { { "name", "FUNCTION" }, { "address" }, { "reason" } } },
  },
  run = function(ctx)
    local output = ctx.options.output
    if not output then
      return bina.misuse("name the new file: bina -m instrument -o NEW OLD")
    end
    local patch = bina.open(ctx.operands[1]):patch() -- not ctx.binary, whose lack of debug information draws a note
    place_probes(ctx, patch)
    local coverage = patch:write(output, READERS[ctx.options.probe])
    ctx:set("object", patch.binary.path)
    ctx:set("output", output)
    ctx:set("probe", ctx.options.probe)
    for _, key in ipairs({ "functions", "instrumented", "unredirected" }) do
      ctx:set(key, coverage[key])
    end
    for _, skipped in ipairs(coverage.skipped) do
      ctx:emit("skipped", { name = skipped.name, address = bina.hex(skipped.address), reason = skipped.reason })
    end
  end,
  text = function(ctx, records)
    local verb = records.probe == "none" and "moved" or "instrumented"
    ctx:say("%s: %d of %d functions %s.", records.output, records.instrumented, records.functions, verb)
    if records.unredirected > 0 then
      ctx:say("%d are too small for a jump, and run unprobed when called through a pointer.", records.unredirected)
    end
    ctx:show(records, "skipped")
    if READERS[records.probe] then
      ctx:say("Run it, then: bina -m %s bina.out", READERS[records.probe])
    end
  end,
}
