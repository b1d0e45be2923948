-- The three cache levels to simulate.
local topology = require("common.topology")

local LINE = 64
local UNITS = { [""] = 1, k = 1 << 10, m = 1 << 20, g = 1 << 30 }
local USUAL = { { size = 32 << 10, ways = 8 }, { size = 1 << 20, ways = 16 }, { size = 32 << 20, ways = 16 } }

---@class memprof.Cache
---@field size integer
---@field ways integer
---@field cores integer? that share it

---@param level string such as "48K:12"
---@param cache memprof.Cache what it changes
local function parse_level(level, cache)
  local number, unit, ways = level:lower():gsub("%s", ""):match("^([%d.]+)([kmg]?)i?b?:?(%d*)$")
  local size = tonumber(number or "") and math.tointeger(tonumber(number) * UNITS[unit] // 1)
  cache.size, cache.ways = size or 0, math.tointeger(tonumber(ways or "")) or cache.ways
  if cache.ways < 1 or cache.ways > 256 or cache.size < LINE * cache.ways or cache.size > 4 * UNITS.g then
    bina.misuse("--caches: '%s' is not SIZE:WAYS, with 1 to 256 ways and up to 4G; try 48K:12,1M:16,32M:16", level)
  end
end

---@param options table
---@return memprof.Cache[]
---@return common.Topology
return function(options)
  local machine, caches = topology.read(options.topology), {}
  for level, usual in ipairs(USUAL) do
    local known = machine.caches[math.min(level, #machine.caches)] or usual
    caches[level] = {
      size = known.size,
      ways = known.ways > 0 and known.ways <= 256 and known.ways or usual.ways,
      cores = known.cores,
    }
  end
  local level = 0
  for text in (options.caches or ""):gmatch("[^,]+") do
    level = level + 1
    if not caches[level] then
      bina.misuse("--caches takes at most three levels")
    end
    parse_level(text, caches[level])
  end
  return caches, machine
end
