/* Starts Lua with the bindings, and hands the command line to lua/bina/main.lua. */
#include "bindings.h"

#include <bina/plugin.h>
#include <libgen.h>
#include <limits.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>

static int start(lua_State *L) {
    char **arguments = lua_touserdata(L, 1);
    char path[PATH_MAX];
    if (!realpath("/proc/self/exe", path)) return luaL_error(L, "cannot find its own files: is /proc mounted?");

    luaL_openlibs(L);
    lua_newtable(L);
    host_set_string(L, "executable", path);
    const char *home = dirname(path);
    host_set_string(L, "home", home);
    host_set_string(L, "version", BINA_VERSION);
    bind_all(L);
    lua_setglobal(L, "bina");

    if (luaL_loadfile(L, lua_pushfstring(L, "%s/lua/bina/main.lua", home)) != LUA_OK) return lua_error(L);
    lua_newtable(L);
    while (*++arguments) {
        lua_pushstring(L, *arguments);
        host_append(L);
    }
    lua_call(L, 1, 1);
    return 1;
}

int main(int argc, char **argv) {
    lua_State *L = argc ? luaL_newstate() : nullptr;
    if (!L) return 1;
    lua_pushcfunction(L, start);
    lua_pushlightuserdata(L, argv);
    int status = 1;
    if (lua_pcall(L, 1, 1, 0) == LUA_OK) {
        status = (int)lua_tointeger(L, -1);
    } else {
        fprintf(stderr, "bina: %s\n", luaL_tolstring(L, -1, nullptr));
    }
    lua_close(L);
    if (fflush(stdout) == 0 && !ferror(stdout)) return status;
    if (!status) perror("bina: cannot write the output");
    return status ? status : 1;
}
