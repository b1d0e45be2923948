/* Links a position-independent image at a higher address, to make room before it. */
#include "patch/rewrite.h"

static void add_at(const rewrite *job, uint64_t address, uint64_t shift) {
    uint64_t *word = loaded_bytes(job, address, sizeof *word);
    if (word) *word += shift;
}

static void shift_relocations(const rewrite *job, Elf64_Rela *entries, size_t count, uint64_t shift, bool lazy) {
    for (Elf64_Rela *entry = entries; entry < entries + count; entry++) {
        relocation_kind kind = job->file->arch->relocation(ELF64_R_TYPE(entry->r_info)).kind;
        if (kind == RELOCATION_REBASE || kind == RELOCATION_IFUNC) entry->r_addend += (int64_t)shift;
        if (kind == RELOCATION_SLOT && lazy) add_at(job, entry->r_offset, shift); /* it leads back into the PLT */
        entry->r_offset += shift;
    }
}

static void shift_packed_relocations(const rewrite *job, uint64_t *entries, size_t count, uint64_t shift) {
    uint64_t next = 0;
    for (uint64_t *entry = entries; entry < entries + count; entry++) {
        if (*entry & 1) {
            for (unsigned bit = 1; bit < 64; bit++, next += 8)
                if (*entry >> bit & 1) add_at(job, next, shift);
        } else {
            add_at(job, *entry, shift);
            next = *entry + 8;
            *entry += shift;
        }
    }
}

static void shift_symbols(Elf64_Sym *symbols, size_t count, uint64_t shift) {
    for (Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++)
        if (symbol->st_value && symbol->st_shndx != SHN_ABS && ELF64_ST_TYPE(symbol->st_info) != STT_TLS)
            symbol->st_value += shift;
}

static bool holds_address(int64_t tag) {
    static const int64_t tags[] = {DT_PLTGOT,        DT_HASH, DT_STRTAB, DT_SYMTAB,     DT_RELA,
                                   DT_INIT,          DT_FINI, DT_JMPREL, DT_INIT_ARRAY, DT_FINI_ARRAY,
                                   DT_PREINIT_ARRAY, DT_RELR, DT_VERSYM, DT_VERDEF,     DT_VERNEED};
    for (size_t i = 0; i < LENGTH(tags); i++)
        if (tags[i] == tag) return true;
    return tag >= DT_ADDRRNGLO && tag <= DT_ADDRRNGHI;
}

void shift_image(rewrite *job, uint64_t shift) {
    Elf64_Ehdr *header = header_of(job);
    uint64_t lazy_table = 0;
    size_t count;
    for (Elf64_Dyn *entry = dynamic_entries(job, &count); count--; entry++) {
        if (entry->d_tag == DT_JMPREL) lazy_table = entry->d_un.d_ptr;
        if (holds_address(entry->d_tag)) entry->d_un.d_ptr += shift;
    }
    Elf64_Shdr *sections = (Elf64_Shdr *)(job->bytes.at + header->e_shoff);
    for (Elf64_Shdr *s = sections; s < sections + header->e_shnum; s++) {
        void *bytes = job->bytes.at + s->sh_offset;
        if (!elf_section_bytes(&job->file->file, s)) bytes = nullptr;
        if (bytes && (s->sh_type == SHT_SYMTAB || s->sh_type == SHT_DYNSYM))
            shift_symbols(bytes, s->sh_size / sizeof(Elf64_Sym), shift);
        if (!(s->sh_flags & SHF_ALLOC)) continue;
        if (bytes && s->sh_type == SHT_RELA)
            shift_relocations(job, bytes, s->sh_size / sizeof(Elf64_Rela), shift, s->sh_addr == lazy_table);
        if (bytes && s->sh_type == SHT_RELR) shift_packed_relocations(job, bytes, s->sh_size / 8, shift);
        s->sh_addr += shift;
    }
    for (Elf64_Phdr *s = segments_of(job); s < segments_of(job) + header->e_phnum; s++) {
        if (!s->p_memsz || s->p_type == PT_GNU_STACK) continue;
        s->p_vaddr += shift;
        s->p_paddr += shift;
    }
    if (header->e_entry) header->e_entry += shift;
}
