/* The record writers, for lua/bina/context.lua. */
#include "context.h"

#include <errno.h>

static bina_ctx *check(lua_State *L) { return luaL_checkudata(L, 1, CONTEXT_TYPE); }

static FILE *optional_file(lua_State *L, int index) {
    return lua_isnil(L, index) ? nullptr : ((luaL_Stream *)luaL_checkudata(L, index, LUA_FILEHANDLE))->f;
}

/* new_output(context, limit, json_file, csv_file, csv_table) */
static int new_output(lua_State *L) {
    lua_settop(L, 5);
    bina_ctx *ctx = host_new_object(L, CONTEXT_TYPE, sizeof *ctx, 0);
    ctx->output = (output){.limit = (size_t)luaL_checkinteger(L, 2),
                           .json_file = optional_file(L, 3),
                           .csv_file = optional_file(L, 4),
                           .csv_table = host_copy(luaL_optstring(L, 5, nullptr))};
    lua_pushvalue(L, 1);
    ctx->lua_half = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_newtable(L);
    ctx->pinned = luaL_ref(L, LUA_REGISTRYINDEX);
    return 1;
}

static int release(lua_State *L) {
    bina_ctx *ctx = check(L);
    output_free(&ctx->output);
    int references[] = {ctx->lua_half, ctx->first_error, ctx->pinned};
    for (size_t i = 0; i < sizeof references / sizeof *references; i++)
        if (references[i]) luaL_unref(L, LUA_REGISTRYINDEX, references[i]);
    *ctx = (bina_ctx){};
    return 0;
}

static int declare(lua_State *L) {
    output_table *table = output_table_named(&check(L)->output, luaL_checkstring(L, 2));
    const char *sort = luaL_optstring(L, 4, nullptr);
    table->limit = (size_t)luaL_checkinteger(L, 3);
    if (table->sort_key || !sort) return 0;
    table->ascending = sort[0] == '-';
    table->sort_key = host_copy(sort + table->ascending);
    return 0;
}

static int emit(lua_State *L) {
    output *o = &check(L)->output;
    luaL_checktype(L, 3, LUA_TTABLE);
    output_begin(o, luaL_checkstring(L, 2));
    record_lua_value(&o->record, L, nullptr, 3);
    output_end(o);
    return 0;
}

static int totals(lua_State *L) {
    const output *o = &check(L)->output;
    lua_newtable(L);
    for (size_t i = 0; i < o->table_count; i++) {
        lua_createtable(L, 0, 2);
        host_set_string(L, "name", o->tables[i].name);
        host_set_integer(L, "total", (lua_Integer)o->tables[i].total);
        host_append(L);
    }
    return 1;
}

static int kept(lua_State *L) {
    output_table *table = output_table_named(&check(L)->output, luaL_checkstring(L, 2));
    output_rank(table);
    lua_createtable(L, (int)table->kept_count, 0);
    for (size_t i = 0; i < table->kept_count; i++) {
        if (!json_push(L, table->kept[i].json, strlen(table->kept[i].json))) return lua_error(L);
        host_append(L);
    }
    return 1;
}

/* Raises what C code failed with, if it did. */
static int raise_pending(lua_State *L) {
    int error = check(L)->first_error;
    if (!error) return 0;
    lua_rawgeti(L, LUA_REGISTRYINDEX, error);
    return lua_error(L);
}

static int finish(lua_State *L) {
    buffer fields = {};
    fields.bytes = (char *)luaL_checklstring(L, 2, &fields.size);
    errno = output_finish(&check(L)->output, &fields);
    return luaL_fileresult(L, errno == 0, nullptr);
}

void bind_output(lua_State *L) {
    static const luaL_Reg methods[] = {{"declare", declare},
                                       {"emit", emit},
                                       {"totals", totals},
                                       {"kept", kept},
                                       {"check", raise_pending},
                                       {"finish", finish},
                                       {}};
    host_new_type(L, CONTEXT_TYPE, methods, release);
    host_add_library(L, "_host", (luaL_Reg[]){{"new_output", new_output}, {}});
}
