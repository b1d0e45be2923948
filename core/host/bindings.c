#include "bindings.h"

#include <string.h>

void bind_all(lua_State *L) {
    bind_handles(L);
    bind_binary(L);
    bind_flow(L);
    bind_insn(L);
    bind_dataflow(L);
    bind_source(L);
    bind_json(L);
    bind_output(L);
    bind_plugin(L);
    bind_sys(L);
    bind_ffi(L);
    bind_patch(L);
}

void host_add_library(lua_State *L, const char *name, const luaL_Reg *functions) {
    luaL_getsubtable(L, -1, name);
    luaL_setfuncs(L, functions, 0);
    lua_pop(L, 1);
}

void host_new_type(lua_State *L, const char *type, const luaL_Reg *methods, lua_CFunction release) {
    luaL_newmetatable(L, type);
    if (methods) host_add_library(L, "__index", methods);
    if (release) luaL_setfuncs(L, (luaL_Reg[]){{"__gc", release}, {"__close", release}, {}}, 0);
    lua_pop(L, 1);
}

void *host_new_object(lua_State *L, const char *type, size_t size, int user_values) {
    void *object = memset(lua_newuserdatauv(L, size, user_values), 0, size);
    luaL_setmetatable(L, type);
    return object;
}

void host_set_string(lua_State *L, const char *key, const char *value) {
    lua_pushstring(L, value);
    lua_setfield(L, -2, key);
}

void host_set_integer(lua_State *L, const char *key, lua_Integer value) {
    lua_pushinteger(L, value);
    lua_setfield(L, -2, key);
}

void host_set_number(lua_State *L, const char *key, lua_Number value) {
    lua_pushnumber(L, value);
    lua_setfield(L, -2, key);
}

void host_set_boolean(lua_State *L, const char *key, bool value) {
    lua_pushboolean(L, value);
    lua_setfield(L, -2, key);
}

void host_append(lua_State *L) { lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1); }

int host_fail(lua_State *L, const char *message) {
    lua_getglobal(L, "bina");
    lua_getfield(L, -1, "fail");
    lua_pushliteral(L, "%s");
    lua_pushstring(L, message);
    lua_call(L, 2, 0);
    return 0;
}
