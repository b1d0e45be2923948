/* Lua values to records, and JSON text to Lua values. */
#include "bindings.h"
#include "handle.h"
#include "record.h"

#include <jansson.h>
#include <stdlib.h>

#define OBJECT_TYPE "bina.json.object"
#define RECORD_TYPE "bina.record"

typedef struct field_name {
    const char *text;
    int rank, slot; /* `slot` is where its value lies on the Lua stack */
} field_name;

enum { FEW_FIELDS = 32 };

/* The fields that say what a record is about come first, and the others in alphabetical order. */
static int rank_of(const char *key) {
    static const char *const leading[] = {"id", "name", "function", "object", "address", "header", "file", "line"};
    int rank = 0;
    for (; rank < (int)(sizeof leading / sizeof *leading); rank++)
        if (key[0] == leading[rank][0] && strcmp(key, leading[rank]) == 0) break;
    return rank;
}

static int by_rank_and_text(const void *left, const void *right) {
    const field_name *a = left, *b = right;
    return a->rank != b->rank ? a->rank - b->rank : strcmp(a->text, b->text);
}

/* Leaves each key, as text, and its value on the stack. Returns how many there are. */
static int spread_fields(lua_State *L, int table) {
    int count = 0;
    for (lua_pushnil(L); lua_next(L, table); count++) {
        luaL_checkstack(L, 8, "a record has too many fields");
        int type = lua_type(L, -2);
        if (type != LUA_TSTRING && type != LUA_TNUMBER)
            luaL_error(L, "a record's keys must be strings, not a %s", lua_typename(L, type));
        lua_pushvalue(L, -2);
        lua_tostring(L, -3);
    }
    return count;
}

static void add_object(record *r, lua_State *L, int table) {
    int base = lua_gettop(L), count = spread_fields(L, table);
    field_name few[FEW_FIELDS];
    field_name *names = count <= FEW_FIELDS ? few : lua_newuserdatauv(L, (size_t)count * sizeof *names, 0);
    for (int i = 0; i < count; i++) {
        const char *text = lua_tostring(L, base + 1 + 2 * i);
        names[i] = (field_name){text, rank_of(text), base + 2 + 2 * i};
    }
    qsort(names, (size_t)count, sizeof *names, by_rank_and_text);
    for (int i = 0; i < count; i++) record_lua_value(r, L, names[i].text, names[i].slot);
    lua_settop(L, base);
}

/* A table is a list if its keys are 1 to n, and so is an empty one unless bina.json.object marked it. */
static bool is_list(lua_State *L, int table) {
    lua_Unsigned length = lua_rawlen(L, table), keys = 0;
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1), keys++) {
        if (lua_isinteger(L, -2) && (lua_Unsigned)lua_tointeger(L, -2) - 1 < length) continue;
        lua_pop(L, 2);
        return false;
    }
    if (!lua_getmetatable(L, table)) return keys == length;
    luaL_getmetatable(L, OBJECT_TYPE);
    bool marked = lua_rawequal(L, -1, -2);
    lua_pop(L, 2);
    return !marked && keys == length;
}

static void add_table(record *r, lua_State *L, const char *key, int table) {
    luaL_checkstack(L, 8, nullptr);
    bool list = is_list(L, table);
    record_open(r, key, list);
    if (r->malformed) luaL_error(L, "a record is nested more than %d deep, or contains itself", RECORD_DEPTH);
    if (!list) add_object(r, L, table);
    for (lua_Integer i = 1, length = list ? (lua_Integer)lua_rawlen(L, table) : 0; i <= length; i++) {
        lua_rawgeti(L, table, i);
        record_lua_value(r, L, nullptr, lua_gettop(L));
        lua_pop(L, 1);
    }
    record_close(r);
}

static void add_string(record *r, lua_State *L, const char *key, int index) {
    size_t size;
    const char *text = lua_tolstring(L, index, &size);
    record_text(r, key, text, size);
}

static void add_handle(record *r, lua_State *L, const char *key, int index) {
    handle h = host_check_handle(L, index);
    lua_getfield(L, index, h.kind == HANDLE_FUNCTION ? "name" : h.kind == HANDLE_LOOP ? "id" : "address");
    if (lua_isinteger(L, -1)) {
        record_address(r, key, (uint64_t)lua_tointeger(L, -1));
    } else {
        add_string(r, L, key, -1);
    }
    lua_pop(L, 1);
}

void record_lua_value(record *r, lua_State *L, const char *key, int index) {
    int type = lua_type(L, index);
    if (type == LUA_TSTRING) {
        add_string(r, L, key, index);
    } else if (lua_isinteger(L, index)) {
        record_integer(r, key, lua_tointeger(L, index));
    } else if (type == LUA_TNUMBER) {
        record_number(r, key, lua_tonumber(L, index));
    } else if (type == LUA_TBOOLEAN) {
        record_boolean(r, key, lua_toboolean(L, index));
    } else if (type == LUA_TTABLE) {
        add_table(r, L, key, index);
    } else if (type == LUA_TLIGHTUSERDATA && lua_touserdata(L, index)) {
        add_handle(r, L, key, index);
    } else if (type == LUA_TLIGHTUSERDATA || type == LUA_TNIL) {
        record_null(r, key);
    } else {
        luaL_error(L, "field '%s' of a record is a %s", key ? key : "?", lua_typename(L, type));
    }
}

static void push_value(lua_State *L, json_t *value);

static void push_array(lua_State *L, json_t *array) {
    lua_createtable(L, (int)json_array_size(array), 0);
    for (size_t i = 0; i < json_array_size(array); i++) {
        push_value(L, json_array_get(array, i));
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
}

static void push_object(lua_State *L, json_t *object) {
    lua_createtable(L, 0, (int)json_object_size(object));
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        if (json_is_null(json_object_iter_value(at))) continue;
        push_value(L, json_object_iter_value(at));
        lua_setfield(L, -2, json_object_iter_key(at));
    }
    if (!json_object_size(object)) luaL_setmetatable(L, OBJECT_TYPE);
}

static void push_value(lua_State *L, json_t *value) {
    luaL_checkstack(L, 3, nullptr);
    switch (json_typeof(value)) {
    case JSON_OBJECT: push_object(L, value); break;
    case JSON_ARRAY: push_array(L, value); break;
    case JSON_STRING: lua_pushlstring(L, json_string_value(value), json_string_length(value)); break;
    case JSON_INTEGER: lua_pushinteger(L, json_integer_value(value)); break;
    case JSON_REAL: lua_pushnumber(L, json_real_value(value)); break;
    case JSON_NULL: lua_pushlightuserdata(L, nullptr); break;
    default: lua_pushboolean(L, json_is_true(value));
    }
}

bool json_push(lua_State *L, const char *text, size_t size) {
    json_error_t error;
    json_t *value = json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!value) {
        lua_pushfstring(L, "line %d: %s", error.line, error.text);
        return false;
    }
    push_value(L, value);
    json_decref(value);
    return true;
}

static int decode(lua_State *L) {
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    luaL_pushfail(L);
    return json_push(L, text, size) ? 1 : 2;
}

static int free_record(lua_State *L) {
    record_free(luaL_checkudata(L, 1, RECORD_TYPE));
    return 0;
}

static int encode(lua_State *L) {
    luaL_checkany(L, 1);
    record *r = host_new_object(L, RECORD_TYPE, sizeof *r, 0);
    lua_toclose(L, -1);
    record_lua_value(r, L, nullptr, 1);
    lua_pushlstring(L, r->json.bytes, r->json.size);
    return 1;
}

static int object(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 1);
    luaL_setmetatable(L, OBJECT_TYPE);
    return 1;
}

void bind_json(lua_State *L) {
    static const luaL_Reg functions[] = {{"encode", encode}, {"decode", decode}, {"object", object}, {}};
    host_new_type(L, RECORD_TYPE, nullptr, free_record);
    luaL_newmetatable(L, OBJECT_TYPE);
    lua_pop(L, 1);
    host_add_library(L, "json", functions);
    lua_pushlightuserdata(L, nullptr);
    lua_setfield(L, -2, "null");
}
