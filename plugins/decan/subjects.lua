-- Which loops to try: those that the user names, those that an earlier run found hot, or else all of the program's, of
-- which the probes pick the hot ones as it runs.
local results = require("bina.results")

local HOT, MOST_HOT = 0.03, 8
local MOST_INSTRUCTIONS = 300000 -- in the functions with loops, each of which is copied some dozen times
local MOST_LOOPS = 2000

--- The libraries that the program is linked with. Its loader lists them without running any of it.
---@param program bina.Binary
---@return string[]
local function libraries_of(program)
  local paths, loader = {}, program.interpreter
  if loader and loader:find("^/lib[^ ]*/ld%-linux[%w.-]*$") then
    local pipe <close> = assert(io.popen(("%s --list %s 2>/dev/null"):format(loader, bina.sys.quote(program.path))))
    for path in pipe:read("a"):gmatch("(/[^\n]*) %(0x%x+%)\n") do
      paths[#paths + 1] = path ~= loader and bina.sys.realpath(path) or nil
    end
  end
  return paths
end

---@param ctx bina.Context
---@param path string
---@return boolean
local function is_chosen(ctx, path)
  local chosen = not ctx.options.only
  for _, glob in ipairs(ctx.options.only or {}) do
    chosen = chosen or bina.sys.match(glob, bina.sys.basename(path))
  end
  return chosen
end

---@param ctx bina.Context
---@param binary bina.Binary
---@param into decan.Subject[]
local function add_loops(ctx, binary, into)
  local is_named, counted, size = ctx.selection:narrows(), {}, 0
  for loop in ctx:loops({ innermost = true }, binary) do
    into[#into + 1] = { loop = loop, is_named = is_named }
    size, counted[loop.func] = size + (counted[loop.func] and 0 or loop.func.instruction_count), true
    if size > MOST_INSTRUCTIONS or #into > MOST_LOOPS then
      bina.fail("%s has too many loops to try all: name some with -l or -f, or first run `bina -m sample`", binary.name)
    end
  end
end

--- The hot loops of a `sample` run of this build in the same folder, as functions and headers.
---@param ctx bina.Context
---@param open fun(path: string): bina.Binary
---@return decan.Subject[]
local function sampled_loops(ctx, open)
  local folder, found = bina.sys.dirname(assert(ctx.folder)), {}
  local earlier = table.remove(results.runs(folder, "sample"))
  if not earlier or earlier.build ~= ctx.parts[1].build then
    return found
  end
  local loops = ctx:call("sample", { operands = { earlier.path } }).loops
  table.sort(loops, function(a, b)
    return a.share > b.share
  end)
  for _, record in ipairs(loops) do
    local is_hot = record.share >= HOT and #found < MOST_HOT and is_chosen(ctx, record.object)
    local block = is_hot
      and bina.sys.stat(record.object)
      and open(record.object):block_at(tonumber(record.header) --[[@as integer]])
    found[#found + 1] = block and block.loop and block.loop.innermost and { loop = block.loop, is_named = true } or nil
  end
  return found
end

---@param ctx bina.Context
---@return decan.Subject[]
return function(ctx)
  local opened, narrows = {}, ctx.selection:narrows()
  local function open(path)
    opened[path] = opened[path] or bina.open(path)
    return opened[path]
  end
  local found = not narrows and sampled_loops(ctx, open) or {}
  if #found > 0 then
    return found
  end
  local program = open(assert(ctx.program))
  local paths = { program.path, table.unpack(ctx.options.library or {}) }
  local own = #paths
  if narrows or ctx.options.only then
    local linked = libraries_of(program)
    table.move(linked, 1, #linked, #paths + 1, paths)
  end
  for i, path in ipairs(paths) do
    if is_chosen(ctx, path) and (i <= own or ctx.options.only or #found == 0) then
      add_loops(ctx, open(bina.sys.realpath(path) or path), found)
    end
  end
  ctx.selection:check()
  return found
end
