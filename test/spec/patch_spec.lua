local engine = require("test.support.engine")
local support = require("test.support")

local SAME = "55 297 6 50 33\n"

--- Runs a script that has `bin`, `patch`, `fill`, its `loop`, its `store` and `probes` at hand.
local function script(code, flags, arguments)
  local preamble = ([[
    local bin, probes = bina.open(%q), %q
    local patch, fill = bin:patch(), bin:func("fill")
    local loop, store = fill:loops()(), fill:instructions({ stores = true })()
  ]]):format(support.build("patch/subject.c", flags or "-O2 -pthread"), engine.library("patch/probes.c"))
  return support.cli({
    support.write("script.lua", preamble .. code),
    cwd = support.path(""),
    table.unpack(arguments or {}),
  })
end

local function output(...)
  local result = script(...)
  assert.equal("", result.err)
  return result.out
end

describe("count probes", function()
  for _, flags in ipairs({ "-O2 -pthread", "-O2 -pthread -static" }) do
    it("count at every kind of point, with " .. flags, function()
      local out = output(
        [[
        local n = patch:counters()
        patch:on_entry(fill, n:add("calls")); patch:on_exit(fill, n:add("returns"))
        patch:on_entry(loop, n:add("entries")); patch:on_exit(loop, n:add("exits"))
        patch:on_iteration(loop, n:add("turns"))
        patch:before(store, n:add("before")); patch:after(store, n:add("after"))
        for edge in loop.header:edges() do patch:on_edge(edge, n:add(edge.kind)) end
        patch:on_block(fill:blocks()(), n:add("block"))
        patch:on_call("tw?", n:add("never")); patch:on_call("scale", n:add("scale"))
        local run = assert(patch:run())
        for key, total in run:totals(n) do io.write(key, "=", total, " ") end
        print(run.status)
      ]],
        flags
      )
      local counts =
        "calls=2 returns=2 entries=2 exits=2 turns=110 before=110 after=110 next=55 jump=55 block=2 scale=1 "
      assert.equal(SAME .. counts .. "3\n", out)
    end)
  end

  it("are exact for each of a thousand threads", function()
    local out = output([[
      local n = patch:counters()
      patch:on_iteration(loop, n:add(loop))
      local run = assert(patch:run({ 1000 }))
      for thread = 1, 1000 do assert(run:total(n, loop, thread) == math.max(thread % 100, 1)) end
      print(#run.threads, run:total(n, loop))
    ]])
    assert.equal(SAME .. "1001\t" .. 110 + 10 * 4951 .. "\n", out)
  end)

  it("give trip histograms and call targets", function()
    local out = output([[
      local call = bin:func("choose"):instructions({ flow = "indirect-call" })()
      patch:trips(loop); patch:targets(call)
      local run = assert(patch:run())
      for _, bucket in ipairs(run:trips(loop).histogram) do print(bucket.low, bucket.high, bucket.entries) end
      for _, target in ipairs(run:targets(call)) do print(bin:func(target.address), target.count) end
    ]])
    assert.equal(SAME .. "8\t15\t1\n64\t127\t1\none\t10\ntwo\t20\n", out)
  end)

  it("work in a program that runs on its own, with threads on a stock libc", function()
    local out = output([[
      local n = patch:counters()
      patch:on_iteration(loop, n:add(loop))
      patch:write("alone")
      os.execute("rm -rf bina.out; ./alone 300")
      print(assert(patch:read()):total(n, loop))
    ]])
    assert.equal(SAME .. 110 + 3 * 4951 .. "\n", out)
  end)
end)

describe("record probes", function()
  it("bring registers, addresses, outcomes and callers to Lua, in order", function()
    local out = output([[
      local seen, taken, callers, last = 0, 0, {}, 0
      patch:before(store, patch:record(function(address, size, base, index, value, time, constant)
        assert(address == base + 8 * index and size == 8 and value == 3 * index and time >= last and constant == -7)
        seen, last = seen + 1, time
      end, bina.arg.address, bina.arg.size, "rdi", "rcx", "%RDX", bina.arg.time, -7))
      patch:before(loop.header.last, patch:record(function(outcome, flags)
        assert(outcome == flags >> 6 & 1)
        taken = taken + outcome
      end, bina.arg.taken, bina.arg.flags))
      for _, place in ipairs({ "on_entry", "on_exit" }) do
        patch[place](patch, fill, patch:record(function(at) callers[#callers + 1] = at end, bina.arg.caller))
      end
      patch:on_entry(bin:func("scale"), patch:record(function(bits)
        print((string.unpack("d", string.pack("i8", bits))))
      end, "xmm0"))
      local run = assert(patch:run())
      local call = bin:func("main"):calls({ name = "fill" })().instruction
      print(seen, taken, run:locate(callers[1]) - call.address, callers[1] == callers[2])
    ]])
    assert.equal(SAME .. "1.5\n110\t55\t5\ttrue\n", out)
  end)

  it("trace gathers, masks, rep and thread-local memory exactly", function()
    if not support.read("/proc/cpuinfo"):find(" avx2 ") then
      return pending("needs AVX2")
    end
    local out = support.output({
      support.bina,
      "-e",
      [[
      local patch, seen = bin:patch(), {}
      patch:trace(function(...) seen[#seen + 1] = { ... } end)
      assert(patch:run())
      local area, own = io.open(os.getenv("ADDRESSES")):read("n", "n")
      for _, access in ipairs(seen) do
        local address, size, stores = table.unpack(access)
        if address >= area and address < area + 1024 or address == own then
          io.write(stores and "w" or "r", address == own and "tls" or (address - area) // 4, ":", size, " ")
        end
      end
    ]],
      support.build("patch/accesses.c"),
      env = { ADDRESSES = support.path("addresses") },
    })
    assert.equal("r19:4 r60:4 r6:4 r80:4 w100:4 w102:4 w104:4 w107:4 w128:12 r0:12 w198:12 wtls:4 ", out)
  end)

  it("raise a listener's error once the program has ended", function()
    local result = script([[patch:on_entry(fill, patch:record(function() error("mine") end)); patch:run()]])
    assert.equal(SAME, result.out)
    assert.matches("mine", result.err)
    assert.equal(1, result.status)
  end)
end)

describe("call probes", function()
  it("may use libc, and keep the program's registers, flags and errno", function()
    local result = script([[
      local arg = bina.arg
      patch:before(store, patch:call(probes, "on_store", arg.address, arg.size, "rdx", arg.storage))
      patch:before(loop.header.last, patch:call(probes, "on_branch", arg.taken, arg.flags, arg.storage))
      patch:on_entry(bin:func("scale"), patch:call(probes, "on_scale", "xmm0", "ymm1"))
      patch:on_entry(bin:func("scale"), patch:call(probes, "on_store", 1, 0, 0, arg.storage))
      patch:on("thread_end", patch:call(probes, "on_end", arg.thread, arg.storage))
      patch:on("program_start", patch:call(probes, "say", 1))
      patch:on("thread_start", patch:call(probes, "say", 2))
      patch:on("program_end", patch:call(probes, "say", 3))
      assert(patch:run({ 2 }))
    ]])
    assert.equal(SAME, result.out)
    assert.equal(
      "say 1\nsay 2\nscale 1.5 4\nsay 2\nthread 1: 1 8 1\nsay 2\nthread 2: 2 16 1\nthread 0: 110 880 55\nsay 3\n",
      result.err
    )
  end)

  it("can be rare, and can change the program's registers", function()
    local out = output([[
      local n = patch:counters(2)
      patch:before(store, patch:call(probes, "every_tenth", n:countdown(0)))
      local cells = bina.arg.static(bin:symbols({ name = "cells" })().address)
      patch:on_exit(fill, patch:call(probes, "add_to_result", bina.arg.machine, cells))
      print(assert(patch:run()):total(n, 1))
    ]])
    assert.equal("61 297 6 50 33\n11\n", out)
  end)

  it("never run inside themselves, and lose no signal", function()
    local code = ([[
      local patch = bin:patch()
      for block in bin:func("churn"):blocks() do patch:on_block(block, patch:call(%q, "slow")) end
      os.exit(assert(patch:run()).status)
    ]]):format(engine.library("patch/probes.c"))
    assert.equal(
      "handled 400, wrong 0\n",
      support.output({ support.bina, "-e", code, support.build("behaviour/signal_in_probe.c", "-O2") })
    )
  end)

  it("are freestanding in a static program, and in one that runs on its own", function()
    local add = ("patch:on_entry(fill, patch:call(%q, 'report', 'rsi'));"):format(
      engine.library("patch/freestanding.c", "-nostdlib")
    )
    assert.equal("fill 010\nfill 100\n", script(add .. "assert(patch:run())", "-O2 -pthread -static").err)
    assert.equal("fill 010\nfill 100\n", script(add .. "patch:write('alone'); os.execute('./alone')").err)
    local refused =
      script("patch:on_entry(fill, patch:call(probes, 'say', 1)); assert(patch:run())", "-O2 -pthread -static")
    assert.matches("needs %S+, but in a static program", refused.err)
  end)
end)

describe("edits", function()
  it("delete, replace and add instructions", function()
    local out = output([[
      patch:replace(store, "")
      patch:replace(fill:instructions({ mnemonic = "inc" })(), "\x48\x83\xc0\x02") -- add $2, %rax
      patch:on_exit(fill, patch:code("\x48\xff\xc0")) -- inc %rax
      assert(patch:run())
    ]])
    assert.equal("112 0 6 50 33\n", out)
  end)

  it("apply to a cloned loop, which a probe chooses at run time", function()
    local out = output([[
      local n = patch:counters()
      patch:replace(fill:instructions({ mnemonic = "inc" })(), "", 1)
      patch:on_entry(loop, patch:call(probes, "pick_version", bina.arg.version, "rsi"))
      patch:on_entry(loop, patch:switch())
      for version = 0, 1 do patch:on_iteration(loop, n:add(version):only(version)) end
      local run = assert(patch:run())
      print(run:total(n, 0), run:total(n, 1))
    ]])
    assert.equal("5 297 6 50 33\n10\t100\n", out)
  end)
end)

describe("a mistake in a patch", function()
  for code, message in pairs({
    ["patch:after(loop.header.last, patch:counters():add(1))"] = "passes control on",
    ["patch:on_entry(fill, patch:record(print, bina.arg.address))"] = "only before an instruction",
    ["patch:before(loop.header.last, patch:record(print, bina.arg.address))"] = "no such memory operand",
    ["patch:before(store, patch:record(print, 'rzx'))"] = "no register rzx",
    ["patch:before(store, patch:call(probes, 'absent'))"] = "exports no function absent",
    ["patch:before(store, patch:code('\\xc3'))"] = "jump, call or return",
    ["patch:before(store, 'count')"] = "that is no probe",
    ["bin:close(); patch:move_all()"] = "closed",
  }) do
    it("is named: " .. message, function()
      local result = script(code)
      assert.matches(message, result.err, 1, true)
      assert.equal(1, result.status)
    end)
  end
end)
