---@meta calibrate.native
-- The C part of calibrate; native.c explains each call.

---@class calibrate.Timer
local Timer = {}

---@return number? cycles for 48 NOPs on a quiet core
function Timer:settle() end

---@param code string
---@return boolean
function Timer:runs(code) end

---@param code string
---@param count integer
---@param samples integer
---@param patience number seconds
---@return number?
function Timer:cycles(code, count, samples, patience) end

---@param bytes integer
---@param pattern string
function Timer:fill(bytes, pattern) end

---@param bytes integer
function Timer:link(bytes) end

local native = {}

---@return number cycles a second
function native.frequency() end

---@param bytes integer
---@return calibrate.Timer?
function native.timer(bytes) end

return native
