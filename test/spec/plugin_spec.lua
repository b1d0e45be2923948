local support = require("test.support")
local cli = support.cli

local count = 0

--- Writes a plugin from the fields of its table.
local function plugin(fields)
  count = count + 1
  return support.write(("plugin%d.lua"):format(count), "return {" .. fields .. "}")
end

local function c_plugin(code)
  count = count + 1
  local built = support.build(
    support.write(("plugin%d.c"):format(count), "#include <bina.h>\n" .. code),
    "-shared -fPIC -Icore/include"
  )
  assert(os.rename(built, built .. ".so"))
  return built .. ".so"
end

describe("records", function()
  it("come out as JSON that another parser reads back", function()
    math.randomseed(7)
    local function random_value(depth)
      local kind = math.random(depth > 0 and 6 or 4)
      if kind <= 4 then
        return ({
          math.random(0),
          math.random() * 10 ^ math.random(-20, 20),
          kind > 2,
          utf8.char(math.random(127), 34, 92, math.random(128, 0xd7ff)),
        })[math.random(4)]
      end
      local value = {}
      for i = 1, math.random(40) // 8 do
        value[kind == 5 and i or "k" .. math.random(99)] = random_value(depth - 1)
      end
      return value
    end
    for _ = 1, 300 do
      local value = { random_value(4) }
      assert.same(value, require("dkjson").decode(bina.json.encode(value)))
      assert.same(value, bina.json.decode(bina.json.encode(value)))
    end
    assert.equal('["a\u{fffd}b",null,3.0,{}]', bina.json.encode({ "a\xffb", 1 / 0, 3.0, bina.json.object({}) }))
    local cycle = {}
    cycle.next = cycle
    assert.error_matches(function()
      bina.json.encode(cycle)
    end, "contains itself")
  end)

  it("keep interleaved tables apart, past the size that stays in memory", function()
    local records = support.json({
      "-m",
      plugin([[tables = { { "a" }, { "b" }, { "none" } }, run = function(ctx)
      for i = 1, 3000 do ctx:emit("b", { i = i, pad = ("x"):rep(900) }) ctx:emit("a", { i = i }) end
      ctx:set("total", 2) end]]),
    })
    assert.same(
      { 1, 2, {}, 3000, 3000 },
      { records.schema, records.total, records.none, #records.a, records.b[3000].i }
    )
  end)

  it("give CSV one header for unlike records, and cells that stay text", function()
    local path = plugin([[run = function(ctx)
      ctx:emit("rows", { name = '=cmd,"x"', levels = { L1 = -1.5 } })
      ctx:emit("rows", { name = "two\nlines\27", list = { 1, 2 } })
      ctx:emit("other", { a = true }) end]])
    assert.equal(
      'name,levels.L1,list\n"\'=cmd,""x""",-1.5,\n"two\nlines?",,"[1,2]"\n',
      cli({ "-m", path, "--format", "csv" }).out
    )
    assert.equal("a\ntrue\n", cli({ "-m", path, "--format", "csv", "--table", "other" }).out)
  end)

  it("show their top rows as text, with no control characters", function()
    local path = plugin([[
      tables = { { "rows", sort = "n", columns = { { "text" }, { "n", format = "count" } } } },
      run = function(ctx) for i = 1, 999 do ctx:emit("rows", { text = "\27[2J", n = i * 37 % 1000 * 10 }) end end]])
    assert.equal(
      "TEXT      N\n?[2J  9,990\n?[2J  9,980\n... and 997 more: --all shows them\n",
      cli({ "-m", path, "--top", "2" }).out
    )
    assert.equal(1000, select(2, cli({ "-m", path, "--all" }).out:gsub("\n", "")))
  end)
end)

describe("a plugin", function()
  local program = support.build("nests.c", "-O1 -g")

  it("gets typed options", function()
    local path = plugin(
      [[options = { max_size = { default = 4 }, ratio = { default = 0.5 }, fast = {},
      tag = { value = "T", many = true } },
      run = function(ctx) local o = ctx.options ctx:set("got", { o.max_size, o.ratio, o.fast or false, o.tag }) end]]
    )
    assert.same({ 4, 0.5, false, {} }, support.json({ "-m", path }).got)
    assert.same(
      { 9, 2.5, true, { "a", "b" } },
      support.json({ "-m", path, "--max-size=9", "--ratio", "2.5", "--fast", "--tag", "a", "--tag", "b" }).got
    )
  end)

  it("reports findings that --explain and --fail-on know", function()
    local path = plugin([[findings = { slow = "It is slow.", fine = "It is fine." }, run = function(ctx)
      for loop in ctx:loops() do
        ctx:finding({ id = "slow", at = loop, title = "too slow", why = "w", fix = "f" }) end end]])
    local finding = support.json({ "-m", path, "-f", "scale", program }).findings[1]
    assert.same({ "scale", "scale.1", "w" }, { finding["function"], finding.loop, finding.why })
    local text = cli({ "-m", path, "-f", "scale", program }).out
    assert.matches(("^test/fixtures/nests.c:%d: scale.1: too slow %%[slow%%]\n.*@scale"):format(finding.line), text)
    for id, status in pairs({ slow = 1, fine = 0, ["fine,slow"] = 1, slwo = 2 }) do
      assert.equal(status, cli({ "-m", path, "--fail-on", id, program }).status)
    end
    assert.matches("It is fine", cli({ "-m", path, "--explain", "fine" }).out)
  end)

  it("can take another module's records", function()
    local path = plugin([[run = function(ctx) ctx:set("copy", ctx:call("loops").loops) end]])
    assert.same(
      support.json({ "-m", "loops", "-f", "col*", program }).loops,
      support.json({ "-m", path, "-f", "col*", program }).copy
    )
  end)

  it("gives a traceback and status 1 for a Lua error", function()
    local result = cli({ "-m", plugin("run = function(ctx) return ctx.missing.field end") })
    assert.equal(1, result.status)
    assert.matches("plugin%d+.lua:1:.*traceback", result.err)
  end)

  it("can be made by --new-plugin, in Lua or C, and is found on BINA_PLUGIN_PATH", function()
    local folder = support.path("elsewhere")
    bina.sys.make_folders(folder)
    support.output({ support.bina, "--new-plugin", "sizes", cwd = folder })
    support.output({ support.bina, "--new-plugin", "widths", "--lang", "c", cwd = folder })
    support.output({ "make", "-C", folder .. "/widths", "CFLAGS=-Wall -Werror" })
    local env = { BINA_PLUGIN_PATH = folder .. ":" .. folder .. "/widths" }
    assert.equal(2, #support.json({ "-m", "sizes", "-f", "columns", program, env = env }).loops)
    assert.same(
      { { id = "columns.1", blocks = 4 } },
      support.json({ "-m", "widths", "--min", "4", "-f", "columns", program, env = env }).loops
    )
    assert.matches("BLOCKS", cli({ "-m", "widths", program, env = env }).out)
    assert.equal(1, cli({ "--new-plugin", "sizes", cwd = folder }).status)
  end)

  it("in C gets one line for a wrong ABI, a failure or a bad file", function()
    local entry = "const bina_plugin bina_plugin_entry = {.abi = %s, .run = run};"
    local failing = 'static int run(bina_ctx *c) { return bina_ctx_binary(c) ? bina_fail(c, "no %d", 7) : 1; }'
    for pattern, arguments in pairs({
      ["ABI 999"] = { c_plugin(failing .. entry:format(999)), program },
      ["no 7"] = { c_plugin(failing .. entry:format("BINA_ABI")), program },
      ["o such file"] = { c_plugin(failing .. entry:format("BINA_ABI")), "missing" },
      ["not a plugin"] = { c_plugin("int x;"), program },
      ["not closed"] = {
        c_plugin(
          'static int run(bina_ctx *c) { bina_begin(c, "t"); bina_put_list(c, "l"); bina_end(c); return 0; }'
            .. entry:format("BINA_ABI")
        ),
      },
    }) do
      local result = cli({ "-m", table.unpack(arguments) })
      assert.equal(1, result.status)
      assert.matches("^bina: [^\n]*" .. pattern .. "[^\n]*\n$", result.err)
    end
  end)
end)
