-- Every module that runs a program: its wall time over the program's own, with a cold cache of rewritten files and a
-- warm one, beside its peer's; and the time to show the stored run through each interface, over the same.
-- Arguments narrow it: modules by name, and `small` or `large`.
local bench = require("test.support.bench")
local support = require("test.support")

local MODULES = { "sample", "profile", "diagnose", "decan", "memprof", "numa", "phases", "mica" }
local COLUMNS = { "cold", "warm", "peer", "over peer", "text", "json", "csv", "Lua", "HTML" }
local CACHEGRIND = "valgrind --tool=cachegrind --cache-sim=yes --cachegrind-out-file=%s"
local PEERS = {
  sample = bina.sys.which("perf") and "perf record -N -F 499 -e cpu-clock:u --call-graph dwarf -o %s",
  profile = "valgrind --tool=callgrind --collect-jumps=yes --dump-instr=yes --callgrind-out-file=%s",
  memprof = CACHEGRIND,
  numa = CACHEGRIND,
  phases = "valgrind --tool=exp-bbv --bb-out-file=%s --pc-out-file=/dev/null",
}
local PROGRAMS = {
  small = "gzip -9 -c doc/lua-reference.md",
  large = [[perl -e 'my %h; $h{$_ * 7919 % 50021} .= chr(97 + $_ % 26) for 1 .. 1e6; print scalar sort values %h']],
}
local wanted, sizes = bench.choose(MODULES, arg)

local function row_of(module, command, native)
  local folder, cache = support.path("results"), support.path("cache")
  local function time(arguments)
    return bench.time(("BINA_CACHE=%s %s %s"):format(cache, support.bina, arguments), 1) / native
  end
  local run, show = ("-m %s -o %s -- %s"):format(module, folder, command), ("-m %s %s"):format(module, folder)
  support.output({ "rm", "-rf", folder, cache })
  if module == "decan" then -- which takes the hot loops from it
    time(("-m sample -o %s -- %s"):format(folder, command))
  end
  local row = { cold = time(run) }
  row.warm = time(run)
  if PEERS[module] then
    row.peer = bench.time(("%s %s"):format(PEERS[module]:format(support.path("peer")), command), 1) / native
    row["over peer"] = row.warm / row.peer
  end
  row.text, row.json, row.csv = time(show), time(show .. " --json"), time(show .. " --format csv")
  row.Lua = time(("-m %s %s"):format(bench.lua_caller(module), folder))
  row.HTML = time(("-m report %s -o %s"):format(folder, support.path("report.html")))
  return row
end

for _, size in ipairs(sizes[1] and sizes or { "small", "large" }) do
  local command = assert(PROGRAMS[size], size .. " is no module, `small` or `large`")
  local native = bench.time(command)
  print(("\n%s, over the %.3f s of its own run"):format(command:match("%S+"), native))
  bench.row("", COLUMNS)
  for _, module in ipairs(wanted) do
    bench.row(module, COLUMNS, row_of(module, command, native))
  end
end
support.clean_up()
