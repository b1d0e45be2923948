/* Indirect jumps that no table explains: computed gotos, tail calls, and those that stay unresolved. */
#include "base/sorted.h"
#include "flow/walk.h"

enum { MAX_LOOK_BACK = 4096, EPILOGUE = 16, MAX_COMPUTED_EDGES = 1 << 22, NODE_COMPUTED = NODE_DECODED << 1 };

/* By the last change of the stack pointer on the way to the jump. */
frame_state frame_at(walk *self, uint32_t jump) {
    const arch *machine = self->program->image.arch;
    bina_reg stack = machine->isa.stack_pointer;
    uint32_t at = jump;
    for (unsigned back = 0; back < MAX_LOOK_BACK && (at = walk_before(self, at)); back++) {
        bina_op op;
        arch_effect effect;
        walk_decode(self, at, &op);
        if (is_call(op.flow)) return FRAME_LIVE;
        if (!(op.writes & BINA_REG(stack))) continue;
        machine->effect(&op, &effect);
        bool grows = effect.stack_change < 0 || effect.kind == EFFECT_MASK ||
                     (effect.kind == EFFECT_LINEAR && effect.left.reg == stack && effect.constant < 0);
        return grows ? FRAME_LIVE : back < EPILOGUE ? FRAME_LEFT : FRAME_NONE;
    }
    return FRAME_NONE;
}

static bool is_open(const node *jump) { return !(jump->flags & (NODE_TABLES_ONLY | NODE_COMPUTED)); }

static bool is_case(const walk *self, uint32_t entry) {
    for (uint32_t each = entry ? self->nodes.at[entry].first_link : 0; each; each = self->links.at[each].next)
        if (self->links.at[each].kind == BINA_EDGE_TABLE) return true;
    return false;
}

/* Code that is not position-independent takes an address as a plain number. */
static void add_immediates(walk *self, address_vec *labels) {
    for (uint32_t at = 1; at < self->nodes.count; at++) {
        bina_op op;
        walk_decode(self, at, &op);
        if (op.class_ == BINA_CLASS_MOVE && op.visible_count == 2 && op.operands[1].kind == BINA_IMMEDIATE)
            PUSH(self->memory, *labels, (uint64_t)op.operands[1].value);
    }
}

/* The addresses in the function that code or data hold. A switch's table holds addresses too; they count only where
 * the jump cannot be a tail call. */
static address_vec find_labels(walk *self, bool with_cases) {
    const bina_function *function = self->function;
    const address_vec *pointers = image_code_pointers(&self->program->image);
    address_vec all = {}, labels = {};
    for (const bina_range *part = function->parts; part < function->parts + function->part_count; part++)
        for (uint32_t i = first_from(pointers, part->address);
             i < pointers->count && pointers->at[i] - part->address < part->size; i++)
            PUSH(self->memory, all, pointers->at[i]);
    for (uint32_t i = 0; i < self->taken.count; i++) PUSH(self->memory, all, self->taken.at[i]);
    if (!function->binary->position_independent && function->binary->kind != BINA_OBJECT) add_immediates(self, &all);
    sort_addresses(&all);
    for (uint32_t i = 0; i < all.count; i++) {
        uint32_t offset = offset_in(function, all.at[i]);
        if (!offset || offset == BINA_NONE || self->map[offset] >= MAP_INSIDE) continue;
        if (with_cases || !is_case(self, self->map[offset])) PUSH(self->memory, labels, all.at[i]);
    }
    return labels;
}

void link_computed_gotos(walk *self) {
    index_vec gotos = {};
    bool in_frame = false;
    for (uint32_t i = 0; i < self->jumps.count; i++) {
        uint32_t jump = self->jumps.at[i];
        frame_state frame = is_open(&self->nodes.at[jump]) ? frame_at(self, jump) : FRAME_LEFT;
        if (frame != FRAME_LEFT) PUSH(self->memory, gotos, jump);
        in_frame |= frame == FRAME_LIVE;
    }
    if (!gotos.count) return;
    address_vec labels = find_labels(self, in_frame);
    if (!labels.count || self->links.count + (uint64_t)labels.count * gotos.count > MAX_COMPUTED_EDGES) return;
    for (uint32_t i = 0; i < gotos.count; i++) {
        self->nodes.at[gotos.at[i]].flags |= NODE_COMPUTED;
        for (uint32_t k = 0; k < labels.count; k++) walk_link(self, gotos.at[i], labels.at[k], BINA_EDGE_COMPUTED);
    }
    for (uint32_t k = 0; k < labels.count; k++) PUSH(self->memory, self->taken, labels.at[k]);
}

/* A jump without a frame is a tail call, unless there is code that only it could reach. */
void judge_other_jumps(walk *self) {
    bool strays = self->nodes.at[self->nodes.count - 1].flags & BINA_BLOCK_UNREACHED;
    for (uint32_t i = 0; i < self->jumps.count; i++) {
        uint32_t jump = self->jumps.at[i];
        if (!is_open(&self->nodes.at[jump])) continue;
        frame_state frame = frame_at(self, jump);
        bool leaves = frame == FRAME_LEFT || (frame == FRAME_NONE && !strays);
        self->nodes.at[jump].flags |= leaves ? BINA_BLOCK_EXIT : BINA_BLOCK_UNRESOLVED;
    }
}
