/* Memory locations that are the same in every run: a named data and an offset into it. Small heap blocks and memory
 * without a name go by the order in which their pages were first touched. Stacks are left out. */
#include "phases.h"

#include <stdlib.h>
#include <string.h>

#define LEFT_OUT UINT32_MAX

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
    const bina_object *object = of->object ? of->object : *caller ? (*caller)->object : NULL;
    const bina_binary *binary = object ? bina_object_binary(object) : NULL;
    const bina_symbol *symbol = binary ? bina_symbol_at(binary, of->object ? of->address : (*caller)->function) : NULL;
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
}

static touched_line locate(locations *self, counted_page *in, uint64_t address) {
    uint32_t id = owner_at(in->shared, address);
    const datum *of = &self->owner->map.all[id];
    if (of->kind == DATA_STACK) return (touched_line){.data = LEFT_OUT};
    bool named = id && !of->grouped;
    if (named && id != self->last_data) {
        self->last_key = key_of_data(self->owner, id);
        self->last_data = id;
    }
    if (!named && !in->ordinal) in->ordinal = ++self->unnamed_pages;
    uint64_t offset =
        named ? address - of->start / LINE_BYTES * LINE_BYTES : in->ordinal << PAGE_BITS | address % PAGE_BYTES;
    return (touched_line){.key = (named ? self->last_key : 0) + (offset >> self->owner->grain_bits), id};
}

void count_new_location(locations *self, uint64_t address) {
    uint64_t number = address >> PAGE_BITS;
    recent_page *near = &self->recent[number % RECENT_PAGES];
    if (near->inverted_number != ~number)
        *near = (recent_page){~number, map_object(&self->pages, number, &self->memory, sizeof(counted_page))};
    counted_page *in = near->page;
    if (!in->shared) in->shared = tracker_page(&self->tracker, number);
    uint32_t *count = &in->counts[(address >> LINE_BITS) % LINES_PER_PAGE];
    if ((*count)++) return;
    touched_line made = locate(self, in, address);
    made.count = count;
    APPEND(self->touched, made);
}

static void add_to_sketch(uint8_t *sketch, uint64_t key) {
    uint64_t hash = mix(key);
    uint8_t rank = (uint8_t)(1 + __builtin_clzll(hash | SKETCH)), *place = &sketch[hash % SKETCH];
    *place = rank > *place ? rank : *place;
}

void flush_locations(locations *self, interval *into) {
    map by_data = {0};
    map_entry *last = NULL;
    EACH(each, self->touched) {
        uint32_t count = *each->count;
        *each->count = 0;
        if (each->data == LEFT_OUT) continue;
        into->accesses += count;
        project(each->key, count, into->memory);
        add_to_sketch(into->sketch, each->key);
        if (!last || key_of(last) != each->data) last = map_at(&by_data, each->data);
        last->number += count;
    }
    self->touched.count = 0;
    EACH_ENTRY(each, by_data) APPEND(into->data, {(uint32_t)key_of(each), each->number});
    map_free(&by_data);
}

void locations_free(locations *self) {
    calls_free(&self->tracker.calls);
    map_free(&self->pages);
    pool_free(&self->memory);
    free(self->touched.at);
}
