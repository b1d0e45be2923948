/* The range of a jump table's index, from the compares and masks on each path that leads to its use. */
#include "flow/walk.h"

enum { MAX_STEPS = 400, MAX_COPY_DISTANCE = 16 };

static constexpr uint64_t UNBOUNDED = UINT64_MAX;

/* Whether the branch just passed lets `x <= limit` or `x < limit` through, of a compare yet to be met. */
typedef enum guard { NO_GUARD, UP_TO, BELOW } guard;

typedef struct trace {
    bina_operand index; /* where the index is at this point */
    guard guard;
    uint64_t cap; /* what masks and widths have shown so far */
} trace;

typedef struct search {
    walk *walk;
    unsigned steps;
    bound worst;
} search;

bool same_place(const bina_operand *a, const bina_operand *b) {
    if (a->kind != b->kind || !a->size || !b->size) return false;
    if (a->kind == BINA_REGISTER) return a->reg == b->reg;
    return a->base == b->base && a->index == b->index && a->scale == b->scale && a->value == b->value;
}

static bool is_copy(const arch_effect *effect) {
    return effect->kind == EFFECT_LINEAR && effect->left.size && effect->left_scale == 1 && !effect->right.size &&
           !effect->constant;
}

static uint64_t values_of(unsigned size) { return size < 8 ? (uint64_t)1 << 8 * size : UNBOUNDED; }
static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

/* Moves a place to before an instruction; false if the instruction makes its value, and does not just copy it. */
static bool trace_copy(const bina_op *op, const arch_effect *effect, bina_operand *place) {
    if (same_place(&effect->to, place) && effect->to.flags & BINA_WRITE) {
        if (is_copy(effect)) *place = effect->left;
        return is_copy(effect);
    }
    if (place->kind == BINA_REGISTER) return !(op->writes & BINA_REG(place->reg));
    if (is_copy(effect) && effect->left.kind == BINA_REGISTER && effect->to.kind == BINA_REGISTER &&
        effect->to.reg == place->base) {
        place->base = effect->left.reg;
        return true;
    }
    return is_call(op->flow) || !(op->writes & (BINA_REG(place->base) | BINA_REG(place->index)));
}

static bool same_value(const walk *self, uint32_t at, bina_operand a, bina_operand b) {
    for (unsigned back = 0; !same_place(&a, &b); back++) {
        bina_op op;
        arch_effect effect;
        if (back == MAX_COPY_DISTANCE || !(at = walk_before(self, at))) return false;
        walk_decode(self, at, &op);
        self->program->image.arch->effect(&op, &effect);
        if (!trace_copy(&op, &effect, &a) || !trace_copy(&op, &effect, &b)) return false;
    }
    return true;
}

static guard guard_of(arch_condition condition, bool taken) {
    if (condition == (taken ? IF_AT_MOST : IF_ABOVE) || condition == (taken ? IF_EQUAL : IF_UNEQUAL)) return UP_TO;
    return condition == (taken ? IF_BELOW : IF_AT_LEAST) ? BELOW : NO_GUARD;
}

/* How many values pass the guard, if this instruction compares the index; else 0. Unoptimized code subtracts. */
static uint64_t checked_count(const walk *self, uint32_t at, const arch_effect *effect, const trace *path) {
    bool subtracts = effect->kind == EFFECT_LINEAR && effect->constant < 0 && !same_place(&effect->to, &path->index);
    if ((effect->kind != EFFECT_COMPARE && !subtracts) || effect->right.size ||
        !same_value(self, at, effect->left, path->index))
        return 0;
    uint64_t limit = subtracts ? -(uint64_t)effect->constant : (uint64_t)effect->constant;
    return limit % values_of(effect->left.size) + (path->guard == UP_TO);
}

static uint64_t made_count(const arch_effect *effect) {
    uint64_t values = values_of(effect->to.size), constant = (uint64_t)effect->constant;
    if (effect->kind == EFFECT_MASK && effect->constant >= 0) return constant + 1;
    if (effect->kind == EFFECT_SHIFT && constant) return (values - 1) / ((uint64_t)1 << constant % 64) + 1;
    return UNBOUNDED;
}

static void end_path(search *all, uint64_t count, bool checked) {
    if (count > all->worst.count) all->worst.count = count;
    all->worst.checked &= checked;
}

static void trace_before(search *all, uint32_t at, trace path);

static void trace_through(search *all, uint32_t at, bool taken, trace path) {
    const arch *machine = all->walk->program->image.arch;
    bina_op op;
    arch_effect effect;
    walk_decode(all->walk, at, &op);
    machine->effect(&op, &effect);
    guard passed = op.flow == BINA_FLOW_BRANCH ? guard_of(machine->condition(op.mnemonic), taken) : NO_GUARD;
    if (passed && !path.guard) path.guard = passed;
    if (path.guard && op.writes & machine->isa.flags) {
        uint64_t count = checked_count(all->walk, at, &effect, &path);
        if (count) return end_path(all, least(count, path.cap), count <= path.cap);
        path.guard = NO_GUARD;
    }
    bool makes_index = same_place(&effect.to, &path.index);
    if (makes_index && effect.kind == EFFECT_LINEAR && !effect.left.size && effect.constant >= 0)
        return end_path(all, least((uint64_t)effect.constant + 1, path.cap), true);
    if ((is_call(op.flow) && path.index.reg == machine->isa.result) || !trace_copy(&op, &effect, &path.index))
        return end_path(all, least(makes_index ? made_count(&effect) : UNBOUNDED, path.cap), false);
    if (path.index.size < 4 && !(path.index.flags & BINA_SIGNED))
        path.cap = least(path.cap, values_of(path.index.size));
    trace_before(all, at, path);
}

static void trace_before(search *all, uint32_t at, trace path) {
    const walk *self = all->walk;
    const node *here = &self->nodes.at[at];
    if (++all->steps > MAX_STEPS || here->flags & NODE_ROOT) return end_path(all, path.cap, false);
    if (here->previous) trace_through(all, here->previous, false, path);
    for (uint32_t each = here->first_link; each && all->worst.count != UNBOUNDED; each = self->links.at[each].next)
        trace_through(all, self->links.at[each].from, self->links.at[each].kind != BINA_EDGE_NEXT, path);
}

bound bound_of(walk *self, uint32_t at, bina_operand index) {
    search all = {self, .worst = {0, true}};
    trace_before(&all, at, (trace){index, NO_GUARD, UNBOUNDED});
    return all.worst.count == UNBOUNDED ? (bound){} : all.worst;
}
