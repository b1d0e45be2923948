-- Two kinds of error: a failure is one line for the user, and anything else is a bug that earns a traceback.
local errors = {}

---@class bina.Failure
---@field message string
---@field status integer
local Failure = {}

---@return string
function Failure:__tostring()
  return self.message
end

---@param status integer
---@param format string
---@param ... any
local function raise(status, format, ...)
  local message = select("#", ...) > 0 and format:format(...) or format
  error(setmetatable({ message = message, status = status }, Failure))
end

--- Stops with one line on stderr and status 1.
---@param format string
---@param ... any
function bina.fail(format, ...)
  raise(1, format, ...)
end

--- Stops with one line on stderr and status 2, for a wrong command line.
---@param format string
---@param ... any
function bina.misuse(format, ...)
  raise(2, format, ...)
end

--- Like `assert`, but stops as `bina.fail` does.
---@generic T
---@param value T?
---@param message? string
---@return T
function bina.check(value, message)
  if not value then
    raise(1, message or "failed")
  end
  return value
end

local warned = {}

--- Writes a note on stderr, once.
---@param message string
function bina.warn(message)
  if not warned[message] then
    warned[message] = true
    io.stdout:flush()
    io.stderr:write("bina: ", bina.text.clean(message), "\n")
  end
end

---@param problem any
---@return boolean
function errors.is_failure(problem)
  return getmetatable(problem) == Failure
end

--- A message handler for xpcall.
---@param problem any
---@return bina.Failure|string
function errors.describe(problem)
  return errors.is_failure(problem) and problem or debug.traceback(tostring(problem), 2)
end

---@param problem bina.Failure|string
---@return integer status
function errors.report(problem)
  local failure = errors.is_failure(problem)
  local text = tostring(problem)
  io.stdout:flush()
  io.stderr:write("bina: ", failure and bina.text.clean(text) or text:gsub("[^\n]+", bina.text.clean), "\n")
  return failure and problem.status or 1
end

--- Calls a function that may return an exit status, and reports its error if it raises one.
---@param work fun(...): integer?
---@param ... any
---@return integer status
function errors.status_of(work, ...)
  local ok, result = xpcall(work, errors.describe, ...)
  return ok and (result or 0) or errors.report(result --[[@as string]])
end

return errors
