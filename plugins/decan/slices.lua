-- Which instructions of a loop a variant must keep: those that some branch or address of the nest depends on.
local slices = {}

---@class decan.Step what the analysis needs of an instruction, read once
---@field insn bina.Instruction
---@field reads string[]
---@field writes string[]
---@field memory bina.Operand?
---@field addressing string[]
---@field is_inside boolean in the loop that is varied
---@field is_anchored boolean the nest never changes its base register
---@field is_root boolean it stays, whatever uses it
---@field may_trap boolean garbage must not reach it

--- The memory operand that an instruction spells out.
---@param insn bina.Instruction
---@return bina.Operand?
function slices.memory_of(insn)
  for _, operand in ipairs(insn.operands) do
    if operand.kind == "memory" and not operand.hidden then
      return operand
    end
  end
end

--- Whether it is a slot of the frame or a thread-local variable: always in L1, and often the compiler's own.
---@param memory bina.Operand
---@param frame table<string, true> the registers that point to the frame
---@return boolean
function slices.is_local(memory, frame)
  return not memory.index and (frame[memory.base] or memory.segment ~= nil)
end

--- The register that says which lanes are accessed: a mask, or else a vector of signs, which is the second operand of a
--- move and the third of a gather.
---@param insn bina.Instruction
---@return string?
local function mask_of(insn)
  local operands = insn.masked and insn.operands or {}
  local second = operands[2]
  return second and (second.register or operands[3].register)
end

---@param insn bina.Instruction
---@param loop bina.Loop
---@param written table<string, true> by the nest
---@return decan.Step
local function step_of(insn, loop, written)
  local memory, is_inside, class = slices.memory_of(insn), loop:contains(insn), insn.class
  local addressing = { memory and memory.base }
  addressing[#addressing + 1] = memory and memory.index
  addressing[#addressing + 1] = memory and mask_of(insn)
  return {
    insn = insn,
    reads = insn.reads,
    writes = insn.writes,
    memory = memory,
    addressing = addressing,
    is_inside = is_inside,
    is_anchored = not (memory and written[memory.base]),
    is_root = insn.flow ~= "next" or class == "stack" or class == "string" or class == "system" or insn.x87,
    may_trap = class == "div" and not insn.float,
  }
end

---@param a bina.Operand
---@param b bina.Operand
---@return boolean
local function overlap(a, b)
  local distance = (a.address or a.displacement or 0) - (b.address or b.displacement or 0)
  return a.base == b.base and a.index == b.index and distance < b.size and -distance < a.size
end

--- Whether a store may change what a load reads. Types and separate arrays are trusted; a wrong guess can only spoil a
--- variant, never the program.
---@param store decan.Step
---@param load decan.Step
---@param streams table<bina.Instruction, bina.Stream>
---@return boolean
local function may_feed(store, load, streams)
  local to, from = streams[store.insn], streams[load.insn]
  local may_be_fixed = not (to and from) or to.stride == 0 and from.stride == 0 -- so that equal operands mean one place
  -- A register that is loaded anew may point to a count each time, but for floating-point data it serves many arrays.
  local is_one_place = may_be_fixed and (store.is_anchored or not store.insn.simd or to and to == from)
  if is_one_place and overlap(assert(store.memory), assert(load.memory)) or to and to == from and to.stride ~= 0 then
    return true
  elseif not (to and from) or may_be_fixed or to.origin == "stack" or from.origin == "stack" then
    return false
  elseif to.origin == from.origin and to.origin ~= "unknown" then
    return to.argument == from.argument and to.address == from.address
  end
  return from.stride ~= 0 and store.insn.simd == load.insn.simd and (to.origin == "unknown" or from.origin == "unknown")
end

---@class decan.Slice
---@field kept table<bina.Instruction, true>
---@field registers table<string, true> those that hold something needed at some point of the loop

--- Walks one block backwards, from the registers that are needed after it to those needed before.
---@param steps decan.Step[]
---@param needed table<string, true> is changed
---@param slice decan.Slice
---@param keeps_address fun(step: decan.Step): boolean
local function walk_back(steps, needed, slice, keeps_address)
  for i = #steps, 1, -1 do
    local step = steps[i]
    local kept = slice.kept[step.insn] or step.is_root
    for _, register in ipairs(step.writes) do
      kept, needed[register] = kept or needed[register], nil
    end
    slice.kept[step.insn] = kept or nil
    local addressing = step.memory and keeps_address(step) and step.addressing or {}
    local inputs = (kept or step.may_trap) and step.reads or addressing
    for _, register in ipairs(step.insn.class == "call" and {} or inputs) do
      needed[register] = true
    end
    for register in pairs(step.is_inside and needed or {}) do
      slice.registers[register] = true
    end
  end
end

---@param into table<string, true>
---@param from table<string, true>
---@return boolean grew
local function join(into, from)
  local grew = false
  for key in pairs(from) do
    grew, into[key] = grew or not into[key], true
  end
  return grew
end

---@param all decan.Step[]
---@param slice decan.Slice
---@param streams table<bina.Instruction, bina.Stream>
---@return boolean grew
local function keep_feeding_stores(all, slice, streams)
  local grew = false
  for _, load in ipairs(all) do
    local is_needed = load.memory and load.memory.read and (slice.kept[load.insn] or load.may_trap)
    for _, store in ipairs(is_needed and all or {}) do
      if store.memory and store.memory.written and not slice.kept[store.insn] and may_feed(store, load, streams) then
        slice.kept[store.insn], grew = true, true
      end
    end
  end
  return grew
end

--- Gives a function that finds what must stay, if the accesses of the loop that pass a test keep their addresses.
---@param loop bina.Loop
---@param nest bina.Loop
---@return fun(keeps_address: fun(insn: bina.Instruction): boolean): decan.Slice
function slices.of(loop, nest)
  local blocks, steps_of, all, streams, written = {}, {}, {}, {}, {}
  for _, register in ipairs(nest.writes) do
    written[register] = register ~= loop.binary.stack_pointer or nil
  end
  for block in nest:blocks() do
    table.insert(blocks, 1, block)
    steps_of[block] = {}
    for insn in block:instructions() do
      all[#all + 1] = step_of(insn, loop, written)
      table.insert(steps_of[block], all[#all])
    end
  end
  for stream in loop:streams() do
    for _, access in ipairs(stream.accesses) do
      streams[access.instruction] = stream
    end
  end
  return function(keeps_address)
    local slice, before, grew = { kept = {}, registers = {} }, {}, true
    local function is_addressed(step)
      return not step.is_inside or keeps_address(step.insn)
    end
    while grew do
      grew = keep_feeding_stores(all, slice, streams)
      for _, block in ipairs(blocks) do
        local needed = { [loop.binary.stack_pointer] = true }
        for successor in block:successors() do
          join(needed, before[successor] or {})
        end
        walk_back(steps_of[block], needed, slice, is_addressed)
        before[block] = before[block] or {}
        grew = join(before[block], needed) or grew
      end
      grew = keep_feeding_stores(all, slice, streams) or grew
    end
    return slice
  end
end

return slices
