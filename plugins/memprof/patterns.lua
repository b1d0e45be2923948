-- Findings on how one loop walks its arrays.
local count, percent = bina.text.count, bina.text.percent

local patterns = {}

local LINE, PAGE = 64, 4096
local HOT, LEAST_ACCESSES = 0.005, 10000 -- a loop needs this share of the accesses or of the misses, and so many

--- The stride that nearly all of an access's steps have.
---@param access memprof.Access
---@return integer?
function patterns.stride_of(access)
  local total, best = access.other_strides or 0, nil
  for _, each in ipairs(access.strides or {}) do
    total, best = total + each.count, (not best or each.count > best.count) and each or best
  end
  return best and not access.irregular and best.count >= 0.7 * total and best.stride or nil
end

--- Such as "48 x 512 B, 64 x 8 B": runs of 48 accesses, 64 times over.
---@param access memprof.Access
---@return string
function patterns.spell(access)
  local levels = {}
  for i, level in ipairs(patterns.stride_of(access) and access.pattern or {}) do
    levels[i] = ("%d x %d B"):format(level.count, level.stride)
  end
  return #levels > 0 and table.concat(levels, ", ") or access.strides and "irregular" or ""
end

---@param accesses memprof.Instruction[]
---@return string spelt
---@return string? first
local function names_of(accesses)
  local names, seen = {}, {}
  for _, access in ipairs(accesses) do
    local name = access.named and access.named.kind ~= "other" and access.named.name
    if name and not seen[name] then
      names[#names + 1], seen[name] = name, true
    end
  end
  return #names > 0 and "`" .. table.concat(names, "` and `", 1, math.min(#names, 3)) .. "`" or "its data", names[1]
end

--- The loop's own accesses that pass a test, and their totals.
---@param loop memprof.Code
---@param test fun(access: memprof.Instruction, stride: integer): any
---@return memprof.Instruction[]
---@return integer accesses
---@return integer misses
local function select_accesses(loop, test)
  local found, accesses, misses = {}, 0, 0
  for _, access in ipairs(loop.own) do
    if test(access, math.abs(patterns.stride_of(access) or 0)) then
      found[#found + 1], accesses, misses = access, accesses + access.accesses, misses + access.misses[1]
    end
  end
  return found, accesses, misses
end

---@param loop memprof.Code
---@return table?
local function loop_order(loop)
  local found, accesses, misses = select_accesses(loop, function(access, stride)
    local outer = stride >= LINE and access.pattern[2]
    return outer and outer.stride ~= 0 and math.abs(outer.stride) <= LINE / 2
  end)
  local outer = loop.handle.parent
  if outer and misses >= 0.25 * accesses and misses >= 0.5 * loop.misses[1] and #found > 0 then
    local names, data = names_of(found)
    local inner, next_level = found[1].pattern[1], found[1].pattern[2]
    return {
      id = "loop-order",
      data = data,
      title = ("it walks %s across the layout"):format(names),
      why = ("%s step %d B in this loop and %d B in the one around it; %s of them miss L1"):format(
        #found == 1 and "its accesses" or #found .. " instructions",
        inner.stride,
        next_level.stride,
        percent(misses / accesses)
      ),
      fix = ("swap it with the loop%s, so that the inner loop walks adjacent elements"):format(
        outer.line and " at line " .. outer.line or " around it"
      ),
    }
  end
end

---@param loop memprof.Code
---@param profile memprof.Profile
---@return table?
local function thrashing(loop, profile)
  local cache = profile.first.caches[1]
  local found, accesses, misses = select_accesses(loop, function(access)
    return access.conflicts >= 0.5 * access.misses[1] and access.conflicts >= 0.2 * access.accesses
  end)
  if #found == 0 or misses < 0.5 * loop.misses[1] or misses < LEAST_ACCESSES then
    return nil
  end
  local names, data = names_of(found)
  local stride, period = patterns.stride_of(found[1]) or 0, cache.size // cache.ways
  local strided = stride ~= 0 and stride % (4 * LINE) == 0
  return {
    id = "cache-thrashing",
    data = data,
    title = ("its lines of %s evict each other from L1"):format(names),
    why = ("%s of %s accesses miss although the cache has room: %s, and a set holds %d lines"):format(
      percent(misses / accesses),
      count(accesses),
      strided
          and ("a stride of %d B uses %d of its %d sets"):format(
            stride,
            math.max(period // (stride & -stride), 1),
            period // LINE
          )
        or ("%d streams lie a multiple of %d B apart"):format(#found, period),
      cache.ways
    ),
    fix = strided and ("pad each row by %d B, for a stride of %d B"):format(LINE, math.abs(stride) + LINE)
      or ("start each array %d B further into its page than the one before, or split the loop"):format(LINE),
  }
end

--- How many bytes of each step the accesses with one stride use, in one data.
---@param loop memprof.Code
---@param like memprof.Instruction
---@return integer
local function bytes_used(loop, like)
  local stride, used, seen = patterns.stride_of(like), 0, {}
  for _, access in ipairs(loop.own) do
    local place = stride and access.data == like.data and patterns.stride_of(access) == stride and access.low % stride
    used = used + (place and not seen[place] and access.size or 0)
    seen[place or false] = true
  end
  return used
end

---@param loop memprof.Code
---@return table?
local function strided(loop)
  local found, accesses, misses = select_accesses(loop, function(access, stride)
    return stride >= LINE / 2
      and access.pattern[1]
      and access.pattern[1].count >= 16
      and bytes_used(loop, access) * 3 <= math.min(stride, 2 * LINE)
  end)
  if #found == 0 or misses < 0.1 * accesses or misses < 0.5 * loop.misses[1] or misses < LEAST_ACCESSES then
    return nil
  end
  local names, data = names_of(found)
  local stride = math.abs(patterns.stride_of(found[1]) or 0)
  return {
    id = "strided-access",
    data = data,
    title = ("it uses little of each line of %s"):format(names),
    why = ("it steps %d B and uses %d B of them; %s of these accesses miss L1"):format(
      stride,
      bytes_used(loop, found[1]),
      percent(misses / accesses)
    ),
    fix = stride < PAGE / 8 and "keep one array for each field (a structure of arrays)"
      or "store the elements that it uses side by side, or work on several adjacent ones in each pass",
  }
end

---@param loop memprof.Code
---@return table?
local function bank_conflict(loop)
  local found = select_accesses(loop, function(access)
    return access.sampled >= 100 and access.aliased + access.banked >= 0.5 * access.sampled
  end)
  if #found == 0 or loop.misses[2] > 0.05 * loop.accesses then -- a loop that waits for memory hides the delay
    return nil
  end
  local access, names, data = found[1], names_of(found)
  local partner, aliased = access.insn.binary:instruction_at(access.partner), access.aliased >= access.banked
  return {
    id = "bank-conflict",
    data = data,
    title = ("its loads of %s %s"):format(
      names,
      aliased and "alias earlier stores modulo 4 KiB" or "meet others in one bank of L1"
    ),
    why = ("%s of the loads at %s have the same %s as the %s at %s, just before"):format(
      percent((access.aliased + access.banked) / access.sampled),
      bina.hex(access.address),
      aliased and "low 12 address bits" or "bank bits",
      aliased and "store" or "load",
      partner and partner.source or bina.hex(access.partner)
    ),
    fix = aliased and "move one of the arrays by 512 B or more within its page"
      or "shift one of the arrays by a few elements",
  }
end

--- Whether what a loop stores through one pointer was ever touched through another. Nil if it stores nothing.
---@param loop memprof.Code
---@return boolean?
function patterns.overlaps(loop)
  local stream_of, found = {}, nil
  local handle = loop.handle --[[@as bina.Loop]]
  for stream in handle:streams() do
    for _, access in ipairs(stream.stride ~= 0 and stream.accesses or {}) do
      stream_of[access.instruction] = stream
    end
  end
  for _, stored in ipairs(loop.own) do
    for _, other in ipairs(stored.stores > 0 and stored.low and stream_of[stored.insn] and loop.own or {}) do
      if other.low and stream_of[other.insn] and stream_of[other.insn] ~= stream_of[stored.insn] then
        local apart = stored.high <= other.low or other.high <= stored.low
        local two_blocks = stored.data ~= other.data and stored.data ~= 0 and other.data ~= 0
        found = found or not (apart or two_blocks)
      end
    end
  end
  return found
end

--- One cause gives one finding: the first rule that holds.
---@param loop memprof.Code
---@param profile memprof.Profile
---@return table?
function patterns.finding(loop, profile)
  local is_hot = profile:share(loop) >= HOT or profile:miss_share(loop) >= 2 * HOT
  return is_hot
      and loop.accesses >= LEAST_ACCESSES
      and loop.handle.innermost
      and (loop_order(loop) or thrashing(loop, profile) or strided(loop) or bank_conflict(loop))
    or nil
end

return patterns
