-- How the threads use one data: by page and by thread, and how much of that is remote under each placement.
local store = require("numa.store")

local usage = {}

local ACTIVE = 0.02 -- a thread with this share of the busiest one's accesses is at work
local FILL = 1024 -- writes to a page that count as filling it for the first time

---@class numa.Page
---@field position integer
---@field first_touch integer
---@field accesses integer[] by thread, from 1
---@field steady table<integer, integer> the same without the first fill; only the threads that have any

---@class numa.User
---@field reads integer
---@field writes integer
---@field steady integer
---@field first_touched integer
---@field pages integer
---@field overall integer its accesses to all data

---@class numa.Usage
---@field reads integer
---@field writes integer
---@field pages numa.Page[]
---@field threads numa.User[]
---@field users integer[] positions in `threads` of those that use it in earnest
---@field first_places table<string, { object: integer, address: integer, pages: integer }>

---@param used numa.Usage
---@param cell numa.Cell
---@return numa.Page
local function add_page(used, cell)
  local page, key =
    { position = cell.position, first_touch = cell.first, accesses = {}, steady = {} },
    cell.object .. ":" .. cell.address
  for thread = 1, #used.threads do
    page.accesses[thread] = 0
  end
  local place = used.first_places[key] or { object = cell.object, address = cell.address, pages = 0 }
  place.pages, used.first_places[key] = place.pages + 1, place
  used.threads[cell.first + 1].first_touched = used.threads[cell.first + 1].first_touched + 1
  used.pages[#used.pages + 1] = page
  return page
end

--- The positions of the values that are not small beside the largest.
---@param values integer[]
---@return integer[]
local function active(values)
  local most, found = 0, {}
  for _, value in ipairs(values) do
    most = math.max(most, value)
  end
  for position, value in ipairs(values) do
    found[#found + 1] = value > 0 and value >= ACTIVE * most and position or nil
  end
  return found
end

---@param data common.Data
---@param threads { accesses: integer }[]
---@return numa.Usage
function usage.of(data, threads)
  local used, page = { reads = 0, writes = 0, pages = {}, threads = {}, first_places = {} }, nil
  for i, thread in ipairs(threads) do
    used.threads[i] = { reads = 0, writes = 0, steady = 0, first_touched = 0, pages = 0, overall = thread.accesses }
  end
  for cell in store.cells(data.cells) do
    page = page and page.position == cell.position and page or add_page(used, cell)
    local at, thread = cell.thread + 1, used.threads[cell.thread + 1]
    local steady = cell.reads + cell.writes - (cell.thread == cell.first and math.min(cell.writes, FILL) or 0)
    thread.pages = thread.pages + (steady > 0 and not page.steady[at] and 1 or 0)
    thread.reads, thread.writes, thread.steady =
      thread.reads + cell.reads, thread.writes + cell.writes, thread.steady + steady
    used.reads, used.writes = used.reads + cell.reads, used.writes + cell.writes
    page.accesses[at] = page.accesses[at] + cell.reads + cell.writes
    page.steady[at] = steady > 0 and (page.steady[at] or 0) + steady or page.steady[at]
  end
  local steady = {}
  for position, thread in ipairs(used.threads) do
    steady[position] = thread.steady
  end
  used.users = active(steady)
  return used
end

--- Each thread's node, from 0. The threads at work are spread evenly in their order, or packed from the first core on.
---@param threads { accesses: integer }[]
---@param machine common.Topology
---@param binding "spread"|"close"
---@return integer[]
function usage.nodes_of(threads, machine, binding)
  local nodes, accesses = {}, {}
  for position, thread in ipairs(threads) do
    nodes[position], accesses[position] = 0, thread.accesses
  end
  local workers = active(accesses)
  for rank, position in ipairs(workers) do
    local core = binding == "close" and (rank - 1) % #machine.cores or (rank - 1) * #machine.cores // #workers
    nodes[position] = machine.cores[core + 1].node
  end
  return nodes
end

--- The share of accesses that cross nodes: as first touch places the pages, with each on its busiest node, and
--- interleaved.
---@param used numa.Usage
---@param nodes integer[]
---@param node_count integer
---@return { now: number, best: number, interleaved: number }
function usage.remote_shares(used, nodes, node_count)
  local here, best, total = 0, 0, math.max(used.reads + used.writes, 1)
  for _, page in ipairs(node_count > 1 and used.pages or {}) do
    local by_node, most = {}, 0
    for thread, count in ipairs(page.accesses) do
      by_node[nodes[thread]] = (by_node[nodes[thread]] or 0) + count
      most = math.max(most, by_node[nodes[thread]])
    end
    here, best = here + by_node[nodes[page.first_touch + 1]], best + most
  end
  if node_count == 1 then
    return { now = 0, best = 0, interleaved = 0 }
  end
  return { now = 1 - here / total, best = 1 - best / total, interleaved = 1 - 1 / node_count }
end

return usage
