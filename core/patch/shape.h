/* How control gets around in a moved function. This follows from its graph alone, so that the counts can be solved
 * long after the rewrite. */
#ifndef PATCH_SHAPE_H
#define PATCH_SHAPE_H

#include "base/arena.h"

#include <bina/binary.h>

typedef struct shape {
    const bina_cfg *cfg;
    bool open;     /* some indirect jump goes to old code of this function, where each block must lead back */
    bool has_data; /* what no direct path reaches may not be code */
} shape;

shape shape_of(const bina_cfg *cfg);
bool looks_like_data(const bina_cfg *cfg);

/* Whether the jump that ends a block goes through copies of its tables. */
bool jump_is_cloned(const bina_cfg *cfg, uint32_t block);

/* Whether moved code takes the edge without passing through old code or the unwinder. */
bool edge_is_direct(const bina_cfg *cfg, const bina_edge *edge);

bool block_is_moved(const shape *self, uint32_t block);

/* Whether old code jumps to the moved block from its old address. */
bool block_is_redirected(const shape *self, uint32_t block);

/* Whether anything but a direct edge leads to the block. */
static inline bool block_has_arrivals(const shape *self, uint32_t block) {
    return block_is_redirected(self, block) || self->cfg->blocks[block].flags & BINA_BLOCK_LANDING_PAD;
}

static inline uint32_t last_insn(const bina_block *block) { return block->first_insn + block->insn_count - 1; }

static inline bool is_call(const bina_insn *insn) {
    return insn->flow == BINA_FLOW_CALL || insn->flow == BINA_FLOW_CALL_INDIRECT;
}

static inline bool table_is_relocated(const bina_binary *binary, const bina_table *table) {
    return binary->position_independent && !table->base;
}

static inline const uint8_t *bytes_at(const bina_binary *binary, uint64_t address) {
    return bina_bytes(binary, address, &(size_t){});
}

#endif
