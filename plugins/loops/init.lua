---@param loop table
---@return string
local function notes(loop)
  local words = { loop.innermost and "innermost" or "outer" }
  words[#words + 1] = loop.copies and loop.copies > 1 and loop.role or nil
  words[#words + 1] = loop.inlined_from and "inlined from " .. loop.inlined_from
  words[#words + 1] = loop.irreducible and "irreducible" or nil
  return table.concat(words, ", ")
end

---@type bina.Plugin
return {
  summary = "loop nests, and the source loops that they came from",
  examples = { "bina -m loops app", "bina -m loops -f smooth --json app" },
  streaming = true,
  tables = {
    {
      "loops",
      empty = "No loops.",
      columns = {
        { "id", "LOOP" },
        { "source" },
        { "header" },
        { "depth" },
        { "blocks" },
        { "instructions" },
        { "notes", value = notes },
      },
    },
  },
  run = function(ctx)
    ctx:set("object", ctx.binary.path)
    for loop in ctx:loops() do
      local group = loop.source_loop
      ctx:emit(
        "loops",
        bina.describe(loop, {
          depth = loop.depth,
          parent = loop.parent or bina.null,
          innermost = loop.innermost,
          irreducible = loop.irreducible,
          blocks = loop.block_count,
          instructions = loop.instruction_count,
          role = group and group.roles[loop],
          main = group and group.main,
          copies = group and #group.loops,
          inlined_from = group and group.inlined_from,
        })
      )
    end
  end,
}
