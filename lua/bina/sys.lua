-- The part of bina.sys that is written in Lua.

---@class bina.sys
local sys = bina.sys

---@param path string
---@return string
function sys.basename(path)
  return path:match("([^/]+)/*$") or path
end

---@param path string
---@return string
function sys.dirname(path)
  return path:match("^(.+)/[^/]+/*$") or (path:find("^/") and "/" or ".")
end

--- What is at a path, after following links.
---@param path string
---@return "file"|"folder"|"other"|nil
function sys.type(path)
  local status = sys.stat(path)
  return status and status.type
end

--- A whole file.
---@param path string
---@return string? content
---@return string? problem
function sys.read(path)
  local file <close>, problem = io.open(path, "rb")
  if not file then
    return nil, problem
  end
  local content, reason = file:read("a")
  return content, reason and path .. ": " .. reason
end

---@class bina.NewFile
---@field file file*
---@field path string
---@field draft string?
local NewFile = {}
NewFile.__index = NewFile

--- Puts the file in place.
function NewFile:commit()
  ---@type boolean?, string?
  local ok, problem = self.file:close()
  if ok and self.draft then
    ok, problem = os.rename(self.draft, self.path)
  end
  if not ok then
    bina.fail("cannot write %s: %s", self.path, problem)
  end
  self.draft = nil
end

---@param ... string
function NewFile:write(...)
  local ok, problem = self.file:write(...)
  if not ok then
    bina.fail("cannot write %s: %s", self.path, problem)
  end
end

function NewFile:__close()
  if io.type(self.file) == "file" then
    self.file:close()
  end
  if self.draft then
    os.remove(self.draft)
  end
end

--- Starts a file that replaces `path` only on `commit`, so that a failure loses nothing. Hold it with `<close>`.
---@param path string
---@return bina.NewFile
function sys.create(path)
  local kind, process, draft = sys.type(path), sys.process(), nil
  if not kind or kind == "file" and not path:find("^/dev/std") and not path:find("^/dev/fd/") then
    path = sys.realpath(path) or path
    draft = ("%s/.bina-%s-%d-%x"):format(sys.dirname(path), process.host, process.id, math.random(0))
  end
  local file, problem = io.open(draft or path, draft and "wb" or "ab")
  if not file then
    bina.fail("cannot write %s: %s", path, tostring(problem):match("[^:]*$"):sub(2))
  end
  return setmetatable({ file = file, path = path, draft = draft }, NewFile)
end

--- Replaces a whole file, or fails and leaves it as it was.
---@param path string
---@param content string
function sys.write(path, content)
  local new <close> = sys.create(path)
  new:write(content)
  new:commit()
end

---@param from string
---@param to string
function sys.copy(from, to)
  local source <close> = bina.check(io.open(from, "rb"))
  local new <close> = sys.create(to)
  for chunk in source:lines(1 << 20) do
    new:write(chunk)
  end
  new:commit()
end

--- Makes a folder and those above it, unless they exist.
---@param path string
function sys.make_folders(path)
  if not sys.type(path) and sys.dirname(path) ~= path then
    sys.make_folders(sys.dirname(path))
  end
  local _, problem = sys.mkdir(path)
  if sys.type(path) ~= "folder" then
    bina.fail("cannot make the folder %s", problem)
  end
end

--- The file that a shell would run for a command name.
---@param name string
---@return string?
function sys.which(name)
  if name:find("/") then
    return sys.stat(name) and name
  end
  for folder in ((os.getenv("PATH") or "/usr/bin:/bin") .. ":"):gmatch("([^:]*):") do
    local path = (folder == "" and "." or folder) .. "/" .. name
    local status = sys.stat(path)
    if status and status.type == "file" and status.executable then
      return path
    end
  end
end

--- A word as a shell must be given it.
---@param word string
---@return string
function sys.quote(word)
  return word:find("^[%w_./:=,+@%%-]+$") and word or "'" .. word:gsub("'", [['\'']]) .. "'"
end
