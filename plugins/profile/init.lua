local Profile = require("profile.counts")
local comments = require("profile.comments")
local exports = require("profile.exports")
local hot_paths = require("profile.paths")
local store = require("profile.store")
local streams = require("common.streams")
local text = require("profile.text")

local WITH_PATHS = 0.01 -- a loop whose own blocks run this share of all instructions has its paths listed
local HEAVY = 0.1 -- a system library that runs this share is looked at as the user's own code is
local RUNTIMES = " libc libm libmvec libgomp libomp libstdc++ libgcc_s libgfortran " -- but these get no comments

---@param ctx bina.Context
---@return profile.Profile
local function load(ctx)
  return Profile.load(ctx.parts, ctx.options.thread)
end

--- Those that ran. A function that the user names is there even if it did not.
---@param ctx bina.Context
---@param profile profile.Profile
---@param binary bina.Binary
---@return bina.Function[]
local function selected_functions(ctx, profile, binary)
  local functions = profile.counts:functions(binary)
  if ctx.selection:narrows() then
    functions = {}
    for fn in ctx:functions(binary) do
      functions[#functions + 1] = fn
    end
  end
  return functions
end

---@param ctx bina.Context
---@param profile profile.Profile
---@param fn bina.Function
---@param with_source boolean
local function emit_loops(ctx, profile, fn, with_source)
  local narrows = ctx.selection:narrows()
  for loop in narrows and fn:loops() or bina.each(profile.counts:loops(fn)) do
    local own = (not narrows or ctx:selects(loop)) and profile.counts:emit_loop(ctx, loop, with_source) or 0
    for _, path in
      ipairs(loop.block_count > 1 and profile:share(own) >= WITH_PATHS and hot_paths(profile.counts, loop) or {})
    do
      ctx:emit("paths", { loop = loop, object = fn.binary.path, blocks = path.blocks, share = path.share })
    end
  end
end

---@param ctx bina.Context
---@param profile profile.Profile
---@param binary bina.Binary
---@return integer instructions
local function emit_binary(ctx, profile, binary)
  local total, units, counts = 0, {}, profile.counts
  for _, fn in ipairs(counts:functions(binary)) do
    total = total + counts:of_function(fn)
  end
  local is_own = ctx.selection:narrows() or not streams.is_system_library(binary)
  local is_heavy = profile:share(total) >= HEAVY
  local with_source = is_own or is_heavy or ctx.options.verbose == true
  local with_comments = is_own or is_heavy and not RUNTIMES:find(" " .. binary.name:match("^[^.]*") .. " ", 1, true)
  for _, fn in ipairs(selected_functions(ctx, profile, binary)) do
    counts:emit_function(ctx, fn, with_source)
    emit_loops(ctx, profile, fn, with_source)
    local name = with_source and (fn.unit or {}).name or ""
    local unit = units[name]
      or { name = name ~= "" and name or bina.null, object = binary.path, functions = 0, instructions = 0 }
    unit.functions, unit.instructions, units[name] =
      unit.functions + 1, unit.instructions + counts:of_function(fn), unit
    for _, comment in ipairs(with_comments and comments.on(profile, fn) or {}) do
      if ctx:selects(comment.at) and (ctx.selection:narrows() or not bina.source.is_library(fn.file)) then
        comment.object = binary.path
        ctx:finding(comment)
      end
    end
  end
  for _, name in ipairs(bina.keys(units)) do
    units[name].share = profile:share(units[name].instructions)
    ctx:emit("units", units[name])
  end
  return total
end

---@param ctx bina.Context
local function run(ctx)
  local profile, totals = load(ctx), {}
  text.profiles[ctx] = profile
  for _, binary in ipairs(profile.binaries) do
    totals[binary.path] = emit_binary(ctx, profile, binary)
  end
  for _, object in ipairs(profile.objects) do
    local record = { path = object.path, left = object.left or bina.null, instructions = totals[object.path] or 0 }
    record.share, record.functions, record.instrumented =
      profile:share(record.instructions), object.functions, object.instrumented
    record.skipped = {}
    for i, skipped in ipairs(object.skipped) do
      record.skipped[i] = { name = skipped.name, address = bina.hex(skipped.address), reason = skipped.reason }
    end
    ctx:emit("objects", record)
  end
  for _, thread in ipairs(profile.threads) do
    thread.share = profile:share(thread.instructions)
    ctx:emit("threads", thread)
  end
  for part, instructions in pairs(profile.work) do
    ctx:add_work(part.rank, instructions, "instructions outside MPI")
  end
  if #profile.binaries == 0 and ctx.options.only then
    ctx:warn("--only matches no object that ran, so nothing was counted")
  end
  ctx:set("program", ctx.parts[1].program or bina.null)
  ctx:set("instructions", profile.total)
  ctx:set("partial", profile.partial or false)
end

local formats = {}
for name, export in pairs(exports) do
  formats[name] = function(ctx)
    export(ctx, load(ctx))
  end
end

---@type bina.Plugin
return {
  summary = "exact counts of calls, blocks, edges and loop trips, with comments on the hot code",
  examples = {
    "bina -m profile -- ./app 100",
    "bina -m profile --annotate -f smooth bina.out",
    "bina -m profile --format callgrind -o callgrind.out bina.out",
  },
  options = {
    annotate = { help = "show the source and assembly of the hottest or the selected functions, with counts" },
    thread = { value = "N", help = "count only the thread with this number" },
    counts_only = { help = "leave out trip histograms, indirect targets and branch prediction: a little faster" },
  },
  tables = text.tables,
  findings = comments.explanations,
  formats = formats,
  record = store.record,
  run = run,
  text = text.show,
}
