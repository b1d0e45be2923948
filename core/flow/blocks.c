/* From single instructions to blocks, edges and calls. */
#include "flow/structure.h"

enum { BLOCK_FLAGS = NODE_LEADER - 1 };

typedef struct builder {
    walk *walk;
    body *body;
    bina_insn *insns;
    bina_block *blocks;
    index_vec last_nodes, roots;
    VEC(bina_call) calls;
} builder;

static void name_callee(const program *owner, const slot *through, uint64_t address, bina_call *call) {
    const bina_binary *binary = &owner->image.binary;
    if (through) address = through->value;
    call->ifunc = through && through->ifunc;
    call->callee = address || !through ? bina_function_at(binary, address) : nullptr;
    call->name = through && through->name ? through->name : call->callee ? call->callee->name : nullptr;
}

static void add_call(builder *self, const node *from, arch_step step, bool tail) {
    program *owner = self->walk->program;
    bina_call call = {.target = step.target, .insn = from->insn, .kind = BINA_CALL_INDIRECT, .tail = tail};
    call.returns = tail ? target_returns(owner, &step) : !(from->flags & BINA_BLOCK_NO_RETURN);
    if (is_direct(step.flow)) {
        const slot *stub = image_stub(&owner->image, step.target);
        call.kind = stub ? BINA_CALL_STUB : BINA_CALL_DIRECT;
        name_callee(owner, stub, step.target, &call);
    } else if (step.target && image_slot(&owner->image, step.target)) {
        call.kind = BINA_CALL_SLOT;
        name_callee(owner, image_slot(&owner->image, step.target), 0, &call);
    }
    PUSH(self->walk->memory, self->calls, call);
}

static void add_calls(builder *self, const node *from) {
    uint8_t flow = from->step.flow;
    if (is_call(flow)) add_call(self, from, from->step, false);
    if (!(from->flags & BINA_BLOCK_EXIT) || flow == BINA_FLOW_RETURN) return;
    bool jumps = flow == BINA_FLOW_BRANCH || flow == BINA_FLOW_JUMP;
    if (flow == BINA_FLOW_JUMP_INDIRECT || (jumps && offset_in(self->walk->function, from->step.target) == BINA_NONE))
        add_call(self, from, from->step, true);
    if (goes_on(flow) && !from->next)
        add_call(self, from, (arch_step){from->address + from->step.size, .flow = BINA_FLOW_JUMP}, true);
}

static void add_block(builder *self, uint32_t at) {
    bina_cfg *cfg = &self->body->cfg;
    node *nodes = self->walk->nodes.at;
    bina_block block = {.address = nodes[at].address, .first_insn = cfg->insn_count};
    if (nodes[at].flags & NODE_ROOT) PUSH(self->walk->memory, self->roots, cfg->block_count);
    for (;; at = nodes[at].next) {
        node *here = &nodes[at];
        here->insn = cfg->insn_count++;
        self->insns[here->insn] =
            (bina_insn){here->address, cfg->block_count, here->step.mnemonic, here->step.size, here->step.flow};
        block.size += here->step.size;
        block.flags |= here->flags & BLOCK_FLAGS;
        if (here->step.flow != BINA_FLOW_NEXT || !here->next) add_calls(self, here);
        if (!here->next || nodes[here->next].flags & NODE_LEADER) break;
    }
    block.insn_count = cfg->insn_count - block.first_insn;
    PUSH(self->walk->memory, self->last_nodes, at);
    self->blocks[cfg->block_count++] = block;
}

static void mark_overlaps(builder *self) {
    bina_block *furthest = self->blocks;
    for (bina_block *each = self->blocks + 1; each < self->blocks + self->body->cfg.block_count; each++) {
        if (each->address - furthest->address < furthest->size) {
            each->flags |= BINA_BLOCK_OVERLAPS;
            furthest->flags |= BINA_BLOCK_OVERLAPS;
        }
        if (each->address + each->size - furthest->address > furthest->size) furthest = each;
    }
}

static uint32_t block_of(const builder *self, uint32_t at) { return self->insns[self->walk->nodes.at[at].insn].block; }

/* Gives each block a range of `out_count` edges, and puts its edges there in the order in which they were found. */
static bina_edge *place_edges(builder *self) {
    const walk *from = self->walk;
    uint32_t count = 0, block_count = self->body->cfg.block_count;
    for (const link *each = from->links.at + 1; each < from->links.at + from->links.count; each++)
        self->blocks[block_of(self, each->from)].out_count += each->kind != BINA_EDGE_NEXT;
    for (bina_block *each = self->blocks; each < self->blocks + block_count; each++) {
        each->first_out = count;
        count += each->out_count + 1;
        each->out_count = 0;
    }
    bina_edge *edges = NEW(from->memory, bina_edge, count);
    for (uint32_t i = 0; i < block_count; i++) {
        uint32_t next = from->nodes.at[self->last_nodes.at[i]].next;
        if (next) edges[self->blocks[i].first_out + self->blocks[i].out_count++] = (bina_edge){i, block_of(self, next)};
    }
    for (const link *each = from->links.at + 1; each < from->links.at + from->links.count; each++) {
        uint32_t source = block_of(self, each->from);
        bina_block *block = &self->blocks[source];
        if (each->kind != BINA_EDGE_NEXT)
            edges[block->first_out + block->out_count++] = (bina_edge){source, block_of(self, each->to), each->kind};
    }
    return edges;
}

/* Many entries of a table may lead to one block; they make one edge. */
static void add_edges(builder *self) {
    bina_cfg *cfg = &self->body->cfg;
    bina_edge *edges = place_edges(self);
    uint32_t *reached_from = NEW(self->walk->memory, uint32_t, cfg->block_count);
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        bina_block *block = &self->blocks[i];
        const bina_edge *first = edges + block->first_out;
        block->first_out = cfg->edge_count;
        for (const bina_edge *each = first; each < first + block->out_count; each++) {
            if ((each->kind == BINA_EDGE_TABLE || each->kind == BINA_EDGE_COMPUTED) && reached_from[each->to] == i + 1)
                continue;
            reached_from[each->to] = i + 1;
            self->blocks[each->to].in_count++;
            edges[cfg->edge_count++] = *each;
        }
        block->out_count = cfg->edge_count - block->first_out;
    }
    cfg->edges = COPY(&self->body->memory, edges, cfg->edge_count);
}

static void add_incoming(builder *self) {
    bina_cfg *cfg = &self->body->cfg;
    uint32_t *incoming = NEW(&self->body->memory, uint32_t, cfg->edge_count), count = 0;
    for (bina_block *each = self->blocks; each < self->blocks + cfg->block_count; each++) {
        cfg->flags |= each->flags;
        each->first_in = count;
        count += each->in_count;
        each->in_count = 0;
    }
    for (uint32_t i = 0; i < cfg->edge_count; i++) {
        bina_block *to = &self->blocks[cfg->edges[i].to];
        incoming[to->first_in + to->in_count++] = i;
    }
    cfg->incoming = incoming;
}

static void add_tables(builder *self) {
    const walk *from = self->walk;
    bina_table *tables = COPY(&self->body->memory, from->tables.at, from->tables.count);
    for (bina_table *each = tables; each < tables + from->tables.count; each++) {
        each->targets = COPY(&self->body->memory, each->targets, each->count);
        each->jump = from->nodes.at[each->jump].insn;
        each->load = each->load ? from->nodes.at[each->load].insn : BINA_NONE;
    }
    self->body->cfg.tables = tables;
    self->body->cfg.table_count = from->tables.count;
}

index_vec make_blocks(walk *from, body *into) {
    enum { SLACK = 160, BYTES_PER_BLOCK = sizeof(bina_block) + 16, BYTES_PER_EDGE = sizeof(bina_edge) + 4 };
    size_t leaders = 0, calls = 0, size = total_size(from->function);
    for (const node *each = from->nodes.at; each < from->nodes.at + from->nodes.count; each++) {
        leaders += (each->flags & NODE_LEADER) != 0;
        calls += is_call(each->step.flow) || (each->flags & BINA_BLOCK_EXIT && each->step.flow != BINA_FLOW_RETURN);
    }
    /* Most functions are small, and an arena's usual first chunk would be mostly waste. */
    arena_reserve(&into->memory, from->nodes.count * sizeof(bina_insn) + leaders * BYTES_PER_BLOCK +
                                     (leaders + from->links.count) * BYTES_PER_EDGE + calls * sizeof(bina_call) +
                                     SLACK);
    builder self = {from, into, NEW(&into->memory, bina_insn, from->nodes.count - 1),
                    NEW(&into->memory, bina_block, leaders)};
    for (const uint32_t *entry = from->map; entry < from->map + size; entry++)
        if (*entry && *entry < MAP_INSIDE && from->nodes.at[*entry].flags & NODE_LEADER) add_block(&self, *entry);
    if (from->overlaps) mark_overlaps(&self);
    add_edges(&self);
    add_incoming(&self);
    add_tables(&self);
    into->cfg.insns = self.insns;
    into->cfg.blocks = self.blocks;
    into->cfg.calls = COPY(&into->memory, self.calls.at, self.calls.count);
    into->cfg.call_count = self.calls.count;
    return self.roots;
}
