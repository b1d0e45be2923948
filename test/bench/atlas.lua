-- The worked example of doc/phases.md: the two kinds of vector on ATLAS's BLAS kernels. Needs libatlas-base-dev.
local runs = require("test.support.runs")
local support = require("test.support")

local folder = support.output("dirname $(dpkg -L libatlas3-base | grep '/atlas/libblas.so.3$')"):match("[^\n]+")
local program = support.build(
  bina.sys.realpath("doc/examples/blas.c"),
  ("-O2 -g %s/libblas.so.3 -Wl,-rpath,%s"):format(folder, folder)
)
for _, varied in ipairs({ "kernel", "size", "operands", "all" }) do
  local records = runs.records("phases", { "--max-k", "12" }, { program, varied })
  print(
    ("%-9s %2d phases by code, %2d by memory; adjusted Rand index %.2f"):format(
      varied,
      records.bbv.k,
      records.mv.k,
      records.agreement
    )
  )
end
support.clean_up()
