/* What common.native runs: a userdata of this shape, which a plugin's C part makes. Several can share one run. */
#ifndef STREAMS_ANALYSIS_H
#define STREAMS_ANALYSIS_H

#include <bina.h>
#include <lauxlib.h>

#define ANALYSIS_TYPE "common.analysis"
#define RUN_TYPE "common.run" /* a userdata that holds a bina_run pointer */

typedef struct analysis {
    bina_consumer consumer;
    void (*plan)(void *self, bina_plan *plan); /* adds probes of its own; may be nullptr */
    void (*push_results)(void *self, lua_State *L, const bina_run *run);
    void (*free)(void *self);
} analysis;

/* Pushes an analysis, which owns `made.consumer.self` from then on. */
static inline void push_analysis(lua_State *L, analysis made) {
    analysis *kept = lua_newuserdatauv(L, sizeof made, 1);
    *kept = made;
    luaL_setmetatable(L, ANALYSIS_TYPE);
}

/* For results: each sets a field of the table on top of the stack. */

static inline void set_integer(lua_State *L, const char *key, uint64_t value) {
    lua_pushinteger(L, (lua_Integer)value);
    lua_setfield(L, -2, key);
}

static inline void set_text(lua_State *L, const char *key, const char *value) {
    lua_pushstring(L, value);
    lua_setfield(L, -2, key);
}

static inline void set_boolean(lua_State *L, const char *key, bool value) {
    lua_pushboolean(L, value);
    lua_setfield(L, -2, key);
}

static inline void push_integers(lua_State *L, const uint64_t *values, size_t count) {
    lua_createtable(L, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_pushinteger(L, (lua_Integer)values[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

static inline void set_integers(lua_State *L, const char *key, const uint64_t *values, size_t count) {
    push_integers(L, values, count);
    lua_setfield(L, -2, key);
}

/* Pops a value onto the end of the list below it. */
static inline void append(lua_State *L) { lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1); }

/* The place of some code, as `object` (a position in the outcome's objects) and `address`. */
static inline void set_place(lua_State *L, const bina_object *object, uint64_t address) {
    set_integer(L, "object", object->index + 1);
    set_integer(L, "address", address);
}

/* For options: each reads a field of the table at `index`. */

static inline lua_Integer get_integer(lua_State *L, int index, const char *key, lua_Integer fallback) {
    lua_getfield(L, index, key);
    lua_Integer value = luaL_optinteger(L, -1, fallback);
    lua_pop(L, 1);
    return value;
}

static inline bool get_boolean(lua_State *L, int index, const char *key) {
    lua_getfield(L, index, key);
    bool value = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return value;
}

/* The text lives as long as the table holds it. */
static inline const char *get_text(lua_State *L, int index, const char *key) {
    lua_getfield(L, index, key);
    const char *value = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : nullptr;
    lua_pop(L, 1);
    return value;
}

#endif
