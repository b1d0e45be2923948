#include "base/arena.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdckdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 16, SMALLEST_CHUNK = 16 << 10, LARGEST_CHUNK = 1 << 20, FIRST_CAPACITY = 16 };

struct arena_chunk {
    struct arena_chunk *next;
    alignas(ALIGNMENT) char bytes[];
};

static thread_local jmp_buf *innermost;

bool attempt(void (*work)(void *data), void *data) {
    jmp_buf here, *outer = innermost;
    if (setjmp(here)) {
        innermost = outer;
        return false;
    }
    innermost = &here;
    work(data);
    innermost = outer;
    return true;
}

void out_of_memory() { longjmp(*innermost, 1); }

static char *add_chunk(arena *memory, size_t size) {
    struct arena_chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk) out_of_memory();
    chunk->next = memory->chunks;
    memory->chunks = chunk;
    memory->total += size;
    return chunk->bytes;
}

void arena_reserve(arena *memory, size_t size) {
    memory->next = add_chunk(memory, size);
    memory->end = memory->next + size;
}

static void *take(arena *memory, size_t count, size_t size) {
    size_t bytes;
    if (ckd_mul(&bytes, count, size) || bytes > PTRDIFF_MAX / 2) out_of_memory();
    bytes = (bytes + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (!memory->next || bytes > (size_t)(memory->end - memory->next)) {
        size_t chunk = SMALLEST_CHUNK + (memory->total < LARGEST_CHUNK ? memory->total : LARGEST_CHUNK);
        if (bytes > chunk / 2) return add_chunk(memory, bytes);
        arena_reserve(memory, chunk);
    }
    memory->next += bytes;
    return memory->next - bytes;
}

void *arena_alloc(arena *memory, size_t count, size_t size) {
    return memset(take(memory, count, size), 0, count * size);
}

void *arena_copy(arena *memory, const void *from, size_t count, size_t size) {
    void *copy = take(memory, count, size);
    return count ? memcpy(copy, from, count * size) : copy;
}

char *arena_format(arena *memory, const char *format, ...) {
    va_list args;
    char start[128];
    va_start(args, format);
    size_t size = (size_t)vsnprintf(start, sizeof start, format, args) + 1;
    va_end(args);
    if (size <= sizeof start) return arena_copy(memory, start, size, 1);
    char *text = take(memory, size, 1);
    va_start(args, format);
    vsnprintf(text, size, format, args);
    va_end(args);
    return text;
}

void *arena_grow(arena *memory, const void *items, uint32_t *capacity, size_t size) {
    uint32_t old = *capacity;
    if (old > UINT32_MAX / 2) out_of_memory();
    void *grown = take(memory, old ? 2 * old : FIRST_CAPACITY, size);
    *capacity = old ? 2 * old : FIRST_CAPACITY;
    return old ? memcpy(grown, items, old * size) : grown;
}

void arena_free(arena *memory) {
    struct arena_chunk *chunk = memory->chunks;
    *memory = (arena){}; /* first, since the arena may live in one of its own chunks */
    while (chunk) {
        struct arena_chunk *next = chunk->next;
        free(chunk);
        chunk = next;
    }
}
