-- Writes bina.1, and a page for each module from what it declares: bina manual-pages.lua FOLDER
local options = require("bina.options")
local plugins = require("bina.plugins")

--- Text that roff takes as it is.
---@param text string
---@return string
local function roff(text)
  return (("\n" .. text):gsub("\\", "\\e"):gsub("-", "\\-"):gsub("\n([.'])", "\n\\&%1"):sub(2))
end

---@param title string
---@param text string
---@return string
local function verbatim(title, text)
  return (".SH %s\n.nf\n%s\n.fi"):format(title, roff(text))
end

---@param title string
---@param entries string[][] each a term and its description
---@return string?
local function terms(title, entries)
  local lines = { ".SH " .. title }
  for _, entry in ipairs(entries) do
    table.insert(lines, (".TP\n\\fB%s\\fR\n%s"):format(roff(entry[1]), roff(entry[2])))
  end
  return entries[1] and table.concat(lines, "\n")
end

---@param flags bina.Flag[]
---@return string[][]
local function entries_of(flags)
  local entries = {}
  for i, flag in ipairs(flags) do
    entries[i] = { flag.usage, flag.text }
  end
  return entries
end

---@param name string
---@param summary string
---@param sections table<integer, string?>
local function write_page(name, summary, sections)
  local lines =
    { ('.TH %s 1 "" "bina %s"\n.SH NAME\n%s \\- %s'):format(name:upper(), bina.version, roff(name), roff(summary)) }
  for _, position in ipairs(bina.keys(sections)) do
    table.insert(lines, sections[position])
  end
  bina.sys.write(("%s/%s.1"):format(arg[1], name), table.concat(lines, "\n") .. "\n")
end

local MANUAL = "The manual is installed in share/bina/doc."

bina.sys.make_folders(arg[1])
local modules = {}
for i, plugin in ipairs(plugins.all()) do
  local findings = {}
  for k, id in ipairs(bina.keys(plugin.findings or {})) do
    findings[k] = { id, plugin.findings[id]:match("[^\n]*") }
  end
  modules[i] = { ("bina-%s(1)"):format(plugin.name), plugin.summary }
  write_page("bina-" .. plugin.name, plugin.summary, {
    plugin.examples and verbatim("SYNOPSIS", table.concat(plugin.examples, "\n")),
    terms("OPTIONS", entries_of((options.flags(plugin)))),
    terms("FINDINGS", findings),
    ".SH SEE ALSO\nbina(1), for the options of every module. " .. MANUAL,
  })
end
write_page("bina", "tell why a compiled program is slow, and what to change", {
  verbatim("SYNOPSIS", require("bina.cli").HELP:match("\n\n(.*)\n")),
  terms("OPTIONS OF EVERY MODULE", entries_of(select(2, options.flags(plugins.load("loops"))))),
  terms("MODULES", modules),
  terms("ENVIRONMENT", { { "BINA_PLUGIN_PATH", "folders with modules, separated by colons" } }),
  ".SH EXIT STATUS\n0 when done, 1 after a failure, 2 for misuse. In a run, the program's own unless that is 0.",
  ".SH SEE ALSO\n" .. MANUAL,
})
