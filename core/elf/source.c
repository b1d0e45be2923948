/* Compilation units and their line tables. */
#include "elf/source.h"
#include "base/guard.h"

#include <search.h>
#include <stdlib.h>

typedef struct reading {
    source *source;
    void (*read)(source *self, void *item);
    void *item;
} reading;

static void run_reading(void *data) {
    reading *r = data;
    r->read(r->source, r->item);
}

void source_read(source *self, atomic_bool *done, void (*read)(source *self, void *item), void *item) {
    if (done && *done) return;
    pthread_mutex_lock(&self->lock);
    bool skipped = self->crashed || (done && *done);
    outcome result = skipped ? FINISHED : attempt_guarded(run_reading, &(reading){self, read, item});
    if (result == RAN_OUT_OF_MEMORY) self->problem = "memory ran out while its debug information was read";
    if (result == CRASHED)
        self->problem = "its debug information is damaged (libdwarf crashed), so source lines may be missing";
    self->crashed |= result == CRASHED;
    arena_free(&self->scratch);
    if (done) *done = true;
    pthread_mutex_unlock(&self->lock);
}

void add_stretches(source *self, stretch_vec *stretches, const debug_entry *e, uint32_t owner) {
    range_vec ranges = {};
    entry_ranges(e, &self->scratch, &ranges);
    if (ranges.count > 1) SORT_BY(ranges.at, ranges.count, address);
    for (uint32_t i = 0; i < ranges.count; i++) {
        uint64_t low = ranges.at[i].address, high = low + ranges.at[i].size;
        stretch *last = i ? &stretches->at[stretches->count - 1] : nullptr;
        if (last && low <= last->high) { /* joined, so that what lies inside cannot straddle two */
            last->high = high > last->high ? high : last->high;
        } else {
            PUSH(&self->memory, *stretches, (stretch){low, high, owner, BINA_NONE});
        }
    }
}

void nest_stretches(stretch_vec *stretches) {
    if (stretches->count) SORT_BY(stretches->at, stretches->count, low);
    for (uint32_t i = 1; i < stretches->count; i++) {
        uint32_t outer = i - 1;
        while (outer != BINA_NONE && stretches->at[outer].high <= stretches->at[i].low)
            outer = stretches->at[outer].outer;
        stretches->at[i].outer = outer;
    }
}

static void add_unit(const debug_entry *e, void *data) {
    source *self = data;
    PUSH(&self->memory, self->units, (unit){.ref = e->ref});
    add_stretches(self, &self->stretches, e, self->units.count - 1);
}

static void read_units(source *self, void *unused) {
    self->info = debug_open(self->image, &self->memory, &self->problem);
    debug_units(self->info, add_unit, self);
    nest_stretches(&self->stretches);
}

static source *open_source(const bina_binary *binary) {
    image *owner = image_of(binary);
    source *self = __atomic_load_n(&owner->source, __ATOMIC_ACQUIRE);
    if (self || owner->flags & BINA_NO_DEBUG) return self;
    pthread_mutex_lock(&owner->lock);
    if (!(self = owner->source) && (self = malloc(sizeof *self))) {
        *self = (source){.image = owner, .lock = PTHREAD_MUTEX_INITIALIZER};
        source_read(self, nullptr, read_units, nullptr);
        __atomic_store_n(&owner->source, self, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&owner->lock);
    return self;
}

source *source_of(const bina_binary *binary) {
    source *self = open_source(binary);
    return self && self->units.count ? self : nullptr;
}

static void in_arena(void *node) {}

void source_close(image *self) {
    source *debug = self->source;
    if (!debug) return;
    if (debug->info) debug_close(debug->info, debug->crashed);
    tdestroy(debug->types, in_arena);
    arena_free(&debug->memory);
    free(debug);
}

bool bina_has_source(const bina_binary *binary) {
    const source *self = source_of(binary);
    return self && self->stretches.count;
}

const char *bina_source_problem(const bina_binary *binary) {
    const source *self = __atomic_load_n(&image_of(binary)->source, __ATOMIC_ACQUIRE);
    return self ? self->problem : nullptr;
}

const char *bina_debug_file(const bina_binary *binary) {
    return image_of(binary)->debug.elf ? image_of(binary)->debug.path : nullptr;
}

unit *source_unit_at(source *self, uint64_t address) {
    const stretch *s = self ? FLOOR(self->stretches.at, self->stretches.count, low, address) : nullptr;
    while (s && address >= s->high) s = s->outer == BINA_NONE ? nullptr : &self->stretches.at[s->outer];
    return s ? &self->units.at[s->owner] : nullptr;
}

typedef struct unit_visit {
    source *source;
    unit *unit;
} unit_visit;

static void take_lines(const debug_entry *e, void *data) {
    unit_visit *visit = data;
    line_vec rows = {};
    entry_lines(e, &visit->unit->files, &visit->source->scratch, &rows);
    if (!rows.count) return;
    SORT_BY(rows.at, rows.count, key);
    visit->unit->rows.at = COPY(&visit->source->memory, rows.at, rows.count);
    visit->unit->rows.count = rows.count;
}

static void read_lines(source *self, void *item) {
    unit *u = item;
    debug_visit(self->info, u->ref, take_lines, &(unit_visit){self, u});
}

static bina_location location_in(const unit *u, uint64_t file, uint32_t line, uint32_t column) {
    return line && file < u->files.count && u->files.at[file] ? (bina_location){u->files.at[file], line, column}
                                                              : (bina_location){};
}

bina_location bina_location_at(const bina_binary *binary, uint64_t address) {
    source *self = source_of(binary);
    unit *u = source_unit_at(self, address);
    if (!u) return (bina_location){};
    source_read(self, &u->has_lines, read_lines, u);
    const line_row *row = FLOOR(u->rows.at, u->rows.count, key, 2 * address + 1);
    return row ? location_in(u, row->file, row->line, row->column) : (bina_location){};
}

bina_location source_location(source *self, const debug_entry *e, unsigned file_attribute, unsigned line_attribute) {
    int64_t file, line;
    unit *u = FLOOR(self->units.at, self->units.count, ref, debug_home(self->info, e->ref));
    if (!u || !entry_number(e, file_attribute, &file) || !entry_number(e, line_attribute, &line))
        return (bina_location){};
    if (!u->has_lines) read_lines(self, u);
    u->has_lines = true;
    return location_in(u, (uint64_t)file, (uint32_t)line, 0);
}

static void take_full_unit(const debug_entry *e, void *u) { ((unit *)u)->full = debug_full_unit(e); }

entry_ref source_full_unit(source *self, unit *u) {
    if (!u->full) debug_visit(self->info, u->ref, take_full_unit, u);
    return u->full;
}

const char *language_name(int64_t code) {
    enum { CPP17 = 0x2a, CPP20, C17, FORTRAN18, ASSEMBLY = 0x31, CPP23 = 0x3a, C23 = 0x3e, FORTRAN23 };
    static const struct {
        const char *name;
        int64_t codes[8];
    } languages[] = {
        {"c", {DW_LANG_C89, DW_LANG_C, DW_LANG_C99, DW_LANG_C11, C17, C23}},
        {"c++",
         {DW_LANG_C_plus_plus, DW_LANG_C_plus_plus_03, DW_LANG_C_plus_plus_11, DW_LANG_C_plus_plus_14, CPP17, CPP20,
          CPP23}},
        {"fortran",
         {DW_LANG_Fortran77, DW_LANG_Fortran90, DW_LANG_Fortran95, DW_LANG_Fortran03, DW_LANG_Fortran08, FORTRAN18,
          FORTRAN23}},
        {"rust", {DW_LANG_Rust}},
        {"assembly", {DW_LANG_Mips_Assembler, ASSEMBLY}},
    };
    for (size_t i = 0; i < LENGTH(languages); i++)
        for (const int64_t *known = languages[i].codes; *known; known++)
            if (*known == code) return languages[i].name;
    return "other";
}

static void take_about(const debug_entry *e, void *about) {
    int64_t language = 0;
    entry_number(e, DW_AT_language, &language);
    const char *name = entry_string(e, DW_AT_name);
    *(bina_unit *)about = (bina_unit){name ? name : "", entry_string(e, DW_AT_producer), language_name(language)};
}

static void read_about(source *self, void *item) {
    unit *u = item;
    debug_visit(self->info, source_full_unit(self, u), take_about, &u->about);
}

const bina_unit *bina_unit_at(const bina_binary *binary, uint64_t address) {
    source *self = source_of(binary);
    unit *u = source_unit_at(self, address);
    if (u) source_read(self, &u->has_about, read_about, u);
    return u && u->about.name ? &u->about : nullptr;
}
