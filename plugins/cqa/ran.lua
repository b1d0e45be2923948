-- The loops that a stored run executed, with the part of the run that each took and the way that its branches went.
local results = require("bina.results")

local ran = {}

local WELL_SAMPLED = 100

---@class cqa.Ran
---@field loop bina.Loop
---@field share number of the sampled time, or else of the counted instructions
---@field odds? cqa.Odds

---@param counts profile.Counts
---@param loop bina.Loop
---@return cqa.Odds
local function counted_odds(counts, loop)
  local odds = {}
  for block in loop:blocks() do
    local ways, runs = {}, counts:of_instruction(block:instructions()())
    for successor in block:successors() do
      local taken = runs > 0 and counts:of_edge(block, successor)
      ways[successor.address] = taken and taken / runs or nil
    end
    odds[block.address] = ways
  end
  return odds
end

---@param ctx bina.Context
---@return cqa.Ran[]
local function counted_loops(ctx)
  local profile, loops = require("profile.counts").load(results.parts(ctx.folder, "profile", ctx.options.merge)), {}
  for func in profile:functions() do
    for _, loop in ipairs(profile.counts:loops(func)) do
      local share = profile:share((profile.counts:of_loop(loop)))
      loops[#loops + 1] = loop.innermost and { loop = loop, share = share, odds = counted_odds(profile.counts, loop) }
        or nil
    end
  end
  return loops
end

---The calls and the long blocks of a well-sampled loop that no sample met. A short block may hide behind the skid.
---@param loop bina.Loop
---@param sampled table<integer, true> the addresses of its object that were on a stack
---@return cqa.Odds none for the ways into them
local function rare_blocks(loop, sampled)
  local odds = {}
  for block in loop:blocks() do
    local met = false
    for insn in block:instructions() do
      met = met or sampled[insn.address]
    end
    if not met and (block.instruction_count >= 10 or block:count({ class = "call" }) > 0) then
      for before in block:predecessors() do
        odds[before.address] = odds[before.address] or {}
        odds[before.address][block.address] = 0
      end
    end
  end
  return odds
end

---@param sampled bina.Records
---@return table<string, table<integer, true>> by object, the instructions that hold over a trace of the time
local function sampled_addresses(sampled)
  local addresses = {}
  for _, record in ipairs(sampled.instructions) do
    addresses[record.object] = addresses[record.object] or {}
    addresses[record.object][tonumber(record.address)] = record.share > 0 or record.share_with_callees >= 0.005 or nil
  end
  return addresses
end

---@param sampled bina.Records
---@return fun(loop: bina.Loop, record: table): cqa.Odds? given a loop and its row
function ran.sampled_odds(sampled)
  local addresses = sampled_addresses(sampled)
  return function(loop, record)
    return record.charged * sampled.samples >= WELL_SAMPLED and rare_blocks(loop, addresses[record.object] or {}) or nil
  end
end

---The loop that a row of `sample` names.
---@param parts bina.Part[]
---@param record { object: string, header: string }
---@return bina.Loop?
function ran.loop_of(parts, record)
  for _, part in ipairs(parts) do
    if part:has_copy(record.object) then
      local block = part:open(record.object):block_at(tonumber(record.header) --[[@as integer]])
      return block and block.loop
    end
  end
end

---@param ctx bina.Context
---@param counted cqa.Ran[]
---@return cqa.Ran[]
local function sampled_loops(ctx, counted)
  local parts, odds, loops = results.parts(ctx.folder, "sample", ctx.options.merge), {}, {}
  for _, each in ipairs(counted) do
    odds[each.loop.binary.path .. each.loop.id] = each.odds
  end
  local sampled = ctx:call("sample")
  local odds_of = ran.sampled_odds(sampled)
  for _, record in ipairs(sampled.loops) do
    local loop = record.innermost and ran.loop_of(parts, record)
    if loop then
      local known = odds[loop.binary.path .. loop.id] or odds_of(loop, record)
      loops[#loops + 1] = { loop = loop, share = record.charged, odds = known }
    end
  end
  return loops
end

---@param ctx bina.Context
---@return cqa.Ran[]? loops the hottest first; nothing if no run was sampled or counted
---@return "time"|"instructions"? measure what the shares are of
function ran.loops(ctx)
  local is_counted, is_sampled = ctx:has("profile"), ctx:has("sample")
  local loops = is_counted and counted_loops(ctx) or {}
  loops = is_sampled and sampled_loops(ctx, loops) or loops
  table.sort(loops, function(a, b)
    return a.share > b.share or a.share == b.share and a.loop.id < b.loop.id
  end)
  return (is_counted or is_sampled) and loops or nil, is_sampled and "time" or is_counted and "instructions" or nil
end

return ran
