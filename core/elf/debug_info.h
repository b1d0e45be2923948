/* DWARF in bina's own terms. debug_info.c is the only file that knows libdwarf. One thread at a time may call it. */
#ifndef ELF_DEBUG_INFO_H
#define ELF_DEBUG_INFO_H

#include "elf/image.h"

#include <dwarf.h>

typedef struct debug_info debug_info;

/* Names an entry in any of the files that hold a binary's debug information. 0 is none. */
typedef uint64_t entry_ref;

/* An open entry, good for the duration of a visit. */
typedef struct debug_entry {
    debug_info *info;
    void *die;
    entry_ref ref;
    unsigned tag;
} debug_entry;

typedef void entry_visitor(const debug_entry *e, void *data);
typedef VEC(bina_range) range_vec;
typedef VEC(const char *) file_vec; /* by the numbers that DWARF uses; nullptr where there is none */

typedef struct line_row {
    uint64_t key; /* twice the address, plus 1 unless the row ends a sequence: so a start sorts after an end */
    uint32_t line, file : 22, column : 10;
} line_row;
typedef VEC(line_row) line_vec;

/* A location of one operation, over a range of code. */
typedef struct simple_location {
    uint64_t low, high;
    uint64_t operand;
    uint8_t operation;
} simple_location;
typedef VEC(simple_location) location_vec;

/* Never nullptr. Results go into `memory`; the first thing that goes wrong is noted in `*problem`. */
debug_info *debug_open(const image *self, arena *memory, const char *_Atomic *problem);
void debug_close(debug_info *info, bool crashed); /* after a crash, what libdwarf holds is left alone */

/* Visits the top entry of each unit, in the order of the file. */
void debug_units(debug_info *info, entry_visitor *visit, void *data);

/* For the skeleton of a split unit, the top entry of the full one; else the unit itself. */
entry_ref debug_full_unit(const debug_entry *unit);

/* The main file's entry that has the line table for `ref`: itself, or its skeleton. 0 in a file that dwz shares. */
entry_ref debug_home(const debug_info *info, entry_ref ref);

void debug_visit(debug_info *info, entry_ref ref, entry_visitor *visit, void *data);
void entry_children(const debug_entry *e, entry_visitor *visit, void *data);

/* Attributes of this very entry. */
bool entry_has(const debug_entry *e, unsigned attribute);
bool entry_number(const debug_entry *e, unsigned attribute, int64_t *value);
const char *entry_string(const debug_entry *e, unsigned attribute);
entry_ref entry_reference(const debug_entry *e, unsigned attribute);

/* These append. */
void entry_ranges(const debug_entry *e, arena *memory, range_vec *ranges);
void entry_locations(const debug_entry *e, unsigned attribute, arena *memory, location_vec *locations);

/* A unit's files, and its line rows in no order. */
void entry_lines(const debug_entry *unit, file_vec *files, arena *scratch, line_vec *rows);

#endif
