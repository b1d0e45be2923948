-- What the tests and benchmarks of instrumentation share.
local support = require("test.support")

local engine = {}

--- Builds a file of test/fixtures as a shared object that may include bina's headers.
function engine.library(source, flags)
  local lua = support.output("pkg-config --cflags lua5.4"):match("[^\n]*")
  return support.build(source, ("-O3 -shared -fPIC -Icore/include %s %s"):format(lua, flags or ""))
end

--- The words that run a command under one of the plans of test/fixtures/patch/driver.c.
function engine.driver(mode)
  local script = assert(bina.sys.realpath("test/fixtures/patch/driver.lua"))
  return { support.bina, script, engine.library("patch/driver.c"), mode }
end

return engine
