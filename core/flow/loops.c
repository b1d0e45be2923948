/* Havlak's loop nesting forest. Inner loops are found first and collapse into their headers, by union and find. */
#include "flow/graph.h"

/* Arcs that enter a collapsed loop past its header count from then on as arcs to the header. */
typedef struct side_arc {
    uint32_t from, next;
} side_arc;

typedef struct finder {
    const graph *graph;
    uint32_t *leader, *seen_by, *first_side; /* by rank */
    VEC(side_arc) sides;
    index_vec members;
    loop_forest forest;
} finder;

static uint32_t find(finder *self, uint32_t rank) {
    while (self->leader[rank] != rank) rank = self->leader[rank] = self->leader[self->leader[rank]];
    return rank;
}

static bool is_below(const graph *in, uint32_t rank, uint32_t above) {
    return rank >= above && rank <= in->last[above];
}

/* Takes in the source of an arc that leads to a member of the header's loop. */
static void add_source(finder *self, uint32_t header, uint32_t source) {
    const graph *in = self->graph;
    source = find(self, source);
    if (source == header || self->seen_by[source] == header) return;
    self->seen_by[source] = header;
    if (is_below(in, source, header)) {
        PUSH(in->memory, self->members, source);
        return;
    }
    self->forest.irreducible[in->node[header]] = true;
    PUSH(in->memory, self->sides, {source, self->first_side[header]});
    self->first_side[header] = self->sides.count - 1;
}

static void add_sources(finder *self, uint32_t header, uint32_t member) {
    const graph *in = self->graph;
    uint32_t node = in->node[member];
    for (uint32_t i = in->predecessors.first[node]; i < in->predecessors.first[node + 1]; i++)
        if (in->rank[in->predecessors.at[i]]) add_source(self, header, in->rank[in->predecessors.at[i]]);
    for (uint32_t each = self->first_side[member]; each; each = self->sides.at[each].next)
        add_source(self, header, self->sides.at[each].from);
    if (in->is_root[node]) add_source(self, header, 0);
}

static void find_loop(finder *self, uint32_t header) {
    const graph *in = self->graph;
    uint32_t node = in->node[header];
    self->members.count = 0;
    for (uint32_t i = in->predecessors.first[node]; i < in->predecessors.first[node + 1]; i++) {
        uint32_t source = in->rank[in->predecessors.at[i]];
        if (!is_below(in, source, header)) continue;
        self->forest.heads[node] = true;
        add_source(self, header, source);
    }
    for (uint32_t i = 0; i < self->members.count; i++) add_sources(self, header, self->members.at[i]);
    for (uint32_t i = 0; i < self->members.count; i++) {
        self->leader[self->members.at[i]] = header;
        self->forest.header[in->node[self->members.at[i]]] = node;
    }
}

loop_forest graph_loops(const graph *in) {
    arena *memory = in->memory;
    size_t ranks = (size_t)in->reached + 1;
    finder self = {
        in, NEW(memory, uint32_t, ranks), NEW(memory, uint32_t, ranks), NEW(memory, uint32_t, ranks),
        .forest = {NEW(memory, uint32_t, in->count), NEW(memory, bool, in->count), NEW(memory, bool, in->count)}};
    PUSH(memory, self.sides, {});
    for (uint32_t rank = 0; rank < ranks; rank++) self.leader[rank] = rank;
    for (uint32_t node = 0; node < in->count; node++) self.forest.header[node] = BINA_NONE;
    for (uint32_t rank = in->reached; rank; rank--) find_loop(&self, rank);
    return self.forest;
}
