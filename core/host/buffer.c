#include "buffer.h"

#include <stdio.h>
#include <stdlib.h>

void *host_resize(void *memory, size_t size) {
    void *resized = realloc(memory, size ? size : 1);
    if (resized) return resized;
    fputs("bina: out of memory\n", stderr);
    exit(1);
}

void buffer_grow(buffer *b, size_t more) {
    b->capacity = 2 * (b->size + more) + 64;
    b->bytes = host_resize(b->bytes, b->capacity);
}

void buffer_free(buffer *b) {
    free(b->bytes);
    *b = (buffer){};
}
