/* Collects the counters of a thread that has ended, and answers questions about them. Only the pages that the thread
 * touched are read, and only the counters that are not 0 are kept. */
#include "base/sorted.h"
#include "run/run.h"

#include <stdlib.h>
#include <unistd.h>

enum { READ_WORDS = 8192, TARGET_WORDS = 2 * TARGET_BUCKETS };

typedef struct {
    bina_run *run;
    thread *owner;
    int file;
    off_t offset;
    arena scratch;
    VEC(thread_count) found, counts;
} harvester;

/* Appends the words of a part of the slot that are not 0, numbered from its start. */
static void read_words(harvester *h, off_t start, off_t end) {
    uint64_t words[READ_WORDS];
    h->found.count = 0;
    for (off_t at = h->offset + start, stop = at;;) {
        if (at >= stop) {
            if ((at = lseek(h->file, at, SEEK_DATA)) < 0 || at >= h->offset + end) return;
            stop = lseek(h->file, at, SEEK_HOLE);
            if (stop > h->offset + end) stop = h->offset + end;
        }
        ssize_t got = pread(h->file, words, stop - at < (off_t)sizeof words ? (size_t)(stop - at) : sizeof words, at);
        if (got < 8) return;
        for (ssize_t i = 0; i < got / 8; i++)
            if (words[i])
                PUSH(&h->scratch, h->found, (thread_count){(uint64_t)((at - h->offset - start) / 8 + i), words[i]});
        at += got / 8 * 8;
    }
}

static void index_groups(object *self) {
    const manifest *m = self->manifest;
    const counter_group *groups = MANIFEST_TABLE(m, counter_group, TABLE_GROUPS);
    size_t count = MANIFEST_COUNT(m, counter_group, TABLE_GROUPS);
    if (!(self->totals = calloc(m->counter_count + 1, sizeof *self->totals))) out_of_memory();
    for (const counter_group *group = groups; group < groups + count; group++)
        if (group->kind != BINA_COUNTERS_PLAIN)
            PUSH(&self->run->memory, self->large_groups, (large_group){m->first_id + group->first, group});
    SORT_BY(self->large_groups.at, self->large_groups.count, first_id);
}

static object *owner_of(const bina_run *run, uint64_t id) {
    object *self = id < WINDOW_IDS ? run->owners[id / UNIT_IDS] : nullptr;
    if (!self || id - self->manifest->first_id >= self->manifest->counter_count) return nullptr;
    if (!self->totals) index_groups(self);
    return self;
}

static const large_group *large_group_at(const object *self, uint64_t id) {
    const large_group *found = FLOOR(self->large_groups.at, self->large_groups.count, first_id, id);
    return found && id - found->first_id < found->group->count && found->group->count <= BINA_TRIP_COUNTERS ? found
                                                                                                            : nullptr;
}

static void add_count(harvester *h, uint64_t id, uint64_t count) {
    object *self = count ? owner_of(h->run, id) : nullptr;
    if (!self) return;
    self->totals[id - self->manifest->first_id] += count;
    PUSH(&h->scratch, h->counts, (thread_count){id, count});
}

static void add_target(harvester *h, object *self, uint64_t insn, uint64_t value, uint64_t count) {
    if (!count) return;
    const bina_object *where = bina_locate(h->owner->public.process, &value);
    PUSH(&h->run->memory, self->targets, (bina_target){insn, &h->owner->public, where, where ? value : 0, count});
}

/* A visit to a loop is put into its bucket when the next one begins, so the last is still open. */
static void add_trips(harvester *h, uint64_t first, uint64_t *words) {
    uint64_t open = words[0] - words[1];
    unsigned bucket = open ? BINA_TRIP_BUCKETS + 63 - (unsigned)__builtin_clzll(open) : BINA_TRIP_COUNTERS;
    if (bucket < BINA_TRIP_COUNTERS) words[bucket]++;
    words[1] = words[2] = 0;
    for (unsigned i = 0; i < BINA_TRIP_COUNTERS; i++) add_count(h, first + i, words[i]);
}

static void sort_counters(harvester *h) {
    for (const thread_count *at = h->found.at, *end = at + h->found.count; at < end;) {
        object *self = owner_of(h->run, at->id);
        const large_group *large = self ? large_group_at(self, at->id) : nullptr;
        if (!large) {
            add_count(h, at->id, at->count);
            at++;
            continue;
        }
        uint64_t words[BINA_TRIP_COUNTERS] = {};
        for (; at < end && at->id - large->first_id < large->group->count; at++)
            words[at->id - large->first_id] = at->count;
        if (large->group->kind == BINA_COUNTERS_TRIPS) {
            add_trips(h, large->first_id, words);
            continue;
        }
        for (unsigned i = 0; i < TARGET_WORDS; i += 2) add_target(h, self, large->group->tag, words[i], words[i + 1]);
        add_target(h, self, large->group->tag, 0, words[TARGET_WORDS]);
    }
}

static void sort_spilled_targets(harvester *h) {
    for (const thread_count *at = h->found.at, *end = at + h->found.count; at < end;) {
        uint64_t words[4] = {};
        for (uint64_t entry = at->id / 4; at < end && at->id / 4 == entry; at++) words[at->id % 4] = at->count;
        const spilled_target spilled = {words[0], words[1], words[2]};
        object *self = owner_of(h->run, spilled.id);
        const large_group *large = self ? large_group_at(self, spilled.id) : nullptr;
        if (large) add_target(h, self, large->group->tag, spilled.value, spilled.count);
    }
}

static void gather(void *data) {
    harvester *h = data;
    read_words(h, SLOT_COUNTERS, SLOT_BYTES);
    sort_counters(h);
    read_words(h, SLOT_TARGETS, SLOT_RING);
    sort_spilled_targets(h);
    h->owner->counts.at = COPY(&h->run->memory, h->counts.at, h->counts.count);
    h->owner->counts.count = h->counts.count;
}

void harvest(bina_run *run, thread *owner, int file, off_t offset) {
    harvester h = {run, owner, file, offset};
    with_lock(run, gather, &h);
    arena_free(&h.scratch);
}

static int by_site_and_target(const void *left, const void *right) {
    const bina_target *a = left, *b = right;
    const uint64_t keys[][2] = {{a->insn, b->insn},
                                {a->object ? a->object->index : BINA_NONE, b->object ? b->object->index : BINA_NONE},
                                {a->address, b->address},
                                {a->thread->number, b->thread->number}};
    for (size_t i = 0; i < LENGTH(keys); i++)
        if (keys[i][0] != keys[i][1]) return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

void merge_targets(object *self) {
    bina_target *targets = self->targets.at;
    if (!self->targets.count) return;
    qsort(targets, self->targets.count, sizeof *targets, by_site_and_target);
    uint32_t last = 0;
    for (uint32_t i = 1; i < self->targets.count; i++) {
        if (by_site_and_target(&targets[last], &targets[i]))
            targets[++last] = targets[i];
        else
            targets[last].count += targets[i].count;
    }
    self->targets.count = last + 1;
}

const bina_target *bina_run_targets(const bina_object *public, size_t *count) {
    *count = object_of(public)->targets.count;
    return object_of(public)->targets.at;
}

/* `shape` is 0 for any. */
const counter_group *find_group(const object *self, bina_counters_kind kind, uint64_t tag, uint32_t shape) {
    if (!self->manifest) return nullptr;
    const counter_group *groups = MANIFEST_TABLE(self->manifest, counter_group, TABLE_GROUPS), *found = nullptr;
    size_t end = COUNT_UP_TO(groups, MANIFEST_COUNT(self->manifest, counter_group, TABLE_GROUPS), tag, tag);
    for (; end && groups[end - 1].tag == tag; end--)
        if (groups[end - 1].kind == kind && (!shape || groups[end - 1].shape == shape)) found = &groups[end - 1];
    return found;
}

uint32_t bina_find_counters(const bina_object *public, bina_counters_kind kind, uint64_t tag) {
    const counter_group *group = find_group(object_of(public), kind, tag, 0);
    return group ? group->first : BINA_NONE;
}

uint64_t bina_counter(const bina_object *public, const bina_thread *which, uint32_t counter) {
    const object *self = object_of(public);
    if (!self->totals || counter >= self->manifest->counter_count) return 0;
    if (!which) return self->totals[counter];
    const thread *owner = (const thread *)which;
    uint64_t id = self->manifest->first_id + counter;
    const thread_count *found = FLOOR(owner->counts.at, owner->counts.count, id, id);
    return found && found->id == id ? found->count : 0;
}
