-- What joins the binary to its source: places, source text, source loops, and the names of data.
local add_field, members = bina._host.add_field, bina._host.members

---@class bina.source
---@field snapshots string? a folder that holds source files as they were at the time of a run
---@field taking_snapshots boolean?
local source = {}
bina.source = source

local LARGEST_SOURCE = 16 << 20
local SUFFIXES = " c h cc cpp cxx c++ hh hpp hxx h++ tcc tpp ipp inl inc def cu cuh f for ftn f77 f90 f95 f03 f08 fpp "
  .. "s asm rs go d zig ispc adb ads pas m mm i ii y l "

--- Whether a file holds the inline parts of a compiler's or the system's library, which the user cannot change.
---@param file string?
---@return boolean
function source.is_library(file)
  return (file and (file:find("/include/c++/", 1, true) or file:find("^/usr/.*include/") or file:find("^/rustc/")))
    ~= nil
end

--- An instruction's file and line; for a library's code that was inlined, those of the user's call.
---@param insn bina.Instruction
---@return string?
---@return integer?
function source.own_place(insn)
  for _, frame in ipairs(source.is_library(insn.file) and insn.binary:frames_at(insn.address) or {}) do
    if frame.file and not source.is_library(frame.file) then
      return frame.file, frame.line
    end
  end
  return insn.file, insn.line
end

---@class bina.Source
---@field file string
---@field line integer
local Place = { __concat = getmetatable(bina.null).__concat }

---@return string
function Place:__tostring()
  return ("%s:%d"):format(source.short_path(self.file), self.line)
end

local places = setmetatable({}, { __mode = "v" })

add_field("function loop block instruction", "source", function(handle)
  local file = handle.file
  if not file then
    return nil
  end
  local key = file .. ":" .. handle.line
  local place = places[key] or setmetatable({ file = file, line = handle.line }, Place)
  places[key] = place
  return place
end)

local here = (bina.sys.realpath(".") or "") .. "/"

--- A path from the current folder if the file lies in it, so that an editor can jump there.
---@param path string
---@return string
function source.short_path(path)
  return path:sub(1, #here) == here and path:sub(#here + 1) or path
end

--- Debug information can name any path, so only what looks like source is read.
---@param path string
---@return string?
local function read_source(path)
  local real = bina.sys.realpath(path)
  local status = real and bina.sys.stat(real)
  if not (real and status and status.type == "file" and status.size <= LARGEST_SOURCE) then
    return nil
  end
  local suffix = real:match("%.([^./]+)$")
  if not (suffix and SUFFIXES:find(" " .. suffix:lower() .. " ", 1, true) or real:find("/include/c%+%+/")) then
    return nil
  end
  local content = bina.sys.read(real)
  return content and not content:find("\0", 1, true) and content or nil
end

--- Where a stored run keeps its copy of a source file.
---@param path string
---@return string?
function source.snapshot_of(path)
  return source.snapshots and source.snapshots .. "/" .. path:gsub("%.%./", "up/")
end

---@type table<string, string[]|false>
local files = {}

--- The lines of a source file, or nil if it cannot be read or does not look like source.
---@param path string
---@return string[]?
function source.lines(path)
  if files[path] == nil then
    local snapshot = source.snapshot_of(path)
    local stored = snapshot and read_source(snapshot)
    local content, lines = stored or read_source(path), {}
    if content and snapshot and source.taking_snapshots and not stored then
      bina.sys.make_folders(bina.sys.dirname(snapshot))
      bina.sys.write(snapshot, content)
    end
    for line in (content or ""):gsub("^\239\187\191", ""):gsub("\r\n?", "\n"):gsub("[^\n]$", "%0\n"):gmatch("(.-)\n") do
      lines[#lines + 1] = line
    end
    files[path] = content and lines or false
  end
  return files[path] or nil
end

--- How many bytes of vector one pass over the loop's own blocks works on: the main copy has the most.
---@param loop bina.Loop
---@return integer
local function weight(loop)
  local widest = 0
  for insn in loop:instructions({ packed = true }) do
    widest = math.max(widest, insn.class ~= "shuffle" and insn.class ~= "logic" and insn.width or 0)
  end
  return widest << 32 | loop.instruction_count
end

--- The blocks that control can reach from a loop without going round a loop that holds it.
---@param loop bina.Loop
---@return table<bina.Block, true>
local function downstream(loop)
  local seen, pending = { [loop.header] = true }, { loop.header }
  while #pending > 0 do
    for edge in table.remove(pending):edges() do
      if not edge.back and not seen[edge.to] then
        seen[edge.to], pending[#pending + 1] = true, edge.to
      end
    end
  end
  return seen
end

---@param group bina.SourceLoop
local function assign_roles(group)
  local main, most = group.loops[1], #group.loops > 1 and weight(group.loops[1]) or 0
  for i = 2, #group.loops do
    local this = weight(group.loops[i])
    if this > most then
      main, most = group.loops[i], this
    end
  end
  local after = #group.loops > 1 and downstream(main) or {}
  for _, loop in ipairs(group.loops) do
    group.roles[loop] = loop == main and "main" or after[loop.header] and "remainder" or "version"
  end
  group.main = main
end

--- The binary loops that one loop statement became, in one function and through one chain of inlined calls.
---@class bina.SourceLoop
---@field file string
---@field line integer
---@field inlined_from string? the function that has the statement, if it was inlined
---@field loops bina.Loop[]
---@field main bina.Loop
---@field roles table<bina.Loop, "main"|"remainder"|"version">

---@param fn bina.Function
---@return table<bina.Loop, bina.SourceLoop>
local function group_loops(fn)
  local by_key, by_loop = {}, {}
  for loop in fn:loops() do
    local frames, calls = loop:frames(), {}
    for i, frame in ipairs(frames) do
      calls[i] = ("%s:%s:%s"):format(frame.file, frame.line, i > 1 and frame.column)
    end
    -- Two loops of a nest can share a line, and are still two statements.
    local around = loop.parent and by_loop[loop.parent]
    local key = table.concat(calls, " ") .. (around and around.line == loop.line and loop.depth or "")
    if loop.file then
      local inlined_from = #frames > 1 and frames[1].name and frames[1].name:gsub("(.)%b<>$", "%1") or nil
      by_key[key] = by_key[key] or { file = loop.file, line = loop.line, inlined_from = inlined_from, loops = {} }
      by_loop[loop] = by_key[key]
      table.insert(by_key[key].loops, loop)
    end
  end
  for _, group in pairs(by_key) do
    group.roles = {}
    assign_roles(group)
  end
  return by_loop
end

local grouped_function, groups = nil, {}

add_field("loop", "source_loop", function(loop)
  local fn = loop.func
  if fn ~= grouped_function then
    groups = fn.binary.has_source and group_loops(fn) or {}
    grouped_function = fn
  end
  return groups[loop]
end)

add_field("loop", "source_function", function(loop)
  for _, frame in ipairs(loop:frames()) do
    if frame.file and frame.file == loop.file and frame.line == loop.line then
      return (bina.demangle(frame.name or loop.func.name):gsub("%.[%a_][%w_.]*$", ""))
    end
  end
end)

add_field("loop", "role", function(loop)
  local group = loop.source_loop
  return group and group.roles[loop]
end)

--- The parameter that arrives in a register.
---@param fn bina.Function
---@param register string?
---@return bina.Variable?
local function parameter_in(fn, register)
  for _, variable in ipairs(fn:variables()) do
    if variable.parameter and variable.register == register and (variable.offset or 0) == 0 then
      return variable
    end
  end
end

--- A pointer or an array that a register holds at an instruction.
---@param insn bina.Instruction
---@param register string?
---@return bina.Variable?
local function pointer_in(insn, register)
  for _, variable in ipairs(register and insn:variables() or {}) do
    local kind = variable.register == register and insn.binary:type(variable.type)
    if kind and kind.kind == (variable.place == "register" and "pointer" or "array") then
      return variable
    end
  end
end

members.binary.data_at = function(binary, address)
  local variable = binary:static_at(address)
  local symbol = not variable and binary:symbol_at(address)
  return variable
    or symbol and { name = bina.demangle(symbol.name), address = symbol.address, size = symbol.size }
    or nil
end

--- A compiler folds an array's lower bounds into its address, which then lies in the variable before. So deep inside
--- one variable, the next may be meant, and only the source can tell.
---@param binary bina.Binary
---@param stream bina.Stream
---@return { name: string }?
local function static_of(binary, stream)
  local found = binary:data_at(stream.address)
  if not found or stream.stride == 0 or stream.address - found.address < 64 then
    return found
  end
  local beyond = found.address + (found.size or 0)
  local next_one = binary:data_at(beyond) or binary:data_at(beyond + 64)
  if not next_one or beyond - stream.address > (next_one.size or 0) then
    return found
  end
  local insn, named = stream.accesses[1].instruction, {}
  for word in (insn.file and (bina.source.lines(insn.file) or {})[insn.line] or ""):lower():gmatch("[%w_]+") do
    named[word] = true
  end
  local is_this, is_next = named[found.name:lower()], named[next_one.name:lower()]
  return is_this ~= is_next and (is_this and found or next_one) or nil
end

members.loop.variable_of = function(loop, stream)
  local binary = loop.binary
  local variable = stream.origin == "static" and static_of(binary, stream)
    or stream.origin == "argument" and parameter_in(loop.func, binary.argument_registers[stream.argument])
  for _, access in ipairs(variable and {} or stream.accesses) do
    local insn = access.instruction
    for _, operand in ipairs(insn.operands) do
      variable = variable
        or operand.kind == "memory" and (pointer_in(insn, operand.base) or pointer_in(insn, operand.index))
    end
  end
  return variable or nil
end
