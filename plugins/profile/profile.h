/* The C part of `profile`: recording, the stored counts, and the records that are too many for Lua. */
#ifndef PROFILE_H
#define PROFILE_H

#include <bina.h>
#include <lauxlib.h>

/* profile.counts is COUNTS_MAGIC, then entries of five LEB128 numbers: a kind and four fields. It speaks of addresses
 * alone, so it stays good when a later bina finds other blocks. They count from the function, and may wrap around. */
#define COUNTS_MAGIC "bina counts 1\n"

typedef enum entry_kind {
    ENTRY_FUNCTION, /* address, thread, object: the entries that follow are its */
    ENTRY_RUN,      /* address, how many instructions in a row, -, count */
    ENTRY_EDGE,     /* from, to, its bina_edge_kind, count */
    ENTRY_UNKNOWN,  /* likewise, for an edge that could not be counted */
    ENTRY_ARRIVAL,  /* block, -, -, count */
    ENTRY_LEAVING,  /* likewise */
    ENTRY_TRIPS,    /* header, bucket, -, entries */
    ENTRY_TARGET,   /* instruction, target address, 1 + its object, count */
    ENTRY_BRANCH,   /* the branch's last byte, mispredictions, -, executions that were sampled */
    ENTRY_STUBS     /* 0, -, -, instructions that the function's calls ran in the PLT */
} entry_kind;

typedef struct entry {
    uint64_t kind, address, other, object, count;
} entry;

enum { BUCKETS = BINA_TRIP_COUNTERS - BINA_TRIP_BUCKETS, BINDINGS = 4093 };

/* counts.c: stored counts, added up over threads, ranks and runs. */
typedef struct call_target {
    uint32_t insn;
    const bina_function *callee; /* nullptr if unknown */
    uint64_t count;
} call_target;

typedef struct branch_count {
    uint64_t sampled, missed;
} branch_count;

typedef struct function_counts {
    const bina_function *function;
    const char *object;                       /* the original's path */
    uint64_t instructions, stub_instructions; /* the first has the second in it, as callgrind's count does */
    uint64_t *insns, *edges, *arrivals, *leavings;
    uint64_t (*trips)[BUCKETS]; /* for each loop */
    branch_count *branches;     /* for each block */
    call_target *targets;
    size_t target_count;
} function_counts;

typedef struct object_counts {
    const bina_binary *binary;
    char *path;
    function_counts **functions; /* by index; nullptr for those that never ran */
    uint32_t function_count;
} object_counts;

typedef struct counts {
    object_counts *objects; /* in the order of loading */
    size_t object_count;
    uint64_t instructions;
    struct binding {
        const char *name;
        const bina_function *function;
    } bindings[BINDINGS]; /* the names that were looked up last, by their address */
} counts;

#define COUNTS_TYPE "profile.counts"

/* These raise a Lua error when memory runs out. */
void *allocate(lua_State *L, size_t count, size_t size);
void *grow(lua_State *L, void *items, size_t count, size_t size); /* makes room for one more */
const bina_cfg *graph(lua_State *L, const bina_function *function);
function_counts *counts_of(lua_State *L, counts *all, const bina_function *function);

object_counts *object_for(const counts *all, const bina_binary *binary); /* or nullptr */

int record_run(lua_State *L);
int open_run(lua_State *L);
void define_run_type(lua_State *L);
int counts_add(lua_State *L);
int counts_free(lua_State *L);

/* derived.c */
typedef struct loop_counts {
    uint64_t entries, iterations, instructions;
} loop_counts;

loop_counts count_loop(const function_counts *f, const bina_loop *loop);

typedef struct call_count {
    const bina_call *call;
    const bina_function *callee; /* nullptr if unknown */
    const char *name;            /* likewise */
    uint64_t count;
} call_count;

typedef struct data_use {
    uint64_t address, size; /* of the symbol, or of the access */
    const char *name;       /* nullptr without a symbol */
    uint64_t reads, writes;
    uint64_t references; /* its address was taken: what went through the pointer is not known */
    bool through_slot;   /* the address is that of its GOT slot */
} data_use;

/* How many instructions a call runs in the PLT, once the loader has bound it. */
unsigned stub_length(const bina_binary *binary, const bina_call *call);

/* These push a userdata that holds the result. */
const call_count *count_calls(lua_State *L, counts *all, const function_counts *f, size_t *count);
const data_use *count_data(lua_State *L, const function_counts *f, size_t *count);

static inline const char *call_kind(const bina_call *call) {
    return (const char *const[]){"direct", "plt", "got", "indirect"}[call->kind];
}

/* records.c */
int emit_function(lua_State *L);
int emit_loop(lua_State *L);

#endif
