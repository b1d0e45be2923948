local page = require("report.page")

---@type bina.Plugin
return {
  summary = "one HTML file to explore code, loops, memory and phases in a browser",
  examples = {
    "bina -m report app -o report.html           the loops and the control flow of a binary",
    "bina -m report bina.out -o report.html      with all that its runs measured",
    "bina -m report old.out new.out              and how two of either differ",
  },
  options = {
    no_source = { help = "embed no source text" },
    max_instructions = {
      value = "N",
      help = "how much code to embed: by default 400,000, of which 40,000 that a run hardly used",
    },
    with = { value = "MODULE", many = true, help = "add the records of a module that reads a file" },
  },
  operands = 2,
  folders = true,
  own_output = true,
  run = function(ctx)
    local path, given = ctx.options.output or "report.html", {}
    for _, operand in ipairs(ctx.operands) do
      if bina.sys.realpath(operand) == (bina.sys.realpath(path) or "") then
        bina.misuse("-o %s would overwrite the input; choose another name", path)
      end
    end
    if not ctx.options.output and bina.sys.stat(path) and not page.is_report(path) then
      bina.fail("%s exists, and bina did not write it; name the output with -o", path)
    end
    if ctx.operands[2] then
      given.diff = ctx:call("diff")
      ctx.operands = { ctx.operands[2] }
      ctx.folder = bina.sys.type(ctx.operands[1]) == "folder" and ctx.operands[1] or nil
    end
    local written = page.write(ctx, path, given)
    ctx:set("path", path)
    ctx:set("bytes", written.bytes)
    ctx:set("left_out", written.left_out)
  end,
  text = function(ctx, records)
    ctx:say("Wrote %s (%s).", records.path, bina.text.bytes(records.bytes))
    for _, note in ipairs(records.left_out) do
      ctx:say("%s", note)
    end
  end,
}
