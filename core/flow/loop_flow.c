/* Gathers what is known of one loop: its order, induction variables and trip count, its streams and its invariants. */
#include "base/sorted.h"
#include "flow/values.h"

static const uint32_t *order_blocks(const bina_loop *loop, const values *known, arena *scratch) {
    address_vec positions = {NEW(scratch, uint64_t, loop->block_count), loop->block_count};
    for (uint32_t i = 0; i < loop->block_count; i++) positions.at[i] = known->positions[loop->blocks[i]];
    sort_addresses(&positions);
    uint32_t *blocks = NEW(&body_of(loop->cfg)->memory, uint32_t, loop->block_count);
    for (uint32_t i = 0; i < loop->block_count; i++) blocks[i] = loop->cfg->order[positions.at[i]];
    return blocks;
}

uint32_t place_in(const bina_loop *loop, const loop_facts *facts, uint32_t block) {
    if (!bina_loop_has(loop, block)) return BINA_NONE;
    const uint32_t *positions = body_of(loop->cfg)->values->positions;
    uint32_t low = 0;
    for (uint32_t count = loop->block_count; count > 1; count -= count / 2)
        if (positions[facts->blocks[low + count / 2]] <= positions[block]) low += count / 2;
    return low;
}

static void find_inductions(const bina_loop *loop, values *known, loop_facts *facts) {
    const loop_summary *summary = &known->loops[loop->index];
    bina_induction *list = NEW(&body_of(loop->cfg)->memory, bina_induction, summary->carried_count);
    for (uint32_t index = summary->first_carried; index < summary->first_carried + summary->carried_count; index++) {
        const symbol *carried = &known->algebra.symbols.at[index];
        value step = known->facts.at[index].step;
        if (!known->facts.at[index].is_closed || (!step.sum && !step.constant)) continue;
        bina_stride stride = step.sum ? (bina_stride){BINA_STRIDE_SYMBOLIC} : (bina_stride){.bytes = step.constant};
        list[facts->flow.induction_count++] =
            (bina_induction){carried->key < REGISTERS ? carried->key : BINA_NO_REG, carried->insn, stride};
    }
    facts->flow.inductions = list;
}

static const bina_edge *only_exit(const bina_loop *loop) {
    const bina_cfg *cfg = loop->cfg;
    const bina_edge *exit = nullptr;
    for (uint32_t i = 0; i < loop->block_count; i++) {
        const bina_block *block = &cfg->blocks[loop->blocks[i]];
        if (block->flags & BINA_BLOCK_EXIT) return nullptr;
        for (const bina_edge *each = cfg->edges + block->first_out;
             each < cfg->edges + block->first_out + block->out_count; each++) {
            if (bina_loop_has(loop, each->to) || each->kind == BINA_EDGE_THROW) continue;
            if (exit) return nullptr;
            exit = each;
        }
    }
    return exit;
}

/* Known where the one exit compares a difference that starts at a constant and moves by a constant. */
static uint64_t count_trips(const bina_loop *loop, values *known) {
    const bina_edge *exit = loop->irreducible ? nullptr : only_exit(loop);
    if (!exit) return 0;
    const bina_block *block = &loop->cfg->blocks[exit->from];
    value difference = in_closed_form(known, known->tested[exit->from]);
    const sum *terms = &known->algebra.sums.at[difference.sum];
    const symbol *steps = &known->algebra.symbols.at[terms->terms[0].symbol];
    if (terms->count != 1 || steps->kind != SYMBOL_STEPS || steps->loop != loop->index || steps->a.sum) return 0;
    int64_t step = terms->terms[0].factor, distance = -(int64_t)difference.constant;
    uint16_t branch = loop->cfg->insns[block->first_insn + block->insn_count - 1].mnemonic;
    arch_condition condition = arch_of(loop->cfg->function->binary->isa)->condition(branch);
    bool taken = exit->kind != BINA_EDGE_NEXT;
    if (condition == (taken ? IF_EQUAL : IF_UNEQUAL))
        return distance % step == 0 && distance / step >= 0 ? (uint64_t)(distance / step) + 1 : 0;
    if (step < 0 || distance < 0) return 0;
    if (condition == (taken ? IF_AT_LEAST : IF_BELOW)) return (uint64_t)((distance + step - 1) / step) + 1;
    return condition == (taken ? IF_ABOVE : IF_AT_MOST) ? (uint64_t)(distance / step) + 2 : 0;
}

loop_facts *facts_of(const bina_loop *loop, arena *scratch) {
    body *owner = body_of(loop->cfg);
    if (!owner->loop_facts) owner->loop_facts = NEW(&owner->memory, loop_facts *, loop->cfg->loop_count);
    if (owner->loop_facts[loop->index]) return owner->loop_facts[loop->index];
    values *known = values_of(loop->cfg, scratch);
    loop_facts *facts = NEW(&owner->memory, loop_facts, 1);
    known->question++; /* so that the answers do not depend on which loops were asked about before */
    facts->blocks = order_blocks(loop, known, scratch);
    facts->flow.reads = known->loops[loop->index].reads;
    facts->flow.writes = known->loops[loop->index].writes;
    facts->flow.trips = count_trips(loop, known);
    find_inductions(loop, known, facts);
    find_streams(loop, facts, scratch);
    find_invariants(loop, facts, scratch);
    return owner->loop_facts[loop->index] = facts;
}

typedef struct question {
    const bina_loop *loop, *outer;
    uint32_t stream;
    const loop_facts *facts;
    bina_stride stride;
} question;

static void answer(const bina_cfg *cfg, arena *scratch, void *data) {
    question *asked = data;
    asked->facts = facts_of(asked->loop, scratch);
    if (asked->outer && asked->stream < asked->facts->flow.stream_count)
        asked->stride = stride_of(body_of(cfg)->values, asked->facts->addresses[asked->stream], asked->outer);
}

const bina_loop_flow *bina_loop_flow_of(const bina_loop *loop) {
    question asked = {loop};
    return derive(loop->cfg, answer, &asked) ? &asked.facts->flow : nullptr;
}

bina_stride bina_stride_in(const bina_loop *loop, uint32_t stream, const bina_loop *outer) {
    question asked = {loop, outer, stream, .stride = {BINA_STRIDE_IRREGULAR}};
    derive(loop->cfg, answer, &asked);
    return asked.stride;
}
