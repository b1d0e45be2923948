/* The memory profile of a run. Each thread's stream is walked with state of its own, which joins the totals when the
 * thread ends. */
#ifndef MEMPROF_H
#define MEMPROF_H

#include "caches.h"
#include "common/streams/analysis.h"
#include "common/streams/data.h"
#include "common/streams/reuse.h"

enum { LEVELS = 3, STRIDES = 4, PATTERN_DEPTH = 3, RECENT_PAGES = 1 << 12, RECENT_LINES = 1 << 15 };
enum { KNOWN_SITES = 1 << 16, NEAR_LINES = 1 << 12, PENDING_LINES = 64, PENDING_MISSES = 128, KIND_BITS = 21 };

/* strides.c: an instruction's addresses as nested runs. Level 0 is a run of accesses, level 1 a run of those, ... */
typedef struct run_level {
    int64_t stride;
    uint64_t count;
} run_level;

typedef struct stride_history {
    run_level common[STRIDES]; /* the strides that were met first, with how often */
    uint64_t others, breaks;
    uint64_t counted;   /* accesses up to the last break */
    uint64_t run_first; /* the number of the present run's first access */
    int64_t jump;       /* the last difference that broke a run */
    run_level longest[PATTERN_DEPTH], open[PATTERN_DEPTH];
    uint64_t previous[PATTERN_DEPTH];
    uint64_t low, high;
    bool given_up;
} stride_history;

/* What one instruction's access did. */
typedef struct tally {
    const bina_site *site;
    const bina_site_access *access;
    uint32_t region, data; /* the data that it touched last */
    uint64_t data_since;   /* how many accesses came before those to that data */
    uint64_t count, misses[LEVELS], conflicts;
    uint64_t sampled, aliased, banked; /* conflicts.c */
    uint64_t partner;                  /* the instruction that it last conflicted with */
    stride_history *history;           /* for an access in a loop */
} tally;

/* The part of that which the walk touches at each access. */
typedef struct slot {
    uint64_t last, stride, mask; /* a difference other than `stride`, under `mask`, breaks the run */
    uint32_t data;
    uint8_t room; /* an access at a lower offset than this stays on its line */
    uint8_t kind; /* BINA_ACCESS_LOAD and BINA_ACCESS_STORE */
    bool shared;  /* another thread may touch the same line */
} slot;

typedef struct site_state {
    const bina_site *site;
    tally *tallies;
    uint64_t runtime_counts[4]; /* of a call: the accesses of the runtime libraries beneath it, by kind */
    uint8_t count;              /* of the slots: the return address of a call or a return has none */
    bool in_runtime, follows_reuse;
    uint32_t place; /* among the known sites */
    uint64_t runs;
    uint64_t key;           /* of its region, for footprints */
    uint64_t runtime_kinds; /* in a runtime library: how many slots are of each kind, in KIND_BITS each */
    slot slots[];
} site_state;

/* What the walk needs to know of a site before it reads the site's state. */
typedef struct known_site {
    uint32_t key;
    uint8_t count;
    bool has_return_address, calls;
    bool has_strides; /* that are still followed */
    site_state *state;
} known_site;

/* A function, or a loop without the loops inside it. */
typedef struct code_region {
    const bina_object *object;
    uint64_t function, header; /* 0 for a function's header */
    uint32_t parent;           /* BINA_NONE for a function */
    uint64_t lines, pages;     /* with the loops inside it */
} code_region;

typedef struct data_counts {
    uint64_t accesses[4], misses[LEVELS], lines;
} data_counts;

/* lines.c: a line that is in L1, with all that an access to it needs. */
typedef struct near_line {
    uint64_t start;
    uint32_t *use;          /* its way's time of use */
    const uint32_t *owners; /* of its bytes, one for each 2^shift */
    uint32_t shift;
} near_line;

typedef struct pending_line {
    uint64_t line;
    uint32_t region, data;
} pending_line;

/* misses.c */
typedef struct miss {
    uint64_t line;
    tally *of;
    uint32_t *filled;
    uint32_t data;
    bool same_access; /* as the one before */
    uint8_t levels;
} miss;

/* sharing.c: what a thread has done to a line since it last synchronized. */
typedef struct line_touch {
    uint64_t read, written; /* bytes */
    uint64_t accesses, writes;
    const tally *any, *writer;
} line_touch;

typedef struct own_page {
    uint32_t filled[LINES_PER_PAGE]; /* when each last came into L1, as a count of fills */
    page *shared;
    uint64_t number;
    line_touch *touches;
    uint64_t touched; /* lines */
} own_page;

typedef struct recent_page {
    uint64_t inverted_number;
    own_page *own;
    const page *shared;
    uint64_t unused; /* a power of two is cheaper to index */
} recent_page;

typedef LIST(uint32_t) vector_clock; /* by thread */

typedef struct profiler {
    near_line near[NEAR_LINES];
    line_touch *near_touches[NEAR_LINES]; /* of the same lines, or nullptr */
    recent_page recent[RECENT_PAGES];
    uint64_t recent_lines[RECENT_LINES]; /* region and line: those that are in `footprints` */
    known_site known[KNOWN_SITES];
    uint32_t fills, last_levels;
    uint64_t refinements;                /* of the space, when `near` was last right */
    pending_line pending[PENDING_LINES]; /* for `footprints` */
    miss misses[PENDING_MISSES];
    size_t pending_count, miss_count;
    tally returns; /* the misses of return addresses, which count for the thread and its stack alone */
    LIST(site_state *) sites;
    site_state *outside; /* the last call from the program's own code */
    struct memprof *owner;
    struct process_state *process;
    tracker tracker;
    pool memory;
    map pages, footprints; /* footprints: from a region or a data, and a page, to a mask of lines */
    cache first, middle;
    reuse reuse;
    map distances; /* from a region and a distance to a count */
    map values;
    uint64_t until_sample;
    /* sharing.c and clocks.c */
    LIST(own_page *) touched;
    vector_clock clock;
    uint32_t phase, barrier_phase;
    bool threaded; /* its process has other threads */
    bool needs_parent;
    map traffic, conflicts;
    pool lasting; /* what the shared pages keep of this thread */
    data_counts data[MAX_DATA];
} profiler;

typedef struct thread_summary {
    uint32_t number;
    uint64_t instructions, lines, accesses[4], misses[LEVELS];
} thread_summary;

typedef struct memprof {
    data_map map; /* its lock guards all below */
    cache_shape shapes[LEVELS];
    cache last;
    bool exact_reuse;
    uint32_t bank_bytes;
    map selected; /* the main program's functions whose reuse is followed; empty for all */
    pool memory;
    LIST(code_region) regions;
    map region_index;
    LIST(tally *) tallies; /* by access */
    LIST(data_counts) data;
    LIST(thread_summary) threads;
    LIST(struct process_state *) processes;
    map footprints, distances, values, runtime_calls, traffic, conflicts;
} memprof;

enum { PAGE_KEY_BITS = 36, DATA_KEY = 1 << 21 }; /* a footprint's key; a region's number is below DATA_KEY */

/* walk.c */
void walk_batch(void *owner, void *state, const bina_batch *batch);

/* sites.c */
site_state *prepare_site(profiler *self, const bina_site *site);

/* strides.c: `count` accesses came before the one at `address`. */
void break_run(slot *at, stride_history *history, uint64_t count, uint64_t address);
void finish_runs(const slot *at, stride_history *history, uint64_t count);
void merge_strides(stride_history *into, const stride_history *from);

/* lines.c */
void begin_lines(profiler *self);
void end_lines(profiler *self);
own_page *page_of(profiler *self, uint64_t address);

/* Between accesses, and after any allocation. */
void refresh_lines(profiler *self);

/* Makes a line near. Returns whether L1 missed it. */
bool fetch_line(profiler *self, tally *of, uint64_t address, bool same_access);

void add_pending_lines(profiler *self);

/* misses.c */
void settle_misses(profiler *self);
void note_exact_distance(profiler *self, uint32_t region, uint64_t line);

/* conflicts.c */
void sample_conflicts(profiler *self, const bina_batch *batch);

/* sharing.c */
line_touch *touch_of(profiler *self, uint64_t address);
void end_segment(profiler *self);
void merge_sharing(profiler *self);
void push_sharing(const memprof *self, lua_State *L, bool *wanted_data);

/* clocks.c */
void begin_clock(profiler *self);
void on_stamp(profiler *self, const bina_event *event, watched_call *call);
void free_clocks(memprof *self);

/* values.c */
void plan_values(void *owner, bina_plan *plan);
void note_value(profiler *self, const bina_event *event);
void merge_values(profiler *self);
void push_values(const memprof *self, lua_State *L);

/* totals.c */
void merge_thread(profiler *self);

/* results.c */
void push_results(void *owner, lua_State *L, const bina_run *run);

/* The accesses of the runtime libraries beneath one call. */
typedef struct runtime_call {
    const bina_site *site;
    uint32_t region;
    uint64_t accesses[4];
} runtime_call;

/* An instruction's accesses are added to a data when it turns to another. `count` have come before. */
static inline void change_data(profiler *self, slot *at, tally *of, uint64_t count, uint32_t data) {
    self->data[at->data].accesses[at->kind] += count - of->data_since;
    of->data_since = count;
    at->data = data;
}

static inline uint64_t loads_of(const uint64_t accesses[4]) { return accesses[BINA_ACCESS_LOAD] + accesses[3]; }
static inline uint64_t stores_of(const uint64_t accesses[4]) { return accesses[BINA_ACCESS_STORE] + accesses[3]; }

#endif
