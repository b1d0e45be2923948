/* Loads a freestanding library of probes, where there is no loader to ask. The rewriter has checked that it needs
 * nothing from outside. */
#include "runtime.h"

#include <elf.h>
#include <linux/fcntl.h>
#include <linux/mman.h>

static void relocate(char *base, const Elf64_Rela *table, size_t bytes, const Elf64_Sym *symbols) {
    for (const Elf64_Rela *entry = table; entry < table + bytes / sizeof *table; entry++) {
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(entry->r_info)];
        bool missing = ELF64_R_SYM(entry->r_info) && symbol->st_shndx == SHN_UNDEF; /* a weak one */
        *(uint64_t *)(base + entry->r_offset) = missing ? 0 : (uint64_t)base + symbol->st_value + entry->r_addend;
    }
}

static void link_library(char *base, const Elf64_Dyn *dynamic) {
    uint64_t tags[DT_JMPREL + 1] = {};
    for (; dynamic->d_tag != DT_NULL; dynamic++)
        if (dynamic->d_tag <= DT_JMPREL) tags[dynamic->d_tag] = dynamic->d_un.d_val;
    const Elf64_Sym *symbols = (const Elf64_Sym *)(base + tags[DT_SYMTAB]);
    relocate(base, (const Elf64_Rela *)(base + tags[DT_RELA]), tags[DT_RELASZ], symbols);
    relocate(base, (const Elf64_Rela *)(base + tags[DT_JMPREL]), tags[DT_PLTRELSZ], symbols);
}

static uint64_t load_library(const char *path) {
    long file = SYS(SYS_open, path, O_RDONLY | O_CLOEXEC);
    const Elf64_Ehdr *header = allocate(PAGE);
    if (SYS(SYS_read, file, header, PAGE) < (long)sizeof *header) die("cannot read the probes in ", path);
    const Elf64_Phdr *first = (const Elf64_Phdr *)((const char *)header + header->e_phoff),
                     *end = first + header->e_phnum;
    uint64_t size = 0;
    for (const Elf64_Phdr *segment = first; segment < end; segment++)
        if (segment->p_type == PT_LOAD) size = segment->p_vaddr + segment->p_memsz;
    char *base = allocate(size);
    for (const Elf64_Phdr *segment = first; segment < end; segment++)
        if (segment->p_type == PT_LOAD)
            SYS(SYS_pread64, file, base + segment->p_vaddr, segment->p_filesz, segment->p_offset);
    for (const Elf64_Phdr *segment = first; segment < end; segment++)
        if (segment->p_type == PT_DYNAMIC) link_library(base, (const Elf64_Dyn *)(base + segment->p_vaddr));
    for (const Elf64_Phdr *segment = first; segment < end; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            SYS(SYS_mprotect, base + segment->p_vaddr / PAGE * PAGE, segment->p_vaddr % PAGE + segment->p_memsz,
                PROT_READ | PROT_EXEC);
    SYS(SYS_munmap, header, PAGE);
    SYS(SYS_close, file);
    return (uint64_t)base;
}

uint64_t library_bias(process *p, const call_description *call) {
    const char *path = (const char *)call + call->path;
    for (unsigned i = 0; i < MAX_LIBRARIES; i++) {
        if (!p->libraries[i].hash) {
            while (atomic_exchange(&p->loading, true)) SYS(SYS_sched_yield);
            if (!p->libraries[i].hash) {
                p->libraries[i].bias = load_library(path);
                p->libraries[i].hash = call->library;
            }
            p->loading = false;
        }
        if (p->libraries[i].hash == call->library) return p->libraries[i].bias;
    }
    die("too many libraries of probes: ", path);
}
