-- bina.open, filters, and the members of handles that are written in Lua. lua/types describes them all.
local members = bina._host.members

--- Adds a field to some kinds of handle.
---@param kinds string
---@param name string
---@param getter fun(handle: any): any
function bina._host.add_field(kinds, name, getter)
  for kind in kinds:gmatch("%S+") do
    members[kind][name] = { getter }
  end
end
local add_field = bina._host.add_field

--- Opens an executable, a shared object or an object file. It stays open until `close`, or the end of a `<close>`.
---@param path string
---@param options? { debug: boolean?, as: string? } `debug = false` is `--no-debug`; `as` is the path to report
---@return bina.Binary
function bina.open(path, options)
  if type(path) ~= "string" then
    bina.misuse("no binary was named: give its path")
  end
  options = options or {}
  return bina._host.open(path, options.debug == false or options.debug == nil and bina._host.no_debug, options.as)
end

---@param list any[]
---@param wanted any
---@return boolean
local function has(list, wanted)
  for _, value in ipairs(list) do
    if value == wanted then
      return true
    end
  end
  return false
end

--- Whether an instruction spells out an access to memory, or to one kind of it.
---@param insn bina.Instruction
---@param wanted boolean|"stack"|"static"
---@return boolean
local function accesses(insn, wanted)
  if type(wanted) == "boolean" then
    return (insn.loads or insn.stores) == wanted
  end
  for _, operand in ipairs(insn.operands) do
    local place = operand.address and "static" or operand.base == insn.func.binary.stack_pointer and "stack"
    if operand.kind == "memory" and not operand.hidden and place == wanted then
      return true
    end
  end
  return false
end

---@param item any
---@param key string
---@param wanted any
---@return boolean
local function passes(item, key, wanted)
  if key == "memory" then
    return accesses(item, wanted)
  elseif wanted == "memory" and (key == "reads" or key == "writes") then
    return item[key == "reads" and "loads" or "stores"]
  end
  local value = item[key]
  if type(value) == "table" and not getmetatable(value) then
    return has(value, wanted)
  elseif type(wanted) == "table" then
    return has(wanted, value)
  end
  return value == wanted or type(value) == "string" and type(wanted) == "string" and bina.sys.match(wanted, value)
end

--- Narrows an iterator to the items whose fields have the given values. A value may be a list of choices or a glob.
---@generic T
---@param iterator fun(): T?
---@param filter table<string, any>?
---@return fun(): T?
function bina.filter(iterator, filter)
  if not filter then
    return iterator
  end
  return function()
    for item in iterator do
      local fits = true
      for key, wanted in next, filter do
        fits = fits and passes(item, key, wanted)
      end
      if fits then
        return item
      end
    end
  end
end

--- Iterates over what `inner(item)` iterates over, for each item of `outer` in turn.
---@generic A, B
---@param outer fun(): A?
---@param inner fun(item: A): fun(): B?
---@return fun(): B?
function bina.flatten(outer, inner)
  local current = nil
  return function()
    local value = current and current()
    while value == nil do
      local item = outer()
      if item == nil then
        return nil
      end
      current = inner(item)
      value = current()
    end
    return value
  end
end

--- An iterator over a list.
---@generic T
---@param list T[]
---@return fun(): T?
function bina.each(list)
  local position = 0
  return function()
    position = position + 1
    return list[position]
  end
end

for _, name in ipairs({ "loops", "blocks", "instructions" }) do
  members.binary[name] = function(binary, filter)
    return bina.filter(bina.flatten(binary:functions(), members["function"][name]), filter)
  end
end

for _, kind in ipairs({ "binary", "function", "loop", "block" }) do
  members[kind].count = function(handle, filter)
    local count = 0
    for _ in handle:instructions(filter) do
      count = count + 1
    end
    return count
  end
end

members["function"].callees = function(fn, filter)
  local seen, callees = {}, {}
  for call in fn:calls() do
    if call.callee and not seen[call.callee] then
      seen[call.callee], callees[#callees + 1] = true, call.callee
    end
  end
  return bina.filter(bina.each(callees), filter)
end

---@type table<bina.Binary, table<bina.Function, bina.Function[]>>
local callers_in = {}

members["function"].callers = function(callee, filter)
  local binary = callee.binary
  if not callers_in[binary] then
    local callers = {}
    for fn in binary:functions() do
      for called in fn:callees() do
        callers[called] = callers[called] or {}
        table.insert(callers[called], fn)
      end
    end
    callers_in[binary] = callers
  end
  return bina.filter(bina.each(callers_in[binary][callee] or {}), filter)
end

add_field("function", "demangled", function(fn)
  return bina.demangle(fn.name)
end)

add_field("function", "func", function(fn)
  return fn
end)

add_field("loop block instruction", "binary", function(handle)
  return handle.func.binary
end)

add_field("binary", "name", function(binary)
  return bina.sys.basename(binary.path)
end)

add_field("instruction", "divisor", function(insn)
  if insn.class ~= "div" then
    return nil
  end
  local last = nil
  for _, operand in ipairs(insn.operands) do
    last = not operand.hidden and operand or last
  end
  return last
end)

local NAMED_BY = { binary = "path", ["function"] = "name", loop = "id", instruction = "text" }
local shared = getmetatable(bina.null)

---@param handle any
---@return string
function shared.__tostring(handle)
  local kind = bina.type(handle)
  return not kind and "null" or NAMED_BY[kind] and handle[NAMED_BY[kind]] or bina.hex(handle.address)
end

---@return string
function shared.__concat(left, right)
  return tostring(left) .. tostring(right)
end

shared.__close = members.binary.close

--- Adds the fields by which every module names a function or a loop, and returns the record.
---@param handle bina.Function|bina.Loop
---@param record? table
---@return table
function bina.describe(handle, record)
  record = record or {}
  if bina.type(handle) == "loop" then
    record.id, record["function"], record.header = handle.id, handle.func.name, bina.hex(handle.address)
  else
    record.name, record.address = handle.name, bina.hex(handle.address)
  end
  local file = handle.file
  record.file, record.line = file or bina.null, file and handle.line or bina.null
  return record
end
