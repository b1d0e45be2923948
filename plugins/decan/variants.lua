-- The variants of a loop, as rules. A rule is asked about each instruction that the nest's branches and addresses can
-- do without, and gives the bytes to put in its place, or nil to keep it.
local Editor = require("decan.editor")

local variants = {}

local MOST_SINGLES, MOST_ARRAYS = 20, 8

---@class decan.Rule
---@field name string
---@field about? string
---@field edit fun(insn: bina.Instruction, editor: decan.Editor): string?
---@field moves_accesses? boolean it changes every access, so a load that only gives an address may change too

---@class decan.Variant
---@field name string
---@field edits table<bina.Instruction, string>
---@field instruction? bina.Instruction the one that it deletes
---@field array? string the one whose accesses it deletes

---@param insn bina.Instruction
---@return boolean
local function divides(insn)
  return insn.class == "div" or insn.class == "sqrt"
end

---@param insn bina.Instruction
---@return boolean
local function is_work(insn)
  return insn.class ~= "nop" and insn.class ~= "prefetch" and insn.class ~= "fence"
end

---@param insn bina.Instruction
---@param editor decan.Editor
---@param split? boolean
---@return string?
local function in_l1(insn, editor, split)
  local memory = editor:access(insn)
  return memory and not memory.address and editor:to_cell(insn, split) or nil
end

--- The probes count on DL1 and SPLIT coming first.
---@type decan.Rule[]
variants.rules = {
  { name = "DL1", about = "all data in L1", moves_accesses = true, edit = in_l1 },
  {
    name = "SPLIT",
    about = "all data in L1, each vector across two lines",
    moves_accesses = true,
    edit = function(insn, editor)
      return editor.has_wide_accesses and in_l1(insn, editor, Editor.may_split(insn)) or nil
    end,
  },
  {
    name = "LS",
    about = "loads and stores alone",
    edit = function(insn, editor)
      if not (insn.loads or insn.stores) then
        return is_work(insn) and "" or nil
      end
      return not insn.stores and (insn.class ~= "move" or insn.masked) and editor:load_only(insn) or nil
    end,
  },
  {
    name = "FP",
    about = "arithmetic alone",
    moves_accesses = true,
    edit = function(insn, editor)
      return editor:access(insn) and editor:without_memory(insn) or nil
    end,
  },
  {
    name = "CTRL",
    about = "loop control and addresses alone",
    moves_accesses = true,
    edit = function()
      return ""
    end,
  },
  {
    name = "FES",
    about = "the rest as nops",
    moves_accesses = true,
    edit = function(insn, editor)
      return editor:nop(insn)
    end,
  },
  {
    name = "NO_DIV",
    about = "no divide or square root",
    edit = function(insn, editor)
      return divides(insn) and (insn.loads and editor:load_only(insn) or editor:delete(insn)) or nil
    end,
  },
  {
    name = "NO_RED",
    about = "nothing carried between iterations",
    edit = function(insn, editor)
      return editor:uncarried(insn)
    end,
  },
  {
    name = "S2L",
    about = "stores turned into loads",
    edit = function(insn, editor)
      return insn.stores and editor:access(insn) and editor:load_only(insn) or nil
    end,
  },
}

--- The rules of a user's file, which returns a list like the one above.
---@param path string
---@return decan.Rule[]
function variants.load(path)
  local chunk, problem = loadfile(path, "t")
  local rules = bina.check(chunk, problem)()
  for _, rule in ipairs(type(rules) == "table" and rules[1] and rules or { {} }) do
    if type(rule) ~= "table" or type(rule.name) ~= "string" or type(rule.edit) ~= "function" then
      bina.fail("%s must return a list of rules, each with a `name` and an `edit` function", path)
    end
  end
  return rules
end

---@param editor decan.Editor
---@param rule decan.Rule
---@return table<bina.Instruction, string>
local function apply(editor, rule)
  local edits = {}
  editor.cell_count = 0
  for insn in editor.loop:instructions() do
    local is_free = not editor.addresses.kept[insn]
      or rule.moves_accesses and not editor.control.kept[insn] and insn.loads and editor:access(insn)
    local bytes = is_free and rule.edit(insn, editor) or nil
    if bytes and type(bytes) ~= "string" then
      bina.fail("the rule %s must give a string of bytes, or nil", rule.name)
    end
    edits[insn] = bytes ~= insn.bytes and bytes or nil
  end
  return edits
end

--- The instructions that can go, likeliest culprits first. Of an unrolled loop's many, the first stand for all.
---@param editor decan.Editor
---@return bina.Instruction[]
local function suspects(editor)
  local list, rank = {}, {}
  for insn in editor.loop:instructions() do
    if not editor.addresses.kept[insn] and is_work(insn) and (insn.loads or insn.stores or insn.class ~= "move") then
      rank[insn] = divides(insn) and 1 or editor.carried[insn] and 2 or editor:access(insn) and 3 or 4
      list[#list + 1] = insn
    end
  end
  table.sort(list, function(a, b)
    return rank[a] < rank[b] or rank[a] == rank[b] and a.address < b.address
  end)
  return table.move(list, 1, MOST_SINGLES, 1, {})
end

--- The accesses that can go, by array.
---@param editor decan.Editor
---@return decan.Variant[]
local function without_arrays(editor)
  local list, by_name, loop = {}, {}, editor.loop
  for stream in loop:streams() do
    local variable, first = loop:variable_of(stream), stream.accesses[1].instruction
    local name = variable and variable.name or "the array at " .. bina.hex(first.address)
    for _, access in ipairs(stream.stride ~= 0 and stream.accesses or {}) do
      local insn = access.instruction
      if not editor.addresses.kept[insn] and editor:access(insn) and (by_name[name] or #list < MOST_ARRAYS) then
        by_name[name] = by_name[name] or { name = "without " .. name, array = name, edits = {} }
        list[#list + 1] = not next(by_name[name].edits) and by_name[name] or nil
        by_name[name].edits[insn] = editor:without_memory(insn) or insn.bytes
      end
    end
  end
  return list
end

---@param loop bina.Loop
---@param block bina.Block
---@return boolean
local function always_runs(loop, block)
  for latch in loop.header:predecessors() do
    if loop:contains(latch) and not block:dominates(latch) then
      return false
    end
  end
  return true
end

--- Why a loop cannot be varied, or nil.
---@param loop bina.Loop
---@return string?
function variants.obstacle(loop)
  if not loop.innermost or loop.irreducible then
    return loop.innermost and "it has several entries" or "it is not innermost"
  end
  for insn in loop:instructions() do
    local reason = insn.class == "call" and always_runs(loop, insn.block) and "it makes a call in every iteration"
      or insn.class == "system" and "it has the system instruction " .. insn.mnemonic
      or insn.flow == "indirect-jump" and "it has an indirect jump"
      or insn.x87 and "it uses the x87 stack, which a deletion would unbalance"
    if reason then
      return reason
    end
  end
end

--- The variants that differ from the loop, and two that do not: REF, and FTZ, which only flushes denormals to zero.
---@param loop bina.Loop
---@param nest bina.Loop
---@param own decan.Rule[] the user's
---@return decan.Variant[]? variants
---@return string? obstacle
function variants.of(loop, nest, own)
  local obstacle = variants.obstacle(loop)
  if obstacle then
    return nil, obstacle
  end
  local editor, list = Editor.new(loop, nest), { { name = "REF", edits = {} } }
  for _, rules in ipairs({ variants.rules, own }) do
    for _, rule in ipairs(rules) do
      local edits = apply(editor, rule)
      list[#list + 1] = next(edits) and { name = rule.name, edits = edits } or nil
    end
  end
  if #list == 1 then
    return nil, "its branches and addresses need every instruction"
  end
  list[#list + 1] = { name = "FTZ", edits = {} }
  for _, variant in ipairs(without_arrays(editor)) do
    list[#list + 1] = variant
  end
  for _, insn in ipairs(suspects(editor)) do
    list[#list + 1] =
      { name = "without " .. bina.hex(insn.address), instruction = insn, edits = { [insn] = editor:delete(insn) } }
  end
  return list
end

return variants
