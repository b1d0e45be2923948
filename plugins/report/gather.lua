-- The records of the other modules, and the facts about the runs. page/src/data.js describes the result.
local plugins = require("bina.plugins")
local results = require("bina.results")

local gather = {}

local MOST_ROWS = 3000

-- These tables reach the page inside each function's code.
local IN_CODE = { sample = { "instructions", "calls" }, profile = { "calls" } }

--- The parts of a module's run, or none.
---@param ctx bina.Context
---@param module string
---@return bina.Part[]
function gather.parts(ctx, module)
  if not ctx:has(module) then
    return {}
  end
  return ctx.plugin.record and ctx.parts or results.parts(ctx.folder, module, ctx.options.merge)
end

---@param ctx bina.Context
---@param module string
---@return table
local function describe_run(ctx, module)
  local parts, words = gather.parts(ctx, module), {}
  local part = parts[1]
  for i, word in ipairs(part.command or {}) do
    words[i] = bina.sys.quote(word)
  end
  return {
    module = module,
    run = bina.sys.dirname(part.path),
    command = table.concat(words, " "),
    started = part.started and os.date("%Y-%m-%d %H:%M", part.started),
    seconds = part.seconds,
    status = part.status,
    ranks = #parts,
    host = part.host,
  }
end

--- A plugin's `report`, without the functions that columns may hold.
---@param plugin bina.Plugin
---@return table[]
local function views_of(plugin)
  local views = {}
  for i, view in ipairs(plugin.report or {}) do
    local columns = {}
    for _, column in ipairs(view.columns or {}) do
      columns[#columns + 1] = not column.value and { key = column[1], title = column[2], format = column.format } or nil
    end
    views[i] = { table = view.table, title = view.title, chart = view.chart, x = view.x, y = view.y, columns = columns }
  end
  return views
end

--- Whether a folder has two builds or two timed runs, and not just different modules' views of one.
---@param folder string
---@return boolean
local function has_two_alike(folder)
  return #results.runs(folder) > #results.newest(folder) or #results.runs(folder, "sample") > 1
end

--- One module's failure costs its pages, and not the report.
---@param ctx bina.Context
---@param index table
---@param name string
---@param call? table
---@return table?
function gather.try(ctx, index, name, call)
  local ok, records = pcall(ctx.call, ctx, name, call)
  if not ok then
    table.insert(index.left_out, ("%s is left out: %s"):format(name, tostring(records):match("[^\n]*")))
  end
  return ok and records or nil
end

---@param ctx bina.Context
---@param given table<string, table>
---@return table
function gather.index(ctx, given)
  local index = { version = bina.version, folder = ctx.folder, runs = {}, left_out = {} }
  index.modules, index.views, index.summaries = bina.json.object(given), bina.json.object({}), bina.json.object({})
  local all, named = plugins.all(), {}
  for _, name in ipairs(ctx.options.with or {}) do
    named[plugins.load(name)], all[#all + 1] = name, plugins.load(name)
  end
  for _, plugin in ipairs(all) do
    local name = assert(plugin.name)
    local has_run = plugin.record and ctx:has(name)
    local compares = name == "diff" and ctx.folder and has_two_alike(ctx.folder)
    if has_run or named[plugin] or plugin.report and not plugin.record and name ~= "diff" then
      given[name] = given[name] or gather.try(ctx, index, named[plugin] or name)
    elseif compares and not given.diff then
      local ok, records = pcall(ctx.call, ctx, name) -- the last two runs may have nothing to compare
      given[name] = ok and records or nil
    end
    index.runs[#index.runs + 1] = has_run and describe_run(ctx, name) or nil
    if given[name] then
      index.views[name], index.summaries[name] = views_of(plugin), plugin.summary
    end
  end
  index.explanations = plugins.explanations()
  return index
end

--- Drops what the code holds already, and the tail of a very long table.
---@param ctx bina.Context
---@param index table
function gather.trim(ctx, index)
  for _, fn in ipairs((index.modules.profile or {}).functions or {}) do
    fn.blocks, fn.edges, fn.data = nil, nil, nil
  end
  for _, name in ipairs(bina.keys(index.modules)) do
    local records = index.modules[name]
    for _, key in ipairs(IN_CODE[name] or {}) do
      records[key] = nil
    end
    for _, key in ipairs(ctx.options.all and {} or bina.keys(records)) do
      local rows = records[key]
      if type(rows) == "table" and #rows > MOST_ROWS and type(rows[1]) == "table" then
        local sort = (plugins.table_named(plugins.load(name), key) or {}).sort or "share"
        if type(rows[1][sort]) == "number" then
          table.sort(rows, function(a, b)
            return (a[sort] or 0) > (b[sort] or 0)
          end)
        end
        local note = "The table %s of %s has %s of its %s rows; --all brings in the rest."
        table.insert(index.left_out, note:format(key, name, bina.text.count(MOST_ROWS), bina.text.count(#rows)))
        records[key] = table.move(rows, 1, MOST_ROWS, 1, {})
      end
    end
  end
end

return gather
