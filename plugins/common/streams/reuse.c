#include "reuse.h"

#include <stdlib.h>

enum { FAN_BITS = 4, FAN = 1 << FAN_BITS, SMALLEST_CLOCK = 1 << 18, GROUP = 1 << REUSE_GROUP_BITS };

static_assert(REUSE_SUMMED_TICKS == 64 * FAN);

/* Level L has a sum for each FAN^(L+1) words. */
static uint32_t level_shift(int level) { return FAN_BITS * (uint32_t)(level + 1); }

static void add_to_sums(reuse *self, uint32_t word, uint32_t amount) {
    for (int level = 0; level < REUSE_LEVELS; level++) self->sums[level][word >> level_shift(level)] += amount;
}

/* The marks after a tick. Each level counts up to where a whole unit of the next begins. */
static uint64_t marks_after(const reuse *self, uint32_t tick) {
    uint32_t at = tick / 64, last = self->now / 64;
    uint64_t count = (uint64_t)__builtin_popcountll(self->marks[at++] >> tick % 64 >> 1);
    for (; at <= last && at % FAN; at++) count += (uint64_t)__builtin_popcountll(self->marks[at]);
    for (int level = 0; level < REUSE_LEVELS && at <= last; level++) {
        const uint32_t *sums = self->sums[level];
        last /= FAN;
        for (at /= FAN; at <= last && (at % FAN || level == REUSE_LEVELS - 1); at++) count += sums[at];
    }
    return count;
}

static void free_clock(reuse *self) {
    free(self->marks);
    for (int level = 0; level < REUSE_LEVELS; level++) free(self->sums[level]);
}

/* Gives each line its rank for a tick, and returns how many lines there are. */
static uint32_t renumber(reuse *self) {
    uint32_t words = self->size / 64, lines = 0, *before = zeroed(words, sizeof *before);
    for (uint32_t i = 0; i < words; i++) {
        before[i] = lines;
        lines += (uint32_t)__builtin_popcountll(self->marks[i]);
    }
    EACH_ENTRY(group, self->groups) {
        for (uint32_t *tick = group->pointer; tick < (uint32_t *)group->pointer + GROUP; tick++)
            if (*tick)
                *tick =
                    before[*tick / 64] + (uint32_t)__builtin_popcountll(self->marks[*tick / 64] << (63 - *tick % 64));
    }
    free(before);
    return lines;
}

static void pack(reuse *self) {
    uint64_t lines = renumber(self), size = SMALLEST_CLOCK;
    while (size < (uint64_t)4 * GROUP * self->groups.count && size < 1U << 31) size *= 2;
    free_clock(self);
    self->size = (uint32_t)size;
    self->marks = zeroed(size / 64, sizeof *self->marks);
    for (int level = 0; level < REUSE_LEVELS; level++)
        self->sums[level] = zeroed(size / 64 >> level_shift(level), sizeof(uint32_t));
    for (self->now = 0; self->now < lines;) {
        self->now++;
        self->marks[self->now / 64] |= (uint64_t)1 << self->now % 64;
        add_to_sums(self, self->now / 64, 1);
    }
}

void reuse_find_group(reuse *self, uint64_t group) {
    self->recent[group % REUSE_RECENT].key = ~group;
    self->recent[group % REUSE_RECENT].ticks =
        map_object(&self->groups, group, &self->memory, GROUP * sizeof(uint32_t));
}

uint64_t reuse_far_distance(reuse *self, uint32_t *latest) {
    if (UNLIKELY(self->now + 1 >= self->size)) pack(self);
    const uint32_t old = *latest;
    const uint64_t distance = old ? marks_after(self, old) : COLD;
    const uint32_t now = *latest = ++self->now;
    self->marks[old / 64] &= ~((uint64_t)1 << old % 64);
    self->marks[now / 64] |= (uint64_t)1 << now % 64;
    if (old && (old ^ now) < REUSE_SUMMED_TICKS) return distance;
    if (old) add_to_sums(self, old / 64, UINT32_MAX);
    add_to_sums(self, now / 64, 1);
    return distance;
}

void reuse_free(reuse *self) {
    free_clock(self);
    map_free(&self->groups);
    pool_free(&self->memory);
}
