#include "flow/slice.h"

enum { LARGEST_ENTRY = 8, MAX_DEPTH = 8, MAX_DEFINITIONS = 32, BASE_BUDGET = 1 << 22, STEPS_PER_NODE = 256 };

typedef struct definitions {
    uint32_t at[MAX_DEFINITIONS];
    unsigned count;
    bool incomplete;
} definitions;

/* How far a slice may still go. It looks through one load from a table, and no second. */
typedef struct reach {
    unsigned depth;
    bool under_load;
} reach;

static bina_operand register_operand(bina_reg reg) {
    return (bina_operand){.reg = reg, .size = reg == BINA_NO_REG ? 0 : 8};
}

static arch_effect effect_at(const walk *self, uint32_t at) {
    bina_op op;
    arch_effect effect;
    walk_decode(self, at, &op);
    self->program->image.arch->effect(&op, &effect);
    return effect;
}

static bina_regs written_by(const walk *self, node *each) {
    const bina_isa *isa = self->function->binary->isa;
    if (each->flags & NODE_DECODED) return each->writes;
    bina_op op;
    bina_decode_at(self->function->binary, each->address, &op);
    bool local = op.flow == BINA_FLOW_CALL && !image_stub(&self->program->image, each->step.target);
    each->flags |= NODE_DECODED;
    return each->writes = !is_call(op.flow) ? op.writes : local ? BINA_REG(isa->result) : isa->abi.call_kills;
}

static bool defines(walk *self, uint32_t at, const bina_operand *place) {
    if (place->kind == BINA_REGISTER) return written_by(self, &self->nodes.at[at]) & BINA_REG(place->reg);
    arch_effect effect = effect_at(self, at);
    return effect.to.flags & BINA_WRITE && same_place(&effect.to, place);
}

static void visit(walk *self, uint32_t at, const bina_operand *place, index_vec *queue, definitions *found) {
    if (!at || self->nodes.at[at].stamp == self->stamp) return;
    self->nodes.at[at].stamp = self->stamp;
    if (!defines(self, at, place)) {
        PUSH(self->memory, *queue, at);
    } else if (found->count < MAX_DEFINITIONS) {
        found->at[found->count++] = at;
    } else {
        found->incomplete = true;
    }
}

/* Past this, a function's slices look only nearby and follow no wide merges, so that its time stays linear. */
static bool is_spent(const walk *self) {
    return self->steps > BASE_BUDGET + (uint64_t)STEPS_PER_NODE * self->nodes.count;
}

/* Nearest first. */
static definitions definitions_of(walk *self, uint32_t at, const bina_operand *place) {
    definitions found = {};
    index_vec *queue = &self->queue;
    self->stamp++;
    queue->count = 0;
    PUSH(self->memory, *queue, at);
    for (uint32_t next = 0; next < queue->count; next++) {
        const node *here = &self->nodes.at[queue->at[next]];
        bool spent = next > MAX_DEFINITIONS && is_spent(self);
        found.incomplete |= spent || here->flags & NODE_ROOT;
        if (spent) break;
        visit(self, here->previous, place, queue, &found);
        for (uint32_t each = here->first_link; each; each = self->links.at[each].next, self->steps++)
            visit(self, self->links.at[each].from, place, queue, &found);
        self->steps++;
    }
    return found;
}

static void add_shape(shapes *list, shape made) {
    for (const shape *each = list->at; each < list->at + list->count; each++)
        if (each->kind == made.kind && each->constant == made.constant && each->table == made.table &&
            each->site == made.site)
            return;
    list->incomplete |= list->count == MAX_SHAPES;
    if (list->count < MAX_SHAPES) list->at[list->count++] = made;
}

static void evaluate(walk *self, uint32_t at, const bina_operand *place, reach left, shapes *found);

/* An index may be scaled in steps, as in `lea (%rcx,%rcx,2),%ecx; shl $5,%ecx`. */
static shape indexed(walk *self, uint32_t at, bina_operand index, uint64_t scale) {
    definitions sources =
        scale > LARGEST_ENTRY && scale < INT16_MAX ? definitions_of(self, at, &index) : (definitions){};
    arch_effect effect = sources.count == 1 ? effect_at(self, sources.at[0]) : (arch_effect){};
    int64_t times = effect.left_scale + effect.right_scale;
    if (effect.kind == EFFECT_LINEAR && same_place(&effect.left, &effect.right) && !effect.constant && times > 1)
        return indexed(self, sources.at[0], effect.left, scale * (uint64_t)times);
    return (shape){SHAPE_INDEXED, .scale = scale, .index = index, .site = at};
}

static void evaluate_term(walk *self, uint32_t at, const bina_operand *place, int64_t scale, reach left,
                          shapes *found) {
    *found = (shapes){};
    if (!place->size) return add_shape(found, (shape){SHAPE_CONSTANT});
    if (scale == 1) evaluate(self, at, place, left, found);
    if (!found->count) *found = (shapes){{indexed(self, at, *place, (uint64_t)scale)}, 1};
    for (shape *each = found->at; each < found->at + found->count; each++)
        each->is_signed |= place->flags & BINA_SIGNED && place->size == each->entry_size;
}

static bool is_own_base(const shape *a, const shape *b) { return a->kind == SHAPE_ENTRY && a->table == b->constant; }

/* Where several tables share the code that adds their base, each goes with its own. */
static bool has_own_base(const shape *entry, const shapes *bases) {
    for (unsigned i = 0; i < bases->count; i++)
        if (is_own_base(entry, &bases->at[i])) return true;
    return false;
}

static void add_sums(const shapes *variable, const shapes *fixed, uint64_t constant, shapes *found) {
    for (const shape *a = variable->at; a < variable->at + variable->count; a++) {
        for (const shape *b = fixed->at; b < fixed->at + fixed->count; b++) {
            if (b->kind != SHAPE_CONSTANT || (has_own_base(a, fixed) && !is_own_base(a, b))) continue;
            shape sum = *a;
            sum.constant += b->constant + constant;
            if (sum.kind != SHAPE_INDEXED || sum.constant || sum.scale != 1) add_shape(found, sum);
        }
    }
}

/* Returns whether it found a shape. */
static bool evaluate_sum(walk *self, uint32_t at, const arch_effect *sum, reach left, shapes *found) {
    shapes a, b, both = {};
    evaluate_term(self, at, &sum->left, sum->left_scale, left, &a);
    evaluate_term(self, at, &sum->right, sum->right_scale, left, &b);
    add_sums(&a, &b, (uint64_t)sum->constant, &both);
    add_sums(&b, &a, (uint64_t)sum->constant, &both);
    for (unsigned i = 0; i < both.count; i++) add_shape(found, both.at[i]);
    found->incomplete |= both.incomplete || (a.incomplete && !sum->right.size);
    return both.count;
}

static void evaluate_load(walk *self, uint32_t at, const bina_operand *place, reach left, shapes *found) {
    arch_effect address = {
        EFFECT_LINEAR,   .left = register_operand(place->base), .right = register_operand(place->index),
        .left_scale = 1, .right_scale = place->scale,           .constant = place->value};
    shapes addresses = {};
    evaluate_sum(self, at, &address, (reach){left.depth, true}, &addresses);
    for (shape *each = addresses.at; each < addresses.at + addresses.count; each++) {
        const bina_section *section = bina_section_at(self->function->binary, each->constant);
        if (!section || !section->bytes || place->size > LARGEST_ENTRY) continue;
        bool one_entry = each->kind == SHAPE_CONSTANT && !section->writable; /* the compiler knew the index */
        if (!one_entry && (each->kind != SHAPE_INDEXED || each->scale != place->size)) continue;
        each->scale = place->size;
        add_shape(found, (shape){SHAPE_ENTRY, 0, each->scale, each->constant, each->index, each->site, at,
                                 (uint8_t)place->size});
    }
}

static void evaluate(walk *self, uint32_t at, const bina_operand *place, reach left, shapes *found) {
    const bina_isa *isa = self->function->binary->isa;
    if (!left.depth--) return;
    if (place->kind != BINA_REGISTER) {
        bool in_frame = place->base == isa->stack_pointer || (place->base == isa->frame_pointer && place->value < 0);
        bool spilled = in_frame && place->index == BINA_NO_REG;
        if (!spilled && !left.under_load && !place->segment) evaluate_load(self, at, place, left, found);
        if (!spilled || place->size < 4) return;
    }
    definitions sources = definitions_of(self, at, place);
    if (sources.count > 2 && is_spent(self)) sources = (definitions){.incomplete = true};
    found->incomplete |= sources.incomplete;
    for (unsigned i = 0; i < sources.count; i++) {
        arch_effect effect = effect_at(self, sources.at[i]);
        if (sources.count > 2 && left.depth > MAX_DEPTH / 2) left.depth--; /* keeps a wide search shallow */
        if (effect.kind != EFFECT_LINEAR || !same_place(&effect.to, place) ||
            !evaluate_sum(self, sources.at[i], &effect, left, found))
            found->incomplete = true;
    }
}

void slice(walk *self, uint32_t at, const bina_operand *place, shapes *found) {
    *found = (shapes){};
    evaluate(self, at, place, (reach){MAX_DEPTH}, found);
}

bool constant_before(walk *self, uint32_t at, bina_reg reg, int64_t *value) {
    /* Only the call's own block counts: other paths to it may not be known yet. */
    while (!(self->nodes.at[at].flags & NODE_LEADER) && (at = self->nodes.at[at].previous)) {
        if (!(written_by(self, &self->nodes.at[at]) & BINA_REG(reg))) continue;
        arch_effect effect = effect_at(self, at);
        *value = effect.constant;
        return effect.kind == EFFECT_LINEAR && !effect.left.size;
    }
    return false;
}
