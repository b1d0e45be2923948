-- The command line of a module: the options that all share, and its own.
local argparse = require("argparse")

local options = {}

---@class bina.Options
---@field format string
---@field top integer how many rows text shows
---@field all boolean?
---@field function string[]?
---@field loop string[]?
---@field output string?
---@field table string?
---@field uarch string?
---@field only string[]?
---@field merge boolean?
---@field verbose boolean?
---@field fail_on string[]?
---@field [string] any

local HELP_COLUMN = 28

-- In the order of --help.
local SHARED = {
  { "function", short = "f", value = "GLOB", many = true, help = "only these functions, mangled or demangled" },
  { "loop", short = "l", value = "LOOP", many = true, help = "only this loop: smooth.2, pic.c:79 or 0x26b8" },
  { "top", value = "N", default = 20, help = "how many rows text shows" },
  { "all", help = "show every row" },
  { "verbose", short = "v", help = "show more detail" },
  { "json", help = "the same as --format json" },
  { "table", value = "NAME", help = "the table that CSV gives" },
  { "output", short = "o", value = "PATH", help = "the output file; for a run, the result folder (bina.out)" },
  { "fail_on", value = "ID", many = true, help = "exit with status 1 if there is such a finding" },
  { "uarch", value = "NAME|FILE", help = "the processor model; by default this machine's" },
  { "only", value = "GLOB", many = true, help = "instrument only the objects whose file name matches" },
  { "merge", help = "add up all of a folder's runs of the newest build" },
  { "no_debug", help = "read no debug information" },
  { "jobs", short = "j", value = "N", help = "how many threads to use" },
}

---@param flag string
---@param whole boolean
---@return fun(text: string): number?, string?
local function number_reader(flag, whole)
  return function(text)
    local number = tonumber(text)
    number = number and (whole and math.tointeger(number) or not whole and number) or nil
    if not number or whole and number < 0 then
      return nil, ("%s takes a %s, not '%s'"):format(flag, whole and "whole number" or "number", text)
    end
    return number
  end
end

--- An option as the user sees it.
---@class bina.Flag: bina.Option
---@field long string
---@field usage string as in `-f, --function GLOB`
---@field text string its help, with its default
---@field takes string? the name of its value

---@param name string
---@param option bina.Option
---@return bina.Flag
local function flag_of(name, option)
  local flag = setmetatable({ long = "--" .. name:gsub("_", "-") }, { __index = option }) --[[@as bina.Flag]]
  flag.short = option.short and "-" .. option.short:gsub("^-", "")
  flag.takes = option.choices and table.concat(option.choices, "|")
    or option.value
    or option.default and (type(option.default) == "number" and "N" or "VALUE")
  flag.usage = (flag.short and flag.short .. ", " or "") .. flag.long .. (flag.takes and " " .. flag.takes or "")
  flag.text = (option.help or "") .. (option.default and (" (default: %s)"):format(option.default) or "")
  return flag
end

--- A module's own options, and those that it shares with all.
---@param plugin bina.Plugin
---@return bina.Flag[] own
---@return bina.Flag[] shared
function options.flags(plugin)
  local own, formats = {}, bina.keys(plugin.formats)
  for i, name in ipairs(bina.keys(plugin.options)) do
    own[i] = flag_of(name, plugin.options[name])
  end
  formats = table.move(formats, 1, #formats, 4, { "text", "json", "csv" })
  local shared = { flag_of("format", { choices = formats, help = "the output format" }) }
  for _, option in ipairs(SHARED) do
    shared[#shared + 1] = not plugin.options[option[1]] and flag_of(option[1], option) or nil
  end
  return own, shared
end

---@param parser table
---@param flag bina.Flag
local function declare(parser, flag)
  local added = parser[flag.takes and "option" or "flag"](parser, (flag.short and flag.short .. " " or "") .. flag.long)
  if flag.choices then
    added:choices(flag.choices)
  end
  if flag.takes == "N" or type(flag.default) == "number" then
    added:convert(number_reader(flag.long, math.type(flag.default or 0) == "integer"))
  end
  if flag.many then
    added:count("*")
  end
end

---@param flag bina.Flag
---@return string
local function help_of(flag)
  local usage, indent = "   " .. flag.usage, "\n" .. (" "):rep(HELP_COLUMN)
  local gap = #usage < HELP_COLUMN and (" "):rep(HELP_COLUMN - #usage) or indent
  return usage .. gap .. table.concat(bina.text.wrap(flag.text, 100 - HELP_COLUMN), indent)
end

--- The lines that start --help.
---@param plugin bina.Plugin
---@return string[]
local function introduction(plugin)
  local forms = plugin.record and { "-- PROGRAM ARGS", "FOLDER" } or { plugin.folders and "BINARY|FOLDER" or "BINARY" }
  local lines = { ("%s: %s\n"):format(plugin.name, plugin.summary or "a plugin") }
  for _, example in ipairs(plugin.examples or {}) do
    table.insert(lines, "   " .. example)
  end
  for _, form in ipairs(plugin.examples and {} or forms) do
    table.insert(lines, ("   bina -m %s [options] %s"):format(plugin.name, form))
  end
  return lines
end

---@param plugin bina.Plugin
---@return table
local function parser_for(plugin)
  local parser, help = argparse("bina"), introduction(plugin)
  function parser.error(_, message)
    bina.misuse("%s; see `bina -m %s --help`", message:gsub("\nD(.*)%?", " (d%1?)"), plugin.name)
  end
  parser:argument("operands"):args("*")
  parser:option("-m --module")

  for group, flags in ipairs({ options.flags(plugin) }) do
    help[#help + 1] = flags[1] and (group == 1 and "\nOptions:" or "\nOptions of every module:")
    for _, flag in ipairs(flags) do
      declare(parser, flag)
      table.insert(help, help_of(flag))
    end
  end
  return parser:help(table.concat(help, "\n"))
end

--- Parses what comes before `--`.
---@param plugin bina.Plugin
---@param arguments string[]
---@return bina.Options
---@return string[] operands
function options.parse(plugin, arguments)
  local given = parser_for(plugin):parse(arguments)
  for name, default in pairs(require("bina.plugins").default_options(plugin)) do
    given[name] = given[name] or default
  end
  if given.json and (given.format or "json") ~= "json" then
    bina.misuse("--json and --format %s contradict each other", given.format)
  end
  given.format = given.json and "json" or given.format or plugin.default_format or "text"
  given.top = given.all and math.maxinteger or given.top or 20
  for _, name in ipairs({ "function", "loop", "only", "fail_on" }) do
    given[name] = given[name][1] and given[name] or nil
  end
  local operands = given.operands
  if #operands > (plugin.operands or 1) then
    local hint = plugin.record and "put `--` before a program and its arguments" or "quote a glob, and name one file"
    bina.misuse("too many arguments, from '%s' on: %s", operands[(plugin.operands or 1) + 1], hint)
  end
  return given, operands
end

return options
