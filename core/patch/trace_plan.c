/* The standard trace. Its events are made as the code moves; this adds the watched functions and the switches. */
#include "patch/plan.h"

#include <string.h>

static void stamp(bina_plan *plan, bina_point at) {
    const bina_value values[] = {{BINA_VALUE_TIME}, {BINA_VALUE_CONSTANT}};
    plan_record(plan, at, (probe_detail){.site_kind = BINA_SITE_TIME}, values, LENGTH(values));
}

static void record(bina_plan *plan, bina_point at, bina_site_kind kind, uint32_t tag, const bina_value *values,
                   unsigned count) {
    plan_record(plan, at, (probe_detail){.site_kind = kind, .tag = tag}, values, count);
    if (plan->wants.times) stamp(plan, at);
}

static bool spins(const bina_binary *binary, const bina_loop *loop) {
    for (uint32_t i = 0; i < loop->block_count; i++) {
        const bina_block *block = &loop->cfg->blocks[loop->blocks[i]];
        bina_op op;
        for (uint64_t at = block->address; at < block->address + block->size; at += op.size)
            if (bina_decode_at(binary, at, &op) && op.flags & BINA_OP_SPINS) return true;
    }
    return false;
}

/* A thread that spins acquires by a plain load, which no stamp would follow. Its first look may succeed outside the
 * loop, so the function's exits get one too. */
static void stamp_waits(bina_plan *plan) {
    enum { LARGEST_WAIT = 64 }; /* blocks */
    const bina_binary *binary = plan->binary;
    analyse_all(plan->binary);
    for (const bina_function *function = binary->functions; function < binary->functions + binary->function_count;
         function++) {
        const bina_cfg *cfg = graph_of(function);
        bool waits = false;
        for (const bina_loop *loop = cfg->loops; loop < cfg->loops + cfg->loop_count; loop++) {
            if (loop->nested || loop->block_count > LARGEST_WAIT || !spins(binary, loop)) continue;
            stamp(plan, (bina_point){BINA_AT_LOOP_EXIT, function, loop->index});
            waits = true;
        }
        if (waits) stamp(plan, (bina_point){BINA_AT_EXIT, function});
    }
}

/* Records each return of the function, and of those that it reaches by tail calls. */
static void watch_returns(bina_plan *plan, const bina_function *function, uint32_t tag, bool *done) {
    if (done[function->index]) return;
    done[function->index] = true;
    const bina_isa *isa = plan->binary->isa;
    const bina_cfg *cfg = graph_of(function);
    const bina_value values[] = {{BINA_VALUE_REGISTER, isa->stack_pointer}, {BINA_VALUE_REGISTER, isa->result}};
    for (uint32_t i = 0; i < cfg->insn_count; i++)
        if (cfg->insns[i].flow == BINA_FLOW_RETURN)
            record(plan, (bina_point){BINA_AT_BEFORE, function, i}, BINA_SITE_LEAVE, tag, values, LENGTH(values));
    /* calloc may end in a jump to memset. Such IFUNCs have many bodies, but all return their first argument. */
    const bina_value early[] = {values[0], {BINA_VALUE_REGISTER, isa->arguments[0]}};
    for (const bina_call *call = cfg->calls; call < cfg->calls + cfg->call_count; call++) {
        bina_point jump = {BINA_AT_BEFORE, function, call->insn};
        if (call->tail && call->ifunc) record(plan, jump, BINA_SITE_LEAVE, tag, early, LENGTH(early));
        if (call->tail && call->callee && !call->ifunc) watch_returns(plan, call->callee, tag, done);
    }
}

static void watch(bina_plan *plan, const char *const *names) {
    const bina_isa *isa = plan->binary->isa;
    bool *entered = NEW(&plan->memory, bool, plan->binary->function_count);
    bool *left = NEW(&plan->memory, bool, plan->binary->function_count);
    bina_value values[2 + LENGTH(isa->arguments)] = {{BINA_VALUE_REGISTER, isa->stack_pointer}, {BINA_VALUE_CALLER}};
    for (size_t i = 0; i < LENGTH(isa->arguments); i++)
        values[2 + i] = (bina_value){BINA_VALUE_REGISTER, isa->arguments[i]};
    for (uint32_t tag = 0; names[tag]; tag++) {
        const bina_function *function = bina_function_named(plan->binary, names[tag]);
        if (!function || entered[function->index]) continue;
        entered[function->index] = true;
        record(plan, (bina_point){BINA_AT_ENTRY, function}, BINA_SITE_ENTER, tag, values, LENGTH(values));
        watch_returns(plan, function, tag, left);
    }
}

static void add_switches(bina_plan *plan) {
    const bina_binary *binary = plan->binary;
    analyse_all(plan->binary);
    for (const bina_function *function = binary->functions; function < binary->functions + binary->function_count;
         function++) {
        plan_at_point(plan, (bina_point){BINA_AT_ENTRY, function}, PROBE_SWITCH, 0);
        const bina_cfg *cfg = graph_of(function);
        for (const bina_loop *loop = cfg->loops; loop < cfg->loops + cfg->loop_count; loop++) {
            /* A loop of one block cannot afford a look in each iteration. */
            bina_point_kind kind = loop->block_count > 1 ? BINA_AT_LOOP_ITERATION : BINA_AT_LOOP_ENTRY;
            if (!loop->irreducible || !loop->nested)
                plan_at_point(plan, (bina_point){kind, function, loop->index}, PROBE_SWITCH, 0);
        }
    }
}

static bool add_trace(bina_plan *plan, void *data) {
    const bina_trace *trace = data;
    if (plan->wants.traced) return plan_fail(plan, "a plan has one trace");
    plan->wants.move_all = plan->wants.traced = plan->wants.records = true;
    plan->wants.addresses = trace->addresses;
    plan->wants.skips_stack = trace->skips_stack;
    plan->wants.skips_empty = trace->skips_empty;
    plan->wants.times = trace->times;
    plan->wants.bursts = trace->bursts;
    if (trace->watched) watch(plan, trace->watched);
    if (trace->times) stamp_waits(plan);
    if (trace->bursts) add_switches(plan);
    return true;
}

bool bina_plan_trace(bina_plan *plan, const bina_trace *trace) {
    bina_trace copy = *trace;
    return plan_try(plan, add_trace, &copy);
}
