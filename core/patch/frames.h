/* Unwind tables for moved code: the old rules at the new addresses. */
#ifndef PATCH_FRAMES_H
#define PATCH_FRAMES_H

#include "elf/unwind.h"
#include "patch/emitter.h"

enum { FRAME_COLUMNS = 33 }; /* unwinders know no more */

/* What an unwind program has set at some address. Rules stay in their encoding, and are known by their position in
 * `rules`; 0 is the initial rule. */
typedef struct frame_row {
    uint64_t address;
    int64_t offset; /* the frame address is `column` plus this, unless there is an expression */
    uint32_t arguments_size;
    uint32_t column, expression;
    uint32_t rules[FRAME_COLUMNS];
} frame_row;

typedef struct frame_table {
    frame_row initial;
    VEC(frame_row) rows;
    VEC(reader) rules;
} frame_table;

/* Reuses the table's memory. */
void read_frame_table(const fde *entry, arena *memory, frame_table *table);
const frame_row *frame_row_at(const frame_table *table, uint64_t address);

/* Writes the instructions that lead from one row to another. */
void write_frame_change(buffer *to, const frame_table *table, const cie *common, const frame_row *from,
                        const frame_row *row);

/* False if the frame address is not a register plus a constant there. */
bool frame_address_at(const image *file, uint64_t address, uint64_t *column, int64_t *offset);

/* Builds the new .eh_frame, which describes both the old code and the new, and its index. */
typedef struct frame_writer {
    const image *file;
    output *out;
    arena memory;
    fde *sorted;
    VEC(struct written_cie) cies;
    VEC(struct indexed_frame) old_index, new_index;
    const fde *current;
    frame_table table;
    VEC(call_site) sites;
    lsda exceptions;
} frame_writer;

void frames_start(frame_writer *self, const image *file, output *out);
const fde *frames_find(const frame_writer *self, uint64_t address);

/* For the function that the emitter has just finished, which starts at `start` in the text. `pads` are sorted. */
void frames_add_function(frame_writer *self, const emitter *e, uint32_t start, const arrival *pads, uint32_t pad_count);

/* For the table of the runtime, which lies in the text. */
void frames_add_runtime(frame_writer *self, uint32_t start, uint32_t end);
void frames_finish(frame_writer *self, bool new_code_first);

#endif
