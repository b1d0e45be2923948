/* Makes the analysis, and gives Lua the projection and k-means. */
#include "phases.h"

#include <stdlib.h>

static void load(void *owner, const bina_process *process, const bina_object *object, uint64_t bias) {
    phases *self = owner;
    if (self->with_memory) data_map_load(&self->map, process, object, bias);
}

static void free_phases(void *owner) {
    phases *self = owner;
    EACH(each, self->timelines) free_timeline(each);
    free(self->timelines.at);
    free(self->sites.at);
    free(self->data_keys.at);
    map_free(&self->key_uses);
    data_map_free(&self->map);
    free(self);
}

/* new{ memory, length, grain_bits, bb_path } */
static int new_analysis(lua_State *L) {
    phases *self = zeroed(1, sizeof *self);
    push_analysis(
        L, (analysis){{self, start_thread, collect_batch, end_thread, load}, nullptr, push_results, free_phases});
    data_map_begin(&self->map, L, 1);
    self->with_memory = get_boolean(L, 1, "memory");
    self->length = (uint64_t)get_integer(L, 1, "length", 0);
    self->grain_bits = (unsigned)get_integer(L, 1, "grain_bits", LINE_BITS);
    self->bb_path = get_text(L, 1, "bb_path");
    luaL_argcheck(L, self->bb_path, 1, "needs a bb_path");
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 1); /* keeps the path alive */
    return 1;
}

/* project(counts) takes a table from ids to counts. */
static int project_counts(lua_State *L) {
    double sum[DIMENSIONS] = {}, total = 0;
    luaL_checktype(L, 1, LUA_TTABLE);
    for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) {
        project((uint64_t)lua_tointeger(L, -2), lua_tonumber(L, -1), sum);
        total += lua_tonumber(L, -1);
    }
    lua_createtable(L, DIMENSIONS, 0);
    for (int k = 0; k < DIMENSIONS; k++) {
        lua_pushnumber(L, total > 0 ? sum[k] / total : 0);
        append(L);
    }
    return 1;
}

BINA_EXPORT int luaopen_phases_native(lua_State *L) {
    static const luaL_Reg functions[] = {{"new", new_analysis}, {"project", project_counts}, {"cluster", cluster}, {}};
    luaL_newlib(L, functions);
    return 1;
}
