/* The work for each access. The common case takes no branch that depends on the address: look-ups go through small
 * tables that nearly always hit, and L1's order is kept as the time of each line's last use. */
#include "memprof.h"

enum { SAMPLE_PERIOD = 1 << 15 };

static inline tally *tally_of(const site_state *site, const slot *at) { return &site->tallies[at - site->slots]; }

static inline near_line *near_place(profiler *self, uint64_t address) {
    return &self->near[(address >> LINE_BITS) % NEAR_LINES];
}

[[gnu::always_inline]] static inline void note_touch(profiler *self, const site_state *site, const slot *at,
                                                     uint64_t address, uint64_t size) {
    line_touch **place = &self->near_touches[(address >> LINE_BITS) % NEAR_LINES];
    if (UNLIKELY(!*place)) *place = touch_of(self, address);
    line_touch *touch = *place;
    const unsigned offset = address % LINE_BYTES;
    uint64_t bytes = UINT64_MAX >> (size < LINE_BYTES ? LINE_BYTES - size : 0) % LINE_BYTES << offset;
    touch->accesses++;
    touch->any = tally_of(site, at);
    if (at->kind & BINA_ACCESS_LOAD) touch->read |= bytes;
    if (at->kind & BINA_ACCESS_STORE) {
        touch->written |= bytes;
        touch->writes++;
        touch->writer = touch->any;
    }
}

/* What only a run with threads, or with exact distances, needs of an access or of its part on one line. */
[[gnu::always_inline]] static inline void note_more(profiler *self, const site_state *site, const slot *at,
                                                    uint64_t address, uint64_t size) {
    if (at->shared && self->threaded) note_touch(self, site, at, address, size);
    if (UNLIKELY(site->follows_reuse)) note_exact_distance(self, site->tallies->region, address >> LINE_BITS);
}

[[gnu::noinline]] static void add_to_footprint(profiler *self, const site_state *site, uint64_t line, uint32_t data) {
    self->recent_lines[(line ^ site->key) % RECENT_LINES] = line ^ site->key;
    self->pending[self->pending_count++] = (pending_line){line, site->tallies->region, data};
    if (self->pending_count == PENDING_LINES) add_pending_lines(self);
}

static inline bool is_in_footprint(const profiler *self, uint64_t key, uint64_t address) {
    uint64_t noted = address >> LINE_BITS ^ key;
    return self->recent_lines[noted % RECENT_LINES] == noted;
}

/* Bytes on one line. `missed` says whether the access has missed already. Returns the first byte's data. */
[[gnu::always_inline]] static inline uint32_t use_line(profiler *self, const site_state *site, const slot *at,
                                                       uint64_t address, uint64_t size, bool *missed) {
    const near_line *near = near_place(self, address);
    if (address - near->start >= LINE_BYTES) *missed |= fetch_line(self, tally_of(site, at), address, *missed);
    *near->use = ++self->first.now;
    uint32_t data = near->owners[address % LINE_BYTES >> near->shift];
    if (!is_in_footprint(self, site->key, address)) add_to_footprint(self, site, address >> LINE_BITS, data);
    note_more(self, site, at, address, size);
    return data;
}

/* Any bytes, after `count` accesses. They make one miss at most if they are one access. */
[[gnu::always_inline]] static inline void use_bytes(profiler *self, const site_state *site, slot *at, uint64_t address,
                                                    uint64_t size, uint64_t count, bool one_access) {
    bool missed = false;
    uint32_t data = use_line(self, site, at, address, size, &missed);
    if (UNLIKELY(data != at->data)) change_data(self, at, tally_of(site, at), count, data);
    for (uint64_t done = LINE_BYTES - address % LINE_BYTES; done < size; done += LINE_BYTES) {
        if (!one_access) missed = false;
        use_line(self, site, at, address + done, size - done, &missed);
    }
}

[[gnu::noinline]] static void use_any(profiler *self, const site_state *site, slot *at, uint64_t address) {
    use_bytes(self, site, at, address, site->site->accesses[at - site->slots].size, site->runs, true);
}

static bool has_strides(const site_state *site) {
    for (unsigned i = 0; i < site->count; i++)
        if (site->slots[i].mask) return true;
    return false;
}

[[gnu::noinline]] static void on_break(profiler *self, site_state *site, slot *at, uint64_t address) {
    break_run(at, tally_of(site, at)->history, site->runs, address);
    if (!at->mask) self->known[site->place].has_strides = has_strides(site);
}

[[gnu::noinline]] static void on_other_data(profiler *self, const site_state *site, slot *at, uint32_t data) {
    change_data(self, at, tally_of(site, at), site->runs, data);
}

/* The last two are constants at each use, so that a site pays for no more than it needs. Returns the word after. */
[[gnu::always_inline]] static inline const uint64_t *walk_accesses(profiler *self, site_state *site,
                                                                   const uint64_t *value, unsigned count, uint32_t *now,
                                                                   bool strides, bool thorough) {
    for (slot *at = site->slots; count; count--, at++, value = step_on(value)) {
        const uint64_t address = *value;
        if (strides && UNLIKELY((address - at->last - at->stride) & at->mask)) on_break(self, site, at, address);
        if (strides) at->last = address;
        const near_line *near = near_place(self, address);
        const uint64_t offset = address - near->start;
        if (UNLIKELY(offset >= at->room)) {
            self->first.now = *now;
            use_any(self, site, at, address);
            *now = self->first.now;
            continue;
        }
        *near->use = ++*now;
        const uint32_t data = near->owners[offset >> near->shift];
        if (UNLIKELY(data != at->data)) on_other_data(self, site, at, data);
        if (UNLIKELY(!is_in_footprint(self, site->key, *value)))
            add_to_footprint(self, site, *value >> LINE_BITS, at->data);
        if (thorough) note_more(self, site, at, *value, LINE_BYTES + 1u - at->room);
    }
    return value;
}

[[gnu::noinline]] static void charge_runtime(profiler *self, uint64_t kinds) {
    for (int kind = 1; kind < 4 && self->outside; kind++, kinds >>= KIND_BITS)
        self->outside->runtime_counts[kind] += kinds % (1 << KIND_BITS);
}

/* Walks events up to the first that is of no known site, and returns that one. */
[[gnu::always_inline]] static inline const uint64_t *walk_known(profiler *self, const uint64_t *word,
                                                                const uint64_t *end, bool thorough) {
    uint32_t now = self->first.now;
    uint64_t runtime_kinds = 0;
    while (word < end) {
        bina_read_ahead(word);
        const uint32_t key = bina_event_key(word);
        const known_site *known = &self->known[bina_key_place(key, KNOWN_SITES)];
        if (UNLIKELY(known->key != key)) break;
        site_state *site = known->state;
        word = thorough || known->has_strides ? walk_accesses(self, site, word + 1, known->count, &now, true, thorough)
                                              : walk_accesses(self, site, word + 1, known->count, &now, false, false);
        site->runs++;
        runtime_kinds += site->runtime_kinds;
        if (LIKELY(!known->has_return_address)) continue;
        const uint64_t stack = *word++; /* it goes through the caches, but is no access */
        const near_line *near = near_place(self, stack);
        if (UNLIKELY(stack - near->start >= LINE_BYTES)) fetch_line(self, &self->returns, stack, false);
        *near->use = ++now;
        if (!known->calls) continue;
        calls_push(&self->tracker.calls, site->site, stack);
        if (site->in_runtime) continue;
        if (runtime_kinds) charge_runtime(self, runtime_kinds);
        runtime_kinds = 0;
        self->outside = site;
    }
    if (runtime_kinds) charge_runtime(self, runtime_kinds);
    self->first.now = now;
    return word;
}

[[gnu::noinline]] static const uint64_t *walk_plainly(profiler *self, const uint64_t *word, const uint64_t *end) {
    return walk_known(self, word, end, false);
}

[[gnu::noinline]] static const uint64_t *walk_thoroughly(profiler *self, const uint64_t *word, const uint64_t *end) {
    return walk_known(self, word, end, true);
}

static void count_elements(profiler *self, const site_state *site, const slot *at, uint64_t count) {
    tally_of(site, at)->count += count;
    if (site->in_runtime && self->outside) self->outside->runtime_counts[at->kind] += count;
}

static void walk_lanes(profiler *self, site_state *site, const bina_event *event) {
    const unsigned size = event->site->accesses->size;
    uint64_t address, count = 0;
    for (bina_lanes lanes = bina_lanes_of(event); bina_next_lane(&lanes, &address); count++)
        use_bytes(self, site, site->slots, address, size, site->tallies->count + count, true);
    count_elements(self, site, site->slots, count);
}

static void walk_strings(profiler *self, site_state *site, const bina_event *event) {
    bina_span spans[BINA_MAX_SPANS];
    for (const bina_span *each = spans, *end = spans + bina_spans(event, spans); each < end; each++) {
        slot *at = &site->slots[each->access - event->site->accesses];
        use_bytes(self, site, at, each->address, each->size, tally_of(site, at)->count, false);
        count_elements(self, site, at, each->size / each->access->size);
        refresh_lines(self);
    }
}

static void walk_other(profiler *self, site_state *site, const bina_event *event) {
    const bina_site_kind kind = event->site->kind;
    site->runs++;
    if (kind == BINA_SITE_VECTOR) return walk_lanes(self, site, event);
    if (kind == BINA_SITE_STRING) return walk_strings(self, site, event);
    if (kind == BINA_SITE_RECORD) note_value(self, event);
    watched_call *call = tracker_follow(&self->tracker, event);
    if (kind == BINA_SITE_TIME) on_stamp(self, event, call);
    refresh_lines(self);
}

static void walk(profiler *self, const bina_batch *batch) {
    for (const uint64_t *word = batch->words;;) {
        word = (self->threaded || self->owner->exact_reuse ? walk_thoroughly : walk_plainly)(self, word, batch->end);
        bina_event event = {.values = word};
        if (!bina_next_event(batch, &event)) return;
        const bina_site *site = event.site;
        site_state *state = site->index < self->sites.count ? self->sites.at[site->index] : nullptr;
        if (!state) state = prepare_site(self, site);
        if (site->kind == BINA_SITE_CODE) {
            uint32_t key = bina_event_key(word);
            self->known[state->place = bina_key_place(key, KNOWN_SITES)] = (known_site){
                key,  state->count, event.count > state->count, site->flags & BINA_SITE_CALLS, has_strides(state),
                state};
        } else {
            walk_other(self, state, &event);
            word = event.values + event.count;
        }
    }
}

void walk_batch(void *owner, void *state, const bina_batch *batch) {
    profiler *self = state;
    refresh_lines(self);
    walk(self, batch);
    settle_misses(self);
    uint64_t words = (uint64_t)(batch->end - batch->words);
    if (words >= self->until_sample) sample_conflicts(self, batch);
    self->until_sample = words >= self->until_sample ? SAMPLE_PERIOD : self->until_sample - words;
}
