local streams = require("common.streams")

local text = {}

local WIDTH = 100

--- A line of text for the traits whose names match a pattern, which captures the label of each.
local LINES = {
  { "ILP, by window", "^ilp_(.*)", "%.2f" },
  { "Mix", "^mix_(.*)" },
  { "Branches", "^branch[es_]*(.*)" },
  { "Mispredicted", "^mispredicted_(.*)" },
  { "Registers", "^register_([ou].*)", "%.2f" },
  { "Read at age up to", "^register_age_(.*)" },
  { "Local read stride", "^read_local_stride_(.*)" },
  { "Global read stride", "^read_global_stride_(.*)" },
  { "Local write stride", "^write_local_stride_(.*)" },
  { "Global write stride", "^write_global_stride_(.*)" },
  { "Footprint", "^(%a+_[bp][la][og][ce]k?s)$", "%d" },
  { "Reuse, in blocks", "^reuse_(.*)" },
}

local SOME_TRAITS = {
  { "instructions", format = "count" },
  { "ilp_256", "ILP", format = "%.2f" },
  { "mix_reads", "READS", format = "percent" },
  { "mix_writes", "WRITES", format = "percent" },
  { "mispredicted_PAs_12", "MISPREDICTED", format = "percent" },
  { "data_blocks", "DATA BLOCKS", format = "count" },
}

text.tables = {
  { "traits", all = true },
  { "threads", sort = "instructions", columns = { { "thread" }, table.unpack(SOME_TRAITS) } },
  { "intervals", columns = { { "thread" }, { "interval" }, table.unpack(SOME_TRAITS) } },
  {
    "programs",
    all = true,
    columns = {
      { "name", "PROGRAM" },
      { "pc1", format = "%.1f" },
      { "pc2", format = "%.1f" },
      { "nearest" },
      { "distance", format = "%.2f" },
      table.unpack(SOME_TRAITS),
    },
  },
  {
    "components",
    columns = { { "name", "AXIS" }, { "explained", format = "percent" }, { "traits", "HEAVIEST TRAITS" } },
  },
}

---@param ctx bina.Context
---@param traits mica.Trait[]
---@param line string[]
local function say_line(ctx, traits, line)
  local title, cells = line[1], {}
  local function flush()
    ctx:say("%-20s %s", title, table.concat(cells, "  "))
    title, cells = "", {}
  end
  for _, trait in ipairs(traits) do
    local label = trait.name:match(line[2])
    if label and (line[3] or trait.value >= 0.0005 or ctx.options.verbose) then
      local cell = (label == "" and "share" or label:gsub("_", " "))
        .. ": "
        .. (line[3] and line[3]:format(trait.value) or bina.text.percent(trait.value))
      local _ = #table.concat(cells, "  ") + #cell > WIDTH - 23 and flush()
      cells[#cells + 1] = cell
    end
  end
  local _ = #cells > 0 and flush()
end

---@param ctx bina.Context
---@param records bina.Records
function text.show(ctx, records)
  if #records.programs > 0 then
    ctx:show(records, "programs")
    ctx:say()
    return ctx:show(records, "components")
  end
  ctx:say("%s: %s instructions.", records.command, bina.text.count(records.instructions))
  streams.say_coverage(ctx, records)
  ctx:say()
  for _, line in ipairs(LINES) do
    say_line(ctx, records.traits, line)
  end
  for _, name in ipairs({ "threads", "intervals" }) do
    if records.totals[name] > 1 then
      ctx:say()
      ctx:show(records, name)
    end
  end
end

return text
