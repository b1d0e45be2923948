/* Lengauer and Tarjan's algorithm, with path compression. All of it works on ranks. */
#include "flow/graph.h"

typedef struct vertex {
    uint32_t semi, idom;
    uint32_t ancestor, best; /* in the forest of the vertices done: the one of least `semi` on the way up */
    uint32_t bucket, next_in_bucket;
} vertex;

/* Vertices from `done` up are linked to their parents. */
static uint32_t best_above(vertex *all, uint32_t start, uint32_t done, uint32_t *stack) {
    uint32_t depth = 0;
    for (uint32_t at = start; at >= done && all[at].ancestor >= done; at = all[at].ancestor) stack[depth++] = at;
    while (depth) {
        vertex *here = &all[stack[--depth]];
        const vertex *above = &all[here->ancestor];
        if (all[above->best].semi < all[here->best].semi) here->best = above->best;
        here->ancestor = above->ancestor;
    }
    return all[start].best;
}

static uint32_t semidominator(const graph *self, vertex *all, uint32_t rank, uint32_t *stack) {
    uint32_t node = self->node[rank], semi = self->is_root[node] ? 0 : self->parent[rank];
    for (uint32_t i = self->predecessors.first[node]; i < self->predecessors.first[node + 1]; i++) {
        uint32_t from = self->rank[self->predecessors.at[i]];
        uint32_t candidate = from ? all[best_above(all, from, rank + 1, stack)].semi : semi;
        if (candidate < semi) semi = candidate;
    }
    return semi;
}

uint32_t *graph_dominators(const graph *self) {
    vertex *all = NEW(self->memory, vertex, (size_t)self->reached + 1);
    uint32_t *stack = NEW(self->memory, uint32_t, self->reached), *idoms = NEW(self->memory, uint32_t, self->count);
    for (uint32_t rank = 1; rank <= self->reached; rank++)
        all[rank] = (vertex){.semi = rank, .ancestor = self->parent[rank], .best = rank};
    for (uint32_t rank = self->reached; rank; rank--) {
        uint32_t semi = all[rank].semi = semidominator(self, all, rank, stack), parent = self->parent[rank];
        all[rank].next_in_bucket = all[semi].bucket;
        all[semi].bucket = rank;
        for (uint32_t each = all[parent].bucket; each; each = all[each].next_in_bucket) {
            uint32_t best = best_above(all, each, rank, stack);
            all[each].idom = all[best].semi < all[each].semi ? best : parent;
        }
        all[parent].bucket = 0;
    }
    for (uint32_t rank = 1; rank <= self->reached; rank++)
        if (all[rank].idom != all[rank].semi) all[rank].idom = all[all[rank].idom].idom;
    for (uint32_t node = 0; node < self->count; node++) idoms[node] = self->node[all[self->rank[node]].idom];
    return idoms;
}
