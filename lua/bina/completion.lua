-- `bina --complete WORDS`, for the shells: what the last word could become. With no answer they offer files.
local plugins = require("bina.plugins")

local completion = {}

local OWN_WORDS = { "--module", "--help", "--version", "--list-modules", "--explain", "--new-plugin" }

---@return string[]
local function finding_ids()
  return bina.keys(plugins.explanations())
end

---@return string[]
local function processors()
  local names = {}
  for _, file in ipairs(bina.sys.list(bina.home .. "/cpus") or {}) do
    names[#names + 1] = file:match("^(.*)%.cpu$")
  end
  return names
end

local VALUES = { ["-m"] = plugins.names, ["--module"] = plugins.names, ["--uarch"] = processors }
VALUES["--explain"], VALUES["--fail-on"] = finding_ids, finding_ids

---@param words string[]
---@return string[]
local function candidates(words)
  local previous, module = words[#words - 1], "diagnose"
  for i = 1, #words - 1 do
    if words[i] == "--" then
      return {}
    end
    module = (words[i] == "-m" or words[i] == "--module") and words[i + 1] or module
  end
  if VALUES[previous] then
    return VALUES[previous]()
  end
  -- Loading a plugin runs it, which a press of the tab key must not do for a file that was merely typed.
  local ok, plugin = pcall(plugins.load, module:match("^[%w_-]+$"))
  local offered = table.move(OWN_WORDS, 1, #OWN_WORDS, 1, {})
  for flag in bina.flatten(bina.each(ok and { require("bina.options").flags(plugin) } or {}), bina.each) do
    if flag.takes and (previous == flag.long or previous == flag.short and previous) then
      return flag.choices or {}
    end
    table.insert(offered, flag.long)
  end
  return words[#words]:find("^%-") and offered or {}
end

---@param words string[] up to the one that is being typed, which may be empty
function completion.print(words)
  for _, candidate in ipairs(words[1] and candidates(words) or {}) do
    if candidate:sub(1, #words[#words]) == words[#words] then
      print(candidate)
    end
  end
end

return completion
