/* Makes the analysis, and each thread's part of it. */
#include "memprof.h"

#include <stdlib.h>

static void *start_thread(void *owner, const bina_thread *thread) {
    profiler *self = sparse(sizeof *self);
    self->owner = owner;
    self->tracker = tracker_begin(&self->owner->map, thread);
    begin_lines(self);
    begin_clock(self);
    return self;
}

static void end_thread(void *owner, void *state, const bina_thread *thread) {
    profiler *self = state;
    merge_thread(self);
    map *maps[] = {&self->pages, &self->footprints, &self->distances, &self->values, &self->traffic, &self->conflicts};
    void *arrays[] = {self->sites.at, self->touched.at, self->clock.at, self->lasting.chunks.at};
    for (size_t i = 0; i < sizeof maps / sizeof *maps; i++) map_free(maps[i]);
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
    end_lines(self);
    reuse_free(&self->reuse);
    calls_free(&self->tracker.calls);
    pool_free(&self->memory);
    sparse_free(self, sizeof *self);
}

static void load(void *owner, const bina_process *process, const bina_object *object, uint64_t bias) {
    data_map_load(&((memprof *)owner)->map, process, object, bias);
}

static void free_memprof(void *owner) {
    memprof *self = owner;
    map *maps[] = {&self->selected, &self->region_index,  &self->footprints, &self->distances,
                   &self->values,   &self->runtime_calls, &self->traffic,    &self->conflicts};
    void *arrays[] = {self->regions.at, self->tallies.at, self->data.at, self->threads.at};
    for (size_t i = 0; i < sizeof maps / sizeof *maps; i++) map_free(maps[i]);
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) free(arrays[i]);
    free_clocks(self);
    free_cache(&self->last);
    data_map_free(&self->map);
    pool_free(&self->memory);
    free(self);
}

static void read_caches(memprof *self, lua_State *L) {
    lua_getfield(L, 1, "caches");
    for (int level = 0; level < LEVELS; level++, lua_pop(L, 1)) {
        lua_geti(L, -1, level + 1);
        lua_Integer ways = get_integer(L, -1, "ways", 0), size = get_integer(L, -1, "size", 0);
        luaL_argcheck(L, ways > 0 && ways <= 256 && size >= ways * LINE_BYTES, 1, "a cache needs ways and a size");
        self->shapes[level] = (cache_shape){(uint32_t)(size / ways / LINE_BYTES), (uint32_t)ways};
    }
    self->last = make_cache(self->shapes[LEVELS - 1], true);
}

/* new{ caches, exact_reuse, bank_bytes, values, selected } */
static int new_analysis(lua_State *L) {
    memprof *self = zeroed(1, sizeof *self);
    push_analysis(L, (analysis){{self, start_thread, walk_batch, end_thread, load},
                                get_boolean(L, 1, "values") ? plan_values : nullptr,
                                push_results,
                                free_memprof});
    data_map_begin(&self->map, L, 1);
    self->exact_reuse = get_boolean(L, 1, "exact_reuse");
    self->bank_bytes = (uint32_t)get_integer(L, 1, "bank_bytes", 0);
    read_caches(self, L);
    lua_getfield(L, 1, "selected");
    for (lua_Integer i = 1; lua_geti(L, -1, i) != LUA_TNIL; i++, lua_pop(L, 1))
        map_at(&self->selected, (uint64_t)luaL_checkinteger(L, -1));
    lua_settop(L, 2);
    return 1;
}

BINA_EXPORT int luaopen_memprof_native(lua_State *L) {
    static const luaL_Reg functions[] = {{"new", new_analysis}, {}};
    luaL_newlib(L, functions);
    return 1;
}
