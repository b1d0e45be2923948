-- Scripts, -e and the prompt.
local errors = require("bina.errors")

local scripting = {}

---@param name string
---@param arguments string[]
local function set_arg(name, arguments)
  _G.arg = table.move(arguments, 1, #arguments, 1, { [0] = name, [-1] = bina.executable })
end

---@param path string
---@param arguments string[]
function scripting.run_script(path, arguments)
  set_arg(path, arguments)
  bina.check(loadfile(path, "t"))(table.unpack(arguments))
end

--- Compiles an expression or statements.
---@param code string
---@param name string
---@return function?
---@return string? problem
local function compile(code, name)
  local expression = load("return " .. code, name, "t")
  if expression then
    return expression
  end
  return load(code, name, "t")
end

---@param value any
---@return string
local function spell(value)
  local ok, json = pcall(bina.json.encode, value)
  local is_plain = type(value) == "table" and not (getmetatable(value) or {}).__tostring
  return bina.text.clean(is_plain and ok and json or tostring(value))
end

--- Prints what an expression gave.
---@param ... any
local function show(...)
  local values = table.pack(...)
  for i = 1, values.n do
    io.write(spell(values[i]), i < values.n and "\t" or "\n")
  end
end

--- Reads lines until they compile, or cannot.
---@return function? chunk nil at the end of the input
local function read_chunk()
  local code = bina._host.read_line("> ")
  while code do
    local chunk, problem = compile(code, "=stdin")
    local more = not chunk and assert(problem):find("<eof>$") and bina._host.read_line(">> ")
    if not more then
      return chunk or function()
        bina.check(nil, problem)
      end
    end
    code = code .. "\n" .. more
  end
end

---@return string?
local function history_path()
  local home = os.getenv("HOME")
  local state = os.getenv("XDG_STATE_HOME") or home and home .. "/.local/state"
  if state and bina.sys.isatty(io.stdin) and pcall(bina.sys.make_folders, state .. "/bina") then
    return state .. "/bina/history"
  end
end

local function prompt()
  local history = history_path()
  if history then
    print(("bina %s, %s.%s Ctrl-D leaves."):format(bina.version, _VERSION, _G.bin and " The binary is `bin`." or ""))
    bina._host.load_history(history)
  end
  for chunk in read_chunk do
    if history then
      bina._host.save_history(history)
    end
    errors.status_of(function()
      show(chunk())
    end)
  end
end

--- Runs the code of each -e, then the prompt if it was asked for. The first argument is opened as `bin`.
---@param chunks string[]
---@param interactive boolean
---@param arguments string[]
function scripting.run_code(chunks, interactive, arguments)
  set_arg("bina", arguments)
  _G.bin = arguments[1] and bina.open(arguments[1])
  for _, code in ipairs(chunks) do
    -- A call stays a statement, so that `-e 'io.write(1)'` prints no file handle.
    show((load(code, "=(command line)", "t") or bina.check(compile(code, "=(command line)")))())
  end
  if interactive then
    prompt()
  end
end

return scripting
