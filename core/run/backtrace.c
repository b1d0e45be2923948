/* Unwinds a copy of a thread's stack by the unwind tables of the files that it runs. */
#include "base/sorted.h"
#include "patch/frames.h"
#include "run/sampler.h"

#include <dwarf.h>

enum { WORD = sizeof(uint64_t), EXPRESSION_STACK = 8, WIDEST_SEARCH = 4096 };

typedef struct unwinder {
    bina_sampler *sampler;
    const sampled_process *process;
    const snapshot *moment;
    uint64_t registers[SAMPLED_REGISTERS];
    bool failed; /* a rule could not be followed */
} unwinder;

static uint64_t load(unwinder *u, uint64_t address) {
    uint64_t offset = address - u->moment->registers[HOST_REGISTERS.stack_pointer], value = 0;
    bool copied = u->moment->stack_size >= WORD && offset <= u->moment->stack_size - WORD;
    if (copied) memcpy(&value, u->moment->stack + offset, WORD);
    u->failed |= !copied;
    return value;
}

static uint64_t column_value(unwinder *u, uint64_t column) {
    u->failed |= column >= SAMPLED_REGISTERS;
    return u->registers[column % SAMPLED_REGISTERS];
}

static uint64_t combine(unwinder *u, uint64_t operation, uint64_t a, uint64_t b) {
    switch (operation) {
    case DW_OP_plus: return a + b;
    case DW_OP_minus: return a - b;
    case DW_OP_mul: return a * b;
    case DW_OP_and: return a & b;
    case DW_OP_shl: return a << (b & 63);
    case DW_OP_ge: return (int64_t)a >= (int64_t)b;
    default: return u->failed = true;
    }
}

/* Knows what PLT entries, realigned stacks and signal frames use. */
static uint64_t evaluate(unwinder *u, reader *in, uint64_t first) {
    uint64_t stack[EXPRESSION_STACK] = {first};
    unsigned top = 0;
    for (reader code = read_span(in, read_uleb(in)); code.at < code.end && !u->failed;) {
        uint64_t operation = read_fixed(&code, 1), *value = &stack[top % EXPRESSION_STACK];
        uint64_t *next = &stack[(top + 1) % EXPRESSION_STACK], *previous = &stack[(top - 1) % EXPRESSION_STACK];
        if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31) {
            *next = operation - DW_OP_lit0, top++;
        } else if (operation >= DW_OP_breg0 && operation <= DW_OP_breg31) {
            *next = column_value(u, operation - DW_OP_breg0) + (uint64_t)read_sleb(&code), top++;
        } else if (operation == DW_OP_const4s) {
            *next = (uint64_t)(int32_t)read_fixed(&code, 4), top++;
        } else if (operation == DW_OP_deref) {
            *value = load(u, *value);
        } else if (operation == DW_OP_plus_uconst) {
            *value += read_uleb(&code);
        } else {
            if (operation != DW_OP_drop) *previous = combine(u, operation, *previous, *value);
            top--;
        }
    }
    return stack[top % EXPRESSION_STACK];
}

/* The value that a column had in the caller. */
static uint64_t follow_rule(unwinder *u, reader rule, const cie *common, uint64_t frame, uint64_t column) {
    uint64_t opcode = read_fixed(&rule, 1), factor = (uint64_t)common->data_factor;
    if (opcode >= DW_CFA_offset) return load(u, frame + read_uleb(&rule) * factor);
    read_uleb(&rule);
    switch (opcode) {
    case DW_CFA_offset_extended: return load(u, frame + read_uleb(&rule) * factor);
    case DW_CFA_offset_extended_sf: return load(u, frame + (uint64_t)read_sleb(&rule) * factor);
    case DW_CFA_val_offset: return frame + read_uleb(&rule) * factor;
    case DW_CFA_val_offset_sf: return frame + (uint64_t)read_sleb(&rule) * factor;
    case DW_CFA_register: return column_value(u, read_uleb(&rule));
    case DW_CFA_expression: return load(u, evaluate(u, &rule, frame));
    case DW_CFA_val_expression: return evaluate(u, &rule, frame);
    case DW_CFA_undefined: return 0;
    default: return u->registers[column];
    }
}

static const fde *entry_at(code_place place) {
    const image *elf = place.file && place.file->readable ? &place.file->file : nullptr;
    const fde *entry = elf ? FLOOR(elf->fdes.at, elf->fdes.count, address, place.address) : nullptr;
    return entry && place.address - entry->address < entry->size ? entry : nullptr;
}

static const frame_table *table_of(bina_sampler *self, const sampled_file *file, const fde *entry) {
    frame_table **table = &file->tables[entry - file->file.fdes.at];
    if (!*table) read_frame_table(entry, &self->memory, *table = NEW(&self->memory, frame_table, 1));
    return *table;
}

/* Gives the caller's registers, with its return address as the program counter. */
static bool step_by_table(unwinder *u, code_place place, const fde *entry, uint64_t *caller) {
    const frame_table *table = table_of(u->sampler, place.file, entry);
    const frame_row *row = frame_row_at(table, place.address);
    reader expression = table->rules.at[row->expression];
    read_fixed(&expression, 1);
    u->failed = false;
    uint64_t frame =
        row->expression ? evaluate(u, &expression, 0) : column_value(u, row->column) + (uint64_t)row->offset;
    const uint8_t counter = HOST_REGISTERS.program_counter;
    caller[counter] = row->rules[counter]
                          ? follow_rule(u, table->rules.at[row->rules[counter]], entry->cie, frame, counter)
                          : load(u, frame - place.file->file.arch->entry_frame_size);
    if (u->failed) return false;
    for (unsigned column = 0; column < SAMPLED_REGISTERS; column++) {
        if (column == counter) continue;
        u->failed = false;
        uint32_t rule = row->rules[column];
        caller[column] = rule ? follow_rule(u, table->rules.at[rule], entry->cie, frame, column) : u->registers[column];
        /* In an epilogue a rule still names the slot that was just popped, which lies below the copy. */
        if (u->failed) caller[column] = u->registers[column];
    }
    if (!row->rules[HOST_REGISTERS.stack_pointer]) caller[HOST_REGISTERS.stack_pointer] = frame;
    return true;
}

/* Whether the call before an address could have led to `callee`. */
static bool follows_call(unwinder *u, uint64_t address, code_place callee) {
    code_place place = sampler_locate(u->sampler, u->process, address);
    if (!place.file || !place.file->readable) return false;
    const image *elf = &place.file->file;
    const fde *own = entry_at(callee);
    for (size_t size = HOST_REGISTERS.shortest_call, available; size <= HOST_REGISTERS.longest_call; size++) {
        const uint8_t *bytes = bina_bytes(&elf->binary, place.address - size, &available);
        arch_step call = {};
        if (bytes && available >= size) elf->arch->step(bytes, size, place.address - size, &call);
        if (call.size != size) continue;
        bool direct_fits =
            place.file == callee.file && (own ? call.target == own->address : call.target <= callee.address);
        if (call.flow == BINA_FLOW_CALL_INDIRECT) return true;
        if (call.flow == BINA_FLOW_CALL && (direct_fits || image_stub(elf, call.target))) return true;
    }
    return false;
}

/* For code whose table is missing or wrong, as that of hand-written kernels and of the vDSO is. */
static bool step_by_search(unwinder *u, code_place place, uint64_t *caller) {
    memcpy(caller, u->registers, sizeof u->registers);
    uint64_t *top = &caller[HOST_REGISTERS.stack_pointer], *counter = &caller[HOST_REGISTERS.program_counter];
    u->failed = false;
    for (int words = 0; words < WIDEST_SEARCH / WORD && !u->failed; words++) {
        *counter = load(u, *top);
        *top += WORD;
        if (follows_call(u, *counter, place)) return true;
    }
    return false;
}

uint32_t sampler_backtrace(bina_sampler *self, const snapshot *moment, code_place *places) {
    const uint8_t counter = HOST_REGISTERS.program_counter, top = HOST_REGISTERS.stack_pointer;
    unwinder u = {self, sampler_process(self, moment->pid), moment};
    memcpy(u.registers, moment->registers, sizeof u.registers);
    code_place place = sampler_locate(self, u.process, u.registers[counter]);
    for (uint32_t depth = 0;;) {
        places[depth++] = place;
        uint64_t caller[SAMPLED_REGISTERS];
        const fde *entry = entry_at(place);
        bool stepped = entry && step_by_table(&u, place, entry, caller);
        if (depth == DEEPEST_STACK || (entry && (!stepped || !caller[counter]))) return depth;
        stepped = stepped && sampler_locate(self, u.process, caller[counter]).file;
        if ((!stepped && !step_by_search(&u, place, caller)) || caller[top] <= u.registers[top]) return depth;
        memcpy(u.registers, caller, sizeof caller);
        /* A return address may belong to the next loop, or the next function. A signal leaves an exact one. */
        place = sampler_locate(self, u.process, caller[counter] - !(entry && entry->cie->signal_frame));
    }
}
