/* The probes that time a loop and its variants, inside the user's program.
 *
 * A window runs from an entry of the loop up to a later one, or until the nest ends or makes a call. The program's own
 * threads only ever time windows of the unchanged code. The variants run in throw-away children, which go through one
 * window again and again from the same registers and stack. */
#ifndef DECAN_PROBE_H
#define DECAN_PROBE_H

#include <bina/patch.h>
#include <sys/syscall.h>
#include <time.h>
#include <x86intrin.h>

#define PROBE [[gnu::visibility("default")]]

/* plugins/decan/ledger.lua reads these, so keep the two alike. Times are ticks of the time-stamp counter. */
enum { MOST_VARIANTS = 48, SAMPLES = 3 };
enum { PREEMPTIBLE = 1000000 };
enum { COUNTING, REFERENCE, IN_L1, SPLIT }; /* the first variants; `bursts` says which of the last two there are */

typedef enum { NOT_RUN, TIMED, CRASHED, TIMED_OUT, DIVERGED, NO_CHILD } outcome;

typedef struct timing {
    uint64_t outcome, best, median;
    uint64_t burst; /* the best of many passes over the last `burst_iterations` alone, or 0 */
} timing;

typedef struct sample {
    uint64_t entries, iterations;
    uint64_t elsewhere;               /* the time that the window spends in the nest's other loops */
    uint64_t real_before, real_after; /* of as many entries in the program itself, or 0 */
    uint64_t megacycle;
    uint64_t denormals; /* the unchanged loop met some */
    uint64_t burst_iterations;
    uint64_t wide_accesses, split_accesses; /* of the first few: how many there were, and how many crossed a line */
    timing variants[MOST_VARIANTS];
} sample;

/* One loop's counters in one thread. */
typedef struct ledger {
    uint64_t entry_countdown, stop_countdown, gap_countdown, iterations, mark_countdown, access_countdown;
    uint64_t time; /* an estimate of all that was spent in the loop */
    uint64_t sample_count;
    sample samples[SAMPLES];

    uint64_t length;    /* the entries that a window may have */
    uint64_t skipped;   /* the entries that pass between windows */
    uint64_t entries;   /* so far */
    uint64_t per_entry; /* in 256ths of a tick */
    uint64_t target, threshold, attempts;
    uint64_t is_open, start, epoch, gap, in_a_row, was_cut, follows_sample;
    uint64_t last_time, wall_start, processor_start; /* the last two in nanoseconds, or 0 */
} ledger;

/* One constant from plugins/decan/plan.lua. */
typedef struct settings {
    uint64_t first_version : 8, variant_count : 8, is_named : 1;
    uint64_t bursts : 2; /* how many variants after REFERENCE need no data, and so are timed in bursts too */
    uint64_t loop : 13;  /* its number in the run */
    uint64_t frame : 32; /* the bytes above the stack pointer that the nest may change */
} settings;

/* All that a child needs. */
typedef struct trial {
    ledger *ledger;
    const bina_machine *machine;
    uint8_t *version;
    uint64_t *cells;
    settings settings;
    uint64_t length, variant, microseconds;
} trial;

/* child.c */
extern bool in_child;
bool run_in_child(const trial *what, sample *into); /* true in the child, which must then return to the program */
void end_pass(ledger *book, const bina_machine *machine, uint64_t now, bool at_entry);

/* isolation.c */
bool isolate(uint64_t microseconds, const void *still_shared);

static inline uint64_t ticks() {
    _mm_lfence();
    uint64_t now = __rdtsc();
    _mm_lfence();
    return now;
}

static inline void copy_bytes(void *to, const void *from, size_t size) {
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static inline long kernel(long number, long a, long b, long c, long d, long e) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static inline uint64_t nanoseconds(clockid_t clock) {
    struct timespec time = {};
    kernel(SYS_clock_gettime, clock, (long)&time, 0, 0, 0);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* The window's stop and the gap are armed with it. The clock starts last. */
static inline void open_window(ledger *book, uint64_t length) {
    book->entry_countdown = length - 1;
    book->stop_countdown = book->gap_countdown = 0;
    book->is_open = true;
    book->processor_start = book->last_time >= PREEMPTIBLE ? nanoseconds(CLOCK_THREAD_CPUTIME_ID) : 0;
    book->wall_start = book->processor_start ? nanoseconds(CLOCK_MONOTONIC) : 0;
    book->start = ticks();
}

static inline uint64_t entries_of_window(const ledger *book, uint64_t length, bool at_entry) {
    return at_entry ? length : length - book->entry_countdown;
}

/* A long window leaves out the time for which the thread had no processor. */
static inline uint64_t time_of_window(ledger *book, uint64_t now) {
    uint64_t time = book->last_time = now - book->start > book->gap ? now - book->start - book->gap : 1;
    if (!book->wall_start) return time;
    double wall = (double)(int64_t)(nanoseconds(CLOCK_MONOTONIC) - book->wall_start);
    double running = (double)(int64_t)(nanoseconds(CLOCK_THREAD_CPUTIME_ID) - book->processor_start);
    return running < wall ? (uint64_t)(int64_t)((double)(int64_t)time * running / wall) : time;
}

#endif
