-- Runs the manual's examples on doc/examples/particles.c, built as `app`. A fence's second word says how:
-- `sh test`, `lua script`, `lua plugin` or `c plugin`. Any other Lua must at least compile.
local support = require("test.support")

local app = support.build(bina.sys.realpath("doc/examples/particles.c"), "-O3 -g -lm")
local count = 0

local function in_fresh_folder(name, code, line)
  count = count + 1
  local folder = support.path("example" .. count)
  bina.sys.make_folders(folder)
  bina.sys.write(folder .. "/" .. name, code)
  support.output({ "cp", app, folder .. "/app" })
  local env = { PATH = bina.home .. ":" .. os.getenv("PATH") }
  local result = support.run({ "bash", "-e", "-o", "pipefail", "-c", line, cwd = folder, env = env })
  assert(result.status == 0, result.err)
  assert.are_not.equal("", result.out .. result.err)
end

local RUNNERS = {
  ["sh test"] = { "example.sh", ". ./example.sh" },
  ["lua script"] = { "example.lua", "bina example.lua ./app" },
  ["lua plugin"] = { "example.lua", "bina -m ./example.lua app" },
  ["c plugin"] = {
    "p.c",
    ("cc -Wall -Werror -shared -fPIC -I%s/include p.c -o p.so; bina -m ./p.so app"):format(bina.home),
  },
}

describe("the manual", function()
  for page in support.output("ls README.md doc/*.md"):gmatch("[^\n]+") do
    local text, number = support.read(page), 0
    for kind, code in text:gmatch("\n```([^\n]*)\n(.-\n)```") do
      number = number + 1
      if RUNNERS[kind] or kind == "lua" then
        it(("%s, example %d"):format(page, number), function()
          if kind == "lua" then
            assert(load(code))
          else
            in_fresh_folder(RUNNERS[kind][1], code, RUNNERS[kind][2])
          end
        end)
      end
    end
    it(page .. " links to files that exist", function()
      for target in text:gmatch("%]%(([%w_./-]+)[#)]") do
        assert(bina.sys.stat(bina.sys.dirname(page) .. "/" .. target), target)
      end
    end)
  end
end)

describe("the table for users of other tools", function()
  it("has commands that work, one after another", function()
    local lines = {}
    for command in support.read("doc/other-tools.md"):gmatch("| `(bina [^`]*)` |\n") do
      lines[#lines + 1] = command
    end
    assert.is_true(#lines > 25)
    in_fresh_folder("example.sh", table.concat(lines, "\n"), ". ./example.sh")
  end)
end)

describe("the example script", function()
  for name, expected in pairs({
    mnemonics = "%d+  mov\n",
    divides = "particles.c:%d+: rescale.1: divps",
    extensions = "\nSSE2 +%d+",
    strides = "smooth.2 +particles.c:%d+ +%S+ +0 +1 +2048, 8\n",
    ["calls-in-loops"] = "damp.1 +particles.c:%d+ +expf",
    compilers = "GNU C.*%-O3.*\n +%S*particles.c",
  }) do
    it(name, function()
      assert.matches(expected, support.output({ support.bina, "scripts/" .. name .. ".lua", app }))
    end)
  end
end)

describe("an installed tree", function()
  it("works after a move, and has headers that pkg-config finds", function()
    local root, moved = support.path("root"), support.path("moved here")
    local build = bina.home:sub(#bina.sys.realpath(".") + 2)
    support.output({
      "make",
      "-o",
      "all",
      "install",
      "BUILD=" .. build,
      "DESTDIR=" .. root,
      "PREFIX=/opt/b",
      env = { MAKEFLAGS = "" },
    })
    assert(os.rename(root .. "/opt/b", moved))
    assert.matches("smooth.2", support.output({ moved .. "/bin/bina", "-m", "cqa", "--all", app, cwd = "/" }))
    assert.matches("\\%-\\%-syntax", support.read(moved .. "/share/man/man1/bina-disasm.1"))
    local env = { PKG_CONFIG_PATH = moved .. "/lib/pkgconfig" }
    support.output({
      "sh",
      "-c",
      [[eval "cc $(pkg-config --cflags bina) -fsyntax-only -include bina.h -x c /dev/null"]],
      env = env,
    })
  end)
end)
