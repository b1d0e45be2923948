/* The work for each access. The common case takes no branch that depends on the address: look-ups go through small
 * tables that nearly always hit, and L1's order is kept as the time of each line's last use. */
#include "memprof.h"

enum { SAMPLED_LINES = 16, EXACT_DISTANCES = 1024, SAMPLE_PERIOD = 1 << 15 };

static __attribute__((noinline)) void find_page(profiler *self, uint64_t number) {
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

static void note_distance(profiler *self, uint32_t region, uint64_t distance, uint64_t weight) {
    if (distance != COLD && distance >= EXACT_DISTANCES) distance = (uint64_t)1 << reuse_bucket(distance);
    map_at(&self->distances, (uint64_t)region << 32 | (distance < UINT32_MAX ? distance : UINT32_MAX))->number +=
        weight;
}

/* Without exact distances, those of a sample of the lines stand for all. L1's hits are near by definition. */
static void sample_reuse(profiler *self, const tally *of, uint64_t line) {
    if (self->owner->exact_reuse || scramble(line) >> 8 & (SAMPLED_LINES - 1)) return;
    uint64_t distance = reuse_distance(&self->reuse, line);
    note_distance(self, of->region, distance == COLD ? COLD : distance * SAMPLED_LINES, SAMPLED_LINES);
}

/* `counted` levels were missed by the same access already, on its other line. Returns how many are now. */
static __attribute__((noinline)) unsigned miss(profiler *self, tally *of, uint64_t address, unsigned counted) {
    const recent_page *in = page_at(self, address);
    bool conflict;
    unsigned levels =
        fetch_line(self, &in->own->uses[(address >> LINE_BITS) % LINES_PER_PAGE], address >> LINE_BITS, &conflict);
    if (!of) return levels;
    data_counts *data = &self->data[owner_at(in->shared, address)];
    of->conflicts += conflict && !counted;
    for (unsigned level = counted; level < levels; level++) {
        of->misses[level]++;
        data->misses[level]++;
    }
    sample_reuse(self, of, address >> LINE_BITS);
    return levels > counted ? levels : counted;
}

static __attribute__((noinline)) void add_to_footprint(profiler *self, uint32_t region, uint32_t data, uint64_t line) {
    uint64_t number = line / LINES_PER_PAGE % ((uint64_t)1 << PAGE_KEY_BITS),
             bit = (uint64_t)1 << line % LINES_PER_PAGE;
    map_entry *lines = map_at(&self->footprints, (uint64_t)region << PAGE_KEY_BITS | number);
    if (lines->number & bit) return;
    lines->number |= bit;
    map_at(&self->footprints, (uint64_t)(DATA_KEY | data) << PAGE_KEY_BITS | number)->number |= bit;
}

static inline void note_touch(profiler *self, own_page *in, const slot *at, const tally *of, uint64_t address,
                              unsigned size) {
    unsigned line = (address >> LINE_BITS) % LINES_PER_PAGE, offset = address % LINE_BYTES;
    line_touch *touch = LIKELY(in->touched >> line & 1) ? &in->touches[line] : first_touch(self, in, line);
    uint64_t bytes = (size < LINE_BYTES ? ((uint64_t)1 << size) - 1 : UINT64_MAX) << offset;
    touch->accesses++;
    touch->any = of;
    if (at->kind & BINA_ACCESS_LOAD) touch->read |= bytes;
    if (at->kind & BINA_ACCESS_STORE) {
        touch->written |= bytes;
        touch->writes++;
        touch->writer = of;
    }
}

static inline int32_t *use_of(const recent_page *in, uint64_t address) {
    return &in->own->uses[(address >> LINE_BITS) % LINES_PER_PAGE];
}

/* An access, or its part on one line. `thorough` is a constant at each use, so that a plain run pays for no more. */
static inline __attribute__((always_inline)) unsigned use_line(profiler *self, site_state *site, const slot *at,
                                                               const recent_page *in, uint64_t address, unsigned size,
                                                               unsigned missed, bool thorough) {
    uint64_t line = address >> LINE_BITS, noted = line ^ site->key;
    int32_t *use = use_of(in, address);
    if (UNLIKELY(*use <= 0)) missed = miss(self, at->tally, address, missed);
    *use = ++self->now;
    if (UNLIKELY(self->recent_lines[noted % RECENT_LINES] != noted)) {
        self->recent_lines[noted % RECENT_LINES] = noted;
        add_to_footprint(self, at->tally->region, owner_at(in->shared, address), line);
    }
    if (thorough && at->shared && self->threaded) note_touch(self, in->own, at, at->tally, address, size);
    if (thorough && site->follows_reuse) note_distance(self, at->tally->region, reuse_distance(&self->reuse, line), 1);
    return missed;
}

/* For bytes on several lines. They make one miss at most if they are one access. */
static __attribute__((noinline)) void use_lines(profiler *self, site_state *site, const slot *at, uint64_t address,
                                                uint64_t size, bool one_access) {
    unsigned missed = 0;
    for (uint64_t end = address + size, next; address < end; address = next) {
        next = (address | (LINE_BYTES - 1)) + 1;
        unsigned part = (unsigned)((next < end ? next : end) - address);
        missed = use_line(self, site, at, page_at(self, address), address, part, one_access ? missed : 0, true);
    }
}

static inline __attribute__((always_inline)) void walk_code(profiler *self, const known_site *known,
                                                            const uint64_t *values, bool thorough) {
    site_state *site = known->state;
    const uint64_t *value = values;
    for (slot *at = site->slots; value < values + known->count; at++) {
        uint64_t address = *value++;
        if (UNLIKELY((address - at->last - at->stride) & at->mask))
            break_run(at, at->tally->history, site->runs, address);
        at->last = address;
        const recent_page *in = page_at(self, address);
        uint32_t data = owner_at(in->shared, address);
        if (UNLIKELY(data != at->data)) change_data(self, at, site->runs, data);
        if (UNLIKELY(address % LINE_BYTES + at->size > LINE_BYTES)) {
            use_lines(self, site, at, address, at->size, true);
        } else {
            use_line(self, site, at, in, address, at->size, 0, thorough);
        }
    }
    site->runs++;
    if (UNLIKELY(known->in_runtime) && self->outside)
        for (int kind = 1; kind < 4; kind++) self->outside->runtime_counts[kind] += site->kinds[kind];
    if (!known->has_return_address) return;
    int32_t *use = use_of(page_at(self, *value), *value); /* it takes room in the cache, and no more */
    if (UNLIKELY(*use <= 0)) miss(self, NULL, *value, 0);
    *use = ++self->now;
    if (!known->calls) return;
    calls_push(&self->tracker.calls, &(bina_event){site->site, values, known->count + 1u});
    if (!known->in_runtime) self->outside = site;
}

static void walk_spans(profiler *self, site_state *site, const bina_event *event) {
    bina_span spans[BINA_MAX_SPANS];
    site->runs++;
    for (const bina_span *each = spans, *end = spans + bina_spans(event, spans); each < end; each++) {
        slot *at = &site->slots[each->access - event->site->accesses];
        bool is_lane = event->site->kind == BINA_SITE_VECTOR;
        uint64_t elements = is_lane ? 1 : each->size / each->access->size;
        const recent_page *in = page_at(self, each->address);
        uint32_t data = owner_at(in->shared, each->address);
        if (data != at->data) change_data(self, at, at->tally->count, data);
        if (each->address % LINE_BYTES + each->size > LINE_BYTES) {
            use_lines(self, site, at, each->address, each->size, is_lane);
        } else {
            use_line(self, site, at, in, each->address, (unsigned)each->size, 0, true);
        }
        at->tally->count += elements;
        if (site->in_runtime && self->outside) self->outside->runtime_counts[at->kind] += elements;
    }
    keep_clocks_small(self);
}

static __attribute__((noinline)) void walk_other(profiler *self, site_state *site, bina_event event) {
    if (event.site->kind < BINA_SITE_RECORD) return walk_spans(self, site, &event);
    if (event.site->kind == BINA_SITE_RECORD) note_value(self, &event);
    watched_call *call = tracker_follow(&self->tracker, &event);
    if (event.site->kind == BINA_SITE_TIME) on_stamp(self, &event, call);
}

/* Walks events up to the first that is of no known site, and returns that one. */
static inline __attribute__((always_inline)) const uint64_t *walk_known(profiler *self, const uint64_t *word,
                                                                        const uint64_t *end, bool thorough) {
    while (word < end) {
        __builtin_prefetch(word + 256);
        uint32_t key = bina_event_key(word);
        const known_site *known = &self->known[bina_key_place(key, KNOWN_SITES)];
        if (UNLIKELY(known->key != key)) break;
        walk_code(self, known, word + 1, thorough);
        word += 1 + bina_key_count(key);
    }
    return word;
}

static const uint64_t *walk_plainly(profiler *self, const uint64_t *word, const uint64_t *end) {
    return walk_known(self, word, end, false);
}

static const uint64_t *walk_thoroughly(profiler *self, const uint64_t *word, const uint64_t *end) {
    return walk_known(self, word, end, true);
}

static void walk(profiler *self, const bina_batch *batch) {
    for (const uint64_t *word = batch->words;;) {
        word = (self->threaded || self->owner->exact_reuse ? walk_thoroughly : walk_plainly)(self, word, batch->end);
        bina_event event = {.values = word};
        if (!bina_next_event(batch, &event)) return;
        const bina_site *site = event.site;
        site_state *state = site->index < self->sites.count ? self->sites.at[site->index] : NULL;
        if (!state) state = prepare_site(self, site);
        if (site->kind == BINA_SITE_CODE) {
            uint32_t key = bina_event_key(word);
            self->known[bina_key_place(key, KNOWN_SITES)] = (known_site){key,
                                                                         (uint8_t)state->count,
                                                                         event.count > state->count,
                                                                         site->flags & BINA_SITE_CALLS,
                                                                         state->in_runtime,
                                                                         state};
        } else {
            walk_other(self, state, event);
            word = event.values + event.count;
        }
    }
}

void walk_batch(void *owner, void *state, const bina_batch *batch) {
    profiler *self = state;
    keep_clocks_small(self);
    walk(self, batch);
    uint64_t words = (uint64_t)(batch->end - batch->words);
    if (words >= self->until_sample) sample_conflicts(self, batch);
    self->until_sample = words >= self->until_sample ? SAMPLE_PERIOD : self->until_sample - words;
}
