local support = require("test.support")

local folders = 0

local function new_folder()
  folders = folders + 1
  return support.path("profile" .. folders)
end

--- Profiles a command, and gives the records and the folder.
local function profile(command, folder)
  folder = folder or new_folder()
  local result = support.cli({ "-m", "profile", "-o", folder, "--", table.unpack(command) })
  assert(bina.sys.stat(folder .. "/profile.json"), result.err)
  return bina.json.decode(support.read(folder .. "/profile.json")), folder, result
end

--- The same from a program that runs on its own.
local function profile_alone(command, folder)
  folder = folder or new_folder()
  support.output({ support.bina, "-m", "instrument", "-o", command[1] .. ".counted", command[1] })
  support.run({ command[1] .. ".counted", env = { BINA_OUT = folder }, table.unpack(command, 2) })
  return support.json({ "-m", "profile", folder }), folder
end

local function summary(records, name)
  local fn, words = support.find(records.functions, "name", name), {}
  local function offset(address)
    return tonumber(address) - tonumber(fn.address)
  end
  for _, block in ipairs(fn.blocks) do
    words[#words + 1] = ("%d:%d"):format(offset(block.address), block.count)
  end
  table.sort(fn.edges, function(a, b)
    return offset(a.from) * 1000 + offset(a.to) < offset(b.from) * 1000 + offset(b.to)
  end)
  for _, edge in ipairs(fn.edges) do
    words[#words + 1] = ("%d>%d:%d"):format(offset(edge.from), offset(edge.to), edge.count)
  end
  for _, loop in ipairs(records.loops) do
    words[#words + 1] = loop["function"] == name
        and ("loop%d:%d/%d"):format(offset(loop.header), loop.iterations, loop.entries)
      or nil
  end
  return ("%d calls, %d instructions; %s"):format(fn.calls, fn.instructions, table.concat(words, " "))
end

describe("profile counts", function()
  for source, known in pairs({
    triad = { "triad_kernel", "1 calls, 28674 instructions; 0:1 2:4096 29:1 0>2:1 2>2:4095 2>29:1 loop2:4096/1" },
    column_walk = {
      "column_kernel",
      "1 calls, 12802 instructions; 0:1 2:64 17:3072 32:64 43:1 0>2:1 2>17:64 17>17:3008 17>32:64 32>2:63 32>43:1 "
        .. "loop2:64/1 loop17:3072/64",
    },
    switch_counts = {
      "switch_kernel",
      "1 calls, 10503 instructions; 0:1 9:1000 18:875 27:250 31:750 36:0 38:125 45:1000 55:1 0>9:1 9>18:875 9>45:125 "
        .. "18>27:250 18>31:500 18>36:0 18>38:125 27>31:250 31>45:750 38>45:125 45>9:999 45>55:1 loop9:1000/1",
    },
    straddle_chase = {
      "chase_kernel",
      "3 calls, 1301 instructions; 0:3 9:256 27:3 0>9:2 0>27:1 9>9:254 9>27:2 loop9:256/2",
    },
  }) do
    it("are those that " .. source .. " has by construction, in a run and on its own", function()
      local program = support.build("exact/" .. source .. ".c", "-O2")
      assert.equal(known[2], summary(profile({ program }), known[1]))
      assert.equal(known[2], summary(profile_alone({ program }), known[1]))
    end)
  end

  for _, how in ipairs({ "longjmp", "throw", "exit" }) do
    it("are exact when functions are left by " .. how, function()
      for _, count in ipairs({ profile, profile_alone }) do
        local records, calls = count({ support.build("patch/leaving.cpp", "-O2"), how }), {}
        for _, call in ipairs(records.calls) do
          calls[call.callee or ""] = call.caller == "middle" and call.count or calls[call.callee or ""]
        end
        assert.same({ before = 100, maybe_leave = 100, after = 90 }, calls)
      end
    end)
  end

  it("equal callgrind's for every function of a program", function()
    local program, out =
      support.build("behaviour/jump_table_unbounded.c", "-O2 -Wl,-z,now"), support.path("callgrind.out")
    support.output({ "valgrind", "-q", "--tool=callgrind", "--callgrind-out-file=" .. out, program })
    local records, compared = profile({ program }), 0
    for count, name in
      support
        .output({ "callgrind_annotate", "--threshold=100", out })
        :gmatch("([%d,]+) %b()%s+%?%?%?:([%a_][%w_]+) %[[^\n]*unbounded")
    do
      assert.equal(tonumber((count:gsub(",", ""))), support.find(records.functions, "name", name).instructions)
      compared = compared + 1
    end
    assert.is_true(compared >= 5)
  end)

  it("come by thread, with histograms, targets, units and static data", function()
    local records, folder = profile({ support.build("patch/subject.c", "-O2 -g -pthread"), "3" })
    local histogram = {
      { low = 1, high = 1, entries = 1 },
      { low = 2, high = 3, entries = 2 },
      { low = 8, high = 15, entries = 1 },
      { low = 64, high = 127, entries = 1 },
    }
    assert.same(histogram, support.find(records.loops, "id", "fill.1").histogram)
    local two = support.find(records.calls, "callee", "two")
    assert.same({ 20, "indirect" }, { two.count, two.kind })
    assert.matches("libc", support.find(records.calls, "callee", "printf").callee_object)
    assert.equal(1, support.find(support.find(records.functions, "name", "main").data, "name", "cells").reads)
    assert.matches("subject.c", records.units[1].name or records.units[2].name)
    assert.equal(4, #records.threads)
    assert.equal(3, support.json({ "-m", "profile", "--thread", "3", "-f", "fill", folder }).loops[1].iterations)
    assert.matches("no thread 9", support.cli({ "-m", "profile", "--thread", "9", folder }).err)
  end)

  it("are kept and marked partial after a crash", function()
    local records, _, result = profile({ support.build("patch/leaving.cpp", "-O2"), "crash" })
    assert.same({ 128 + 11, 10 }, { result.status, support.find(records.functions, "name", "before").calls })
    assert.matches("signal", records.partial)
    assert.matches("Partial", result.err)
  end)

  it("add up with --merge, outlive a rebuild, and are refused for another build", function()
    local program, folder = support.path("merged"), new_folder()
    support.output({ "cp", support.build("exact/triad.c", "-O2"), program })
    profile({ program }, folder)
    profile_alone({ program }, folder)
    assert.equal(2, support.json({ "-m", "profile", "--merge", "-f", "triad_kernel", folder }).functions[1].calls)
    support.run({ program .. ".counted", env = { BINA_OUT = support.path("unread") } })
    support.output({ "cp", support.build("exact/triad.c", "-O1"), program })
    assert.equal(2, support.json({ "-m", "profile", "--merge", "-f", "triad_kernel", folder }).functions[1].calls)
    assert.matches("another build", support.cli({ "-m", "profile", support.path("unread") }).err)
  end)
end)

describe("profile comments", function()
  local program = support.build("patch/remarks.c", "-O2 -g -w -fno-tree-vectorize")
  for habit, id in pairs({
    small_call = "inline-call",
    through_pointer = "one-target",
    aliased = "invariant-code",
    in_memory = "load-after-store",
    widened = "conversions",
    halves = "store-forwarding",
    random = "unpredictable-branch",
    rarely = "early-exit",
    saving = "saved-registers",
    filling = "unroll-loop",
    narrow_index = "sign-extension",
    skipping = "cold-in-hot-path",
    constants = "constant-reload",
  }) do
    it("name " .. id .. ", with a count and a line", function()
      local finding = support.find(profile({ program, habit }).findings, "id", id)
      assert.is_true(finding.count >= 65536 and finding.line > 0 and finding["function"] ~= "main")
    end)
  end

  it("name a library's detours to its own symbols", function()
    local source =
      "long sum; void add(long x) { sum += x; } void all(void) { for (long i = 0; i < 99999; i++) add(i); }"
    local library = support.build(support.write("detours.c", source), "-O2 -shared -fPIC")
    local caller = support.build(support.write("caller.c", "void all(void); int main(void) { all(); }"), library)
    local findings = profile({ caller }).findings
    assert.same(
      { 99999, "sum" },
      { support.find(findings, "id", "plt-call").count, support.find(findings, "id", "got-load").data }
    )
  end)

  it("count only what --only names", function()
    local folder = new_folder()
    support.output({
      support.bina,
      "-m",
      "profile",
      "--only",
      "remarks",
      "--only",
      "libm*",
      "-o",
      folder,
      "--",
      program,
      "clean",
    })
    local units = support.json({ "-m", "profile", folder }).units
    assert.same({ program, program }, { units[1].object, units[#units].object })
  end)

  it("leave a clean loop and a branch with a pattern alone", function()
    for _, habit in ipairs({ "clean", "pattern" }) do
      for _, finding in ipairs(profile({ program, habit }).findings) do
        assert.equal("main", finding["function"])
      end
    end
  end)

  it("stand under their source line and their instruction", function()
    local _, folder = profile({ program, "in_memory" })
    local out = support.output({ support.bina, "-m", "profile", "--annotate", "-f", "in_memory", folder })
    assert.matches("1,310,720 +%d+ | [^\n]*total %+= numbers[^\n]*\n +%^ each iteration waits", out)
    assert.matches("1,310,720 +%x+:? +add +%%%w+,0x%x+%(%%rip%)[^\n]*\n +%^ each iteration waits", out)
    support.cli({ "-m", "sample", "-o", folder, "--", program, "random" })
    assert.matches("COUNT +TIME\n", support.output({ support.bina, "-m", "profile", "--annotate", folder }))
  end)
end)

describe("profile exports", function()
  local program = support.build("patch/subject.c", "-O2 -g -pthread -Wl,--emit-relocs")
  local records, folder = profile({ program })

  local function export(format)
    support.output({ support.bina, "-m", "profile", "--format", format, "-o", support.path(format), folder })
    return support.path(format)
  end

  it("callgrind, as callgrind_annotate reads it", function()
    local report =
      support.output({ "callgrind_annotate", "--threshold=100", "--inclusive=yes", "--auto=no", export("callgrind") })
    local total = support.find(records.functions, "name", "choose").instructions + 60
    assert.equal(bina.text.count(records.instructions), report:match("([%d,]+) %b() +PROGRAM TOTALS"))
    assert.equal(bina.text.count(total), report:match("([%d,]+) %b() +%S+:choose "))
  end)

  it("folded stacks that add up", function()
    local total, text = 0, support.read(export("folded"))
    for count in text:gmatch(" (%d+)\n") do
      total = total + tonumber(count)
    end
    assert.near(records.instructions, total, 0.01 * total)
    assert.matches(";main;choose;two 40\n", text, 1, true)
  end)

  it("the call graph, as Graphviz reads it", function()
    assert.matches("choose", support.output({ "dot", "-Tsvg", export("dot") }))
  end)

  it("fdata, as BOLT reads it", function()
    assert.matches("\n1 fill 1a 1 fill 4 0 108\n", support.read(export("fdata")), 1, true)
    local bolt = support.run("ls /usr/bin/llvm-bolt* /usr/lib/llvm-*/bin/llvm-bolt").out:match("%S+")
    if bolt then
      local result = support.run({ bolt, program, "-data", support.path("fdata"), "-o", support.path("bolted") })
      assert.is_true(tonumber(result.out:match("(%d+) out of %d+ functions in the binary")) >= 6)
      assert.not_matches("invalid %(possibly stale%) profile", result.out .. result.err)
    end
  end)
end)
