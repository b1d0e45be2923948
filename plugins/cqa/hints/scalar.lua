-- Why a loop is scalar, and what would let the compiler vectorize it. cause.lua picks one reason.
local Site = require("cqa.site")

local REPORT = { gcc = "-fopt-info-vec-missed", clang = "-Rpass-analysis=loop-vectorize", intel = "-qopt-report=3" }
local OPERATORS = { add = "+", mul = "*" }
local ASSOCIATIVE = "-fassociative-math -fno-signed-zeros -fno-trapping-math"

---@param site cqa.Site
---@return string
local function scalar_evidence(site)
  local manner = site.estimate.traffic.elements > 1 and "each element apart" or "one element at a time"
  return ("it handles %s, in %s with unit stride"):format(manner, bina.text.plural(#site.arrays, "array"))
end

---How to tell the compiler that the arrays do not overlap. gcc forgets `restrict` inside a parallel region.
---@param site cqa.Site
---@return string
local function promise_apart(site)
  if site.loop.func.name:find("._omp_fn.", 1, true) then
    return "add `simd` to the loop's OpenMP directive"
  end
  local keyword = site.build.language == "c" and "restrict" or "__restrict"
  return ("declare %s as `%s`"):format(site:names(site.arrays) or "the pointers", keyword)
end

---@param site cqa.Site
---@param carried cqa.Carried
---@return bina.Instruction[] its arithmetic
local function operations_of(site, carried)
  return Site.those(site:at(carried.addresses), function(insn)
    return insn.class ~= "move"
  end)
end

---Integer loops are often short, which the code does not show.
---@param site cqa.Site
---@return string?
local function level_of(site)
  return site.counts.scalar_float == 0 and (site:only_moves() and "hint" or "potential") or nil
end

---@param site cqa.Site
---@return number the cycles with four partial results
local function with_four_chains(site)
  return math.max(site.estimate:what_if({ independent = true }), site.cycles / 4)
end

---@param carried cqa.Carried
---@param insn bina.Instruction
---@return string as OpenMP spells it
local function operator_of(carried, insn)
  return OPERATORS[carried.class] or insn.mnemonic:match("m[ai][xn]") or "+"
end

---The blocks that compare with the largest or smallest value so far. A new one is rare, even in random data.
---@param site cqa.Site
---@return table<bina.Block, true>
local function record_tests(site)
  local blocks = {}
  for link in site.loop:dependences() do
    local is_record = link.distance > 0 and link.from.class == "move" and not site:always(link.from)
    blocks[link.to.block] = blocks[link.to.block] or is_record and link.to.class == "compare" or nil
  end
  return blocks
end

---With vector sums, one add serves a whole vector, and nothing takes the products apart.
---@param site cqa.Site
---@return cqa.Advice
local function advise_on_inner_sum(site)
  local adds, saved = site.inner_sums, {}
  local lanes = site.width // (adds[1].mnemonic:find("d$") and 8 or 4)
  for i, insn in ipairs(adds) do
    saved[#saved + 1] = i % lanes ~= 0 and insn or nil
  end
  for insn in site.loop:instructions({ class = "shuffle" }) do
    saved[#saved + 1] = insn
  end
  local place = bina.text.source(adds[1])
  return {
    why = ("an inner loop was unrolled, and its %s add up the products of vectors one by one (%s)"):format(
      adds[1].mnemonic,
      Site.places(adds)
    ),
    fix = site.build:simd("reduction(+:...)", place and "the loop that holds " .. place or "the inner loop")
      .. site.build:clause(", or build with %s", { gcc = ASSOCIATIVE }),
    results = "rounding changes",
    cycles = site:cycles_with(saved, "free"),
  }
end

---@type cqa.Hint[]
return {
  {
    id = "not-vectorized",
    level = "gain",
    title = "the loop is scalar, and nothing in it stands in the way of vectors",
    explain = "The loop counts its iterations, walks its arrays in order and carries no value from one iteration to "
      .. "the next. gcc vectorizes such loops at -O3. At -O2 it does few, and from version 15 on those whose arrays "
      .. "cannot overlap.",
    example = {
      before = [[
void f(int n, float *restrict y, const float *restrict x) {
    for (int i = 0; i < n; i++) y[i] = 0.5f * y[i] + x[i];
}]],
      flags = "-O2 -fno-tree-vectorize",
      fixed_flags = "-O3",
      fill = "float",
    },
    check = function(site)
      if site.cause ~= "flags" or site.counts.stores == site.counts.stack_stores and not site.shape.carried[1] then
        return nil
      end
      local build = site.build
      local fix
      local forbids = (build.flags or ""):match(" (%-f?no%-[%a-]*vec%a*) ")
      local directive = build:simd() .. (site:overlap_checks() > 0 and " if the arrays do not overlap" or "")
      if forbids then
        fix = ("drop %s%s"):format(forbids, build:clause(" and build with %s", { gcc = "-O3", intel = "-O3" }))
      elseif build:vectorizes() then
        fix = directive .. build:clause("; %s tells what held the compiler back", REPORT)
      elseif build:vectorizes_unchecked() and not build.fortran and site:overlap_checks() > 0 then
        fix = "build with -O3, which checks for overlap at run time; or, if there is none, " .. promise_apart(site)
      else
        fix = ("build with %s, or %s"):format(build:missing({ gcc = "-O3", intel = "-O3" }) or "-O3", directive)
      end
      return {
        why = scalar_evidence(site),
        fix = fix,
        cycles = site:cycles_vectorized(),
        level = level_of(site),
      }
    end,
  },
  {
    id = "maybe-alias",
    level = "gain",
    title = "the compiler must assume that the arrays overlap",
    explain = "In C and C++, a store through one pointer may change what another points to. The compiler then loads "
      .. "values again after each store, and vectorizes only behind overlap checks. gcc makes 10 to 15 at most.",
    example = {
      before = [[
struct grid { float *u, scale; };
void f(int n, float *u, const float *v, struct grid *g) {
    g->u = u;
    for (int i = 0; i < n; i++) ((char *)g->u)[i] += ((const char *)v)[i];
}]],
      after = [[
struct grid { float *u, scale; };
void f(int n, float *restrict u, const float *restrict v, struct grid *g) {
    g->u = u;
    for (int i = 0; i < n; i++) ((char *)u)[i] += ((const char *)v)[i];
}]],
      fill = "float",
    },
    check = function(site)
      if site.cause ~= "alias" then
        return nil
      end
      local fixed = Site.those(site.reloads, function(insn)
        return site.loop:invariant(Site.memory_operand(insn))
      end)
      local why = site.reloads[1]
          and ("it loads %s again after a store (%s)"):format(
            #site.reloads > 1 and #site.reloads .. " values" or "a value",
            Site.places(site.reloads)
          )
        or ("vector code would need %d overlap checks"):format(site:overlap_checks())
      local vectorizes = site.build:vectorizes() or site.build:vectorizes_unchecked()
      return {
        why = ("%s; %s"):format(scalar_evidence(site), why),
        fix = (fixed[1] and "copy the pointers, bounds and factors that do not change to local variables; " or "")
          .. ("if they do not overlap, " .. promise_apart(site))
          .. (vectorizes and "" or site.build:clause(", and build with %s", { gcc = "-O3" })),
        cycles = site:cycles_vectorized(),
        level = level_of(site),
        data = select(2, site:names(site.arrays)),
      }
    end,
  },
  {
    id = "serial-reduction",
    level = "gain",
    title = "the reduction takes one element at a time",
    explain = "Floating-point addition is not associative, so the compiler keeps the order of the source: each add "
      .. "waits for the one before. Allow it to keep several partial sums.",
    example = {
      before = [[
void f(int n, double *sum, const double *x) {
    double s = 0;
    for (int i = 0; i < n; i++) s += x[i] * x[i];
    *sum = s;
}]],
      after = [[
void f(int n, double *sum, const double *x) {
    double s = 0;
#pragma omp simd reduction(+ : s)
    for (int i = 0; i < n; i++) s += x[i] * x[i];
    *sum = s;
}]],
      flags = "-O3 -fopenmp-simd",
    },
    check = function(site)
      local cause = site.counts.scalar_float > 0 and site.counts.x87 == 0 and site.cause
      if cause == "inner-sum" then
        return advise_on_inner_sum(site)
      end
      local waits = site.estimate.bound == "recurrence"
        and (cause == "indirection" or cause == "stride" or cause == "unknown-stride")
      local carried = (cause == "reduction" or waits)
        and site:carried(function(each)
          return each.float and not each.packed and not each.memory and each.class ~= "logic"
        end)
      if not carried then
        return nil
      end
      local chain = operations_of(site, carried)
      local first = chain[1]
      local name, operator = Site.name_in(first, first.operands[1].register), operator_of(carried, first)
      local flags = OPERATORS[carried.class] and ASSOCIATIVE or "-ffast-math"
      return {
        why = ("%s %s one chain through %s (%s)"):format(
          #chain > 1 and #chain .. " " .. first.mnemonic or "the " .. first.mnemonic,
          #chain > 1 and "form" or "of all iterations form",
          first.operands[1].name,
          Site.places(chain)
        ),
        fix = site.build:simd(("reduction(%s:%s)"):format(operator, name or "..."))
          .. (
            site.build:has("-ffast-math") and ""
            or site.build
              :clause(", or build with -O3 %s", { gcc = flags })
              :gsub("%-O3 ", site.build:vectorizes() and "" or "%0")
          ),
        results = OPERATORS[carried.class] and "rounding changes" or "a NaN may be treated differently",
        cycles = cause == "reduction" and site:cycles_vectorized() or with_four_chains(site),
        data = name,
      }
    end,
  },
  {
    id = "few-accumulators",
    level = "potential",
    title = "the vector reduction waits for its own result",
    explain = "The loop is vectorized, but all its adds go to one register and wait for each other.",
    example = {
      before = [[
typedef double vector __attribute__((vector_size(16)));
void f(int n, vector *sum, const vector *x) {
    vector s = {0};
    for (int i = 0; i < n; i++) s += x[i];
    *sum = s;
}]],
      after = [[
typedef double vector __attribute__((vector_size(16)));
void f(int n, vector *sum, const vector *x) {
    vector s[4] = {0};
    for (int i = 0; i < n; i += 4)
        for (int k = 0; k < 4; k++) s[k] += x[i + k];
    *sum = s[0] + s[1] + s[2] + s[3];
}]],
    },
    check = function(site)
      local waits = site.estimate.bound == "recurrence" and site.vector and site.counts.packed_float > 0
      local carried = waits
        and not site.short
        and site:carried(function(each)
          return each.packed and each.float
        end)
      if not (carried and carried.kind == "reduction" and not carried.memory and #site.shape.carried < 4) then
        return nil
      end
      local pragma = site.build.compiler == "clang" and ", or put `#pragma clang loop interleave_count(4)` before it"
      local flags = site.build:has("-ffast-math")
        and site.build.compiler == "gcc"
        and site.build:clause(", or build with %s", { gcc = "-funroll-loops -fvariable-expansion-in-unroller" })
      return {
        why = ("each iteration waits %.3g cycles for the last (%s)"):format(
          site.cycles,
          Site.places(operations_of(site, carried))
        ),
        fix = "keep four partial results and join them after the loop" .. (pragma or flags or ""),
        results = "rounding changes",
        cycles = with_four_chains(site),
      }
    end,
  },
  {
    id = "memory-accumulator",
    level = "gain",
    title = "the running result is kept in memory",
    explain = "The compiler cannot tell that the sum is not one of the elements, so it stores the sum in every "
      .. "iteration. That keeps the loop scalar, and may put a trip through memory on its critical path.",
    example = {
      before = [[
void f(int n, double *sum, const double *x) {
    for (int i = 0; i < n; i++) *sum += x[i];
}]],
      after = [[
void f(int n, double *sum, const double *x) {
    double s = *sum;
#pragma omp simd reduction(+ : s)
    for (int i = 0; i < n; i++) s += x[i];
    *sum = s;
}]],
      flags = "-O3 -fopenmp-simd",
    },
    check = function(site)
      if site.counts.stores <= site.counts.stack_stores or site.cause ~= "accumulator" then
        return nil
      end
      local cells, accesses = {}, {}
      for _, stream in ipairs(site.streams) do
        local kept = stream.stride == 0 and stream.stores > 0 and stream.origin ~= "stack"
        cells[#cells + 1] = kept and stream or nil
        for _, access in ipairs(kept and stream.accesses or {}) do
          accesses[#accesses + 1] = access.instruction
        end
      end
      local names, first = site:names(cells)
      local is_exact = site.counts.scalar_float == 0
      local directive = is_exact and "" or "; then " .. site.build:simd("reduction(...)")
      return cells[1]
        and {
          why = ("every iteration writes it to the same address (%s)"):format(Site.places(accesses)),
          fix = ("accumulate in a local variable, and store it to %s after the loop%s"):format(
            names or "memory",
            directive
          ),
          results = not is_exact and "rounding changes" or nil,
          cycles = site:cycles_with(accesses, "unload", { widen = site.width, integers = true }),
          data = first,
        }
    end,
  },
  {
    id = "unpredictable-branch",
    level = "potential",
    title = "a branch depends on the data",
    explain = "A branch that compares array elements is mispredicted often if the data has no pattern, and it keeps "
      .. "the loop scalar. Computing both sides and selecting one costs less than a miss.",
    example = {
      before = [[
void f(int n, double *restrict y, const double *restrict x) {
    for (int i = 0; i < n; i++)
        if (x[i] > 1) y[i] = x[i];
}]],
      after = [[
void f(int n, double *restrict y, const double *restrict x) {
    for (int i = 0; i < n; i++) {
        double old = y[i];
        y[i] = x[i] > 1 ? x[i] : old;
    }
}]],
      flags = "-O3",
      fixed_flags = "-O3 -march=x86-64-v3",
      n = 100000,
    },
    check = function(site)
      local small = site.counts.branches > 1 and site.loop.instruction_count <= 24 * site.estimate.traffic.elements
      if not (small and site.counts.divides == 0 and site.cause == "branch") then
        return nil
      end
      -- A test of equality or of a bit is mostly a flag or a sentinel, and goes one way.
      local rare = record_tests(site)
      local branches = Site.those(site:at(site.shape.data_branches), function(insn)
        return insn.mnemonic:find("^jn?[bls]") and not rare[insn.block]
      end)
      local cost, select = site.settings.mispredict / 2, site.build.fortran and "merge(a, b, test)" or "test ? a : b"
      return branches[1]
        and {
          why = ("the branch at %s orders values that the loop loads"):format(Site.places(branches)),
          fix = ("if it goes either way, assign in every iteration: `%s`, min or max"):format(select),
          gain_text = ("about %.0f cycles for each such branch if the data is random; none if it is sorted"):format(
            cost
          ),
        }
    end,
  },
}
