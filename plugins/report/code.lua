-- Joins the chosen functions and their loops with what each module says of them.
local choose = require("report.choice")
local gather = require("report.gather")
local listing = require("report.listing")

local code = {}

--- A module's table by a key made of some fields.
---@param records table?
---@param name string
---@param ... string
---@return table<string, table>
local function keyed(records, name, ...)
  local rows, fields = {}, { ... }
  for _, row in ipairs(records and records[name] or {}) do
    rows[(row[fields[1]] or "") .. (row[fields[2]] or "")] = row
  end
  return rows
end

--- The ceilings of a roofline, in FLOP and bytes for each cycle.
---@param ctx bina.Context
---@param binary bina.Binary
---@return table
local function roofs_of(ctx, binary)
  local model = require("cqa.uarch").of(ctx, binary.isa)
  local peak, settings = require("cqa.detail").peak_flop, model.settings
  return {
    flop = { single = peak(model, 4), double = peak(model, 8) },
    bytes = { L2 = settings["l2-read"], L3 = settings["l3-read"], RAM = settings["ram-read"] },
  }
end

--- Has cqa model the loops of the chosen functions, one binary at a time.
---@param ctx bina.Context
---@param index table
---@param functions bina.Function[]
---@return table<string, table> estimates by loop id
local function model_loops(ctx, index, functions)
  local sets, order, estimates = {}, {}, {}
  for _, fn in ipairs(functions) do
    local binary = fn.binary
    order[#order + 1], sets[binary] = not sets[binary] and binary or nil, sets[binary] or {}
    sets[binary][fn] = true
  end
  index.findings = {}
  for _, binary in ipairs(order) do
    local records =
      gather.try(ctx, index, "cqa", { binary = binary, functions = sets[binary], options = { verbose = true } })
    for _, loop in ipairs(records and records.loops or {}) do
      estimates[loop.id] = loop
    end
    for _, finding in ipairs(records and records.findings or {}) do
      finding.object = binary.path
      table.insert(index.findings, finding)
    end
    if records and not index.model then
      index.model, index.roofs = records.model, roofs_of(ctx, binary)
    end
  end
  return estimates
end

---@param loop bina.Loop
---@param known table<string, table<string, table>>
---@return table
local function loop_row(loop, known)
  local id = loop.id
  local time, counts, estimate = known.sampled_loops[id] or {}, known.counted_loops[id] or {}, known.estimates[id] or {}
  local row = { shown = bina.text.name(id), innermost = loop.innermost, instructions = loop.instruction_count }
  row.share, row.inside, row.category = time.charged, time.share_with_callees, time.category
  local diagnosis = known.diagnosed_loops[id] or {}
  row.entries, row.iterations = counts.entries or diagnosis.entries, counts.iterations or diagnosis.iterations
  row.work, row.measured = counts.share, diagnosis.cycles
  row.role = loop.source_loop and #loop.source_loop.loops > 1 and loop.role or nil
  for _, key in ipairs({ "cycles", "bound", "vector_bits", "gain", "finding", "verdict", "flop", "intensity" }) do
    row[key] = estimate[key]
  end
  bina.describe(loop, row)
  row.file, row.line = loop.file, loop.line
  return row
end

--- The edges of the call graph among the chosen functions: the static ones, and those that a run saw.
---@param index table
---@param functions bina.Function[]
---@return table[]
local function calls_among(index, functions)
  local numbers, by_name, edges, by_ends = {}, {}, {}, {}
  local function edge(from, to)
    local key = from and to and from << 32 | to
    if key and not by_ends[key] then
      by_ends[key] = { from = from, to = to }
      table.insert(edges, by_ends[key])
    end
    return key and by_ends[key] or {}
  end
  for i, fn in ipairs(functions) do
    numbers[fn], by_name[fn.binary.path .. fn.name] = i - 1, i - 1
  end
  for _, fn in ipairs(index.modules.sample and {} or functions) do
    for callee in fn:callees() do
      edge(numbers[fn], numbers[callee])
    end
  end
  for module, field in pairs({ sample = "share", profile = "count" }) do
    for _, call in ipairs((index.modules[module] or {}).calls or {}) do
      local found =
        edge(by_name[call.object .. call.caller], by_name[(call.callee_object or "") .. (call.callee or "")])
      found[field] = (found[field] or 0) + call[field]
    end
  end
  table.sort(edges, function(a, b)
    return a.from < b.from or a.from == b.from and a.to < b.to
  end)
  return edges
end

---@param ctx bina.Context
---@return bina.Binary?
local function program_of(ctx)
  if not ctx.folder then
    return ctx.binary
  end
  assert(ctx.parts)
  local ok, binary = pcall(ctx.c_binary, ctx) -- the program may have been a script that started the real one
  return ok and binary or nil
end

---@param index table
---@return table<string, table<string, number>> by object, then address
local function instruction_shares(index)
  local shares = {}
  for _, row in ipairs((index.modules.sample or {}).instructions or {}) do
    shares[row.object] = shares[row.object] or {}
    shares[row.object][row.address] = (shares[row.object][row.address] or 0) + row.share_with_callees
  end
  return shares
end

--- Adds `program`, `functions`, `loops`, `calls` and cqa's `findings` to the index, and the code to the chunks.
---@param ctx bina.Context
---@param index table
---@param chunks report.Chunks
function code.add(ctx, index, chunks)
  local program, modules = program_of(ctx), index.modules
  local functions, shares, producers = choose(ctx, index, program), instruction_shares(index), {}
  local known = {
    estimates = model_loops(ctx, index, functions),
    sampled = keyed(modules.sample, "functions", "object", "address"),
    counted = keyed(modules.profile, "functions", "object", "address"),
    sampled_loops = keyed(modules.sample, "loops", "id"),
    counted_loops = keyed(modules.profile, "loops", "id"),
    diagnosed_loops = keyed(modules.diagnose, "loops", "id"),
  }
  index.functions, index.loops, index.calls = {}, {}, calls_among(index, functions)
  for i, fn in ipairs(functions) do
    local object, numbers, estimates = fn.binary.path, {}, bina.json.object({})
    for loop in fn:loops() do
      local row = loop_row(loop, known)
      row.owner, row.parent, numbers[loop], estimates[row.id] =
        i - 1, numbers[loop.parent], #index.loops, known.estimates[row.id]
      table.insert(index.loops, row)
    end
    local key = object .. bina.hex(fn.address)
    local time, counts = known.sampled[key] or {}, known.counted[key]
    local detail = listing(fn, { counts = counts, shares = shares[object] or {} }, numbers, not ctx.options.no_source)
    detail.estimates = estimates
    local row = { shown = fn.demangled, object = object, blocks = fn.block_count, place = chunks:add(detail) }
    row.share, row.inside, row.calls, row.work =
      time.charged, time.share_with_callees, counts and counts.calls, counts and counts.share
    index.functions[i] = bina.describe(fn, row)
    row.file, row.line = fn.file, fn.line
    producers[fn.binary == program and (fn.unit or {}).producer or ""] = true
  end
  producers[""] = nil
  index.program = {
    path = program and program.path or ctx.parts[1].program or ctx.folder,
    build_id = program and program.build_id,
    has_source = not program or program.has_source,
    producers = bina.keys(producers),
  }
end

return code
