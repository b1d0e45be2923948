/* DWARF's lists of ranges and of locations (DWARF 5, sections 2.6.2 and 2.17.3, and their forerunners). libdwarf has
 * readers for them, but loses or misplaces the entries of split units, in other ways in each release. */
#ifndef ELF_LISTS_H
#define ELF_LISTS_H

#include "elf/debug_info.h"
#include "elf/unwind.h"

/* What the lists of one unit have in common. */
typedef struct list_context {
    reader addresses; /* its part of .debug_addr */
    uint64_t base;
    unsigned version;
    bool split;
} list_context;

typedef struct list_reader {
    list_context unit; /* a copy, since an entry may change the base */
    reader entries;    /* has failed if the list is damaged */
    bool of_locations;
} list_reader;

typedef struct list_entry {
    uint64_t low, high;
    reader expression; /* of a location */
} list_entry;

bool next_list_entry(list_reader *list, list_entry *entry);

/* 0 if the index is out of range. */
uint64_t indexed_address(const list_context *unit, uint64_t index);

/* False unless the expression is one operation that names a place. */
bool read_simple_location(const list_context *unit, list_entry entry, simple_location *location);

#endif
