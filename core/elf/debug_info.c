#include "elf/debug_info.h"
#include "elf/line_files.h"

#include <libdwarf.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The releases after 20210528, which have a version macro, changed these four calls. */
#ifdef DW_LIBDWARF_VERSION
#define OLD_LIBDWARF false
#else
#define OLD_LIBDWARF true
#define dwarf_init_b(fd, ...) dwarf_init_b(fd, DW_DLC_READ, __VA_ARGS__)
#define dwarf_finish(handle) dwarf_finish(handle, &(Dwarf_Error){})
#define dwarf_dealloc_ranges dwarf_ranges_dealloc
#define dwarf_dealloc_loc_head_c dwarf_loc_head_c_dealloc
#endif

/* The high bits of a reference tell the file. Each split unit counts as one. */
enum { OFFSET_BITS = 40, MAIN_FILE = 0, SHARED_FILE = 1, FIRST_SPLIT_FILE = 2, DEEPEST = 256, ZSTD_COMPRESSION = 2 };

typedef struct split_unit {
    const char *path;
    entry_ref skeleton;
} split_unit;

typedef struct debug_file {
    elf_file elf;
    Dwarf_Debug handle;
} debug_file;

struct debug_info {
    const image *image;
    arena *memory;
    const char *_Atomic *problem;
    Dwarf_Debug main;
    reader lines;
    debug_file shared;
    debug_file split; /* one at a time, since a program can have more of them than a process has descriptors */
    VEC(split_unit) splits;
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

/* libdwarf crashes where the header of a table of lists is damaged. Compressed ones have a checksum. */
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

static Dwarf_Debug open_handle(debug_info *info, const elf_file *file) {
    static const char *const lists[] = {".debug_rnglists", ".debug_loclists", ".debug_rnglists.dwo",
                                        ".debug_loclists.dwo"};
    for (size_t i = 0; i < LENGTH(lists); i++) {
        if (lists_are_whole(file, lists[i])) continue;
        note(info, DAMAGED, lists[i]);
        return nullptr;
    }
    const Elf64_Shdr *section = elf_section_named(file, ".debug_info");
    const uint8_t *header = section && section->sh_flags & SHF_COMPRESSED ? elf_section_bytes(file, section) : nullptr;
    if (header && section->sh_size && *header == ZSTD_COMPRESSION) {
        note(info, "libdwarf cannot read zstd: `objcopy --decompress-debug-sections %s` brings the lines", file->path);
        return nullptr;
    }
    Dwarf_Debug handle = nullptr;
    int status = dwarf_init_b(file->fd, DW_GROUPNUMBER_ANY, nullptr, nullptr, &handle, &info->error);
    if (ok(info, status)) return handle;
    if (status == DW_DLV_ERROR) dwarf_dealloc_error(nullptr, info->error);
    return nullptr;
}

static void close_handle(Dwarf_Debug handle) {
    if (handle) dwarf_finish(handle);
}

static void close_file(debug_file *file) {
    close_handle(file->handle);
    if (file->elf.elf) elf_file_close(&file->elf);
    *file = (debug_file){};
}

static bool open_file(debug_info *info, debug_file *file, const char *path) {
    bina_error ignored;
    if (elf_file_open(&file->elf, path, &ignored)) {
        file->handle = open_handle(info, &file->elf);
    } else {
        elf_file_close(&file->elf);
        *file = (debug_file){};
    }
    return file->handle;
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
        ok(info, dwarf_set_tied_dbg(info->main, info->shared.handle, &info->error));
    } else {
        note(info, "its shared debug file %s is missing, and with it some names", name);
    }
}

debug_info *debug_open(const image *self, arena *memory, const char *_Atomic *problem) {
    debug_info *info = NEW(memory, debug_info, 1);
    *info = (debug_info){.image = self, .memory = memory, .problem = problem};
    const elf_file *file = self->debug.elf ? &self->debug : &self->file;
    if (!elf_section_named(file, ".debug_info") && !elf_section_named(file, ".zdebug_info")) return info;
    if (!(info->main = open_handle(info, file))) return info;
    open_shared(info, file);
    info->lines = line_section(file, memory);
    return info;
}

void debug_close(debug_info *info) {
    close_file(&info->split);
    close_handle(info->main);
    close_file(&info->shared);
}

static uint64_t file_of(entry_ref ref) { return ref >> OFFSET_BITS; }

static bool open_split(debug_info *info, const char *path) {
    if (info->split.handle && !strcmp(info->split.elf.path, path)) return true;
    close_file(&info->split);
    return open_file(info, &info->split, path) &&
           ok(info, dwarf_set_tied_dbg(info->split.handle, info->main, &info->error));
}

static Dwarf_Debug handle_of(debug_info *info, uint64_t file) {
    if (file < FIRST_SPLIT_FILE) return file == MAIN_FILE ? info->main : info->shared.handle;
    if (file - FIRST_SPLIT_FILE >= info->splits.count) return nullptr;
    return open_split(info, info->splits.at[file - FIRST_SPLIT_FILE].path) ? info->split.handle : nullptr;
}

entry_ref debug_home(const debug_info *info, entry_ref ref) {
    uint64_t file = file_of(ref);
    return file == MAIN_FILE ? ref : file == SHARED_FILE ? 0 : info->splits.at[file - FIRST_SPLIT_FILE].skeleton;
}

static void visit_die(debug_info *info, uint64_t file, Dwarf_Die die, entry_visitor *visit, void *data) {
    Dwarf_Off offset;
    Dwarf_Half tag;
    if (info->depth == DEEPEST || !ok(info, dwarf_dieoffset(die, &offset, &info->error)) ||
        !ok(info, dwarf_tag(die, &tag, &info->error)))
        return;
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

static void take_ref(const debug_entry *e, void *ref) { *(entry_ref *)ref = e->ref; }

entry_ref debug_full_unit(const debug_entry *unit) {
    debug_info *info = unit->info;
    const char *name = entry_string(unit, entry_has(unit, DW_AT_dwo_name) ? DW_AT_dwo_name : DW_AT_GNU_dwo_name);
    if (!name) return unit->ref;
    const char *folder = entry_string(unit, DW_AT_comp_dir), *last = strrchr(name, '/');
    const char *path = name[0] == '/' || !folder ? name : arena_format(info->memory, "%s/%s", folder, name);
    if (access(path, R_OK) != 0) path = beside(info, info->image->file.path, last ? last + 1 : name);
    PUSH(info->memory, info->splits, (split_unit){path, unit->ref});
    entry_ref full = 0;
    visit_units(info, FIRST_SPLIT_FILE + info->splits.count - 1, take_ref, &full);
    if (!full) note(info, "the split debug file %s is missing, and with it inlined calls and variables", name);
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

uint64_t entry_base(const debug_entry *unit) {
    Dwarf_Addr low;
    return ok(unit->info, dwarf_lowpc(unit->die, &low, &unit->info->error)) ? low : 0;
}

/* The linker leaves the debug information of the code that it drops, at address 0 or thereabouts. */
static bool is_code(const debug_info *info, uint64_t address) {
    const bina_section *section = bina_section_at(&info->image->binary, address);
    return section && section->executable;
}

static void add_range(const debug_entry *e, arena *memory, range_vec *ranges, uint64_t low, uint64_t high) {
    if (low < high && is_code(e->info, low)) PUSH(memory, *ranges, (bina_range){low, high - low});
}

static void read_ranges_4(const debug_entry *e, uint64_t offset, uint64_t base, arena *memory, range_vec *ranges) {
    Dwarf_Debug handle = handle_of(e->info, file_of(e->ref));
    Dwarf_Ranges *list;
    Dwarf_Signed count;
    Dwarf_Off real_offset;
    if (!ok(e->info, dwarf_get_ranges_b(handle, offset, e->die, &real_offset, &list, &count, nullptr, &e->info->error)))
        return;
    for (const Dwarf_Ranges *r = list; r < list + count; r++) {
        if (r->dwr_type == DW_RANGES_ADDRESS_SELECTION) base = r->dwr_addr2;
        if (r->dwr_type == DW_RANGES_ENTRY) add_range(e, memory, ranges, base + r->dwr_addr1, base + r->dwr_addr2);
    }
    dwarf_dealloc_ranges(handle, list, count);
}

typedef struct range_list {
    const debug_entry *entry;
    uint64_t base;
    arena *memory;
    range_vec *ranges;
} range_list;

static bool resolve_address(const debug_entry *e, Dwarf_Unsigned *index) {
    return ok(e->info, dwarf_debug_addr_index_to_addr(e->die, *index, index, &e->info->error));
}

/* False at the end of the list. */
static bool take_range(range_list *list, unsigned kind, Dwarf_Unsigned first, Dwarf_Unsigned second) {
    bool indexed = kind == DW_RLE_base_addressx || kind == DW_RLE_startx_endx || kind == DW_RLE_startx_length;
    if (kind == DW_RLE_end_of_list || (indexed && !resolve_address(list->entry, &first)) ||
        (kind == DW_RLE_startx_endx && !resolve_address(list->entry, &second)))
        return false;
    uint64_t base = kind == DW_RLE_offset_pair ? list->base : 0;
    if (kind == DW_RLE_startx_length || kind == DW_RLE_start_length) second += first;
    if (kind == DW_RLE_base_address || kind == DW_RLE_base_addressx) {
        list->base = first;
    } else {
        add_range(list->entry, list->memory, list->ranges, base + first, base + second);
    }
    return true;
}

static void read_ranges_5(range_list *list, const attribute *a, uint64_t value) {
    debug_info *info = list->entry->info;
    Dwarf_Rnglists_Head head;
    Dwarf_Unsigned count, unused, first, second;
    if (!ok(info, dwarf_rnglists_get_rle_head(a->value, a->form, value, &head, &count, &unused, &info->error))) return;
    for (Dwarf_Unsigned i = 0; i < count; i++) {
        unsigned size, kind;
        Dwarf_Bool unavailable;
        int status = dwarf_get_rnglists_entry_fields_a(head, i, &size, &kind, &first, &second, &unavailable, &unused,
                                                       &unused, &info->error);
        if (!ok(info, status) || !take_range(list, kind, first, second)) break;
    }
    dwarf_dealloc_rnglists_head(head);
}

/* The old libdwarf refuses an index into a split file's one table, since no attribute says where that starts. It has
 * loaded the table by now, and would leak it if asked to again. */
static void read_split_ranges(range_list *list, uint64_t index) {
    debug_info *info = list->entry->info;
    Dwarf_Debug handle = info->split.handle;
    Dwarf_Unsigned unused, offset, end, first, second;
    if (!ok(info, dwarf_get_rnglist_context_basics(handle, 0, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr,
                                                   nullptr, nullptr, nullptr, &end, &info->error)) ||
        !ok(info, dwarf_get_rnglist_offset_index_value(handle, 0, index, &unused, &offset, &info->error)))
        return;
    unsigned size, kind;
    while (ok(info, dwarf_get_rnglist_rle(handle, 0, offset, end, &size, &kind, &first, &second, &info->error)) &&
           take_range(list, kind, first, second))
        offset += size;
}

void entry_ranges(const debug_entry *e, uint64_t base, arena *memory, range_vec *ranges) {
    Dwarf_Error *error = &e->info->error;
    attribute a SCOPED = read_attribute(e, DW_AT_ranges);
    Dwarf_Unsigned value, low, high;
    Dwarf_Half version, form;
    enum Dwarf_Form_Class class_;
    if (!a.form) {
        if (ok(e->info, dwarf_highpc_b(e->die, &high, &form, &class_, error)) &&
            ok(e->info, dwarf_lowpc(e->die, &low, error)))
            add_range(e, memory, ranges, low, class_ == DW_FORM_CLASS_ADDRESS ? high : low + high);
    } else if (ok(e->info,
                  (a.form == DW_FORM_rnglistx ? dwarf_formudata : dwarf_global_formref)(a.value, &value, error))) {
        dwarf_get_version_of_die(e->die, &version, &form);
        range_list list = {e, base, memory, ranges};
        if (version < 5) {
            read_ranges_4(e, value, base, memory, ranges);
        } else if (OLD_LIBDWARF && a.form == DW_FORM_rnglistx && file_of(e->ref) >= FIRST_SPLIT_FILE) {
            read_split_ranges(&list, value);
        } else {
            read_ranges_5(&list, &a, value);
        }
    }
}

static bool read_location(const debug_entry *e, Dwarf_Loc_Head_c head, Dwarf_Unsigned index,
                          simple_location *location) {
    Dwarf_Error *error = &e->info->error;
    Dwarf_Small kind, source, operation;
    Dwarf_Unsigned raw_low, raw_high, low, high, count, unused, operand, second;
    Dwarf_Bool unavailable = false;
    Dwarf_Locdesc_c description;
    int status = dwarf_get_locdesc_entry_d(head, index, &kind, &raw_low, &raw_high, &unavailable, &low, &high, &count,
                                           &description, &source, &unused, &unused, error);
    if (!ok(e->info, status) || unavailable || count != 1) return false;
    status = dwarf_get_location_op_value_c(description, 0, &operation, &operand, &second, &unused, &unused, error);
    if (!ok(e->info, status)) return false;
    if (operation == DW_OP_addrx || operation == DW_OP_GNU_addr_index) {
        if (!resolve_address(e, &operand)) return false;
        operation = DW_OP_addr;
    }
    bool everywhere = source == DW_LKIND_expression;
    *location = (simple_location){everywhere ? 0 : low, everywhere ? UINT64_MAX : high, operand, second, operation};
    return true;
}

void entry_locations(const debug_entry *e, unsigned name, arena *memory, location_vec *locations) {
    attribute a SCOPED = read_attribute(e, name);
    Dwarf_Loc_Head_c head;
    Dwarf_Unsigned count;
    /* An operation that this libdwarf does not know is no damage: the variable just has no simple place. */
    if (!a.form || dwarf_get_loclist_c(a.value, &head, &count, &e->info->error) != DW_DLV_OK) return;
    simple_location location;
    for (Dwarf_Unsigned i = 0; i < count; i++)
        if (read_location(e, head, i, &location)) PUSH(memory, *locations, location);
    dwarf_dealloc_loc_head_c(head);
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
        dwarf_dealloc(info->main, names[i], DW_DLA_STRING);
    }
    dwarf_dealloc(info->main, names, DW_DLA_LIST);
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
    attribute start SCOPED = read_attribute(unit, DW_AT_stmt_list);
    Dwarf_Off offset;
    line_program program = {.code.failed = true};
    if (version >= 5 && start.form && ok(info, dwarf_global_formref(start.value, &offset, &info->error)))
        program = line_program_at(info->lines, offset);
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
