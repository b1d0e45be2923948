/* What kind of work each mnemonic does. */
#include "arch-x86_64/x86.h"

#include "base/arena.h"

#include <fnmatch.h>
#include <stdatomic.h>

/* The first pattern that matches wins. The leading v of a vector mnemonic is dropped before matching. */
static const struct {
    bina_class class_;
    const char *pattern;
} rules[] = {
    {BINA_CLASS_NOP, "@(nop|fnop|endbr*|pause|delay|zeroupper)"},
    {BINA_CLASS_PREFETCH, "@(prefetch*|clflush*|clwb|cldemote|clevict?|gatherpf*|scatterpf*)"},
    {BINA_CLASS_FENCE, "@(?fence|serialize)"},
    {BINA_CLASS_GATHER, "?(p)gather*"},
    {BINA_CLASS_SCATTER, "?(p)scatter*"},
    {BINA_CLASS_STACK, "@(push?(f*)|pop?(f*)|enter|leave)"},
    {BINA_CLASS_CRYPTO, "@(aes*|sha[12]*|pclmul*|gf2p8*|crc32)"},
    {BINA_CLASS_FMA, "@(?(4)f?(n|c)m@(add|sub)*|pmadd@(52|23)*|?(p)?(4)dp*|tdp*|pmac*)"},
    {BINA_CLASS_RECIPROCAL, "@(rcp*|rsqrt*)"},
    {BINA_CLASS_SQRT, "?(f)sqrt*"},
    {BINA_CLASS_DIV, "?(f)?(i)div*"},
    {BINA_CLASS_BITS, "@(?(p)popcnt*|?(p)[lt]zcnt*|bs[fr]|bt?([crs])|bls*|bextr|bzhi|pdep|pext|bswap)"},
    {BINA_CLASS_MINMAX, "?(p|g)@(min|max)*"},
    {BINA_CLASS_SHUFFLE, "@(?(p)shuf*|perm*|pperm|?(p|k)unpck*|?(p)align*|?(p)broadcast*|?(p)insr*|insert*|pextr?|"
                         "extract*|pack[su]s*|mov@(ddup|s[hl]dup|hlps|lhps)|?(p)@(compress|expand)*)"},
    {BINA_CLASS_MUL, "@(?(f)?(i)mul*|pmul!(tishift*)|pmadd*|f?(c)mulc*)"},
    {BINA_CLASS_SELECT, "@(?(f|p)cmov*|set!(ssbsy)|?(p)blend*)"},
    {BINA_CLASS_COMPARE, "@(cmp!(xchg*)|pcmp*|?(p|k|kor)test*|?(u)comis?|f?(u|i)com*|ftst|fpclass*)"},
    {BINA_CLASS_CONVERT, "@(cvt*|round*|rnd*|frndint|fild|fist*)"},
    {BINA_CLASS_SHIFT, "@(s[ah][lr]?(x|d)|r[oc][lr]?(x)|ps@(ll|rl|ra)*|pro[lr]*|psh[lr]d*|kshift*)"},
    {BINA_CLASS_LOGIC, "@(?(p|k)@(and|or|xor|xnor|not)*|pternlog*|fabs|fchs)"},
    {BINA_CLASS_ADD, "@(?(p|f|fi|h|ph|k)@(add|sub)*|ad[co]?(x)|?(p)sbb*|inc|dec|neg|lea|xadd|pavg*|pabs*|*psadbw)"},
    {BINA_CLASS_MOVE, "@(?(p|k)?(mask)mov*|lddqu|xchg|cmpxchg*|cbw|cwd?(e)|cdq?(e)|cqo|fld?(1|z)|fst?(p)|fxch|xlat|"
                      "loadunpack*|packstore*)"},
};

static const char *const scalars = "@(!(p*|broadcast*)s[sdh]|cvt*s[sdh]2*|mov[dqw]|mov[lh]p[sd]|p@(ins|ext)r?|"
                                   "@(insert|extract)ps|zero*)";

enum { KNOWN = 0x80, SCALAR = 0x40, CLASS_BITS = 0x3f };

static uint8_t match_rules(ZydisMnemonic mnemonic) {
    const char *name = ZydisMnemonicGetString(mnemonic);
    name += *name == 'v';
    uint8_t facts = KNOWN | (fnmatch(scalars, name, FNM_EXTMATCH) ? 0 : SCALAR);
    for (size_t i = 0; i < LENGTH(rules); i++)
        if (!fnmatch(rules[i].pattern, name, FNM_EXTMATCH)) return facts | rules[i].class_;
    return facts;
}

static uint8_t facts_of(ZydisMnemonic mnemonic) {
    static _Atomic uint8_t known[ZYDIS_MNEMONIC_MAX_VALUE + 1];
    if (!known[mnemonic]) known[mnemonic] = match_rules(mnemonic);
    return known[mnemonic];
}

bool x86_is_scalar(ZydisMnemonic mnemonic) { return facts_of(mnemonic) & SCALAR; }

bina_class x86_class(const ZydisDecodedInstruction *insn) {
    switch (insn->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
    case ZYDIS_CATEGORY_UNCOND_BR: return BINA_CLASS_BRANCH;
    case ZYDIS_CATEGORY_CALL: return BINA_CLASS_CALL;
    case ZYDIS_CATEGORY_RET: return BINA_CLASS_RETURN;
    case ZYDIS_CATEGORY_STRINGOP: return BINA_CLASS_STRING; /* movsd and cmpsd share their names with SSE */
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_SYSTEM:
    case ZYDIS_CATEGORY_INTERRUPT:
    case ZYDIS_CATEGORY_IO:
    case ZYDIS_CATEGORY_IOSTRINGOP: return BINA_CLASS_SYSTEM;
    default: return insn->raw.imm[0].is_relative ? BINA_CLASS_BRANCH : facts_of(insn->mnemonic) & CLASS_BITS;
    }
}

bina_flow x86_flow(const ZydisDecodedInstruction *insn) {
    bool direct = insn->raw.imm[0].is_relative;
    switch (insn->mnemonic) {
    case ZYDIS_MNEMONIC_JMP: return direct ? BINA_FLOW_JUMP : BINA_FLOW_JUMP_INDIRECT;
    case ZYDIS_MNEMONIC_CALL: return direct ? BINA_FLOW_CALL : BINA_FLOW_CALL_INDIRECT;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT: return BINA_FLOW_TRAP;
    default:
        if (insn->meta.category == ZYDIS_CATEGORY_RET) return BINA_FLOW_RETURN;
        return direct ? BINA_FLOW_BRANCH : BINA_FLOW_NEXT;
    }
}
