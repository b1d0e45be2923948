/* What follows from L1's misses: the outer caches, conflicts, and a sample of the reuse distances. Misses wait in a
 * list, so that the sets of many can be fetched side by side. */
#include "memprof.h"

enum { SAMPLED_LINES = 16, EXACT_DISTANCES = 1024 };

static void note_distance(profiler *self, uint32_t region, uint64_t distance, uint64_t weight) {
    if (distance != COLD && distance >= EXACT_DISTANCES) distance = (uint64_t)1 << reuse_bucket(distance);
    map_at(&self->distances, (uint64_t)region << 32 | (distance < UINT32_MAX ? distance : UINT32_MAX))->number +=
        weight;
}

void note_exact_distance(profiler *self, uint32_t region, uint64_t line) {
    note_distance(self, region, reuse_distance(&self->reuse, line), 1);
}

/* Without exact distances, those of a sample of the lines stand for all. L1's hits are near by definition. */
static void sample_reuse(profiler *self) {
    const miss *sample[PENDING_MISSES];
    size_t count = 0;
    for (const miss *each = self->misses; each < self->misses + self->miss_count; each++) {
        sample[count] = each;
        count += !(scramble(each->line) >> 8 & (SAMPLED_LINES - 1));
    }
    for (size_t i = 0; i < count; i++) {
        if (sample[i]->of == &self->returns) continue;
        uint64_t distance = reuse_distance(&self->reuse, sample[i]->line);
        note_distance(self, sample[i]->of->region, distance == COLD ? COLD : distance * SAMPLED_LINES, SAMPLED_LINES);
    }
}

static void pass_outward(profiler *self) {
    miss *further[PENDING_MISSES];
    size_t count = 0;
    cache *middle = &self->middle, *last = &self->owner->last;
    for (miss *each = self->misses; each < self->misses + self->miss_count; each++) {
        further[count] = each;
        each->levels = 2 - use_private_cache(middle, each->line);
        count += each->levels - 1;
    }
    for (size_t i = 0; i < count; i++) prefetch_set(last, further[i]->line);
    for (size_t i = 0; i < count; i++) further[i]->levels += !use_shared_cache(last, further[i]->line, self->threaded);
}

/* An access misses each level once at most. A miss is a conflict if so few lines came in since this one did that the
 * cache as a whole had room for it. */
static void count_misses(profiler *self) {
    const uint32_t room = self->first.shape.sets * self->first.shape.ways * 3 / 4;
    uint32_t fills = self->fills, counted = self->last_levels;
    for (const miss *each = self->misses, *end = each + self->miss_count; each < end; each++) {
        const uint32_t before = *each->filled, skipped = each->same_access ? counted : 0;
        *each->filled = ++fills;
        counted = each->levels > skipped ? each->levels : skipped;
        each->of->conflicts += (before != 0) & (fills - before < room) & !skipped;
#pragma GCC unroll 3
        for (unsigned level = 0; level < LEVELS; level++) {
            const bool missed = (level >= skipped) & (level < counted);
            each->of->misses[level] += missed;
            self->data[each->data].misses[level] += missed;
        }
    }
    self->fills = fills;
    self->last_levels = counted;
}

void settle_misses(profiler *self) {
    pass_outward(self);
    count_misses(self);
    if (!self->owner->exact_reuse) sample_reuse(self);
    self->miss_count = 0;
}
