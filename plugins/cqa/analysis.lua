-- The cycle model as a library:
--   local analyst = require("cqa.analysis").new(require("cqa.uarch").of(ctx, binary.isa))
--   local estimate = analyst:loop(loop)        -- .cycles, .bound, .levels, :what_if{...}, :record()
--   local findings = require("cqa.review").findings(estimate)
local levels = require("cqa.levels")
local native = require("cqa.native")

---@class cqa.Analyst
---@field model cqa.Model
---@field engine cqa.Engine
---@field levels table<string, cqa.Level>
---@field odds table<bina.Loop, cqa.Odds> what a run has shown
---@field package func? bina.Function the function whose loops are in `known`
---@field package known table<bina.Loop, cqa.Estimate>
local Analyst = {}
Analyst.__index = Analyst

---@class cqa.Estimate: cqa.LoopResult
---@field analyst cqa.Analyst
---@field loop bina.Loop
---@field cycles number per iteration of the binary loop, with the data in L1, as a mean over its paths
---@field bound string
---@field main cqa.Path the path that takes the most time
---@field levels table<string, number>
local Estimate = {}
Estimate.__index = Estimate

---@param value number
---@return number
local function rounded(value)
  return (value * 1000 + 0.5) // 1 / 1000
end

---@param numbers table<string, number>
---@return table<string, number>
local function all_rounded(numbers)
  for key, value in pairs(numbers) do
    numbers[key] = rounded(value)
  end
  return numbers
end

---@param loop bina.Loop
---@param detailed? boolean add each path's listing, chain and port pressure
---@return cqa.Estimate
function Analyst:loop(loop, detailed)
  local func = loop.func
  if func ~= self.func then
    self.func, self.known = func, {}
  elseif self.known[loop] and not detailed then
    return self.known[loop]
  end
  local estimate = setmetatable(self.engine:loop(loop, detailed, self.odds[loop]), Estimate) --[[@as cqa.Estimate]]
  local sum, total, main = 0, 0, estimate.paths[1]
  for _, path in ipairs(estimate.paths) do
    sum, total = sum + path.weight * path.cycles, total + path.weight
    main = path.weight * path.cycles > main.weight * main.cycles and path or main
  end
  for _, path in ipairs(estimate.paths) do
    path.weight = path.weight / total
  end
  local cycles, moved, blocking = sum / total, estimate.traffic, levels.blocking(self.model.settings, estimate.counts)
  estimate.analyst, estimate.loop, estimate.cycles, estimate.main, estimate.bound = self, loop, cycles, main, main.bound
  estimate.levels = {
    L1 = rounded(cycles),
    L2 = rounded(levels.cycles(self, "L2", cycles, moved, blocking)),
    L3 = rounded(levels.cycles(self, "L3", cycles, moved, blocking)),
    RAM = rounded(levels.cycles(self, "RAM", cycles, moved, blocking)),
  }
  self.known[loop] = estimate
  return estimate
end

---@param set integer
---@return string as "p01", or "a0/b1"
function Analyst:port_names(set)
  local ports = {}
  for i, port in ipairs(self.model.ports) do
    ports[#ports + 1] = set >> i - 1 & 1 == 1 and port or nil
  end
  table.sort(ports)
  local text, letter = "", nil
  for _, port in ipairs(ports) do
    text = text .. (port:sub(1, 1) == letter and port:sub(2) or (letter and "/" or "") .. port)
    letter = port:sub(1, 1)
  end
  return text
end

---The cycles that the work of one present iteration would take after an edit.
---@param edit cqa.Edit
---@return number
function Estimate:what_if(edit)
  return self.analyst.engine:what_if(self.loop, edit, self.analyst.odds[self.loop])
end

---The cycles that would be left if the bottleneck cost nothing.
---@return number
function Estimate:next_bottleneck()
  local sum = 0
  for _, path in ipairs(self.paths) do
    local next_one = 0
    for name, cycles in pairs(path.bounds) do
      next_one = name ~= path.bound and math.max(next_one, cycles) or next_one
    end
    sum = sum + path.weight * next_one
  end
  return sum
end

---@return table<string, number>? cycles if every indirect access misses; nil if there is none
function Estimate:worst_levels()
  if self.traffic.indirect < 0.01 then
    return nil
  end
  local chased, worst = 0, {}
  for _, link in ipairs(self.bound == "recurrence" and self.main.chain or {}) do
    chased = chased + (link.chases and 1 or 0)
  end
  for name in pairs(self.analyst.levels) do
    worst[name] = rounded(levels.worst(self.analyst, name, self.levels[name], self.traffic.indirect, chased))
  end
  return worst
end

---@param path cqa.Path
---@return table<string, number>? the core's cycles per iteration with 1, 2 and 4 threads, on an in-order core
local function by_threads(path)
  local function with(threads)
    return rounded(math.max(path.groups or 0, path.cycles / threads))
  end
  return path.groups and { ["1"] = with(1), ["2"] = with(2), ["4"] = with(4) }
end

---Where paths are drawn from many, the same one may come several times; it gets one record.
---@param paths cqa.Path[]
---@return table[]
local function path_records(paths)
  local records, by_route = {}, {}
  for _, path in ipairs(paths) do
    local blocks = {}
    for j, address in ipairs(path.blocks) do
      blocks[j] = bina.hex(address)
    end
    local route = table.concat(blocks)
    if not by_route[route] then
      by_route[route] = { blocks = blocks, weight = 0, cycles = rounded(path.cycles), bound = path.bound }
      records[#records + 1] = by_route[route]
    end
    by_route[route].weight = rounded(by_route[route].weight + path.weight)
  end
  return records
end

---The fields that a loop, a function's body and a block in hexadecimal all have.
---@param path cqa.Path
---@param result cqa.Result
---@return table
function Analyst:record(path, result)
  local counts = result.counts
  return {
    cycles = rounded(path.cycles),
    bound = path.bound,
    bounds = all_rounded(path.bounds),
    ports = path.bound == "ports" and self:port_names(path.busiest) or nil,
    threads = by_threads(path),
    lower_bound = counts.calls >= 0.01,
    instructions = rounded(counts.instructions),
    flop = rounded(counts.flop),
    vector_ratio = counts.vectorizable > 0 and rounded(counts.packed / counts.vectorizable) or 0,
    vector_bits = 8 * counts.width,
    estimated = next(result.unknown) and bina.keys(result.unknown) or nil,
  }
end

---@return cqa.Path the cycles and issue groups of an in-order core, as a mean over the paths
function Estimate:mean_path()
  local mean = { cycles = self.cycles, groups = 0 }
  for _, path in ipairs(self.paths) do
    mean.groups = mean.groups + path.weight * path.groups
  end
  return mean --[[@as cqa.Path]]
end

---The loop's row in the `loops` table of `cqa`.
---@return table
function Estimate:record()
  local record = bina.describe(self.loop, self.analyst:record(self.main, self))
  record.threads = record.threads and by_threads(self:mean_path())
  record.cycles, record.levels, record.worst_levels = self.levels.L1, self.levels, self:worst_levels()
  record.elements, record.path_count = self.traffic.elements, math.tointeger(self.path_count) or self.path_count
  record.lower_bound = record.lower_bound or not self.loop.innermost
  record.paths = #self.paths > 1 and path_records(self.paths) or nil
  return record
end

local analysis = { rounded = rounded }

---Whether a loop is one to estimate: an innermost one, or on Knights Corner one that holds only the small loops into
---which gathers and scatters turn.
---@param loop bina.Loop
---@return boolean
function analysis.covers(loop)
  if loop.innermost or loop.binary.isa ~= "knc" then
    return loop.innermost
  end
  for child in loop:children() do
    if child.instruction_count > 4 or child:count({ class = { "gather", "scatter" } }) == 0 then
      return false
    end
  end
  return true
end

---@param model cqa.Model
---@return cqa.Analyst
function analysis.new(model)
  local self =
    { model = model, engine = native.engine(model), levels = levels.of(model.settings), known = {}, odds = {} }
  return setmetatable(self, Analyst)
end

return analysis
