#include "base/sorted.h"

#include <stdlib.h>

enum { DIGIT_BITS = 9, DIGITS = 1 << DIGIT_BITS, FEW = 48 };

typedef struct ranked {
    uint64_t key;
    size_t index;
} ranked;

static void insertion_sort(ranked *keys, size_t count) {
    for (size_t i = 1; i < count; i++) {
        ranked moving = keys[i];
        size_t at = i;
        for (; at && keys[at - 1].key > moving.key; at--) keys[at] = keys[at - 1];
        keys[at] = moving;
    }
}

/* Returns whichever of the two arrays holds the result. */
static ranked *radix_sort(ranked *keys, ranked *spare, size_t count) {
    uint64_t varying = 0;
    for (size_t i = 0; i < count; i++) varying |= keys[i].key ^ keys[0].key;
    for (unsigned shift = 0; shift < 64 && varying >> shift; shift += DIGIT_BITS) {
        size_t place[DIGITS + 1] = {};
        for (size_t i = 0; i < count; i++) place[(keys[i].key >> shift) % DIGITS + 1]++;
        for (size_t digit = 0; digit < DIGITS; digit++) place[digit + 1] += place[digit];
        for (size_t i = 0; i < count; i++) spare[place[(keys[i].key >> shift) % DIGITS]++] = keys[i];
        ranked *sorted = spare;
        spare = keys;
        keys = sorted;
    }
    return keys;
}

static uint64_t key_of(const char *items, size_t index, size_t size, size_t key_offset) {
    uint64_t key;
    memcpy(&key, items + index * size + key_offset, sizeof key);
    return key;
}

void sort_by_key(void *items, size_t count, size_t size, size_t key_offset) {
    size_t ordered = 1;
    while (ordered < count && key_of(items, ordered - 1, size, key_offset) <= key_of(items, ordered, size, key_offset))
        ordered++;
    if (ordered >= count) return;
    ranked *keys = malloc(count * (2 * sizeof *keys + size)), *sorted = keys;
    if (!keys) out_of_memory();
    for (size_t i = 0; i < count; i++) keys[i] = (ranked){key_of(items, i, size, key_offset), i};
    if (count <= FEW) insertion_sort(keys, count);
    if (count > FEW) sorted = radix_sort(keys, keys + count, count);
    const char *old = memcpy(keys + 2 * count, items, count * size);
    for (size_t i = 0; i < count; i++) memcpy((char *)items + i * size, old + sorted[i].index * size, size);
    free(keys);
}

void sort_addresses(address_vec *addresses) {
    sort_by_key(addresses->at, addresses->count, sizeof *addresses->at, 0);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < addresses->count; i++)
        if (!kept || addresses->at[i] != addresses->at[kept - 1]) addresses->at[kept++] = addresses->at[i];
    addresses->count = kept;
}
