local engine = require("test.support.engine")
local support = require("test.support")

--- Runs a command under a mode of the driver. Gives the result, with the run's `outcome`.
local function under(mode, command)
  local words = engine.driver(mode)
  words.env, words.cwd = command.env or {}, command.cwd
  words.env.OUTCOME = support.path("outcome.json")
  os.remove(words.env.OUTCOME)
  local result = support.run(table.move(command, 1, #command, #words + 1, words))
  result.outcome = bina.sys.stat(words.env.OUTCOME) and bina.json.decode(support.read(words.env.OUTCOME))
  return result
end

local function rewritten(outcome)
  local names = {}
  for _, object in ipairs(outcome.objects) do
    names[bina.sys.basename(object.path)] = object.left == nil
  end
  return names
end

local function shell(mode, line)
  return support.run(table.concat(engine.driver(mode), " ") .. " " .. line)
end

describe("a run", function()
  for _, flags in ipairs({ "-w", "-w -static" }) do
    it("hides the copy and its variables from a program built with " .. flags, function()
      local program = support.build("patch/identity.c", flags)
      local native = support.output({ program, env = { OUTCOME = support.path("outcome.json") } })
      assert.equal(native, under("counts", { program }).out)
      assert.equal(
        support.output({ "env", "-i", "A=1", program }),
        under("counts", { "env", "-i", "A=1", program }).out
      )
    end)
  end

  it("follows scripts, pipes and the programs that they start", function()
    local inner = support.write("inner", '#!/bin/sh -e\necho "$0" "$@" | cat\nexit 4\n')
    support.output({ "chmod", "+x", inner })
    local result = under("counts", { "sh", "-c", "./inner 'a b' c", cwd = support.path("") })
    assert.same({ "./inner a b c\n", 4 }, { result.out, result.status })
    assert.is_true(rewritten(result.outcome).cat and rewritten(result.outcome)["libc.so.6"])
    assert.equal(inner .. " x\n", under("counts", { inner, "x" }).out)
  end)

  it("covers a library that is opened by its full path, and keeps its name and $ORIGIN", function()
    local inner =
      support.build(support.write("inner.c", "int inner(void) { return 42; }"), "-shared -fPIC -Wl,-soname,inner")
    local source = "int inner(void); int outer(void) { return inner(); }"
    local flags = ("-shared -fPIC %s '-Wl,-rpath,$ORIGIN/../%s'"):format(
      inner,
      bina.sys.basename(bina.sys.dirname(inner))
    )
    local outer = support.build(support.write("outer.c", source), flags)
    local opener = support.build(
      support.write(
        "opener.c",
        [[
      #include <dlfcn.h>
      #include <stdio.h>
      int main(int argc, char **argv) {
        Dl_info info;
        int (*outer)(void) = dlsym(dlopen(argv[1], RTLD_NOW), "outer");
        dladdr(outer, &info);
        printf("%d %s", outer(), info.dli_fname);
      }]]
      ),
      "-D_GNU_SOURCE"
    )
    local result = under("counts", { opener, outer })
    assert.equal("42 " .. outer, result.out)
    assert.is_true(rewritten(result.outcome).inner and rewritten(result.outcome).outer)
  end)

  it("starts a program whose library has much static thread-local storage", function()
    local source =
      '__thread char block[100000] __attribute__((tls_model("initial-exec"))); char *own(void) { return block; }'
    local library = support.build(support.write("roomy.c", source), "-shared -fPIC")
    local program = support.build("patch/identity.c", "-w -Wl,--no-as-needed " .. library)
    local result = under("counts", { program })
    assert.equal(support.output({ program, env = { OUTCOME = support.path("outcome.json") } }), result.out)
    assert.same({ 1, 0 }, { #result.outcome.threads, result.outcome.threads[1].number })
  end)

  it("leaves a rank's binding to the program", function()
    local line = "taskset -c 0 env OMPI_COMM_WORLD_RANK=0 %s sh -c 'taskset -cp $$; taskset -cp $PPID'"
    local own, binas =
      support.output(line:format(table.concat(engine.driver("none"), " "))):match(": (%S+)\n.*: (%S+)\n")
    assert.equal("0", own)
    assert.is_true(binas ~= "0" or support.output("nproc") == "1\n")
  end)

  it("delivers what a lock orders in that order, with allocations and stack bounds", function()
    local run = assert(package.loadlib(engine.library("patch/order.c"), "luaopen_order"))()
    assert.same({ 20000, 0, 20000, 0 }, { run(support.build("patch/handover.c", "-O2 -pthread")) })
  end)

  it("traces every instruction, or a few in bursts", function()
    local program = support.build("patch/remarks.c", "-O2 -w")
    local whole, bursts = under("walk", { program, "random" }).outcome, under("bursts", { program, "random" }).outcome
    support.cli({ "-m", "profile", "-o", support.path("bursts.out"), "--", program, "random", env = { OUTCOME = "" } })
    assert.near(support.json({ "-m", "profile", support.path("bursts.out") }).instructions, whole.instructions, 1000)
    assert.is_true(bursts.gaps > 0 and bursts.instructions > 0 and bursts.instructions < whole.instructions)
  end)

  it("keeps the events of signal handlers apart from those that they interrupt", function()
    local code = [[
      local patch, churn, stores = bin:patch(), bin:func("churn"), {}
      patch:trace(function(address, size, is_store, insn)
        if is_store and size == 4 and bin:func(insn) == churn then stores[address] = (stores[address] or 0) + 1 end
      end)
      assert(patch:run())
      local cells, kinds = 0, {}
      for _, count in pairs(stores) do cells, kinds[count] = cells + 1, true end
      print(cells, #bina.keys(kinds), kinds[400])
    ]]
    local out = support.output({ support.bina, "-e", code, support.build("behaviour/signal_in_probe.c", "-O2") })
    assert.equal("handled 400, wrong 0\n512\t2\ttrue\n", out)
  end)
end)

describe("when something dies", function()
  local looping = support.build(support.write(
    "looping.c",
    [[
    #include <stdio.h>
    #include <stdlib.h>
    #include <signal.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
      kill(getppid(), atoi(argv[1]));
      for (volatile long i = 0; i < 20000000; i++) continue;
      if (argc > 2) pause();
      puts("finished");
    }]]
  ))

  it("the program goes on without bina", function()
    assert.equal("finished\n", shell("walk", looping .. " 9 | cat").out)
  end)

  it("bina passes a signal on, and reports a partial run", function()
    local result = under("counts", { "sh", "-c", "sh -c 'kill -TERM '$PPID; exec sleep 60" })
    assert.equal(128 + 15, result.status)
    assert.matches("signal", result.outcome.partial)
  end)

  it("bina does not wait for a child that outlives the program", function()
    local fifo = support.path("fifo")
    local result =
      under("walk", { "sh", "-c", ("mkfifo %s; (read x <%s) >/dev/null 2>&1 & sleep 0.2"):format(fifo, fifo) })
    support.output(("echo >%s"):format(fifo))
    assert.matches("still running", result.outcome.partial)
  end)
end)

describe("the cache", function()
  local function entries(cache)
    return #assert(bina.sys.list(cache))
  end

  it("serves a copy again, but never a stale or damaged one", function()
    local env, program = { BINA_CACHE = support.path("cache") }, support.path("changing")
    for _, status in ipairs({ 5, 6 }) do
      local source = support.write("changing.c", ("int main(void) { return %d; }"):format(status))
      support.output(("gcc %s -o %s && touch -d 2020-01-01 %s"):format(source, program, program))
      assert.equal(status, under("none", { program, env = env }).status)
    end
    assert.equal(0, under("none", { program, env = env }).outcome.rewriting)
    support.output(("truncate -s 5000 %s/*/changing"):format(env.BINA_CACHE))
    assert.equal(6, under("none", { program, env = env }).status)
    assert.equal("700\n", support.output({ "stat", "-c", "%a", env.BINA_CACHE }))
  end)

  it("is safe for runs at the same time, and stays within its limit", function()
    local cache = support.path("small-cache")
    local line = ("BINA_CACHE=%s BINA_CACHE_MB=0 %s echo same"):format(cache, table.concat(engine.driver("none"), " "))
    assert.equal(("same\n"):rep(4), support.output(("for i in 1 2 3 4; do %s & done; wait"):format(line)))
    support.output((line:gsub("echo same", "true")))
    assert.is_true(entries(cache) <= 3)
  end)

  it("is refused if others can write to it", function()
    support.output({ "mkdir", "-m", "777", support.path("open-cache") })
    assert.matches("others can write", under("none", { "true", env = { BINA_CACHE = support.path("open-cache") } }).err)
  end)
end)
