-- What to measure: from bina's options, or from a mica.conf.
local groups = require("mica.groups")
local lines_of = require("common.lines")

local settings = {}

settings.ANALYSES = { "ilp", "itypes", "ppm", "reg", "stride", "memfootprint", "memstackdist" }

local ALIASES =
  { memreusedist = "memstackdist", ilp_one = "ilp", mix = "itypes", footprint = "memfootprint", reuse = "memstackdist" }
local LARGEST_WINDOW, SMALLEST_INTERVAL = 1 << 20, 100

---@class mica.Settings
---@field analyses table<string, boolean>
---@field windows integer[]
---@field interval integer? in instructions
---@field block_bits integer
---@field page_bits integer
---@field names string[] of the groups
---@field members table[]
---@field aliases_apart boolean
---@field original boolean? MICA's files are written
---@field one_window boolean?
---@field append_pid boolean?
---@field from_counters boolean?

---@param into table<string, boolean>
---@param name string
---@return boolean known
local function add_analysis(into, name)
  local known = false
  for _, each in ipairs(settings.ANALYSES) do
    if name == "all" or each == (ALIASES[name] or name) then
      into[each], known = true, true
    end
  end
  return known
end

---@param text string
---@param low integer
---@param high integer
---@return integer?
local function whole_number(text, low, high)
  local value = math.tointeger(tonumber(text))
  return value and value >= low and value <= high and value or nil
end

--- Each takes its value into the settings, or gives what it should have been.
---@type table<string, fun(into: mica.Settings, value: string, folder: string): string?>
local keys = {}

function keys.analysis_type(into, value)
  into.analyses, into.one_window = {}, value:lower() == "ilp_one"
  return not add_analysis(into.analyses, value:lower()) and "all, ilp_one, " .. table.concat(settings.ANALYSES, ", ")
    or nil
end

function keys.interval_size(into, value)
  into.interval = whole_number(value, SMALLEST_INTERVAL, math.maxinteger)
  return not into.interval
      and value:lower() ~= "full"
      and "full, or a number of instructions from " .. SMALLEST_INTERVAL
    or nil
end

function keys.ilp_size(into, value)
  into.windows = { whole_number(value, 1, LARGEST_WINDOW) }
  return not into.windows[1] and "a window of 1 to " .. LARGEST_WINDOW .. " instructions" or nil
end

for key, field in pairs({ block_size = "block_bits", page_size = "page_bits" }) do
  keys[key] = function(into, value)
    into[field] = whole_number(value, 0, 30)
    return not into[field] and "the log2 of a size in bytes, from 0 to 30" or nil
  end
end

function keys.append_pid(into, value)
  into.append_pid = value:lower() == "yes"
  return not into.append_pid and value:lower() ~= "no" and "yes or no" or nil
end

--- MICA looks in the current folder; beside the configuration is the other place that its user could mean.
function keys.itypes_spec_file(into, value, folder)
  local found =
    groups.read((bina.sys.stat(value) or not bina.sys.stat(folder .. "/" .. value)) and value or folder .. "/" .. value)
  into.names, into.members = found.names, found.members
end

---@param path string
---@return mica.Settings
local function read_conf(path)
  local made = { block_bits = 6, page_bits = 12, aliases_apart = true, original = true }
  made.names, made.members = groups.original.names, groups.original.members
  for text, complain in lines_of(path) do
    local key, value = text:gsub("%s+#.*", ""):match('^([%w_]+)%s*[:=]%s*"?(.-)"?$')
    local take = keys[(key or ""):lower()]
    if not take then
      complain(
        key and ("%s is no key; the keys are %s"):format(key, table.concat(bina.keys(keys), ", "))
          or "expected `key: value`"
      )
    end
    local wanted = take(made, value, bina.sys.dirname(path))
    local _ = wanted and complain(("%s is '%s', but must be %s"):format(key, value, wanted))
  end
  bina.check(made.analyses, path .. " has no analysis_type; add `analysis_type: all`")
  bina.check(made.windows or not made.one_window, path .. " asks for ilp_one, which needs an ilp_size")
  made.windows = made.one_window and made.windows or { 32, 64, 128, 256 }
  return made
end

---@param options table
---@return mica.Settings
function settings.of(options)
  if options.conf then
    return read_conf(options.conf)
  end
  local found = options.groups and groups.read(options.groups) or groups.modern
  local made =
    { analyses = {}, windows = {}, block_bits = 6, page_bits = 12, names = found.names, members = found.members }
  for name in options.analyses:lower():gmatch("[^,%s]+") do
    if not add_analysis(made.analyses, name) then
      bina.misuse("--analyses: %s is not all, ilp, mix, ppm, reg, stride, footprint or reuse", name)
    end
  end
  for text in options.windows:gmatch("[^,%s]+") do
    made.windows[#made.windows + 1] = whole_number(text, 1, LARGEST_WINDOW) or 0
  end
  if #made.windows < 1 or #made.windows > 4 or math.min(table.unpack(made.windows)) == 0 then
    bina.misuse("--windows takes one to four sizes from 1 to %d", LARGEST_WINDOW)
  elseif options.interval ~= 0 and not whole_number(options.interval, SMALLEST_INTERVAL, math.maxinteger) then
    bina.misuse("--interval takes a number of instructions from %d", SMALLEST_INTERVAL)
  end
  made.interval, made.aliases_apart =
    options.interval ~= 0 and math.tointeger(options.interval) or nil, options.aliases == "apart"
  made.from_counters = not made.interval and made.analyses.itypes and #bina.keys(made.analyses) == 1
  return made
end

return settings
