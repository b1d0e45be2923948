-- Comments on what hot loops and branches do.
local count, percent = bina.text.count, bina.text.percent

local MISS_COST, STALL_COST, MEMORY_CHAIN_COST = 40, 30, 10 -- in instructions that could have run meanwhile
local FEWEST_SAMPLES, LEAST_TRIPS = 500, 8

---@param insn bina.Instruction
---@return bina.Operand?
local function memory_of(insn)
  for _, operand in ipairs(insn.operands) do
    if operand.kind == "memory" and not operand.hidden then
      return operand
    end
  end
end

--- The executions of some instructions together.
---@param counts profile.Counts
---@param instructions bina.Instruction[]
---@return integer
local function executions(counts, instructions)
  local sum = 0
  for _, insn in ipairs(instructions) do
    sum = sum + counts:of_instruction(insn)
  end
  return sum
end

--- Sorts a loop's invariant instructions into work, and loads of constants. Copies and reloads of spills are the
--- register allocator's doing, and are left out.
---@param loop bina.Loop
---@return bina.Instruction[] work
---@return bina.Instruction[] constants
local function sort_invariants(loop)
  local work, constants, listed = {}, {}, {}
  for insn in loop:invariants() do
    listed[insn] = true
    local memory = memory_of(insn)
    local section = memory and memory.address and loop.binary:sections({ name = ".rodata*" })()
    if section and memory and memory.address - section.address < section.size and memory.address >= section.address then
      constants[#constants + 1] = insn.class == "move" and insn or nil
    elseif memory and memory.base ~= loop.binary.stack_pointer and not insn.stores then
      work[#work + 1] = insn
    elseif not memory and #insn.reads > 0 and ("mul div sqrt fma convert"):find(insn.class, 1, true) then
      work[#work + 1] = insn
    end
  end
  for insn in loop:instructions({ loads = true, stores = false }) do -- a load that is part of other work
    local memory = insn.class ~= "move" and memory_of(insn)
    local is_own = memory and (memory.address or memory.base == loop.binary.stack_pointer)
    work[#work + 1] = memory and not is_own and not listed[insn] and loop:invariant(memory) and insn or nil
  end
  return work, constants
end

---@type profile.Rule
local function invariants(counts, loop, report)
  local instructions, iterations, entries = counts:of_loop(loop)
  local work, constants = sort_invariants(loop)
  local calls = loop:count({ class = "call" }) > 0
  if iterations < LEAST_TRIPS * entries or calls then
    return
  elseif executions(counts, work) >= 0.08 * instructions then
    local may_alias = work[1].loads and loop:count({ stores = true }) > 0
    report({
      id = "invariant-code",
      at = work[1],
      saved = executions(counts, work),
      title = "the loop computes the same value in every iteration",
      why = ("%s, starting with `%s`, repeated %.0f times for each entry"):format(
        bina.text.plural(#work, "instruction"),
        work[1].text,
        iterations / entries
      ),
      fix = may_alias
          and "copy the value to a local variable before the loop, or make the pointers to its stores `restrict`"
        or "compute it once, before the loop",
    })
  end
  if executions(counts, constants) >= 0.15 * instructions then
    report({
      id = "constant-reload",
      at = constants[1],
      saved = executions(counts, constants),
      title = "the loop loads its constants in every iteration",
      why = ("%s of its instructions do"):format(percent(executions(counts, constants) / instructions)),
      fix = "split the loop so that its constants fit in registers, or build with -O2 or more",
    })
  end
end

---@type profile.Rule
local function short_body(counts, loop, report)
  local _, iterations, entries = counts:of_loop(loop)
  local is_light = loop:count({ class = { "call", "div", "sqrt", "mul", "fma" } })
      + loop:count({ class = "add", float = true })
    == 0
  if
    loop.block_count == 1
    and loop.instruction_count <= 5
    and is_light
    and loop:count({ packed = true }) == 0
    and iterations >= 32 * entries
  then
    report({
      id = "unroll-loop",
      at = loop.header.last,
      saved = 1.5 * iterations,
      title = "counting the iterations is much of this loop",
      why = ("it has %d instructions, and makes %.0f iterations for each entry"):format(
        loop.instruction_count,
        iterations / entries
      ),
      fix = "let the compiler vectorize or unroll it: -O3, or `#pragma GCC unroll 4` before it",
    })
  end
end

---@type profile.Rule
local function carried_in_memory(counts, loop, report)
  local is_fixed = {}
  for stream in loop:streams({ stride = 0 }) do
    for _, access in ipairs(stream.accesses) do
      is_fixed[access.instruction] = true
    end
  end
  -- A long body hides the wait.
  for dependence in loop.instruction_count <= 32 and loop:dependences({ distance = 1 }) or bina.each({}) do
    local memory = not dependence.register and memory_of(dependence.to)
    if memory and not dependence.to.atomic and is_fixed[dependence.to] then
      local variable = memory.address and loop.binary:data_at(memory.address)
      return report({
        id = "load-after-store",
        at = dependence.to,
        saved = MEMORY_CHAIN_COST * counts:of_instruction(dependence.to),
        data = variable and variable.name or nil,
        title = "each iteration waits to load what the last one stored",
        why = ("`%s` reads %s, written at %s"):format(
          dependence.to.text,
          variable and variable.name or "the same address",
          bina.hex(dependence.from.address)
        ),
        fix = "keep the value in a local variable that is not volatile, and store it after the loop",
      })
    end
  end
end

---@type profile.Rule
local function conversions(counts, loop, report)
  local instructions, converting, extending = counts:of_loop(loop), {}, {}
  local indices = {}
  for insn in loop:instructions() do
    converting[#converting + 1] = insn.class == "convert" and insn.float and insn or nil
    indices[(memory_of(insn) or {}).index or false] = true
  end
  for insn in loop:instructions({ mnemonic = { "movsxd", "cdqe" }, loads = false }) do
    extending[#extending + 1] = indices[insn.writes[1]] and insn or nil
  end
  if executions(counts, converting) >= 0.15 * instructions then
    report({
      id = "conversions",
      at = converting[1],
      saved = 2 * executions(counts, converting),
      title = "the loop converts between number types",
      why = ("%s of its instructions do, starting with %s"):format(
        percent(executions(counts, converting) / instructions),
        converting[1].mnemonic
      ),
      fix = "give its variables and constants one type, such as 0.5f with float",
    })
  end
  if executions(counts, extending) >= 0.08 * instructions then
    report({
      id = "sign-extension",
      at = extending[1],
      saved = executions(counts, extending),
      title = "the loop widens a 32-bit index in every iteration",
      why = ("%s, %s times"):format(extending[1].text, count(executions(counts, extending))),
      fix = "give the index a 64-bit type, such as ptrdiff_t or size_t",
    })
  end
end

---@param store bina.Operand
---@param load bina.Operand
---@return boolean
local function overlaps_in_part(store, load)
  local from = (store.address or store.displacement or 0) - (load.address or load.displacement or 0)
  local same_base = store.base == load.base and store.index == load.index and store.scale == load.scale
  return same_base and from < load.size and from + store.size > 0 and (from > 0 or from + store.size < load.size)
end

---@type profile.Rule
local function wide_loads(counts, fn, report)
  for block in fn:blocks() do
    local stores = {}
    for insn in counts:of_instruction(block.first) >= 1000 and block:instructions() or bina.each({}) do
      local memory = memory_of(insn)
      for _, store in ipairs(memory and memory.read and stores or {}) do
        if memory and overlaps_in_part(store, memory) then
          stores = {}
          report({
            id = "store-forwarding",
            at = insn,
            saved = STALL_COST * counts:of_instruction(insn),
            title = "a load must wait for a narrower store to reach the cache",
            why = ("it reads %d bytes, of which `%s` has just written %d"):format(
              memory.size,
              store.instruction.text,
              store.size
            ),
            fix = "read the data in the pieces in which it was written, or build the whole value in a register",
          })
          break
        end
      end
      stores[#stores + 1] = memory and memory.written and memory or nil
      local written = " " .. table.concat(insn.writes, " ") .. " "
      for i = #stores, 1, -1 do
        local moved = written:find(" " .. (stores[i].base or "-") .. " ", 1, true)
          or written:find(" " .. (stores[i].index or "-") .. " ", 1, true)
        if moved or insn.class == "call" or #stores - i > 8 then
          table.remove(stores, i)
        end
      end
    end
  end
end

---@type profile.Rule
local function coin_branches(counts, fn, report)
  for block in fn:blocks() do
    local missed, sampled = counts:of_branch(block)
    if sampled >= FEWEST_SAMPLES and missed >= 0.2 * sampled then
      report({
        id = "unpredictable-branch",
        at = block.last,
        saved = MISS_COST * counts:of_instruction(block.last) * missed / sampled,
        mispredicted = missed / sampled,
        title = "a hot branch is hard to predict",
        why = ("a simulated predictor missed %s of %s sampled; it runs %s times"):format(
          percent(missed / sampled),
          count(sampled),
          count(counts:of_instruction(block.last))
        ),
        fix = "compute both sides and select the result (?:, min, max), or sort the data by the condition",
      })
    end
  end
end

---@type profile.Rule
local function cold_in_the_way(counts, loop, report)
  for block in loop:blocks() do
    local branch, edge = block.last, block:edges({ kind = "jump" })()
    local runs, distance = counts:of_instruction(branch), edge and edge.to.address - block.address - block.size or 0
    local taken = edge
        and branch.flow == "branch"
        and loop:contains(edge.to)
        and not edge.back
        and counts:of_edge(block, edge.to)
      or 0
    local skipped = distance >= 64 and taken >= 0.99 * runs and loop.binary:block_at(edge.to.address - distance // 2)
    if skipped and counts:of_instruction(skipped.first) <= 0.01 * runs then
      report({
        id = "cold-in-hot-path",
        at = branch,
        saved = 2 * taken,
        title = "the hot path jumps over code that seldom runs",
        why = ("%s of %s executions skip %d bytes"):format(percent(taken / math.max(runs, 1)), count(runs), distance),
        fix = "mark the rare case with __builtin_expect or [[unlikely]], or give BOLT this profile (--format fdata)",
      })
    end
  end
end

---@type profile.Rules
return {
  explanations = {
    ["invariant-code"] = "A hot loop repeats work whose inputs do not change in it. A compiler leaves a load there "
      .. "when a store in the loop might change what it reads.",
    ["constant-reload"] = "A hot loop loads constants in each iteration, for lack of registers or of optimization.",
    ["unroll-loop"] = "A hot loop is so short that advancing and testing its counter is much of its work.",
    ["load-after-store"] = "A value goes from one iteration to the next through memory, so each waits some cycles for "
      .. "the store to be forwarded. The usual causes are volatile, possible aliasing, and -O0.",
    ["store-forwarding"] = "A load covers more than a recent store wrote. The processor cannot forward it, and waits "
      .. "a dozen cycles or more.",
    conversions = "A hot loop converts between integers, floats and doubles, often because of a constant's type.",
    ["sign-extension"] = "A hot loop extends a 32-bit index to 64 bits before each use.",
    ["unpredictable-branch"] = "A hot branch follows the data with no pattern. Each misprediction costs 12 to 20 "
      .. "cycles. bina runs short bursts of the program through a simulated predictor; a real one may learn longer "
      .. "patterns.",
    ["cold-in-hot-path"] = "A branch in a hot loop nearly always jumps over a rare case, which costs a taken branch "
      .. "and room in the instruction cache.",
  },
  on_function = { wide_loads, coin_branches },
  on_loop = { invariants, short_body, carried_in_memory, conversions, cold_in_the_way },
}
