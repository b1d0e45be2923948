local support = require("test.support")
local list = support.list

describe("the Lua API", function()
  local path = support.build("nests.c", "-O1 -g")
  local bin = bina.open(path)

  it("lists the functions that nm does", function()
    local expected, found = {}, {}
    for address, name in support.output({ "nm", path }):gmatch("(%x+) [tT] (%S+)") do
      expected[name] = tonumber(address, 16)
    end
    for fn in bin:functions() do
      found[fn.name] = fn.address
    end
    assert.same(expected, found)
  end)

  it("gives handles that are equal, and the same key, by any route", function()
    local inner = bin:func("columns"):loops({ innermost = true })()
    local seen = { [inner] = 1, [inner.header] = 2, [inner.header.first] = 3, [inner.func] = 4 }
    local insn = bin:instruction_at(inner.address)
    assert.same({ 1, 2, 3, 4 }, { seen[insn.loop], seen[insn.block], seen[insn], seen[bin:func(insn.address)] })
    assert.same({ inner }, list(inner.parent:children()))
    assert.is_true(inner.parent:contains(insn) and inner.parent.header:dominates(inner.header))
    assert.is_false(inner:contains(inner.parent))
  end)

  it("keeps edges, blocks and instructions consistent", function()
    for fn in bin:functions() do
      local count = 0
      for block in fn:blocks() do
        count = count + block:count()
        assert.equal(block.address + block.size, block.last.address + block.last.size)
        for successor in block:successors() do
          assert.truthy(successor:predecessors({ address = block.address })())
        end
      end
      assert.equal(fn.instruction_count, count)
    end
  end)

  it("describes operands and registers", function()
    local loop = bin:func("scale"):loops()()
    local divide = loop:instructions({ class = "div" })()
    assert.same({ "divsd", "register", 8 }, { divide.mnemonic, divide.divisor.kind, divide.element_size })
    assert.is_true(loop:invariant(divide.divisor))
    assert.is_false(loop:invariant(divide.operands[1]))
    local store = loop:instructions({ writes = "memory" })()
    assert.same({ "memory", "rdi", 8 }, { store.operands[1].kind, store.operands[1].base, store.operands[1].scale })
    assert.same({ store }, list(loop:instructions({ reads = "rdi", live = "rdi" })))
    assert.equal(2, loop:count({ memory = true }))
  end)

  it("gives strides at each level, and the variable behind a stream", function()
    local inner = bin:func("columns"):loops({ innermost = true })()
    local stream = inner:streams()()
    assert.same({ 48 * 8, 8 }, stream.strides)
    assert.equal("grid", inner:variable_of(stream).name)
    local loop, names = bin:func("scale"):loops()(), {}
    for each in loop:streams() do
      names[loop:variable_of(each).name] = each.stores
    end
    assert.same({ out = 1, ["in"] = 0 }, names)
  end)

  it("finds callers and callees", function()
    assert.same({ "main" }, list(bin:func("scale"):callers(), "name"))
    assert.truthy(bin:func("main"):callees({ name = "two_*" })())
    assert.equal("plt", bin:func("main"):calls({ name = "printf" })().kind)
  end)

  it("raises on a stale or wrong handle, and on an unknown field", function()
    local other = bina.open(path)
    local fn = other:func("scale")
    local block, blocks = fn:blocks()(), fn:blocks()
    other:close()
    bina.open(path):close()
    assert.error_matches(function()
      return fn.name
    end, "stale function")
    assert.error_matches(function()
      return block.address
    end, "stale block")
    assert.error_matches(blocks, "stale")
    assert.error_matches(function()
      bin:func("main").loops(bin)
    end, "function expected, got binary")
    assert.error_matches(function()
      return bin.nmae
    end, "no field 'nmae'")
  end)

  it("keeps handles good across a release", function()
    local insn = bin:func("main"):instructions({ flow = "call" })()
    local text = insn.text
    insn.func:release()
    assert.equal(text, insn.text)
  end)

  it("has type stubs for just what is bound", function()
    local stubs, class = {}, nil
    for _, file in ipairs(bina.sys.list("lua/types")) do
      for line in io.lines("lua/types/" .. file) do
        class = line:match("^%-%-%-@class ([%w.]+)") or class
        local name = line:match("^%-%-%-@field ([%w_]+)") or line:match("^function %u%a*:([%w_]+)")
        if name then
          stubs[class] = stubs[class] or {}
          stubs[class][name] = true
        end
      end
    end
    for kind, members in pairs(bina._host.members) do
      local declared = stubs["bina." .. kind:gsub("^.", string.upper)]
      for name in pairs(kind == "binary" and {} or stubs["bina.Code"]) do
        declared[name] = true
      end
      assert.same(bina.keys(members), bina.keys(declared))
    end
    for name, library in pairs({
      bina = bina,
      ["bina.sys"] = bina.sys,
      ["bina.json"] = bina.json,
      ["bina.ffi"] = bina.ffi,
    }) do
      for key in pairs(stubs[name]) do
        assert.truthy(library[key], key)
      end
      for key, value in pairs(library) do
        assert.truthy(stubs[name][key] or type(value) ~= "function" or debug.getinfo(value).what ~= "C", key)
      end
    end
  end)
end)

describe("the C bridge", function()
  local libc = bina.ffi.load()

  it("calls by a declared signature", function()
    local libm = bina.ffi.load("libm.so.6")
    assert.equal(8.0, libm:func("double pow(double x, double y);")(2, 3))
    assert.equal(1.5, libm:func("float fabsf(float)")(-1.5))
    assert.equal(-12, libc:func("int atoi(const char *text)")("-12"))
    assert.equal(0xffffffff, libc:func("unsigned int htonl(uint32_t)")(0xffffffff))
    assert.equal("lo", libc:func("char *strchr(const char *, int)")("helo", ("l"):byte()))
    assert.is_nil(libc:func("void *memchr(const void *, int, size_t)")("abc", 0x7a, 3))
  end)

  it("calls a variadic function with a buffer", function()
    local buffer = bina.ffi.buffer(16)
    local size =
      libc:func("int snprintf(char *, size_t, const char *, ..., long, double)")(buffer, 16, "%ld %.1f", -3, 2.5)
    assert.equal("-3 2.5", bina.ffi.read(buffer, size))
    assert.error_matches(function()
      bina.ffi.read(buffer, 17)
    end, "past the end")
  end)

  it("lets C call Lua, and raises a callback's error once C has returned", function()
    local qsort = libc:func("void qsort(void *, size_t, size_t, int (*compare)(const void *, const void *))")
    local numbers = bina.ffi.buffer(string.pack("iii", 3, -1, 2))
    qsort(
      numbers,
      3,
      4,
      bina.ffi.callback("int(const void *, const void *)", function(a, b)
        return string.unpack("i", bina.ffi.read(a, 4)) - string.unpack("i", bina.ffi.read(b, 4))
      end)
    )
    assert.equal(string.pack("iii", -1, 2, 3), bina.ffi.read(numbers))
    local failing = bina.ffi.callback("int(void *, void *)", function()
      error("from Lua")
    end)
    assert.error_matches(function()
      qsort(numbers, 3, 4, failing)
    end, "from Lua")
  end)

  it("refuses what it cannot call", function()
    assert.error_matches(function()
      libc:func("div_t div(int, int)")
    end, "cannot pass the type 'div_t'")
    assert.error_matches(function()
      libc:func("int abs(int)")()
    end, "takes 1 arguments, not 0")
    assert.matches("no_such_function", tostring(select(2, pcall(libc.func, libc, "int no_such_function(void)"))))
  end)
end)
