/* Cuts a thread's stream into intervals of exactly one length, and counts instructions by site and accesses by line. */
#include "phases.h"

#include <stdlib.h>

enum { SHORTEST = 10000, MOST_INTERVALS = 128, KNOWN_SITES = 1 << 17, WORDS_PER_LINE = 8 };

/* A site that has run lately, and its runs that are not in `counts` yet. */
typedef struct known_site {
    uint32_t key;
    uint16_t length;
    bool calls;
    uint64_t runs;
} known_site;

typedef struct collector {
    known_site known[KNOWN_SITES];
    const bina_site *known_sites[KNOWN_SITES];
    LIST(uint32_t) filled; /* places in those two */
    phases *owner;
    timeline timeline;
    int64_t left;          /* instructions to the end of the interval */
    LIST(uint64_t) counts; /* of instructions, by site */
    LIST(const bina_site *) touched;
    const bina_object *last_object;
    bool waits; /* that object does */
    locations locations;
} collector;

static void add_instructions(collector *self, const bina_site *site, uint64_t count) {
    if (!self->counts.at[site->index]) APPEND(self->touched, site);
    self->counts.at[site->index] += count;
}

static void settle(collector *self, uint32_t place) {
    known_site *known = &self->known[place];
    if (known->runs) add_instructions(self, self->known_sites[place], known->runs * known->length);
    known->runs = 0;
}

/* Sites that lay idle are forgotten, so that a short interval costs little. */
static void settle_all(collector *self) {
    uint32_t *kept = self->filled.at;
    EACH(place, self->filled) {
        const bina_site *site = self->known_sites[*place];
        settle(self, *place);
        if (self->counts.at[site->index])
            *kept++ = *place;
        else
            self->known[*place].key = 0;
    }
    self->filled.count = (size_t)(kept - self->filled.at);
}

static void end_interval(collector *self) {
    settle_all(self);
    timeline *line = &self->timeline;
    phases *owner = self->owner;
    interval made = {line->length - (uint64_t)self->left};
    RESERVE(made.sites, self->touched.count);
    pthread_mutex_lock(&owner->map.lock);
    RESERVE(owner->sites, self->counts.capacity);
    EACH(each, self->touched) {
        uint32_t index = (*each)->index;
        owner->sites.at[index] = *each;
        made.sites.at[made.sites.count++] = (tally){index, self->counts.at[index]};
        self->counts.at[index] = 0;
    }
    pthread_mutex_unlock(&owner->map.lock);
    self->touched.count = 0;
    if (owner->with_memory) flush_locations(&self->locations, &made);
    APPEND(line->intervals, made);
    if (!owner->length && line->intervals.count == MOST_INTERVALS) halve(line);
    self->left = (int64_t)line->length;
}

/* A site that reaches the end of the interval is split over two, or more. */
static void count_site(collector *self, const bina_site *site) {
    RESERVE(self->counts, site->index + (size_t)1);
    for (int64_t rest = site->insn_count; rest;) {
        int64_t now = rest < self->left ? rest : self->left;
        add_instructions(self, site, (uint64_t)now);
        rest -= now;
        if (!(self->left -= now)) end_interval(self);
    }
}

static void remember(collector *self, uint32_t key, const bina_site *site) {
    uint32_t place = bina_key_place(key, KNOWN_SITES);
    if (self->known[place].key) {
        settle(self, place);
    } else {
        APPEND(self->filled, place);
    }
    self->known[place] = (known_site){key, site->insn_count, site->flags & BINA_SITE_CALLS};
    self->known_sites[place] = site;
}

static void count_spans(collector *self, const bina_event *event) {
    bina_span spans[BINA_MAX_SPANS];
    for (const bina_span *each = spans, *end = spans + bina_spans(event, spans); each < end; each++) {
        uint64_t step = each->access->size < LINE_BYTES / 8 ? LINE_BYTES / 8 : each->access->size;
        for (uint64_t at = 0; at < each->size; at += step) count_location(&self->locations, each->address + at);
    }
}

static void count_lanes(collector *self, const bina_event *event) {
    uint64_t address;
    for (bina_lanes lanes = bina_lanes_of(event); bina_next_lane(&lanes, &address);)
        count_location(&self->locations, address);
}

static void count_accesses(collector *self, const bina_event *event) {
    if (event->site->kind >= BINA_SITE_RECORD) return (void)tracker_follow(&self->locations.tracker, event);
    if (event->site->kind == BINA_SITE_VECTOR) return count_lanes(self, event);
    if (event->site->kind == BINA_SITE_STRING) return count_spans(self, event);
    for (unsigned i = 0; i < event->count; i++) count_location(&self->locations, event->values[i]);
    if (event->site->flags & BINA_SITE_CALLS)
        calls_push(&self->locations.tracker.calls, event->site, event->values[event->count - 1]);
}

/* The site, unless it is unknown or ends the interval. */
[[gnu::always_inline]] static inline const known_site *count_if_known(collector *self, const uint64_t *word,
                                                                      int64_t *left) {
    const uint32_t key = bina_event_key(word);
    known_site *known = &self->known[bina_key_place(key, KNOWN_SITES)];
    if (UNLIKELY(known->key != key || known->length >= *left)) return nullptr;
    *left -= known->length;
    known->runs++;
    return known;
}

[[gnu::always_inline]] static inline bool count_line(collector *self, const uint64_t **word, int64_t *left) {
    bina_read_ahead(*word);
#pragma GCC unroll 8
    for (int i = 0; i < WORDS_PER_LINE; i++, ++*word)
        if (!count_if_known(self, *word, left)) return false;
    return true;
}

/* These two count events up to the first that needs more care, and return that one. */

[[gnu::noinline]] static const uint64_t *count_code(collector *self, const uint64_t *word, const uint64_t *end) {
    int64_t left = self->left;
    while (end - word >= WORDS_PER_LINE && count_line(self, &word, &left)) continue;
    while (word < end && count_if_known(self, word, &left)) word++;
    self->left = left;
    return word;
}

[[gnu::noinline]] static const uint64_t *count_both(collector *self, const uint64_t *word, const uint64_t *end) {
    int64_t left = self->left;
    for (const known_site *known; word < end && (known = count_if_known(self, word, &left));) {
        bina_read_ahead(word);
        for (unsigned count = bina_key_count(bina_event_key(word++)); count; count--, word = step_on(word))
            count_location(&self->locations, *word);
        if (UNLIKELY(known->calls))
            calls_push(&self->locations.tracker.calls, self->known_sites[known - self->known], word[-1]);
    }
    self->left = left;
    return word;
}

/* These libraries mostly spin while they wait, and for another time in each run. */
static bool is_waiting(collector *self, const bina_site *site) {
    static const char *const names[] = {"libgomp.", "libomp.", "libiomp5.", "libmpi.", "libopen-pal.", nullptr};
    if (site->object != self->last_object) self->waits = is_named(site->object->path, names);
    self->last_object = site->object;
    return self->waits && site->kind < BINA_SITE_RECORD;
}

static void count_event(collector *self, uint32_t key, const bina_event *event) {
    const bool with_memory = self->owner->with_memory;
    if (with_memory) count_accesses(self, event);
    count_site(self, event->site);
    bool is_plain = with_memory ? event->site->kind == BINA_SITE_CODE : !event->count;
    if (is_plain && event->site->insn_count) remember(self, key, event->site);
}

void collect_batch(void *owner, void *state, const bina_batch *batch) {
    collector *self = state;
    bool with_memory = self->owner->with_memory;
    for (const uint64_t *word = batch->words;;) {
        word = (with_memory ? count_both : count_code)(self, word, batch->end);
        bina_event event = {.values = word};
        if (!bina_next_event(batch, &event)) return;
        if (!is_waiting(self, event.site)) count_event(self, bina_event_key(word), &event);
        word = event.values + event.count;
    }
}

void *start_thread(void *owner, const bina_thread *thread) {
    collector *self = sparse(sizeof *self);
    self->owner = owner;
    self->timeline = (timeline){thread->number, self->owner->length ? self->owner->length : SHORTEST};
    self->left = (int64_t)self->timeline.length;
    if (self->owner->with_memory) locations_begin(&self->locations, owner, thread);
    return self;
}

void end_thread(void *owner, void *state, const bina_thread *thread) {
    collector *self = state;
    if (self->left < (int64_t)self->timeline.length) end_interval(self);
    pthread_mutex_lock(&self->owner->map.lock);
    APPEND(self->owner->timelines, self->timeline);
    pthread_mutex_unlock(&self->owner->map.lock);
    locations_free(&self->locations);
    free(self->counts.at);
    free(self->touched.at);
    free(self->filled.at);
    sparse_free(self, sizeof *self);
}
