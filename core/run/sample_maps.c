/* Which file holds each address of each sampled process. */
#include "base/sorted.h"
#include "patch/manifest.h"
#include "run/sampler.h"

bool bina_address_of_offset(const bina_binary *binary, uint64_t offset, uint64_t *address) {
    size_t count;
    const Elf64_Phdr *segments = elf_segments(&image_of(binary)->file, &count);
    for (size_t i = 0; i < count; i++) {
        if (segments[i].p_type != PT_LOAD || offset - segments[i].p_offset >= segments[i].p_filesz) continue;
        *address = segments[i].p_vaddr + offset - segments[i].p_offset;
        return true;
    }
    return false;
}

sampled_process *sampler_process(bina_sampler *self, int pid) {
    for (uint32_t i = 0; i < self->processes.count; i++)
        if (self->processes.at[i].pid == pid) return &self->processes.at[i];
    PUSH(&self->memory, self->processes, (sampled_process){pid});
    return &self->processes.at[self->processes.count - 1];
}

static sampled_file *file_named(bina_sampler *self, const char *path) {
    for (uint32_t i = 0; i < self->files.count; i++)
        if (!strcmp(self->files.at[i]->path, path)) return self->files.at[i];
    sampled_file *file = NEW(&self->memory, sampled_file, 1);
    file->path = arena_format(&self->memory, "%s", path);
    PUSH(&self->memory, self->files, file);
    return file;
}

void sampler_map(bina_sampler *self, int pid, uint64_t start, uint64_t size, uint64_t offset, const char *path) {
    sampled_process *process = sampler_process(self, pid);
    bool anonymous = !path[0] || !strcmp(path, "//anon");
    PUSH(&self->memory, process->maps,
         (sampled_map){start, size, offset, file_named(self, anonymous ? "[generated code]" : path)});
}

void sampler_forget(bina_sampler *self, int pid) { sampler_process(self, pid)->maps.count = 0; }

void sampler_fork(bina_sampler *self, int parent, int child) {
    const sampled_process from = *sampler_process(self, parent);
    sampled_process *to = sampler_process(self, child);
    to->maps.count = 0;
    for (uint32_t i = 0; i < from.maps.count; i++) PUSH(&self->memory, to->maps, from.maps.at[i]);
}

static void read_file(bina_sampler *self, sampled_file *file) {
    bina_error ignored;
    image *elf = &file->file;
    file->tried = true;
    file->readable = image_open(elf, file->path[0] == '/' ? file->path : "", BINA_NO_DEBUG, &ignored);
    if (file->readable) {
        if (elf->fdes.count) SORT_BY(elf->fdes.at, elf->fdes.count, address);
        file->tables = NEW(&self->memory, struct frame_table *, elf->fdes.count);
        file->manifest = manifest_of(&elf->file);
    }
    file->object = self->objects.count;
    PUSH(&self->memory, self->objects, file->manifest ? MANIFEST_TABLE(file->manifest, char, TABLE_TEXT) : file->path);
}

code_place sampler_locate(bina_sampler *self, const sampled_process *process, uint64_t address) {
    for (uint32_t i = process->maps.count; i-- > 0;) {
        const sampled_map *map = &process->maps.at[i];
        if (address - map->start >= map->size) continue;
        if (!map->file->tried) read_file(self, map->file);
        code_place found = {map->file};
        if (map->file->readable)
            bina_address_of_offset(&map->file->file.binary, address - map->start + map->offset, &found.address);
        return found;
    }
    return (code_place){};
}
