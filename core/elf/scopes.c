/* The functions, inlined calls and blocks of a unit, by address. */
#include "elf/source.h"

static void take_declaration(const debug_entry *e, void *data) {
    declaration *d = data;
    if (!d->name) d->name = entry_string(e, DW_AT_name);
    if (!d->type) d->type = entry_reference(e, DW_AT_type);
    int64_t line = d->place.line;
    /* A definition gives only what differs from its declaration, so the line may come without the file. */
    if (!line) entry_number(e, DW_AT_decl_line, &line);
    if (!d->place.file) d->place = source_location(d->source, e, DW_AT_decl_file, DW_AT_decl_line);
    d->place.line = (uint32_t)line;
    if (d->name && d->place.file && (d->type || e->tag == DW_TAG_subprogram)) return;
    entry_ref origin = entry_reference(e, DW_AT_abstract_origin);
    debug_visit(e->info, origin ? origin : entry_reference(e, DW_AT_specification), take_declaration, d);
}

declaration source_declaration(source *self, const debug_entry *e) {
    declaration d = {.source = self};
    take_declaration(e, &d);
    return d;
}

bool holds_definitions(const debug_entry *e) {
    switch (e->tag) {
    case DW_TAG_subprogram:
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type: return !entry_has(e, DW_AT_declaration);
    case DW_TAG_compile_unit:
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_common_block:
    case DW_TAG_lexical_block:
    case DW_TAG_inlined_subroutine: return true;
    default: return false;
    }
}

typedef struct walk {
    source *source;
    unit *unit;
    uint32_t parent;
} walk;

/* False if the entry covers no code. */
static bool add_scope(const debug_entry *e, const walk *w) {
    unit *u = w->unit;
    uint32_t before = u->stretches.count, parent = e->tag == DW_TAG_subprogram ? BINA_NONE : w->parent;
    add_stretches(w->source, &u->stretches, e, u->scopes.count);
    if (u->stretches.count == before) return false;
    declaration d = e->tag == DW_TAG_lexical_block ? (declaration){} : source_declaration(w->source, e);
    if (e->tag == DW_TAG_inlined_subroutine) {
        int64_t column = 0;
        entry_number(e, DW_AT_call_column, &column);
        d.place = source_location(w->source, e, DW_AT_call_file, DW_AT_call_line);
        d.place.column = (uint32_t)column;
    }
    uint32_t depth = parent == BINA_NONE ? 0 : u->scopes.at[parent].depth + 1;
    PUSH(&w->source->memory, u->scopes, (scope){e->ref, parent, depth, e->tag, d.name, d.place});
    return true;
}

static void take_scopes(const debug_entry *e, void *data) {
    if (!holds_definitions(e)) return;
    walk inner = *(walk *)data;
    bool is_scope =
        e->tag == DW_TAG_subprogram || e->tag == DW_TAG_inlined_subroutine || e->tag == DW_TAG_lexical_block;
    if (is_scope && add_scope(e, &inner)) inner.parent = inner.unit->scopes.count - 1;
    entry_children(e, take_scopes, &inner);
}

static void read_scopes(source *self, void *item) {
    unit *u = item;
    debug_visit(self->info, source_full_unit(self, u), take_scopes, &(walk){self, u, BINA_NONE});
    nest_stretches(&u->stretches);
}

scope *source_scope_at(source *self, unit *u, uint64_t address) {
    if (!u) return nullptr;
    source_read(self, &u->has_scopes, read_scopes, u);
    scope *deepest = nullptr;
    const stretch *s = FLOOR(u->stretches.at, u->stretches.count, low, address);
    for (; s; s = s->outer == BINA_NONE ? nullptr : &u->stretches.at[s->outer]) {
        if (address >= s->high || s->owner >= u->scopes.count) continue;
        if (!deepest || u->scopes.at[s->owner].depth > deepest->depth) deepest = &u->scopes.at[s->owner];
    }
    return deepest;
}

uint32_t bina_frames_at(const bina_binary *binary, uint64_t address, bina_frame *frames, uint32_t capacity) {
    source *self = source_of(binary);
    unit *u = source_unit_at(self, address);
    const scope *s = source_scope_at(self, u, address);
    bina_location location = bina_location_at(binary, address);
    uint32_t count = 0;
    for (; s && count < capacity; s = s->parent == BINA_NONE ? nullptr : &u->scopes.at[s->parent]) {
        if (s->tag == DW_TAG_lexical_block) continue;
        frames[count++] = (bina_frame){s->name, location};
        location = s->place;
    }
    if (!count && capacity && location.file) frames[count++] = (bina_frame){nullptr, location};
    return count;
}

bina_location bina_function_location(const bina_function *function) {
    source *self = source_of(function->binary);
    unit *u = source_unit_at(self, function->address);
    const scope *s = source_scope_at(self, u, function->address);
    while (s && s->parent != BINA_NONE) s = &u->scopes.at[s->parent];
    return s && s->place.file ? s->place : bina_location_at(function->binary, function->address);
}
