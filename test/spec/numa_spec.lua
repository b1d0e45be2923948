local runs = require("test.support.runs")
local support = require("test.support")

local FOUR_NODES = "--topology=pack:4 numa:1 core:2 pu:1"

local function numa(options, ...)
  return runs.records("numa", options, { ... })
end

describe("numa", function()
  for _, confined in ipairs({ false, true }) do
    it(
      "counts by page and thread, and finds a serial first touch" .. (confined and ", on one processor" or ""),
      function()
        local options = { FOUR_NODES, prefix = confined and runs.one_processor() or nil }
        local faulty, fixed =
          numa(options, runs.exact("serial_first_touch")), numa(options, runs.exact("serial_first_touch"), "fixed")
        for records, is_fixed in pairs({ [faulty] = false, [fixed] = true }) do
          local field = support.find(records.data, "name", "field")
          assert.same({ 1 << 20, 524288, 131072, 256 }, { field.size, field.reads, field.writes, #field.pages })
          for position, page in ipairs(field.pages) do
            local owner = (position - 1) // 64
            local expected = { 0, 0, 0, 0 }
            expected[owner + 1] = 2048
            expected[page.first_touch + 1] = expected[page.first_touch + 1] + 512
            assert.same({ is_fixed and owner or 0, expected }, { page.first_touch, page.accesses })
          end
        end
        assert.same({ { "serial-first-touch field" }, {} }, { runs.findings(faulty), runs.findings(fixed) })
        assert.same({ "fill_slice", 13 }, { faulty.findings[1]["function"], faulty.findings[1].line })
        assert.near(0.6, faulty.findings[1].remote_now, 1e-9)
        assert.near(0.15, faulty.findings[1].remote_after, 1e-9)
      end
    )
  end

  it("names the user's variables and lines, not those of an inlined library", function()
    local program, lines = support.build("memory/containers.cpp", "-O3 -g -fopenmp -flto"), {}
    for _, finding in ipairs(runs.records("numa", {}, { program }).findings) do
      lines[finding.data] = bina.sys.basename(finding.file) .. ":" .. finding.line
    end
    assert.same({ points = "containers.cpp:13", weights = "containers.cpp:14" }, lines)
  end)

  it("finds the serial first touch of an application, and none in its mended twin", function()
    local options = { prefix = { "env", "OMP_NUM_THREADS=2" } }
    local faulty = numa(options, support.build("cqa/pic.c", "-O3 -g -fopenmp -lm"), "3")
    assert.same({ "serial-first-touch rho", "serial-first-touch src" }, runs.findings(faulty))
    assert.equal(128, faulty.findings[1].line)
    assert.same({}, runs.findings(numa(options, support.build("cqa/pic.c", "-O3 -g -fopenmp -lm -DFIX_TOUCH"), "3")))
  end)

  it("gives each way of sharing its verdict", function()
    local records = numa({}, support.build("memory/placement.c", "-O1 -g -fopenmp"))
    assert.same({ "duplicate table", "hot-pages spot", "imbalance uneven", "interleave mixed" }, runs.findings(records))
    assert.same({ thread = 1, type = "write" }, support.find(records.data, "name", "table").unused[1])
  end)

  it("sees groups of threads", function()
    local records = numa({}, runs.exact("pair_affinity"))
    assert.same({ { 1, 3 }, { 2, 4 } }, support.find(records.data, "name", "mailboxes").groups)
    assert.same(
      { { "affinity mailboxes" }, {} },
      { runs.findings(records), runs.findings(numa({}, runs.exact("pair_affinity"), "fixed")) }
    )
  end)

  it("counts heap blocks to their last byte, and charges memset's first touch to its caller", function()
    local records = numa({}, support.build("memory/names.cpp", "-O1 -g"))
    for name in ("first second reused aligned through made mapped in_bss"):gmatch("%S+") do
      local data = support.find(records.data, "name", name)
      assert.same({ 3000, 3000 }, { data.reads, data.writes }, name)
    end
    assert.equal("_Z5clearPl", support.find(records.data, "name", "cleared").first_touch["function"])
  end)

  it("writes TABARNAC's files, and judges a stored run for another machine", function()
    local _, folder = numa({}, runs.exact("serial_first_touch"))
    local stem = folder .. "/1/0/serial_first_touch"
    local start = tonumber(support.read(stem .. ".structs.csv"):match("^name,start,sz\n.*field,(%d+),1048576\n"))
    local pages, page = support.read(stem .. ".full.page.csv"), start // 4096 + 64
    assert.matches("^addr,firstacc,type,T0,T1,T2,T3\n", pages)
    assert.matches(("\n%d,0,R,0,2048,0,0\n%d,0,W,512,0,0,0\n"):format(page, page), pages, 1, true)
    assert.matches("^tid,stackmax,sz\n0,%d+,%d+\n", support.read(stem .. ".stackmap.csv"))
    assert.equal(4, #support.json({ "-m", "numa", FOUR_NODES, folder }).topology.nodes)
  end)

  it("refuses a bad topology before it runs the program", function()
    for _, bad in ipairs({ "pack:two", "", support.write("not.xml", "<machine>") }) do
      local result = support.cli({ "-m", "numa", "--topology", bad, "-o", support.path("bad"), "--", "echo", "ran" })
      assert.same({ 2, "" }, { result.status, result.out })
      assert.matches("--topology", result.err, 1, true)
    end
  end)
end)
