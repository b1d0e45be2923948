/* The integer arithmetic that addresses, loop counters and jump tables are made of. */
#include "arch-x86_64/x86.h"

static bina_operand general(bina_reg reg) {
    return (bina_operand){.reg = reg, .base = BINA_NO_REG, .index = BINA_NO_REG, .size = reg == BINA_NO_REG ? 0 : 8};
}

static bool is_high_byte(const bina_operand *operand) {
    return operand->alias >= ZYDIS_REGISTER_AH && operand->alias <= ZYDIS_REGISTER_BH;
}

static bool is_integer(const bina_op *op) {
    for (int i = 0; i < op->visible_count; i++) {
        const bina_operand *operand = &op->operands[i];
        if (operand->kind == BINA_REGISTER && (operand->reg >= ZMM0 || is_high_byte(operand))) return false;
    }
    return true;
}

/* Adds scale * operand to a linear effect. */
static void add_term(arch_effect *effect, const bina_operand *operand, int64_t scale) {
    effect->kind = EFFECT_LINEAR;
    if (operand->kind == BINA_IMMEDIATE) {
        effect->constant = (int64_t)((uint64_t)effect->constant + (uint64_t)operand->value * (uint64_t)scale);
    } else if (!effect->left.size) {
        effect->left = *operand;
        effect->left_scale = scale;
    } else {
        effect->right = *operand;
        effect->right_scale = scale;
    }
}

static void add_address(arch_effect *effect, const bina_operand *address) {
    bina_operand base = general(address->base), index = general(address->index);
    add_term(effect, &base, 1);
    add_term(effect, &index, address->scale);
    effect->constant = address->value;
}

static void multiply(const bina_op *op, arch_effect *effect) {
    const bina_operand *operands = op->operands;
    if (op->visible_count == 3) {
        add_term(effect, &operands[1], operands[2].value);
    } else if (op->visible_count == 2) {
        effect->kind = EFFECT_PRODUCT;
        effect->left = operands[0];
        effect->right = operands[1];
    }
}

static void with_constant(arch_effect *effect, effect_kind kind, const bina_operand *source) {
    if (source->kind != BINA_IMMEDIATE) return;
    effect->kind = kind;
    effect->left = effect->to;
    effect->constant = source->value;
}

static void compare(arch_effect *effect, const bina_operand *with) {
    effect->kind = EFFECT_COMPARE;
    effect->left = effect->to;
    effect->to.size = 0;
    if (with->kind == BINA_IMMEDIATE) effect->constant = with->value;
    if (with->kind != BINA_IMMEDIATE) effect->right = *with;
}

void x86_effect(const bina_op *op, arch_effect *effect) {
    const bina_operand *to = &op->operands[0], *from = &op->operands[1];
    *effect = (arch_effect){.kind = EFFECT_OPAQUE};
    if (op->mnemonic == ZYDIS_MNEMONIC_PUSH || op->mnemonic == ZYDIS_MNEMONIC_PUSHFQ) effect->stack_change = -8;
    if (op->mnemonic == ZYDIS_MNEMONIC_POP || op->mnemonic == ZYDIS_MNEMONIC_POPFQ) effect->stack_change = 8;
    if (!op->operand_count || !is_integer(op)) return;
    effect->to = *to;
    if (op->flags & BINA_OP_ZERO_IDIOM) {
        effect->kind = EFFECT_LINEAR;
        return;
    }
    switch (op->mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_CWDE:
    case ZYDIS_MNEMONIC_CDQE: add_term(effect, from, 1); break;
    case ZYDIS_MNEMONIC_LEA: add_address(effect, from); break;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        add_term(effect, to, 1);
        add_term(effect, from, op->mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1);
        break;
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        add_term(effect, to, 1);
        effect->constant = op->mnemonic == ZYDIS_MNEMONIC_INC ? 1 : -1;
        break;
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_NOT:
        add_term(effect, to, -1);
        effect->constant = op->mnemonic == ZYDIS_MNEMONIC_NOT ? -1 : 0;
        break;
    case ZYDIS_MNEMONIC_SHL:
        if (from->kind == BINA_IMMEDIATE && from->value < 32) add_term(effect, to, (int64_t)1 << from->value);
        break;
    case ZYDIS_MNEMONIC_IMUL: multiply(op, effect); break;
    case ZYDIS_MNEMONIC_AND: with_constant(effect, EFFECT_MASK, from); break;
    case ZYDIS_MNEMONIC_OR: with_constant(effect, EFFECT_SET_BITS, from); break;
    case ZYDIS_MNEMONIC_SHR: with_constant(effect, EFFECT_SHIFT, from); break;
    case ZYDIS_MNEMONIC_CMP: compare(effect, from); break;
    default: break;
    }
}

arch_condition x86_condition(uint16_t mnemonic) {
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_JZ: return IF_EQUAL;
    case ZYDIS_MNEMONIC_JNZ: return IF_UNEQUAL;
    case ZYDIS_MNEMONIC_JB: return IF_BELOW;
    case ZYDIS_MNEMONIC_JNB: return IF_AT_LEAST;
    case ZYDIS_MNEMONIC_JBE: return IF_AT_MOST;
    case ZYDIS_MNEMONIC_JNBE: return IF_ABOVE;
    default: return IF_OTHER;
    }
}
