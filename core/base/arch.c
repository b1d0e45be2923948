/* The public face of the architectures. */
#include "base/arch.h"

#include <string.h>

extern const arch *const first_arch[] __asm__("__start_bina_archs");
extern const arch *const past_last_arch[] __asm__("__stop_bina_archs");

const arch *arch_for_machine(uint16_t machine) {
    for (const arch *const *each = first_arch; each != past_last_arch; each++)
        if ((*each)->machine == machine) return *each;
    return nullptr;
}

const bina_isa *bina_isa_named(const char *name) {
    for (const arch *const *each = first_arch; each != past_last_arch; each++)
        if (!strcmp((*each)->isa.name, name)) return &(*each)->isa;
    return nullptr;
}

bool bina_decode(const bina_isa *isa, const uint8_t *bytes, size_t size, uint64_t address, bina_op *op) {
    return arch_of(isa)->decode(bytes, size, address, op);
}

size_t bina_print(const bina_isa *isa, const uint8_t *bytes, size_t size, uint64_t address, bina_syntax syntax,
                  char *text, size_t capacity) {
    return arch_of(isa)->print(bytes, size, address, syntax, text, capacity);
}

const char *bina_mnemonic_name(const bina_isa *isa, uint16_t mnemonic) { return arch_of(isa)->mnemonic_name(mnemonic); }
const char *bina_reg_name(const bina_isa *isa, bina_reg reg) { return arch_of(isa)->reg_name(reg); }
const char *bina_alias_name(const bina_isa *isa, uint16_t alias) { return arch_of(isa)->alias_name(alias); }
bina_reg bina_reg_named(const bina_isa *isa, const char *name) { return arch_of(isa)->reg_named(name); }

const char *bina_class_name(bina_class class_) {
    static const char *const names[BINA_CLASS_COUNT] = {
        "other", "move",   "add",     "mul",    "fma",     "div",      "sqrt",   "reciprocal", "minmax", "logic",
        "shift", "bits",   "compare", "select", "convert", "shuffle",  "gather", "scatter",    "crypto", "string",
        "stack", "branch", "call",    "return", "nop",     "prefetch", "fence",  "system"};
    return class_ < BINA_CLASS_COUNT ? names[class_] : nullptr;
}
