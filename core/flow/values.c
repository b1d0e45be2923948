#include "flow/values.h"

#include "base/sorted.h"

enum { SMALL_BITS = 4096 }; /* compilers add less than this to an aligned number with `or` */

/* Two registers that a block's last branch compares for equality. */
typedef struct equality {
    bina_reg a, b;
    bool valid;
} equality;

typedef struct machine {
    values *out;
    algebra *algebra;
    const bina_cfg *cfg;
    const bina_isa *isa;
    frame frame;
    uint32_t locations;
    value *after; /* the state after each block */
    equality *equalities;
    value *state;
    uint32_t block, loop, insn; /* where it is */
} machine;

static value *state_after(const machine *self, uint32_t block) { return self->after + (size_t)block * self->locations; }

static value make(machine *self, symbol_kind kind, uint32_t key, value a, value b) {
    return value_of_symbol(self->algebra, (symbol){kind, key, self->loop, a, b, self->insn});
}

static value fixed(machine *self, symbol_kind kind, uint32_t key) {
    return value_of_symbol(self->algebra, (symbol){kind, key, BINA_NONE});
}

static value plus(machine *self, value a, int64_t number) {
    return value_add(self->algebra, a, value_of_number(self->algebra, number), 1);
}

static value in_register(machine *self, bina_reg reg) {
    if (reg == BINA_NO_REG) return (value){};
    return reg < REGISTERS ? self->state[reg] : make(self, SYMBOL_REGISTER, reg, (value){}, (value){});
}

static value address_of(machine *self, const bina_operand *operand) {
    value base = operand->flags & BINA_PC_RELATIVE ? fixed(self, SYMBOL_IMAGE, 0) : in_register(self, operand->base);
    if (operand->segment) base = value_add(self->algebra, base, fixed(self, SYMBOL_OPAQUE, operand->segment), 1);
    return plus(self, value_add(self->algebra, base, in_register(self, operand->index), operand->scale),
                operand->value);
}

static value read_operand(machine *self, const bina_operand *operand) {
    if (!operand->size) return (value){};
    uint32_t location = location_of(&self->frame, self->isa, self->insn, operand);
    if (location != BINA_NONE) return self->state[location];
    if (operand->kind == BINA_MEMORY)
        return make(self, SYMBOL_LOAD, 0, address_of(self, operand), (value){0, operand->size});
    return make(self, SYMBOL_OPAQUE, operand->size, in_register(self, operand->reg), (value){});
}

/* A new value that depends on all of an instruction's inputs. */
static value opaque_result(machine *self, const bina_op *op) {
    value inputs = {};
    for (const bina_operand *each = op->operands; each < op->operands + op->operand_count; each++) {
        if (!(each->flags & BINA_READ) || (each->kind != BINA_REGISTER && each->kind != BINA_MEMORY)) continue;
        inputs = make(self, SYMBOL_OPAQUE, self->insn, inputs, read_operand(self, each));
    }
    bina_regs flags = op->reads & self->isa->flags;
    bool from_nowhere =
        op->class_ == BINA_CLASS_SYSTEM || op->class_ == BINA_CLASS_OTHER || op->class_ == BINA_CLASS_STACK;
    if (from_nowhere) return make(self, SYMBOL_CALL, self->insn, (value){}, (value){});
    return make(self, SYMBOL_OPAQUE, self->insn, inputs,
                in_register(self, flags ? __builtin_ctzll(flags) : BINA_NO_REG));
}

static value product(machine *self, value a, value b) {
    if (!a.sum || !b.sum) return value_add(self->algebra, (value){}, a.sum ? a : b, a.sum ? b.constant : a.constant);
    return make(self, SYMBOL_PRODUCT, 0, a, b);
}

static value result_of(machine *self, const bina_op *op, const arch_effect *effect) {
    int64_t constant = effect->to.size == 4 ? (int32_t)effect->constant : effect->constant;
    if (effect->kind == EFFECT_SET_BITS && constant > 0 && constant < SMALL_BITS)
        return plus(self, read_operand(self, &effect->left), constant);
    if (effect->kind == EFFECT_PRODUCT)
        return product(self, read_operand(self, &effect->left), read_operand(self, &effect->right));
    if (effect->kind != EFFECT_LINEAR) return opaque_result(self, op);
    if (op->operands[1].kind == BINA_ADDRESS && op->visible_count == 2) return address_of(self, &op->operands[1]);
    value total = value_add(self->algebra, (value){}, read_operand(self, &effect->left), effect->left_scale);
    return plus(self, value_add(self->algebra, total, read_operand(self, &effect->right), effect->right_scale),
                constant);
}

static location_set written_by(const machine *self, const bina_op *op, uint32_t insn) {
    location_set written = changed_by(self->isa, op) & self->isa->general;
    for (int i = 0; op->flags & BINA_OP_STORE && i < op->visible_count; i++)
        if (op->operands[i].flags & BINA_WRITE) written |= slots_under(&self->frame, self->isa, insn, &op->operands[i]);
    return written;
}

static uint32_t lowest(location_set set) {
    return (uint64_t)set ? __builtin_ctzll((uint64_t)set) : 64 + __builtin_ctzll((uint64_t)(set >> 64));
}

static void note_addresses(machine *self, const bina_op *op) {
    value *next = self->out->addresses[self->insn], *end = next + ACCESSES_PER_INSN;
    for (const bina_operand *each = op->operands; each < op->operands + op->operand_count && next < end; each++) {
        if (!is_data_access(op, each)) continue;
        *next = address_of(self, each);
        if (each->flags & BINA_WRITE) PUSH(self->algebra->memory, self->out->stores, {address_key(*next), self->loop});
        next++;
    }
}

static void note_compare(machine *self, const arch_effect *effect) {
    value left = read_operand(self, &effect->left), right = read_operand(self, &effect->right);
    self->out->tested[self->block] = value_add(self->algebra, left, plus(self, right, effect->constant), -1);
    bool registers =
        effect->left.kind == BINA_REGISTER && effect->right.kind == BINA_REGISTER && effect->right.size >= 4;
    self->equalities[self->block] = (equality){effect->left.reg, effect->right.reg, registers};
}

/* A carried symbol remembers the last instruction that updates its location, in its own loop or one inside. */
static void note_update(machine *self, uint32_t location) {
    enum { MAX_LEVELS = 8 };
    location_set bit = (location_set)1 << location;
    for (uint32_t loop = self->loop, level = 0; loop != BINA_NONE && level++ < MAX_LEVELS;
         loop = self->cfg->loops[loop].parent) {
        const loop_summary *summary = &self->out->loops[loop];
        location_set before = summary->written & (bit - 1);
        uint32_t rank = __builtin_popcountll((uint64_t)before) + __builtin_popcountll((uint64_t)(before >> 64));
        if (summary->written & bit) self->algebra->symbols.at[summary->first_carried + rank].insn = self->insn;
    }
}

static void write_results(machine *self, const bina_op *op, const arch_effect *effect, location_set written) {
    uint32_t stack = self->isa->stack_pointer, to = location_of(&self->frame, self->isa, self->insn, &effect->to);
    if (effect->stack_change) {
        self->state[stack] = plus(self, self->state[stack], effect->stack_change);
        written &= ~((location_set)1 << stack);
    }
    if (!written) return;
    bool known = to != BINA_NONE && !is_call(op->flow) && written == (location_set)1 << to;
    value result = known ? result_of(self, op, effect) : opaque_result(self, op);
    if (known && effect->kind == EFFECT_LINEAR && op->writes & self->isa->flags)
        self->out->tested[self->block] = result;
    for (; written; written &= written - 1) {
        uint32_t location = lowest(written);
        note_update(self, location);
        bool lost_stack = location == stack && (!known || effect->kind != EFFECT_LINEAR);
        self->state[location] = lost_stack ? fixed(self, SYMBOL_STACK, self->insn)
                                : known    ? result
                                : is_call(op->flow)
                                    ? make(self, SYMBOL_CALL, self->insn, (value){}, (value){0, (int32_t)location})
                                    : make(self, SYMBOL_OPAQUE, self->insn, result, (value){0, (int32_t)location});
    }
}

static void execute(machine *self) {
    bina_op op;
    arch_effect effect;
    bina_decode_at(self->cfg->function->binary, self->cfg->insns[self->insn].address, &op);
    if (self->loop != BINA_NONE && op.flags & (BINA_OP_LOAD | BINA_OP_STORE)) note_addresses(self, &op);
    location_set written = written_by(self, &op, self->insn);
    if (!written && !(op.writes & self->isa->flags)) return;
    equality *equal = &self->equalities[self->block];
    if (op.writes & self->isa->flags) self->out->tested[self->block] = (value){};
    if (op.writes & (self->isa->flags | BINA_REG(equal->a) | BINA_REG(equal->b))) equal->valid = false;
    arch_of(self->isa)->effect(&op, &effect);
    if (effect.kind == EFFECT_COMPARE && self->loop != BINA_NONE) note_compare(self, &effect);
    write_results(self, &op, &effect, written);
}

/* A loop that runs until its counter equals a limit leaves the limit in the counter. */
static void learn_from_exit(const machine *self, const bina_edge *edge, value *state) {
    const bina_block *from = &self->cfg->blocks[edge->from];
    equality equal = self->equalities[edge->from];
    if (!equal.valid || bina_loop_has(&self->cfg->loops[from->loop], edge->to)) return;
    uint16_t branch = self->cfg->insns[from->first_insn + from->insn_count - 1].mnemonic;
    if (arch_of(self->isa)->condition(branch) != (edge->kind == BINA_EDGE_NEXT ? IF_UNEQUAL : IF_EQUAL)) return;
    bina_regs moving = self->out->loops[from->loop].writes;
    if (!(moving & BINA_REG(equal.b))) state[equal.a] = state[equal.b];
    if (!(moving & BINA_REG(equal.a))) state[equal.b] = state[equal.a];
}

/* Merges the states on a block's back edges, or on its others, into `into`. False if there are none. Computed gotos
 * make millions of edges, so past the first few a value that differs already takes in no more. */
static bool merge_edges(machine *self, bool back, value *into) {
    const bina_block *block = &self->cfg->blocks[self->block];
    const uint32_t *positions = self->out->positions;
    enum { EXACT_EDGES = 16 };
    bool any = false;
    location_set merged = 0;
    for (uint32_t i = 0, seen = 0; i < block->in_count; i++) {
        const bina_edge *edge = &self->cfg->edges[self->cfg->incoming[block->first_in + i]];
        if (edge->back != back || (!back && positions[edge->from] >= positions[self->block])) continue;
        value other[MAX_LOCATIONS], *arriving = any ? other : into;
        memcpy(arriving, state_after(self, edge->from), self->locations * sizeof(value));
        learn_from_exit(self, edge, arriving);
        const location_set left_alone =
            (location_set)1 << self->isa->stack_pointer | (seen++ < EXACT_EDGES ? 0 : merged);
        for (uint32_t at = 0; any && at < self->locations; at++) {
            if (left_alone >> at & 1 || value_equal(into[at], other[at])) continue;
            into[at] = make(self, SYMBOL_MERGE, self->block, into[at], other[at]);
            merged |= (location_set)1 << at;
        }
        any = true;
    }
    return any;
}

static void move_to(machine *self, uint32_t block) {
    self->block = block;
    self->loop = self->cfg->blocks[block].loop;
    self->insn = self->cfg->blocks[block].first_insn;
    self->state = state_after(self, block);
}

static void enter_loop(machine *self) {
    loop_summary *loop = &self->out->loops[self->loop];
    loop->first_carried = self->algebra->symbols.count;
    for (location_set left = loop->written; left; left &= left - 1, loop->carried_count++) {
        uint32_t location = lowest(left);
        self->state[location] = make(self, SYMBOL_CARRIED, location, self->state[location], (value){});
    }
}

static void run_block(machine *self, uint32_t index) {
    const bina_block *block = &self->cfg->blocks[index];
    bool is_header = block->loop != BINA_NONE && self->cfg->loops[block->loop].header == index;
    move_to(self, index);
    if (is_header) self->loop = self->cfg->loops[block->loop].parent; /* the ways into a loop merge before it */
    if (!merge_edges(self, false, self->state)) {
        value entry = {0, (int32_t)index};
        for (uint32_t at = 0; at < self->locations; at++)
            self->state[at] = value_of_symbol(self->algebra, (symbol){SYMBOL_ENTRY, at, BINA_NONE, entry});
    }
    self->loop = block->loop;
    if (is_header) enter_loop(self);
    for (; self->insn < block->first_insn + block->insn_count; self->insn++) execute(self);
}

static void close_loop(machine *self, const bina_loop *loop) {
    const loop_summary *summary = &self->out->loops[loop->index];
    value round[MAX_LOCATIONS];
    move_to(self, loop->header);
    if (!merge_edges(self, true, round)) return;
    for (uint32_t i = 0; i < summary->carried_count; i++) {
        symbol *carried = &self->algebra->symbols.at[summary->first_carried + i];
        carried->b = round[carried->key];
    }
}

static void summarize_loops(machine *self) {
    const bina_cfg *cfg = self->cfg;
    loop_summary *loops = self->out->loops;
    for (uint32_t i = 0; i < cfg->insn_count; i++) {
        uint32_t loop = cfg->blocks[cfg->insns[i].block].loop;
        bina_op op;
        if (loop == BINA_NONE) continue;
        bina_decode_at(cfg->function->binary, cfg->insns[i].address, &op);
        loops[loop].reads |= op.reads | (is_call(op.flow) ? self->isa->abi.call_reads : 0);
        loops[loop].writes |= changed_by(self->isa, &op);
        loops[loop].written |= written_by(self, &op, i) & ~((location_set)1 << self->isa->stack_pointer);
    }
    for (uint32_t i = cfg->loop_count; i--;) {
        if (cfg->loops[i].parent == BINA_NONE) continue;
        loop_summary *outer = &loops[cfg->loops[i].parent];
        outer->reads |= loops[i].reads;
        outer->writes |= loops[i].writes;
        outer->written |= loops[i].written;
    }
}

static values *begin_values(const bina_cfg *cfg) {
    arena *memory = &body_of(cfg)->memory;
    values made = {cfg,
                   algebra_begin(memory),
                   NEW(memory, loop_summary, cfg->loop_count),
                   NEW(memory, uint32_t, cfg->block_count),
                   arena_alloc(memory, cfg->insn_count, sizeof *made.addresses),
                   NEW(memory, value, cfg->block_count)};
    for (uint32_t i = 0; i < cfg->block_count; i++) made.positions[cfg->order[i]] = i;
    return COPY(memory, &made, 1);
}

values *values_of(const bina_cfg *cfg, arena *scratch) {
    if (body_of(cfg)->values) return body_of(cfg)->values;
    values *out = begin_values(cfg);
    machine self = {out, &out->algebra, cfg, cfg->function->binary->isa, frame_of(cfg, scratch)};
    self.locations = REGISTERS + self.frame.slot_count;
    self.after = NEW(scratch, value, (size_t)cfg->block_count * self.locations);
    self.equalities = NEW(scratch, equality, cfg->block_count);
    summarize_loops(&self);
    uint32_t needed = cfg->block_count;
    while (needed && cfg->blocks[cfg->order[needed - 1]].loop == BINA_NONE) needed--;
    for (uint32_t i = 0; i < needed; i++) run_block(&self, cfg->order[i]);
    for (uint32_t i = 0; i < cfg->loop_count; i++) close_loop(&self, &cfg->loops[i]);
    SORT_BY(out->stores.at, out->stores.count, address);
    close_inductions(out);
    return body_of(cfg)->values = out;
}
