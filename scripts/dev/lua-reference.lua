-- Writes doc/lua-reference.md to stdout, from the type annotations: make reference
local FILES = "handles errors text sys source ffi context part results patch run"

-- The names under which scripts meet the tables that lua/bina defines.
local OWNERS = { bina = "bina", Run = "bina.PatchRun" }
for name in ("text sys source ffi Context Part Library NewFile Patch Probe Counters"):gmatch("%S+") do
  OWNERS[name] = "bina." .. name
end

local INTERNAL = {}
for name in
  ([[bina.Output bina.Failure output fields found stream clock collect new save start finish verify copy_of
  take_program see_through_wrapper plan on_access]]):gmatch("%S+")
do
  INTERNAL[name] = true
end

local classes, order = {}, {}

---@param name string
---@return { about: string?, parent: string?, rows: string[] }
local function class_named(name)
  if not classes[name] then
    classes[name], order[#order + 1] = { rows = {} }, not INTERNAL[name] and name or nil
  end
  return classes[name]
end

---@param class string
---@param name string
---@param kind string
---@param about string
local function add_row(class, name, kind, about)
  if not INTERNAL[name:match("^[%w_]*")] and not name:find("^c?_") then
    kind = kind:gsub("bina%.", ""):gsub("|", "\\|")
    table.insert(
      class_named(class).rows,
      ("| `%s` | %s | %s |"):format(name, kind ~= "" and "`" .. kind .. "`" or "", about)
    )
  end
end

--- Splits a type from the words that follow it.
---@param text string
---@return string
---@return string
local function split_type(text)
  local flat = text
    :gsub("%b()", function(s)
      return ("x"):rep(#s)
    end)
    :gsub("%b{}", function(s)
      return ("x"):rep(#s)
    end)
    :gsub("[:,] ", "xx")
  local length = #flat:match("^%S*")
  return text:sub(1, length), text:sub(length + 2)
end

---@param class string
---@param name string
---@param annotation string
local function add_field(class, name, annotation)
  local kind, about = split_type(annotation)
  local parameters, result = kind:match("^fun(%b()):? ?(.*)$")
  if parameters then
    name = name .. parameters:gsub("%b{}", ""):gsub(": [^,)]*", ""):gsub("self,? ?", "")
    kind = result:gsub("^fun%(%): ", "each ")
  end
  add_row(class, name, kind, about)
end

---@param path string
local function read(path)
  local class, words, results = "", {}, {}
  for line in io.lines(path) do
    local name, parent = line:match("^%-%-%-@class ([%w_.]+):? ?(.*)")
    local field, annotation = line:match("^%-%-%-@field ([%w_]+)%?? (.*)")
    local owner, call = line:match("^function ([%w_]+)[.:]([%w_]+%b())")
    if name then
      class = name
      class_named(name).about, classes[name].parent =
        words[1] and table.concat(words, " ") or classes[name].about, parent:match(".+")
    elseif field then
      add_field(class, field, annotation)
    elseif OWNERS[owner] and (words[1] or owner == "Patch") then
      add_row(OWNERS[owner], call, table.concat(results, ", "), table.concat(words, " "))
    end
    words[#words + 1], results[#results + 1] =
      line:match("^%-%-%- (.*)"), line:find("^%-%-%-@return") and split_type(line:sub(12)) or nil
    if name or not line:find("^%-%-%-") then
      words, results = {}, {}
    end
  end
end

for _, name in ipairs(assert(bina.sys.list("lua/types"))) do
  read("lua/types/" .. name)
end
for name in FILES:gmatch("%S+") do
  read("lua/bina/" .. name .. ".lua")
end

print("# Lua reference\n\n`make reference` writes this page from `lua/`. [Scripting](lua.md) is the guide.")
for _, name in ipairs(order) do
  local class = classes[name]
  print(("\n## %s\n"):format(name))
  io.write(
    class.about and class.about .. "\n\n" or "",
    class.parent and ("Also has all of %s.\n\n"):format(class.parent) or ""
  )
  print("| Name | Gives | |\n|---|---|---|\n" .. table.concat(class.rows, "\n"))
end
