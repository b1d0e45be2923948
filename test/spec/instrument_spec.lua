local support = require("test.support")

local function instrument(probe, old, new)
  return support.cli({ "-m", "instrument", "--probe", probe, "-o", new or support.path("new"), old })
end

local function run_alone(command, env)
  command.env = env or {}
  command.env.BINA_OUT = command.env.BINA_OUT or support.path("alone.out")
  support.output({ "rm", "-rf", support.path("alone.out") })
  return support.run(command)
end

describe("instrument", function()
  local subject = support.build("patch/subject.c", "-O2 -g -pthread")

  it("writes a file that strip and gdb handle, and that still unwinds", function()
    local program = support.build("behaviour/exceptions.cpp", "-O2")
    instrument("memory", program)
    support.output({ "strip", support.path("new") })
    assert.equal(support.output({ program }), run_alone({ support.path("new") }).out)
    assert.equal("", support.run({ "readelf", "-a", "--debug-dump=frames", support.path("new") }).err)
    if bina.sys.which("gdb") then
      instrument("blocks", support.build("behaviour/fatal_signal.c", "-O0"))
      local session = run_alone({
        "gdb",
        "-q",
        "-batch",
        "-ex",
        "set backtrace past-main",
        "-ex",
        "run",
        "-ex",
        "bt",
        support.path("new"),
      })
      assert.matches("#0 [^\n]* main .*_start", session.out)
    end
  end)

  it("rewrites a library, whose counts add to the program's", function()
    local library =
      support.build(support.write("part.c", "int part(int x) { return x + 1; }"), "-O2 -shared -fPIC -Wl,-soname,part")
    local source = "int part(int); int main(void) { int x = 0; while (x < 70) x = part(x); return x; }"
    local program = support.build(support.write("whole.c", source), "-O2 " .. library)
    support.output({ "mkdir", support.path("libraries") })
    instrument("blocks", library, support.path("libraries/part"))
    instrument("blocks", program)
    assert.equal(70, run_alone({ support.path("new") }, { LD_LIBRARY_PATH = support.path("libraries") }).status)
    local functions = support.json({ "-m", "profile", support.path("alone.out") }).functions
    assert.same(
      { 70, 1 },
      { support.find(functions, "name", "part").calls, support.find(functions, "name", "main").calls }
    )
  end)

  it("lists a function that cannot move, which stays and works", function()
    local source = support.write(
      "stuck.c",
      [[
      int stuck(void);
      __asm__(".type stuck, @function\nstuck: call 1f\n1: pop %rax\n"
              "movzbl 6(%rax), %eax\nret\n.byte 9\n.size stuck, . - stuck");
      int main(void) { return stuck(); }]]
    )
    local report = support.json({ "-m", "instrument", "-o", support.path("new"), support.build(source) })
    assert.matches("its own address", support.find(report.skipped, "name", "stuck").reason)
    assert.equal(9, run_alone({ support.path("new") }).status)
  end)

  it("leaves V8's built-ins in place", function()
    local report = support.json({ "-m", "instrument", "-o", support.path("new"), support.build("patch/v8.c", "-O2") })
    assert.matches("built into V8", support.find(report.skipped, "name", "builtin").reason)
    assert.equal("1 1\n", run_alone({ support.path("new") }).out)
  end)

  it("refuses Go, setuid, Knights Corner, unlinked and rewritten files with the cause, and writes nothing", function()
    local copy = support.path("refused")
    for message, change in pairs({
      ["Go program"] = "objcopy --add-section .go.buildinfo=/etc/passwd %s",
      ["disagree"] = "printf '\\1' | dd of=%s bs=1 seek=251 conv=notrunc", -- moves the segment with the code
      ["setuid"] = "chmod u+s %s",
      ["not run or rewrite"] = "elfedit --output-mach k1om %s",
      ["not linked"] = "gcc -c test/fixtures/patch/subject.c -o %s",
      ["rewritten it already"] = support.bina .. " -m instrument -o %s " .. subject,
    }) do
      support.output(("rm -f %s; cp %s %s && %s"):format(copy, subject, copy, change:format(copy)))
      local result = instrument("none", copy, support.path("never"))
      assert.matches(message, result.err, 1, true)
      assert.same({ 1 }, { result.status, bina.sys.stat(support.path("never")) and "a file" or nil })
    end
  end)

  it("never overwrites the original, and keeps the old output if the disk is full", function()
    assert.matches("is the original", instrument("none", subject, subject).err)
    local old = support.write("old", "kept")
    local result =
      support.run(("trap '' XFSZ; ulimit -f 8; %s -m instrument -o %s %s"):format(support.bina, old, subject))
    assert.matches("cannot write .*old", result.err)
    assert.equal("kept", support.read(old))
  end)

  it("lets the program run if its data cannot be kept", function()
    instrument("blocks", subject)
    local result = run_alone({ support.path("new"), "3" }, { BINA_OUT = "/dev/null/out" })
    assert.same({ support.run({ subject }).out, 3 }, { result.out, result.status })
    assert.matches("not recorded", result.err)
  end)

  it("stops a trace at its limit, and marks it partial", function()
    local code = [[
      local patch, count = bin:patch(), 0
      patch:trace(function() count = count + 1 end)
      patch:write("limited")
      os.execute("rm -rf bina.out; BINA_TRACE_LIMIT='300 kB' ./limited clean")
      print(assert(patch:read()).partial, count > 1000, bina.sys.stat("bina.out/1/0/patch.log").size < 310000)
    ]]
    local out =
      support.output({ support.bina, "-e", code, support.build("patch/remarks.c", "-O2 -w"), cwd = support.path("") })
    assert.matches("BINA_TRACE_LIMIT.*\ttrue\ttrue\n", out)
  end)
end)
