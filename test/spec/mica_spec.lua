local runs = require("test.support.runs")
local support = require("test.support")

--- A program without libc, whose every instruction is known: 3 + 5 * 1000 + 4 + 3, with a rep of 50 turns.
local function bare()
  local source = support.write(
    "bare.s",
    [[
    .globl _start
    .type _start, @function
_start: lea buffer(%rip), %rdi
    mov $1000, %ecx
    xor %eax, %eax
1:  add (%rdi), %rax
    vaddsd %xmm1, %xmm0, %xmm0
    add $8, %rdi
    dec %ecx
    jnz 1b
    mov $50, %ecx
    mov %rdi, %rsi
    nop
    rep stosb
    mov $60, %eax
    xor %edi, %edi
    syscall
    .size _start, . - _start
    .bss
    .p2align 12
buffer: .zero 8192
]]
  )
  return support.build(source, "-nostdlib -static")
end

local function counts(records)
  local found = {}
  for _, trait in ipairs(records.traits) do
    found[trait.name] = trait.count
  end
  return found
end

local function with_conf(text)
  local _, folder = runs.records("mica", { "--conf", support.write("mica.conf", text) }, { bare() })
  return function(name)
    return support.read(folder .. "/1/0/" .. name)
  end, folder
end

describe("mica", function()
  it("counts a known program exactly", function()
    local records = runs.records("mica", {}, { bare() })
    local found = counts(records)
    assert.same({ 5059, 5010 }, { records.instructions, records.instructions_once })
    assert.same(
      { 1000, 50, 1000, 1000, 1000 },
      { found.mix_reads, found.mix_writes, found.mix_control, found.mix_avx, found.mix_floating_point }
    )
    assert.same({ 1000, 1, 126, 2 }, { found.branches, found.branch_minority, found.data_blocks, found.data_pages })
    assert.same({ 125, 875, 999 }, { found.reuse_cold, found.reuse_from_0, found.read_local_stride_8 })
    assert.near(5, support.find(records.traits, "name", "ilp_32").value, 0.2)
  end)

  it("gets the mix alone from counters, with the same result but for the turns of a rep", function()
    local found = counts(runs.records("mica", { "--analyses", "mix" }, { bare() }))
    assert.same({ 1000, 1, 1000, 1000 }, { found.mix_reads, found.mix_writes, found.mix_control, found.mix_avx })
  end)

  it("writes MICA's files for a whole run", function()
    local file = with_conf("analysis_type: all\ninterval_size: full\n")
    assert.equal("5010 5059 1000 50 1000 3006 0 0 0 50 0 2 1 1\n ", file("itypes_full_int_pin.out"))
    assert.equal("126 2 1 1\n ", file("memfootprint_full_int_pin.out"))
    assert.matches("^5059 %d+ %d+ %d+ %d+ \n$", file("ilp_full_int_pin.out"))
    assert.matches("^1000 125 875" .. (" 0"):rep(18) .. " $", file("memstackdist_full_int_pin.out"))
    assert.equal(15, select(2, file("ppm_full_int_pin.out"):gsub("%d+", "")))
    assert.equal(11, select(2, file("reg_full_int_pin.out"):gsub("%d+", "")))
    assert.equal(30, select(2, file("stride_full_int_pin.out"):gsub("%d+", "")))
    assert.equal("AVX\n", file("itypes_other_group_categories.txt"))
  end)

  it("writes them by interval, with a user's groups, from files as people save them", function()
    support.write("my.spec", "0, 0, special, MEM_READ\r\n\r\n1,0,OPCODE,dec\r\n 1 , 1 , category , cond_br \r\n")
    local file =
      with_conf("\239\187\191Analysis_Type :  ITYPES\r\n\r\n# mine\r\ninterval_size:2000 \r\nitypes_spec_file: my.spec")
    assert.equal("2000 400 798 802\n2000 400 800 800\n1059 200 402 457\n ", file("itypes_phases_int_pin.out"))
    local _, folder = with_conf("analysis_type: ilp_one\nilp_size: 16\nappend_pid: yes\n")
    assert.matches("ilp%-win16_full_int_%d+_pin.out", table.concat(bina.sys.list(folder .. "/1/0"), " "))
  end)

  it("names the line of a wrong key or value", function()
    for text, message in pairs({
      ["analysis_type: all\n\ncolour: red"] = ":3: colour is no key",
      ["analysis_type: most"] = ":1: analysis_type is 'most'",
      ["analysis_type: all\nblock_size: 64"] = ":2: block_size is '64'",
      ["interval_size: full"] = "has no analysis_type",
    }) do
      local result = support.cli({
        "-m",
        "mica",
        "--conf",
        support.write("bad.conf", text),
        "-o",
        support.path("bad"),
        "--",
        "echo",
        "ran",
      })
      assert.same({ 1, "" }, { result.status, result.out })
      assert.matches(message, result.err, 1, true)
    end
  end)

  it("keeps threads and child processes apart, and adds them up", function()
    local records, total = runs.records("mica", {}, { "sh", "-c", runs.exact("false_sharing") .. "; true" }), 0
    local loop = support.json({ "-m", "loops", "-f", "count_up", runs.exact("false_sharing") }).loops[1]
    local workers, processes = 0, {}
    for _, thread in ipairs(records.threads) do
      total, processes[thread.pid] = total + thread.instructions, true
      workers = workers + (math.abs(thread.instructions / (200000 * loop.instructions) - 1) < 0.01 and 1 or 0)
    end
    assert.same({ records.instructions, 4, 2 }, { total, workers, #bina.keys(processes) })
  end)

  it("compares programs", function()
    local folders, phases = {}, support.build("memory/phases.c", "-O1 -g")
    for i, command in ipairs({ { phases, "32" }, { phases, "64" }, { bare() }, { "true" } }) do
      folders[i] = select(2, runs.records("mica", {}, command))
    end
    local records = support.json({ "-m", "mica", table.unpack(folders) })
    assert.same({ folders[2], folders[1] }, { records.programs[1].nearest, records.programs[2].nearest })
    assert.near(
      1,
      records.components[1].explained + records.components[2].explained + records.components[3].explained,
      1e-6
    )
  end)
end)
