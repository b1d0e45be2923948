-- cqa as users call it: options, formats and model files.
local support = require("test.support")
local uarch = require("cqa.uarch")

local ADD_CHAIN = "c5fd58c1 48ffcf 75f7" -- vaddpd ymm0, ymm0, ymm1; dec rdi; jnz

local function app()
  return support.build(bina.sys.realpath("doc/examples/particles.c"), "-O3 -g -lm")
end

local function hex_cycles(model, text)
  local blocks = support.json({ "-m", "cqa", "--uarch", model, "--hex", support.write("code.hex", text) }).blocks
  local cycles = {}
  for i, block in ipairs(blocks) do
    cycles[i] = block.cycles or false
  end
  return cycles
end

local function refuses(arguments, status, message)
  local result = support.cli({ "-m", "cqa", table.unpack(arguments) })
  assert.equal(status, result.status)
  assert.matches(message, result.err, 1, true)
  assert.equal(1, select(2, result.err:gsub("\n", "")))
end

describe("cqa", function()
  it("weighs loops, paths and findings by a counted run", function()
    local program, folder = support.build("cqa/skewed.c", "-O2 -g"), support.path("counted")
    assert.equal(0, support.cli({ "-m", "profile", "-o", folder, "--", program }).status)
    local records = support.json({ "-m", "cqa", folder })
    local hot, weights = records.loops[1], {}
    assert.same({ "instructions", "skewed" }, { records.weighted_by, hot["function"] })
    assert.is_true(hot.share > 0.8)
    for i, path in ipairs(hot.paths) do
      weights[i] = path.weight
    end
    assert.near(0.9, math.max(table.unpack(weights)), 0.005)
    refuses({ folder, "-f", "unused" }, 1, "no innermost loop that matches")
    assert.is_true(hot.cycles < support.json({ "-m", "cqa", program, "-f", "skewed" }).loops[1].cycles)
    assert.matches("SHARE +LOOP.*skewed", support.cli({ "-m", "cqa", folder, "-f", "skewed" }).out)
  end)

  it("reports every innermost loop that `loops` lists, with rising levels", function()
    local found, expected = support.json({ "-m", "cqa", app() }).loops, {}
    for _, loop in ipairs(support.json({ "-m", "loops", app() }).loops) do
      expected[#expected + 1] = loop.innermost and loop.id or nil
    end
    assert.same(expected, support.list(bina.each(found), "id"))
    for _, loop in ipairs(found) do
      assert.equal(loop.cycles, loop.levels.L1)
      assert.is_true(loop.cycles > 0 and loop.levels.L1 <= loop.levels.L2 and loop.levels.L3 <= loop.levels.RAM)
    end
  end)

  it("gives one loop the same figures as the whole run, with or without -v", function()
    local whole = support.find(support.json({ "-m", "cqa", app() }).loops, "id", "smooth.2")
    local alone = support.json({ "-m", "cqa", "-l", "smooth.2", "-v", app() }).loops
    assert.equal(1, #alone)
    assert.same({ whole.cycles, whole.levels, whole.gain }, { alone[1].cycles, alone[1].levels, alone[1].gain })
  end)

  it("shows the listing, the chain, rates and what-ifs with -v", function()
    local text = support.cli({ "-m", "cqa", "--uarch", "skylake", "-f", "energy", "-v", app() }).out
    local parts = { "%*  addss .* p01 +4", "chain %* +addss 4", "8 FLOP, 16 B loaded", "of peak", "fully vec" }
    for _, part in ipairs(parts) do
      assert.matches(part, text)
    end
  end)

  it("takes MAQAO's options", function()
    local loops = support.json({ "-m", "cqa", "--fct-loops=ener,resc", app() }).loops
    assert.same({ "rescale", "energy" }, { loops[1]["function"], loops[#loops]["function"] })
    local result = support.json({ "-m", "cqa", "--fct-body", "^energy$", app() })
    assert.same({ 0, 1, "energy" }, { #result.loops, #result.bodies, result.bodies[1].name })
    local function count(levels)
      return #support.json({ "-m", "cqa", "--confidence-levels", levels, app() }).findings
    end
    assert.is_true(count("gain") < count("gain,potential") and count("gain,potential") < count("all"))
    refuses({ "--confidence-levels", "sure", app() }, 2, "the levels are gain, potential")
  end)

  it("keeps one record for each line of --hex, however the file was saved", function()
    assert.same({ 4, false, false, false, 4 }, hex_cycles("skylake", ADD_CHAIN .. "\n06\nxyz\n\n" .. ADD_CHAIN))
    local saved = "\239\187\191" .. ADD_CHAIN:upper() .. " \r\n0xc5,0xfd,0x58,0xc1\r\n\r\n"
    assert.same({ 4, 4 }, hex_cycles("skylake", saved))
    assert.same({}, hex_cycles("skylake", ""))
    refuses({ "--hex", support.write("wide.hex", "9\0000\0") }, 1, "not plain text")
    refuses({ "--hex", support.path("missing.hex") }, 1, "missing.hex")
    refuses({ "--unrolled", app() }, 2, "goes with --hex")
  end)
end)

describe("processor models", function()
  local SLOW_ADD = "format 1\ninclude zen3\nname mine # a comment\nvaddp[sd] | y,* | latency=9\n"

  it("may be a user's file, as any editor saves it", function()
    assert.same({ 9 }, hex_cycles(support.write("mine.cpu", SLOW_ADD), ADD_CHAIN))
    local saved = "\239\187\191" .. SLOW_ADD:gsub("\n", " \r\n"):gsub(" | ", "\t|"):sub(1, -3)
    assert.same({ 9 }, hex_cycles(support.write("saved.cpu", saved), ADD_CHAIN))
    assert.same({ 9 }, hex_cycles(support.write("outer.cpu", "format 1\ninclude mine.cpu"), ADD_CHAIN))
  end)

  it("are refused with the line and the cause", function()
    for text, message in pairs({
      ["format 2\n"] = "bad.cpu:1: this bina reads format 1",
      ["rob 100\n"] = "bad.cpu:1: not a processor model",
      ["format 1\ninclude zen3\nrobs 1"] = "bad.cpu:3: unknown setting 'robs'",
      ["format 1\ninclude zen3\nissue-width 0"] = "issue-width must be a number from 1 to 32",
      ["format 1\ninclude zen3\nadd | * | uops=p0,p1"] = "is not a set of ports",
      ["format 1\ninclude zen3\nadd | latency=1"] = "MNEMONICS | OPERANDS | FIELDS",
      ["format 1\ninclude bad.cpu"] = "the includes form a cycle",
      ["format 1\ninclude zen9"] = "zen9",
      ["format 1\n"] = "does not set 'vector-bits'",
    }) do
      refuses({ "--uarch", support.write("bad.cpu", text), app() }, 1, message)
    end
    refuses({ "--uarch", "zen9", app() }, 2, "the models are haswell")
  end)

  it("stand alone once their includes are expanded", function()
    local flat = support.write("flat.cpu", table.concat(uarch.load("zen5").source, "\n"))
    assert.same(
      support.json({ "-m", "cqa", "--uarch", "zen5", app() }).loops,
      support.json({ "-m", "cqa", "--uarch", flat, app() }).loops
    )
  end)

  it("know every instruction that compilers make of the benchmark kernels", function()
    local kernels = bina.sys.realpath("test/bench/loop-accuracy/open.c")
    local by_isa = {
      ["x86-64-v3"] = { "haswell", "skylake", "zen2", "zen3" },
      ["x86-64-v4 -mprefer-vector-width=512"] = { "skylake-sp", "icelake-sp", "sapphirerapids", "zen4", "zen5" },
    }
    for isa, models in pairs(by_isa) do
      local binary <close> = bina.open(support.build(kernels, "-O3 -ffast-math -c -march=" .. isa))
      for _, model in ipairs(models) do
        local analyst = require("cqa.analysis").new(uarch.load(model))
        for loop in binary:loops({ innermost = true }) do
          assert.same({}, analyst:loop(loop).unknown, model)
        end
      end
    end
  end)

  it("are chosen by CPUID", function()
    assert.same({ "zen3", true }, { uarch.identify("AuthenticAMD", 25, 1) })
    assert.same({ "zen4", true }, { uarch.identify("AuthenticAMD", 25, 0x11) })
    assert.same({ "zen5", true }, { uarch.identify("AuthenticAMD", 26, 2) })
    assert.same({ "zen5", false }, { uarch.identify("AuthenticAMD", 27, 0) })
    assert.same({ "skylake-sp", true }, { uarch.identify("GenuineIntel", 6, 85) })
    assert.same({ "sapphirerapids", true }, { uarch.identify("GenuineIntel", 6, 207) })
    assert.same({ "haswell", false }, { uarch.identify("GenuineIntel", 6, 0x2d) })
    local info = support.read("/proc/cpuinfo")
    local key = { info:match("vendor_id%s*: (%w+)"), info:match("cpu family%s*: (%d+)"), info:match("model%s*: (%d+)") }
    assert.equal(table.concat(key, "-"), uarch.host_key())
  end)

  it("come from this kind of machine's calibration, unless --uarch names one", function()
    local config = support.path("config")
    bina.sys.make_folders(config .. "/bina/cpus")
    bina.sys.write(("%s/bina/cpus/%s.cpu"):format(config, uarch.host_key()), SLOW_ADD)
    local function model_of(...)
      return support.json({ "-m", "cqa", app(), env = { XDG_CONFIG_HOME = config }, ... }).model
    end
    assert.equal("mine", model_of().name)
    assert.matches(config, model_of().note, 1, true)
    assert.equal("zen3", model_of("--uarch", "zen3").name)
  end)
end)
