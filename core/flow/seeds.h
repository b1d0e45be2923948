/* The stretches of code that become functions, or cold parts of functions. */
#ifndef FLOW_SEEDS_H
#define FLOW_SEEDS_H

#include "flow/program.h"

typedef struct seed {
    uint64_t address, size; /* a size of 0 is yet to be found */
    const char *name;
    const fde *unwind;
    uint64_t owner; /* of a cold part, the address of its function */
    bool sized_by_symbol, guessed, cold, has_parts;
} seed;

typedef VEC(seed) seed_vec;

/* All take seeds that are sorted and do not overlap, and keep them so. */
void find_cold_parts(program *self, seed_vec *seeds);
void fill_gaps(program *self, seed_vec *seeds, arena *memory);
void join_fragments(program *self, seed_vec *seeds);

static inline bool holds_functions(const bina_section *section) {
    return section && section->executable && !section->stubs;
}

#endif
