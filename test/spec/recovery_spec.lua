local support = require("test.support")
local truth = require("test.support.truth")

local function open(source, flags, compiler)
  return bina.open(support.build("flow/" .. source, flags, compiler))
end

local function count(iterator, field)
  local total = 0
  for item in iterator do
    total = total + ((not field or item[field]) and 1 or 0)
  end
  return total
end

local function edges_of(fn, kind)
  local found = {}
  for block in fn:blocks() do
    for edge in block:edges() do
      found[#found + 1] = edge.kind == kind and edge or nil
    end
  end
  return found
end

local function call_to(fn, name)
  return assert(support.find(support.list(fn:calls()), "name", name), name)
end

local function stripped(path)
  support.output({ "strip", "-o", path .. ".stripped", path })
  return path .. ".stripped"
end

describe("jump tables", function()
  for _, compiler in ipairs({ "gcc", "clang", "clang-22" }) do
    for _, flags in ipairs({ "-O0", "-O2", "-Os", "-O2 -fno-pie", "-O0 -fno-pie", "-O3 -fPIC -fcf-protection" }) do
      it(("are the compiler's own with %s %s"):format(compiler, flags), function()
        local program, tables = truth.jump_tables("test/fixtures/flow/switches.c", compiler, flags)
        local right, found, wanted = truth.score_tables(program, tables)
        assert.is_true(wanted > 20)
        assert.same({ wanted, wanted }, { right, found })
        local binary = bina.open(program)
        assert.is_true(#edges_of(binary:func("threaded"), "computed") >= 3)
        for fn in binary:functions() do
          assert.equal(0, count(fn:blocks(), "unresolved"), fn.name)
        end
      end)
    end
  end

  it("are read from an object file, and through lld's relocations", function()
    for _, flags in ipairs({ "-O2 -c", "-O2 -c -fno-pie -ffunction-sections", "-O2 -fuse-ld=lld" }) do
      local binary = open("switches.c", flags)
      assert.equal(16, #edges_of(binary:func("dense"), "table"))
      assert.is_true(#edges_of(binary:func("threaded"), "computed") >= 3)
    end
  end)

  it("are read in Fortran", function()
    local cases = {}
    for i = 1, 9 do
      cases[i] = ("case (%d)\n call step%d(n)\n"):format(i, i)
    end
    local source =
      support.write("pick.f90", "subroutine pick(n)\nselect case (n)\n" .. table.concat(cases) .. "end select\nend\n")
    local right, found, wanted = truth.score_tables(truth.jump_tables(source, "gfortran", "-O2 -fPIC"))
    assert.is_true(wanted >= 9)
    assert.same({ wanted, wanted }, { right, found })
  end)
end)

describe("calls", function()
  for _, flags in ipairs({ "-O2", "-O0", "-O2 -fno-plt", "-O2 -static", "-O2 -shared -fPIC", "-O2 -c" }) do
    it("that never return are carried back along their callers with " .. flags, function()
      local binary = open("calls.c", flags)
      for _, name in ipairs({ "die", "die_loudly", "die_at_last", "spin" }) do
        assert.is_false(binary:func(name).returns, name)
      end
      for _, name in ipairs({ "die_if", "warning", "even", "odd", "frameless", "main" }) do
        assert.is_true(binary:func(name).returns, name)
      end
      assert.is_false(call_to(binary:func("die_loudly"), "die").returns)
      assert.equal(1, count(binary:func("die_loudly"):blocks(), "unreached"))
    end)
  end

  it("are named through the PLT, the GOT and IFUNCs", function()
    assert.equal("plt", call_to(open("calls.c", "-O2"):func("die"), "exit").kind)
    assert.equal("plt", call_to(open("calls.c", "-O2 -fcf-protection -Wl,-z,ibtplt"):func("die"), "exit").kind)
    assert.equal("got", call_to(open("calls.c", "-O2 -fno-plt"):func("die"), "exit").kind)
    for _, flags in ipairs({ "-O2", "-O2 -static", "-O2 -fuse-ld=lld" }) do
      local binary = open("calls.c", flags)
      local call = call_to(binary:func("main"), "picked")
      assert.same({ true, binary:func("pick") }, { call.ifunc, call.callee })
    end
  end)

  it("to error() return only with status 0", function()
    local binary = open("calls.c", "-O2")
    assert.is_false(call_to(binary:func("fatal_error"), "error").returns)
    assert.is_true(call_to(binary:func("warning"), "error").returns)
  end)

  it("include tail calls", function()
    assert.is_true(call_to(open("calls.c", "-O2"):func("die_at_last"), "die_loudly").tail)
    local call = open("switches.c", "-O2"):func("through_pointer"):calls()()
    assert.same({ true, "indirect" }, { call.tail, call.kind })
  end)

  it("lead to their landing pads", function()
    for _, compiler in ipairs({ "g++", "clang++" }) do
      local binary = open("throws.cpp", "-O2", compiler)
      local edge = edges_of(binary:func("catches"), "throw")[1]
      assert.is_true(edge.to.landing_pad)
      assert.equal(edge.from.loop, edge.to.loop)
      assert.is_true(binary:func("recovers").returns)
    end
  end)
end)

describe("functions", function()
  local function starts(path)
    local found = {}
    for fn in bina.open(path, { debug = false }):functions() do
      found[fn.address] = fn
    end
    return found
  end

  local function share_found(wanted, found)
    local total, both = 0, 0
    for address in pairs(wanted) do
      total, both = total + 1, both + (found[address] and 1 or 0)
    end
    return both / total
  end

  it("own their cold parts, with symbols and without", function()
    local path = support.build("flow/calls.c", "-O2 -fno-shrink-wrap")
    local bare = bina.open(stripped(path))
    for _, name in ipairs({ "with_cold_part", "frameless" }) do
      local fn = bina.open(path):func(name)
      assert.equal(2, #fn.parts)
      assert.same(fn.parts, bare:func(fn.address).parts)
    end
    assert.equal(1, bina.open(path):func("with_cold_part").loop_count)
  end)

  for _, flags in ipairs({
    "-O2",
    "-O0 -no-pie",
    "-O2 -fno-asynchronous-unwind-tables",
  }) do
    it("are all found in a stripped file with " .. flags, function()
      local path = support.build("flow/switches.c", flags)
      local wanted, found = truth.function_starts(path), starts(stripped(path))
      assert.same({ 1, 1 }, { share_found(wanted, found), share_found(found, wanted) })
    end)
  end

  it("are found in a static program without symbols, and without unwind entries too", function()
    local path = support.build("flow/calls.c", "-O2 -static")
    local wanted, found = truth.function_starts(path), starts(stripped(path))
    assert.is_true(share_found(wanted, found) > 0.995 and share_found(found, wanted) > 0.995)
    local clone = bina.open(path):func("clone") -- its unwind entries leave a hole
    assert.equal(clone.size, found[clone.address].size)
    support.output({ "objcopy", "-S", "-R", ".eh_frame", path, path .. ".bare" })
    found = starts(path .. ".bare")
    assert.is_true(share_found(wanted, found) > 0.95 and share_found(found, wanted) > 0.9)
  end)

  it("are found without section headers", function()
    local path = support.build("flow/switches.c", "-O2")
    local bytes = support.read(path)
    local headless = bytes:sub(1, 40) .. ("\0"):rep(8) .. bytes:sub(49, 60) .. ("\0"):rep(4) .. bytes:sub(65)
    local dense = bina.open(support.write("headless", headless)):func(bina.open(path):func("dense").address)
    assert.equal(16, #edges_of(dense, "table"))
  end)

  it("give the same graph alone as in a pass over all", function()
    local libc = support.library("libc.so.6")
    local all = support.json({ "-m", "cfg", "--no-debug", libc }).functions
    for index = 1, #all, 97 do
      local alone <close> = bina.open(libc, { debug = false })
      local blocks = support.list(alone:func(tonumber(all[index].address)):blocks())
      assert.equal(#all[index].blocks, #blocks)
      for i, block in ipairs(all[index].blocks) do
        assert.same({ tonumber(block.address), block.size }, { blocks[i].address, blocks[i].size })
      end
    end
  end)

  it("that share a name have different loop ids, as those of different libraries do", function()
    local body = "static __attribute__((noipa)) void fill(volatile int *p) { while (*p) p++; }\n"
    local one = support.write("one.c", body .. "void one(int *p) { fill(p); }")
    local two = support.write("two.c", body .. "void two(int *p) { fill(p); }")
    local loops =
      support.json({ "-m", "loops", support.build(one, "-O2 -shared -Wl,-soname,libpair.so.1 " .. two) }).loops
    assert.equal(2, #loops)
    assert.matches("^libpair:fill@0x%x+%.1$", loops[1].id)
    assert.not_equal(loops[1].id, loops[2].id)
  end)
end)

describe("assembly", function()
  local binary = open("by_hand.S", "")

  it("may run or jump into another function", function()
    assert.is_true(call_to(binary:func("falls_on"), "has_tail").tail)
    assert.equal(2, count(binary:func("has_tail"):blocks(), "entry"))
    assert.equal(binary:func("has_tail"), binary:func("borrows_tail"):calls()().callee)
  end)

  it("may have several entries", function()
    assert.equal(binary:func("two_entries"), binary:func("second_entry"))
    assert.equal(2, count(binary:func("two_entries"):blocks(), "entry"))
  end)

  it("may hold data", function()
    local mnemonics = support.list(binary:func("holds_data"):instructions(), "mnemonic")
    assert.same({ "jmp", "add", "lea", "and", "movsxd", "add", "jmp", "inc", "ret" }, mnemonics)
  end)

  it("may jump into an instruction, or by a multiple of a size", function()
    assert.equal(2, count(binary:func("skips_lock"):blocks(), "overlaps"))
    assert.equal(4, #edges_of(binary:func("evenly_spaced"), "table"))
  end)

  it("is marked where it is not understood", function()
    assert.equal(1, count(binary:func("undecodable"):blocks(), "invalid"))
    assert.equal(1, count(binary:func("unresolved"):blocks(), "unresolved"))
    assert.equal(1, count(binary:func("unresolved"):blocks(), "unreached"))
  end)

  it("may have irreducible loops", function()
    local loop = binary:func("irreducible"):loops()()
    assert.same({ true, 2 }, { loop.irreducible, loop.block_count })
  end)
end)
