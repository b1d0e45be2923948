-- `cqa --hex FILE`: estimates code that is given in hexadecimal, one body a line.
local detail = require("cqa.detail")

local hex = {}

---@param line string
---@return string? bytes nil if the line is not pairs of hexadecimal digits
local function bytes_of(line)
  local digits = line:gsub("0[xX]", ""):gsub("[%s,]", "")
  if #digits % 2 == 1 or digits:find("%X") then
    return nil
  end
  return (digits:gsub("..", function(pair)
    return string.char(tonumber(pair, 16))
  end))
end

---Emits one record for every line, so that records and lines stay in step.
---@param ctx bina.Context
---@param analyst cqa.Analyst
function hex.run(ctx, analyst)
  local path, verbose = ctx.options.hex, ctx.options.verbose
  local text, problem = bina.sys.read(path == "-" and "/dev/stdin" or path)
  if not text then
    return bina.fail("cannot read %s", problem)
  elseif text:find("\0", 1, true) then
    bina.fail("%s is not plain text; --hex takes lines of hexadecimal digits, in ASCII or UTF-8", path)
  end
  local isa, number = analyst.model.settings["in-order"] == 1 and "knc" or "x86-64", 0
  local lines = text:gsub("^\239\187\191", ""):gsub("\r\n?", "\n"):match("^.*%S")
  for line in (lines and lines .. "\n" or ""):gmatch("(.-)\n") do
    local bytes = bytes_of(line)
    local result = bytes and analyst.engine:code(isa, bytes, ctx.options.unrolled, verbose)
    local record = result and analyst:record(result, result)
      or { cycles = bina.null, error = not bytes and "not hexadecimal" or bytes == "" and "empty" or "does not decode" }
    if result and verbose then
      detail.add(record, analyst, result, result.counts)
    end
    number = number + 1
    record.line = number
    ctx:emit("blocks", record)
  end
end

return hex
