#include "caches.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { LOCKS = 1 << 14 };

cache make_cache(cache_shape shape, bool shared) {
    uint32_t per_set = (shape.ways + BLOCK_WAYS - 1) / BLOCK_WAYS, in_last = shape.ways - (per_set - 1) * BLOCK_WAYS;
    char *memory = zeroed((size_t)shape.sets * per_set + 1, sizeof(way_block));
    way_block *blocks = (way_block *)(memory + -(uintptr_t)memory % sizeof(way_block));
    for (size_t set = 1; set <= shape.sets; set++)
        for (uint32_t way = in_last; way < BLOCK_WAYS; way++) blocks[set * per_set - 1].uses[way] = 1u << 31;
    return (cache){shape, per_set, 0, blocks, memory, shared ? zeroed(LOCKS, sizeof(_Atomic bool)) : nullptr};
}

void free_cache(cache *self) {
    free(self->memory);
    free((void *)self->locks);
}

static void turn_back_blocks(way_block *first, size_t count) {
    for (way_block *each = first; each < first + count; each++)
        for (uint32_t *use = each->uses; use < each->uses + BLOCK_WAYS; use++)
            if ((int32_t)*use > 0) *use = *use > LATE / 2 ? *use - LATE / 2 : 1;
}

void turn_back(cache *self) {
    turn_back_blocks(self->blocks, block_count(self));
    self->now -= LATE / 2;
}

static inline uint32_t latest_use(const way_block *set, size_t blocks) {
    __m128i most = _mm_setzero_si128();
    for (const way_block *each = set; each < set + blocks; each++)
        most = _mm_max_epi32(most, _mm_max_epi32(_mm_max_epi32(quarter(each->uses, 0), quarter(each->uses, 1)),
                                                 _mm_max_epi32(quarter(each->uses, 2), quarter(each->uses, 3))));
    most = _mm_max_epi32(most, _mm_shuffle_epi32(most, 0x4e));
    return (uint32_t)_mm_cvtsi128_si32(_mm_max_epi32(most, _mm_shuffle_epi32(most, 0xb1)));
}

bool use_shared_cache(cache *self, uint64_t line, bool threaded) {
    way_block *set = set_of(self, line);
    _Atomic bool *lock = threaded ? &self->locks[(size_t)(set - self->blocks) * 64 % (LOCKS - 1)] : nullptr;
    while (lock && atomic_exchange_explicit(lock, true, memory_order_acquire)) continue;
    const uint32_t now = latest_use(set, self->blocks_per_set) + 1;
    const found_way way = find_way(self, line);
    *way.use = now;
    if (UNLIKELY(now == LATE)) turn_back_blocks(set, self->blocks_per_set);
    if (lock) atomic_store_explicit(lock, false, memory_order_release);
    return way.hit;
}
