#include "flow/walk.h"

#include "base/sorted.h"

enum { MAX_ROUNDS = 4 };

walk walk_begin(const bina_function *function, uint32_t *map, arena *memory) {
    program *owner = program_of(function->binary);
    walk self = {function, owner, memory, {&owner->image}, map};
    PUSH(memory, self.nodes, {});
    PUSH(memory, self.links, {});
    self.sites = handlers_of(function, memory);
    return self;
}

void walk_decode(const walk *self, uint32_t at, bina_op *op) {
    bina_decode_at(self->function->binary, self->nodes.at[at].address, op);
}

uint32_t walk_before(const walk *self, uint32_t at) {
    const node *here = &self->nodes.at[at];
    uint32_t first = here->previous;
    for (uint32_t each = first ? 0 : here->first_link; each; each = self->links.at[each].next)
        first = self->links.at[each].from;
    return first < at ? first : 0;
}

static bool is_node(uint32_t entry) { return entry && entry < MAP_INSIDE; }

static void claim(walk *self, uint64_t address, uint64_t size, uint32_t mark) {
    uint32_t offset = offset_in(self->function, address);
    if (offset == BINA_NONE || offset_in(self->function, address + size - 1) != offset + size - 1) return;
    for (uint32_t *entry = self->map + offset; entry < self->map + offset + size; entry++) {
        self->overlaps |= mark == MAP_INSIDE && is_node(*entry);
        if (!*entry) *entry = mark;
    }
}

void walk_mark_data(walk *self, uint64_t address, uint64_t size) { claim(self, address, size, MAP_DATA); }

/* Finds or makes the node at an address; 0 outside the function. */
static uint32_t node_at(walk *self, uint64_t address) {
    uint32_t offset = offset_in(self->function, address);
    if (offset == BINA_NONE) return 0;
    if (is_node(self->map[offset])) return self->map[offset];
    self->overlaps |= self->map[offset] == MAP_INSIDE;
    arch_step step = step_at(&self->code, address);
    uint32_t made = self->map[offset] = self->nodes.count;
    if (step.size > 1) claim(self, address + 1, step.size - 1, MAP_INSIDE);
    PUSH(self->memory, self->nodes, {address, step, .flags = self->new_flags});
    PUSH(self->memory, self->waiting, made);
    return made;
}

static void add_link(walk *self, uint32_t from, uint32_t to, bina_edge_kind kind) {
    node *target = &self->nodes.at[to];
    PUSH(self->memory, self->links, {from, to, target->first_link, kind});
    target->first_link = self->links.count - 1;
    target->flags |= NODE_LEADER | (kind == BINA_EDGE_THROW ? BINA_BLOCK_LANDING_PAD : 0);
}

void walk_link(walk *self, uint32_t from, uint64_t target, bina_edge_kind kind) {
    uint32_t to = node_at(self, target);
    if (to) add_link(self, from, to, kind);
    if (!to) self->nodes.at[from].flags |= BINA_BLOCK_EXIT;
}

static void fall_through(walk *self, uint32_t from, bool ends_block) {
    uint32_t known = self->nodes.count;
    uint32_t to = node_at(self, self->nodes.at[from].address + self->nodes.at[from].step.size);
    self->nodes.at[from].next = to;
    if (!to) {
        self->nodes.at[from].flags |= BINA_BLOCK_EXIT;
    } else if (to < known) {
        add_link(self, from, to, BINA_EDGE_NEXT);
    } else {
        self->nodes.at[to].previous = from;
        if (ends_block) self->nodes.at[to].flags |= NODE_LEADER;
    }
}

static uint32_t add_root(walk *self, uint64_t address, uint32_t flags) {
    uint32_t root = node_at(self, address);
    if (root) self->nodes.at[root].flags |= NODE_LEADER | NODE_ROOT | flags;
    return root;
}

/* glibc's error(status, ...) exits unless the status is 0, and its header tells the compiler so. */
static bool reports_fatal_error(walk *self, uint32_t call) {
    const slot *stub = image_stub(&self->program->image, self->nodes.at[call].step.target);
    int64_t status;
    return stub && stub->name && *stub->name == 'e' &&
           (!strcmp(stub->name, "error") || !strcmp(stub->name, "error_at_line")) &&
           constant_before(self, call, self->function->binary->isa->arguments[0], &status) && status;
}

static void expand_call(walk *self, uint32_t at) {
    node call = self->nodes.at[at];
    uint64_t after = call.address + call.step.size;
    const call_site *site = FLOOR(self->sites.at, self->sites.count, address, after - 1);
    bool throws = site && after - 1 - site->address < site->size;
    if (throws) walk_link(self, at, site->landing_pad, BINA_EDGE_THROW);
    if (call.step.flow == BINA_FLOW_CALL && call.step.target != self->function->address && call.step.target != after &&
        self->program->states)
        add_root(self, call.step.target, BINA_BLOCK_ENTRY);
    if (ends_part(&self->code, self->function, call.address, &call.step) ||
        !target_returns(self->program, &call.step) || reports_fatal_error(self, at)) {
        self->nodes.at[at].flags |= BINA_BLOCK_NO_RETURN;
    } else {
        fall_through(self, at, throws);
    }
}

/* An address in the function itself is a label if it is only computed, and data if it is accessed. */
static void note_reference(walk *self, uint32_t at) {
    bina_op op;
    walk_decode(self, at, &op);
    for (const bina_operand *each = op.operands; each < op.operands + op.visible_count; each++) {
        if (!(each->flags & BINA_PC_RELATIVE)) continue;
        if (each->kind == BINA_MEMORY) walk_mark_data(self, (uint64_t)each->value, each->size);
        if (each->kind == BINA_ADDRESS) PUSH(self->memory, self->taken, (uint64_t)each->value);
    }
}

static void expand(walk *self, uint32_t at) {
    node *here = &self->nodes.at[at];
    arch_step step = here->step;
    switch (step.flow) {
    case BINA_FLOW_NEXT:
        if (step.target && offset_in(self->function, step.target) != BINA_NONE) note_reference(self, at);
        fall_through(self, at, false);
        break;
    case BINA_FLOW_BRANCH:
        walk_link(self, at, step.target, BINA_EDGE_JUMP);
        fall_through(self, at, true);
        break;
    case BINA_FLOW_JUMP: walk_link(self, at, step.target, BINA_EDGE_JUMP); break;
    case BINA_FLOW_JUMP_INDIRECT:
        if (step.target && image_slot(&self->program->image, step.target)) {
            here->flags |= BINA_BLOCK_EXIT;
        } else {
            PUSH(self->memory, self->jumps, at);
        }
        break;
    case BINA_FLOW_RETURN: here->flags |= BINA_BLOCK_EXIT; break;
    case BINA_FLOW_TRAP: here->flags |= BINA_BLOCK_NO_RETURN; break;
    case BINA_FLOW_INVALID: here->flags |= BINA_BLOCK_INVALID; break;
    default: expand_call(self, at);
    }
}

/* A table is read only when all direct flow is known, since its base and its bound may be set far away. */
static void explore(walk *self) {
    for (;;) {
        while (self->waiting.count) expand(self, self->waiting.at[--self->waiting.count]);
        if (self->jumps_tried == self->jumps.count) return;
        resolve_tables(self, self->jumps.at[self->jumps_tried++]);
    }
}

uint32_t walk_from(walk *self, uint64_t address, uint32_t flags) {
    uint32_t root = add_root(self, address, flags);
    explore(self);
    return root;
}

/* The cases of a table may lead back to its jump with another table, or another bound. */
static void settle_tables(walk *self) {
    for (uint32_t round = 0, links = 0; round < MAX_ROUNDS && self->tables.count && links < self->links.count;
         round++) {
        links = self->links.count;
        self->jumps_tried = 0;
        explore(self);
    }
}

/* Whether the bytes at an address, which nothing has claimed, make a run of instructions with a proper end. */
static bool looks_like_code(walk *self, uint64_t address) {
    for (uint32_t offset; (offset = offset_in(self->function, address)) != BINA_NONE;) {
        if (self->map[offset]) return is_node(self->map[offset]);
        arch_step step = step_at(&self->code, address);
        if (step.flow == BINA_FLOW_INVALID || step.odd) return false;
        for (uint32_t i = 1; i < step.size; i++)
            if (offset_in(self->function, address + i) != offset + i || self->map[offset + i]) return false;
        if (is_direct(step.flow)) {
            uint32_t target = offset_in(self->function, step.target);
            const bina_section *section = bina_section_at(self->function->binary, step.target);
            bool in_code = (section && section->executable) || image_stub(&self->program->image, step.target);
            if (!in_code || (target != BINA_NONE && self->map[target] >= MAP_INSIDE)) return false;
        }
        if (step.flow != BINA_FLOW_NEXT && step.flow != BINA_FLOW_BRANCH) return true;
        address += step.size;
    }
    return false;
}

static void sweep_part(walk *self, const bina_range *part) {
    const uint32_t *map = self->map + offset_in(self->function, part->address);
    for (uint64_t at = 0; at < part->size; at++) {
        if (map[at]) continue;
        uint64_t start = at;
        at = skip_padding(&self->code, part->address + at, part->address + part->size) - part->address;
        while (start < at && !map[start]) start++;
        at = start;
        if (at == part->size || map[at]) continue;
        if (looks_like_code(self, part->address + at)) walk_from(self, part->address + at, 0);
        while (at < part->size && !map[at]) at++; /* data runs up to the next code */
    }
}

static void mark_if_code(walk *self, uint64_t address, uint32_t flags) {
    uint32_t entry = self->map[offset_in(self->function, address)];
    if (is_node(entry)) self->nodes.at[entry].flags |= NODE_LEADER | flags;
}

void walk_function(walk *self) {
    const bina_function *function = self->function;
    walk_from(self, function->address, BINA_BLOCK_ENTRY);
    address_vec entries = side_entries_of(function, self->memory);
    for (uint32_t i = 0; i < entries.count; i++)
        if (looks_like_code(self, entries.at[i])) walk_from(self, entries.at[i], BINA_BLOCK_ENTRY);
    settle_tables(self);
    for (uint32_t links = 0; self->jumps.count && links < self->links.count;) {
        links = self->links.count;
        link_computed_gotos(self);
        explore(self);
    }
    self->new_flags = BINA_BLOCK_UNREACHED;
    for (uint32_t i = 0; i < self->sites.count; i++) {
        uint64_t pad = self->sites.at[i].landing_pad;
        if (!self->map[offset_in(function, pad)]) walk_from(self, pad, 0);
        mark_if_code(self, pad, BINA_BLOCK_LANDING_PAD);
    }
    for (uint32_t i = 0; i < function->part_count; i++) sweep_part(self, &function->parts[i]);
    for (uint32_t i = 0; i < self->taken.count; i++)
        if (self->taken.at[i] != function->address) mark_if_code(self, self->taken.at[i], BINA_BLOCK_LABEL);
    judge_other_jumps(self);
}
