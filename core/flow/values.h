/* The values of a function's general registers and stack slots, as sums of symbols. One pass in reverse postorder finds
 * them: a location that a loop writes gets a new symbol at its header, which strides.c later turns into a closed form.
 */
#ifndef FLOW_VALUES_H
#define FLOW_VALUES_H

#include "flow/program.h"
#include "flow/terms.h"

#include <bina/flow.h>

/* A location is a general register, or REGISTERS plus the number of a stack slot. */
enum { REGISTERS = 16, MAX_LOCATIONS = 128, ACCESSES_PER_INSN = 2 };
__extension__ typedef unsigned __int128 location_set;

typedef struct loop_summary {
    bina_regs reads, writes;
    location_set written;
    uint32_t first_carried, carried_count; /* symbols */
} loop_summary;

typedef struct store {
    uint64_t address; /* a value, as one number */
    uint32_t loop;
} store;

typedef struct symbol_facts {
    value closed; /* of a carried symbol that moves by a fixed step: its start plus its steps */
    value step;
    bool is_closed;
    uint32_t asked; /* the question that `stride` answers */
    bina_stride stride;
} symbol_facts;

typedef struct values {
    const bina_cfg *cfg;
    algebra algebra;
    loop_summary *loops;
    uint32_t *positions;                   /* of each block in cfg->order */
    value (*addresses)[ACCESSES_PER_INSN]; /* of each instruction's memory operands, if it is in a loop */
    value *tested;                         /* for each block: the difference that its last flags tell of, or 0 */
    VEC(store) stores;                     /* by address */
    VEC(symbol_facts) facts;               /* for each symbol */
    uint32_t question, question_loop;
} values;

/* Under the graph's lock. */
values *values_of(const bina_cfg *cfg, arena *scratch);

static inline uint64_t address_key(value address) {
    return (uint64_t)address.sum << 32 | ((uint32_t)address.constant ^ 0x80000000);
}

static inline bool loop_within(const bina_loop *outer, uint32_t loop) { return loop - outer->index <= outer->nested; }

/* Whether an operand is an access that streams describe. */
static inline bool is_data_access(const bina_op *op, const bina_operand *operand) {
    bool own_stack = op->class_ == BINA_CLASS_STACK || op->class_ == BINA_CLASS_CALL || op->class_ == BINA_CLASS_RETURN;
    return operand->kind == BINA_MEMORY && !(own_stack && operand->flags & BINA_HIDDEN);
}

/* The registers that an instruction may change, where a call counts by the ABI. */
static inline bina_regs changed_by(const bina_isa *isa, const bina_op *op) {
    return is_call(op->flow) ? isa->abi.call_kills : op->writes;
}

/* frame.c: the stack slots whose values are followed: those that loops use as integers. */
typedef struct frame {
    int32_t *depths; /* how far the stack pointer has moved since the entry, before each instruction */
    bool has_frame_pointer;
    int64_t slots[MAX_LOCATIONS - REGISTERS];
    uint32_t slot_count;
} frame;

frame frame_of(const bina_cfg *cfg, arena *scratch);

/* The location that an operand names, or BINA_NONE; and all the slots that it overlaps. */
uint32_t location_of(const frame *self, const bina_isa *isa, uint32_t insn, const bina_operand *operand);
location_set slots_under(const frame *self, const bina_isa *isa, uint32_t insn, const bina_operand *operand);

/* strides.c */
void close_inductions(values *self);
value in_closed_form(values *self, value open);
bina_stride stride_of(values *self, value moving, const bina_loop *loop);

/* What is known of one loop. */
typedef struct loop_facts {
    bina_loop_flow flow;
    const uint32_t *blocks;      /* in reverse postorder */
    const value *addresses;      /* of each stream */
    const struct steady *steady; /* invariants.c */
    uint32_t steady_count;
    const bina_dependence *dependences;
    uint32_t dependence_count;
} loop_facts;

/* loop_flow.c: under the graph's lock. */
loop_facts *facts_of(const bina_loop *loop, arena *scratch);
uint32_t place_in(const bina_loop *loop, const loop_facts *facts, uint32_t block); /* in `blocks`, or BINA_NONE */

void find_streams(const bina_loop *loop, loop_facts *facts, arena *scratch);
void find_invariants(const bina_loop *loop, loop_facts *facts, arena *scratch);

#endif
