-- Whether advice about a binary loop is worth giving: not on a remainder, on hand-tuned code, or on a system header.
local standing = {}

local PROCESSORS = {}
for name in
  ([[PRESCOTT CORE2 PENRYN DUNNINGTON NEHALEM ATOM NANO SANDYBRIDGE HASWELL SKYLAKEX COOPERLAKE SAPPHIRERAPIDS
  OPTERON SSE3 BARCELONA BOBCAT BULLDOZER PILEDRIVER STEAMROLLER EXCAVATOR ZEN sse2 ssse3 sse41 sse42 avx avx2 avx512
  avx512f evex]]):gmatch("%S+")
do
  PROCESSORS[name] = true
end

---@param name string a function's
---@return string? the processor or instruction set that it ends in
local function processor_of(name)
  local suffix = name:match("[_.](%w+)$")
  return PROCESSORS[suffix] and suffix or nil
end

---@type table<bina.Binary, { many: boolean, [bina.Function]: boolean }>
local variants = {}

---The functions of a binary that are each for one processor. A function without a name goes with the next named one.
---@param binary bina.Binary
---@return { many: boolean, [bina.Function]: boolean }
local function variants_in(binary)
  if not variants[binary] then
    local found, unnamed, first = { many = false }, {}, nil
    for func in binary:functions() do
      unnamed[#unnamed + 1] = func
      local processor = func.named and processor_of(func.name)
      for _, each in ipairs(processor and unnamed or {}) do
        found[each] = true
      end
      unnamed, first = func.named and {} or unnamed, first or processor
      found.many = found.many or processor and processor ~= first or false
    end
    variants[binary] = found
  end
  return variants[binary]
end

---The proportions of an iteration's traffic and arithmetic. All the copies of one source loop have the same.
---@param estimate cqa.Estimate
---@param line integer
---@return integer key, number bytes
local function proportions(estimate, line)
  local moved = estimate.traffic
  local bytes = moved.read + moved.updated + moved.written + moved.streamed
  local scale = bytes > 0 and 10 / bytes or 0
  local read, updated, flop =
    moved.read * scale + 0.5, moved.updated * scale + 0.5, 8 * estimate.counts.flop * scale + 0.5
  return line << 32 | math.floor(flop) << 8 | math.floor(updated) << 4 | math.floor(read), bytes
end

---@class cqa.Siblings
---@field func bina.Function
---@field widest table<integer, number> the most bytes that an iteration moves, by proportions and by line
---@field tuned boolean

---@type cqa.Siblings?
local siblings = nil

---@param analyst cqa.Analyst
---@param func bina.Function
---@return cqa.Siblings
local function siblings_in(analyst, func)
  if siblings and siblings.func == func then
    return siblings
  end
  siblings = { func = func, widest = {}, tuned = false }
  for loop in func:loops() do
    local estimate = loop.innermost and analyst:loop(loop)
    if estimate then
      local key, bytes = proportions(estimate, loop.line or 0)
      siblings.widest[key] = math.max(siblings.widest[key] or 0, bytes)
      siblings.tuned = siblings.tuned or estimate.counts.prefetches > 0
    end
  end
  return siblings
end

---Why a loop gets no advice, or nil if it may.
---@param site cqa.Site
---@return "remainder"|"version"|"hand-tuned"|"library"|nil
function standing.excuse(site)
  local loop = site.loop
  local file, role = loop.file, loop.role
  local known = not file and variants_in(loop.binary)
  if site.build.language == "assembly" or known and known.many and known[loop.func] then
    return "hand-tuned"
  elseif role and role ~= "main" or file and file:find("/include/c%+%+/") then
    return role ~= "main" and role or "library" --[[@as any]]
  end
  -- A wider loop of the same proportions stands for this one: anywhere in a function that has no lines, and else on
  -- the next line, where clang puts the vector copy of a loop under a pragma.
  if file and site.build.compiler ~= "clang" then
    return nil
  end
  local around = siblings_in(site.estimate.analyst, loop.func)
  local key, bytes = proportions(site.estimate, file and loop.line + 1 or 0)
  local is_copy = bytes > 0 and (around.widest[key] or 0) > bytes
  return around.tuned and not file and "hand-tuned" or is_copy and "remainder" or nil
end

---Whether old instructions are no fault, since the program picks among code for several processors.
---@param site cqa.Site
---@return boolean
function standing.dispatches(site)
  return variants_in(site.loop.binary).many and not site.build.flags
    or site.loop.func.name:find("%.default") ~= nil
    or processor_of(site.loop.func.name) ~= nil
end

return standing
