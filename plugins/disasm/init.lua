local native = require("disasm.native")

--- The stretches of code that -f and -l select, or else all of it.
---@param ctx bina.Context
---@return { address: integer, size: integer, name: string? }[]
local function selected_ranges(ctx)
  local ranges = {}
  if not ctx.selection:narrows() then
    for section in ctx.binary:sections({ executable = true }) do
      table.insert(ranges, section)
    end
    return ranges
  end
  for fn in ctx:functions() do
    for _, part in ipairs(ctx.options.loop and {} or fn.parts) do
      table.insert(ranges, part)
    end
    for block in ctx.options.loop and fn:blocks() or bina.each({}) do
      ranges[#ranges + 1] = ctx:selects(block) and { address = block.address, size = block.size } or nil
    end
  end
  return ranges
end

---@param file string
---@param line integer
---@return string
local function source_heading(file, line)
  local code = (bina.source.lines(file) or {})[line]
  return bina.text.clean(
    ("%s:%d:%s"):format(bina.source.short_path(file), line, code and "  " .. code:match("^%s*(.*)") or "")
  ) .. "\n"
end

---@type bina.Plugin
return {
  summary = "the instructions, with their bytes, symbols and source lines",
  examples = { "bina -m disasm -f smooth app", "bina -m disasm -l pic.c:79 --syntax intel app" },
  options = {
    syntax = { default = "att", choices = { "att", "intel" }, help = "the assembly syntax" },
    no_bytes = { help = "leave out the bytes" },
    no_source = { help = "leave out the source lines" },
  },
  tables = { { "instructions" } },
  run = function(ctx)
    local options = ctx.options
    ctx:set("object", ctx.binary.path)
    native.list(ctx, ctx.binary, selected_ranges(ctx), {
      as_text = ctx.format == "text",
      intel = options.syntax == "intel",
      bytes = not options.no_bytes,
      source = not options.no_source and ctx.binary.has_source and source_heading,
    })
  end,
}
