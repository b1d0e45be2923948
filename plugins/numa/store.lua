-- A run's counts in its part: numa.run.json names the data, and numa.cells holds their packed cells in that order.
local name_data = require("common.data_names")
local native = require("numa.native")
local streams = require("common.streams")
local tabarnac = require("numa.tabarnac")
local topology = require("common.topology")

local store = {}

local CELL = "<i8i8i8i8i8i8i8i8i8" -- as push_cells in native.c writes them
local LEAST_SHARE = 1e-4 -- of all accesses, for data to be listed

--- What one thread did to one page of one data.
---@class numa.Cell
---@field position integer of the page in the data
---@field number integer of the page in memory
---@field process integer
---@field thread integer
---@field reads integer
---@field writes integer
---@field first integer the thread that touched the page first
---@field object integer where it did so
---@field address integer

--- Iterates over packed cells. It fills the same table each time.
---@param packed string
---@return fun(): numa.Cell?
function store.cells(packed)
  local at, c = 1, {}
  return function()
    if at + CELL:packsize() - 1 <= #packed then
      c.position, c.number, c.process, c.thread, c.reads, c.writes, c.first, c.object, c.address, at =
        CELL:unpack(packed, at)
      return c
    end
  end
end

---@param part bina.Part
---@param outcome bina.Outcome
---@param found common.Data[]
---@param description string?
local function keep(part, outcome, found, description)
  local open, total, listed, packed, totals = streams.opener(part, outcome, true), 0, {}, {}, {}
  for _, data in ipairs(found) do
    data.accesses = 0
    for cell in store.cells(data.cells) do
      data.accesses = data.accesses + cell.reads + cell.writes
      totals[cell.thread + 1] = (totals[cell.thread + 1] or 0) + cell.reads + cell.writes
    end
    total = total + data.accesses
  end
  local threads = {}
  for i, thread in ipairs(outcome.threads) do
    threads[i] = { number = thread.number, pid = thread.pid, accesses = totals[thread.number + 1] or 0 }
  end
  for _, data in ipairs(found) do
    if data.kind ~= "other" and data.accesses >= LEAST_SHARE * total then
      name_data(data, open)
      listed[#listed + 1], packed[#packed + 1] = data, data.cells
    end
  end
  tabarnac.write(part, found, #threads, store.cells)
  for _, data in ipairs(listed) do
    for cell in store.cells(data.cells) do
      open(cell.object)
    end
    data.cells = #data.cells --[[@as any]] -- stored as its size: the bytes go to numa.cells
  end
  bina.sys.write(part:file("numa.cells"), table.concat(packed))
  local machine = topology.read(description)
  part:store(
    "numa.run",
    { outcome = outcome, data = listed, threads = threads, unlisted = #found - #listed, topology = machine }
  )
end

--- The analysis, and the function that stores its results.
---@param options table
---@return common.Analysis
---@return fun(part: bina.Part, outcome: bina.Outcome, results: any)
function store.begin(options)
  topology.read(options.topology) -- a bad one is refused before the program runs
  return native.new(), function(part, outcome, results)
    keep(part, outcome, results, options.topology)
  end
end

---@param ctx bina.Context
---@param part bina.Part
---@return integer status
function store.record(ctx, part)
  local analysis <close>, finish = store.begin(ctx.options)
  local outcome, results = streams.run(
    ctx,
    part,
    { analyses = { analysis }, addresses = true, follows_data = true, skips_stack = true, skips_empty = true }
  )
  finish(part, outcome, results)
  return outcome.status
end

---@class numa.Stored
---@field outcome bina.Outcome
---@field data common.Data[] with `cells`
---@field threads { number: integer, pid: integer, accesses: integer }[]
---@field unlisted integer
---@field topology common.Topology

---@param part bina.Part
---@return numa.Stored
function store.load(part)
  local stored, packed, at = part:load("numa.run"), bina.sys.read(part:file("numa.cells")), 1
  bina.check(stored and packed, part.path .. " holds no whole result of numa; run the program again")
  for _, data in ipairs(stored.data) do
    data.cells, at = assert(packed):sub(at, at + data.cells - 1), at + data.cells
  end
  return stored
end

return store
