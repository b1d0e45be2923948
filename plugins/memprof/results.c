/* The totals as Lua tables; memprof/store.lua has their shapes. */
#include "memprof.h"

#include <stdlib.h>

/* An instruction or a data is listed if it makes this share of the accesses or of the misses. The rest are summed. */
enum { LISTED_SHARE = 20000 };

typedef struct region_sum {
    uint64_t accesses[4], bytes[2], misses[LEVELS], conflicts, runtime[4];
} region_sum;

static void set_accesses(lua_State *L, const uint64_t accesses[4], const uint64_t misses[LEVELS]) {
    set_integer(L, "loads", loads_of(accesses));
    set_integer(L, "stores", stores_of(accesses));
    set_integer(L, "accesses", accesses[1] + accesses[2] + accesses[3]);
    if (misses) set_integers(L, "misses", misses, LEVELS);
}

/* A loop's lines are also those of the loops and the function around it. */
static void count_footprints(memprof *self) {
    map outer = {};
    EACH_ENTRY(each, self->footprints) {
        uint64_t owner = key_of(each) >> PAGE_KEY_BITS, number = key_of(each) - (owner << PAGE_KEY_BITS);
        if (owner & DATA_KEY) self->data.at[owner - DATA_KEY].lines += (uint64_t)__builtin_popcountll(each->number);
        for (uint32_t at = owner & DATA_KEY ? BINA_NONE : (uint32_t)owner; at != BINA_NONE;
             at = self->regions.at[at].parent) {
            map_entry *lines = map_at(&outer, (uint64_t)at << PAGE_KEY_BITS | number);
            self->regions.at[at].pages += !lines->number;
            self->regions.at[at].lines += (uint64_t)__builtin_popcountll(each->number & ~lines->number);
            lines->number |= each->number;
        }
    }
    map_free(&outer);
}

static region_sum *sum_regions(const memprof *self) {
    region_sum *sums = zeroed(self->regions.count, sizeof *sums);
    EACH(each, self->tallies) {
        const tally *from = *each;
        for (uint32_t at = from ? from->region : BINA_NONE; at != BINA_NONE; at = self->regions.at[at].parent) {
            uint8_t kind = from->access->flags % 4;
            sums[at].accesses[kind] += from->count;
            for (int i = 0; i < 2; i++) sums[at].bytes[i] += kind >> i & 1 ? from->count * from->access->size : 0;
            for (int level = 0; level < LEVELS; level++) sums[at].misses[level] += from->misses[level];
            sums[at].conflicts += from->conflicts;
        }
    }
    EACH_ENTRY(each, self->runtime_calls) {
        const runtime_call *call = each->pointer;
        for (uint32_t at = call->region; at != BINA_NONE; at = self->regions.at[at].parent)
            for (int kind = 0; kind < 4; kind++) sums[at].runtime[kind] += call->accesses[kind];
    }
    return sums;
}

static void push_regions(const memprof *self, lua_State *L) {
    region_sum *sums = sum_regions(self);
    lua_createtable(L, (int)self->regions.count, 0);
    for (size_t i = 0; i < self->regions.count; i++) {
        const code_region *from = &self->regions.at[i];
        lua_createtable(L, 0, 16);
        set_place(L, from->object, from->header ? from->header : from->function);
        if (from->header) set_integer(L, "parent", from->parent + 1);
        set_accesses(L, sums[i].accesses, sums[i].misses);
        set_integer(L, "bytes_loaded", sums[i].bytes[0]);
        set_integer(L, "bytes_stored", sums[i].bytes[1]);
        set_integer(L, "conflicts", sums[i].conflicts);
        set_integer(L, "lines", from->lines);
        set_integer(L, "pages", from->pages);
        set_integer(L, "library_loads", loads_of(sums[i].runtime));
        set_integer(L, "library_stores", stores_of(sums[i].runtime));
        append(L);
    }
    lua_setfield(L, -2, "regions");
    free(sums);
}

static void set_runs(lua_State *L, const char *key, const run_level *runs, int count, uint64_t least) {
    lua_newtable(L);
    for (int i = 0; i < count && runs[i].count >= least; i++) {
        lua_newtable(L);
        set_integer(L, "stride", (uint64_t)runs[i].stride);
        set_integer(L, "count", runs[i].count);
        append(L);
    }
    lua_setfield(L, -2, key);
}

static void push_tally(lua_State *L, const tally *from) {
    uint64_t accesses[4] = {};
    accesses[from->access->flags % 4] = from->count;
    lua_newtable(L);
    set_place(L, from->site->object, from->access->insn);
    set_integer(L, "region", from->region + 1);
    set_integer(L, "size", from->access->size);
    set_integer(L, "data", from->data);
    set_accesses(L, accesses, from->misses);
    set_integer(L, "conflicts", from->conflicts);
    set_integer(L, "sampled", from->sampled);
    set_integer(L, "aliased", from->aliased);
    set_integer(L, "banked", from->banked);
    set_integer(L, "partner", from->partner);
    if (!from->history) return;
    set_runs(L, "strides", from->history->common, STRIDES, 1);
    set_runs(L, "pattern", from->history->longest, PATTERN_DEPTH, 2);
    set_integer(L, "other_strides", from->history->others);
    set_boolean(L, "irregular", from->history->given_up);
    set_integer(L, "low", from->history->low);
    set_integer(L, "high", from->history->high + from->access->size);
}

static bool is_listed(const thread_summary *all, uint64_t accesses, uint64_t misses) {
    return accesses > (loads_of(all->accesses) + stores_of(all->accesses)) / LISTED_SHARE ||
           (misses > all->misses[0] / (LISTED_SHARE / 10) && misses > LINES_PER_PAGE);
}

static void push_instructions(const memprof *self, lua_State *L, const thread_summary *all, bool *wanted_data) {
    lua_newtable(L);
    EACH(each, self->tallies) {
        const tally *from = *each;
        if (!from) continue;
        bool selected = from->site->object->main && map_find(&self->selected, from->site->function);
        if (!selected && !is_listed(all, from->count, from->misses[0])) continue;
        wanted_data[from->data] = true;
        push_tally(L, from);
        append(L);
    }
    lua_setfield(L, -2, "instructions");
}

static void push_all_data(const memprof *self, lua_State *L, const thread_summary *all, const bool *wanted) {
    lua_newtable(L);
    for (uint32_t id = 0; id < self->data.count; id++) {
        const data_counts *from = &self->data.at[id];
        if (!wanted[id] && !is_listed(all, loads_of(from->accesses) + stores_of(from->accesses), from->misses[0]))
            continue;
        push_data(L, &self->map, id);
        set_accesses(L, from->accesses, from->misses);
        set_integer(L, "lines", from->lines);
        append(L);
    }
    lua_setfield(L, -2, "data");
}

static thread_summary push_threads(const memprof *self, lua_State *L) {
    thread_summary all = {};
    lua_newtable(L);
    EACH(each, self->threads) {
        lua_newtable(L);
        set_integer(L, "number", each->number);
        set_integer(L, "instructions", each->instructions);
        set_integer(L, "lines", each->lines);
        set_accesses(L, each->accesses, each->misses);
        append(L);
        for (int kind = 0; kind < 4; kind++) all.accesses[kind] += each->accesses[kind];
        all.misses[0] += each->misses[0];
    }
    lua_setfield(L, -2, "threads");
    return all;
}

/* Flat, as region, distance, count, ...; a cold use has distance -1. */
static void push_distances(const memprof *self, lua_State *L) {
    lua_createtable(L, 3 * (int)self->distances.count, 0);
    EACH_ENTRY(each, self->distances) {
        uint32_t distance = (uint32_t)key_of(each);
        lua_Integer fields[] = {(lua_Integer)(key_of(each) >> 32) + 1,
                                distance == UINT32_MAX ? -1 : (lua_Integer)distance, (lua_Integer)each->number};
        for (int i = 0; i < 3; i++) {
            lua_pushinteger(L, fields[i]);
            append(L);
        }
    }
    lua_setfield(L, -2, "distances");
}

static void push_calls(const memprof *self, lua_State *L, const thread_summary *all) {
    lua_newtable(L);
    EACH_ENTRY(each, self->runtime_calls) {
        const runtime_call *call = each->pointer;
        if (!is_listed(all, loads_of(call->accesses) + stores_of(call->accesses), 0)) continue;
        lua_newtable(L);
        set_place(L, call->site->object, call_address(call->site));
        set_accesses(L, call->accesses, nullptr);
        append(L);
    }
    lua_setfield(L, -2, "calls");
}

void push_results(void *owner, lua_State *L, const bina_run *run) {
    memprof *self = owner;
    bool *wanted = pool_take(&self->memory, self->map.count);
    count_footprints(self);
    lua_newtable(L);
    thread_summary all = push_threads(self, L);
    push_regions(self, L);
    push_instructions(self, L, &all, wanted);
    push_sharing(self, L, wanted);
    push_all_data(self, L, &all, wanted);
    push_distances(self, L);
    push_calls(self, L, &all);
    push_values(self, L);
}
