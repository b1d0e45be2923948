#include "elf/line_files.h"

#include <dwarf.h>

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
