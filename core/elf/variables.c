/* Where local and static variables are. */
#include "elf/source.h"

typedef struct gathering {
    source *source;
    const unit *unit;
    scope *scope;
    location_vec frame_base;
} gathering;

static bina_reg reg_of(const source *self, uint64_t number) {
    return number < LENGTH(self->image->arch->dwarf_registers) ? self->image->arch->dwarf_registers[number]
                                                               : BINA_NO_REG;
}

/* Fills in the place that one operation names; false if it is none of the simple ones. */
static bool place(const gathering *g, simple_location at, bina_variable *v) {
    v->offset = (int64_t)at.operand;
    if (at.operation == DW_OP_fbreg && g->frame_base.count == 1) {
        simple_location base = g->frame_base.at[0];
        if (base.operation == DW_OP_call_frame_cfa) {
            v->place = BINA_IN_FRAME;
            v->reg = BINA_NO_REG;
            return true;
        }
        if (base.operation < DW_OP_reg0 || base.operation > DW_OP_reg31) return false;
        at.operation = (uint8_t)(base.operation - DW_OP_reg0 + DW_OP_breg0);
    }
    bool in_memory = at.operation >= DW_OP_breg0 && at.operation <= DW_OP_breg31;
    bool in_register = at.operation >= DW_OP_reg0 && at.operation <= DW_OP_reg31;
    v->place = at.operation == DW_OP_addr ? BINA_IN_STATIC : in_memory ? BINA_IN_MEMORY : BINA_IN_REGISTER;
    v->reg = in_memory                    ? reg_of(g->source, at.operation - DW_OP_breg0)
             : in_register                ? reg_of(g->source, at.operation - DW_OP_reg0)
             : at.operation == DW_OP_regx ? reg_of(g->source, at.operand)
                                          : BINA_NO_REG;
    if (v->place == BINA_IN_REGISTER) v->offset = 0;
    return v->place == BINA_IN_STATIC || v->reg != BINA_NO_REG;
}

static bina_variable describe(source *self, const debug_entry *e) {
    declaration d = source_declaration(self, e);
    return (bina_variable){d.name, d.type, d.place, .parameter = e->tag == DW_TAG_formal_parameter};
}

static void take_local(const debug_entry *e, void *data) {
    gathering *g = data;
    /* A block without code of its own lends its variables to the scope around it. */
    if (e->tag == DW_TAG_lexical_block && !entry_has(e, DW_AT_low_pc) && !entry_has(e, DW_AT_ranges))
        entry_children(e, take_local, g);
    if (e->tag != DW_TAG_variable && e->tag != DW_TAG_formal_parameter) return;
    location_vec locations = {};
    entry_locations(e, DW_AT_location, &g->source->scratch, &locations);
    bina_variable v = locations.count ? describe(g->source, e) : (bina_variable){};
    for (uint32_t i = 0; v.name && i < locations.count; i++)
        if (place(g, locations.at[i], &v))
            PUSH(&g->source->memory, g->scope->variables,
                 (placed_variable){locations.at[i].low, locations.at[i].high, v});
}

static void take_frame_base(const debug_entry *e, void *data) {
    gathering *g = data;
    entry_locations(e, DW_AT_frame_base, &g->source->scratch, &g->frame_base);
}

static void take_locals(const debug_entry *e, void *data) { entry_children(e, take_local, data); }

static void read_locals(source *self, void *item) {
    gathering *g = item;
    const scope *function = g->scope;
    while (function->parent != BINA_NONE) function = &g->unit->scopes.at[function->parent];
    debug_visit(self->info, function->ref, take_frame_base, g);
    debug_visit(self->info, g->scope->ref, take_locals, g);
}

static uint32_t list_locals(source *self, unit *u, scope *s, uint64_t address, bina_variable *out, uint32_t capacity) {
    uint32_t count =
        s->parent == BINA_NONE ? 0 : list_locals(self, u, &u->scopes.at[s->parent], address, out, capacity);
    source_read(self, &s->has_variables, read_locals, &(gathering){self, u, s});
    for (uint32_t i = 0; i < s->variables.count && count < capacity; i++)
        if (s->variables.at[i].low <= address && address < s->variables.at[i].high)
            out[count++] = s->variables.at[i].variable;
    return count;
}

uint32_t bina_variables_at(const bina_binary *binary, uint64_t address, bina_variable *variables, uint32_t capacity) {
    source *self = source_of(binary);
    unit *u = source_unit_at(self, address);
    scope *s = source_scope_at(self, u, address);
    return s ? list_locals(self, u, s, address, variables, capacity) : 0;
}

static void take_statics(const debug_entry *e, void *data) {
    source *self = data;
    if (holds_definitions(e)) entry_children(e, take_statics, self);
    /* GCC gives location views only to what moves, which saves reading those lists. */
    if (e->tag != DW_TAG_variable || entry_has(e, DW_AT_GNU_locviews)) return;
    location_vec locations = {};
    entry_locations(e, DW_AT_location, &self->scratch, &locations);
    if (locations.count != 1 || locations.at[0].operation != DW_OP_addr) return;
    bina_variable v = describe(self, e);
    if (v.name && place(&(gathering){self}, locations.at[0], &v))
        PUSH(&self->memory, self->statics, (placed_variable){.low = (uint64_t)v.offset, .variable = v});
}

static void read_statics(source *self, void *unused) {
    for (uint32_t i = 0; i < self->units.count; i++)
        debug_visit(self->info, source_full_unit(self, &self->units.at[i]), take_statics, self);
    if (self->statics.count) SORT_BY(self->statics.at, self->statics.count, low);
}

const bina_variable *bina_static_at(const bina_binary *binary, uint64_t address) {
    source *self = source_of(binary);
    if (!self || !bina_section_at(binary, address)) return nullptr;
    source_read(self, &self->has_statics, read_statics, nullptr);
    const placed_variable *found = FLOOR(self->statics.at, self->statics.count, low, address);
    const bina_type *type = found ? bina_type_of(binary, found->variable.type) : nullptr;
    return found && (address == found->low || (type && address - found->low < type->size)) ? &found->variable : nullptr;
}
