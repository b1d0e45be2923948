local support = require("test.support")

local SOURCE = support.read("doc/examples/particles.c")

--- The example, edited, in a folder of its own so that the file keeps its name.
local function variant(name, flags, ...)
  local code, edits = SOURCE, { ... }
  for i = 1, #edits, 2 do
    local first, last = assert(code:find(edits[i], 1, true))
    code = code:sub(1, first - 1) .. edits[i + 1] .. code:sub(last + 1)
  end
  bina.sys.make_folders(support.path(name))
  return support.build(support.write(name .. "/particles.c", code), flags .. " -lm")
end

local function by_function(records, field)
  local values = {}
  for _, loop in ipairs(records.loops) do
    values[loop["function"]] = loop[field]
  end
  return values
end

describe("diff", function()
  local base = variant("base", "-O3 -g")

  it("finds no change between a build and itself, with or without lines", function()
    for _, options in ipairs({ "--all", "--no-debug" }) do
      local records = support.json({ "-m", "diff", options, "--fail-on", "slower,new-finding", base, base })
      assert.same(
        { "same", #records.loops, {}, {} },
        { records.verdict, records.counts.same, records.findings, records.fixed }
      )
    end
  end)

  it("matches loops whose lines have moved, and sees a fix and a new loop", function()
    local fixed = variant(
      "fixed",
      "-O3 -g",
      "enum {",
      ("\n"):rep(9) .. "enum {",
      "for (int i = 0; i < n; i++) v[i] /= temperature;",
      "float by = 1 / temperature;\nfor (int i = 0; i < n; i++) v[i] *= by;",
      "    return sum;",
      "\n\n\n\nwhile (sum > 1e30f) sum = sqrtf(sum);\nreturn sum;"
    )
    local records = support.json({ "-m", "diff", base, fixed })
    assert.same({ faster = 1, slower = 0, new = 1, gone = 0, same = #records.loops - 2 }, records.counts)
    assert.equal("faster", by_function(records, "verdict").rescale)
    assert.equal("rescale", support.find(records.fixed, "id", "invariant-divide")["function"])
    local energy = support.find(records.loops, "id", "energy.1")
    assert.equal(energy.before.line + 10, energy.after.line)
    local back = support.cli({ "-m", "diff", "--fail-on", "new-finding", fixed, base })
    assert.equal(1, back.status)
    assert.matches("rescale.1 +particles.c:%d+ +slower.*%[invariant%-divide%]", back.out)
  end)

  it("pairs the functions of two stripped builds, though all of them have moved", function()
    local changed = variant(
      "stripped",
      "-O3 -s -fno-toplevel-reorder",
      "enum {",
      'int first(int n) { do n--; while (puts("") < n); return n; }\nenum {',
      "for (int i = 0; i < n; i++) v[i] /= temperature;",
      "float by = 1 / temperature;\nfor (int i = 0; i < n; i++) v[i] *= by;"
    )
    local records = support.json({ "-m", "diff", variant("plain", "-O3 -s -fno-toplevel-reorder"), changed })
    assert.same({ faster = 1, slower = 0, new = 1, gone = 0, same = #records.loops - 2 }, records.counts)
    assert.truthy(support.find(records.fixed, "id", "invariant-divide"))
  end)

  it("compares cycles for each element, so that losing vectors is slower", function()
    local scalar = variant("scalar", "-O3 -g -fno-tree-vectorize")
    assert.equal("slower", by_function(support.json({ "-m", "diff", base, scalar }), "verdict").push)
    assert.equal(1, support.cli({ "-m", "diff", "--fail-on", "slower", base, scalar }).status)
  end)

  it("compares the last two runs of a folder by time, with the noise", function()
    local folder, code = support.path("timed"), support.read("test/fixtures/spin.c")
    for _, seconds in ipairs({ "0.3", "0.05" }) do
      local program = support.build(
        support.write("spin.c", (code:gsub("spin%(0.3%)", "spin(" .. seconds .. ")"))),
        "-O2 -g -fopenmp -lm -DS=" .. seconds
      )
      support.output({ support.bina, "-m", "sample", "-o", folder, "--", program, "shares" })
    end
    local records = support.json({ "-m", "diff", folder })
    assert.same({ "time", "faster" }, { records.basis, records.verdict })
    assert.near(-0.25, records.change, 0.08)
    assert.is_true(records.noise > 0.02 and records.noise < 0.1)
    assert.equal(1, support.cli({ "-m", "diff", "--fail-on", "slower", folder .. "/2", folder .. "/1" }).status)
    assert.matches("holds one run", support.cli({ "-m", "diff", folder .. "/1" }).err)
  end)

  it("follows the functions of a file that was renamed", function()
    local renamed = support.write("second_try.c", "\n\n" .. support.read("test/fixtures/nests.c"))
    local counts = support.json({ "-m", "diff", support.build("nests.c"), support.build(renamed) }).counts
    assert.same({ 0, 0, true }, { counts.new, counts.gone, counts.same > 5 })
  end)
end)
