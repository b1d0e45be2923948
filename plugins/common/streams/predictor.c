/* Counts alone cannot tell a branch that alternates from one that follows a coin. So short bursts of the run go
 * through a small TAGE predictor: the longest history that has been seen before decides. */
#include "predictor.h"

#include <stdlib.h>
#include <string.h>

enum { TABLES = 4, TABLE_BITS = 12, STRONGEST = 3, WARM_UP = 64 /* branches, until the history is the thread's own */ };

static const uint64_t HISTORIES[TABLES] = {0x1f, 0xfff, 0xfffffff, UINT64_MAX};

typedef struct {
    uint16_t tag;
    int8_t vote; /* taken from 0 up */
    bool useful;
} way;

typedef struct {
    way tables[TABLES][1 << TABLE_BITS];
    int8_t base[1 << TABLE_BITS];
    uint64_t history, age;
    const bina_site *pending; /* ends in a branch whose outcome the next site tells */
    branch_sample *samples;   /* by site */
    size_t capacity;
} predictor;

static void train(int8_t *vote, bool taken) { *vote += taken ? *vote < STRONGEST : -(*vote >= -STRONGEST); }

/* Learns the outcome, and returns whether it was foreseen. */
static bool predict(predictor *p, uint64_t branch, bool taken) {
    way *ways[TABLES];
    uint16_t tags[TABLES];
    int provider = -1;
    for (int t = 0; t < TABLES; t++) {
        uint64_t hash = (p->history & HISTORIES[t]) * 0x9e3779b97f4a7c15u + branch;
        hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93u;
        ways[t] = &p->tables[t][hash >> (64 - TABLE_BITS)];
        tags[t] = (uint16_t)(hash >> 32);
        if (ways[t]->tag == tags[t]) provider = t;
    }
    int8_t *vote = provider < 0 ? &p->base[branch % (1 << TABLE_BITS)] : &ways[provider]->vote;
    bool right = (*vote >= 0) == taken;
    train(vote, taken);
    if (provider >= 0) ways[provider]->useful = right;
    for (int t = provider + 1; !right && t < TABLES; t++) {
        if (!ways[t]->useful) {
            *ways[t] = (way){tags[t], taken ? 0 : -1};
            break;
        }
        ways[t]->useful = false;
    }
    p->history = p->history << 1 | taken;
    return right;
}

static void note_outcome(predictor *p, const bina_site *site, bool taken) {
    bool right = predict(p, site->index, taken);
    if (p->age++ < WARM_UP) return;
    if (site->index >= p->capacity) {
        size_t capacity = 2 * (size_t)site->index + 64;
        branch_sample *grown = realloc(p->samples, capacity * sizeof *grown);
        if (!grown) return;
        memset(grown + p->capacity, 0, (capacity - p->capacity) * sizeof *grown);
        p->samples = grown;
        p->capacity = capacity;
    }
    branch_sample *sample = &p->samples[site->index];
    *sample = (branch_sample){site, nullptr, sample->executed + 1, sample->taken + taken, sample->missed + !right};
}

static void *start_thread(void *, const bina_thread *) { return calloc(1, sizeof(predictor)); }

static void take_batch(void *, void *state, const bina_batch *batch) {
    predictor *p = state;
    if (!p) return;
    if (batch->after_gap) p->pending = nullptr, p->age = 0;
    for (bina_event e = bina_events(batch); bina_next_event(batch, &e);) {
        const bina_site *last = p->pending;
        if (last) note_outcome(p, last, e.site->address != last->address + last->size);
        p->pending = e.site->flags & BINA_SITE_BRANCHES ? e.site : nullptr;
    }
}

static void end_thread(void *self, void *state, const bina_thread *thread) {
    branch_samples *all = self;
    predictor *p = state;
    if (!p) return;
    size_t count = 0;
    for (size_t i = 0; i < p->capacity; i++) {
        p->samples[i].thread = thread;
        if (p->samples[i].executed) p->samples[count++] = p->samples[i];
    }
    pthread_mutex_lock(&all->lock);
    branch_sample *grown = count ? realloc(all->at, (all->count + count) * sizeof *grown) : nullptr;
    if (grown) {
        memcpy(grown + all->count, p->samples, count * sizeof *grown);
        all->at = grown;
        all->count += count;
    }
    pthread_mutex_unlock(&all->lock);
    free(p->samples);
    free(p);
}

bina_consumer predictor_consumer(branch_samples *samples) {
    return (bina_consumer){samples, start_thread, take_batch, end_thread};
}
