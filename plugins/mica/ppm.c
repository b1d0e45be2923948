/* Branch predictability, by prediction by partial matching. The history is global (G) or the branch's own (P), and the
 * tables are shared (g) or the branch's own (s). MICA starts a branch's own counters as set, so of those only the
 * highest order is ever used. */
#include "mica.h"

#include <stdlib.h>

enum { LONGEST = 12, LEAF_BITS = 6, LIMIT = 127 };

static const unsigned lengths[HISTORIES] = {4, 8, 12};

/* Counters plus one, so that zeroed memory holds their first value, -1. The longest history's come in leaves. */
typedef struct own_tables {
    int8_t shortest[1 << 4], middle[1 << 8];
    int8_t *longest[1 << (LONGEST - LEAF_BITS)];
} own_tables;

typedef struct branch_state {
    uint32_t history;
    bool has_run;
    uint64_t runs, changes, taken; /* in this interval */
    own_tables tables[2];          /* by global and by own history */
} branch_state;

typedef struct ppm {
    uint32_t history;
    int8_t shared[2][HISTORIES][2 << LONGEST]; /* order N's table starts at 2^N */
    int8_t next[2][256];                       /* a counter after an outcome */
    uint64_t mispredictions[HISTORIES][PREDICTORS];
    LIST(branch_state *) branches;
    LIST(branch_state *) active;
    pool memory;
} ppm;

ppm *ppm_new() {
    ppm *self = zeroed(1, sizeof *self);
    for (int counter = -LIMIT; counter <= LIMIT; counter++) {
        self->next[true][(uint8_t)counter] = (int8_t)(counter == -1 ? 1 : counter + (counter < LIMIT));
        self->next[false][(uint8_t)counter] = (int8_t)(counter == 1 ? -1 : counter - (counter > -LIMIT));
    }
    return self;
}

/* These two return whether they mispredict. */
static inline bool predict_shared(const ppm *self, int8_t *tables, unsigned length, uint32_t history, bool taken) {
    for (unsigned order = length;; order--) {
        int8_t *counter = &tables[1U << order | (history & ((1U << order) - 1))], old = *counter;
        *counter = self->next[taken][(uint8_t)old];
        if (LIKELY(old) || !order) return (old > 0) != taken;
    }
}

static inline bool predict_own(const ppm *self, int8_t *stored, bool taken) {
    int8_t old = (int8_t)(uint8_t)(*stored - 1);
    *stored = (int8_t)(uint8_t)(self->next[taken][(uint8_t)old] + 1);
    return (old > 0) != taken;
}

static inline void predict(ppm *self, int kind, own_tables *own, uint32_t history, bool taken) {
    int8_t **leaf = &own->longest[history % (1 << LONGEST) >> LEAF_BITS];
    if (UNLIKELY(!*leaf)) *leaf = pool_take(&self->memory, 1 << LEAF_BITS);
    int8_t *counters[] = {&own->shortest[history % sizeof own->shortest], &own->middle[history % sizeof own->middle],
                          &(*leaf)[history % (1 << LEAF_BITS)]};
#pragma GCC unroll 3
    for (int i = 0; i < HISTORIES; i++) {
        self->mispredictions[i][kind] += predict_shared(self, self->shared[kind][i], lengths[i], history, taken);
        self->mispredictions[i][2 + kind] += predict_own(self, counters[i], taken);
    }
}

void ppm_run(ppm *self, const stretch *part) {
    for (const branch *each = part->branches; each < part->branches + part->branch_count; each++) {
        RESERVE(self->branches, each->id + (size_t)1);
        branch_state **place = &self->branches.at[each->id];
        if (UNLIKELY(!*place)) *place = pool_take(&self->memory, sizeof **place);
        branch_state *own = *place;
        bool taken = each->taken;
        if (UNLIKELY(!own->runs++)) APPEND(self->active, own);
        predict(self, 0, &own->tables[0], self->history, taken);
        predict(self, 1, &own->tables[1], own->history, taken);
        own->changes += own->has_run && own->history % 2 != taken;
        own->taken += taken;
        own->has_run = true;
        own->history = own->history << 1 | taken;
        self->history = self->history << 1 | taken;
    }
}

static uint64_t minority(uint64_t some, uint64_t all) { return some < all - some ? some : all - some; }

void ppm_finish(ppm *self, row *into) {
    for (int i = 0; i < HISTORIES * PREDICTORS; i++) {
        into->ppm.mispredictions[i] = self->mispredictions[i / PREDICTORS][i % PREDICTORS];
        self->mispredictions[i / PREDICTORS][i % PREDICTORS] = 0;
    }
    EACH(each, self->active) {
        branch_state *own = *each;
        into->ppm.branches += own->runs;
        into->ppm.transitions += minority(own->changes, own->runs);
        into->ppm.taken += minority(own->taken, own->runs);
        own->runs = own->changes = own->taken = 0;
    }
    self->active.count = 0;
}

void ppm_free(ppm *self) {
    free(self->branches.at);
    free(self->active.at);
    pool_free(&self->memory);
    free(self);
}
