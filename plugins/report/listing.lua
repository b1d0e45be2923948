-- One function for the page: its blocks and instructions, with their counts and time, and the source around them.

local CONTEXT = 3 -- source lines around each that has code

---@class report.Measures
---@field counts table? the function's record from `profile`
---@field shares table<string, number> by the address of an instruction, from `sample`

--- Debug information may describe another version of the file than the one that is there now.
---@param file string
---@param binary bina.Binary
---@return boolean
local function is_newer(file, binary)
  local snapshot = bina.source.snapshot_of(file)
  local status, built = bina.sys.stat(file), bina.sys.stat(binary.opened_from)
  return not (snapshot and bina.sys.stat(snapshot)) and status and built and status.modified > built.modified or false
end

---@param file { path: string, used: table<integer, true> }
---@param binary bina.Binary
---@param with_text boolean
---@return table
local function excerpt(file, binary, with_text)
  local text, lines, last = with_text and bina.source.lines(file.path) or {}, {}, 0
  for _, number in ipairs(bina.keys(file.used)) do
    for line = math.max(last + 1, number - CONTEXT), math.min(number + CONTEXT, #text) do
      lines[#lines + 1], last = { line, text[line] }, line
    end
  end
  return { path = file.path, lines = lines, stale = #text > 0 and is_newer(file.path, binary) }
end

---@param insn bina.Instruction
---@param files table numbers them as they come
---@param names table<bina.Instruction, string>
---@param shares table<string, number>
---@return table
local function instruction_of(insn, files, names, shares)
  local address, path = bina.hex(insn.address), insn.file
  local record = { address = address, text = insn.text, share = shares[address], callee = names[insn] }
  if path then
    if not files[path] then
      files[path] = { path = path, used = {}, number = #files }
      files[#files + 1] = files[path]
    end
    record.file, record.line, files[path].used[insn.line] = files[path].number, insn.line, true
    for i, frame in ipairs(insn:frames()) do
      record.inlined = i > 1 and record.inlined .. (" < %s"):format(bina.text.source(frame)) or frame.name or "?"
    end
    record.inlined = record.inlined and record.inlined:find(" < ", 1, true) and record.inlined or nil
  end
  return record
end

---@param fn bina.Function
---@param measures report.Measures
---@param loop_numbers table<bina.Loop, integer>
---@param with_text boolean
---@return table
return function(fn, measures, loop_numbers, with_text)
  local numbers, counts, names, files, blocks, edges = {}, {}, {}, {}, {}, {}
  for _, block in ipairs(measures.counts and measures.counts.blocks or {}) do
    counts[block.address] = block.count
  end
  for _, edge in ipairs(measures.counts and measures.counts.edges or {}) do
    counts[edge.from .. edge.to] = edge.count
  end
  for call in fn:calls() do
    names[call.instruction] = call.name and bina.demangle(call.name)
  end
  for block in fn:blocks() do
    local instructions = {}
    for insn in block:instructions() do
      instructions[#instructions + 1] = instruction_of(insn, files, names, measures.shares)
    end
    numbers[block] = #blocks
    blocks[#blocks + 1] =
      { loop = loop_numbers[block.loop], count = counts[bina.hex(block.address)], instructions = instructions }
  end
  for block in fn:blocks() do
    blocks[numbers[block] + 1].idom = numbers[block.idom]
    for edge in block:edges() do
      edges[#edges + 1] = { from = numbers[block], to = numbers[edge.to], weight = counts[block .. edge.to] }
    end
  end
  local sources = {}
  for i, file in ipairs(files) do
    sources[i] = excerpt(file, fn.binary, with_text)
  end
  return { blocks = blocks, edges = edges, sources = sources }
end
