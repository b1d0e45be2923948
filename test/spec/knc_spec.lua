local support = require("test.support")

local function knc(flags)
  local path = support.build("cqa/knc.s", flags)
  support.output("elfedit --output-mach k1om " .. path)
  return path
end

local EXECUTABLE = "-nostdlib -static -Wl,-e,gather"

describe("Knights Corner", function()
  it("decodes swizzles, conversions and masks", function()
    local text = support.output({ support.bina, "-m", "disasm", knc("-c") })
    for _, part in ipairs({
      "%zmm1{cdab},%zmm0,%zmm0",
      "0x20(%rsi){float16},%zmm0,%zmm0{%k1}",
      "vcvtps2pd 0x20(%rsi)",
      "jknzd",
    }) do
      assert.matches(part, text, 1, true)
    end
  end)

  it("reads a mask in jknzd, and knows integers from floats", function()
    local binary <close> = bina.open(knc("-c"))
    local branch = binary:instructions({ mnemonic = "jknzd" })()
    assert.same({ { "k1" }, {}, "branch" }, { branch.reads, branch.writes, branch.flow })
    assert.is_false(binary:instructions({ mnemonic = "vpaddd" })().float)
  end)

  it("goes through every module that reads a file, as an object and as a program", function()
    for _, flags in ipairs({ "-c", EXECUTABLE }) do
      local path = knc(flags)
      assert.equal(3, #support.json({ "-m", "functions", path }).functions)
      assert.equal(4, #support.json({ "-m", "loops", path }).loops)
      assert.equal(3, #support.json({ "-m", "cfg", path }).functions)
      assert.matches("sum", support.output({ support.bina, "-m", "callgraph", path }))
    end
    local refused = support.cli({ "-m", "instrument", "-o", support.path("new"), knc(EXECUTABLE) })
    assert.equal(1, refused.status)
    assert.matches("knc", refused.err)
  end)

  it("pairs instructions, and hides latency with threads", function()
    local result = support.json({ "-m", "cqa", "-v", knc("-c") })
    local axpy, sum = support.find(result.loops, "id", "axpy.1"), support.find(result.loops, "id", "sum.1")
    assert.is_true(result.model.unvalidated)
    assert.same({ ["1"] = 8, ["2"] = 4, ["4"] = 3 }, sum.threads)
    assert.equal(4, axpy.threads["4"])
    assert.is_true(axpy.threads["1"] >= 12)
    assert.matches("paired", axpy.listing[3].notes)
    assert.is_true(support.find(result.loops, "id", "gather.1").lower_bound)
  end)

  it("says that its model is unvalidated, and refuses another", function()
    assert.matches("unvalidated", support.output({ support.bina, "-m", "cqa", knc("-c") }))
    assert.equal(2, support.cli({ "-m", "cqa", "--uarch", "zen3", knc("-c") }).status)
  end)
end)
