-- What -f and -l select.
local match, demangle = bina.sys.match, bina.demangle

-- The words that demangling adds. Any other word of a pattern must be in the symbol as it stands.
local ADDED_WORDS = "std allocator basic_string basic_istream basic_ostream basic_iostream char_traits operator new "
  .. "delete anonymous namespace lambda unnamed type const volatile unsigned signed short long int bool void float "
  .. "double wchar_t decltype nullptr auto clone true false non virtual covariant return thunk to closure impl as "
  .. "str usize isize u8 u16 u32 u64 i8 i16 i32 i64 f32 f64 mut dyn abi _Complex __int128 __float128"

---@class bina.Selector
---@field text string
---@field option string
---@field tried boolean?
---@field matched boolean?
---@field test function of a function: for -f whether it matches, for -l the list of its loops that do
---@field candidates selection.Candidates?

--- Narrows a huge binary quickly to the functions that could match.
---@alias selection.Candidates fun(binary: bina.Binary): bina.Function[]

--- A test for a function by its symbol, an alias, its source name with or without scope and parameters, or an address.
---@param glob string
---@return fun(fn: bina.Function): boolean
---@return selection.Candidates
local function function_test(glob)
  local address, needle, aliased = glob:find("^0[xX]%x+$") and tonumber(glob), "", {}
  for word in glob:gsub("%b[]", " "):gmatch("%f[%w_][%a_][%w_]*") do
    needle = #word > #needle and not ADDED_WORDS:find(word, 1, true) and word or needle
  end
  local function candidates(binary)
    local functions = address and {} or bina._host.functions_containing(binary, needle)
    functions[#functions + 1] = binary:func(address or glob)
    return functions
  end
  local function test(fn)
    local binary, name = fn.binary, fn.name
    if aliased[binary] == nil then
      aliased[binary] = binary:func(address or glob) or false
    end
    if fn == aliased[binary] or not name:find(needle, 1, true) then
      return fn == aliased[binary]
    end
    local spelt = demangle(name, glob:find("(", 1, true) ~= nil)
    -- Where the compiler left only clones, such as smooth.constprop.0, they answer to the name.
    local is_clone = not aliased[binary] and match(glob .. ".[a-z_]*", spelt)
    return is_clone or match(glob, name) or glob == spelt or match(glob, spelt) or match("*::" .. glob, spelt)
  end
  return test, candidates
end

---@param address integer
---@return fun(fn: bina.Function): bina.Loop[]
---@return selection.Candidates
local function address_test(address)
  local function test(fn)
    return { fn.binary:func(address) == fn and (fn.binary:block_at(address) or {}).loop or nil }
  end
  return test, select(2, function_test(bina.hex(address)))
end

--- The loops whose statement is on a line; failing that, the innermost ones that have code from it.
---@param file string
---@param line integer
---@return fun(fn: bina.Function): bina.Loop[]
local function line_test(file, line)
  local real = bina.sys.realpath(file)
  local function is_there(place)
    return place.line == line
      and (place.file == real or ("/" .. place.file):sub(-#file - 1) == "/" .. file or place.file == file)
  end
  return function(fn)
    local stated, holding, seen = {}, {}, {}
    for loop in fn:loops() do
      stated[#stated + 1] = is_there(loop) and loop or nil
    end
    for insn in #stated == 0 and fn.loop_count > 0 and fn.file and fn:instructions() or bina.each({}) do
      local loop = insn.loop
      if loop and not seen[loop] and is_there(insn) then
        seen[loop], holding[#holding + 1] = true, loop
      end
    end
    for _, loop in ipairs(holding) do
      seen[loop.parent or fn] = nil
    end
    for _, loop in ipairs(holding) do
      stated[#stated + 1] = seen[loop] and loop or nil
    end
    return stated
  end
end

--- An id, with its function in any form that -f takes, and with or without its library.
---@param owner string
---@param number string
---@return fun(fn: bina.Function): bina.Loop[]
---@return selection.Candidates
local function id_test(owner, number)
  local library, rest = owner:match("^([^:]+:)([^:].*)$")
  local is_owner, candidates = function_test((rest or owner):match("@(0x%x+)$") or rest or owner)
  local function test(fn)
    for loop in is_owner(fn) and fn:loops() or bina.each({}) do
      if loop.id:match("%d+$") == number and (not library or loop.id:sub(1, #library) == library) then
        return { loop }
      end
    end
    return {}
  end
  return test, candidates
end

---@param text string
---@return fun(fn: bina.Function): bina.Loop[]
---@return selection.Candidates?
local function loop_test(text)
  local file, line = text:match("^(.+):(%d+)$")
  local owner, number = text:match("^(.+)%.(%d+)$")
  if file then
    return line_test(file, tonumber(line) --[[@as integer]])
  elseif owner then
    return id_test(owner, number)
  elseif not text:find("^0[xX]%x+$") then
    bina.misuse("-l %s: name a loop by its id (smooth.2), its line (pic.c:79) or an address (0x26b8)", text)
  end
  return address_test(tonumber(text) --[[@as integer]])
end

---@class bina.Selection
---@field by_function bina.Selector[]
---@field by_loop bina.Selector[]
---@field only table<bina.Function, true>? a calling module's further choice
---@field lenient boolean? no match is no error, as when a module asks another about each library
---@field found table<bina.Function, table<bina.Loop, true>|false>
local Selection = {}
Selection.__index = Selection

---@param options bina.Options
---@return bina.Selection
function Selection.new(options)
  local self = setmetatable({ by_function = {}, by_loop = {}, found = {} }, Selection)
  for i, text in ipairs(options["function"] or {}) do
    local test, candidates = function_test(text)
    self.by_function[i] = { option = "-f", text = text, test = test, candidates = candidates }
  end
  for i, text in ipairs(options.loop or {}) do
    local test, candidates = loop_test(text)
    self.by_loop[i] = { option = "-l", text = text, test = test, candidates = candidates }
  end
  return self
end

--- Whether -f or -l was given.
---@return boolean
function Selection:narrows()
  return #self.by_function + #self.by_loop > 0 or self.only ~= nil
end

--- The functions that are worth testing, in address order.
---@param binary bina.Binary
---@return fun(): bina.Function?
function Selection:candidates(binary)
  local selectors, by_address, functions = self.by_function[1] and self.by_function or self.by_loop, {}, {}
  for _, selector in ipairs(selectors) do
    if not selector.candidates then
      return binary:functions()
    end
    selector.tried = true
    for _, fn in ipairs(selector.candidates(binary)) do
      by_address[fn.address] = fn
    end
  end
  for i, address in ipairs(bina.keys(by_address)) do
    functions[i] = by_address[address]
  end
  return selectors[1] and bina.each(functions) or binary:functions()
end

--- The set of the loops that -l names in a function, or false.
---@param fn bina.Function
---@return table<bina.Loop, true>|false
function Selection:loops_in(fn)
  if self.found[fn] == nil then
    local loops = {}
    for _, selector in ipairs(self.by_loop) do
      selector.tried = true
      for _, loop in ipairs(selector.test(fn)) do
        loops[loop], selector.matched = true, true
      end
    end
    self.found[fn] = next(loops) ~= nil and loops
  end
  return self.found[fn]
end

---@param fn bina.Function
---@return boolean
function Selection:has_function(fn)
  if self.only and not self.only[fn] then
    return false
  end
  local named = #self.by_function == 0
  for _, selector in ipairs(self.by_function) do
    selector.tried = true
    if selector.test(fn) then
      named, selector.matched = true, true
    end
  end
  return named and (#self.by_loop == 0 or self:loops_in(fn) ~= false)
end

--- Whether -l names the loop or one around it.
---@param loop bina.Loop?
---@return boolean
function Selection:covers(loop)
  local named = loop and self:loops_in(loop.func)
  while named and loop and not named[loop] do
    loop = loop.parent
  end
  return named and loop ~= nil or false
end

--- Fails if a selector matched nothing, since a slip would otherwise look like a clean result.
function Selection:check()
  for _, selectors in ipairs({ self.by_function, self.by_loop }) do
    for _, selector in ipairs(selectors) do
      local noun = selector.option == "-f" and "function" or "loop"
      if selector.tried and not selector.matched and not self.lenient then
        bina.fail("%s %s matches no %s; `bina -m %ss` lists them", selector.option, selector.text, noun, noun)
      end
    end
  end
end

return Selection
