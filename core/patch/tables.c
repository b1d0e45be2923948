/* Clones jump tables, so that a switch in moved code stays there. */
#include "patch/mover.h"

enum { MOST_GUESSED = 1024 };

static void add_entry(output *out, const bina_binary *binary, const bina_table *table, size_t at, location target) {
    if (table_is_relocated(binary, table)) {
        output_fix(out, AREA_DATA, at, FIX_BACKWARDS, target);
    } else {
        target.value -= table->base;
        output_fix(out, AREA_DATA, at, table->entry_size == 8 ? FIX_64 : FIX_32, target);
    }
}

/* The old target of an entry past the known end, or 0 if it does not lead into the function. */
static uint64_t guess_target(const mover *m, const bina_table *table, uint32_t index) {
    uint64_t address = table->address + (uint64_t)index * table->entry_size, target;
    size_t available;
    const uint8_t *bytes = bina_bytes(&m->job->file->binary, address, &available);
    int32_t narrow;
    if (!bytes || available < table->entry_size) return 0;
    memcpy(&narrow, bytes, sizeof narrow);
    if (table->entry_size == 4)
        target = (uint64_t)(int64_t)narrow;
    else if (!image_pointer(m->job->file, address, &target))
        return 0;
    target += table->base;
    return bina_insn_at(m->cfg, target) != BINA_NONE ? target : 0;
}

/* The label for each entry; BINA_NONE where it leads out of the function. */
static label *entry_labels(mover *m, const bina_table *table) {
    const bina_block *from = &m->cfg->blocks[m->cfg->insns[table->jump].block];
    label *labels = NEW(&m->memory, label, table->count);
    for (uint32_t i = 0; i < table->count; i++) {
        labels[i] = BINA_NONE;
        for (uint32_t edge = from->first_out; edge < from->first_out + from->out_count; edge++)
            if (m->cfg->blocks[m->cfg->edges[edge].to].address == table->targets[i]) labels[i] = edge_label(m, edge);
    }
    return labels;
}

/* An interpreter jumps through one table from many places. */
static bool equals_last_clone(const mover *m, const bina_table *table, const label *labels) {
    const bina_table *last = m->last_cloned;
    if (!last || last->address != table->address || last->base != table->base || last->count != table->count)
        return false;
    const clone_entry *entry = m->clone_entries.at + m->last_entries;
    for (uint32_t i = 0; i < table->count; i++)
        if (labels[i] != entry[i].target) return false;
    return true;
}

/* Too long a clone is harmless and too short a one is fatal, so it goes on while entries look right. */
static size_t clone_table(mover *m, const bina_table *table) {
    const label *labels = entry_labels(m, table);
    if (equals_last_clone(m, table, labels)) return m->last_clone;
    output *out = &m->job->out;
    buffer *data = &out->areas[AREA_DATA];
    const bina_binary *binary = &m->job->file->binary;
    m->last_cloned = table;
    m->last_clone = buffer_align(data, table->entry_size);
    m->last_entries = m->clone_entries.count;
    for (uint32_t i = 0; i < table->count; i++) {
        size_t at = buffer_add(data, nullptr, table->entry_size);
        PUSH(&m->memory, m->clone_entries, (clone_entry){(uint32_t)at, labels[i], table});
        if (labels[i] == BINA_NONE && table->targets[i])
            add_entry(out, binary, table, at, (location){AREA_OLD, table->targets[i]});
    }
    uint64_t target;
    for (uint32_t i = 0; i < MOST_GUESSED && (target = guess_target(m, table, table->count + i)); i++) {
        add_entry(out, binary, table, buffer_add(data, nullptr, table->entry_size), (location){AREA_OLD, target});
        m->job->facts[m->cfg->function->index].runs_in_place = true;
    }
    return m->last_clone;
}

bool emit_table_load(mover *m, uint32_t insn) {
    const bina_cfg *cfg = m->cfg;
    for (const bina_table *table = cfg->tables; table < cfg->tables + cfg->table_count; table++) {
        if (table->load != insn || !jump_is_cloned(cfg, cfg->insns[table->jump].block)) continue;
        const bina_binary *binary = &m->job->file->binary;
        bina_op op;
        bina_decode_at(binary, cfg->insns[insn].address, &op);
        m->target->load_from_clone(m->e, &op, bytes_at(binary, op.address), table, clone_table(m, table));
        return true;
    }
    return false;
}

void fill_clones(mover *m) {
    for (uint32_t i = 0; i < m->clone_entries.count; i++) {
        const clone_entry *entry = &m->clone_entries.at[i];
        if (entry->target == BINA_NONE) continue;
        add_entry(&m->job->out, &m->job->file->binary, entry->table, entry->offset,
                  (location){AREA_TEXT, label_offset(m->e, entry->target)});
    }
}
