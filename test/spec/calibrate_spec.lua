-- calibrate's reasoning, with a made-up processor in the place of the clock; and its machine code, on the real one.
local Session = require("calibrate.session")
local encodings = require("calibrate.encodings")
local instructions = require("calibrate.instructions")
local kernels = require("calibrate.kernels")
local native = require("cqa.native")
local support = require("test.support")
local uarch = require("cqa.uarch")

--- A timer that answers with the cycles of another model, and runs only the instructions that pass a test.
local function timer_of(lines, runs)
  local model = uarch.load("zen3")
  for _, line in ipairs(lines) do
    model:add(line)
  end
  local engine = native.engine(model)
  local function loop_of(code)
    local finish = assert(code:match(".*\x48\xff\xcf\x0f\x85....()"))
    return code:sub(finish + string.unpack("<i4", code, finish - 4), finish - 1)
  end
  return {
    runs = function(_, code)
      return runs(native.form("x86-64", loop_of(code)))
    end,
    cycles = function(_, code, count)
      return 40 + count * engine:code("x86-64", loop_of(code)).cycles
    end,
  }
end

describe("calibrate", function()
  it("finds the latencies, rates and widths in which a processor differs, and nothing else", function()
    local truth = { "issue-width 8", "uop-cache-width 12", "vmulpd | y,* | latency=7", "vpmaddwd | y,* | uops=f0" }
    table.insert(truth, "vdivpd | y,* | uops=f1+d0:9")
    local timer = timer_of(truth, function(mnemonic)
      return (" vmulpd vpmaddwd vdivpd vaddpd imul "):find(" " .. mnemonic .. " ", 1, true) ~= nil
    end)
    local session = Session.new(timer, "zen3", 60)
    instructions.measure_widths(session)
    instructions.measure_forms(session, function() end)
    local model, changed = session.model, {}
    for _, change in ipairs(session.changes) do
      changed[change.what] = not change.what:find("z") or nil
    end
    assert.equal(8, model.settings["issue-width"])
    assert.equal(7, model:cost("vmulpd", "y,y,m").latency)
    assert.equal("f0", model:cost("vpmaddwd", "y,y,y").uops[1].text)
    assert.near(9, model:cost("vdivpd", "y,y,y").uops[2].hold, 0.1)
    assert.same(
      { "issue-width", "uop-cache-width", "vdivpd y,y,y", "vmulpd y,y,y", "vpmaddwd y,y,y" },
      bina.keys(changed)
    )
  end)

  it("fails when the core is never quiet, and trusts no figure that does not repeat", function()
    local session = Session.new({ cycles = function() end }, "zen3", 60)
    assert.is_false(pcall(instructions.measure_widths, session))
    local reading = 1
    assert.is_nil(Session.settled(function()
      reading = reading * 1.2
      return reading
    end))
  end)

  it("encodes registers and addresses as objdump reads them", function()
    local fma = { space = "evex", prefix = 1, map = 2, byte = 0xb8, w = 1, length = 2 }
    local code = encodings.encode(fma, { reg = 9, extra = 14, rm = 3 })
      .. kernels.move("y", true, { reg = 12, rm = 6, offset = 96 })
    local text = support.output("objdump -D -b binary -m i386:x86-64 " .. support.write("code.bin", code))
    assert.matches("vfmadd231pd %zmm3,%zmm14,%zmm9", text, 1, true)
    assert.matches("vmovups %ymm12,0x60(%rsi", text, 1, true)
  end)

  it("runs its kernels, and survives an instruction that the processor lacks", function()
    local timer = assert(require("calibrate.native").timer(1 << 20))
    timer:link(1 << 16)
    assert.is_true(timer:runs(kernels.chase()))
    assert.is_true(timer:runs(kernels.stream("update", 1 << 16, "x")))
    assert.is_false(timer:runs(kernels.whole("\x0f\x0b")))
  end)

  it("checks where it will write before it measures", function()
    local result = support.cli({ "-m", "calibrate", "-o", "/proc/none/model.cpu" })
    assert.equal(1, result.status)
    assert.is_nil(result.err:find("quiet core"))
  end)
end)
