local support = require("test.support")
local cli = support.cli

--- Checks that a command is refused in one line.
local function refused(status, pattern, arguments)
  local result = cli(arguments)
  assert.same({ status, "" }, { result.status, result.out })
  assert.matches("^bina: [^\n]*\n$", result.err)
  assert.matches(pattern, result.err)
end

local function ids(arguments)
  return support.list(bina.each(support.json({ "-m", "loops", table.unpack(arguments) }).loops), "id")
end

describe("the command line", function()
  local program = support.build("nests.c", "-O1 -g")

  it("names what is wrong with a file", function()
    for pattern, path in pairs({
      ["o such file"] = support.path("missing"),
      empty = support.write("nothing", ""),
      truncated = support.write("half", support.read(program):sub(1, 3000)),
      script = support.write("wrapper", "#!/bin/sh\nexec app\n"),
      ELF = support.write("notes", ("words "):rep(40)),
      folder = "test",
    }) do
      refused(1, pattern, { "-m", "loops", path })
    end
  end)

  it("gives status 2 for misuse", function()
    refused(2, "did you mean 'loops'", { "-m", "lopos", program })
    refused(2, "unknown option '%-%-tpo'", { "-m", "loops", "--tpo", "3", program })
    refused(2, "whole number", { "-m", "loops", "--top", "many", program })
    refused(2, "name a binary", { "-m", "loops" })
    refused(2, "too many", { "-m", "loops", program, program })
    refused(2, "smooth.2", { "-m", "loops", "-l", "scale", program })
    refused(2, "say what to do", { program })
    refused(2, "%-%- PROGRAM", { "-m", "sample", program })
    refused(2, "no finding", { "--explain", "nonsense" })
  end)

  it("selects loops by id, line and address", function()
    local inner = support.json({ "-m", "loops", "-l", "columns.2", program }).loops
    assert.equal(1, #inner)
    local line = inner[1].line
    for _, selector in ipairs({ "nests.c:" .. line, "fixtures/nests.c:" .. line + 1, inner[1].header }) do
      assert.same({ "columns.2" }, ids({ "-l", selector, program }))
    end
    assert.same({ "columns.1", "columns.2" }, ids({ "-l", "columns.1", program }))
    assert.same({ "scale.1", "search.1", "shift.1" }, ids({ "-f", "s[ce]*", "-f", "shift", program }))
    refused(1, "matches no function", { "-m", "loops", "--json", "-f", "absent", program })
    refused(1, "matches no loop", { "-m", "loops", "--json", "-l", "sts.c:" .. inner[1].line, program })
  end)

  it("selects by mangled, demangled and unqualified names", function()
    local code = "namespace n { struct G { int operator[](int); int sum(int *); }; }\n"
      .. "int n::G::operator[](int i) { return i; }"
      .. "int n::G::sum(int *p) { int s = 0; while (*p) s += *p++; return s; }"
    local library = support.build(support.write("names.cpp", code), "-O1 -shared")
    for _, glob in ipairs({ "_ZN1n1G3sumEPi", "n::G::sum", "G::s*", "sum", "n::G::sum(int*)" }) do
      assert.same({ "names:_ZN1n1G3sumEPi.1" }, ids({ "-f", glob, library }))
    end
    assert.same({ "names:_ZN1n1G3sumEPi.1" }, ids({ "-l", "names:n::G::sum.1", library }))
    assert.equal(1, #support.json({ "-m", "functions", "-f", "n::G::operator[]", library }).functions)
  end)

  it("replaces an output file only on success, and never the input", function()
    local path = support.write("kept.json", "mine")
    refused(1, "matches no", { "-m", "loops", "--json", "-f", "absent", "-o", path, program })
    assert.equal("mine", support.read(path))
    assert.equal(0, cli({ "-m", "loops", "--json", "-o", path, program }).status)
    assert.same(support.json({ "-m", "loops", program }), bina.json.decode(support.read(path)))
    refused(2, "overwrite", { "-m", "loops", "-o", program, program })
    refused(1, "No space", { "-m", "loops", "--json", "-o", "/dev/full", program })
  end)

  it("runs scripts, code and a prompt", function()
    local script = support.write("echo.lua", "print(arg[0]:match('[^/]*$'), #arg, ...)")
    assert.equal("echo.lua\t2\t-m\t--\n", cli({ script, "-m", "--" }).out)
    assert.equal("main\n", cli({ "-e", "print(bin:func('main'))", program }).out)
    assert.equal("false\n", cli({ "--no-debug", "-e", "bin.has_source", program }).out)
    local session = cli({ "-i", program, stdin = "for i = 1, 2 do\nx = i end\nerror('slip')\nx + 1, {bin.kind}\n" })
    assert.matches('3\t["executable"]\n', session.out, 1, true)
    assert.matches("slip", session.err)
    local failed = cli({ "-e", "local function inner() error('boom') end inner()" })
    assert.equal(1, failed.status)
    assert.matches("boom.*traceback.*inner", failed.err)
  end)

  it("loads nothing from the current folder", function()
    local folder = support.path("traps")
    bina.sys.make_folders(folder)
    for _, name in ipairs({ "argparse", "loops", "planted" }) do
      bina.sys.write(("%s/%s.lua"):format(folder, name), "os.exit(99)")
    end
    assert.equal(0, cli({ "-m", "loops", program, cwd = folder, env = { LUA_PATH = "./?.lua;;" } }).status)
    assert.equal(2, cli({ "-m", "planted", program, cwd = folder, env = { BINA_PLUGIN_PATH = ":" } }).status)
  end)

  it("lists modules, each with its help", function()
    local listed = cli({ "--list-modules" })
    assert.equal("", listed.err)
    for name in listed.out:gmatch("\n(%S+)") do
      assert.matches("^" .. name .. ": .*bina .*%-%-format", cli({ "-m", name, "--help" }).out)
    end
  end)

  it("completes modules, options and their values in bash", function()
    local function completed(line)
      local script = ". scripts/completion/bina.bash; COMP_WORDS=(bina %s); COMP_CWORD=$((${#COMP_WORDS[@]} - 1));"
        .. ' _bina "$0"; echo "${COMPREPLY[@]}"'
      return support.output({ "bash", "-c", script:format(line), support.bina })
    end
    assert.equal("diff disasm\n", completed("-m di"):gsub("diagnose ", ""))
    assert.equal("--syntax\n", completed("-m disasm --sy"))
    assert.equal("text json csv dot\n", completed("-m cfg --format ''"))
    assert.equal("\n", completed("-m sample -- ./app --"))
  end)

  it("writes graphs that Graphviz reads", function()
    for _, module in ipairs({ "cfg", "callgraph" }) do
      local dot = cli({ "-m", module, "--format", "dot", "-f", "main", "-f", "columns", program }).out
      assert.matches("columns", support.output({ "dot", "-Tsvg", stdin = dot }))
    end
  end)

  it("gives the graph that the API has", function()
    local binary <close> = bina.open(program)
    for _, fn in ipairs(support.json({ "-m", "cfg", program }).functions) do
      for _, record in ipairs(fn.blocks) do
        local block = binary:block_at(tonumber(record.address))
        assert.equal(bina.json.encode(support.list(block:successors())), bina.json.encode(record.successors))
        assert.equal(block.idom and tostring(block.idom), record.idom)
      end
    end
  end)
end)
