-- Comments on calls, and on what functions do to be called.
local count, percent = bina.text.count, bina.text.percent

local CALL_COST = 5 -- instructions: the call, the return, and moving arguments and result
local SMALL_BODY, SMALL_CODE = 25, 80 -- instructions run for each call; in the function

---@param call profile.Call
---@return string
local function name_of(call)
  return bina.demangle(call.name or "?")
end

---@type profile.Rule
local function small_callees(counts, fn, report)
  for _, call in ipairs(counts:calls(fn)) do
    local callee = call.kind == "direct" and not call.tail and call.callee ~= fn and call.callee
    local instructions, calls = counts:of_function(callee or fn)
    if callee and instructions <= SMALL_BODY * calls and callee.instruction_count <= SMALL_CODE then
      report({
        id = "inline-call",
        at = call.instruction,
        saved = CALL_COST * call.count,
        title = ("a hot call to the small function %s"):format(name_of(call)),
        why = ("%s calls, each running %.0f instructions there"):format(count(call.count), instructions / calls),
        fix = ("let the compiler inline %s: define it `static inline` where it is called, or link with -flto"):format(
          name_of(call)
        ),
      })
    end
  end
end

---@type profile.Rule
local function single_targets(counts, fn, report)
  for _, call in ipairs(counts:calls(fn)) do
    local share = call.count / math.max(counts:of_instruction(call.instruction), 1)
    if call.kind == "indirect" and call.callee and share >= 0.9 then
      report({
        id = "one-target",
        at = call.instruction,
        saved = CALL_COST * call.count,
        title = ("an indirect call nearly always goes to %s"):format(name_of(call)),
        why = ("%s of its %s calls do"):format(percent(share), count(counts:of_instruction(call.instruction))),
        fix = ("call %s directly, behind a test if need be, so that it can be inlined; in C++ mark it `final`"):format(
          name_of(call)
        ),
      })
    end
  end
end

local OWN_SYMBOLS = "give it hidden visibility, or build with -fno-semantic-interposition and -Wl,-Bsymbolic"

---@type profile.Rule
local function detours(counts, fn, report)
  for _, call in ipairs(counts:calls(fn)) do
    if (call.kind == "plt" or call.kind == "got") and call.callee and call.callee.binary == fn.binary then
      report({
        id = "plt-call",
        at = call.instruction,
        saved = 2 * call.count,
        title = ("a hot call to %s goes through the %s"):format(name_of(call), call.kind:upper()),
        why = ("%s calls, though the function is in the same library"):format(count(call.count)),
        fix = OWN_SYMBOLS,
      })
    end
  end
end

---@type profile.Rule
local function slot_loads(counts, fn, report)
  local slots = {}
  for _, use in ipairs(counts:data(fn)) do
    slots[use.address] = use.through_slot
        and use.name
        and fn.binary:symbols({ name = use.name, kind = "data" })()
        and use.name
      or nil
  end
  for insn in next(slots) and fn:instructions({ class = "move", loads = true }) or bina.each({}) do
    local name = slots[insn.operands[#insn.operands].address]
    if name then
      report({
        id = "got-load",
        at = insn,
        saved = counts:of_instruction(insn),
        data = name,
        title = ("the address of %s is loaded from the GOT"):format(bina.demangle(name)),
        why = ("%s times, though the variable is in the same library"):format(count(counts:of_instruction(insn))),
        fix = OWN_SYMBOLS,
      })
    end
  end
end

--- How many calls go from the entry straight to a return, with no call or loop on the way.
---@param counts profile.Counts
---@param entry bina.Block
---@return integer
local function quick_returns(counts, entry)
  for edge in entry:count({ class = "call" }) == 0 and entry.last.flow == "branch" and entry:edges() or bina.each({}) do
    local block = edge.to
    local onward = block.last.flow ~= "return" and block.last.flow ~= "branch" and block:successors()() or block
    local is_short = block.instruction_count + onward.instruction_count <= SMALL_BODY
    if
      onward.last.flow == "return"
      and is_short
      and block:count({ class = "call" }) + onward:count({ class = "call" }) == 0
    then
      return counts:of_edge(entry, block) or 0
    end
  end
  return 0
end

---@type profile.Rule
local function saved_registers(counts, fn, report)
  local instructions, calls = counts:of_function(fn)
  local entry, saves = fn:blocks()(), 0
  for insn in fn:instructions({ class = "stack" }) do
    saves = saves + counts:of_instruction(insn)
  end
  local pushed, quick = entry:count({ mnemonic = "push" }), quick_returns(counts, entry)
  if pushed >= 2 and quick >= 0.7 * calls and quick < calls then
    report({
      id = "early-exit",
      at = entry.last,
      saved = (2 * pushed + CALL_COST) * quick,
      title = "most calls return after one test",
      why = ("%s of %s calls save %d registers, test, and return"):format(percent(quick / calls), count(calls), pushed),
      fix = "make the test in the caller, or in a small inline wrapper around the rest of the function",
    })
  elseif saves >= 0.3 * instructions and saves >= 6 * calls then
    report({
      id = "saved-registers",
      at = entry.first,
      saved = saves,
      title = "the function spends its time saving registers",
      why = ("%s of its instructions push and pop, over %s calls"):format(percent(saves / instructions), count(calls)),
      fix = "inline it into its hot callers, or move its rare paths into a function of their own",
    })
  end
end

---@type profile.Rules
return {
  explanations = {
    ["inline-call"] = "A hot call reaches a function so small that the call is a good part of its cost. Inlining also "
      .. "lets the compiler keep values in registers across it, and vectorize the loop around it.",
    ["one-target"] = "A call through a pointer or a virtual method has one target nearly every time. The processor "
      .. "predicts it well, but the compiler can neither inline it nor know what it changes.",
    ["plt-call"] = "A library calls its own function through the PLT or the GOT, because another object could replace "
      .. "that function. This costs a jump, and forbids inlining.",
    ["got-load"] = "A library loads the address of its own variable from the GOT, because another object could replace "
      .. "that variable.",
    ["early-exit"] = "Most calls of a function save registers, fail one test, restore them and return.",
    ["saved-registers"] = "A function runs so briefly that saving and restoring registers is much of its work.",
  },
  on_function = { small_callees, single_targets, detours, slot_loads, saved_registers },
  on_loop = {},
}
