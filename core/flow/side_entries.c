/* Hand-written functions jump into each other's middles. Finding all such jumps would take a pass over the binary, but
 * they stay within one source file. So a function looks at its own group of neighbours and at the group on each side,
 * and gets the same answer whether it is analysed alone or with all the others. */
#include "base/sorted.h"
#include "flow/program.h"

#include <stdlib.h>

enum { GROUP = 32 };

/* The interior addresses of other functions that a group's code jumps to or calls. */
struct side_entries {
    uint32_t count;
    uint64_t at[];
};

static uint32_t group_count(const program *self) { return (self->image.binary.function_count + GROUP - 1) / GROUP; }

void make_side_entry_table(program *self) {
    self->side_entries = NEW(&self->image.memory, struct side_entries * _Atomic, group_count(self));
}

void free_side_entries(program *self) {
    for (uint32_t i = 0; self->side_entries && i < group_count(self); i++) free(self->side_entries[i]);
}

static void sweep(const bina_function *function, bina_range nearby, arena *memory, address_vec *found) {
    stepper code = {image_of(function->binary)};
    arch_step step;
    for (uint64_t at = function->address; at - function->address < function->size; at += step.size) {
        step = step_at(&code, at);
        if (!is_direct(step.flow) || step.target - function->address < function->size ||
            step.target - nearby.address >= nearby.size)
            continue;
        const bina_function *entered = bina_function_at(function->binary, step.target);
        if (entered && entered != function && entered->address != step.target) PUSH(memory, *found, step.target);
    }
}

static const struct side_entries *sweep_group(program *self, uint32_t group, arena *memory) {
    struct side_entries *present = self->side_entries[group];
    if (present) return present;
    const bina_function *functions = self->image.binary.functions;
    uint32_t count = self->image.binary.function_count, first = group * GROUP;
    const bina_function *low = &functions[group ? first - GROUP : 0];
    const bina_function *high = &functions[(first + 2 * GROUP < count ? first + 2 * GROUP : count) - 1];
    address_vec found = {};
    for (uint32_t i = first; i < first + GROUP && i < count; i++)
        sweep(&functions[i], (bina_range){low->address, high->address + high->size - low->address}, memory, &found);
    sort_addresses(&found);
    struct side_entries *made = malloc(sizeof *made + found.count * sizeof *made->at);
    if (!made) out_of_memory();
    for (made->count = 0; made->count < found.count; made->count++) made->at[made->count] = found.at[made->count];
    if (atomic_compare_exchange_strong(&self->side_entries[group], &present, made)) return made;
    free(made);
    return present;
}

address_vec side_entries_of(const bina_function *function, arena *memory) {
    const bina_binary *binary = function->binary;
    program *self = program_of(binary);
    address_vec entries = {};
    size_t next = COUNT_UP_TO(binary->symbols, binary->symbol_count, address, function->address);
    for (; next < binary->symbol_count && binary->symbols[next].address - function->address < function->size; next++) {
        const bina_symbol *symbol = &binary->symbols[next];
        if (symbol->kind <= BINA_SYMBOL_IFUNC || (symbol->kind == BINA_SYMBOL_LABEL && symbol->global))
            PUSH(memory, entries, symbol->address);
    }
    uint32_t own = function->index / GROUP;
    for (uint32_t group = own ? own - 1 : 0; group <= own + 1 && group < group_count(self); group++) {
        const struct side_entries *targets = sweep_group(self, group, memory);
        for (uint32_t i = 0; i < targets->count; i++)
            if (offset_in(function, targets->at[i]) != BINA_NONE) PUSH(memory, entries, targets->at[i]);
    }
    return entries;
}
