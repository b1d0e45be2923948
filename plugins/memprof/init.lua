local Profile = require("memprof.profile")
local patterns = require("memprof.patterns")
local store = require("memprof.store")
local streams = require("common.streams")
local text = require("memprof.text")
local threads = require("memprof.threads")
local topology = require("common.topology")

local LINE = 64
local STEADY, LEAST_VALUES = 0.9, 1000 -- a value that comes this often, in so many, hardly varies

---@param profile memprof.Profile
---@param counts memprof.Counts
---@return table
local function record_of(profile, counts)
  local misses = counts.misses
  local record =
    { loads = counts.loads, stores = counts.stores, accesses = counts.accesses, share = profile:share(counts) }
  record.l1_misses, record.l2_misses, record.l3_misses = misses[1], misses[2], misses[3]
  record.l1_miss_rate = misses[1] / math.max(counts.accesses, 1)
  record.hits = {
    L1 = math.max(counts.accesses - misses[1], 0),
    L2 = misses[1] - misses[2],
    L3 = misses[2] - misses[3],
    RAM = misses[3],
  }
  return record
end

--- Sampled distances cover L1's misses only, so its hits go in below its size, and the rest into powers of two.
---@param profile memprof.Profile
---@param distances table<integer, integer>
---@param counts memprof.Counts
---@return table[] histogram
---@return integer cold
local function reuse_of(profile, distances, counts)
  local bins, list, near = distances, {}, profile.first.caches[1].size // LINE
  if not profile.first.exact_reuse then
    bins = { [0] = counts.accesses - math.min(counts.misses[1], counts.accesses) }
    for distance, count in pairs(distances) do
      local bin = distance < 0 and distance or distance < near and 0 or 1 << math.floor(math.log(distance, 2))
      bins[bin] = (bins[bin] or 0) + count
    end
  end
  for _, distance in ipairs(bina.keys(bins)) do
    local bytes = (profile.first.exact_reuse or distance > 0) and (distance + 1) * LINE or near * LINE // 2
    list[#list + 1] = distance >= 0 and { distance = distance, bytes = bytes, accesses = bins[distance] } or nil
  end
  return list, bins[-1] or 0
end

---@param ctx bina.Context
---@param profile memprof.Profile
---@param code memprof.Code
local function emit_code(ctx, profile, code)
  local record, handle = record_of(profile, code), code.handle
  for key in ("lines pages bytes_loaded bytes_stored library_loads library_stores"):gmatch("%S+") do
    record[key] = code[key]
  end
  record.conflict_misses, record.footprint = code.conflicts, code.lines * LINE
  if next(code.distances) then
    record.reuse, record.cold = reuse_of(profile, code.distances, code)
  end
  if not code.parent then
    return ctx:emit("functions", streams.describe(ctx, handle, record))
  end
  ---@cast handle bina.Loop
  local names, heaviest = {}, nil
  for _, access in ipairs(code.own) do
    names[access.named and access.named.name or "(other)"] = true
    heaviest = (not heaviest or access.misses[1] > heaviest.misses[1]) and access or heaviest
  end
  record.data, record.pattern, record.innermost =
    bina.keys(names), heaviest and patterns.spell(heaviest), handle.innermost
  record.own_misses = code.misses[1]
  for inner in handle:children() do
    record.own_misses = record.own_misses - (profile.known[inner] or { misses = { 0 } }).misses[1]
  end
  if #code.own > 1 and handle.innermost then
    record.overlap = patterns.overlaps(code)
  end
  ctx:emit("loops", streams.describe(ctx, handle, record))
end

--- Of the copies that a compiler makes of one source loop, the heaviest speaks for all.
---@param ctx bina.Context
---@param profile memprof.Profile
local function emit_loop_findings(ctx, profile)
  local list, by_line = {}, {}
  for _, code in ipairs(profile.code) do
    local loop = code.handle
    local is_judged = code.parent
      and ctx:selects(loop)
      and (ctx.selection:narrows() or not (streams.is_system_library(loop.binary) or bina.source.is_library(loop.file)))
    local finding = is_judged and patterns.finding(code, profile)
    if finding then
      finding.at, finding.object, finding.share = loop, loop.binary.path, profile:miss_share(code)
      local key = ("%s %s %s"):format(finding.id, loop.source or loop.id, finding.data)
      local position = by_line[key] or #list + 1
      by_line[key], list[position] =
        position, list[position] and list[position].share > finding.share and list[position] or finding
    end
  end
  for _, finding in ipairs(list) do
    ctx:finding(finding)
  end
end

---@param insn bina.Instruction
---@param record table
---@return table
local function at_instruction(insn, record)
  local has_source = not streams.is_system_library(insn.binary)
  record.address, record.object, record["function"], record.loop = insn, insn.binary.path, insn.func, insn.loop
  record.text, record.file, record.line = insn.text, has_source and insn.file or nil, has_source and insn.line or nil
  return record
end

---@param ctx bina.Context
---@param profile memprof.Profile
local function emit_instructions(ctx, profile)
  for _, access in ipairs(profile.instructions) do
    local record = record_of(profile, access)
    record.size, record.data, record.stride =
      access.size, access.named and access.named.name, patterns.stride_of(access)
    record.strides, record.other_strides, record.pattern = access.strides, access.other_strides, access.pattern
    record.irregular, record.shape = access.irregular, patterns.spell(access)
    local _ = ctx:selects(access.insn) and ctx:emit("instructions", at_instruction(access.insn, record))
  end
  for _, call in ipairs(profile.calls) do
    local record = { loads = call.loads, stores = call.stores, accesses = call.accesses }
    for each in call.insn.func:calls() do
      record.callee = each.instruction == call.insn and each.name or record.callee
    end
    local _ = ctx:selects(call.insn) and ctx:emit("calls", at_instruction(call.insn, record))
  end
  for _, value in ipairs(profile.values) do
    if value.count >= LEAST_VALUES and value.hits >= STEADY * value.count and ctx:selects(value.insn) then
      local float = value.register:find("^zmm") and ({ [4] = "<f", [8] = "<d" })[value.size]
      local record = { register = value.register, count = value.count, share = value.hits / value.count }
      record.value = (float or ("<i" .. value.size)):unpack(("<i8"):pack(value.bits))
      record.role = value.insn.class == "call" and "argument" or value.insn.class == "div" and "divisor" or "operand"
      ctx:emit("values", at_instruction(value.insn, record))
    end
  end
end

---@param ctx bina.Context
---@param profile memprof.Profile
local function emit_data(ctx, profile)
  for _, data in ipairs(profile.data) do
    local record = record_of(profile, data --[[@as memprof.Counts]])
    for key in ("name kind size blocks bytes lines file line function"):gmatch("%S+") do
      record[key] = data[key]
    end
    record.footprint, record.lifetime = data.lines * LINE, { from = data.born / 1000, to = data.died / 1000 }
    ctx:emit("data", record)
  end
end

---@param ctx bina.Context
---@param profile memprof.Profile
local function emit_threads(ctx, profile)
  local machine = ctx.options.topology and topology.read(ctx.options.topology) or profile.first.topology
  for _, thread in ipairs(profile.threads) do
    local record = record_of(profile, thread)
    record.number, record.rank, record.instructions = thread.number, thread.rank, thread.instructions
    record.lines, record.footprint = thread.lines, thread.lines * LINE
    ctx:emit("threads", record)
  end
  for _, each in ipairs(profile.traffic) do
    local from, to = profile.threads[each.from], profile.threads[each.to]
    ctx:emit(
      "traffic",
      { from = from.number, to = to.number, rank = from.rank, lines = each.lines, transfers = each.transfers }
    )
  end
  local findings, matrix = {}, threads.matrix(profile)
  for _, shared in ipairs(threads.shared(profile)) do
    ctx:emit("shared", threads.record_of(shared))
    findings[#findings + 1] = ctx:selects(shared.worst.writer.insn) and threads.false_sharing(shared) or nil
  end
  if matrix and #ctx.parts == 1 then
    local placement, finding = threads.affinity(profile, matrix, machine)
    ctx:set("placement", placement)
    findings[#findings + 1] = finding
  end
  local estimate, finding = threads.cores(profile, machine)
  findings[#findings + 1] = finding
  ctx:set("matrix", matrix)
  ctx:set("cores", estimate)
  for _, each in ipairs(findings) do
    each.share = 1 -- a line that changes hands costs more than any miss
    ctx:finding(each)
  end
end

---@param ctx bina.Context
local function run(ctx)
  local profile = Profile.load(ctx)
  for _, code in ipairs(profile.code) do
    local _ = ctx:selects(code.handle) and emit_code(ctx, profile, code)
  end
  emit_loop_findings(ctx, profile)
  emit_instructions(ctx, profile)
  emit_data(ctx, profile)
  emit_threads(ctx, profile)
  local reuse, cold = reuse_of(profile, profile.distances, profile.total)
  ctx:set("total", record_of(profile, profile.total))
  ctx:set("caches", profile.first.caches)
  ctx:set("reuse", reuse)
  ctx:set("cold", cold)
  ctx:set("reuse_method", profile.first.exact_reuse and "exact" or "sampled")
  streams.set_coverage(ctx, profile.outcomes)
end

---@type bina.Plugin
return {
  summary = "what each loop, array and thread does to the caches: strides, misses, reuse and sharing",
  examples = {
    "bina -m memprof -- ./app 100",
    "bina -m memprof --caches 48K:12,2M:16 --reuse exact -f smooth -- ./app 1",
    "bina -m memprof -v -l smooth.2 bina.out",
  },
  options = {
    caches = {
      value = "LIST",
      help = "SIZE:WAYS of each level to simulate, as in 48K:12,1M:16,32M:16; by default the machine's",
    },
    topology = topology.option,
    reuse = {
      default = "sampled",
      choices = { "sampled", "exact" },
      help = "exact distances take some times longer; with -f they are those among the selected functions",
    },
    values = { help = "also find the divisors, operands and call arguments in loops that hardly vary" },
    bank_bytes = { default = 0, help = "the width of a bank of L1, on a processor that has banks: 4 on Sandy Bridge" },
  },
  tables = text.tables,
  findings = text.explanations,
  record = store.record,
  run = run,
  text = text.show,
}
