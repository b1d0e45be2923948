/* The paths through one iteration of a loop, numbered as Ball and Larus do, so that none need be stored. */
#include "flow/values.h"

static uint64_t paths_along(const bina_loop *loop, const loop_facts *facts, const uint64_t *counts,
                            const bina_edge *edge) {
    if (edge->to == loop->header) return 1;
    if (edge->back || edge->kind == BINA_EDGE_THROW || !bina_loop_has(loop, edge->to)) return 0;
    return counts[place_in(loop, facts, edge->to)];
}

static void count_paths(const bina_cfg *cfg, arena *scratch, void *data) {
    const bina_loop *loop = data;
    loop_facts *facts = facts_of(loop, scratch);
    if (facts->path_counts) return;
    uint64_t *counts = NEW(&body_of(cfg)->memory, uint64_t, loop->block_count);
    for (uint32_t place = loop->block_count; place--;) {
        const bina_block *block = &cfg->blocks[facts->blocks[place]];
        for (uint32_t i = 0; i < block->out_count; i++) {
            uint64_t more = paths_along(loop, facts, counts, &cfg->edges[block->first_out + i]);
            if (__builtin_add_overflow(counts[place], more, &counts[place])) counts[place] = UINT64_MAX;
        }
    }
    facts->path_counts = counts;
}

static const loop_facts *counted(const bina_loop *loop) {
    return derive(loop->cfg, count_paths, (void *)loop) ? body_of(loop->cfg)->loop_facts[loop->index] : NULL;
}

uint64_t bina_path_count(const bina_loop *loop) {
    const loop_facts *facts = counted(loop);
    return facts ? facts->path_counts[0] : 0;
}

uint32_t bina_path(const bina_loop *loop, uint64_t index, uint32_t *blocks) {
    const loop_facts *facts = counted(loop);
    if (!facts || index >= facts->path_counts[0]) return 0;
    uint32_t count = 0, at = loop->header;
    do {
        const bina_edge *edge = &loop->cfg->edges[loop->cfg->blocks[at].first_out];
        for (uint64_t along; index >= (along = paths_along(loop, facts, facts->path_counts, edge)); edge++)
            index -= along;
        blocks[count++] = at;
        at = edge->to;
    } while (at != loop->header);
    return count;
}
