-- Every module that reads a file, through each interface, in wall time over that of `objdump -d`.
-- Arguments narrow it: modules by name, and binaries by path. By default gzip, perl and gcc's cc1plus.
local bench = require("test.support.bench")
local support = require("test.support")

local MODULES = { "functions", "callgraph", "cfg", "loops", "disasm", "cqa", "diff", "report", "instrument", "script" }
local COLUMNS = { "text", "cold", "json", "csv", "Lua", "HTML", "C", "peak MB" }
local wanted, paths = bench.choose(MODULES, arg)

local function time(arguments, path, runs)
  return bench.time(("%s %s %s"):format(support.bina, arguments, support.quote(path)), runs)
end

--- The arguments for each column that a module has. "Lua" is a plugin that takes all the module's records.
local function interfaces(module, path)
  if module == "script" then
    return { Lua = "scripts/mnemonics.lua", C = "-m " .. bench.c_plugin("test/bench/mnemonics.c") }
  elseif module == "report" or module == "instrument" then
    return { [module == "report" and "HTML" or "text"] = ("-m %s -o %s"):format(module, support.path("written")) }
  end
  local other = module == "diff" and " " .. support.quote(path) or ""
  local text = "-m " .. module .. other
  -- Lua reads instructions through handles, as the script does, and not as millions of records.
  local from_lua = module ~= "disasm" and ("-m %s%s"):format(bench.lua_caller(module), other) or nil
  return { text = text, cold = text, json = text .. " --json", csv = text .. " --format csv", Lua = from_lua }
end

local function row_of(module, path, objdump, runs)
  local row, all = { ["peak MB"] = 0 }, interfaces(module, path)
  for _, column in ipairs(COLUMNS) do
    if all[column] then
      if column == "cold" then
        support.output({ "dd", "if=" .. path, "iflag=nocache", "count=0" }) -- drops it from the page cache
      end
      local seconds, peak = time(all[column], path, column == "cold" and 1 or runs)
      row[column], row["peak MB"] = seconds / objdump, math.max(row["peak MB"], column == "Lua" and 0 or peak)
    end
  end
  return row
end

local function one_function(path)
  local binary <close> = bina.open(path)
  local functions = support.list(binary:functions({ named = true }))
  if functions[1] then
    local alone = time("-m loops --json -f " .. support.quote(functions[(#functions + 1) // 2].name), path)
    bench.report("loops --json -f NAME, over the whole run", alone / time("-m loops --json", path, 1), 0.1)
  end
end

local cc1plus = support.output("gcc -print-prog-name=cc1plus"):match("[^\n]+")
for _, path in ipairs(paths[1] and paths or { bina.sys.which("gzip"), bina.sys.which("perl"), cc1plus }) do
  local size = bina.sys.stat(path).size
  local runs, is_huge = size < 1e6 and 5 or 1, size > 2e7
  local objdump = bench.time("objdump -d " .. support.quote(path), is_huge and 1 or 5)
  print(("\n%s, over the %.3f s of objdump -d"):format(bina.sys.basename(path), objdump))
  bench.row("", COLUMNS)
  for _, module in ipairs(wanted) do
    if module ~= "diff" or not is_huge or wanted ~= MODULES then -- which takes minutes there
      bench.row(module, COLUMNS, row_of(module, path, objdump, runs))
    end
  end
  if is_huge then
    one_function(path)
  end
end
support.clean_up()
