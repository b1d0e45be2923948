-- What the threads do to each other: shared lines, who should sit beside whom, and how many cores the caches can feed.
local bytes, count = bina.text.bytes, bina.text.count

local threads = {}

local LINE, LARGEST_MATRIX = 64, 256
local LEAST_HANDOVERS, LEAST_SHARE = 1000, 0.02 -- in all, and of the data's accesses
local LEAST_TRAFFIC, LEAST_LISTED = 0.0005, 100 -- handovers for each access of the run; and in a listed line
local CORE_BYTES = 4 -- from RAM for each instruction, as one core's limit
local SATURATING_CORES = 4 -- that take all the bandwidth of a node

---@param each table
---@param side table
---@return string
local function field_of(each, side)
  local data, offset = each.named, each.offset + side.first
  local path = data.binary and data.binary:member_path(data.type, offset) or ""
  return data.kind == "other" and bina.hex(each.line + side.first)
    or data.name .. (path ~= "" and path or "+" .. offset)
end

---@param mask integer
---@return integer[]
local function members(mask)
  local list = {}
  for thread = 0, 63 do
    list[#list + 1] = mask >> thread & 1 == 1 and thread or nil
  end
  return list
end

--- One record for each data and kind of sharing, with the worst line and pair of instructions. The runtime's own
--- locks and barriers are left out.
---@param profile memprof.Profile
---@return table[]
function threads.shared(profile)
  local list, known, totals = {}, {}, {}
  for _, each in ipairs(profile.sharing) do
    each.key = tostring(each.named) .. each.kind
    totals[each.key] = (totals[each.key] or 0) + each.accesses
  end
  table.sort(profile.sharing, function(a, b)
    return a.accesses ~= b.accesses and a.accesses > b.accesses or a.accesses == b.accesses and a.line < b.line
  end)
  for _, each in ipairs(profile.sharing) do
    local key = each.key
    if known[key] then
      known[key].accesses, known[key].mask = known[key].accesses + each.accesses, known[key].mask | each.threads
      known[key].lines = known[key].lines + each.lines
    elseif
      not (each.writer.runtime and each.other.runtime)
      and totals[key] >= math.max(LEAST_LISTED, profile.total.accesses * 1e-4)
    then
      known[key] = { worst = each, accesses = each.accesses, mask = each.threads, lines = each.lines }
      list[#list + 1] = known[key]
    end
  end
  return list
end

---@param shared table
---@return table
function threads.record_of(shared)
  local each = shared.worst
  local writer, other = each.writer.insn, each.other.insn
  return {
    data = each.named.name,
    kind = each.kind,
    accesses = shared.accesses,
    lines = math.max(shared.lines, 1),
    threads = members(shared.mask),
    address = bina.hex(each.line),
    offset = each.offset,
    field = field_of(each, each.writer),
    ["function"] = writer.func,
    file = writer.file,
    line = writer.line,
    other = { field = field_of(each, each.other), ["function"] = other.func, file = other.file, line = other.line },
  }
end

---@param shared table
---@return table?
function threads.false_sharing(shared)
  local each = shared.worst
  if each.kind ~= "false" or shared.accesses < math.max(LEAST_HANDOVERS, LEAST_SHARE * each.named.accesses) then
    return nil
  end
  local record, writer, other = threads.record_of(shared), each.writer, each.other
  local size, interleaved = writer.last - writer.first + 1, writer.first < other.last and other.first < writer.last
  local why = "thread %d writes `%s` (%s) while thread %d uses `%s` (%s), in one cache line, with no byte in common "
    .. "and no barrier between; %s of `%s` can change hands %s times"
  return {
    id = "false-sharing",
    at = writer.insn,
    data = record.data,
    field = record.field,
    other = record.other,
    threads = record.threads,
    padding = not interleaved and LINE - size or nil,
    title = ("threads write their own parts of one line of `%s`"):format(record.data),
    why = why:format(
      writer.thread,
      record.field,
      writer.insn.source or writer.insn.func.name,
      other.thread,
      record.other.field,
      other.insn.source or other.insn.func.name,
      bina.text.plural(record.lines, "line"),
      record.data,
      count(record.accesses)
    ),
    fix = (interleaved or record.lines > 4 * #record.threads)
        and "give each thread a contiguous range, of whole lines: schedule(static)"
      or ("pad each thread's %d B by %d B to a line of its own (_Alignas(%d)), or work in a local variable"):format(
        size,
        LINE - size,
        LINE
      ),
  }
end

--- Lines handed over between each pair of threads, both ways. Nil if there are too many threads to show.
---@param profile memprof.Profile
---@return integer[][]?
function threads.matrix(profile)
  local matrix, size = {}, #profile.threads
  if size < 2 or size > LARGEST_MATRIX then
    return nil
  end
  for row = 1, size do
    matrix[row] = {}
    for column = 1, size do
      matrix[row][column] = 0
    end
  end
  for _, each in ipairs(profile.traffic) do
    matrix[each.from][each.to] = matrix[each.from][each.to] + each.transfers
    matrix[each.to][each.from] = matrix[each.from][each.to]
  end
  return matrix
end

---@param matrix integer[][]
---@param a integer[]
---@param b integer[]
---@return integer
local function between(matrix, a, b)
  local total = 0
  for _, one in ipairs(a) do
    for _, other in ipairs(b) do
      total = total + matrix[one][other]
    end
  end
  return total
end

--- Pairs each group with the one that it talks to most, heaviest pair first.
---@param matrix integer[][]
---@param groups integer[][]
---@return integer[][]
local function pair_up(matrix, groups)
  local links, taken, paired = {}, {}, {}
  for a = 1, #groups do
    for b = a + 1, #groups do
      links[#links + 1] = { a, b, between(matrix, groups[a], groups[b]), #links }
    end
  end
  table.sort(links, function(x, y)
    return x[3] ~= y[3] and x[3] > y[3] or x[3] == y[3] and x[4] < y[4]
  end)
  for _, link in ipairs(links) do
    if not (taken[link[1]] or taken[link[2]]) then
      taken[link[1]], taken[link[2]] = link[2], true
    end
  end
  for position, group in ipairs(groups) do
    local partner = math.type(taken[position]) and groups[taken[position]] or {}
    paired[#paired + 1] = taken[position] ~= true
        and table.move(partner, 1, #partner, #group + 1, { table.unpack(group) })
      or nil
  end
  return paired
end

--- The share of the traffic that goes between threads side by side.
---@param matrix integer[][]
---@param order integer[]
---@return number
local function near_share(matrix, order)
  local near = 0
  for i = 2, #order do
    near = near + matrix[order[i - 1]][order[i]]
  end
  return 2 * near / math.max(between(matrix, order, order), 1)
end

--- An order of the threads that keeps those that talk together, up the tree of caches and nodes.
---@param profile memprof.Profile
---@param matrix integer[][]
---@param machine common.Topology
---@return table placement
---@return table? finding
function threads.affinity(profile, matrix, machine)
  local all, talking, groups, spelt, places = {}, {}, {}, {}, {}
  for position = 1, #matrix do
    all[position] = position
  end
  local total = between(matrix, all, all) // 2
  for _, position in ipairs(all) do
    talking[#talking + 1] = between(matrix, { position }, all) * #all * 10 > total and position or nil
    groups[#talking] = talking[#talking] and { talking[#talking] }
  end
  local pairs_of = #groups > 2 and pair_up(matrix, groups) or groups
  groups = pairs_of
  while #groups > 1 do
    groups = pair_up(matrix, groups)
  end
  local order = groups[1] or {}
  for rank, position in ipairs(order) do
    places[position] = rank
  end
  local next_rank = #order
  for position in ipairs(all) do
    next_rank = next_rank + (places[position] and 0 or 1)
    places[position] = "{"
      .. table.concat(machine.cores[((places[position] or next_rank) - 1) % #machine.cores + 1].cpus, ",")
      .. "}"
  end
  local numbers = {}
  for i, pair in ipairs(pairs_of) do
    numbers[i] = { profile.threads[pair[1]].number, pair[2] and profile.threads[pair[2]].number }
    spelt[i] = "{" .. table.concat(numbers[i], ",") .. "}"
  end
  local placement =
    { groups = numbers, places = ("OMP_PLACES='%s' OMP_PROC_BIND=close"):format(table.concat(places, ",")) }
  local now, after = near_share(matrix, talking), near_share(matrix, order)
  if total < math.max(LEAST_HANDOVERS, LEAST_TRAFFIC * profile.total.accesses) or after - now < 0.3 then
    return placement
  end
  return placement,
    {
      id = "affinity",
      groups = numbers,
      places = placement.places,
      title = "threads that exchange data are not neighbours",
      why = ("of %s lines handed over, %s go between neighbours; with the groups %s side by side, %s would"):format(
        count(total),
        bina.text.percent(now),
        table.concat(spelt, " "),
        bina.text.percent(after)
      ),
      fix = "bind them so: " .. placement.places,
    }
end

--- How many cores can share the last cache and the memory before they hinder each other: an estimate.
---@param profile memprof.Profile
---@param machine common.Topology
---@return table estimate
---@return table? finding
function threads.cores(profile, machine)
  local last, workers, footprint, data_lines = profile.first.caches[3], 0, 0, 0
  for _, thread in ipairs(profile.threads) do
    local works = thread.accesses * #profile.threads * 4 >= profile.total.accesses
    workers, footprint = workers + (works and 1 or 0), footprint + (works and thread.lines * LINE or 0)
  end
  for _, data in ipairs(profile.data) do
    data_lines = data_lines + data.lines
  end
  local again = math.max(profile.total.misses[3] - data_lines, 0) -- misses that are not first uses
  local demand, each = again * LINE / math.max(profile.total.instructions, 1), footprint // math.max(workers, 1)
  local fed = demand > 0 and math.ceil(machine.nodes * SATURATING_CORES * CORE_BYTES / demand) or math.maxinteger
  local fitting = each <= last.size
    and demand >= 1
    and last.size // each * math.max(#machine.cores // (last.cores or 1), 1)
  local estimate = {
    advised = math.min(#machine.cores, fed, fitting or fed),
    threads = workers,
    bytes_per_instruction = demand,
    thread_footprint = each,
  }
  if workers < 2 or demand < 1 or estimate.advised >= workers or estimate.advised == #machine.cores then
    return estimate
  end
  return estimate,
    {
      id = "core-count",
      cores = estimate.advised,
      title = ("more than %s will gain little"):format(bina.text.plural(estimate.advised, "core")),
      why = ("%d threads with %s each share a last cache of %s, and fetch about %.1f B an instruction"):format(
        workers,
        bytes(each),
        bytes(last.size),
        demand
      ),
      fix = ("time it with OMP_NUM_THREADS=%d, or block its loops so that each thread's data fits the cache"):format(
        estimate.advised
      ),
    }
end

return threads
