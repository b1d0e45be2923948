-- Seeded random functions that keep every register, the flags and the red zone busy, and count their own blocks.
local engine = require("test.support.engine")
local support = require("test.support")

local REGISTERS =
  { "rax", "rcx", "rdx", "rbx", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15" }
local CONDITIONS = { "o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g" }
local FUNCTIONS, BLOCKS = 30, 12

local INSTRUCTIONS = {
  "add A, B",
  "sub A, B",
  "adc A, B",
  "sbb A, B",
  "cmp A, B",
  "inc A",
  "neg A",
  "not A",
  "xchg A, B",
  "mov A, B",
  "lea N(A,B,2), B",
  "cmovC A, B",
  "mov $N, A",
  "mov A, -N(%rsp)",
  "add -N(%rsp), A",
  "mov cells+N(%rip), A",
  "adc A, cells+N(%rip)",
  "lock xadd A, cells+N(%rip)",
  "lea cells(%rip), A; mov N(A), A",
  "lea cells(%rip), A; cmovC N(A), A; mov $N, A",
  "mov A, %fs:own@tpoff",
  "add %fs:own@tpoff, A",
}
local ENDINGS = {
  "",
  "",
  "jC FORWARD",
  "jC FORWARD",
  "jrcxz 1f; jmp FORWARD; 1:",
  "jmp FORWARD",
  "jC 1f; decq fuel(%rip); jg BACK; 1:",
  "jC 1f; decq fuel(%rip); jg BACK; 1:",
  "jC 1f; ret; 1:",
  "and $1, %r9d; lea 2f(%rip), %r10; movslq (%r10,%r9,4), %r9; add %r10, %r9; cmp A, A; mov $N, %r10; jmp *%r9"
    .. "; .pushsection .rodata; 2: .long 3f - 2b, 4f - 2b; .popsection; 3: mov $3, %r9; jmp FORWARD; 4: mov $4, %r9",
}

local function pick(list)
  return list[math.random(#list)]
end

local function fill_in(text, name, block)
  local words =
    { A = "%" .. pick(REGISTERS), B = "%" .. pick(REGISTERS), C = pick(CONDITIONS), N = 8 * math.random(15) }
  words.FORWARD = ("%s_%d"):format(name, math.random(block + 1, BLOCKS + 1))
  words.BACK = ("%s_%d"):format(name, math.random(block))
  return (text:gsub("%u+", words))
end

--- A block counts itself in vector registers, which no probe borrows.
local function random_function(number)
  local name, lines = ".Lf" .. number, { ("f%d: .type f%d, @function"):format(number, number) }
  for slot = 1, 15 do
    lines[#lines + 1] = ("movq $%d, -%d(%%rsp)"):format(slot, 8 * slot)
  end
  for block = 1, BLOCKS do
    local count = ("counts+%d(%%rip)"):format(8 * ((number - 1) * BLOCKS + block - 1))
    lines[#lines + 1] = ("%s_%d: movq %s, %%xmm0; paddq one(%%rip), %%xmm0; movq %%xmm0, %s"):format(
      name,
      block,
      count,
      count
    )
    for _ = 1, math.random(0, 6) do
      lines[#lines + 1] = fill_in(pick(INSTRUCTIONS), name, block)
    end
    lines[#lines + 1] = fill_in(pick(ENDINGS), name, block)
  end
  return table.concat(lines, "\n") .. ("\n%s_%d: ret\n.size f%d, . - f%d\n"):format(name, BLOCKS + 1, number, number)
end

local function random_program(seed)
  math.randomseed(seed)
  local pieces, all = { ".globl main\nmain: .type main, @function" }, table.concat(REGISTERS, ", ")
  pieces[2] = (".irp r, %s\nmov $%d, %%\\r\n.endr"):format(all, seed)
  for number = 1, FUNCTIONS do
    pieces[#pieces + 1] = ("movq $300, fuel(%%rip)\n.rept 5\ncmp %%rax, %%rbx\ncall f%d\n.endr"):format(number)
    pieces[#pieces + 1] = (".irp r, %s\nadd %%\\r, cells(%%rip)\nrolq $7, cells(%%rip)\n.endr"):format(all)
  end
  pieces[#pieces + 1] = "mov $1, %eax; mov $1, %edi; lea counts(%rip), %rsi; mov $end - counts, %edx; syscall"
  pieces[#pieces + 1] = "mov $231, %eax; xor %edi, %edi; syscall; hlt\n.size main, . - main"
  for number = 1, FUNCTIONS do
    pieces[#pieces + 1] = random_function(number)
  end
  pieces[#pieces + 1] = (".data\n.p2align 4\none: .quad 1, 0\nfuel: .quad 0\ncounts: .zero %d"):format(
    8 * FUNCTIONS * BLOCKS
  )
  pieces[#pieces + 1] =
    'cells: .zero 128\nend:\n.section .tbss, "awT", @nobits\nown: .zero 8\n.section .note.GNU-stack\n'
  return support.build(support.write("random" .. seed .. ".s", table.concat(pieces, "\n")), "")
end

local EVERY_PROBE = [[
  local patch, values = bin:patch(), { bina.arg.flags, bina.arg.time, "rax", "rsi", "rsp" }
  local counters = patch:counters()
  local probes = { counters:add(1), patch:record(function() end, table.unpack(values)), patch:call(%q, "nothing") }
  for fn in bin:functions({ name = "f[0-9]*" }) do
    patch:on_exit(fn, probes[math.random(3)])
    for loop in fn:loops() do patch:trips(loop); patch:on_exit(loop, probes[math.random(3)]) end
    for block in fn:blocks() do
      for edge in block:edges() do patch:on_edge(edge, probes[math.random(3)]) end
      patch:before(block.last, probes[math.random(3)])
    end
  end
  patch:trace()
  assert(patch:run())
]]

describe("random code", function()
  local library = support.build(support.write("nothing.c", "void nothing(void) {}"), "-shared -fPIC")
  for seed = 1, tonumber(os.getenv("SEEDS")) or 4 do
    it("gives the same state under probes, and its own counts, with seed " .. seed, function()
      local program = random_program(seed)
      local native, folder = support.output({ program }), support.path("random" .. seed)
      for _, mode in ipairs({ "walk", "bursts" }) do
        assert.is_true(native == support.output(table.concat(engine.driver(mode), " ") .. " " .. program))
      end
      local script = ("math.randomseed(%d)"):format(seed) .. EVERY_PROBE:format(library)
      assert.is_true(native == support.output({ support.bina, "-e", script, program }))
      assert.is_true(native == support.output({ support.bina, "-m", "profile", "-o", folder, "--", program }))

      local counts = require("profile.counts").load(require("bina.results").parts(folder, "profile"))
      local binary = counts.binaries[1]
      local base = assert(binary:symbols({ name = "counts" })()).address
      for insn in binary:instructions({ mnemonic = "movq", stores = true }) do
        local own = string.unpack("i8", native, insn.operands[1].address - base + 1)
        assert.equal(own, counts.counts:of_instruction(insn))
      end
    end)
  end
end)
