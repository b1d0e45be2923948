/* Stack slots, named by their place in the frame. Spilled and unoptimized counters live there. */
#include "flow/values.h"

#define NO_PLACE INT64_MAX
static constexpr int64_t FROM_FRAME_POINTER = (int64_t)1 << 40; /* keeps its places apart from the stack pointer's */

static int64_t place_of(const frame *self, const bina_isa *isa, uint32_t insn, const bina_operand *operand) {
    if (operand->kind != BINA_MEMORY || operand->index != BINA_NO_REG || operand->flags & BINA_HIDDEN) return NO_PLACE;
    if (operand->base == isa->stack_pointer) return operand->value + self->depths[insn];
    return operand->base == isa->frame_pointer && self->has_frame_pointer ? operand->value + FROM_FRAME_POINTER
                                                                          : NO_PLACE;
}

uint32_t location_of(const frame *self, const bina_isa *isa, uint32_t insn, const bina_operand *operand) {
    if (operand->size != 4 && operand->size != 8) return BINA_NONE;
    if (operand->kind == BINA_REGISTER) return operand->reg < REGISTERS ? operand->reg : BINA_NONE;
    int64_t place = place_of(self, isa, insn, operand);
    for (uint32_t i = 0; place != NO_PLACE && i < self->slot_count; i++)
        if (self->slots[i] == place) return REGISTERS + i;
    return BINA_NONE;
}

location_set slots_under(const frame *self, const bina_isa *isa, uint32_t insn, const bina_operand *operand) {
    location_set under = 0;
    int64_t place = place_of(self, isa, insn, operand);
    for (uint32_t i = 0; place != NO_PLACE && i < self->slot_count; i++)
        if (self->slots[i] >= place && self->slots[i] < place + operand->size)
            under |= (location_set)1 << (REGISTERS + i);
    return under;
}

typedef struct use {
    uint32_t insn;
    bina_operand operand;
} use;

typedef struct scan {
    const bina_cfg *cfg;
    arena *scratch;
    frame *frame;
    VEC(use) inner, outer; /* integer reads of what may be the stack, in innermost loops and in the others */
} scan;

static void note_reads(scan *self, const bina_op *op, uint32_t insn, uint32_t loop) {
    const bina_isa *isa = self->cfg->function->binary->isa;
    if (loop == BINA_NONE || !(op->flags & BINA_OP_LOAD) || op->flags & (BINA_OP_SIMD | BINA_OP_X87)) return;
    for (const bina_operand *each = op->operands; each < op->operands + op->visible_count; each++) {
        if (each->size < 4 || (each->base != isa->stack_pointer && each->base != isa->frame_pointer)) continue;
        if (self->cfg->loops[loop].nested) PUSH(self->scratch, self->outer, {insn, *each});
        if (!self->cfg->loops[loop].nested) PUSH(self->scratch, self->inner, {insn, *each});
    }
}

/* Returns the depth after the block. */
static int32_t scan_block(scan *self, const bina_block *block, int32_t depth) {
    const bina_binary *binary = self->cfg->function->binary;
    bina_reg stack = binary->isa->stack_pointer, base = binary->isa->frame_pointer;
    for (uint32_t i = block->first_insn; i < block->first_insn + block->insn_count; i++) {
        bina_op op;
        arch_effect effect;
        bina_decode_at(binary, self->cfg->insns[i].address, &op);
        self->frame->depths[i] = depth;
        note_reads(self, &op, i, block->loop);
        if (!(op.writes & (BINA_REG(stack) | BINA_REG(base)))) continue;
        arch_of(binary->isa)->effect(&op, &effect);
        bool from_stack = effect.kind == EFFECT_LINEAR && effect.left.reg == stack && !effect.right.size;
        if (from_stack && effect.to.reg == base && !effect.constant && depth == -8)
            self->frame->has_frame_pointer = true;
        depth = (int32_t)(depth + (from_stack && effect.to.reg == stack ? effect.constant : effect.stack_change));
    }
    return depth;
}

static void add_slots(frame *self, const bina_isa *isa, const use *uses, uint32_t count) {
    for (const use *each = uses; each < uses + count && self->slot_count < LENGTH(self->slots); each++) {
        int64_t place = place_of(self, isa, each->insn, &each->operand);
        if (place != NO_PLACE && each->operand.size <= 8 &&
            location_of(self, isa, each->insn, &each->operand) == BINA_NONE)
            self->slots[self->slot_count++] = place;
    }
}

frame frame_of(const bina_cfg *cfg, arena *scratch) {
    frame made = {NEW(scratch, int32_t, cfg->insn_count)};
    scan self = {cfg, scratch, &made};
    int32_t *after = NEW(scratch, int32_t, cfg->block_count);
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const bina_block *block = &cfg->blocks[cfg->order[i]];
        int32_t depth = block->idom == BINA_NONE ? 0 : after[block->idom];
        for (uint32_t k = 0; k < block->in_count; k++) {
            const bina_edge *edge = &cfg->edges[cfg->incoming[block->first_in + k]];
            if (!edge->back && !(cfg->blocks[edge->from].flags & BINA_BLOCK_UNREACHED)) depth = after[edge->from];
        }
        after[cfg->order[i]] = scan_block(&self, block, depth);
    }
    add_slots(&made, cfg->function->binary->isa, self.inner.at, self.inner.count);
    add_slots(&made, cfg->function->binary->isa, self.outer.at, self.outer.count);
    return made;
}
