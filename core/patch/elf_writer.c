/* Appends the new segment, the manifest, and longer tables of symbols and sections to the old file. */
#include "base/error.h"
#include "base/sorted.h"
#include "patch/rewrite.h"
#include "patch/whole_file.h"

#include <stdlib.h>

enum { PAGE = 4096 };

typedef struct {
    rewrite *job;
    VEC(Elf64_Shdr) sections;
    VEC(char) names;
    uint64_t segment_offset;
    uint16_t text_section;
} elf_writer;

static uint32_t add_name(elf_writer *w, const char *name) {
    uint32_t at = w->names.count;
    do PUSH(&w->job->memory, w->names, *name);
    while (*name++);
    return at;
}

static uint16_t add_section(elf_writer *w, const char *name, Elf64_Shdr section) {
    section.sh_name = add_name(w, name);
    PUSH(&w->job->memory, w->sections, section);
    return (uint16_t)(w->sections.count - 1);
}

/* Tools find unwind tables by name, so the old ones give theirs up. */
static void read_sections(elf_writer *w) {
    const elf_file *file = &w->job->file->file;
    const Elf64_Ehdr *header = header_of(w->job);
    const Elf64_Shdr *old = (const Elf64_Shdr *)(w->job->bytes.at + header->e_shoff);
    if (!header->e_shnum) add_section(w, "", (Elf64_Shdr){});
    for (uint16_t i = 0; i < header->e_shnum; i++) {
        const char *name = elf_strptr(file->elf, header->e_shstrndx, old[i].sh_name);
        Elf64_Shdr section = old[i];
        if (name && !strncmp(name, ".eh_frame", strlen(".eh_frame"))) {
            name = arena_format(&w->job->memory, ".bina.old%s", name);
            section.sh_type = SHT_PROGBITS;
        }
        add_section(w, name ? name : "", section);
    }
}

static void append_segment(elf_writer *w) {
    static const char *const names[AREA_COUNT] = {".bina.text", ".bina.rodata", ".eh_frame", ".eh_frame_hdr"};
    rewrite *job = w->job;
    w->segment_offset = buffer_align(&job->bytes, PAGE);
    w->text_section = (uint16_t)w->sections.count;
    for (area a = 0; a < AREA_COUNT; a++) {
        buffer *bytes = &job->out.areas[a];
        buffer_align(&job->bytes, 64);
        add_section(w, names[a],
                    (Elf64_Shdr){.sh_type = SHT_PROGBITS,
                                 .sh_flags = SHF_ALLOC | (a == AREA_TEXT ? SHF_EXECINSTR : 0),
                                 .sh_addr = job->out.addresses[a] + job->manifest.shift,
                                 .sh_offset = buffer_add(&job->bytes, bytes->at, bytes->size),
                                 .sh_size = bytes->size,
                                 .sh_addralign = 64});
    }
}

static void append_manifest(elf_writer *w) {
    rewrite *job = w->job;
    size_t start = buffer_align(&job->bytes, 8);
    BUFFER_ADD(&job->bytes, job->manifest);
    for (manifest_table t = 0; t < TABLE_COUNT; t++) {
        job->manifest.tables[t].offset = buffer_align(&job->bytes, 8) - start;
        job->manifest.tables[t].size = job->tables[t].size;
        buffer_add(&job->bytes, job->tables[t].at, job->tables[t].size);
    }
    memcpy(job->bytes.at + start, &job->manifest, sizeof job->manifest);
    add_section(
        w, MANIFEST_SECTION,
        (Elf64_Shdr){
            .sh_type = SHT_PROGBITS, .sh_offset = start, .sh_size = job->bytes.size - start, .sh_addralign = 8});
}

/* Moves a section to the end of the file, where it can grow. */
static void move_to_end(elf_writer *w, uint16_t index, size_t least) {
    Elf64_Shdr *section = &w->sections.at[index];
    buffer *file = &w->job->bytes;
    buffer_align(file, 8);
    size_t start = buffer_add(file, nullptr, section->sh_size ? section->sh_size : least);
    memcpy(file->at + start, file->at + section->sh_offset, section->sh_size);
    section->sh_offset = start;
}

static uint16_t symbol_table(elf_writer *w) {
    const elf_file *file = &w->job->file->file;
    for (uint16_t i = 0; i < w->text_section; i++) {
        const Elf64_Shdr *section = &w->sections.at[i];
        if (section->sh_type == SHT_SYMTAB && section->sh_link < w->text_section && elf_section_bytes(file, section) &&
            elf_section_bytes(file, &w->sections.at[section->sh_link]))
            return i;
    }
    uint16_t strings = add_section(w, ".strtab", (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_addralign = 1});
    return add_section(w, ".symtab",
                       (Elf64_Shdr){.sh_type = SHT_SYMTAB,
                                    .sh_link = strings,
                                    .sh_info = 1,
                                    .sh_addralign = 8,
                                    .sh_entsize = sizeof(Elf64_Sym)});
}

/* Moved code gets the names of the old, for debuggers and profilers. */
static void append_symbols(elf_writer *w) {
    rewrite *job = w->job;
    uint16_t table = symbol_table(w), strings = (uint16_t)w->sections.at[table].sh_link;
    Elf64_Sym *symbols = NEW(&job->memory, Elf64_Sym, job->symbols.count);
    move_to_end(w, strings, 1);
    for (uint32_t i = 0; i < job->symbols.count; i++) {
        const moved_symbol *moved = &job->symbols.at[i];
        const char *name = job->file->binary.functions[moved->function].name;
        symbols[i] = (Elf64_Sym){
            .st_name = (uint32_t)(buffer_add(&job->bytes, name, strlen(name) + 1) - w->sections.at[strings].sh_offset),
            .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
            .st_shndx = w->text_section,
            .st_value = w->sections.at[w->text_section].sh_addr + moved->offset,
            .st_size = moved->size};
    }
    w->sections.at[strings].sh_size = job->bytes.size - w->sections.at[strings].sh_offset;
    move_to_end(w, table, sizeof *symbols);
    buffer_add(&job->bytes, symbols, job->symbols.count * sizeof *symbols);
    w->sections.at[table].sh_size = job->bytes.size - w->sections.at[table].sh_offset;
}

static void append_section_table(elf_writer *w) {
    buffer *file = &w->job->bytes;
    uint16_t names = header_of(w->job)->e_shstrndx;
    if (!names || names >= w->text_section)
        names = add_section(w, ".shstrtab", (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_addralign = 1});
    w->sections.at[names].sh_offset = buffer_add(file, w->names.at, w->names.count);
    w->sections.at[names].sh_size = w->names.count;
    size_t start = buffer_align(file, 8);
    buffer_add(file, w->sections.at, w->sections.count * sizeof(Elf64_Shdr));
    Elf64_Ehdr *header = header_of(w->job);
    header->e_shoff = start;
    header->e_shentsize = sizeof(Elf64_Shdr);
    header->e_shnum = (uint16_t)w->sections.count;
    header->e_shstrndx = names;
}

/* How readily a program header is given up; 0 for never. The table cannot grow in place, and strip breaks a file in
 * which it lies elsewhere. The properties go first, as moved code does not keep their promises. */
static int dispensability(const Elf64_Phdr *segment) {
    switch (segment->p_type) {
    case PT_NULL: return 6;
    case PT_GNU_PROPERTY: return 5;
    case PT_NOTE: return segment->p_align == 8 ? 4 : 3;
    case PT_GNU_RELRO: return 2;
    default: return 0;
    }
}

static bool drop_a_segment(Elf64_Phdr *segments, uint16_t *count) {
    Elf64_Phdr *best = segments;
    for (Elf64_Phdr *s = segments; s < segments + *count; s++)
        if (dispensability(s) > dispensability(best)) best = s;
    if (!dispensability(best)) return false;
    memmove(best, best + 1, (size_t)(segments + --*count - best) * sizeof *best);
    return true;
}

static Elf64_Phdr segment_for(const Elf64_Shdr *first, const Elf64_Shdr *last, uint32_t type, uint32_t flags,
                              uint64_t alignment) {
    uint64_t size = last->sh_offset + last->sh_size - first->sh_offset;
    return (Elf64_Phdr){type, flags, first->sh_offset, first->sh_addr, first->sh_addr, size, size, alignment};
}

static bool add_segments(elf_writer *w) {
    Elf64_Phdr *segments = segments_of(w->job);
    uint16_t count = header_of(w->job)->e_phnum, at = 0;
    const Elf64_Shdr *text = &w->sections.at[w->text_section], *index = text + AREA_FRAME_INDEX;
    if (!drop_a_segment(segments, &count))
        return fail(w->job->error, "%s has no program header to spare; link it with --build-id",
                    w->job->file->binary.path);
    for (uint16_t i = count; i-- > 0;) /* loads are listed by address */
        if (segments[i].p_type == PT_LOAD && (segments[i].p_vaddr > text->sh_addr || !at))
            at = i + (segments[i].p_vaddr < text->sh_addr);
    memmove(segments + at + 1, segments + at, (size_t)(count++ - at) * sizeof *segments);
    segments[at] = segment_for(text, index, PT_LOAD, PF_R | PF_X, PAGE);

    for (at = 0; at < count && segments[at].p_type != PT_GNU_EH_FRAME;) at++;
    if (at == count && drop_a_segment(segments, &count)) at = count++;
    if (at < count) segments[at] = segment_for(index, index, PT_GNU_EH_FRAME, PF_R, 4);
    return at < count || !w->job->file->fdes.count ||
           fail(w->job->error, "%s has no program header to spare; link it with --eh-frame-hdr",
                w->job->file->binary.path);
}

bool write_elf(rewrite *job) {
    elf_writer w = {job};
    if (job->embeds_runtime && !job->guards) header_of(job)->e_entry = job->segment + job->target->start_offset;
    if (job->manifest.shift) shift_image(job, job->manifest.shift);
    read_sections(&w);
    append_segment(&w);
    append_manifest(&w);
    append_symbols(&w);
    append_section_table(&w);
    return add_segments(&w) && write_whole_file(job->options->path, job->bytes.at, job->bytes.size,
                                                job->options->module ? 0777 : 0700, job->error);
}
