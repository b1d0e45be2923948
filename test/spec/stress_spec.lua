-- Hard conditions. Each gives the right result or one clear line, and loses no earlier result.
local support = require("test.support")
local quote = support.quote

local MODULES = { "diagnose", "profile", "memprof" }
local program = support.build("crowd.c", "-O2 -g -pthread")
local expected = support.output({ program, "2" })

local function line_of(module, folder, command)
  return ("%s -m %s -o %s -- %s"):format(quote(support.bina), module, quote(folder), command or program .. " 2")
end

local function is_one_line(result)
  return result.status == 1 and result.err:find("^bina: [^\n]*\n$") ~= nil
end

local function assert_right(result)
  assert(result.status == 0 and result.out == expected, ("status %d: %s"):format(result.status, result.err))
end

--- What only warns may come first, but a failure ends with its cause, and never with a traceback.
local function assert_right_or_clear(result, cause, other_cause)
  if result.status == 0 then
    return assert_right(result)
  end
  assert(result.status == 1 and not result.err:find("traceback"), ("status %d: %s"):format(result.status, result.err))
  local last = result.err:lower():match("[^\n]*\n$")
  assert(last:find(cause) or last:find(other_cause or cause), result.err)
end

local function calls_in(folder)
  return support.find(support.json({ "-m", "profile", folder }).functions, "name", "work").calls
end

--- Runs a shell line with a new file system of these mount options on `$M`.
local function with_mount(options, line)
  local place = support.path("mount")
  bina.sys.make_folders(place)
  local mounted = ("mount -t tmpfs -o mode=700,%s none $M && %s"):format(options, line)
  return support.run({ "unshare", "-rm", "sh", "-c", mounted, env = { M = place } })
end

local if_mounts = with_mount("ro", "true").status == 0 and it or pending
local if_caps = support.run("ulimit -v 4000000; " .. support.bina .. " --version").status == 0 and it or pending

describe("under stress, a run", function()
  it("takes paths with spaces, quotes and accents", function()
    local place = support.path("l'été à $X; *")
    bina.sys.make_folders(place)
    support.output({ "cp", program, place .. "/mon café" })
    for _, module in ipairs(MODULES) do
      local env = { BINA_CACHE = place .. "/ça che" }
      assert_right(support.cli({ "-m", module, "-o", "ré sultat", "--", "./mon café", "2", cwd = place, env = env }))
    end
    assert.equal(2, calls_in(place .. "/ré sultat"))
  end)

  it("needs no HOME", function()
    local bare = "env -u HOME -u XDG_CACHE_HOME "
    assert_right(support.run(bare .. line_of("diagnose", support.path("homeless"))))
  end)

  if_mounts("refuses a read-only folder before the program starts", function()
    local result = with_mount("ro", line_of("diagnose", support.path("mount/out")))
    assert(is_one_line(result) and result.out == "" and result.err:find("Read%-only"), result.err)
  end)

  if_mounts("is shown from a read-only folder", function()
    local folder = support.path("mount/out")
    local show = ("%s -m diagnose %s"):format(support.bina, folder)
    local result = with_mount("rw", ("%s && mount -o remount,ro $M && %s"):format(line_of("diagnose", folder), show))
    assert(result.status == 0 and result.out:find("One run of"), result.err)
  end)

  if_mounts("copes with a cache that is noexec, read-only or full", function()
    for options, cause in pairs({ noexec = "noexec", ro = "read%-only", ["size=64k"] = "no space" }) do
      local folder = support.path("cache-" .. options)
      local result = with_mount(options, "BINA_CACHE=$M/cache " .. line_of("profile", folder))
      assert_right_or_clear(result, cause)
      assert.is_true(result.status ~= 0 or calls_in(folder) == 2)
    end
  end)

  if_mounts("keeps earlier results when the disk fills up", function()
    local folder = support.path("mount/out")
    for i, spare in ipairs({ 0, 8, 24, 64 }) do
      local steps = {
        line_of("profile", folder) .. " >/dev/null 2>&1",
        ("{ cat /dev/zero >$M/filler 2>/dev/null; truncate -s -%dk $M/filler; }"):format(spare),
        ("{ %s; status=$?; }"):format(line_of(MODULES[i % #MODULES + 1], folder)),
        ("cp -a %s %s && exit $status"):format(folder, support.path("full" .. i)),
      }
      assert_right_or_clear(with_mount("size=16m", table.concat(steps, " && ")), "no space")
      assert.equal(2, calls_in(support.path("full" .. i)))
    end
  end)

  if_caps("says when memory is short", function()
    for i, kilobytes in ipairs({ 30000, 60000, 120000, 250000, 500000, 1000000 }) do
      local line = line_of(MODULES[i % #MODULES + 1], support.path("capped"))
      assert_right_or_clear(support.run(("ulimit -v %d; %s"):format(kilobytes, line)), "memory", "ulimit %-v")
    end
  end)

  for _, signal in ipairs({ "INT", "KILL" }) do
    it("loses nothing to SIG" .. signal .. " at any stage", function()
      local folder, cache = support.path(signal), "BINA_CACHE=" .. support.path(signal .. "-cache")
      assert_right(support.run(line_of("profile", folder)))
      for i, seconds in ipairs({ 0.005, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45 }) do
        local module = MODULES[i % #MODULES + 1]
        local stopped =
          support.run(("%s timeout -s %s %g %s; true"):format(cache, signal, seconds, line_of(module, folder)))
        assert(not stopped.err:find("traceback"), stopped.err)
        local shown = support.cli({ "-m", module, "--json", folder })
        assert(shown.status == 0 or is_one_line(shown), shown.err)
        assert.equal(2, calls_in(folder .. "/1"))
      end
      assert_right(support.run(cache .. " " .. line_of("profile", folder)))
      assert.equal(2, calls_in(folder))
    end)
  end

  it("shares a folder with others at the same time", function()
    local folder = support.path("shared")
    local line = ("for n in 1 2 3 4; do %s & done; wait"):format(line_of("profile", folder, program .. " $n"))
    support.output(line)
    local calls = {}
    for run = 1, 4 do
      calls[calls_in(folder .. "/" .. run)] = true
    end
    assert.same({ 1, 2, 3, 4 }, bina.keys(calls))
    assert.equal("4/profile.json", bina.sys.readlink(folder .. "/profile.json"))
  end)

  it("follows 256 threads", function()
    local folder = support.path("crowd")
    for _, module in ipairs(MODULES) do
      assert.equal(support.output({ program, "256" }), support.output(line_of(module, folder, program .. " 256")))
    end
    assert.equal(256, calls_in(folder))
    assert.equal(256 * 1000, support.find(support.json({ "-m", "memprof", folder }).functions, "name", "work").stores)
  end)

  it("sees through a script that ends by exec", function()
    local script, folder = support.write("wrapper", '#!/bin/sh\ncd /\nexec "$REAL" "$@"\n'), support.path("wrapped")
    support.output({ "chmod", "+x", script })
    for _, module in ipairs(MODULES) do
      assert_right(support.run(("REAL=%s %s"):format(program, line_of(module, folder, script .. " 2"))))
    end
    assert.equal(2, calls_in(folder))
    assert.equal(program, support.json({ "-m", "memprof", folder }).program)
  end)
end)
