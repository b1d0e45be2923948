local streams = require("common.streams")

local text = {}

local MAP_WIDTH, MAP_THREADS, SHADES = 64, 16, { " ", ".", ":", "+", "#" }

text.tables = {
  {
    "data",
    sort = "accesses",
    empty = "No array of a page or more was used.",
    columns = {
      { "name", "DATA" },
      { "source" },
      { "size", format = "bytes" },
      { "reads", format = "count" },
      { "writes", format = "count" },
      { "users", "THREADS" },
      { "remote.now", "REMOTE", format = "percent" },
      { "remote.best", "AT BEST", format = "percent" },
      { "verdict" },
    },
  },
  { "findings", sort = "share" },
}

--- A row of shades for each thread over the data's pages, then who touched them first.
---@param ctx bina.Context
---@param data table
local function say_map(ctx, data)
  local width, most, cells, first = math.min(#data.pages, MAP_WIDTH), 1, {}, {}
  for i, page in ipairs(data.pages) do
    local column = (i - 1) * width // #data.pages + 1
    first[column] = first[column] or page.first_touch < 10 and page.first_touch or "*"
    for thread, count in ipairs(page.accesses) do
      cells[thread] = cells[thread] or {}
      cells[thread][column] = (cells[thread][column] or 0) + count
      most = math.max(most, cells[thread][column])
    end
  end
  ctx:say("\n`%s`, %s from left to right:", data.name, bina.text.plural(#data.pages, "page"))
  for thread = 1, math.min(#cells, MAP_THREADS) do
    for column, count in ipairs(cells[thread]) do
      cells[thread][column] = SHADES[1 + math.ceil(count / most * (#SHADES - 1))]
    end
    ctx:say("  thread %-4d |%s|", thread - 1, table.concat(cells[thread]))
  end
  ctx:say("  first touch |%s| %s", table.concat(first), bina.text.source(data.first_touch or {}) or "")
end

---@param ctx bina.Context
---@param records bina.Records
function text.show(ctx, records)
  local machine, plural = records.topology, bina.text.plural
  ctx:say(
    "%s: %s, judged for %s with %s and %s.",
    bina.sys.basename(records.program or "the program"),
    plural(records.threads, "thread"),
    machine.this_machine and "this machine" or "a machine",
    plural(#machine.nodes, "node"),
    plural(machine.cores, "core")
  )
  streams.say_coverage(ctx, records)
  ctx:say()
  ctx:show(records, "data")
  for _, data in ipairs(records.data) do
    if #data.pages > 0 and data.users > 1 and (ctx.options.verbose or data.verdict ~= "fine") then
      say_map(ctx, data)
    end
  end
  ctx:say(#records.findings == 0 and "\nNothing to change in how the data is placed." or "")
  ctx:show(records, "findings")
end

return text
