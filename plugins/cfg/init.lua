local native = require("cfg.native")

---@param block table
---@return string
local function successors(block)
  return table.concat(block.successors, " ")
end

---@param block table
---@return string
local function marks(block)
  return table.concat(block.marks or {}, " ")
end

local BLOCK_COLUMNS = {
  { "address", "BLOCK" },
  { "instructions" },
  { "loop" },
  { "idom" },
  { "ipdom" },
  { "marks", value = marks },
  { "successors", value = successors },
}

---@type bina.Plugin
return {
  summary = "each function's blocks, edges and dominators",
  examples = { "bina -m cfg -f main app", "bina -m cfg -f main --format dot app | dot -Tsvg >main.svg" },
  streaming = true,
  tables = {
    {
      "functions",
      sort = "block_count",
      columns = {
        { "name", "FUNCTION" },
        { "address" },
        { "block_count", "BLOCKS" },
        { "edge_count", "EDGES" },
        { "loop_count", "LOOPS" },
        { "unresolved", "UNRESOLVED JUMPS" },
      },
    },
  },
  formats = { dot = require("cfg.dot") },
  run = function(ctx)
    ctx:set("object", ctx.binary.path)
    for fn in ctx:functions() do
      -- Asking from Lua has the functions ahead analysed on all threads.
      if fn.block_count > 0 then
        native.emit(ctx, fn)
      end
    end
  end,
  text = function(ctx, records)
    ctx:show(records, "functions")
    if not (ctx.selection:narrows() or ctx.options.verbose) then
      return ctx:say("For a function's blocks, add -f NAME.")
    end
    for _, fn in ipairs(records.functions) do
      ctx:say("\n%s:", bina.text.clean(bina.demangle(fn.name)))
      ctx:table(BLOCK_COLUMNS, fn.blocks, "  ")
    end
  end,
}
