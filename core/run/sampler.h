/* The parts of the sampler. A method (sample_events.c or sample_timer.c) takes snapshots on a thread of bina's;
 * backtrace.c unwinds each by the process's mappings (sample_maps.c), and sampler.c adds up the stacks. */
#ifndef RUN_SAMPLER_H
#define RUN_SAMPLER_H

#include "elf/unwind.h"

#include <bina/sample.h>
#include <stdatomic.h>

enum { SAMPLED_REGISTERS = 32, DEEPEST_STACK = 256 };

/* The host's registers, as its architecture's folder gives them. Columns are DWARF's numbers. */
typedef struct host_registers {
    uint64_t event_mask;                       /* those that perf_event_open is asked for */
    uint8_t event_columns[SAMPLED_REGISTERS];  /* the column of each value that it gives */
    uint8_t ptrace_columns[SAMPLED_REGISTERS]; /* likewise for NT_PRSTATUS; UINT8_MAX where there is none */
    uint8_t stack_pointer, program_counter;
    uint8_t shortest_call, longest_call;
} host_registers;
extern const host_registers HOST_REGISTERS;

/* A thread at one moment. */
typedef struct snapshot {
    int pid, tid;
    uint64_t nanoseconds;
    uint64_t registers[SAMPLED_REGISTERS];
    const uint8_t *stack; /* from the stack pointer up */
    size_t stack_size;
} snapshot;

/* A file that a process has mapped. It is read when a sample first falls in it. */
typedef struct sampled_file {
    const char *path;
    bool tried, readable;
    uint32_t object;
    image file;
    struct frame_table **tables; /* for each unwind entry, on first use */
    const struct manifest *manifest;
} sampled_file;

typedef struct sampled_map {
    uint64_t start, size, offset;
    sampled_file *file;
} sampled_map;

typedef struct sampled_process {
    int pid;
    VEC(sampled_map) maps; /* a later one hides an earlier one */
} sampled_process;

typedef struct sample_method {
    bool (*start)(bina_sampler *self, bina_error *error);
    void (*watch)(bina_sampler *self); /* until `stop` can be read */
    void (*end)(bina_sampler *self);
} sample_method;
extern const sample_method BY_EVENTS, BY_TIMER;

struct bina_sampler {
    bina_sample_options options;
    bina_samples result;
    bina_error error;
    arena memory;
    int root, stop; /* the child, and an eventfd */
    const sample_method *method;
    void *method_state;
    pthread_t watcher;
    bool watching;
    VEC(sampled_file *) files;
    VEC(sampled_process) processes;
    VEC(const char *) objects;
    VEC(bina_sample_thread) threads;
    VEC(bina_sample_stack) stacks;
    uint32_t *buckets, bucket_count; /* of stacks; 0 is empty, else the index plus 1 */
};

uint32_t sampler_thread(bina_sampler *self, int pid, int tid);
void sampler_add(bina_sampler *self, const snapshot *moment);

/* The pointer is good until another process is added. */
sampled_process *sampler_process(bina_sampler *self, int pid);
void sampler_map(bina_sampler *self, int pid, uint64_t start, uint64_t size, uint64_t offset, const char *path);
void sampler_fork(bina_sampler *self, int parent, int child);
void sampler_forget(bina_sampler *self, int pid);

/* Code in a process: its file, and the address that the file gives it. */
typedef struct code_place {
    sampled_file *file; /* nullptr outside every mapping */
    uint64_t address;
} code_place;
code_place sampler_locate(bina_sampler *self, const sampled_process *process, uint64_t address);

/* Fills up to DEEPEST_STACK places, the innermost first, and returns how many. */
uint32_t sampler_backtrace(bina_sampler *self, const snapshot *moment, code_place *places);

#endif
