/* Branch predictability, by prediction by partial matching. The history is global (G) or the branch's own (P), and the
 * tables are shared (g) or the branch's own (s). MICA starts a branch's own counters as set, so of those only the
 * highest order is ever used. */
#include "mica.h"

#include <smmintrin.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 12, LEAF_BITS = 6, LIMIT = 127, LANES = HISTORIES * PREDICTORS, MOST_IN_A_LANE = 255 };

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
    uint64_t mispredictions[LANES];
    LIST(branch_state *) branches;
    LIST(branch_state *) active;
    pool memory;
} ppm;

ppm *ppm_new() { return zeroed(1, sizeof(ppm)); }

/* Counters move toward the outcome, which is 1 or -1, and skip 0. */
static inline __m128i train(__m128i counters, __m128i outcome) {
    __m128i moved = _mm_max_epi8(_mm_adds_epi8(counters, outcome), _mm_set1_epi8(-LIMIT));
    return _mm_blendv_epi8(moved, outcome, _mm_cmpeq_epi8(moved, _mm_setzero_si128()));
}

static inline int8_t *shared_counter(ppm *self, int kind, int which, unsigned order, uint32_t history) {
    return &self->shared[kind][which][1U << order | (history & ((1U << order) - 1))];
}

/* A shared counter that was never used leaves the prediction to the longest shorter history whose counter was. Those
 * on the way learn too. Returns the counters that predict. */
[[gnu::noinline]] static __m128i fall_back(ppm *self, __m128i counters, const uint32_t histories[2], __m128i outcome) {
    int8_t used[sizeof counters];
    _mm_storeu_si128((__m128i *)used, counters);
    for (int lane = 0; lane < LANES; lane++) {
        const int which = lane / PREDICTORS, kind = lane % PREDICTORS;
        for (unsigned order = lengths[which]; kind < 2 && !used[lane] && order--;) {
            int8_t *counter = shared_counter(self, kind, which, order, histories[kind]);
            used[lane] = *counter;
            *counter = (int8_t)_mm_cvtsi128_si32(train(_mm_set1_epi8(*counter), outcome));
        }
    }
    return _mm_loadu_si128((const __m128i *)used);
}

static inline int8_t *own_counter(ppm *self, own_tables *own, int which, uint32_t history) {
    if (which == 0) return &own->shortest[history % sizeof own->shortest];
    if (which == 1) return &own->middle[history % sizeof own->middle];
    int8_t **leaf = &own->longest[history % (1 << LONGEST) >> LEAF_BITS];
    if (UNLIKELY(!*leaf)) *leaf = pool_take(&self->memory, 1 << LEAF_BITS);
    return &(*leaf)[history % (1 << LEAF_BITS)];
}

/* All the predictors side by side, in the order of MICA's columns. A lane of the result is -1 if it mispredicts. */
static inline __m128i predict(ppm *self, branch_state *own, bool taken) {
    const uint32_t histories[] = {self->history, own->history};
    const __m128i outcome = _mm_set1_epi8((char)(2 * taken - 1)), bias = _mm_set1_epi32(0x01010000);
    int8_t *places[LANES];
    __v16qi stored = (__v16qi)_mm_set1_epi8(2);
#pragma GCC unroll 12
    for (int lane = 0; lane < LANES; lane++) {
        const int which = lane / PREDICTORS, kind = lane % 2;
        places[lane] = lane % PREDICTORS < 2 ? shared_counter(self, kind, which, lengths[which], histories[kind])
                                             : own_counter(self, &own->tables[kind], which, histories[kind]);
        stored[lane] = *places[lane];
    }
    __m128i counters = _mm_sub_epi8((__m128i)stored, bias);
    stored = (__v16qi)_mm_add_epi8(train(counters, outcome), bias);
#pragma GCC unroll 12
    for (int lane = 0; lane < LANES; lane++) *places[lane] = stored[lane];
    const __m128i zero = _mm_setzero_si128();
    if (UNLIKELY(_mm_movemask_epi8(_mm_cmpeq_epi8(counters, zero))))
        counters = fall_back(self, counters, histories, outcome);
    return _mm_xor_si128(_mm_cmpgt_epi8(counters, zero), _mm_cmpgt_epi8(outcome, zero));
}

static void run_branches(ppm *self, const branch *first, const branch *end) {
    __m128i wrong = _mm_setzero_si128();
    for (const branch *each = first; each < end; each++) {
        RESERVE(self->branches, each->id + (size_t)1);
        branch_state **place = &self->branches.at[each->id];
        if (UNLIKELY(!*place)) *place = pool_take(&self->memory, sizeof **place);
        branch_state *own = *place;
        const bool taken = each->taken;
        if (UNLIKELY(!own->runs++)) APPEND(self->active, own);
        wrong = _mm_sub_epi8(wrong, predict(self, own, taken));
        own->changes += own->has_run & (own->history % 2 != taken);
        own->taken += taken;
        own->has_run = true;
        own->history = own->history << 1 | taken;
        self->history = self->history << 1 | taken;
    }
    for (int lane = 0; lane < LANES; lane++) self->mispredictions[lane] += ((__v16qu)wrong)[lane];
}

void ppm_run(ppm *self, const stretch *part) {
    for (size_t done = 0, count = part->branch_count; done < count; done += MOST_IN_A_LANE)
        run_branches(self, part->branches + done,
                     part->branches + (count - done < MOST_IN_A_LANE ? count : done + MOST_IN_A_LANE));
}

static uint64_t minority(uint64_t some, uint64_t all) { return some < all - some ? some : all - some; }

void ppm_finish(ppm *self, row *into) {
    memcpy(into->ppm.mispredictions, self->mispredictions, sizeof self->mispredictions);
    memset(self->mispredictions, 0, sizeof self->mispredictions);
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
