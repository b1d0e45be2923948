/* The analyses of addresses alone: strides, stack distances, and the footprint of data and code. */
#include "mica.h"

#include <stdlib.h>
#include <string.h>

enum { RECENT = 1 << 13, DATA_BLOCKS = 0, DATA_PAGES, CODE_BLOCKS, CODE_PAGES, LOCAL = 0, GLOBAL = 1 };

typedef struct memory {
    settings settings;
    LIST(uint64_t) last; /* the last byte that each static operand read, and wrote */
    uint64_t last_of_all[2];
    uint64_t strides[2][2][65]; /* reads or writes; local or global; by the bits of the stride less one */
    reuse stack;
    uint64_t distances[65];  /* by bucket, and then the cold ones */
    uint64_t recent[RECENT]; /* units of data that are in the footprint, inverted */
    map sets[4];             /* from 64 neighbours to a mask */
} memory;

memory *memory_new(const settings *with) {
    memory *self = zeroed(1, sizeof *self);
    self->settings = *with;
    return self;
}

/* 0 for a stride of 0, and else 1 + the bits that hold the stride less one. */
static inline unsigned stride_class(uint64_t address, uint64_t *last, unsigned size) {
    int64_t difference = (int64_t)(address - *last);
    uint64_t stride = (uint64_t)(difference < 0 ? -difference : difference);
    *last = address + size - 1;
    return floor_log2((int64_t)(4 * (stride & INT64_MAX >> 11) - (stride != 0)) | 1);
}

static inline void count_stride(memory *self, const memory_access *each, unsigned kind) {
    self->strides[kind][LOCAL][stride_class(each->address, &self->last.at[2 * each->operand + kind], each->size)]++;
    self->strides[kind][GLOBAL][stride_class(each->address, &self->last_of_all[kind], each->size)]++;
}

static void count_strides(memory *self, const stretch *part) {
    for (const memory_access *each = part->accesses, *end = each + part->access_count; each < end; each++) {
        RESERVE(self->last, 2 * (size_t)each->operand + 2);
        count_stride(self, each, each->flags == BINA_ACCESS_STORE);
        if (UNLIKELY(each->flags == (BINA_ACCESS_LOAD | BINA_ACCESS_STORE))) count_stride(self, each, 1);
    }
}

static void count_distances(memory *self, const stretch *part) {
    unsigned bits = self->settings.block_bits;
    for (const memory_access *each = part->accesses, *end = each + part->access_count; each < end; each++) {
        if (!(each->flags & BINA_ACCESS_LOAD)) continue;
        for (uint64_t block = each->address >> bits; block <= (each->address + each->size - 1) >> bits; block++) {
            uint64_t distance = reuse_distance(&self->stack, block);
            self->distances[distance == COLD ? 64 : reuse_bucket(distance)]++;
        }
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
    if (self->settings.analyses & STRIDES) count_strides(self, part);
    if (self->settings.analyses & STACK_DISTANCE) count_distances(self, part);
    if (self->settings.analyses & FOOTPRINT) add_to_footprint(self, part);
}

void memory_note_code(memory *self, const instruction *insn) {
    if (!(self->settings.analyses & FOOTPRINT)) return;
    add_range(&self->sets[CODE_BLOCKS], insn->address, insn->size, self->settings.block_bits);
    add_range(&self->sets[CODE_PAGES], insn->address, insn->size, self->settings.page_bits);
}

/* The limits are 0, then 8, 64, 512, ... */
static void finish_strides(memory *self, row *into) {
    for (int kind = 0; kind < 2; kind++) {
        for (unsigned class = 0; class < 65; class++) {
            into->strides[kind][0] += self->strides[kind][LOCAL][class];
            for (unsigned i = 0; i < 2 * STRIDE_LIMITS; i++) {
                unsigned limit = i % STRIDE_LIMITS;
                if (class <= (limit ? 3 * limit + 1 : 0))
                    into->strides[kind][1 + i] += self->strides[kind][i / STRIDE_LIMITS][class];
            }
        }
    }
    memset(self->strides, 0, sizeof self->strides);
}

void memory_finish(memory *self, row *into, map ever[4]) {
    finish_strides(self, into);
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
    free(self->last.at);
    free(self);
}
