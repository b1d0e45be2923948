-- Hints about the functions that a loop calls.
local Site = require("cqa.site")

local MATH = " exp exp2 exp10 expm1 log log2 log10 log1p pow sin cos sincos tan asin acos atan atan2 sinh cosh tanh "
  .. "asinh acosh atanh cbrt erf erfc hypot "
local ONE_INSTRUCTION = " floor ceil trunc rint nearbyint fmin fmax fma "
local POW_CYCLES = 40

---@param call bina.Call
---@param names string
---@return string? the function's name for doubles
local function one_of(call, names)
  local name = (call.name or ""):gsub("^__(.*)_finite$", "%1")
  for _, plain in ipairs({ name, (name:gsub("f$", "")) }) do
    if plain ~= "" and names:find(" " .. plain .. " ", 1, true) then
      return plain
    end
  end
end

---@param site cqa.Site
---@param test fun(call: bina.Call): any
---@return bina.Call?
local function call_that(site, test)
  return Site.those(site.calls, test)[1]
end

---The instructions that run before one, nearest first, along its dominators.
---@param insn bina.Instruction
---@return bina.Instruction[]
local function before(insn)
  local found, block = {}, insn.block --[[@as bina.Block?]]
  while block and #found < 200 do
    local start = #found + 1
    for each in block:instructions() do
      if block ~= insn.block or each.address < insn.address then
        table.insert(found, start, each)
      end
    end
    block = block.idom
  end
  return found
end

---@param operand bina.Operand
---@return string? a key for the register or the stack slot
local function place_of(operand)
  return operand.register
    or operand.base and not operand.index and ("%s%+d"):format(operand.base, operand.displacement or 0)
    or nil
end

---The constant in a call's second floating-point argument, followed back through copies.
---@param call bina.Call
---@return number?
local function exponent_of(call)
  local wanted = "zmm1"
  for _, insn in ipairs(before(call.instruction)) do
    local operands = insn.operands
    if operands[2] and operands[1].written and place_of(operands[1]) == wanted then
      local source = operands[#operands].kind == "immediate" and operands[#operands - 1] or operands[#operands]
      local bytes = source.address and insn.binary:bytes(source.address, 8)
      if insn.class ~= "move" and insn.class ~= "shuffle" then
        return nil
      elseif bytes then
        return (string.unpack(call.name:find("f$") and "<f" or "<d", bytes))
      end
      wanted = place_of(source) or ""
    end
  end
end

---@param site cqa.Site
---@return cqa.Advice?
local function small_power(site)
  local call = call_that(site, function(each)
    return (each.name or ""):find("^_ZGV%w+_powf?$") or one_of(each, " pow ")
  end)
  local power = call and exponent_of(call)
  if not (call and power and power % 1 == 0 and math.abs(power) >= 2 and math.abs(power) <= 16) then
    return nil
  end
  local product = ("x * "):rep(math.min(math.abs(power), 4) --[[@as integer]]):sub(1, -4)
    .. (math.abs(power) > 4 and " ..." or "")
  return {
    why = ("it calls %s with the constant exponent %g (%s)"):format(
      call.name,
      power,
      bina.hex(call.instruction.address)
    ),
    fix = site.build.fortran and ("write the exponent as an integer: `x**%d`"):format(power)
      or ("multiply in place of the call: `%s`"):format(power < 0 and "1 / (" .. product .. ")" or product),
    results = "last bits may change",
    gain = (site.cycles + POW_CYCLES) / (site.cycles + math.log(math.abs(power), 2)),
    gain_text = ("a call of pow takes %d cycles or more, and the products %.0f"):format(
      POW_CYCLES,
      math.ceil(math.log(math.abs(power), 2))
    ),
  }
end

---Whether the loop would be plain vector code, but for its calls.
---@param site cqa.Site
---@return boolean
local function is_regular(site)
  return site.shape.countable
    and not site.short
    and site.arrays[1] ~= nil
    and #Site.those(site.arrays, Site.is_dense) == #site.arrays
end

---@param site cqa.Site
---@param call bina.Call
---@param name string
---@return cqa.Advice
local function vector_routine(site, call, name)
  local lanes = math.max(site.width, 16) // (call.name == name and 8 or 4)
  -- A vector routine also skips the scalar one's wrapper, which tests for errors.
  local gain = lanes + 1
  local flags = site.build:missing({
    gcc = "-O3 -ffast-math",
    clang = "-O3 -fveclib=libmvec -fno-math-errno",
    intel = "-O3 -fp-model=fast",
  })
  return {
    why = ("it calls %s for one element at a time (%s)"):format(call.name, bina.hex(call.instruction.address)),
    fix = flags and ("build with %s, and the compiler calls the vector %s of its math library"):format(flags, name)
      or ("%s, so that the compiler calls the vector %s"):format(site.build:simd(), name),
    results = "last bits may change, and errno is not set",
    gain = gain,
    gain_text = ("about %.1fx: one call serves %d elements (not modelled)"):format(gain, lanes),
  }
end

---@param site cqa.Site
---@param names string
---@return cqa.Advice? the gain of dropping a guard that compilers put around an inlined function
local function guard(site, names)
  local call = site.loop.block_count > 1
    and not site.calling
    and call_that(site, function(each)
      return one_of(each, names)
    end)
  if not call then
    return nil
  end
  local counts, at, checks = site.counts, bina.hex(call.instruction.address), {}
  for _, each in ipairs(site.calls) do
    local branch = (each.instruction.block.idom or each.instruction.block).last
    local comparisons = Site.those(before(branch), function(insn)
      return insn.class == "compare" and insn.float and insn.block == branch.block
    end)
    table.move({ branch, comparisons[1] }, 1, 2, #checks + 1, checks)
  end
  local plain = counts.branches < #site.calls * (names:find("mul") and 2 or 1) + 1.5
    and counts.irregular < 0.1
    and site.estimate.bound ~= "recurrence"
    and not site:recurs()
  local alone = plain and not site.short and counts.bytes_stored > 0 and site.estimate.traffic.far_lines == 0
  return {
    why = ("each result is tested, and a bad one goes to %s (%s)"):format(call.name, at)
      .. (alone and ", which keeps the loop scalar" or ""),
    cycles = site:cycles_with(checks, "drop", { widen = alone and site.width or nil }),
    fix = "",
  }
end

---@type cqa.Hint[]
return {
  {
    id = "libm-call",
    level = "potential",
    title = "it calls the math library",
    explain = "A call of exp, log or sin takes 15 to 50 cycles for one element. The vector versions in glibc's "
      .. "libmvec or Intel's SVML take about as long for a whole register. pow with a small whole exponent is a few "
      .. "products.",
    example = {
      before = [[
#include <math.h>
void f(int n, double *restrict y, const double *restrict x) {
    for (int i = 0; i < n; i++) y[i] = exp(-x[i]);
}]],
      fixed_flags = "-O3 -march=x86-64-v3 -ffast-math",
    },
    check = function(site)
      if not site.calling then
        return nil
      end
      local power = small_power(site)
      if power then
        return power
      end
      local math_calls = Site.those(site.calls, function(call)
        return one_of(call, MATH) or one_of(call, " sqrt ")
      end)
      local call = Site.those(math_calls, function(each)
        return one_of(each, MATH)
      end)[1]
      -- A loop that ends on its data cannot know its arguments beforehand.
      if not call or #math_calls < #site.calls or not site.shape.countable then
        return nil
      end
      local advice = vector_routine(site, call, assert(one_of(call, MATH)))
      if not is_regular(site) or site.estimate.path_count > 2 ^ #site.calls or site:recurs() then
        advice.fix = "compute the arguments in one loop and the calls in a simple one; then " .. advice.fix
        advice.gain, advice.gain_text = nil, nil
      end
      return advice
    end,
  },
  {
    id = "rounding-call",
    level = "potential",
    title = "it calls a function that one instruction can do",
    explain = "floor, ceil and rint are single instructions from SSE4.1 on, and fmin and fmax when NaNs need no care.",
    example = {
      before = [[
#include <math.h>
void f(int n, double *restrict y, const double *restrict x) {
    for (int i = 0; i < n; i++) y[i] = nearbyint(10 * x[i]);
}]],
      fixed_flags = "-O3 -march=x86-64-v3",
    },
    check = function(site)
      local call = site.calling
        and call_that(site, function(each)
          return one_of(each, ONE_INSTRUCTION)
        end)
      local compares = call and assert(call.name):find("fm[ai][nx]")
      local flags = compares and site.build:missing({ gcc = "-ffinite-math-only -fno-signed-zeros" })
        or call
          and not compares
          and not site.build:chose_isa()
          and site.build:missing({ gcc = "-march=native", intel = "-xHost" })
      return call
        and flags
        and {
          why = ("it calls %s (%s)"):format(call.name, bina.hex(call.instruction.address)),
          fix = (compares and "write `a < b ? a : b`, or build with " or "build with ") .. flags,
          results = compares and "a NaN is treated differently" or nil,
        }
    end,
  },
  {
    id = "errno-sqrt",
    level = "gain",
    title = "each square root is checked, to set errno",
    explain = "C says that sqrt of a negative number sets errno, so the compiler tests each argument and keeps a call "
      .. "for that case. Few programs read errno there.",
    example = {
      before = [[
#include <math.h>
void f(int n, float *restrict y, const float *restrict x) {
    for (int i = 0; i < n; i++) y[i] = sqrtf(x[i]);
}]],
      fixed_flags = "-O3 -fno-math-errno",
      fill = "float",
    },
    check = function(site)
      local advice = site.counts.roots > 0 and guard(site, " sqrt ")
      local flags = advice and site.build:missing({ gcc = "-O3 -fno-math-errno", intel = "-fno-math-errno" })
      if advice and flags then
        advice.fix = "build with " .. flags .. "; the results are the same"
        return advice
      end
    end,
  },
  {
    id = "complex-checks",
    level = "potential",
    title = "each complex product is checked for NaN",
    explain = "C recovers infinities from a complex product that gives NaN, by a test and a call after each one.",
    example = {
      before = [[
void f(int n, float _Complex *restrict y, const float _Complex *restrict a, const float _Complex *restrict b) {
    for (int i = 0; i < n; i++) y[i] = a[i] * b[i];
}]],
      fixed_flags = "-O3 -ffast-math",
      fill = "float",
    },
    check = function(site)
      local advice = site.counts.multiplies >= 1 and guard(site, " __muldc3 __mulsc3 ")
      local flags = advice
        and site.build:missing({ gcc = "-fcx-limited-range", clang = site.build.major < 18 and "-ffast-math" or nil })
      if advice and flags then
        advice.fix, advice.results = "build with " .. flags, "a product with an infinity may give NaN"
        return advice
      end
    end,
  },
  {
    id = "call-in-loop",
    level = "hint",
    title = "a call keeps the loop scalar",
    explain = "The compiler can vectorize a loop only if it sees into every function that the loop calls.",
    example = {
      before = [[
__attribute__((noinline, noipa)) double damp(double x) { return 0.5 * x + 1; }
void f(int n, double *restrict y, const double *restrict x) {
    for (int i = 0; i < n; i++) y[i] = damp(x[i]);
}]],
      after = [[
static inline double damp(double x) { return 0.5 * x + 1; }
void f(int n, double *restrict y, const double *restrict x) {
    for (int i = 0; i < n; i++) y[i] = damp(x[i]);
}]],
    },
    check = function(site)
      local call = site.counts.calls >= 1
        and site.counts.vectorizable > 0
        and call_that(site, function(each)
          local callee = each.callee
          return callee and callee.loop_count == 0 and callee.instruction_count <= 60 and not callee:calls()()
        end)
      return call
        and is_regular(site)
        and {
          why = ("it calls %s, which has only %d instructions"):format(
            bina.demangle(call.name or ""),
            assert(call.callee).instruction_count
          ),
          fix = (
            site.build.fortran and "put the function in the caller's module"
            or "define the function `static inline` where the loop sees it"
          ) .. site.build:clause(", or build with %s", { gcc = "-flto", intel = "-ipo" }),
        }
    end,
  },
}
