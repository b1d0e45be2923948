-- How far two clusterings of the same intervals agree.

---@class phases.Agreement
---@field rand number the adjusted Rand index: 0 by chance, 1 if they are the same
---@field mutual_information number normalized
---@field cramers_v number
---@field purity number[] of the first by the second, and of the second by the first
---@field table integer[][] intervals in cluster i of the first and j of the second

---@param count number
---@return number
local function pairs_in(count)
  return count * (count - 1) / 2
end

---@param sizes integer[]
---@param total integer
---@return number pairs
---@return number entropy
local function summarize(sizes, total)
  local together, entropy = 0, 0
  for _, size in ipairs(sizes) do
    together, entropy = together + pairs_in(size), entropy - size / total * math.log(size / total)
  end
  return together, entropy
end

---@param first integer[] labels from 0, without gaps
---@param second integer[]
---@return phases.Agreement
return function(first, second)
  local n, rows, columns, cells = #first, {}, {}, {}
  for i = 1, n do
    local row, column = first[i] + 1, second[i] + 1
    rows[row], columns[column], cells[row] = (rows[row] or 0) + 1, (columns[column] or 0) + 1, cells[row] or {}
    cells[row][column] = (cells[row][column] or 0) + 1
  end
  local both, information, chi, row_purity, column_best = 0, 0, 0, 0, {}
  for row, row_size in ipairs(rows) do
    for column, column_size in ipairs(columns) do
      local count, expected = cells[row][column] or 0, row_size * column_size / n
      cells[row][column], column_best[column] = count, math.max(column_best[column] or 0, count)
      both, chi = both + pairs_in(count), chi + (count - expected) ^ 2 / expected
      information = information + (count > 0 and count / n * math.log(count / expected) or 0)
    end
    row_purity = row_purity + math.max(table.unpack(cells[row])) / n
  end
  local column_purity = 0
  for _, best in ipairs(column_best) do
    column_purity = column_purity + best / n
  end
  local row_pairs, row_entropy = summarize(rows, n)
  local column_pairs, column_entropy = summarize(columns, n)
  local by_chance = row_pairs * column_pairs / math.max(pairs_in(n), 1)
  local room, single =
    (row_pairs + column_pairs) / 2 - by_chance, math.min(#rows, #columns) == 1 and (#rows == #columns and 1 or 0)
  return {
    rand = single or room == 0 and 1 or (both - by_chance) / room,
    mutual_information = single or 2 * information / (row_entropy + column_entropy),
    cramers_v = single or math.sqrt(chi / (n * (math.min(#rows, #columns) - 1))),
    purity = { row_purity, column_purity },
    table = cells,
  }
end
