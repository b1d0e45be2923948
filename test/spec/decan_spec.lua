-- Times are judged by `make bench BENCH=decan`.
local support = require("test.support")
local verdict = require("decan.verdict")

local KERNELS = support.build("decan/kernels.c", "-O2 -g -fno-tree-vectorize")
local runs = 0

local function decan(arguments)
  runs = runs + 1
  local folder = support.path("decan" .. runs)
  local result = support.cli({ "-m", "decan", "-o", folder, env = { OMP_NUM_THREADS = "2" }, table.unpack(arguments) })
  assert(bina.sys.stat(folder .. "/decan.json"), result.err)
  return bina.json.decode(support.read(folder .. "/decan.json")), result
end

local function listing(program, fn, variant, ...)
  local lines = {}
  for i, row in ipairs(support.json({ "-m", "decan", "-f", fn, "--variant", variant, program, ... }).listing) do
    lines[i] = not row.changed and "=" or row.variant:gsub("%s+", " "):gsub("%-?0x%x+%(%%rip%)", "CELL")
  end
  return table.concat(lines, " | ")
end

local loops_built = 0

--- A program whose function `f` is these instructions, counted by rax.
local function loop_of(body)
  loops_built = loops_built + 1
  local text = ".globl main\n.type f, @function\nf:\n1: %s\nadd $4, %%rax\ncmp %%r9, %%rax\njb 1b\nmain: ret\n"
    .. ".size f, . - f\n.section .note.GNU-stack\n"
  return support.build(support.write(("loop%d.s"):format(loops_built), text:format(body)), "")
end

describe("a variant", function()
  local program = loop_of([[
    movslq (%rsi,%rax,4), %rcx
    vmovupd (%rdx,%rcx,8), %ymm1
    vdivpd (%r8,%rax,8), %ymm1, %ymm1
    vaddpd %ymm1, %ymm0, %ymm0
    vmovupd %ymm1, (%rdi,%rax,8)]])
  for name, expected in pairs({
    LS = "= | = | vmovups (%r8,%rax,8),%ymm1 |  | = | = | = | =",
    FP = "mov $0x0,%ecx | vxorps %xmm1,%xmm1,%xmm1 | vdivpd %ymm15,%ymm1,%ymm1 | = |  | = | = | =",
    DL1 = "movslq CELL,%rcx | vmovupd CELL,%ymm1 | vdivpd CELL,%ymm1,%ymm1 | = | vmovupd %ymm1,CELL | = | = | =",
    CTRL = " |  |  |  |  | = | = | =",
    NO_DIV = "= | = | vmovups (%r8,%rax,8),%ymm1 | = | = | = | = | =",
    NO_RED = "= | = | = | vxorps %xmm0,%xmm0,%xmm0; vaddpd %ymm1,%ymm0,%ymm0 | = | = | = | =",
    S2L = "= | = | = | = | vmovups (%rdi,%rax,8),%ymm15 | = | = | =",
  }) do
    it(name .. " keeps the loop's control, and the addresses that it still uses", function()
      assert.equal(expected, listing(program, "f", name))
    end)
  end

  it("sends every lane of a gather to one place, and keeps the mask of an access that stays", function()
    local lanes = loop_of([[
      vmovdqu (%rsi,%rax,8), %ymm1
      vpcmpeqd %ymm2, %ymm2, %ymm2
      vgatherqpd %ymm2, (%rdx,%ymm1,8), %ymm0
      vcmpltpd %ymm0, %ymm4, %ymm3
      vmaskmovpd %ymm0, %ymm3, (%rdi,%rax,8)]])
    assert.matches(
      "vxorps %xmm1,%xmm1,%xmm1; vgatherqpd %ymm2,(%rsp,%ymm1,1),%ymm0",
      listing(lanes, "f", "DL1"),
      1,
      true
    )
    assert.equal(
      "= | = | = | = |  | = | = | =",
      listing(lanes, "f", "without " .. bina.hex(bina.open(lanes):func("f"):instructions({ stores = true })().address))
    )
  end)

  it("makes no chain where the loop had none", function()
    local all = {}
    for i = 1, 15 do
      all[i] = ("vfmadd231pd %%ymm0, %%ymm0, %%ymm%d"):format(i)
    end
    local body = "vbroadcastsd (%rsi,%rax,8), %ymm0\nvfmadd231pd (%rdx,%rax,8), %ymm0, %ymm1\n"
      .. table.concat(all, "\n")
    assert.matches(
      "^vxorps %%xmm0,%%xmm0,%%xmm0 | vfmadd231pd %%ymm0,%%ymm0,%%ymm1 | =",
      listing(loop_of(body), "f", "FP")
    )
  end)

  it("tells apart two arrays that one register points to in turn", function()
    local source = loop_of([[
      mov (%rsi), %rcx
      comisd (%rcx), %xmm0
      jb main
      mov (%rdi), %rcx
      divsd %xmm1, %xmm2
      movsd %xmm2, (%rcx)]])
    assert.equal("= | = | = |  |  |  | = | = | =", listing(source, "f", "CTRL"))
  end)

  it("can be the user's own, and can be written out", function()
    local rules = support.write(
      "rules.lua",
      [[
      local function edit(insn, editor) return insn.class == "add" and editor:delete(insn) or nil end
      return { { name = "NO_ADD", edit = edit } }
    ]]
    )
    assert.equal(
      "= | = |  | = | = | = | =",
      listing(KERNELS, "divide", "no_add", "--rules", rules, "--write", support.path("varied"))
    )
    assert.equal("2\n", support.run({ support.path("varied"), "divide", "1", "1" }).out)
    assert.matches(
      "it has REF, DL1",
      support.cli({ "-m", "decan", "-f", "divide", "--variant", "ABSENT", KERNELS }).err
    )
  end)
end)

describe("decan", function()
  local rules = support.write(
    "wild.lua",
    [[
    local function first_access(bytes)
      return function(insn) return insn.stores and bytes or nil end
    end
    return {
      { name = "FAULT", edit = first_access("\x88\x04\x25\0\0\0\0") }, -- mov %al, 0
      { name = "TRAP", edit = first_access("\x0f\x0b") },
    }
  ]]
  )

  for _, flags in ipairs({ "-O2", "-O0", "-O2 -static", "-O3 -fopenmp" }) do
    it("leaves a program built with " .. flags .. " as it is, whatever the variants do", function()
      local program = support.build("decan/effects.c", "-w " .. flags)
      local native = support.run({ program, support.path("native.bin") })
      local loop = flags:find("openmp") and "bump._omp_fn.0.1" or "bump.1"
      local records, result = decan({ "-l", loop, "--rules", rules, "--", program, support.path("varied.bin") })
      assert.same({ native.out, 3 }, { result.out, result.status })
      assert.is_true(support.read(support.path("native.bin")) == support.read(support.path("varied.bin")))
      local variants = records.loops[1].variants
      for _, name in ipairs({ "REF", "LS", "FP", "DL1", "CTRL", "FES", "NO_DIV", "S2L" }) do
        assert.same({ name, "number" }, { name, variants[name].failed or type(variants[name].cycles) })
      end
      assert.same({ "it crashed", "it crashed" }, { variants.FAULT.failed, variants.TRAP.failed })
      assert.equal(flags:find("openmp") and 2 or 1, records.loops[1].threads)
    end)
  end

  it("ends a variant that would never end", function()
    local endless = support.write(
      "endless.lua",
      [[
      local function edit(insn) return insn.stores and "\x31\xc0" or nil end -- xor %eax, %eax
      return { { name = "STUCK", edit = edit } }
    ]]
    )
    local records = decan({ "-l", "triad.1", "--rules", endless, "--", KERNELS, "triad", "9000", "1" })
    assert.equal("it took too long", records.loops[1].variants.STUCK.failed)
  end)

  it("finds a loop in a library", function()
    local library = support.build("decan/effects.c", "-w -O2 -DLIBRARY -shared -fPIC")
    local source = "void bump(double *, int *, long); double a[9999]; int b[9999]; int main(void) { bump(a, b, 9999); }"
    local records = decan({ "-l", "bump.1", "--", support.build(support.write("user.c", source), library) })
    assert.same({ library, "number" }, { records.loops[1].object, type(records.loops[1].variants.NO_DIV.cycles) })
  end)

  it("refuses a loop that it cannot vary, with the reason and without running anything", function()
    local program = support.build("decan/effects.c", "-w -O1")
    for loop, reason in pairs({ ["calling.1"] = "it makes a call", ["search.1"] = "need every instruction" }) do
      local result =
        support.cli({ "-m", "decan", "-o", support.path("refused"), "-l", loop, "--", program, support.path("unused") })
      assert.matches(reason, result.err)
      assert.same({ "", 1 }, { result.out, result.status })
    end
  end)

  it("picks the hot loops by itself", function()
    local records = decan({ "--", KERNELS, "rows", "1024", "30000" })
    assert.truthy(support.find(records.loops, "id", "rows.2").variants.NO_DIV.cycles)
    assert.is_nil(support.find(records.loops, "id", "triad.1"))
  end)
end)

describe("the verdict", function()
  local function judge(real, times)
    local sample =
      { entries = 1, iterations = 1000, elsewhere = 0, real_before = real, real_after = 0, megacycle = 1e6 }
    local stored = { samples = { sample }, variants = {} }
    sample.denormals = times.FTZ and 2 or 0
    sample.burst_iterations, sample.wide_accesses, sample.split_accesses = 100, 100, times.SPLIT and 50 or 0
    sample.timings = { { outcome = "timed" } }
    for i, name in ipairs({ "REF", "LS", "FP", "DL1", "SPLIT", "CTRL", "NO_DIV", "NO_RED", "FTZ" }) do
      local ticks = times[name] or 10000
      local outcome, burst = (name ~= "SPLIT" or times.SPLIT) and "timed" or nil, name == "DL1" and times.burst or 0
      stored.variants[i] = { name = name }
      sample.timings[i + 1] = { outcome = outcome, best = ticks, median = ticks, burst = burst }
    end
    local record = {}
    verdict.fill(record, stored)
    return record
  end

  it("names the change that helps most", function()
    assert.equal("memory", judge(10000, { DL1 = 2000, FP = 2000, CTRL = 1000, NO_DIV = 7000 }).bound)
    assert.equal("divide", judge(10000, { LS = 2000, CTRL = 1000, NO_DIV = 3000 }).bound)
    assert.equal("reduction", judge(10000, { LS = 2000, CTRL = 1000, NO_RED = 3000 }).bound)
    assert.equal("denormals", judge(10000, { FTZ = 3000, DL1 = 2000, CTRL = 1000 }).bound)
    assert.equal("arithmetic", judge(10000, { LS = 4000, CTRL = 1000 }).bound)
    assert.equal("overlap", judge(10000, { LS = 5000, FP = 5000, CTRL = 1000 }).bound)
  end)

  it("blames alignment, not memory, where DL1 gains only by it", function()
    local record = judge(10000, { DL1 = 5000, SPLIT = 15000, CTRL = 1000 })
    assert.same({ "alignment", 10, 5 }, { record.bound, record.variants.DL1.cycles, record.variants.ALIGNED.cycles })
  end)

  it("takes the cycles of DL1 from its best burst, and its saturation from whole passes", function()
    local in_l1 = judge(10000, { DL1 = 4000, burst = 200 }).variants.DL1
    assert.same({ 2, 0.4 }, { in_l1.cycles, in_l1.saturation })
  end)

  it("is withheld if REF is over a quarter from the loop's time in the program", function()
    assert.is_string(judge(13000, {}).verdict)
    local record = judge(14000, {})
    assert.same({ 10, 14 }, { record.cycles, record.real_cycles, record.verdict })
    assert.matches("14.00 cycles in the program", record.withheld)
  end)
end)
