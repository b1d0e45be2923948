local runs = require("test.support.runs")
local support = require("test.support")

local CACHES = "--caches=32K:8,512K:8,8M:16"

local function memprof(options, ...)
  return runs.records("memprof", options, { ... })
end

local function as_map(list, key, value)
  local map = {}
  for _, each in ipairs(list) do
    map[each[key]] = each[value]
  end
  return map
end

describe("memprof", function()
  -- Loads, stores, bytes of each, lines, pages and cold uses; reuse distances; the strides at offsets in the function.
  local kernels = {
    triad = {
      "triad_kernel",
      { 8192, 4096, 65536, 32768, 1536, 24, 1536 },
      { [2] = 10752 },
      { [2] = { [8] = 4095 }, [16] = { [8] = 4095 } },
    },
    column_walk = {
      "column_kernel",
      { 3072, 64, 24576, 512, 392, 7, 392 },
      { [48] = 2744 },
      { [17] = { [512] = 3008, [-24056] = 63 }, [32] = { [8] = 63 } },
    },
    switch_counts = {
      "switch_kernel",
      { 3000, 1125, 13500, 9000, 20, 3, 20 },
      { [0] = 125, [2] = 1608, [3] = 984, [4] = 248, [5] = 15 },
      { [9] = { [1] = 999 }, [18] = { [0] = 500, [4] = 250, [-8] = 124 }, [27] = { [0] = 249 } },
    },
    straddle_chase = {
      "chase_kernel",
      { 512, 0, 6144, 0, 192, 4, 192 },
      { [191] = 576 },
      { [9] = { [1280] = 236, [-15104] = 19 } },
    },
  }
  for _, program in ipairs(bina.keys(kernels)) do
    it("has the exact figures of " .. program, function()
      local name, counts, distances, strides = table.unpack(kernels[program])
      local records = memprof({ "--reuse", "exact", "-f", name }, runs.exact(program))
      local fn = support.find(records.functions, "name", name)
      assert.same(counts, { fn.loads, fn.stores, fn.bytes_loaded, fn.bytes_stored, fn.lines, fn.pages, fn.cold })
      assert.same(distances, as_map(fn.reuse, "distance", "accesses"))
      for offset, expected in pairs(strides) do
        local access = support.find(records.instructions, "address", bina.hex(tonumber(fn.address) + offset))
        assert.same(expected, as_map(access.strides, "stride", "count"))
      end
    end)
  end

  it("compresses addresses into nested runs", function()
    local records = memprof({}, runs.exact("column_walk"))
    assert.equal("48 x 512 B, 64 x 8 B", support.find(records.loops, "id", "column_kernel.2").pattern)
  end)

  it("reads the trace of a program that ran on its own", function()
    local traced, folder = support.path("triad.traced"), support.path("own")
    support.json({ "-m", "instrument", "--probe", "memory", "-o", traced, runs.exact("triad") })
    support.output({ traced, env = { BINA_OUT = folder } })
    local fn = support.find(support.json({ "-m", "memprof", folder }).functions, "name", "triad_kernel")
    assert.same({ 8192, 4096, 1536 }, { fn.loads, fn.stores, fn.lines })
  end)

  it("misses L1 as often as cachegrind does", function()
    local program = support.build("memory/loops.c", "-O1 -g")
    local report = support.run({
      "valgrind",
      "--tool=cachegrind",
      "--cache-sim=yes",
      "--D1=32768,8,64",
      "--cachegrind-out-file=/dev/null",
      program,
    }).err
    local theirs = tonumber((report:match("D1  misses: +([%d,]+)"):gsub(",", "")))
    assert.near(theirs, memprof({ CACHES }, program).total.l1_misses, theirs * 0.02)
  end)

  it("names data from every allocator, through wrappers and after an address is used again", function()
    local records = memprof({}, support.build("memory/names.cpp", "-O1 -g"))
    for name in ("first second reused zeroed aligned through made grown mapped vector in_bss"):gmatch("%S+") do
      local data = assert(support.find(records.data, "name", name), name)
      assert.same({ 3000, 24000 }, { data.loads, data.size })
      assert.is_true(data.stores >= 3000)
    end
    assert.is_true(support.find(records.data, "name", "first").lifetime.to < 1)
    assert.is_true(support.find(records.data, "name", "cleared").stores > 0)
    assert.equal("memset", support.find(records.calls, "function", "_Z5clearPl").callee)
  end)

  it("tells apart the allocations of one statement, and a callee's from them", function()
    local sizes = as_map(memprof({}, support.build("memory/crowded.c", "-O2 -g")).data, "name", "size")
    assert.same({ 8000, 16000, 24000, 32000 }, { sizes.a, sizes.b, sizes.c, sizes["work@crowded.c:13"] })
  end)

  it("traces only the files that --only names", function()
    local program = support.build("memory/crowded.c", "-O2 -g")
    local records = memprof({ "--only", "crowded*" }, program)
    assert.equal(3001, support.find(records.functions, "name", "add").loads)
    assert.is_true(records.total.loads < memprof({}, program).total.loads)
  end)

  it("names Fortran's arrays", function()
    local sizes = as_map(memprof({}, support.build("memory/names.f90", "-O1 -g")).data, "name", "size")
    assert.same({ 80000, 160000 }, { sizes.pressure, sizes.density })
  end)

  it("finds how loops waste the cache, and not once they are mended", function()
    local program = support.build("memory/loops.c", "-O1 -g")
    local records = memprof({ CACHES }, program)
    assert.same({ "bank-conflict pages", "loop-order grid", "strided-access records" }, runs.findings(records))
    assert.same({}, runs.findings(memprof({ CACHES }, program, "fixed")))
    assert.is_false(support.find(records.loops, "id", "copy.1").overlap)
    assert.is_true(support.find(records.loops, "id", "shift.1").overlap)
  end)

  it("finds the values that hardly vary", function()
    local values = memprof({ "--values", "-f", "divide" }, support.build("memory/loops.c", "-O1 -g")).values
    assert.same({ 1, "divisor", 7, 4999 }, { #values, values[1].role, values[1].value, values[1].count })
  end)

  for _, confined in ipairs({ false, true }) do
    local options = { CACHES, prefix = confined and runs.one_processor() or nil }
    local faults =
      { false_sharing = "false-sharing counters", set_thrashing = "cache-thrashing tables", pair_affinity = "affinity" }
    for _, program in ipairs(bina.keys(faults)) do
      it(
        ("finds the fault of %s, and none in its twin%s"):format(program, confined and ", on one processor" or ""),
        function()
          assert.same({ faults[program] }, runs.findings(memprof(options, runs.exact(program))))
          assert.same({}, runs.findings(memprof(options, runs.exact(program), "fixed")))
        end
      )
    end

    it("calls sharing false only where nothing orders it" .. (confined and ", on one processor" or ""), function()
      local program = support.build("memory/sharing.c", "-O1 -g -pthread -fopenmp")
      for mode in ("free locks team"):gmatch("%S+") do
        assert.same({ "false-sharing tallies" }, runs.findings(memprof(options, program, mode)), mode)
      end
      for mode in ("join barrier semaphore team-barrier true"):gmatch("%S+") do
        assert.same({}, runs.findings(memprof(options, program, mode)), mode)
      end
    end)
  end

  it("finds the planted faults of an application, and none in its mended twin", function()
    local options = { CACHES, prefix = { "env", "OMP_NUM_THREADS=2" } }
    local faulty = memprof(options, support.build("cqa/pic.c", "-O3 -g -fopenmp -lm"), "1")
    local mended = support.build("cqa/pic.c", "-O3 -g -fopenmp -lm -DFIX_ORDER -DFIX_SOA -DFIX_SHARE")
    assert.same({ "false-sharing escaped", "loop-order phi", "strided-access ions" }, runs.findings(faulty))
    assert.same({}, runs.findings(memprof(options, mended, "1")))
  end)

  it("gives the fields, both lines and the padding of a shared line", function()
    local program = support.build("memory/sharing.c", "-O1 -g -pthread -fopenmp")
    local finding = memprof({}, program, "free").findings[1]
    local fields = { finding.field, finding.other.field }
    table.sort(fields)
    assert.same({ "tallies[0].left", "tallies[0].right" }, fields)
    assert.same({ 22, 22, 56 }, { finding.line, finding.other.line, finding.padding })
    assert.equal("true", support.find(memprof({}, program, "true").shared, "data", "tallies").kind)
  end)

  it("tells which threads exchange lines, and where to put them", function()
    local records = memprof({ "--topology", "pack:2 core:4 pu:1" }, runs.exact("pair_affinity"))
    assert.is_true(records.matrix[2][4] >= 256 * 20 and records.matrix[2][3] < 200)
    assert.same({ { 1, 3 }, { 2, 4 } }, records.findings[1].groups)
    assert.matches("OMP_PLACES='{4},{0},{2},{1},{3}'", records.findings[1].fix, 1, true)
  end)

  it("refuses a bad cache before it runs the program", function()
    local result = support.cli({ "-m", "memprof", "--caches", "32Q", "-o", support.path("bad"), "--", "echo", "ran" })
    assert.same({ 2, "" }, { result.status, result.out })
    assert.matches("--caches: '32Q'", result.err, 1, true)
  end)
end)
