/* A function's order, dominator trees and loop nests. */
#include "flow/structure.h"

#include "flow/graph.h"

static bool is_unreached(const bina_cfg *cfg, uint32_t block) {
    return cfg->blocks[block].flags & BINA_BLOCK_UNREACHED;
}

/* Dead code that jumps into live code has no say in its structure. */
static graph search_forward(const bina_cfg *cfg, const index_vec *roots, arena *scratch) {
    arc *arcs = NEW(scratch, arc, cfg->edge_count);
    uint32_t count = 0;
    for (const bina_edge *each = cfg->edges; each < cfg->edges + cfg->edge_count; each++)
        if (is_unreached(cfg, each->from) == is_unreached(cfg, each->to)) arcs[count++] = (arc){each->from, each->to};
    index_vec ordered = {};
    for (int unreached = 0; unreached < 2; unreached++)
        for (uint32_t i = 0; i < roots->count; i++)
            if (is_unreached(cfg, roots->at[i]) == unreached) PUSH(scratch, ordered, roots->at[i]);
    return graph_search(scratch, cfg->block_count, arcs, count, &ordered);
}

/* A dominator comes before what it dominates in the search's preorder. */
static void add_dominators(body *into, const graph *search) {
    bina_block *blocks = (bina_block *)into->cfg.blocks;
    const uint32_t *idoms = graph_dominators(search);
    dominance *ranges = NEW(&into->memory, dominance, search->count);
    uint32_t *next_free = NEW(search->memory, uint32_t, search->count), next_root = 0;
    for (uint32_t rank = search->reached; rank; rank--) {
        uint32_t block = search->node[rank];
        blocks[block].idom = idoms[block];
        ranges[block].count++;
        if (idoms[block] != BINA_NONE) ranges[idoms[block]].count += ranges[block].count;
    }
    for (uint32_t rank = 1; rank <= search->reached; rank++) {
        uint32_t block = search->node[rank], *next = idoms[block] == BINA_NONE ? &next_root : &next_free[idoms[block]];
        ranges[block].first = *next;
        *next += ranges[block].count;
        next_free[block] = ranges[block].first + 1;
    }
    into->dominance = ranges;
}

/* For a header: the loops and the blocks in its nest, and where the next loop inside it and its blocks will go. */
typedef struct nest {
    uint32_t loops, blocks, own_blocks;
    uint32_t index, first_block; /* from those of the loop around it, until they are made absolute */
} nest;

/* The entry past the last block stands for the function itself. */
static nest *measure_nests(const graph *search, const loop_forest *forest) {
    nest *nests = NEW(search->memory, nest, (size_t)search->count + 1);
    for (uint32_t rank = search->reached; rank; rank--) {
        uint32_t block = search->node[rank], around = forest->header[block];
        nest *own = &nests[block], *outer = &nests[around == BINA_NONE ? search->count : around];
        if (forest->heads[block]) {
            outer->loops += ++own->loops;
            outer->blocks += own->blocks += ++own->own_blocks;
        } else if (around != BINA_NONE) {
            outer->own_blocks++;
        }
    }
    return nests;
}

/* Siblings go by address. */
static void order_nests(const graph *search, const loop_forest *forest, nest *nests) {
    nest *used = NEW(search->memory, nest, (size_t)search->count + 1);
    for (uint32_t block = 0; block < search->count; block++) {
        if (!forest->heads[block]) continue;
        nest *siblings = &used[forest->header[block] == BINA_NONE ? search->count : forest->header[block]];
        nests[block].index = siblings->loops;
        nests[block].first_block = siblings->blocks;
        siblings->loops += nests[block].loops;
        siblings->blocks += nests[block].blocks;
    }
}

static void add_loops(body *into, const graph *search) {
    bina_cfg *cfg = &into->cfg;
    loop_forest forest = graph_loops(search);
    nest *nests = measure_nests(search, &forest);
    order_nests(search, &forest, nests);
    cfg->loop_count = nests[search->count].loops;
    bina_loop *loops = NEW(&into->memory, bina_loop, cfg->loop_count);
    uint32_t *members = NEW(&into->memory, uint32_t, nests[search->count].blocks);
    for (uint32_t rank = 1; rank <= search->reached; rank++) {
        uint32_t block = search->node[rank];
        if (!forest.heads[block]) continue;
        nest *own = &nests[block], *outer = forest.header[block] == BINA_NONE ? nullptr : &nests[forest.header[block]];
        own->index += outer ? outer->index + 1 : 0;
        own->first_block += outer ? outer->first_block + outer->own_blocks : 0;
        loops[own->index] = (bina_loop){cfg,
                                        members + own->first_block,
                                        own->blocks,
                                        own->index,
                                        block,
                                        outer ? outer->index : BINA_NONE,
                                        own->loops - 1,
                                        outer ? loops[outer->index].depth + 1 : 1,
                                        forest.irreducible[block]};
    }
    for (uint32_t block = 0; block < cfg->block_count; block++) {
        uint32_t header = forest.heads[block] ? block : forest.header[block];
        ((bina_block *)cfg->blocks)[block].loop = header == BINA_NONE ? BINA_NONE : nests[header].index;
        if (header != BINA_NONE) members[nests[header].first_block++] = block;
    }
    for (bina_edge *each = (bina_edge *)cfg->edges; each < cfg->edges + cfg->edge_count; each++)
        each->back = forest.heads[each->to] && bina_loop_has(&loops[nests[each->to].index], each->from);
    cfg->loops = loops;
}

void find_structure(body *into, const index_vec *roots, arena *scratch) {
    graph search = search_forward(&into->cfg, roots, scratch);
    into->cfg.order = COPY(&into->memory, search.order, search.count);
    add_dominators(into, &search);
    add_loops(into, &search);
}

bool bina_dominates(const bina_cfg *cfg, uint32_t above, uint32_t below) {
    const dominance *ranges = body_of(cfg)->dominance;
    return ranges[below].first - ranges[above].first < ranges[above].count;
}

static void find_post_dominators(const bina_cfg *cfg, arena *scratch, void *) {
    if (body_of(cfg)->post_dominators) return;
    arc *arcs = NEW(scratch, arc, cfg->edge_count);
    index_vec exits = {};
    for (uint32_t i = 0; i < cfg->edge_count; i++) arcs[i] = (arc){cfg->edges[i].to, cfg->edges[i].from};
    for (uint32_t i = 0; i < cfg->block_count; i++)
        if (!cfg->blocks[i].out_count || cfg->blocks[i].flags & BINA_BLOCK_EXIT) PUSH(scratch, exits, i);
    graph search = graph_search(scratch, cfg->block_count, arcs, cfg->edge_count, &exits);
    const uint32_t *found = graph_dominators(&search);
    body_of(cfg)->post_dominators = COPY(&body_of(cfg)->memory, found, cfg->block_count);
}

const uint32_t *bina_post_dominators(const bina_cfg *cfg) {
    return derive(cfg, find_post_dominators, nullptr) ? body_of(cfg)->post_dominators : nullptr;
}
