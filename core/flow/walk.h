/* A function's instructions as recursive descent finds them: a graph of single instructions, not yet of blocks. */
#ifndef FLOW_WALK_H
#define FLOW_WALK_H

#include "flow/program.h"

/* Besides these, a node has the BINA_BLOCK flags that it gives its block. */
enum { NODE_LEADER = 1 << 16, NODE_ROOT = 1 << 17, NODE_TABLES_ONLY = 1 << 18, NODE_DECODED = 1 << 19 };

/* Nodes and links count from 1, so 0 is none. */
typedef struct node {
    uint64_t address;
    arch_step step;
    bina_regs writes;        /* once NODE_DECODED */
    uint32_t previous, next; /* by falling through */
    uint32_t first_link;     /* of those that arrive here */
    uint32_t first_table;    /* of an indirect jump */
    uint32_t flags, stamp;
    uint32_t insn; /* its index in the finished graph */
} node;

typedef struct link {
    uint32_t from, to, next;
    uint8_t kind;
} link;

enum { MAP_INSIDE = UINT32_MAX - 1, MAP_DATA = UINT32_MAX };

typedef struct walk {
    const bina_function *function;
    program *program;
    arena *memory;
    stepper code;
    uint32_t *map; /* for each byte: 0, the node that starts there, MAP_INSIDE or MAP_DATA */
    VEC(node) nodes;
    VEC(link) links;
    VEC(bina_table) tables; /* with nodes in place of instructions */
    index_vec waiting;      /* nodes whose successors are yet to be found */
    index_vec jumps;        /* the indirect ones */
    uint32_t jumps_tried;
    site_vec sites;
    address_vec taken;      /* addresses in the function that its code computes */
    address_vec references; /* for tables.c */
    uint8_t *boundaries;
    uint32_t new_flags; /* for each node that is made */
    index_vec queue;    /* for slice.c */
    uint32_t stamp;
    uint64_t steps; /* of all backward searches, which share a budget */
    bool overlaps;
} walk;

/* `map` is zeroed, and has total_size(function) entries. */
walk walk_begin(const bina_function *function, uint32_t *map, arena *memory);

/* Follows all that is reachable from an address. Gives its node, or 0 outside the function. */
uint32_t walk_from(walk *self, uint64_t address, uint32_t flags);

/* The whole function: its entries, then its labels, then what a sweep finds between. */
void walk_function(walk *self);

void walk_link(walk *self, uint32_t from, uint64_t target, bina_edge_kind kind);
void walk_mark_data(walk *self, uint64_t address, uint64_t size);
void walk_decode(const walk *self, uint32_t at, bina_op *op);

/* The node before another: the one that falls into it, or else the first that was seen to jump there. */
uint32_t walk_before(const walk *self, uint32_t at);

/* tables.c: links an indirect jump to the targets of its tables. May be called again as more code is found. */
void resolve_tables(walk *self, uint32_t jump);

/* slice.c: whether the register surely holds one constant just before a node. */
bool constant_before(walk *self, uint32_t at, bina_reg reg, int64_t *value);

/* bounds.c: how many values an index can have just before a node; 0 if that is not known. */
typedef struct bound {
    uint64_t count;
    bool checked; /* by a compare, and not only by a mask or the width of a type */
} bound;

bound bound_of(walk *self, uint32_t at, bina_operand index);

/* Whether two operands name the same register or the same memory. */
bool same_place(const bina_operand *a, const bina_operand *b);

/* indirect.c: what the stack says of a jump. */
typedef enum frame_state { FRAME_NONE, FRAME_LIVE, FRAME_LEFT } frame_state;

frame_state frame_at(walk *self, uint32_t jump);
void link_computed_gotos(walk *self);
void judge_other_jumps(walk *self);

#endif
