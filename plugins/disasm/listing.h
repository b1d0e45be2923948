#ifndef DISASM_LISTING_H
#define DISASM_LISTING_H

#include <bina.h>

/* An address where the sweep starts afresh, and its name. */
typedef struct label {
    uint64_t address;
    const char *name, *suffix;
    char *_Atomic shown; /* demangled, on first use */
    size_t order;
} label;

typedef struct listing {
    const bina_binary *binary;
    bina_syntax syntax;
    bool bytes, source;
    label *labels;
    size_t label_count;
} listing;

/* Where in a page's text the source line changes. */
typedef struct mark {
    size_t offset;
    bina_location location;
} mark;

/* A stretch of code and its text, which one thread writes. */
typedef struct page {
    const listing *listing;
    uint64_t start, end;
    uint64_t label_address; /* where the sweep last started afresh */
    const char *section;    /* its name, if it starts here */
    char *text;
    size_t size, capacity;
    mark *marks;
    size_t mark_count, mark_capacity;
    bool failed;
} page;

bool listing_open(listing *self);
void listing_close(listing *self);

/* The address of the first label past `address`, or `end` if that comes first. */
uint64_t listing_next_label(const listing *self, uint64_t address, uint64_t end);

void page_write(page *p);
void page_emit(page *p, bina_ctx *ctx);

#endif
