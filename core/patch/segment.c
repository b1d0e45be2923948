/* Finds a place for the new segment, and makes the changes to the loader's tables that it needs. */
#include "base/error.h"
#include "patch/rewrite.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>

enum { PAGE = 4096, LOWEST_ADDRESS = 0x10000, READY_BYTES = 8 };

void *loaded_bytes(const rewrite *job, uint64_t address, size_t size) {
    const Elf64_Phdr *segments = segments_of(job);
    for (const Elf64_Phdr *s = segments; s < segments + header_of(job)->e_phnum; s++) {
        uint64_t at = address - s->p_vaddr;
        if (s->p_type == PT_LOAD && at < s->p_filesz && size <= s->p_filesz - at)
            return job->bytes.at + s->p_offset + at;
    }
    return nullptr;
}

Elf64_Dyn *dynamic_entries(const rewrite *job, size_t *count) {
    const Elf64_Phdr *segments = segments_of(job);
    *count = 0;
    for (const Elf64_Phdr *s = segments; s < segments + header_of(job)->e_phnum; s++) {
        if (s->p_type != PT_DYNAMIC) continue;
        Elf64_Dyn *entries = (Elf64_Dyn *)(job->bytes.at + s->p_offset);
        while (*count < s->p_filesz / sizeof *entries && entries[*count].d_tag != DT_NULL) ++*count;
        return entries;
    }
    return nullptr;
}

static Elf64_Dyn *dynamic_entry(const rewrite *job, int64_t tag) {
    size_t count;
    Elf64_Dyn *entries = dynamic_entries(job, &count);
    for (size_t i = 0; i < count; i++)
        if (entries[i].d_tag == tag) return &entries[i];
    return nullptr;
}

size_t origin_length(const char *text) {
    return !strncmp(text, "${ORIGIN}", 9) ? 9 : !strncmp(text, "$ORIGIN", 7) && strchr("/:", text[7]) ? 7 : 0;
}

static const char *folder_of(rewrite *job, const char *path, bool follow) {
    char real[PATH_MAX];
    char *copy = arena_format(&job->memory, "%s", follow && realpath(path, real) ? real : path);
    return arena_format(&job->memory, "%s", realpath(dirname(copy), real) ? real : "");
}

/* The loader would take $ORIGIN to mean the copy's folder. The strings that name it move to a longer table. */
void expand_origin(rewrite *job) {
    const bina_binary *binary = &job->file->binary;
    const char *folder = folder_of(job, binary->path, binary->kind == BINA_EXECUTABLE);
    const Elf64_Dyn *table = dynamic_entry(job, DT_STRTAB), *size = dynamic_entry(job, DT_STRSZ);
    const char *strings = table && size ? loaded_bytes(job, table->d_un.d_ptr, size->d_un.d_val) : nullptr;
    if (!strings || !size->d_un.d_val || strings[size->d_un.d_val - 1]) return;
    if (!strcmp(folder, folder_of(job, job->options->path, false))) return;
    buffer *data = &job->out.areas[AREA_DATA];
    size_t count;
    for (Elf64_Dyn *entry = dynamic_entries(job, &count); count--; entry++) {
        if (entry->d_tag != DT_RUNPATH && entry->d_tag != DT_RPATH && entry->d_tag != DT_NEEDED) continue;
        const char *text = strings + (entry->d_un.d_val < size->d_un.d_val ? entry->d_un.d_val : 0);
        if (!strstr(text, "ORIGIN")) continue;
        if (!job->new_strings_size) job->new_strings = buffer_add(data, strings, size->d_un.d_val);
        entry->d_un.d_val = data->size - job->new_strings;
        for (size_t length; *text; text += length ? length : 1) {
            length = origin_length(text);
            buffer_add(data, length ? folder : text, length ? strlen(folder) : 1);
        }
        job->new_strings_size = buffer_add(data, nullptr, 1) + 1 - job->new_strings;
    }
}

/* The byte that says that a file on its own is registered goes after the last of its variables. */
static bool make_ready_byte(rewrite *job) {
    Elf64_Phdr *segments = segments_of(job), *last = nullptr;
    for (Elf64_Phdr *s = segments; s < segments + header_of(job)->e_phnum; s++)
        if (s->p_type == PT_LOAD && s->p_flags & PF_W) last = s;
    if (!last)
        return fail(job->error, "%s has no writable segment, which a file that runs on its own needs",
                    job->file->binary.path);
    job->ready = last->p_vaddr + last->p_memsz;
    last->p_memsz += READY_BYTES;
    Elf64_Shdr *sections = (Elf64_Shdr *)(job->bytes.at + header_of(job)->e_shoff);
    for (Elf64_Shdr *s = sections; s < sections + header_of(job)->e_shnum; s++)
        if (s->sh_type == SHT_NOBITS && !(s->sh_flags & SHF_TLS) && s->sh_addr + s->sh_size == job->ready)
            s->sh_size += READY_BYTES;
    return true;
}

/* The segment goes after the image. If a huge .bss puts that out of a jump's reach, it goes before the image, which
 * may then have to be linked higher. */
bool place_segment(rewrite *job) {
    const bina_binary *binary = &job->file->binary;
    if (job->guards && !make_ready_byte(job)) return false;
    uint64_t low = UINT64_MAX, high = 0;
    for (const Elf64_Phdr *s = segments_of(job); s < segments_of(job) + header_of(job)->e_phnum; s++) {
        if (s->p_type == PT_LOAD && s->p_vaddr < low) low = s->p_vaddr / PAGE * PAGE;
        if (s->p_type == PT_LOAD && s->p_vaddr + s->p_memsz > high) high = s->p_vaddr + s->p_memsz;
    }
    job->segment = high + -high % PAGE;
    uint64_t index_size = 12 + 8ull * (job->frames.old_index.count + job->frames.new_index.count);
    uint64_t reach = binary->position_independent ? low + INT32_MAX : INT32_MAX;
    bool before = job->segment + output_place(&job->out, 0) + index_size + PAGE > reach;
    frames_finish(&job->frames, before);
    job->segment_size = output_place(&job->out, 0);
    if (before) {
        uint64_t alignment = binary->position_independent ? 2 << 20 : PAGE;
        uint64_t room = job->segment_size + -job->segment_size % alignment;
        bool movable = binary->position_independent && (binary->interpreter || binary->kind == BINA_LIBRARY);
        if (movable)
            job->manifest.shift = room;
        else if (low < LOWEST_ADDRESS + room)
            return fail(job->error,
                        "%s has over 2 GiB of variables, and no room for moved code before them; link it as a PIE",
                        binary->path);
        job->segment = low - room;
    }
    output_place(&job->out, job->segment);
    if (job->new_strings_size) {
        dynamic_entry(job, DT_STRTAB)->d_un.d_ptr = job->out.addresses[AREA_DATA] + job->new_strings;
        dynamic_entry(job, DT_STRSZ)->d_un.d_val = job->new_strings_size;
    }
    return true;
}
