-- What one process of a run stored: the folder FOLDER/RUN/RANK.
local sys = bina.sys

local FORMAT = 1

---@class bina.Part
---@field path string
---@field rank integer
---@field ranks integer? how many the job had
---@field command string[]?
---@field program string? the original path of the executable; behind a wrapper, of the one that it started
---@field build string? tells one build of the program from another
---@field status integer? nil if bina did not see the program end
---@field seconds number? wall time
---@field started integer? as `os.time` gives it
---@field host string?
---@field objects table<string, string> from an original path to its copy in FOLDER/objects
---@field checksums table<string, integer>? of the files that were there when the run ended
---@field clock number?
local Part = {}
Part.__index = Part

-- What part.json holds, and the type of each.
local STORED = {
  ranks = "integer",
  status = "integer",
  started = "integer",
  seconds = "float",
  command = "list string",
  program = "string",
  build = "string",
  host = "string",
  objects = "map string",
  checksums = "map integer",
}

---@param path string
---@return any
local function read_json(path)
  local content = sys.read(path)
  if not content then
    return nil
  end
  local value, problem = bina.json.decode(content)
  if problem then
    bina.fail("%s is damaged (%s); run the program again", path, problem)
  end
  return value
end

---@param value any
---@param kind string a type, or "list" or "map" and the type of its items
---@return boolean
local function is_a(value, kind)
  local container, item = kind:match("^(%a+) (%a+)$")
  if not container or type(value) ~= "table" then
    return (math.type(value) or type(value)) == kind
  end
  for key, each in pairs(value) do
    if type(key) ~= (container == "list" and "number" or "string") or not is_a(each, item) then
      return false
    end
  end
  return true
end

--- Reads a part. A program written by `instrument` leaves no part.json, and its part has only files.
---@param path string
---@return bina.Part
function Part.read(path)
  local stored = read_json(path .. "/part.json") or { format = FORMAT }
  if type(stored) ~= "table" or math.type(stored.format) ~= "integer" then
    bina.fail("%s/part.json was not written by bina", path)
  elseif stored.format > FORMAT then
    bina.fail("%s was written by a newer bina (format %d); upgrade to open it", path, stored.format)
  end
  local self = { path = path, rank = math.tointeger(tonumber(sys.basename(path))) }
  for key, kind in pairs(STORED) do
    self[key] = stored[key]
    if self[key] ~= nil and not is_a(self[key], kind) then
      bina.fail("%s/part.json is damaged (its `%s`); run the program again", path, key)
    end
  end
  self.objects = self.objects or bina.json.object({})
  return setmetatable(self, Part)
end

function Part:save()
  local stored = { format = FORMAT, version = bina.version }
  for key in pairs(STORED) do
    stored[key] = self[key]
  end
  self:store("part", stored)
end

--- The path for a file of a module's own format. Its name starts with the module's and a dot.
---@param name string
---@return string
function Part:file(name)
  return self.path .. "/" .. name
end

--- The paths of the files whose names match.
---@param glob string
---@return string[]
function Part:files(glob)
  local paths = {}
  for _, name in ipairs(sys.list(self.path) or {}) do
    paths[#paths + 1] = sys.match(glob, name) and self:file(name) or nil
  end
  return paths
end

--- Whether a module, or with nil any module, stored something here.
---@param module string?
---@return boolean
function Part:holds(module)
  for _, path in ipairs(self:files((module or "[!.]*") .. ".*")) do
    if sys.basename(path) ~= "part.json" then
      return true
    end
  end
  return false
end

--- Refuses a module's files if they have changed since the run: its figures would be wrong, and nothing might show it.
---@param module string?
function Part:verify(module)
  for name, checksum in pairs(module and self.checksums or {}) do
    if sys.match(module .. ".*", name) and sys.checksum(self:file(name)) ~= checksum then
      bina.fail("%s is damaged or missing; run the program again", self:file(name))
    end
  end
end

--- Keeps a value as NAME.json.
---@param name string
---@param value any
function Part:store(name, value)
  sys.write(self:file(name .. ".json"), bina.json.encode(value))
end

--- Gives back what `store` kept, or nil.
---@param name string
---@return any
function Part:load(name)
  return read_json(self:file(name .. ".json"))
end

--- A path as it is after a trip through JSON, which holds only Unicode.
---@param path string
---@return string
local function as_key(path)
  return (bina.json.decode(bina.json.encode(path)))
end

---@param status bina.Stat
---@return string
local function version_of(status)
  return ("%x-%x-%s"):format(status.size, math.floor(status.modified * 1e6), status.identity:match("%d+$"))
end

--- Copies a debug file that lies beside its binary. The system's are found by build id, and stay where they are.
---@param original string
---@param folder string
local function keep_debug_file(original, folder)
  local ok, opened = pcall(bina.open, original)
  local binary <close> = ok and opened or nil
  local debug_file = binary and binary.debug_file
  if debug_file and not debug_file:find("^/usr/lib/debug/") then
    sys.make_folders(folder .. "/.debug")
    sys.copy(debug_file, folder .. "/.debug/" .. sys.basename(debug_file))
  end
end

---@private
---@param name string
---@return string
function Part:copy_of(name)
  return ("%s/objects/%s"):format(sys.dirname(sys.dirname(sys.realpath(self.path) or self.path)), name)
end

--- Copies an object into the result folder, unless this build of it is there, so that the run outlives a rebuild.
---@param path string
---@return boolean kept false if there is no such file
function Part:keep(path)
  local status, key = sys.stat(path), as_key(path)
  if self.objects[key] or not status or status.type ~= "file" then
    return self.objects[key] ~= nil
  end
  local name = version_of(status) .. "/" .. sys.basename(key)
  local copy = self:copy_of(name)
  local ok, problem = pcall(function()
    if not sys.stat(copy) then
      sys.make_folders(sys.dirname(copy))
      keep_debug_file(path, sys.dirname(copy))
      sys.copy(path, copy)
    end
  end)
  if not ok then -- the measurements matter more, and are far smaller
    bina.warn(("%s; this run will open only while %s stays as it is"):format(problem, path))
  end
  self.objects[key] = name
  self:save()
  return true
end

--- Whether `keep` copied an object.
---@param path string
---@return boolean
function Part:has_copy(path)
  return self.objects[as_key(path)] ~= nil
end

---@type table<string, bina.Binary>
local opened = {}

--- Opens the copy that `keep` made, or else the file itself. All parts that ran one build get the same binary.
---@param path string
---@return bina.Binary
function Part:open(path)
  local name = self.objects[as_key(path)]
  local file = name and sys.realpath(self:copy_of(name)) or path
  if
    name
    and file == path
    and version_of(sys.stat(path) or { size = 0, modified = 0, identity = "0" }) ~= sys.dirname(name)
  then
    bina.fail("%s has changed since the run, and its copy is gone from the result folder", path)
  end
  opened[file] = opened[file] or bina.open(file, { as = path })
  return opened[file]
end

--- Names the program, which `keep` has copied. A linker may leave out the build id; the copy's version then stands in.
---@param path string
---@return bina.Binary? binary nil for a script
function Part:take_program(path)
  local is_elf, binary = pcall(self.open, self, path)
  self.program, self.build = path, is_elf and binary.build_id or sys.dirname(self.objects[as_key(path)])
  return is_elf and binary or nil
end

---@param path string
---@return boolean
local function is_system_program(path)
  return (path:find("^/usr/s?bin/") or path:find("^/s?bin/") or path:find("^/usr/libe?x?e?c?/")) ~= nil
end

--- A script, or a launcher such as `env` or `numactl`, stands for the user's program that it started.
---@private
function Part:see_through_wrapper()
  local is_script, best, largest = not self:take_program(self.program), nil, 0
  for _, path in ipairs((is_script or is_system_program(self.program)) and bina.keys(self.objects) or {}) do
    local is_shell = path:find("sh$") and is_system_program(path)
    local eligible = not (path:find("%.so") or is_shell) and (is_script or not is_system_program(path))
    local ok, binary = pcall(self.open, self, eligible and path or "")
    local size = ok
      and binary.kind == "executable"
      and binary.function_count + (is_system_program(path) and 0 or 1 << 32)
    if size and size > largest then
      best, largest = path, size
    end
  end
  self:take_program(best or assert(self.program))
end

--- Starts the part of a program that is about to run.
---@param path string
---@param command string[]
---@param program string
---@param ranks integer
---@return bina.Part
function Part.start(path, command, program, ranks)
  local self = Part.read(path)
  self.command, self.ranks, self.started, self.host = command, ranks, os.time(), sys.process().host
  self:keep(program)
  self:take_program(program)
  self:save()
  self.clock = sys.now()
  return self
end

--- Notes that the program has ended. A module that knows its time better has set `seconds` already.
---@param status integer
function Part:finish(status)
  self.status, self.seconds = status, (self.seconds or sys.now() - self.clock) + 0.0
  self:see_through_wrapper()
  self.checksums = bina.json.object({})
  for _, path in ipairs(self:files("[!.]*.*")) do
    self.checksums[sys.basename(path)] = sys.checksum(path)
  end
  self.checksums["part.json"] = nil
  self:save()
end

return Part
