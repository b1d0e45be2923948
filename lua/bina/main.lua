-- The program: sets up the search paths and the `bina` table, runs the command line, and returns the exit status.

---@type string[]
local arguments = ...

--- Drops the entries that depend on the current folder, from which nothing may load unasked.
---@param path string
---@return string
local function absolute_only(path)
  return ((";" .. path):gsub(";[^/;][^;]*", ""))
end

bina.plugin_path = {}
for folder in (os.getenv("BINA_PLUGIN_PATH") or ""):gmatch("[^:]+") do
  table.insert(bina.plugin_path, folder)
end
table.insert(bina.plugin_path, bina.home .. "/plugins")

local lua_path, c_path = { bina.home .. "/lua/?.lua" }, {}
for _, folder in ipairs(bina.plugin_path) do
  table.insert(lua_path, ("%s/?.lua;%s/?/init.lua"):format(folder, folder))
  table.insert(c_path, folder .. "/?.so")
end
package.path = table.concat(lua_path, ";") .. absolute_only(package.path)
package.cpath = table.concat(c_path, ";") .. absolute_only(package.cpath)

local errors = require("bina.errors")
require("bina.sys")
require("bina.text")
require("bina.handles")
require("bina.source")
require("bina.ffi")
require("bina.patch")

return errors.status_of(require("bina.cli").main, arguments)
