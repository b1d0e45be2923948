/* Runs a program once, with its libraries and the programs that it starts rewritten by a plan, and reads what the
 * probes found. The user's files are not changed: the copies live in a cache. */
#ifndef BINA_RUN_H
#define BINA_RUN_H

#include <bina/events.h>

#pragma GCC visibility push(default)

typedef struct bina_run bina_run;

/* Zero is the default of each field. */
typedef struct bina_run_options {
    const char *const *command; /* ends with nullptr */
    const char *program;        /* the file to start; by default command[0], looked up in PATH */
    const char *only;           /* probe only the objects whose file name matches this glob, or "@(ONE|OTHER)" */
    bool unchanged;             /* rewrite nothing: just run it, as for sampling */
    unsigned open_flags;        /* for bina_open */

    /* Each object gets the trace, and what `plan` adds. That is called on the caller's thread, and only if the cache
     * has no copy: `key` must name all that it depends on, beyond the object and the plugin's own file. */
    const bina_trace *trace;
    void (*plan)(bina_plan *plan, void *data);
    const char *key;
    bina_plan *const *plans; /* ready ones, for their own binaries; ends with nullptr */

    /* Called with the new process, before it starts the program. */
    void (*started)(int pid, void *data);
    void *data;

    /* Called before a file is rewritten, which can take seconds. bina_show_rewriting is one. */
    void (*rewriting)(const char *path, size_t size);

    const bina_consumer *consumers;
    unsigned consumer_count;
    bool serial; /* call all hooks on the caller's thread */

    /* Deliver the time stamps of all threads in their order: when a consumer meets one, it has had every event that
     * comes before an earlier stamp of any thread. So what a lock, a barrier or a join orders arrives in that order.
     * Needs a trace with `times`. */
    bool ordered;

    /* For a trace with `bursts`: each thread is traced for about `burst_bytes` of events when it starts, and again
     * every `burst_period` seconds; more often while the run is younger than two periods. */
    double burst_period;
    size_t burst_bytes;
} bina_run_options;

/* Returns when the program has ended and all its events are consumed. nullptr if it could not be started. */
bina_run *bina_run_program(const bina_run_options *options, bina_error *error);

/* Reads what a file from bina_plan_write left in the files PREFIX.*, such as "bina.out/1/0/profile", and feeds the
 * consumers. Of the options it uses those from `consumers` to `ordered`. */
bina_run *bina_run_open(const char *prefix, const bina_run_options *options, bina_error *error);

void bina_run_free(bina_run *run);

typedef struct bina_outcome {
    int status;          /* the program's, or 128 plus the signal that killed it */
    const char *partial; /* why some of the run is missing, or nullptr */
    double seconds;      /* from its start to its end, without the time that rewriting took */
    double rewriting;    /* seconds spent on copies that the cache did not have */
    uint64_t event_bytes;
    const bina_object *const *objects;
    const bina_thread *const *threads; /* by number */
    uint32_t object_count, thread_count;
} bina_outcome;

const bina_outcome *bina_run_outcome(const bina_run *run);

/* Tells a user at a terminal why the first run takes longer. */
void bina_show_rewriting(const char *path, size_t size);

/* For the C part of a Lua plugin: pushes the outcome as a table, a bina.Outcome of lua/bina/run.lua. */
struct lua_State;
void bina_push_outcome(struct lua_State *L, const bina_run *run);

/* The first counter with this kind and tag, or BINA_NONE. */
uint32_t bina_find_counters(const bina_object *object, bina_counters_kind kind, uint64_t tag);

/* One thread's count, or with nullptr the sum over all. */
uint64_t bina_counter(const bina_object *object, const bina_thread *thread, uint32_t counter);

typedef struct bina_target {
    uint64_t insn;
    const bina_thread *thread;
    const bina_object *object; /* nullptr outside every object, and for the few that found no room in the table */
    uint64_t address, count;
} bina_target;

/* What bina_count_targets saw in an object, sorted by instruction. */
const bina_target *bina_run_targets(const bina_object *object, size_t *count);

/* The addresses of the functions under bina_count_flow that one thread ran, or with nullptr any, in order. The caller
 * frees the array. */
uint64_t *bina_run_functions(const bina_object *object, const bina_thread *thread, size_t *count);

/* A function's counts, by the indices of its graph. Instructions of one block differ where a call did not return. An
 * edge of a computed goto, or to a landing pad that several calls share, has BINA_UNKNOWN_COUNT. */
#define BINA_UNKNOWN_COUNT UINT64_MAX
typedef struct bina_profile {
    uint64_t calls, instructions;
    uint64_t *insns, *blocks, *edges;
    uint64_t *arrivals; /* at each block: from outside, or by an edge whose count is unknown */
    uint64_t *leavings; /* from each block, likewise */
} bina_profile;

/* Solves the counts of one thread, or with nullptr of all. One block of memory, which the caller frees; nullptr if the
 * function had no bina_count_flow. */
bina_profile *bina_run_profile(const bina_object *object, const bina_thread *thread, const bina_function *function);

#pragma GCC visibility pop
#endif
