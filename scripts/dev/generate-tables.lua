-- Writes the instruction tables of arch-x86_64/cpus/llvm from LLVM's scheduling models.
-- Usage: bina scripts/dev/generate-tables.lua arch-x86_64/cpus/llvm     (needs Debian's llvm-22)
--
-- A table prices computation alone. The engine adds loads and stores, so their ports are taken out here.
local encodings = require("calibrate.encodings")

---@class Table
---@field name string
---@field memory? string a pattern for the Intel ports that serve memory; nil for Zen
---@field evex? boolean
---@field full_width? boolean LLVM prices 512 bits as two halves, which this core does not

---@type Table[]
local TABLES = {
  { name = "haswell", memory = "p[2347]" },
  { name = "skylake", memory = "p[2347]" },
  { name = "skylake-avx512", memory = "p[2347]", evex = true },
  { name = "icelake-server", memory = "p[234789]", evex = true },
  { name = "sapphirerapids", memory = "p[234789A]", evex = true },
  { name = "znver3" },
  { name = "znver4", evex = true },
  { name = "znver5", evex = true, full_width = true },
}
local SEPARATOR, COLUMNS, PLACEHOLDER_LATENCY, LOAD_LATENCY = "int3", 120, 100, 7
local NO_CORE_HAS = { "XOP", "FMA4", "TBM", "AMD3DNOW", "PADLOCK", "MPX", "AVX512ER", "AVX512PF", "AVX512_4", "KNC" }

---@param command string
---@param input string
---@return string
local function filter(command, input)
  local path = os.tmpname()
  assert(io.open(path, "w")):write(input):close()
  local pipe = assert(io.popen(("%s <%s 2>/dev/null"):format(command, path)))
  local output, ok = pipe:read("a"), pipe:close()
  os.remove(path)
  return ok and output or error(command .. " failed")
end

---@return calibrate.Form[]
local function wanted_forms()
  local forms = {}
  for _, form in ipairs(encodings.all()) do
    -- llvm-mca crashes on a push of a segment register.
    local wanted = form.class ~= "system" and form.mnemonic ~= SEPARATOR and form.operands ~= "s"
    for _, extension in ipairs(NO_CORE_HAS) do
      wanted = wanted and not form.extension:find("^" .. extension)
    end
    forms[#forms + 1] = wanted and form or nil
  end
  return forms
end

---The forms as LLVM spells them, with a separator after each, since LLVM drops what it does not know.
---@param forms calibrate.Form[]
---@return string
local function disassemble(forms)
  local lines = {}
  for i, form in ipairs(forms) do
    lines[i] = ("[" .. ("%d "):rep(#form.bytes) .. "]\n[0xcc]\n"):format(form.bytes:byte(1, -1))
  end
  return filter("(llvm-mc-22 --disassemble -triple=x86_64; true)", table.concat(lines))
end

---@param unit string LLVM's name
---@return string? port
local function port_of(unit)
  local number = unit:match("Port(%d+)$")
  if number then
    return ("p%X"):format(tonumber(number))
  end
  local kind, digits = unit:match("^Zn%d(%u+)(%d+)$")
  local letter = ({ ALU = "a", BRU = "b", FP = "f" })[kind]
  return letter and letter .. digits or unit:find("FPDivider") and "d0" or unit:find("Divider") and "d1" or nil
end

---@param report string
---@return table<string, string[]> ports of each resource
local function read_resources(report)
  local resources = {}
  for name, members in report:gmatch("\n%[%d+%] +%- ([%w_]+):%d+([^\n]*)") do
    local ports, seen = {}, {}
    for unit in (members:find("%S") and members or name):gmatch("[%w_]+") do
      local port = port_of(unit)
      if port and not seen[port] then
        ports[#ports + 1], seen[port] = port, true
      end
    end
    table.sort(ports)
    local is_total = name:find("Any$") or name:find("^Zn%dFP$") or name:find("^Zn%dInt$")
    resources[name] = not is_total and ports[1] and ports or nil
  end
  return resources
end

---@param ports string[]
---@return string as "p015" or "a0/b1"
local function set_name(ports)
  local name, letter = "", nil
  for _, port in ipairs(ports) do
    name = name .. (port:sub(1, 1) == letter and port:sub(2) or (letter and "/" or "") .. port)
    letter = port:sub(1, 1)
  end
  return name
end

---@param inner string[]
---@param outer string[]
local function is_within(inner, outer)
  local all = " " .. table.concat(outer, " ") .. " "
  for _, port in ipairs(inner) do
    if not all:find(" " .. port .. " ", 1, true) then
      return false
    end
  end
  return true
end

---LLVM charges a uop to every group that holds its ports, so each group keeps what the smaller ones leave.
---@param text string
---@param resources table<string, string[]>
---@return { ports: string[], name: string, cycles: integer }[]
local function own_uses(text, resources)
  local uses = {}
  for name, cycles in text:gmatch("([%w_]+)%[?(%d*)") do
    local ports = resources[name]
    uses[#uses + 1] = ports and { ports = ports, name = set_name(ports), cycles = tonumber(cycles) or 1 }
  end
  table.sort(uses, function(a, b)
    return #a.ports < #b.ports or #a.ports == #b.ports and a.name < b.name
  end)
  local own = {}
  for _, use in ipairs(uses) do
    for _, smaller in ipairs(own) do
      use.cycles = use.cycles - (is_within(smaller.ports, use.ports) and smaller.cycles or 0)
    end
    own[#own + 1] = use.cycles > 0 and use or nil
  end
  return own
end

---@param form calibrate.Form
local function has_memory(form)
  return form.operands:find("%f[%w]m[%dxyz]*%f[%W]") ~= nil
end

---@param form calibrate.Form
---@param row { uops: integer, uses: table[] }
---@param spec Table
---@return string
local function uops_text(form, row, spec)
  local terms, halved = {}, spec.full_width and form.operands:find("z")
  for _, use in ipairs(row.uses) do
    local cycles = halved and (use.cycles + 1) // 2 or use.cycles
    local is_memory = spec.memory and use.name:find("^" .. spec.memory) or use.name == "f45" and has_memory(form)
    if not is_memory then
      local is_held = use.name:find("^d") or not spec.memory and cycles > row.uops
      terms[#terms + 1] = cycles == 1 and use.name or is_held and use.name .. ":" .. cycles or cycles .. "*" .. use.name
    end
  end
  return terms[1] and table.concat(terms, "+") or "none"
end

---@param forms calibrate.Form[]
---@param assembly string
---@param spec Table
---@return table<string, table> rows by mnemonic and operands
local function ask_llvm(forms, assembly, spec)
  local options = "-instruction-tables=full -resource-pressure=0 -skip-unsupported-instructions=any"
  local report = filter(("llvm-mca-22 -mtriple=x86_64 -mcpu=%s %s"):format(spec.name, options), assembly)
  local resources, rows, index = read_resources(report), {}, 1
  for line in report:match("Instructions:\n(.*)"):gmatch("[^\n]+") do
    local uops, latency, bypass, rest = line:match("^ *(%d+) +(%d+) +[%d.]+[ *U]+(%d+) +(.*)")
    local form = forms[index]
    if line:find("%f[%w]" .. SEPARATOR .. "%f[%W]") then
      index = index + 1
    elseif uops and tonumber(latency) ~= PLACEHOLDER_LATENCY and (spec.evex or not form.extension:find("^AVX512")) then
      local row = { uops = tonumber(uops), latency = tonumber(latency), bypass = tonumber(bypass) }
      row.uses = own_uses(rest:match("^%S*"), resources)
      row.text = uops_text(form, row, spec)
      rows[form.mnemonic .. " " .. form.operands] = row
    end
  end
  assert(index == #forms + 1, "LLVM's answer does not line up with the forms")
  return rows
end

-- The load unit does some of the work of these. Any other instruction computes the same on memory as on a register.
local DIFFER_ON_MEMORY = { "mov", "broadcast", "insert", "extract", "pinsr", "pextr", "cvt", "push", "pop$" }

---@param form calibrate.Form
---@param rows table<string, table>
---@param spec Table
---@return string? fields
local function fields_of(form, rows, spec)
  local row = rows[form.mnemonic .. " " .. form.operands]
  local sibling = form.sibling and rows[form.sibling.mnemonic .. " " .. form.sibling.operands]
  if not row then
    return nil
  end
  local latency, text, differs = row.latency, row.text, false
  for _, pattern in ipairs(DIFFER_ON_MEMORY) do
    differs = differs or form.mnemonic:find(pattern) ~= nil
  end
  if sibling and not differs then
    latency, text = sibling.latency, sibling.text
  elseif has_memory(form) then
    latency = math.max(1, math.min(sibling and sibling.latency or latency - LOAD_LATENCY, row.bypass))
  end
  local slots = not spec.memory and row.uops > 1 and " slots=" .. row.uops or ""
  return ("latency=%d uops=%s%s"):format(text == "none" and 0 or latency, text, slots)
end

---@param set table<string, any>
---@return string[]
local function sorted_keys(set)
  local keys = {}
  for key in pairs(set) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

---Mnemonics that have the same forms at the same price share a rule.
---@param priced table<string, table<string, true>> operands, by mnemonic and fields
---@return string[]
local function rule_lines(priced)
  local sharing, lines = {}, {}
  for _, key in ipairs(sorted_keys(priced)) do
    local mnemonic, fields = key:match("^(%S+) (.*)")
    local tail = ("| %s | %s"):format(table.concat(sorted_keys(priced[key]), " "), fields)
    local at = sharing[tail]
    if not at or #lines[at].head + #mnemonic + #tail >= COLUMNS then
      at = #lines + 1
      sharing[tail], lines[at] = at, { head = "", tail = tail }
    end
    lines[at].head = lines[at].head .. mnemonic .. " "
  end
  for i, line in ipairs(lines) do
    lines[i] = line.head .. line.tail
  end
  return lines
end

local folder = assert(arg[1], "usage: bina generate-tables.lua FOLDER")
local forms = wanted_forms()
local assembly = disassemble(forms)
for _, spec in ipairs(TABLES) do
  local rows, priced = ask_llvm(forms, assembly, spec), {}
  for _, form in ipairs(forms) do
    local fields = fields_of(form, rows, spec)
    if fields then
      local key = form.mnemonic .. " " .. fields
      priced[key] = priced[key] or {}
      priced[key][form.operands] = true
    end
  end
  local file <close> = assert(io.open(("%s/%s.cpu"):format(folder, spec.name), "w"))
  file:write(
    ("# Written by scripts/dev/generate-tables.lua from LLVM 22's model of %s. Do not edit.\n"):format(spec.name)
  )
  file:write("# LLVM is under the Apache License 2.0 with LLVM Exceptions.\n")
  file:write(table.concat(rule_lines(priced), "\n"), "\n")
end
