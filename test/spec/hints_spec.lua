local examples = require("test.support.examples")
local review = require("cqa.review")
local support = require("test.support")

describe("the example of the hint", function()
  for _, hint in ipairs(review.hints) do
    for _, compiler in ipairs(hint.example and examples.compilers or {}) do
      it(("%s draws it with %s, and its twin does not"):format(hint.id, compiler), function()
        local model = hint.example.uarch or "zen3"
        assert.is_table(support.find(examples.review(examples.build(hint, compiler), model), "id", hint.id))
        assert.is_nil(support.find(examples.review(examples.build(hint, compiler, true), model), "id", hint.id))
      end)
    end
  end
end)

local function findings_of(path, ...)
  return support.json({ "-m", "cqa", path, ... }).findings
end

local function ids_in(findings, name)
  local ids = {}
  for _, finding in ipairs(findings) do
    ids[finding.id] = finding["function"]:find(name, 1, true) and finding.line or ids[finding.id]
  end
  return ids
end

describe("the planted faults", function()
  local C, FORTRAN = "-O3 -g -fopenmp -lm", "-O2 -ftree-vectorize -fno-inline -g -fopenmp"
  -- The limit of gcc before version 15. update_e needs 12 checks, and later versions make them.
  local FEW_CHECKS = " --param=vect-max-version-for-alias-checks=10"
  local C_FIXES = " -DFIX_ORDER -DFIX_SOA -DFIX_ALIAS -DFIX_LIBM -DFIX_REDUCE -DFIX_ISA -DFIX_DIV -DFIX_CVT -DFIX_SPILL"

  local function check(source, flags, fixes, faults)
    for _, model in ipairs({ "zen3", "zen5", "sapphirerapids" }) do
      local faulty = findings_of(support.build(source, flags), "--uarch", model)
      local fixed = findings_of(support.build(source, flags .. fixes), "--uarch", model)
      for name, fault in pairs(faults) do
        assert.equal(fault[2], ids_in(faulty, name)[fault[1]], name .. " on " .. model)
        assert.is_nil(ids_in(fixed, name)[fault[1]], name .. " on " .. model)
      end
      assert.same({}, ids_in(faulty, "sweep"))
      assert.same({}, ids_in(faulty, "deposit"))
    end
  end

  it("of the C program are found on their lines, and not in the twins or the controls", function()
    check("cqa/pic.c", C .. FEW_CHECKS, C_FIXES, {
      smooth = { "loop-order", 79 },
      push_ions = { "strided-access", 70 },
      update_e = { "maybe-alias", 36 },
      boltzmann = { "libm-call", 85 },
      kinetic = { "serial-reduction", 48 },
      shape = { "narrow-vectors", 92 },
      to_cells = { "invariant-divide", 57 },
      drag = { "conversions", 65 },
      signatures = { "spills", 109 },
    })
  end)

  it("of the Fortran program are too", function()
    check("cqa/heat.F90", FORTRAN, " -DFIX_ORDER -DFIX_TEMP -DFIX_POW", {
      diffuse = { "loop-order", 15 },
      walls = { "array-temporary", 46 },
      radiate = { "libm-call", 28 },
    })
  end)

  it("get advice in the words of their source", function()
    local findings = findings_of(support.build("cqa/pic.c", C), "--uarch", "zen3")
    assert.matches(
      "`#pragma omp simd reduction(+:e)` before the loop,",
      support.find(findings, "id", "serial-reduction").fix,
      1,
      true
    )
    assert.matches("`1 / dx`", support.find(findings, "id", "invariant-divide").fix, 1, true)
    assert.matches("`0.99f`, `0.01f`", support.find(findings, "id", "conversions").fix, 1, true)
    assert.matches("`vx`", support.find(findings, "id", "strided-access").why, 1, true)
    assert.matches(
      "x**4",
      support.find(findings_of(support.build("cqa/heat.F90", FORTRAN)), "id", "libm-call").fix,
      1,
      true
    )
    local sweep = support.json({ "-m", "cqa", "-f", "sweep", support.build("cqa/pic.c", C) }).loops[1]
    assert.equal("nothing to do", sweep.verdict)
  end)

  it("are not found where the compiler has mended them", function()
    assert.is_nil(ids_in(findings_of(support.build("cqa/pic.c", C)), "update_e")["maybe-alias"])
  end)

  it("take coupled sums for a recurrence, not for reductions", function()
    local checksum = support.write(
      "checksum.c",
      "unsigned f(long n, unsigned *x) { unsigned a = 0, b = 0;"
        .. " for (long i = 0; i < n; i += 2) a += x[i] + b, b += x[i + 1] + a; return a ^ b; }"
    )
    assert.same({}, findings_of(support.build(checksum, "-O2 -g -c")))
  end)

  it("never draw a flag that the build has", function()
    local flags = { "-O3", "-march=x86-64-v3", "-ffast-math", "-funroll-loops", "-flto", "-fopenmp-simd" }
    local binary = support.build("cqa/pic.c", table.concat(flags, " ") .. " -g -fopenmp -lm" .. FEW_CHECKS)
    local findings = findings_of(binary, "--confidence-levels", "all", "--uarch", "zen3")
    assert.is_true(#findings > 3)
    for _, finding in ipairs(findings) do
      for _, flag in ipairs({ "-march", "-freciprocal-math", "-fassociative-math", table.unpack(flags) }) do
        assert.is_nil(finding.fix:find(flag, 1, true), finding.fix)
      end
    end
  end)
end)

describe("hints", function()
  local function object(code, flags)
    return support.build(support.write(("hint%d.c"):format(#code), code), flags .. " -c")
  end

  it("tell the causes of scalar code apart", function()
    local binary <close> = bina.open(support.build("cqa/causes.c", "-O2 -fno-tree-vectorize -g -c"))
    local analyst = require("cqa.analysis").new(require("cqa.uarch").load("zen3"))
    for loop in binary:loops({ innermost = true }) do
      local cause = require("cqa.site").new(analyst:loop(loop)).cause
      assert.equal(loop.func.name:gsub("_%d$", ""):gsub("_", "-"), cause, loop.func.name)
    end
  end)

  it("offer `restrict` at -O2 to a gcc that then vectorizes", function()
    local code = "void f(int n, float *%s y, const float *x) { for (int i = 0; i < n; i++) y[i] += 2 * x[i]; }"
    local advice = support.find(findings_of(object(code:format(""), "-O2 -g")), "id", "not-vectorized")
    assert.matches("declare .* as `restrict`", advice.fix)
    assert.is_nil(support.find(findings_of(object(code:format("restrict"), "-O2 -g")), "id", "not-vectorized"))
  end)

  it("blame the order of an unrolled inner sum, and not the loop around it", function()
    local code = [[
static double dot(const double *a, const double *b) {
    double s = 0;
    for (int i = 0; i < 20; i++) s += a[i] * b[i];
    return s;
}
void f(int n, double *restrict y, const double *m, const double *x) {
    for (int j = 0; j < n; j++) y[j] = dot(x, m + 20 * j);
}]]
    local findings = findings_of(object(code, "-O3 -g"), "--uarch", "zen3")
    assert.is_nil(support.find(findings, "id", "not-vectorized"))
    assert.matches("reduction.* the loop that holds %S+:3", support.find(findings, "id", "serial-reduction").fix)
  end)

  it("do not blame overlap where the compiler keeps elements across stores", function()
    local binary = support.build("cqa/carried.c", "-O3 -g -c", "clang-22")
    assert.same({ "not-vectorized" }, bina.keys(ids_in(findings_of(binary), "update")))
  end)

  it("are silent where the advice would not help", function()
    local findings = findings_of(
      support.build("cqa/innocent.c", "-O2 -fno-if-conversion -fno-if-conversion2 -fno-tree-loop-if-convert -g -c"),
      "--uarch",
      "zen3"
    )
    assert.same({ "no-march" }, bina.keys(ids_in(findings, "")))
  end)

  it("promise no more from wider vectors than their elements allow", function()
    local code = "void f(int n, double *restrict y, const double *x) {"
      .. " for (int i = 0; i < n; i++) y[i] = x[(i + 1) % 1000] - x[(i + 999) % 1000]; }"
    local gain = support.find(findings_of(object(code, "-O3 -g"), "--uarch", "zen3"), "id", "narrow-vectors").gain
    assert.is_true(gain > 1 and gain < 2, gain)
  end)

  it("leave a remainder loop alone, with or without debug information", function()
    local code =
      "void f(int n, double *restrict y, double *restrict x) { for (int i = 0; i < n; i++) y[i] += 2 * x[i]; }"
    for _, debug in ipairs({ "-g", "-g0" }) do
      local path = support.build(support.write("axpy.c", code), "-O3 -march=x86-64-v3 -c " .. debug, "clang")
      local result = support.json({ "-m", "cqa", "--uarch", "zen3", path })
      assert.is_true(#result.loops > 1)
      assert.same({}, result.findings)
    end
  end)

  it("can come from a user's file, or from the plugin path", function()
    local folder = support.path("plugins/cqa-hints")
    bina.sys.make_folders(folder)
    bina.sys.write(
      folder .. "/mine.lua",
      [[return { id = "mine", level = "gain", title = "t", explain = "My hint.", check = function(site)
        return site.counts.divides > 0 and { why = "w", fix = "f", cycles = site.cycles / 3 } end }]]
    )
    local path = object("void f(int n, int *y) { while (n--) y[n] = 9 / y[n]; }", "-O2")
    assert.equal(3, support.find(findings_of(path, "--hints", folder .. "/mine.lua"), "id", "mine").gain)
    local env = { BINA_PLUGIN_PATH = support.path("plugins") }
    assert.equal(1, support.cli({ "-m", "cqa", "--fail-on", "mine", path, env = env }).status)
    assert.matches("My hint.", support.cli({ "--explain", "mine", env = env }).out)
    assert.matches("a hint needs an id", support.cli({ "-m", "cqa", "--hints", support.write("no.lua", ""), path }).err)
  end)

  it("explain themselves with a before and an after", function()
    assert.matches("Before.*s %+= x.*After.*#pragma omp simd", support.cli({ "--explain", "serial-reduction" }).out)
  end)
end)
