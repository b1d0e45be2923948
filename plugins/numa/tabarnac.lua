-- TABARNAC's three trace files, for the scripts that its users have.
local tabarnac = {}

local PAGE = 4096

--- Those scripts split at commas and know no quoting; and a spreadsheet must not take a name for a formula.
---@param name string
---@return string
local function plain(name)
  return (name:gsub('[,"%c]', "_"):gsub("^[=+@-]", "_%0"))
end

---@param found common.Data[]
---@param threads integer
---@param cells fun(packed: string): fun(): numa.Cell?
---@return string
local function page_rows(found, threads, cells)
  local pages, rows, header = {}, {}, { "addr,firstacc,type" }
  for _, data in ipairs(found) do
    for cell in cells(data.cells) do
      local page = pages[cell.number] or { first = cell.first, R = {}, W = {} }
      page.R[cell.thread + 1] = (page.R[cell.thread + 1] or 0) + cell.reads
      page.W[cell.thread + 1] = (page.W[cell.thread + 1] or 0) + cell.writes
      pages[cell.number] = page
    end
  end
  for thread = 1, threads do
    header[thread + 1] = "T" .. thread - 1
  end
  rows[1] = table.concat(header, ",")
  for _, number in ipairs(bina.keys(pages)) do
    for _, kind in ipairs({ "R", "W" }) do
      local counts = pages[number][kind]
      for thread = 1, threads do
        counts[thread] = counts[thread] or 0
      end
      rows[#rows + 1] = ("%d,%d,%s,%s"):format(number, pages[number].first, kind, table.concat(counts, ",", 1, threads))
    end
  end
  return table.concat(rows, "\n") .. "\n"
end

--- Data that was too rarely used to be named is an AnonymousStruct.
---@param part bina.Part
---@param found common.Data[]
---@param threads integer
---@param cells fun(packed: string): fun(): numa.Cell?
function tabarnac.write(part, found, threads, cells)
  local structs, stacks, anonymous = { "name,start,sz\n" }, { "tid,stackmax,sz\n" }, 0
  for _, data in ipairs(found) do
    if data.kind == "stack" then
      stacks[#stacks + 1] = ("%d,%d,%d\n"):format(data.thread, (data.start + data.size) // PAGE, data.size)
    elseif data.kind ~= "other" then
      structs[#structs + 1] = ("%s,%d,%d\n"):format(
        plain(data.name or ("AnonymousStruct" .. anonymous)),
        data.start,
        data.size
      )
      anonymous = anonymous + (data.name and 0 or 1)
    end
  end
  local stem = part.path .. "/" .. bina.sys.basename(part.program or "program")
  bina.sys.write(stem .. ".full.page.csv", page_rows(found, threads, cells))
  bina.sys.write(stem .. ".structs.csv", table.concat(structs))
  bina.sys.write(stem .. ".stackmap.csv", table.concat(stacks))
end

return tabarnac
