-- Numbers, names and tables for people to read.

---@class bina.text
local text = bina.text

local WIDEST_NAME = 56

--- 1234567 gives "1,234,567".
---@param number number
---@return string
function text.count(number)
  local digits = math.type(number) == "integer" and tostring(number) or ("%.0f"):format(number)
  return (digits:reverse():gsub("(%d%d%d)", "%1,"):reverse():gsub("^(-?),", "%1"))
end

--- 1536 gives "1.5 KiB".
---@param size number
---@return string
function text.bytes(size)
  local units, unit = { "B", "KiB", "MiB", "GiB", "TiB" }, 1
  while math.abs(size) >= 1024 and unit < #units do
    size, unit = size / 1024, unit + 1
  end
  return ((size < 10 and size % 1 ~= 0) and "%.1f %s" or "%.0f %s"):format(size, units[unit])
end

--- 0.125 gives "12.5%".
---@param share number
---@return string
function text.percent(share)
  return ("%.1f%%"):format(100 * share)
end

--- "1 loop", "2 loops".
---@param count integer
---@param noun string
---@return string
function text.plural(count, noun)
  return ("%s %s%s"):format(text.count(count), noun, count == 1 and "" or "s")
end

--- A symbol or a loop id as the source spells it. `-f` and `-l` take this form too.
---@param name string
---@return string
function text.name(name)
  local library, rest = name:match("^([^:]+:)([^:].*)$")
  local symbol, number = (rest or name):match("^(.-)(%.%d+)$")
  if not symbol then
    return bina.demangle(name)
  end
  local plain, address = symbol:match("^(.+)(@0x%x+)$")
  return (library or "") .. bina.demangle(plain or symbol) .. (address or "") .. number
end

--- "pic.c:79", or nil without a file.
---@param place { file: string?, line: integer? }
---@return string?
function text.source(place)
  return place.file and ("%s:%d"):format(bina.sys.basename(place.file), place.line or 0)
end

--- Breaks a paragraph into lines.
---@param paragraph string
---@param width integer
---@return string[]
function text.wrap(paragraph, width)
  local lines = {}
  for given in paragraph:gmatch("[^\n]+") do
    table.insert(lines, "")
    for space, word in given:gmatch("(%s*)(%S+)") do
      if lines[#lines] ~= "" and #lines[#lines] + #space + #word > width then
        table.insert(lines, word)
      else
        lines[#lines] = lines[#lines] .. space .. word
      end
    end
  end
  return lines
end

--- A string for Graphviz, with its quotes. Newlines end left-aligned lines.
---@param label string
---@return string
function text.dot(label)
  local escaped = label:gsub("[^\n]+", text.clean):gsub('[\\"]', "\\%0"):gsub("&", "&amp;"):gsub("\n", "\\l")
  return '"' .. escaped .. '"'
end

---@class bina.Column
---@field [1] string the field: `levels.L1` for a nested one, `source` for file and line
---@field [2]? string the title
---@field format? string `count`, `bytes`, `percent`, or a pattern for `string.format`
---@field optional? boolean left out if no row has a value
---@field value? fun(record: table): any

local NAMES = { id = true, name = true, ["function"] = true, loop = true, parent = true, caller = true, callee = true }

---@param column bina.Column
---@param record table
---@return any
local function value_of(column, record)
  local key = column[1]
  if column.value then
    return column.value(record)
  elseif record[key] ~= nil then
    return record[key]
  elseif key == "source" then
    return text.source(record)
  end
  local value = record --[[@as any]]
  for step in key:gmatch("[^.]+") do
    value = type(value) == "table" and value[step] or nil
  end
  return value
end

--- Cuts the middle out of a long name: its end tells loops and methods apart.
---@param name string
---@return string
local function shorten(name)
  if (utf8.len(name) or 0) <= WIDEST_NAME then
    return name
  end
  return name:sub(1, utf8.offset(name, 22) - 1) .. "..." .. name:sub(utf8.offset(name, 24 - WIDEST_NAME))
end

---@param column bina.Column
---@param value any
---@return string
local function cell_of(column, value)
  local format = column.format
  if value == nil or value == bina.null then
    return "-"
  elseif type(value) == "number" then
    format = format or (math.type(value) == "float" and "%.2f" or "%d")
    return text[format] and text[format](value) or format:format(value)
  elseif type(value) == "boolean" then
    return value and "yes" or "no"
  elseif type(value) == "table" and not getmetatable(value) then
    return text.clean(bina.json.encode(value))
  elseif NAMES[column[1]] then
    return shorten(text.clean(text.name(tostring(value))))
  end
  return text.clean(tostring(value))
end

--- Lays out records under a row of titles. Columns of numbers align right.
---@param columns bina.Column[]
---@param records table[]
---@return string[] lines
function text.table(columns, records)
  local rows = {}
  for i = 0, #records do
    rows[i + 1] = {}
  end
  for _, column in ipairs(columns) do
    local filled = not column.optional
    local cells, numeric = { text.clean(column[2] or column[1]:upper():gsub("_", " ")) }, column.format ~= nil
    local width = utf8.len(cells[1]) or 0
    for i, record in ipairs(records) do
      local value = value_of(column, record)
      cells[i + 1], numeric = cell_of(column, value), numeric or type(value) == "number"
      filled = filled or value ~= nil
      width = math.max(width, utf8.len(cells[i + 1]) or 0)
    end
    for i, cell in ipairs(filled and cells or {}) do
      local padding = (" "):rep(width - utf8.len(cell))
      table.insert(rows[i], numeric and padding .. cell or cell .. padding)
    end
  end
  for i, row in ipairs(rows) do
    rows[i] = table.concat(row, "  "):match("^.*%S") or ""
  end
  return rows
end

--- The candidate nearest to a mistyped word, if one is near.
---@param word string
---@param candidates string[]
---@return string?
function text.nearest(word, candidates)
  local best, least = nil, math.max(2, #word // 3) + 1
  for _, candidate in ipairs(candidates) do
    local row = {}
    for j = 0, #candidate do
      row[j] = j
    end
    for i = 1, #word do
      local diagonal = row[0]
      row[0] = i
      for j = 1, #candidate do
        local changed = diagonal + (word:byte(i) == candidate:byte(j) and 0 or 1)
        diagonal, row[j] = row[j], math.min(changed, row[j] + 1, row[j - 1] + 1)
      end
    end
    if row[#candidate] < least then
      best, least = candidate, row[#candidate]
    end
  end
  return best
end

--- The keys of a table, in order.
---@generic K
---@param map table<K, any>
---@return K[]
function bina.keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end
