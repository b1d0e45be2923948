-- Hints about quirks of the processor's pipeline.
local Site = require("cqa.site")

local OPENING = [[
void f(int n, long *restrict y, const long *restrict x) {
    long i = 0;
]]

---@param insn bina.Instruction
---@return boolean whether it waits for its destination's old value, which it does not need
local function merges(insn)
  local operands = insn.operands
  local counts_bits = insn.mnemonic:find("cnt$")
  local scalar = insn.mnemonic:find("^v?cvt.*2s[sd]$")
    or insn.mnemonic:find("^v?sqrts")
    or insn.mnemonic:find("^v?rounds")
  local source = operands[#operands].kind == "immediate" and operands[#operands - 1] or operands[#operands]
  return (counts_bits or scalar) and source.register ~= operands[#operands > 2 and 2 or 1].register or false
end

---@type cqa.Hint[]
return {
  {
    id = "store-forwarding",
    level = "gain",
    title = "a load spans more than the store before it",
    explain = "A load can take its value from one pending store only. If it needs bytes from several, it waits until "
      .. "they have all reached the cache.",
    example = {
      before = [[
void f(int n, volatile int *pair, long *restrict y, const int *restrict x) {
    for (int i = 0; i < n; i++) pair[0] = x[i], pair[1] = i, y[i] = *(volatile long *)pair;
}]],
      after = [[
void f(int n, volatile int *pair, long *restrict y, const int *restrict x) {
    for (int i = 0; i < n; i++) pair[0] = x[i], pair[1] = i, y[i] = (unsigned)x[i] | (long)i << 32;
}]],
      fill = "int",
    },
    check = function(site)
      local loads = site.counts.stalls > 0 and not site.calling and site:noted("stalls")
      return loads
        and loads[1]
        and {
          why = ("the load at %s cannot be forwarded from the store that it overlaps"):format(Site.places(loads)),
          fix = "read the value at the width at which it was written, or put it together in registers",
          cycles = site:cycles_with(loads, "unload"),
        }
    end,
  },
  {
    id = "false-dependence",
    level = "gain",
    title = "an instruction waits for a value that it does not use",
    explain = "Scalar conversions and square roots keep the rest of their destination, and on older Intel cores "
      .. "popcnt waits for its own. Compilers mostly clear the register first; intrinsics and assembly do not.",
    example = {
      before = [[
void f(int n, double *restrict y, const double *restrict x) {
    double r = 0;
    for (int i = 0; i < n; i++) {
        __asm__("sqrtsd %1, %0" : "+x"(r) : "m"(x[i]));
        y[i] = r;
    }
}]],
      after = [[
void f(int n, double *restrict y, const double *restrict x) {
    for (int i = 0; i < n; i++) {
        double r = 0;
        __asm__("sqrtsd %1, %0" : "+x"(r) : "m"(x[i]));
        y[i] = r;
    }
}]],
      uarch = "skylake",
    },
    check = function(site)
      local waiting = {}
      local chain = site.estimate.bound == "recurrence" and not site.calling and site.estimate.main.chain
      for _, link in ipairs(chain or {}) do
        local insn = (link.class == "convert" or link.class == "sqrt" or link.class == "bits")
          and site:at({ link.address })[1]
        local kept = insn and insn.operands[insn.mnemonic:find("^v") and 2 or 1]
        waiting[#waiting + 1] = insn and kept and kept.register == link.through and merges(insn) and insn or nil
      end
      return waiting[1]
        and {
          why = ("%s at %s is on the critical chain only through its destination"):format(
            waiting[1].mnemonic,
            Site.places(waiting)
          ),
          fix = "clear the destination first, or use the packed form; a newer compiler or -mtune for this core does so",
          cycles = site:cycles_with(waiting, "fresh"),
        }
    end,
  },
  {
    id = "jcc-erratum",
    level = "potential",
    title = "a jump lies across a 32-byte boundary",
    explain = "Since a microcode update, Skylake to Cascade Lake keep such code out of the uop cache, and decode it "
      .. "again in every iteration. The assembler can pad the code so that no jump does.",
    example = {
      before = OPENING .. [[
    __asm__ volatile(".p2align 5; .skip 12, 0x90\n"
                     "1: mov (%2,%0,8), %%r8; mov %%r8, 4096(%1,%0,8); inc %0; cmp %3, %0; jl 1b"
                     : "+r"(i) : "r"(y), "r"(x), "r"((long)n) : "r8", "memory");
}]],
      after = OPENING .. [[
    __asm__ volatile(".p2align 5\n"
                     "1: mov (%2,%0,8), %%r8; mov %%r8, 4096(%1,%0,8); inc %0; cmp %3, %0; jl 1b"
                     : "+r"(i) : "r"(y), "r"(x), "r"((long)n) : "r8", "memory");
}]],
      uarch = "skylake",
    },
    check = function(site)
      local flags = site.estimate.main.erratum
        and site.estimate.bound:find("decoder$")
        and not site.calling
        and site.build:missing({
          gcc = "-Wa,-mbranches-within-32B-boundaries",
          clang = "-mbranches-within-32B-boundaries",
          intel = "-mbranches-within-32B-boundaries",
        })
      return flags
        and {
          why = "the loop runs from the decoders, which are its bottleneck",
          fix = "build with " .. flags,
          cycles = site.estimate:what_if({ aligned = true }),
        }
    end,
  },
  {
    id = "length-changing-prefix",
    level = "hint",
    title = "16-bit constants stall the decoder",
    explain = "On Intel's cores, an instruction with a 16-bit immediate stalls the predecoder for 3 cycles. That "
      .. "matters in code that does not run from the uop cache.",
    example = {
      before = OPENING .. [[
    __asm__ volatile(".p2align 5; .skip 12, 0x90\n"
                     "1: addw $1000, (%1,%0,8); xorw $999, 2(%1,%0,8); inc %0; cmp %2, %0; jl 1b"
                     : "+r"(i) : "r"(y), "r"((long)n) : "memory");
}]],
      after = OPENING .. [[
    __asm__ volatile(".p2align 5; .skip 12, 0x90\n"
                     "1: addw %w3, (%1,%0,8); xorw %w4, 2(%1,%0,8); inc %0; cmp %2, %0; jl 1b"
                     : "+r"(i) : "r"(y), "r"((long)n), "r"(1000), "r"(999) : "memory");
}]],
      uarch = "skylake",
    },
    check = function(site)
      return site.counts.lcp > 0
        and site.estimate.bound == "predecoder"
        and site.settings["lcp-stall"] > 0
        and {
          why = ("%.0f instructions have a 16-bit immediate, and the predecoder is the bottleneck"):format(
            site.counts.lcp
          ),
          fix = "compute in int and store 16 bits, or keep the constants in variables",
          cycles = math.max(
            site.estimate:next_bottleneck(),
            site.cycles - site.counts.lcp * site.settings["lcp-stall"]
          ),
        }
    end,
  },
  {
    id = "unlamination",
    level = "expert",
    title = "indexed addresses take extra issue slots",
    explain = "On Intel's cores, an AVX instruction whose memory operand has an index register takes two slots, not "
      .. "one.",
    example = {
      before = OPENING .. [[
    __asm__ volatile(".p2align 6\n1: vaddps (%1,%0), %%xmm8, %%xmm0; vmulps 16(%1,%0), %%xmm8, %%xmm1\n"
                     "add $32, %0; cmp %2, %0; jl 1b" : "+r"(i) : "r"(x), "r"((long)n) : "xmm0", "xmm1");
}]],
      after = OPENING .. [[
    __asm__ volatile(".p2align 6\n1: vaddps (%0), %%xmm8, %%xmm0; vmulps 16(%0), %%xmm8, %%xmm1\n"
                     "add $32, %0; cmp %1, %0; jb 1b" : "+r"(x) : "r"(x + n / 8 + i) : "xmm0", "xmm1");
}]],
      uarch = "skylake",
    },
    check = function(site)
      local extra = site.counts.unlaminated
      return extra > 0
        and (site.estimate.bound == "issue" or site.estimate.bound == "loop-buffer")
        and {
          why = ("%s and issue is the bottleneck (%s)"):format(
            extra > 1 and ("%.0f instructions are split in two,"):format(extra) or "an instruction is split in two,",
            Site.places(site:noted("unlaminated"))
          ),
          fix = "advance a pointer for each array in place of one index",
          cycles = math.max(
            site.estimate:next_bottleneck(),
            (site.counts.slots - extra) / site.settings["issue-width"]
          ),
        }
    end,
  },
  {
    id = "sse-avx-mix",
    level = "potential",
    title = "SSE and AVX instructions are mixed",
    explain = "After a 256-bit instruction, an SSE one costs a switch of state on Haswell and Zen 3, and waits for "
      .. "its destination's old value on later Intel cores.",
    example = {
      before = [[
void f(int n) {
    for (int i = 0; i < n; i++)
        __asm__ volatile("vaddpd %%ymm1, %%ymm1, %%ymm2; mulpd %%xmm1, %%xmm3" ::: "xmm2", "xmm3");
}]],
      after = [[
void f(int n) {
    for (int i = 0; i < n; i++)
        __asm__ volatile("vaddpd %%ymm1, %%ymm1, %%ymm2; vmulpd %%xmm1, %%xmm3, %%xmm3" ::: "xmm2", "xmm3");
}]],
      uarch = "haswell",
    },
    check = function(site)
      local minds = site.settings["sse-transition"] > 0 or site.settings["macro-ops"] == 0
      return minds
        and site.counts.legacy_simd > 0
        and site.counts.wide_simd > 0
        and not site.loop:instructions({ mnemonic = "vzeroupper" })()
        and {
          why = ("it has %.0f SSE instructions and %.0f of 256 bits or more"):format(
            site.counts.legacy_simd,
            site.counts.wide_simd
          ),
          fix = "build all the code of this loop for AVX, and give its inline assembly the v forms",
          cycles = site.estimate.bound == "transitions" and site.estimate:what_if({ aligned = true }) or nil,
        }
    end,
  },
  {
    id = "microcoded",
    level = "hint",
    title = "microcoded instructions are the bottleneck",
    explain = "An instruction of more than four uops comes from microcode, and nothing else is decoded meanwhile.",
    example = {
      before = [[
void f(int n, unsigned long *restrict y, const unsigned *restrict x) {
    for (int i = 0; i < n; i++) __asm__("btsl %1, %0" : "+m"(y[i]) : "r"(x[i] & 31));
}]],
      after = [[
void f(int n, unsigned long *restrict y, const unsigned *restrict x) {
    for (int i = 0; i < n; i++) y[i] |= 1u << (x[i] & 31);
}]],
      flags = "-O2",
    },
    check = function(site)
      local heavy = {}
      for _, row in
        ipairs(site.counts.microcoded > 0 and site.estimate.analyst:loop(site.loop, true).main.listing or {})
      do
        heavy[#heavy + 1] = row.slots > 4 and row.address or nil
      end
      local found = Site.those(site:at(heavy), function(insn)
        return insn.class ~= "div" and not insn.atomic and not insn.repeated
      end)
      return found[1]
        and not site.calling
        and {
          why = ("%s at %s is microcoded on this processor"):format(found[1].mnemonic, Site.places(found)),
          fix = "do the same with simple instructions"
            .. site.build:clause("; %s lets the compiler choose", { gcc = "-mtune=native" }),
          cycles = site:cycles_with(found, "add r64,r64"),
        }
    end,
  },
}
