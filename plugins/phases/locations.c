/* Memory locations that are the same in every run: a named data and an offset into it. Small heap blocks and memory
 * without a name go by the order in which their pages were first touched. Stacks are left out. */
#include "phases.h"

#include <stdlib.h>
#include <string.h>

static constexpr uint32_t LEFT_OUT = UINT32_MAX;

void project(uint64_t key, double weight, double sum[DIMENSIONS]) {
    uint64_t words[] = {mix(key), mix(~key)};
    int8_t bytes[sizeof words];
    memcpy(bytes, words, sizeof bytes);
    weight /= 128;
    for (int k = 0; k < DIMENSIONS; k++) sum[k] += weight * (bytes[k] + 0.5);
}

uint64_t hash_text(const char *text, uint64_t seed) {
    for (; *text; text++) seed = (seed ^ (uint8_t)*text) * 0x100000001b3;
    return mix(seed);
}

/* A variable's name, or that of the function that allocated a block; and how many had that name before. */
static uint64_t make_key(phases *owner, const datum *of) {
    const bina_site *const *caller = of->frames;
    while (!of->object && caller < of->frames + MAX_FRAMES - 1 && caller[0] && caller[1] &&
           is_runtime((*caller)->object->path))
        caller++;
    const bina_object *object = of->object ? of->object : *caller ? (*caller)->object : nullptr;
    const bina_binary *binary = object ? bina_object_binary(object) : nullptr;
    const bina_symbol *symbol =
        binary ? bina_symbol_at(binary, of->object ? of->address : (*caller)->function) : nullptr;
    uint64_t name = hash_text(symbol ? symbol->name : "", of->kind) >> 1;
    return mix(name + map_at(&owner->key_uses, name)->number++) | 1;
}

/* Blocks get their keys in the order of their allocation, whichever is touched first. */
static uint64_t key_of_data(phases *owner, uint32_t id) {
    pthread_mutex_lock(&owner->map.lock);
    while (owner->data_keys.count <= id) {
        const datum *next = &owner->map.all[owner->data_keys.count];
        APPEND(owner->data_keys, next->grouped || next->kind == DATA_STACK ? 0 : make_key(owner, next));
    }
    uint64_t key = owner->data_keys.at[id];
    pthread_mutex_unlock(&owner->map.lock);
    return key;
}

void locations_begin(locations *self, phases *owner, const bina_thread *thread) {
    self->owner = owner;
    self->tracker = tracker_begin(&owner->map, thread);
    self->recent[0].number = 1; /* elsewhere, 0 matches no page */
}

static touched_line locate(locations *self, counted_page *in, uint64_t address) {
    uint32_t id = owner_at(in->shared, address);
    const datum *of = &self->owner->map.all[id];
    if (of->kind == DATA_STACK) return (touched_line){.data = LEFT_OUT};
    bool named = id && !of->grouped;
    RESERVE(self->data_keys, id + (size_t)1);
    if (named && !self->data_keys.at[id]) self->data_keys.at[id] = key_of_data(self->owner, id);
    if (!named && !in->ordinal) in->ordinal = ++self->unnamed_pages;
    uint64_t offset =
        named ? address - of->start / LINE_BYTES * LINE_BYTES : in->ordinal << PAGE_BITS | address % PAGE_BYTES;
    return (touched_line){.key = (named ? self->data_keys.at[id] : 0) + (offset >> self->owner->grain_bits), id};
}

void find_counted_page(locations *self, uint64_t number) {
    counted_page *found = map_object(&self->pages, number, &self->memory, sizeof *found);
    if (!found->shared) found->shared = tracker_page(&self->tracker, number);
    self->recent[number % RECENT_PAGES] = (recent_page){number, found};
}

void add_location(locations *self, uint64_t address) {
    counted_page *in = self->recent[(address >> PAGE_BITS) % RECENT_PAGES].page;
    touched_line made = locate(self, in, address);
    made.count = &in->counts[(address >> LINE_BITS) % LINES_PER_PAGE];
    APPEND(self->touched, made);
}

/* Each location goes into one of SKETCH sums, with a sign, and only the sums are projected. They are so many more than
 * the dimensions that they hardly add to the error. */
void flush_locations(locations *self, interval *into) {
    int64_t sums[SKETCH] = {};
    map by_data = {};
    map_entry *last = nullptr;
    EACH(each, self->touched) {
        uint32_t count = -*each->count;
        *each->count = 0;
        if (each->data == LEFT_OUT) continue;
        uint64_t hash = mix(each->key), place = hash % SKETCH;
        sums[place] += (int64_t)((hash >> SKETCH_BITS & 1) * 2 - 1) * count;
        uint8_t rank = (uint8_t)(53 - floor_log2((int64_t)(hash >> 11 | 1)));
        into->sketch[place] = rank > into->sketch[place] ? rank : into->sketch[place];
        if (!last || key_of(last) != each->data) last = map_at(&by_data, each->data);
        last->number += count;
    }
    self->touched.count = 0;
    for (unsigned place = 0; place < SKETCH; place++)
        if (sums[place]) project(place + 1, (double)sums[place], into->memory);
    EACH_ENTRY(each, by_data) {
        APPEND(into->data, {(uint32_t)key_of(each), each->number});
        into->accesses += each->number;
    }
    map_free(&by_data);
}

void locations_free(locations *self) {
    calls_free(&self->tracker.calls);
    map_free(&self->pages);
    pool_free(&self->memory);
    free(self->touched.at);
    free(self->data_keys.at);
}
