/* The true dependences of a loop: through registers by reaching definitions, and through memory by streams. */
#include "base/sorted.h"
#include "flow/values.h"

enum { MAX_DISTANCE = 64, MAX_STORES = 256 }; /* a store further back than this has long left the pipeline */

typedef struct writers {
    uint32_t of[BINA_REG_COUNT]; /* the last in a block, or BINA_NONE */
} writers;

typedef struct sortable {
    uint64_t to;
    bina_dependence dependence;
} sortable;

/* A block still to be looked into, and whether the way there crossed the header. */
typedef struct visit {
    uint32_t place, distance;
} visit;

typedef struct finder {
    const bina_loop *loop;
    const loop_facts *facts;
    const bina_binary *binary;
    arena *scratch;
    writers *last;
    uint32_t (*stamps)[2], stamp;
    VEC(visit) waiting;
    VEC(sortable) found;
} finder;

static void add(finder *self, uint32_t from, uint32_t to, uint32_t distance, bina_reg reg) {
    PUSH(self->scratch, self->found, {to, {from, to, distance, reg}});
}

static void note_writes(const finder *self, const bina_op *op, uint32_t insn, writers *state) {
    bina_regs written = op->class_ == BINA_CLASS_NOP ? 0 : changed_by(self->binary->isa, op);
    for (; written; written &= written - 1) state->of[__builtin_ctzll(written)] = insn;
}

static void queue_predecessors(finder *self, visit from) {
    const bina_cfg *cfg = self->loop->cfg;
    const bina_block *block = &cfg->blocks[self->facts->blocks[from.place]];
    uint32_t distance = from.distance + !from.place;
    for (uint32_t i = 0; distance < 2 && i < block->in_count; i++) {
        uint32_t place = place_in(self->loop, self->facts, cfg->edges[cfg->incoming[block->first_in + i]].from);
        if (place == BINA_NONE || self->stamps[place][distance] == self->stamp) continue;
        self->stamps[place][distance] = self->stamp;
        PUSH(self->scratch, self->waiting, {place, distance});
    }
}

static void add_from_other_blocks(finder *self, uint32_t place, uint32_t insn, bina_reg reg) {
    self->stamp++;
    queue_predecessors(self, (visit){place, 0});
    while (self->waiting.count) {
        visit next = self->waiting.at[--self->waiting.count];
        uint32_t writer = self->last[next.place].of[reg];
        if (writer != BINA_NONE) add(self, writer, insn, next.distance, reg);
        if (writer == BINA_NONE) queue_predecessors(self, next);
    }
}

/* With `connect` it adds each instruction's dependences; without, it only notes the block's last writers. */
static void scan_block(finder *self, uint32_t place, bool connect) {
    const bina_block *block = &self->loop->cfg->blocks[self->facts->blocks[place]];
    writers state;
    memset(&state, 0xff, sizeof state);
    for (uint32_t insn = block->first_insn; insn < block->first_insn + block->insn_count; insn++) {
        bina_op op;
        bina_decode_at(self->binary, self->loop->cfg->insns[insn].address, &op);
        for (bina_regs left = connect ? op.reads & self->facts->flow.writes : 0; left; left &= left - 1) {
            bina_reg reg = (bina_reg)__builtin_ctzll(left);
            if (state.of[reg] != BINA_NONE) add(self, state.of[reg], insn, 0, reg);
            if (state.of[reg] == BINA_NONE) add_from_other_blocks(self, place, insn, reg);
        }
        note_writes(self, &op, insn, &state);
    }
    self->last[place] = state;
}

/* After how many iterations, from `least` on, the load first meets bytes of the store; MAX_DISTANCE if it does not. */
static uint32_t meets_after(const bina_access *stored, const bina_access *load, bina_stride stride, uint32_t least) {
    int64_t low = stored->offset - load->offset - load->size, high = stored->offset + stored->size - load->offset;
    if (stride.kind != BINA_STRIDE_CONSTANT) return !least && low < 0 && high > 0 ? 0 : MAX_DISTANCE;
    int64_t step = stride.bytes < 0 ? -stride.bytes : stride.bytes;
    int64_t from = stride.bytes < 0 ? -high : low, to = stride.bytes < 0 ? -low : high;
    int64_t distance = step && from >= 0 ? from / step + 1 : least;
    return distance < MAX_DISTANCE && distance * step > from && distance * step < to ? (uint32_t)distance
                                                                                     : MAX_DISTANCE;
}

/* A load depends on the latest store that it overlaps. */
static void add_through_memory(finder *self) {
    const bina_loop_flow *flow = &self->facts->flow;
    index_vec *stores = NEW(self->scratch, index_vec, flow->stream_count);
    for (uint32_t i = 0; i < flow->access_count; i++)
        if (flow->accesses[i].store) PUSH(self->scratch, stores[flow->accesses[i].stream], i);
    for (const bina_access *load = flow->accesses; load < flow->accesses + flow->access_count; load++) {
        const index_vec *candidates = &stores[load->stream];
        uint32_t nearest = MAX_DISTANCE, from = 0;
        for (uint32_t i = 0; load->load && i < candidates->count && i < MAX_STORES; i++) {
            const bina_access *stored = &flow->accesses[candidates->at[i]];
            uint32_t distance = meets_after(stored, load, flow->streams[load->stream].stride, stored >= load);
            if (distance <= nearest) from = stored->insn;
            if (distance <= nearest) nearest = distance;
        }
        if (nearest < MAX_DISTANCE) add(self, from, load->insn, nearest, BINA_NO_REG);
    }
}

static void find_dependences(const bina_cfg *cfg, arena *scratch, void *data) {
    const bina_loop *loop = data;
    loop_facts *facts = facts_of(loop, scratch);
    if (facts->dependences) return;
    finder self = {loop,
                   facts,
                   cfg->function->binary,
                   scratch,
                   NEW(scratch, writers, loop->block_count),
                   arena_alloc(scratch, loop->block_count, sizeof *self.stamps)};
    for (uint32_t place = 0; place < loop->block_count; place++) scan_block(&self, place, false);
    for (uint32_t place = 0; place < loop->block_count; place++) scan_block(&self, place, true);
    add_through_memory(&self);
    SORT_BY(self.found.at, self.found.count, to);
    bina_dependence *list = NEW(&body_of(cfg)->memory, bina_dependence, self.found.count);
    for (uint32_t i = 0; i < self.found.count; i++) list[i] = self.found.at[i].dependence;
    facts->dependence_count = self.found.count;
    facts->dependences = list;
}

const bina_dependence *bina_dependences(const bina_loop *loop, uint32_t *count) {
    *count = 0;
    if (!derive(loop->cfg, find_dependences, (void *)loop)) return NULL;
    const loop_facts *facts = body_of(loop->cfg)->loop_facts[loop->index];
    *count = facts->dependence_count;
    return facts->dependences;
}
