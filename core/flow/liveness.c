/* Which registers and flags hold a value that may still be read. */
#include "flow/program.h"

#include <bina/flow.h>

static constexpr bina_regs EVERYTHING = ~(bina_regs)0;

/* live before = reads | (live after & ~kills) */
typedef struct transfer {
    bina_regs reads, kills;
} transfer;

typedef struct request {
    const bina_convention *convention;
    bina_regs *before;
} request;

static bina_regs apply(transfer step, bina_regs after) { return step.reads | (after & ~step.kills); }

/* What a call adds to its instruction. After a jump out, the callee's return is this function's. */
static void add_call(const bina_call *call, const bina_convention *rules, transfer *step) {
    bool local = call->kind == BINA_CALL_DIRECT;
    bina_regs reads = local ? rules->local_call_reads : rules->call_reads;
    bina_regs kills = local ? rules->local_call_kills : rules->call_kills;
    if (local && (!call->callee || call->callee->address != call->target)) reads = EVERYTHING;
    if (call->tail) reads |= rules->return_reads & ~kills;
    step->reads |= reads & ~step->kills;
    if (!call->tail) step->kills |= kills & ~reads;
}

static transfer *transfers_of(const bina_cfg *cfg, const bina_convention *rules, arena *scratch) {
    const bina_binary *binary = cfg->function->binary;
    transfer *steps = NEW(scratch, transfer, cfg->insn_count);
    for (uint32_t i = 0; i < cfg->insn_count; i++) {
        bina_op op;
        bina_decode_at(binary, cfg->insns[i].address, &op);
        steps[i] = (transfer){op.reads, op.kills};
        if (op.flow == BINA_FLOW_RETURN) steps[i].reads |= rules->return_reads;
        if (op.flow == BINA_FLOW_JUMP_INDIRECT) steps[i].reads |= rules->jump_reads;
        if (op.flow == BINA_FLOW_TRAP || op.flow == BINA_FLOW_INVALID) steps[i].reads = EVERYTHING;
    }
    for (uint32_t i = 0; i < cfg->call_count; i++) add_call(&cfg->calls[i], rules, &steps[cfg->calls[i].insn]);
    for (const bina_block *each = cfg->blocks; each < cfg->blocks + cfg->block_count; each++)
        if (each->flags & BINA_BLOCK_UNRESOLVED) steps[each->first_insn + each->insn_count - 1].reads = EVERYTHING;
    for (const bina_table *each = cfg->tables; each < cfg->tables + cfg->table_count; each++)
        for (uint32_t i = 0; i < each->count; i++)
            if (each->targets[i] && offset_in(cfg->function, each->targets[i]) == BINA_NONE)
                steps[each->jump].reads = EVERYTHING;
    return steps;
}

static transfer summarize(const bina_block *block, const transfer *steps) {
    transfer whole = {};
    for (uint32_t i = block->first_insn + block->insn_count; i-- > block->first_insn;)
        whole = (transfer){apply(steps[i], whole.reads), whole.kills | steps[i].kills};
    return whole;
}

/* What is live after each block. A set only grows, so a block comes back onto the list at most once for each register.
 */
static bina_regs *solve(const bina_cfg *cfg, const transfer *steps, arena *scratch) {
    transfer *summaries = NEW(scratch, transfer, cfg->block_count);
    bina_regs *after = NEW(scratch, bina_regs, cfg->block_count);
    uint32_t *list = COPY(scratch, cfg->order, cfg->block_count), waiting = cfg->block_count;
    bool *settled = NEW(scratch, bool, cfg->block_count);
    for (uint32_t i = 0; i < cfg->block_count; i++) summaries[i] = summarize(&cfg->blocks[i], steps);
    while (waiting) {
        uint32_t at = list[--waiting];
        const bina_block *block = &cfg->blocks[at];
        bina_regs live = apply(summaries[at], after[at]);
        settled[at] = true;
        for (uint32_t i = 0; i < block->in_count; i++) {
            uint32_t from = cfg->edges[cfg->incoming[block->first_in + i]].from;
            if (!(live & ~after[from])) continue;
            after[from] |= live;
            if (settled[from]) list[waiting++] = from;
            settled[from] = false;
        }
    }
    return after;
}

static void find_live(const bina_cfg *cfg, arena *scratch, void *data) {
    const request *asked = data;
    const transfer *steps = transfers_of(cfg, asked->convention, scratch);
    bina_regs *after = solve(cfg, steps, scratch);
    for (uint32_t i = cfg->insn_count; i--;) {
        bina_regs *live = &after[cfg->insns[i].block];
        asked->before[i] = *live = apply(steps[i], *live);
    }
}

bool bina_live_by(const bina_cfg *cfg, const bina_convention *convention, bina_regs *before) {
    return with_scratch(cfg, find_live, &(request){convention, before});
}

static void keep_live(const bina_cfg *cfg, arena *scratch, void *) {
    body *self = body_of(cfg);
    if (self->live) return;
    request asked = {&cfg->function->binary->isa->abi, NEW(&self->memory, bina_regs, cfg->insn_count)};
    find_live(cfg, scratch, &asked);
    self->live = asked.before;
}

const bina_regs *bina_live(const bina_cfg *cfg) {
    return derive(cfg, keep_live, nullptr) ? body_of(cfg)->live : nullptr;
}
