-- Hints about how the program was built.
local Site = require("cqa.site")
local standing = require("cqa.standing")

local MARCH = { gcc = "-march=native", intel = "-xHost" }
local FUSED = "fused multiply-adds round once, so last bits may change"
local POLYNOMIAL = [[
void f(int n, double *restrict y, const double *restrict x) {
    for (int i = 0; i < n; i++)
        y[i] = 1 + x[i] * (.5 + x[i] * (.25 + x[i] * (.12 + x[i] * .06)));
}]]

---Whether the loop is limited to SSE, on a processor that has more, by nobody's choice.
---@param site cqa.Site
---@return boolean
local function is_baseline(site)
  return site.counts.legacy_simd > 0
    and site.counts.wide_simd == 0
    and site.settings["vector-bits"] > 128
    and not site.calling
    and not site.build:chose_isa()
    and not standing.dispatches(site)
end

---Loops that mostly move data wait for memory on real inputs, however wide they are.
---@param counts cqa.Counts
---@return boolean
local function computes(counts)
  local reads = counts.loads > counts.stack_loads and counts.bytes_loaded >= counts.bytes_stored / 2
  return reads
    and counts.packed > 2
    and counts.packed_float + counts.packed_integer + counts.fmas >= counts.loads + counts.stores
end

---@param build cqa.Build
---@return string
local function march_advice(build)
  return ("build with %s on the machine that will run it, or with -march=x86-64-v3"):format(build:missing(MARCH))
end

---Whether a vector holds a pair that belongs together, such as a complex number, and the next pair lies elsewhere.
---@param site cqa.Site
---@return boolean
local function packs_pairs(site)
  return Site.those(site.arrays, function(stream)
    return stream.stride ~= "indirect" and stream.span <= 16 and not Site.is_dense(stream)
  end)[1] ~= nil
end

---The edit that fuses each multiply with the one add that takes its result.
---@param site cqa.Site
---@return table<integer, string> change, integer pairs
local function fusions(site)
  local users, change, count = {}, {}, 0
  for link in site.loop:dependences() do
    if link.from.class == "mul" and link.from.float and link.distance == 0 then
      users[link.from] = users[link.from] == nil and link.to
    end
  end
  for _, product in ipairs(site.instructions) do
    local sum = users[product]
    if sum and sum.class == "add" and not change[sum.address] then
      change[product.address], change[sum.address], count = "free", "vfmadd231pd x,x,x", count + 1
    end
  end
  return change, count
end

---@type cqa.Hint[]
return {
  {
    id = "unoptimized",
    level = "gain",
    title = "the file is built without optimization",
    explain = "At -O0 every variable lives in memory. Nothing else is worth tuning until that is mended.",
    once = true,
    everywhere = true,
    example = { before = POLYNOMIAL, flags = "-O0", fixed_flags = "-O2" },
    check = function(site)
      if not site.unoptimized or site.calling then
        return nil
      end
      local frame = Site.those(site.instructions, function(insn)
        local operand = (insn.loads or insn.stores) and Site.memory_operand(insn)
        return operand and (operand.base == "rbp" or operand.base == "rsp") and not operand.index
      end)
      local flags = site.build.level and "its flags have no -O, or -O0; " or ""
      return {
        why = ("%s%d of this loop's %d instructions use the stack frame"):format(flags, #frame, #site.instructions),
        fix = "build with -O2 or -O3",
        cycles = math.min(site:cycles_with(frame, "unload", { aligned = true }), site.cycles / 2),
      }
    end,
  },
  {
    id = "no-march",
    level = "potential",
    title = "the file is built for the oldest x86-64",
    explain = "Without -march the compiler uses SSE2 alone: no wide vectors, and no fused multiply-add.",
    once = true,
    example = {
      before = POLYNOMIAL,
      flags = "-O3 -grecord-gcc-switches",
      fixed_flags = "-O3 -grecord-gcc-switches -march=x86-64-v3",
    },
    check = function(site)
      local counts = site.counts
      local works = counts.multiplies > 0 and counts.packed_float + counts.scalar_float >= counts.loads + counts.stores
      return works
        and site.build.flags
        and is_baseline(site)
        and site.cause ~= "recurrence"
        and {
          why = ("its flags name no processor, and this one has %d-bit vectors"):format(site.settings["vector-bits"]),
          fix = march_advice(site.build),
          results = FUSED,
          at = site.loop.func,
        }
    end,
  },
  {
    id = "no-debug-info",
    level = "hint",
    title = "there is no debug information",
    explain = "With -g, findings name source lines and variables, and bina can read the flags. The code is the same.",
    once = true,
    everywhere = true,
    example = { before = POLYNOMIAL, flags = "-O3 -g0", fixed_flags = "-O3 -g" },
    check = function(site)
      return not site.loop.unit and { why = "no DWARF unit covers this code", fix = "add -g to the flags" }
    end,
  },
  {
    id = "narrow-vectors",
    level = "gain",
    title = "the vectors are narrower than the processor's",
    explain = "The loop is vectorized with 128-bit SSE, and computes enough for wider registers to pay.",
    example = { before = POLYNOMIAL, fixed_flags = "-O3 -march=x86-64-v3" },
    check = function(site)
      if not (site.vector and site.counts.width == 16 and is_baseline(site)) or site.short or packs_pairs(site) then
        return nil
      end
      local build = site.build
      local widens = build:vectorizes() or build:vectorizes_unchecked()
      return {
        why = ("its %.0f packed instructions are 128-bit SSE; this processor has %d bits"):format(
          site.counts.packed,
          site.settings["vector-bits"]
        ),
        fix = march_advice(build) .. (widens and "" or build:clause(", and with %s", { gcc = "-O3" })),
        results = site.counts.multiplies > 0 and FUSED or nil,
        cycles = math.max(site.estimate:what_if({ widen = 32 }), site.cycles / 2),
        level = not computes(site.counts) and "hint" or nil,
      }
    end,
  },
  {
    id = "prefer-512",
    level = "potential",
    title = "the vectors are 256 bits, on a processor with 512",
    explain = "Compilers stop at 256 bits unless told, because some processors lower their clock for 512-bit work. "
      .. "Loops that compute much still gain; time the whole program.",
    example = {
      before = POLYNOMIAL,
      flags = "-O3 -march=skylake-avx512",
      fixed_flags = "-O3 -march=skylake-avx512 -mprefer-vector-width=512",
      uarch = "skylake-sp",
    },
    check = function(site)
      if not (site.counts.width == 32 and site.settings["vector-bits"] == 512 and computes(site.counts)) then
        return nil
      end
      local lacks = not site.build.march or site.build.march:find("v3$") or site.build.march:find("well$")
      local flags = site.build:missing({ gcc = "-mprefer-vector-width=512", intel = "-qopt-zmm-usage=high" })
      return flags
        and site.vector
        and not site.short
        and not site.calling
        and not standing.dispatches(site)
        and {
          why = "its packed instructions use ymm registers",
          fix = ("build with %s%s"):format(flags, lacks and " and a -march that has AVX-512" or ""),
          cycles = site.estimate:what_if({ widen = 64 }),
        }
    end,
  },
  {
    id = "no-fma",
    level = "potential",
    title = "multiplies and adds are not fused",
    explain = "One fused multiply-add does the work of two instructions, in little more than the time of one.",
    example = {
      before = [[
void f(int n, double *restrict y, const double *restrict x) {
    for (int i = 0; i < n; i++) {
        double t = x[i];
        t = 1 + t * (.5 + t * (.2 + t * (.1 + t * (.06 + t * (.03 + t * .01)))));
        y[i] = t;
        if (t < 0) break;
    }
}]],
      fixed_flags = "-O3 -march=x86-64-v3",
    },
    check = function(site)
      local counts = site.counts
      if counts.fmas > 0 or math.min(counts.adds, counts.multiplies) < 1 or site.vector or site.calling then
        return nil
      end
      local forbidden = site.build:has("-ffp-contract=off")
      if not (is_baseline(site) or forbidden) or site.cause == "recurrence" or site.cause == "flags" then
        return nil
      end
      local change, count = fusions(site)
      return count > 1
        and {
          why = ("%d multiplies each feed one add"):format(count),
          fix = forbidden and "drop -ffp-contract=off" or march_advice(site.build),
          results = FUSED,
          cycles = site.estimate:what_if({ change = change }),
        }
    end,
  },
  {
    id = "x87",
    level = "potential",
    title = "the arithmetic runs on the x87 unit",
    explain = "long double, real(10) and -mfpmath=387 use the x87 stack, which is slow and has no vectors.",
    example = {
      before = [[
void f(int n, double *restrict y, const double *restrict x) {
    for (int i = 0; i < n; i++) y[i] = 1 + 0.1L * x[i];
}]],
      after = [[
void f(int n, double *restrict y, const double *restrict x) {
    for (int i = 0; i < n; i++) y[i] = 1 + 0.1 * x[i];
}]],
    },
    check = function(site)
      local by_flag = site.counts.x87 >= 2 and site.build:has("-mfpmath=387")
      local kind = site.counts.x87 >= 2 and (site.build.fortran and "real(8) for real(10)" or "double for long double")
      return kind
        and site.counts.flop > 0
        and {
          why = ("%.0f of its %.0f instructions are x87"):format(site.counts.x87, site.counts.instructions),
          fix = by_flag and "drop -mfpmath=387" or ("use %s, in constants too, if its range is enough"):format(kind),
          results = "11 bits of precision are lost",
        }
    end,
  },
}
