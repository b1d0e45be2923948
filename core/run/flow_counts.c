/* Solves the counters of bina_count_flow for the count of every instruction, block and edge. */
#include "patch/flow_graph.h"
#include "patch/shape.h"
#include "run/run.h"

#include <stdlib.h>

static bool group_ran(const object *self, const bina_thread *which, const counter_group *group) {
    for (uint32_t i = 0; i < group->count; i++)
        if (bina_counter(&self->public, nullptr, group->first + i) &&
            bina_counter(&self->public, which, group->first + i))
            return true;
    return false;
}

uint64_t *bina_run_functions(const bina_object *public, const bina_thread *which, size_t *count) {
    const object *self = object_of(public);
    size_t total = self->totals ? MANIFEST_COUNT(self->manifest, counter_group, TABLE_GROUPS) : 0;
    const counter_group *groups = total ? MANIFEST_TABLE(self->manifest, counter_group, TABLE_GROUPS) : nullptr;
    uint64_t *addresses = calloc(total + 1, sizeof *addresses);
    *count = 0;
    for (size_t i = 0; addresses && i < total; i++)
        if (groups[i].kind == BINA_COUNTERS_PLAIN && groups[i].shape && group_ran(self, which, &groups[i]))
            addresses[(*count)++] = groups[i].tag;
    return addresses;
}

typedef struct {
    int64_t balance;         /* known inflow less known outflow */
    uint32_t unknown, which; /* how many arcs are unknown, and the xor of their numbers */
} node;

typedef struct {
    const object *self;
    const bina_thread *thread;
    const bina_function *function;
    arena memory;
    bina_profile *profile;
} solver;

/* Peels the tree from its leaves. The outside is its root, so a thread that stopped halfway upsets nothing else. */
static void solve(const flow_graph *graph, int64_t *counts, arena *memory) {
    node *nodes = NEW(memory, node, graph->node_count);
    for (uint32_t i = 0; i < graph->arcs.count; i++) {
        const arc *a = &graph->arcs.at[i];
        nodes[a->to].balance += counts[i];
        nodes[a->from].balance -= counts[i];
        if (a->role != ARC_SOLVED) continue;
        nodes[a->to].unknown++, nodes[a->to].which ^= i;
        nodes[a->from].unknown++, nodes[a->from].which ^= i;
    }
    for (uint32_t start = 1; start < graph->node_count; start++) {
        for (uint32_t leaf = start; leaf && nodes[leaf].unknown == 1;) {
            uint32_t i = nodes[leaf].which;
            const arc *a = &graph->arcs.at[i];
            uint32_t other = a->from == leaf ? a->to : a->from;
            counts[i] = a->from == leaf ? nodes[leaf].balance : -nodes[leaf].balance;
            nodes[other].balance += nodes[leaf].balance;
            nodes[leaf].unknown = 0;
            nodes[other].unknown--, nodes[other].which ^= i;
            leaf = other;
        }
    }
}

static bina_profile *new_profile(const bina_cfg *cfg) {
    bina_profile *p =
        calloc(1, sizeof *p + sizeof(uint64_t) * (cfg->insn_count + cfg->edge_count + 3 * (size_t)cfg->block_count));
    if (!p) out_of_memory();
    p->insns = (uint64_t *)(p + 1);
    p->edges = p->insns + cfg->insn_count;
    p->blocks = p->edges + cfg->edge_count;
    p->arrivals = p->blocks + cfg->block_count;
    p->leavings = p->arrivals + cfg->block_count;
    for (uint32_t i = 0; i < cfg->edge_count; i++) p->edges[i] = BINA_UNKNOWN_COUNT;
    return p;
}

static void note_arc(bina_profile *p, const bina_cfg *cfg, const arc *a, const arc *next, uint64_t count) {
    if (a->at == AT_ARRIVAL) p->arrivals[a->index] = count;
    if (a->at == AT_EDGE) p->edges[a->index] = count;
    if (a->at == AT_LEAVING && a->index != BINA_NONE) p->leavings[a->index] = count;
    if (a->at == AT_BLOCK) p->blocks[a->index] = count;
    if (a->at != AT_BLOCK && a->at != AT_AFTER) return;
    uint32_t first = a->at == AT_BLOCK ? cfg->blocks[a->index].first_insn : a->index + 1;
    bool stops_at_call = next->at == AT_LEAVING && next->index == BINA_NONE;
    uint32_t last = stops_at_call ? next[1].index : last_insn(&cfg->blocks[cfg->insns[first].block]);
    for (uint32_t insn = first; insn <= last; insn++) p->insns[insn] = count;
    p->instructions += count * (last + 1 - first);
}

/* An edge that holds no counter is known if it is the only such way into its block, or if either end never ran. */
static void settle_edges(bina_profile *p, const bina_cfg *cfg) {
    for (uint32_t index = 0; index < cfg->block_count; index++) {
        const bina_block *block = &cfg->blocks[index];
        uint32_t unknown = 0, which = 0;
        for (const uint32_t *in = cfg->incoming + block->first_in;
             in < cfg->incoming + block->first_in + block->in_count; in++) {
            if (p->edges[*in] != BINA_UNKNOWN_COUNT) continue;
            if (p->arrivals[index] && p->leavings[cfg->edges[*in].from])
                unknown++, which = *in;
            else
                p->edges[*in] = 0;
        }
        if (unknown != 1 || block->flags & BINA_BLOCK_ENTRY) continue;
        uint64_t *left = &p->leavings[cfg->edges[which].from];
        p->edges[which] = p->arrivals[index];
        *left -= p->edges[which] < *left ? p->edges[which] : *left;
        p->arrivals[index] = 0;
    }
}

static void solve_function(void *data) {
    solver *s = data;
    const bina_cfg *cfg = graph_of(s->function);
    const counter_group *group = find_group(s->self, BINA_COUNTERS_PLAIN, s->function->address, 0);
    if (!group || !group->shape) return;
    const flow_graph graph = flow_graph_of(cfg, group->shape & SHAPE_HAS_TRIPS, &s->memory);
    if (graph.shape != group->shape) return;
    int64_t *counts = NEW(&s->memory, int64_t, graph.arcs.count);
    for (uint32_t i = 0, plain = group->first; i < graph.arcs.count; i++) {
        const arc *a = &graph.arcs.at[i];
        const counter_group *trips =
            a->role == ARC_TRIPS ? find_group(s->self, BINA_COUNTERS_TRIPS, cfg->blocks[a->index].address, graph.shape)
                                 : nullptr;
        if (trips || a->role == ARC_COUNTED)
            counts[i] = (int64_t)bina_counter(&s->self->public, s->thread, trips ? trips->first : plain++);
    }
    solve(&graph, counts, &s->memory);
    bina_profile *p = new_profile(cfg);
    for (uint32_t i = 0; i < graph.arcs.count; i++)
        note_arc(p, cfg, &graph.arcs.at[i], &graph.arcs.at[i + 1], counts[i] > 0 ? (uint64_t)counts[i] : 0);
    settle_edges(p, cfg);
    p->calls = cfg->block_count ? p->arrivals[0] : 0;
    s->profile = p;
}

bina_profile *bina_run_profile(const bina_object *public, const bina_thread *which, const bina_function *function) {
    solver s = {object_of(public), which, function};
    attempt(solve_function, &s);
    arena_free(&s.memory);
    return s.profile;
}
