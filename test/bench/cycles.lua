-- The cycle model against published measurements.
-- make bench BENCH=cycles ARGS=FOLDER, where FOLDER holds the CSV files that doc/cycle-model.md names.
local bench = require("test.support.bench")
local support = require("test.support")

local folder = assert(arg[1], "name the folder of measurements")

local function rows_of(name)
  local rows, titles = {}, nil
  for line in io.lines(folder .. "/" .. name) do
    local cells = support.list((line:gsub("\r$", "") .. ","):gmatch("(.-),"))
    local row = {}
    for i, title in ipairs(titles or {}) do
      row[title] = cells[i]
    end
    rows[#rows + 1] = titles and row.clean ~= "0" and row or nil
    titles = titles or cells
  end
  return rows
end

local function score(name, model, mode, limit)
  local rows, lines, sum = rows_of(name), {}, 0
  for i, row in ipairs(rows) do
    lines[i] = row.hex
  end
  local file = support.write("blocks.hex", table.concat(lines, "\n"))
  for i, block in ipairs(support.json({ "-m", "cqa", "--uarch", model, "--hex", file, mode }).blocks) do
    sum = sum + math.abs((block.cycles or 0) / tonumber(rows[i].cycles) - 1)
  end
  bench.report(("%s: mean error of %d rows, in percent"):format(name, #rows), 100 * sum / #rows, limit)
end

score("bhive_hsw.csv", "haswell", "--unrolled", 5)
score("bhive_skl.csv", "skylake", "--unrolled", 7)
score("bhive_hsw_uica.csv", "haswell", "--unrolled", 5)
score("loops_skx.csv", "skylake-sp", nil, 5)
support.clean_up()
