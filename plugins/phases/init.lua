local agreement_of = require("phases.agreement")
local clustering = require("phases.clustering")
local components = require("common.components")
local results = require("bina.results")
local simpoint = require("phases.simpoint")
local store = require("phases.store")
local streams = require("common.streams")
local text = require("phases.text")

local NAMED, LEAST_SHARE = 4, 0.02 -- loops and arrays that describe a phase

--- Of every run that the operands name, one after another.
---@param ctx bina.Context
---@return phases.Interval[]
---@return bina.Outcome[]
local function load(ctx)
  local all, outcomes = {}, {}
  for run = 1, math.max(#ctx.operands, 1) do
    local operand = ctx.operands[run]
    local is_file = operand and bina.sys.type(operand) ~= "folder"
    local found = is_file and simpoint.read_vectors(operand, ctx.options.no_projection) or {}
    for _, part in
      ipairs(is_file and {} or run == 1 and ctx.parts or results.parts(operand, "phases", ctx.options.merge))
    do
      local stored = store.load(part)
      table.move(stored.intervals, 1, #stored.intervals, #found + 1, found)
      outcomes[#outcomes + 1] = stored.outcome
      for _, interval in ipairs(stored.intervals) do
        ctx:add_work(part.rank, interval.instructions, "all traced instructions")
      end
    end
    if is_file and #ctx.operands > 1 then
      bina.misuse("%s: a .bb file numbers its blocks its own way, and cannot share a projection", operand)
    end
    for _, interval in ipairs(found) do
      interval.run, all[#all + 1] = run, interval
    end
  end
  bina.check(#all > 0, "none of the program's code was traced")
  return all, outcomes
end

---@param intervals phases.Interval[]
---@param kind "bbv"|"mv"
---@return number[][]? nil unless all have one
local function vectors_of(intervals, kind)
  local vectors = {}
  for i, interval in ipairs(intervals) do
    if not interval[kind] then
      return nil
    end
    vectors[i] = interval[kind]
  end
  return vectors
end

---@param members phases.Interval[]
---@param key "code"|"data"
---@param total_key "instructions"|"accesses"
---@return { name: string, share: number }[]
local function heaviest(members, key, total_key)
  local counts, total, list = {}, 0, {}
  for _, interval in ipairs(members) do
    streams.add(counts, interval[key] or {}, bina.keys(interval[key] or {}))
    total = total + (interval[total_key] or 0)
  end
  for name, count in pairs(counts) do
    list[#list + 1] = count >= LEAST_SHARE * total and { name = name, share = count / total } or nil
  end
  table.sort(list, function(a, b)
    return a.share > b.share or a.share == b.share and a.name < b.name
  end)
  return table.move(list, 1, NAMED, 1, {})
end

---@param ctx bina.Context
---@param intervals phases.Interval[]
---@param found phases.Clustering
---@param label integer
---@return table
local function describe(ctx, intervals, found, label)
  local members, bytes, in_runs = {}, 0, {}
  for run = 1, #ctx.operands do
    in_runs[run] = 0
  end
  for i, interval in ipairs(intervals) do
    if found.labels[i] == label then
      members[#members + 1], bytes, in_runs[interval.run] =
        interval, bytes + (interval.working_set or 0), in_runs[interval.run] + 1
    end
  end
  return {
    label = label,
    intervals = #members,
    weight = #members / #intervals,
    point = found.points[label + 1],
    loops = heaviest(members, "code", "instructions"),
    arrays = heaviest(members, "data", "accesses"),
    working_set = members[1].working_set and bytes // #members,
    runs = #in_runs > 1 and in_runs or nil,
  }
end

---@param ctx bina.Context
---@param intervals phases.Interval[]
---@param kind "bbv"|"mv"
---@return table?
local function analyse(ctx, intervals, kind)
  local vectors, options, found, weights = vectors_of(intervals, kind), ctx.options, nil, nil
  if not vectors then
    return nil
  elseif
    not math.tointeger(options.max_k)
    or options.max_k < 1
    or not math.tointeger(options.clusters)
    or options.clusters < 0
  then
    bina.misuse("--max-k and --clusters take a whole number from 1")
  elseif kind == "bbv" and options.simpoints then
    found, weights = simpoint.read_choice(vectors, options.simpoints, options.weights)
  end
  found = found or clustering.choose(vectors, options.max_k, options.clusters > 0 and options.clusters or nil)
  local made = { k = found.k, labels = found.labels, points = found.points, bic = found.bic, weights = {}, phases = {} }
  made.coordinates, made.explained = components(vectors, 3)
  for at = 1, found.k do
    made.phases[at] = describe(ctx, intervals, found, at - 1)
    made.phases[at].weight = weights and weights[at] or made.phases[at].weight
    made.weights[at] = made.phases[at].weight
  end
  return made
end

--- How far each run's mean vector lies from the first run's, as a share of their length: 0 is the same, 1.4 unrelated.
---@param ctx bina.Context
---@param intervals phases.Interval[]
local function emit_runs(ctx, intervals)
  local runs, records = {}, {}
  for i, interval in ipairs(intervals) do
    runs[i] = interval.run
  end
  for _, kind in ipairs({ "bbv", "mv" }) do
    local vectors = vectors_of(intervals, kind)
    local means = vectors and clustering.of_labels(vectors, runs) or { centres = {} }
    for run, centre in ipairs(means.centres) do
      local length = (clustering.distance(centre) + clustering.distance(means.centres[1])) / 2
      records[run] = records[run] or { name = ctx.operands[run], intervals = means.sizes[run] }
      records[run][kind .. "_distance"] = length > 0 and clustering.distance(centre, means.centres[1]) / length or 0
    end
  end
  for _, record in ipairs(records) do
    ctx:emit("runs", record)
  end
end

---@param ctx bina.Context
local function run(ctx)
  local intervals, outcomes = load(ctx)
  local kinds = { bbv = analyse(ctx, intervals, "bbv"), mv = analyse(ctx, intervals, "mv") }
  for i, interval in ipairs(intervals) do
    local record =
      { interval = i - 1, thread = interval.thread, start = interval.start, instructions = interval.instructions }
    record.run, record.working_set = #ctx.operands > 1 and ctx.operands[interval.run] or nil, interval.working_set
    for name, kind in pairs(kinds) do
      record[name] = kind.labels[i]
      record[name .. "_x"], record[name .. "_y"], record[name .. "_z"] = table.unpack(kind.coordinates[i])
    end
    ctx:emit("intervals", record)
  end
  if kinds.mv then
    local measures = agreement_of(kinds.bbv.labels, kinds.mv.labels)
    ctx:set("mv", kinds.mv)
    ctx:set("agreement", measures.rand)
    ctx:set("comparison", measures)
  end
  ctx:set("bbv", kinds.bbv)
  ctx:set("interval", intervals[1].instructions)
  local _ = #ctx.operands > 1 and emit_runs(ctx, intervals)
  local _ = #outcomes > 0 and streams.set_coverage(ctx, outcomes)
  for suffix, content in
    pairs(ctx.command and #ctx.parts == 1 and simpoint.spell(kinds.bbv.points, kinds.bbv.weights) or {})
  do
    bina.sys.write(ctx.parts[1]:file("phases." .. suffix), content)
  end
end

local formats = {}
for _, name in ipairs({ "simpoints", "weights" }) do
  formats[name] = function(ctx)
    local found = assert(analyse(ctx, (load(ctx)), "bbv"))
    ctx:write(simpoint.spell(found.points, found.weights)[name])
  end
end

---@type bina.Plugin
return {
  summary = "the phases of a run, by the code that it executes and by the memory that it touches",
  examples = {
    "bina -m phases -- ./app 100",
    "bina -m phases before.out after.out",
    "bina -m phases --format simpoints app.bb",
  },
  operands = math.maxinteger,
  options = {
    vectors = { default = "both", choices = { "both", "bbv" }, help = "Basic Block Vectors alone are much faster" },
    interval = { default = 0, help = "instructions in an interval; by default, what gives 64 to 127 of them" },
    grain = { default = 64, help = "bytes in a location of a Memory Vector" },
    max_k = { default = 10, help = "the most phases to look for" },
    clusters = { default = 0, help = "exactly so many phases" },
    no_projection = { help = "cluster the vectors of a small .bb file as they are" },
    simpoints = { value = "FILE", help = "take the phases by code from a .simpoints file" },
    weights = { value = "FILE", help = "and their weights from a .weights file" },
  },
  tables = text.tables,
  formats = formats,
  record = store.record,
  run = run,
  text = text.show,
}
