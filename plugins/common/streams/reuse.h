/* Exact reuse distances: how many other lines were used since a line's last use.
 *
 * Each use takes the next tick of a clock, and a bit marks each line's latest tick, so a distance is a count of bits.
 * Sums over groups of 64 words, and over groups of those, make a long count short. When the clock is full, the marks
 * are packed to its start; memory thus follows the footprint. */
#ifndef STREAMS_REUSE_H
#define STREAMS_REUSE_H

#include "containers.h"

static constexpr uint64_t COLD = UINT64_MAX;

enum { REUSE_GROUP_BITS = 6, REUSE_LEVELS = 3, REUSE_RECENT = 1024 };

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

/* All zeros is ready for use. */
uint64_t reuse_distance(reuse *self, uint64_t line);
void reuse_free(reuse *self);

/* Bucket 0 holds distances below 2, and bucket B those from 2^B to 2^(B+1) - 1. */
static inline unsigned reuse_bucket(uint64_t distance) { return floor_log2((int64_t)(distance & UINT32_MAX) | 1); }

#endif
