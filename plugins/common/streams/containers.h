/* Containers for the analyses of an event stream. These run on the engine's threads, in the middle of a run, where
 * there is no way back: if memory runs out they end bina with one line. The program goes on unobserved. */
#ifndef STREAMS_CONTAINERS_H
#define STREAMS_CONTAINERS_H

#include <stddef.h>
#include <stdint.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Steps to the next word of a trace. If the compiler saw through this, it would find each event from the length of the
 * one before, which takes a load; this way the processor runs ahead on its prediction of the loop. */
static inline const uint64_t *step_on(const uint64_t *word) {
    __asm__("" : "+r"(word));
    return word + 1;
}

/* Of a number from 1 to 2^53. By a double's exponent, since baseline x86-64's bit scan is slow on AMD. */
static inline unsigned floor_log2(int64_t number) {
    union {
        double real;
        uint64_t bits;
    } both = {(double)number};
    return (unsigned)(both.bits >> 52) - 1023;
}

void *zeroed(size_t count, size_t size);

/* For a large table of which a short thread touches little: calloc would clear all of it. */
void *sparse(size_t size);
void sparse_free(void *memory, size_t size);

/* Grows an array to hold at least `count` items; the new ones are zero. */
void *grown(void *items, size_t *capacity, size_t count, size_t size);

#define LIST(type)                                                                                                     \
    struct {                                                                                                           \
        type *at;                                                                                                      \
        size_t count, capacity;                                                                                        \
    }
#define RESERVE(list, wanted)                                                                                          \
    ((wanted) > (list).capacity ? (void)((list).at = grown((list).at, &(list).capacity, wanted, sizeof *(list).at))    \
                                : (void)0)
#define APPEND(list, ...)                                                                                              \
    do {                                                                                                               \
        typeof(*(list).at) appended_ = __VA_ARGS__;                                                                    \
        RESERVE(list, (list).count + 1);                                                                               \
        (list).at[(list).count++] = appended_;                                                                         \
    } while (0)
#define EACH(item, list) for (typeof(&*(list).at) item = (list).at; item != (list).at + (list).count; item++)

/* Zeroed memory that never moves, and is freed all at once. */
typedef struct pool {
    LIST(void *) chunks;
    char *next;
    size_t left;
} pool;

void *pool_take(pool *self, size_t size);
void pool_free(pool *self);

/* A hash table from any number but UINT64_MAX. All zeros is an empty one. */
typedef struct map_entry {
    uint64_t inverted_key; /* so that 0 is free */
    union {
        uint64_t number;
        void *pointer;
    };
} map_entry;

typedef struct map {
    map_entry *entries;
    size_t count, size;
} map;

static inline uint64_t scramble(uint64_t key) { return (key ^ key >> 29) * 0x9e3779b97f4a7c15 >> 24; }

static inline map_entry *map_probe(const map *self, uint64_t key) {
    for (size_t at = scramble(key);; at++) {
        map_entry *entry = &self->entries[at & (self->size - 1)];
        if (entry->inverted_key == ~key || !entry->inverted_key) return entry;
    }
}

static inline map_entry *map_find(const map *self, uint64_t key) {
    map_entry *entry = self->size ? map_probe(self, key) : nullptr;
    return entry && entry->inverted_key ? entry : nullptr;
}

static inline void map_prefetch(const map *self, uint64_t key) {
    if (self->size) __builtin_prefetch(&self->entries[scramble(key) & (self->size - 1)]);
}

void map_grow(map *self);

/* Finds the entry, or makes one whose value is 0. It moves at the next change of the table. */
static inline map_entry *map_at(map *self, uint64_t key) {
    if (UNLIKELY(2 * self->count >= self->size)) map_grow(self);
    map_entry *entry = map_probe(self, key);
    self->count += !entry->inverted_key;
    entry->inverted_key = ~key;
    return entry;
}

/* The object of `size` bytes that the key leads to, made on first use. */
static inline void *map_object(map *self, uint64_t key, pool *memory, size_t size) {
    map_entry *entry = map_at(self, key);
    return entry->pointer ? entry->pointer : (entry->pointer = pool_take(memory, size));
}

void map_remove(map *self, map_entry *entry);
void map_clear(map *self);
void map_free(map *self);

#define EACH_ENTRY(entry, table)                                                                                       \
    for (map_entry *entry = (table).entries; entry != (table).entries + (table).size; entry++)                         \
        if (entry->inverted_key)

static inline uint64_t key_of(const map_entry *entry) { return ~entry->inverted_key; }

#endif
