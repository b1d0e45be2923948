/* A plan, with every point reduced to the few places where moved code can hold a probe. */
#ifndef PATCH_PLAN_H
#define PATCH_PLAN_H

#include "base/arena.h"
#include "run/abi.h"

#include <bina/events.h>
#include <string.h>

typedef enum place {
    AT_ARRIVAL, /* at a block, by anything but a direct edge */
    AT_BLOCK,
    AT_BEFORE,
    AT_AFTER,
    AT_EDGE,
    AT_LEAVING, /* from a block, out of the function */
    PLACE_COUNT
} place;

typedef enum probe_kind {
    PROBE_COUNT,
    PROBE_SUM,     /* the operand is a counter times 16, plus a register */
    PROBE_TRIPS,   /* closes the loop's previous visit */
    PROBE_SWITCH,  /* the operand is the first version that it leads to, plus their count times 2^9 */
    PROBE_TARGETS, /* from here on, the operand is an index into `details` */
    PROBE_RECORD,
    PROBE_CALL,
    PROBE_INSERT,
    PROBE_REPLACE
} probe_kind;

typedef struct probe {
    uint64_t where; /* see place_key */
    bina_versions versions;
    uint32_t kind : 4, operand : 28;
} probe;

static inline uint64_t place_key(uint32_t function, place at, uint32_t index) {
    return (uint64_t)function << 35 | (uint64_t)at << 32 | index;
}

typedef struct probe_library {
    const char *path;
    uint64_t hash;
    const char *needs; /* a symbol that it takes from outside, or nullptr */
} probe_library;

/* Has no pointers, so that its bytes can be hashed. */
typedef struct probe_detail {
    uint8_t site_kind, site_flags, event;
    uint32_t tag; /* or the first counter, or the library */
    uint64_t function;
    uint32_t first, count; /* in `values`, or for an edit in `bytes` */
} probe_detail;

typedef struct counter_group {
    uint64_t tag;
    uint32_t first, count;
    uint32_t kind;
    uint32_t shape; /* of the graph that bina_count_flow saw; else 0 */
} counter_group;

struct bina_plan {
    bina_binary *binary;
    arena memory;
    VEC(probe) probes;
    VEC(probe_detail) details;
    VEC(probe_value) values;
    VEC(uint8_t) bytes;
    VEC(counter_group) groups;
    VEC(probe_library) libraries;
    index_vec life_calls; /* details */
    uint32_t counter_count;
    uint32_t next_plain, plain_left; /* plain counters share pages, away from the large groups */
    struct {
        bool move_all, traced, addresses, times, bursts, records, calls;
        bool skips_stack, skips_empty;
    } wants;
    bina_error error;
};

/* These must run within an `attempt`. */
void plan_place(bina_plan *plan, const bina_function *function, place at, uint32_t index, bina_versions versions,
                probe_kind kind, uint32_t operand);
bool plan_at_point(bina_plan *plan, bina_point at, probe_kind kind, uint32_t operand);
uint32_t plan_counters(bina_plan *plan, counter_group group);
uint32_t plan_trips(bina_plan *plan, const bina_loop *loop, uint32_t shape);
bool plan_targets(bina_plan *plan, const bina_function *function, uint32_t insn, uint32_t shape);
bool plan_record(bina_plan *plan, bina_point at, probe_detail detail, const bina_value *values, unsigned count);
bool plan_values(bina_plan *plan, bina_point at, const bina_value *values, unsigned count, probe_detail *detail);
uint32_t plan_detail(bina_plan *plan, probe_detail detail);
const bina_cfg *graph_of(const bina_function *function);

/* Makes all graphs at once, which is faster than one by one. */
void analyse_all(bina_binary *binary);

/* Runs work(plan, data) within an `attempt`, unless the plan has failed already. */
bool plan_try(bina_plan *plan, bool (*work)(bina_plan *plan, void *data), void *data);
[[gnu::format(printf, 2, 3)]] bool plan_fail(bina_plan *plan, const char *format, ...);

/* `address` is left for the caller to fill, and so is `path`. */
call_description describe_call(const bina_plan *plan, const probe_detail *detail);

/* Differs between plans that rewrite a binary differently. */
uint64_t plan_digest(const bina_plan *plan);

#endif
