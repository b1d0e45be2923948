-- Whether advice about a binary loop is worth giving: not on a remainder, on hand-tuned code, or on a system header.
local standing = {}

local TUNED_FOR = { "_PRESCOTT$", "_NEHALEM$", "_HASWELL$", "_SKYLAKEX$", "_ZEN$", "[_.]sse2", "[_.]avx2", "[_.]avx512" }

---The proportions of an iteration's traffic and arithmetic. All the copies of one source loop have the same.
---@param estimate cqa.Estimate
---@return string? key, number bytes
local function proportions(estimate)
  local moved = estimate.traffic
  local bytes = moved.read + moved.updated + moved.written + moved.streamed
  local flop = bytes > 0 and 8 * estimate.counts.flop / bytes
  return flop and ("%.1f %.1f %.1f"):format(moved.read / bytes, moved.updated / bytes, flop) or nil, bytes
end

---@class cqa.Siblings
---@field func bina.Function
---@field widest table<string, number> the most bytes that an iteration moves, by proportions and by line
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
      local key, bytes = proportions(estimate)
      key = (key or "") .. "@" .. (loop.line or 0)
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
  if site.build.language == "assembly" then
    return "hand-tuned"
  elseif role and role ~= "main" or file and file:find("/include/c%+%+/") then
    return role ~= "main" and role or "library" --[[@as any]]
  end
  -- A wider loop of the same proportions stands for this one: anywhere in a function that has no lines, and else on
  -- the next line, where clang puts the vector copy of a loop under a pragma.
  local around, key, bytes = siblings_in(site.estimate.analyst, loop.func), proportions(site.estimate)
  local widest = key and around.widest[key .. "@" .. (file and loop.line + 1 or 0)] or 0
  local is_copy = widest > bytes and (not file or site.build.compiler == "clang")
  return around.tuned and not file and "hand-tuned" or is_copy and "remainder" or nil
end

---@type table<bina.Binary, boolean>
local dispatching = {}

---Whether the binary holds code for several processors and picks among it, so that old instructions are no fault.
---@param site cqa.Site
---@return boolean
function standing.dispatches(site)
  local binary, name = site.loop.binary, site.loop.func.name
  for _, pattern in ipairs(TUNED_FOR) do
    if name:find(pattern) or name:find("%.default") then
      return true
    end
  end
  if dispatching[binary] == nil then
    local kinds = {}
    for func in binary:functions() do
      local suffix = func.name:match("[_.]%w+$") or ""
      kinds[suffix] = true
    end
    local count = 0
    for _, pattern in ipairs(TUNED_FOR) do
      local found = false
      for suffix in pairs(kinds) do
        found = found or suffix:find(pattern) ~= nil
      end
      count = count + (found and 1 or 0)
    end
    dispatching[binary] = count >= 2
  end
  return dispatching[binary] and not site.build.flags
end

return standing
