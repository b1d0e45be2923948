/* Strides: from the last byte that the same operand accessed (local), and that any did (global). Reads and writes are
 * apart. One pass lists the strides, and vector code then compares them with all the limits. */
#include "mica.h"

#include <smmintrin.h>
#include <stdlib.h>
#include <string.h>

/* A float holds every stride up to the last limit exactly. */
typedef struct stride_pair {
    float local, global;
} stride_pair;

typedef struct strides {
    LIST(uint64_t) last; /* by operand, and for each by kind */
    uint64_t last_of_all[2];
    uint64_t counts[2][1 + 2 * STRIDE_LIMITS]; /* as in a row */
} strides;

strides *strides_new() { return zeroed(1, sizeof(strides)); }

/* The limits are 0, then 8, 64, 512, ... */
static void count_within_limits(stride_pair *pairs, size_t count, uint64_t *into) {
    __m128i within[STRIDE_LIMITS] = {};
    pairs[count] = (stride_pair){__builtin_inff(), __builtin_inff()};
    for (size_t i = 0; i < count; i += 2) {
        const __m128 lengths = _mm_andnot_ps(_mm_set1_ps(-0.0f), _mm_loadu_ps(&pairs[i].local));
#pragma GCC unroll 7
        for (int k = 0; k < STRIDE_LIMITS; k++)
            within[k] =
                _mm_sub_epi32(within[k], _mm_castps_si128(_mm_cmple_ps(lengths, _mm_set1_ps(k ? 1 << 3 * k : 0))));
    }
    into[0] += count;
    for (int k = 0; k < STRIDE_LIMITS; k++) {
        uint32_t lanes[4];
        memcpy(lanes, &within[k], sizeof lanes);
        into[1 + k] += lanes[0] + lanes[2];
        into[1 + STRIDE_LIMITS + k] += lanes[1] + lanes[3];
    }
}

static void count_kind(strides *self, const access_lists *lists, int kind) {
    stride_pair pairs[STRETCH_ACCESSES + 1];
    uint64_t previous = self->last_of_all[kind], *last = self->last.at + kind;
    const size_t count = lists->counts[kind];
    for (size_t i = 0; i < count; i++) {
        const memory_access *each = lists->at[kind][i];
        const uint64_t address = each->address;
        uint64_t *own = &last[2 * (size_t)each->operand];
        pairs[i] = (stride_pair){(float)(int64_t)(address - *own), (float)(int64_t)(address - previous)};
        *own = previous = address + each->size - 1;
    }
    self->last_of_all[kind] = previous;
    count_within_limits(pairs, count, self->counts[kind]);
}

void strides_run(strides *self, const access_lists *lists) {
    RESERVE(self->last, 2 * (size_t)lists->last_operand + 2);
    for (int kind = 0; kind < 2; kind++) count_kind(self, lists, kind);
}

void strides_finish(strides *self, row *into) {
    memcpy(into->strides, self->counts, sizeof self->counts);
    memset(self->counts, 0, sizeof self->counts);
}

void strides_free(strides *self) {
    free(self->last.at);
    free(self);
}
