/* Jump tables: from the shape of a jump's target to a list of addresses. */
#include "base/sorted.h"
#include "flow/slice.h"

enum { MAX_ENTRIES = 1 << 20, MAX_SPACED = 256, MAX_HOLES = 256, NEIGHBOURS = 3 };

/* The target of one entry; false if there is no such entry in the file. */
static bool target_of(walk *self, const shape *form, uint64_t index, uint64_t *target) {
    uint64_t entry = index * form->scale;
    if (form->kind == SHAPE_ENTRY && form->entry_size == 8 && !form->constant)
        return image_pointer(&self->program->image, form->table + entry, target);
    if (form->kind == SHAPE_ENTRY) {
        reader from = reader_at(self->function->binary, form->table + entry);
        uint64_t sign = form->is_signed ? (uint64_t)1 << (8 * form->entry_size - 1) : 0;
        entry = (read_fixed(&from, form->entry_size) ^ sign) - sign;
        if (from.failed) return false;
    }
    *target = form->constant + entry;
    return true;
}

static bool is_inside(const walk *self, uint64_t address) { return offset_in(self->function, address) != BINA_NONE; }

static bool is_code(const walk *self, uint64_t address) {
    const bina_section *section = bina_section_at(self->function->binary, address);
    return section && section->executable;
}

/* Compilers point the entries of impossible cases just past the function. */
static bool is_past_end(const walk *self, uint64_t address) {
    return !is_inside(self, address) && is_inside(self, address - 1);
}

static void sweep_range(walk *self, bina_range range) {
    bina_op op;
    for (uint64_t at = range.address; at - range.address < range.size; at += op.size) {
        bina_decode_at(self->function->binary, at, &op);
        uint32_t offset = offset_in(self->function, at);
        if (offset != BINA_NONE) self->boundaries[offset] = true;
        for (const bina_operand *each = op.operands; each < op.operands + op.visible_count; each++) {
            bool absolute = each->kind == BINA_IMMEDIATE && !self->function->binary->position_independent;
            if (absolute || ((each->kind == BINA_MEMORY || each->kind == BINA_ADDRESS) && each->base == BINA_NO_REG))
                PUSH(self->memory, self->references, (uint64_t)each->value);
        }
    }
}

/* A table without a bound ends where the next thing starts that this function, or one of the next, refers to. */
static uint64_t room_for(walk *self, const shape *form) {
    const bina_function *function = self->function;
    if (!self->boundaries) {
        self->boundaries = NEW(self->memory, uint8_t, total_size(function));
        for (uint32_t i = 0; i < function->part_count; i++) sweep_range(self, function->parts[i]);
        for (uint32_t i = 1; i <= NEIGHBOURS && function->index + i < function->binary->function_count; i++)
            sweep_range(self, function[i].parts[0]);
        sort_addresses(&self->references);
    }
    uint32_t next = first_from(&self->references, form->table + 1);
    return next < self->references.count ? (self->references.at[next] - form->table) / form->scale : MAX_ENTRIES;
}

static bool starts_instruction(const walk *self, const shape *form, uint64_t address) {
    uint32_t offset = offset_in(self->function, address);
    if (offset == BINA_NONE || self->map[offset] >= MAP_INSIDE) return false;
    return self->map[offset] || self->boundaries[offset] || is_inside(self, form->table); /* data upsets a sweep */
}

/* Counts entries while they lead to instructions of the function. Impossible cases all lead to one other place. */
static uint64_t infer_count(walk *self, const shape *form, uint64_t most) {
    uint64_t count = 0, hole = 0, target, room = room_for(self, form);
    for (uint64_t i = 0; i < most && i < room && i - count < MAX_HOLES && target_of(self, form, i, &target); i++) {
        uint32_t own = offset_in(self->function, form->table + i * form->scale);
        if (own != BINA_NONE && self->map[own] && self->map[own] != MAP_DATA) break;
        if (starts_instruction(self, form, target)) {
            count = i + 1;
        } else if (!is_past_end(self, target)) {
            if (is_inside(self, target) || !is_code(self, target) || (hole && hole != target)) break;
            hole = target;
        }
    }
    return count;
}

/* Whether all entries lead to code, and some into the function. A table of other functions makes a tail call. */
static bool is_sound(walk *self, const shape *form, uint64_t count) {
    bool inside = false;
    for (uint64_t i = 0, target; i < count; i++) {
        if (!target_of(self, form, i, &target) || !(is_code(self, target) || is_past_end(self, target))) return false;
        uint32_t offset = offset_in(self->function, target);
        if (offset != BINA_NONE ? self->map[offset] >= MAP_INSIDE : form->kind != SHAPE_ENTRY) return false;
        inside |= offset && offset != BINA_NONE;
    }
    return inside;
}

static bina_table *table_for(walk *self, uint32_t jump, const shape *form) {
    for (uint32_t i = self->nodes.at[jump].first_table; i && i <= self->tables.count; i++) {
        bina_table *table = &self->tables.at[i - 1];
        if (table->jump == jump && table->address == form->table && table->base == form->constant &&
            table->load == form->load)
            return table;
    }
    PUSH(self->memory, self->tables,
         {form->table, form->constant, .jump = jump, .load = form->load, .entry_size = form->entry_size});
    if (!self->nodes.at[jump].first_table) self->nodes.at[jump].first_table = self->tables.count;
    return &self->tables.at[self->tables.count - 1];
}

static void add_table(walk *self, uint32_t jump, const shape *form, uint32_t count, bool bounded) {
    bina_table *table = table_for(self, jump, form);
    if (count <= table->count) return;
    uint64_t *targets = NEW(self->memory, uint64_t, count);
    if (form->entry_size) walk_mark_data(self, form->table, count * form->scale);
    for (uint32_t i = 0; i < count; i++) {
        target_of(self, form, i, &targets[i]);
        if (is_past_end(self, targets[i])) targets[i] = 0;
        if (i >= table->count && is_inside(self, targets[i])) walk_link(self, jump, targets[i], BINA_EDGE_TABLE);
    }
    table->targets = targets;
    table->count = count;
    table->bounded = bounded;
}

static bool resolve(walk *self, uint32_t jump, const shape *form) {
    if (form->kind == SHAPE_CONSTANT || (form->kind == SHAPE_INDEXED && !is_inside(self, form->constant))) return false;
    bound limit = form->site ? bound_of(self, form->site, form->index) : (bound){1, true};
    uint64_t count = limit.count;
    if (form->kind == SHAPE_INDEXED || !form->site) {
        if (count > MAX_SPACED || !is_sound(self, form, count)) return false;
    } else if (!limit.checked || count > MAX_ENTRIES || !is_sound(self, form, count)) {
        count = infer_count(self, form, count && count < MAX_ENTRIES ? count : MAX_ENTRIES);
        if (!is_sound(self, form, count)) return false;
    }
    add_table(self, jump, form, (uint32_t)count, count == limit.count);
    return true;
}

void resolve_tables(walk *self, uint32_t jump) {
    bina_op op;
    shapes found;
    walk_decode(self, jump, &op);
    slice(self, jump, &op.operands[0], &found);
    bool any = false, labels = false;
    for (const shape *form = found.at; form < found.at + found.count; form++) {
        any |= resolve(self, jump, form);
        labels |= form->kind == SHAPE_CONSTANT && is_inside(self, form->constant);
    }
    self->nodes.at[jump].flags &= ~(uint32_t)NODE_TABLES_ONLY;
    if (any && !labels && !found.incomplete) self->nodes.at[jump].flags |= NODE_TABLES_ONLY;
}
