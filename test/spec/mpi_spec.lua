local support = require("test.support")

local MPIRUN = "mpirun --allow-run-as-root --oversubscribe --mca btl self,vader --mca oob_tcp_if_include lo -np 2"

describe("under mpirun", function()
  local program, folder = support.build("ranks.c", "-O2 -g", "mpicc"), support.path("job")

  local function launch(options)
    local result = support.run(("%s %s -o %s %s -- %s"):format(MPIRUN, support.bina, folder, options, program))
    assert(result.status == 0, result.err)
    return result
  end

  it("the ranks share one run, and sample shows their imbalance once", function()
    assert.equal(1, select(2, launch("-m sample").err:gsub("busiest rank", "")))
    local records = bina.json.decode(support.read(folder .. "/sample.json"))
    assert.same({ 0, 1 }, support.list(bina.each(records.ranks), "rank"))
    assert.near(2 / 1.5, support.find(records.functions, "name", "work").imbalance, 0.15)
    assert.is_true(records.categories.mpi > 0)
  end)

  it("counts add up over the ranks", function()
    launch("-m profile --only ranks")
    assert.equal(2, support.find(support.json({ "-m", "profile", folder }).functions, "name", "work").calls)
  end)

  for _, module in ipairs({
    "diagnose --no-report",
    "profile",
    "memprof",
    "numa --only turns",
    "mica --only turns",
    "phases --only turns --interval 10000",
    "decan",
  }) do
    it(module .. " gives the imbalance of ranks that work one and three units", function()
      local job, name = support.path("imbalance"), module:match("%a+")
      local turns = support.build("turns.c", "-O2 -g", "mpicc")
      local count = (name == "diagnose" or name == "decan") and 100000000 or 10000000
      local result = support.run(("%s %s -o %s -m %s -- %s %d"):format(MPIRUN, support.bina, job, module, turns, count))
      assert.matches("The busiest rank, 1, does", result.err)
      assert.is_true(support.json({ "-m", name, job }).imbalance > 1.1)
    end)
  end

  it("a thousand parts merge, without the memory of a thousand", function()
    local function peak(parts)
      support.output(("cd %s/1 && for r in $(seq 2 %d); do [ -e $r ] || ln -s 1 $r; done"):format(folder, parts - 1))
      local usage = support.path("peak")
      local env = { ASAN_OPTIONS = "quarantine_size_mb=0" }
      local out = support.output({
        "/usr/bin/time",
        "-o",
        usage,
        "-f",
        "%M",
        support.bina,
        "-m",
        "sample",
        "--json",
        folder,
        env = env,
      })
      assert.equal(parts, #bina.json.decode(out).ranks)
      return tonumber(support.read(usage))
    end
    local few = peak(10)
    assert.is_true(peak(1000) < few + 60 * 1024)
  end)
end)
