-- Measures the latency and the rate of every register form that this processor runs, and corrects the model's.
local encodings = require("calibrate.encodings")
local kernels = require("calibrate.kernels")

local instructions = {}

local COPIES, LATENCY_TOLERANCE, RATE_TOLERANCE, RSI = 44, 0.12, 0.2, 6
local TARGETS, MASK_TARGETS = { 0, 1, 2, 3, 5, 8, 9, 10, 11, 12, 13 }, { 0, 1, 2, 3, 4, 5 }
local SAFE_CLASSES = " add mul fma div sqrt reciprocal minmax logic shift bits compare select convert shuffle crypto "
local FILES = { r32 = "general", r64 = "general", x = "vector", y = "vector", z = "vector", k = "mask" }

---@param operands string
---@return string[]? the file of each register operand; nil if an operand is of a kind that is not measured
local function files_of(operands)
  local files = {}
  for kind in operands:gmatch("[^,]+") do
    if not FILES[kind] and kind ~= "i" then
      return nil
    end
    files[#files + 1] = FILES[kind]
  end
  return files
end

---@param form calibrate.Form
---@param target integer
---@param source integer
---@param other integer
---@param swapped? boolean the target is in the rm field
---@return string? nil if the form does not take these registers
local function with(form, target, source, other, swapped)
  local fields = { reg = swapped and source or target, rm = swapped and target or source }
  fields.extra = form.fields.extra and other
  local plain = encodings.form(form.opcode, { reg = form.fields.reg ~ 1, rm = 3, extra = form.fields.extra })
  if not plain or plain.mnemonic ~= form.mnemonic or #assert(files_of(form.operands)) == 1 then
    -- The reg field is part of the opcode.
    fields = { reg = form.fields.reg, rm = fields.extra and source or target, extra = fields.extra and target }
  end
  local made = encodings.form(form.opcode, fields)
  return made and made.mnemonic == form.mnemonic and made.operands == form.operands and made.bytes or nil
end

---@param form calibrate.Form
---@param masks boolean
---@param swapped boolean
---@return string? copies of it that do not depend on each other
local function independent(form, masks, swapped)
  local targets, copies = masks and MASK_TARGETS or TARGETS, {}
  for i, target in ipairs(targets) do
    copies[i] = with(form, target, masks and 6 or 14, masks and 7 or 15, swapped)
    if not copies[i] then
      return nil
    end
  end
  for i = #targets + 1, COPIES do
    copies[i] = copies[i - #targets]
  end
  return table.concat(copies)
end

---@param set integer
---@return integer
local function size_of(set)
  return set == 0 and 0 or 1 + size_of(set & set - 1)
end

---A set of `count` ports that has as much as it can of the old one.
---@param ports string[] the old ports
---@param count integer
---@return string
local function resized(ports, count)
  local letter, digits = ports[1]:sub(1, 1), ""
  for _, port in ipairs(ports) do
    digits = digits .. (port:sub(1, 1) == letter and port:sub(2) or "")
  end
  -- Of Intel's ports, 2 to 4 and 7 to A serve memory.
  local order = letter ~= "p" and "0123456789"
    or digits:find("[23]") and "23AC"
    or digits:find("[49]") and "49"
    or "0156BDEF"
  for digit in order:gmatch(".") do
    digits = digits .. (digits:find(digit) and "" or digit)
  end
  return letter .. digits:sub(1, count)
end

---The uops of a form, with the one that limits its rate changed to fit what was measured.
---@param model cqa.Model
---@param cost cqa.Cost
---@param cycles number for one instruction
---@return string
local function fitted_uops(model, cost, cycles)
  local terms, limit, most = {}, 1, 0
  for i, uop in ipairs(cost.uops) do
    local share = uop.count * uop.hold / size_of(uop.ports)
    terms[i] = uop.text
    if share >= most then
      limit, most = i, share
    end
  end
  local uop, names = cost.uops[limit], {}
  for i, port in ipairs(model.ports) do
    names[#names + 1] = uop.ports >> i - 1 & 1 == 1 and port or nil
  end
  table.sort(names)
  local ports = math.floor(1 / cycles + 0.5)
  if cycles < 1.1 and math.abs(ports * cycles - 1) < 0.15 and not names[1]:find("^d") then
    terms[limit] = resized(names, ports)
  else
    terms[limit] = ("%s:%.3g"):format(uop.text:match("^%d*%*?([^:]*)"), math.max(0.1, cycles * #names))
  end
  return table.concat(terms, "+")
end

---@class calibrate.Subject
---@field mnemonic string
---@field operands string
---@field also? string its memory form, if the model prices that the same
---@field width? string

---@param subject calibrate.Subject
---@param fields string
---@return string
local function rule(subject, fields)
  return ("%s | %s | %s"):format(
    subject.mnemonic,
    subject.operands .. (subject.also and " " .. subject.also or ""),
    fields
  )
end

---@param session calibrate.Session
---@param subject calibrate.Subject
---@param body string COPIES independent copies
local function check_rate(session, subject, body)
  local measured, predicted = session:compare(body, subject.width, RATE_TOLERANCE)
  local cost, unknown = session.model:cost(subject.mnemonic, subject.operands), next(predicted.unknown) ~= nil
  cost = unknown and session.model:cost("@unknown", subject.width and "x" or "r") or cost
  if not (measured and cost.uops[1] and measured > 1.15 * (predicted.bounds.recurrence or 0)) then
    return
  end
  local slots =
    math.min(cost.slots or 1, math.max(1, math.floor(measured / COPIES * session.model.settings["issue-width"] + 0.1)))
  local fields = "uops="
    .. fitted_uops(session.model, cost, measured / COPIES)
    .. (cost.slots and " slots=" .. slots or "")
  local what = subject.mnemonic .. " " .. subject.operands
  session:correct(what, "cycles each", predicted.cycles / COPIES, measured / COPIES, rule(subject, fields))
end

---@param session calibrate.Session
---@param subject calibrate.Subject
---@param link string
---@param count integer how many of the subject one link holds
local function check_latency(session, subject, link, count)
  local measured, predicted = session:compare(link:rep(8), subject.width, LATENCY_TOLERANCE)
  if measured and predicted.bound == "recurrence" then
    local before = session.model:cost(subject.mnemonic, subject.operands).latency or predicted.cycles / 8 / count
    local latency = math.max(0, math.floor(2 * (before + (measured - predicted.cycles) / 8 / count) + 0.5) / 2)
    local what = subject.mnemonic .. " " .. subject.operands
    session:correct(what, "latency", before, latency, rule(subject, ("latency=%g"):format(latency)))
  end
end

---@param session calibrate.Session
---@param form calibrate.Form
---@param memory? calibrate.Form
local function check_form(session, form, memory)
  local files, model = assert(files_of(form.operands)), session.model
  local width = form.operands:match("z") or (form.opcode.space ~= "legacy" and form.operands:find("[xy]") and "y")
  local subject = { mnemonic = form.mnemonic, operands = form.operands, width = width or form.operands:match("x") }
  local same = memory
    and model:cost(form.mnemonic, memory.operands).uops == model:cost(form.mnemonic, form.operands).uops
  subject.also = same and memory and memory.operands or nil
  local masks, best, least = form.operands:find("k") ~= nil, nil, math.huge
  for _, swapped in ipairs({ false, true }) do
    local body = independent(form, masks, swapped)
    local chain = body and (assert(session.engine:code("x86-64", kernels.loop(body))).bounds.recurrence or 0)
    if chain and chain < least then
      best, least = body, chain
    end
  end
  local there, back = with(form, 1, 3, 2), with(form, 3, 1, 2)
  -- A chain of square roots soon reaches 1, which some dividers finish early.
  if there and back and files[1] == files[#files] and form.class ~= "sqrt" then
    check_latency(session, subject, there .. back, 2)
  end
  if best then
    check_rate(session, subject, best)
  end
end

---@param session calibrate.Session
function instructions.measure_widths(session)
  local nops = kernels.whole(kernels.NOP:rep(239))
  local width = 240 / (session.settled(function()
    return session:pass(nops)
  end) or session.give_up())
  session.checked = session.checked + 1
  if math.floor(width + 0.5) ~= session.model.settings["issue-width"] then
    session:set("issue-width", math.floor(width + 0.5))
    session:set("uop-cache-width", math.max(session.model.settings["uop-cache-width"], math.floor(width + 0.5)))
  end
  session:refresh()
  for kind in ("rxyz"):gmatch(".") do
    local loads, wide = "", kind ~= "r" and kind or nil
    for i = 0, COPIES - 1 do
      loads = loads
        .. kernels.move(kind, false, { reg = i % 4, rm = RSI, offset = 64 * i + (wide and 0 or 8 * (i % 8)) })
    end
    check_rate(session, { mnemonic = "@load", operands = kind, width = wide }, loads)
    local cell = { reg = 0, rm = RSI, offset = 0 }
    local round_trip = kernels.move(kind, true, cell) .. kernels.move(kind, false, cell)
    if wide then
      check_latency(session, { mnemonic = "@store", operands = kind, width = wide }, round_trip, 1)
    end
  end
  session:refresh()
end

---@param session calibrate.Session
---@param progress fun(share: number)
function instructions.measure_forms(session, progress)
  local forms, memory_forms = {}, {}
  for _, form in ipairs(encodings.all()) do
    local files = SAFE_CLASSES:find(" " .. form.class .. " ", 1, true) and files_of(form.operands)
    -- With a single operand, an instruction has hidden ones or reads flags.
    local wanted = files and files[1] and form.operands:find(",") and (form.class ~= "div" or files[1] == "vector")
    forms[#forms + 1] = wanted and form or nil
    memory_forms[form.sibling and form.mnemonic .. " " .. form.sibling.operands or ""] = form
  end
  for i, form in ipairs(forms) do
    if session.timer:runs(kernels.whole(with(form, 1, 3, 2) or "\x0f\x0b")) then
      check_form(session, form, memory_forms[form.mnemonic .. " " .. form.operands])
    end
    progress(i / #forms)
  end
  session:refresh()
end

return instructions
