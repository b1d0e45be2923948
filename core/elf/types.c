/* The types of variables, as far as naming a piece of data needs them. */
#include "elf/source.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>

/* A type's number is its entry, with in the top bits how many of an array's dimensions have been indexed away. */
enum { DIMENSION_SHIFT = 60, MOST_DIMENSIONS = 15, DEEPEST_PATH = 32 };

typedef struct known_type {
    uint64_t number;
    bina_type type;
} known_type;

typedef struct building {
    source *source;
    bina_type *type;
    unsigned indexed, dimensions;
    uint64_t lengths[MOST_DIMENSIONS]; /* 0 where only a run can tell */
    int64_t first_index;
    VEC(bina_member) members;
} building;

static const bina_type *build_type(source *self, uint64_t number);

static void take_dimension(const debug_entry *e, void *data) {
    building *b = data;
    if (e->tag != DW_TAG_subrange_type || b->dimensions == MOST_DIMENSIONS) return;
    int64_t count = 0, low = b->first_index, high;
    bool low_known = entry_number(e, DW_AT_lower_bound, &low) || !entry_has(e, DW_AT_lower_bound);
    if (!entry_number(e, DW_AT_count, &count) && low_known && entry_number(e, DW_AT_upper_bound, &high))
        count = (int64_t)((uint64_t)high - (uint64_t)low + 1);
    b->lengths[b->dimensions++] = count > 0 ? (uint64_t)count : 0;
}

static void take_language(const debug_entry *e, void *data) {
    int64_t code = 0;
    entry_number(e, DW_AT_language, &code);
    *(bool *)data = !strcmp(language_name(code), "fortran");
}

static void take_array(const debug_entry *e, building *b) {
    const unit *u = FLOOR(b->source->units.at, b->source->units.count, ref, debug_home(e->info, e->ref));
    bool fortran = false;
    if (u) debug_visit(e->info, u->full ? u->full : u->ref, take_language, &fortran);
    b->first_index = fortran;
    entry_children(e, take_dimension, b);
    unsigned next = b->indexed + 1;
    b->type->kind = BINA_TYPE_ARRAY;
    b->type->target =
        next < b->dimensions ? (uint64_t)next << DIMENSION_SHIFT | e->ref : entry_reference(e, DW_AT_type);
    const bina_type *element = build_type(b->source, b->type->target);
    if (element && b->indexed < b->dimensions)
        b->type->size = element->size * b->lengths[fortran ? b->dimensions - next : b->indexed];
}

static void take_member(const debug_entry *e, void *data) {
    building *b = data;
    int64_t offset = 0, bits;
    if ((e->tag != DW_TAG_member && e->tag != DW_TAG_inheritance) || entry_has(e, DW_AT_declaration)) return;
    if (entry_has(e, DW_AT_data_member_location) && !entry_number(e, DW_AT_data_member_location, &offset)) return;
    if (entry_number(e, DW_AT_data_bit_offset, &bits)) offset = bits / 8;
    PUSH(&b->source->memory, b->members,
         (bina_member){entry_string(e, DW_AT_name), (uint64_t)offset, entry_reference(e, DW_AT_type)});
}

static void take_type(const debug_entry *e, void *data) {
    building *b = data;
    bina_type *type = b->type;
    int64_t size = 0, encoding = 0;
    if (!type->name) type->name = entry_string(e, DW_AT_name);
    if (entry_number(e, DW_AT_byte_size, &size)) type->size = (uint64_t)size;
    switch (e->tag) {
    case DW_TAG_typedef:
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
    case DW_TAG_atomic_type: debug_visit(e->info, entry_reference(e, DW_AT_type), take_type, b); break;
    case DW_TAG_base_type:
    case DW_TAG_enumeration_type:
        entry_number(e, DW_AT_encoding, &encoding);
        type->kind = encoding == DW_ATE_float || encoding == DW_ATE_complex_float ? BINA_TYPE_FLOAT : BINA_TYPE_INTEGER;
        break;
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        *type = (bina_type){BINA_TYPE_POINTER, type->name, sizeof(uint64_t), entry_reference(e, DW_AT_type)};
        break;
    case DW_TAG_array_type: take_array(e, b); break;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
    case DW_TAG_union_type:
        entry_children(e, take_member, b);
        *type = (bina_type){BINA_TYPE_STRUCT, type->name, type->size, 0, b->members.at, b->members.count};
        break;
    default: break;
    }
}

static int by_number(const void *left, const void *right) {
    uint64_t a = ((const known_type *)left)->number, b = ((const known_type *)right)->number;
    return (a > b) - (a < b);
}

static const bina_type *build_type(source *self, uint64_t number) {
    if (!number) return nullptr;
    known_type **found = tfind(&(known_type){number}, &self->types, by_number);
    if (found) return &(*found)->type;
    known_type *known = NEW(&self->memory, known_type, 1);
    known->number = number;
    if (!tsearch(known, &self->types, by_number)) out_of_memory();
    building b = {self, &known->type, (unsigned)(number >> DIMENSION_SHIFT)};
    debug_visit(self->info, number & (((uint64_t)1 << DIMENSION_SHIFT) - 1), take_type, &b);
    return &known->type;
}

typedef struct request {
    uint64_t number;
    const bina_type *type;
} request;

static void read_type(source *self, void *item) {
    request *r = item;
    r->type = build_type(self, r->number);
}

const bina_type *bina_type_of(const bina_binary *binary, uint64_t type) {
    source *self = source_of(binary);
    request r = {type};
    if (self) source_read(self, nullptr, read_type, &r);
    return r.type;
}

/* The first member that holds the offset. One without a size is a flexible array, and holds the rest. */
static const bina_member *member_at(const bina_binary *binary, const bina_type *type, uint64_t offset) {
    for (uint32_t i = 0; i < type->member_count; i++) {
        const bina_member *member = &type->members[i];
        const bina_type *held = member->offset <= offset ? bina_type_of(binary, member->type) : nullptr;
        if (held && (offset - member->offset < held->size || (!held->size && i + 1 == type->member_count)))
            return member;
    }
    return nullptr;
}

void bina_member_path(const bina_binary *binary, uint64_t number, uint64_t offset, char *text, size_t capacity) {
    size_t length = 0;
    if (capacity) text[0] = '\0';
    const bina_type *type = bina_type_of(binary, number);
    for (int depth = 0; type && depth < DEEPEST_PATH && length < capacity; depth++) {
        const bina_member *member = member_at(binary, type, offset);
        if (member) {
            if (member->name) length += (size_t)snprintf(text + length, capacity - length, ".%s", member->name);
            offset -= member->offset;
            type = bina_type_of(binary, member->type);
        } else if (type->kind == BINA_TYPE_ARRAY || (type->kind == BINA_TYPE_POINTER && !depth)) {
            type = bina_type_of(binary, type->target);
            if (!type || !type->size) return;
            length += (size_t)snprintf(text + length, capacity - length, "[%" PRIu64 "]", offset / type->size);
            offset %= type->size;
        } else {
            return;
        }
    }
}
