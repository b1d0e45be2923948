/* Exact reuse distances: how many other lines were used since a line's last use.
 *
 * Each use takes the next tick of a clock, and a bit marks each line's latest tick, so a distance is a count of bits.
 * Sums over groups of 64 words, and over groups of those, make a long count short. When the clock is full, the marks
 * are packed to its start; memory thus follows the footprint. */
#ifndef STREAMS_REUSE_H
#define STREAMS_REUSE_H

#include "containers.h"

static constexpr uint64_t COLD = UINT64_MAX;

enum { REUSE_GROUP_BITS = 6, REUSE_LEVELS = 3, REUSE_RECENT = 4096, REUSE_SUMMED_TICKS = 64 * 16 };

typedef struct reuse {
    map groups; /* of 64 neighbouring lines: each one's latest tick, or 0 */
    pool memory;
    struct {
        uint64_t key;
        uint32_t *ticks;
    } recent[REUSE_RECENT];
    uint64_t *marks;
    uint32_t *sums[REUSE_LEVELS];
    uint32_t now, size;
} reuse;

void reuse_find_group(reuse *self, uint64_t group);
uint64_t reuse_far_distance(reuse *self, uint32_t *latest);

/* All zeros is ready for use. A line whose mark is in the present word or the one before needs no sums. */
static inline uint64_t reuse_distance(reuse *self, uint64_t line) {
    const uint64_t group = line >> REUSE_GROUP_BITS;
    if (UNLIKELY(self->recent[group % REUSE_RECENT].key != ~group)) reuse_find_group(self, group);
    uint32_t *latest = &self->recent[group % REUSE_RECENT].ticks[line % (1 << REUSE_GROUP_BITS)];
    const uint32_t old = *latest, now = self->now + 1;
    const uint32_t words_back = now / 64 - old / 64;
    if (words_back > 1 || !old || now % REUSE_SUMMED_TICKS < 64) return reuse_far_distance(self, latest);
    uint64_t *old_word = &self->marks[old / 64], *word = &self->marks[now / 64];
    const uint64_t distance =
        (uint64_t)__builtin_popcountll(*old_word >> old % 64) - 1 + (uint64_t)__builtin_popcountll(*word) * words_back;
    *old_word ^= (uint64_t)1 << old % 64;
    *word |= (uint64_t)1 << now % 64;
    *latest = self->now = now;
    return distance;
}

void reuse_free(reuse *self);

/* Bucket 0 holds distances below 2, and bucket B those from 2^B to 2^(B+1) - 1. */
static inline unsigned reuse_bucket(uint64_t distance) { return floor_log2((int64_t)(distance & UINT32_MAX) | 1); }

#endif
