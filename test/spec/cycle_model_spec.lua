-- The engine, on loops whose cost follows from one mechanism.
local analysis = require("cqa.analysis")
local support = require("test.support")
local uarch = require("cqa.uarch")

local analysts, sources = {}, 0

local function analyst_for(model)
  analysts[model] = analysts[model] or analysis.new(uarch.load(model))
  return analysts[model]
end

--- A function of assembly, with `;` between its instructions.
local function assemble(code)
  sources = sources + 1
  local text = ".intel_syntax noprefix\n.p2align 6\n.type f, @function\nf: " .. code .. "\nret\n.size f, . - f\n"
  local source = support.write(("loop%d.s"):format(sources), text)
  support.output(("as %s -o %s.o"):format(source, source))
  return bina.open(source .. ".o")
end

local function estimate(model, body, before)
  local binary = assemble((before or "") .. ";1: " .. body .. "; dec rdi; jnz 1b")
  return analyst_for(model):loop(binary:loops({ innermost = true })(), true)
end

local function block_cycles(model, code)
  local binary <close> = assemble(code)
  local func = binary:func("f")
  return analyst_for(model).engine:code("x86-64", binary:bytes(func.address, func.size - 1), true)
end

local function costs(cycles, bound, found)
  assert.near(cycles, found.cycles, 0.08 * cycles)
  assert.equal(bound, found.bound)
end

local function times(count, code)
  return (code .. ";"):rep(count):sub(1, -2)
end

describe("the cycle model", function()
  it("knows each core's latency of a chain of adds", function()
    local latencies = { haswell = 3, skylake = 4, ["icelake-sp"] = 4, sapphirerapids = 2, zen2 = 3, zen4 = 3, zen5 = 2 }
    for model, latency in pairs(latencies) do
      costs(4 * latency, "recurrence", estimate(model, times(4, "vaddpd ymm0, ymm0, ymm1")))
    end
  end)

  it("gives the fast adders their full latency towards a multiplier", function()
    costs(6, "recurrence", estimate("zen5", "vaddpd ymm0, ymm0, ymm1; vmulpd ymm0, ymm0, ymm1"))
    costs(7, "recurrence", estimate("sapphirerapids", "vaddpd ymm0, ymm0, ymm1; vmulpd ymm0, ymm0, ymm1"))
  end)

  it("charges a load to the address alone", function()
    costs(4, "recurrence", estimate("skylake", "vaddpd ymm0, ymm0, [rsi]; add rsi, 32"))
    costs(4, "recurrence", estimate("skylake", "mov rsi, [rsi]"))
    costs(5, "recurrence", estimate("zen3", "mov rax, [rsi + rax * 8]"))
  end)

  it("shares ports, and runs 512 bits as each core does", function()
    local body = times(8, "vmulpd zmm0, zmm1, zmm2")
    costs(4, "ports", estimate("skylake-sp", body))
    costs(8, "ports", estimate("zen4", body))
    costs(4, "ports", estimate("zen5", body))
    costs(6, "ports", estimate("skylake-sp", "vpaddd zmm3, zmm1, zmm2;" .. times(11, "vpaddd xmm0, xmm1, xmm2")))
  end)

  it("holds the divider", function()
    costs(8, "divider", estimate("sapphirerapids", "vdivpd ymm0, ymm1, ymm2"))
    costs(4.5, "divider", estimate("zen3", "vdivpd ymm0, ymm1, ymm2"))
  end)

  it("cuts chains at zero idioms, and passes them through copies and conditional moves", function()
    costs(1, "ports", estimate("skylake", "xor eax, eax; imul eax, eax"))
    costs(3, "recurrence", estimate("skylake", "mov rbx, rax; imul rbx, rbx; mov rax, rbx"))
    costs(5, "recurrence", estimate("icelake-sp", "mov rbx, rax; imul rbx, rbx; mov rax, rbx"))
    costs(4, "recurrence", estimate("skylake", "imul rax, rax; cmovz rax, rbx"))
  end)

  it("knows false dependences", function()
    costs(3, "recurrence", estimate("skylake", "popcnt rax, rbx"))
    assert.is_true(estimate("icelake-sp", "popcnt rax, rbx").cycles < 1.5)
    costs(4, "recurrence", estimate("skylake", "cvtsi2sd xmm0, rax"))
    costs(4, "recurrence", estimate("skylake-sp", "vaddpd zmm0{k1}, zmm1, zmm2"))
    assert.is_true(estimate("skylake-sp", "vaddpd zmm0{k1}{z}, zmm1, zmm2").cycles < 1.5)
  end)

  it("follows a recurrence through memory, with its distance", function()
    local body = "vmovsd xmm0, [rsi - %d]; vaddsd xmm0, xmm0, xmm1; vmovsd [rsi], xmm0; add rsi, 8"
    costs(12, "recurrence", estimate("zen3", body:format(8)))
    costs(4, "recurrence", estimate("zen3", body:format(24)))
    local ahead = estimate("zen3", (body:format(0):gsub("%- 0", "+ 8")))
    assert.is_true(ahead.cycles < 2)
  end)

  it("relates two pointers through the code before the loop", function()
    local body = "vmovsd xmm0, [rsi + rcx]; vaddsd xmm0, xmm0, xmm1; vmovsd [rdx + rcx], xmm0; add rcx, 8"
    costs(9, "recurrence", estimate("skylake", body, "lea rdx, [rsi + 8]"))
    assert.is_true(estimate("skylake", body).cycles < 2)
  end)

  it("stalls a load that is wider than the store before it", function()
    costs(23, "recurrence", estimate("zen3", "vmovups xmm0, [rsi]; vaddpd xmm0, xmm0, xmm1; vmovsd [rsi], xmm0"))
  end)

  it("counts fused and unlaminated slots", function()
    local function slots(model, body)
      return estimate(model, body).counts.slots - 1
    end
    assert.equal(1, slots("skylake", "vaddpd ymm0, ymm1, [rsi]"))
    assert.equal(2, slots("skylake", "vaddpd ymm0, ymm1, [rsi + rax]"))
    assert.equal(1, slots("skylake", "addpd xmm0, [rsi + rax]"))
    assert.equal(3, slots("skylake", "add [rsi + rax], rbx"))
    assert.equal(1, slots("zen3", "add [rsi + rax], rbx"))
    assert.equal(2, slots("zen2", "nop"))
  end)

  it("keeps indexed stores off Skylake's port 7, and pays for split accesses", function()
    local triad = "vmovaps ymm0, [rsi%s]; vmovaps ymm1, [rdx%s]; vmovaps [rcx%s], ymm0"
    assert.near(1.5, estimate("skylake", triad:format("+rax", "+rax", "+rax")).main.bounds.ports, 0.01)
    assert.near(1, estimate("skylake", triad:format("", "", "")).main.bounds.ports, 0.01)
    costs(2, "stores", estimate("skylake-sp", "vmovups [rsi + 8], zmm0; add rsi, 64"))
  end)

  it("moves the stack pointer in the front end", function()
    costs(2.5, "ports", block_cycles("skylake", "pop rbx; pop rbp; pop r12; pop r13; pop r14"))
  end)

  it("runs unrolled blocks from the predecoder, which long instructions and 16-bit constants slow", function()
    costs(2.5, "predecoder", block_cycles("skylake", times(4, "movabs rax, 0x1122334455667788")))
    assert.is_true(block_cycles("skylake", "add bx, 1000; nop").cycles > 3)
  end)

  it("leaves decoders idle beside a complex instruction, which `pop r12` passes for", function()
    assert.equal(
      3,
      block_cycles("haswell", "mov esi, 16; pop rbx; pop rbp; mov eax, esi; pop r12; pop r13; pop r14").cycles
    )
    assert.equal(
      2.5,
      block_cycles("haswell", "mov esi, 16; pop rbx; pop rbp; mov eax, esi; pop r15; pop r13; pop r14").cycles
    )
  end)

  it("meets the JCC erratum only where a jump lies on a boundary", function()
    local body = times(6, "lea rax, [rbx + 1]")
    assert.is_nil(estimate("skylake", body).main.erratum)
    assert.is_true(estimate("skylake", body, ".skip 4, 0x90").main.erratum)
    assert.is_nil(estimate("icelake-sp", body, ".skip 4, 0x90").main.erratum)
  end)

  it("is slowed by the scheduler on a long chain within each iteration", function()
    local found = estimate("zen3", "vmovaps ymm0, ymm1;" .. times(28, "vmulpd ymm0, ymm0, ymm2"))
    costs(20.1, "scheduler", found) -- as measured; the ports alone allow 14
  end)

  -- The figures of the next four were measured on a Zen 5.
  it("feeds Zen 5 two lines a cycle, unless one is crowded", function()
    local body = "lea eax, [rsi + 1]; vpand xmm0, xmm1, xmm2; mov ebx, [rsi]; lea ecx, [rsi + 1]"
    assert.near(1, estimate("zen5", body, ".skip 56, 0x90").cycles, 0.1)
    costs(3, "uop-cache", estimate("zen5", times(3, body)))
  end)

  it("lets Zen 5 store to several open lines at once, and to one new line a cycle", function()
    assert.near(1, estimate("zen5", "mov [rsi], eax; mov [rsi + 1280], eax; add rsi, 4").cycles, 0.15)
    costs(2, "stores", estimate("zen5", "mov [rsi], eax; mov [rsi + 1280], eax; add rsi, 64"))
  end)

  it("charges Zen 5 for stores in pairs, adds beside a chain, and multiplies beside a divide", function()
    local load, store = "vmovups ymm0, [rsi];", "vmovups [rdx], ymm0;"
    costs(2, "ports", estimate("zen5", (load .. load .. store):rep(2) .. "nop"))
    costs(2.44, "ports", estimate("zen5", load:rep(4) .. store:rep(2) .. "nop"))
    costs(2.5, "recurrence", estimate("zen5", "vsubss xmm0, xmm2, [rsi]; vmaxss xmm1, xmm0, xmm1"))
    costs(5, "divider", estimate("zen5", "vdivpd ymm0, ymm1, [rsi];" .. times(5, "vmulpd ymm0, ymm0, ymm2")))
  end)

  -- The figures of this test were timed on an EPYC.
  it("knows what Zen 3 shares between its vector pipes", function()
    local work = "vmulpd xmm0, xmm8, xmm9; vmulpd xmm1, xmm8, xmm9; vaddpd xmm2, xmm8, xmm9; vaddpd xmm3, xmm8, xmm9;"
    assert.near(7.5, estimate("zen3", times(6, work .. "pxor xmm4, xmm4")).cycles, 0.5)
    assert.near(6, estimate("zen3", times(6, work .. "vpxor xmm4, xmm4, xmm4")).cycles, 0.5)
    costs(6, "recurrence", estimate("zen3", "movq xmm1, xmm0; addps xmm0, xmm1"))
    costs(342, "transitions", estimate("zen3", "vaddpd ymm2, ymm8, ymm9; mulpd xmm3, xmm1"))
    local convert = "vpmovsxwd ymm0, [rsi]; vcvtdq2ps ymm0, ymm0; vfmadd213ps ymm0, ymm8, ymm9; vmovups [rdx], ymm0"
    costs(12, "ports", estimate("zen3", times(8, convert)))
  end)

  it("keeps a fast adder's result early through a copy", function()
    local body = "vaddps xmm0, xmm0, xmm1; vmovaps xmm2, xmm0; vaddps xmm0, xmm2, xmm1"
    costs(4, "recurrence", estimate("zen5", body))
  end)

  it("renames the x87 stack", function()
    costs(3, "recurrence", estimate("skylake", "fld qword ptr [rsi]; fmul st, st(0); faddp; add rsi, 8"))
  end)

  it("estimates and names an instruction that it does not know", function()
    local found = estimate("haswell", "vpermt2pd zmm0, zmm1, zmm2")
    assert.same({ "vpermt2pd z,z,z" }, found:record().estimated)
    assert.is_true(found.cycles >= 4)
  end)

  it("averages over paths, and takes any number of them", function()
    local two = estimate("skylake", "test rbx, rbx; jz 2f;" .. times(4, "imul rax, rax") .. ";2:")
    assert.same({ 0.5, 0.5 }, { two.paths[1].weight, two.paths[2].weight })
    assert.near((two.paths[1].cycles + two.paths[2].cycles) / 2, two.cycles, 1e-9)
    costs(12, "recurrence", two.main)
    local many = estimate("skylake", times(70, "test rbx, rbx; jz 2f; imul rax, rax; 2:"))
    assert.is_true(many.path_count > 2 ^ 60)
    assert.near(35 * 3, many.cycles, 25)
  end)

  it("marks a loop with a call as a lower bound", function()
    assert.is_true(estimate("zen4", "call rbx"):record().lower_bound)
  end)

  it("moves a line for each element of a wide stride, and nothing for an invariant", function()
    local dense = estimate("zen3", "vaddsd xmm0, xmm1, [rsi]; vaddsd xmm0, xmm1, [rdx]; add rsi, 8")
    local wide = estimate("zen3", "vaddsd xmm0, xmm1, [rsi]; add rsi, 256")
    assert.same({ 8, 64 }, { dense.traffic.read, wide.traffic.read })
    assert.is_true(
      wide.levels.L1 < wide.levels.L2 and wide.levels.L2 < wide.levels.L3 and wide.levels.L3 < wide.levels.RAM
    )
  end)

  it("answers what-ifs through the same engine", function()
    local sum = estimate("skylake", "vaddsd xmm0, xmm0, [rsi]; add rsi, 8")
    assert.near(1, sum:what_if({ widen = 32 }), 0.05)
    assert.near(1, sum:what_if({ independent = true }), 0.25)
    local busy = estimate("skylake", times(4, "imul rax, rax") .. "; vaddsd xmm0, xmm1, xmm2")
    assert.near(1, busy:what_if({ clean = true }), 0.1)
  end)

  it("gives a finite estimate, no less than any bound, for random bytes on every model", function()
    math.randomseed(5)
    local native, forms = require("cqa.native"), {}
    while #forms < 400 do
      local bytes = ({ "", "\x48", "\x0f", "\xc5", "\xc4\xe2", "\x62\xf1" })[math.random(6)]
        .. string.pack("<i8i8", math.random(0), math.random(0))
      local size = select(3, native.form("x86-64", bytes))
      forms[#forms + 1] = size and bytes:sub(1, size)
    end
    for _, model in ipairs(uarch.names) do
      for _ = 1, 60 do
        local code = ""
        for _ = 1, math.random(30) do
          code = code .. forms[math.random(#forms)]
        end
        local result = analyst_for(model).engine:code("x86-64", code, math.random(2) == 1, true)
        assert.is_true(result.cycles > 0 and result.cycles < 1e6, model)
        for _, cycles in pairs(result.bounds) do
          assert.is_true(cycles <= result.cycles + 1e-6, model)
        end
      end
    end
  end)
end)
