/* The formats are those of the Linux Standard Base, "Exception Frames", and of GCC's language-specific data area. */
#include "elf/unwind.h"

#include "base/sorted.h"

#include <dwarf.h>
#include <string.h>

enum { FORMAT_BITS = 0x0f, BASE_BITS = 0x70, OPCODE_BITS = 0xc0 };

typedef struct known_cie {
    uint64_t address;
    const cie *cie;
} known_cie;

reader reader_at(const bina_binary *binary, uint64_t address) {
    size_t available;
    const uint8_t *bytes = bina_bytes(binary, address, &available);
    return (reader){bytes, bytes ? bytes + available : nullptr, address, !bytes};
}

reader read_span(reader *from, uint64_t size) {
    from->failed |= size > (uint64_t)(from->end - from->at);
    if (from->failed) {
        from->at = from->end;
        return *from;
    }
    reader span = {from->at, from->at + size, from->address};
    from->at += size;
    from->address += size;
    return span;
}

uint64_t read_fixed(reader *from, unsigned size) {
    uint64_t value = 0;
    reader span = read_span(from, size);
    for (unsigned i = 0; i < size && !span.failed; i++) value |= (uint64_t)span.at[i] << 8 * i;
    return value;
}

static uint64_t read_leb(reader *from, bool is_signed) {
    uint64_t value = 0, byte;
    unsigned shift = 0;
    do {
        byte = read_fixed(from, 1);
        if (shift < 64) value |= (byte & 0x7f) << shift;
        shift += shift < 64 ? 7 : 0;
    } while (byte & 0x80);
    return is_signed && shift < 64 && byte & 0x40 ? value | UINT64_MAX << shift : value;
}

uint64_t read_uleb(reader *from) { return read_leb(from, false); }
int64_t read_sleb(reader *from) { return (int64_t)read_leb(from, true); }

static uint64_t read_number(reader *from, uint8_t encoding) {
    switch (encoding & FORMAT_BITS) {
    case DW_EH_PE_uleb128: return read_uleb(from);
    case DW_EH_PE_sleb128: return (uint64_t)read_sleb(from);
    case DW_EH_PE_udata2: return read_fixed(from, 2);
    case DW_EH_PE_sdata2: return (uint64_t)(int16_t)read_fixed(from, 2);
    case DW_EH_PE_udata4: return read_fixed(from, 4);
    case DW_EH_PE_sdata4: return (uint64_t)(int32_t)read_fixed(from, 4);
    default: return read_fixed(from, 8);
    }
}

uint64_t read_pointer(reader *from, uint8_t encoding) {
    if (encoding == POINTER_OMITTED) return 0;
    uint64_t place = from->address, value = read_number(from, encoding);
    return value && (encoding & BASE_BITS) == DW_EH_PE_pcrel ? place + value : value;
}

static void read_augmentation(reader *from, const char *letters, cie *into) {
    reader data = read_span(from, read_uleb(from));
    for (; *letters; letters++) {
        if (*letters == 'R') into->pointer_encoding = (uint8_t)read_fixed(&data, 1);
        if (*letters == 'L') into->lsda_encoding = (uint8_t)read_fixed(&data, 1);
        if (*letters == 'S') into->signal_frame = true;
        if (*letters == 'P') {
            into->personality_encoding = (uint8_t)read_fixed(&data, 1);
            into->personality = read_pointer(&data, into->personality_encoding);
        }
    }
}

static const cie *read_cie(image *self, uint64_t address, reader from) {
    cie made = {.address = address, .lsda_encoding = POINTER_OMITTED, .personality_encoding = POINTER_OMITTED};
    uint64_t version = read_fixed(&from, 1);
    const char *letters = (const char *)from.at;
    while (read_fixed(&from, 1)) continue;
    if (from.failed || (*letters && *letters != 'z')) return nullptr;
    made.code_factor = read_uleb(&from);
    made.data_factor = read_sleb(&from);
    made.return_column = version == 1 ? read_fixed(&from, 1) : read_uleb(&from);
    made.augmented = *letters == 'z';
    if (made.augmented) read_augmentation(&from, letters, &made);
    made.program = from;
    return from.failed ? nullptr : COPY(&self->memory, &made, 1);
}

static void read_fde(image *self, uint64_t address, const cie *common, reader from) {
    fde made = {.entry = address, .cie = common};
    made.address = read_pointer(&from, common->pointer_encoding);
    made.size = read_number(&from, common->pointer_encoding);
    if (common->augmented) {
        reader data = read_span(&from, read_uleb(&from));
        made.lsda = read_pointer(&data, common->lsda_encoding);
    }
    made.program = from.at;
    made.program_size = (uint32_t)(from.end - from.at);
    if (!from.failed && made.size) PUSH(&self->memory, self->fdes, made);
}

static reader find_frames(const image *self) {
    const Elf64_Shdr *section = elf_section_named(&self->file, ".eh_frame");
    if (section) return reader_at(&self->binary, section->sh_addr);
    size_t count;
    const Elf64_Phdr *segments = elf_segments(&self->file, &count);
    for (size_t i = 0; i < count; i++) {
        if (segments[i].p_type != PT_GNU_EH_FRAME) continue;
        reader header = reader_at(&self->binary, segments[i].p_vaddr);
        uint8_t encoding = (uint8_t)(read_fixed(&header, 4) >> 8);
        return reader_at(&self->binary, read_pointer(&header, encoding));
    }
    return (reader){.failed = true};
}

void read_unwind_entries(image *self) {
    VEC(known_cie) cies = {};
    for (reader frames = find_frames(self); !frames.failed;) {
        uint64_t address = frames.address, length = read_fixed(&frames, 4);
        reader entry = read_span(&frames, length == UINT32_MAX ? read_fixed(&frames, 8) : length);
        uint64_t place = entry.address, back = read_fixed(&entry, 4);
        if (entry.failed) break;
        const known_cie *known = FLOOR(cies.at, cies.count, address, place - back);
        if (!back) PUSH(&self->memory, cies, {address, read_cie(self, address, entry)});
        if (back && known && known->address == place - back && known->cie) read_fde(self, address, known->cie, entry);
    }
}

bool fde_starts_in_frame(const image *self, const fde *entry) {
    reader program = {entry->program, entry->program + entry->program_size};
    while (!program.failed) {
        uint64_t opcode = read_fixed(&program, 1);
        if ((opcode & OPCODE_BITS) == DW_CFA_offset || opcode == DW_CFA_def_cfa_expression) return true;
        if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_register) {
            if (read_uleb(&program) != self->arch->dwarf_stack_pointer) return true;
            if (opcode == DW_CFA_def_cfa_register) continue;
        } else if (opcode != DW_CFA_def_cfa_offset) {
            return false;
        }
        if (read_uleb(&program) != self->arch->entry_frame_size) return !program.failed;
    }
    return false;
}

bool lsda_open(const image *self, const fde *entry, lsda *table) {
    if (!entry->lsda) return false;
    reader from = reader_at(&self->binary, entry->lsda);
    *table = (lsda){.start = entry->address, .landing_pad_base = entry->address};
    uint8_t base_encoding = (uint8_t)read_fixed(&from, 1);
    if (base_encoding != POINTER_OMITTED) table->landing_pad_base = read_pointer(&from, base_encoding);
    table->type_encoding = (uint8_t)read_fixed(&from, 1);
    if (table->type_encoding != POINTER_OMITTED) {
        uint64_t offset = read_uleb(&from);
        table->types = from.address + offset;
    }
    table->site_encoding = (uint8_t)read_fixed(&from, 1);
    table->sites = read_span(&from, read_uleb(&from));
    table->actions = from.address;
    return !from.failed;
}

bool lsda_next(lsda *table, call_site *site) {
    site->address = table->start + read_number(&table->sites, table->site_encoding);
    site->size = read_number(&table->sites, table->site_encoding);
    site->landing_pad = read_number(&table->sites, table->site_encoding);
    if (site->landing_pad) site->landing_pad += table->landing_pad_base;
    site->action = read_uleb(&table->sites);
    return !table->sites.failed;
}
