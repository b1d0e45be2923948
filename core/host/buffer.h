/* A growing run of bytes. The host cannot go on without memory, so these calls exit rather than fail. */
#ifndef HOST_BUFFER_H
#define HOST_BUFFER_H

#include <stddef.h>
#include <string.h>

typedef struct buffer {
    char *bytes;
    size_t size, capacity;
} buffer;

void *host_resize(void *memory, size_t size);
void buffer_grow(buffer *b, size_t more);
void buffer_free(buffer *b);

/* Room for `more` bytes at the end, which the caller fills and then adds to `size`. */
static inline char *buffer_room(buffer *b, size_t more) {
    if (b->capacity - b->size <= more) buffer_grow(b, more);
    return b->bytes + b->size;
}

static inline void buffer_add(buffer *b, const void *bytes, size_t size) {
    if (size) memcpy(buffer_room(b, size), bytes, size);
    b->size += size;
}

static inline void buffer_add_char(buffer *b, char c) {
    *buffer_room(b, 1) = c;
    b->size++;
}

static inline void buffer_add_string(buffer *b, const char *text) { buffer_add(b, text, strlen(text)); }

#endif
