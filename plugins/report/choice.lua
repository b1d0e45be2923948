-- Which functions the report embeds.
local gather = require("report.gather")

local LEAST_SHARE = 0.0002
local MOST_INSTRUCTIONS, MOST_IDLE = 400000, 40000 -- the second for code that a run spent no time in
local LARGEST = 10 -- so many of a binary's largest functions come before those with loops

--- Gives the binary of an object that a run names, if the run kept it.
---@param ctx bina.Context
---@param index table
---@return fun(path: string): bina.Binary?
local function opener(ctx, index)
  local parts = {}
  for _, run in ipairs(index.runs) do
    local own = gather.parts(ctx, run.module)
    table.move(own, 1, #own, #parts + 1, parts)
  end
  return function(path)
    for _, part in ipairs(parts) do
      if part:has_copy(path) then
        local ok, binary = pcall(part.open, part, path)
        return ok and binary or nil
      end
    end
  end
end

--- The functions that matter in the runs, each with its greatest share.
---@param ctx bina.Context
---@param index table
---@return table<bina.Function, number>
local function measured(ctx, index)
  local open, shares = opener(ctx, index), {}
  for _, records in pairs(index.modules) do
    for _, name in ipairs({ "functions", "loops", "findings" }) do
      for _, record in ipairs(records[name] or {}) do
        local share = record.share_with_callees or record.share or name == "findings" and LEAST_SHARE or 0
        local address = share >= LEAST_SHARE and record.object and (record.header or record.address)
        local binary = address and open(record.object)
        local fn = binary and binary:func(math.tointeger(tonumber(address)) or 0)
        if fn then
          shares[fn] = math.max(shares[fn] or 0, share)
        end
      end
    end
  end
  return shares
end

--- The rest of the program's functions, with a priority below that of any share.
---@param ctx bina.Context
---@param program bina.Binary
---@param priorities table<bina.Function, number>
local function add_program(ctx, program, priorities)
  local functions = {}
  for fn in ctx:functions(program) do
    functions[#functions + 1], priorities[fn] = fn, priorities[fn] or fn.loop_count > 0 and -2 or -3
    fn:release()
  end
  table.sort(functions, function(a, b)
    return a.size > b.size
  end)
  for i = 1, math.min(LARGEST, #functions) do
    priorities[functions[i]] = math.max(priorities[functions[i]], -1)
  end
end

--- The functions, the most important first, as far as the budget of instructions goes.
---@param ctx bina.Context
---@param index table
---@param program bina.Binary?
---@return bina.Function[]
return function(ctx, index, program)
  local priorities, candidates, chosen = measured(ctx, index), {}, {}
  local asked = ctx.options.all and math.maxinteger or ctx.options.max_instructions
  local budget = asked or MOST_INSTRUCTIONS
  local idle_budget = not asked and not ctx.selection:narrows() and index.runs[1] and MOST_IDLE or budget
  if program then
    add_program(ctx, program, priorities)
  end
  for fn, priority in pairs(priorities) do
    candidates[#candidates + 1] = { fn = fn, priority = priority, address = fn.address, path = fn.binary.path }
  end
  table.sort(candidates, function(a, b)
    if a.priority ~= b.priority then
      return a.priority > b.priority
    end
    return a.address < b.address or a.address == b.address and a.path < b.path
  end)
  for _, candidate in ipairs(candidates) do
    budget = candidate.priority < 0 and math.min(budget, idle_budget) or budget
    if budget > 0 then
      chosen[#chosen + 1], budget = candidate.fn, budget - candidate.fn.instruction_count
    end
  end
  if #chosen < #candidates then
    local note = "The code of %s is left out for size; -f, --max-instructions or --all brings it in."
    table.insert(index.left_out, note:format(bina.text.plural(#candidates - #chosen, "function")))
  end
  return chosen
end
