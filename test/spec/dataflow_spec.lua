local support = require("test.support")

local scalar = " -fno-tree-vectorize -fno-unroll-loops"

--- The first of the deepest loops: gcc may also keep an outer loop without its inner one, for when that has no turns.
local function innermost(binary, name)
  local deepest
  for loop in binary:func(name):loops({ innermost = true }) do
    deepest = deepest and deepest.depth >= loop.depth and deepest or loop
  end
  return deepest
end

--- The strides of the loop's moving streams, each from the innermost level outwards, as sorted text.
local function strides(binary, name)
  local found = {}
  for stream in innermost(binary, name):streams() do
    found[#found + 1] = stream.stride ~= 0 and table.concat(stream.strides, " ") or nil
  end
  table.sort(found)
  return found
end

local function set_of(list)
  local set = {}
  for _, item in ipairs(list) do
    set[item] = true
  end
  return set
end

describe("streams", function()
  for _, build in ipairs({ "gcc -O0", "gcc -O2", "gcc -O2 -fno-pie -no-pie", "gcc -Os", "clang -O0", "clang -O2" }) do
    it("have their stride at each level with " .. build, function()
      local compiler, flags = build:match("(%S+) (.*)")
      local binary = bina.open(support.build("flow/strides.c", flags .. scalar, compiler))
      assert.same({ "4096 8", "4096 8" }, strides(binary, "by_columns"))
      assert.same({ "4 symbolic" }, strides(binary, "by_rows"))
      assert.same({ "-2", "symbolic" }, strides(binary, "backwards"))
      assert.same({ "4", "indirect" }, strides(binary, "gather"))
      assert.same({ "indirect" }, strides(binary, "chase"))
      assert.same({ "4", "irregular" }, strides(binary, "compact"))
    end)
  end

  it("keep their stride in a remainder loop, which is entered from two places", function()
    local binary = bina.open(support.build("flow/strides.c", "-O3", "clang"))
    for loop in binary:func("by_rows"):loops({ innermost = true }) do
      assert.is_number(loop:streams()().stride)
    end
  end)

  it("know where their pointers come from", function()
    local binary = bina.open(support.build("flow/strides.c", "-O2" .. scalar))
    local names = {}
    for stream in innermost(binary, "by_columns"):streams() do
      names[#names + 1] = stream.stride ~= 0 and binary:symbol_at(stream.address).name or nil
    end
    assert.same({ "other", "grid" }, names)
    assert.same({ 3, 2 }, support.list(innermost(binary, "gather"):streams(), "argument"))
  end)
end)

describe("a loop", function()
  local binary = bina.open(support.build("flow/strides.c", "-O2" .. scalar))

  it("has induction variables, and a trip count if it is fixed", function()
    local loop = innermost(binary, "by_columns")
    assert.same({ 64, 512 }, { loop.trips, loop.parent.trips })
    assert.same({ 4096 }, support.list(loop:inductions(), "step"))
    assert.is_nil(innermost(binary, "gather").trips)
  end)

  it("has invariant operands and instructions", function()
    local loop, invariant = innermost(binary, "divide"), {}
    for insn in loop:instructions({ class = "div" }) do
      invariant[insn.operands[2].kind] = loop:invariant(insn.operands[2])
    end
    assert.same({ register = true, memory = false }, invariant)
    assert.same({ "movsd", "mulsd" }, support.list(innermost(binary, "reload"):invariants(), "mnemonic"))
  end)

  it("has dependences through registers and through memory, with their distance", function()
    local carried = {}
    for _, name in ipairs({ "lagged", "gather" }) do
      for each in innermost(binary, name):dependences() do
        carried[("%s %s %s"):format(name, each.register or "memory", each.distance)] = each.from.mnemonic
      end
    end
    assert.equal("movsd", carried["lagged memory 3"])
    assert.equal("addsd", carried["gather zmm0 1"])
    assert.is_nil(carried["lagged zmm0 1"])
  end)

  it("has each of its paths once", function()
    local loop, seen = innermost(binary, "branches"), {}
    for path in loop:paths() do
      local addresses = {}
      for i, block in ipairs(path) do
        addresses[i] = block.address
      end
      assert.is_nil(seen[table.concat(addresses, " ")])
      seen[table.concat(addresses, " ")] = true
    end
    assert.same({ 8, 8 }, { loop.path_count, #support.list(loop:paths()) })
  end)
end)

describe("liveness", function()
  it("follows registers and single flags through branches, loops and partial writes", function()
    local source = support.write(
      "live.s",
      [[
      .type f, @function
f:    cmp %rsi, %rdi
1:    inc %r10
      adc $0, %r8
      mov $1, %r9b
      xor %ecx, %ecx
      cmovz %r9, %rcx
      shl %cl, %r11
      jz 1b
      lea (%r8,%r10), %rax
      mov %r11, %rdx
      ret
      .size f, . - f
    ]]
    )
    local insns = support.list(bina.open(support.build(source, "-c")):func("f"):instructions())
    local at_entry, at_loop, at_shift = set_of(insns[1].live), set_of(insns[2].live), set_of(insns[7].live)
    assert.is_true(at_entry.rdi and at_entry.r8 and at_entry.r9 and at_entry.r11 and at_entry.rbx)
    assert.is_nil(at_entry.cf or at_entry.rcx or at_entry.rax or at_entry.rdx)
    assert.is_true(at_loop.cf)
    assert.is_nil(at_loop.zf or at_loop.rdi)
    assert.is_true(at_shift.zf and at_shift.cf)
  end)
end)

describe("a huge function", function()
  local generated = require("test.support.generated")

  it("of 100,000 blocks is analysed whole", function()
    local fn = bina.open(generated.many_blocks(100000)):func("f")
    local loop = fn:loops()()
    assert.is_true(fn.block_count >= 100000 and loop.block_count >= 100000 - 2)
    assert.equal(8, loop:streams()().stride)
  end)

  it("in which 5,000 paths meet keeps the stride that they share, and no other", function()
    local loop = bina.open(generated.wide_merge(5000)):func("f"):loops()()
    assert.same({ 8, "irregular" }, support.list(loop:streams(), "stride"))
  end)

  it("with loops nested 1,000 deep is too", function()
    local fn = bina.open(generated.deep_nest(1000)):func("f")
    local loop = fn:loops({ innermost = true })()
    assert.same({ 1000, 1000, { 0, 8 } }, { fn.loop_count, loop.depth, support.list(loop:streams(), "stride") })
  end)
end)
