-- How a compilation unit was built, and how to say a flag or a pragma to its compiler.

---@class cqa.Build
---@field compiler "gcc"|"clang"|"intel"|"unknown"
---@field version string?
---@field major integer of the version; 0 if it is not known
---@field language string
---@field fortran boolean
---@field flags string? with a space on each side; nil if the compiler did not record them
---@field level string? "0", "2", "fast" ...
---@field march string?
---@field summary string?
local Build = {}
Build.__index = Build

---@alias cqa.Spelling { gcc: string?, clang: string?, intel: string? } clang takes gcc's unless it has its own

local FAST_MATH = " -fassociative-math -freciprocal-math -fno-math-errno -fcx-limited-range -fno-trapping-math "

---@param producer string
---@return "gcc"|"clang"|"intel"|"unknown", string?
local function compiler_of(producer)
  if producer:find("Intel") then
    return "intel", producer:match("%d+%.%d+")
  elseif producer:find("clang") or producer:find("[Ff]lang") then
    return "clang", producer:match("version (%d+%.%d+)")
  end
  return producer:find("^GNU") and "gcc" or "unknown", producer:match(" (%d+%.%d+)%.%d")
end

---@param unit? bina.Unit
---@return cqa.Build
function Build.of(unit)
  local producer = unit and unit.producer or ""
  local self =
    { language = unit and unit.language or "unknown", fortran = unit and unit.language == "fortran" or false }
  self.compiler, self.version = compiler_of(producer)
  self.major = tonumber((self.version or ""):match("%d+")) or 0
  local flags = producer:match(" %-%a.*")
  if flags then
    flags = flags .. " "
    local level = flags:match(".* %-O(%w*) ") or (self.compiler == "intel" and "2" or "0")
    self.flags, self.level = flags, level == "" and "1" or level
    self.march = flags:match(".* %-march=(%S+)") or flags:match(" %-a?x([%uH]%S+)")
  end
  self.summary = Build.describe(setmetatable(self, Build))
  return self
end

---Whether a flag is known to be in force.
---@param flag string
---@return boolean
function Build:has(flag)
  local flags = self.flags or ""
  if flags:find(" " .. flag .. " ", 1, true) then
    return true
  end
  local fast = self.level == "fast" or flags:find(" -ffast-math ", 1, true) ~= nil
  return fast and (flag == "-ffast-math" or FAST_MATH:find(" " .. flag .. " ", 1, true) ~= nil)
    or flag == "-O3" and self.level == "fast"
    or flag == "-fopenmp-simd" and self:has("-fopenmp")
    or flag == "-qopenmp-simd" and (self:has("-qopenmp") or self:has("-fiopenmp"))
end

---The flags for this compiler that are not there yet; nil if none is left.
---@param spelling cqa.Spelling
---@return string?
function Build:missing(spelling)
  local given = spelling[self.compiler] or self.compiler ~= "intel" and spelling.gcc or ""
  local flags = {}
  for flag in given:gmatch("%S+") do
    flags[#flags + 1] = not self:has(flag) and flag or nil
  end
  return flags[1] and table.concat(flags, " ")
end

---A clause about flags, or nothing if they are all there.
---@param format string with one %s
---@param spelling cqa.Spelling
---@return string
function Build:clause(format, spelling)
  local flags = self:missing(spelling)
  return flags and format:format(flags) or ""
end

---Whether the compiler was asked to vectorize; nil if that is not known.
---@return boolean?
function Build:vectorizes()
  if self:has("-fno-tree-vectorize") or self:has("-fno-vectorize") or self:has("-no-vec") then
    return false
  elseif self.compiler ~= "gcc" then
    return self.level and self.level:find("^[23f]") ~= nil or (not self.level and self.compiler ~= "unknown" or nil)
  end
  return self.level
    and (self.level:find("^[3f]") ~= nil or self:has("-ftree-vectorize") or self:has("-ftree-loop-vectorize"))
end

---Whether the compiler vectorizes only where it need not check for overlap, as gcc does at -O2 from version 15 on.
---@return boolean
function Build:vectorizes_unchecked()
  return self.compiler == "gcc"
    and self.major >= 15
    and self.level == "2"
    and not self:vectorizes()
    and not self:has("-fno-tree-vectorize")
end

---Whether the user chose an instruction set, and so needs no advice to.
---@return boolean
function Build:chose_isa()
  return self.march ~= nil and self.march ~= "x86-64" or self.flags ~= nil and self.flags:find(" %-mavx") ~= nil
end

---An OpenMP simd directive, and the flag that it needs.
---@param clauses? string
---@param loop? string which one, if not the finding's own
---@return string
function Build:simd(clauses, loop)
  local directive = (self.fortran and "!$omp simd" or "#pragma omp simd") .. (clauses and " " .. clauses or "")
  local flag = self:clause(" (with %s)", { gcc = "-fopenmp-simd", intel = "-qopenmp-simd" })
  return ("put `%s` before %s%s"):format(directive, loop or "the loop", flag)
end

---"gcc 12.2 -O3, SSE2 only"
---@return string?
function Build:describe()
  if self.compiler == "unknown" then
    return nil
  end
  local name = self.compiler == "gcc" and self.fortran and "gfortran" or self.compiler
  local isa = self:chose_isa() and (self.march and " -march=" .. self.march or "") or self.flags and ", SSE2 only" or ""
  return ("%s %s%s%s"):format(name, self.version or "", self.level and " -O" .. self.level or "", isa)
end

return Build
