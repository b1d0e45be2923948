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

--- Declares an option to the parser, and returns its lines for --help.
---@param parser table
---@param name string
---@param option bina.Option
---@return string
local function add(parser, name, option)
  local flag = "--" .. name:gsub("_", "-")
  local names = option.short and ("-%s, %s"):format(option.short:gsub("^-", ""), flag) or flag
  local is_number = type(option.default) == "number" or option.value == "N"
  local value = option.choices and table.concat(option.choices, "|")
    or option.value
    or option.default and (is_number and "N" or "VALUE")
  local added = parser[value and "option" or "flag"](parser, (names:gsub(",", "")))
  if option.choices then
    added:choices(option.choices)
  end
  if is_number then
    added:convert(number_reader(flag, math.type(option.default or 0) == "integer"))
  end
  if option.many then
    added:count("*")
  end
  local help = (option.help or "") .. (option.default and (" (default: %s)"):format(option.default) or "")
  local usage, indent = ("   %s %s"):format(names, value or ""), "\n" .. (" "):rep(HELP_COLUMN)
  local gap = #usage < HELP_COLUMN and (" "):rep(HELP_COLUMN - #usage) or indent
  return usage .. gap .. table.concat(bina.text.wrap(help, 100 - HELP_COLUMN), indent)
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

  help[#help + 1] = next(plugin.options) and "\nOptions:"
  for _, name in ipairs(bina.keys(plugin.options)) do
    table.insert(help, add(parser, name, plugin.options[name]))
  end
  local formats = bina.keys(plugin.formats)
  formats = table.move(formats, 1, #formats, 4, { "text", "json", "csv" })
  table.insert(help, "\nOptions of every module:")
  table.insert(help, add(parser, "format", { choices = formats, help = "the output format" }))
  for _, option in ipairs(SHARED) do
    help[#help + 1] = not plugin.options[option[1]] and add(parser, option[1], option) or nil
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
