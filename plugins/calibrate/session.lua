-- One calibration: the timer, the model that it corrects, and the corrections so far.
local kernels = require("calibrate.kernels")
local model = require("cqa.model")
local native = require("cqa.native")

---@class calibrate.Session
---@field timer calibrate.Timer
---@field model cqa.Model
---@field engine cqa.Engine
---@field deadline number
---@field changes { what: string, field: string, model: number, measured: number, line: string }[]
---@field checked integer figures that were measured
local Session = {}
Session.__index = Session

local AGREEMENT, TRIES, SAMPLES = 0.04, 12, 5

---@param timer calibrate.Timer
---@param base string the name of a built-in model
---@param seconds number
---@return calibrate.Session
function Session.new(timer, base, seconds)
  local start = model.read(model.built_in(base))
  local self = { timer = timer, model = start, engine = native.engine(start), changes = {}, checked = 0 }
  self.deadline = bina.sys.now() + seconds
  return setmetatable(self, Session)
end

function Session.give_up()
  bina.fail("this core is too busy to measure, so nothing was stored; try again on an idle node")
end

---@param code string
---@param count integer
---@param samples integer
---@return number cycles of one call
function Session:call(code, count, samples)
  return self.timer:cycles(code, count, samples, self.deadline - bina.sys.now()) or Session.give_up() --[[@as number]]
end

---Cycles for one pass of a loop, without the cost of the call.
---@param code string
---@param samples? integer
---@return number
function Session:pass(code, samples)
  return (self:call(code, 500, samples or SAMPLES) - self:call(code, 100, samples or SAMPLES)) / 400
end

---Repeats a measurement until two in a row agree.
---@param measure fun(): number
---@param agreement? number
---@return number? nil if they never do
function Session.settled(measure, agreement)
  local last = measure()
  for _ = 1, TRIES do
    local this = measure()
    if math.abs(this - last) <= (agreement or AGREEMENT) * this then
      return (this + last) / 2
    end
    last = this
  end
end

---Times a loop body, and asks the model about the same bytes.
---@param body string
---@param width? string
---@param tolerance number the share by which they may differ
---@return number? measured nil if the model is right, or the body cannot run here
---@return cqa.BodyResult predicted
function Session:compare(body, width, tolerance)
  local code, predicted = kernels.whole(body, width), assert(self.engine:code("x86-64", kernels.loop(body)))
  local function differs(cycles)
    return math.abs(cycles / predicted.cycles - 1) > tolerance
  end
  if not self.timer:runs(code) then
    return nil, predicted
  end
  self.checked = self.checked + 1
  local measured = differs(self:pass(code, 1)) and Session.settled(function()
    return self:pass(code)
  end)
  return measured and differs(measured) and measured or nil, predicted
end

---Notes a correction, and makes it in the model. `refresh` hands it on to the engine.
---@param what string
---@param field string
---@param before number
---@param measured number
---@param line string
function Session:correct(what, field, before, measured, line)
  table.insert(self.changes, { what = what, field = field, model = before, measured = measured, line = line })
  self.model:add(line)
end

---@param name string
---@param value number
function Session:set(name, value)
  local range = require("cqa.settings").ranges[name]
  value = math.max(range.least, math.min(range.most, value))
  self:correct(
    name,
    "setting",
    self.model.settings[name],
    value,
    (value % 1 == 0 and "%s %d" or "%s %.4g"):format(name, value)
  )
end

function Session:refresh()
  self.engine = native.engine(self.model)
end

return Session
