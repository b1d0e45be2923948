/* Which operands and instructions of a loop have one value in all its iterations. */
#include "base/sorted.h"
#include "flow/values.h"

/* A register's value is named by the instruction that made it, or is one of these. */
enum { FROM_OUTSIDE = UINT32_MAX - 1, VARYING = UINT32_MAX };

typedef struct steady {
    uint64_t insn;
    uint16_t operands; /* a bit for each that is invariant */
} steady;

typedef struct makers {
    uint32_t of[BINA_REG_COUNT];
} makers;

typedef struct pass {
    const bina_loop *loop;
    const loop_facts *facts;
    const bina_binary *binary;
    arena *scratch;
    makers *after; /* each block */
    bool *steady_accesses;
    uint32_t access; /* the next */
    VEC(steady) found;
    index_vec invariants;
} pass;

typedef struct byte_range {
    uint64_t start, end; /* the stream's number, then the offset */
} byte_range;

static byte_range bytes_of(const bina_access *access) {
    uint64_t start = (uint64_t)access->stream << 33 | (uint64_t)access->offset;
    return (byte_range){start, start + access->size};
}

/* An access is steady if its address is, and no store of the loop overlaps it. */
static bool *find_steady_accesses(const bina_loop_flow *flow, arena *scratch) {
    VEC(byte_range) stored = {};
    for (uint32_t i = 0; i < flow->access_count; i++)
        if (flow->accesses[i].store) PUSH(scratch, stored, bytes_of(&flow->accesses[i]));
    SORT_BY(stored.at, stored.count, start);
    for (uint32_t i = 1; i < stored.count; i++)
        if (stored.at[i].end < stored.at[i - 1].end) stored.at[i].end = stored.at[i - 1].end;
    bool *result = NEW(scratch, bool, flow->access_count);
    for (uint32_t i = 0; i < flow->access_count; i++) {
        bina_stride stride = flow->streams[flow->accesses[i].stream].stride;
        byte_range own = bytes_of(&flow->accesses[i]);
        const byte_range *before = FLOOR(stored.at, stored.count, start, own.end - 1);
        result[i] = stride.kind == BINA_STRIDE_CONSTANT && !stride.bytes && !(before && before->end > own.start);
    }
    return result;
}

static bool all_steady(const makers *state, bina_regs regs) {
    for (; regs; regs &= regs - 1)
        if (state->of[__builtin_ctzll(regs)] == VARYING) return false;
    return true;
}

static void set_makers(makers *state, bina_regs regs, uint32_t maker) {
    for (; regs; regs &= regs - 1) state->of[__builtin_ctzll(regs)] = maker;
}

static bool only_computes(const bina_op *op) {
    return op->writes && op->flow == BINA_FLOW_NEXT && !(op->flags & (BINA_OP_STORE | BINA_OP_ATOMIC)) &&
           op->class_ != BINA_CLASS_OTHER && op->class_ < BINA_CLASS_STRING;
}

static void visit(pass *self, uint32_t insn, makers *state) {
    const bina_loop_flow *flow = &self->facts->flow;
    bina_op op;
    bina_decode_at(self->binary, self->loop->cfg->insns[insn].address, &op);
    steady made = {insn};
    for (int i = 0; i < op.operand_count; i++) {
        const bina_operand *each = &op.operands[i];
        bina_regs regs = BINA_REG(each->reg) | BINA_REG(each->base) | BINA_REG(each->index);
        if (each->kind != BINA_MEMORY && all_steady(state, regs)) made.operands |= 1 << i;
    }
    bool invariant = only_computes(&op) && all_steady(state, op.reads);
    for (; self->access < flow->access_count && flow->accesses[self->access].insn == insn; self->access++) {
        made.operands |= self->steady_accesses[self->access] << flow->accesses[self->access].operand;
        invariant &= self->steady_accesses[self->access];
    }
    PUSH(self->scratch, self->found, made);
    if (invariant) PUSH(self->scratch, self->invariants, insn);
    if (op.class_ != BINA_CLASS_NOP) set_makers(state, changed_by(self->binary->isa, &op), invariant ? insn : VARYING);
}

/* Where paths bring values from different makers, the value depends on the path. */
static void enter_block(const pass *self, uint32_t place, makers *state) {
    const bina_cfg *cfg = self->loop->cfg;
    const bina_block *block = &cfg->blocks[self->facts->blocks[place]];
    bool any = false;
    set_makers(state, ~(bina_regs)0, FROM_OUTSIDE);
    for (uint32_t i = 0; i < block->in_count; i++) {
        const bina_edge *edge = &cfg->edges[cfg->incoming[block->first_in + i]];
        uint32_t from = place_in(self->loop, self->facts, edge->from);
        if (from >= place) continue;
        for (int reg = 0; reg < BINA_REG_COUNT; reg++)
            state->of[reg] = !any || state->of[reg] == self->after[from].of[reg] ? self->after[from].of[reg] : VARYING;
        any = true;
    }
    bina_regs balanced = BINA_REG(self->binary->isa->stack_pointer);
    if (cfg->loops[block->loop].header == self->facts->blocks[place])
        set_makers(state, body_of(cfg)->values->loops[block->loop].writes & ~balanced, VARYING);
}

void find_invariants(const bina_loop *loop, loop_facts *facts, arena *scratch) {
    pass self = {loop,
                 facts,
                 loop->cfg->function->binary,
                 scratch,
                 NEW(scratch, makers, loop->block_count),
                 find_steady_accesses(&facts->flow, scratch)};
    for (uint32_t place = 0; place < loop->block_count; place++) {
        const bina_block *block = &loop->cfg->blocks[facts->blocks[place]];
        enter_block(&self, place, &self.after[place]);
        for (uint32_t i = 0; i < block->insn_count; i++) visit(&self, block->first_insn + i, &self.after[place]);
    }
    SORT_BY(self.found.at, self.found.count, insn);
    arena *memory = &body_of(loop->cfg)->memory;
    facts->steady = COPY(memory, self.found.at, self.found.count);
    facts->steady_count = self.found.count;
    facts->flow.invariants = COPY(memory, self.invariants.at, self.invariants.count);
    facts->flow.invariant_count = self.invariants.count;
}

bool bina_invariant(const bina_loop *loop, uint32_t insn, uint8_t operand) {
    const loop_facts *facts = (const loop_facts *)bina_loop_flow_of(loop);
    const steady *found = facts ? FLOOR(facts->steady, facts->steady_count, insn, insn) : nullptr;
    return found && found->insn == insn && operand < BINA_MAX_OPERANDS && found->operands >> operand & 1;
}
