/* From Zydis's view of an instruction to a bina_op. */
#include "arch-x86_64/x86.h"

#include <string.h>

static bina_regs flag_regs(ZydisAccessedFlagsMask mask) {
    static const ZydisAccessedFlagsMask bits[] = {ZYDIS_CPUFLAG_CF, ZYDIS_CPUFLAG_PF, ZYDIS_CPUFLAG_AF,
                                                  ZYDIS_CPUFLAG_ZF, ZYDIS_CPUFLAG_SF, ZYDIS_CPUFLAG_OF};
    bina_regs regs = mask & ZYDIS_CPUFLAG_DF ? BINA_REG(OTHER_STATE) : 0;
    for (int flag = CF; flag <= OF; flag++)
        if (mask & bits[flag - CF]) regs |= BINA_REG(flag);
    return regs;
}

static void describe_register(const ZydisDecodedOperand *from, bina_operand *to) {
    to->kind = BINA_REGISTER;
    to->reg = x86_reg(from->reg.value);
    to->alias = from->reg.value;
    if (from->encoding == ZYDIS_OPERAND_ENCODING_MASK) to->flags |= BINA_WRITEMASK;
    bool narrow = to->reg < ZMM0 && to->size < 4, shared = to->reg >= X87;
    if (to->flags & BINA_WRITE && (narrow || shared)) to->flags |= BINA_PARTIAL;
    if (to->flags & BINA_PARTIAL) to->flags |= BINA_READ;
}

static void describe_memory(const ZydisDecodedInstruction *insn, const ZydisDecodedOperandMem *from, bina_operand *to) {
    bool accessed = from->type == ZYDIS_MEMOP_TYPE_MEM || from->type == ZYDIS_MEMOP_TYPE_VSIB;
    to->kind = accessed ? BINA_MEMORY : BINA_ADDRESS;
    to->segment = from->segment == ZYDIS_REGISTER_FS ? 'f' : from->segment == ZYDIS_REGISTER_GS ? 'g' : 0;
    to->base = x86_reg(from->base);
    to->index = x86_reg(from->index);
    to->base_alias = to->base == BINA_NO_REG ? 0 : from->base;
    to->index_alias = from->index;
    to->scale = from->scale;
    to->value = from->disp.value;
    if (ZydisRegisterGetClass(from->base) == ZYDIS_REGCLASS_IP) {
        to->flags |= BINA_PC_RELATIVE;
        to->value += insn->length;
    }
}

static bina_operand describe_operand(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *from) {
    bina_operand to = {.reg = BINA_NO_REG, .base = BINA_NO_REG, .index = BINA_NO_REG, .size = from->size / 8};
    to.element_size = from->element_size <= 8 * UINT8_MAX ? from->element_size / 8 : 0;
    if (from->actions & ZYDIS_OPERAND_ACTION_MASK_READ) to.flags |= BINA_READ;
    if (from->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) to.flags |= BINA_WRITE;
    if (from->actions & ZYDIS_OPERAND_ACTION_CONDWRITE) to.flags |= BINA_PARTIAL;
    if (from->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN) to.flags |= BINA_HIDDEN;
    if (from->element_type >= ZYDIS_ELEMENT_TYPE_FLOAT16 && from->element_type <= ZYDIS_ELEMENT_TYPE_FLOAT80)
        to.flags |= BINA_FLOAT;
    if (from->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        describe_register(from, &to);
    } else if (from->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        describe_memory(insn, &from->mem, &to);
    } else {
        to.kind = from->imm.is_relative ? BINA_TARGET : BINA_IMMEDIATE;
        to.value = from->imm.value.s + (from->imm.is_relative ? insn->length : 0);
    }
    return to;
}

/* The flags, rip, control registers, and the k0 that stands for "no mask". */
static bool is_left_out(const bina_operand *operand) {
    if (operand->kind != BINA_REGISTER) return false;
    if (operand->flags & BINA_WRITEMASK) return operand->reg == K0;
    return operand->reg == BINA_NO_REG || (operand->reg == OTHER_STATE && operand->flags & BINA_HIDDEN);
}

static void describe_operands(const x86_insn *from, bina_op *op) {
    for (int i = 0; i < from->insn.operand_count; i++) {
        bina_operand operand = describe_operand(&from->insn, &from->operands[i]);
        if (is_left_out(&operand)) continue;
        op->operands[op->operand_count++] = operand;
        if (i < from->insn.operand_count_visible) op->visible_count = op->operand_count;
    }
}

static uint8_t opcode_offset(const ZydisDecodedInstruction *insn) {
    if (insn->attributes & ZYDIS_ATTRIB_HAS_MODRM) return insn->raw.modrm.offset - 1;
    return insn->length - 1 - (insn->raw.disp.size + insn->raw.imm[0].size + insn->raw.imm[1].size) / 8;
}

static bina_encoding encoding_of(const ZydisDecodedInstruction *insn) {
    switch (insn->encoding) {
    case ZYDIS_INSTRUCTION_ENCODING_VEX: return BINA_VEX;
    case ZYDIS_INSTRUCTION_ENCODING_EVEX: return BINA_EVEX;
    case ZYDIS_INSTRUCTION_ENCODING_MVEX: return BINA_MVEX;
    case ZYDIS_INSTRUCTION_ENCODING_XOP: return BINA_XOP;
    default: return BINA_LEGACY;
    }
}

static uint32_t prefix_flags(const ZydisDecodedInstruction *insn) {
    const char *name = ZydisMnemonicGetString(insn->mnemonic);
    uint32_t flags = 0;
    if (insn->attributes & ZYDIS_ATTRIB_HAS_LOCK) flags |= BINA_OP_ATOMIC;
    if (insn->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE))
        flags |= BINA_OP_REPEATED;
    if (insn->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE && insn->raw.imm[0].size == 16) flags |= BINA_OP_LCP;
    if (insn->avx.mask.mode > ZYDIS_MASK_MODE_DISABLED && insn->avx.mask.reg != ZYDIS_REGISTER_K0)
        flags |= BINA_OP_MASKED;
    if (insn->avx.mask.mode == ZYDIS_MASK_MODE_ZEROING) flags |= BINA_OP_ZEROING;
    if (insn->avx.broadcast.mode && !insn->avx.broadcast.is_static) flags |= BINA_OP_BROADCAST;
    if (strstr(name, "movnt") || strstr(name, "movnr")) flags |= BINA_OP_NONTEMPORAL;
    if (insn->meta.isa_ext == ZYDIS_ISA_EXT_X87 || insn->meta.category == ZYDIS_CATEGORY_X87_ALU)
        flags |= BINA_OP_X87 | BINA_OP_FLOAT;
    return flags;
}

static void add_operand_use(const bina_operand *operand, bina_op *op) {
    op->reads |= BINA_REG(operand->base) | BINA_REG(operand->index);
    if (operand->kind == BINA_MEMORY) {
        if (operand->flags & BINA_READ) op->flags |= BINA_OP_LOAD;
        if (operand->flags & BINA_WRITE) op->flags |= BINA_OP_STORE;
    } else if (operand->kind == BINA_REGISTER) {
        if (operand->flags & BINA_READ) op->reads |= BINA_REG(operand->reg);
        if (operand->flags & BINA_WRITE) op->writes |= BINA_REG(operand->reg);
        if ((operand->flags & (BINA_WRITE | BINA_PARTIAL)) == BINA_WRITE) op->kills |= BINA_REG(operand->reg);
    }
}

static bool is_vector(const bina_operand *operand) {
    return BINA_REG(operand->reg) & X86_VECTORS || ZydisRegisterGetClass(operand->alias) == ZYDIS_REGCLASS_MMX;
}

/* The width and the type of the elements. A conversion is described by its floating-point side. */
static void describe_data(bina_op *op) {
    const bina_operand *typical = op->operand_count ? op->operands : nullptr;
    unsigned narrowest = UINT16_MAX, widest = 0;
    for (const bina_operand *operand = op->operands; operand < op->operands + op->visible_count; operand++) {
        if (operand->kind != BINA_MEMORY && !is_vector(operand)) continue;
        if (operand->size < narrowest) narrowest = operand->size;
        if (!is_vector(operand)) continue;
        if (!(op->flags & BINA_OP_SIMD) || operand->flags & ~typical->flags & BINA_FLOAT) typical = operand;
        if (operand->size > widest) widest = operand->size;
        op->flags |= BINA_OP_SIMD;
    }
    if (!typical) return;
    op->element_size = typical->element_size;
    if (!(op->flags & BINA_OP_SIMD)) return;
    if (typical->flags & BINA_FLOAT) op->flags |= BINA_OP_FLOAT;
    if (!x86_is_scalar(op->mnemonic)) op->flags |= BINA_OP_PACKED;
    op->width = op->flags & BINA_OP_PACKED ? widest : narrowest <= 8 ? narrowest : op->element_size;
}

void x86_describe(const x86_insn *from, bina_op *op) {
    const ZydisDecodedInstruction *insn = &from->insn;
    *op = (bina_op){.extension = ZydisISASetGetString(insn->meta.isa_set),
                    .category = ZydisCategoryGetString(insn->meta.category),
                    .flags = prefix_flags(insn),
                    .mnemonic = insn->mnemonic,
                    .size = insn->length,
                    .flow = x86_flow(insn),
                    .class_ = x86_class(insn),
                    .encoding = encoding_of(insn),
                    .opcode_offset = opcode_offset(insn),
                    .displacement_offset = insn->raw.disp.offset,
                    .displacement_size = insn->raw.disp.size / 8,
                    .immediate_size = (insn->raw.imm[0].size + insn->raw.imm[1].size) / 8};
    if (insn->meta.isa_ext == ZYDIS_ISA_EXT_BASE || insn->meta.isa_ext == ZYDIS_ISA_EXT_LONGMODE)
        op->extension = "BASE";
    const ZydisAccessedFlags *flags = insn->cpu_flags;
    if (flags) {
        op->reads = flag_regs(flags->tested);
        op->writes = flag_regs(flags->modified | flags->set_0 | flags->set_1 | flags->undefined);
        op->kills = op->writes & X86_FLAGS;
    }
    describe_operands(from, op);
    x86_correct(op);
    for (int i = 0; i < op->operand_count; i++) add_operand_use(&op->operands[i], op);
    describe_data(op);
}
