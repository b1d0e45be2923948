-- Names data: a variable by its symbol, and a heap block after the variable that its allocation is assigned to.
local streams = require("common.streams")

--- What streams/data.c gives, and what naming adds.
---@class common.Data
---@field id integer
---@field kind "other"|"static"|"stack"|"heap"|"mapped"
---@field start integer
---@field size integer of the largest block
---@field blocks integer
---@field bytes integer of all blocks
---@field thread integer
---@field grouped boolean it stands for many blocks
---@field born integer in thousandths of the run
---@field died integer
---@field object integer? of a static variable
---@field address integer?
---@field frames { object: integer, address: integer, runtime: boolean }[]? the calls that allocated it, innermost first
---@field name string
---@field file string?
---@field line integer?
---@field function string?
---@field type integer? in the binary `type_object`
---@field type_object integer?
---@field [string] any

local WRAPPER_LINES = 25 -- a wrapper returns its block within so many lines
local LVALUE = "[%a_][%w_%.%%:>%-%[%]]*"

--- The calls on one line, to one callee, come in the order in which the line names their variables.
---@param insn bina.Instruction
---@param line integer
---@return integer
local function ordinal(insn, line)
  local before = {}
  for call in insn.func:calls() do
    local name = call.name or ""
    before[name] = (before[name] or 0) + (call.instruction.line == line and 1 or 0)
    if call.instruction == insn then
      return math.max(before[name], 1)
    end
  end
  return 1
end

---@param lines string[]
---@param line integer
---@param position integer
---@return string?
local function fortran_name(lines, line, position)
  local first = line
  while first > 1 and lines[first - 1]:gsub("!.*", ""):find("&%s*$") do
    first = first - 1
  end
  local text = table.concat(lines, "\n", first, line):gsub("![^\n]*", ""):gsub("[&%s]", "")
  local list, names = text:match("[aA][lL][lL][oO][cC][aA][tT][eE](%b())"), {}
  for item in (list or ""):sub(2, -2):gsub("%b()", ""):gsub(".*::", ""):gmatch("[^,]+") do
    names[#names + 1] = not item:find("=") and item or nil
  end
  return names[math.min(position, #names)] or text:match("^([%w_%%]+)=")
end

--- What the statement that holds a column assigns to, declares, or grows.
---@param lines string[]
---@param line integer
---@param column integer?
---@return string?
local function c_name(lines, line, column)
  local text = lines[line]:gsub("//.*", "")
  local through = text:match("posix_memalign%s*%(%s*%b()%s*&?%s*(" .. LVALUE .. ")")
    or text:match("posix_memalign%s*%(%s*&?%s*(" .. LVALUE .. ")")
  local split = column and column > 0 and column - 1 or #text:gsub(";%s*$", "")
  local before = (lines[line - 1] or ""):match("^[^#/]*=%s*$") or ""
  before = (before .. text:sub(1, split)):gsub(".*[;{}]", "")
  local assigned = before:match("^(.*[^=!<>])=[^=]") or before:match("^(.*[^=!<>])=$")
  if through or assigned then
    return through
      or assigned:match("%(%s*%*%s*([%w_]+)%s*%)%s*%b[][%s%w_%[%]]*$")
      or assigned:match("(" .. LVALUE .. "%b[])%s*$")
      or assigned:match("(" .. LVALUE .. ")%s*$")
  end
  local statement = text:sub(split + 1):match("^[^;]*")
  local whole = before .. statement
  for _, method in ipairs({ "resize", "reserve", "assign", "push_back", "emplace_back", "insert", "reset" }) do
    through = through or whole:match("(" .. LVALUE .. ")[%.%-]>?" .. method .. "%s*%(")
  end
  local declared = (before .. statement:match("^[^(]*") .. "("):gsub("%b()", ""):match("[>,]%s*([%a_][%w_]*)%s*%($")
  return through or not whole:find("return") and declared or nil
end

---@param lines string[]
---@param line integer
---@param name string
---@return boolean
local function is_returned(lines, line, name)
  for i = line, name:find("^[%w_]+$") and math.min(line + WRAPPER_LINES, #lines) or 0 do
    local returned = lines[i]:match("%f[%w]return%f[%W]([^;]*)")
    if
      returned
      and returned:find("%f[%w_]" .. name .. "%f[^%w_]%s*[^%s%[%-]?")
      and not returned:find(name .. "%s*[%[%-]")
    then
      return true
    elseif lines[i]:find("^}") then
      break
    end
  end
  return false
end

--- The user's variables that the debug information puts in rax while it holds a call's result.
---@param call bina.Instruction
---@return bina.Variable[]
local function receivers(call)
  local found, insn = {}, call.binary:instruction_at(call.address + call.size)
  while insn and insn.block == call.block do
    for _, variable in ipairs(insn.binary:variables_at(insn.address)) do
      found[#found + 1] = variable.register == "rax" and not bina.source.is_library(variable.file) and variable or nil
    end
    local is_last = insn.class == "call" or table.concat(insn.writes, " "):find("ax%f[%W]")
    insn = not is_last and insn.binary:instruction_at(insn.address + insn.size) or nil
  end
  return found
end

---@param variables bina.Variable[]
---@param name string
---@return bina.Variable?
local function called(variables, name)
  for _, variable in ipairs(variables) do
    if variable.name == name then
      return variable
    end
  end
end

--- A call that the compiler made up may have the column of an earlier one, whose variable is then set already.
---@param call bina.Instruction
---@param name string? from the source
---@return string?
local function checked(call, name)
  local taking = name and called(call.binary:variables_at(call.address), name) and receivers(call) or {}
  return name and taking[1] and not called(taking, name) and taking[#taking].name or name
end

--- The variable of that name just after a call.
---@param call bina.Instruction
---@param name string
---@return bina.Variable?
local function variable_after(call, name)
  local found = called(receivers(call), name)
  for offset = 0, 12 do
    found = found or called(call.binary:variables_at(call.address + call.size + offset), name)
  end
  return found
end

--- Each source line on the way to the allocation, innermost first, that is not a system header's.
---@param data common.Data
---@param open fun(position: integer): bina.Binary?
---@return { insn: bina.Instruction, object: integer, frame: bina.Frame }[]
local function places_of(data, open)
  local places = {}
  for _, call in ipairs(data.frames) do
    local binary = not call.runtime and open(call.object)
    local insn = binary and binary:instruction_at(call.address)
    local frames = binary and insn and not streams.is_system_library(binary) and binary:frames_at(call.address) or {}
    for _, frame in ipairs(insn and (#frames > 0 and frames or { {} }) or {}) do
      if not bina.source.is_library(frame.file) then
        places[#places + 1] = { insn = insn, object = call.object, frame = frame }
      end
    end
  end
  return places
end

---@param data common.Data
---@param open fun(position: integer): bina.Binary?
local function name_block(data, open)
  local places, best, best_name = places_of(data, open), nil, nil
  for _, place in ipairs(places) do
    local frame, name, is_wrapper = place.frame, nil, false
    local lines = frame.file and bina.source.lines(frame.file)
    if lines and frame.line and lines[frame.line] and (place.insn.unit or {}).language == "fortran" then
      name = fortran_name(lines, frame.line, ordinal(place.insn, frame.line))
    elseif lines and frame.line and lines[frame.line] then
      name = checked(place.insn, c_name(lines, frame.line, frame.column))
      is_wrapper = name ~= nil and is_returned(lines, frame.line, name)
    elseif frame.file then
      name = (table.remove(receivers(place.insn)) or {}).name
    end
    best, best_name = name and place or best, name or best_name
    if name and not is_wrapper then
      break
    end
  end
  -- Without a name, a function that does little but allocate is passed over.
  for i, place in ipairs(best and {} or places) do
    best = best or (i == #places or not place.insn.func.name:lower():find("alloc")) and place or nil
  end
  if not best then
    data.name = "(the runtime's)"
    return
  end
  local fn, frame = best.insn.func, best.frame
  local where = frame.file and ("%s:%d"):format(bina.sys.basename(frame.file), frame.line or 0)
    or bina.hex(best.insn.address)
  data.name = best_name or ("%s@%s"):format(bina.demangle(fn.name), where)
  data.file, data.line, data["function"] = frame.file, frame.line, fn.name
  local variable = best_name and variable_after(best.insn, best_name)
  data.type, data.type_object = variable and variable.type or nil, best.object
end

---@param data common.Data
---@param binary bina.Binary?
local function name_static(data, binary)
  local variable = binary and not streams.is_system_library(binary) and binary:static_at(data.address)
  local symbol = binary and binary:symbol_at(data.address)
  data.name = variable and variable.name or symbol and bina.demangle(symbol.name) or bina.hex(data.address)
  if variable then
    data.file, data.line, data.type, data.type_object = variable.file, variable.line, variable.type, data.object
  end
end

--- Fills in `name`, and the source line and type where they are known.
---@param data common.Data
---@param open fun(position: integer): bina.Binary?
return function(data, open)
  if data.kind == "static" then
    name_static(data, open(data.object))
  elseif data.kind == "stack" then
    data.name = "Stack#" .. data.thread
  elseif data.kind == "other" then
    data.name = "(other)"
  else
    name_block(data, open)
  end
  data.frames = nil
end
