/* What a running program records, and how a plugin reads it:
 *
 *     for (bina_event e = bina_events(batch); bina_next_event(batch, &e);)
 *         if (e.site->kind == BINA_SITE_CODE)
 *             for (unsigned i = 0; i < e.count; i++) touch(e.values[i], &e.site->accesses[i]);
 */
#ifndef BINA_EVENTS_H
#define BINA_EVENTS_H

#include <bina/patch.h>

#pragma GCC visibility push(default)

/* A file that was loaded. It lives as long as the run. */
typedef struct bina_object {
    const char *path; /* the original's */
    const char *left; /* why it runs unchanged, or nullptr if it was rewritten */
    uint32_t index;   /* in the order of first sight */
    bool main;        /* some process ran it as its program */
    bina_coverage coverage;
} bina_object;

/* One address space: fork and exec each make a new one. */
typedef struct bina_process {
    const struct bina_process *parent; /* whose memory it copied by fork, or nullptr */
    uint32_t index;
    int pid;
} bina_process;

typedef struct bina_thread {
    const bina_process *process;
    uint32_t number; /* over the whole run, in the order of creation */
    int tid;
    uint64_t stack_low, stack_high;
} bina_thread;

/* The object that holds an address of a process, or nullptr. `address` becomes the link-time address, and for moved
 * code that of the original instruction. Any thread may ask. */
const bina_object *bina_locate(const bina_process *process, uint64_t *address);

/* The original file, opened on first use by any thread and closed with the run. nullptr if it is gone or has changed.
 */
bina_binary *bina_object_binary(const bina_object *object);

typedef enum bina_site_kind {
    /* Instructions in a row, within one block; a call ends them. One value for each access, its address, if the trace
     * has addresses. The stack accesses of push, pop, call and ret are there too. */
    BINA_SITE_CODE,
    BINA_SITE_VECTOR, /* one gather, scatter or masked access: bina_spans reads the values */
    BINA_SITE_STRING, /* one instruction with rep, likewise */
    BINA_SITE_RECORD, /* the values of a bina_record */
    /* A watched function, whose position in `watched` is the tag, is entered. Values: the stack pointer, the return
     * address, six arguments. */
    BINA_SITE_ENTER,
    /* It returns, or one that it reaches by tail calls does: a return belongs to the entries with the same stack
     * pointer, and to none if there is none. Values: the stack pointer, the result. */
    BINA_SITE_LEAVE,
    /* Values: the time stamp; the address of an atomic access, or a system call's number or result. With `times`, one
     * also follows each BINA_SITE_ENTER and BINA_SITE_LEAVE. */
    BINA_SITE_TIME
} bina_site_kind;

enum bina_site_flags {
    BINA_SITE_STARTS_BLOCK = 1 << 0,
    BINA_SITE_CALLS = 1 << 1, /* these three tell of its last instruction */
    BINA_SITE_RETURNS = 1 << 2,
    BINA_SITE_BRANCHES = 1 << 3, /* conditionally: not taken if the next instructions start at address + size */
    BINA_SITE_ATOMIC = 1 << 4,   /* these three tell what a time stamp is about */
    BINA_SITE_SYSCALL = 1 << 5,
    BINA_SITE_AFTER = 1 << 6
};

enum bina_access_flags {
    BINA_ACCESS_LOAD = 1,
    BINA_ACCESS_STORE = 2, /* a read-modify-write has both */
    BINA_ACCESS_ATOMIC = 4,
    BINA_ACCESS_STACK = 8,  /* addressed from the stack pointer */
    BINA_ACCESS_RETURN = 16 /* the return address that a call stores or a return loads */
};

typedef struct bina_site_access {
    uint64_t insn;  /* its instruction's address */
    uint32_t index; /* dense over the run, for a plugin's own arrays */
    uint16_t size;  /* bytes; for VECTOR and STRING sites, of one element */
    uint8_t flags;
} bina_site_access;

typedef struct bina_lane_layout {
    uint8_t count;
    bool packed;               /* the active lanes lie side by side */
    uint8_t index_size, scale; /* 0 without indices */
} bina_lane_layout;

/* Where an event comes from. A site is made when it first runs, and lives as long as the run. */
typedef struct bina_site {
    uint32_t index; /* dense over the run, for a plugin's own arrays */
    uint8_t kind, flags;
    uint16_t access_count;
    uint16_t insn_count, size; /* of the instructions that it stands for; 0 from BINA_SITE_RECORD on */
    uint32_t tag;
    uint16_t stack_loads, stack_stores; /* that a trace with `skips_stack` leaves out of `accesses` */
    bina_lane_layout lanes;             /* of a BINA_SITE_VECTOR */
    uint64_t address, block, function;  /* link-time */
    uint64_t loop;                      /* the header of the innermost loop around it, or 0 */
    const bina_object *object;
    bina_site_access accesses[];
} bina_site;

/* Events of one thread, in order. The memory is good during the call that gets it. */
typedef struct bina_batch {
    const bina_thread *thread;
    const uint64_t *words, *end; /* each event is a negative word, then its values */
    const bina_site *const *sites;
    struct bina_run *run;
    bool after_gap; /* it starts a burst: what ran before was not traced */
} bina_batch;

typedef struct bina_event {
    const bina_site *site;
    const uint64_t *values;
    unsigned count;
} bina_event;

const bina_site *bina_make_site(const bina_batch *batch, const uint64_t *word); /* nullptr if the stream is damaged */

static inline bina_event bina_events(const bina_batch *batch) { return (bina_event){.values = batch->words}; }

/* Another core wrote the events, so a loop over them asks for them early. */
static inline void bina_read_ahead(const uint64_t *word) { __builtin_prefetch(word + 256); }

static inline bool bina_next_event(const bina_batch *batch, bina_event *event) {
    const uint64_t *word = event->values + event->count;
    if (word >= batch->end) return false;
    bina_read_ahead(word);
    event->values = word + 1;
    event->count = *word & 63;
    event->site = __atomic_load_n(&batch->sites[(uint32_t)*word << 1 >> 7], __ATOMIC_ACQUIRE);
    return __builtin_expect(event->site != nullptr, 1) || (event->site = bina_make_site(batch, word));
}

/* For a consumer that keeps a small table of the sites that it has met, and so need not look each one up: a key that is
 * never 0 and stands for the site of the event at `word`, its place in a table whose size is a power of two,
 * and how many values follow. */
static inline uint32_t bina_event_key(const uint64_t *word) { return (uint32_t)*word; }
static inline size_t bina_key_place(uint32_t key, size_t size) { return (size_t)key >> 6 & (size - 1); }
static inline unsigned bina_key_count(uint32_t key) { return key & 63; }

/* The bytes that one access touched. A rep gives one span for each operand, and a vector one for each active lane. */
typedef struct bina_span {
    uint64_t address, size;
    const bina_site_access *access;
    bool descending; /* a rep that ran backwards */
} bina_span;

enum { BINA_MAX_SPANS = 64 };

/* For an event of any kind. Returns how many it wrote. */
unsigned bina_spans(const bina_event *event, bina_span spans[BINA_MAX_SPANS]);

/* Quicker, for a BINA_SITE_VECTOR event, whose values are an address, a bit for each lane, and any indices:
 *
 *     for (bina_lanes lanes = bina_lanes_of(&e); bina_next_lane(&lanes, &address);) touch(address);
 */
typedef struct bina_lanes {
    uint64_t left; /* a bit for each active lane */
    const uint64_t *values;
    unsigned index_size, step;
} bina_lanes;

static inline bina_lanes bina_lanes_of(const bina_event *event) {
    const bina_lane_layout layout = event->site->lanes;
    uint64_t active = event->values[1] & UINT64_MAX >> (64u - layout.count) % 64;
    if (layout.packed && active) active = UINT64_MAX >> (64 - __builtin_popcountll(active));
    return (bina_lanes){active, event->values, layout.index_size,
                        layout.index_size ? layout.scale : event->site->accesses->size};
}

static inline bool bina_next_lane(bina_lanes *lanes, uint64_t *address) {
    if (!lanes->left) return false;
    const uint64_t lane = (uint64_t)__builtin_ctzll(lanes->left), *indices = lanes->values + 2;
    const uint64_t index = lanes->index_size == 4 ? (uint64_t)((const int32_t *)indices)[lane]
                           : lanes->index_size    ? indices[lane]
                                                  : lane;
    lanes->left &= lanes->left - 1;
    *address = lanes->values[0] + index * lanes->step;
    return true;
}

/* Any hook may be nullptr. The hooks for one thread of the program are called one at a time and in order; those for
 * different threads at the same time, unless the run is `serial`. `load` comes before any event of that object, and
 * at any moment for the others. */
typedef struct bina_consumer {
    void *self;
    void *(*thread_start)(void *self, const bina_thread *thread); /* returns the `state` for the next two */
    void (*batch)(void *self, void *state, const bina_batch *batch);
    void (*thread_end)(void *self, void *state, const bina_thread *thread);
    void (*load)(void *self, const bina_process *process, const bina_object *object, uint64_t bias);
} bina_consumer;

#pragma GCC visibility pop
#endif
