---@meta diagnose.native
-- The C part of diagnose.

---@class diagnose.Trips
---@field entries integer
---@field iterations? integer nil if they could not be told
---@field threads? number all iterations over those of the busiest thread

local native = {}

---@return common.Analysis analysis which plans counters; its results are the branches of the bursts
function native.counter() end

---@param run userdata
---@param object integer its position in the run's objects
---@param loop bina.Loop
---@return diagnose.Trips?
function native.trips(run, object, loop) end

return native
