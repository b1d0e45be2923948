/* The cycle model. A body of instructions becomes a graph of uops, from which come the bounds and a short simulation.
 * doc/cycle-model.md describes the method. */
#ifndef CQA_ENGINE_H
#define CQA_ENGINE_H

#include "core.h"

#include <bina/flow.h>

/* Where a load or a store goes. */
typedef struct reference {
    int operand; /* -1: the instruction has none */
    int size, lanes;
    access_width width;
    uint64_t address; /* in the first iteration, in an imaginary run */
    int64_t stride;
    uint64_t alignment; /* that it is taken to have, whatever `address` says */
    bool regular;       /* moves by `stride` */
    float split;        /* the share of iterations in which a load crosses a cache line */
} reference;

/* One instruction of a body. */
typedef struct step {
    bina_op op;
    const char *name;
    const cost *cost;
    reference load, store;
    bool taken;
    bool fresh; /* a what-if: it needs only its last operand */

    /* Found by trace_addresses */
    int source, distance; /* the store that the load reads, and how many iterations ago; -1 for none */
    bool stalls;          /* that store cannot be forwarded */

    /* Found by build_graph */
    int decoded, slots; /* uops in the front end; and at issue. Both are 0 for a branch fused to the step before */
    bool fused, idiom, eliminated;
    int first_node, node_count, result;
} step;

/* `to` starts at least `latency` cycles after `from` did, `distance` iterations earlier. */
typedef struct edge {
    int from, distance;
    float latency;
    bina_reg reg; /* BINA_NO_REG: inside an instruction, or through memory */
} edge;

typedef enum role { ROLE_LOAD, ROLE_COMPUTE, ROLE_ADDRESS, ROLE_STORE, ROLE_EXTRA } role;

typedef struct node {
    const cost *cost; /* nullptr if it needs no port */
    float share;      /* how many times its uops run in an iteration */
    float latency;
    role role;
    int step, first_edge, edge_count;
    uint32_t closed; /* ports that it avoids while it has others */
} node;

static inline uint32_t open_ports(const node *n, const uop *u) {
    return u->ports & ~n->closed ? u->ports & ~n->closed : u->ports;
}

typedef enum bound {
    BOUND_RECURRENCE,
    BOUND_DIVIDER,
    BOUND_PORTS,
    BOUND_STORES,
    BOUND_FORWARDING,
    BOUND_TRANSITIONS,
    BOUND_ISSUE,
    BOUND_BRANCHES,
    BOUND_LOOP_BUFFER,
    BOUND_UOP_CACHE,
    BOUND_DECODER,
    BOUND_PREDECODER,
    BOUND_ROB,
    BOUND_SCHEDULER, /* what the simulation adds */
    BOUND_COUNT
} bound;

typedef struct estimate {
    double cycles, bounds[BOUND_COUNT];
    bound bound;
    uint32_t busiest;           /* the set of ports behind BOUND_PORTS */
    double pressure[MAX_PORTS]; /* cycles for which the simulation kept each port busy */
    double longest;             /* chain within one iteration */
    double groups;              /* issue groups of an in-order core */
    bool erratum;               /* a jump keeps the loop out of the uop cache */
    int chain;                  /* a node on the critical recurrence, or -1; engine.policy leads around it */
} estimate;

/* Memory that is reused from one body to the next. */
typedef struct buffer {
    void *data;
    size_t capacity;
} buffer;

enum { STEPS, ENTRY, EDITED, NODES, EDGES, POLICY, PATH, SCRATCH, BUFFER_COUNT };

enum { MEMO_SIZE = 1 << 15 };

typedef struct remembered {
    uint64_t hash;
    double cycles;
} remembered;

typedef struct engine {
    core core;
    const bina_isa *isa;
    buffer buffers[BUFFER_COUNT];

    remembered *memo; /* of the simulation */
    bool detailed;

    step *steps;
    int step_count;
    const bina_loop *loop; /* that the body is a path of, or nullptr */
    int odds;              /* the stack index of the loop's cqa.Odds, or 0 */
    bool entered;          /* the ENTRY buffer holds what the code before that loop leaves */
    bool unrolled;         /* repeated back to back, with no branch */
    bool placed;           /* its addresses are the real ones */
    bool independent;      /* a what-if: nothing but counters is carried from one iteration to the next */
    bool aligned;          /* a what-if: free of the accidents of layout and encoding */

    double commit_cycles, split_stores; /* found by trace_addresses */

    node *nodes;
    edge *edges;
    int *policy; /* for each node, its edge on the longest cycle */
    int node_count, edge_count, slots;
} engine;

/* Makes a buffer at least that large and keeps its contents. Raises a Lua error if memory runs out. */
void *reserve(engine *e, int which, size_t bytes);

/* body.c */
void clear_body(engine *e);
void add_step(engine *e, const bina_op *op, bool taken);
void add_block(engine *e, const bina_cfg *cfg, uint32_t block, uint32_t next);

static inline bool step_loads(const step *s) { return s->load.operand >= 0; }
static inline bool step_stores(const step *s) { return s->store.operand >= 0; }
bina_regs address_registers(const step *s, const reference *r);
bina_regs value_registers(const step *s);

/* paths.c: the paths that stand for a loop. Gives the weight of one, and its blocks in the PATH buffer. */
enum { MAX_PATHS = 8 };
int path_count(const bina_loop *loop);
double load_path(engine *e, int index, uint32_t *block_count);

/* The stages of an estimate, in order. */
void trace_addresses(engine *e);
void build_graph(engine *e);
void bound_front_end(const engine *e, estimate *out);
void bound_back_end(engine *e, estimate *out);
void bound_recurrence(engine *e, estimate *out);
double simulate(engine *e, estimate *out);
void run_in_order(engine *e, estimate *out);
void estimate_body(engine *e, bool simulated, estimate *out);

/* edit.c: applies the what-if described by a Lua table. Returns how many old iterations a new one does. */
double edit_body(engine *e, int options);

/* counts.c */
/* clang-format off */
#define COUNTS(X)                                                                                                      \
    X(instructions) X(bytes) X(slots) X(flop) X(loads) X(stores) X(bytes_loaded) X(bytes_stored) X(stack_loads)        \
    X(stack_stores) X(vectorizable) X(packed) X(vector_bytes) X(scalar_float) X(packed_float) X(packed_integer)        \
    X(adds) X(multiplies) X(fmas) X(divides) X(roots) X(conversions) X(shuffles) X(gathers) X(calls) X(branches)       \
    X(x87) X(legacy_simd) X(wide_simd) X(atomics) X(lcp) X(unlaminated) X(microcoded) X(stalls) X(split_loads)         \
    X(split_stores) X(irregular) X(prefetches)
/* clang-format on */

typedef struct counts {
#define FIELD(name) double name;
    COUNTS(FIELD)
#undef FIELD
    int width, element; /* bytes of the widest packed operation, and of the widest floating-point element */
    int lane;           /* bytes of an element of packed data */
} counts;

void count_body(const engine *e, double weight, counts *total);

/* traffic.c: the bytes that an iteration moves when its data is not in L1. */
typedef struct traffic {
    double read, updated, written, streamed; /* `streamed` is written with non-temporal stores */
    double far_lines;                        /* of those, lines too far apart for the prefetchers */
    double indirect;                         /* accesses whose lines no one can tell */
    int elements;                            /* of the densest array */
} traffic;

void measure_traffic(engine *e, double weight, int element, traffic *out);

/* shape.c: pushes a Lua table. */
void push_shape(engine *e, const bina_loop *loop);

/* listing.c: sets the fields of the Lua table on top of the stack. */
void push_chain(const engine *e, const estimate *result);
void push_listing(const engine *e, const estimate *result);

#endif
