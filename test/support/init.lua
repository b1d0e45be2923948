-- What every spec shares: running commands, building fixtures, and a scratch folder.
local support = {}

support.bina = bina.executable

local scratch

--- A path in a folder that is removed after the tests.
function support.path(name)
  scratch = scratch or assert(io.popen("mktemp -d")):read("l")
  return scratch .. "/" .. name
end

function support.clean_up()
  if scratch then
    os.execute("rm -rf " .. support.quote(scratch))
  end
end

function support.quote(word)
  return "'" .. tostring(word):gsub("'", [['\'']]) .. "'"
end

function support.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

--- Writes a scratch file and returns its path.
function support.write(name, content)
  local path = support.path(name)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(content))
  return path
end

--- Runs a shell line, or a list of words with optional `env`, `cwd` and `stdin`. Gives { out, err, status }.
function support.run(command)
  local line, input = command, "/dev/null"
  if type(command) == "table" then
    local words = { command.cwd and "cd " .. support.quote(command.cwd) .. " && env" or "env" }
    for name, value in pairs(command.env or {}) do
      words[#words + 1] = support.quote(name .. "=" .. value)
    end
    for _, word in ipairs(command) do
      words[#words + 1] = support.quote(word)
    end
    line, input = table.concat(words, " "), command.stdin and support.write("stdin", command.stdin) or input
  end
  local errors = support.path("stderr")
  local pipe = assert(io.popen(("(%s\n) <%s 2>%s"):format(line, support.quote(input), support.quote(errors))))
  local out = pipe:read("a")
  local _, how, code = pipe:close()
  return { out = out, err = support.read(errors), status = how == "signal" and 128 + code or code }
end

--- The stdout of a command that must succeed.
function support.output(command)
  local result = support.run(command)
  assert(result.status == 0, ("status %d: %s"):format(result.status, result.err))
  return result.out
end

local function with_bina(arguments, ...)
  local command = { env = arguments.env, cwd = arguments.cwd, stdin = arguments.stdin, support.bina, ... }
  return table.move(arguments, 1, #arguments, #command + 1, command)
end

--- Runs bina with a list of arguments.
function support.cli(arguments)
  return support.run(with_bina(arguments))
end

--- The decoded output of `bina --json ARGUMENTS`, which must succeed. Null fields are nil.
function support.json(arguments)
  return bina.json.decode(support.output(with_bina(arguments, "--json")))
end

local compilers = { c = "gcc", S = "gcc", s = "gcc", cpp = "g++", f90 = "gfortran", F90 = "gfortran" }
local built, builds = {}, 0

--- Builds a file of test/fixtures (or any absolute path), once for each set of flags, and returns the program's path.
function support.build(source, flags, compiler)
  local path = source:find("^/") and source or "test/fixtures/" .. source
  local stem, extension = path:match("([^/]+)%.(%w+)$")
  local command = ("%s %s %s"):format(compiler or compilers[extension], support.quote(path), flags or "-O2 -g")
  if not built[command] then
    builds = builds + 1
    local folder = support.path("build" .. builds)
    local modules = extension:lower() == "f90" and " -J" .. folder or ""
    support.output(("mkdir %s && %s%s -o %s/%s"):format(folder, command, modules, folder, stem))
    built[command] = folder .. "/" .. stem
  end
  return built[command]
end

--- The first record of a list whose `key` has this value.
function support.find(records, key, value)
  for _, record in ipairs(records) do
    if record[key] == value then
      return record
    end
  end
end

--- The values of an iterator, or one field of each, as a list.
function support.list(iterator, field)
  local values = {}
  for value in iterator do
    values[#values + 1] = field and value[field] or value
  end
  return values
end

--- The path of a system library, such as "libc.so.6".
function support.library(name)
  return support.output("realpath $(gcc -print-file-name=" .. name .. ")"):match("[^\n]+")
end

return support
