local support = require("test.support")

local FLAGS = "-O2 -g -fopenmp -lm"
local runs = 0

--- Samples a command, and gives the records, what the command did, and the folder.
local function sample(arguments)
  runs = runs + 1
  local folder = support.path("sampled" .. runs)
  local command = table.move(arguments, 1, #arguments, 5, { "-m", "sample", "-o", folder })
  command.stdin, command.env = arguments.stdin, { OMP_WAIT_POLICY = "passive" }
  local result = support.cli(command)
  return bina.json.decode(assert(bina.sys.read(folder .. "/sample.json"), result.err)), result, folder
end

local function share(records, name, field)
  return assert(support.find(records.functions, "name", name), name)[field or "share"]
end

describe("sample", function()
  local spin = support.build("spin.c", FLAGS)

  for method, option in pairs({ events = "--verbose", timer = "--timer" }) do
    it("finds the shares of functions by " .. method, function()
      local records = sample({ option, "--", spin, "shares" })
      assert.near(0.75, share(records, "heavy", "share_with_callees"), 0.15)
      assert.near(0.25, share(records, "light", "share_with_callees"), 0.15)
      assert.is_true(share(records, "main", "share_with_callees") > 0.85)
      assert.same({ "heavy", true }, { records.loops[1]["function"], records.loops[1].innermost })
    end)

    it("follows children and programs that they start by " .. method, function()
      local records = sample({ option, "--", "sh", "-c", spin .. " fork; true" })
      assert.is_true(share(records, "light", "share_with_callees") > 0.5)
    end)
  end

  it("turns to the timer where perf_event_open is forbidden, and the program's signals still arrive", function()
    local folder = support.path("contained")
    support.output({ support.build("no_perf.c"), support.bina, "-m", "sample", "-o", folder, "--", spin, "frames" })
    local records = support.json({ "-m", "sample", folder })
    assert.equal("timer", records.method)
    assert.is_true(share(records, "interrupted", "share_with_callees") > 0.2)
  end)

  it("takes the program behind a wrapper for the run's own", function()
    local script = support.write("wrapper", ("#!/bin/sh\nexec %s fork\n"):format(spin))
    support.output({ "chmod", "+x", script })
    for _, command in ipairs({ { "--", script }, { "--", "env", spin, "fork" } }) do
      local _, _, folder = sample(command)
      assert.equal(spin, bina.json.decode(support.read(folder .. "/1/0/part.json")).program)
    end
  end)

  it("charges libm's time to the loop that calls it, also in a static program", function()
    for _, program in ipairs({ spin, support.build("spin.c", FLAGS .. " -static 2>/dev/null") }) do
      local records = sample({ "--", program, "math" })
      local loop = support.find(records.loops, "id", "exponentials.2")
      assert.is_true(loop.share < 0.5 and loop.share_with_callees > 0.8 and loop.charged > 0.8)
      assert.is_true(records.categories.math > 0.5)
    end
  end)

  it("unwinds realigned frames, signal handlers and code without unwind entries", function()
    local records = sample({ "--", spin, "frames" })
    assert.near(0.5, share(records, "interrupted", "share_with_callees"), 0.2)
    assert.near(0.5, share(records, "calls_bare", "share_with_callees"), 0.2)
  end)

  it("charges OpenMP's workers to the loop around the region", function()
    local records = sample({ "--", spin, "threads" })
    assert.equal(2, #records.threads)
    assert.is_true(support.find(records.loops, "id", "region.1").share_with_callees > 0.85)
  end)

  it("leaves the program its input, output and status, and says that the run was too short", function()
    local records, result = sample({ "--", spin, "echo", "7", stdin = "x" })
    assert.same({ "x", 7, true }, { result.out, result.status, records.too_short })
    assert.matches("too short", result.err)
  end)

  it("keeps the samples of a program that crashes", function()
    local records, result = sample({ "--", spin, "crash" })
    assert.same({ 134, true }, { result.status, records.partial })
    assert.is_true(share(records, "light", "share_with_callees") > 0.5)
  end)

  it("shows a run again after the program is gone, also as folded stacks", function()
    local copy = support.path("short-lived")
    support.output({ "cp", spin, copy })
    local records, _, folder = sample({ "--", copy, "math" })
    os.remove(copy)
    assert.same(records, support.json({ "-m", "sample", folder }))
    local annotated = support.cli({ "-m", "sample", "--annotate", "-f", "exponentials", folder }).out
    assert.matches("%d%d%.%d%% +%d+ | [^\n]*pow%(.*%d%d%.%d%% +%x+ +call", annotated)
    local folded = support.cli({ "-m", "sample", "--format", "folded", folder }).out
    assert.matches(";main;exponentials;loop spin.c:%d+;loop spin.c:%d+;[%w_]*pow[^\n]* %d+\n", folded)
  end)

  for _, id in ipairs({ "sha1", "none" }) do
    it("reads perf's profiles, with and without call chains, and refuses another build: build id " .. id, function()
      local data, copy, flags = support.path("perf.data"), support.path("recorded"), " -Wl,--build-id=" .. id
      support.output({ "cp", support.build("spin.c", FLAGS .. flags), copy })
      for _, chains in ipairs({ "", "--call-graph dwarf" }) do
        local line = ("perf record -q -N -F 500 -e cpu-clock:u %s -o %s %s shares"):format(chains, data, copy)
        if support.run(line).status ~= 0 then
          return pending("perf cannot record here")
        end
        local records = support.json({ "-m", "sample", "--from", data })
        assert.near(0.75, share(records, "heavy"), 0.15)
        assert.equal("heavy", records.loops[1]["function"])
      end
      support.output(("mkdir -p %s.kept && cp -p %s %s.kept"):format(copy, copy, copy))
      support.output({ "cp", support.build("nests.c", "-O2" .. flags), copy })
      local result = support.cli({ "-m", "sample", "--from", data })
      assert.equal(1, result.status)
      assert.matches("rebuilt.*build id", result.err)
      local moved = support.json({ "-m", "sample", "--from", data, copy .. ".kept/recorded" })
      assert.equal("heavy", moved.loops[1]["function"])
    end)
  end
end)
