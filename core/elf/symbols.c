/* The symbols of a binary and of its debug file, in one sorted list. */
#include "base/sorted.h"
#include "elf/parts.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NESTED = 64 }; /* symbols inside another's range that a look-up steps back over */

typedef VEC(bina_symbol) symbol_vec;

static bool kind_of(const Elf64_Sym *symbol, uint8_t *kind) {
    switch (ELF64_ST_TYPE(symbol->st_info)) {
    case STT_FUNC: *kind = BINA_SYMBOL_FUNCTION; break;
    case STT_GNU_IFUNC: *kind = BINA_SYMBOL_IFUNC; break;
    case STT_OBJECT: *kind = BINA_SYMBOL_DATA; break;
    case STT_NOTYPE: *kind = BINA_SYMBOL_LABEL; break;
    default: return false;
    }
    return symbol->st_shndx != SHN_UNDEF && (symbol->st_shndx < SHN_LORESERVE || symbol->st_shndx == SHN_XINDEX);
}

static void add_table(image *self, const elf_file *file, elf_table table, symbol_vec *list) {
    for (size_t i = 1; i < table.count; i++) {
        const Elf64_Sym *from = (const Elf64_Sym *)table.entries + i;
        bina_symbol symbol = {
            .address = from->st_value, .size = from->st_size, .global = ELF64_ST_BIND(from->st_info) != STB_LOCAL};
        if (!kind_of(from, &symbol.kind)) continue;
        symbol.name = elf_strptr(file->elf, table.header->sh_link, from->st_name);
        if (!symbol.name || !*symbol.name || (symbol.name[0] == '.' && symbol.name[1] == 'L')) continue;
        const char *version = table.header->sh_type == SHT_SYMTAB ? strchr(symbol.name + 1, '@') : nullptr;
        if (version) symbol.name = arena_format(&self->memory, "%.*s", (int)(version - symbol.name), symbol.name);
        PUSH(&self->memory, *list, symbol);
    }
}

static void add_file(image *self, const elf_file *file, symbol_vec *list) {
    for (Elf_Scn *each = nullptr; file->elf && (each = elf_nextscn(file->elf, each));) {
        elf_table table = elf_symbols_of(each);
        if (table.count && table.header->sh_type == SHT_SYMTAB) self->binary.has_symbols = true;
        add_table(self, file, table, list);
    }
}

/* Of a function's aliases, people know `malloc` better than `__libc_malloc`. */
static int by_preference(const void *left, const void *right) {
    const bina_symbol *a = left, *b = right;
    int order = (a->kind == BINA_SYMBOL_LABEL) - (b->kind == BINA_SYMBOL_LABEL);
    if (!order) order = b->global - a->global;
    if (!order) order = (int)strspn(a->name, "_") - (int)strspn(b->name, "_");
    if (!order) order = (int)strlen(a->name) - (int)strlen(b->name);
    return order ? order : strcmp(a->name, b->name);
}

static void sort_symbols(symbol_vec *list) {
    SORT_BY(list->at, list->count, address);
    uint32_t kept = 0;
    for (uint32_t first = 0, end = 0; first < list->count; first = end) {
        while (end < list->count && list->at[end].address == list->at[first].address) end++;
        if (end - first > 1) qsort(list->at + first, end - first, sizeof *list->at, by_preference);
        for (uint32_t i = first; i < end; i++)
            if (i == first || strcmp(list->at[i].name, list->at[kept - 1].name) != 0) list->at[kept++] = list->at[i];
    }
    list->count = kept;
}

/* An IFUNC that the binary itself resolves has no symbol in its relocation; it is named by the one at its resolver. */
static void name_by_resolver(const symbol_vec *list, slot *entry) {
    for (size_t i = entry->name ? 0 : COUNT_UP_TO(list->at, list->count, address, entry->value); i--;) {
        if (list->at[i].address != entry->value) break;
        if (list->at[i].kind == BINA_SYMBOL_IFUNC) entry->name = list->at[i].name;
    }
}

void read_symbols(image *self) {
    symbol_vec list = {};
    add_file(self, &self->file, &list);
    add_file(self, &self->debug, &list);
    sort_symbols(&list);
    for (uint32_t i = 0; i < self->slots.count; i++) name_by_resolver(&list, &self->slots.at[i]);
    for (uint32_t i = 0; i < self->stubs.count; i++) name_by_resolver(&list, &self->stubs.at[i]);
    for (uint32_t i = 0; i < self->stubs.count; i++) {
        const slot *stub = &self->stubs.at[i];
        if (stub->name) PUSH(&self->memory, list, {stub->name, stub->address, stub->size, BINA_SYMBOL_STUB});
    }
    SORT_BY(list.at, list.count, address);
    self->binary.symbols = list.at;
    self->binary.symbol_count = list.count;
}

const bina_symbol *bina_symbol_at(const bina_binary *binary, uint64_t address) {
    const bina_symbol *best = nullptr;
    size_t below = COUNT_UP_TO(binary->symbols, binary->symbol_count, address, address);
    for (size_t back = 1; back <= below && (best || back <= MAX_NESTED); back++) {
        const bina_symbol *each = &binary->symbols[below - back];
        if (best && each->address != best->address) break;
        if (address == each->address || address - each->address < each->size) best = each;
    }
    return best;
}
