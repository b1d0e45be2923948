/* Finding a binary's separate debug file, by its build id or its debuglink, in the places that gdb looks in. */
#include "elf/parts.h"

#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"

const char *read_build_id(const elf_file *file, arena *memory) {
    for (Elf_Scn *each = nullptr; (each = elf_nextscn(file->elf, each));) {
        Elf_Data *data = elf64_getshdr(each)->sh_type == SHT_NOTE ? elf_getdata(each, nullptr) : nullptr;
        GElf_Nhdr note;
        for (size_t at = 0, name, id; data && (at = gelf_getnote(data, at, &note, &name, &id));) {
            const uint8_t *bytes = data->d_buf;
            if (note.n_type != NT_GNU_BUILD_ID || !note.n_descsz || note.n_namesz != sizeof ELF_NOTE_GNU ||
                memcmp(bytes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) != 0)
                continue;
            char *text = NEW(memory, char, 2 * (size_t)note.n_descsz + 1);
            for (size_t i = 0; i < note.n_descsz; i++) snprintf(text + 2 * i, 3, "%02x", bytes[id + i]);
            return text;
        }
    }
    return nullptr;
}

/* The debug file of another build would give wrong names and lines. */
static bool belongs(image *self, uint32_t checksum) {
    const char *ours = self->binary.build_id, *theirs = read_build_id(&self->debug, &self->memory);
    if (!elf_section_named(&self->debug, ".symtab") && !elf_section_named(&self->debug, ".debug_info")) return false;
    return ours && theirs ? !strcmp(ours, theirs) : crc32_z(0, self->debug.bytes, self->debug.size) == checksum;
}

static bool try_file(image *self, const char *path, uint32_t checksum) {
    bina_error ignored;
    if (elf_file_open(&self->debug, path, &ignored) && belongs(self, checksum)) return true;
    elf_file_close(&self->debug);
    return false;
}

static void follow_debuglink(image *self) {
    const Elf64_Shdr *section = elf_section_named(&self->file, ".gnu_debuglink");
    const char *name = section ? (const char *)elf_section_bytes(&self->file, section) : nullptr;
    uint32_t checksum;
    char folder[PATH_MAX];
    if (!name || section->sh_size <= sizeof checksum || !memchr(name, 0, section->sh_size - sizeof checksum) ||
        !realpath(self->file.path, folder))
        return;
    memcpy(&checksum, name + section->sh_size - sizeof checksum, sizeof checksum);
    *strrchr(folder, '/') = 0;
    if (try_file(self, arena_format(&self->memory, "%s/%s", folder, name), checksum)) return;
    if (try_file(self, arena_format(&self->memory, "%s/.debug/%s", folder, name), checksum)) return;
    try_file(self, arena_format(&self->memory, DEBUG_ROOT "%s/%s", folder, name), checksum);
}

void find_debug_file(image *self) {
    const char *id = self->binary.build_id;
    if (elf_section_named(&self->file, ".debug_info")) return;
    if (id && try_file(self, arena_format(&self->memory, DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2), 0)) return;
    follow_debuglink(self);
}
