#include "space.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { HEAP_GRAIN = 16, LARGE_BLOCK = 1 << 20 };

claim owned_around(const page *in, uint64_t address) {
    const owners *all = in->owners;
    uint32_t first = address % PAGE_BYTES >> all->shift, end = first + 1, id = all->ids[first];
    while (first && all->ids[first - 1] == id) first--;
    while (end < (uint32_t)PAGE_BYTES >> all->shift && all->ids[end] == id) end++;
    uint64_t base = address - address % PAGE_BYTES;
    return (claim){base + (first << all->shift), base + (end << all->shift), id};
}

static void note_change(space *self, claim range) {
    uint64_t count = self->change_count;
    self->changes[count % KEPT_CHANGES] = range;
    atomic_store_explicit(&self->change_count, count + 1, memory_order_release);
}

static owners *new_owners(space *self, uint32_t shift) {
    owners *made = pool_take(&self->memory, sizeof *made + (PAGE_BYTES >> shift) * sizeof *made->ids);
    made->shift = shift;
    return made;
}

/* A finer table takes the place of the old one, which stays for whoever is reading it. */
static void paint_page(space *self, page *in, uint32_t from, uint32_t to, uint32_t id) {
    owners *old = in->owners, *now = old;
    uint32_t shift = (uint32_t)__builtin_ctz(from | to | PAGE_BYTES);
    if (shift < old->shift) {
        if (old->shift == PAGE_BITS && old->ids[0] == id) return;
        now = new_owners(self, shift < 4 ? shift : 4);
        for (uint32_t i = 0; i < (uint32_t)PAGE_BYTES >> now->shift; i++)
            now->ids[i] = old->ids[i << now->shift >> old->shift];
    }
    for (uint32_t i = from >> now->shift; i < to >> now->shift; i++) now->ids[i] = id;
    if (now == old) return;
    in->owners = now;
    self->refinements++;
}

static void paint_part(space *self, page *in, uint64_t number, claim range) {
    uint64_t low = number << PAGE_BITS, high = low + PAGE_BYTES;
    paint_page(self, in, (uint32_t)((range.start > low ? range.start : low) - low),
               (uint32_t)((range.end < high ? range.end : high) - low), range.id);
}

/* The position of the first claim that ends after an address. */
static size_t first_after(const space *self, uint64_t address) {
    size_t low = 0, high = self->claims.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (self->claims.at[middle].end <= address) low = middle + 1;
        if (self->claims.at[middle].end > address) high = middle;
    }
    return low;
}

page *space_page(space *self, uint64_t number) {
    page *chunk = map_object(&self->chunks, number >> CHUNK_BITS, &self->memory, PAGES_PER_CHUNK * sizeof(page));
    page *found = &chunk[number % PAGES_PER_CHUNK];
    if (found->owners) return found;
    found->owners = new_owners(self, PAGE_BITS);
    for (size_t i = first_after(self, number << PAGE_BITS);
         i < self->claims.count && self->claims.at[i].start >> PAGE_BITS <= number; i++)
        paint_part(self, found, number, self->claims.at[i]);
    return found;
}

typedef void page_visitor(space *self, page *in, uint64_t number, claim range);

static void visit_chunk(space *self, const map_entry *chunk, claim range, page_visitor *visit) {
    uint64_t first = key_of(chunk) << CHUNK_BITS, low = range.start >> PAGE_BITS, high = (range.end - 1) >> PAGE_BITS;
    for (uint64_t number = low > first ? low : first; number <= high && number < first + PAGES_PER_CHUNK; number++) {
        page *each = (page *)chunk->pointer + (number - first);
        if (each->owners) visit(self, each, number, range);
    }
}

static void visit_made_pages(space *self, claim range, page_visitor *visit) {
    uint64_t first = range.start >> PAGE_BITS >> CHUNK_BITS, last = (range.end - 1) >> PAGE_BITS >> CHUNK_BITS;
    if (last - first > self->chunks.size) {
        EACH_ENTRY(chunk, self->chunks) visit_chunk(self, chunk, range, visit);
        return;
    }
    for (uint64_t number = first; number <= last; number++)
        if (map_find(&self->chunks, number)) visit_chunk(self, map_find(&self->chunks, number), range, visit);
}

/* Cuts a hole into the claims, and fills it unless the id is 0. */
static void set_claim(space *self, claim made) {
    size_t first = first_after(self, made.start), end = first;
    while (end < self->claims.count && self->claims.at[end].start < made.end) end++;
    claim parts[3];
    size_t count = 0;
    if (first < end && self->claims.at[first].start < made.start)
        parts[count++] = (claim){self->claims.at[first].start, made.start, self->claims.at[first].id};
    if (made.id) parts[count++] = made;
    if (first < end && self->claims.at[end - 1].end > made.end)
        parts[count++] = (claim){made.end, self->claims.at[end - 1].end, self->claims.at[end - 1].id};
    RESERVE(self->claims, self->claims.count + 3);
    memmove(self->claims.at + first + count, self->claims.at + end, (self->claims.count - end) * sizeof(claim));
    memcpy(self->claims.at + first, parts, count * sizeof(claim));
    self->claims.count += count - (end - first);
}

void space_claim(space *self, uint64_t start, uint64_t size, uint32_t id) {
    if (start + size <= start) return;
    set_claim(self, (claim){start, start + size, id});
    visit_made_pages(self, (claim){start, start + size, id}, paint_part);
    note_change(self, (claim){start, start + size});
}

void space_paint(space *self, uint64_t start, uint64_t size, uint32_t id) {
    uint64_t grain = (start | HEAP_GRAIN) & -(start | HEAP_GRAIN);
    claim range = {start, start + (size + grain - 1) / grain * grain, id};
    if (size >= LARGE_BLOCK) return space_claim(self, start, range.end - start, id);
    for (uint64_t number = start >> PAGE_BITS; size && number <= (range.end - 1) >> PAGE_BITS; number++)
        paint_part(self, space_page(self, number), number, range);
    note_change(self, range);
}

static void forget_use(space *self, page *in, uint64_t number, claim range) { in->own = nullptr; }

void space_unmap(space *self, uint64_t start, uint64_t size) {
    size = (size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    space_claim(self, start, size, 0);
    if (start + size > start) visit_made_pages(self, (claim){start, start + size}, forget_use);
}

void space_free(space *self) {
    map_free(&self->chunks);
    map_free(&self->live);
    free(self->claims.at);
    pool_free(&self->memory);
}
