-- What a running module is given: its input, the user's selection, and the way out for its records.
local Selection = require("bina.selection")
local findings = require("bina.findings")
local plugins = require("bina.plugins")
local results = require("bina.results")

---@class bina.Records
---@field totals table<string, integer> how many records each table got, kept or not
---@field [string] any

---@class bina.Context
---@field plugin bina.Plugin
---@field options bina.Options
---@field operands string[]
---@field format string `text`, `json`, `csv`, one of the module's own, or `records` when another module called it
---@field binary bina.Binary the file that was named, or the program of a run; opened on first use
---@field folder string? the result folder, if one was named or is being written
---@field parts bina.Part[] what the run stored, a part for each rank; read on first use
---@field command string[]? what follows `--`
---@field program string? the path of `command[1]`
---@field selection bina.Selection
---@field found table<string, boolean> the ids of the findings so far, which --fail-on looks at
---@field fields table<string, any>
---@field work table<integer, number> by rank, from `add_work`
---@field work_unit string?
---@field output bina.Output
---@field stream file*? where text goes
local Context = {}

local lazy = {}

---@param self bina.Context
---@return bina.Binary
function lazy.binary(self)
  if self.folder and (self.plugin.record or self.plugin.folders) then
    local part = self.parts[1]
    return part:open(bina.check(part.program, self.folder .. " does not say which program was run"))
  elseif not self.operands[1] then
    bina.misuse("name a binary: bina -m %s BINARY", self.plugin.name)
  end
  return bina.open(self.operands[1])
end

---@param self bina.Context
---@return bina.Part[]
function lazy.parts(self)
  if not self.folder then
    local what = self.operands[1] and self.operands[1] .. " is not a result folder" or "nothing to analyse"
    bina.misuse("%s; to run a program: bina -m %s -- PROGRAM ARGS", what, self.plugin.name)
  end
  local parts = results.parts(self.folder, self.plugin.record and self.plugin.name or nil, self.options.merge)
  if self.format ~= "records" then
    bina.source.snapshots = bina.sys.dirname(parts[#parts].path) .. "/sources"
  end
  return parts
end

---@param key string
---@return any
function Context:__index(key)
  if lazy[key] then
    self[key] = lazy[key](self)
    return self[key]
  end
  return Context[key]
end

---@param plugin bina.Plugin
---@param options bina.Options
---@param operands string[]
---@return bina.Context
function Context.new(plugin, options, operands)
  local self = { plugin = plugin, options = options, operands = operands, format = options.format, work = {} }
  self.folder = operands[1] and bina.sys.type(operands[1]) == "folder" and operands[1] or nil
  self.selection, self.found, self.fields = Selection.new(options), {}, bina.json.object({})
  return setmetatable(self, Context)
end

--- The functions that -f and -l select, in address order.
---@param binary? bina.Binary
---@return fun(): bina.Function?
function Context:functions(binary)
  local all, selection, last = self.selection:candidates(binary or self.binary), self.selection, nil
  local narrows, streaming = selection:narrows(), self.plugin.streaming
  return function()
    for fn in all do
      if streaming and last then
        last:release()
      end
      last = fn
      if not narrows or selection:has_function(fn) then
        return fn
      end
    end
  end
end

--- The loops that -f and -l select. Naming a loop selects those inside it too.
---@param filter? table<string, any>
---@param binary? bina.Binary
---@return fun(): bina.Loop?
function Context:loops(filter, binary)
  local all = bina.flatten(self:functions(binary), bina._host.members["function"].loops)
  return bina.filter(#self.selection.by_loop == 0 and all or function()
    for loop in all do
      if self.selection:covers(loop) then
        return loop
      end
    end
  end, filter)
end

--- Whether -f and -l select a function, or a loop, block or instruction.
---@param handle bina.Function|bina.Loop|bina.Block|bina.Instruction
---@return boolean
function Context:selects(handle)
  local kind, selection = bina.type(handle), self.selection
  if not selection:has_function(handle.func) then
    return false
  end
  return kind == "function"
    or #selection.by_loop == 0
    or selection:covers(kind == "loop" and handle or handle.loop --[[@as any]])
end

--- Adds a record to a table.
---@param name string
---@param record table
function Context:emit(name, record)
  if name == "findings" and record.id then
    self.found[record.id] = true
  end
  self.output:emit(name, record)
end

--- Sets a top-level field of the JSON.
---@param key string
---@param value any
function Context:set(key, value)
  self.fields[key] = value
end

--- Adds to what a rank of an MPI job did. With several ranks, the output then gives their imbalance.
---@param rank integer
---@param amount number
---@param unit string of the amount, such as "accesses outside MPI"
function Context:add_work(rank, amount, unit)
  self.work[rank], self.work_unit = (self.work[rank] or 0) + amount, unit
end

---@param self bina.Context
local function set_imbalance(self)
  local ranks, total, busiest = bina.keys(self.work), 0, nil
  for _, rank in ipairs(ranks) do
    total = total + self.work[rank]
    busiest = busiest and self.work[busiest] >= self.work[rank] and busiest or rank
  end
  if #ranks > 1 and total > 0 then
    self:set("imbalance", self.work[busiest] * #ranks / total)
    self:set("busiest_rank", busiest)
  end
end

---@param finding bina.Finding
function Context:finding(finding)
  self:emit("findings", findings.record(finding))
end

--- Writes to the output as it is, in the text format and in the module's own formats.
---@param ... string
function Context:write(...)
  if self.stream then
    local ok, problem = self.stream:write(...)
    bina.check(ok, problem and "cannot write the output: " .. problem)
  end
end

--- Prints a line in the text format, and nothing in the others. With arguments, it formats them first.
---@param format? string
---@param ... any
function Context:say(format, ...)
  if self.format == "text" then
    local line = select("#", ...) > 0 and assert(format):format(...) or format or ""
    -- A newline of the module's own stays one; a newline in a name does not.
    local own_newlines = format and format:find("\n", 1, true)
    self:write(own_newlines and line:gsub("[^\n]+", bina.text.clean) or bina.text.clean(line), "\n")
  end
end

--- Prints a table in the text format.
---@param columns bina.Column[]
---@param records table[]
---@param indent? string
function Context:table(columns, records, indent)
  for _, line in ipairs(self.format == "text" and bina.text.table(columns, records) or {}) do
    self:write(indent or "", line, "\n")
  end
end

--- The columns of a table that declares none: the plain fields of its first record.
---@param record table
---@return bina.Column[]
local function plain_columns(record)
  local columns = {}
  for _, key in ipairs(bina.keys(record)) do
    if type(record[key]) ~= "table" and key ~= "line" then
      table.insert(columns, (key == "id" or key == "name") and 1 or #columns + 1, { key == "file" and "source" or key })
    end
  end
  return columns
end

--- Prints the top rows of one of the module's tables, or its findings, and says how many more there are.
---@param records bina.Records
---@param name string
function Context:show(records, name)
  local declared, rows = plugins.table_named(self.plugin, name) or {}, records[name] or {}
  if #rows == 0 then
    return declared.empty and self:say(declared.empty)
  elseif declared.title then
    self:say(declared.title)
  end
  if name == "findings" and not declared.columns then
    for i, record in ipairs(rows) do
      self:write(i > 1 and self.format == "text" and "\n" or "")
      findings.say(self, record)
    end
  else
    self:table(declared.columns or plain_columns(rows[1]), rows)
  end
  local more = (records.totals[name] or 0) - #rows
  if more > 0 then
    self:say("... and %s more: --all shows them", bina.text.count(more))
  end
end

--- Writes a note on stderr, once.
---@param message string
function Context:warn(message) -- luacheck: no self
  bina.warn(message)
end

--- Runs the module, with its records going to the given streams. Gives the first `limit` of each table.
---@param limit integer
---@param json? file*
---@param csv? file*
---@return bina.Records
function Context:collect(limit, json, csv)
  local output <close> = bina._host.new_output(self, limit, json, csv, self.options.table)
  self.output = output
  for _, declared in ipairs(self.plugin.tables) do
    output:declare(
      declared[1],
      declared.all and limit > 0 and math.maxinteger or limit,
      self.format ~= "records" and declared.sort or nil
    )
  end
  local work = self.plugin.formats[self.format] or self.plugin.run
  work(self)
  output:check()
  self.selection:check()
  set_imbalance(self)

  local fields = bina.json.encode(self.fields)
  local records = bina.json.decode(fields)
  local totals = {}
  for _, each in ipairs(output:totals()) do
    records[each.name], totals[each.name] = output:kept(each.name), each.total
  end
  if csv and self.options.table and not totals[self.options.table] then
    bina.misuse("--table %s: the tables are %s", self.options.table, table.concat(bina.keys(totals), ", "))
  end
  local ok, problem = output:finish(fields)
  bina.check(ok, problem and "cannot write the output: " .. problem)
  -- Out of the way of `pairs`, and of a module's own field of that name.
  return setmetatable(records, { __index = { totals = totals } })
end

--- The parts of this module's own run that hold another module's data.
---@param self bina.Context
---@param name string
---@return bina.Part[]
local function shared_parts(self, name)
  local parts = {}
  for _, part in ipairs(self.parts) do
    parts[#parts + 1] = part:holds(name) and part or nil
  end
  return parts
end

--- Whether `call` would find a stored run for a module.
---@param name string
---@return boolean
function Context:has(name)
  if self.plugin.record then
    return #shared_parts(self, name) > 0
  end
  return self.folder ~= nil and #results.newest(self.folder, name) > 0
end

--- Runs another module on the same input, with the same selection, and returns all its records.
---@param name string
---@param call? { options: table?, operands: string[]?, binary: bina.Binary?, functions: table<bina.Function, true>? }
---@return bina.Records
function Context:call(name, call)
  call = call or {}
  local plugin = plugins.load(name)
  local options = plugins.default_options(plugin)
  for _, key in ipairs({ "function", "loop", "uarch", "only", "merge", "top" }) do
    options[key] = self.options[key]
  end
  for key, value in pairs(call.options or {}) do
    options[key] = value
  end
  options.format = "records"
  local other = Context.new(plugin, options, call.operands or self.operands)
  other.selection.only, other.selection.lenient = call.functions, true
  if not call.operands then
    other.binary = rawget(self, "binary")
      or self.folder and not (plugin.record or plugin.folders) and self.binary
      or nil
    if self.plugin.record then
      other.parts = plugin.record and shared_parts(self, plugin.name) or self.parts
    end
  end
  other.binary = call.binary or rawget(other, "binary")
  return other:collect(math.maxinteger)
end

-- The calls behind bina/plugin.h.

---@param message string
function Context:c_fail(message)
  bina.fail("%s: %s", self.plugin.name, message)
end

---@param name string
---@return string?
function Context:c_option(name)
  local value = self.options[name:gsub("-", "_")]
  return value and tostring(value) or nil
end

---@return bina.Binary
function Context:c_binary()
  return self.binary
end

---@param what "functions"|"loops"
---@return any[]
function Context:c_selection(what)
  local list = {}
  for handle in self[what](self) do
    list[#list + 1] = handle
  end
  return list
end

---@param finding bina.Finding
---@param start integer
---@param address integer
function Context:c_finding(finding, start, address)
  finding.at = self.binary:instruction_at(address) or self.binary:func(start)
  self:finding(finding)
end

return Context
