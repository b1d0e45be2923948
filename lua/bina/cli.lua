-- The command line: chooses between a module, a script, the prompt and the few commands of bina's own.
local plugins = require("bina.plugins")

local cli = {}

cli.HELP = [[
bina tells why a compiled program is slow, and what to change.

   bina -- ./app 100                    run it once, and rank the fixes by the time that they save
   bina -m cqa app                      the cost of each loop, without running it
   bina -m sample -- ./app 100          where the time goes
   bina -m report bina.out -o app.html  explore the results in a browser
   bina -e 'print(bin:count{ class = "div" })' app

Usage:
   bina -m MODULE [options] BINARY           analyse a file; never runs it
   bina -m MODULE [options] -- PROGRAM ARGS  run a program and analyse the run
   bina -m MODULE [options] FOLDER           show a stored run again
   bina [options] -- PROGRAM ARGS            the whole diagnosis
   bina SCRIPT.lua ARGS                      run a script
   bina -e CODE [BINARY]                     run a line of Lua, with the binary in `bin`
   bina -i [BINARY]                          a Lua prompt

   bina -m MODULE --help                     a module's options
   bina --list-modules                       the modules
   bina --explain [ID]                       what a finding means
   bina --new-plugin NAME [--lang c]         start a plugin of your own
   bina --version
]]

---@param list string[]
---@param first integer
---@param last? integer
---@return string[]
local function slice(list, first, last)
  return table.move(list, first, last or #list, 1, {})
end

--- The value of an option, in any spelling that argparse takes, among the words before `--`.
---@param words string[]
---@param short string?
---@param long string
---@return string?
local function peek(words, short, long)
  for i, word in ipairs(words) do
    if word == short or word == long then
      return words[i + 1] or bina.misuse("%s needs a value; see `bina --help`", word)
    elseif word:sub(1, #long + 1) == long .. "=" then
      return word:sub(#long + 2)
    elseif word:sub(1, 2) == short then
      return word:sub(3)
    end
  end
end

local function list_modules()
  local columns = { { "module" }, { "on" }, { "summary" } }
  local rows = {}
  for i, plugin in ipairs(plugins.all()) do
    rows[i] = {
      module = plugin.name,
      on = plugin.record and "run" or plugin.folders and "either" or "file",
      summary = plugin.summary,
    }
  end
  print(table.concat(bina.text.table(columns, rows), "\n"))
end

---@param id string?
---@param module string?
local function explain(id, module)
  local explanations = plugins.explanations(module and plugins.load(module) or nil)
  local ids = bina.keys(explanations)
  if id and not explanations[id] then
    local near = bina.text.nearest(id, ids)
    bina.misuse(
      "no finding has the id '%s'; %s",
      id,
      near and ("did you mean '%s'?"):format(near) or "`bina --explain` lists them"
    )
  end
  print(id and id .. "\n" or table.concat(ids, "\n"))
  for paragraph in (id and explanations[id] .. "\n" or ""):gmatch("(.-)\n") do
    print(table.concat(bina.text.wrap(paragraph, 100), "\n"))
  end
end

--- bina's own commands. Each gets the words before `--`, and the value that follows it.
---@type table<string, fun(words: string[], value: string?)>
local COMMANDS = {
  ["--list-modules"] = list_modules,
  ["--version"] = function()
    print("bina " .. bina.version)
  end,
  ["--explain"] = function(words, id)
    explain(id, peek(words, "-m", "--module"))
  end,
  ["--new-plugin"] = function(words, name)
    require("bina.scaffold").write(name or "", peek(words, nil, "--lang") or "lua")
  end,
}

--- Runs one of bina's own commands, if the words hold one.
---@param words string[]
---@param module string?
---@return boolean
local function own_command(words, module)
  for i, word in ipairs(words) do
    local command = COMMANDS[word:match("^[^=]*")]
    if command then
      command(words, word:match("=(.*)") or words[i + 1])
      return true
    elseif not module and (word == "-h" or word == "--help") then
      io.write(cli.HELP)
      return true
    end
  end
  return false
end

---@param no_debug boolean?
---@param jobs integer?
local function apply_settings(no_debug, jobs)
  bina._host.no_debug = no_debug
  bina.threads(jobs and math.min(jobs, 1024))
end

---@param path string
---@return boolean
local function is_script(path)
  local file <close> = bina.sys.type(path) == "file" and io.open(path) or nil
  return path:find("%.lua$") ~= nil or file ~= nil and (file:read(128) or ""):find("^#![^\n]*bina") ~= nil
end

--- Runs a script, -e or -i, if the arguments start with one. -j and --no-debug may come first.
---@param arguments string[]
---@return boolean
local function lua_command(arguments)
  local position, chunks, interactive, no_debug, jobs = 1, {}, false, nil, nil
  while true do
    local word, following = arguments[position] or "", arguments[position + 1]
    if word == "-e" then
      table.insert(chunks, following or bina.misuse("-e needs some Lua code"))
    elseif word:find("^%-j%d*$") then
      jobs = math.tointeger(tonumber(word == "-j" and following or word:sub(3)))
        or bina.misuse("-j takes a whole number")
    elseif word ~= "-i" and word ~= "--no-debug" then
      break
    end
    interactive, no_debug = interactive or word == "-i", no_debug or word == "--no-debug"
    position = position + ((word == "-e" or word == "-j") and 2 or 1)
  end
  local script = #chunks == 0 and not interactive and arguments[position]
  if not (interactive or #chunks > 0 or script and not script:find("^%-") and is_script(script)) then
    return false
  end
  apply_settings(no_debug, jobs)
  local scripting = require("bina.scripting")
  if script then
    scripting.run_script(script, slice(arguments, position + 1))
  else
    scripting.run_code(chunks, interactive, slice(arguments, position))
  end
  return true
end

---@param arguments string[]
---@return integer? status
function cli.main(arguments)
  if arguments[1] == "--complete" then
    return require("bina.completion").print(slice(arguments, 2))
  elseif lua_command(arguments) then
    return 0
  end
  local words, command = arguments, nil
  for i = #arguments, 1, -1 do
    if arguments[i] == "--" then
      words, command = slice(arguments, 1, i - 1), slice(arguments, i + 1)
    end
  end
  local name = peek(words, "-m", "--module")
  if own_command(words, name) then
    return 0
  elseif #arguments == 0 then
    io.stderr:write(cli.HELP)
    return 2
  elseif not (name or command or bina.sys.type(words[#words]) == "folder" or bina.sys.type(words[1]) == "folder") then
    bina.misuse("say what to do: `bina -m cqa BINARY` reads a file, `bina -- PROGRAM ARGS` runs it; see `bina --help`")
  end
  local plugin = plugins.load(name or "diagnose")
  local options, operands = require("bina.options").parse(plugin, words)
  apply_settings(options.no_debug, options.jobs)
  return require("bina.module").main(plugin, options, operands, command)
end

return cli
