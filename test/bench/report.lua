-- The size of reports and how fast they open: make bench BENCH=report. Needs Debian's lammps and lammps-examples.
local bench = require("test.support.bench")
local support = require("test.support")

local folder, lammps, sqlite = support.path("melt"), support.path("lammps.html"), support.path("sqlite.html")
for _, module in ipairs({ "sample", "profile" }) do
  support.output(
    ("%s -m %s -o %s -- lmp -log none -in /usr/share/lammps/examples/melt/in.melt"):format(support.bina, module, folder)
  )
end
bench.report(
  "writing LAMMPS's report, seconds",
  (bench.time(("%s -m report %s -o %s"):format(support.bina, folder, lammps), 1))
)
bench.report("its size, MB", bina.sys.stat(lammps).size / 1e6, 20)
bench.report(
  "writing libsqlite3's report, seconds",
  (bench.time(("%s -m report %s -o %s"):format(support.bina, support.library("libsqlite3.so.0"), sqlite), 1))
)
bench.report("its size, MB", bina.sys.stat(sqlite).size / 1e6)

local times = bina.json.decode(support.output({ "node", "test/bench/report.mjs", lammps, sqlite }))
bench.report("first view of LAMMPS's report, seconds", times.first, 2)
bench.report("opening libsqlite3's largest function, seconds", times.largest, 1)
bench.report("opening its slowest cluster, of the first ten, seconds", times.cluster, 1)
support.clean_up()
