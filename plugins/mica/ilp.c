/* Instruction-level parallelism on an ideal processor: unit latency, true dependences only, and a window of W.
 *
 * MICA keeps a queue. It comes to this: an instruction leaves at the latest finish of it and all before it, and
 * instruction I enters when I - W leaves. That needs no branch, so the four windows go side by side in vectors.
 * Times are doubles, since every x86-64 has their maximum, and they are exact to 2^53. */
#include "mica.h"

#include <emmintrin.h>
#include <stdlib.h>
#include <string.h>

enum { GROUP_BITS = 4, RECENT = 1 << 12 };

typedef union times {
    __m128d halves[2];
    double of[WINDOWS];
} times;

typedef struct ilp {
    times ready[REGISTER_COUNT], left, counted;
    times *entries; /* a ring: when each of the next instructions enters */
    uint64_t now, mask;
    settings settings;
    struct {
        uint64_t inverted_key;
        times *blocks;
    } recent[RECENT];
    map groups; /* of neighbouring blocks of memory: when each is ready */
    pool memory;
} ilp;

static inline times later(times a, const times *b) {
    return (times){{_mm_max_pd(a.halves[0], b->halves[0]), _mm_max_pd(a.halves[1], b->halves[1])}};
}

ilp *ilp_new(const settings *with) {
    ilp *self = zeroed(1, sizeof *self);
    for (int i = 0; i < WINDOWS; i++)
        while (self->mask < with->windows[i]) self->mask = 2 * self->mask + 1;
    self->entries = zeroed(self->mask + 1, sizeof *self->entries);
    self->settings = *with;
    return self;
}

static inline times *block_at(ilp *self, uint64_t block) {
    uint64_t key = block >> GROUP_BITS;
    __typeof__(&self->recent[0]) known = &self->recent[key % RECENT];
    if (UNLIKELY(known->inverted_key != ~key)) {
        known->inverted_key = ~key;
        known->blocks = map_object(&self->groups, key, &self->memory, sizeof(times) << GROUP_BITS);
    }
    return &known->blocks[block % (1 << GROUP_BITS)];
}

#define EACH_BLOCK(block, each, bits)                                                                                  \
    for (uint64_t block = (each)->address >> (bits); block <= ((each)->address + (each)->size - 1) >> (bits); block++)

static inline times through_memory(ilp *self, const memory_access *first, uint32_t count, times start) {
    unsigned bits = self->settings.block_bits;
    for (const memory_access *each = first; each < first + count; each++) {
        if (!(each->flags & BINA_ACCESS_LOAD)) continue;
        EACH_BLOCK(block, each, bits) start = later(start, block_at(self, block));
    }
    times end = {{start.halves[0] + 1, start.halves[1] + 1}};
    for (const memory_access *each = first; each < first + count; each++) {
        if (!(each->flags & BINA_ACCESS_STORE)) continue;
        EACH_BLOCK(block, each, bits) * block_at(self, block) = end;
    }
    return end;
}

void ilp_run(ilp *self, const stretch *part) {
    const memory_access *accesses = part->accesses;
    const uint32_t *windows = self->settings.windows;
    const uint64_t mask = self->mask;
    times left = self->left, *entries = self->entries;
    uint64_t now = self->now;
    for (const step *each = part->steps; each < part->steps + part->step_count; each++, now++) {
        const instruction *insn = each->insn;
        times start = entries[now & mask], end;
        for (int i = 0; i < USUAL_READS; i++) start = later(start, &self->ready[insn->reads[i]]);
        for (int i = USUAL_READS; UNLIKELY(i < insn->read_count); i++)
            start = later(start, &self->ready[insn->reads[i]]);
        end = each->accesses ? through_memory(self, accesses, each->accesses, start)
                             : (times){{start.halves[0] + 1, start.halves[1] + 1}};
        accesses += each->accesses;
        self->ready[insn->writes[0]] = self->ready[insn->writes[1]] = end;
        for (int i = 2; UNLIKELY(i < insn->write_count); i++) self->ready[insn->writes[i]] = end;
        left = later(left, &end);
        _mm_storel_pd(&entries[(now + windows[0]) & mask].of[0], left.halves[0]);
        _mm_storeh_pd(&entries[(now + windows[1]) & mask].of[1], left.halves[0]);
        _mm_storel_pd(&entries[(now + windows[2]) & mask].of[2], left.halves[1]);
        _mm_storeh_pd(&entries[(now + windows[3]) & mask].of[3], left.halves[1]);
    }
    self->left = left;
    self->now = now;
}

/* An interval forgets when memory is ready. */
void ilp_finish(ilp *self, row *into) {
    times clock = self->entries[self->now & self->mask];
    for (int i = 0; i < WINDOWS; i++) into->cycles[i] = (uint64_t)(clock.of[i] - self->counted.of[i]);
    self->counted = clock;
    if (self->groups.count) memset(self->recent, 0, sizeof self->recent);
    map_clear(&self->groups);
    pool_free(&self->memory);
}

void ilp_free(ilp *self) {
    map_free(&self->groups);
    pool_free(&self->memory);
    free(self->entries);
    free(self);
}
