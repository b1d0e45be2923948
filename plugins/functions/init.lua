---@type bina.Plugin
return {
  summary = "the functions of a binary, largest first",
  examples = { "bina -m functions app", "bina -m functions -f 'solver::*' --json app" },
  tables = {
    {
      "functions",
      sort = "size",
      columns = { { "address" }, { "size", format = "count" }, { "name", "FUNCTION" }, { "source" } },
    },
  },
  run = function(ctx)
    ctx:set("object", ctx.binary.path)
    for fn in ctx:functions() do
      local parts = fn.parts
      for _, part in ipairs(parts) do
        part.address = bina.hex(part.address) --[[@as any]]
      end
      ctx:emit("functions", bina.describe(fn, { size = fn.size, parts = parts, demangled = fn.demangled }))
    end
  end,
}
