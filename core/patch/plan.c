/* The life of a plan, and the probes that need no more than a place: counts, edits and switches. */
#include "patch/plan.h"

#include "base/error.h"
#include "patch/codegen.h"
#include "patch/digest.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { PLAIN_RUN = 512 };

bina_plan *bina_plan_new(bina_binary *binary) {
    bina_plan *plan = calloc(1, sizeof *plan);
    if (!plan) return nullptr;
    plan->binary = binary;
    if (!codegen_of(binary))
        plan_fail(plan, "%s is for %s, which bina can analyse but not run or rewrite", binary->path, binary->isa->name);
    return plan;
}

void bina_plan_free(bina_plan *plan) {
    if (plan) arena_free(&plan->memory);
    free(plan);
}

bina_binary *bina_plan_binary(const bina_plan *plan) { return plan->binary; }

const char *bina_plan_error(const bina_plan *plan) { return plan->error.text[0] ? plan->error.text : nullptr; }

bool plan_fail(bina_plan *plan, const char *format, ...) {
    if (bina_plan_error(plan)) return false;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(plan->error.text, sizeof plan->error.text, format, arguments);
    va_end(arguments);
    return false;
}

typedef struct {
    bina_plan *plan;
    bool (*work)(bina_plan *plan, void *data);
    void *data;
} trial;

static void run_trial(void *data) {
    trial *t = data;
    t->work(t->plan, t->data);
}

bool plan_try(bina_plan *plan, bool (*work)(bina_plan *plan, void *data), void *data) {
    if (!bina_plan_error(plan) && !attempt(run_trial, &(trial){plan, work, data})) plan_fail(plan, "out of memory");
    return !bina_plan_error(plan);
}

const bina_cfg *graph_of(const bina_function *function) {
    const bina_cfg *cfg = bina_cfg_of(function);
    if (!cfg) out_of_memory();
    return cfg;
}

static void analyse(size_t index, void *binary) { bina_cfg_of(&((const bina_binary *)binary)->functions[index]); }

void analyse_all(bina_binary *binary) { bina_parallel(binary->function_count, analyse, binary); }

uint32_t plan_detail(bina_plan *plan, probe_detail detail) {
    PUSH(&plan->memory, plan->details, detail);
    return plan->details.count - 1;
}

static uint32_t take_counters(bina_plan *plan, uint32_t count) {
    if (count > WINDOW_IDS - plan->counter_count) {
        plan_fail(plan, "a plan can have at most %d counters", WINDOW_IDS);
        return 0;
    }
    return (plan->counter_count += count) - count;
}

uint32_t plan_counters(bina_plan *plan, counter_group group) {
    if (group.kind != BINA_COUNTERS_PLAIN || group.count > PLAIN_RUN / 4) {
        group.first = take_counters(plan, group.count);
    } else {
        if (group.count > plan->plain_left) plan->next_plain = take_counters(plan, plan->plain_left = PLAIN_RUN);
        group.first = plan->next_plain;
        plan->next_plain += group.count;
        plan->plain_left -= group.count;
    }
    PUSH(&plan->memory, plan->groups, group);
    return group.first;
}

static bool add_counters(bina_plan *plan, void *data) {
    counter_group *group = data;
    group->first = plan_counters(plan, *group);
    return true;
}

uint32_t bina_counters(bina_plan *plan, uint64_t tag, uint32_t count) {
    counter_group group = {.tag = tag, .count = count};
    plan_try(plan, add_counters, &group);
    return group.first;
}

typedef struct {
    bina_point at;
    probe_kind kind;
    uint32_t operand;
    const uint8_t *bytes;
    size_t size;
    const bina_loop *loop;
} request;

static bool add_probe(bina_plan *plan, void *data) {
    const request *r = data;
    return plan_at_point(plan, r->at, r->kind, r->operand);
}

bool bina_count(bina_plan *plan, bina_point at, uint32_t counter) {
    if (counter >= plan->counter_count) return plan_fail(plan, "counter %u was not reserved", counter);
    return plan_try(plan, add_probe, &(request){.at = at, .kind = PROBE_COUNT, .operand = counter});
}

bool bina_count_sum(bina_plan *plan, bina_point at, uint32_t counter, bina_reg reg) {
    const bina_isa *isa = plan->binary->isa;
    if (counter >= plan->counter_count || counter >> 24)
        return plan_fail(plan, "counter %u cannot take a sum", counter);
    if (!(BINA_REG(reg) & isa->general & ~BINA_REG(isa->stack_pointer)))
        return plan_fail(plan, "only a general register other than the stack pointer can be summed");
    return plan_try(plan, add_probe, &(request){.at = at, .kind = PROBE_SUM, .operand = counter * 16 + reg});
}

bool bina_switch(bina_plan *plan, bina_point at, bina_versions to) {
    if (at.kind != BINA_AT_EDGE && at.kind != BINA_AT_ENTRY && at.kind != BINA_AT_LOOP_ENTRY &&
        at.kind != BINA_AT_LOOP_EXIT)
        return plan_fail(plan, "a switch goes on an edge, a function's entry, or a loop's entry or exit");
    return plan_try(plan, add_probe,
                    &(request){.at = at, .kind = PROBE_SWITCH, .operand = to.first % 512u | (uint32_t)to.count << 9});
}

uint32_t plan_trips(bina_plan *plan, const bina_loop *loop, uint32_t shape) {
    const bina_function *function = loop->cfg->function;
    counter_group group = {loop->cfg->blocks[loop->header].address, 0, BINA_TRIP_COUNTERS, BINA_COUNTERS_TRIPS, shape};
    uint32_t first = plan_counters(plan, group);
    plan_at_point(plan, (bina_point){BINA_AT_LOOP_ENTRY, function, loop->index}, PROBE_TRIPS, first);
    plan_at_point(plan, (bina_point){BINA_AT_LOOP_ITERATION, function, loop->index}, PROBE_COUNT, first);
    return first;
}

static bool add_trips(bina_plan *plan, void *data) {
    request *r = data;
    r->operand = plan_trips(plan, r->loop, 0);
    return true;
}

uint32_t bina_count_trips(bina_plan *plan, const bina_loop *loop) {
    request r = {.loop = loop};
    plan_try(plan, add_trips, &r);
    return r.operand;
}

bool plan_targets(bina_plan *plan, const bina_function *function, uint32_t insn, uint32_t shape) {
    bina_point at = {BINA_AT_BEFORE, function, insn};
    probe_detail detail = {};
    if (!plan_values(plan, at, &(bina_value){BINA_VALUE_TARGET}, 1, &detail)) return false;
    uint64_t address = graph_of(function)->insns[insn].address;
    detail.tag = plan_counters(plan, (counter_group){address, 0, TARGET_BUCKETS * 2 + 1, BINA_COUNTERS_TARGETS, shape});
    return plan_at_point(plan, at, PROBE_TARGETS, plan_detail(plan, detail));
}

static bool add_targets(bina_plan *plan, void *data) {
    const bina_point *at = data;
    return plan_targets(plan, at->function, at->index, 0);
}

bool bina_count_targets(bina_plan *plan, const bina_function *function, uint32_t insn) {
    return plan_try(plan, add_targets, &(bina_point){BINA_AT_BEFORE, function, insn});
}

static bool add_edit(bina_plan *plan, void *data) {
    const request *r = data;
    bina_op op;
    for (size_t at = 0; at < r->size; at += op.size) {
        if (!bina_decode(plan->binary->isa, r->bytes + at, r->size - at, 0, &op))
            return plan_fail(plan, "byte %zu of an edit starts no instruction", at);
        if (op.flow != BINA_FLOW_NEXT && op.flow != BINA_FLOW_TRAP)
            return plan_fail(plan, "byte %zu of an edit starts a jump, call or return", at);
    }
    probe_detail detail = {.first = plan->bytes.count, .count = (uint32_t)r->size};
    for (size_t at = 0; at < r->size; at++) PUSH(&plan->memory, plan->bytes, r->bytes[at]);
    return plan_at_point(plan, r->at, r->kind, plan_detail(plan, detail));
}

bool bina_insert(bina_plan *plan, bina_point at, const uint8_t *bytes, size_t size) {
    return plan_try(plan, add_edit, &(request){.at = at, .kind = PROBE_INSERT, .bytes = bytes, .size = size});
}

bool bina_replace(bina_plan *plan, bina_point at, const uint8_t *bytes, size_t size) {
    if (at.kind != BINA_AT_BEFORE) return plan_fail(plan, "only an instruction can be replaced");
    return plan_try(plan, add_edit, &(request){.at = at, .kind = PROBE_REPLACE, .bytes = bytes, .size = size});
}

void bina_move_all(bina_plan *plan) { plan->wants.move_all = true; }

uint64_t plan_digest(const bina_plan *plan) {
    uint64_t hash = digest(&plan->wants, sizeof plan->wants, 0);
#define ADD(vec) hash = digest((vec).at, (vec).count * sizeof *(vec).at, hash)
    ADD(plan->probes), ADD(plan->details), ADD(plan->values), ADD(plan->bytes), ADD(plan->groups);
#undef ADD
    for (uint32_t i = 0; i < plan->libraries.count; i++) hash = digest_text(plan->libraries.at[i].path, hash);
    return hash;
}
