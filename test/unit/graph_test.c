/* Dominators and loops against their definitions, on random graphs. Sets of nodes are bit masks. */
#include "unit.h"

#include "flow/graph.h"

enum { MAX_NODES = 40, GRAPHS = 3000 };

#define NODE(n) ((uint64_t)1 << (n))

typedef struct sample {
    arena memory;
    uint32_t count;
    uint64_t successors[MAX_NODES], roots;
    graph search;
} sample;

static void make_sample(sample *self, uint64_t seed) {
    *self = (sample){.count = 1 + next_random(&seed) % MAX_NODES, .roots = NODE(0)};
    uint32_t arc_count = self->count + next_random(&seed) % (self->count + 1);
    arc *arcs = NEW(&self->memory, arc, arc_count);
    for (uint32_t i = 0; i < arc_count; i++) {
        uint32_t from = i % self->count, near = from + 1 + next_random(&seed) % 3;
        arcs[i] = (arc){from, (next_random(&seed) % 3 ? near : next_random(&seed)) % self->count};
        self->successors[from] |= NODE(arcs[i].to);
    }
    if (next_random(&seed) % 4 == 0) self->roots |= NODE(next_random(&seed) % self->count);
    index_vec roots = {};
    for (uint32_t i = 0; i < self->count; i++)
        if (self->roots & NODE(i)) PUSH(&self->memory, roots, i);
    self->search = graph_search(&self->memory, self->count, arcs, arc_count, &roots);
}

static uint64_t reach(const sample *self, uint64_t from, uint64_t within) {
    uint64_t found = from & within;
    for (uint64_t before = 0; before != found;) {
        before = found;
        for (uint32_t i = 0; i < self->count; i++)
            if (found & NODE(i)) found |= self->successors[i] & within;
    }
    return found;
}

static void dominators_cut_off_what_they_dominate(void **state) {
    for (uint64_t seed = 0; seed < GRAPHS; seed++) {
        sample self;
        make_sample(&self, seed);
        const uint32_t *idoms = graph_dominators(&self.search);
        uint64_t reached = reach(&self, self.roots, UINT64_MAX), dominated[MAX_NODES] = {};
        for (uint32_t node = 0; node < self.count; node++)
            for (uint32_t above = idoms[node]; above != BINA_NONE; above = idoms[above]) dominated[above] |= NODE(node);
        for (uint32_t node = 0; node < self.count; node++)
            assert_int_equal(dominated[node], reached & ~NODE(node) & ~reach(&self, self.roots, ~NODE(node)));
        arena_free(&self.memory);
    }
}

static uint64_t members(const sample *self, const loop_forest *forest, uint32_t header) {
    uint64_t found = 0;
    for (uint32_t node = 0; node < self->count; node++)
        for (uint32_t at = node; at != BINA_NONE; at = forest->header[at])
            if (at == header) found |= NODE(node);
    return found;
}

/* Takes a region apart into its strongly connected parts, and returns how many loops it met. */
static unsigned check_region(const sample *self, const loop_forest *forest, uint64_t region) {
    unsigned loops = 0;
    uint64_t reached = reach(self, self->roots, UINT64_MAX);
    for (uint32_t rank = 1; rank <= self->search.reached; rank++) {
        uint32_t header = self->search.node[rank];
        uint64_t part = 0, entered = self->roots;
        for (uint32_t node = 0; node < self->count && region & NODE(header); node++)
            if (reach(self, NODE(header), region) & NODE(node) &&
                reach(self, self->successors[node], region) & NODE(header))
                part |= NODE(node);
        if (!part) continue;
        for (uint32_t node = 0; node < self->count; node++)
            if (reached & ~part & NODE(node)) entered |= self->successors[node];
        assert_true(forest->heads[header]);
        assert_int_equal(members(self, forest, header), part);
        assert_int_equal(forest->irreducible[header], (entered & part & ~NODE(header)) != 0);
        loops += 1 + check_region(self, forest, part & ~NODE(header));
        region &= ~part;
    }
    return loops;
}

static void loops_are_nested_strongly_connected_regions(void **state) {
    unsigned total = 0;
    for (uint64_t seed = 0; seed < GRAPHS / 4; seed++) {
        sample self;
        make_sample(&self, seed);
        loop_forest forest = graph_loops(&self.search);
        unsigned headers = 0;
        for (uint32_t node = 0; node < self.count; node++) headers += forest.heads[node];
        assert_int_equal(check_region(&self, &forest, reach(&self, self.roots, UINT64_MAX)), headers);
        total += headers;
        arena_free(&self.memory);
    }
    assert_true(total > GRAPHS / 4);
}

int main() {
    const struct CMUnitTest tests[] = {cmocka_unit_test(dominators_cut_off_what_they_dominate),
                                       cmocka_unit_test(loops_are_nested_strongly_connected_regions)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
