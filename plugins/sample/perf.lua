-- Reads a profile that `perf record` wrote, through `perf script`.
local native = require("sample.native")

local perf = {}

---@param path string
---@param arguments string
---@return file*
local function ask_perf(path, arguments)
  return assert(io.popen(("perf %s -f -i %s 2>/dev/null"):format(arguments, bina.sys.quote(path))))
end

--- Why a binary is not the one that was recorded, or nil if it is. perf pads a short id with zeros.
---@param binary bina.Binary
---@param id string?
---@param path string of the profile
---@return string?
local function difference(binary, id, path)
  if id then
    return id:find(binary.build_id or "-", 1, true) ~= 1 and "its build id differs" or nil
  end
  local is_newer = assert(bina.sys.stat(binary.path)).modified > assert(bina.sys.stat(path)).modified
  return is_newer and "it is the newer file, and the profile has no build id for it (link with -Wl,--build-id)" or nil
end

--- Opens the files that a profile names, and refuses one that has been rebuilt since.
---@param path string
---@param program bina.Binary? takes the place of the file with its build id or, without one, its name
---@return fun(object: string): bina.Binary?
local function opener(path, program)
  local ids, opened = {}, {}
  local list <close> = ask_perf(path, "buildid-list")
  for id, object in list:read("a"):gmatch("(%x+) +([^\n]+)") do
    ids[object], opened[object] = id, program and not difference(program, id, path) and program or nil
  end
  if program and not next(opened) and (program.build_id or difference(program, nil, path)) then
    bina.fail("%s has no samples of this build of %s; record it again", path, program.path)
  end
  return function(object)
    if opened[object] == nil then
      local namesake = program and not ids[object] and program.name == bina.sys.basename(object) and program.path
      local ok, binary = pcall(bina.open, namesake or object)
      local why = ok and difference(binary, ids[object], path)
      if why then
        bina.fail("%s was rebuilt after %s was recorded: %s; record it again", object, path, why)
      end
      opened[object] = ok and binary
    end
    return opened[object] or nil
  end
end

---@class sample.PerfReader
---@field recording sample.Recording
---@field numbers table<string|integer, integer> of objects by path, and of threads by id
---@field maps table<string, { pid: integer, start: integer, size: integer, offset: integer }[]> by path
---@field stacks table<string, integer[]>
---@field stack integer[]? the one being read
---@field event string? the first; others are left out
local Reader = {}
Reader.__index = Reader

---@param list any[]
---@param key string|integer
---@param value any
---@return integer
function Reader:number(list, key, value)
  if not self.numbers[key] then
    table.insert(list, value)
    self.numbers[key] = #list
  end
  return self.numbers[key]
end

---@param object string
---@param offset integer?
function Reader:add_frame(object, offset)
  local stack = assert(self.stack)
  local in_kernel = object:find("^%[kernel") or object:find("%.ko[.%a]*$")
  local binary = offset and not in_kernel and object:find("^/") and self.recording.open(object)
  local address = binary and native.address_of_offset(binary, offset - (#stack > 3 and 1 or 0))
  object = in_kernel and "[kernel]" or object
  table.insert(stack, self:number(self.recording.objects, object, object))
  table.insert(stack, address or 0)
end

function Reader:end_stack()
  local stack = self.stack
  self.stack = nil
  if not stack or #stack == 3 then
    return
  end
  local key = stack[1] .. " " .. table.concat(stack, " ", 4)
  local known = self.stacks[key]
  if known then
    known[2], known[3] = known[2] + 1, known[3] + stack[3]
  else
    self.stacks[key] = stack
    table.insert(self.recording.stacks, stack)
  end
end

--- A sample without a call chain has a run-time address, where the frames of a chain have offsets in their files.
---@param object string
---@param pid integer
---@param address integer
---@return integer?
function Reader:offset_of(object, pid, address)
  local maps = self.maps[object] or {}
  local inherited = nil
  for i = #maps, 1, -1 do
    local map = maps[i]
    if math.ult(address - map.start, map.size) then
      inherited = inherited or address - map.start + map.offset
      if map.pid == pid then
        return address - map.start + map.offset
      end
    end
  end
  return inherited
end

---@param line string
function Reader:read(line)
  local offset, object = line:match("^\t *(%x+) %((.*)%)$")
  if offset then
    return self.stack and object ~= "inlined" and self:add_frame(object, tonumber(offset, 16))
  end
  self:end_stack()
  local pid, start, size, from, path = line:match("MMAP2? (%d+)/%d+: %[(%w+)%((%w+)%) @ (%w+).-%]: %S+ (.*)$")
  if pid then
    self.maps[path] = self.maps[path] or {}
    table.insert(
      self.maps[path],
      { pid = tonumber(pid), start = tonumber(start), size = tonumber(size), offset = tonumber(from) }
    )
    return
  end
  local process, thread, period, event, rest = line:match("^ *(%d+)/(%d+) +(%d+) +(%S+):(.*)$")
  self.event = self.event or event
  if not event or event ~= self.event then
    return
  end
  local ids = { math.tointeger(process), math.tointeger(thread) }
  self.stack = { self:number(self.recording.threads, ids[2], ids), 1, math.tointeger(period) }
  local address, leaf = rest:match("(%x+) %((.*)%)$")
  if address then
    self:add_frame(leaf, self:offset_of(leaf, ids[1], tonumber(address, 16)))
  end
end

---@param path string
---@param program bina.Binary?
---@return sample.Recording
function perf.read(path, program)
  local file <close> = bina.check(io.open(path, "rb"))
  if file:read(8) ~= "PERFILE2" then
    bina.fail("%s is not a profile that `perf record` wrote", path)
  elseif not bina.sys.which("perf") then
    bina.fail("reading %s needs the `perf` program, which is not on PATH", path)
  end
  local recording = { kernel = true, lost = 0, in_probes = 0, objects = {}, threads = {}, stacks = {} }
  recording.open = opener(path, program)
  local reader = setmetatable({ recording = recording, numbers = {}, maps = {}, stacks = {} }, Reader)
  local script = ask_perf(path, "script -F pid,tid,period,event,ip,dso --show-mmap-events")
  for line in script:lines() do
    reader:read(line)
  end
  reader:end_stack()
  if not script:close() then
    bina.fail("perf cannot read %s; `perf script -i %s` tells why", path, bina.sys.quote(path))
  end
  recording.method, recording.event =
    "perf record", reader.event and not reader.event:find("clock") and reader.event or nil
  return recording
end

return perf
