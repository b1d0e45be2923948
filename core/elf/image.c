/* The sections of a binary, and the facts in its headers. */
#include "base/error.h"
#include "base/sorted.h"
#include "elf/parts.h"
#include "elf/source.h"
#include "elf/unwind.h"

#include <string.h>

static constexpr uint64_t MAX_CODE_BYTES = (uint64_t)1 << 31; /* which keeps every count and offset within 32 bits */

typedef VEC(bina_section) section_vec;

static bool holds_stubs(const char *name) { return !strncmp(name, ".plt", 4) || !strcmp(name, ".iplt"); }

static void list_sections(image *self, section_vec *list) {
    for (Elf_Scn *each = nullptr; (each = elf_nextscn(self->file.elf, each));) {
        const Elf64_Shdr *from = elf64_getshdr(each);
        bool per_thread = from->sh_type == SHT_NOBITS && from->sh_flags & SHF_TLS; /* has no addresses of its own */
        if (!(from->sh_flags & SHF_ALLOC) || per_thread) continue;
        const char *name = elf_section_name(&self->file, from);
        PUSH(&self->memory, *list,
             {name, from->sh_addr, from->sh_size, elf_section_bytes(&self->file, from), from->sh_flags & SHF_EXECINSTR,
              from->sh_flags & SHF_WRITE, holds_stubs(name)});
    }
}

/* For a file whose section headers were stripped. */
static void list_segments(image *self, section_vec *list) {
    size_t count;
    const Elf64_Phdr *segments = elf_segments(&self->file, &count);
    for (size_t i = 0; i < count; i++) {
        const Elf64_Phdr *from = &segments[i];
        if (from->p_type != PT_LOAD) continue;
        PUSH(&self->memory, *list,
             {"", from->p_vaddr, from->p_filesz, elf_segment_bytes(&self->file, from), from->p_flags & PF_X,
              from->p_flags & PF_W});
    }
}

static bool read_sections(image *self, bina_error *error) {
    section_vec list = {};
    list_sections(self, &list);
    if (!list.count) list_segments(self, &list);
    SORT_BY(list.at, list.count, address);
    uint64_t end = 0, code = 0;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < list.count; i++) {
        bina_section section = list.at[i];
        if (!section.size || section.address < end || section.address + section.size < section.address) continue;
        if (section.executable && !section.bytes)
            return fail(error, "%s lacks its code, as a separate debug file or a truncated one does; name the binary",
                        self->file.path);
        code += section.executable ? section.size : 0;
        end = section.address + section.size;
        list.at[kept++] = section;
    }
    self->binary.sections = list.at;
    self->binary.section_count = kept;
    return code < MAX_CODE_BYTES || fail(error, "%s has over 2 GiB of code, which is bina's limit", self->file.path);
}

static void read_interpreter(image *self) {
    size_t count;
    const Elf64_Phdr *segments = elf_segments(&self->file, &count);
    for (size_t i = 0; i < count; i++) {
        const char *path = (const char *)elf_segment_bytes(&self->file, &segments[i]);
        if (segments[i].p_type == PT_INTERP && path && memchr(path, 0, segments[i].p_filesz))
            self->binary.interpreter = path;
    }
}

/* Returns whether the file is marked as a position-independent executable. */
static bool read_dynamic(image *self) {
    bool marked = false;
    for (Elf_Scn *each = nullptr; (each = elf_nextscn(self->file.elf, each));) {
        elf_table table = elf_table_of(each, SHT_DYNAMIC, sizeof(Elf64_Dyn));
        for (size_t i = 0; i < table.count; i++) {
            const Elf64_Dyn *entry = (const Elf64_Dyn *)table.entries + i;
            if (entry->d_tag == DT_SONAME)
                self->binary.soname = elf_strptr(self->file.elf, table.header->sh_link, entry->d_un.d_val);
            if (entry->d_tag == DT_FLAGS_1 && entry->d_un.d_val & DF_1_PIE) marked = true;
        }
    }
    return marked;
}

static void read_facts(image *self) {
    const Elf64_Ehdr *header = elf64_getehdr(self->file.elf);
    bina_binary *binary = &self->binary;
    read_interpreter(self);
    bool runs = read_dynamic(self) || (binary->interpreter && !binary->soname) || header->e_type == ET_EXEC;
    binary->kind = header->e_type == ET_REL ? BINA_OBJECT : runs ? BINA_EXECUTABLE : BINA_LIBRARY;
    binary->position_independent = header->e_type == ET_DYN;
    binary->entry = header->e_entry;
    binary->build_id = read_build_id(&self->file, &self->memory);
}

bool image_open(image *self, const char *path, unsigned flags, bina_error *error) {
    pthread_mutex_init(&self->lock, nullptr);
    self->flags = flags;
    self->binary.path = arena_format(&self->memory, "%s", path);
    if (!elf_file_open(&self->file, self->binary.path, error)) return false;
    const Elf64_Ehdr *header = elf64_getehdr(self->file.elf);
    uint16_t type = header->e_type;
    self->arch = arch_for_machine(header->e_machine);
    self->binary.isa = &self->arch->isa;
    if (type != ET_REL && type != ET_EXEC && type != ET_DYN)
        return fail(error, "%s is %s; name a program, library or object file", path,
                    type == ET_CORE ? "a core dump" : "an ELF file of an unknown type");
    if ((type == ET_REL && !link_object(self, error)) || !read_sections(self, error)) return false;
    read_facts(self);
    if (!(flags & BINA_NO_DEBUG)) find_debug_file(self);
    if (type != ET_REL) read_slots(self);
    read_symbols(self);
    read_unwind_entries(self);
    return true;
}

void image_close(image *self) {
    source_close(self);
    elf_file_close(&self->debug);
    elf_file_close(&self->file);
    pthread_mutex_destroy(&self->lock);
    arena_free(&self->memory);
}

bool image_once(image *self, atomic_bool *done, void (*work)(void *image)) {
    if (*done) return true;
    pthread_mutex_lock(&self->lock);
    if (!*done) *done = attempt(work, self);
    pthread_mutex_unlock(&self->lock);
    return *done;
}

const bina_section *bina_section_at(const bina_binary *binary, uint64_t address) {
    const bina_section *section = FLOOR(binary->sections, binary->section_count, address, address);
    return section && address - section->address < section->size ? section : nullptr;
}

const uint8_t *bina_bytes(const bina_binary *binary, uint64_t address, size_t *available) {
    const bina_section *section = bina_section_at(binary, address);
    *available = section && section->bytes ? section->address + section->size - address : 0;
    return *available ? section->bytes + (address - section->address) : nullptr;
}

bool bina_decode_at(const bina_binary *binary, uint64_t address, bina_op *op) {
    size_t available;
    const uint8_t *bytes = bina_bytes(binary, address, &available);
    return bina_decode(binary->isa, bytes, available, address, op);
}
