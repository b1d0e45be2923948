/* An object file is linked on its own, in a copy in memory, so that all later steps see addresses as in a program. Its
 * sections get addresses, and each undefined symbol a stub past the last of them. */
#include "base/error.h"
#include "elf/compressed.h"
#include "elf/parts.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { STUB_SIZE = 16, SLOT_OFFSET = 8, MAX_ALIGNMENT = 4096 };

typedef struct linker {
    image *self;
    uint8_t *copy;
    uint64_t *addresses; /* of each section */
    size_t section_count;
    uint64_t stubs; /* the address of the first */
    elf_table symbols;
    const Elf32_Word *large_indices; /* for symbols whose section's number does not fit st_shndx */
} linker;

static void place_sections(linker *link, bool code) {
    const elf_file *file = &link->self->file;
    uint8_t *headers = link->copy + elf64_getehdr(file->elf)->e_shoff;
    for (size_t i = 1; i < link->section_count; i++) {
        Elf64_Shdr section = *elf64_getshdr(elf_getscn(file->elf, i));
        if (!(section.sh_flags & SHF_ALLOC) || !(section.sh_flags & SHF_EXECINSTR) == code) continue;
        uint64_t alignment = section.sh_addralign - 1 < MAX_ALIGNMENT ? section.sh_addralign : 1;
        section.sh_addr = link->addresses[i] = (link->stubs + alignment - 1) / alignment * alignment;
        link->stubs = section.sh_addr + section.sh_size;
        memcpy(headers + i * sizeof section, &section, sizeof section);
    }
}

static bool is_outside(const Elf64_Sym *symbol) {
    return symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_COMMON;
}

static uint64_t symbol_address(const linker *link, size_t index) {
    const Elf64_Sym *symbol = (const Elf64_Sym *)link->symbols.entries + index;
    if (is_outside(symbol)) return index ? link->stubs + index * STUB_SIZE : 0;
    size_t section = symbol->st_shndx == SHN_XINDEX && link->large_indices ? link->large_indices[index]
                     : symbol->st_shndx < SHN_LORESERVE                    ? symbol->st_shndx
                                                                           : 0;
    return symbol->st_value + (section < link->section_count ? link->addresses[section] : 0);
}

/* libdwarf applies the relocations of the debug sections once more, from the symbols' new values. */
static void place_symbols(linker *link) {
    image *self = link->self;
    for (size_t i = 1; i < link->symbols.count; i++) {
        Elf64_Sym symbol = ((const Elf64_Sym *)link->symbols.entries)[i];
        const char *name = elf_strptr(self->file.elf, link->symbols.header->sh_link, symbol.st_name);
        symbol.st_value = symbol_address(link, i);
        memcpy(link->copy + link->symbols.header->sh_offset + i * sizeof symbol, &symbol, sizeof symbol);
        if (!name || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) continue;
        slot entry = {link->stubs + i * STUB_SIZE, arena_format(&self->memory, "%s", name)};
        if (is_outside(&symbol)) PUSH(&self->memory, self->stubs, entry);
        entry.address += SLOT_OFFSET;
        entry.value = is_outside(&symbol) ? 0 : symbol.st_value;
        PUSH(&self->memory, self->slots, entry);
    }
}

static void relocate(linker *link, elf_table relocations) {
    size_t index = relocations.header->sh_info;
    const Elf64_Shdr *target = elf64_getshdr(elf_getscn(link->self->file.elf, index));
    if (!target || target->sh_flags & SHF_COMPRESSED || !elf_section_bytes(&link->self->file, target)) return;
    for (size_t i = 0; i < relocations.count; i++) {
        const Elf64_Rela *each = (const Elf64_Rela *)relocations.entries + i;
        arch_relocation how = link->self->arch->relocation(ELF64_R_TYPE(each->r_info));
        size_t symbol = ELF64_R_SYM(each->r_info);
        if (symbol >= link->symbols.count || each->r_offset >= target->sh_size ||
            how.size > target->sh_size - each->r_offset)
            continue;
        uint64_t value = how.kind == RELOCATION_GOT_LOAD ? link->stubs + symbol * STUB_SIZE + SLOT_OFFSET
                                                         : symbol_address(link, symbol);
        value += (uint64_t)each->r_addend;
        if (how.kind != RELOCATION_ABSOLUTE) value -= link->addresses[index] + each->r_offset;
        memcpy(link->copy + target->sh_offset + each->r_offset, &value, how.size);
    }
}

static void link_copy(void *data) {
    linker *link = data;
    Elf *elf = link->self->file.elf;
    memcpy(link->copy, link->self->file.bytes, link->self->file.size);
    elf_getshdrnum(elf, &link->section_count);
    link->addresses = NEW(&link->self->memory, uint64_t, link->section_count);
    place_sections(link, true);
    place_sections(link, false);
    link->stubs = (link->stubs / MAX_ALIGNMENT + 1) * MAX_ALIGNMENT;
    for (Elf_Scn *each = nullptr; !link->symbols.count && (each = elf_nextscn(elf, each));)
        link->symbols = elf_symbols_of(each);
    for (Elf_Scn *each = nullptr; (each = elf_nextscn(elf, each));) {
        elf_table indices = elf_table_of(each, SHT_SYMTAB_SHNDX, sizeof(Elf32_Word));
        if (indices.count >= link->symbols.count) link->large_indices = indices.entries;
    }
    place_symbols(link);
    for (Elf_Scn *each = nullptr; (each = elf_nextscn(elf, each));) {
        elf_table relocations = elf_table_of(each, SHT_RELA, sizeof(Elf64_Rela));
        if (relocations.count) relocate(link, relocations);
    }
}

/* Relocations apply to a section's inflated bytes. If it is damaged, the reader of debug information will say so. */
static void inflate_object(elf_file *file) {
    elf_file copy = {};
    bool inflated = has_compressed_sections(file, false) && open_inflated(&copy, file, nullptr);
    elf_file_close(inflated ? file : &copy);
    if (inflated) *file = copy;
}

bool link_object(image *self, bina_error *error) {
    inflate_object(&self->file);
    elf_file original = self->file;
    linker link = {self, MAP_FAILED};
    int fd = memfd_create("object", MFD_CLOEXEC);
    if (fd >= 0 && !ftruncate(fd, (off_t)original.size))
        link.copy = mmap(nullptr, original.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    bool linked = link.copy != MAP_FAILED && attempt(link_copy, &link);
    if (!linked) fail(error, "cannot copy %s into memory: %s", original.path, strerror(errno));
    if (link.copy != MAP_FAILED) munmap(link.copy, original.size);
    self->file = (elf_file){.path = original.path, .fd = fd};
    elf_file_close(&original);
    return linked && elf_file_map(&self->file, error);
}
