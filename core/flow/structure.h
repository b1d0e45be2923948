/* The steps that turn a walk into a finished graph. */
#ifndef FLOW_STRUCTURE_H
#define FLOW_STRUCTURE_H

#include "flow/walk.h"

/* A block dominates those whose `first` lies in its range. */
typedef struct dominance {
    uint32_t first, count;
} dominance;

/* blocks.c: fills in instructions, blocks, edges, calls and tables. Gives the blocks where control may come in. */
index_vec make_blocks(walk *from, body *into);

/* structure.c: fills in the order, the dominators and the loops. */
void find_structure(body *into, const index_vec *roots, arena *scratch);

#endif
