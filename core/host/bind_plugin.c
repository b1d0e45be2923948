/* Loads a plugin written in C, and gives it the shape of one written in Lua. */
#include "context.h"

#include <dlfcn.h>

static int run(lua_State *L) {
    const bina_plugin *plugin = lua_touserdata(L, lua_upvalueindex(1));
    bina_ctx *ctx = bina_check_ctx(L, 1);
    int status = plugin->run(ctx);
    if (status) bina_fail(ctx, "the plugin returned %d, and gave no reason", status);
    return 0;
}

static void push_options(lua_State *L, const bina_option *options) {
    lua_newtable(L);
    for (const bina_option *option = options; option && option->name; option++) {
        lua_newtable(L);
        host_set_string(L, "help", option->help);
        host_set_string(L, "default", option->fallback);
        lua_setfield(L, -2, option->name);
    }
}

static int load(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    /* Lazily, so that a plugin of another ABI gets as far as the check below. */
    void *library = dlopen(path, RTLD_LAZY);
    if (!library) return host_fail(L, dlerror());
    const bina_plugin *plugin = dlsym(library, "bina_plugin_entry");
    if (!plugin) return host_fail(L, lua_pushfstring(L, "%s is not a plugin: it exports no bina_plugin_entry", path));
    if (plugin->abi != BINA_ABI)
        return host_fail(L, lua_pushfstring(L, "%s was built for plugin ABI %d, and this bina has ABI %d: rebuild it",
                                            path, plugin->abi, BINA_ABI));
    lua_newtable(L);
    host_set_string(L, "summary", plugin->summary);
    push_options(L, plugin->options);
    lua_setfield(L, -2, "options");
    if (!plugin->run) return 1;
    lua_pushlightuserdata(L, (void *)plugin);
    lua_pushcclosure(L, run, 1);
    lua_setfield(L, -2, "run");
    return 1;
}

void bind_plugin(lua_State *L) { host_add_library(L, "_host", (luaL_Reg[]){{"load_plugin", load}, {}}); }
