#include "elf/compressed.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

enum { ZSTD_COMPRESSION = 2, BEST_ZLIB_RATIO = 1032, BEST_ZSTD_RATIO = 32768 };

typedef struct compression {
    uint32_t type; /* 0 unless the section is compressed, and claims a size that it can have */
    uint64_t size;
    reader stream;
} compression;

/* Before SHF_COMPRESSED, .zdebug sections began with "ZLIB" and their size, big-endian. */
static compression compression_of(const elf_file *file, const Elf64_Shdr *section) {
    const uint8_t *bytes = elf_section_bytes(file, section);
    compression found = {.stream = {bytes, bytes ? bytes + section->sh_size : nullptr}};
    if (section->sh_flags & SHF_COMPRESSED) {
        found.type = (uint32_t)read_fixed(&found.stream, 8);
        found.size = read_fixed(&found.stream, 8);
        read_span(&found.stream, sizeof(Elf64_Xword));
    } else if (!strncmp(elf_section_name(file, section), ".zdebug", strlen(".zdebug"))) {
        read_span(&found.stream, strlen("ZLIB"));
        found.type = ELFCOMPRESS_ZLIB;
        found.size = __builtin_bswap64(read_fixed(&found.stream, 8));
    }
    uint64_t ratio = found.type == ZSTD_COMPRESSION ? BEST_ZSTD_RATIO : BEST_ZLIB_RATIO;
    return !found.stream.failed && found.size / ratio <= section->sh_size ? found : (compression){};
}

static bool inflate_to(uint8_t *to, compression from) {
    size_t stored = (size_t)(from.stream.end - from.stream.at);
    uLongf size = from.size;
    if (from.type == ZSTD_COMPRESSION) return ZSTD_decompress(to, size, from.stream.at, stored) == size;
    return uncompress(to, &size, from.stream.at, stored) == Z_OK && size == from.size;
}

reader section_contents(const elf_file *file, const char *name, arena *memory) {
    const Elf64_Shdr *section = elf_section_named(file, name);
    if (!section) section = elf_section_named(file, arena_format(memory, ".z%s", name + 1));
    const uint8_t *bytes = section ? elf_section_bytes(file, section) : nullptr;
    if (!bytes) return (reader){.failed = true};
    compression how = compression_of(file, section);
    if (!how.type) return (reader){bytes, bytes + section->sh_size, .failed = section->sh_flags & SHF_COMPRESSED};
    uint8_t *inflated = NEW(memory, uint8_t, how.size);
    return (reader){inflated, inflated + how.size, .failed = !inflate_to(inflated, how)};
}

bool has_compressed_sections(const elf_file *file, bool only_zstd) {
    for (Elf_Scn *each = nullptr; (each = elf_nextscn(file->elf, each));) {
        Elf64_Word type = compression_of(file, elf64_getshdr(each)).type;
        if (only_zstd ? type == ZSTD_COMPRESSION : type) return true;
    }
    return false;
}

/* Inflated sections go past the file's end. */
static bool fill_copy(uint8_t *copy, const elf_file *file, const char *hidden) {
    uint8_t *headers = copy + elf64_getehdr(file->elf)->e_shoff;
    uint64_t end = file->size;
    memcpy(copy, file->bytes, file->size);
    for (size_t i = 0; elf_getscn(file->elf, i); i++) {
        Elf64_Shdr section = *elf64_getshdr(elf_getscn(file->elf, i));
        compression how = compression_of(file, &section);
        if (hidden && !strcmp(elf_section_name(file, &section), hidden)) section.sh_name = 0;
        if (how.type) {
            if (!inflate_to(copy + end, how)) return false;
            uintptr_t name = (uintptr_t)elf_section_name(file, &section) - (uintptr_t)file->bytes;
            if (!(section.sh_flags & SHF_COMPRESSED) && name < file->size) {
                copy[name + 1] = '.'; /* ".zdebug" becomes ".debug", a byte further on */
                section.sh_name++;
            }
            section.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
            section.sh_offset = end;
            end += section.sh_size = how.size;
        }
        memcpy(headers + i * sizeof section, &section, sizeof section);
    }
    return true;
}

bool open_inflated(elf_file *copy, const elf_file *file, const char *hidden) {
    uint64_t size = file->size;
    for (size_t i = 0; elf_getscn(file->elf, i); i++)
        size += compression_of(file, elf64_getshdr(elf_getscn(file->elf, i))).size;
    *copy = (elf_file){.path = file->path, .fd = memfd_create("debug", MFD_CLOEXEC)};
    if (copy->fd < 0 || ftruncate(copy->fd, (off_t)size)) return false;
    uint8_t *bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, copy->fd, 0);
    if (bytes == MAP_FAILED) return false;
    bool filled = fill_copy(bytes, file, hidden);
    munmap(bytes, size);
    return filled && elf_file_map(copy, &(bina_error){});
}
