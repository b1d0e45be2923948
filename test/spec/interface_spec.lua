-- The names that scripts outside the project rely on. Add freely; do not rename.
local support = require("test.support")

local FINDINGS = "findings[id function file line why fix]"
local ON_A_FILE = {
  functions = "functions[name address size parts[address size]]",
  cfg = "functions[name address blocks[address size successors idom]]",
  loops = "loops[id function header depth parent innermost file line]",
  cqa = "loops[id function header cycles bound levels[L1 L2 L3 RAM]] " .. FINDINGS,
}
local ON_A_RUN = {
  profile = "functions[name object address calls instructions blocks[address count] edges[from to count]] "
    .. "loops[id function header entries iterations] findings",
  sample = "functions[name share share_with_callees] loops[id function share share_with_callees]",
  memprof = "functions[name loads stores lines pages l1_misses] loops data " .. FINDINGS,
  numa = "data[name size reads writes pages[first_touch accesses]] findings",
  phases = "bbv[k labels points] mv[k labels points] agreement",
  decan = "loops[id function variants delinquent]",
  diagnose = "findings[saves] " .. FINDINGS,
}
local IDS = "loop-order strided-access maybe-alias serial-reduction not-vectorized narrow-vectors invariant-divide "
  .. "invariant-code conversions libm-call spills unpredictable-branch false-sharing cache-thrashing bank-conflict "
  .. "affinity core-count serial-first-touch imbalance hot-pages duplicate"

--- A null is a key that is there, so it becomes false.
local function decoded(text)
  return bina.json.decode((text:gsub('":null', '":false')))
end

--- Checks an object, or every object of a list, against a shape. Gives the paths that it reached.
local function check(value, shape, path, reached)
  for _, record in ipairs(value[1] and value or next(value) and { value } or {}) do
    for key, inner in shape:gsub("[%w_]+%f[^%w_[]", "%0[]"):gmatch("([%w_]+)(%b[])") do
      assert(record[key] ~= nil, path .. "." .. key)
      reached[key] = true
      if #inner > 2 then
        check(record[key], inner:sub(2, -2), path .. "." .. key, reached)
      end
    end
  end
  return reached
end

local function assert_shape(text, shape, module)
  local records = decoded(text)
  local reached = check(records, shape, module, {})
  assert.equal(1, records.schema)
  for key in shape:gmatch("[%w_]+") do
    assert(reached[key], module .. " has no record with " .. key)
  end
end

describe("the interface", function()
  local app = support.build(bina.sys.realpath("doc/examples/particles.c"), "-O3 -g -lm")

  for module, shape in pairs(ON_A_FILE) do
    it("keeps the keys of " .. module, function()
      assert_shape(support.output({ support.bina, "-m", module, "--json", app }), shape, module)
    end)
  end

  for module, shape in pairs(ON_A_RUN) do
    it("keeps the keys of " .. module .. ", and its formats", function()
      local folder, steps =
        support.path(module), (module == "sample" or module == "diagnose" or module == "decan") and "100" or "1"
      support.output({ support.bina, "-m", module, "-j", "2", "--only", "particles", "-o", folder, "--", app, steps })
      assert_shape(support.read(("%s/%s.json"):format(folder, module)), shape, module)
      assert.matches("^[%w_.]+,.*\n.+", support.output({ support.bina, "-m", module, "--format", "csv", folder }))
    end)
  end

  it("keeps the keys of instrument and of cqa --hex", function()
    local written = support.output({ support.bina, "-m", "instrument", "--json", "-o", support.path("new"), app })
    assert_shape(written, "functions instrumented skipped", "instrument")
    local hex = support.write("blocks.hex", "4801d8\n06\n")
    local blocks = decoded(support.output({ support.bina, "-m", "cqa", "--json", "--unrolled", "--hex", hex })).blocks
    assert.same({ 1, false }, { blocks[1].cycles, blocks[2].cycles })
  end)

  it("explains every fixed id, and has every named model", function()
    local known = require("bina.plugins").explanations()
    for id in IDS:gmatch("%S+") do
      assert(known[id], id)
    end
    for name in ("haswell skylake skylake-sp icelake-sp sapphirerapids zen2 zen3 zen4 zen5 knc"):gmatch("%S+") do
      assert.equal(name, require("cqa.uarch").load(name).name)
    end
  end)
end)
