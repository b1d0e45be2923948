-- Control-flow graphs for Graphviz: a cluster for each function, and inside it one for each loop.
local quote = bina.text.dot

local STYLES = { next = "", jump = "", table = "style=dashed", computed = "style=dashed", throw = "style=dotted" }

---@param block bina.Block
---@return string
local function node_of(block)
  return ("b%x_%x"):format(block.func.address, block.address)
end

---@param ctx bina.Context
---@param block bina.Block
local function write_block(ctx, block)
  local lines = { ("%s  %s"):format(bina.hex(block.address), bina.text.source(block) or "") }
  for insn in block:instructions() do
    lines[#lines + 1] = insn.text
  end
  ctx:write(node_of(block), " [label=", quote(table.concat(lines, "\n") .. "\n"), "];\n")
end

---@param ctx bina.Context
---@param fn bina.Function
local function write_function(ctx, fn)
  local blocks_in, depth = { [fn] = {} }, 0
  for block in fn:blocks() do
    local owner = block.loop or fn
    blocks_in[owner] = blocks_in[owner] or {}
    table.insert(blocks_in[owner], block)
  end
  local function open_cluster(owner, label)
    ctx:write(("subgraph cluster_%x_%x_%d {\nlabel=%s;\n"):format(fn.address, owner.address, depth, quote(label)))
    for _, block in ipairs(blocks_in[owner] or {}) do
      write_block(ctx, block)
    end
  end
  open_cluster(fn, fn.demangled)
  for loop in fn:loops() do
    ctx:write(("}\n"):rep(depth - loop.depth + 1))
    depth = loop.depth
    open_cluster(loop, bina.text.name(loop.id))
  end
  ctx:write(("}\n"):rep(depth + 1))
  for edge in
    bina.flatten(fn:blocks(), function(block)
      return block:edges()
    end)
  do
    ctx:write(
      ("%s -> %s [%s];\n"):format(node_of(edge.from), node_of(edge.to), edge.back and "penwidth=2" or STYLES[edge.kind])
    )
  end
end

---@param ctx bina.Context
return function(ctx)
  local functions = ctx:functions()
  ctx:write("digraph cfg {\nnode [shape=box, fontname=monospace];\n")
  for fn in functions do
    write_function(ctx, fn)
  end
  ctx:write("}\n")
end
