/* Reads an unwind program into rows, and writes the difference between two rows as a program again. Moved code holds
 * the instructions in another order, so the old program cannot simply be stretched. */
#include "base/sorted.h"
#include "patch/frames.h"

#include <dwarf.h>

enum { REMEMBERED = 8, PACKED_OPCODE = 0xc0, PACKED_OPERAND = 0x3f };

typedef struct {
    const cie *common;
    arena *memory;
    frame_table *table;
    frame_row row, stack[REMEMBERED];
    unsigned depth;
} machine;

static uint32_t keep_rule(machine *m, reader start, const reader *end) {
    start.end = end->at;
    PUSH(m->memory, m->table->rules, start);
    return m->table->rules.count - 1;
}

static void set_rule(machine *m, uint64_t column, uint32_t rule) {
    if (column < FRAME_COLUMNS) m->row.rules[column] = rule;
}

static void advance(machine *m, uint64_t steps) {
    PUSH(m->memory, m->table->rows, m->row);
    m->row.address += steps * m->common->code_factor;
}

static void read_register_rule(machine *m, uint8_t opcode, reader start, reader *in) {
    uint64_t column = read_uleb(in);
    if (opcode == DW_CFA_expression || opcode == DW_CFA_val_expression)
        read_span(in, read_uleb(in));
    else if (opcode != DW_CFA_undefined && opcode != DW_CFA_same_value)
        read_uleb(in); /* as long as a signed one */
    set_rule(m, column, keep_rule(m, start, in));
}

static void read_instruction(machine *m, reader *in) {
    const reader start = *in;
    uint8_t opcode = (uint8_t)read_fixed(in, 1), operand = opcode & PACKED_OPERAND;
    frame_row *row = &m->row;
    switch (opcode & PACKED_OPCODE ? opcode & PACKED_OPCODE : opcode) {
    case DW_CFA_nop: break;
    case DW_CFA_advance_loc: advance(m, operand); break;
    case DW_CFA_advance_loc1: advance(m, read_fixed(in, 1)); break;
    case DW_CFA_advance_loc2: advance(m, read_fixed(in, 2)); break;
    case DW_CFA_advance_loc4: advance(m, read_fixed(in, 4)); break;
    case DW_CFA_offset:
        read_uleb(in);
        set_rule(m, operand, keep_rule(m, start, in));
        break;
    case DW_CFA_restore: set_rule(m, operand, 0); break;
    case DW_CFA_restore_extended: set_rule(m, read_uleb(in), 0); break;
    case DW_CFA_remember_state: m->stack[m->depth++ % REMEMBERED] = *row; break;
    case DW_CFA_restore_state: {
        const frame_row now = *row;
        *row = m->stack[--m->depth % REMEMBERED];
        row->address = now.address;
        row->arguments_size = now.arguments_size;
        break;
    }
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
        row->column = (uint32_t)read_uleb(in);
        row->expression = 0;
        if (opcode == DW_CFA_def_cfa) row->offset = (int64_t)read_uleb(in);
        if (opcode == DW_CFA_def_cfa_sf) row->offset = read_sleb(in) * m->common->data_factor;
        break;
    case DW_CFA_def_cfa_offset: row->offset = (int64_t)read_uleb(in); break;
    case DW_CFA_def_cfa_offset_sf: row->offset = read_sleb(in) * m->common->data_factor; break;
    case DW_CFA_def_cfa_expression:
        read_span(in, read_uleb(in));
        row->expression = keep_rule(m, start, in);
        break;
    case DW_CFA_GNU_args_size: row->arguments_size = (uint32_t)read_uleb(in); break;
    default: read_register_rule(m, opcode, start, in);
    }
}

void read_frame_table(const fde *entry, arena *memory, frame_table *table) {
    machine m = {entry->cie, memory, table, {.address = entry->address}};
    table->rows.count = table->rules.count = 0;
    PUSH(memory, table->rules, (reader){});
    for (reader in = entry->cie->program; in.at < in.end && !in.failed;) read_instruction(&m, &in);
    memset(m.row.rules, 0, sizeof m.row.rules);
    table->initial = m.row;
    for (reader in = {entry->program, entry->program + entry->program_size}; in.at < in.end && !in.failed;)
        read_instruction(&m, &in);
    advance(&m, 0);
}

const frame_row *frame_row_at(const frame_table *table, uint64_t address) {
    const frame_row *row = FLOOR(table->rows.at, table->rows.count, address, address);
    return row ? row : &table->initial;
}

static void write_rule(buffer *to, const frame_table *table, uint32_t rule) {
    buffer_add(to, table->rules.at[rule].at, (size_t)(table->rules.at[rule].end - table->rules.at[rule].at));
}

static void write_frame_address(buffer *to, const cie *common, const frame_row *from, const frame_row *row) {
    bool same_column = !from->expression && from->column == row->column;
    if (same_column && from->offset == row->offset) return;
    if (row->offset < 0)
        buffer_number(to, same_column ? DW_CFA_def_cfa_offset_sf : DW_CFA_def_cfa_sf, 1);
    else
        buffer_number(to, same_column ? DW_CFA_def_cfa_offset : DW_CFA_def_cfa, 1);
    if (!same_column) buffer_uleb(to, row->column);
    if (row->offset < 0)
        buffer_sleb(to, common->data_factor ? row->offset / common->data_factor : 0);
    else
        buffer_uleb(to, (uint64_t)row->offset);
}

void write_frame_change(buffer *to, const frame_table *table, const cie *common, const frame_row *from,
                        const frame_row *row) {
    if (!row->expression)
        write_frame_address(to, common, from, row);
    else if (row->expression != from->expression)
        write_rule(to, table, row->expression);
    if (row->arguments_size != from->arguments_size) {
        buffer_number(to, DW_CFA_GNU_args_size, 1);
        buffer_uleb(to, row->arguments_size);
    }
    for (unsigned column = 0; column < FRAME_COLUMNS; column++) {
        if (row->rules[column] == from->rules[column]) continue;
        if (row->rules[column])
            write_rule(to, table, row->rules[column]);
        else
            buffer_number(to, DW_CFA_restore | column, 1);
    }
}

bool frame_address_at(const image *file, uint64_t address, uint64_t *column, int64_t *offset) {
    const fde *entry = file->fdes.at, *end = entry + file->fdes.count;
    while (entry < end && address - entry->address >= entry->size) entry++;
    if (entry == end) return false;
    arena memory = {};
    frame_table table = {};
    read_frame_table(entry, &memory, &table);
    const frame_row row = *frame_row_at(&table, address);
    arena_free(&memory);
    *column = row.column;
    *offset = row.offset;
    return !row.expression;
}
