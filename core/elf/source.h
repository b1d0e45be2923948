/* A binary's debug information as far as it has been read. source.c has the units and lines, scopes.c the inlined
 * calls, variables.c and types.c the data. */
#ifndef ELF_SOURCE_H
#define ELF_SOURCE_H

#include "base/sorted.h"
#include "elf/debug_info.h"

#include <bina/source.h>
#include <stdatomic.h>

/* Where a variable is over a range of code. */
typedef struct placed_variable {
    uint64_t low, high;
    bina_variable variable;
} placed_variable;

/* A function, an inlined call or a block. */
typedef struct scope {
    entry_ref ref;
    uint32_t parent, depth;
    unsigned tag;
    const char *name;
    bina_location place; /* of an inlined call, the call; of a function, its definition */
    atomic_bool has_variables;
    VEC(placed_variable) variables;
} scope;

/* A stretch of code, and the unit or scope that it belongs to. */
typedef struct stretch {
    uint64_t low, high;
    uint32_t owner, outer; /* `outer` is the stretch around its start, or BINA_NONE */
} stretch;
typedef VEC(stretch) stretch_vec;

typedef struct unit {
    bina_unit about;
    entry_ref ref, full; /* `full` differs for a split unit, and is 0 until it is needed */
    atomic_bool has_lines, has_scopes, has_about;
    file_vec files;
    line_vec rows;
    VEC(scope) scopes;
    stretch_vec stretches;
} unit;

typedef struct source {
    const image *image;
    pthread_mutex_t lock; /* held while reading; what has been read needs none */
    arena memory, scratch;
    debug_info *info;
    const char *_Atomic problem;
    bool crashed; /* libdwarf did, and nothing more is read */
    VEC(unit) units;
    stretch_vec stretches;
    atomic_bool has_statics;
    VEC(placed_variable) statics;
    void *types; /* a search tree */
} source;

source *source_of(const bina_binary *binary); /* nullptr if there is no debug information */
void source_close(image *self);

/* Runs read(self, item) under the lock, unless `*done` says that it has run. With nullptr it always runs. */
void source_read(source *self, atomic_bool *done, void (*read)(source *self, void *item), void *item);

unit *source_unit_at(source *self, uint64_t address);
scope *source_scope_at(source *self, unit *u, uint64_t address); /* the innermost; nullptr if none */

/* Sorts stretches, which may nest, and links each to the one around it. */
void nest_stretches(stretch_vec *stretches);
void add_stretches(source *self, stretch_vec *stretches, const debug_entry *e, uint32_t owner);

/* The rest is for use under the lock. */

entry_ref source_full_unit(source *self, unit *u);

/* The file and line in two attributes of an entry. */
bina_location source_location(source *self, const debug_entry *e, unsigned file, unsigned line);

/* What an entry says of itself, or leaves to the abstract entry or the declaration behind it. */
typedef struct declaration {
    source *source;
    const char *name;
    entry_ref type;
    bina_location place;
} declaration;
declaration source_declaration(source *self, const debug_entry *e);

const char *language_name(int64_t code);

/* Whether entries for code or variables may lie inside this one. */
bool holds_definitions(const debug_entry *e);

#endif
