#include "flow/graph.h"

static adjacency group_arcs(arena *memory, uint32_t count, const arc *arcs, uint32_t arc_count, bool backward) {
    adjacency lists = {NEW(memory, uint32_t, (size_t)count + 2), NEW(memory, uint32_t, arc_count)};
    for (const arc *each = arcs; each < arcs + arc_count; each++) lists.first[(backward ? each->to : each->from) + 2]++;
    for (uint32_t i = 0; i < count; i++) lists.first[i + 2] += lists.first[i + 1];
    for (const arc *each = arcs; each < arcs + arc_count; each++)
        lists.at[lists.first[(backward ? each->to : each->from) + 1]++] = backward ? each->from : each->to;
    return lists;
}

static uint32_t enter(graph *self, uint32_t node, uint32_t parent) {
    uint32_t rank = self->rank[node] = ++self->reached;
    self->node[rank] = node;
    self->parent[rank] = parent;
    return rank;
}

/* `tried` counts each node's successors that were looked at; the parents serve as the stack. */
static void search_from(graph *self, uint32_t root, uint32_t *tried) {
    uint32_t first = self->reached, finished = first;
    for (uint32_t rank = enter(self, root, 0); rank;) {
        uint32_t node = self->node[rank], next = self->successors.first[node] + tried[node]++;
        if (next < self->successors.first[node + 1]) {
            if (!self->rank[self->successors.at[next]]) rank = enter(self, self->successors.at[next], rank);
            continue;
        }
        self->order[finished++] = node;
        self->last[rank] = self->reached;
        rank = self->parent[rank];
    }
    for (; first + 1 < finished; first++) {
        uint32_t swapped = self->order[first];
        self->order[first] = self->order[--finished];
        self->order[finished] = swapped;
    }
}

graph graph_search(arena *memory, uint32_t count, const arc *arcs, uint32_t arc_count, const index_vec *roots) {
    size_t ranks = (size_t)count + 1;
    graph self = {.memory = memory,
                  .count = count,
                  .successors = group_arcs(memory, count, arcs, arc_count, false),
                  .predecessors = group_arcs(memory, count, arcs, arc_count, true),
                  .is_root = NEW(memory, bool, count),
                  .rank = NEW(memory, uint32_t, count),
                  .node = NEW(memory, uint32_t, ranks),
                  .parent = NEW(memory, uint32_t, ranks),
                  .last = NEW(memory, uint32_t, ranks),
                  .order = NEW(memory, uint32_t, count)};
    uint32_t *tried = NEW(memory, uint32_t, count);
    self.node[0] = BINA_NONE;
    for (uint32_t i = 0; i < roots->count; i++) {
        self.is_root[roots->at[i]] = true;
        if (!self.rank[roots->at[i]]) search_from(&self, roots->at[i], tried);
    }
    return self;
}
