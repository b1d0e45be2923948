-- The weighted call graph, and costs with callees. Counts do not say which caller's calls were the dear ones, so a
-- function's cost is shared among its callers by their numbers of calls.

---@class profile.Node
---@field func bina.Function
---@field own integer instructions
---@field total number with callees
---@field calls (profile.Call|{ node: profile.Node?, cost: number })[] `node` is nil for a call that closes a cycle
---@field called integer by the calls that have it as their `node`
---@field entered integer times in all
---@field recursive integer of those, by calls that close a cycle

--- Links the nodes depth first, so that the calls that close a cycle are those that lead back up.
---@param root profile.Node
---@param nodes table<bina.Function, profile.Node>
---@param state table<profile.Node, "open"|"done">
---@param order profile.Node[] gets callees before their callers
local function link(root, nodes, state, order)
  local stack, positions = { root }, { 0 }
  state[root] = "open"
  while #stack > 0 do
    positions[#stack] = positions[#stack] + 1
    local node = stack[#stack]
    local call = node.calls[positions[#stack]]
    local callee = call and call.callee and nodes[call.callee]
    if not call then
      state[node], order[#order + 1], stack[#stack] = "done", node, nil
    elseif callee and state[callee] == "open" then
      callee.recursive = callee.recursive + call.count
    elseif callee then
      call.node, callee.called = callee, callee.called + call.count
      if not state[callee] then
        state[callee], positions[#stack + 1], stack[#stack + 1] = "open", 0, callee
      end
    end
  end
end

--- The part of a node's cost that comes from one call of it.
---@param node profile.Node
---@return number
local function per_call(node)
  return 1 / math.max(node.called, node.entered - node.recursive, 1)
end

---@param profile profile.Profile
---@return profile.Node[] nodes by object and address
---@return fun(node: profile.Node): number per_call
return function(profile)
  local list, nodes, has_caller = {}, {}, {}
  for fn in profile:functions() do
    local own, entered = profile.counts:of_function(fn)
    nodes[fn] = { func = fn, own = own, entered = entered, called = 0, recursive = 0, calls = profile.counts:calls(fn) }
    list[#list + 1] = nodes[fn]
    for _, call in ipairs(nodes[fn].calls) do
      has_caller[call.callee or fn] = has_caller[call.callee or fn] or call.callee and call.callee ~= fn
    end
  end
  local state, order = {}, {}
  for _, roots_only in ipairs({ true, false }) do
    for _, node in ipairs(list) do
      if not state[node] and not (roots_only and has_caller[node.func]) then
        link(node, nodes, state, order)
      end
    end
  end
  for _, node in ipairs(order) do
    node.total = node.own
    for _, call in ipairs(node.calls) do
      call.cost = call.node and call.node.total * call.count * per_call(call.node) or 0
      node.total = node.total + call.cost
    end
  end
  return list, per_call
end
