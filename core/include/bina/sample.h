/* Samples where a process and its descendants spend CPU time, with their call stacks. It needs no root, hardware
 * counters or frame pointers. Code that bina has moved is reported at its original file and address. */
#ifndef BINA_SAMPLE_H
#define BINA_SAMPLE_H

#include <bina/binary.h>

#pragma GCC visibility push(default)

typedef struct bina_sampler bina_sampler;

/* Zero is the default of each field. */
typedef struct bina_sample_options {
    unsigned frequency;  /* samples for each second of CPU time: 499 */
    unsigned stack_size; /* how many bytes of stack a sample takes: 16384 */
    bool timer;          /* stop threads on a timer, as it does anyway where perf_event_open is forbidden */
    unsigned faults;     /* sample every so many page faults, and not the clock; these take no time */
} bina_sample_options;

typedef struct bina_sample_frame {
    uint64_t address; /* link-time; in a caller, of the last byte of its call */
    uint64_t object;  /* an index into `objects`, or BINA_NONE outside any */
} bina_sample_frame;

/* All the samples of one thread that had one stack. */
typedef struct bina_sample_stack {
    const bina_sample_frame *frames; /* the innermost first */
    uint32_t depth, thread;
    uint64_t count, nanoseconds;
} bina_sample_stack;

typedef struct bina_sample_thread {
    int pid, tid;
} bina_sample_thread;

typedef struct bina_samples {
    bool timer;                        /* that method was used */
    bool kernel;                       /* time in the kernel counts, for the code that entered it */
    uint64_t lost;                     /* samples that came faster than they were read */
    uint64_t in_probes;                /* nanoseconds in bina's own probes, which are in no stack */
    const char *const *objects;        /* paths, or names such as [vdso] */
    const bina_sample_thread *threads; /* in the order of their creation */
    const bina_sample_stack *stacks;
    uint32_t object_count, thread_count, stack_count;
} bina_samples;

/* nullptr if memory runs out. */
bina_sampler *bina_sampler_new(const bina_sample_options *options);

/* Samples a child from its next exec on. Fits bina_run_options.started, with the sampler as `data`. */
void bina_sampler_attach(int pid, void *sampler);

/* Stops. The result lives as long as the sampler; nullptr if sampling was not possible. */
const bina_samples *bina_sampler_finish(bina_sampler *sampler, bina_error *error);

void bina_sampler_free(bina_sampler *sampler);

/* The link-time address of a byte of the file, as a profile that perf recorded needs; false if it is not loaded. */
bool bina_address_of_offset(const bina_binary *binary, uint64_t offset, uint64_t *address);

#pragma GCC visibility pop
#endif
