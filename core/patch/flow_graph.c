#include "patch/flow_graph.h"

#include "base/sorted.h"
#include "patch/codegen.h"
#include "patch/digest.h"
#include "patch/shape.h"

#include <math.h>

/* Guesses at how often things run. A counter on a taken branch costs a jump as well. */
static const double TRIPS = 8, EXIT_ODDS = 0.12, DOOMED_ODDS = 0.001, FALL_ODDS = 1.3, STUB_COST = 2.5;

typedef struct {
    const bina_cfg *cfg;
    shape form;
    arena *memory;
    flow_graph graph;
    double *block_weights, *edge_weights;
} builder;

static bool heads_loop(const bina_cfg *cfg, uint32_t block) {
    return cfg->blocks[block].loop != BINA_NONE && cfg->loops[cfg->blocks[block].loop].header == block;
}

static double odds_of(const bina_cfg *cfg, const bina_edge *edge) {
    uint32_t loop = cfg->blocks[edge->from].loop;
    if (edge->kind == BINA_EDGE_THROW || cfg->blocks[edge->to].flags & BINA_BLOCK_NO_RETURN) return DOOMED_ODDS;
    if (loop != BINA_NONE && !bina_loop_has(&cfg->loops[loop], edge->to)) return EXIT_ODDS;
    return edge->kind == BINA_EDGE_NEXT ? FALL_ODDS : 1;
}

static void guess_weights(builder *b) {
    const bina_cfg *cfg = b->cfg;
    b->block_weights = NEW(b->memory, double, cfg->block_count);
    b->edge_weights = NEW(b->memory, double, cfg->edge_count);
    b->block_weights[0] = 1;
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        uint32_t index = cfg->order[i];
        const bina_block *block = &cfg->blocks[index];
        double weight = b->block_weights[index] *= heads_loop(cfg, index) ? TRIPS : 1, total = 0;
        for (uint32_t e = block->first_out; e < block->first_out + block->out_count; e++)
            total += odds_of(cfg, &cfg->edges[e]);
        for (uint32_t e = block->first_out; e < block->first_out + block->out_count; e++) {
            b->edge_weights[e] = weight * odds_of(cfg, &cfg->edges[e]) / total;
            if (!cfg->edges[e].back) b->block_weights[cfg->edges[e].to] += b->edge_weights[e];
        }
    }
}

static void add_arc(builder *b, uint32_t from, uint32_t to, place at, uint32_t index, double weight) {
    PUSH(b->memory, b->graph.arcs, (arc){from, to, at, index, ARC_COUNTED, weight});
}

static bool may_not_come_back(const bina_cfg *cfg, const bina_insn *insn) {
    const bina_binary *binary = cfg->function->binary;
    return is_call(insn) ||
           (insn->size == 2 && codegen_of(binary)->is_syscall(bytes_at(binary, insn->address), insn->size));
}

static void add_block(builder *b, uint32_t index, bool trips) {
    const bina_cfg *cfg = b->cfg;
    const bina_block *block = &cfg->blocks[index];
    const double weight = b->block_weights[index];
    uint32_t node = b->graph.node_count++;
    if (block_has_arrivals(&b->form, index))
        add_arc(b, 0, 1 + index, AT_ARRIVAL, index, index == 0 ? 1 : block->flags & BINA_BLOCK_LABEL ? weight : 0);
    add_arc(b, 1 + index, node, AT_BLOCK, index, weight);
    if (trips && heads_loop(cfg, index) && !cfg->loops[block->loop].irreducible)
        b->graph.arcs.at[b->graph.arcs.count - 1].role = ARC_TRIPS;
    for (uint32_t insn = block->first_insn; insn < last_insn(block); insn++) {
        if (!may_not_come_back(cfg, &cfg->insns[insn])) continue;
        add_arc(b, node, 0, AT_LEAVING, BINA_NONE, INFINITY);
        add_arc(b, node, b->graph.node_count, AT_AFTER, insn, weight);
        node = b->graph.node_count++;
    }
    bool leaves = !block->out_count || block->flags & (BINA_BLOCK_EXIT | BINA_BLOCK_UNRESOLVED) ||
                  may_not_come_back(cfg, &cfg->insns[last_insn(block)]);
    bool cloned = cfg->insns[last_insn(block)].flow == BINA_FLOW_JUMP_INDIRECT && jump_is_cloned(cfg, index);
    for (uint32_t e = block->first_out; e < block->first_out + block->out_count; e++) {
        const bina_edge *edge = &cfg->edges[e];
        bool direct = edge->kind == BINA_EDGE_TABLE ? cloned : edge->kind <= BINA_EDGE_JUMP;
        bool stub = edge->kind != BINA_EDGE_NEXT && block->out_count > 1 && cfg->blocks[edge->to].in_count > 1;
        if (direct) add_arc(b, node, 1 + edge->to, AT_EDGE, e, b->edge_weights[e] * (stub ? STUB_COST : 1));
        leaves |= !direct;
    }
    if (leaves) add_arc(b, node, 0, AT_LEAVING, index, INFINITY);
}

static uint32_t root_of(uint32_t *parents, uint32_t node) {
    while (parents[node] != node) node = parents[node] = parents[parents[node]];
    return node;
}

/* Kruskal's algorithm. The ways out form a star, so all of them are in the tree. */
static void choose_tree(flow_graph *graph, arena *memory) {
    struct rank {
        uint64_t key;
        uint32_t arc;
    } *ranks = NEW(memory, struct rank, graph->arcs.count);
    for (uint32_t i = 0; i < graph->arcs.count; i++) {
        memcpy(&ranks[i].key, &graph->arcs.at[i].weight, sizeof(double)); /* these order as their bits do */
        ranks[i] = (struct rank){~ranks[i].key, i};
    }
    SORT_BY(ranks, graph->arcs.count, key);
    uint32_t *parents = NEW(memory, uint32_t, graph->node_count);
    for (uint32_t node = 0; node < graph->node_count; node++) parents[node] = node;
    for (uint32_t i = 0; i < graph->arcs.count; i++) {
        arc *a = &graph->arcs.at[ranks[i].arc];
        uint32_t from = root_of(parents, a->from), to = root_of(parents, a->to);
        if (a->role == ARC_TRIPS) continue;
        if (from == to)
            graph->counter_count++;
        else
            a->role = ARC_SOLVED;
        parents[from] = to;
    }
}

flow_graph flow_graph_of(const bina_cfg *cfg, bool trips, arena *memory) {
    builder b = {cfg, shape_of(cfg), memory, {.node_count = 1 + cfg->block_count}};
    if (cfg->block_count) guess_weights(&b);
    for (uint32_t block = 0; block < cfg->block_count; block++)
        if (block_is_moved(&b.form, block)) add_block(&b, block, trips);
    choose_tree(&b.graph, memory);
    const uint64_t facts[] = {cfg->function->address, cfg->insn_count, cfg->edge_count, b.graph.arcs.count,
                              b.graph.counter_count};
    b.graph.shape = (uint32_t)digest(facts, sizeof facts, 0) << 2 | (trips ? SHAPE_HAS_TRIPS : 0) | 1;
    return b.graph;
}

/* Jumps within the function have edges, and a call through the GOT has a name. */
static void count_targets(bina_plan *plan, const bina_cfg *cfg, uint32_t shape_id) {
    for (const bina_call *call = cfg->calls; call < cfg->calls + cfg->call_count; call++) {
        uint8_t flow = cfg->insns[call->insn].flow;
        if (call->kind == BINA_CALL_INDIRECT && (flow == BINA_FLOW_CALL_INDIRECT || flow == BINA_FLOW_JUMP_INDIRECT))
            plan_targets(plan, cfg->function, call->insn, shape_id);
    }
}

typedef struct {
    const bina_function *function;
    unsigned flags;
    arena memory;
} request;

static bool add_flow(bina_plan *plan, void *data) {
    request *r = data;
    if (r->function->binary != plan->binary) return plan_fail(plan, "%s belongs to another binary", r->function->name);
    const bina_cfg *cfg = graph_of(r->function);
    const flow_graph graph = flow_graph_of(cfg, r->flags & BINA_PROFILE_TRIPS, &r->memory);
    uint32_t counter = plan_counters(
        plan, (counter_group){r->function->address, 0, graph.counter_count, BINA_COUNTERS_PLAIN, graph.shape});
    for (const arc *a = graph.arcs.at; a < graph.arcs.at + graph.arcs.count; a++) {
        if (a->role == ARC_COUNTED)
            plan_place(plan, r->function, a->at, a->index, (bina_versions){}, PROBE_COUNT, counter++);
        if (a->role == ARC_TRIPS) plan_trips(plan, &cfg->loops[cfg->blocks[a->index].loop], graph.shape);
    }
    if (r->flags & BINA_PROFILE_TARGETS) count_targets(plan, cfg, graph.shape);
    return true;
}

bool bina_count_flow(bina_plan *plan, const bina_function *function, unsigned flags) {
    const bina_function *first = function ? function : plan->binary->functions;
    if (!function) analyse_all(plan->binary);
    for (uint32_t i = 0; i < (function ? 1 : plan->binary->function_count); i++) {
        request r = {first + i, flags};
        plan_try(plan, add_flow, &r);
        arena_free(&r.memory);
    }
    return !bina_plan_error(plan);
}
