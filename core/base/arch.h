/* All that the core knows of an architecture. Each arch-NAME folder fills one of these. */
#ifndef BASE_ARCH_H
#define BASE_ARCH_H

#include <bina/insn.h>

/* The little that control flow needs of an instruction, which is far cheaper to get than a bina_op. */
typedef struct arch_step {
    uint64_t target; /* of a direct branch or call, or the pc-relative address in an operand; else 0 */
    uint16_t mnemonic;
    uint8_t size, flow;
    bool padding;       /* what compilers put between functions and before loops */
    bool takes_address; /* `target` is computed, and not accessed */
    bool odd;           /* valid, but far more likely to be data than a part of a program */
} arch_step;

/* An instruction's effect on one general register or memory operand, for the analyses that follow integer values. */
typedef enum effect_kind {
    EFFECT_OPAQUE,
    EFFECT_LINEAR,   /* to = left * left_scale + right * right_scale + constant; either source may be absent */
    EFFECT_PRODUCT,  /* to = left * right */
    EFFECT_MASK,     /* to = to & constant */
    EFFECT_SET_BITS, /* to = to | constant */
    EFFECT_SHIFT,    /* to = to >> constant, unsigned */
    EFFECT_COMPARE,  /* the flags tell of left - right, or of left - constant */
} effect_kind;

typedef struct arch_effect {
    effect_kind kind;
    bina_operand to, left, right; /* an absent one has size 0 */
    int64_t left_scale, right_scale, constant;
    int64_t stack_change; /* of push and pop, whose kind is EFFECT_OPAQUE */
} arch_effect;

/* When a conditional branch is taken, after a compare. The orders are unsigned. */
typedef enum arch_condition {
    IF_OTHER,
    IF_EQUAL,
    IF_UNEQUAL,
    IF_BELOW,
    IF_AT_LEAST,
    IF_AT_MOST,
    IF_ABOVE
} arch_condition;

/* What a relocation does. */
typedef enum relocation_kind {
    RELOCATION_OTHER,
    RELOCATION_ABSOLUTE,    /* symbol + addend */
    RELOCATION_PC_RELATIVE, /* symbol + addend - place */
    RELOCATION_GOT_LOAD,    /* the symbol's slot + addend - place */
    RELOCATION_SLOT,        /* the loader fills a GOT slot with the symbol */
    RELOCATION_REBASE,      /* load address + addend */
    RELOCATION_IFUNC        /* what the resolver at load address + addend returns */
} relocation_kind;

typedef struct arch_relocation {
    relocation_kind kind;
    uint8_t size;
} arch_relocation;

typedef struct arch {
    bina_isa isa;     /* first, so that one converts to the other */
    uint16_t machine; /* e_machine */
    uint8_t function_alignment;
    uint8_t entry_frame_size; /* how far the frame address lies above the stack pointer at a function's entry */
    uint8_t dwarf_stack_pointer;
    bina_reg dwarf_registers[33]; /* by their DWARF numbers */
    void (*step)(const uint8_t *bytes, size_t size, uint64_t address, arch_step *step);
    bool (*decode)(const uint8_t *bytes, size_t size, uint64_t address, bina_op *op);
    size_t (*print)(const uint8_t *bytes, size_t size, uint64_t address, bina_syntax syntax, char *text,
                    size_t capacity);
    void (*effect)(const bina_op *op, arch_effect *effect);
    arch_condition (*condition)(uint16_t mnemonic);
    arch_relocation (*relocation)(uint32_t type);
    const char *(*mnemonic_name)(uint16_t mnemonic);
    const char *(*reg_name)(bina_reg reg);
    const char *(*alias_name)(uint16_t alias);
    bina_reg (*reg_named)(const char *name);
    const struct codegen *codegen; /* nullptr if its programs cannot be rewritten */
} arch;

/* Each architecture enters itself into a list that the linker makes, so the core names none. */
#define REGISTER_ARCH(name) static const arch *const name##_entry [[gnu::used, gnu::section("bina_archs")]] = &(name)

const arch *arch_for_machine(uint16_t machine); /* or nullptr */

static inline const arch *arch_of(const bina_isa *isa) { return (const arch *)isa; }

#endif
