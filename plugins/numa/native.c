/* Counts each thread's reads and writes by page and by data, and notes who touches each page first. */
#include "common/streams/analysis.h"
#include "common/streams/data.h"

#include <stdlib.h>

enum { RECENT_PAGES = 1 << 13, KNOWN_SITES = 1 << 17 };

/* The first access to a page, which decides its node. */
typedef struct touch {
    uint32_t thread;
    const bina_object *object;
    uint64_t address;
} touch;

/* What one thread does to the part of a page that one data holds. */
typedef struct cell {
    uint64_t counts[4]; /* by BINA_ACCESS_LOAD and BINA_ACCESS_STORE */
    uint32_t id, thread, process;
    uint64_t number, position; /* of the page: in memory, and in the data */
    const touch *first;
    uint64_t start, size; /* the bytes that it stands for; the size is 0 once their owner may have changed */
    struct cell *next;    /* of the same page and thread */
} cell;

typedef struct own_page {
    page *shared;
    uint64_t number;
    cell *cells;
} own_page;

typedef struct recent {
    uint64_t start, size;
    uint64_t *counts;
    own_page *page;
} recent;

typedef struct known_site {
    uint32_t key;
    bool calls;
    uint64_t on_stack;    /* loads, and in the upper half stores */
    const uint8_t *kinds; /* of its accesses */
    const bina_site *site;
} known_site;

typedef struct numa {
    data_map map;
    LIST(cell *) cells; /* these two under the map's lock */
    pool memory;
} numa;

typedef struct counter {
    recent recent[RECENT_PAGES];
    known_site known[KNOWN_SITES];
    LIST(uint8_t *) kinds; /* by site */
    numa *owner;
    tracker tracker;
    map pages;
    uint64_t changes_seen;
    uint64_t *stack; /* the counts of the latest call's page */
    pool memory, of_sites;
} counter;

/* The runtime's accesses, those of memset say, lead to its caller. */
static const touch *first_touch(counter *self, page *shared, const bina_site *site, const bina_site_access *access) {
    if (shared->own) return shared->own;
    const bina_site *caller = is_runtime(site->object->path) ? outside_caller(&self->tracker.calls) : nullptr;
    touch *made = pool_take(&self->owner->memory, sizeof *made);
    *made = (touch){self->tracker.thread->number, caller ? caller->object : site->object,
                    caller ? call_address(caller) : access->insn};
    shared->own = made;
    return made;
}

static cell *add_cell(counter *self, own_page *own, uint64_t address, const bina_site *site,
                      const bina_site_access *access) {
    numa *owner = self->owner;
    const bina_thread *thread = self->tracker.thread;
    pthread_mutex_lock(&owner->map.lock);
    uint32_t id = owner_at(own->shared, address);
    /* From the thread's own memory, so that two threads' counts share no cache line. */
    cell *made = pool_take(&self->memory, sizeof *made);
    uint64_t number = address >> PAGE_BITS, position = number - (owner->map.all[id].start >> PAGE_BITS);
    *made = (cell){{},
                   id,
                   thread->number,
                   thread->process->index,
                   number,
                   position,
                   first_touch(self, own->shared, site, access),
                   .next = own->cells};
    APPEND(owner->cells, made);
    pthread_mutex_unlock(&owner->map.lock);
    return own->cells = made;
}

static cell *find_cell(counter *self, own_page *own, uint64_t address, const bina_site *site,
                       const bina_site_access *access) {
    for (cell *each = own->cells; each; each = each->next)
        if (address - each->start < each->size) return each;
    claim range = owned_around(own->shared, address);
    const touch *first = own->shared->own;
    cell *found = own->cells;
    while (found && (found->id != range.id || found->size || !first || found->first->thread != first->thread))
        found = found->next;
    if (!found) found = add_cell(self, own, address, site, access);
    found->start = range.start;
    found->size = range.end - range.start;
    return found;
}

[[gnu::noinline]] static uint64_t *recall(counter *self, uint64_t address, const bina_site *site, size_t access) {
    uint64_t number = address >> PAGE_BITS;
    recent *known = &self->recent[number % RECENT_PAGES];
    own_page *own = known->page && known->page->number == number
                        ? known->page
                        : map_object(&self->pages, number, &self->memory, sizeof *own);
    if (!own->shared) *own = (own_page){tracker_page(&self->tracker, number), number};
    cell *found = find_cell(self, own, address, site, &site->accesses[access]);
    *known = (recent){found->start, found->size, found->counts, own};
    return found->counts;
}

/* `access` is a position among the site's. */
static inline uint64_t *counts_at(counter *self, uint64_t address, const bina_site *site, size_t access) {
    const recent *known = &self->recent[(address >> PAGE_BITS) % RECENT_PAGES];
    return LIKELY(address - known->start < known->size) ? known->counts : recall(self, address, site, access);
}

static void forget_page(counter *self, const map_entry *entry) {
    if (!entry) return;
    for (cell *each = ((own_page *)entry->pointer)->cells; each; each = each->next) each->size = 0;
    self->recent[key_of(entry) % RECENT_PAGES].size = 0;
}

/* Forgets the owners that any thread's allocations have changed. */
static void catch_up(counter *self) {
    const space *memory = self->tracker.space;
    if (self->changes_seen == memory->change_count) return;
    pthread_mutex_lock(&self->owner->map.lock);
    bool all = memory->change_count - self->changes_seen > KEPT_CHANGES;
    for (; !all && self->changes_seen < memory->change_count; self->changes_seen++) {
        claim range = memory->changes[self->changes_seen % KEPT_CHANGES];
        all = (range.end - range.start) >> PAGE_BITS > self->pages.count;
        for (uint64_t number = range.start >> PAGE_BITS; !all && number << PAGE_BITS < range.end; number++)
            forget_page(self, map_find(&self->pages, number));
    }
    self->changes_seen = memory->change_count;
    pthread_mutex_unlock(&self->owner->map.lock);
    if (!all) return;
    EACH_ENTRY(each, self->pages) forget_page(self, each);
}

/* An element counts on the page of its first byte. */
static void count_span(counter *self, const bina_site *site, const bina_span *span) {
    uint64_t step = span->access->size ? span->access->size : 1;
    for (uint64_t at = span->address, end = at + span->size; at < end;) {
        uint64_t line_end = (at | (LINE_BYTES - 1)) + 1,
                 elements = ((line_end < end ? line_end : end) - at + step - 1) / step;
        counts_at(self, at, site, (size_t)(span->access - site->accesses))[span->access->flags % 4] += elements;
        at += elements * step;
    }
}

static void count_lanes(counter *self, const bina_event *event) {
    const bina_site *site = event->site;
    const unsigned kind = site->accesses->flags % 4;
    uint64_t address;
    for (bina_lanes lanes = bina_lanes_of(event); bina_next_lane(&lanes, &address);)
        counts_at(self, address, site, 0)[kind]++;
}

static void count_other(counter *self, const bina_event *event) {
    bina_span spans[BINA_MAX_SPANS];
    if (event->site->kind == BINA_SITE_VECTOR) return count_lanes(self, event);
    if (event->site->kind == BINA_SITE_STRING) {
        for (unsigned i = 0, count = bina_spans(event, spans); i < count; i++) count_span(self, event->site, &spans[i]);
        return;
    }
    tracker_follow(&self->tracker, event);
    catch_up(self);
}

/* The trace has no addresses for accesses through the stack pointer. They count on the page of the latest call. */
static inline void count_stack(counter *self, uint64_t both) {
    if (!self->stack) return;
    self->stack[BINA_ACCESS_LOAD] += (uint32_t)both;
    self->stack[BINA_ACCESS_STORE] += both >> 32;
}

/* Counts events up to the first that is of no known site, and returns that one. */
[[gnu::noinline]] static const uint64_t *count_known(counter *self, const uint64_t *word, const uint64_t *end) {
    uint64_t on_stack = 0; /* since its page last changed */
    while (word < end) {
        bina_read_ahead(word);
        const uint32_t key = bina_event_key(word);
        const known_site *known = &self->known[bina_key_place(key, KNOWN_SITES)];
        if (UNLIKELY(known->key != key)) break;
        on_stack += known->on_stack;
        const uint8_t *kinds = known->kinds;
        uint64_t *last = nullptr;
        word++;
        for (size_t i = 0, count = bina_key_count(key); i < count; i++, word = step_on(word))
            (last = counts_at(self, *word, known->site, i))[kinds[i]]++;
        if (LIKELY(!known->calls)) continue;
        calls_push(&self->tracker.calls, known->site, word[-1]);
        if (LIKELY(last == self->stack)) continue;
        count_stack(self, on_stack);
        self->stack = last;
        on_stack = 0;
    }
    count_stack(self, on_stack);
    return word;
}

static void remember(counter *self, uint32_t key, const bina_site *site) {
    RESERVE(self->kinds, site->index + (size_t)1);
    uint8_t **kinds = &self->kinds.at[site->index];
    if (!*kinds) *kinds = pool_take(&self->of_sites, site->access_count);
    for (unsigned i = 0; i < site->access_count; i++) (*kinds)[i] = site->accesses[i].flags % 4;
    self->known[bina_key_place(key, KNOWN_SITES)] =
        (known_site){key, site->flags & BINA_SITE_CALLS && site->access_count,
                     site->stack_loads | (uint64_t)site->stack_stores << 32, *kinds, site};
}

static void count_batch(void *owner, void *state, const bina_batch *batch) {
    counter *self = state;
    catch_up(self);
    for (const uint64_t *word = batch->words;;) {
        word = count_known(self, word, batch->end);
        bina_event event = {.values = word};
        if (!bina_next_event(batch, &event)) return;
        if (event.site->kind == BINA_SITE_CODE) {
            remember(self, bina_event_key(word), event.site);
        } else {
            count_other(self, &event);
            word = event.values + event.count;
        }
    }
}

static void *start_thread(void *owner, const bina_thread *thread) {
    counter *self = sparse(sizeof *self);
    self->owner = owner;
    self->tracker = tracker_begin(&self->owner->map, thread);
    return self;
}

static void end_thread(void *data, void *state, const bina_thread *thread) {
    numa *owner = data;
    counter *self = state;
    pthread_mutex_lock(&owner->map.lock);
    EACH(chunk, self->memory.chunks) APPEND(owner->memory.chunks, *chunk); /* the cells live on */
    pthread_mutex_unlock(&owner->map.lock);
    free(self->memory.chunks.at);
    map_free(&self->pages);
    pool_free(&self->of_sites);
    free(self->kinds.at);
    calls_free(&self->tracker.calls);
    sparse_free(self, sizeof *self);
}

static void load(void *owner, const bina_process *process, const bina_object *object, uint64_t bias) {
    data_map_load(&((numa *)owner)->map, process, object, bias);
}

static int by_data_then_page(const void *left, const void *right) {
    const cell *a = *(cell *const *)left, *b = *(cell *const *)right;
    if (a->id != b->id) return a->id < b->id ? -1 : 1;
    if (a->position != b->position) return a->position < b->position ? -1 : 1;
    return (a->thread > b->thread) - (a->thread < b->thread);
}

/* A string of packed records, as CELL in numa/store.lua reads them. There may be millions. */
static void push_cells(lua_State *L, cell *const *first, cell *const *end) {
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    for (cell *const *at = first; at < end; at++) {
        const cell *each = *at;
        const uint64_t *counts = each->counts, both = counts[BINA_ACCESS_LOAD | BINA_ACCESS_STORE];
        uint64_t fields[] = {each->position,
                             each->number,
                             each->process,
                             each->thread,
                             counts[BINA_ACCESS_LOAD] + both,
                             counts[BINA_ACCESS_STORE] + both,
                             each->first->thread,
                             each->first->object->index + 1,
                             each->first->address};
        luaL_addlstring(&text, (const char *)fields, sizeof fields);
    }
    luaL_pushresult(&text);
}

static void push_results(void *data, lua_State *L, const bina_run *run) {
    numa *self = data;
    cell *const *end = self->cells.at + self->cells.count;
    if (self->cells.count) qsort(self->cells.at, self->cells.count, sizeof(cell *), by_data_then_page);
    lua_newtable(L);
    for (cell *const *first = self->cells.at, *const *next = first; first != end; first = next) {
        while (next != end && (*next)->id == (*first)->id) next++;
        push_data(L, &self->map, (*first)->id);
        push_cells(L, first, next);
        lua_setfield(L, -2, "cells");
        append(L);
    }
}

static void free_numa(void *data) {
    numa *self = data;
    data_map_free(&self->map);
    free(self->cells.at);
    pool_free(&self->memory);
    free(self);
}

static int new_analysis(lua_State *L) {
    numa *self = zeroed(1, sizeof *self);
    push_analysis(L, (analysis){{self, start_thread, count_batch, end_thread, load}, nullptr, push_results, free_numa});
    data_map_begin(&self->map, L, PAGE_BYTES);
    return 1;
}

BINA_EXPORT int luaopen_numa_native(lua_State *L) {
    static const luaL_Reg functions[] = {{"new", new_analysis}, {}};
    luaL_newlib(L, functions);
    return 1;
}
