-- Hints about instructions that serve the loop and not its work.
local Site = require("cqa.site")

---@param site cqa.Site
---@return boolean
local function is_front_end_bound(site)
  local bounds = site.estimate.main.bounds
  return math.max(bounds.issue or 0, bounds.branches or 0) > math.max(bounds.ports or 0, bounds.recurrence or 0) * 0.99
end

---@param loop bina.Loop
---@return integer general, integer vector the registers that it uses
local function registers_used(loop)
  local seen, general, vector = {}, 0, 0
  for _, registers in ipairs({ loop.reads, loop.writes }) do
    for _, name in ipairs(registers) do
      general = general + (not seen[name] and name:find("^r") and 1 or 0)
      vector = vector + (not seen[name] and name:find("^zmm") and 1 or 0)
      seen[name] = true
    end
  end
  return general, vector
end

---Compilers vectorize the arithmetic of indices too, and then move each one to a general register.
---@param site cqa.Site
---@return bina.Instruction[] the vector instructions that addresses depend on
local function vector_indexing(site)
  local links, feeds, grew = {}, {}, true
  for link in site.counts.packed_integer > 0 and site.loop:dependences() or bina.each({}) do
    local memory = Site.memory_operand(link.to)
    links[#links + 1] = link
    feeds[link.from] = feeds[link.from]
      or memory and link.register and (link.register == memory.base or link.register == memory.index)
  end
  while grew do
    grew = false
    for _, link in ipairs(links) do
      if feeds[link.to] and not feeds[link.from] then
        feeds[link.from], grew = true, true
      end
    end
  end
  return Site.those(site.instructions, function(insn)
    return feeds[insn] and insn.simd and not insn.loads
  end)
end

local HASHES = [[
#define STEP(k) s[k] = (s[k] << (k + 1) | s[k] >> (63 - k)) ^ x[i];
#define SIX(k) STEP(k) STEP(k + 1) STEP(k + 2) STEP(k + 3) STEP(k + 4) STEP(k + 5)
void f(int n, unsigned long *restrict s, const unsigned long *restrict x) {
]]

---@type cqa.Hint[]
return {
  {
    id = "spills",
    level = "gain",
    title = "it has more live values than registers",
    explain = "Values that do not fit in the 16 general or 16 vector registers are stored on the stack and loaded "
      .. "again.",
    example = {
      before = HASHES .. "    for (int i = 0; i < n; i++) { SIX(0) SIX(6) SIX(12) SIX(18) }\n}",
      after = HASHES
        .. "    for (int i = 0; i < n; i++) { SIX(0) SIX(6) }\n    for (int i = 0; i < n; i++) { SIX(12) SIX(18) }\n}",
      flags = "-O2 -fno-tree-vectorize -fno-tree-slp-vectorize",
    },
    check = function(site)
      if site.counts.stack_stores < 1 or site.counts.stack_loads < 2 or site.counts.calls > 0 then
        return nil
      end
      local general, vector = registers_used(site.loop)
      local spills, in_vectors = {}, 0
      for _, stream in ipairs((general >= 15 or vector >= 16) and site.streams or {}) do
        for _, access in ipairs(stream.origin == "stack" and stream.stride == 0 and stream.accesses or {}) do
          spills[#spills + 1], in_vectors = access.instruction, in_vectors + (access.instruction.simd and 1 or 0)
        end
      end
      local more = 2 * in_vectors > #spills and vector == 16 and site.settings["vector-bits"] == 512
      local cycles = spills[1] and #site.calls == 0 and site:cycles_with(spills, "unload")
      -- Heavy spilling is worth knowing of even while something else bounds the loop.
      local is_masked = cycles
        and site.cycles < 1.1 * cycles
        and 5 * #spills >= #site.instructions
        and site.counts.stack_stores >= 4
      return cycles
        and {
          why = ("%d of its %d instructions use the stack, and all %s registers are taken"):format(
            #spills,
            #site.instructions,
            general >= 15 and not (vector >= 16 and 2 * in_vectors > #spills) and "general" or "vector"
          ),
          fix = "split the loop in two that each keep fewer values, or unroll it less"
            .. (more and "; AVX-512 (-march=x86-64-v4) has 32 vector registers" or ""),
          cycles = not is_masked and cycles or nil,
          gain_text = is_masked and "little on this processor, by the model, until its other bottleneck is gone" or nil,
        }
    end,
  },
  {
    id = "address-arithmetic",
    level = "hint",
    title = "integer work outweighs the floating-point work",
    explain = "Indices that are computed with products, remainders or many offsets can take longer than the "
      .. "arithmetic that they serve.",
    example = {
      before = [[
void f(int n, double *restrict y, const double *restrict x) {
    for (int i = 0; i < n; i++) y[i] = x[(i + 1) % 1000] - x[(i + 999) % 1000];
}]],
      after = [[
void f(int n, double *restrict y, const double *restrict x) {
    y[0] = x[1] - x[999];
    for (int i = 1; i < n; i++) y[i] = x[i + 1] - x[i - 1];
}]],
      flags = "-O2",
    },
    check = function(site)
      local counts = site.counts
      if counts.flop == 0 or site.calling then
        return nil
      end
      local indexing = vector_indexing(site)
      local integer = math.max(counts.instructions - counts.vectorizable - counts.shuffles - counts.branches, #indexing)
      if integer < 6 or integer < 1.5 * (counts.vectorizable - (indexing[1] and counts.packed_integer or 0)) then
        return nil
      end
      local cycles = site:cycles_with(indexing, "drop", { clean = true })
      return site.cycles > 1.3 * cycles
        and {
          why = ("about %.0f of its %.0f instructions are integer work"):format(integer, counts.instructions),
          fix = "walk the arrays with plain increasing indices of the pointer's width, "
            .. "and treat the edges outside the loop",
          cycles = cycles,
        }
    end,
  },
  {
    id = "access-bound",
    level = "hint",
    title = "loads and stores are the bottleneck",
    explain = "A loop nest that passes over one array again and again can do the work of several passes in one.",
    example = {
      before = [[
void f(int n, float *restrict y, const float (*restrict x)[528]) {
    for (int j = 0; j < n / 64; j++)
        for (int i = 0; i < n; i++) y[i] += x[j][i];
}]],
      after = [[
void f(int n, float *restrict y, const float (*restrict x)[528]) {
    for (int j = 0; j < n / 64; j += 4)
        for (int i = 0; i < n; i++) y[i] += x[j][i] + x[j + 1][i] + x[j + 2][i] + x[j + 3][i];
}]],
      flags = "-O2 -ftree-vectorize",
      fill = "float",
    },
    check = function(site)
      local again, accesses = {}, 0
      for _, stream in ipairs(site.loop.parent and site.counts.flop > 0 and not site.calling and site.arrays or {}) do
        accesses = accesses + #stream.accesses
        for _, access in ipairs(stream.strides[2] == 0 and Site.is_dense(stream) and stream.accesses or {}) do
          again[#again + 1] = access.instruction
        end
      end
      if 2 * #again <= accesses or #again == accesses or site.counts.adds + site.counts.multiplies > accesses then
        return nil
      end
      local without = site:cycles_with(again, "unload")
      return {
        why = ("%d of its %d accesses go to the same addresses in each pass of the outer loop"):format(
          #again,
          accesses
        ),
        fix = "unroll the outer loop by 4 and join the copies of this one (unroll and jam)"
          .. (site.build.compiler == "intel" and ", as `#pragma unroll_and_jam(4)` does" or ""),
        cycles = (site.cycles + 3 * without * #again / accesses) / 4,
      }
    end,
  },
  {
    id = "not-unrolled",
    level = "hint",
    title = "the loop is so short that its own control counts",
    explain = "In a loop of a few instructions, the counter and the taken branch use a fair share of each cycle.",
    example = {
      before = [[
void f(int n, long *sum, const long *x) {
    long s = 0, t = 0, u = 0;
    _Pragma("GCC unroll 1") for (long i = 0; i < 512; i++) s ^= x[i], t += s, u |= t;
    *sum = s + u;
}]],
      after = [[
void f(int n, long *sum, const long *x) {
    long s = 0, t = 0, u = 0;
    _Pragma("GCC unroll 8") for (long i = 0; i < 512; i++) s ^= x[i], t += s, u |= t;
    *sum = s + u;
}]],
      flags = "-O2",
      uarch = "haswell",
    },
    check = function(site)
      if site.counts.instructions > 10 or site.loop.block_count > 1 or not is_front_end_bound(site) then
        return nil
      elseif site.calling or site.short or not site.shape.countable or site.build:has("-funroll-loops") then
        return nil
      end
      local bounds = site.estimate.main.bounds
      local pragma = site.build.fortran and (site.build.compiler == "intel" and "!dir$ unroll(4)" or "!GCC$ unroll 4")
        or site.build.compiler == "intel" and "#pragma unroll(4)"
        or "#pragma GCC unroll 4"
      return {
        why = ("2 of its %.0f issue slots go to the counter and the branch"):format(site.counts.slots),
        fix = ("put `%s` before the loop"):format(pragma),
        cycles = math.max(
          (site.counts.slots - 1.5) / site.settings["issue-width"],
          bounds.stores or 0,
          bounds.ports * 0.75,
          bounds.recurrence or 0
        ),
      }
    end,
  },
  {
    id = "invariant-branch",
    level = "hint",
    title = "a branch goes the same way in every iteration",
    explain = "A test that does not depend on the loop can be made once, before it, with a loop for each outcome.",
    example = {
      before = [[
void f(int n, double *restrict y, double *restrict z, const double *restrict x, double mode) {
    for (int i = 0; i < n; i++) {
        y[i] = 2 * x[i];
        if (mode > 1) z[i] = x[i] * x[i];
    }
}]],
      flags = "-O1",
      fixed_flags = "-O3",
    },
    check = function(site)
      local branches = site.counts.branches > 1 and not site.calling and site:at(site.shape.fixed_branches)
      return branches
        and branches[1]
        and site.shape.countable
        and not site.short
        and {
          why = ("nothing in the loop changes the condition at %s"):format(Site.places(branches)),
          fix = "test it before the loop, and write a loop for each case"
            .. site.build:clause(", as %s does for small loops", { gcc = "-O3", intel = "-O3" }),
        }
    end,
  },
  {
    id = "atomic-in-loop",
    level = "potential",
    title = "every iteration may do an atomic update of one variable",
    explain = "An atomic instruction takes 7 to 20 cycles alone, and hundreds when threads share its cache line.",
    example = {
      before = [[
void f(int n, int *total, const int *restrict x) {
    for (int i = 0; i < n; i++) __atomic_fetch_add(total, x[i], __ATOMIC_RELAXED);
}]],
      after = [[
void f(int n, int *total, const int *restrict x) {
    int mine = 0;
    for (int i = 0; i < n; i++) mine += x[i];
    __atomic_fetch_add(total, mine, __ATOMIC_RELAXED);
}]],
      fill = "int",
    },
    check = function(site)
      local atomics = Site.those(
        site.counts.atomics > 0 and not site.calling and site.instructions or {},
        function(insn)
          return insn.atomic and not insn.mnemonic:find("^c?m?p?x")
        end
      )
      local fixed = Site.those(atomics[1] and site.streams or {}, function(stream)
        return stream.stride == 0 and stream.accesses[1].instruction == atomics[1]
      end)
      return fixed[1]
        and site.shape.countable
        and {
          why = ("the locked %s at %s has the same address each time"):format(
            atomics[1].mnemonic,
            Site.places(atomics)
          ),
          fix = "count in a local variable and update the shared one after the loop, as an OpenMP `reduction` does",
          cycles = site:cycles_with(atomics, "add r64,r64"),
          basis = "one thread",
        }
    end,
  },
  {
    id = "remainder-loop",
    level = "expert",
    title = "this copy does the iterations that the vector loop leaves",
    explain = "A vectorized or unrolled loop leaves up to a vector's worth of iterations to a scalar copy. With short "
      .. "loops, most of the time goes there.",
    everywhere = true,
    example = {
      before = [[
void f(int n, float *restrict y, const float *restrict x) {
    for (int i = 0; i < n; i++) y[i] = 1 / x[i];
}]],
      after = [[
void f(int n, float *restrict y, const float *restrict x) { /* the arrays are padded */
    for (long i = 0; i < (n + 31L & -32); i++) y[i] = 1 / x[i];
}]],
      flags = "-O3 -march=x86-64-v3 --param=max-completely-peel-times=0",
      fixed_flags = "-O3 -march=x86-64-v3",
      fill = "float",
      n = 31,
    },
    check = function(site)
      local group = site.loop.role == "remainder" and site.loop.source_loop
      local main = group and group.main.innermost and site.estimate.analyst:loop(group.main)
      return main
        and main.traffic.elements > site.estimate.traffic.elements
        and main.cycles / main.traffic.elements < site.cycles / site.estimate.traffic.elements
        and {
          why = ("it takes %.2f cycles for an element, and %s takes %.2f"):format(
            site.cycles / site.estimate.traffic.elements,
            main.loop.id,
            main.cycles / main.traffic.elements
          ),
          fix = ("if the loop is short, make its length a constant or a multiple of %d"):format(main.traffic.elements)
            .. site.build:clause(", or build with %s", { gcc = "-fprofile-use", intel = "-prof-use" }),
        }
    end,
  },
}
