/* Memory that is freed all at once, and growing arrays in it. An allocation never returns nullptr: when memory runs out
 * it leaves through the innermost `attempt`, so that an analysis need not check each one. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include <stddef.h>
#include <stdint.h>

/* All zeros is an empty arena. One thread at a time may use it. */
typedef struct arena {
    struct arena_chunk *chunks;
    char *next, *end;
    size_t total;
} arena;

/* Runs work(data); false if it ran out of memory. What it allocated stays in its arenas either way. */
bool attempt(void (*work)(void *data), void *data);
[[noreturn]] void out_of_memory();

void *arena_alloc(arena *memory, size_t count, size_t size); /* zeroed */
void *arena_copy(arena *memory, const void *from, size_t count, size_t size);
[[gnu::format(printf, 2, 3)]] char *arena_format(arena *memory, const char *format, ...);
void arena_reserve(arena *memory, size_t size); /* the next `size` bytes come from one block of just that size */
void *arena_grow(arena *memory, const void *items, uint32_t *capacity, size_t size);
void arena_free(arena *memory);

#define NEW(memory, type, count) ((type *)arena_alloc(memory, count, sizeof(type)))
#define COPY(memory, from, count) arena_copy(memory, from, count, sizeof *(from))
#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* All zeros is an empty vector. PUSH may move its items, and so must not be given one of them by pointer. */
#define VEC(type)                                                                                                      \
    struct {                                                                                                           \
        type *at;                                                                                                      \
        uint32_t count, capacity;                                                                                      \
    }
#define PUSH(memory, vec, ...)                                                                                         \
    do {                                                                                                               \
        typeof(*(vec).at) pushed_ = __VA_ARGS__;                                                                       \
        if ((vec).count == (vec).capacity) (vec).at = arena_grow(memory, (vec).at, &(vec).capacity, sizeof pushed_);   \
        (vec).at[(vec).count++] = pushed_;                                                                             \
    } while (0)

typedef VEC(uint32_t) index_vec;
typedef VEC(uint64_t) address_vec;

#endif
