/* A processor model as the engine reads it. model.lua parses the file, and doc/models.md explains the fields. */
#ifndef CQA_CORE_H
#define CQA_CORE_H

#include <bina/insn.h>
#include <lua.h>

enum { MAX_PORTS = 32, MAX_SCHEDULERS = 8, MAX_UOP_KINDS = 8, MAX_UNROLLED = 64, LINE = 64, PAGE = 4096 };

enum trait {
    ELIMINATED = 1 << 0,
    ZERO_IDIOM = 1 << 1,
    ONES_IDIOM = 1 << 2,
    FALSE_DEPENDENCE = 1 << 3,
    FUSES = 1 << 4,
    FUSES_ARITHMETIC = 1 << 5,
    FUSES_COUNT = 1 << 6,
    FOLDS = 1 << 7,
    COMPLEX_DECODER = 1 << 8,
    FLOAT_UNIT = 1 << 9,
    INTEGER_UNIT = 1 << 10,
    PAIRS_FIRST = 1 << 11,
    PAIRS_SECOND = 1 << 12,
    CHAINS = 1 << 13
};

typedef struct uop {
    uint32_t ports;
    int count;
    float hold;
    int scheduler; /* -1 for a resource that takes no entry, such as the divider */
} uop;

/* What an instruction form computes. Its loads and stores are priced apart. */
typedef struct cost {
    uint64_t key, work;     /* hashes of its form, and of its uops */
    float latency, from[3]; /* from[k]: the latency from operand k */
    int slots;              /* -1: by the core's usual rule */
    int issued;             /* uops that take a scheduler entry */
    unsigned traits;
    int kinds;
    uop uops[MAX_UOP_KINDS];
    bool known;
    char form[64];
} cost;

typedef enum access_width { WIDTH_NARROW, WIDTH_GENERAL, WIDTH_X, WIDTH_Y, WIDTH_Z, WIDTH_COUNT } access_width;

typedef struct scheduler {
    int size, queue;
    uint32_t ports;
} scheduler;

/* clang-format off */
#define CORE_SETTINGS(X)                                                                                               \
    X(vector_bits) X(issue_width) X(retire_width) X(rob) X(load_buffer) X(store_buffer) X(vector_registers)            \
    X(general_registers) X(issue_delay) X(binds_ports) X(in_order) X(predecode_bytes) X(predecode_width) X(lcp_stall)  \
    X(decoders) X(last_decoder_fuses) X(microcode_stall) X(uop_cache) X(uop_cache_width) X(uop_cache_block)            \
    X(uop_cache_block_uops) X(fetches_by_line) X(loop_buffer) X(jcc_erratum) X(macro_ops) X(complex_address) X(bypass) \
    X(renames_memory) X(forwarding_stall) X(store_chunk) X(stores_per_cycle) X(pointer_chase) X(joins_split_stores)    \
    X(dealt_integer) X(dealt_vector) X(bank_conflicts) X(sse_transition) X(uop_cache_pipes) X(open_lines)              \
    X(adder_conflicts) X(divider_conflicts) X(store_conflicts) X(fma_conflicts) X(narrow_complex)
/* clang-format on */

typedef struct core {
#define FIELD(name) int name;
    CORE_SETTINGS(FIELD)
#undef FIELD
    double taken_branches;
    int unroll[MAX_UNROLLED + 1];
    int port_count, scheduler_count;
    uint32_t dividers, closed_by_512;
    scheduler schedulers[MAX_SCHEDULERS];
    const cost *load[WIDTH_COUNT], *store[WIDTH_COUNT], *address[2], *unknown[2], *branch[2], *stack_sync, *lock;

    /* Forms are priced by the Lua model on first use, and kept in a hash table. */
    lua_State *lua;
    int model; /* its index on that stack */
    cost **costs;
    size_t cost_count, cost_capacity;
} core;

/* All of these may raise a Lua error. */
void core_load(core *c);
const cost *cost_named(core *c, const char *mnemonic, const char *operands);
const cost *cost_of(core *c, const bina_isa *isa, const bina_op *op);
void core_free(core *c);

/* The two halves of the name by which models know an instruction: "vaddpd" and "y,y,m". */
enum { FORM_TEXT = 32 };
void form_text(const bina_isa *isa, const bina_op *op, char mnemonic[FORM_TEXT], char operands[FORM_TEXT]);
uint64_t form_key(const bina_isa *isa, const bina_op *op);

#endif
