/* x86-64, as the core sees it. */
#include "arch-x86_64/x86.h"

#include <elf.h>

static bool is_knights_corner(const ZydisDecodedInstruction *insn) {
    ZydisISAExt extension = insn->meta.isa_ext;
    return insn->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
           (extension == ZYDIS_ISA_EXT_KNC || extension == ZYDIS_ISA_EXT_KNCE || extension == ZYDIS_ISA_EXT_KNCV);
}

bool x86_read(const uint8_t *bytes, size_t size, x86_insn *out) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &out->insn, out->operands)) &&
           !is_knights_corner(&out->insn);
}

static x86_dialect dialect = {x86_read};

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

const char *x86_mnemonic_name(uint16_t mnemonic) { return ZydisMnemonicGetString(mnemonic); }

arch_relocation x86_relocation(uint32_t type) {
    switch (type) {
    case R_X86_64_64:
    case R_X86_64_DTPOFF64: return (arch_relocation){RELOCATION_ABSOLUTE, 8};
    case R_X86_64_32:
    case R_X86_64_32S:
    case R_X86_64_DTPOFF32: return (arch_relocation){RELOCATION_ABSOLUTE, 4};
    case R_X86_64_PC32:
    case R_X86_64_PLT32: return (arch_relocation){RELOCATION_PC_RELATIVE, 4};
    case R_X86_64_PC64: return (arch_relocation){RELOCATION_PC_RELATIVE, 8};
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX: return (arch_relocation){RELOCATION_GOT_LOAD, 4};
    case R_X86_64_GLOB_DAT:
    case R_X86_64_JUMP_SLOT: return (arch_relocation){RELOCATION_SLOT, 8};
    case R_X86_64_RELATIVE: return (arch_relocation){RELOCATION_REBASE, 8};
    case R_X86_64_IRELATIVE: return (arch_relocation){RELOCATION_IFUNC, 8};
    default: return (arch_relocation){RELOCATION_OTHER, 0};
    }
}

const arch arch_x86_64 = {X86_FAMILY("x86-64"), .machine = EM_X86_64, .step = step,
                          .decode = decode,     .print = print,       .codegen = &x86_codegen};
REGISTER_ARCH(arch_x86_64);
