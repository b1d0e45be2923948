-- The static modules beside `objdump -d`: make bench BENCH=speed [ARGS="BINARY..."]. By default, on gcc's cc1.
local bench = require("test.support.bench")
local support = require("test.support")

for _, path in ipairs(arg[1] and arg or { support.output("gcc -print-prog-name=cc1"):match("[^\n]+") }) do
  local function time(arguments)
    return bench.time(("%s %s %s"):format(support.bina, arguments, support.quote(path)), 2)
  end
  local binary <close> = bina.open(path)
  local functions = support.list(binary:functions({ named = true }))
  local objdump = bench.time("objdump -d " .. support.quote(path), 1)
  local loops, memory = time("-m loops --json")
  print(("%s: objdump -d takes %.1f s"):format(binary.name, objdump))
  bench.report("loops --json, over objdump", loops / objdump, 0.33)
  bench.report("loops --json, peak MB", memory, 700)
  bench.report(
    "loops --json -f NAME, over the whole run",
    time("-m loops --json -f " .. functions[#functions // 2].name) / loops,
    0.1
  )
  bench.report("disasm, over objdump", time("-m disasm") / objdump, 0.5)
  bench.report("a script that counts mnemonics, over objdump", time("scripts/mnemonics.lua") / objdump, 1)
  for _, module in ipairs({ "functions", "callgraph", "cfg" }) do
    bench.report(module .. " --json, over objdump", time("--json -m " .. module) / objdump)
  end
end
support.clean_up()
