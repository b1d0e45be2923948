local match = require("diff.match")
local results = require("bina.results")
local side = require("diff.side")
local unnamed = require("diff.unnamed")

local LEAST_SHARE = 0.01 -- of the run's time: a loop that changes by less has not changed the program

--- The folders of some runs, the newest first: for each module its newest, or with --merge all.
---@param runs bina.Run[]
---@param merge boolean?
---@return string[]
local function paths_of(runs, merge)
  local paths, has_time = {}, false
  for i = #runs, 1, -1 do
    local timed = runs[i].parts[1]:holds("sample")
    paths[#paths + 1] = (merge or not (timed and has_time)) and runs[i].path or nil
    has_time = has_time or timed
  end
  return paths
end

--- The last two runs of one folder that measured the same; with --merge, all those of its last two builds.
---@param ctx bina.Context
---@return bina.Run[] before
---@return bina.Run[] after
local function last_two(ctx)
  local runs, before, after = results.runs(ctx.folder), {}, {}
  local newest = runs[#runs] or bina.fail("%s is a folder, and holds no results of bina", ctx.folder)
  if ctx.options.merge then
    for i = #runs, 1, -1 do
      local group = runs[i].build == newest.build and after or (before[1] or runs[i]).build == runs[i].build and before
      table.insert(group or {}, 1, runs[i])
    end
  else
    local alike = newest.parts[1]:holds("sample") and results.runs(ctx.folder, "sample") or runs
    before, after = { alike[#alike - 1] or runs[#runs - 1] }, { newest }
  end
  if not before[1] then
    bina.fail(
      "%s holds one %s; run the program again, or name two things to compare",
      ctx.folder,
      ctx.options.merge and "build" or "run"
    )
  end
  return before, after
end

---@param ctx bina.Context
---@return diff.Side before
---@return diff.Side after
local function read_sides(ctx)
  local sides, merge = {}, ctx.options.merge
  if #ctx.operands == 1 and ctx.folder then
    for i, runs in ipairs({ last_two(ctx) }) do
      sides[i] = side.read(ctx, runs[#runs].path, paths_of(runs, merge))
    end
  elseif #ctx.operands ~= 2 then
    bina.misuse("name two binaries or result folders, or one folder with two runs")
  end
  for i, path in ipairs(sides[1] and {} or ctx.operands) do
    local is_folder = bina.sys.type(path) == "folder" and results.parts(path)
    sides[i] = side.read(ctx, path, is_folder and paths_of(results.newest(path), merge) or nil)
  end
  return sides[1], sides[2]
end

--- Adds how a time changed, and returns by how many seconds if that is beyond both the noise and the threshold.
---@param record table
---@param before diff.Time?
---@param after diff.Time?
---@param threshold number
---@return number
local function compare_times(record, before, after, threshold)
  before, after = before or { seconds = 0, error = 0 }, after or { seconds = 0, error = 0 }
  record.change, record.noise = after.seconds - before.seconds, 2 * math.sqrt(before.error ^ 2 + after.error ^ 2)
  return math.abs(record.change) > math.max(record.noise, threshold * before.seconds) and record.change or 0
end

---@param loop diff.Loop?
---@return table
local function figures(loop)
  return loop
      and {
        id = loop.main,
        line = loop.main.line,
        seconds = loop.time and loop.time.seconds,
        cycles = loop.cycles,
        iterations = loop.iterations,
      }
    or bina.null
end

---@param ctx bina.Context
---@param old diff.Loop?
---@param new diff.Loop?
---@param total number? the seconds of the longer run, if both sides have them
---@return table
local function compare_loops(ctx, old, new, total)
  local threshold, direction = ctx.options.threshold / 100, 0
  local record = bina.describe(assert(new or old).main, { before = figures(old), after = figures(new) })
  record.cycles_ratio = old and new and old.cycles and new.cycles and old.cycles > 0 and new.cycles / old.cycles or nil
  if total then
    direction = compare_times(record, old and old.time, new and new.time, threshold)
    record.weight, direction =
      math.abs(record.change) / total, math.abs(direction) >= LEAST_SHARE * total and direction or 0
  elseif record.cycles_ratio then
    record.weight = math.abs(math.log(math.max(record.cycles_ratio or 0, 1e-3)))
    direction = math.abs(record.cycles_ratio - 1) > threshold and record.cycles_ratio - 1 or 0
  end
  record.verdict = not old and "new"
    or not new and "gone"
    or direction > 0 and "slower"
    or direction < 0 and "faster"
    or "same"
  return record
end

--- Emits the findings that only one side has. One from a module that the other side did not run is no change.
---@param ctx bina.Context
---@param name "findings"|"fixed"
---@param own table<string, table>
---@param other table<string, table>
---@param other_side diff.Side
---@param loop diff.Loop? that they are about
local function emit_only(ctx, name, own, other, other_side, loop)
  for _, cause in ipairs(bina.keys(own)) do
    local finding = own[cause]
    if not other[cause] and (not finding.module or other_side.ran[finding.module]) then
      ctx.found["new-finding"] = ctx.found["new-finding"] or name == "findings"
      finding.seconds = loop and loop.time and loop.time.seconds
      ctx:emit(name, finding)
    end
  end
end

---@param self diff.Side
---@return table
local function describe(self)
  return {
    path = self.path,
    runs = #self.runs,
    seconds = self.time and self.time.seconds,
    instructions = self.instructions,
  }
end

---@param ctx bina.Context
local function run(ctx)
  local before, after = read_sides(ctx)
  local total = before.time and after.time and math.max(before.time.seconds, after.time.seconds, 1e-9)
  unnamed.pair(before.loops, after.loops)
  local counts = { slower = 0, faster = 0, same = 0, new = 0, gone = 0 }
  for _, pair in ipairs(match(before.loops, after.loops)) do
    local record = compare_loops(ctx, pair.before, pair.after, total)
    counts[record.verdict] = counts[record.verdict] + 1
    ctx:emit("loops", record)
    local old, new = pair.before and pair.before.findings or {}, pair.after and pair.after.findings or {}
    emit_only(ctx, "findings", new, old, before, pair.after)
    emit_only(ctx, "fixed", old, new, after, pair.before)
  end
  emit_only(ctx, "findings", after.findings, before.findings, before)
  emit_only(ctx, "fixed", before.findings, after.findings, after)

  local whole = {}
  local direction = total and compare_times(whole, before.time, after.time, ctx.options.threshold / 100)
    or counts.slower > 0 and 1
    or -counts.faster
  ctx.found.slower = direction > 0
  ctx:set("verdict", direction > 0 and "slower" or direction < 0 and "faster" or "same")
  ctx:set("basis", total and "time" or "model")
  ctx:set("change", whole.change)
  ctx:set("noise", whole.noise)
  ctx:set("counts", counts)
  ctx:set("before", describe(before))
  ctx:set("after", describe(after))
end

---@type bina.Plugin
return {
  summary = "what changed between two builds or two runs, loop by loop",
  examples = {
    "bina -m diff old/app new/app                      by the cycle model; runs nothing",
    "bina -m diff bina.out                             the last two runs",
    "bina -m diff base.out pr.out --fail-on slower,new-finding",
  },
  options = { threshold = { default = 5.0, help = "the least change that counts, in percent" } },
  operands = 2,
  folders = true,
  tables = {
    { "loops", sort = "weight", all = true },
    { "findings", sort = "seconds", all = true },
    { "fixed", sort = "seconds", all = true },
  },
  findings = {
    slower = "For `bina -m diff --fail-on slower`. With two sampled runs: the program's CPU time rose by more than the "
      .. "noise and the threshold. Otherwise: the model gives some loop more cycles for each element than before.",
    ["new-finding"] = "For `bina -m diff --fail-on new-finding`: the later build draws a finding of its own.",
  },
  run = run,
  text = require("diff.text"),
}
