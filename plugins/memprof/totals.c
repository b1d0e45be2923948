/* Adds a thread that has ended to the totals. */
#include "memprof.h"

static void merge_tally(memprof *owner, const tally *own) {
    RESERVE(owner->tallies, own->access->index + (size_t)1);
    owner->tallies.count = owner->tallies.capacity;
    tally **place = &owner->tallies.at[own->access->index];
    if (!*place) {
        *place = pool_take(&owner->memory, sizeof **place);
        **place = (tally){own->site, own->access, own->region, own->data};
        if (own->history) (*place)->history = pool_take(&owner->memory, sizeof(stride_history));
    }
    tally *total = *place;
    total->count += own->count;
    for (int level = 0; level < LEVELS; level++) total->misses[level] += own->misses[level];
    total->conflicts += own->conflicts;
    total->sampled += own->sampled;
    total->aliased += own->aliased;
    total->banked += own->banked;
    if (own->partner) total->partner = own->partner;
    if (own->history) merge_strides(total->history, own->history);
}

static void merge_site(profiler *self, site_state *state, thread_summary *summary) {
    memprof *owner = self->owner;
    summary->instructions += state->runs * state->site->insn_count;
    for (unsigned i = 0; i < state->count; i++) {
        tally *own = &state->tallies[i];
        if (state->site->kind == BINA_SITE_CODE) own->count = state->runs;
        own->data = state->slots[i].data;
        change_data(self, &state->slots[i], own, own->count, own->data);
        if (own->history) finish_runs(&state->slots[i], own->history, state->runs);
        summary->accesses[state->slots[i].kind] += own->count;
        for (int level = 0; level < LEVELS; level++) summary->misses[level] += own->misses[level];
        merge_tally(owner, own);
    }
    if (!(loads_of(state->runtime_counts) + stores_of(state->runtime_counts))) return;
    runtime_call *call = map_object(&owner->runtime_calls, state->site->index, &owner->memory, sizeof *call);
    call->site = state->site;
    call->region = state->tallies[0].region;
    for (int kind = 0; kind < 4; kind++) call->accesses[kind] += state->runtime_counts[kind];
}

static void merge_data(profiler *self) {
    memprof *owner = self->owner;
    RESERVE(owner->data, owner->map.count);
    owner->data.count = owner->map.count;
    for (size_t id = 0; id < owner->data.count; id++) {
        for (int kind = 0; kind < 4; kind++) owner->data.at[id].accesses[kind] += self->data[id].accesses[kind];
        for (int level = 0; level < LEVELS; level++) owner->data.at[id].misses[level] += self->data[id].misses[level];
    }
}

/* Returns how many lines the thread touched. */
static uint64_t merge_footprints(profiler *self) {
    map all = {};
    uint64_t lines = 0;
    EACH_ENTRY(each, self->footprints) {
        if (key_of(each) >> PAGE_KEY_BITS & DATA_KEY)
            map_at(&all, key_of(each) % ((uint64_t)1 << PAGE_KEY_BITS))->number |= each->number;
    }
    EACH_ENTRY(each, all) lines += (uint64_t)__builtin_popcountll(each->number);
    map_free(&all);
    map *total = &self->owner->footprints;
    map own = self->footprints;
    if (own.count > total->count) { /* the smaller goes into the larger */
        self->footprints = *total;
        *total = own;
    }
    EACH_ENTRY(each, self->footprints) map_at(total, key_of(each))->number |= each->number;
    return lines;
}

void merge_thread(profiler *self) {
    memprof *owner = self->owner;
    thread_summary summary = {self->tracker.thread->number};
    for (int level = 0; level < LEVELS; level++) summary.misses[level] = self->returns.misses[level];
    end_segment(self);
    add_pending_lines(self);
    pthread_mutex_lock(&owner->map.lock);
    EACH(state, self->sites) {
        if (*state) merge_site(self, *state, &summary);
    }
    merge_data(self);
    summary.lines = merge_footprints(self);
    EACH_ENTRY(each, self->distances) map_at(&owner->distances, key_of(each))->number += each->number;
    merge_sharing(self);
    merge_values(self);
    APPEND(owner->threads, summary);
    EACH(chunk, self->lasting.chunks) APPEND(owner->memory.chunks, *chunk);
    pthread_mutex_unlock(&owner->map.lock);
}
