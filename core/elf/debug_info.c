#include "elf/debug_info.h"
#include "elf/compressed.h"
#include "elf/line_files.h"
#include "elf/lists.h"

#include <libdwarf.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The releases after 20210528, which have a version macro, changed these calls. */
#ifdef DW_LIBDWARF_VERSION
#define OLD_LIBDWARF false
#else
#define OLD_LIBDWARF true
#define dwarf_init_b(fd, ...) dwarf_init_b(fd, DW_DLC_READ, __VA_ARGS__)
#define dwarf_finish(handle) dwarf_finish(handle, &(Dwarf_Error){})
#endif

/* The high bits of a reference tell the file. Each split unit counts as one. */
enum { OFFSET_BITS = 40, MAIN_FILE = 0, SHARED_FILE = 1, FIRST_SPLIT_FILE = 2, DEEPEST = 256 };

typedef struct split_unit {
    const char *path;
    entry_ref skeleton;
} split_unit;

/* Those that bina reads itself. A list's section is its list_kind from RANGES_4 or RANGES_5. */
typedef enum section_id { RANGES_4, LOCATIONS_4, RANGES_5, LOCATIONS_5, ADDRESSES, LINES, SECTION_COUNT } section_id;
typedef enum list_kind { RANGES, LOCATIONS } list_kind;

typedef struct debug_file {
    elf_file elf, inflated; /* the second is a copy for libdwarf, which may not know zstd */
    const elf_file *read;   /* `elf`, or for the main one the image's */
    Dwarf_Debug handle;
    arena memory;
    reader sections[SECTION_COUNT]; /* zero until first use */
} debug_file;

typedef struct unit_lists {
    entry_ref unit;
    list_context context;
    unsigned offset_size;
    uint64_t start[2], table[2]; /* by list_kind: what an offset counts from, and where the table of indexed lists is */
} unit_lists;

struct debug_info {
    const image *image;
    arena *memory;
    const char *_Atomic *problem;
    debug_file main, shared;
    debug_file split; /* one at a time, since a program can have more of them than a process has descriptors */
    VEC(split_unit) splits;
    unit_lists lists; /* of the unit that was asked about last */
    Dwarf_Error error;
    unsigned depth;
};

#define DAMAGED "its debug information is damaged (%.80s), so source lines may be missing"

static void note(debug_info *info, const char *format, const char *detail) {
    if (!*info->problem) *info->problem = arena_format(info->memory, format, detail);
}

static bool ok(debug_info *info, int status) {
    if (status != DW_DLV_ERROR) return status == DW_DLV_OK;
    note(info, DAMAGED, dwarf_errmsg(info->error));
    return false; /* dwarf_finish frees the error */
}

/* libdwarf hangs or frees twice where the header of a table of lists is damaged, which no guard can catch. Compressed
 * ones have a checksum. */
static bool lists_are_whole(const elf_file *file, const char *name) {
    const Elf64_Shdr *section = elf_section_named(file, name);
    const uint8_t *bytes =
        section && !(section->sh_flags & SHF_COMPRESSED) ? elf_section_bytes(file, section) : nullptr;
    if (!bytes) return true;
    for (reader tables = {bytes, bytes + section->sh_size}; tables.at < tables.end;) {
        uint64_t length = read_fixed(&tables, 4), offset_size = length == UINT32_MAX ? 8 : 4;
        reader table = read_span(&tables, length == UINT32_MAX ? read_fixed(&tables, 8) : length);
        uint64_t version = read_fixed(&table, 2), address_size = read_fixed(&table, 1),
                 segments = read_fixed(&table, 1);
        uint64_t count = read_fixed(&table, 4), size = (uint64_t)(table.end - table.at);
        for (uint64_t i = 0; i < count && !table.failed; i++) table.failed |= read_fixed(&table, offset_size) >= size;
        if (tables.failed || table.failed || version != 5 || address_size != 8 || segments) return false;
    }
    return true;
}

/* libdwarf 2 misreads the range lists of a package, and prints about them on stdout. It has no need of them. */
static const char *section_to_hide(const elf_file *elf) {
    bool is_package = elf_section_named(elf, ".debug_cu_index") && elf_section_named(elf, ".debug_rnglists.dwo");
    return !OLD_LIBDWARF && is_package ? ".debug_rnglists.dwo" : nullptr;
}

static bool open_handle(debug_info *info, debug_file *file, const elf_file *elf) {
    static const char *const lists[] = {".debug_rnglists", ".debug_loclists", ".debug_rnglists.dwo",
                                        ".debug_loclists.dwo"};
    for (size_t i = 0; i < LENGTH(lists); i++) {
        if (lists_are_whole(elf, lists[i])) continue;
        note(info, DAMAGED, lists[i]);
        return false;
    }
    const char *hidden = section_to_hide(elf);
    file->read = elf;
    if (hidden || has_compressed_sections(elf, true)) {
        if (!open_inflated(&file->inflated, elf, hidden)) {
            note(info, DAMAGED, "a section cannot be inflated");
            return false;
        }
        elf = &file->inflated;
    }
    int status = dwarf_init_b(elf->fd, DW_GROUPNUMBER_ANY, nullptr, nullptr, &file->handle, &info->error);
    if (ok(info, status)) return true;
    if (status == DW_DLV_ERROR) dwarf_dealloc_error(nullptr, info->error);
    return false;
}

static void close_file(debug_file *file) {
    if (file->handle) dwarf_finish(file->handle);
    elf_file_close(&file->elf);
    elf_file_close(&file->inflated);
    arena_free(&file->memory);
    *file = (debug_file){};
}

static bool open_file(debug_info *info, debug_file *file, const char *path) {
    if (elf_file_open(&file->elf, path, &(bina_error){}) && open_handle(info, file, &file->elf)) return true;
    close_file(file);
    return false;
}

static const char *beside(debug_info *info, const char *path, const char *name) {
    char real[PATH_MAX];
    return name[0] == '/' || !realpath(path, real) ? name : arena_format(info->memory, "%s/%s", dirname(real), name);
}

/* dwz moves what several binaries have in common to a file of its own. */
static void open_shared(debug_info *info, const elf_file *file) {
    const Elf64_Shdr *link = elf_section_named(file, ".gnu_debugaltlink");
    const char *name = link ? (const char *)elf_section_bytes(file, link) : nullptr;
    if (!name || !memchr(name, 0, link->sh_size)) return;
    if (open_file(info, &info->shared, beside(info, file->path, name))) {
        ok(info, dwarf_set_tied_dbg(info->main.handle, info->shared.handle, &info->error));
    } else {
        note(info, "its shared debug file %s is missing, and with it some names", name);
    }
}

debug_info *debug_open(const image *self, arena *memory, const char *_Atomic *problem) {
    debug_info *info = NEW(memory, debug_info, 1);
    *info = (debug_info){.image = self, .memory = memory, .problem = problem};
    const elf_file *file = self->debug.elf ? &self->debug : &self->file;
    if (!elf_section_named(file, ".debug_info") && !elf_section_named(file, ".zdebug_info")) return info;
    if (open_handle(info, &info->main, file)) open_shared(info, file);
    return info;
}

void debug_close(debug_info *info, bool crashed) {
    if (crashed) info->split.handle = info->main.handle = info->shared.handle = nullptr;
    close_file(&info->split);
    close_file(&info->main);
    close_file(&info->shared);
}

static uint64_t file_of(entry_ref ref) { return ref >> OFFSET_BITS; }

static bool open_split(debug_info *info, const char *path) {
    if (info->split.handle && !strcmp(info->split.elf.path, path)) return true;
    close_file(&info->split);
    return open_file(info, &info->split, path);
}

static Dwarf_Debug handle_of(debug_info *info, uint64_t file) {
    if (file < FIRST_SPLIT_FILE) return file == MAIN_FILE ? info->main.handle : info->shared.handle;
    if (file - FIRST_SPLIT_FILE >= info->splits.count) return nullptr;
    return open_split(info, info->splits.at[file - FIRST_SPLIT_FILE].path) ? info->split.handle : nullptr;
}

entry_ref debug_home(const debug_info *info, entry_ref ref) {
    uint64_t file = file_of(ref);
    return file == MAIN_FILE ? ref : file == SHARED_FILE ? 0 : info->splits.at[file - FIRST_SPLIT_FILE].skeleton;
}

static Dwarf_Off offset_of(debug_info *info, Dwarf_Die die) {
    Dwarf_Off offset;
    return ok(info, dwarf_dieoffset(die, &offset, &info->error)) ? offset : 0;
}

static void visit_die(debug_info *info, uint64_t file, Dwarf_Die die, entry_visitor *visit, void *data) {
    Dwarf_Off offset = offset_of(info, die);
    Dwarf_Half tag;
    if (info->depth == DEEPEST || !offset || !ok(info, dwarf_tag(die, &tag, &info->error))) return;
    info->depth++;
    visit(&(debug_entry){info, die, file << OFFSET_BITS | offset, tag}, data);
    info->depth--;
}

void debug_visit(debug_info *info, entry_ref ref, entry_visitor *visit, void *data) {
    Dwarf_Debug handle = ref ? handle_of(info, file_of(ref)) : nullptr;
    Dwarf_Die die;
    Dwarf_Off offset = ref & (((uint64_t)1 << OFFSET_BITS) - 1);
    if (!handle || !ok(info, dwarf_offdie_b(handle, offset, true, &die, &info->error))) return;
    visit_die(info, file_of(ref), die, visit, data);
    dwarf_dealloc_die(die);
}

void entry_children(const debug_entry *e, entry_visitor *visit, void *data) {
    debug_info *info = e->info;
    Dwarf_Debug handle = handle_of(info, file_of(e->ref));
    Dwarf_Die child, next = nullptr;
    for (bool more = ok(info, dwarf_child(e->die, &child, &info->error)); more; child = next) {
        visit_die(info, file_of(e->ref), child, visit, data);
        more = ok(info, dwarf_siblingof_b(handle, child, true, &next, &info->error));
        if (more && offset_of(info, next) <= offset_of(info, child)) { /* it would go round for ever */
            note(info, DAMAGED, "an entry follows itself");
            dwarf_dealloc_die(next);
            more = false;
        }
        dwarf_dealloc_die(child);
    }
}

static void visit_units(debug_info *info, uint64_t file, entry_visitor *visit, void *data) {
    Dwarf_Debug handle = handle_of(info, file);
    Dwarf_Unsigned next;
    Dwarf_Half type;
    while (handle && ok(info, dwarf_next_cu_header_d(handle, true, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr,
                                                     nullptr, nullptr, &next, &type, &info->error))) {
        Dwarf_Die die;
        if (!ok(info, dwarf_siblingof_b(handle, nullptr, true, &die, &info->error))) continue;
        if (type != DW_UT_type && type != DW_UT_split_type) visit_die(info, file, die, visit, data);
        dwarf_dealloc_die(die);
    }
}

void debug_units(debug_info *info, entry_visitor *visit, void *data) { visit_units(info, MAIN_FILE, visit, data); }

/* The id that a skeleton shares with its full unit. */
static bool signature_of(const debug_entry *unit, Dwarf_Sig8 *id) {
    Dwarf_Sig8 *stored = nullptr;
    Dwarf_Half half;
    Dwarf_Bool flag;
    Dwarf_Unsigned size;
    int status = dwarf_cu_header_basics(unit->die, &half, &flag, &flag, &half, &half, &half, &stored, &size, &size,
                                        &unit->info->error);
    if (!ok(unit->info, status) || !stored) return false;
    *id = *stored;
    return true;
}

typedef struct split_search {
    Dwarf_Sig8 id;
    entry_ref found;
} split_search;

static void take_if_same(const debug_entry *unit, void *data) {
    split_search *search = data;
    Dwarf_Sig8 id;
    if (signature_of(unit, &id) && !memcmp(&id, &search->id, sizeof id)) search->found = unit->ref;
}

/* Looks in a .dwo file, or by its index in a .dwp package. That of another build has other ids. */
static entry_ref find_split_unit(const debug_entry *skeleton, const char *path) {
    debug_info *info = skeleton->info;
    split_search search = {};
    Dwarf_Die die;
    if (access(path, R_OK) != 0 || !signature_of(skeleton, &search.id)) return 0;
    uint64_t file = FIRST_SPLIT_FILE + info->splits.count;
    PUSH(info->memory, info->splits, (split_unit){path, skeleton->ref});
    if (!handle_of(info, file)) return 0;
    if (!elf_section_named(&info->split.elf, ".debug_cu_index")) {
        visit_units(info, file, take_if_same, &search);
    } else if (ok(info, dwarf_die_from_hash_signature(info->split.handle, &search.id, "cu", &die, &info->error))) {
        visit_die(info, file, die, take_if_same, &search);
        dwarf_dealloc_die(die);
    }
    return search.found;
}

entry_ref debug_full_unit(const debug_entry *unit) {
    debug_info *info = unit->info;
    const char *name = entry_string(unit, entry_has(unit, DW_AT_dwo_name) ? DW_AT_dwo_name : DW_AT_GNU_dwo_name);
    if (!name) return unit->ref;
    const char *folder = entry_string(unit, DW_AT_comp_dir), *binary = info->image->binary.path;
    const char *last = strrchr(name, '/');
    const char *paths[] = {arena_format(info->memory, "%s.dwp", binary),
                           name[0] == '/' || !folder ? name : arena_format(info->memory, "%s/%s", folder, name),
                           beside(info, binary, last ? last + 1 : name)};
    entry_ref full = 0;
    for (size_t i = 0; i < LENGTH(paths) && !full; i++) full = find_split_unit(unit, paths[i]);
    if (!full) note(info, "%s is missing or of another build, so inlined calls and variables are unknown", name);
    return full ? full : unit->ref;
}

bool entry_has(const debug_entry *e, unsigned attribute) {
    Dwarf_Bool has;
    return ok(e->info, dwarf_hasattr(e->die, (Dwarf_Half)attribute, &has, &e->info->error)) && has;
}

/* An attribute that frees itself at the end of its block. */
typedef struct attribute {
    Dwarf_Attribute value;
    Dwarf_Half form;
} attribute;

static void free_attribute(attribute *a) {
    if (a->value) dwarf_dealloc_attribute(a->value);
}
#define SCOPED __attribute__((cleanup(free_attribute)))

static attribute read_attribute(const debug_entry *e, unsigned name) {
    attribute a = {};
    if (ok(e->info, dwarf_attr(e->die, (Dwarf_Half)name, &a.value, &e->info->error)))
        ok(e->info, dwarf_whatform(a.value, &a.form, &e->info->error));
    return a;
}

bool entry_number(const debug_entry *e, unsigned name, int64_t *value) {
    attribute a SCOPED = read_attribute(e, name);
    Dwarf_Unsigned magnitude = 0;
    Dwarf_Signed number = 0;
    bool found = false;
    switch (a.form) {
    case DW_FORM_sdata:
    case DW_FORM_implicit_const: found = ok(e->info, dwarf_formsdata(a.value, &number, &e->info->error)); break;
    case DW_FORM_data1:
    case DW_FORM_data2:
    case DW_FORM_data4:
    case DW_FORM_data8:
    case DW_FORM_udata: found = ok(e->info, dwarf_formudata(a.value, &magnitude, &e->info->error)); break;
    default: break;
    }
    if (found) *value = number ? number : (int64_t)magnitude;
    return found;
}

const char *entry_string(const debug_entry *e, unsigned name) {
    attribute a SCOPED = read_attribute(e, name);
    char *text;
    if (!a.form || !ok(e->info, dwarf_formstring(a.value, &text, &e->info->error))) return nullptr;
    /* Only the main and the shared file stay open. */
    return file_of(e->ref) < FIRST_SPLIT_FILE ? text : arena_format(e->info->memory, "%s", text);
}

entry_ref entry_reference(const debug_entry *e, unsigned name) {
    attribute a SCOPED = read_attribute(e, name);
    Dwarf_Off offset;
    bool shared = a.form == DW_FORM_GNU_ref_alt || a.form == DW_FORM_ref_sup4 || a.form == DW_FORM_ref_sup8;
    if (!shared && (a.form < DW_FORM_ref_addr || a.form > DW_FORM_ref_udata)) return 0;
    if (!ok(e->info, dwarf_global_formref(a.value, &offset, &e->info->error)) || offset >> OFFSET_BITS) return 0;
    return (shared ? SHARED_FILE : file_of(e->ref)) << OFFSET_BITS | offset;
}

static reader section_of(debug_info *info, debug_file *file, section_id id) {
    static const char *const names[] = {"ranges", "loc", "rnglists", "loclists", "addr", "line"};
    reader *section = &file->sections[id];
    if (section->at || section->failed) return *section;
    const char *name = arena_format(&file->memory, ".debug_%s%s", names[id], file == &info->split ? ".dwo" : "");
    return *section = section_contents(file->read, name, &file->memory);
}

static reader from_offset(reader section, uint64_t offset) {
    read_span(&section, offset);
    return section;
}

/* An offset into another section; 0 if the attribute is absent. */
static uint64_t entry_offset(const debug_entry *e, unsigned name) {
    attribute a SCOPED = read_attribute(e, name);
    Dwarf_Off offset;
    return a.form && ok(e->info, dwarf_global_formref(a.value, &offset, &e->info->error)) ? offset : 0;
}

static bool entry_address(const debug_entry *e, unsigned name, const list_context *unit, uint64_t *address) {
    attribute a SCOPED = read_attribute(e, name);
    bool indexed = a.form == DW_FORM_addrx || a.form == DW_FORM_GNU_addr_index ||
                   (a.form >= DW_FORM_addrx1 && a.form <= DW_FORM_addrx4);
    Dwarf_Unsigned value;
    if (!indexed && a.form != DW_FORM_addr) return false;
    if (!ok(e->info, (indexed ? dwarf_get_debug_addr_index : dwarf_formaddr)(a.value, &value, &e->info->error)))
        return false;
    *address = indexed ? indexed_address(unit, value) : value;
    return true;
}

/* From a unit of the main file, which may be the skeleton of the one that is asked about. */
static void take_bases(const debug_entry *unit, void *data) {
    unit_lists *lists = data;
    uint64_t addresses = entry_offset(unit, DW_AT_addr_base) + entry_offset(unit, DW_AT_GNU_addr_base);
    lists->context.addresses = from_offset(section_of(unit->info, &unit->info->main, ADDRESSES), addresses);
    entry_address(unit, DW_AT_low_pc, &lists->context, &lists->context.base);
    lists->table[RANGES] = entry_offset(unit, DW_AT_rnglists_base);
    lists->table[LOCATIONS] = entry_offset(unit, DW_AT_loclists_base);
    if (lists->context.split) lists->start[RANGES] = entry_offset(unit, DW_AT_GNU_ranges_base);
}

/* A split unit's lists start where a package's index says, and their tables follow one header. */
static void place_split_lists(const debug_entry *e, unit_lists *lists) {
    Dwarf_Debug_Fission_Per_CU package = {};
    ok(e->info, dwarf_get_debugfission_for_die(e->die, &package, &e->info->error));
    lists->start[LOCATIONS] = package.pcu_offset[DW_SECT_LOCLISTS];
    if (lists->context.version >= 5) lists->start[RANGES] = package.pcu_offset[DW_SECT_RNGLISTS];
    for (list_kind kind = RANGES; kind <= LOCATIONS; kind++)
        lists->table[kind] = lists->start[kind] + (lists->offset_size == 8 ? 20 : 12);
}

static const unit_lists *lists_of(const debug_entry *e) {
    debug_info *info = e->info;
    Dwarf_Off offset = 0;
    Dwarf_Half version = 0, offset_size = 0;
    ok(info, dwarf_CU_dieoffset_given_die(e->die, &offset, &info->error));
    entry_ref unit = file_of(e->ref) << OFFSET_BITS | offset;
    if (unit == info->lists.unit) return &info->lists;
    dwarf_get_version_of_die(e->die, &version, &offset_size);
    unit_lists lists = {unit, {.version = version, .split = file_of(unit) >= FIRST_SPLIT_FILE}, offset_size};
    debug_visit(info, debug_home(info, unit), take_bases, &lists);
    if (lists.context.split) place_split_lists(e, &lists);
    info->lists = lists;
    return &info->lists;
}

static list_reader open_list(const debug_entry *e, const attribute *a, list_kind kind) {
    debug_info *info = e->info;
    const unit_lists *lists = lists_of(e);
    bool modern = lists->context.version >= 5, indexed = a->form == DW_FORM_rnglistx || a->form == DW_FORM_loclistx;
    debug_file *file = lists->context.split && (modern || kind == LOCATIONS) ? &info->split : &info->main;
    reader section = section_of(info, file, (modern ? RANGES_5 : RANGES_4) + kind);
    Dwarf_Unsigned value = 0;
    section.failed |= !ok(info, (indexed ? dwarf_formudata : dwarf_global_formref)(a->value, &value, &info->error));
    reader start = from_offset(section, indexed ? lists->table[kind] : lists->start[kind]);
    if (indexed) {
        reader cell = from_offset(start, value * lists->offset_size);
        value = read_fixed(&cell, lists->offset_size);
        start.failed |= cell.failed;
    }
    return (list_reader){lists->context, from_offset(start, value), kind == LOCATIONS};
}

static bool next_entry(debug_info *info, list_reader *list, list_entry *entry) {
    if (next_list_entry(list, entry)) return true;
    if (list->entries.failed) note(info, DAMAGED, list->of_locations ? "a list of locations" : "a list of ranges");
    return false;
}

/* The linker leaves the debug information of the code that it drops, at address 0 or thereabouts. */
static bool is_code(const debug_info *info, uint64_t address) {
    const bina_section *section = bina_section_at(&info->image->binary, address);
    return section && section->executable;
}

static void add_range(const debug_entry *e, arena *memory, range_vec *ranges, uint64_t low, uint64_t high) {
    if (low < high && is_code(e->info, low)) PUSH(memory, *ranges, (bina_range){low, high - low});
}

void entry_ranges(const debug_entry *e, arena *memory, range_vec *ranges) {
    attribute a SCOPED = read_attribute(e, DW_AT_ranges);
    list_entry range;
    if (a.form) {
        for (list_reader list = open_list(e, &a, RANGES); next_entry(e->info, &list, &range);)
            add_range(e, memory, ranges, range.low, range.high);
        return;
    }
    const list_context *unit = &lists_of(e)->context;
    int64_t size = 0;
    if (!entry_address(e, DW_AT_low_pc, unit, &range.low)) return;
    if (!entry_address(e, DW_AT_high_pc, unit, &range.high)) {
        entry_number(e, DW_AT_high_pc, &size);
        range.high = range.low + (uint64_t)size;
    }
    add_range(e, memory, ranges, range.low, range.high);
}

/* The bytes of an expression that is stored in the attribute itself. */
static bool read_expression(debug_info *info, const attribute *a, reader *expression) {
    Dwarf_Unsigned size;
    Dwarf_Ptr bytes;
    Dwarf_Block *block;
    if (a->form == DW_FORM_exprloc) {
        if (!ok(info, dwarf_formexprloc(a->value, &size, &bytes, &info->error))) return false;
    } else {
        if (a->form != DW_FORM_block1 || !ok(info, dwarf_formblock(a->value, &block, &info->error))) return false;
        size = block->bl_len;
        bytes = block->bl_data;
    }
    *expression = (reader){bytes, (const uint8_t *)bytes + size};
    return true;
}

void entry_locations(const debug_entry *e, unsigned name, arena *memory, location_vec *locations) {
    attribute a SCOPED = read_attribute(e, name);
    list_entry entry = {0, UINT64_MAX};
    simple_location location;
    if (read_expression(e->info, &a, &entry.expression)) {
        if (read_simple_location(&lists_of(e)->context, entry, &location)) PUSH(memory, *locations, location);
    } else if (a.form == DW_FORM_sec_offset || a.form == DW_FORM_loclistx || a.form == DW_FORM_data4) {
        for (list_reader list = open_list(e, &a, LOCATIONS); next_entry(e->info, &list, &entry);)
            if (read_simple_location(&list.unit, entry, &location)) PUSH(memory, *locations, location);
    }
}

/* Takes out each "/." and "/dir/..", which compilers leave in. */
static const char *tidy(char *path) {
    for (char *dot; (dot = strstr(path, "/./"));) memmove(dot, dot + 2, strlen(dot + 2) + 1);
    char real[PATH_MAX];
    if (path[0] == '/' && strstr(path, "/../") && realpath(path, real) && strlen(real) < strlen(path))
        memcpy(path, real, strlen(real) + 1);
    return path;
}

static void read_files(const debug_entry *unit, bool from_zero, file_vec *files) {
    debug_info *info = unit->info;
    char **names;
    Dwarf_Signed count;
    if (!ok(info, dwarf_srcfiles(unit->die, &names, &count, &info->error))) return;
    if (!from_zero) PUSH(info->memory, *files, nullptr);
    for (Dwarf_Signed i = 0; i < count; i++) {
        PUSH(info->memory, *files, tidy(arena_format(info->memory, "%s", names[i])));
        dwarf_dealloc(info->main.handle, names[i], DW_DLA_STRING);
    }
    dwarf_dealloc(info->main.handle, names, DW_DLA_LIST);
}

static bool read_row(debug_info *info, Dwarf_Line line, line_row *row) {
    Dwarf_Unsigned address, number, file, column;
    Dwarf_Bool ends;
    if (!ok(info, dwarf_lineaddr(line, &address, &info->error)) ||
        !ok(info, dwarf_lineno(line, &number, &info->error)) ||
        !ok(info, dwarf_line_srcfileno(line, &file, &info->error)) ||
        !ok(info, dwarf_lineoff_b(line, &column, &info->error)) ||
        !ok(info, dwarf_lineendsequence(line, &ends, &info->error)))
        return false;
    *row = (line_row){2 * address + !ends, ends ? 0 : (uint32_t)number, file & 0x3fffff, column >> 10 ? 0 : column};
    return true;
}

void entry_lines(const debug_entry *unit, file_vec *files, arena *scratch, line_vec *rows) {
    debug_info *info = unit->info;
    Dwarf_Unsigned version;
    Dwarf_Small tables;
    Dwarf_Line_Context context;
    Dwarf_Line *lines;
    Dwarf_Signed count = 0;
    if (!ok(info, dwarf_srclines_b(unit->die, &version, &tables, &context, &info->error))) return;
    read_files(unit, version >= 5, files);
    if (!ok(info, dwarf_srclines_from_linecontext(context, &lines, &count, &info->error))) count = 0;
    line_program program = {.code.failed = true};
    if (version >= 5)
        program = line_program_at(section_of(info, &info->main, LINES), entry_offset(unit, DW_AT_stmt_list));
    bool starting = true, dropped = false;
    line_row row;
    for (Dwarf_Signed i = 0; i < count && read_row(info, lines[i], &row); i++) {
        if (next_row_has_default_file(&program)) row.file = 1;
        if (starting) dropped = !is_code(info, row.key / 2);
        /* Of the rows at one address, the last holds. */
        if (!starting && !dropped && rows->at[rows->count - 1].key / 2 == row.key / 2) rows->count--;
        if (!dropped) PUSH(scratch, *rows, row);
        starting = row.key % 2 == 0;
    }
    dwarf_srclines_dealloc_b(context);
}
