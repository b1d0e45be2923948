-- A run's memory profile in its part, as memprof.run.json.
local caches_for = require("memprof.caches")
local name_data = require("common.data_names")
local native = require("memprof.native")
local streams = require("common.streams")

local store = {}

---@class memprof.Counts
---@field loads integer
---@field stores integer
---@field accesses integer a read-modify-write is a load and a store, but one access
---@field misses integer[] in each level

--- A function or, with a `parent`, a loop. Its figures cover the loops inside it.
---@class memprof.Region: memprof.Counts, common.Place
---@field parent integer?
---@field lines integer
---@field pages integer
---@field [string] any

---@class memprof.Access: memprof.Counts, common.Place
---@field region integer
---@field size integer
---@field data integer
---@field strides { stride: integer, count: integer }[]? in a loop
---@field pattern { stride: integer, count: integer }[]? nested runs, innermost first
---@field [string] any

---@class memprof.Thread: memprof.Counts
---@field number integer
---@field instructions integer
---@field lines integer
---@field rank integer?

---@class memprof.Call: memprof.Counts, common.Place
---@field insn bina.Instruction

---@class memprof.Stored
---@field outcome bina.Outcome
---@field caches memprof.Cache[]
---@field topology common.Topology
---@field exact_reuse boolean
---@field regions memprof.Region[]
---@field instructions memprof.Access[]
---@field data common.Data[]
---@field threads memprof.Thread[]
---@field distances integer[] region, distance in lines or -1 for a first use, count; and so on
---@field sharing table[]
---@field traffic { from: integer, to: integer, lines: integer, transfers: integer }[]
---@field calls memprof.Call[]
---@field values table[]

--- With -f, the reuse distances are those among the selected functions' accesses.
---@param ctx bina.Context
---@param program string?
---@return integer[]
local function selected_addresses(ctx, program)
  local addresses = {}
  local is_elf, binary = pcall(bina.open, ctx.selection:narrows() and program or "")
  if is_elf then
    for fn in ctx:functions(binary) do
      addresses[#addresses + 1] = fn.address
    end
  end
  return addresses
end

--- The analysis, and the function that stores its results.
---@param ctx bina.Context
---@param options table
---@return common.Analysis
---@return fun(part: bina.Part, outcome: bina.Outcome, results: any)
function store.begin(ctx, options)
  local caches, machine = caches_for(options)
  local analysis = native.new({
    caches = caches,
    exact_reuse = options.reuse == "exact",
    bank_bytes = options.bank_bytes,
    values = options.values,
    selected = selected_addresses(ctx, ctx.program),
  })
  return analysis,
    function(part, outcome, results)
      local open = streams.opener(part, outcome, true)
      for _, region in ipairs(results.regions) do
        open(region.object)
      end
      for _, data in ipairs(results.data) do
        name_data(data, open)
      end
      results.outcome, results.caches, results.topology = outcome, caches, machine
      results.exact_reuse = options.reuse == "exact"
      part:store("memprof.run", results)
    end
end

---@param ctx bina.Context
---@param part bina.Part
---@param stored string? a trace to replay
---@return bina.Outcome
local function analyse(ctx, part, stored)
  local analysis <close>, finish = store.begin(ctx, ctx.options)
  local options = { analyses = { analysis }, addresses = true, follows_data = true, stored = stored }
  options.key = ctx.options.values and "values" or nil
  local outcome, results = streams.run(ctx, part, options)
  finish(part, outcome, results)
  return outcome
end

---@param ctx bina.Context
---@param part bina.Part
---@return integer status
function store.record(ctx, part)
  return analyse(ctx, part).status
end

--- A program from `instrument` leaves its trace, which is analysed anew each time: the options may differ.
---@param ctx bina.Context
---@param part bina.Part
---@return memprof.Stored
function store.load(ctx, part)
  if bina.sys.stat(part:file("memprof.control")) then
    local ok, result = pcall(analyse, ctx, part, part:file("memprof"))
    if ok and result.objects[1] then
      part.program = result.objects[1].path
      part:save()
    elseif not ok and not part:load("memprof.run") then
      error(result, 0)
    end
  end
  return (bina.check(part:load("memprof.run"), part.path .. " holds no whole memory profile; run the program again"))
end

return store
