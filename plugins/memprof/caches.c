/* Three levels of least-recently-used cache, indexed by virtual address. Each thread has the first two to itself. */
#include "memprof.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { LATE = 1 << 30, LOCKS = 1 << 14 };

outer_cache make_cache(cache_shape shape, bool shared) {
    return (outer_cache){shape, zeroed((size_t)shape.sets * shape.ways, sizeof(uint32_t)),
                         shared ? zeroed(LOCKS, sizeof(_Atomic bool)) : NULL};
}

void free_cache(outer_cache *cache) {
    free(cache->tags);
    free((void *)cache->locks);
}

static size_t first_level_lines(const profiler *self) {
    return (size_t)self->owner->shapes[0].sets * self->owner->shapes[0].ways;
}

void begin_caches(profiler *self) {
    self->ways = zeroed(first_level_lines(self), sizeof *self->ways);
    for (size_t i = 0; i < first_level_lines(self); i++) self->ways[i].use = &self->no_line;
    self->middle = make_cache(self->owner->shapes[1], false);
}

void end_caches(profiler *self) {
    free(self->ways);
    free_cache(&self->middle);
}

/* Times have 31 bits. Turning the clock back only loses the order among lines that have lain idle for ages. */
void keep_clocks_small(profiler *self) {
    if (self->now < LATE) return;
    for (way *each = self->ways; each < self->ways + first_level_lines(self); each++)
        if (*each->use > 0) *each->use = *each->use > LATE / 2 ? *each->use - LATE / 2 : 1;
    self->now -= LATE / 2;
}

static uint64_t set_of(cache_shape shape, uint64_t line) {
    return shape.sets & (shape.sets - 1) ? line % shape.sets : line & (shape.sets - 1);
}

static bool look_up(outer_cache *cache, uint64_t line, bool threaded) {
    uint64_t set = set_of(cache->shape, line);
    _Atomic bool *lock = threaded && cache->locks ? &cache->locks[set * 64 % (LOCKS - 1)] : NULL;
    uint32_t tag = (uint32_t)(line >> 32) * 0x9e3779b9 + (uint32_t)line, moving = tag,
             *tags = cache->tags + set * cache->shape.ways;
    while (lock && atomic_exchange_explicit(lock, true, memory_order_acquire)) continue;
    bool hit = false;
    for (uint32_t i = 0; i < cache->shape.ways && !hit; i++) {
        uint32_t old = tags[i];
        tags[i] = moving;
        moving = old;
        hit = old == tag;
    }
    if (lock) atomic_store_explicit(lock, false, memory_order_release);
    return hit;
}

/* A miss is a conflict if so few lines came in since this one did that the cache as a whole had room for it. */
unsigned fetch_line(profiler *self, int32_t *use, uint64_t line, bool *conflict) {
    cache_shape shape = self->owner->shapes[0];
    way *set = self->ways + set_of(shape, line) * shape.ways;
    int64_t oldest = INT64_MAX;
    for (uint32_t i = 0; i < shape.ways; i++) {
        int64_t age = (int64_t)*set[i].use * 256 + i;
        oldest = age < oldest ? age : oldest;
    }
    way *victim = &set[oldest & 255];
    self->fills = self->fills % LATE + 1;
    *conflict = *use && (uint32_t)(self->fills + *use) < first_level_lines(self) * 3 / 4;
    *victim->use = -victim->filled;
    *victim = (way){use, self->fills};
    if (look_up(&self->middle, line, false)) return 1;
    return look_up(&self->owner->last, line, self->threaded) ? 2 : 3;
}
