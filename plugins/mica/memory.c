/* The analyses of addresses alone: strides, stack distances, and the footprint of data and code. */
#include "mica.h"

#include <stdlib.h>
#include <string.h>

enum { RECENT = 1 << 13, DATA_BLOCKS = 0, DATA_PAGES, CODE_BLOCKS, CODE_PAGES };

typedef struct memory {
    settings settings;
    struct strides *strides;
    reuse stack;
    uint64_t distances[65];  /* by bucket, and then the cold ones */
    uint64_t recent[RECENT]; /* units of data that are in the footprint, inverted */
    map sets[4];             /* from 64 neighbours to a mask */
} memory;

memory *memory_new(const settings *with) {
    memory *self = zeroed(1, sizeof *self);
    self->settings = *with;
    self->strides = strides_new();
    return self;
}

static void sort_by_kind(const stretch *part, access_lists *lists) {
    size_t reads = 0, writes = 0;
    uint32_t last_operand = 0;
    for (const memory_access *each = part->accesses, *end = each + part->access_count; each < end; each++) {
        lists->at[0][reads] = lists->at[1][writes] = each;
        reads += each->flags & BINA_ACCESS_LOAD;
        writes += each->flags / BINA_ACCESS_STORE;
        last_operand = each->operand > last_operand ? each->operand : last_operand;
    }
    lists->counts[0] = reads, lists->counts[1] = writes, lists->last_operand = last_operand;
}

static void count_distances(memory *self, const memory_access *const *reads, size_t count) {
    const unsigned bits = self->settings.block_bits;
    for (const memory_access *const *each = reads; each < reads + count; each++) {
        uint64_t block = (*each)->address >> bits, last = ((*each)->address + (*each)->size - 1) >> bits;
        do {
            uint64_t distance = reuse_distance(&self->stack, block);
            self->distances[distance == COLD ? 64 : reuse_bucket(distance)]++;
        } while (UNLIKELY(block++ < last));
    }
}

static void add_range(map *set, uint64_t address, uint64_t size, unsigned bits) {
    for (uint64_t unit = address >> bits; unit <= (address + size - 1) >> bits; unit++)
        map_at(set, unit / 64)->number |= (uint64_t)1 << unit % 64;
}

static void add_to_footprint(memory *self, const stretch *part) {
    const settings *with = &self->settings;
    unsigned bits = with->block_bits < with->page_bits ? with->block_bits : with->page_bits;
    for (const memory_access *each = part->accesses, *end = each + part->access_count; each < end; each++) {
        uint64_t unit = each->address >> bits;
        if (LIKELY(self->recent[unit % RECENT] == ~unit && (each->address + each->size - 1) >> bits == unit)) continue;
        self->recent[unit % RECENT] = ~unit;
        add_range(&self->sets[DATA_BLOCKS], each->address, each->size, with->block_bits);
        add_range(&self->sets[DATA_PAGES], each->address, each->size, with->page_bits);
    }
}

void memory_run(memory *self, const stretch *part) {
    access_lists lists;
    if (self->settings.analyses & (STRIDES | STACK_DISTANCE)) sort_by_kind(part, &lists);
    if (self->settings.analyses & STRIDES) strides_run(self->strides, &lists);
    if (self->settings.analyses & STACK_DISTANCE) count_distances(self, lists.at[0], lists.counts[0]);
    if (self->settings.analyses & FOOTPRINT) add_to_footprint(self, part);
}

void memory_note_code(memory *self, const instruction *insn) {
    if (!(self->settings.analyses & FOOTPRINT)) return;
    add_range(&self->sets[CODE_BLOCKS], insn->address, insn->size, self->settings.block_bits);
    add_range(&self->sets[CODE_PAGES], insn->address, insn->size, self->settings.page_bits);
}

void memory_finish(memory *self, row *into, map ever[4]) {
    strides_finish(self->strides, into);
    into->stack.references = into->stack.cold = self->distances[64];
    for (int bucket = 0; bucket < 64; bucket++) {
        into->stack.references += self->distances[bucket];
        into->stack.distances[bucket < DISTANCES ? bucket : DISTANCES - 1] += self->distances[bucket];
    }
    memset(self->distances, 0, sizeof self->distances);
    if (self->sets[DATA_BLOCKS].count) memset(self->recent, 0, sizeof self->recent);
    for (int i = 0; i < 4; i++) {
        EACH_ENTRY(each, self->sets[i]) {
            into->footprint[i] += (uint64_t)__builtin_popcountll(each->number);
            map_at(&ever[i], key_of(each))->number |= each->number;
        }
        map_clear(&self->sets[i]);
    }
}

void memory_free(memory *self) {
    for (int i = 0; i < 4; i++) map_free(&self->sets[i]);
    reuse_free(&self->stack);
    strides_free(self->strides);
    free(self);
}
