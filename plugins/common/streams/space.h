/* One process's memory, with the number of the data that each byte belongs to. Readers take no lock. */
#ifndef STREAMS_SPACE_H
#define STREAMS_SPACE_H

#include "containers.h"

#include <bina.h>

enum { PAGE_BITS = 12, PAGE_BYTES = 1 << PAGE_BITS, LINE_BITS = 6, LINE_BYTES = 1 << LINE_BITS };
enum { LINES_PER_PAGE = PAGE_BYTES / LINE_BYTES, CHUNK_BITS = 8, PAGES_PER_CHUNK = 1 << CHUNK_BITS };

/* The owners of a page's bytes, at the grain that its data needs. */
typedef struct owners {
    uint32_t shift;
    uint32_t ids[];
} owners;

typedef struct page {
    owners *_Atomic owners;
    void *_Atomic own; /* the analysis's; cleared when the page is unmapped */
} page;

typedef struct claim {
    uint64_t start, end;
    uint32_t id;
} claim;

enum { KEPT_CHANGES = 256 };

typedef struct space {
    const bina_process *process;
    map chunks;         /* of pages, made as they are touched */
    LIST(claim) claims; /* what pages get when they are made: sorted, disjoint */
    map live;           /* from a heap block's start to its size and its data */
    pool memory;
    claim changes[KEPT_CHANGES]; /* a ring, for those who remember owners */
    _Atomic uint64_t change_count;
    _Atomic uint64_t refinements; /* how often a page has got another table of owners */
} space;

static inline uint32_t owner_at(const page *in, uint64_t address) {
    const owners *all = __atomic_load_n((owners *const *)&in->owners, __ATOMIC_ACQUIRE);
    return all->ids[address % PAGE_BYTES >> all->shift];
}

/* The bytes around an address, within its page, that have the same owner. */
claim owned_around(const page *in, uint64_t address);

/* The rest need the lock of the data map. */

page *space_page(space *self, uint64_t number);

/* For a block that is soon used whole. Its size is rounded up to its alignment, which allocators pad it to. */
void space_paint(space *self, uint64_t start, uint64_t size, uint32_t id);

/* For a range that may be huge and never touched. */
void space_claim(space *self, uint64_t start, uint64_t size, uint32_t id);

void space_unmap(space *self, uint64_t start, uint64_t size);
void space_free(space *self);

#endif
