/* A least-recently-used cache. A set has a tag and a time of use for each way, and vector code searches them. */
#ifndef MEMPROF_CACHES_H
#define MEMPROF_CACHES_H

#include "common/streams/containers.h"

#include <smmintrin.h>

enum { BLOCK_WAYS = 16, LATE = 1 << 30, KEPT_BITS = 12 /* of a line, in its tag */ };

typedef struct cache_shape {
    uint32_t sets, ways;
} cache_shape;

/* A way that the set lacks has a time that is late as an unsigned number, and early as a signed one. */
typedef struct way_block {
    uint32_t tags[BLOCK_WAYS], uses[BLOCK_WAYS];
} way_block;

typedef struct cache {
    cache_shape shape;
    uint32_t blocks_per_set;
    uint32_t now;
    way_block *blocks; /* aligned, within `memory` */
    void *memory;
    _Atomic bool *locks; /* if threads share it */
} cache;

cache make_cache(cache_shape shape, bool shared);
void free_cache(cache *self);

void turn_back(cache *self);

/* Times have 31 bits. Turning them back only loses the order among lines that have lain idle for ages. */
static inline void keep_time_small(cache *self) {
    if (UNLIKELY(self->now >= LATE)) turn_back(self);
}

/* The sets keep their own time, since threads have no common one. Returns whether the cache had the line. */
bool use_shared_cache(cache *self, uint64_t line, bool threaded);

static inline size_t block_count(const cache *self) { return (size_t)self->shape.sets * self->blocks_per_set; }

static inline way_block *set_of(const cache *self, uint64_t line) {
    uint32_t sets = self->shape.sets;
    return self->blocks + (sets & (sets - 1) ? line % sets : line & (sets - 1)) * self->blocks_per_set;
}

static inline __m128i quarter(const uint32_t *numbers, int which) {
    return _mm_load_si128((const __m128i *)numbers + which);
}

/* A bit for each of a block's numbers that equals the four in `wanted`. */
static inline unsigned equal_ways(const uint32_t *numbers, __m128i wanted) {
    __m128i low =
        _mm_packs_epi32(_mm_cmpeq_epi32(quarter(numbers, 0), wanted), _mm_cmpeq_epi32(quarter(numbers, 1), wanted));
    __m128i high =
        _mm_packs_epi32(_mm_cmpeq_epi32(quarter(numbers, 2), wanted), _mm_cmpeq_epi32(quarter(numbers, 3), wanted));
    return (unsigned)_mm_movemask_epi8(_mm_packs_epi16(low, high));
}

static inline uint32_t *oldest_use(way_block *set, size_t blocks) {
    __m128i least = _mm_set1_epi32(-1);
    for (const way_block *each = set; each < set + blocks; each++)
        least = _mm_min_epu32(least, _mm_min_epu32(_mm_min_epu32(quarter(each->uses, 0), quarter(each->uses, 1)),
                                                   _mm_min_epu32(quarter(each->uses, 2), quarter(each->uses, 3))));
    least = _mm_min_epu32(least, _mm_shuffle_epi32(least, 0x4e));
    least = _mm_min_epu32(least, _mm_shuffle_epi32(least, 0xb1));
    for (;; set++) {
        unsigned ways = equal_ways(set->uses, least);
        if (LIKELY(ways)) return &set->uses[__builtin_ctz(ways)];
    }
}

typedef struct found_way {
    uint32_t *use; /* for the caller to set */
    uint32_t old_tag;
    bool hit;
} found_way;

[[gnu::always_inline]] static inline found_way search_set(way_block *set, size_t blocks, uint64_t line) {
    const uint32_t tag = ((uint32_t)(line >> 32) + 1) * (0x9e3779b9 << KEPT_BITS) + (uint32_t)line;
    for (way_block *each = set; each < set + blocks; each++) {
        unsigned ways = equal_ways(each->tags, _mm_set1_epi32((int)tag));
        if (ways) return (found_way){&each->uses[__builtin_ctz(ways)], tag, true};
    }
    uint32_t *use = oldest_use(set, blocks), old_tag = use[-BLOCK_WAYS];
    use[-BLOCK_WAYS] = tag;
    return (found_way){use, old_tag, false};
}

/* Finds the line in its set, or gives it the oldest way. */
[[gnu::always_inline]] static inline found_way find_way(const cache *self, uint64_t line) {
    way_block *set = set_of(self, line);
    return LIKELY(self->blocks_per_set == 1) ? search_set(set, 1, line) : search_set(set, self->blocks_per_set, line);
}

/* Returns whether the cache had the line. */
static inline bool use_private_cache(cache *self, uint64_t line) {
    const found_way way = find_way(self, line);
    *way.use = ++self->now;
    keep_time_small(self);
    return way.hit;
}

static inline void prefetch_set(const cache *self, uint64_t line) {
    __builtin_prefetch(set_of(self, line)->tags);
    __builtin_prefetch(set_of(self, line)->uses);
}

#endif
