/* What the loader writes: GOT slots, the PLT stubs that jump through them, and pointers in the data. */
#include "base/sorted.h"
#include "elf/parts.h"

#include <string.h>

#ifndef SHT_RELR
#define SHT_RELR 19
#endif

typedef void relocation_visitor(image *self, relocation_kind kind, slot *filled);

static void visit_table(image *self, elf_table table, relocation_visitor *visit) {
    elf_table symbols = elf_symbols_of(elf_getscn(self->file.elf, table.header->sh_link));
    for (size_t i = 0; i < table.count; i++) {
        const Elf64_Rela *each = (const Elf64_Rela *)table.entries + i;
        relocation_kind kind = self->arch->relocation(ELF64_R_TYPE(each->r_info)).kind;
        slot filled = {.address = each->r_offset, .value = (uint64_t)each->r_addend, .ifunc = kind == RELOCATION_IFUNC};
        size_t index = ELF64_R_SYM(each->r_info);
        if (index && index < symbols.count) {
            const Elf64_Sym *symbol = (const Elf64_Sym *)symbols.entries + index;
            filled.name = elf_strptr(self->file.elf, symbols.header->sh_link, symbol->st_name);
            filled.value = symbol->st_shndx == SHN_UNDEF ? 0 : filled.value + symbol->st_value;
            filled.ifunc = symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC;
        }
        visit(self, kind, &filled);
    }
}

static void visit_relocations(image *self, relocation_visitor *visit) {
    for (Elf_Scn *each = nullptr; (each = elf_nextscn(self->file.elf, each));) {
        elf_table table = elf_table_of(each, SHT_RELA, sizeof(Elf64_Rela));
        if (table.count && table.header->sh_flags & SHF_ALLOC) visit_table(self, table, visit);
    }
}

static void add_slot(image *self, relocation_kind kind, slot *filled) {
    if (kind == RELOCATION_SLOT || kind == RELOCATION_IFUNC) PUSH(&self->memory, self->slots, *filled);
}

/* Linkers differ in the layout of a stub, but each is a run of instructions that ends in a jump through its slot. */
static void find_stubs(image *self, const bina_section *section) {
    arch_step step;
    for (uint64_t at = 0, start = 0; at < section->size; at += step.size) {
        self->arch->step(section->bytes + at, section->size - at, section->address + at, &step);
        const slot *through = step.flow == BINA_FLOW_JUMP_INDIRECT ? image_slot(self, step.target) : nullptr;
        if (through) {
            slot stub = *through;
            stub.address = section->address + start;
            stub.size = (uint32_t)(at + step.size - start);
            PUSH(&self->memory, self->stubs, stub);
        }
        if (step.padding || step.flow != BINA_FLOW_NEXT) start = at + step.size;
    }
}

void read_slots(image *self) {
    visit_relocations(self, add_slot);
    SORT_BY(self->slots.at, self->slots.count, address);
    for (uint32_t i = 0; i < self->binary.section_count; i++) {
        const bina_section *section = &self->binary.sections[i];
        if (section->stubs && section->executable) find_stubs(self, section);
    }
}

static const slot *find(const slot_vec *list, uint64_t address) {
    const slot *found = FLOOR(list->at, list->count, address, address);
    return found && found->address == address ? found : nullptr;
}

const slot *image_slot(const image *self, uint64_t address) { return find(&self->slots, address); }
const slot *image_stub(const image *self, uint64_t address) { return find(&self->stubs, address); }

const char *bina_slot_name(const bina_binary *binary, uint64_t address) {
    const slot *found = image_slot(image_of(binary), address);
    return found ? found->name : nullptr;
}

static bool stored_word(const image *self, uint64_t address, uint64_t *value) {
    size_t available;
    const uint8_t *bytes = bina_bytes(&self->binary, address, &available);
    if (available >= sizeof *value) memcpy(value, bytes, sizeof *value);
    return available >= sizeof *value;
}

static void note_code_pointer(image *self, uint64_t value) {
    const bina_section *section = bina_section_at(&self->binary, value);
    if (section && section->executable) PUSH(&self->memory, self->code_pointers, value);
}

static void add_pointer(image *self, relocation_kind kind, slot *filled) {
    uint64_t stored;
    if (kind == RELOCATION_OTHER || !filled->value) return;
    note_code_pointer(self, filled->value);
    /* GNU ld stores the addend in place too, and lld does not. */
    if (stored_word(self, filled->address, &stored) && !stored) PUSH(&self->memory, self->unstored, *filled);
}

/* An even entry is a place; an odd one is a bitmap of the 63 words after the last that was covered. */
static void add_packed_pointers(image *self, const uint8_t *entries, uint64_t size) {
    for (uint64_t at = 0, place = 0, entry, value; size - at >= sizeof entry; at += sizeof entry) {
        memcpy(&entry, entries + at, sizeof entry);
        if (entry % 2 == 0) place = entry;
        for (uint64_t bits = entry % 2 ? entry >> 1 : 1; bits; bits &= bits - 1)
            if (stored_word(self, place + sizeof value * __builtin_ctzll(bits), &value)) note_code_pointer(self, value);
        place += sizeof value * (entry % 2 ? 63 : 1);
    }
}

static void add_likely_pointers(image *self, const bina_section *section) {
    uint64_t value;
    for (uint64_t at = -section->address % sizeof value; at + sizeof value <= section->size; at += sizeof value) {
        memcpy(&value, section->bytes + at, sizeof value);
        if (value) note_code_pointer(self, value);
    }
}

static void read_pointers(void *data) {
    image *self = data;
    visit_relocations(self, add_pointer);
    for (Elf_Scn *each = nullptr; (each = elf_nextscn(self->file.elf, each));) {
        const Elf64_Shdr *section = elf64_getshdr(each);
        if (section->sh_type == SHT_RELR)
            add_packed_pointers(self, elf_section_bytes(&self->file, section), section->sh_size);
    }
    for (uint32_t i = 0; i < self->binary.section_count && !self->binary.position_independent; i++) {
        const bina_section *section = &self->binary.sections[i];
        if (section->bytes && !section->executable && strncmp(section->name, ".eh_frame", 9) != 0)
            add_likely_pointers(self, section);
    }
    sort_addresses(&self->code_pointers);
    SORT_BY(self->unstored.at, self->unstored.count, address);
}

const address_vec *image_code_pointers(image *self) {
    if (!image_once(self, &self->pointers_read, read_pointers)) out_of_memory();
    return &self->code_pointers;
}

bool image_pointer(image *self, uint64_t address, uint64_t *value) {
    if (!stored_word(self, address, value)) return false;
    if (*value || !self->binary.position_independent) return true;
    image_code_pointers(self);
    const slot *filled = find(&self->unstored, address);
    if (filled) *value = filled->value;
    return true;
}
