-- The hot paths of a loop. Edge counts do not tell how branches go together, so a path's share takes them to be
-- independent.

local RAREST, MOST = 0.05, 3

--- The ways out of a block, or out of the whole inner loop that it starts, with their counts.
---@param counts profile.Counts
---@param loop bina.Loop
---@param block bina.Block
---@return { to: bina.Block, count: integer }[]
---@return integer total
local function ways_on(counts, loop, block)
  local inner, ways, total = block.loop, {}, 0
  while inner and inner ~= loop and inner.parent ~= loop do
    inner = inner.parent
  end
  for from in inner and inner ~= loop and inner:blocks() or bina.each({ block }) do
    for edge in from:edges() do
      local count = (inner == loop or not assert(inner):contains(edge.to)) and counts:of_edge(from, edge.to) or 0
      ways[#ways + 1], total = count > 0 and { to = edge.to, count = count } or nil, total + count
    end
  end
  return ways, total
end

--- The most taken ways through one iteration, whether it goes round again or leaves.
---@param counts profile.Counts
---@param loop bina.Loop
---@return { blocks: bina.Block[], share: number }[]
return function(counts, loop)
  local found, pending = {}, { { blocks = { loop.header }, share = 1 } }
  while #pending > 0 do
    local path = table.remove(pending)
    local ways, total = ways_on(counts, loop, path.blocks[#path.blocks])
    local ending = 0
    for _, way in ipairs(ways) do
      local share = path.share * way.count / total
      if way.to == loop.header or not loop:contains(way.to) then
        ending = ending + share
      elseif share >= RAREST and #path.blocks < loop.block_count then
        local blocks = table.move(path.blocks, 1, #path.blocks, 1, {})
        blocks[#blocks + 1], pending[#pending + 1] = way.to, { blocks = blocks, share = share }
      end
    end
    found[#found + 1] = ending >= RAREST and { blocks = path.blocks, share = ending } or nil
  end
  table.sort(found, function(a, b)
    return a.share > b.share or a.share == b.share and a.blocks[#a.blocks].address < b.blocks[#b.blocks].address
  end)
  return table.move(found, 1, MOST, 1, {})
end
