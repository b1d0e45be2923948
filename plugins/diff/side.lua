-- One side of a comparison: a binary, or some runs of one build, reduced to its source loops and findings.
local results = require("bina.results")

local side = {}

local STEADY = 0.02 -- the least by which two runs of one build are taken to differ
local LEAST_SHARE = 0.005 -- of a library's loop, to be worth comparing
local ADVISERS = { "profile", "memprof", "numa" }

--- A time, and its standard error.
---@class diff.Time
---@field seconds number
---@field error number

--- The binary loops of one loop statement, wherever they were inlined.
---@class diff.Loop
---@field group string its file and source function; only loops of one group can match
---@field func string? the source function alone
---@field position integer its line, or without lines its number
---@field main bina.Loop
---@field copies bina.Loop[]
---@field time diff.Time?
---@field iterations integer?
---@field cycles number? by the model, for each element
---@field findings table<string, table> by id

---@class diff.Side
---@field path string
---@field runs string[] folders; none for a binary
---@field binary bina.Binary?
---@field time diff.Time?
---@field instructions integer?
---@field ran table<string, boolean> by module
---@field loops diff.Loop[]
---@field findings table<string, table> those about no loop, by their cause

--- The mean of some runs. Counting samples is a source of error, and so is the machine.
---@param seconds number[]
---@param period number the seconds that a sample stands for
---@return diff.Time
local function mean_time(seconds, period)
  local sum, squares, count = 0, 0, #seconds
  for _, value in ipairs(seconds) do
    sum, squares = sum + value, squares + value * value
  end
  local mean = sum / count
  local spread = count > 1 and (squares - sum * mean) / (count - 1) or 0
  return { seconds = mean, error = math.sqrt(math.max(spread, (mean + period) * period + (STEADY * mean) ^ 2) / count) }
end

--- A function as the source names it, without what the compiler adds to a clone.
---@param name string
---@return string
local function source_name(name)
  return (bina.demangle(name):gsub("%.[%a_][%w_.]*$", ""))
end

---@param loop bina.Loop
---@return string group
---@return integer position
local function place_of(loop)
  if loop.source_function then
    return bina.sys.basename(loop.file) .. " " .. loop.source_function, loop.line
  end
  return source_name(loop.func.name), math.tointeger(loop.id:match("%d+$")) or 0
end

---@param ctx bina.Context
---@param module string
---@param runs string[]
---@return table[] the module's records of each run that has them
local function records_of(ctx, module, runs)
  local all = {}
  for _, run in ipairs(runs) do
    all[#all + 1] = results.newest(run, module)[1]
        and ctx:call(module, { operands = { run }, options = { merge = false } })
      or nil
  end
  return all
end

--- The program's functions with loops, and those of libraries that took time.
---@param ctx bina.Context
---@param self diff.Side
---@param timed table[]
---@return table<bina.Binary, table<bina.Function, true>>
local function functions_of(ctx, self, timed)
  local sets, part = {}, self.runs[1] and results.parts(self.runs[1])[1]
  local function add(fn)
    sets[fn.binary] = sets[fn.binary] or {}
    sets[fn.binary][fn] = true
  end
  for fn in self.binary and ctx:functions(self.binary) or bina.each({}) do
    if fn.loop_count > 0 then
      add(fn)
    end
  end
  for _, loop in ipairs(timed[1] and timed[1].loops or {}) do
    local binary = loop.charged >= LEAST_SHARE and part and part:has_copy(loop.object) and part:open(loop.object)
    if binary then
      add(binary:func(tonumber(loop.header) --[[@as integer]]))
    end
  end
  return sets
end

--- Groups binary loops by their statement.
---@param ctx bina.Context
---@param self diff.Side
---@param functions table<bina.Function, true>
---@param by_id table<string, diff.Loop>
local function add_loops(ctx, self, functions, by_id)
  local by_place = {}
  for fn in next(functions).binary:functions() do
    for loop in functions[fn] and fn:loops() or bina.each({}) do
      local group, position = place_of(loop)
      local key = group .. " " .. position
      if ctx:selects(loop) then
        if not by_place[key] then
          by_place[key] = { group = group, position = position, main = loop, copies = {}, findings = {} }
          by_place[key].func = loop.source_function
          table.insert(self.loops, by_place[key])
        end
        by_id[loop.id] = by_place[key]
        table.insert(by_place[key].copies, loop)
      end
    end
  end
end

---@param rows table[]
---@param field string
---@return table<string, any>
local function field_by_id(rows, field)
  local values = {}
  for _, row in ipairs(rows) do
    values[row.id] = row[field]
  end
  return values
end

--- Times each loop, and lets its hottest copy, or else its main one, stand for it.
---@param self diff.Side
---@param timed table[]
local function add_times(self, timed)
  local shares, totals, period = {}, {}, 0
  for i, records in ipairs(timed) do
    shares[i], totals[i] = field_by_id(records.loops, "charged"), records.cpu_seconds
    period = math.max(period, records.cpu_seconds / math.max(records.samples, 1))
  end
  self.time = timed[1] and mean_time(totals, period)
  for _, loop in ipairs(self.loops) do
    local seconds, best = {}, -1
    for _, copy in ipairs(loop.copies) do
      local rank = (copy.innermost and 2 or 0)
        + (copy.role == "main" and 1 or 0)
        + 1e6 * (shares[1] and shares[1][copy.id] or 0)
      loop.main, best = rank > best and copy or loop.main, math.max(rank, best)
      for i, total in ipairs(totals) do
        seconds[i] = (seconds[i] or 0) + total * (shares[i][copy.id] or 0)
      end
    end
    loop.time = timed[1] and mean_time(seconds, period)
  end
end

---@param ctx bina.Context
---@param path string
---@param runs? string[] the folders of runs of one build, the newest first
---@return diff.Side
function side.read(ctx, path, runs)
  local self = { path = path, runs = runs or {}, loops = {}, findings = {}, ran = {} }
  local part = runs and results.parts(runs[1])[1]
  local ok, program = pcall(function()
    return part and part:open(part.program) or bina.open(path)
  end)
  self.binary = ok and program or not runs and error(program, 0) or nil -- a run's program may be a script
  local timed, by_id, lists, models = records_of(ctx, "sample", self.runs), {}, {}, {}
  for binary, functions in pairs(functions_of(ctx, self, timed)) do
    add_loops(ctx, self, functions, by_id)
    local records = ctx:call("cqa", { operands = { self.runs[1] or path }, binary = binary, functions = functions })
    for _, estimate in ipairs(records.loops) do
      models[#models + 1] = not estimate.lower_bound and estimate or nil -- one without its callees says little
    end
    table.insert(lists, records.findings)
  end
  add_times(self, timed)

  local cycles, elements, iterations = field_by_id(models, "cycles"), field_by_id(models, "elements"), {}
  for _, module in ipairs(ADVISERS) do
    local records = records_of(ctx, module, self.runs)[1]
    self.ran[module], lists[#lists + 1] = records ~= nil, records and records.findings
    if records and module == "profile" then
      self.instructions, iterations = records.instructions, field_by_id(records.loops, "iterations")
    end
    for _, finding in ipairs(records and records.findings or {}) do
      finding.module = module
    end
  end
  for _, loop in ipairs(self.loops) do
    local id = loop.main.id
    loop.cycles, loop.iterations = cycles[id] and cycles[id] / math.max(elements[id] or 1, 1), iterations[id]
  end
  for finding in bina.flatten(bina.each(lists), bina.each) do
    local owner = by_id[finding.loop]
    local cause = owner and finding.id
      or ("%s %s %s"):format(finding.id, source_name(finding["function"] or ""), finding.data)
    local found = (owner or self).findings
    found[cause] = found[cause] or finding
  end
  return self
end

return side
