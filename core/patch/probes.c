/* Emits the plan's probes at one place of a function that is being moved. */
#include "patch/mover.h"

static uint32_t place_count(const bina_cfg *cfg, place at) {
    return at == AT_BEFORE || at == AT_AFTER ? cfg->insn_count : at == AT_EDGE ? cfg->edge_count : cfg->block_count;
}

void index_probes(mover *m) {
    const function_facts *facts = &m->job->facts[m->cfg->function->index];
    m->probes = m->job->probes + facts->first_probe;
    m->probes_end = m->probes + facts->probe_count;
    m->switched = NEW(&m->memory, bool, m->cfg->block_count);
    m->version_count = m->job->plan->wants.bursts ? 2 : 1;
    for (const probe *p = m->probes; p < m->probes_end; p++) {
        place at = (place)(p->where >> 32 & 7);
        uint32_t index = (uint32_t)p->where;
        if (!m->first_probe[at]) m->first_probe[at] = NEW(&m->memory, uint32_t, place_count(m->cfg, at));
        if (!m->first_probe[at][index]) m->first_probe[at][index] = (uint32_t)(p - m->probes) + 1;
        if (p->kind == PROBE_SWITCH) m->switched[at == AT_EDGE ? m->cfg->edges[index].to : index] = true;
        unsigned end = p->versions.first + p->versions.count;
        if (p->versions.count && end > m->version_count) m->version_count = end;
    }
}

static bool is_among(unsigned version, bina_versions some) { return !some.count || version - some.first < some.count; }

/* The first probe of the present version at a place, or the one after `p`. */
static const probe *next_probe(const mover *m, place at, uint32_t index, const probe *p) {
    if (!m->first_probe[at] || !m->first_probe[at][index]) return nullptr;
    const probe *first = m->probes + m->first_probe[at][index] - 1;
    for (p = p ? p + 1 : first; p < m->probes_end && p->where == first->where; p++)
        if (is_among(m->version, p->versions)) return p;
    return nullptr;
}

#define EACH_PROBE(p, m, at, index) for (const probe *p = nullptr; (p = next_probe(m, at, index, p));)

bool has_probes(const mover *m, place at, uint32_t index, probe_kind least) {
    EACH_PROBE(p, m, at, index) if (p->kind >= least) return true;
    return false;
}

static void emit_edit(mover *m, const probe_detail *detail, uint32_t insn) {
    const uint8_t *bytes = m->job->plan->bytes.at + detail->first;
    bina_op op;
    for (uint32_t at = 0; at < detail->count; at += op.size) {
        bina_decode(m->job->file->binary.isa, bytes + at, detail->count - at, m->cfg->insns[insn].address + at, &op);
        m->target->copy(m->e, &op, bytes + at);
    }
}

bool emit_replacement(mover *m, uint32_t insn) {
    const probe *last = nullptr;
    EACH_PROBE(p, m, AT_BEFORE, insn) if (p->kind == PROBE_REPLACE) last = p;
    if (!last) return false;
    release_cursor(m);
    emit_edit(m, &m->job->plan->details.at[last->operand], insn);
    return true;
}

void emit_record(mover *m, stored_site site, uint32_t insn, const probe_value *values, unsigned count) {
    release_cursor(m);
    m->target->record(m->e, add_site(m->job, site, m->cfg, insn), values, count, site.kind == BINA_SITE_TIME);
}

static void emit_switch(mover *m, const probe *p, uint32_t next) {
    const bina_versions to = {p->operand % 512, p->operand / 512};
    const label stay = new_labels(m->e, 1);
    release_cursor(m);
    if (m->version_count > 2) m->target->if_version(m->e, m->version, stay);
    for (unsigned version = 0; version < m->version_count; version++)
        if (version != m->version && is_among(version, to))
            m->target->if_version(m->e, version, door_of(m, version, next, DOOR_BARE));
    emit_label(m->e, stay);
}

static uint32_t countdown_of(const bina_plan *plan, const probe_detail *call) {
    for (uint32_t i = call->first; i < call->first + call->count; i++)
        if (plan->values.at[i].kind == VALUE_COUNTDOWN) return (uint32_t)plan->values.at[i].constant;
    return BINA_NONE;
}

static void emit_detailed(mover *m, const probe *p, uint32_t insn) {
    const bina_plan *plan = m->job->plan;
    const probe_detail *detail = &plan->details.at[p->operand];
    switch ((probe_kind)p->kind) {
    case PROBE_TARGETS: m->target->targets(m->e, detail->tag, &plan->values.at[detail->first]); break;
    case PROBE_CALL: m->target->call(m->e, add_call_description(m->job, detail), countdown_of(plan, detail)); break;
    case PROBE_INSERT: emit_edit(m, detail, insn); break;
    default:
        emit_record(m, (stored_site){.kind = detail->site_kind, .flags = detail->site_flags, .detail = detail->tag},
                    insn, detail->count ? &plan->values.at[detail->first] : nullptr, detail->count);
    }
}

/* A user's function may look at any register, and an edit may use any. */
static bina_regs seen_by(const mover *m, const probe *p) {
    if (p->kind == PROBE_SUM) return BINA_REG(p->operand % 16);
    if (p->kind <= PROBE_TARGETS) return 0;
    const bina_plan *plan = m->job->plan;
    const probe_detail *detail = &plan->details.at[p->operand];
    bool sees_flags = p->kind >= PROBE_INSERT;
    for (uint32_t i = detail->first; !sees_flags && i < detail->first + detail->count; i++)
        sees_flags = plan->values.at[i].kind == VALUE_FLAGS;
    return ~(sees_flags ? 0 : plan->binary->isa->flags);
}

void emit_probes(mover *m, place at, uint32_t index, uint32_t insn, uint32_t next) {
    const probe *switches = nullptr;
    bina_regs seen = 0;
    const bina_regs live = m->e->live;
    EACH_PROBE(p, m, at, index) {
        if (p->kind == PROBE_SWITCH) switches = p;
        seen |= seen_by(m, p);
    }
    if (switches && at == AT_BLOCK) emit_switch(m, switches, index); /* the other version runs the block's probes */
    m->e->live |= seen;
    EACH_PROBE(p, m, at, index) {
        if (p->kind == PROBE_SWITCH || p->kind == PROBE_REPLACE) continue;
        if (p->kind != PROBE_COUNT) release_cursor(m);
        if (p->kind == PROBE_COUNT)
            m->target->count(m->e, p->operand);
        else if (p->kind == PROBE_SUM)
            m->target->sum(m->e, p->operand / 16, p->operand % 16);
        else if (p->kind == PROBE_TRIPS)
            m->target->trips(m->e, p->operand);
        else
            emit_detailed(m, p, insn);
    }
    m->e->live = live;
    if (switches && at != AT_BLOCK) emit_switch(m, switches, next);
}
