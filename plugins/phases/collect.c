/* Cuts a thread's stream into intervals of exactly one length, and counts instructions by site and accesses by line. */
#include "phases.h"

#include <stdlib.h>

enum { SHORTEST = 10000, MOST_INTERVALS = 128 };

typedef struct collector {
    phases *owner;
    timeline timeline;
    int64_t left;          /* instructions to the end of the interval */
    LIST(uint64_t) counts; /* of instructions, by site */
    LIST(const bina_site *) touched;
    locations locations;
} collector;

static void end_interval(collector *self) {
    timeline *line = &self->timeline;
    phases *owner = self->owner;
    interval made = {line->length - (uint64_t)self->left};
    RESERVE(made.sites, self->touched.count);
    pthread_mutex_lock(&owner->map.lock);
    RESERVE(owner->sites, self->counts.capacity);
    EACH(each, self->touched) {
        uint32_t index = (*each)->index;
        owner->sites.at[index] = *each;
        if (self->counts.at[index]) made.sites.at[made.sites.count++] = (tally){index, self->counts.at[index]};
        self->counts.at[index] = 0;
    }
    pthread_mutex_unlock(&owner->map.lock);
    self->touched.count = 0;
    if (owner->with_memory) flush_locations(&self->locations, &made);
    APPEND(line->intervals, made);
    if (!owner->length && line->intervals.count == MOST_INTERVALS) halve(line);
    self->left = (int64_t)line->length;
}

/* For a site that is new to the interval, or that reaches its end: it may then be split over two, or more. */
static __attribute__((noinline)) void count_slowly(collector *self, const bina_site *site) {
    RESERVE(self->counts, site->index + (size_t)1);
    for (int64_t rest = site->insn_count; rest;) {
        int64_t now = rest < self->left ? rest : self->left;
        if (!self->counts.at[site->index]) APPEND(self->touched, site);
        self->counts.at[site->index] += (uint64_t)now;
        rest -= now;
        if (!(self->left -= now)) end_interval(self);
    }
}

static __attribute__((noinline)) void count_other(collector *self, bina_event event) {
    bina_span spans[BINA_MAX_SPANS];
    if (event.site->kind >= BINA_SITE_RECORD) return (void)tracker_follow(&self->locations.tracker, &event);
    for (const bina_span *each = spans, *end = spans + bina_spans(&event, spans); each < end; each++)
        for (uint64_t at = 0; at < each->size;
             at += each->access->size < LINE_BYTES / 8 ? LINE_BYTES / 8 : each->access->size)
            count_location(&self->locations, each->address + at);
}

static inline __attribute__((always_inline)) void collect(collector *self, const bina_batch *batch, bool with_memory) {
    int64_t left = self->left;
    for (bina_event event = bina_events(batch); bina_next_event(batch, &event);) {
        const bina_site *site = event.site;
        if (!with_memory) event.count = 0; /* as it is anyway; but so the next event need not wait for this one */
        if (with_memory && UNLIKELY(site->kind != BINA_SITE_CODE)) {
            count_other(self, event);
        } else if (with_memory) {
            for (unsigned i = 0; i < event.count; i++) count_location(&self->locations, event.values[i]);
            if (site->flags & BINA_SITE_CALLS) calls_push(&self->locations.tracker.calls, &event);
        }
        if (LIKELY(site->index < self->counts.capacity && self->counts.at[site->index] && site->insn_count < left)) {
            self->counts.at[site->index] += site->insn_count;
            left -= site->insn_count;
        } else if (site->insn_count) {
            self->left = left;
            count_slowly(self, site);
            left = self->left;
        }
    }
    self->left = left;
}

void collect_batch(void *owner, void *state, const bina_batch *batch) {
    if (((phases *)owner)->with_memory) return collect(state, batch, true);
    collect(state, batch, false);
}

void *start_thread(void *owner, const bina_thread *thread) {
    collector *self = zeroed(1, sizeof *self);
    self->owner = owner;
    self->timeline = (timeline){thread->number, self->owner->length ? self->owner->length : SHORTEST};
    self->left = (int64_t)self->timeline.length;
    if (self->owner->with_memory) locations_begin(&self->locations, owner, thread);
    return self;
}

void end_thread(void *owner, void *state, const bina_thread *thread) {
    collector *self = state;
    if (self->touched.count) end_interval(self);
    pthread_mutex_lock(&self->owner->map.lock);
    APPEND(self->owner->timelines, self->timeline);
    pthread_mutex_unlock(&self->owner->map.lock);
    locations_free(&self->locations);
    free(self->counts.at);
    free(self->touched.at);
    free(self);
}
