-- Cycles per iteration with the data in L2, L3 or RAM, from the bytes that the iteration moves.
local levels = {}

local LEVELS = { L2 = "l2", L3 = "l3", RAM = "ram" }
local L1_LATENCY, OVERLAP = 5, 4

---@class cqa.Level
---@field read number cycles for each byte
---@field updated number
---@field written number
---@field latency number

---@param settings table<string, number>
---@return table<string, cqa.Level>
function levels.of(settings)
  local all = {}
  for name, key in pairs(LEVELS) do
    key = name == "L3" and settings["l3-size"] == 0 and "ram" or key
    all[name] = {
      read = 1 / settings[key .. "-read"],
      updated = 1 / settings[key .. "-update"],
      written = 1 / settings[key .. "-write"],
      latency = settings[key .. "-latency"],
    }
  end
  return all
end

---The cycles for which loads and stores keep L1 from taking in lines, on cores where they do.
---@param settings table<string, number>
---@param counts { loads: number, stores: number }
---@return number
function levels.blocking(settings, counts)
  return settings["transfers-add"] * math.max(counts.loads / 2, counts.stores / settings["stores-per-cycle"])
end

---@param analyst cqa.Analyst
---@param name string
---@param core number cycles with the data in L1
---@param moved cqa.Traffic
---@param blocking number
---@return number
function levels.cycles(analyst, name, core, moved, blocking)
  local level = analyst.levels[name]
  local settings = analyst.model.settings
  -- Write-backs hide behind the reads of other arrays, but a line that is stored to must itself be read first.
  local stored = moved.updated * level.updated + moved.written * level.written
  local streaming = math.max(moved.read * level.read + stored, (moved.updated + moved.written) * level.read)
    + moved.streamed * analyst.levels.RAM.read
  local waiting = moved.far_lines * level.latency / settings["misses-in-flight"]
  if streaming == 0 or settings["transfers-add"] == 1 then
    return math.max(core, streaming > 0 and streaming + math.min(blocking, core) or 0, waiting)
  end
  -- Queues are finite, so the overlap is not perfect where the core and the transfers are both near their limits.
  return math.max(core, (core ^ OVERLAP + streaming ^ OVERLAP) ^ (1 / OVERLAP), waiting)
end

---The same if each indirect access misses too. A miss on the critical chain overlaps with nothing.
---@param analyst cqa.Analyst
---@param name string
---@param best number
---@param indirect number accesses
---@param chased number those on the critical chain
---@return number
function levels.worst(analyst, name, best, indirect, chased)
  local level = analyst.levels[name]
  local each = math.max(64 * level.read, level.latency / analyst.model.settings["misses-in-flight"])
  return best + chased * (level.latency - L1_LATENCY) + math.max(0, indirect - chased) * each
end

return levels
