/* Basic Block Vectors and Memory Vectors over the same intervals of each thread. */
#ifndef PHASES_H
#define PHASES_H

#include "common/streams/analysis.h"
#include "common/streams/data.h"

#include <stdckdint.h>

enum { DIMENSIONS = 15, SKETCH_BITS = 10, SKETCH = 1 << SKETCH_BITS };

/* A site's, a data's or a block's share of an interval. */
typedef struct tally {
    uint32_t index;
    uint64_t count;
} tally;

typedef LIST(tally) tally_list;

/* All of it adds up when two intervals become one. */
typedef struct interval {
    uint64_t instructions, accesses;
    tally_list sites, data;
    double memory[DIMENSIONS]; /* the Memory Vector, projected and not yet divided by `accesses` */
    uint8_t sketch[SKETCH];    /* HyperLogLog of the lines that it touched */
} interval;

typedef struct timeline {
    uint32_t thread;
    uint64_t length; /* of its intervals; the last may be shorter */
    LIST(interval) intervals;
} timeline;

typedef struct phases {
    data_map map; /* its lock guards all below */
    bool with_memory;
    uint64_t length; /* of an interval, or 0 to suit the run */
    unsigned grain_bits;
    const char *bb_path;
    LIST(const bina_site *) sites;
    LIST(timeline) timelines;
    LIST(uint64_t) data_keys; /* what stands for each data in any run, once known */
    map key_uses;             /* how many data have had each name */
} phases;

/* A location's or a block's random direction is a hash of its key, so no matrix is kept. */
void project(uint64_t key, double weight, double sum[DIMENSIONS]);
uint64_t hash_text(const char *text, uint64_t seed);

static inline uint64_t mix(uint64_t key) {
    key = (key ^ key >> 31) * 0xbf58476d1ce4e5b9;
    key = (key ^ key >> 29) * 0x94d049bb133111eb;
    return key ^ key >> 32;
}

/* timeline.c: joins the intervals in pairs. */
void halve(timeline *self);
void free_timeline(timeline *self);

/* locations.c: one thread's counts of accesses by line, within an interval. */
enum { RECENT_PAGES = 1 << 12 };

typedef struct counted_page {
    uint32_t counts[LINES_PER_PAGE]; /* down from 0, so that the first borrows */
    page *shared;
    uint64_t ordinal; /* among the pages without a name, from 1 */
} counted_page;

typedef struct touched_line {
    uint32_t *count;
    uint64_t key;
    uint32_t data;
} touched_line;

typedef struct recent_page {
    uint64_t number;
    counted_page *page;
} recent_page;

typedef struct locations {
    recent_page recent[RECENT_PAGES];
    phases *owner;
    tracker tracker;
    map pages;
    pool memory;
    LIST(touched_line) touched;
    uint64_t unnamed_pages;
    LIST(uint64_t) data_keys; /* the owner's, as far as this thread has asked */
} locations;

void locations_begin(locations *self, phases *owner, const bina_thread *thread);
void find_counted_page(locations *self, uint64_t number);
void add_location(locations *self, uint64_t address);
void flush_locations(locations *self, interval *into);
void locations_free(locations *self);

static inline void count_location(locations *self, uint64_t address) {
    const recent_page *near = &self->recent[(address >> PAGE_BITS) % RECENT_PAGES];
    if (UNLIKELY(near->number != address >> PAGE_BITS)) find_counted_page(self, address >> PAGE_BITS);
    uint32_t *count = &near->page->counts[(address >> LINE_BITS) % LINES_PER_PAGE];
    if (UNLIKELY(ckd_sub(count, *count, 1u))) add_location(self, address);
}

/* collect.c */
void *start_thread(void *owner, const bina_thread *thread);
void collect_batch(void *owner, void *state, const bina_batch *batch);
void end_thread(void *owner, void *state, const bina_thread *thread);

/* results.c */
void push_results(void *owner, lua_State *L, const bina_run *run);

/* kmeans.c: cluster(points, k, restarts) gives each point's label from 1, and the sum of squared distances. */
int cluster(lua_State *L);

#endif
