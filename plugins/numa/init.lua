local store = require("numa.store")
local streams = require("common.streams")
local text = require("numa.text")
local topology = require("common.topology")
local usage = require("numa.usage")
local verdicts = require("numa.verdicts")

local JUDGED_SHARE = 0.002 -- data with less of the accesses draws no finding
local TWO_NODES = { nodes = 2, cores = { { node = 0 }, { node = 1 } } }

--- One part's stored run, and the machine that it is judged for.
---@class numa.View: numa.Stored
---@field part bina.Part
---@field open fun(position: integer): bina.Binary?
---@field nodes integer[] of each thread
---@field total integer accesses

--- The instruction that first touched most pages.
---@param view numa.View
---@param used numa.Usage
---@return bina.Instruction?
local function first_touch_of(view, used)
  local best
  for _, key in ipairs(bina.keys(used.first_places)) do
    best = (not best or used.first_places[key].pages > best.pages) and used.first_places[key] or best
  end
  local binary = best and view.open(best.object)
  return binary and binary:instruction_at(best.address) or nil
end

---@param ctx bina.Context
---@param view numa.View
---@param used numa.Usage
---@param remote table<string, number>
---@param after string
---@return string
local function gain_text(ctx, view, used, remote, after)
  local where = ("on %d nodes"):format(view.topology.nodes)
  if view.topology.nodes == 1 then
    remote = usage.remote_shares(used, usage.nodes_of(view.threads, TWO_NODES, ctx.options.binding), 2)
    where = "none on this one-node machine; on two nodes"
  end
  return ("%s, remote accesses go from %s to %s"):format(
    where,
    bina.text.percent(remote.now),
    bina.text.percent(remote[after] or 0)
  )
end

---@param ctx bina.Context
---@param view numa.View
---@param data common.Data
---@param used numa.Usage
---@param record table
local function emit_findings(ctx, view, data, used, record)
  local insn, ids = first_touch_of(view, used), {}
  local own = insn and not streams.is_system_library(insn.binary) and insn or nil
  record.first_touch = insn and { ["function"] = insn.func }
  if own then
    record.first_touch.file, record.first_touch.line = bina.source.own_place(own)
  end
  for i, verdict in ipairs(record.share >= JUDGED_SHARE and verdicts.on(used, data) or {}) do
    local finding = { id = verdict.id, title = verdict.title, why = verdict.why, fix = verdict.fix, data = data.name }
    finding.share, finding.allocated, finding.rank = record.share, bina.text.source(data), record.rank
    if verdict.id == "serial-first-touch" and own then
      finding.at = own.loop or own
    else
      finding.file, finding.line, finding["function"] = data.file, data.line, data["function"] or own and own.func
    end
    if verdict.after then
      finding.remote_now, finding.remote_after = record.remote.now, record.remote[verdict.after] or 0
      finding.gain_text = gain_text(ctx, view, used, record.remote, verdict.after)
    end
    ids[i] = verdict.id
    ctx:finding(finding)
  end
  record.verdict = #ids > 0 and table.concat(ids, ", ") or #used.users > 1 and "fine" or "one thread"
end

---@param ctx bina.Context
---@param view numa.View
---@param data common.Data
local function emit_data(ctx, view, data)
  local used = usage.of(data, view.threads)
  local record =
    { name = data.name, kind = data.kind, size = data.size, blocks = data.blocks, file = data.file, line = data.line }
  record.reads, record.writes, record.accesses = used.reads, used.writes, used.reads + used.writes
  record.share, record.users, record.rank =
    record.accesses / view.total, #used.users, #ctx.parts > 1 and view.part.rank or nil
  record.remote, record.groups = usage.remote_shares(used, view.nodes, view.topology.nodes), verdicts.groups(used)
  record.threads, record.unused, record.pages = {}, {}, {}
  for position, thread in ipairs(used.threads) do
    record.threads[position] = { reads = thread.reads, writes = thread.writes, first_touched = thread.first_touched }
    for _, kind in ipairs({ "read", "write" }) do
      record.unused[#record.unused + 1] = thread[kind .. "s"] == 0 and { thread = position - 1, type = kind } or nil
    end
  end
  for i, page in ipairs(data.grouped and {} or used.pages) do
    record.pages[i] = { page = page.position, first_touch = page.first_touch, accesses = page.accesses }
  end
  emit_findings(ctx, view, data, used, record)
  ctx:emit("data", record)
end

---@param view numa.View
---@return table
local function describe_topology(view)
  local machine, nodes = view.topology, {}
  for id = 0, machine.nodes - 1 do
    nodes[id + 1] = { id = id, cores = 0, threads = {} }
  end
  for _, core in ipairs(machine.cores) do
    nodes[core.node + 1].cores = nodes[core.node + 1].cores + 1
  end
  for position, node in ipairs(view.nodes) do
    table.insert(nodes[node + 1].threads, position - 1)
  end
  return { nodes = nodes, cores = #machine.cores, caches = machine.caches, this_machine = machine.this_machine }
end

---@param ctx bina.Context
local function run(ctx)
  local given, outcomes, unlisted = ctx.options.topology and topology.read(ctx.options.topology), {}, 0
  for i, part in ipairs(ctx.parts) do
    local view = store.load(part) --[[@as numa.View]]
    view.part, view.open, view.topology, view.total =
      part, streams.opener(part, view.outcome), given or view.topology, 0
    view.nodes = usage.nodes_of(view.threads, view.topology, ctx.options.binding)
    for _, thread in ipairs(view.threads) do
      view.total = view.total + thread.accesses
    end
    ctx:add_work(part.rank, view.total, "all traced accesses")
    table.sort(view.data, function(a, b)
      return a.accesses ~= b.accesses and a.accesses > b.accesses or a.accesses == b.accesses and a.id < b.id
    end)
    for _, data in ipairs(view.data) do
      emit_data(ctx, view, data)
    end
    outcomes[i], unlisted = view.outcome, unlisted + view.unlisted
    if i == 1 then
      ctx:set("topology", describe_topology(view))
      ctx:set("threads", #view.threads)
    end
  end
  ctx:set("unlisted", unlisted)
  streams.set_coverage(ctx, outcomes)
end

---@type bina.Plugin
return {
  summary = "which threads use and first touch each page of each array, and how to place it on NUMA nodes",
  examples = {
    "OMP_NUM_THREADS=8 bina -m numa -- ./app",
    "bina -m numa --topology 'pack:2 numa:2 core:16 pu:2' bina.out",
  },
  options = {
    topology = topology.option,
    binding = {
      default = "spread",
      choices = { "spread", "close" },
      help = "how threads are taken to lie on the cores, as OMP_PROC_BIND would put them",
    },
  },
  tables = text.tables,
  findings = verdicts.explanations,
  record = store.record,
  run = run,
  text = text.show,
}
