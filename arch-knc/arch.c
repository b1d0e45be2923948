/* Knights Corner: x86-64's integer and x87 instructions, with MVEX vectors and masks in place of MMX, SSE and AVX. */
#include "arch-x86_64/x86.h"

#include <string.h>

enum { EM_K1OM_MACHINE = 181 };

static bool is_own(const ZydisDecodedInstruction *insn) {
    ZydisISAExt extension = insn->meta.isa_ext;
    return extension == ZYDIS_ISA_EXT_KNC || extension == ZYDIS_ISA_EXT_KNCE || extension == ZYDIS_ISA_EXT_KNCV;
}

static bool uses_older_vectors(const x86_insn *from) {
    for (int i = 0; i < from->insn.operand_count_visible; i++) {
        if (from->operands[i].type != ZYDIS_OPERAND_TYPE_REGISTER) continue;
        ZydisRegisterClass kind = ZydisRegisterGetClass(from->operands[i].reg.value);
        if (kind == ZYDIS_REGCLASS_MMX || kind == ZYDIS_REGCLASS_XMM) return true;
    }
    return false;
}

/* A short displacement counts in units of the access. These read 32 bytes, and Zydis scales by 64. */
static void correct_displacement(x86_insn *out) {
    ZydisMnemonic name = out->insn.mnemonic;
    if (name != ZYDIS_MNEMONIC_VCVTPS2PD && name != ZYDIS_MNEMONIC_VCVTDQ2PD && name != ZYDIS_MNEMONIC_VCVTUDQ2PD)
        return;
    if (out->insn.raw.disp.size != 8 || out->insn.avx.broadcast.mode) return;
    ZydisDecodedOperand *source = &out->operands[out->insn.operand_count_visible - 1];
    source->mem.disp.value = (int8_t)(source->mem.disp.value / 64) * (int64_t)32;
    source->size = 32 * 8;
}

/* Zydis takes much of the integer arithmetic for floating point, and the other way round for the approximations. */
static void correct_elements(x86_insn *out) {
    const char *name = ZydisMnemonicGetString(out->insn.mnemonic);
    bool integer = !strncmp(name, "vp", 2) && strncmp(name, "vpackstore", 10) != 0,
         approximates = strstr(name, "23ps") || strstr(name, "log2ps");
    for (int i = 0; (integer || approximates) && i < out->insn.operand_count_visible; i++)
        if (out->operands[i].encoding != ZYDIS_OPERAND_ENCODING_MASK)
            out->operands[i].element_type = integer ? ZYDIS_ELEMENT_TYPE_INT : ZYDIS_ELEMENT_TYPE_FLOAT32;
}

static bool read_knc(const uint8_t *bytes, size_t size, x86_insn *out) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_KNC, ZYAN_TRUE);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &out->insn, out->operands))) return false;
    if (out->insn.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY) return !uses_older_vectors(out);
    correct_displacement(out);
    correct_elements(out);
    return is_own(&out->insn);
}

static x86_dialect dialect = {read_knc};

static void step(const uint8_t *bytes, size_t size, uint64_t address, arch_step *out) {
    x86_step(&dialect, bytes, size, address, out);
}

static bool decode(const uint8_t *bytes, size_t size, uint64_t address, bina_op *op) {
    return x86_decode(&dialect, bytes, size, address, op);
}

static size_t print(const uint8_t *bytes, size_t size, uint64_t address, bina_syntax syntax, char *text,
                    size_t capacity) {
    return x86_print(&dialect, bytes, size, address, syntax, text, capacity);
}

static const arch arch_knc = {X86_FAMILY("knc"), .machine = EM_K1OM_MACHINE, .step = step, .decode = decode,
                              .print = print};
REGISTER_ARCH(arch_knc);
