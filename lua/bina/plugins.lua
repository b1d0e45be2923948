-- Finding and loading modules.
local plugins = {}

local sys = bina.sys

---@class bina.Option
---@field help string?
---@field default any its type is the option's
---@field value string? the name of the value in --help; `N` takes a whole number
---@field choices string[]?
---@field short string?
---@field many boolean? it may be repeated, and gives a list

---@class bina.Table
---@field [1] string its name
---@field columns bina.Column[]?
---@field sort string?
---@field title string?
---@field empty string? what text says when there are no rows
---@field all boolean? text gets every row, whatever --top says

---@class bina.Plugin
---@field name? string
---@field summary? string
---@field examples? string[]
---@field options? table<string, bina.Option>
---@field tables? bina.Table[]
---@field findings? table<string, string>
---@field formats? table<string, fun(ctx: bina.Context)>
---@field run fun(ctx: bina.Context)
---@field text? fun(ctx: bina.Context, records: bina.Records)
---@field record? fun(ctx: bina.Context, part: bina.Part): integer?
---@field operands? integer
---@field folders? boolean
---@field streaming? boolean
---@field own_output? boolean
---@field default_format? string
---@field report? table[]

---@param folder string
---@param name string
---@return string?
local function find_in(folder, name)
  for _, ending in ipairs({ ".lua", "/init.lua", ".so" }) do
    if sys.type(folder .. "/" .. name .. ending) == "file" then
      return folder .. "/" .. name .. ending
    end
  end
end

--- The names of all modules, in order.
---@return string[]
function plugins.names()
  local names = {}
  for _, folder in ipairs(bina.plugin_path) do
    for _, entry in ipairs(sys.list(folder) or {}) do
      local name = entry:gsub("%.lua$", ""):gsub("%.so$", "")
      names[name] = names[name] or find_in(folder, name)
    end
  end
  return bina.keys(names)
end

---@param name string
---@return string path
local function find(name)
  if name:find("/") or name:find("%.lua$") or name:find("%.so$") then
    local path = sys.type(name) == "folder" and name .. "/init.lua" or name
    bina.check(sys.stat(path), path .. ": no such plugin file")
    return path:find("/") and path or "./" .. path
  end
  for _, folder in ipairs(bina.plugin_path) do
    local path = find_in(folder, name)
    if path then
      return path
    end
  end
  local near = bina.text.nearest(name, plugins.names())
  local hint = near and ("did you mean '%s'?"):format(near) or "`bina --list-modules` lists them"
  return bina.misuse("no module is named '%s'; %s", name, hint) --[[@as string]]
end

---@param plugin bina.Plugin
---@param name string
---@return bina.Table?
function plugins.table_named(plugin, name)
  for _, declared in ipairs(plugin.tables) do
    if declared[1] == name then
      return declared
    end
  end
end

---@param path string
---@param name string
---@return any
local function run_file(path, name)
  if path:find("%.so$") then
    return bina._host.load_plugin(path)
  elseif not path:find("/init%.lua$") or package.searchpath(name, package.path) ~= path then
    -- The files of a plugin named by its path can require one another too.
    local home = path:find("/init%.lua$") and sys.dirname(sys.dirname(path)) or sys.dirname(path)
    package.path, package.cpath = ("%s;%s/?.lua"):format(package.path, home), ("%s;%s/?.so"):format(package.cpath, home)
    return bina.check(loadfile(path, "t"))(name, path)
  end
  return (require(name))
end

---@type table<string, bina.Plugin>
local loaded = {}

--- Loads a module by its name or path, and fills in what it leaves out.
---@param wanted string
---@return bina.Plugin
function plugins.load(wanted)
  if loaded[wanted] then
    return loaded[wanted]
  end
  local path = find(wanted)
  local name = sys.basename((path:gsub("/init%.lua$", ""))):gsub("%.lua$", ""):gsub("%.so$", "")
  local plugin = run_file(path, name)
  if type(plugin) ~= "table" or type(plugin.run) ~= "function" then
    bina.fail("%s is not a plugin: it must give a table with a `run` function", path)
  end
  plugin.name, plugin.options = name, plugin.options or {}
  plugin.tables, plugin.formats = plugin.tables or {}, plugin.formats or {}
  if plugin.findings and not plugins.table_named(plugin, "findings") then
    table.insert(plugin.tables, { "findings" })
  end
  loaded[wanted] = plugin
  return plugin
end

---@param plugin bina.Plugin
---@return bina.Options
function plugins.default_options(plugin)
  local options = {}
  for name, option in pairs(plugin.options) do
    options[name:gsub("-", "_")] = option.default or option.many and {} or nil
  end
  return options
end

--- Every module that loads. One that does not costs a warning.
---@return bina.Plugin[]
function plugins.all()
  local all = {}
  for _, name in ipairs(plugins.names()) do
    local ok, plugin = pcall(plugins.load, name)
    if ok then
      table.insert(all, plugin)
    else
      bina.warn(("the module %s does not load: %s"):format(name, tostring(plugin):match("[^\n]*")))
    end
  end
  return all
end

--- What each finding id means, from all modules and perhaps one more.
---@param extra? bina.Plugin
---@return table<string, string>
function plugins.explanations(extra)
  local all, explanations = plugins.all(), {}
  all[#all + 1] = extra
  for _, plugin in ipairs(all) do
    for id, explanation in pairs(plugin.findings or {}) do
      explanations[id] = explanations[id] or explanation
    end
  end
  return explanations
end

return plugins
