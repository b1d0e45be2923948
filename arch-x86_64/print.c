/* The text of an instruction as objdump has it, in AT&T or Intel syntax. Zydis's own AT&T output does not assemble. */
#include "arch-x86_64/spelling.h"

#include <bina/text.h>
#include <string.h>

#define M(name) ZYDIS_MNEMONIC_##name

enum { NAME_COLUMN = 6, LONGEST_TEXT = 384 };

typedef struct printer {
    const x86_insn *from;
    uint64_t address;
    bool att;
    char *out;
} printer;

static void put(printer *p, const char *text) {
    while (*text) *p->out++ = *text++;
}

static void put_hex(printer *p, uint64_t value) {
    put(p, "0x");
    p->out = bina_format_hex(p->out, value);
}

static void put_signed(printer *p, int64_t value, const char *plus) {
    put(p, value < 0 ? "-" : plus);
    put_hex(p, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

static void put_register(printer *p, ZydisRegister reg) {
    if (p->att) put(p, "%");
    put(p, ZydisRegisterGetString(reg));
}

static void put_x87_register(printer *p, const ZydisDecodedOperand *operand) {
    put(p, p->att ? "%st" : "st");
    if (operand->encoding == ZYDIS_OPERAND_ENCODING_NONE) return;
    put(p, (char[]){'(', (char)('0' + operand->reg.value - ZYDIS_REGISTER_ST0), ')', 0});
}

static bool is_broadcast(const ZydisDecodedInstruction *insn) {
    return insn->avx.broadcast.mode != ZYDIS_BROADCAST_MODE_INVALID && !insn->avx.broadcast.is_static;
}

static void put_intel_size(printer *p, const ZydisDecodedOperand *operand) {
    static const char *const names[] = {[1] = "BYTE",     [2] = "WORD",     [4] = "DWORD",
                                        [6] = "FWORD",    [8] = "QWORD",    [10] = "TBYTE",
                                        [16] = "XMMWORD", [32] = "YMMWORD", [64] = "ZMMWORD"};
    const ZydisDecodedInstruction *insn = &p->from->insn;
    unsigned size = operand->size / 8;
    if (insn->meta.category == ZYDIS_CATEGORY_PREFETCH || insn->mnemonic == M(CLFLUSH) ||
        insn->mnemonic == M(CLFLUSHOPT) || insn->mnemonic == M(CLWB))
        size = 1;
    bool sizeless = operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN || insn->raw.disp.size == 64 ||
                    insn->mnemonic == M(LDDQU) || insn->mnemonic == M(VLDDQU);
    if (sizeless || size > 64 || !names[size]) return;
    put(p, insn->mnemonic == M(CMPXCHG16B) ? "OWORD" : names[size]);
    put(p, is_broadcast(insn) ? " BCST " : " PTR ");
}

static void put_att_address(printer *p, const ZydisDecodedOperandMem *memory, const char *scale) {
    if (memory->disp.has_displacement) put_signed(p, memory->disp.value, "");
    put(p, "(");
    if (memory->base) put_register(p, memory->base);
    if (memory->index) {
        put(p, ",");
        put_register(p, memory->index);
        put(p, ",");
        put(p, scale);
    }
    put(p, ")");
}

static void put_intel_address(printer *p, const ZydisDecodedOperandMem *memory, const char *scale) {
    put(p, "[");
    if (memory->base) put_register(p, memory->base);
    if (memory->index) {
        if (memory->base) put(p, "+");
        put_register(p, memory->index);
        put(p, "*");
        put(p, scale);
    }
    if (memory->disp.has_displacement) put_signed(p, memory->disp.value, "+");
    put(p, "]");
}

static void put_memory(printer *p, const ZydisDecodedOperand *operand) {
    ZydisDecodedOperandMem spelt = operand->mem, *memory = &spelt;
    if (p->from->insn.mnemonic == M(XLAT)) spelt.index = ZYDIS_REGISTER_NONE;
    bool absolute = !memory->base && !memory->index, hidden = operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
    if (!p->att) put_intel_size(p, operand);
    if (memory->segment == ZYDIS_REGISTER_FS || memory->segment == ZYDIS_REGISTER_GS || hidden ||
        (absolute && !p->att)) {
        put_register(p, memory->segment ? memory->segment : ZYDIS_REGISTER_DS);
        put(p, ":");
    }
    if (absolute) {
        put_hex(p, (uint64_t)memory->disp.value);
    } else {
        (p->att ? put_att_address : put_intel_address)(p, memory, (char[]){(char)('0' + memory->scale), 0});
    }
}

static void put_immediate(printer *p, const ZydisDecodedOperand *operand) {
    const ZydisDecodedInstruction *insn = &p->from->insn;
    if (operand->imm.is_relative) {
        put_hex(p, p->address + insn->length + operand->imm.value.u);
    } else if (operand->encoding == ZYDIS_OPERAND_ENCODING_NONE) {
        put(p, "1");
    } else {
        unsigned bits = operand->imm.is_signed ? insn->operand_width : 64;
        if (p->att) put(p, "$");
        put_hex(p, bits < 64 ? operand->imm.value.u & (((uint64_t)1 << bits) - 1) : operand->imm.value.u);
    }
}

static void put_braced(printer *p, const char *text) {
    if (!text) return;
    put(p, "{");
    put(p, text);
    put(p, "}");
}

#define BROADCAST(name, text) [ZYDIS_BROADCAST_MODE_##name] = text
static void put_memory_decorations(printer *p) {
    static const char *const broadcasts[ZYDIS_BROADCAST_MODE_MAX_VALUE + 1] = {
        BROADCAST(1_TO_2, "1to2"),   BROADCAST(1_TO_4, "1to4"), BROADCAST(1_TO_8, "1to8"),  BROADCAST(1_TO_16, "1to16"),
        BROADCAST(1_TO_32, "1to32"), BROADCAST(4_TO_8, "4to8"), BROADCAST(4_TO_16, "4to16")};
    static const char *const conversions[] = {nullptr, "float16", "sint8", "uint8", "sint16", "uint16"};
    const ZydisDecodedInstruction *insn = &p->from->insn;
    if (is_broadcast(insn) && (p->att || insn->encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX))
        put_braced(p, broadcasts[insn->avx.broadcast.mode]);
    put_braced(p, conversions[insn->avx.conversion.mode]);
    if (insn->avx.has_eviction_hint) put(p, "{eh}");
}

static void put_mask(printer *p) {
    const ZydisDecodedInstructionAvx *avx = &p->from->insn.avx;
    if (!avx->mask.reg || avx->mask.reg == ZYDIS_REGISTER_K0) return;
    put(p, "{");
    put_register(p, avx->mask.reg);
    put(p, p->from->insn.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && p->from->insn.raw.evex.z ? "}{z}" : "}");
}

static void put_operand(printer *p, const ZydisDecodedOperand *operand) {
    ZydisInstructionCategory category = p->from->insn.meta.category;
    bool indirect = (category == ZYDIS_CATEGORY_CALL || category == ZYDIS_CATEGORY_UNCOND_BR) &&
                    operand->type != ZYDIS_OPERAND_TYPE_IMMEDIATE;
    if (p->att && indirect) put(p, "*");
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        put_memory(p, operand);
        put_memory_decorations(p);
    } else if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER) {
        put_immediate(p, operand);
    } else if (operand->reg.value >= ZYDIS_REGISTER_ST0 && operand->reg.value <= ZYDIS_REGISTER_ST7) {
        put_x87_register(p, operand);
    } else if (p->att && operand->reg.value == ZYDIS_REGISTER_DX && operand->encoding == ZYDIS_OPERAND_ENCODING_NONE) {
        put(p, "(%dx)");
    } else {
        put_register(p, operand->reg.value);
    }
}

static bool hides_top_of_stack(ZydisMnemonic mnemonic) {
    switch (mnemonic) {
    case M(FLD):
    case M(FST):
    case M(FSTP):
    case M(FXCH):
    case M(FCOM):
    case M(FCOMP):
    case M(FUCOM):
    case M(FUCOMP): return true;
    default: return false;
    }
}

static bool is_shown(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *operand, bool att) {
    bool implied = operand->encoding == ZYDIS_OPERAND_ENCODING_NONE;
    bool is_register = operand->type == ZYDIS_OPERAND_TYPE_REGISTER;
    if (insn->meta.category == ZYDIS_CATEGORY_STRINGOP || insn->meta.category == ZYDIS_CATEGORY_IOSTRINGOP)
        return operand->id < 2;
    if (insn->mnemonic == M(XLAT)) return !is_register;
    if (operand->id >= insn->operand_count_visible)
        return is_register && operand->reg.value == ZYDIS_REGISTER_XMM0 && insn->opcode_map == ZYDIS_OPCODE_MAP_0F38;
    if (is_register && implied && operand->reg.value == ZYDIS_REGISTER_ST0) return !hides_top_of_stack(insn->mnemonic);
    if (insn->mnemonic == M(NOP)) return operand->id == 0;
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && implied) return !att;
    return operand->encoding != ZYDIS_OPERAND_ENCODING_MASK;
}

/* Rounding belongs to the last vector operand. */
static void put_rounding(printer *p, const char *after) {
    static const char *const modes[] = {nullptr, "{rn", "{rd", "{ru", "{rz"};
    const ZydisDecodedInstructionAvx *avx = &p->from->insn.avx;
    if (!avx->has_sae && !avx->rounding.mode) return;
    put(p, avx->rounding.mode ? modes[avx->rounding.mode] : "{");
    put(p, !avx->has_sae ? "}" : avx->rounding.mode ? "-sae}" : "sae}");
    put(p, after);
}

static void put_operands(printer *p, const shown_operands *shown) {
    static const char *const swizzles[] = {nullptr, nullptr, "cdab", "badc", "dacb", "aaaa", "bbbb", "cccc", "dddd"};
    int last_vector = shown->count - 1;
    while (last_vector > 0 && shown->at[last_vector]->size < 128 &&
           shown->at[last_vector]->type != ZYDIS_OPERAND_TYPE_MEMORY &&
           (shown->at[last_vector]->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            (p->att && x86_reg(shown->at[last_vector]->reg.value) < ZMM0)))
        last_vector--;
    bool reversed = p->att && p->from->insn.mnemonic != M(ENTER);
    for (int n = 0; n < shown->count; n++) {
        int i = reversed ? shown->count - 1 - n : n;
        if (n) put(p, ",");
        if (i == last_vector && p->att) put_rounding(p, ",");
        put_operand(p, shown->at[i]);
        if (i == 0) put_mask(p);
        if (i == last_vector) put_braced(p, swizzles[p->from->insn.avx.swizzle.mode]);
        if (i == last_vector && !p->att) put_rounding(p, "");
    }
}

static char *print_whole(const x86_insn *from, const uint8_t *bytes, uint64_t address, bool att, char *text) {
    if (from->insn.length == 2 && bytes[0] == 0x66 && bytes[1] == 0x90)
        return stpcpy(text, att ? "xchg   %ax,%ax" : "xchg   ax,ax");
    shown_operands shown = {.count = 0};
    for (int i = 0; i < from->insn.operand_count; i++)
        if (is_shown(&from->insn, &from->operands[i], att)) shown.at[shown.count++] = &from->operands[i];
    printer p = {from, address, att, x86_spell(from, bytes, &shown, att, text)};
    if (!shown.count) return p.out;
    do put(&p, " ");
    while (p.out - text <= NAME_COLUMN);
    put_operands(&p, &shown);
    return p.out;
}

size_t x86_print(const x86_dialect *dialect, const uint8_t *bytes, size_t size, uint64_t address, bina_syntax syntax,
                 char *text, size_t capacity) {
    x86_insn from;
    char whole[LONGEST_TEXT];
    char *end = dialect->read(bytes, size, &from) ? print_whole(&from, bytes, address, syntax == BINA_ATT, whole)
                                                  : stpcpy(whole, "(bad)");
    size_t length = (size_t)(end - whole) < capacity ? (size_t)(end - whole) : capacity - !!capacity;
    if (capacity) *(char *)mempcpy(text, whole, length) = '\0';
    return length;
}
