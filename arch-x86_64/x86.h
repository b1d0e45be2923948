/* What the files of this folder, and Knights Corner's, share. */
#ifndef ARCH_X86_H
#define ARCH_X86_H

#include "base/arch.h"

#include <Zydis/Zydis.h>

enum x86_register {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    ZMM0 = 16,
    K0 = 48,
    CF = 56,
    PF,
    AF,
    ZF,
    SF,
    OF,
    X87,
    OTHER_STATE
};

#define X86_GENERAL ((bina_regs)0xffff)
#define X86_VECTORS ((bina_regs)0xffffffff << ZMM0)
#define X86_MASKS ((bina_regs)0xff << K0)
#define X86_FLAGS ((bina_regs)0x3f << CF)

typedef struct x86_insn {
    ZydisDecodedInstruction insn;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
} x86_insn;

/* One member of the family. Each keeps a memory of its own of the instructions that it has met. */
typedef struct x86_dialect {
    bool (*read)(const uint8_t *bytes, size_t size, x86_insn *out); /* false if they are not of this dialect */
    struct x86_memo *_Atomic memo;
} x86_dialect;

extern const arch arch_x86_64;
extern const struct codegen x86_codegen;

/* Zydis's view of an x86-64 instruction; false for Knights Corner's. */
bool x86_read(const uint8_t *bytes, size_t size, x86_insn *out);

/* The hooks of `arch`, for any dialect. */
void x86_step(x86_dialect *dialect, const uint8_t *bytes, size_t size, uint64_t address, arch_step *step);
bool x86_decode(x86_dialect *dialect, const uint8_t *bytes, size_t size, uint64_t address, bina_op *op);
size_t x86_print(const x86_dialect *dialect, const uint8_t *bytes, size_t size, uint64_t address, bina_syntax syntax,
                 char *text, size_t capacity);
void x86_effect(const bina_op *op, arch_effect *effect);
arch_condition x86_condition(uint16_t mnemonic);
arch_relocation x86_relocation(uint32_t type);
const char *x86_mnemonic_name(uint16_t mnemonic);
const char *x86_reg_name(bina_reg reg);
const char *x86_alias_name(uint16_t alias);
bina_reg x86_reg_named(const char *name);

bina_reg x86_reg(ZydisRegister alias); /* BINA_NO_REG for none, rip and the flags */

/* From Zydis's view to bina's, at address 0, with Zydis's operand data corrected. */
void x86_describe(const x86_insn *from, bina_op *op);
void x86_correct(bina_op *op);
bina_class x86_class(const ZydisDecodedInstruction *insn);
bina_flow x86_flow(const ZydisDecodedInstruction *insn);
bool x86_is_scalar(ZydisMnemonic mnemonic); /* uses one element of its vector registers */

#define X86_ARGUMENTS (BINA_REG(RDI) | BINA_REG(RSI) | BINA_REG(RDX) | BINA_REG(RCX) | BINA_REG(R8) | BINA_REG(R9))
#define X86_PRESERVED (BINA_REG(RBX) | BINA_REG(RSP) | BINA_REG(RBP) | (bina_regs)0xf << R12 | BINA_REG(OTHER_STATE))
#define X86_CALL_READS                                                                                                 \
    (X86_ARGUMENTS | BINA_REG(RAX) | BINA_REG(R10) | BINA_REG(RSP) | (bina_regs)0xff << ZMM0 | BINA_REG(OTHER_STATE))
#define X86_RESULTS (BINA_REG(RAX) | BINA_REG(RDX) | (bina_regs)3 << ZMM0 | BINA_REG(X87))

#define X86_DWARF_REGISTERS                                                                                            \
    {RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15, BINA_NO_REG,                        \
     16,  17,  18,  19,  20,  21,  22,  23,  24, 25, 26,  27,  28,  29,  30,  31}

/* The fields of `arch` that all dialects have in common. A direct call kills the flags alone, since gcc keeps values in
 * scratch registers across a call to a function that it has seen. */
#define X86_FAMILY(isa_name)                                                                                           \
    .isa = {isa_name,                                                                                                  \
            X86_GENERAL,                                                                                               \
            X86_VECTORS,                                                                                               \
            X86_MASKS,                                                                                                 \
            X86_FLAGS,                                                                                                 \
            RSP,                                                                                                       \
            RBP,                                                                                                       \
            RAX,                                                                                                       \
            {RDI, RSI, RDX, RCX, R8, R9},                                                                              \
            {X86_CALL_READS, ~X86_PRESERVED, X86_CALL_READS, X86_FLAGS, X86_PRESERVED | X86_RESULTS},                  \
            ZYDIS_MNEMONIC_MAX_VALUE + 1},                                                                             \
    .function_alignment = 16, .entry_frame_size = 8, .dwarf_stack_pointer = 7, .dwarf_registers = X86_DWARF_REGISTERS, \
    .effect = x86_effect, .condition = x86_condition, .relocation = x86_relocation,                                    \
    .mnemonic_name = x86_mnemonic_name, .reg_name = x86_reg_name, .alias_name = x86_alias_name,                        \
    .reg_named = x86_reg_named

#endif
