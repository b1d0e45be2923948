-- The loops that a stored run executed, with the part of the run that each took and the way that its branches went.
local results = require("bina.results")

local ran = {}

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
  for _, record in ipairs(ctx:call("sample").loops) do
    local loop = record.innermost and ran.loop_of(parts, record)
    loops[#loops + 1] = loop and { loop = loop, share = record.charged, odds = odds[loop.binary.path .. loop.id] }
      or nil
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
