/* Copies a function, block after block and version after version, with its probes woven in. */
#include "base/sorted.h"
#include "patch/mover.h"

#include <bina/flow.h>

enum { CODE_ALIGNMENT = 16, CACHE_LINE = 64 };

static const bina_binary *binary_of(const mover *m) { return m->cfg->function->binary; }

static bina_regs live_at_block(const mover *m, uint32_t block) {
    return live_before(m, m->cfg->blocks[block].first_insn);
}

static uint32_t edge_of_kind(const bina_cfg *cfg, const bina_block *block, bina_edge_kind kind) {
    for (uint32_t edge = block->first_out; edge < block->first_out + block->out_count; edge++)
        if (cfg->edges[edge].kind == kind) return edge;
    return BINA_NONE;
}

/* The probes of an edge that leaves its block in one of several ways need code of their own. */
static bool edge_has_stub(const mover *m, uint32_t index) {
    const bina_edge *edge = &m->cfg->edges[index];
    uint8_t flow = m->cfg->insns[last_insn(&m->cfg->blocks[edge->from])].flow;
    return m->direct[index] && edge->kind != BINA_EDGE_NEXT && flow != BINA_FLOW_JUMP &&
           has_probes(m, AT_EDGE, index, PROBE_COUNT);
}

label edge_label(const mover *m, uint32_t index) {
    const bina_edge *edge = &m->cfg->edges[index];
    if (edge_has_stub(m, index)) return m->edge_stubs + m->version * m->cfg->edge_count + index;
    return door_of(m, m->version, edge->to, edge->kind == BINA_EDGE_TABLE && m->traced ? DOOR_BARE : DOOR_INNER);
}

static void emit_edge_probes(mover *m, uint32_t index) {
    uint32_t to = m->cfg->edges[index].to;
    emit_origin(m->e, m->cfg->blocks[to].address, 0);
    m->e->live = live_at_block(m, to);
    emit_probes(m, AT_EDGE, index, m->cfg->blocks[to].first_insn, to);
    hold_cursor(m);
}

static void emit_edge_stub(mover *m, uint32_t index) {
    emit_label(m->e, edge_label(m, index));
    m->holding = m->traced && m->cfg->edges[index].kind != BINA_EDGE_TABLE;
    emit_edge_probes(m, index);
}

static void emit_doors(mover *m, uint32_t index) {
    const bina_block *block = &m->cfg->blocks[index];
    emitter *e = m->e;
    m->holding = false;
    e->live = live_at_block(m, index);
    if (block_has_arrivals(&m->shape, index)) {
        const fde *entry = frames_find(&m->job->frames, block->address);
        emit_label(e, door_of(m, m->version, index, DOOR_GUARD));
        e->red_zone_free = entry && entry->address == block->address && !fde_starts_in_frame(m->job->file, entry);
        if (m->job->guards && m->version == 0 && block->flags & BINA_BLOCK_ENTRY)
            m->target->guard_entry(e, m->job->ready_distance, m->job->manifest.wraps_signals);
        e->red_zone_free = false;
        emit_label(e, door_of(m, m->version, index, DOOR_ARRIVAL));
        emit_probes(m, AT_ARRIVAL, index, block->first_insn, index);
    }
    emit_label(e, door_of(m, m->version, index, DOOR_BARE));
    hold_cursor(m);
}

static bool needs_doors(const mover *m, uint32_t index) {
    const bina_block *block = &m->cfg->blocks[index];
    if (block_has_arrivals(&m->shape, index)) return true;
    if (!m->traced) return false;
    for (uint32_t i = 0; i < block->in_count; i++)
        if (m->cfg->edges[m->cfg->incoming[block->first_in + i]].kind == BINA_EDGE_TABLE) return true;
    return m->switched[index];
}

static bool doors_are_empty(const mover *m, uint32_t index) {
    bool guarded = m->job->guards && m->cfg->blocks[index].flags & BINA_BLOCK_ENTRY;
    return !m->traced && !guarded && !has_probes(m, AT_ARRIVAL, index, PROBE_COUNT);
}

static bool is_inner_loop_start(const mover *m, uint32_t index) {
    uint32_t loop = m->cfg->blocks[index].loop;
    return loop != BINA_NONE && !m->cfg->loops[loop].nested && m->cfg->loops[loop].blocks[0] == index;
}

/* Where the versions of a loop start in a cache line. A loop that spans no more lines than it must starts one, so that
 * a longer version still fits; any other stays as badly placed as it was. */
static unsigned place_in_line(const mover *m, const bina_loop *loop) {
    const bina_block *first = &m->cfg->blocks[loop->blocks[0]],
                     *last = &m->cfg->blocks[loop->blocks[loop->block_count - 1]];
    unsigned start = first->address % CACHE_LINE;
    return start + (last->address + last->size - first->address - 1) % CACHE_LINE < CACHE_LINE ? 0 : start;
}

/* Of all that leads to a block, one piece can fall into it; the others are set aside and jump there. */
static void emit_approaches(mover *m, uint32_t index, bool taken) {
    const bina_block *block = &m->cfg->blocks[index];
    const label inner = door_of(m, m->version, index, DOOR_INNER);
    bool doors = needs_doors(m, index), empty = !doors || doors_are_empty(m, index);
    bool aligned = block->address % CODE_ALIGNMENT == 0 && !m->traced;
    emit_origin(m->e, block->address, 0);
    if (!taken && (index == 0 || (aligned && block[-1].address + block[-1].size < block->address)))
        emit_alignment(m->e, CODE_ALIGNMENT, 0);
    for (uint32_t i = empty; i <= block->in_count; i++) {
        uint32_t edge = i ? m->cfg->incoming[block->first_in + i - 1] : BINA_NONE;
        if (i && (!edge_has_stub(m, edge) || !block_is_moved(&m->shape, m->cfg->edges[edge].from))) continue;
        if (taken) begin_aside(m->e);
        if (i)
            emit_edge_stub(m, edge);
        else
            emit_doors(m, index);
        if (taken) {
            emit_branch(m->e, ALWAYS, inner);
            end_aside(m->e);
        }
        taken = true;
    }
    if (is_inner_loop_start(m, index) && m->version_count > 2) /* they will be compared, so they must lie alike */
        emit_alignment(m->e, CACHE_LINE, place_in_line(m, &m->cfg->loops[block->loop]));
    else if (is_inner_loop_start(m, index) && block->address % 8 == 0 && !m->traced)
        emit_alignment(m->e, CODE_ALIGNMENT, 0);
    if (doors && empty)
        emit_doors(m, index);
    else if (!doors)
        emit_label(m->e, door_of(m, m->version, index, DOOR_BARE));
    emit_label(m->e, inner);
    m->holding = m->traced;
}

static void emit_leaving(mover *m, uint32_t block, uint32_t insn) {
    release_cursor(m);
    emit_probes(m, AT_LEAVING, block, insn, BINA_NONE);
}

static void emit_original(mover *m, uint32_t index) {
    const bina_insn *insn = &m->cfg->insns[index];
    size_t available;
    const uint8_t *bytes = bina_bytes(binary_of(m), insn->address, &available);
    arch_step step;
    m->job->file->arch->step(bytes, available, UINT64_MAX / 2, &step); /* from there no target is 0, which means none */
    bool ends_block = index == last_insn(&m->cfg->blocks[insn->block]);
    if (step.padding && insn->flow == BINA_FLOW_NEXT && insn->size > 1 && ends_block) return; /* aligned anew */
    bool syscall = m->job->has_runtime && m->target->is_syscall(bytes, insn->size);
    emit_origin(m->e, insn->address, syscall ? 0 : insn->size);
    if (emit_table_load(m, index)) return;
    if (!step.target && !syscall) {
        emit_bytes(m->e, bytes, insn->size);
        return;
    }
    bina_op op;
    bina_decode_at(binary_of(m), insn->address, &op);
    (syscall ? m->target->syscall : m->target->copy)(m->e, &op, bytes);
}

/* Whether the child of a fork can come back from this call with no hook having seen it. */
static bool may_fork_unseen(const mover *m, uint32_t insn) {
    if (!m->job->guards || (!binary_of(m)->interpreter && binary_of(m)->kind == BINA_EXECUTABLE)) return false;
    bina_op op;
    bina_decode_at(binary_of(m), m->cfg->insns[insn].address, &op);
    const bina_function *callee =
        op.flow == BINA_FLOW_CALL ? bina_function_at(binary_of(m), (uint64_t)op.operands[0].value) : nullptr;
    if (!callee || !m->job->facts[callee->index].moved) return true;
    const bina_cfg *cfg = graph_of(callee);
    for (const bina_call *call = cfg->calls; call < cfg->calls + cfg->call_count; call++)
        if (call->tail) return true;
    return false;
}

/* Any instruction after which the next one runs. */
static void emit_plain(mover *m, uint32_t index) {
    const bina_insn *insn = &m->cfg->insns[index];
    const bina_block *block = &m->cfg->blocks[insn->block];
    if (!emit_replacement(m, index)) emit_original(m, index);
    uint32_t next = index < last_insn(block) ? BINA_NONE : edge_of_kind(m->cfg, block, BINA_EDGE_NEXT);
    bool goes_on = index < last_insn(block) || next != BINA_NONE;
    m->e->live = !goes_on            ? ~(bina_regs)0
                 : next == BINA_NONE ? live_before(m, index + 1)
                                     : live_at_block(m, m->cfg->edges[next].to);
    emit_origin(m->e, goes_on ? insn->address + insn->size : insn->address, 0);
    if (is_call(insn) && may_fork_unseen(m, index)) m->target->guard_return(m->e);
    trace_after(m, index);
    emit_probes(m, AT_AFTER, index, index, BINA_NONE);
}

static void emit_jump(mover *m, uint32_t block, const bina_op *op) {
    uint32_t edge = edge_of_kind(m->cfg, &m->cfg->blocks[block], BINA_EDGE_JUMP);
    if (edge == BINA_NONE) {
        emit_leaving(m, block, last_insn(&m->cfg->blocks[block]));
        emit_origin(m->e, op->address, op->size);
        m->target->leave(m->e, (location){AREA_MOVED, (uint64_t)op->operands[0].value});
        return;
    }
    emit_edge_probes(m, edge);
    emit_origin(m->e, op->address, op->size);
    emit_branch(m->e, ALWAYS, edge_label(m, edge));
}

static void emit_conditional(mover *m, uint32_t block, const bina_op *op) {
    uint32_t edge = edge_of_kind(m->cfg, &m->cfg->blocks[block], BINA_EDGE_JUMP);
    label to = edge == BINA_NONE ? new_labels(m->e, 1) : edge_label(m, edge);
    hold_cursor(m);
    emit_origin(m->e, op->address, op->size);
    m->target->branch(m->e, op, bytes_at(binary_of(m), op->address), to);
    if (edge != BINA_NONE) return;
    begin_aside(m->e);
    emit_label(m->e, to);
    m->e->live |= op->writes & ~binary_of(m)->isa->flags;
    emit_leaving(m, block, last_insn(&m->cfg->blocks[block]));
    m->target->leave(m->e, (location){AREA_MOVED, (uint64_t)op->operands[0].value});
    end_aside(m->e);
    m->holding = m->traced;
}

/* Returns whether the code falls into the block that is emitted next. */
static bool emit_fall_through(mover *m, uint32_t index, uint32_t following) {
    const bina_block *block = &m->cfg->blocks[index];
    uint32_t edge = edge_of_kind(m->cfg, block, BINA_EDGE_NEXT);
    if (edge == BINA_NONE) { /* into the next function, or on after a call that was thought not to return */
        emit_origin(m->e, m->cfg->insns[last_insn(block)].address, 0);
        m->e->live = ~(bina_regs)0;
        emit_leaving(m, index, last_insn(block));
        m->target->leave(m->e, (location){AREA_MOVED, block->address + block->size});
        return false;
    }
    emit_edge_probes(m, edge);
    if (m->cfg->edges[edge].to == following) return true;
    emit_branch(m->e, ALWAYS, edge_label(m, edge));
    return false;
}

/* Returns whether control may go on after it. */
static bool emit_instruction(mover *m, uint32_t index) {
    const bina_insn *insn = &m->cfg->insns[index];
    emit_origin(m->e, insn->address, 0);
    m->e->live = live_before(m, index);
    m->e->red_zone_free = is_call(insn);
    emit_probes(m, AT_BEFORE, index, index, BINA_NONE);
    m->e->red_zone_free = false;
    trace_before(m, index);
    if (insn->flow == BINA_FLOW_NEXT || is_call(insn)) {
        emit_plain(m, index);
        return true;
    }
    if (insn->flow != BINA_FLOW_JUMP && insn->flow != BINA_FLOW_BRANCH) {
        emit_leaving(m, insn->block, index);
        emit_original(m, index);
        return insn->flow == BINA_FLOW_TRAP; /* a handler may step over it */
    }
    bina_op op;
    bina_decode_at(binary_of(m), insn->address, &op);
    (insn->flow == BINA_FLOW_JUMP ? emit_jump : emit_conditional)(m, insn->block, &op);
    return insn->flow == BINA_FLOW_BRANCH;
}

static uint32_t next_moved_block(const mover *m, uint32_t index) {
    while (index < m->cfg->block_count && !block_is_moved(&m->shape, index)) index++;
    return index;
}

static void emit_version(mover *m) {
    start_tracing(m);
    bool falls = false;
    for (uint32_t index = 0, following; index < m->cfg->block_count; index = following) {
        const bina_block *block = &m->cfg->blocks[index];
        following = next_moved_block(m, index + 1);
        emit_approaches(m, index, falls);
        m->e->live = live_at_block(m, index);
        trace_block_start(m, index);
        emit_probes(m, AT_BLOCK, index, block->first_insn, BINA_NONE);
        for (uint32_t insn = block->first_insn; insn <= last_insn(block); insn++) falls = emit_instruction(m, insn);
        trace_block_end(m, index);
        falls = falls && emit_fall_through(m, index, following);
    }
}

static bool takes_flags(const mover *m) {
    const function_facts *facts = m->job->facts;
    for (const bina_call *call = m->cfg->calls; call < m->cfg->calls + m->cfg->call_count; call++)
        if (call->callee && facts[call->callee->index].passes_flags) return true;
    return facts[m->cfg->function->index].passes_flags;
}

/* Compilers and assembly writers keep values in any register across calls, whatever the ABI says, and an indirect
 * jump may have targets that were not found. So a register is dead only where the function is seen to overwrite it. */
static void find_live_registers(mover *m) {
    bina_regs dead = takes_flags(m) ? 0 : binary_of(m)->isa->flags;
    const bina_convention cautious = {~dead, dead, ~dead, dead, ~dead, ~dead};
    m->live = NEW(&m->memory, bina_regs, m->cfg->insn_count);
    if (!bina_live_by(m->cfg, &cautious, m->live)) out_of_memory();
}

static void note_origins(rewrite *job, const emitter *e) {
    buffer *table = &job->tables[TABLE_ORIGINS];
    const mark *marks = (const mark *)e->marks.at;
    stored_origin *last = nullptr;
    for (const mark *m = marks; m < marks + e->marks.size / sizeof *m; m++) {
        uint32_t address = (uint32_t)(m->origin - job->manifest.low);
        if (last && address == last->address + last->size) {
            uint32_t lead = m->offset - last->offset - last->size;
            if (!last->size && m->size && lead <= UINT16_MAX) last->lead = (uint16_t)lead;
            if (!last->size && !m->size) continue;
            if (m->size && lead == last->lead && last->size + m->size <= UINT16_MAX) {
                last->size += m->size;
                continue;
            }
        }
        stored_origin entry = {m->offset, address, 0, m->size};
        size_t at = BUFFER_ADD(table, entry);
        last = (stored_origin *)(table->at + at);
    }
}

static void note_ways_in(mover *m, uint32_t start) {
    rewrite *job = m->job;
    VEC(arrival) pads = {};
    for (uint32_t index = 0; index < m->cfg->block_count; index++) {
        const bina_block *block = &m->cfg->blocks[index];
        if (!block_is_moved(&m->shape, index) || !block_has_arrivals(&m->shape, index)) continue;
        arrival here = {block->address, label_offset(m->e, door_of(m, 0, index, DOOR_ARRIVAL))};
        if (block->flags & BINA_BLOCK_LANDING_PAD) PUSH(&m->memory, pads, here);
        if (block->flags & BINA_BLOCK_ENTRY) BUFFER_ADD(&job->out.arrivals, here);
        if (!block_is_redirected(&m->shape, index)) continue;
        PUSH(&job->memory, job->ways_in,
             (way_in){block->address, label_offset(m->e, door_of(m, 0, index, DOOR_GUARD)), m->cfg->function->index,
                      block->flags & BINA_BLOCK_ENTRY});
    }
    SORT_BY(pads.at, pads.count, address);
    frames_add_function(&job->frames, m->e, start, pads.at, pads.count);
    uint32_t entry = label_offset(m->e, door_of(m, 0, 0, DOOR_GUARD));
    PUSH(&job->memory, job->symbols,
         (moved_symbol){m->cfg->function->index, entry, (uint32_t)job->out.areas[AREA_TEXT].size - entry});
}

static void move(void *data) {
    mover *m = data;
    const bina_cfg *cfg = m->cfg;
    index_probes(m);
    if (m->probes < m->probes_end || m->job->guards || m->job->plan->wants.traced) find_live_registers(m);
    m->direct = NEW(&m->memory, bool, cfg->edge_count);
    for (uint32_t i = 0; i < cfg->edge_count; i++) {
        const bina_edge *edge = &cfg->edges[i];
        bool same_jump =
            i && edge->kind == BINA_EDGE_TABLE && edge[-1].kind == edge->kind && edge[-1].from == edge->from;
        m->direct[i] = same_jump ? m->direct[i - 1] : edge_is_direct(cfg, edge);
    }
    emitter_start(m->e);
    m->doors = new_labels(m->e, m->version_count * cfg->block_count * DOOR_COUNT);
    m->edge_stubs = new_labels(m->e, m->version_count * cfg->edge_count);
    uint32_t start = (uint32_t)m->job->out.areas[AREA_TEXT].size;
    for (m->version = 0; m->version < m->version_count; m->version++) emit_version(m);
    emitter_finish(m->e);
    fill_clones(m);
    note_origins(m->job, m->e);
    note_ways_in(m, start);
}

void move_function(rewrite *job, const bina_function *function) {
    const bina_cfg *cfg = graph_of(function);
    mover m = {.job = job, .e = &job->emitter, .target = job->target, .cfg = cfg, .shape = shape_of(cfg)};
    bool done = attempt(move, &m);
    arena_free(&m.memory);
    if (!done) out_of_memory();
}
