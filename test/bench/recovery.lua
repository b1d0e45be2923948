-- How right the control flow is, against debug symbols, callgrind and compilers; and how the analysis scales.
-- Arguments: further C sources whose jump tables are scored.
local bench = require("test.support.bench")
local generated = require("test.support.generated")
local support = require("test.support")
local truth = require("test.support.truth")
local workloads = require("test.support.workloads")

local function function_starts()
  local libc = support.library("libc.so.6")
  local wanted, right, found, total = truth.function_starts(bina.open(libc).debug_file), 0, 0, 0
  for fn in bina.open(libc, { debug = false }):functions() do
    found, right = found + 1, right + (wanted[fn.address] and 1 or 0)
  end
  for _ in pairs(wanted) do
    total = total + 1
  end
  bench.report("function starts in libc: precision, %", 100 * right / found, 99.5)
  bench.report("function starts in libc: recall, %", 100 * right / total, 99.5)
end

--- Calls `visit(object, from, to)` for each jump in a callgrind file written without compression.
local function each_jump(path, visit)
  local object, target
  for line in io.lines(path) do
    if target and line:find("^0x") then
      visit(object, tonumber(line:match("^0x%x+")), target)
    end
    object = line:match("^ob=(.*)") or object
    target = tonumber(line:match("^jump=%d+ (0x%x+)") or line:match("^jcnd=[1-9]%d*/%d+ (0x%x+)") or "")
  end
end

local function has_edge(from, to)
  for successor in from.block:successors() do
    if successor.address == to then
      return from == from.block.last
    end
  end
end

local function callgrind_jumps()
  local seen, edges, opened, output = 0, 0, {}, support.path("callgrind.out")
  local options = "--collect-jumps=yes --dump-instr=yes --dump-line=no --compress-strings=no --compress-pos=no"
  for _, workload in ipairs(workloads.all()) do
    workloads.seconds(
      ("valgrind --tool=callgrind %s --callgrind-out-file=%s %s"):format(options, output, workload.command)
    )
    each_jump(output, function(object, from, to)
      opened[object] = opened[object] or bina.sys.stat(object) and bina.open(object, { debug = false })
      local fn = opened[object] and opened[object]:func(from)
      if not fn or fn ~= opened[object]:func(to) then
        return
      end
      local insn = opened[object]:instruction_at(from)
      if insn and (insn.flow == "next" or insn.flow == "return") then
        return -- valgrind shows each turn of a rep, and a retried atomic, as a jump
      end
      seen = seen + 1
      if insn and has_edge(insn, to) then
        edges = edges + 1
      else
        print(("  no edge in %s: %x -> %x"):format(object, from, to))
      end
    end)
  end
  bench.report(("of %d jumps that callgrind sees, edges, %%"):format(seen), 100 * edges / seen, 99.9)
end

local function jump_tables()
  local right, found, wanted = 0, 0, 0
  local sources = { "test/fixtures/flow/switches.c", "-x c " .. support.path("workloads/gen.i"), table.unpack(arg) }
  workloads.all()
  for _, source in ipairs(sources) do
    for _, compiler in ipairs({ "gcc", "clang", "clang-22" }) do
      for _, level in ipairs({ "-O0", "-O1", "-O2", "-O3", "-Os" }) do
        for _, model in ipairs({ "-fPIC", "-fno-pie" }) do
          local r, f, w = truth.score_tables(truth.jump_tables(source, compiler, level .. " " .. model))
          right, found, wanted = right + r, found + f, wanted + w
          if r ~= f or r ~= w then
            print(("  %s %s %s %s: %d right of %d found, %d wanted"):format(source, compiler, level, model, r, f, w))
          end
        end
      end
    end
  end
  bench.report(("of %d jump-table targets: precision, %%"):format(wanted), 100 * right / found, 99)
  bench.report("jump-table targets: recall, %", 100 * right / wanted)
end

local function scaling(name, small, large)
  local script = "for l in bin:loops{innermost = true} do l:streams() l:dependences() local _ = l.path_count end"
  local command = ("%s -e %s "):format(support.bina, support.quote(script))
  local base_time, base_memory = bench.time(command .. generated.many_blocks(2), 5)
  local small_time, small_memory = bench.time(command .. small, 5)
  local large_time, large_memory = bench.time(command .. large, 5)
  print(
    ("  %s: %.3f s and %d MB, then %.3f s and %d MB"):format(
      name,
      small_time,
      small_memory // 1,
      large_time,
      large_memory // 1
    )
  )
  bench.report(name .. ": time grows by", (large_time - base_time) / (small_time - base_time))
  bench.report(name .. ": memory grows by", (large_memory - base_memory) / (small_memory - base_memory))
end

function_starts()
scaling("10,000 to 100,000 blocks", generated.many_blocks(10000), generated.many_blocks(100000))
scaling("1,000 to 10,000 nested loops", generated.deep_nest(1000), generated.deep_nest(10000))
jump_tables()
callgrind_jumps()
support.clean_up()
