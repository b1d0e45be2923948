--- One record for each function that `fn` calls, and for each way in which it does.
---@param fn bina.Function
---@return table[]
local function edges_of(fn)
  local edges, by_key = {}, {}
  for call in fn:calls() do
    local callee = call.callee
    local key = ("%s %s %s"):format(callee and callee.address or call.name, call.kind, call.tail)
    local edge = by_key[key]
    if not edge then
      edge = {
        caller = fn.name,
        callee = call.name or callee and callee.name or bina.null,
        from = bina.hex(fn.address),
        to = callee and bina.hex(callee.address) or bina.null,
        kind = call.ifunc and "ifunc" or call.kind,
        tail = call.tail,
        sites = {},
      }
      by_key[key], edges[#edges + 1] = edge, edge
    end
    table.insert(edge.sites, call.instruction)
  end
  return edges
end

---@param ctx bina.Context
local function write_dot(ctx)
  local quote, drawn = bina.text.dot, {}
  --- Functions that share a name are told apart by address.
  local function node(address, name)
    local inside = address ~= bina.null
    local id = quote(inside and address or name == bina.null and "(indirect)" or name)
    if not drawn[id] then
      local label = name == bina.null and id or quote(bina.demangle(name))
      ctx:write("  ", id, " [label=", label, inside and "];\n" or ", style=dashed];\n")
      drawn[id] = true
    end
    return id
  end
  local functions = ctx:functions()
  ctx:write("digraph calls {\n  rankdir=LR;\n  node [shape=box];\n")
  for fn in functions do
    local caller = node(bina.hex(fn.address), fn.name)
    for _, edge in ipairs(edges_of(fn)) do
      local callee = node(edge.to, edge.callee)
      ctx:write("  ", caller, " -> ", callee, edge.tail and " [style=dotted];\n" or ";\n")
    end
  end
  ctx:write("}\n")
end

---@param edge table
---@return integer
local function site_count(edge)
  return #edge.sites
end

---@type bina.Plugin
return {
  summary = "which function calls which, through the PLT and by tail calls too",
  examples = { "bina -m callgraph -f main app", "bina -m callgraph --format dot app | dot -Tsvg >calls.svg" },
  streaming = true,
  tables = {
    {
      "calls",
      empty = "No calls.",
      columns = { { "caller" }, { "callee" }, { "kind" }, { "tail" }, { "sites", value = site_count } },
    },
  },
  formats = { dot = write_dot },
  run = function(ctx)
    ctx:set("object", ctx.binary.path)
    for fn in ctx:functions() do
      for _, edge in ipairs(edges_of(fn)) do
        ctx:emit("calls", edge)
      end
    end
  end,
}
