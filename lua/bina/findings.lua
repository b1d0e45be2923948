-- Findings: where they point, and how they read as text.
local findings = {}

local WIDTH = 100

---@class bina.Finding
---@field id string
---@field why string
---@field fix string
---@field at? bina.Function|bina.Loop|bina.Block|bina.Instruction fills `function`, `loop`, `file` and `line`
---@field title? string
---@field gain? number|string
---@field [string] any

--- The record of a finding.
---@param finding bina.Finding
---@return table
function findings.record(finding)
  assert(type(finding.id) == "string", "a finding needs an id")
  local record, at = {}, finding.at
  if at then
    local kind = bina.type(at)
    record["function"], record.file, record.line, record.address = at.func, at.file, at.line, bina.hex(at.address)
    if kind == "instruction" then
      record.file, record.line = bina.source.own_place(at --[[@as bina.Instruction]])
    end
    record.loop = kind == "loop" and at or kind ~= "function" and at.loop or nil
  end
  for key, value in pairs(finding) do
    record[key] = key ~= "at" and value or record[key]
  end
  for _, key in ipairs({ "function", "file", "line", "why", "fix" }) do
    record[key] = record[key] or bina.null
  end
  return record
end

---@param ctx bina.Context
---@param label string
---@param paragraph any
local function say_labelled(ctx, label, paragraph)
  for i, line in ipairs(paragraph and bina.text.wrap(tostring(paragraph), WIDTH - 8) or {}) do
    ctx:say("  %-5s %s", i == 1 and label or "", line)
  end
end

--- Prints a record that `findings.record` made, starting with `file:line:` so that an editor can jump there.
---@param ctx bina.Context
---@param record table
function findings.say(ctx, record)
  local heading, owner = {}, record.loop or record["function"]
  heading[1] = record.file and ("%s:%d"):format(bina.source.short_path(record.file), record.line or 0) or nil
  heading[#heading + 1] = owner and bina.text.name(owner) or nil
  heading[#heading + 1] = record.title
  ctx:say("%s%s[%s]", table.concat(heading, ": "), #heading > 0 and " " or "", record.id)
  local code = record.file and (bina.source.lines(record.file) or {})[record.line]
  if code then
    ctx:say("%5d | %s", record.line, code)
  end
  say_labelled(ctx, "also", record.also and record.also[1] and table.concat(record.also, ", "))
  say_labelled(ctx, "why", record.why)
  say_labelled(ctx, "seen", record.seen)
  say_labelled(ctx, "tried", record.tried)
  say_labelled(ctx, "fix", record.fix)
  say_labelled(
    ctx,
    "gain",
    record.gain_text or type(record.gain) == "number" and ("%.1fx"):format(record.gain) or record.gain
  )
end

return findings
