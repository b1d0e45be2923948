-- Builds the programs of test/fixtures/behaviour, and compares them with their instrumented selves.
-- Line 1 of each names its hazard. Other comments steer this: `build: FLAGS`, `build-COMPILER: FLAGS`, `needs: CPU
-- FEATURES`, `skip: TAG TAG+TAG`, `library: NAME` (also built, with -DLIBRARY) and `status: N` (negative for a signal).
local engine = require("test.support.engine")
local support = require("test.support")

local behaviour = {}

local FOLDER = "test/fixtures/behaviour/"
local COMPILERS = { c = { "gcc", "clang" }, S = { "gcc", "clang" }, cpp = { "g++", "clang++" }, rs = { "rustc" } }
local FLAGS = {
  O0 = "-O0",
  O2 = "-O2",
  O3 = "-O3",
  pie = "-fPIE -pie",
  nopie = "-fno-pie -no-pie",
  static = "-fno-pie -static",
  staticpie = "-fPIE -static-pie",
  stripped = "-s",
  lld = "-fuse-ld=lld",
}
local RUST_FLAGS =
  { O2 = "-Copt-level=2", O3 = "-Copt-level=3", nopie = "-Crelocation-model=static", stripped = "-Cstrip=symbols" }

local function setting(name, key)
  return support.read(FOLDER .. name):match("// " .. key:gsub("%p", "%%%0") .. ":([^\n]*)") or ""
end

local function applies(name, config)
  local tags = " " .. table.concat(config, " "):gsub("staticpie", "static staticpie") .. " "
  for rule in setting(name, "skip"):gmatch("%S+") do
    local all = true
    for tag in rule:gsub("%+%+", "XX"):gmatch("[^+]+") do
      all = all and tags:find(" " .. tag:gsub("XX", "++") .. " ", 1, true)
    end
    if all then
      return false
    end
  end
  return bina.sys.which(config[1]) and not (config[1] == "rustc" and tags:find("static"))
end

--- The programs that this processor can run.
function behaviour.programs()
  local features, names = support.read("/proc/cpuinfo"):match("flags[^\n]*") .. " ", {}
  for _, name in ipairs(assert(bina.sys.list(FOLDER))) do
    local runs = true
    for feature in setting(name, "needs"):gmatch("%S+") do
      runs = runs and features:find(" " .. feature .. " ", 1, true)
    end
    names[#names + 1] = runs and name or nil
  end
  return names
end

--- Every compiler, level and link mode, stripped and not; half of them are linked by lld.
function behaviour.configurations(name)
  local all = {}
  for c, compiler in ipairs(COMPILERS[name:match("%w+$")]) do
    for o, level in ipairs(name:find("%.S$") and { "O2" } or { "O2", "O0", "O3" }) do
      for l, link in ipairs({ "pie", "nopie", "static", "staticpie" }) do
        for s, symbols in ipairs({ "symbols", "stripped" }) do
          local config = { compiler, level, link, symbols, (c + o + l + s) % 2 == 1 and "lld" or "ld" }
          all[#all + 1] = applies(name, config) and config or nil
        end
      end
    end
  end
  return all
end

local function build(name, config)
  local flags = {}
  for i, tag in ipairs(config) do
    flags[i] = (config[1] == "rustc" and RUST_FLAGS or FLAGS)[tag] or ""
  end
  for word in (setting(name, "build") .. setting(name, "build-" .. config[1])):gmatch("%S+") do
    flags[#flags + 1] = support.quote(word)
  end
  local program = support.build("behaviour/" .. name, table.concat(flags, " "), config[1])
  for library in setting(name, "library"):gmatch("%S+") do
    local path = bina.sys.dirname(program) .. "/" .. library
    support.output({ config[1], FOLDER .. name, "-O2", "-DLIBRARY", "-shared", "-fPIC", "-o", path })
  end
  return program
end

local function run(command)
  local words = { "timeout", "60", env = { BINA_OUT = support.path("behaviour.out") } }
  local result = support.run(table.move(command, 1, #command, 3, words))
  support.output({ "rm", "-rf", words.env.BINA_OUT })
  return ("status %d: %s"):format(result.status, result.out), result
end

--- Gives a line for each way that differs. A way is a probe kind of `instrument`, or a mode of the driver.
function behaviour.differences(name, config, ways)
  local program, found = build(name, config), {}
  local expected, native = run({ program })
  local status = tonumber(setting(name, "status")) or 0
  assert(native.status == (status < 0 and 128 - status or status), name .. " fails on its own: " .. expected)
  for _, way in ipairs(ways) do
    local probe = way:match("^%-%-probe (%a+)")
    local command = probe and { program .. "." .. probe } or engine.driver(way)
    if probe then
      local report = support.json({ "-m", "instrument", "--probe", probe, "-o", command[1], program })
      found[#found + 1] = report.instrumented < 0.95 * report.functions and way .. ": too few functions" or nil
    else
      command[#command + 1] = program
    end
    local actual, result = run(command)
    found[#found + 1] = actual ~= expected and ("%s: %s%s instead of %s"):format(way, actual, result.err, expected)
      or nil
  end
  return found
end

behaviour.WAYS = { "--probe none", "--probe blocks", "--probe memory", "counts", "walk", "bursts" }

return behaviour
