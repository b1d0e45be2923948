local agreement = require("phases.agreement")
local runs = require("test.support.runs")
local support = require("test.support")

local SEVEN =
  "T:1:90 :2:10\nT:1:80 :2:20\nT:1:85 :2:15\nT:2:10 :3:90\nT:2:20 :3:80\nT:2:12 :3:88\nT:2:14 :3:86\n# end\n"

local function phases(mode, ...)
  return runs.records("phases", { ... }, { support.build("memory/phases.c", "-O1 -g"), mode })
end

describe("phases", function()
  it("scores and chooses as SimPoint does", function()
    local file = support.write("seven.bb", SEVEN)
    local bbv = support.json({ "-m", "phases", "--no-projection", "--max-k", "3", file }).bbv
    assert.near(-11.4593, bbv.bic[1], 1e-4)
    assert.near(30.0702, bbv.bic[2], 1e-4)
    assert.same({ 2, { 2, 6 }, { 0, 0, 0, 1, 1, 1, 1 } }, { bbv.k, bbv.points, bbv.labels })
    assert.equal("2 0\n6 1\n", support.cli({ "-m", "phases", "--format", "simpoints", file }).out)
    assert.equal("0.428571 0\n0.571429 1\n", support.cli({ "-m", "phases", "--format", "weights", file }).out)
  end)

  it("repeats on an OpenMP program whose threads spin", function()
    local program = support.build("memory/containers.cpp", "-O3 -g -fopenmp")
    local function labels(spins)
      local options = { prefix = { "env", "GOMP_SPINCOUNT=" .. spins }, "--interval", "200000" }
      return runs.records("phases", options, { program }).bbv.labels
    end
    assert.same(labels("0"), labels("100k"))
  end)

  it("reads SimPoint's choice, and names a wrong line", function()
    local file, points =
      support.write("seven.bb", (SEVEN:gsub("\n", "  \r\n"))), support.write("x.simpoints", "4 0\n0 3\n")
    local bbv = support.json({
      "-m",
      "phases",
      "--simpoints",
      points,
      "--weights",
      support.write("x.weights", "0.25 0\n0.75 3\n"),
      file,
    }).bbv
    assert.same({ { 0, 4 }, { 0.75, 0.25 } }, { bbv.points, bbv.weights })
    assert.matches(
      "bad.bb:2: expected pairs",
      support.cli({ "-m", "phases", support.write("bad.bb", "T:1:5\nT:1:x\n") }).err
    )
  end)

  it("measures agreement", function()
    local found = agreement({ 0, 0, 0, 1, 1, 1 }, { 0, 0, 1, 1, 2, 2 })
    for key, value in pairs({ rand = 0.2424, mutual_information = 0.5158, cramers_v = 0.8165 }) do
      assert.near(value, found[key], 1e-4)
    end
    assert.near(0.6667 + 0.8333, found.purity[1] + found.purity[2], 1e-4)
    assert.same({ 1, 0 }, { agreement({ 0, 0 }, { 0, 0 }).rand, agreement({ 0, 0 }, { 0, 1 }).rand })
  end)

  it("sees one function on two arrays as one phase of code and two of memory", function()
    local records = phases("arrays")
    assert.same({ 1, 2, 0 }, { records.bbv.k, records.mv.k, records.agreement })
    assert.same({ "first", "second" }, { records.mv.phases[1].arrays[1].name, records.mv.phases[2].arrays[1].name })
    assert.near(4096, records.mv.phases[2].working_set, 600)
    assert.is_true(#records.bbv.labels >= 64 and #records.bbv.labels < 128)
  end)

  it("sees two functions on one array the other way round", function()
    local records = phases("functions")
    assert.same({ 2, 1 }, { records.bbv.k, records.mv.k })
    assert.same({ "add.1", "hash.1" }, { records.bbv.phases[1].loops[1].name, records.bbv.phases[2].loops[1].name })
  end)

  it("sees two block sizes as near in code and far apart in memory, and a repeat as the same", function()
    local once, first = phases("32")
    local again, same = phases("32")
    local both = support.json({ "-m", "phases", first, same, (select(2, phases("128"))) }).runs
    assert.same(once.mv.coordinates, again.mv.coordinates)
    assert.same({ 0, 0 }, { both[2].bbv_distance, both[2].mv_distance })
    assert.is_true(both[3].bbv_distance < 0.15 and both[3].mv_distance > 0.7)
  end)

  it("writes SimPoint's files, with lines that sum to the interval", function()
    local records, folder = phases("functions", "--vectors", "bbv", "--interval", "1000000")
    local lines = 0
    for line in io.lines(folder .. "/1/0/phases.bb") do
      local sum = 0
      for count in line:gmatch(":%d+:(%d+)") do
        sum = sum + tonumber(count)
      end
      assert.equal(1000000, sum)
      lines = lines + 1
    end
    assert.same({ lines }, { #records.bbv.labels, records.mv })
    assert.equal(
      ("%d 0\n"):format(records.bbv.points[1]),
      support.read(folder .. "/1/0/phases.simpoints"):match("[^\n]*\n")
    )
    assert.same(records.bbv.labels, support.json({ "-m", "phases", folder .. "/1/0/phases.bb" }).bbv.labels)
  end)
end)
