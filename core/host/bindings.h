/* The parts of the `bina` Lua table, and what their code shares. Each bind_ call finds that table on top of the stack
 * and leaves it there. */
#ifndef HOST_BINDINGS_H
#define HOST_BINDINGS_H

#include <lauxlib.h>
#include <lua.h>

void bind_all(lua_State *L);

void bind_handles(lua_State *L);
void bind_binary(lua_State *L);
void bind_flow(lua_State *L);
void bind_insn(lua_State *L);
void bind_dataflow(lua_State *L);
void bind_source(lua_State *L);
void bind_json(lua_State *L);
void bind_output(lua_State *L);
void bind_plugin(lua_State *L);
void bind_sys(lua_State *L);
void bind_ffi(lua_State *L);
void bind_patch(lua_State *L);

/* Adds functions to `bina.NAME`, making that table if need be. */
void host_add_library(lua_State *L, const char *name, const luaL_Reg *functions);

/* Registers a type of userdata. `release`, if any, runs at collection and for <close>, so maybe twice. */
void host_new_type(lua_State *L, const char *type, const luaL_Reg *methods, lua_CFunction release);

/* Pushes a zeroed userdata of such a type. */
void *host_new_object(lua_State *L, const char *type, size_t size, int user_values);

/* These set a field of the table on top of the stack. A nullptr string sets nothing. */
void host_set_string(lua_State *L, const char *key, const char *value);
void host_set_integer(lua_State *L, const char *key, lua_Integer value);
void host_set_number(lua_State *L, const char *key, lua_Number value);
void host_set_boolean(lua_State *L, const char *key, bool value);

/* Pops a value and appends it to the list below it. */
void host_append(lua_State *L);

/* Raises the error that bina.fail does: one line for the user, and no traceback. */
int host_fail(lua_State *L, const char *message);

#endif
