-- What the use of one data says about its placement. The rules look at threads and not at nodes, so that a laptop
-- gives the same verdict as a cluster node.
local percent = bina.text.percent

local verdicts = {}

local SMALLEST, SMALLEST_PLACED = 4, 16 -- pages; less than the second stays in a core's caches, wherever it lies

---@class numa.Verdict
---@field id string
---@field title string
---@field why string
---@field fix string
---@field after? "now"|"best"|"interleaved"|"none" the remote share that the fix leads to

verdicts.explanations = {
  ["serial-first-touch"] = "Linux puts a page on the node of the thread that touches it first. When one thread fills "
    .. "an array that all threads then work on, all its pages lie on one node. Fill it in a parallel loop with the "
    .. "same static schedule as the loops that use it.",
  duplicate = "Threads on every node read all of this data, and none writes it once it is filled. A copy on each node "
    .. "makes every access local.",
  interleave = "All threads read and write all over this data, so no placement makes it local. Spreading its pages "
    .. "over the nodes at least shares the load: numactl --interleave=all, or numa_alloc_interleaved.",
  imbalance = "Some threads use this data far more than others, which then wait at the next barrier.",
  ["hot-pages"] = "A few pages take most of the accesses of several threads, and the node that holds them becomes a "
    .. "bottleneck. Give each thread a private copy and combine them, or interleave.",
  affinity = "Groups of threads share pages, but the members of a group are not neighbours, so the usual binding puts "
    .. "them on different nodes or caches.",
  ["shared-stack"] = "Other threads work on data in one thread's stack, whose pages cannot be placed well. "
    .. "Put it on the heap.",
}

--- The thread that touched most pages first, from 1, and its share of them.
---@param used numa.Usage
---@return integer
---@return number
local function main_toucher(used)
  local best = 1
  for position, thread in ipairs(used.threads) do
    best = thread.first_touched > used.threads[best].first_touched and position or best
  end
  return best, used.threads[best].first_touched / #used.pages
end

--- A thread's share of the accesses.
---@param used numa.Usage
---@param position integer
---@return number
local function share_of(used, position)
  return (used.threads[position].reads + used.threads[position].writes) / (used.reads + used.writes)
end

--- Whether each thread keeps to its own part, more than it ranges over all.
---@param used numa.Usage
---@return boolean
local function is_partitioned(used)
  local first, range, others = main_toucher(used), 0, 0
  for _, position in ipairs(used.users) do
    if position ~= first then
      range, others = range + used.threads[position].pages / #used.pages, others + 1
    end
  end
  return range / others <= (1 + 1 / #used.users) / 2
end

---@param used numa.Usage
---@param name string
---@return numa.Verdict?
local function serial_first_touch(used, name)
  local first, share = main_toucher(used)
  local own = share_of(used, first)
  local steady, total = used.threads[first].steady, 0
  for _, position in ipairs(used.users) do
    total = total + used.threads[position].steady
  end
  if
    #used.pages >= SMALLEST_PLACED
    and share >= 0.9
    and steady / total < math.min(2 / #used.users, 0.75)
    and is_partitioned(used)
  then
    local why = "thread %d first touches %s of its %s, but makes only %s of the accesses; "
      .. "%d threads then each work on their own part"
    return {
      id = "serial-first-touch",
      title = ("one thread first touches all of `%s`"):format(name),
      why = why:format(first - 1, percent(share), bina.text.plural(#used.pages, "page"), percent(own), #used.users),
      fix = ("fill `%s` in a parallel loop with the same static schedule as the loops that use it"):format(name),
      after = "best",
    }
  end
end

---@param used numa.Usage
---@param name string
---@return numa.Verdict?
local function shared_by_all(used, name)
  local first, share = main_toucher(used)
  if #used.pages < SMALLEST_PLACED or is_partitioned(used) then
    return nil
  elseif used.threads[first].writes == used.writes and used.writes <= 0.1 * used.reads then
    return {
      id = "duplicate",
      title = ("all threads read all of `%s`"):format(name),
      why = ("%d threads read all over its %s, and only thread %d writes it, with %s of the accesses"):format(
        #used.users,
        bina.text.plural(#used.pages, "page"),
        first - 1,
        percent(used.writes / (used.reads + used.writes))
      ),
      fix = ("keep a copy of `%s` on each node, made by a thread that runs there"):format(name),
      after = "none",
    }
  elseif share >= 0.9 and share_of(used, first) <= 0.75 then -- or else interleaving makes more of them remote
    return {
      id = "interleave",
      title = ("all threads use all of `%s`, which lies on one node"):format(name),
      why = ("%d threads read and write all over its %s, which thread %d touched first"):format(
        #used.users,
        bina.text.plural(#used.pages, "page"),
        first - 1
      ),
      fix = "spread its pages over the nodes: numactl --interleave=all, or numa_alloc_interleaved",
      after = "interleaved",
    }
  end
end

---@param used numa.Usage
---@param name string
---@return numa.Verdict?
local function imbalance(used, name)
  local total, overall, busiest = 0, 0, used.users[1]
  for _, position in ipairs(used.users) do
    total, overall = total + used.threads[position].steady, overall + used.threads[position].overall
    busiest = used.threads[position].steady > used.threads[busiest].steady and position or busiest
  end
  local ratio = used.threads[busiest].steady * #used.users / total
  -- One thread's own buffer, which others glance at, is no imbalance if they have as much to do elsewhere.
  local is_own = share_of(used, busiest) >= 0.9 and used.threads[busiest].overall * #used.users < 1.2 * overall
  -- What the first thread alone does all over the data is the program's serial part.
  if ratio >= 1.45 and not is_own and (busiest > 1 or is_partitioned(used)) then
    return {
      id = "imbalance",
      title = ("the threads' work on `%s` is uneven"):format(name),
      why = ("thread %d makes %.1f times the mean of the %d threads' accesses"):format(busiest - 1, ratio, #used.users),
      fix = "split the work by its cost, or use schedule(dynamic) or schedule(guided)",
    }
  end
end

---@param used numa.Usage
---@param name string
---@return numa.Verdict?
local function hot_pages(used, name)
  local loads, total, hot, count = {}, 0, 0, math.max(#used.pages // 10, 1)
  for i, page in ipairs(used.pages) do
    local sum, most = 0, 0
    for _, accesses in pairs(page.steady) do
      sum, most = sum + accesses, math.max(most, accesses)
    end
    loads[i], total = most < 0.9 * sum and sum or 0, total + sum -- a page of one thread's own is no hot spot
  end
  table.sort(loads)
  for i = #loads - count + 1, #loads do
    hot = hot + loads[i]
  end
  if #used.pages >= 8 and hot >= 0.5 * total then
    return {
      id = "hot-pages",
      title = ("a few pages of `%s` take most accesses"):format(name),
      why = ("%d of its %d pages take %s of the accesses, from several threads"):format(
        count,
        #used.pages,
        percent(hot / total)
      ),
      fix = "give each thread its own copy of the hot part and combine them at the end, or interleave the pages",
    }
  end
end

--- The sets of threads that share pages in earnest, as lists of their numbers; none if all are one set.
---@param used numa.Usage
---@return integer[][]
function verdicts.groups(used)
  local shared, leader, groups, by_leader = {}, {}, {}, {}
  for _, page in ipairs(used.pages) do
    local first
    for _, position in ipairs(used.users) do
      if page.steady[position] and first then
        shared[position] = shared[position] or {}
        shared[position][first] = (shared[position][first] or 0) + 1
      end
      first = first or page.steady[position] and position
    end
  end
  for _, position in ipairs(used.users) do
    for other, pages in pairs(shared[position] or {}) do
      leader[position] = pages > used.threads[position].pages / 2 and leader[other] or leader[position]
    end
    leader[position] = leader[position] or position
    by_leader[leader[position]] = by_leader[leader[position]] or {}
    table.insert(by_leader[leader[position]], position - 1)
  end
  for _, position in ipairs(bina.keys(by_leader)) do
    groups[#groups + 1] = #by_leader[position] > 1 and by_leader[position] or nil
  end
  return #groups > 1 and groups or {}
end

---@param used numa.Usage
---@param name string
---@return numa.Verdict?
local function split_groups(used, name)
  local spelt, apart, rank = {}, false, {}
  for i, position in ipairs(used.users) do
    rank[position - 1] = i
  end
  for i, group in ipairs(verdicts.groups(used)) do
    spelt[i], apart = "{" .. table.concat(group, ",") .. "}", apart or rank[group[#group]] - rank[group[1]] >= #group
  end
  if apart then
    return {
      id = "affinity",
      title = ("threads that share `%s` are not neighbours"):format(name),
      why = ("the groups %s each share pages of their own"):format(table.concat(spelt, " ")),
      fix = "bind each group to one node; `bina -m memprof` prints an OMP_PLACES line that does",
    }
  end
end

---@param used numa.Usage
---@param data common.Data
---@return numa.Verdict?
local function shared_stack(used, data)
  local own = used.threads[data.thread + 1]
  local foreign = 1 - (own.reads + own.writes) / (used.reads + used.writes)
  if foreign >= 0.25 and #used.pages >= 16 then
    return {
      id = "shared-stack",
      title = ("other threads work on the stack of thread %d"):format(data.thread),
      why = ("they make %s of the accesses to its %d pages"):format(percent(foreign), #used.pages),
      fix = "move the shared arrays to the heap, and fill them in parallel",
    }
  end
end

---@param used numa.Usage
---@param data common.Data
---@return numa.Verdict[]
function verdicts.on(used, data)
  local found = {}
  if data.kind == "stack" then
    return { shared_stack(used, data) }
  end
  local judged = #used.users > 1 and #used.pages >= SMALLEST and not data.grouped
  for _, rule in ipairs(judged and { serial_first_touch, shared_by_all, hot_pages, imbalance, split_groups } or {}) do
    found[#found + 1] = rule(used, data.name)
  end
  return found
end

return verdicts
