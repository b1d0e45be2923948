/* The true dependences of a loop: through registers by reaching definitions, and through memory by streams. */
#include "base/sorted.h"
#include "flow/values.h"

/* Limits that keep the graph linear in the loop's size. What lies further back has long left the pipeline. */
enum { MAX_WRITERS = 8, MAX_DISTANCE = 64, MAX_STORES = 256, PASSES = 3 };

/* The last instruction of a block that writes a register. */
typedef struct writer {
    uint32_t place, distance;
} writer;

typedef struct writers {
    writer at[MAX_WRITERS]; /* nearest first */
    uint32_t count;
} writers;

typedef struct sortable {
    uint64_t to;
    bina_dependence dependence;
} sortable;

/* A read that nothing earlier in its own block serves. */
typedef struct use {
    uint32_t place, insn;
} use;

typedef struct finder {
    const bina_loop *loop;
    const loop_facts *facts;
    const bina_binary *binary;
    arena *scratch;
    uint32_t (*last)[BINA_REG_COUNT]; /* each block's last writer of each register, or BINA_NONE */
    VEC(use) uses[BINA_REG_COUNT];
    writers *reaching; /* each block's start, for one register at a time */
    VEC(sortable) found;
} finder;

static void add(finder *self, uint32_t from, uint32_t to, uint32_t distance, bina_reg reg) {
    PUSH(self->scratch, self->found, {to, {from, to, distance, reg}});
}

static void scan_block(finder *self, uint32_t place) {
    const bina_block *block = &self->loop->cfg->blocks[self->facts->blocks[place]];
    uint32_t *last = memset(self->last[place], 0xff, sizeof *self->last);
    for (uint32_t insn = block->first_insn; insn < block->first_insn + block->insn_count; insn++) {
        bina_op op;
        bina_decode_at(self->binary, self->loop->cfg->insns[insn].address, &op);
        for (bina_regs left = op.reads & self->facts->flow.writes; left; left &= left - 1) {
            bina_reg reg = (bina_reg)__builtin_ctzll(left);
            if (last[reg] != BINA_NONE) add(self, last[reg], insn, 0, reg);
            if (last[reg] == BINA_NONE) PUSH(self->scratch, self->uses[reg], {place, insn});
        }
        bina_regs written = op.class_ == BINA_CLASS_NOP ? 0 : changed_by(self->binary->isa, &op);
        for (; written; written &= written - 1) last[__builtin_ctzll(written)] = insn;
    }
}

static bool is_nearer(writer a, writer b) {
    return a.distance != b.distance ? a.distance < b.distance : a.place > b.place;
}

static void insert(writers *set, writer made) {
    uint32_t at = 0;
    while (at < set->count && is_nearer(set->at[at], made)) at++;
    if (made.distance > 1 || at == MAX_WRITERS || (at < set->count && !is_nearer(made, set->at[at]))) return;
    set->count += set->count < MAX_WRITERS;
    memmove(set->at + at + 1, set->at + at, (set->count - at - 1) * sizeof made);
    set->at[at] = made;
}

static void gather_writers(finder *self, uint32_t place, bina_reg reg) {
    const bina_cfg *cfg = self->loop->cfg;
    const bina_block *block = &cfg->blocks[self->facts->blocks[place]];
    for (uint32_t i = 0; i < block->in_count; i++) {
        uint32_t from = place_in(self->loop, self->facts, cfg->edges[cfg->incoming[block->first_in + i]].from);
        if (from == BINA_NONE) continue;
        writers leaving = self->last[from][reg] != BINA_NONE ? (writers){{{from, 0}}, 1} : self->reaching[from];
        for (const writer *each = leaving.at; each < leaving.at + leaving.count; each++)
            insert(&self->reaching[place], (writer){each->place, each->distance + !place});
    }
}

static void add_between_blocks(finder *self, bina_reg reg) {
    uint32_t blocks = self->loop->block_count;
    memset(self->reaching, 0, blocks * sizeof *self->reaching);
    for (int pass = 0; pass < PASSES; pass++)
        for (uint32_t place = 0; place < blocks; place++) gather_writers(self, place, reg);
    for (const use *each = self->uses[reg].at; each < self->uses[reg].at + self->uses[reg].count; each++) {
        const writers *set = &self->reaching[each->place];
        for (uint32_t i = 0; i < set->count; i++)
            add(self, self->last[set->at[i].place][reg], each->insn, set->at[i].distance, reg);
    }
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
                   arena_alloc(scratch, loop->block_count, sizeof *self.last),
                   .reaching = NEW(scratch, writers, loop->block_count)};
    for (uint32_t place = 0; place < loop->block_count; place++) scan_block(&self, place);
    for (int reg = 0; reg < BINA_REG_COUNT; reg++)
        if (self.uses[reg].count) add_between_blocks(&self, (bina_reg)reg);
    add_through_memory(&self);
    SORT_BY(self.found.at, self.found.count, to);
    bina_dependence *list = NEW(&body_of(cfg)->memory, bina_dependence, self.found.count);
    for (uint32_t i = 0; i < self.found.count; i++) list[i] = self.found.at[i].dependence;
    facts->dependence_count = self.found.count;
    facts->dependences = list;
}

const bina_dependence *bina_dependences(const bina_loop *loop, uint32_t *count) {
    *count = 0;
    if (!derive(loop->cfg, find_dependences, (void *)loop)) return nullptr;
    const loop_facts *facts = body_of(loop->cfg)->loop_facts[loop->index];
    *count = facts->dependence_count;
    return facts->dependences;
}
