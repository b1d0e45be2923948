-- What `bina -- PROGRAM` costs, and its predicted savings beside those that the fixed twins of each fault measure.
local bench = require("test.support.bench")
local support = require("test.support")

local APPLICATIONS = {
  {
    "cqa/pic.c",
    "-O3 -g -fopenmp -lm",
    { ORDER = "smooth", SOA = "push_ions", ALIAS = "update_e", LIBM = "boltzmann", REDUCE = "kinetic" },
    { ISA = "shape", DIV = "to_cells", CVT = "drag", SPILL = "signatures" },
  },
  {
    "cqa/heat.F90",
    "-O2 -ftree-vectorize -fno-inline -g -fopenmp",
    { ORDER = "diffuse", TEMP = "walls", POW = "radiate" },
  },
  {
    "cqa/imaging.c",
    "-O3 -g -fopenmp-simd -lm",
    { ORDER = "transform", POW = "correct_gamma", BRANCH = "threshold", ROOT = "gradient" },
    { MODULO = "bin_pixels", SUM = "expose" },
  },
}

local RUNS = 5

--- The records of some runs of each { module, program }, added up. They take turns, since the machine's speed drifts.
local function records_of(name, ...)
  local records = {}
  for _ = 1, RUNS do
    for i, job in ipairs({ ... }) do
      local folder = support.path(name .. i)
      support.output(("OMP_NUM_THREADS=1 %s -m %s -o %s -- %s"):format(support.bina, job[1], folder, job[2]))
    end
  end
  for i, job in ipairs({ ... }) do
    records[i] = support.json({ "-m", job[1], "--merge", support.path(name .. i) })
  end
  return table.unpack(records)
end

--- A whole run is too noisy to show 2%, so a fix is measured by the sampled time of its own function.
local function seconds_in(sampled, name)
  local share = 0
  for _, record in ipairs(sampled.functions) do
    share = record.name:find(name, 1, true) and math.max(share, record.share_with_callees) or share
  end
  return share * sampled.cpu_seconds
end

for _, application in ipairs(APPLICATIONS) do
  local source, flags, faults, fixes = application[1], application[2], {}, ""
  for i = 3, #application do
    for fix, name in pairs(application[i]) do
      faults[name], fixes = fix, fixes .. " -DFIX_" .. fix
    end
  end
  local program = support.build(source, flags)
  local twin = support.build(source, flags .. fixes)
  local diagnosis, before, after = records_of(
    bina.sys.basename(source),
    { "diagnose", program },
    { "sample", program },
    { "sample", twin }
  )
  for _, name in ipairs(bina.keys(faults)) do
    local found = {}
    for _, finding in ipairs(diagnosis.findings) do
      found = not found.id and finding["function"]:find(name, 1, true) and finding or found
    end
    local saved = (seconds_in(before, name) - seconds_in(after, name)) / before.cpu_seconds
    print(
      ("%-14s %-22s predicted %5.1f%%  measured %5.1f%%"):format(
        name,
        found.id or "-",
        100 * (found.saves or 0),
        100 * saved
      )
    )
  end
  local quiet = "OMP_NUM_THREADS=1 %s 2>/dev/null"
  local native = bench.time(quiet:format(program))
  local diagnosed = bench.time(quiet:format(("%s -o %s -- %s"):format(support.bina, support.path("timed"), program)))
  bench.report(
    ("%s: seconds for a native run of %.2f s"):format(source, native),
    diagnosed,
    (300 * native + 200) // 1 / 100
  )
end
support.clean_up()
