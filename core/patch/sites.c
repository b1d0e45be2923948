/* The standard trace. A block is cut into sites, and each site writes one event: its word, then each address just
 * before the access. The event counts once the cursor in memory has moved past it, which is before the last access.
 *
 * A register that the function hardly uses holds the cursor from block to block, with the program's value spilled.
 * It is given back around calls, other probes and the instructions that need it. */
#include "patch/mover.h"

enum {
    BUDGET = CHUNK_SLACK / 2, /* bytes between two looks at the limit */
    LINE = 64,
    MOST_INSTRUCTIONS = 2048, /* of a site, so that its size has 16 bits */
};

static const bina_isa *isa_of(const mover *m) { return m->job->file->binary.isa; }

static bina_regs touched(const bina_op *op) { return op->reads | op->writes; }

static const bina_op *op_at(const mover *m, uint32_t insn) {
    return &m->ops[insn - m->cfg->blocks[m->cfg->insns[insn].block].first_insn];
}

static bina_reg least_used_register(const mover *m) {
    uint64_t uses[BINA_REG_COUNT] = {};
    for (const bina_insn *insn = m->cfg->insns; insn < m->cfg->insns + m->cfg->insn_count; insn++) {
        bina_op op;
        bina_decode_at(&m->job->file->binary, insn->address, &op);
        uint32_t loop = m->cfg->blocks[insn->block].loop, depth = loop == BINA_NONE ? 0 : m->cfg->loops[loop].depth;
        for (bina_regs set = touched(&op) & m->target->cursor_choices; set; set &= set - 1)
            uses[__builtin_ctzll(set)] += 1ull << 3 * (depth < 10 ? depth : 10);
    }
    bina_reg best = BINA_NO_REG;
    for (unsigned reg = 0; reg < BINA_REG_COUNT; reg++)
        if (m->target->cursor_choices & BINA_REG(reg) && (best == BINA_NO_REG || uses[reg] <= uses[best]))
            best = (bina_reg)reg;
    return best;
}

void start_tracing(mover *m) {
    const bina_plan *plan = m->job->plan;
    const bina_cfg *cfg = m->cfg;
    m->traced = plan->wants.traced && m->version == (plan->wants.bursts ? 1 : 0);
    m->holding = false;
    m->e->cursor = m->temporary = BINA_NO_REG;
    if (!m->traced) return;
    m->e->cursor = least_used_register(m);
    m->unchecked_at = NEW(&m->memory, uint32_t, cfg->block_count);
    uint32_t longest = 0;
    for (uint32_t block = 0; block < cfg->block_count; block++) {
        if (cfg->blocks[block].insn_count > longest) longest = cfg->blocks[block].insn_count;
        if (block_has_arrivals(&m->shape, block) || m->switched[block]) m->unchecked_at[block] = BUDGET;
    }
    for (const bina_edge *edge = cfg->edges; edge < cfg->edges + cfg->edge_count; edge++)
        if (edge->to <= edge->from) m->unchecked_at[edge->to] = BUDGET;
    m->ops = NEW(&m->memory, bina_op, longest);
}

void hold_cursor(mover *m) {
    if (!m->traced || m->holding) return;
    m->target->spill(m->e, m->e->cursor);
    m->target->load_cursor(m->e);
    m->holding = true;
}

void release_cursor(mover *m) {
    if (m->holding) m->target->unspill(m->e, m->e->cursor);
    m->holding = false;
}

static void return_temporary(mover *m) {
    if (m->temporary != BINA_NO_REG) m->target->unspill(m->e, m->temporary);
    m->temporary = BINA_NO_REG;
}

/* A dead register, or else the one that the site leaves alone for longest. */
static bina_reg take_temporary(mover *m, uint32_t insn) {
    if (m->temporary != BINA_NO_REG) return m->temporary;
    const bina_regs others = ~BINA_REG(m->e->cursor) & ~BINA_REG(isa_of(m)->stack_pointer);
    bina_regs dead = isa_of(m)->general & others & ~m->live[insn] & ~op_at(m, insn)->reads;
    if (dead) return (bina_reg)__builtin_ctzll(dead);
    bina_regs choices = m->target->temporary_choices & others & ~touched(op_at(m, insn));
    if (!choices) choices = isa_of(m)->general & others & ~touched(op_at(m, insn));
    for (uint32_t i = insn + 1; i < m->site.end && choices & ~touched(op_at(m, i)); i++)
        choices &= ~touched(op_at(m, i));
    m->temporary = (bina_reg)__builtin_ctzll(choices);
    m->target->spill(m->e, m->temporary);
    return m->temporary;
}

static void put_value(mover *m, uint32_t insn, probe_value value) {
    bool plain =
        value.index == NO_REGISTER && value.base < LOAD_BIAS && !value.constant && !value.per_thread && !value.narrow;
    bina_reg from = value.base;
    bool needs_cursor = value.base == m->e->cursor || value.index == m->e->cursor;
    if (!plain || needs_cursor) {
        from = take_temporary(m, insn);
        if (needs_cursor) release_cursor(m);
        m->target->load_value(m->e, &value, from);
    }
    hold_cursor(m);
    m->target->store_word(m->e, m->site.word++, from);
}

static void commit(mover *m) {
    hold_cursor(m);
    m->target->commit(m->e, m->site.words);
    return_temporary(m);
    m->site.words = 0;
}

static bool is_skipped(const mover *m, const bina_op *op, const bina_operand *operand) {
    return m->job->plan->wants.skips_stack && operand->kind == BINA_MEMORY &&
           operand->base == isa_of(m)->stack_pointer && operand->index == BINA_NO_REG &&
           op->class_ != BINA_CLASS_CALL && !(op->flags & BINA_OP_MASKED);
}

static const bina_operand *next_access(const mover *m, const bina_op *op, const bina_operand *after) {
    if (!m->job->plan->wants.addresses) return nullptr;
    for (const bina_operand *operand = after ? after + 1 : op->operands; operand < op->operands + op->operand_count;
         operand++)
        if (operand->kind == BINA_MEMORY && operand->flags & (BINA_READ | BINA_WRITE) && operand->segment != 'g' &&
            !is_skipped(m, op, operand))
            return operand;
    return nullptr;
}

#define EACH_ACCESS(operand, m, op)                                                                                    \
    for (const bina_operand *operand = nullptr; (operand = next_access(m, op, operand));)

static bina_site_kind kind_of(const mover *m, const bina_op *op, bina_lane_layout *lanes) {
    const bina_operand *operand = next_access(m, op, nullptr);
    if (!operand) return BINA_SITE_CODE;
    if (op->flags & BINA_OP_REPEATED && op->class_ == BINA_CLASS_STRING) return BINA_SITE_STRING;
    return m->target->lanes(op, operand, lanes) ? BINA_SITE_VECTOR : BINA_SITE_CODE;
}

static bool is_stamped(const mover *m, const bina_op *op) {
    return m->job->plan->wants.times && op->flags & (BINA_OP_ATOMIC | BINA_OP_SYSCALL);
}

static bool calls(const bina_op *op) { return op->flow == BINA_FLOW_CALL || op->flow == BINA_FLOW_CALL_INDIRECT; }

static bool stands_alone(const mover *m, const bina_op *op) {
    return is_stamped(m, op) || kind_of(m, op, &(bina_lane_layout){}) != BINA_SITE_CODE;
}

static unsigned access_count(const mover *m, const bina_op *op) {
    unsigned count = 0;
    EACH_ACCESS(operand, m, op) count++;
    return count;
}

static uint32_t site_end(const mover *m, uint32_t first) {
    uint32_t last = last_insn(&m->cfg->blocks[m->cfg->insns[first].block]), insn = first;
    if (stands_alone(m, op_at(m, first))) return first + 1;
    for (unsigned accesses = access_count(m, op_at(m, first)); insn < last && insn - first < MOST_INSTRUCTIONS;
         insn++) {
        const bina_op *op = op_at(m, insn);
        if (calls(op) || op->flags & BINA_OP_SYSCALL || stands_alone(m, op + 1)) break;
        if (has_probes(m, AT_AFTER, insn, PROBE_TRIPS) || has_probes(m, AT_BEFORE, insn + 1, PROBE_TRIPS)) break;
        if ((accesses += access_count(m, op + 1)) > MAX_VALUES) break;
    }
    return insn + 1;
}

static void describe_accesses(mover *m, const bina_op *op, stored_site *site, uint64_t start, bina_lane_layout lanes) {
    for (const bina_operand *operand = op->operands; operand < op->operands + op->operand_count; operand++) {
        site->stack_loads += is_skipped(m, op, operand) && operand->flags & BINA_READ;
        site->stack_stores += is_skipped(m, op, operand) && operand->flags & BINA_WRITE;
    }
    EACH_ACCESS(operand, m, op) {
        bool stack = operand->base == isa_of(m)->stack_pointer;
        bool returns = stack && operand->flags & BINA_HIDDEN && op->flow != BINA_FLOW_NEXT;
        stored_access access = {(uint16_t)(op->address - start), lanes.count ? operand->element_size : operand->size,
                                .lanes = lanes};
        if (lanes.index_size) access.size = operand->size;
        access.flags = (operand->flags & BINA_READ ? BINA_ACCESS_LOAD : 0) |
                       (operand->flags & BINA_WRITE ? BINA_ACCESS_STORE : 0) |
                       (op->flags & BINA_OP_ATOMIC ? BINA_ACCESS_ATOMIC : 0) | (stack ? BINA_ACCESS_STACK : 0) |
                       (returns ? BINA_ACCESS_RETURN : 0);
        BUFFER_ADD(&m->job->tables[TABLE_ACCESSES], access);
        site->access_count++;
    }
}

/* Enters the site into the manifest, and works out the length of its event. BINA_NONE if it has none. */
static uint32_t describe_site(mover *m, uint32_t first) {
    const bina_op *op = op_at(m, first), *last = op_at(m, m->site.end - 1);
    const buffer *accesses = &m->job->tables[TABLE_ACCESSES];
    bina_lane_layout lanes = {};
    m->site.kind = kind_of(m, op, &lanes);
    stored_site site = {.detail = (uint32_t)(accesses->size / sizeof(stored_access)),
                        .size = (uint16_t)(last->address + last->size - op->address),
                        .insn_count = (uint16_t)(m->site.end - first),
                        .kind = m->site.kind};
    site.flags = (op == m->ops ? BINA_SITE_STARTS_BLOCK : 0) | (calls(last) ? BINA_SITE_CALLS : 0) |
                 (last->flow == BINA_FLOW_RETURN ? BINA_SITE_RETURNS : 0) |
                 (last->flow == BINA_FLOW_BRANCH ? BINA_SITE_BRANCHES : 0);
    for (const bina_op *each = op; each <= last; each++) describe_accesses(m, each, &site, op->address, lanes);
    m->site.words = 1 + site.access_count * (m->site.kind == BINA_SITE_STRING ? 2 : 1);
    if (m->site.kind == BINA_SITE_VECTOR) m->site.words += 1 + index_words(lanes);
    bool is_empty = !site.access_count && !site.stack_loads && !site.stack_stores;
    if (is_empty && m->job->plan->wants.skips_empty) return BINA_NONE;
    return add_site(m->job, site, m->cfg, first);
}

static void make_room(mover *m, label burst_over) {
    hold_cursor(m);
    m->target->make_room(m->e, burst_over);
    m->unchecked = 0;
}

static void begin_site(mover *m, uint32_t first) {
    m->site.end = site_end(m, first);
    uint32_t id = describe_site(m, first);
    m->site.word = 1;
    if (id == BINA_NONE) m->site.words = 0;
    if (id == BINA_NONE) return;
    if (m->unchecked + m->site.words * 8 > BUDGET) make_room(m, BINA_NONE);
    hold_cursor(m);
    /* The consumer's core has the lines, so each is asked for early. */
    for (uint32_t ahead = -m->unchecked % LINE; ahead < m->site.words * 8; ahead += LINE)
        m->target->write_ahead(m->e, ahead);
    m->unchecked += m->site.words * 8;
    m->target->begin_event(m->e, id, m->site.words - 1);
}

static void emit_stamp(mover *m, uint32_t insn, uint8_t flags) {
    const bina_op *op = op_at(m, insn);
    probe_value values[] = {{VALUE_TIME}, {VALUE_CONSTANT}};
    if (op->flags & BINA_OP_SYSCALL) values[1] = (probe_value){VALUE_REGISTER, m->target->syscall_number};
    for (const bina_operand *operand = op->operands; operand < op->operands + op->operand_count; operand++) {
        bool changed = flags & BINA_SITE_AFTER && op->writes & (BINA_REG(operand->base) | BINA_REG(operand->index));
        if (operand->kind == BINA_MEMORY && !changed) values[1] = m->target->address(operand, VALUE_ADDRESS);
    }
    flags |= op->flags & BINA_OP_SYSCALL ? BINA_SITE_SYSCALL : BINA_SITE_ATOMIC;
    emit_record(m, (stored_site){.kind = BINA_SITE_TIME, .flags = flags}, insn, values, LENGTH(values));
}

void trace_block_start(mover *m, uint32_t index) {
    if (!m->traced) return;
    const bina_block *block = &m->cfg->blocks[index];
    for (uint32_t i = 0; i < block->insn_count; i++)
        bina_decode_at(&m->job->file->binary, m->cfg->insns[block->first_insn + i].address, &m->ops[i]);
    m->site.end = block->first_insn;
    m->unchecked = m->unchecked_at[index];
    if (m->unchecked >= BUDGET) make_room(m, m->job->plan->wants.bursts ? door_of(m, 0, index, DOOR_BARE) : BINA_NONE);
}

void trace_before(mover *m, uint32_t insn) {
    if (!m->traced) return;
    const bina_op *op = op_at(m, insn);
    if (is_stamped(m, op)) emit_stamp(m, insn, 0);
    if (insn == m->site.end) begin_site(m, insn);
    if (touched(op) & BINA_REG(m->temporary)) return_temporary(m);
    EACH_ACCESS(operand, m, op) {
        put_value(m, insn, m->target->address(operand, VALUE_ADDRESS));
        if (m->site.kind != BINA_SITE_VECTOR) continue;
        m->target->store_lanes(m->e, m->site.word, op, operand, take_temporary(m, insn));
        m->site.word = m->site.words;
    }
    if (m->site.word == m->site.words) commit(m);
    if (m->site.kind == BINA_SITE_STRING) return_temporary(m);
    if (touched(op) & BINA_REG(m->e->cursor) || calls(op) || op->flags & BINA_OP_SYSCALL) release_cursor(m);
}

/* Where the pointers of a rep stand afterwards tells how far it went, and which way. */
static void finish_string(mover *m, uint32_t insn) {
    const bina_op *op = op_at(m, insn);
    const bina_regs live = m->live[insn];
    m->live[insn] = m->e->live;
    EACH_ACCESS(operand, m, op) put_value(m, insn, m->target->address(operand, VALUE_ADDRESS));
    m->live[insn] = live;
    commit(m);
}

void trace_after(mover *m, uint32_t insn) {
    if (!m->traced) return;
    const bina_op *op = op_at(m, insn);
    if (m->site.kind == BINA_SITE_STRING) finish_string(m, insn);
    if (is_stamped(m, op)) emit_stamp(m, insn, BINA_SITE_AFTER);
    if (calls(op)) m->unchecked = BUDGET;
}

void trace_block_end(mover *m, uint32_t index) {
    if (!m->traced) return;
    const bina_block *block = &m->cfg->blocks[index];
    for (uint32_t edge = block->first_out; edge < block->first_out + block->out_count; edge++) {
        uint32_t *unchecked = &m->unchecked_at[m->cfg->edges[edge].to];
        if (m->unchecked > *unchecked) *unchecked = m->unchecked;
    }
}
