#include "arch-x86_64/spelling.h"

#include <string.h>

#define M(name) ZYDIS_MNEMONIC_##name

static const char *const NAMES[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
    [M(JZ)] = "je",         [M(JNZ)] = "jne",       [M(JNB)] = "jae",       [M(JNBE)] = "ja",
    [M(JNL)] = "jge",       [M(JNLE)] = "jg",       [M(SETZ)] = "sete",     [M(SETNZ)] = "setne",
    [M(SETNB)] = "setae",   [M(SETNBE)] = "seta",   [M(SETNL)] = "setge",   [M(SETNLE)] = "setg",
    [M(CMOVZ)] = "cmove",   [M(CMOVNZ)] = "cmovne", [M(CMOVNB)] = "cmovae", [M(CMOVNBE)] = "cmova",
    [M(CMOVNL)] = "cmovge", [M(CMOVNLE)] = "cmovg", [M(PUSHFQ)] = "pushf",  [M(POPFQ)] = "popf",
    [M(IRETD)] = "iret",
};

static const char *const ATT_NAMES[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
    [M(CBW)] = "cbtw", [M(CWDE)] = "cwtl", [M(CDQE)] = "cltq", [M(CWD)] = "cwtd", [M(CDQ)] = "cltd", [M(CQO)] = "cqto",
};

static const char *size_suffix(unsigned bits) { return bits == 8 ? "b" : bits == 16 ? "w" : bits == 32 ? "l" : "q"; }

static const ZydisDecodedOperand *memory_operand(const shown_operands *shown) {
    for (int i = 0; i < shown->count; i++)
        if (shown->at[i]->type == ZYDIS_OPERAND_TYPE_MEMORY) return shown->at[i];
    return nullptr;
}

static const char *x87_suffix(const ZydisDecodedOperand *memory) {
    bool integer = memory->element_type == ZYDIS_ELEMENT_TYPE_INT;
    if (integer) return memory->size == 16 ? "s" : memory->size == 32 ? "l" : "ll";
    switch (memory->element_type) {
    case ZYDIS_ELEMENT_TYPE_FLOAT32: return "s";
    case ZYDIS_ELEMENT_TYPE_FLOAT64: return "l";
    case ZYDIS_ELEMENT_TYPE_FLOAT80: return "t";
    default: return "";
    }
}

/* A narrowing conversion's destination does not tell how wide its source in memory is. */
static const char *vector_suffix(const ZydisDecodedInstruction *insn, bool all_three) {
    if (insn->avx.broadcast.mode != ZYDIS_BROADCAST_MODE_INVALID) return "";
    return insn->avx.vector_length == 128 ? "x" : insn->avx.vector_length == 256 ? "y" : all_three ? "z" : "";
}

static bool has_register(const shown_operands *shown) {
    for (int i = 0; i < shown->count; i++)
        if (shown->at[i]->type == ZYDIS_OPERAND_TYPE_REGISTER) return true;
    return false;
}

/* AT&T syntax puts the size in the name, where no register tells it. */
static const char *att_suffix(const ZydisDecodedInstruction *insn, const shown_operands *shown) {
    const ZydisDecodedOperand *memory = memory_operand(shown);
    if (!memory) return "";
    switch (insn->mnemonic) {
    case M(CVTSI2SD):
    case M(CVTSI2SS):
    case M(VCVTSI2SD):
    case M(VCVTSI2SS):
    case M(VCVTSI2SH):
    case M(VCVTUSI2SD):
    case M(VCVTUSI2SS):
    case M(VCVTUSI2SH):
    case M(CRC32): return size_suffix(memory->size);
    case M(VCVTPD2PS):
    case M(VCVTPD2DQ):
    case M(VCVTTPD2DQ):
    case M(VCVTPD2UDQ):
    case M(VCVTTPD2UDQ):
    case M(VCVTQQ2PS):
    case M(VCVTUQQ2PS):
    case M(VCVTNEPS2BF16):
    case M(VCVTDQ2PH):
    case M(VCVTUDQ2PH):
    case M(VCVTPS2PHX): return vector_suffix(insn, false);
    case M(VFPCLASSPD):
    case M(VFPCLASSPS):
    case M(VFPCLASSPH):
    case M(VCVTPD2PH):
    case M(VCVTQQ2PH):
    case M(VCVTUQQ2PH): return vector_suffix(insn, true);
    case M(SHL):
    case M(SHR):
    case M(SAR):
    case M(ROL):
    case M(ROR):
    case M(RCL):
    case M(RCR): return size_suffix(memory->size);
    case M(PUSH):
    case M(POP): return memory->size == 16 ? "w" : "";
    case M(NOP): return size_suffix(insn->operand_width);
    case M(ADD):
    case M(ADC):
    case M(SUB):
    case M(SBB):
    case M(AND):
    case M(OR):
    case M(XOR):
    case M(CMP):
    case M(TEST):
    case M(MOV):
    case M(INC):
    case M(DEC):
    case M(NEG):
    case M(NOT):
    case M(MUL):
    case M(IMUL):
    case M(DIV):
    case M(IDIV):
    case M(BT):
    case M(BTS):
    case M(BTR):
    case M(BTC): return has_register(shown) ? "" : size_suffix(memory->size);
    default: break;
    }
    bool x87 = insn->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && (insn->opcode & 0xf8) == 0xd8;
    return x87 ? x87_suffix(memory) : "";
}

static bool is_string(const ZydisDecodedInstruction *insn) {
    return insn->meta.category == ZYDIS_CATEGORY_STRINGOP || insn->meta.category == ZYDIS_CATEGORY_IOSTRINGOP;
}

static char *spell_prefixes(const ZydisDecodedInstruction *insn, const uint8_t *bytes, const shown_operands *shown,
                            char *out) {
    bool compares = insn->attributes & ZYDIS_ATTRIB_ACCEPTS_REPE, has_memory = memory_operand(shown);
    for (int i = 0; i < insn->raw.prefix_count; i++) {
        bool ignored = insn->raw.prefixes[i].type == ZYDIS_PREFIX_TYPE_IGNORED;
        if (insn->raw.prefixes[i].type == ZYDIS_PREFIX_TYPE_MANDATORY && !is_string(insn)) continue;
        const char *name = nullptr;
        switch (bytes[i]) {
        case 0xf0: name = "lock"; break;
        case 0xf2:
            name = insn->attributes & ZYDIS_ATTRIB_HAS_BND        ? "bnd"
                   : insn->attributes & ZYDIS_ATTRIB_HAS_XACQUIRE ? "xacquire"
                                                                  : "repnz";
            break;
        case 0xf3:
            name = is_string(insn) && !compares                   ? "rep"
                   : insn->attributes & ZYDIS_ATTRIB_HAS_XRELEASE ? "xrelease"
                                                                  : "repz";
            break;
        case 0x2e: name = "cs"; break;
        case 0x3e: name = insn->attributes & ZYDIS_ATTRIB_HAS_NOTRACK ? "notrack" : "ds"; break;
        case 0x26: name = "es"; break;
        case 0x36: name = "ss"; break;
        case 0x64: name = has_memory ? nullptr : "fs"; break;
        case 0x65: name = has_memory ? nullptr : "gs"; break;
        case 0x66: name = ignored || insn->operand_width == 64 ? "data16" : nullptr; break;
        case 0x67: name = has_memory || insn->mnemonic == M(JECXZ) ? nullptr : "addr32"; break;
        case 0x48: name = insn->mnemonic == M(CALL) || insn->mnemonic == M(JMP) ? "rex.W" : nullptr; break;
        default: break;
        }
        if (name) out = stpcpy(stpcpy(out, name), " ");
    }
    return out;
}

/* The name that a comparison or a carry-less product takes from its immediate, split where that goes; or nullptr. */
static const char *predicate(const ZydisDecodedInstruction *insn, const char *name, size_t *stem) {
    static const char *const floats[] = {
        "eq",     "lt",     "le",    "unord",  "neq",    "nlt",      "nle",    "ord",   "eq_uq",   "nge",    "ngt",
        "false",  "neq_oq", "ge",    "gt",     "true",   "eq_os",    "lt_oq",  "le_oq", "unord_s", "neq_us", "nlt_uq",
        "nle_uq", "ord_s",  "eq_us", "nge_uq", "ngt_uq", "false_os", "neq_os", "ge_oq", "gt_oq",   "true_us"};
    static const char *const halves[] = {[0] = "lql", [1] = "hql", [0x10] = "lqh", [0x11] = "hqh"};
    if (!insn->raw.imm[0].size || insn->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT) return nullptr;
    uint8_t value = (uint8_t)insn->raw.imm[0].value.u;
    size_t vex = name[0] == 'v';
    *stem = vex + strlen("cmp");
    if (insn->opcode == 0xc2 && !strncmp(name + vex, "cmp", 3)) return value < (vex ? 32 : 8) ? floats[value] : nullptr;
    *stem = vex + strlen("pclmul");
    if (insn->mnemonic == M(PCLMULQDQ) || insn->mnemonic == M(VPCLMULQDQ))
        return value <= 0x11 ? halves[value] : nullptr;
    *stem = strlen("vpcmp");
    return (insn->opcode & 0xde) == 0x1e && !strncmp(name, "vpcmp", *stem) && value < 7 && value != 3 ? floats[value]
                                                                                                      : nullptr;
}

/* Old assemblers mixed up fsub with fsubr and fdiv with fdivr when st(i) is the destination, and AT&T syntax still
 * does. */
static const char *x87_swapped(const ZydisDecodedInstruction *insn) {
    static const char *const names[2][4] = {{"fsub", "fsubr", "fdiv", "fdivr"}, {"fsubp", "fsubrp", "fdivp", "fdivrp"}};
    bool swapped = insn->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && (insn->opcode | 2) == 0xde &&
                   insn->raw.modrm.mod == 3 && insn->raw.modrm.reg >= 4;
    return swapped ? names[insn->opcode == 0xde][insn->raw.modrm.reg - 4] : nullptr;
}

static const char *plain_name(const ZydisDecodedInstruction *insn, bool att) {
    bool far = insn->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
    if (insn->mnemonic == M(MOV) && (insn->raw.imm[0].size == 64 || insn->raw.disp.size == 64)) return "movabs";
    if (far && insn->mnemonic == M(RET)) return att ? "lret" : "retf";
    if (far && att && insn->operand_count_visible) return insn->mnemonic == M(CALL) ? "lcall" : "ljmp";
    if (att && ATT_NAMES[insn->mnemonic]) return ATT_NAMES[insn->mnemonic];
    if (att && x87_swapped(insn)) return x87_swapped(insn);
    return NAMES[insn->mnemonic] ? NAMES[insn->mnemonic] : ZydisMnemonicGetString(insn->mnemonic);
}

char *x86_spell(const x86_insn *from, const uint8_t *bytes, shown_operands *shown, bool att, char *out) {
    const ZydisDecodedInstruction *insn = &from->insn;
    out = spell_prefixes(insn, bytes, shown, out);
    const char *name = plain_name(insn, att);
    size_t stem;
    const char *middle = predicate(insn, name, &stem);
    if (middle) {
        shown->count--;
        return stpcpy(stpcpy(mempcpy(out, name, stem), middle), name + stem);
    }
    if (is_string(insn)) {
        out = mempcpy(out, name, strlen(name) - 1);
        bool needs_size = att && (!has_register(shown) || insn->meta.category == ZYDIS_CATEGORY_IOSTRINGOP);
        return stpcpy(out, needs_size ? size_suffix(memory_operand(shown)->size) : "");
    }
    bool extends = insn->mnemonic == M(MOVZX) || insn->mnemonic == M(MOVSX) || insn->mnemonic == M(MOVSXD);
    if (att && extends && shown->at[1]->size <= shown->at[0]->size &&
        (insn->opcode != 0x63 || insn->operand_width == 64))
        return stpcpy(stpcpy(mempcpy(out, name, 4), size_suffix(shown->at[1]->size)), size_suffix(shown->at[0]->size));
    return stpcpy(stpcpy(out, name), att ? att_suffix(insn, shown) : "");
}
