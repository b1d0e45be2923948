#include "flow/terms.h"

#include <string.h>

enum { FIRST_SIZE = 256 };

/* The items of a vector, of which a leading part is the identity. */
typedef struct items {
    const void *at;
    uint32_t count;
    size_t size;
    size_t (*identity)(const void *item);
} items;

static size_t symbol_identity(const void *item) {
    return ((const symbol *)item)->kind == SYMBOL_CARRIED ? offsetof(symbol, a) : offsetof(symbol, insn);
}

static size_t sum_identity(const void *item) {
    return offsetof(sum, terms) + ((const sum *)item)->count * sizeof(term);
}

/* The entry that holds the item's index, or the empty one where it belongs. Item 0 is never entered. */
static inline uint32_t *entry_for(const intern_table *table, items all, const void *item) {
    size_t size = all.identity(item);
    uint64_t hash = 0;
    for (size_t i = 0; i < size / sizeof(uint32_t); i++)
        hash = (hash + ((const uint32_t *)item)[i]) * 0x9e3779b97f4a7c15;
    for (uint32_t at = (uint32_t)(hash >> 32);; at++) {
        uint32_t *entry = &table->entries[at & (table->size - 1)];
        if (!*entry || !memcmp((const char *)all.at + *entry * all.size, item, size)) return entry;
    }
}

static inline uint32_t *intern(arena *memory, intern_table *table, items all, const void *item) {
    if (all.count * 2 > table->size) {
        table->size = table->size ? 4 * table->size : FIRST_SIZE;
        table->entries = NEW(memory, uint32_t, table->size);
        for (uint32_t i = 1; i < all.count; i++) *entry_for(table, all, (const char *)all.at + i * all.size) = i;
    }
    return entry_for(table, all, item);
}

algebra algebra_begin(arena *memory) {
    algebra self = {memory};
    PUSH(memory, self.symbols, {});
    PUSH(memory, self.sums, {});
    return self;
}

static uint32_t sum_index(algebra *self, const sum *made) {
    if (!made->count) return 0;
    uint32_t *entry = intern(self->memory, &self->sum_index,
                             (items){self->sums.at, self->sums.count, sizeof(sum), sum_identity}, made);
    if (*entry) return *entry;
    PUSH(self->memory, self->sums, *made);
    return *entry = self->sums.count - 1;
}

value value_of_symbol(algebra *self, symbol made) {
    items all = {self->symbols.at, self->symbols.count, sizeof(symbol), symbol_identity};
    uint32_t *entry = intern(self->memory, &self->symbol_index, all, &made);
    if (!*entry) {
        PUSH(self->memory, self->symbols, made);
        *entry = self->symbols.count - 1;
    }
    return (value){sum_index(self, &(sum){1, {{*entry, 1}}})};
}

static bool fits(int64_t number) { return number == (int32_t)number; }

value value_of_number(algebra *self, int64_t number) {
    if (fits(number)) return (value){0, (int32_t)number};
    value low = {0, (int32_t)number}, high = {0, (int32_t)(number >> 32)};
    return value_of_symbol(self, (symbol){SYMBOL_OPAQUE, BINA_NONE, BINA_NONE, low, high});
}

static bool add_sums(const sum *a, const sum *b, int64_t factor, sum *total) {
    for (uint32_t i = 0, k = 0; i < a->count || k < b->count;) {
        bool from_a = i < a->count && (k == b->count || a->terms[i].symbol <= b->terms[k].symbol);
        bool from_b = k < b->count && (i == a->count || b->terms[k].symbol <= a->terms[i].symbol);
        uint32_t next = from_a ? a->terms[i].symbol : b->terms[k].symbol;
        int64_t times = (from_a ? a->terms[i++].factor : 0) + (from_b ? factor * b->terms[k++].factor : 0);
        if (!times) continue;
        if (!fits(times) || total->count == MAX_TERMS) return false;
        total->terms[total->count++] = (term){next, (int32_t)times};
    }
    return true;
}

value value_add(algebra *self, value a, value b, int64_t factor) {
    sum total = {};
    int64_t constant = fits(factor) ? a.constant + factor * b.constant : INT64_MAX;
    if (fits(constant)) {
        if (!b.sum || (!a.sum && factor == 1)) return (value){a.sum | b.sum, (int32_t)constant};
        if (add_sums(&self->sums.at[a.sum], &self->sums.at[b.sum], factor, &total))
            return (value){sum_index(self, &total), (int32_t)constant};
    }
    if (factor != 1)
        b = value_of_symbol(self, (symbol){SYMBOL_PRODUCT, 0, BINA_NONE, b, value_of_number(self, factor)});
    int32_t kept = a.constant; /* outside the symbol, so that neighbouring addresses share it */
    value whole = value_of_symbol(self, (symbol){SYMBOL_SUM, 0, BINA_NONE, {a.sum}, b});
    return (value){whole.sum, kept};
}
