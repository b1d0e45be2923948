/* Each sequence of a line table starts in file 1. libdwarf 20210528 starts DWARF 5's in file 0, which puts code from a
 * header, or all code after link-time optimization, in the wrong file. Only the program's own bytes can tell such a
 * row from one that names file 0, so this walks them beside libdwarf. */
#ifndef ELF_LINE_FILES_H
#define ELF_LINE_FILES_H

#include "elf/unwind.h"

typedef struct line_program {
    reader code;
    const uint8_t *operand_counts;
    uint8_t first_special;
    bool named_file;
} line_program;

/* Of the DWARF 5 table at an offset. */
line_program line_program_at(reader section, uint64_t offset);

/* Moves past one row, and tells whether it is in the file that its sequence started in. */
bool next_row_has_default_file(line_program *program);

#endif
