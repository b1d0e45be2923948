-- Reads a processor model (doc/models.md has the format) and answers what an instruction form costs.
local settings = require("cqa.settings")

---@class cqa.Uop
---@field ports integer a bit for each port that may run it
---@field count integer
---@field hold number cycles for which it keeps the port
---@field text string

---@class cqa.Cost
---@field latency? number
---@field uops? cqa.Uop[] nil for a form that the model does not know
---@field slots? integer|false
---@field [string] any

---@class cqa.Rule
---@field order integer
---@field mnemonics string[]
---@field operands string[]
---@field fields cqa.Cost

---@class cqa.Model
---@field name string
---@field title string
---@field path string
---@field note? string why this model was chosen
---@field settings table<string, number>
---@field ports string[]
---@field schedulers { size: number, queue: number, ports: integer }[]
---@field unroll integer[] the loop buffer's unroll factor, by the size of the loop
---@field source string[] its lines, with includes expanded: a model file that stands alone
---@field package bits table<string, integer>
---@field package aliases table<string, string>
---@field package named table<string, cqa.Rule[]>
---@field package globbed cqa.Rule[]
---@field package by_mnemonic table<string, cqa.Rule[]>
---@field package parsed table<string, cqa.Cost>
local Model = {}
Model.__index = Model

local FORMAT, MAX_PORTS, MAX_SCHEDULERS, MAX_UOP_KINDS, MAX_DEPTH = 1, 32, 8, 8, 8

---@param text string
---@return string[]
local function words(text)
  local list = {}
  for word in text:gmatch("%S+") do
    list[#list + 1] = word
  end
  return list
end

---Stops reading; `read` adds the file and line.
---@param format string
local function reject(format, ...)
  error({ reason = format:format(...) })
end

---@param text? string
---@param what string
---@param least number
---@param most number
---@return number
local function number(text, what, least, most)
  local value = tonumber(text or "")
  if not (value and value >= least and value <= most) then
    reject("%s must be a number from %g to %g, not '%s'", what, least, most, text or "")
  end
  return value --[[@as number]]
end

---The ports that "p015" names, as a set of bits. A port exists once it is named.
---@param text string
---@return integer
function Model:port_set(text)
  local letter, digits = (self.aliases[text] or text):match("^(%l)([%dA-F]+)$")
  if not letter then
    reject("'%s' is not a set of ports, such as p015", text)
  end
  local set = 0
  for digit in digits:gmatch(".") do
    local port = letter .. digit
    if not self.bits[port] then
      if #self.ports == MAX_PORTS then
        reject("more than %d ports", MAX_PORTS)
      end
      self.bits[port] = 1 << #self.ports
      self.ports[#self.ports + 1] = port
    end
    set = set | self.bits[port]
  end
  return set
end

---@param text string as "2*p01+d0:8"
---@return cqa.Uop[]
function Model:uops(text)
  local uops = {}
  for term in (text == "none" and "" or text):gmatch("[^+]+") do
    local count, rest = term:match("^(%d+)%*(.*)$")
    local sets, hold = (rest or term):match("^([^:]*):?(.*)$")
    local ports = 0
    for set in (sets .. "/"):gmatch("(.-)/") do
      ports = ports | self:port_set(set)
    end
    uops[#uops + 1] = {
      ports = ports,
      count = number(count or "1", "a count of uops", 1, 999),
      hold = number(hold == "" and "1" or hold, "a port's busy time", 0.1, 2000),
      text = (term:gsub("%l[%dA-F]+", self.aliases)),
    }
  end
  if #uops > MAX_UOP_KINDS then
    reject("more than %d kinds of uop", MAX_UOP_KINDS)
  end
  return uops
end

---@param text string
---@return cqa.Cost
function Model:fields(text)
  local fields = {}
  for _, word in ipairs(words(text)) do
    local key, value = word:match("^([^=]*)=?(.*)$")
    if key == "uops" then
      fields.uops, fields.slots = self:uops(value), fields.slots or false
    elseif settings.fields[key] then
      fields[key] = number(value, key, 0, settings.fields[key])
    elseif settings.traits[key] and (value == "" or value == "no") then
      fields[key] = value == ""
    else
      reject("unknown field '%s'", word)
    end
  end
  return fields
end

---@param line string
function Model:rule(line)
  local mnemonics, operands, fields = line:match("^([^|]*[^|%s][^|]*)|([^|]*[^|%s][^|]*)|([^|]*)$")
  if not mnemonics then
    reject("a rule is MNEMONICS | OPERANDS | FIELDS")
  end
  self.parsed[fields] = self.parsed[fields] or self:fields(fields)
  local rule = { order = #self.source, mnemonics = {}, operands = words(operands), fields = self.parsed[fields] }
  for mnemonic in mnemonics:gmatch("%S+") do
    if mnemonic:find("[*?[]") then
      rule.mnemonics[#rule.mnemonics + 1] = mnemonic
    else
      local rules = self.named[mnemonic] or {}
      self.named[mnemonic], rules[#rules + 1] = rules, rule
    end
  end
  self.globbed[#self.globbed + 1] = rule.mnemonics[1] and rule
end

---@type table<string, fun(model: cqa.Model, values: string[])>
local statements = {}

function statements.format(_, values)
  if tonumber(values[1] or "") ~= FORMAT then
    reject("this bina reads format %d, not '%s': upgrade it", FORMAT, values[1] or "")
  end
end

function statements.name(model, values)
  model.name = values[1] or reject("a name is missing")
end

function statements.title(model, values)
  model.title = table.concat(values, " ")
end

function statements.alias(model, values)
  model:port_set(values[2] or "")
  model.aliases[values[1]], model.parsed = values[2], {}
end

function statements.scheduler(model, values)
  local ports = 0
  for i = 2, math.max(#values, 2) do
    ports = ports | model:port_set(values[i] or "")
  end
  -- A later line about the same ports replaces the earlier one.
  local kept = {}
  for _, scheduler in ipairs(model.schedulers) do
    kept[#kept + 1] = scheduler.ports & ports == 0 and scheduler or nil
  end
  if #kept == MAX_SCHEDULERS then
    reject("more than %d schedulers", MAX_SCHEDULERS)
  end
  local size, queue = values[1]:match("^([^+]*)%+?(.*)$")
  kept[#kept + 1] = {
    size = number(size, "a scheduler's size", 2, 1024),
    queue = number(queue == "" and "0" or queue, "a scheduler's queue", 0, 255),
    ports = ports,
  }
  model.schedulers = kept
end

statements["closed-by-512"] = function(model, values)
  model.settings["closed-by-512"] = model:port_set(values[1] or "")
end

statements["loop-buffer-unroll"] = function(model, values)
  model.unroll = {}
  for _, value in ipairs(values) do
    local most, factor = value:match("^(.*):(.*)$")
    for size = #model.unroll + 1, number(most, "a loop's size", 1, 64) do
      model.unroll[size] = number(factor, "an unroll factor", 1, 16) // 1
    end
  end
end

---@param line string
function Model:statement(line)
  if line:find("|", 1, true) then
    return self:rule(line)
  end
  local values = words(line)
  local key = table.remove(values, 1)
  local range = settings.ranges[key]
  if statements[key] then
    statements[key](self, values)
  elseif range then
    self.settings[key] = number(table.concat(values, " "), key, range.least, range.most)
  else
    reject("unknown setting '%s'", key)
  end
end

---Takes one more line, as if the file ended with it.
---@param line string
function Model:add(line)
  self.source[#self.source + 1], self.by_mnemonic = line, next(self.by_mnemonic) and {} or self.by_mnemonic
  self:statement(line)
end

---@param name string
---@return string
local function built_in(name)
  return ("%s/cpus/%s.cpu"):format(bina.home, name)
end

---@param path string
---@param depth integer
function Model:read(path, depth)
  local text, problem = bina.sys.read(path)
  text = bina.check(text, problem and "cannot read the processor model: " .. problem)
  local count, started = 0, depth > 0
  for raw in (text:gsub("^\239\187\191", ""):gsub("\r\n?", "\n") .. "\n"):gmatch("(.-)\n") do
    local line = raw:match("^[^#]*")
    local included = line:match("^%s*include%s+(.-)%s*$")
    count = count + 1
    if line:find("%S") and not (started or line:find("^%s*format%s")) then
      bina.fail("%s:%d: not a processor model: it must start with 'format %d'", path, count, FORMAT)
    elseif included and depth == MAX_DEPTH then
      bina.fail("%s:%d: the includes form a cycle", path, count)
    elseif included then
      local beside = included:find("^/") and included or path:match("^(.-)[^/]*$") .. included
      self:read(included:find("%.") and beside or built_in(included), depth + 1)
    elseif line:find("%S") then
      local ok, failure = pcall(self.add, self, line)
      started = true
      if not ok then
        bina.fail("%s:%d: %s", path, count, type(failure) == "table" and failure.reason or failure)
      end
    end
  end
end

---@param globs string[]
---@param text string
---@return boolean
local function matches(globs, text)
  for _, glob in ipairs(globs) do
    if glob == text or bina.sys.match(glob, text) then
      return true
    end
  end
  return false
end

---@param mnemonic string
---@return cqa.Rule[]
function Model:rules_for(mnemonic)
  local rules = self.by_mnemonic[mnemonic]
  if not rules then
    rules = { table.unpack(self.named[mnemonic] or {}) }
    for _, rule in ipairs(mnemonic:find("^@") and {} or self.globbed) do
      rules[#rules + 1] = matches(rule.mnemonics, mnemonic) and rule or nil
    end
    table.sort(rules, function(a, b)
      return a.order < b.order
    end)
    self.by_mnemonic[mnemonic] = rules
  end
  return rules
end

---The fields of every rule that matches a form, later rules over earlier ones.
---@param mnemonic string
---@param operands string as "y,y,m", or "-" for none
---@return cqa.Cost
function Model:cost(mnemonic, operands)
  local cost = {}
  for _, rule in ipairs(self:rules_for(mnemonic)) do
    for key, value in pairs(matches(rule.operands, operands) and rule.fields or {}) do
      cost[key] = value
    end
  end
  if cost.uops and cost.uops[1] and operands:find("^[xyz]") and not mnemonic:find("^@") then
    cost.latency = math.max(cost.latency or 1, self.settings["least-vector-latency"] or 0)
  end
  return cost
end

local model = { built_in = built_in }

---@param path string
---@return cqa.Model
function model.read(path)
  local self = setmetatable({ path = path, name = path:match("([^/]-)%.?[^./]*$"), title = "" }, Model)
  self.settings, self.ports, self.schedulers, self.unroll, self.source = {}, {}, {}, {}, {}
  self.bits, self.aliases, self.named, self.globbed, self.by_mnemonic, self.parsed = {}, {}, {}, {}, {}, {}
  self:statement("@free | - | latency=0 uops=none slots=0")
  self:read(path, 0)
  if not self.source[1] then
    bina.fail("%s is empty, and so not a processor model", path)
  end
  for _, range in ipairs(settings.list) do
    self.settings[range.name] = self.settings[range.name] or range.default
    if not self.settings[range.name] then
      bina.fail("%s: the model does not set '%s'; set it, or include a built-in model", path, range.name)
    end
  end
  for _, form in ipairs(settings.needed) do
    if not self:cost(form[1], form[2]).uops then
      bina.fail("%s: the model has no rule for '%s | %s'; add one, or include a built-in model", path, form[1], form[2])
    end
  end
  return self
end

return model
