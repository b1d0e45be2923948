/* A plan says what should run at which points of a binary. bina_plan_write makes a file that runs on its own from it,
 * and bina/run.h runs it at once. Registers, flags and the red zone are bina's to keep. */
#ifndef BINA_PATCH_H
#define BINA_PATCH_H

#include <bina/binary.h>

#pragma GCC visibility push(default)

typedef struct bina_plan bina_plan;

/* The binary must stay open as long as the plan lives. nullptr if memory runs out. */
bina_plan *bina_plan_new(bina_binary *binary);
void bina_plan_free(bina_plan *plan);
bina_binary *bina_plan_binary(const bina_plan *plan);

/* The calls that add to a plan return false if they cannot. The first cause stays with the plan, which then neither
 * runs nor is written, so a caller may leave all checks to that step. nullptr while there is none. */
const char *bina_plan_error(const bina_plan *plan);

typedef enum bina_point_kind {
    BINA_AT_BEFORE, /* `index` is an instruction; for a call site, the call */
    BINA_AT_AFTER,  /* an instruction that is no jump or return; after a call, once it has returned */
    BINA_AT_BLOCK,
    BINA_AT_EDGE,
    BINA_AT_LOOP_ENTRY, /* `index` is a loop */
    BINA_AT_LOOP_ITERATION,
    BINA_AT_LOOP_EXIT,
    BINA_AT_ENTRY,        /* of the function, once for each call */
    BINA_AT_EXIT,         /* each return and tail call */
    BINA_AT_THREAD_START, /* these four have no function, and take call probes only */
    BINA_AT_THREAD_END,
    BINA_AT_PROGRAM_START,
    BINA_AT_PROGRAM_END
} bina_point_kind;

enum { BINA_MAX_VERSIONS = 256, BINA_MAX_VALUES = 16, BINA_MAX_CALL_VALUES = 6 };

/* Some versions of a function's code, in a row. A count of 0 stands for all. */
typedef struct bina_versions {
    uint16_t first, count;
} bina_versions;

/* Probes at one point run in the order in which they were added.
 *
 * A function has as many versions of its code as the `versions` of its probes need. It is entered in version 0, and
 * a thread moves to another at a bina_switch. */
typedef struct bina_point {
    bina_point_kind kind;
    const bina_function *function;
    uint32_t index;         /* in the function's graph */
    bina_versions versions; /* those that have the probe */
} bina_point;

typedef enum bina_value_kind {
    BINA_VALUE_CONSTANT,
    BINA_VALUE_REGISTER, /* of a vector register, a call gets a pointer to 64 bytes and a record the low 8 */
    BINA_VALUE_FLAGS,
    BINA_VALUE_ADDRESS, /* before an instruction: of its memory operand; `operand` counts those, from 0 */
    BINA_VALUE_SIZE,    /* of the same, in bytes */
    BINA_VALUE_TAKEN,   /* before a conditional branch: 1 or 0 */
    BINA_VALUE_TARGET,  /* before an indirect call or jump */
    BINA_VALUE_CALLER,  /* the return address: at a function's entry or exit, or wherever unwind tables give it */
    BINA_VALUE_TIME,    /* the time-stamp counter */
    BINA_VALUE_THREAD,  /* its number: 0, 1, ... in the order of creation */
    BINA_VALUE_STATIC,  /* where the link-time address `operand` is in the process */
    BINA_VALUE_STORAGE, /* from here on, for calls only: 4096 bytes for each thread, zero at first */
    BINA_VALUE_VERSION, /* points to the byte that bina_switch reads */
    BINA_VALUE_MACHINE, /* points to a bina_machine */
    /* Points to the thread's counter `operand`, and makes the call rare: each pass takes 1 off the counter, inline, and
     * only one that finds it at 0 calls. The function stores how many to skip, or else is never called again. */
    BINA_VALUE_COUNTDOWN
} bina_value_kind;

typedef struct bina_value {
    bina_value_kind kind;
    uint64_t operand; /* the constant, or the bina_reg */
} bina_value;

/* The program's state, which a call may change: the program goes on with what it leaves here. The stack pointer must
 * stay, and the program counter may only become that of an earlier call. */
typedef struct bina_machine {
    uint64_t *registers; /* the general ones in bina_reg's order, then the flags and the program counter */
    void *rest;          /* as the processor saves it: on x86-64, by xsave */
    size_t rest_size;
} bina_machine;

/* Count: each thread has its own counters. A tag is any number by which bina_find_counters knows them again. */

typedef enum bina_counters_kind { BINA_COUNTERS_PLAIN, BINA_COUNTERS_TRIPS, BINA_COUNTERS_TARGETS } bina_counters_kind;

/* Reserves `count` counters, and returns the number of the first. */
uint32_t bina_counters(bina_plan *plan, uint64_t tag, uint32_t count);
bool bina_count(bina_plan *plan, bina_point at, uint32_t counter);

/* Adds a general register to a counter. Sums of a loop's counter at its entries and exits tell its iterations, at no
 * cost inside it. */
bool bina_count_sum(bina_plan *plan, bina_point at, uint32_t counter, bina_reg reg);

/* Returns the first of BINA_TRIP_COUNTERS. That one holds the iterations, and the one BINA_TRIP_BUCKETS + K after it
 * the entries that made from 2^K to 2^(K+1) - 1 of them. The tag is the header's address. */
enum { BINA_TRIP_BUCKETS = 3, BINA_TRIP_COUNTERS = 48 };
uint32_t bina_count_trips(bina_plan *plan, const bina_loop *loop);

/* Counts where an indirect call or jump goes, for bina_run_targets. */
bool bina_count_targets(bina_plan *plan, const bina_function *function, uint32_t insn);

/* Places few counters from which bina_run_profile gets every block's and edge's count: in one function, or with nullptr
 * in all. */
enum bina_profile_flags { BINA_PROFILE_TRIPS = 1 /* of each loop with one entry */, BINA_PROFILE_TARGETS = 2 };
bool bina_count_flow(bina_plan *plan, const bina_function *function, unsigned flags);

/* Record: appends an event with these values to the thread's stream. Its site has the tag. */
bool bina_record(bina_plan *plan, bina_point at, uint32_t tag, const bina_value *values, unsigned count);

/* Call: runs a function of a shared object, on a stack of its own and never inside itself. It may use libc in a run
 * of a dynamic program whose `plans` hold this one; elsewhere the object must need no symbol from outside. */
bool bina_call_function(bina_plan *plan, bina_point at, const char *library, const char *name, const bina_value *values,
                        unsigned count);

/* Edit: the bytes are whole instructions without jumps, assembled for the address of the instruction at the point.
 * bina_replace takes a BINA_AT_BEFORE point, and deletes the instruction if `size` is 0. */
bool bina_insert(bina_plan *plan, bina_point at, const uint8_t *bytes, size_t size);
bool bina_replace(bina_plan *plan, bina_point at, const uint8_t *bytes, size_t size);

/* At an edge, a function's entry, or a loop's entry or exit: goes on in the version that the thread's byte names, if
 * that is one of `to`. */
bool bina_switch(bina_plan *plan, bina_point at, bina_versions to);

/* Moves every function, not only those with probes. */
void bina_move_all(bina_plan *plan);

/* The standard trace: an event for each stretch of instructions that runs, in every function. See bina/events.h. */
typedef struct bina_trace {
    bool addresses;             /* of every access */
    bool times;                 /* around each atomic instruction and system call, and after each spin wait */
    bool bursts;                /* version 1 is traced, and version 0 is not */
    const char *const *watched; /* names of functions whose arguments and results are recorded; ends with nullptr */
    bool skips_stack; /* no addresses of accesses at a fixed offset from the stack pointer, but for a call's */
    bool skips_empty; /* no events for instructions that access no memory */
} bina_trace;

bool bina_plan_trace(bina_plan *plan, const bina_trace *trace);

typedef struct bina_skipped {
    const char *name, *reason;
    uint64_t address;
} bina_skipped;

/* What a rewrite covered. */
typedef struct bina_coverage {
    uint32_t functions, moved;   /* those that the plan concerns, and those of them that got their probes */
    const bina_skipped *skipped; /* the rest */
    uint32_t skipped_count;
    uint32_t unredirected; /* moved, but too small for a jump: a call through a pointer runs them unprobed */
} bina_coverage;

/* Writes the rewritten file, whole or not at all. When it runs, it keeps its data under $BINA_OUT in files whose names
 * start with `module`, for bina_run_open. `coverage` lives as long as the plan. */
bool bina_plan_write(bina_plan *plan, const char *path, const char *module, bina_coverage *coverage, bina_error *error);

#pragma GCC visibility pop
#endif
