#include "elf/line_files.h"

#include <dwarf.h>
#include <string.h>
#include <zlib.h>

enum { BEST_COMPRESSION = 1032 }; /* that deflate can reach */

reader line_section(const elf_file *file, arena *memory) {
    const Elf64_Shdr *section = elf_section_named(file, ".debug_line");
    const uint8_t *bytes = section ? elf_section_bytes(file, section) : nullptr;
    if (!bytes) return (reader){.failed = true};
    if (!(section->sh_flags & SHF_COMPRESSED)) return (reader){bytes, bytes + section->sh_size};
    Elf64_Chdr header = {};
    if (section->sh_size > sizeof header) memcpy(&header, bytes, sizeof header);
    uLongf size = header.ch_size;
    if (!size || size / BEST_COMPRESSION > section->sh_size) return (reader){.failed = true};
    uint8_t *inflated = NEW(memory, uint8_t, size);
    bool whole = uncompress(inflated, &size, bytes + sizeof header, section->sh_size - sizeof header) == Z_OK;
    return (reader){inflated, inflated + size, .failed = !whole};
}

line_program line_program_at(reader section, uint64_t offset) {
    enum { BEFORE_HEADER_LENGTH = 4, BEFORE_OPCODE_BASE = 5 };
    read_span(&section, offset);
    uint64_t length = read_fixed(&section, 4);
    unsigned offset_size = length == UINT32_MAX ? 8 : 4;
    reader table = read_span(&section, offset_size == 8 ? read_fixed(&section, 8) : length);
    read_span(&table, BEFORE_HEADER_LENGTH);
    reader header = read_span(&table, read_fixed(&table, offset_size));
    read_span(&header, BEFORE_OPCODE_BASE);
    uint8_t first_special = (uint8_t)read_fixed(&header, 1);
    const uint8_t *operand_counts = read_span(&header, first_special - 1U).at;
    table.failed |= section.failed || header.failed;
    return (line_program){table, operand_counts, first_special};
}

bool next_row_has_default_file(line_program *program) {
    for (reader *code = &program->code; !code->failed;) {
        uint64_t opcode = read_fixed(code, 1);
        if (opcode >= program->first_special || opcode == DW_LNS_copy) return !program->named_file;
        program->named_file |= opcode == DW_LNS_set_file;
        if (opcode == DW_LNS_fixed_advance_pc) {
            read_fixed(code, 2);
        } else if (opcode) {
            for (int i = 0; i < program->operand_counts[opcode - 1]; i++) read_uleb(code);
        } else {
            reader extended = read_span(code, read_uleb(code));
            if (read_fixed(&extended, 1) == DW_LNE_end_sequence) return program->named_file = false;
        }
    }
    return false;
}
