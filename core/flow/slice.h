/* What a register or a memory operand may hold at an instruction, found by following its definitions backward. Only the
 * shapes that jump tables need are told apart. */
#ifndef FLOW_SLICE_H
#define FLOW_SLICE_H

#include "flow/walk.h"

typedef enum shape_kind {
    SHAPE_CONSTANT, /* constant */
    SHAPE_INDEXED,  /* constant + scale * index; any unknown value is its own index */
    SHAPE_ENTRY     /* constant + the entry at table + scale * index */
} shape_kind;

typedef struct shape {
    shape_kind kind;
    uint64_t constant, scale, table;
    bina_operand index; /* as it is just before `site`, which is 0 for a table's one entry at a fixed address */
    uint32_t site, load;
    uint8_t entry_size;
    bool is_signed;
} shape;

enum { MAX_SHAPES = 12 };

/* One for each definition that reaches the instruction. */
typedef struct shapes {
    shape at[MAX_SHAPES];
    unsigned count;
    bool incomplete; /* some path gives a value of no known shape */
} shapes;

void slice(walk *self, uint32_t at, const bina_operand *place, shapes *found);

#endif
