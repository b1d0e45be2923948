/* Opening a binary, and finding its functions by address and by name. */
#include "flow/program.h"

#include "base/error.h"
#include "base/sorted.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct opening {
    program *self;
    const char *path;
    unsigned flags;
    bina_error *error;
    bool opened;
} opening;

static void open_program(void *data) {
    opening *job = data;
    program *self = job->self;
    if (!image_open(&self->image, job->path, job->flags, job->error)) return;
    self->stub_verdicts = NEW(&self->image.memory, _Atomic uint8_t, self->image.stubs.count);
    find_functions(self);
    make_side_entry_table(self);
    job->opened = true;
}

bina_binary *bina_open(const char *path, unsigned flags, bina_error *error) {
    opening job = {calloc(1, sizeof(program)), path, flags, error};
    if (!job.self || !attempt(open_program, &job)) fail(error, "out of memory while reading %s", path);
    if (job.opened) return &job.self->image.binary;
    bina_close((bina_binary *)job.self);
    return nullptr;
}

void bina_close(bina_binary *binary) {
    program *self = program_of(binary);
    if (!self) return;
    for (uint32_t i = 0; i < binary->function_count; i++) bina_release(&binary->functions[i]);
    free_side_entries(self);
    image_close(&self->image);
    free(self);
}

const bina_function *bina_function_at(const bina_binary *binary, uint64_t address) {
    const program *self = program_of(binary);
    const owned_range *range = FLOOR(self->ranges.at, self->ranges.count, address, address);
    return range && address - range->address < range->size ? &binary->functions[range->function] : nullptr;
}

const bina_function *bina_function_named(const bina_binary *binary, const char *name) {
    for (uint32_t i = 0; i < binary->function_count; i++)
        if (!strcmp(binary->functions[i].name, name)) return &binary->functions[i];
    for (const bina_symbol *each = binary->symbols; each < binary->symbols + binary->symbol_count; each++) {
        const bina_function *function = strcmp(each->name, name) ? nullptr : bina_function_at(binary, each->address);
        if (function) return function;
    }
    return nullptr;
}

uint64_t skip_padding(stepper *code, uint64_t address, uint64_t end) {
    while (address < end) {
        arch_step step = step_at(code, address);
        bool zero = code->section && code->section->bytes && !code->section->bytes[address - code->section->address];
        if (!step.padding && !zero) return address;
        address += zero ? 1 : step.size;
    }
    return end;
}

static uint64_t hash_name(const char *name) {
    uint64_t hash = 0, word;
    size_t length = strlen(name);
    for (size_t at = 0; at < length; at += sizeof word) {
        word = 0;
        memcpy(&word, name + at, length - at < sizeof word ? length - at : sizeof word);
        hash = (hash ^ word ^ hash >> 32) * 0x9e3779b97f4a7c15;
    }
    return hash >> 32;
}

static void compare_names(void *data) {
    program *self = data;
    const bina_binary *binary = &self->image.binary;
    size_t size = 2 * (size_t)binary->function_count + 1;
    uint32_t *firsts = NEW(&self->image.memory, uint32_t, size); /* 1 + a function's index */
    for (uint32_t i = 0; i < binary->function_count; i++) {
        const char *name = binary->functions[i].name;
        if (!binary->functions[i].named) continue;
        size_t at = hash_name(name) % size;
        while (firsts[at] && strcmp(binary->functions[firsts[at] - 1].name, name) != 0) at = (at + 1) % size;
        if (firsts[at]) self->states[i].shares_name = self->states[firsts[at] - 1].shares_name = true;
        firsts[at] = i + 1;
    }
}

size_t bina_loop_id(const bina_loop *loop, char *text, size_t capacity) {
    const bina_function *function = loop->cfg->function;
    const bina_binary *binary = function->binary;
    program *self = program_of(binary);
    const char *library = binary->kind != BINA_LIBRARY ? "" : binary->soname ? binary->soname : basename(binary->path);
    const char *suffix = strstr(library, ".so");
    char address[24] = "";
    if (function->named &&
        (!image_once(&self->image, &self->names_compared, compare_names) || state_of(function)->shares_name))
        snprintf(address, sizeof address, "@0x%" PRIx64, function->address);
    return (size_t)snprintf(text, capacity, "%.*s%s%s%s.%" PRIu32, (int)(suffix ? suffix - library : INT32_MAX),
                            library, *library ? ":" : "", function->name, address, loop->index + 1);
}
