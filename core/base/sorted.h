/* Arrays of structs that are ordered by a 64-bit field, as a rule an address. */
#ifndef BASE_SORTED_H
#define BASE_SORTED_H

#include "base/arena.h"

#include <string.h>

/* A stable sort, in linear time. */
void sort_by_key(void *items, size_t count, size_t size, size_t key_offset);

/* How many items have a key of at most `key`. */
static inline size_t count_up_to(const void *items, size_t count, size_t size, size_t key_offset, uint64_t key) {
    size_t low = 0;
    while (count) {
        size_t half = count / 2;
        uint64_t found;
        memcpy(&found, (const char *)items + (low + half) * size + key_offset, sizeof found);
        low = found <= key ? low + count - half : low;
        count = half;
    }
    return low;
}

#define SORT_BY(items, count, field) sort_by_key(items, count, sizeof *(items), offsetof(typeof(*(items)), field))
#define COUNT_UP_TO(items, count, field, key)                                                                          \
    count_up_to(items, count, sizeof *(items), offsetof(typeof(*(items)), field), key)

/* The last item whose field is at most `key`, or nullptr. */
#define FLOOR(items, count, field, key)                                                                                \
    __extension__({                                                                                                    \
        size_t below_ = COUNT_UP_TO(items, count, field, key);                                                         \
        below_ ? (items) + below_ - 1 : nullptr;                                                                       \
    })

/* Sorts, and drops repeats. */
void sort_addresses(address_vec *addresses);

/* The position of the first of the sorted addresses that is at least `address`. */
static inline uint32_t first_from(const address_vec *addresses, uint64_t address) {
    return address ? (uint32_t)count_up_to(addresses->at, addresses->count, sizeof address, 0, address - 1) : 0;
}

#endif
