local support = require("test.support")

local function diagnose(name, ...)
  local folder = support.path(name)
  local result = support.cli({ "-o", folder, "--no-report", "--", ... })
  return result, bina.json.decode(support.read(folder .. "/diagnose.json")), folder
end

describe("diagnose", function()
  it("keeps the program's output and status, and counts iterations exactly, over all threads", function()
    local program = support.build("cqa/trips.c", "-O2 -g -pthread")
    local result, records = diagnose("trips", program, "3")
    assert.same({ support.run({ program }).out, 3 }, { result.out, result.status })
    local tight = support.find(records.loops, "function", "tight")
    assert.same({ 40000, 40000 * 1000 }, { tight.entries, tight.iterations })
    -- The header runs once more than the body if the test of the value comes first.
    assert.near(40000 * 600.5, support.find(records.loops, "function", "two_exits").iterations, 40000 * 0.5)
    assert.same({ "a true recurrence", true }, { tight.verdict, tight.settled })
    assert.same({}, records.findings)
  end)

  it("finds the faults of a program, one finding each, and shows a stored run the same", function()
    local folder = support.path("imaging")
    local result = support.cli({ "-o", folder, "--", support.build("cqa/imaging.c", "-O3 -g -lm"), "300" })
    local records, found, total = bina.json.decode(support.read(folder .. "/diagnose.json")), {}, 0
    for i, finding in ipairs(records.findings) do
      found[finding["function"]], total = found[finding["function"]] or finding.id, total + finding.saves
      assert.is_true(finding.saves <= finding.share and finding.saves <= (records.findings[i - 1] or finding).saves)
    end
    assert.is_true(total < 1)
    assert.same({ "libm-call", "errno-sqrt" }, { found.correct_gamma, found.gradient })
    assert.matches("SAVES +TIME +WHERE", result.err)
    assert.same(records.findings, support.json({ "-m", "diagnose", folder }).findings)
    assert.is_true(not records.report or bina.sys.type(records.report) == "file")
  end)

  it("with --rerun runs a program twice on the same input, and keeps decan's trials", function()
    local program, folder = support.build("cqa/trips.c", "-O2 -g -pthread"), support.path("twice")
    local script = ("cat; exec %s 0"):format(program)
    local command = ("%s --rerun --no-report -o %s -- sh -c '%s' <%s 2>/dev/null"):format(
      support.bina,
      folder,
      script,
      support.write("input", "one line\n")
    )
    assert.equal(("one line\n" .. support.run({ program }).out):rep(2), support.output(command))
    assert.equal(2, support.json({ "-m", "diagnose", folder }).runs)
    assert.truthy(support.find(support.json({ "-m", "decan", folder }).loops, "function", "tight"))
  end)

  it("finds a serial first touch and a branch without a pattern, and neither in their twins", function()
    local program = support.build("cqa/threads.c", "-O2 -g -fopenmp")
    local function findings_of(name, ...)
      local env = { HWLOC_SYNTHETIC = "numa:2 core:2 pu:1", OMP_WAIT_POLICY = "passive" }
      support.cli({ "-o", support.path(name), "--no-report", "--", program, env = env, ... })
      return support.json({ "-m", "diagnose", support.path(name) }).findings
    end
    local serial = findings_of("serial")
    assert.near(20, support.find(serial, "id", "serial-first-touch").line, 1)
    assert.equal("unpredictable-branch", support.find(serial, "function", "by_coin").id)
    assert.is_nil(support.find(serial, "function", "by_turns"))
    assert.is_nil(support.find(findings_of("parallel", "parallel"), "id", "serial-first-touch"))
  end)

  it("says when a run is too short to judge", function()
    local result, records = diagnose("true", "true")
    assert.equal(0, result.status)
    assert.matches("too briefly", records.verdict)
    assert.matches("larger input.\n$", result.err)
  end)

  it("blames a failure, and not the input, for a run that ends at once", function()
    assert.matches("ended with status 1%.\n$", diagnose("false", "false").err)
  end)
end)

describe("what a fix saves", function()
  local savings, review = require("diagnose.savings"), require("cqa.review")

  --- The findings about a loop of pic that took half the run, at so many cycles an iteration.
  local function judged(name, cycles, seen, trips, overlap)
    local flags = "-O3 -g -fopenmp -lm --param=vect-max-version-for-alias-checks=10" -- too few for update_e
    local binary = bina.open(support.build("cqa/pic.c", flags))
    local loop = binary:func(name):loops({ innermost = true })()
    local estimate = require("cqa.analysis").new(require("cqa.uarch").load("zen3")):loop(loop)
    local hot = { loop = loop, object = "pic", share = 0.5, cycles = cycles, estimate = estimate, seen = seen or {} }
    hot.entries, hot.iterations, hot.overlap = 1, trips or 1000, overlap
    return (savings.of(hot, review.wanted({ confidence_levels = "all" }), {}))
  end

  it("is the model's gain where the model holds, and little where the loop waits for something else", function()
    assert.near(0.5 * (1 - 1 / 4), judged("kinetic", 12)[1].saves, 0.01)
    assert.is_true(judged("kinetic", 100)[1].saves < 0.05)
    assert.same({}, judged("kinetic", 12, {}, 2))
  end)

  it("follows the measured cycles for the loop order, and joins what the trace saw of the same cause", function()
    local seen = { { id = "loop-order", why = "misses", fix = "" }, { id = "cache-thrashing", why = "", fix = "" } }
    local findings = judged("smooth", 40, seen)
    assert.same({ 1, "loop-order", "misses" }, { #findings, findings[1].id, findings[1].seen })
    assert.near(0.475, findings[1].saves, 0.005)
  end)

  it("does not advise `restrict` for arrays that overlapped", function()
    assert.equal("maybe-alias", judged("update_e", 4)[1].id)
    assert.is_nil(support.find(judged("update_e", 4, {}, nil, true), "id", "maybe-alias"))
  end)

  it("is added up over the loops that one change mends", function()
    local function finding(id, fix, line, data)
      local at = { file = "a.c", line = line }
      return { id = id, fix = fix, at = at, data = data, object = "a", saves = 0.1, share = 0.2, gain = 2, basis = "" }
    end
    local merged = savings.merge({
      finding("not-vectorized", "build with -O3, or", 1),
      finding("strided-access", "", 2, "v"),
      finding("not-vectorized", "build with -O3", 3),
      finding("strided-access", "", 4, "v"),
      finding("strided-access", "", 5, "w"),
      finding("spills", "", 6),
      finding("spills", "", 6),
    })
    assert.same({ 0.2, 0.2, 0.1, 0.2 }, support.list(bina.each(merged), "saves"))
    assert.same({ { "a.c:3" }, {} }, { merged[1].also, merged[4].also })
  end)

  it("blames false sharing, and not the atomic instruction, for the gap to the model", function()
    local findings = judged("count_escaped._omp_fn.0", 50, { { id = "false-sharing", why = "", fix = "" } })
    assert.same({ 1, "false-sharing" }, { #findings, findings[1].id })
  end)
end)
