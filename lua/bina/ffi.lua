-- Calls between Lua and C, by declarations as C spells them.

---@class bina.ffi
local ffi = bina.ffi

-- The codes are those of core/host/bind_ffi.c.
local CODES = { void = "v", bool = "?", _Bool = "?", float = "f", double = "d", size_t = "L", ssize_t = "l" }
CODES.intptr_t, CODES.uintptr_t, CODES.ptrdiff_t, CODES.off_t = "l", "L", "l", "l"
for code, name in pairs({ b = "int8_t", h = "int16_t", i = "int32_t", l = "int64_t" }) do
  CODES[name], CODES["u" .. name] = code, code:upper()
end
local QUALIFIERS = { const = true, volatile = true, restrict = true, extern = true }
local INTEGERS = { char = "b", short = "h", long = "l", int = "i", signed = "i", unsigned = "i" }

--- The code of a type, which a parameter's name may follow.
---@param declaration string
---@return string
local function code_of(declaration)
  local words, has = {}, {}
  for word in declaration:gmatch("[%w_]+") do
    if not QUALIFIERS[word] then
      words[#words + 1], has[word] = word, true
    end
  end
  if declaration:find("[*[]") then
    return words[1] == "char" and declaration:find("^[^*(]*%*[^*[]*$") and "z" or "p"
  elseif INTEGERS[words[1]] and not has.double then
    local code = has.char and "b" or has.short and "h" or has.long and "l" or "i"
    return has.unsigned and code:upper() or code
  elseif not CODES[words[1]] or has.long or has._Complex or has.complex then
    error(("cannot pass the type '%s': only numbers and pointers"):format(declaration:match("^%s*(.-)%s*$")), 4)
  end
  return CODES[words[1]]
end

---@param declaration string
---@param named boolean
---@return string codes
---@return integer? fixed how many parameters come before `...`
---@return string name
local function parse(declaration, named)
  local result, parameters = declaration:match("^(.-)(%b())[%s;]*$")
  local name = ""
  if result and named then
    result, name = result:match("^(.*[^%w_])([%a_][%w_]*)%s*$")
  end
  if not result then
    error(("'%s' is not a declaration such as '%s'"):format(declaration, named and "int abs(int)" or "int(int)"), 3)
  end
  local codes, fixed = { code_of(result) }, nil
  for parameter in parameters:sub(2, -2):gsub("%b()", "**"):gmatch("[^,]*[^,%s][^,]*") do
    if parameter:find("...", 1, true) then
      fixed = #codes - 1
    elseif code_of(parameter) ~= "v" then
      table.insert(codes, code_of(parameter))
    end
  end
  return table.concat(codes), fixed, name
end

---@class bina.Library
---@field path string?
local Library = {}
Library.__index = Library

--- A Lua function that calls the C function declared. For a variadic one, list the types passed after `...`.
---@param declaration string as in "double pow(double x, double y)"
---@return function
function Library:func(declaration)
  local codes, fixed, name = parse(declaration, true)
  return bina._host.bind_function(codes, fixed, self:address(name))
end

--- The address of a symbol.
---@param name string
---@return integer
function Library:address(name)
  return bina._host.find_symbol(self.path, name)
end

--- Loads a shared object as `dlopen` does. Without a path, gives what bina has loaded already, such as libc.
---@param path? string
---@return bina.Library
function ffi.load(path)
  bina._host.find_symbol(path)
  return setmetatable({ path = path }, Library)
end

--- A pointer through which C can call a Lua function, during a call from Lua to C and on that thread.
--- Keep the value for as long as C keeps the pointer.
---@param declaration string as in "int(const void *, const void *)"
---@param body function
---@return userdata
function ffi.callback(declaration, body)
  return bina._host.new_callback(parse(declaration, false), nil, body)
end
