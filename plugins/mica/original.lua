-- MICA's own output files, with its names, columns and line ends, which its users' scripts rely on.
local streams = require("common.streams")

local original = {}

local ENDS =
  { ilp = " \n", ppm = "\n ", reg = "\n ", itypes = "\n ", memfootprint = "\n ", memstackdist = " ", stride = "\n" }

original.SUMMED =
  { "instructions", "once", "unmatched", "ilp", "itypes", "ppm", "reg", "stride", "memfootprint", "memstackdist" }

---@param name string
---@param row mica.Row
---@param settings mica.Settings
---@param is_last boolean
---@return string
local function spell(name, row, settings, is_last)
  local values, by_interval = table.concat(row[name], " "), settings.interval ~= nil
  local size = is_last and row.instructions or settings.interval
  if name == "ilp" and settings.one_window then
    return (by_interval and size or "") .. " " .. row.ilp[1]
  elseif name == "ilp" then
    return row.instructions .. " " .. values
  elseif name == "itypes" then
    return by_interval and ("%d %s %d"):format(size, values, row.unmatched)
      or ("%d %d %s"):format(row.once, row.instructions, values)
  end
  local has_size = (name == "ppm" or name == "reg") and by_interval and not is_last -- MICA's last row has none
  return (has_size and size .. " " or "") .. values
end

--- Whole runs add up over the threads. Intervals are listed thread after thread.
---@param stored mica.Stored
---@return table<integer, mica.Row[]> by process id, or all under 0
local function rows_by_file(stored)
  local settings, files = stored.settings, {}
  for _, row in ipairs(stored.rows) do
    local key = settings.append_pid and row.pid or 0
    files[key] = files[key] or { not settings.interval and {} or nil }
    if settings.interval then
      table.insert(files[key], row)
    else
      streams.add(files[key][1], row, original.SUMMED)
    end
  end
  if not settings.interval and #bina.keys(files) == 1 then
    select(2, next(files))[1].memfootprint = stored.memfootprint
  end
  return files
end

---@param folder string
---@param stored mica.Stored
function original.write(folder, stored)
  local settings = stored.settings
  for pid, rows in pairs(rows_by_file(stored)) do
    for name in pairs(settings.analyses) do
      local lines, stem = {}, name == "ilp" and settings.one_window and "ilp-win" .. settings.windows[1] or name
      for i, row in ipairs(rows) do
        lines[i] = spell(name, row, settings, i == #rows)
      end
      local file = ("%s/%s_%s_int_%spin.out"):format(
        folder,
        stem,
        settings.interval and "phases" or "full",
        pid > 0 and pid .. "_" or ""
      )
      bina.sys.write(file, table.concat(lines, "\n") .. ENDS[name])
    end
  end
  if settings.analyses.itypes then
    bina.sys.write(
      folder .. "/itypes_other_group_categories.txt",
      table.concat(stored.unmatched, "\n") .. (#stored.unmatched > 0 and "\n" or "")
    )
  end
end

return original
