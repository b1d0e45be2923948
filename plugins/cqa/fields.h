/* For results: each of these sets a field of the Lua table on top of the stack. */
#ifndef CQA_FIELDS_H
#define CQA_FIELDS_H

#include <lauxlib.h>
#include <stdint.h>

static inline void set_number(lua_State *L, const char *key, double value) {
    lua_pushnumber(L, value);
    lua_setfield(L, -2, key);
}

static inline void set_integer(lua_State *L, const char *key, uint64_t value) {
    lua_pushinteger(L, (lua_Integer)value);
    lua_setfield(L, -2, key);
}

static inline void set_text(lua_State *L, const char *key, const char *text) {
    lua_pushstring(L, text);
    lua_setfield(L, -2, key);
}

/* Leaves a false one out. */
static inline void set_flag(lua_State *L, const char *key, bool value) {
    if (!value) return;
    lua_pushboolean(L, true);
    lua_setfield(L, -2, key);
}

/* Moves the value on top to the end of the list below it. */
static inline void append(lua_State *L) { lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1); }

#endif
