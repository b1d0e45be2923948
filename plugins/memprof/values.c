/* Value profiling: the divisors, factors, shift counts and call arguments in loops, where they are in registers. */
#include "memprof.h"

enum { VALUE_TAG = 256, CANDIDATES = 4, FLOAT_ARGUMENTS = 2 }; /* a tag is VALUE_TAG + 64 * size + the register */

/* The commonest values, by Misra and Gries's summary. `hits` is a lower bound of how often each came. */
typedef struct value_counts {
    const bina_site *site;
    uint64_t count;
    struct {
        uint64_t value, votes, hits;
    } candidates[CANDIDATES];
} value_counts;

static void record(bina_plan *plan, const bina_cfg *cfg, uint32_t insn, bina_reg reg, unsigned size) {
    bina_point at = {BINA_AT_BEFORE, cfg->function, insn};
    bina_record(plan, at, VALUE_TAG + BINA_REG_COUNT * size + reg, &(bina_value){BINA_VALUE_REGISTER, reg}, 1);
}

/* A call's arguments are the argument registers that its block sets. */
static void plan_arguments(bina_plan *plan, const bina_cfg *cfg, uint32_t call, const uint8_t *sizes) {
    const bina_isa *isa = cfg->function->binary->isa;
    for (size_t i = 0; i < sizeof isa->arguments && sizes[isa->arguments[i]]; i++)
        record(plan, cfg, call, isa->arguments[i], sizes[isa->arguments[i]]);
    for (int reg = __builtin_ctzll(isa->vector), end = reg + FLOAT_ARGUMENTS; reg < end && sizes[reg]; reg++)
        record(plan, cfg, call, (bina_reg)reg, sizes[reg]);
}

static unsigned value_size(const bina_op *op, const bina_operand *operand) {
    unsigned size = op->flags & BINA_OP_SIMD ? op->element_size : operand->size;
    return size && size < 8 ? size : 8;
}

static void plan_block(bina_plan *plan, const bina_cfg *cfg, const bina_block *block) {
    const bina_binary *binary = cfg->function->binary;
    uint8_t sizes[BINA_REG_COUNT] = {}; /* of what each register was last given */
    for (uint32_t i = block->first_insn; i < block->first_insn + block->insn_count; i++) {
        bina_op op;
        bina_decode_at(binary, cfg->insns[i].address, &op);
        const bina_operand *first = op.operands, *last = &op.operands[op.visible_count ? op.visible_count - 1 : 0];
        bool costly = op.class_ == BINA_CLASS_DIV || op.class_ == BINA_CLASS_SQRT ||
                      (!(op.flags & BINA_OP_SIMD) && (op.class_ == BINA_CLASS_MUL || op.class_ == BINA_CLASS_SHIFT));
        if (costly && last->kind == BINA_REGISTER && BINA_REG(last->reg) & (binary->isa->general | binary->isa->vector))
            record(plan, cfg, i, last->reg, value_size(&op, last));
        if (op.class_ == BINA_CLASS_CALL) plan_arguments(plan, cfg, i, sizes);
        for (int reg = 0; op.class_ == BINA_CLASS_CALL && reg < BINA_REG_COUNT; reg++) sizes[reg] = 0;
        if (op.visible_count && first->kind == BINA_REGISTER && first->flags & BINA_WRITE)
            sizes[first->reg] =
                (uint8_t)(op.flags & BINA_OP_PACKED && op.class_ == BINA_CLASS_MOVE ? 8 : value_size(&op, first));
    }
}

void plan_values(void *owner, bina_plan *plan) {
    const bina_binary *binary = bina_plan_binary(plan);
    for (uint32_t i = 0; i < binary->function_count && !is_runtime(binary->path); i++) {
        const bina_cfg *cfg = bina_cfg_of(&binary->functions[i]);
        for (uint32_t block = 0; cfg && block < cfg->block_count; block++)
            if (cfg->blocks[block].loop != BINA_NONE) plan_block(plan, cfg, &cfg->blocks[block]);
    }
}

static void count_value(value_counts *into, uint64_t value, uint64_t hits) {
    int place = -1;
    for (int i = 0; i < CANDIDATES; i++)
        if (into->candidates[i].value == value ||
            (!into->candidates[i].votes && (place < 0 || into->candidates[place].value != value)))
            place = i;
    for (int i = 0; place < 0 && i < CANDIDATES; i++) into->candidates[i].votes--;
    if (place < 0) return;
    if (into->candidates[place].value != value) into->candidates[place].hits = 0;
    into->candidates[place].value = value;
    into->candidates[place].votes += hits;
    into->candidates[place].hits += hits;
}

static unsigned size_of(const bina_site *site) { return (site->tag - VALUE_TAG) / BINA_REG_COUNT; }

void note_value(profiler *self, const bina_event *event) {
    const bina_site *site = event->site;
    if (site->tag < VALUE_TAG + BINA_REG_COUNT) return;
    value_counts *counts = map_object(&self->values, site->index, &self->memory, sizeof *counts);
    counts->site = site;
    counts->count++;
    count_value(counts, event->values[0] & UINT64_MAX >> (64 - 8 * size_of(site)), 1);
}

void merge_values(profiler *self) {
    EACH_ENTRY(each, self->values) {
        const value_counts *own = each->pointer;
        value_counts *total = map_object(&self->owner->values, key_of(each), &self->owner->memory, sizeof *total);
        total->site = own->site;
        total->count += own->count;
        for (int i = 0; i < CANDIDATES; i++)
            if (own->candidates[i].hits) count_value(total, own->candidates[i].value, own->candidates[i].hits);
    }
}

void push_values(const memprof *self, lua_State *L) {
    lua_newtable(L);
    EACH_ENTRY(each, self->values) {
        const value_counts *from = each->pointer;
        const bina_binary *binary = bina_object_binary(from->site->object);
        int best = 0;
        for (int i = 1; i < CANDIDATES; i++)
            if (from->candidates[i].hits > from->candidates[best].hits) best = i;
        if (!binary) continue;
        lua_newtable(L);
        set_place(L, from->site->object, from->site->address);
        set_text(L, "register", bina_reg_name(binary->isa, from->site->tag % BINA_REG_COUNT));
        set_integer(L, "size", size_of(from->site));
        set_integer(L, "count", from->count);
        set_integer(L, "bits", from->candidates[best].value);
        set_integer(L, "hits", from->candidates[best].hits);
        append(L);
    }
    lua_setfield(L, -2, "values");
}
