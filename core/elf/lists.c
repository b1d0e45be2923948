#include "elf/lists.h"

enum { ADDRESS_SIZE = 8 };

/* DWARF 5's numbers, which hold for both kinds of list once the default location is set apart. */
typedef enum entry_kind {
    END,
    INDEXED_BASE,
    INDEXED_BOUNDS,
    INDEXED_START,
    OFFSETS,
    BASE,
    BOUNDS,
    START,
    DEFAULT_LOCATION = 0x100
} entry_kind;

uint64_t indexed_address(const list_context *unit, uint64_t index) {
    reader addresses = unit->addresses;
    read_span(&addresses, index < UINT32_MAX ? index * ADDRESS_SIZE : UINT64_MAX);
    return read_fixed(&addresses, ADDRESS_SIZE);
}

static uint64_t read_indexed(list_reader *list) { return indexed_address(&list->unit, read_uleb(&list->entries)); }

/* Before DWARF 5 an entry is two words, whose values tell its kind. */
static entry_kind read_pair(list_reader *list, list_entry *entry) {
    uint64_t first = read_fixed(&list->entries, ADDRESS_SIZE), second = read_fixed(&list->entries, ADDRESS_SIZE);
    *entry = (list_entry){list->unit.base + first, list->unit.base + second};
    if (first != UINT64_MAX) return first || second ? OFFSETS : END;
    entry->low = second;
    return BASE;
}

static entry_kind read_tagged(list_reader *list, list_entry *entry) {
    reader *from = &list->entries;
    entry_kind kind = (entry_kind)read_fixed(from, 1);
    if (list->of_locations && kind >= DW_LLE_default_location)
        kind = kind == DW_LLE_default_location ? DEFAULT_LOCATION : kind - 1;
    *entry = (list_entry){};
    if (kind == END || kind == DEFAULT_LOCATION) return kind;
    from->failed |= kind > START;
    entry->low = kind < OFFSETS    ? read_indexed(list)
                 : kind == OFFSETS ? list->unit.base + read_uleb(from)
                                   : read_fixed(from, ADDRESS_SIZE);
    switch (kind) {
    case INDEXED_BOUNDS: entry->high = read_indexed(list); break;
    case INDEXED_START:
        entry->high = entry->low + (list->unit.version < 5 ? read_fixed(from, 4) : read_uleb(from));
        break;
    case OFFSETS: entry->high = list->unit.base + read_uleb(from); break;
    case BOUNDS: entry->high = read_fixed(from, ADDRESS_SIZE); break;
    case START: entry->high = entry->low + read_uleb(from); break;
    default: break;
    }
    return kind;
}

bool next_list_entry(list_reader *list, list_entry *entry) {
    reader *from = &list->entries;
    bool modern = list->unit.version >= 5;
    for (;;) {
        entry_kind kind =
            modern || (list->unit.split && list->of_locations) ? read_tagged(list, entry) : read_pair(list, entry);
        if (kind == END || from->failed) return false;
        if (kind != BASE && kind != INDEXED_BASE) break;
        list->unit.base = entry->low;
    }
    if (list->of_locations) entry->expression = read_span(from, modern ? read_uleb(from) : read_fixed(from, 2));
    return !from->failed;
}

bool read_simple_location(const list_context *unit, list_entry entry, simple_location *location) {
    reader *from = &entry.expression;
    uint8_t operation = (uint8_t)read_fixed(from, 1);
    uint64_t operand = 0;
    if (operation == DW_OP_addr) {
        operand = read_fixed(from, ADDRESS_SIZE);
    } else if (operation == DW_OP_addrx || operation == DW_OP_GNU_addr_index) {
        operand = indexed_address(unit, read_uleb(from));
        operation = DW_OP_addr;
    } else if (operation == DW_OP_regx) {
        operand = read_uleb(from);
    } else if (operation == DW_OP_fbreg || (operation >= DW_OP_breg0 && operation <= DW_OP_breg31)) {
        operand = (uint64_t)read_sleb(from);
    }
    *location = (simple_location){entry.low, entry.high, operand, operation};
    return !from->failed && from->at == from->end;
}
