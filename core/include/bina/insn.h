/* One instruction: what it is, its operands, and the registers that it reads and writes. */
#ifndef BINA_INSN_H
#define BINA_INSN_H

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

/* A register with its aliases merged: eax is rax, and xmm1 is zmm1. Each status flag is a register of its own.
 * x86-64 numbers them: 0-15 general (in encoding order), 16-47 vector, 48-55 mask, 56-61 cf pf af zf sf of,
 * 62 the x87 and MMX file, 63 all other state. */
typedef uint8_t bina_reg;
typedef uint64_t bina_regs; /* a set: bit N is register N */

enum { BINA_REG_COUNT = 64, BINA_NO_REG = 0xff, BINA_MAX_OPERANDS = 10 };
#define BINA_REG(reg) ((unsigned)(reg) < BINA_REG_COUNT ? (bina_regs)1 << ((reg) & 63) : 0)

/* What crosses a call or a return. */
typedef struct bina_convention {
    bina_regs call_reads, call_kills;             /* of a call to another object, or through a pointer */
    bina_regs local_call_reads, local_call_kills; /* of a direct call, where compilers may bend the ABI */
    bina_regs return_reads;
    bina_regs jump_reads; /* of an indirect jump, beyond what its known targets need */
} bina_convention;

/* An instruction set. */
typedef struct bina_isa {
    const char *name; /* "x86-64" or "knc" */
    bina_regs general, vector, mask, flags;
    bina_reg stack_pointer, frame_pointer, result;
    bina_reg arguments[6]; /* the integer ones, in order */
    bina_convention abi;
    uint16_t mnemonic_count;
} bina_isa;

/* How an instruction passes control on. */
typedef enum bina_flow {
    BINA_FLOW_NEXT,
    BINA_FLOW_BRANCH, /* conditional */
    BINA_FLOW_JUMP,
    BINA_FLOW_JUMP_INDIRECT,
    BINA_FLOW_CALL,
    BINA_FLOW_CALL_INDIRECT,
    BINA_FLOW_RETURN,
    BINA_FLOW_TRAP,   /* ud2, hlt */
    BINA_FLOW_INVALID /* one byte that does not decode */
} bina_flow;

/* What an instruction computes, on integers and floats, scalars and vectors alike. */
typedef enum bina_class {
    BINA_CLASS_OTHER,
    BINA_CLASS_MOVE, /* loads, stores, copies and extensions */
    BINA_CLASS_ADD,  /* and subtract, negate, lea */
    BINA_CLASS_MUL,
    BINA_CLASS_FMA,
    BINA_CLASS_DIV,
    BINA_CLASS_SQRT,
    BINA_CLASS_RECIPROCAL, /* the approximations rcp and rsqrt */
    BINA_CLASS_MINMAX,
    BINA_CLASS_LOGIC,
    BINA_CLASS_SHIFT,
    BINA_CLASS_BITS, /* counts, scans, extracts and deposits */
    BINA_CLASS_COMPARE,
    BINA_CLASS_SELECT, /* cmov, set, blend */
    BINA_CLASS_CONVERT,
    BINA_CLASS_SHUFFLE, /* and broadcast, insert, extract, pack */
    BINA_CLASS_GATHER,
    BINA_CLASS_SCATTER,
    BINA_CLASS_CRYPTO,
    BINA_CLASS_STRING,
    BINA_CLASS_STACK, /* push, pop, enter, leave */
    BINA_CLASS_BRANCH,
    BINA_CLASS_CALL,
    BINA_CLASS_RETURN,
    BINA_CLASS_NOP,
    BINA_CLASS_PREFETCH, /* and cache line flushes */
    BINA_CLASS_FENCE,
    BINA_CLASS_SYSTEM,
    BINA_CLASS_COUNT
} bina_class;

typedef enum bina_operand_kind {
    BINA_REGISTER,
    BINA_MEMORY,
    BINA_ADDRESS, /* has the form of memory but moves no data: lea, nop, prefetch */
    BINA_IMMEDIATE,
    BINA_TARGET /* of a direct branch or call */
} bina_operand_kind;

enum bina_operand_flags {
    BINA_READ = 1,
    BINA_WRITE = 2,
    BINA_PARTIAL = 4,      /* a write that may keep some of the old value; a register then has BINA_READ too */
    BINA_HIDDEN = 8,       /* not spelt in assembly, as the stack of push */
    BINA_PC_RELATIVE = 16, /* `value` is then the address itself, and there is no base */
    BINA_SIGNED = 32,      /* a source that is sign-extended */
    BINA_FLOAT = 64,
    BINA_WRITEMASK = 128 /* the {k1} of a masked instruction */
};

typedef struct bina_operand {
    uint8_t kind, flags;
    bina_reg reg;
    bina_reg base, index; /* BINA_NO_REG if absent; a vector index makes a gather or a scatter */
    uint8_t scale;
    uint8_t segment;                         /* 0, or 'f' or 'g' for thread-local memory */
    uint8_t element_size;                    /* bytes */
    uint16_t size;                           /* bytes used; of a gather's memory, one element */
    uint16_t alias, base_alias, index_alias; /* the registers as spelt, for bina_alias_name; 0 if absent */
    int64_t value;                           /* the immediate, displacement or target */
} bina_operand;

enum bina_op_flags {
    BINA_OP_LOAD = 1 << 0,
    BINA_OP_STORE = 1 << 1,
    BINA_OP_FLOAT = 1 << 2,  /* works on floating-point values */
    BINA_OP_SIMD = 1 << 3,   /* uses vector registers, if only for a scalar */
    BINA_OP_PACKED = 1 << 4, /* works on several elements */
    BINA_OP_X87 = 1 << 5,
    BINA_OP_ATOMIC = 1 << 6,
    BINA_OP_REPEATED = 1 << 7,    /* rep */
    BINA_OP_MASKED = 1 << 8,      /* by a mask register or a vector of signs */
    BINA_OP_ZEROING = 1 << 9,     /* {z} */
    BINA_OP_BROADCAST = 1 << 10,  /* {1toN} */
    BINA_OP_ZERO_IDIOM = 1 << 11, /* xor x,x and its kin: gives zero, and reads nothing */
    BINA_OP_ONES_IDIOM = 1 << 12, /* pcmpeq x,x: gives all ones, and reads nothing */
    BINA_OP_NONTEMPORAL = 1 << 13,
    BINA_OP_LCP = 1 << 14, /* a prefix changes the length of its immediate */
    BINA_OP_SYSCALL = 1 << 15,
    BINA_OP_SPINS = 1 << 16 /* pause: it marks a loop that waits for another thread */
};

typedef enum bina_encoding { BINA_LEGACY, BINA_VEX, BINA_EVEX, BINA_MVEX, BINA_XOP } bina_encoding;

/* A fully decoded instruction. Operands are in Intel's order, destination first, and hidden ones last. The flags and
 * the program counter are not among them. */
typedef struct bina_op {
    uint64_t address;
    bina_regs reads;       /* every input, addresses included */
    bina_regs writes;      /* everything that may change */
    bina_regs kills;       /* the part of `writes` whose old value is surely gone (legacy SSE keeps the upper lanes) */
    const char *extension; /* "BASE", "SSE2", "AVX2", "AVX512F_512" ... */
    const char *category;  /* as Intel XED has them: "BINARY", "COND_BR", "DATAXFER" ... */
    uint32_t flags;
    uint16_t mnemonic;
    uint8_t size, flow, class_, encoding;
    uint8_t width;        /* bytes of the widest vector operand that it uses, or 0 */
    uint8_t element_size; /* bytes */
    uint8_t opcode_offset, displacement_offset, displacement_size, immediate_size; /* in the encoding */
    uint8_t operand_count, visible_count;
    bina_operand operands[BINA_MAX_OPERANDS];
} bina_op;

typedef enum bina_syntax { BINA_ATT, BINA_INTEL } bina_syntax;

/* nullptr for an unknown name. */
const bina_isa *bina_isa_named(const char *name);

/* Decodes the first of `size` bytes, which lie at `address`. Where they are no instruction it returns false, and
 * `op` is one byte of BINA_FLOW_INVALID. */
bool bina_decode(const bina_isa *isa, const uint8_t *bytes, size_t size, uint64_t address, bina_op *op);

/* Writes that instruction's text into `text`, cut to `capacity` with its NUL, and returns the length. */
size_t bina_print(const bina_isa *isa, const uint8_t *bytes, size_t size, uint64_t address, bina_syntax syntax,
                  char *text, size_t capacity);

/* Intel's name in lower case, without prefixes or a size suffix: "movzx", "vaddpd", "jnz". */
const char *bina_mnemonic_name(const bina_isa *isa, uint16_t mnemonic);
const char *bina_class_name(bina_class class_);
const char *bina_reg_name(const bina_isa *isa, bina_reg reg);
const char *bina_alias_name(const bina_isa *isa, uint16_t alias);

/* Takes any alias, such as "eax" or "ymm3". BINA_NO_REG for an unknown name. */
bina_reg bina_reg_named(const bina_isa *isa, const char *name);

#pragma GCC visibility pop
#endif
