-- A function's source and assembly in the terminal, with figures in the margin and comments under their lines.

local CONTEXT = 2 -- source lines shown around those that have code

---@class common.Figure
---@field title string
---@field value fun(insn: bina.Instruction): number
---@field format fun(value: number): string
---@field combine? fun(a: number, b: number): number makes a line's figure from its instructions'; by default their sum

---@class common.Row
---@field values number[]? one for each figure; a heading has none
---@field text string
---@field notes string[]?

---@param ctx bina.Context
---@param figures common.Figure[]
---@param rows common.Row[]
local function say_rows(ctx, figures, rows)
  local widths, titles = {}, {}
  for i, figure in ipairs(figures) do
    widths[i], titles[i] = #figure.title, figure.title
    for _, row in ipairs(rows) do
      widths[i] = math.max(widths[i], row.values and #figure.format(row.values[i]) or 0)
    end
  end
  local function say(cells, text)
    local margin = {}
    for i, width in ipairs(widths) do
      margin[i] = (" "):rep(width - #(cells[i] or "")) .. (cells[i] or "")
    end
    ctx:say("%s", (("%s  %s"):format(table.concat(margin, "  "), text):gsub("%s+$", "")))
  end
  ctx:say()
  say(titles, "")
  for _, row in ipairs(rows) do
    local cells = {}
    for i, value in ipairs(row.values or {}) do
      cells[i] = value ~= 0 and figures[i].format(value) or "."
    end
    say(cells, row.text)
    for _, note in ipairs(row.notes or {}) do
      say({}, "        ^ " .. note)
    end
  end
end

---@param figures common.Figure[]
---@param insn bina.Instruction
---@param values? number[] to combine them with
---@return number[]
local function values_of(figures, insn, values)
  local result = {}
  for i, figure in ipairs(figures) do
    local value = figure.value(insn)
    result[i] = values and (figure.combine and figure.combine(values[i], value) or values[i] + value) or value
  end
  return result
end

---@param rows common.Row[]
---@param file string
---@param lines table<integer, common.Row> those that have code
local function add_file(rows, file, lines)
  local source, last = bina.source.lines(file), 0
  rows[#rows + 1] = { text = bina.source.short_path(file) .. (source and "" or " (not found)") }
  local numbers = bina.keys(lines)
  for i, number in ipairs(numbers) do
    local from = source and math.max(last + 1, number - CONTEXT) or number
    local to = source and math.min(number + CONTEXT, (numbers[i + 1] or math.huge) - 1, math.max(#source, number))
      or number
    rows[#rows + 1] = source and last > 0 and from > last + 1 and { text = "  ..." } or nil
    for line = from, to do
      local row = lines[line] or {}
      row.text, rows[#rows + 1] = ("%5d | %s"):format(line, source and source[line] or ""), row
    end
    last = to --[[@as integer]]
  end
end

---@param ctx bina.Context
---@param fn bina.Function
---@param figures common.Figure[]
---@param notes table<bina.Instruction, string[]>
---@return common.Row[]
local function source_rows(ctx, fn, figures, notes)
  local files, order, rows = {}, {}, {}
  for insn in fn:instructions() do
    local file = ctx:selects(insn) and insn.file
    if file and insn.line > 0 then
      order[#order + 1], files[file] = not files[file] and file or nil, files[file] or {}
      local row = files[file][insn.line] or { notes = {} }
      row.values, files[file][insn.line] = values_of(figures, insn, row.values), row
      table.move(notes[insn] or {}, 1, #(notes[insn] or {}), #row.notes + 1, row.notes)
    end
  end
  for _, file in ipairs(order) do
    add_file(rows, file, files[file])
  end
  return rows
end

---@param ctx bina.Context
---@param fn bina.Function
---@param figures common.Figure[]
---@param notes table<bina.Instruction, string[]>
---@return common.Row[]
local function assembly_rows(ctx, fn, figures, notes)
  local rows, loop, source = {}, nil, nil
  for block in fn:blocks() do
    if ctx:selects(block) then
      if block.loop ~= loop then
        loop = block.loop
        rows[#rows + 1] = { text = loop and "in " .. bina.text.name(loop.id) or "in no loop" }
      end
      for insn in block:instructions() do
        local place = insn.source ~= source and bina.text.source(insn) or ""
        local text = ("%6x%s %-48s %s"):format(insn.address, insn == block.first and ":" or " ", insn.text, place)
        rows[#rows + 1], source = { values = values_of(figures, insn), text = text, notes = notes[insn] }, insn.source
      end
    end
  end
  return rows
end

--- Shows what -l selects of a function, or all of it.
---@param ctx bina.Context
---@param fn bina.Function
---@param figures common.Figure[]
---@param comments? { at: bina.Instruction, text: string }[]
return function(ctx, fn, figures, comments)
  local notes = {}
  for _, comment in ipairs(comments or {}) do
    notes[comment.at] = notes[comment.at] or {}
    table.insert(notes[comment.at], comment.text)
  end
  local rows = source_rows(ctx, fn, figures, notes)
  if #rows > 0 then
    say_rows(ctx, figures, rows)
  end
  say_rows(ctx, figures, assembly_rows(ctx, fn, figures, notes))
end
