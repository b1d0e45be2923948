/* The paths through one iteration of a loop, numbered as Ball and Larus do, so that none need be stored. */
#include "flow/values.h"

#include <stdckdint.h>

/* For each block from `first` on, the paths from it to the header. They need no values, so they are cheap to ask for.
 */
typedef struct path_counts {
    uint32_t first;
    uint64_t *from;
} path_counts;

static bool leads_on(const bina_loop *loop, const bina_edge *edge) {
    return edge->to != loop->header && !edge->back && edge->kind != BINA_EDGE_THROW && bina_loop_has(loop, edge->to);
}

static uint64_t paths_along(const bina_loop *loop, const path_counts *counts, const bina_edge *edge) {
    return leads_on(loop, edge) ? counts->from[edge->to - counts->first] : edge->to == loop->header;
}

/* Depth first, so that a block is summed after those that it leads to. */
static void sum_paths(const bina_loop *loop, path_counts *counts, uint32_t span, arena *scratch) {
    uint32_t *trail = NEW(scratch, uint32_t, loop->block_count), *done = NEW(scratch, uint32_t, span), depth = 1;
    bool *seen = NEW(scratch, bool, span);
    for (trail[0] = loop->header; depth;) {
        uint32_t at = trail[depth - 1] - counts->first;
        const bina_block *block = &loop->cfg->blocks[trail[depth - 1]];
        if (done[at] == block->out_count) {
            depth--;
            continue;
        }
        const bina_edge *edge = &loop->cfg->edges[block->first_out + done[at]];
        if (leads_on(loop, edge) && !seen[edge->to - counts->first]) {
            seen[edge->to - counts->first] = true;
            trail[depth++] = edge->to;
            continue;
        }
        done[at]++;
        if (ckd_add(&counts->from[at], counts->from[at], paths_along(loop, counts, edge)))
            counts->from[at] = UINT64_MAX;
    }
}

static void count_paths(const bina_cfg *cfg, arena *scratch, void *data) {
    const bina_loop *loop = data;
    body *owner = body_of(cfg);
    if (!owner->path_counts) owner->path_counts = NEW(&owner->memory, path_counts, cfg->loop_count);
    if (owner->path_counts[loop->index].from) return;
    uint32_t first = UINT32_MAX, last = 0;
    for (uint32_t i = 0; i < loop->block_count; i++) {
        if (loop->blocks[i] < first) first = loop->blocks[i];
        if (loop->blocks[i] > last) last = loop->blocks[i];
    }
    path_counts counts = {first, NEW(&owner->memory, uint64_t, last - first + 1)};
    sum_paths(loop, &counts, last - first + 1, scratch);
    owner->path_counts[loop->index] = counts;
}

static const path_counts *counted(const bina_loop *loop) {
    return derive(loop->cfg, count_paths, (void *)loop) ? &body_of(loop->cfg)->path_counts[loop->index] : nullptr;
}

uint64_t bina_path_count(const bina_loop *loop) {
    const path_counts *counts = counted(loop);
    return counts ? counts->from[loop->header - counts->first] : 0;
}

uint32_t bina_path(const bina_loop *loop, uint64_t index, uint32_t *blocks) {
    const path_counts *counts = counted(loop);
    if (!counts || index >= counts->from[loop->header - counts->first]) return 0;
    uint32_t count = 0, at = loop->header;
    do {
        const bina_edge *edge = &loop->cfg->edges[loop->cfg->blocks[at].first_out];
        for (uint64_t along; index >= (along = paths_along(loop, counts, edge)); edge++) index -= along;
        blocks[count++] = at;
        at = edge->to;
    } while (at != loop->header);
    return count;
}
