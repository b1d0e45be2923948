local support = require("test.support")

local LINES, number = {}, 0
for line in io.lines("test/fixtures/nests.c") do
  number = number + 1
  LINES[line:match("/%* @([%w-]+) %*/") or ""] = number
end

--- Each instruction's chain of "function file:line", by address.
local function our_frames(path)
  local binary <close> = bina.open(path)
  local chains = {}
  for insn in binary:instructions() do
    local frames = {}
    for i, frame in ipairs(insn:frames()) do
      frames[i] = ("%s %s"):format(frame.name, bina.text.source(frame))
    end
    chains[insn.address] = insn.file and table.concat(frames, " < ") or nil
  end
  assert.is_nil(binary.source_problem)
  return chains
end

--- The frames, and the variables of each function and of the file.
local function everything(path)
  local binary <close> = bina.open(path)
  local variables = { static = binary:static_at(binary:symbols({ name = "particles" })().address + 9).name }
  for fn in binary:functions() do
    for _, variable in ipairs(fn:variables()) do
      variables[fn.name .. " " .. variable.name] = { variable.register, variable.offset }
    end
  end
  return { our_frames(path), variables }
end

local function addr2line_frames(path, addresses)
  local command = { "addr2line", "-a", "-f", "-i", "-s", "-p", "-e", path }
  command.stdin = table.concat(addresses, "\n"):gsub("%d+", function(n)
    return bina.hex(tonumber(n))
  end)
  local text =
    support.output(command):gsub(" %(discriminator %d+%)", ""):gsub("\n %(inlined by%)", " <"):gsub(" at ", " ")
  local chains = {}
  for address, chain in text:gmatch("(0x%x+): ([^\n]*)") do
    chains[tonumber(address)] = chain
  end
  return chains
end

local function loop_lines(path)
  local lines = {}
  for _, loop in ipairs(support.json({ "-m", "loops", path }).loops) do
    lines[loop.line or 0] = true
  end
  return bina.keys(lines)
end

--- A copy of a build, changed by a shell line in which $f is its path.
local function changed(name, flags, line)
  local folder = support.path(name)
  support.output(
    ("mkdir %s && f=%s/nests && cp %s $f && cd %s && %s"):format(
      folder,
      folder,
      support.build("nests.c", flags),
      folder,
      line
    )
  )
  return folder .. "/nests"
end

describe("debug information", function()
  local plain = support.build("nests.c", "-O2 -g")

  for _, build in ipairs({ "gcc -O2 -g", "gcc -O3 -gdwarf-4 -no-pie", "clang -O2 -gdwarf-4" }) do
    it("gives addr2line's lines and inlined calls: " .. build, function()
      local path = support.build("nests.c", build:match(" (.*)"), build:match("%S+"))
      local ours = our_frames(path)
      assert.is_true(#bina.keys(ours) > 100)
      assert.same(addr2line_frames(path, bina.keys(ours)), ours)
    end)
  end

  it("starts each sequence of lines in file 1, where addr2line and libdwarf 20210528 take file 0", function()
    local linked <close> = bina.open(support.build("nests.c", "-O2 -g -flto -gz"))
    assert.matches("nests.c$", linked:func("main"):instructions()().file)
    support.write("twice.h", "template <class T> T twice(T x) { return x + x; }")
    local user = support.write("user.cpp", '#include "twice.h"\nint use(int x) { return twice(x); }')
    local object <close> = bina.open(support.build(user, "-g -gdwarf-5 -c", "clang++"))
    assert.matches("twice.h$", object:func("_Z5twiceIiET_S0_"):instructions()().file)
    assert.matches("user.cpp$", object:func("_Z3usei"):instructions()().file)
  end)

  for name, line in pairs({
    debuglink = "objcopy --only-keep-debug $f $f.dbg && objcopy -S --add-gnu-debuglink=$f.dbg $f",
    compressed = "objcopy --compress-debug-sections=zlib $f",
    zdebug = "objcopy --compress-debug-sections=zlib-gnu $f",
    zstd = "objcopy --compress-debug-sections=zstd $f",
    dwz = "cp $f other && dwz -m shared.debug -M shared.debug $f other",
  }) do
    it("is the same through " .. name, function()
      assert.same(our_frames(plain), our_frames(changed(name, "-O2 -g", line)))
    end)
  end

  it("is the same in an object file whose sections are compressed", function()
    local object = our_frames(support.build("nests.c", "-O2 -g -c"))
    assert.is_true(#bina.keys(object) > 100)
    for _, method in ipairs({ "zlib", "zlib-gnu", "zstd" }) do
      assert.same(
        object,
        our_frames(changed(method .. "-object", "-O2 -g -c", "objcopy --compress-debug-sections=" .. method .. " $f"))
      )
    end
  end)

  -- Neither packer takes gcc's DWARF 5.
  for build, packer in pairs({
    ["gcc -gdwarf-4"] = "dwp",
    ["gcc -gdwarf-5"] = false,
    ["clang -gdwarf-4"] = "llvm-dwp",
    ["clang -gdwarf-5"] = "llvm-dwp",
  }) do
    it("is the same when split or packaged, and is not taken from another build: " .. build, function()
      local folder, fixtures = support.path((build:gsub(" ", ""))), bina.sys.realpath("test/fixtures")
      local function shell(line)
        local setup = "mkdir -p %s && cd %s && cc='%s -w -O2 -c' from=%s && "
        support.output(setup:format(folder, folder, build, support.quote(fixtures)) .. line)
      end
      local both =
        '$cc $flags -Dmain=first "$from/flow/calls.c" && $cc $flags "$from/nests.c" && gcc calls.o nests.o -o '
      shell(both .. "whole && flags=-gsplit-dwarf && " .. both .. "split")
      local expected = everything(folder .. "/whole")
      assert.same(expected, everything(folder .. "/split"))
      if packer then
        shell(packer .. " calls.dwo nests.dwo -o split.dwp && rm nests.dwo")
        assert.same(expected, everything(folder .. "/split"))
      end
      shell('rm -f split.dwp && $cc -gsplit-dwarf -O0 -Dtotal=sum "$from/nests.c"')
      local stale <close> = bina.open(folder .. "/split")
      assert.equal(1, #stale:func("two_totals"):loops()():frames())
      assert.matches("nests.dwo is missing or of another build", stale.source_problem)
    end)
  end

  it("finds libc's by its build id, unless told not to", function()
    local libc <close> = bina.open(support.library("libc.so.6"))
    assert.matches("malloc.c$", libc:func("malloc").file)
    local bare <close> = bina.open(support.library("libc.so.6"), { debug = false })
    assert.is_false(bare.has_source)
  end)

  for _, build in ipairs({
    "gcc -O0",
    "gcc -O2",
    "gcc -O3 -mavx2 -fno-loop-interchange",
    "clang -O2",
    "gcc -O2 -c -ffunction-sections",
  }) do
    it("puts each loop at its statement: " .. build, function()
      local expected = { LINES.scale, LINES.total, LINES.outer, LINES.inner, LINES.search, LINES.shift, LINES.bump }
      assert.same(expected, loop_lines(support.build("nests.c", build:match(" (.*)") .. " -g", build:match("%S+"))))
    end)
  end

  it("puts a loop of the C++ library at the user's line", function()
    local code = "#include <numeric>\nint sum(int *p, int n) {\n  return std::accumulate(p, p + n, 0);\n}"
    local loop = support.json({ "-m", "loops", support.build(support.write("stl.cpp", code), "-O1 -g -c") }).loops[1]
    assert.same({ "stl.cpp:3", "accumulate" }, { bina.text.source(loop), loop.inlined_from })
  end)

  it("groups the copies of a loop statement", function()
    local binary <close> = bina.open(support.build("nests.c", "-O2 -g", "clang"))
    local group = binary:func("shift"):loops()().source_loop
    local roles = {}
    for _, loop in ipairs(group.loops) do
      roles[loop.role] = loop:count({ packed = true }) > 0
    end
    assert.same({ main = true, remainder = false }, roles)
    local inlined <close> = bina.open(plain)
    local first, second = table.unpack(support.list(inlined:func("two_totals"):loops()))
    assert.same({ "total", LINES["first-call"] }, { first.source_loop.inlined_from, first:frames()[2].line })
    assert.are_not.equal(first.source_loop, second.source_loop)
  end)

  it("names data down to the field, and tells the compiler", function()
    local binary <close> = bina.open(plain)
    local start = binary:symbols({ name = "particles" })().address
    local variable = binary:static_at(start + 100)
    assert.same({ "particles", 64 * 40, LINES.particles }, { variable.name, variable.size, variable.line })
    assert.equal("[3].velocity.y", binary:member_path(variable.type, 3 * 40 + 28))
    assert.equal("[0].position[2]", binary:member_path(variable.type, 16))
    local grid = binary:data_at(binary:symbols({ name = "grid" })().address)
    assert.equal("[2][5]", binary:member_path(grid.type, (2 * 48 + 5) * 8))
    local scale = binary:func("scale")
    assert.same({ LINES["scale-head"], "c" }, { scale.line, scale.unit.language })
    assert.matches("GNU C.*-O2", scale.unit.producer)
    assert.equal("zmm0", support.find(scale:variables(), "name", "by").register)
  end)

  it("costs the lines and a warning when it is damaged, and never the analysis", function()
    local image, loops, warned = support.read(plain), #support.json({ "-m", "loops", plain }).loops, 0
    local sections = support.output({ "readelf", "-SW", plain })
    math.randomseed(1)
    for offset, size in sections:gmatch("%.debug_%S+ +PROGBITS +%x+ (%x+) (%x+)") do
      for _, reach in ipairs({ 4, 40, 400, 400 }) do
        local at = tonumber(offset, 16) + math.random(0, math.min(tonumber(size, 16) - 8, reach))
        local path = support.write("damaged", image:sub(1, at) .. string.pack("j", math.random(0)) .. image:sub(at + 9))
        local result = support.cli({ "-m", "loops", "--json", path, env = { ASAN_OPTIONS = "detect_leaks=0" } })
        assert.same({ 0, loops }, { result.status, #bina.json.decode(result.out).loops })
        warned = warned + (result.err:find("damaged") and 1 or 0)
      end
    end
    assert.is_true(warned > 0)
  end)

  it("says once what -g would add", function()
    local result = support.cli({ "-m", "loops", support.build("nests.c", "-O2") })
    assert.matches("^bina: [^\n]* %-g [^\n]*\n$", result.err)
  end)

  it("gives a vectorized Fortran loop the line of its DO, and an array statement its own", function()
    local binary <close> = bina.open(support.build("flow/lines.f90", "-O3 -g -shared -fPIC"))
    local lines = {}
    for loop in binary:func("__grid_MOD_lines"):loops() do
      lines[loop.line] = true
    end
    assert.same({ 7, 12 }, bina.keys(lines))
  end)

  it("names a static array whose lower bounds put its address in the one before", function()
    local main = support.write("main.f90", "end\n")
    local binary <close> = bina.open(support.build("flow/lines.f90", "-O2 -g " .. main))
    local loop = binary:func("__grid_MOD_biased"):loops()()
    assert.equal("after", loop:variable_of(loop:streams()()).name)
  end)

  it("spells C++, Rust and Fortran names", function()
    for symbol, spelt in pairs({
      _ZN4Grid5sweepEi = "Grid::sweep",
      ["_ZN4Grid5sweepEi._omp_fn.0"] = "Grid::sweep._omp_fn.0",
      _ZN4core3fmt5write17h0123456789abcdefE = "core::fmt::write",
      _RNvCs1234_7mycrate3foo = "mycrate::foo",
      __solver_MOD_relax = "solver::relax",
      _QMsolverPrelax = "solver::relax",
      f = "f",
    }) do
      assert.equal(spelt, bina.demangle(symbol))
    end
    assert.equal("Grid::sweep(int)", bina.demangle("_ZN4Grid5sweepEi", true))
  end)
end)
