/* How binutils spells an instruction's name. */
#ifndef ARCH_X86_SPELLING_H
#define ARCH_X86_SPELLING_H

#include "arch-x86_64/x86.h"

/* The operands to print, in Intel's order. */
typedef struct shown_operands {
    const ZydisDecodedOperand *at[ZYDIS_MAX_OPERAND_COUNT];
    int count;
} shown_operands;

/* Writes the prefixes and the name, and returns their end. It drops an operand that the name takes in. */
char *x86_spell(const x86_insn *from, const uint8_t *bytes, shown_operands *shown, bool att, char *out);

#endif
