-- The profile in other tools' formats.
local call_tree = require("profile.call_tree")

local clean = bina.text.clean
local exports = {}

---@param fn bina.Function
---@return string
local function label(fn)
  return clean(bina.demangle(fn.name, true))
end

--- Writes `key=name` lines, each name in full only the first time.
---@param ctx bina.Context
---@return fun(key: string, space: string, name: string)
local function name_writer(ctx)
  local spaces = { ob = { count = 0 }, fl = { count = 0 }, fn = { count = 0 } }
  return function(key, space, name)
    local numbers = spaces[space]
    local known = numbers["=" .. name]
    numbers.count = numbers.count + (known and 0 or 1)
    numbers["=" .. name] = known or numbers.count
    ctx:write(key, "=(", known or numbers.count, known and ")\n" or ") " .. clean(name) .. "\n")
  end
end

---@param code bina.Code
---@return string
local function position(code)
  return ("0x%x %d"):format(code.address, code.line or 0)
end

---@param ctx bina.Context
---@param counts profile.Counts
---@param block bina.Block
local function write_jumps(ctx, counts, block)
  local last = block.last
  for edge in block:edges({ kind = { "jump", "table" } }) do
    local taken = counts:of_edge(block, edge.to) or 0
    if taken > 0 then
      local head = last.flow == "branch" and ("jcnd=%d/%d"):format(taken, counts:of_instruction(last))
        or "jump=" .. taken
      ctx:write(head, " ", position(edge.to), "\n", position(last), "\n")
    end
  end
end

---@param ctx bina.Context
---@param counts profile.Counts
---@param node profile.Node
---@param name fun(key: string, space: string, name: string)
local function write_costs(ctx, counts, node, name)
  local fn, calls, in_stubs = node.func, {}, {}
  for _, call in ipairs(node.calls) do
    in_stubs[call.instruction] = call.plt_instructions
    calls[call.instruction] = calls[call.instruction] or {}
    calls[call.instruction][#calls[call.instruction] + 1] = call.callee and call or nil
  end
  local home = fn.file or "???"
  local file = home
  name("ob", "ob", fn.binary.path)
  name("fl", "fl", file)
  name("fn", "fn", label(fn))
  for insn in fn:instructions() do
    local count = counts:of_instruction(insn)
    if count > 0 then
      if (insn.file or home) ~= file then
        file = insn.file or home
        name(file == home and "fe" or "fi", "fl", file)
      end
      ctx:write(position(insn), " ", count + (in_stubs[insn] or 0), "\n")
      for _, call in ipairs(calls[insn] or {}) do
        name("cob", "ob", call.callee.binary.path)
        name("cfi", "fl", call.callee.file or "???")
        name("cfn", "fn", label(call.callee))
        ctx:write(("calls=%d %s\n%s %.0f\n"):format(call.count, position(call.callee), position(insn), call.cost))
      end
      if insn == insn.block.last then
        write_jumps(ctx, counts, insn.block)
      end
    end
  end
  ctx:write("\n")
end

--- For KCachegrind and callgrind_annotate.
---@param ctx bina.Context
---@param profile profile.Profile
function exports.callgrind(ctx, profile)
  local command = clean(table.concat(ctx.parts[1].command or { ctx.parts[1].program }, " "))
  ctx:write("# callgrind format\nversion: 1\ncreator: bina\ncmd: ", command, "\n")
  ctx:write("positions: instr line\nevents: Ir\nsummary: ", profile.total, "\n\n")
  local name = name_writer(ctx)
  for _, node in ipairs((call_tree(profile))) do
    if ctx:selects(node.func) then
      write_costs(ctx, profile.counts, node, name)
    end
  end
end

local THINNEST_STACK = 1e-5 -- of the run; what is below stays with the caller

--- For flame graphs: a line for each stack, with its instructions.
---@param ctx bina.Context
---@param profile profile.Profile
function exports.folded(ctx, profile)
  local nodes, per_call = call_tree(profile)
  local pending = {}
  for _, node in ipairs(nodes) do
    local uncalled = 1 - node.called * per_call(node)
    pending[#pending + 1] = uncalled * node.total >= 0.5 and { node, uncalled, "" } or nil
  end
  while #pending > 0 do
    local node, part, above = table.unpack(table.remove(pending))
    local stack, own, callees, order = above .. label(node.func):gsub(";", ":"), node.total * part, {}, {}
    for _, call in ipairs(node.calls) do
      if call.node then
        order[#order + 1] = not callees[call.node] and call.node or nil
        callees[call.node] = (callees[call.node] or 0) + part * call.count * per_call(call.node)
      end
    end
    for _, callee in ipairs(order) do
      if callees[callee] * callee.total >= THINNEST_STACK * profile.total then
        own, pending[#pending + 1] = own - callees[callee] * callee.total, { callee, callees[callee], stack .. ";" }
      end
    end
    ctx:write(own >= 0.5 and ("%s %.0f\n"):format(stack, own) or "")
  end
end

--- BOLT's names for the functions and cold parts of a binary, by address. It numbers local symbols that share one.
---@param binary bina.Binary
---@return table<integer, string>
local function bolt_names(binary)
  local names, seen = {}, {}
  for symbol in binary:symbols({ kind = { "function", "ifunc", "stub" } }) do
    local name = symbol.name:gsub("[\\ ]", "\\%0")
    if symbol.kind == "stub" then
      name = name:gsub("@plt$", "") .. "@PLT"
    elseif not symbol.global then
      seen[name] = (seen[name] or 0) + 1
      name = name .. "/" .. seen[name]
    end
    names[symbol.address] = names[symbol.address] or clean(name)
  end
  return names
end

--- For `llvm-bolt PROGRAM -data FILE`. It covers the program, or the library that --only names.
---@param ctx bina.Context
---@param profile profile.Profile
function exports.fdata(ctx, profile)
  local binary = profile.binaries[1]
  local glob = (ctx.options.only or {})[1]
  for _, each in ipairs(glob and profile.binaries or {}) do
    binary = bina.sys.match(glob, each.name) and each or binary
  end
  local names = binary and bolt_names(binary) or {}
  ---@param address integer?
  ---@return string
  local function place(address)
    local symbol = address and binary:symbol_at(address)
    return symbol and names[symbol.address] and ("1 %s %x"):format(names[symbol.address], address - symbol.address)
      or "0 [unknown] 0"
  end
  for _, fn in ipairs(binary and profile.counts:functions(binary) or {}) do
    for edge in
      bina.flatten(fn:blocks(), function(block)
        return block:edges({ kind = { "next", "jump", "table", "computed" } })
      end)
    do
      local count = profile.counts:of_edge(edge.from, edge.to) or 0
      ctx:write(
        count > 0 and ("%s %s 0 %d\n"):format(place(edge.from.last.address), place(edge.to.address), count) or ""
      )
    end
    for _, call in ipairs(profile.counts:calls(fn)) do
      local target = call.instruction.target or call.callee and call.callee.binary == binary and call.callee.address
      ctx:write(("%s %s 0 %d\n"):format(place(call.instruction.address), place(target or nil), call.count))
    end
  end
end

local FAINTEST_NODE = 0.005

--- The weighted call graph, for Graphviz.
---@param ctx bina.Context
---@param profile profile.Profile
function exports.dot(ctx, profile)
  local nodes, numbers, text = call_tree(profile), {}, bina.text
  ctx:write("digraph calls {\n  node [shape=box];\n")
  for number, node in ipairs(nodes) do
    if ctx:selects(node.func) and (ctx.options.all or profile:share(node.total) >= FAINTEST_NODE) then
      local shares = { text.percent(profile:share(node.total)), text.percent(profile:share(node.own)) }
      numbers[node.func] = number
      ctx:write(
        ("  %d [label=%s];\n"):format(
          number,
          text.dot(("%s: %s, %s own"):format(node.func.demangled, table.unpack(shares)))
        )
      )
    end
  end
  for _, node in ipairs(nodes) do
    local counts = {}
    for _, call in ipairs(numbers[node.func] and node.calls or {}) do
      local to = numbers[call.callee]
      if to then
        counts[to] = (counts[to] or 0) + call.count
      end
    end
    for _, to in ipairs(bina.keys(counts)) do
      ctx:write(('  %d -> %d [label="%s"];\n'):format(numbers[node.func], to, text.count(counts[to])))
    end
  end
  ctx:write("}\n")
end

return exports
