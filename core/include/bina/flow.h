/* Data flow: liveness, and how values and addresses move through loops. A result is computed on first use and lives as
 * long as its graph. Functions that return a pointer return nullptr if memory runs out. */
#ifndef BINA_FLOW_H
#define BINA_FLOW_H

#include <bina/binary.h>

#pragma GCC visibility push(default)

/* The registers and flags that are live just before each instruction, by the ABI. */
const bina_regs *bina_live(const bina_cfg *cfg);

/* The same by any convention, into an array of insn_count sets. Everything is live at a trap or an unresolved jump. */
bool bina_live_by(const bina_cfg *cfg, const bina_convention *convention, bina_regs *before);

/* How a value changes from one iteration of a loop to the next. */
typedef enum bina_stride_kind {
    BINA_STRIDE_CONSTANT, /* by `bytes`; 0 means invariant */
    BINA_STRIDE_SYMBOLIC, /* by a fixed amount that only a run can tell, such as the length of a row */
    BINA_STRIDE_IRREGULAR,
    BINA_STRIDE_INDIRECT /* with a value that the loop loads */
} bina_stride_kind;

typedef struct bina_stride {
    bina_stride_kind kind;
    int64_t bytes;
} bina_stride;

/* A register or a stack slot that moves by a fixed step. */
typedef struct bina_induction {
    bina_reg reg;  /* BINA_NO_REG for a stack slot */
    uint32_t insn; /* the last that updates it */
    bina_stride step;
} bina_induction;

typedef enum bina_origin {
    BINA_ORIGIN_UNKNOWN,
    BINA_ORIGIN_STACK,    /* this function's frame */
    BINA_ORIGIN_STATIC,   /* `source` is an address in the binary */
    BINA_ORIGIN_ARGUMENT, /* `source` counts the function's integer arguments from 0 */
    BINA_ORIGIN_LOADED    /* `source` is the address of the instruction that loaded or returned the pointer */
} bina_origin;

/* Accesses whose addresses differ by constants. */
typedef struct bina_stream {
    bina_stride stride; /* in the loop that was asked about */
    bina_origin origin; /* where its pointer comes from */
    uint64_t source;
    int64_t span; /* from the lowest byte to past the highest, within one iteration */
    uint32_t loads, stores;
} bina_stream;

typedef struct bina_access {
    uint32_t insn, stream;
    int64_t offset; /* from the stream's lowest byte */
    uint16_t size;
    uint8_t operand;
    bool load, store;
} bina_access;

/* `to` needs what `from` wrote `distance` iterations earlier. */
typedef struct bina_dependence {
    uint32_t from, to; /* instructions */
    uint32_t distance;
    bina_reg reg; /* BINA_NO_REG: through memory, by a store and a load of one stream */
} bina_dependence;

/* These cover the loop with all the loops inside it. Accesses are in the order in which an iteration runs them. The
 * stack accesses of push, pop, call and ret are left out. */
typedef struct bina_loop_flow {
    bina_regs reads, writes; /* a call counts by the ABI; what is read and not written is invariant */
    const bina_induction *inductions;
    const bina_stream *streams;
    const bina_access *accesses;
    const uint32_t *invariants; /* instructions that compute the same value in every iteration */
    uint32_t induction_count, stream_count, access_count, invariant_count;
    uint64_t trips; /* iterations for each entry, where the code fixes them; else 0 */
} bina_loop_flow;

const bina_loop_flow *bina_loop_flow_of(const bina_loop *loop);

/* The stride of a stream of `loop` in `outer`, which is that loop or one around it. */
bina_stride bina_stride_in(const bina_loop *loop, uint32_t stream, const bina_loop *outer);

/* Whether an operand of an instruction of the loop has the same value in every iteration. Memory that the loop does not
 * visibly write is taken to keep its value. */
bool bina_invariant(const bina_loop *loop, uint32_t insn, uint8_t operand);

/* The true dependences among the loop's instructions, sorted by `to`. Where paths bring a register from many
 * writers, the nearest eight count. */
const bina_dependence *bina_dependences(const bina_loop *loop, uint32_t *count);

/* A path goes once from the header back to it, and passes once through an inner loop. The count stops at UINT64_MAX. */
uint64_t bina_path_count(const bina_loop *loop);

/* Writes the blocks of path `index` into an array of loop->block_count, and returns how many; 0 if there is no such. */
uint32_t bina_path(const bina_loop *loop, uint64_t index, uint32_t *blocks);

#pragma GCC visibility pop
#endif
