local compare = require("mica.compare")
local native = require("mica.native")
local original = require("mica.original")
local settings_of = require("mica.settings").of
local streams = require("common.streams")
local text = require("mica.text")
local traits = require("mica.traits")

--- One thread's counts over one interval. Each list has MICA's columns for that analysis.
---@class mica.Row
---@field thread integer
---@field pid integer
---@field instructions integer with each turn of a rep
---@field once integer with a rep as one
---@field unmatched integer
---@field [string] integer[]

--- What mica.run.json holds.
---@class mica.Stored
---@field settings mica.Settings
---@field outcome bina.Outcome
---@field rows mica.Row[] thread after thread
---@field memfootprint integer[] of the whole run
---@field unmatched string[] categories

---@param ctx bina.Context
---@param part bina.Part
---@return integer status
local function record(ctx, part)
  local settings = settings_of(ctx.options)
  local analysis <close> = native.new(settings)
  local counted = settings.from_counters
  local outcome, stored = streams.run(
    ctx,
    part,
    { analyses = { analysis }, addresses = true, untraced = counted, key = counted and "counts" or nil }
  )
  for position, row in ipairs(stored.rows) do
    row.position = position
  end
  table.sort(stored.rows, function(a, b)
    return a.thread ~= b.thread and a.thread < b.thread or a.thread == b.thread and a.position < b.position
  end)
  table.sort(stored.unmatched)
  stored.settings, stored.outcome = settings, outcome
  part:store("mica.run", stored)
  if settings.original then
    original.write(part.path, stored)
    bina.warn("MICA's files are in " .. part.path)
  end
  return outcome.status
end

---@param ctx bina.Context
---@param stored mica.Stored
---@param rank integer?
local function emit_rows(ctx, stored, rank)
  local threads, numbers = {}, {}
  for _, row in ipairs(stored.rows) do
    threads[row.thread] = threads[row.thread] or { pid = row.pid }
    streams.add(threads[row.thread], row, original.SUMMED)
    numbers[row.thread] = (numbers[row.thread] or -1) + 1
    if stored.settings.interval then
      ctx:emit(
        "intervals",
        traits.fill({ interval = numbers[row.thread], thread = row.thread, rank = rank }, row, stored.settings)
      )
    end
  end
  for _, number in ipairs(stored.settings.from_counters and {} or bina.keys(threads)) do
    local made =
      traits.fill({ thread = number, pid = threads[number].pid, rank = rank }, threads[number], stored.settings)
    if stored.settings.interval then -- the intervals' footprints overlap
      made.data_blocks, made.data_pages, made.code_blocks, made.code_pages = nil, nil, nil, nil
    end
    ctx:emit("threads", made)
  end
end

---@param ctx bina.Context
local function run_one(ctx)
  local total, footprint, outcomes, settings = {}, {}, {}, nil
  for i, part in ipairs(ctx.parts) do
    local stored =
      bina.check(part:load("mica.run"), part.path .. " holds no whole result of mica; run the program again")
    local same = not settings or bina.json.encode(settings) == bina.json.encode(stored.settings)
    bina.check(same, part.path .. " was measured with other options, so the runs cannot be added up")
    settings, outcomes[i] = stored.settings, stored.outcome
    for _, row in ipairs(stored.rows) do
      streams.add(total, row, original.SUMMED)
      ctx:add_work(part.rank, row.instructions, "all traced instructions")
    end
    streams.add(footprint, stored, { "memfootprint" })
    emit_rows(ctx, stored, #ctx.parts > 1 and part.rank or nil)
  end
  bina.check(total.instructions, "none of the program's code was traced")
  total.memfootprint = footprint.memfootprint
  for _, trait in ipairs(traits.of(total, settings)) do
    ctx:emit("traits", trait)
  end
  ctx:set("command", table.concat(ctx.parts[1].command or {}, " "))
  ctx:set("instructions", total.instructions)
  ctx:set("instructions_once", total.once)
  ctx:set("aliases", settings.aliases_apart and "apart" or "merged")
  ctx:set("interval", settings.interval or bina.null)
  streams.set_coverage(ctx, outcomes)
end

---@param ctx bina.Context
local function run_several(ctx)
  local programs = {}
  for i, folder in ipairs(ctx.operands) do
    local found = ctx:call("mica", { operands = { folder } })
    programs[i] =
      { traits = found.traits, record = { name = folder, command = found.command, instructions = found.instructions } }
    for _, trait in ipairs(found.traits) do
      programs[i].record[trait.name] = trait.value
    end
  end
  for _, axis in ipairs(compare(programs)) do
    ctx:emit("components", axis)
  end
  for _, program in ipairs(programs) do
    ctx:emit("programs", program.record)
  end
end

---@type bina.Plugin
return {
  summary = "traits of a run that no processor affects: ILP, mix, branches, registers, strides, footprint, reuse",
  examples = {
    "bina -m mica -- ls",
    "bina -m mica --conf mica.conf -- ./app 100",
    "bina -m mica --table programs --format csv gzip.out xz.out bzip2.out",
  },
  operands = math.maxinteger,
  options = {
    analyses = { default = "all", help = "some of ilp, mix, ppm, reg, stride, footprint and reuse, with commas" },
    interval = { default = 0, help = "also give a row for every so many instructions" },
    windows = { default = "32,64,128,256", help = "up to four instruction windows for ILP" },
    groups = { value = "FILE", help = "the groups of the mix, in the format of MICA's itypes spec" },
    aliases = { default = "merged", choices = { "merged", "apart" }, help = "whether eax and rax are one register" },
    conf = { value = "FILE", help = "take all of this from a mica.conf, and write MICA's *_pin.out files" },
  },
  tables = text.tables,
  record = record,
  run = function(ctx)
    return (#ctx.operands > 1 and run_several or run_one)(ctx)
  end,
  text = text.show,
}
