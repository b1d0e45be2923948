-- Measures what one core gets from each level of the memory: bytes a cycle to read, update and write, and the latency.
local kernels = require("calibrate.kernels")
local levels = require("cqa.levels")

local memory = {}

local MIB, LINE, AGREEMENT, SAMPLE_BYTES, MAX_HOPS = 1 << 20, 64, 0.08, 4 << 20, 1 << 17

---The sizes of this machine's data caches, as Linux lists them; else the model's.
---@param settings table<string, number>
---@return integer[]
function memory.cache_sizes(settings)
  local sizes = { settings["l1-size"], settings["l2-size"], settings["l3-size"] }
  for index = 0, 3 do
    local folder = ("/sys/devices/system/cpu/cpu0/cache/index%d/"):format(index)
    local level = tonumber(bina.sys.read(folder .. "level") or "")
    local kib = (bina.sys.read(folder .. "size") or ""):match("^(%d+)K")
    if level and kib and bina.sys.read(folder .. "type") ~= "Instruction\n" then
      sizes[level] = tonumber(kib) * 1024
    end
  end
  return sizes
end

---How much data lives in each level, and in none above it.
---@param sizes integer[]
---@return table<string, integer>
function memory.working_sets(sizes)
  return {
    l2 = math.max(4 * sizes[1], sizes[2] * 3 // 8),
    l3 = math.max(3 * sizes[2], math.min(sizes[3] // 5, 12 * MIB)),
    ram = math.max(256 * MIB, math.min(4 * sizes[3], 768 * MIB)),
  }
end

---@param session calibrate.Session
---@param action "read"|"update"|"write"
---@param bytes integer of both arrays
---@return number cycles for each byte of one array, less those that the model charges to L1
local function stream(session, action, bytes)
  local settings, each = session.model.settings, bytes // 2 // 4096 * 4096
  local size = settings["vector-bits"] // 8
  local code = kernels.stream(action, each, size == 64 and "z" or size == 32 and "y" or "x")
  local passes = SAMPLE_BYTES // bytes + 1
  local cycles = session.settled(function()
    return session:call(code, passes, passes > 1 and 5 or 3) / passes / each
  end, AGREEMENT) or session.give_up() --[[@as number]]
  local counts = { loads = action == "write" and 1 or 2, stores = action == "read" and 0 or 1 }
  session.checked = session.checked + 1
  return math.max(cycles - levels.blocking(settings, counts) / size, cycles / 4)
end

---@param session calibrate.Session
---@param bytes integer
---@return number
local function latency(session, bytes)
  local code, hops = kernels.chase(), math.min(bytes // LINE, MAX_HOPS)
  session.timer:link(bytes)
  session.checked = session.checked + 1
  return session.settled(function()
    return session:call(code, hops, 3) / hops
  end, AGREEMENT) or session.give_up() --[[@as number]]
end

---@param session calibrate.Session
---@param sizes integer[]
---@param progress fun(share: number)
function memory.measure(session, sizes, progress)
  local sets = memory.working_sets(sizes)
  session.timer:fill(sets.ram + 4096, ("\1"):rep(4096))
  for level = 1, 3 do
    session:set(("l%d-size"):format(level), sizes[level])
  end
  for i, name in ipairs({ "l2", "l3", "ram" }) do
    local read = stream(session, "read", sets[name]) / 2
    session:set(name .. "-read", 1 / read)
    session:set(name .. "-update", 1 / math.max(stream(session, "update", sets[name]) - read, read / 2))
    session:set(name .. "-write", 1 / math.max(stream(session, "write", sets[name]) - read, read / 2))
    progress((i - 0.5) / 3)
    -- A walk is slow, and other cores would take a large set out of a shared cache before it came round again.
    local walked = name == "l3" and math.min(sets.l3, 3 * sizes[2]) or sets[name]
    session:set(name .. "-latency", math.floor(latency(session, walked) + 0.5))
    progress(i / 3)
  end
end

return memory
