/* Debug information: lines, inlined calls, units, variables and types. */
#include "handle.h"

#include <stdlib.h>

enum { MOST_FRAMES = 128, MOST_VARIABLES = 256 };

/* The address whose line is the handle's. */
static uint64_t source_address(const handle *h) {
    switch (h->kind) {
    case HANDLE_LOOP: return bina_loop_statement(h->item);
    case HANDLE_BLOCK: return h->cfg->blocks[h->index].address;
    case HANDLE_INSN: return h->cfg->insns[h->index].address;
    default: return h->function->address;
    }
}

/* Methods take a binary and an address, or any other handle. */
static uint64_t check_place(lua_State *L, const bina_binary **binary) {
    handle h = host_check_handle(L, 1);
    *binary = h.binary;
    return h.kind == HANDLE_BINARY ? (uint64_t)luaL_checkinteger(L, 2) : source_address(&h);
}

static bina_location location_of(const handle *h) {
    if (h->kind == HANDLE_LOOP) return bina_loop_location(h->item);
    return h->kind == HANDLE_FUNCTION ? bina_function_location(h->function)
                                      : bina_location_at(h->binary, source_address(h));
}

static void push_file(lua_State *L, handle *h, const field *self) { lua_pushstring(L, location_of(h).file); }

static void push_line(lua_State *L, handle *h, const field *self) {
    bina_location location = location_of(h);
    lua_pushnil(L);
    if (location.file) lua_pushinteger(L, location.line);
}

static void push_unit(lua_State *L, handle *h, const field *self) {
    const bina_unit *unit = bina_unit_at(h->binary, h->function->address);
    lua_pushnil(L);
    if (!unit) return;
    lua_createtable(L, 0, 3);
    host_set_string(L, "name", unit->name);
    host_set_string(L, "producer", unit->producer);
    host_set_string(L, "language", unit->language);
}

static void push_has_source(lua_State *L, handle *h, const field *self) {
    lua_pushboolean(L, bina_has_source(h->binary));
}

static void push_problem(lua_State *L, handle *h, const field *self) {
    lua_pushstring(L, bina_source_problem(h->binary));
}

static void push_debug_file(lua_State *L, handle *h, const field *self) {
    lua_pushstring(L, bina_debug_file(h->binary));
}

static void set_location(lua_State *L, bina_location location) {
    if (!location.file) return;
    host_set_string(L, "file", location.file);
    host_set_integer(L, "line", location.line);
    if (location.column) host_set_integer(L, "column", location.column);
}

static int line_at(lua_State *L) {
    const bina_binary *binary;
    uint64_t address = check_place(L, &binary);
    bina_location location = bina_location_at(binary, address);
    lua_pushstring(L, location.file);
    if (location.file) lua_pushinteger(L, location.line);
    return location.file ? 2 : 1;
}

static int frames(lua_State *L) {
    const bina_binary *binary;
    uint64_t address = check_place(L, &binary);
    bina_frame found[MOST_FRAMES];
    uint32_t count = bina_frames_at(binary, address, found, MOST_FRAMES);
    lua_createtable(L, (int)count, 0);
    for (uint32_t i = 0; i < count; i++) {
        lua_createtable(L, 0, 4);
        host_set_string(L, "name", found[i].function);
        set_location(L, found[i].location);
        host_append(L);
    }
    return 1;
}

static void push_variable(lua_State *L, const bina_binary *binary, const bina_variable *variable) {
    static const char *const places[] = {"register", "memory", "frame", "static"};
    const bina_type *type = bina_type_of(binary, variable->type);
    lua_createtable(L, 0, 9);
    host_set_string(L, "name", variable->name);
    host_set_string(L, "place", places[variable->place]);
    host_set_boolean(L, "parameter", variable->parameter);
    host_set_register(L, "register", binary->isa, variable->reg);
    if (variable->place != BINA_IN_REGISTER)
        host_set_integer(L, variable->place == BINA_IN_STATIC ? "address" : "offset", variable->offset);
    if (type) host_set_integer(L, "type", (lua_Integer)variable->type);
    if (type && type->size) host_set_integer(L, "size", (lua_Integer)type->size);
    set_location(L, variable->declared);
}

static int variables(lua_State *L) {
    const bina_binary *binary;
    uint64_t address = check_place(L, &binary);
    bina_variable found[MOST_VARIABLES];
    uint32_t count = bina_variables_at(binary, address, found, MOST_VARIABLES);
    lua_createtable(L, (int)count, 0);
    for (uint32_t i = 0; i < count; i++) {
        push_variable(L, binary, &found[i]);
        host_append(L);
    }
    return 1;
}

static int static_at(lua_State *L) {
    const bina_binary *binary = bina_check_binary(L, 1);
    const bina_variable *variable = bina_static_at(binary, (uint64_t)luaL_checkinteger(L, 2));
    lua_pushnil(L);
    if (variable) push_variable(L, binary, variable);
    return 1;
}

static int type_of(lua_State *L) {
    static const char *const kinds[] = {"other", "integer", "float", "pointer", "array", "struct"};
    const bina_type *type = bina_type_of(bina_check_binary(L, 1), (uint64_t)luaL_optinteger(L, 2, 0));
    lua_pushnil(L);
    if (!type) return 1;
    lua_createtable(L, 0, 5);
    host_set_string(L, "kind", kinds[type->kind]);
    host_set_string(L, "name", type->name);
    if (type->size) host_set_integer(L, "size", (lua_Integer)type->size);
    if (type->target) host_set_integer(L, "target", (lua_Integer)type->target);
    lua_createtable(L, (int)type->member_count, 0);
    for (uint32_t i = 0; i < type->member_count; i++) {
        lua_createtable(L, 0, 3);
        host_set_string(L, "name", type->members[i].name);
        host_set_integer(L, "offset", (lua_Integer)type->members[i].offset);
        host_set_integer(L, "type", (lua_Integer)type->members[i].type);
        host_append(L);
    }
    lua_setfield(L, -2, "members");
    return 1;
}

static int member_path(lua_State *L) {
    char path[512];
    uint64_t type = (uint64_t)luaL_optinteger(L, 2, 0), offset = (uint64_t)luaL_checkinteger(L, 3);
    bina_member_path(bina_check_binary(L, 1), type, offset, path, sizeof path);
    lua_pushstring(L, path);
    return 1;
}

static int demangle(lua_State *L) {
    const char *name = luaL_checkstring(L, 1);
    char *spelt = bina_demangle(name, lua_toboolean(L, 2));
    lua_pushstring(L, spelt ? spelt : name);
    free(spelt);
    return 1;
}

void bind_source(lua_State *L) {
    static const field place_fields[] = {{"file", push_file}, {"line", push_line}, {"unit", push_unit}, {}};
    static const luaL_Reg place_methods[] = {{"frames", frames}, {"variables", variables}, {}};
    static const field binary_fields[] = {
        {"has_source", push_has_source}, {"source_problem", push_problem}, {"debug_file", push_debug_file}, {}};
    static const luaL_Reg binary_methods[] = {{"line_at", line_at},
                                              {"frames_at", frames},
                                              {"variables_at", variables},
                                              {"static_at", static_at},
                                              {"type", type_of},
                                              {"member_path", member_path},
                                              {}};
    for (handle_kind kind = HANDLE_FUNCTION; kind < HANDLE_KINDS; kind++) {
        host_add_fields(L, kind, place_fields);
        host_extend(L, kind, place_methods);
    }
    host_add_fields(L, HANDLE_BINARY, binary_fields);
    host_extend(L, HANDLE_BINARY, binary_methods);
    luaL_setfuncs(L, (luaL_Reg[]){{"demangle", demangle}, {}}, 0);
}
