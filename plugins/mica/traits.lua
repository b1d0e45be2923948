-- From a row of counts to labelled counts, and to ratios that do not depend on the length of the run.
local ANALYSES = require("mica.settings").ANALYSES

local traits = {}

local PREDICTORS, HISTORIES = { "GAg", "PAg", "GAs", "PAs" }, { 4, 8, 12 }
local STRIDES, AGES = { 0, 8, 64, 512, 4096, 32768, 262144 }, { 1, 2, 4, 8, 16, 32, 64 }

---@class mica.Trait
---@field analysis string
---@field name string
---@field count integer
---@field value number the count over what `per` names, or the count itself
---@field per string?

--- Each calls `add(name, count, whole, per)` for its columns.
---@type table<string, fun(add: function, values: integer[], row: mica.Row, settings: mica.Settings)>
local columns = {}

function columns.ilp(add, cycles, row, settings)
  for i, window in ipairs(settings.windows) do
    add("ilp_" .. window, row.instructions, cycles[i], "cycle")
  end
end

function columns.itypes(add, counts, row, settings)
  for i, name in ipairs(settings.names) do
    add("mix_" .. name, counts[i], row.instructions, "instruction")
  end
  add("mix_unmatched", row.unmatched, row.instructions, "instruction")
end

function columns.ppm(add, counts, row)
  add("branches", counts[13], row.instructions, "instruction")
  add("branch_transitions", counts[14], counts[13], "branch")
  add("branch_minority", counts[15], counts[13], "branch")
  for i = 0, 11 do
    add(
      ("mispredicted_%s_%d"):format(PREDICTORS[i % 4 + 1], HISTORIES[i // 4 + 1]),
      counts[i + 1],
      counts[13],
      "branch"
    )
  end
end

function columns.reg(add, counts, row)
  add("register_operands", counts[1], row.instructions, "instruction")
  add("register_uses", counts[3], counts[2], "value")
  for i, age in ipairs(AGES) do
    add("register_age_" .. age, counts[4 + i], counts[4], "register read")
  end
end

function columns.stride(add, counts)
  for which, kind in ipairs({ "read", "write" }) do
    local first = (which - 1) * (1 + 2 * #STRIDES) + 1
    for i = 0, 2 * #STRIDES - 1 do
      add(
        ("%s_%s_stride_%d"):format(kind, i < #STRIDES and "local" or "global", STRIDES[i % #STRIDES + 1]),
        counts[first + 1 + i],
        counts[first],
        kind
      )
    end
  end
end

function columns.memfootprint(add, counts)
  for i, name in ipairs({ "data_blocks", "data_pages", "code_blocks", "code_pages" }) do
    add(name, counts[i])
  end
end

function columns.memstackdist(add, counts)
  add("reuse_cold", counts[2], counts[1], "block read")
  for bucket = 0, 18 do
    add("reuse_from_" .. (bucket == 0 and 0 or 1 << bucket), counts[3 + bucket], counts[1], "block read")
  end
end

---@param row mica.Row
---@param settings mica.Settings
---@return mica.Trait[]
function traits.of(row, settings)
  local list = {}
  for _, analysis in ipairs(ANALYSES) do
    local function add(name, count, whole, per)
      local value = whole and count / math.max(whole, 1) or count
      list[#list + 1] = { analysis = analysis, name = name, count = count, of = whole, value = value, per = per }
    end
    local _ = settings.analyses[analysis] and columns[analysis](add, row[analysis], row, settings)
  end
  return list
end

--- The values alone, as fields of a record.
---@param record table
---@param row mica.Row
---@param settings mica.Settings
---@return table
function traits.fill(record, row, settings)
  record.instructions = row.instructions
  for _, trait in ipairs(traits.of(row, settings)) do
    record[trait.name] = trait.value
  end
  return record
end

return traits
