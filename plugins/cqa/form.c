/* Names an instruction by its mnemonic and the kinds of its operands. */
#include "core.h"

#include <stdio.h>
#include <string.h>

/* clang-format off */
typedef enum kind {
    NONE, R8, R16, R32, R64, XMM, YMM, ZMM, MASK, ST, MMX, SPECIAL, MEMORY, M8, M16, M32, M64, M80,
    INDEXED_X, INDEXED_Y, INDEXED_Z, SUM, SCALED_SUM, TRIPLE_SUM, PC_SUM, IMMEDIATE, TARGET
} kind;

static const char *const kind_names[] = {
    "", "r8", "r16", "r32", "r64", "x", "y", "z", "k", "st", "mm", "s", "m", "m8", "m16", "m32", "m64", "m80",
    "mx", "my", "mz", "a", "as", "a3", "ap", "i", "t"
};
/* clang-format on */

enum { KIND_BITS = 5, MAX_KINDS = 6 };

static kind by_size(kind smallest, unsigned size) { return smallest + (size > 1) + (size > 2) + (size > 4); }

static kind register_kind(const bina_isa *isa, const bina_operand *operand) {
    bina_regs reg = BINA_REG(operand->reg);
    if (reg & isa->general) return by_size(R8, operand->size);
    if (reg & isa->mask) return MASK;
    const char *name = bina_alias_name(isa, operand->alias);
    if (reg & isa->vector) return XMM + (name[0] - 'x');
    if (!strncmp(name, "st", 2)) return ST;
    return !strncmp(name, "mm", 2) ? MMX : SPECIAL;
}

static kind address_kind(const bina_operand *operand) {
    if (operand->flags & BINA_PC_RELATIVE) return PC_SUM;
    if (operand->index == BINA_NO_REG) return SUM;
    if (operand->base != BINA_NO_REG && operand->value) return TRIPLE_SUM;
    return operand->scale > 1 ? SCALED_SUM : SUM;
}

/* Memory needs a size only where no register tells it. */
static kind memory_kind(const bina_isa *isa, const bina_op *op, const bina_operand *operand) {
    if (BINA_REG(operand->index) & isa->vector)
        return INDEXED_X + (bina_alias_name(isa, operand->index_alias)[0] - 'x');
    for (int i = 0; i < op->visible_count; i++)
        if (op->operands[i].kind == BINA_REGISTER) return MEMORY;
    return operand->size > 8 ? M80 : by_size(M8, operand->size);
}

static uint32_t operand_kinds(const bina_isa *isa, const bina_op *op) {
    uint32_t kinds = 0;
    for (int i = 0, count = 0; i < op->visible_count && count < MAX_KINDS; i++) {
        const bina_operand *operand = &op->operands[i];
        kind k = TARGET;
        if (operand->flags & BINA_WRITEMASK) continue;
        if (operand->kind == BINA_REGISTER) k = register_kind(isa, operand);
        if (operand->kind == BINA_MEMORY) k = memory_kind(isa, op, operand);
        if (operand->kind == BINA_ADDRESS) k = address_kind(operand);
        if (operand->kind == BINA_IMMEDIATE) k = IMMEDIATE;
        kinds |= (uint32_t)k << KIND_BITS * count++;
    }
    return kinds;
}

static bool is_repeated(const bina_op *op) { return op->flags & BINA_OP_REPEATED && op->class_ == BINA_CLASS_STRING; }

uint64_t form_key(const bina_isa *isa, const bina_op *op) {
    return (uint64_t)op->mnemonic << 32 | (uint64_t)is_repeated(op) << 31 | operand_kinds(isa, op);
}

void form_text(const bina_isa *isa, const bina_op *op, char mnemonic[FORM_TEXT], char operands[FORM_TEXT]) {
    snprintf(mnemonic, FORM_TEXT, "%s%s", is_repeated(op) ? "rep-" : "", bina_mnemonic_name(isa, op->mnemonic));
    int length = 0;
    snprintf(operands, FORM_TEXT, "-");
    for (uint32_t kinds = operand_kinds(isa, op); kinds; kinds >>= KIND_BITS)
        length += snprintf(operands + length, (size_t)(FORM_TEXT - length), "%s%s", length ? "," : "",
                           kind_names[kinds % (1 << KIND_BITS)]);
}
