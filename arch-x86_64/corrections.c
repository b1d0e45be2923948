/* Where Zydis's operand data is not what the processor does. test/unit/operands.c checks the result on the host. */
#include "arch-x86_64/x86.h"

#include "base/arena.h"

#include <fnmatch.h>
#include <stdatomic.h>

static constexpr bina_regs LOW_VECTORS = (bina_regs)0xffff << ZMM0;
static constexpr bina_regs SAVED_STATE = X86_VECTORS | X86_MASKS | BINA_REG(X87) | BINA_REG(OTHER_STATE);

static bina_operand *memory_operand(bina_op *op, int flags) {
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i].kind == BINA_MEMORY && op->operands[i].flags & flags) return &op->operands[i];
    return nullptr;
}

static void keeps_destination(bina_op *op) {
    if (op->operands[0].kind == BINA_REGISTER) op->operands[0].flags |= BINA_READ | BINA_PARTIAL;
}

static void merges_from_register(bina_op *op) {
    if (op->class_ != BINA_CLASS_STRING && op->operands[1].kind == BINA_REGISTER) keeps_destination(op);
}

static void moves_no_data(bina_op *op) {
    for (int i = 0; i < op->operand_count; i++) {
        bina_operand *operand = &op->operands[i];
        if (operand->kind == BINA_MEMORY) operand->kind = BINA_ADDRESS;
        if (operand->kind == BINA_ADDRESS) operand->flags &= ~(BINA_READ | BINA_WRITE);
    }
}

static void does_nothing(bina_op *op) { op->operand_count = op->visible_count = 0; }

static void writes_below_stack(bina_op *op) {
    bina_operand *top = memory_operand(op, BINA_WRITE);
    if (top) top->value = -(int64_t)top->size;
}

/* A count of zero leaves the flags, and the count may be zero unless it is spelt out. */
static void shifts(bina_op *op) {
    const bina_operand *count = &op->operands[op->visible_count - 1];
    if (count->kind != BINA_IMMEDIATE || !(count->value & (op->operands[0].size == 8 ? 63 : 31))) op->kills = 0;
}

/* With rep, a count of zero does nothing at all. */
static void walks_strings(bina_op *op) {
    if (op->class_ != BINA_CLASS_STRING) return;
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i].kind == BINA_MEMORY) op->writes |= BINA_REG(op->operands[i].base);
    op->kills = op->flags & BINA_OP_REPEATED ? 0 : op->kills;
}

static void uses_carry(bina_op *op) {
    bina_regs flag = BINA_REG(op->mnemonic == ZYDIS_MNEMONIC_ADCX ? CF : OF);
    op->reads |= flag;
    op->writes = op->kills = flag;
}

static void zeroes_upper_lanes(bina_op *op) { op->writes |= LOW_VECTORS; }
static void zeroes_vectors(bina_op *op) { op->writes = op->kills = LOW_VECTORS; }
static void saves_state(bina_op *op) { op->reads |= SAVED_STATE; }
static void restores_state(bina_op *op) { op->writes |= SAVED_STATE; }
static void uses_x87(bina_op *op) { op->writes |= op->reads |= BINA_REG(X87); }

/* The kernel gives the flags back as they were. */
static void calls_kernel(bina_op *op) {
    op->flags |= BINA_OP_SYSCALL;
    op->reads = (X86_ARGUMENTS & ~BINA_REG(RCX)) | BINA_REG(RAX) | BINA_REG(R10);
    op->writes = op->kills = BINA_REG(RAX);
}

static void interrupts(bina_op *op) {
    op->reads = X86_GENERAL;
    op->writes = BINA_REG(RAX);
    op->kills = 0;
}

static void indexes_by_al(bina_op *op) {
    bina_operand *table = memory_operand(op, BINA_READ);
    table->index = RAX;
    table->index_alias = ZYDIS_REGISTER_AL;
    table->scale = 1;
}

static void is_masked(bina_op *op) {
    bina_operand *stored = memory_operand(op, BINA_WRITE);
    if (stored) stored->flags = (stored->flags & ~BINA_READ) | BINA_PARTIAL;
    op->flags |= BINA_OP_MASKED;
}

static void gathers(bina_op *op) {
    keeps_destination(op);
    is_masked(op);
}

static void exchanges(bina_op *op) {
    if (memory_operand(op, BINA_WRITE)) op->flags |= BINA_OP_ATOMIC;
}

static void spins(bina_op *op) { op->flags |= BINA_OP_SPINS; }

static void extends_sign(bina_op *op) { op->operands[1].flags |= BINA_SIGNED; }

static void reads_its_mask(bina_op *op) { op->operands[0].flags = BINA_READ; }

static void becomes_constant(bina_op *op, uint32_t idiom) {
    if (op->visible_count < 2 || op->flags & BINA_OP_MASKED) return;
    bina_operand *last = &op->operands[op->visible_count - 1], *other = last - 1;
    if (last->kind != BINA_REGISTER || last->alias != other->alias || op->operands[0].flags & BINA_PARTIAL) return;
    last->flags &= ~BINA_READ;
    other->flags &= ~BINA_READ;
    op->flags |= idiom;
}

static void may_give_zero(bina_op *op) { becomes_constant(op, BINA_OP_ZERO_IDIOM); }
static void may_give_ones(bina_op *op) { becomes_constant(op, BINA_OP_ONES_IDIOM); }

static const struct {
    const char *mnemonics;
    void (*correct)(bina_op *op);
} corrections[] = {
    {"@(@(sqrt|rcp|rsqrt|round)s[sd]|cvt@(s[sdi]2s[sd]|pi2ps)|mov[lh]p[sd]|mov@(hl|lh)ps|pinsr?|insert@(ps|q)|extrq|bs["
     "fr]|cmov*|"
     "rdssp?)",
     keeps_destination},
    {"movs[sd]", merges_from_register},
    {"@(?(v)prefetch*|clflush*|clwb|cldemote|clevict?|v@(gather|scatter)pf*|bnd*)", moves_no_data},
    {"nop", does_nothing},
    {"@(push?(f*)|call|enter)", writes_below_stack},
    {"@(sh[lr]?(d)|sar|r[oc][lr])", shifts},
    {"@(cmps|scas|movs|lods|stos)[bwdq]", walks_strings},
    {"ad[co]x", uses_carry},
    {"vzeroupper", zeroes_upper_lanes},
    {"vzeroall", zeroes_vectors},
    {"?(f)xsave*", saves_state},
    {"?(f)xrstor*", restores_state},
    {"@(f!(xsave*|xrstor*)|emms)", uses_x87},
    {"syscall", calls_kernel},
    {"int", interrupts},
    {"xlat", indexes_by_al},
    {"@(?(v)?(p)maskmov*|v?(p)scatter[dq]*)", is_masked},
    {"v?(p)gather[dq]*", gathers},
    {"xchg", exchanges},
    {"@(pause|delay)", spins},
    {"@(movsx?(d)|cbw|cwde|cdqe)", extends_sign},
    {"jk?(n)zd", reads_its_mask},
    {"@(xor|sub|?(v)xorp[sd]|?(v)pxor*|?(v)psub[bwdq]|?(v)pcmpgt?|kxor*)", may_give_zero},
    {"@(?(v)pcmpeq?|kxnor*)", may_give_ones},
};

/* Bit 0 says that the mnemonic was looked up, and bit 1 + N that correction N applies. */
static uint32_t corrections_for(uint16_t mnemonic) {
    static _Atomic uint32_t known[ZYDIS_MNEMONIC_MAX_VALUE + 1];
    uint32_t found = known[mnemonic];
    if (found) return found;
    for (size_t i = 0; i < LENGTH(corrections); i++)
        if (!fnmatch(corrections[i].mnemonics, ZydisMnemonicGetString(mnemonic), FNM_EXTMATCH)) found |= 2u << i;
    known[mnemonic] = found | 1;
    return found | 1;
}

/* Zydis marks Knights Corner's destinations as masked even under k0. */
static void drop_absent_mask(bina_op *op) {
    bina_operand *to = &op->operands[0];
    if (op->encoding != BINA_MVEX || op->flags & BINA_OP_MASKED || !(to->flags & BINA_PARTIAL)) return;
    to->flags &= ~BINA_PARTIAL;
    bool fills_part = !fnmatch("vloadunpack*", ZydisMnemonicGetString(op->mnemonic), 0);
    if (op->class_ != BINA_CLASS_FMA && !fills_part) to->flags &= ~BINA_READ;
}

void x86_correct(bina_op *op) {
    drop_absent_mask(op);
    for (uint32_t left = corrections_for(op->mnemonic) >> 1; left; left &= left - 1)
        corrections[__builtin_ctz(left)].correct(op);
}
