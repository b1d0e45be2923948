/* The lines that a thread has in L1, and those in its footprints. */
#include "memprof.h"

static_assert(NEAR_LINES <= 1 << KEPT_BITS, "a tag gives its line's place");

/* Empties the place of a line, or of its tag: a line that belongs in another place matches no address. */
static void forget(profiler *self, uint64_t line) {
    self->near[line % NEAR_LINES].start = (line % NEAR_LINES ^ 1) << LINE_BITS;
}

void begin_lines(profiler *self) {
    self->first = make_cache(self->owner->shapes[0], false);
    self->middle = make_cache(self->owner->shapes[1], false);
    forget(self, 0);
}

void end_lines(profiler *self) {
    free_cache(&self->first);
    free_cache(&self->middle);
}

void refresh_lines(profiler *self) {
    keep_time_small(&self->first);
    uint64_t refinements = self->tracker.space->refinements;
    if (LIKELY(self->refinements == refinements)) return;
    self->refinements = refinements;
    for (const way_block *each = self->first.blocks; each < self->first.blocks + block_count(&self->first); each++)
        for (int way = 0; way < BLOCK_WAYS; way++) forget(self, each->tags[way]);
}

[[gnu::noinline]] static void find_page(profiler *self, uint64_t number) {
    own_page *own = map_object(&self->pages, number, &self->memory, sizeof *own);
    if (!own->shared) own->shared = tracker_page(&self->tracker, number);
    own->number = number;
    self->recent[number % RECENT_PAGES] = (recent_page){~number, own, own->shared};
}

static inline const recent_page *page_at(profiler *self, uint64_t address) {
    const recent_page *known = &self->recent[(address >> PAGE_BITS) % RECENT_PAGES];
    if (UNLIKELY(known->inverted_number != ~(address >> PAGE_BITS))) find_page(self, address >> PAGE_BITS);
    return known;
}

own_page *page_of(profiler *self, uint64_t address) { return page_at(self, address)->own; }

bool fetch_line(profiler *self, tally *of, uint64_t address, bool same_access) {
    const recent_page *in = page_at(self, address);
    const owners *all = in->shared->owners;
    const uint64_t line = address >> LINE_BITS, start = line << LINE_BITS;
    const found_way way = find_way(&self->first, line);
    forget(self, way.old_tag);
    self->near[line % NEAR_LINES] =
        (near_line){start, way.use, &all->ids[start % PAGE_BYTES >> all->shift], all->shift};
    self->near_touches[line % NEAR_LINES] = nullptr;
    if (way.hit) return false;
    self->misses[self->miss_count++] = (miss){line, of, &in->own->filled[line % LINES_PER_PAGE],
                                              all->ids[address % PAGE_BYTES >> all->shift], same_access};
    if (UNLIKELY(self->miss_count == PENDING_MISSES)) settle_misses(self);
    return true;
}

static uint64_t footprint_key(uint32_t region_or_data, uint64_t line) {
    return (uint64_t)region_or_data << PAGE_KEY_BITS | line / LINES_PER_PAGE % ((uint64_t)1 << PAGE_KEY_BITS);
}

/* A large program's table is far larger than any cache, so several entries are fetched side by side. */
void add_pending_lines(profiler *self) {
    const pending_line *end = self->pending + self->pending_count;
    for (const pending_line *each = self->pending; each < end; each++)
        map_prefetch(&self->footprints, footprint_key(each->region, each->line));
    for (const pending_line *each = self->pending; each < end; each++) {
        uint64_t bit = (uint64_t)1 << each->line % LINES_PER_PAGE;
        map_entry *lines = map_at(&self->footprints, footprint_key(each->region, each->line));
        if (lines->number & bit) continue;
        lines->number |= bit;
        map_at(&self->footprints, footprint_key(DATA_KEY | each->data, each->line))->number |= bit;
    }
    self->pending_count = 0;
}
