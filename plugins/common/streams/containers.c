#include "containers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 16, FIRST_CHUNK = 16 << 10, DOUBLINGS = 7, FIRST_ENTRIES = 64 };

static void *checked(void *memory) {
    if (memory) return memory;
    fputs("bina: out of memory while analysing the run; try a smaller input, or --only\n", stderr);
    _exit(1);
}

void *zeroed(size_t count, size_t size) { return checked(calloc(count ? count : 1, size)); }

void *sparse(size_t size) {
    void *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return checked(memory == MAP_FAILED ? nullptr : memory);
}

void sparse_free(void *memory, size_t size) { munmap(memory, size); }

void *grown(void *items, size_t *capacity, size_t count, size_t size) {
    size_t old = *capacity;
    *capacity = count > 2 * old ? count + 4 : 2 * old;
    char *larger = checked(reallocarray(items, *capacity, size));
    memset(larger + old * size, 0, (*capacity - old) * size);
    return larger;
}

void *pool_take(pool *self, size_t size) {
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (size > self->left) {
        self->left = size + ((size_t)FIRST_CHUNK << (self->chunks.count < DOUBLINGS ? self->chunks.count : DOUBLINGS));
        self->next = zeroed(1, self->left);
        APPEND(self->chunks, self->next);
    }
    self->next += size;
    self->left -= size;
    return self->next - size;
}

void pool_free(pool *self) {
    EACH(chunk, self->chunks) free(*chunk);
    free(self->chunks.at);
    *self = (pool){};
}

void map_grow(map *self) {
    map old = *self;
    self->size = old.size ? 2 * old.size : FIRST_ENTRIES;
    self->entries = zeroed(self->size, sizeof *self->entries);
    EACH_ENTRY(entry, old) * map_probe(self, key_of(entry)) = *entry;
    free(old.entries);
}

/* Later entries of the same run move up, so that no probe stops short of them. */
void map_remove(map *self, map_entry *entry) {
    size_t mask = self->size - 1, hole = (size_t)(entry - self->entries);
    for (size_t at = (hole + 1) & mask; self->entries[at].inverted_key; at = (at + 1) & mask) {
        if (((at - scramble(key_of(&self->entries[at]))) & mask) < ((at - hole) & mask)) continue;
        self->entries[hole] = self->entries[at];
        hole = at;
    }
    self->entries[hole] = (map_entry){};
    self->count--;
}

void map_clear(map *self) {
    if (self->size > 16 * self->count) return map_free(self); /* it was once far larger */
    if (self->size) memset(self->entries, 0, self->size * sizeof *self->entries);
    self->count = 0;
}

void map_free(map *self) {
    free(self->entries);
    *self = (map){};
}
