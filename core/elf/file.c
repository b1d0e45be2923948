/* Opening an ELF file, and saying what it is when it is not one that bina reads. */
#include "base/error.h"
#include "elf/image.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *machine_name(uint16_t machine) {
    switch (machine) {
    case EM_386: return "32-bit x86";
    case EM_X86_64: return "x32";
    case EM_ARM: return "32-bit Arm";
    case EM_AARCH64: return "AArch64";
    case EM_PPC:
    case EM_PPC64: return "PowerPC";
    case EM_RISCV: return "RISC-V";
    case EM_S390: return "IBM Z";
    case EM_MIPS: return "MIPS";
    case EM_CUDA: return "an NVIDIA GPU";
    case EM_AMDGPU: return "an AMD GPU";
    default: return "another processor";
    }
}

static bool starts_with(const uint8_t *head, size_t size, const char *magic) {
    return size >= strlen(magic) && !memcmp(head, magic, strlen(magic));
}

static bool check_head(const elf_file *file, bina_error *error) {
    uint8_t head[sizeof(Elf64_Ehdr)];
    const char *path = file->path;
    ssize_t got = pread(file->fd, head, sizeof head, 0);
    if (got < 0) return fail(error, "cannot read %s: %s", path, strerror(errno));
    size_t size = (size_t)got;
    if (!size) return fail(error, "%s is empty; build it again", path);
    if (starts_with(head, size, "#!"))
        return fail(error, "%s is a script, not an ELF binary; name the program that it starts", path);
    if (starts_with(head, size, "!<arch>"))
        return fail(error, "%s is an archive, not an ELF binary; take its object files out with `ar x`", path);
    if (starts_with(head, size, "BC\xc0\xde"))
        return fail(error, "%s is LLVM bitcode, not an ELF binary; name the linked program", path);
    if (!starts_with(head, size, ELFMAG))
        return fail(error, "%s is not an ELF file; name a compiled program, library or object file", path);
    if (size < sizeof head) return fail(error, "%s is truncated: it ends in its ELF header; copy it again", path);
    const uint8_t *at = head + offsetof(Elf64_Ehdr, e_machine);
    uint16_t machine = head[EI_DATA] == ELFDATA2MSB ? at[0] << 8 | at[1] : at[1] << 8 | at[0];
    if (head[EI_CLASS] == ELFCLASS64 && head[EI_DATA] == ELFDATA2LSB && arch_for_machine(machine)) return true;
    return fail(error, "%s is built for another architecture (%s, ELF machine %u); bina reads x86-64 and Xeon Phi",
                path, machine_name(machine), machine);
}

static bool lies_within(const elf_file *file, uint64_t offset, uint64_t size) {
    return offset <= file->size && size <= file->size - offset;
}

static bool headers_lie_within(const elf_file *file) {
    const Elf64_Ehdr *header = elf64_getehdr(file->elf);
    if (!header || header->e_shoff % 8 || header->e_phoff % 8 ||
        !lies_within(file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)) ||
        !lies_within(file, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)))
        return false;
    for (Elf_Scn *each = nullptr; (each = elf_nextscn(file->elf, each));) {
        const Elf64_Shdr *section = elf64_getshdr(each);
        if (!section || (section->sh_type != SHT_NOBITS && !elf_section_bytes(file, section))) return false;
    }
    return true;
}

bool elf_file_map(elf_file *file, bina_error *error) {
    elf_version(EV_CURRENT);
    file->elf = elf_begin(file->fd, ELF_C_READ_MMAP, nullptr);
    file->bytes = file->elf ? (uint8_t *)elf_rawfile(file->elf, &file->size) : nullptr;
    if (!file->bytes) return fail(error, "cannot read %s: %s", file->path, elf_errmsg(-1));
    if (headers_lie_within(file)) return true;
    return fail(error, "%s is truncated or damaged: its headers point past its %zu bytes; copy or build it again",
                file->path, file->size);
}

bool elf_file_open(elf_file *file, const char *path, bina_error *error) {
    struct stat status;
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    *file = (elf_file){.path = path, .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (file->fd < 0 || fstat(file->fd, &status)) return fail(error, "cannot open %s: %s", path, strerror(errno));
    if (S_ISDIR(status.st_mode)) return fail(error, "%s is a folder (directory); name the binary inside it", path);
    if (!S_ISREG(status.st_mode)) return fail(error, "%s is not a regular file; save the binary to one", path);
    return check_head(file, error) && elf_file_map(file, error);
}

void elf_file_close(elf_file *file) {
    elf_end(file->elf);
    if (file->path && file->fd >= 0) close(file->fd);
    *file = (elf_file){};
}

const uint8_t *elf_section_bytes(const elf_file *file, const Elf64_Shdr *section) {
    bool stored = section->sh_type != SHT_NOBITS && lies_within(file, section->sh_offset, section->sh_size);
    return stored ? file->bytes + section->sh_offset : nullptr;
}

const char *elf_section_name(const elf_file *file, const Elf64_Shdr *section) {
    size_t names;
    const char *name = elf_getshdrstrndx(file->elf, &names) ? nullptr : elf_strptr(file->elf, names, section->sh_name);
    return name ? name : "";
}

const Elf64_Shdr *elf_section_named(const elf_file *file, const char *name) {
    for (Elf_Scn *each = nullptr; (each = elf_nextscn(file->elf, each));)
        if (!strcmp(elf_section_name(file, elf64_getshdr(each)), name)) return elf64_getshdr(each);
    return nullptr;
}

elf_table elf_table_of(Elf_Scn *section, uint32_t type, size_t entry_size) {
    const Elf64_Shdr *header = elf64_getshdr(section);
    Elf_Data *data = header && header->sh_type == type ? elf_getdata(section, nullptr) : nullptr;
    size_t alignment = entry_size < sizeof(uint64_t) ? entry_size : sizeof(uint64_t);
    if (!data || !data->d_buf || (uintptr_t)data->d_buf % alignment || header->sh_flags & SHF_COMPRESSED)
        return (elf_table){};
    return (elf_table){data->d_buf, data->d_size / entry_size, header};
}

elf_table elf_symbols_of(Elf_Scn *section) {
    elf_table table = elf_table_of(section, SHT_SYMTAB, sizeof(Elf64_Sym));
    return table.count ? table : elf_table_of(section, SHT_DYNSYM, sizeof(Elf64_Sym));
}

const Elf64_Phdr *elf_segments(const elf_file *file, size_t *count) {
    const Elf64_Phdr *segments = elf64_getphdr(file->elf);
    if (!segments || elf_getphdrnum(file->elf, count)) *count = 0;
    return segments;
}

const uint8_t *elf_segment_bytes(const elf_file *file, const Elf64_Phdr *segment) {
    return lies_within(file, segment->p_offset, segment->p_filesz) ? file->bytes + segment->p_offset : nullptr;
}
