-- Hints about arithmetic that need not be done, or can be done more cheaply.
local Site = require("cqa.site")

local LAST_BIT = "the last bit may change"
local RECIPROCAL = { gcc = "-freciprocal-math", intel = "-no-prec-div" }

---@param site cqa.Site
---@param test fun(insn: bina.Instruction): any
---@return bina.Instruction[]
local function divides(site, test)
  return Site.those(site.counts.divides > 0 and site.instructions or {}, function(insn)
    return insn.class == "div" and test(insn)
  end)
end

---@param insn bina.Instruction
---@return string the multiply that would take a division's place
local function multiply_for(insn)
  local register = ({ [32] = "y", [64] = "z" })[insn.width] or "x"
  return insn.float and ("vmulpd R,R,R"):gsub("R", register) or "mul r64"
end

---@param insn bina.Instruction
---@return string
local function source_line(insn)
  return insn.file and (bina.source.lines(insn.file) or {})[insn.line] or ""
end

---@param site cqa.Site
---@param insn bina.Instruction
---@return string? the divisor's name in the source
local function divisor_name(site, insn)
  local line = source_line(insn)
  local _, slashes = line:gsub("//.*", ""):gsub("/", "")
  local written = slashes == 1 and line:match("/=?%s*([%a_][%w_]*)%s*[^%w_%s%[(.-]")
  return written or site.name_in(insn, assert(insn.divisor).register)
end

---The double constants on the source lines of some instructions, as floats.
---@param instructions bina.Instruction[]
---@return string?
local function float_literals(instructions)
  local literals, seen = {}, {}
  for _, insn in ipairs(instructions) do
    local line = source_line(insn)
    for number in (" " .. line):gmatch("%f[%w_.](%d*%.%d*[%w+-]*)") do
      number = number:match("^[%d.]+[eE][+-]?%d+%a?") or number:match("^[%d.]+%a?")
      if number:find("%d") and not number:find("%a$") and not seen[number] then
        literals[#literals + 1], seen[number] = "`" .. number .. "f`", true
      end
    end
  end
  return literals[1] and table.concat(literals, ", ")
end

---@param site cqa.Site
---@return table<integer, string> the edit that does the loop's double arithmetic on floats
local function in_single_precision(site)
  local change, seen = {}, {}
  for _, insn in ipairs(site.instructions) do
    local class, name = insn.class, insn.mnemonic
    if class == "convert" and not name:find("si") or class == "shuffle" then
      change[insn.address] = "free"
    elseif name:find("pd$") and class ~= "move" then
      seen[name] = not seen[name]
      change[insn.address] = not seen[name] and "drop" or nil
    end
  end
  return change
end

local COSTLY = { add = true, mul = true, fma = true, div = true, sqrt = true, convert = true, minmax = true }

---@type cqa.Hint[]
return {
  {
    id = "invariant-divide",
    level = "gain",
    title = "it divides by a value that does not change",
    explain = "A division takes 4 to 30 times as long as a multiplication. The compiler may not multiply by the "
      .. "reciprocal on its own, since the result can differ in its last bit.",
    example = {
      before = [[
void f(int n, double *restrict y, const double *restrict x, double dx) {
    for (int i = 0; i < n; i++) y[i] = x[i] / dx;
}]],
      after = [[
void f(int n, double *restrict y, const double *restrict x, double dx) {
    double inverse = 1 / dx;
    for (int i = 0; i < n; i++) y[i] = x[i] * inverse;
}]],
    },
    check = function(site)
      local found = not site.calling
        and divides(site, function(insn)
          local operands = insn.operands
          local same_quotient = insn.float and site.loop:invariant(operands[insn.mnemonic:find("^v") and 2 or 1])
          return not insn.x87 and site.loop:invariant(assert(insn.divisor)) and not same_quotient
        end)
      if not (found and found[1]) or site.short or site.shape.counted_branches[1] and not site:always(found[1]) then
        return nil
      end
      local first, name = found[1], divisor_name(site, found[1])
      local flag = site.build:clause(", or build with %s", RECIPROCAL)
      return {
        why = ("%s at %s has the same divisor in every iteration"):format(first.mnemonic, Site.places(found)),
        fix = first.float
            and ("compute `1 / %s` before the loop, and multiply by that%s"):format(name or "divisor", flag)
          or "make the divisor a constant or a power of two, or divide by a precomputed multiplier as libdivide does",
        results = first.float and LAST_BIT or nil,
        cycles = site:cycles_with(found, multiply_for),
        level = not first.float and "potential" or nil,
        data = name,
      }
    end,
  },
  {
    id = "repeated-divide",
    level = "gain",
    title = "it divides several times by one value",
    explain = "One division and a few multiplications take less of the divider than several divisions.",
    example = {
      before = [[
void f(int n, double *restrict x, double *restrict y, double *restrict z, const double *restrict r) {
    for (int i = 0; i < n; i++) x[i] = 1 + x[i] / r[i], y[i] = 1 + y[i] / r[i], z[i] = 1 + z[i] / r[i];
}]],
      after = [[
void f(int n, double *restrict x, double *restrict y, double *restrict z, const double *restrict r) {
    for (int i = 0; i < n; i++) {
        double k = 1 / r[i];
        x[i] = 1 + x[i] * k, y[i] = 1 + y[i] * k, z[i] = 1 + z[i] * k;
    }
}]],
    },
    check = function(site)
      if site.counts.divides <= 1 or site.calling then
        return nil
      end
      local first_by, is_repeat = {}, {}
      for link in site.loop:dependences() do
        local divisor = link.to.class == "div" and link.to.float and link.to.divisor
        if divisor and link.register and divisor.register == link.register and link.distance == 0 then
          local first = first_by[link.from]
          is_repeat[link.to] = is_repeat[link.to] or first and first ~= link.to and first.block == link.to.block
          first_by[link.from] = first or link.to
        end
      end
      local repeats = divides(site, function(insn)
        return is_repeat[insn]
      end)
      return repeats[1]
        and not site.loop:invariant(assert(repeats[1].divisor))
        and {
          why = ("the division at %s has the divisor of an earlier one"):format(Site.places(repeats)),
          fix = "compute the reciprocal once, and multiply by it"
            .. site.build:clause(", or build with %s", RECIPROCAL),
          results = LAST_BIT,
          cycles = site:cycles_with(repeats, multiply_for),
        }
    end,
  },
  {
    id = "divider-bound",
    level = "hint",
    title = "the divider is the bottleneck",
    explain = "Divisions and square roots share one unit that is not fully pipelined. Two quotients can share one "
      .. "division, and floats take about half the time of doubles.",
    example = {
      before = [[
void f(int n, double *restrict y, const double *restrict a, const double *restrict b) {
    for (int i = 0; i < n; i++) y[i] = 1 / a[i] + 1 / b[i];
}]],
      after = [[
void f(int n, double *restrict y, const double *restrict a, const double *restrict b) {
    for (int i = 0; i < n; i++) y[i] = (a[i] + b[i]) / (a[i] * b[i]);
}]],
    },
    check = function(site)
      local lanes = math.max(site.counts.width, site.counts.element) / math.max(site.counts.element, 1)
      local each = (site.counts.divides + site.counts.roots) * lanes / site.estimate.traffic.elements
      return site.estimate.bound == "divider"
        and each > 1.5
        and {
          why = ("%.0f divisions and square roots for each element keep it busy"):format(each),
          fix = "bring quotients over a common denominator, compare squares in place of roots, or use single precision",
          results = "rounding and overflow change",
          cycles = math.max(site.estimate:next_bottleneck(), site.cycles / each),
        }
    end,
  },
  {
    id = "invariant-code",
    level = "gain",
    title = "it repeats work whose result does not change",
    explain = "The compiler leaves a computation in the loop if a store there might change its inputs, or if it is "
      .. "done under a condition.",
    example = {
      before = [[
void f(int n, double *y, const double *k, const int *at) {
    for (int i = 0; i < n; i++) y[at[i] & 255] = i * (k[0] * k[1] / k[2]);
}]],
      after = [[
void f(int n, double *y, const double *k, const int *at) {
    double factor = k[0] * k[1] / k[2];
    for (int i = 0; i < n; i++) y[at[i] & 255] = i * factor;
}]],
    },
    check = function(site)
      if site.calling or site.counts.flop == 0 or site.vector or site.cause == "alias" or site.short then
        return nil
      end
      local reloaded, work, arithmetic = {}, {}, 0
      for _, insn in ipairs(site.reloads) do
        reloaded[insn] = true
      end
      for insn in site.loop:invariants() do
        local computes = COSTLY[insn.class] and insn.float
        work[#work + 1], arithmetic = (computes or reloaded[insn]) and insn or nil, arithmetic + (computes and 1 or 0)
      end
      local kinds = {}
      for _, kind in ipairs({ { arithmetic, "operation" }, { #work - arithmetic, "load" } }) do
        kinds[#kinds + 1] = kind[1] > 0 and bina.text.plural(kind[1], kind[2]) or nil
      end
      -- Under a test of the counter, they may run only once.
      return work[1]
        and not site.shape.counted_branches[1]
        and {
          why = ("every iteration repeats %s whose inputs only a store could change (%s)"):format(
            table.concat(kinds, " and "),
            Site.places(work)
          ),
          fix = "compute those values into local variables before the loop",
          cycles = site:cycles_with(work, "drop"),
          level = arithmetic == 0 and "potential" or nil,
        }
    end,
  },
  {
    id = "conversions",
    level = "gain",
    title = "floats are converted to double and back",
    explain = "A constant such as 0.5 is a double in C, and makes the whole expression double. In Fortran the same "
      .. "happens with 0.5d0, or a double precision variable, among reals.",
    example = {
      before = [[
void f(int n, float *restrict v, const float *restrict e) {
    for (int i = 0; i < n; i++) v[i] = 0.99 * v[i] + 0.01 * e[i];
}]],
      after = [[
void f(int n, float *restrict v, const float *restrict e) {
    for (int i = 0; i < n; i++) v[i] = 0.99f * v[i] + 0.01f * e[i];
}]],
      fill = "float",
    },
    check = function(site)
      if site.counts.conversions <= 1 or site.calling or site.counts.flop == 0 then
        return nil
      end
      local up, down = {}, {}
      for _, insn in ipairs(site.instructions) do
        up[#up + 1] = insn.mnemonic:find("cvt[ps]s2[ps]d$") and insn or nil
        down[#down + 1] = insn.mnemonic:find("cvt[ps]d2[ps]s$") and insn or nil
      end
      if not (up[1] and down[1]) then
        return nil
      end
      local literals = not site.build.fortran
        and float_literals(table.move(up, 1, #up, #down + 1, { table.unpack(down) }))
      return {
        why = ("%d of its %d instructions convert (%s)"):format(#up + #down, #site.instructions, Site.places(up)),
        fix = literals and "write " .. literals
          or site.build.fortran and "give the constants and variables of the expression one kind"
          or "keep the expression in float: an f after each constant, float variables, and sqrtf for sqrt",
        results = "it then rounds as float does",
        cycles = site.estimate:what_if({ change = in_single_precision(site) }),
      }
    end,
  },
}
