-- LAMMPS and the BLAS test suite on OpenBLAS must give their native results under each kind of probe.
-- Needs Debian's lammps, lammps-examples, libblas-test and libopenblas0-pthread. An argument picks programs by name.
local engine = require("test.support.engine")
local support = require("test.support")

local LIBRARIES = "/usr/lib/x86_64-linux-gnu/"
local cases = {
  { "lmp", "-in /usr/share/lammps/examples/melt/in.melt -log none | grep -E '^ +[0-9]+ +[0-9.]+ +-'" },
}
for kind in ("sdcz"):gmatch(".") do
  cases[#cases + 1] = { LIBRARIES .. "blas/xblat1" .. kind, "" }
  for level = 2, 3 do
    local name = ("%sblat%d"):format(kind, level)
    local rest = ("<%sblas/%s.in && cat %s.out && rm %s.out"):format(LIBRARIES, name, name, name)
    cases[#cases + 1] = { LIBRARIES .. "blas/xblat" .. level .. kind, rest }
  end
end

local failed = 0
for _, case in ipairs(cases) do
  local program, rest = assert(bina.sys.which(case[1])), case[2]
  local function run(prefix)
    local start = bina.sys.now()
    local line = ("cd %s && LD_LIBRARY_PATH=%sopenblas-pthread %s %s"):format(support.path(""), LIBRARIES, prefix, rest)
    return support.run(line).out, bina.sys.now() - start
  end
  if program:find(arg[1] or "") then
    local native, seconds = run(program)
    assert(#native > 100, program .. " gives nothing on its own")
    io.write(("%-8s native %.1f s"):format(bina.sys.basename(program), seconds))
    for _, mode in ipairs({ "none", "counts", "walk", "bursts" }) do
      local out, took = run(table.concat(engine.driver(mode), " ") .. " " .. program)
      failed = failed + (out == native and 0 or 1)
      io.write((", %s %s %.1f s"):format(mode, out == native and "same" or "DIFFERS", took))
    end
    print()
  end
end
support.clean_up()
os.exit(failed == 0)
