/* Reduces a point of the public API to places in moved code. */
#include "patch/plan.h"
#include "patch/shape.h"

#include <inttypes.h>

typedef struct {
    bina_plan *plan;
    const bina_cfg *cfg;
    bina_point at;
    probe_kind kind;
    uint32_t operand;
} placing;

void plan_place(bina_plan *plan, const bina_function *function, place at, uint32_t index, bina_versions versions,
                probe_kind kind, uint32_t operand) {
    PUSH(&plan->memory, plan->probes, (probe){place_key(function->index, at, index), versions, kind, operand});
}

static void put(const placing *p, place at, uint32_t index) {
    plan_place(p->plan, p->at.function, at, index, p->at.versions, p->kind, p->operand);
}

/* Which of the edges into a block belong to the point. */
typedef bool edge_test(const placing *p, const bina_edge *edge);

static bool is_the_edge(const placing *p, const bina_edge *edge) { return edge == &p->cfg->edges[p->at.index]; }

static bool enters_loop(const placing *p, const bina_edge *edge) {
    return !bina_loop_has(&p->cfg->loops[p->at.index], edge->from);
}

static bool comes_from_loop(const placing *p, const bina_edge *edge) { return !enters_loop(p, edge); }

/* A computed goto or a throw cannot hold a probe, but its target's arrival can stand in, if every way of arriving there
 * belongs to the point. Returns false if some had to be left out. */
static bool put_on_edges_into(const placing *p, uint32_t index, edge_test *belongs, bool outside_belongs) {
    const bina_block *block = &p->cfg->blocks[index];
    bool from_outside = block->flags & BINA_BLOCK_ENTRY;
    bool some = from_outside && outside_belongs, all = !from_outside || outside_belongs;
    for (uint32_t i = 0; i < block->in_count; i++) {
        uint32_t number = p->cfg->incoming[block->first_in + i];
        const bina_edge *edge = &p->cfg->edges[number];
        if (!edge_is_direct(p->cfg, edge)) {
            some |= belongs(p, edge);
            all &= belongs(p, edge);
        } else if (belongs(p, edge)) {
            put(p, AT_EDGE, number);
        }
    }
    if (some && all) put(p, AT_ARRIVAL, index);
    return all || !some;
}

static void put_on_loop_exits(const placing *p) {
    const bina_loop *loop = &p->cfg->loops[p->at.index];
    arena scratch = {};
    bool *done = NEW(&scratch, bool, p->cfg->block_count);
    for (uint32_t i = 0; i < loop->block_count; i++) {
        const bina_block *block = &p->cfg->blocks[loop->blocks[i]];
        if (block->flags & BINA_BLOCK_EXIT && p->kind != PROBE_SWITCH) put(p, AT_LEAVING, loop->blocks[i]);
        for (uint32_t out = 0; out < block->out_count; out++) {
            uint32_t to = p->cfg->edges[block->first_out + out].to;
            if (bina_loop_has(loop, to) || done[to]) continue;
            done[to] = true;
            put_on_edges_into(p, to, comes_from_loop, false);
        }
    }
    arena_free(&scratch);
}

static uint32_t index_limit(const bina_cfg *cfg, bina_point_kind kind) {
    switch (kind) {
    case BINA_AT_BEFORE:
    case BINA_AT_AFTER: return cfg->insn_count;
    case BINA_AT_BLOCK: return cfg->block_count;
    case BINA_AT_EDGE: return cfg->edge_count;
    case BINA_AT_ENTRY:
    case BINA_AT_EXIT: return UINT32_MAX;
    default: return cfg->loop_count;
    }
}

static bool put_on_instruction(const placing *p) {
    const bina_insn *insn = &p->cfg->insns[p->at.index];
    bool calls = insn->flow == BINA_FLOW_CALL || insn->flow == BINA_FLOW_CALL_INDIRECT;
    if (insn->flow != BINA_FLOW_NEXT && !calls && (p->at.kind == BINA_AT_AFTER || p->kind == PROBE_REPLACE))
        return plan_fail(p->plan, "the instruction at 0x%" PRIx64 " passes control on, so %s", insn->address,
                         p->kind == PROBE_REPLACE ? "it cannot be replaced" : "put the probe on its edges");
    put(p, p->at.kind == BINA_AT_BEFORE ? AT_BEFORE : AT_AFTER, p->at.index);
    return true;
}

bool plan_at_point(bina_plan *plan, bina_point at, probe_kind kind, uint32_t operand) {
    if (at.kind > BINA_AT_EXIT) return plan_fail(plan, "only a call can go at the start or end of a thread or program");
    if (!at.function || at.function->binary != plan->binary)
        return plan_fail(plan, "a probe's function must belong to %s", plan->binary->path);
    if (at.versions.first + at.versions.count > BINA_MAX_VERSIONS)
        return plan_fail(plan, "a function has at most %d versions", BINA_MAX_VERSIONS);
    const bina_cfg *cfg = graph_of(at.function);
    const placing p = {plan, cfg, at, kind, operand};
    if (at.index >= index_limit(cfg, at.kind)) return plan_fail(plan, "%s has no such point", at.function->name);
    switch (at.kind) {
    case BINA_AT_BEFORE:
    case BINA_AT_AFTER: return put_on_instruction(&p);
    case BINA_AT_BLOCK: put(&p, AT_BLOCK, at.index); break;
    case BINA_AT_EDGE:
        if (put_on_edges_into(&p, cfg->edges[at.index].to, is_the_edge, false)) break;
        return plan_fail(plan, "an edge of %s is a computed jump or a throw: put the probe on its block",
                         at.function->name);
    case BINA_AT_LOOP_ENTRY:
        for (uint32_t i = 0; i < cfg->loops[at.index].block_count; i++)
            put_on_edges_into(&p, cfg->loops[at.index].blocks[i], enters_loop, true);
        break;
    case BINA_AT_LOOP_ITERATION: put(&p, AT_BLOCK, cfg->loops[at.index].header); break;
    case BINA_AT_LOOP_EXIT: put_on_loop_exits(&p); break;
    case BINA_AT_ENTRY: put(&p, AT_ARRIVAL, 0); break;
    default:
        for (uint32_t block = 0; block < cfg->block_count; block++)
            if (cfg->blocks[block].flags & BINA_BLOCK_EXIT) put(&p, AT_LEAVING, block);
    }
    return true;
}
