/* bina.open, and the handle of a binary. */
#include "handle.h"

#include <errno.h>
#include <string.h>

static int open_file(lua_State *L) {
    const char *path = luaL_checkstring(L, 1), *known_as = luaL_optstring(L, 3, path);
    bina_error error;
    errno = 0;
    bina_binary *binary = bina_open(path, lua_toboolean(L, 2) ? BINA_NO_DEBUG : 0, &error);
    if (!binary && errno == EMFILE)
        return host_fail(L,
                         lua_pushfstring(L, "%s; a binary stays open until its `close` method is called", error.text));
    if (!binary) return host_fail(L, error.text);
    host_push_binary(L, binary, known_as);
    return 1;
}

static int close_file(lua_State *L) {
    host_close_binary(L, 1);
    return 0;
}

static int threads(lua_State *L) {
    if (!lua_isnoneornil(L, 1)) bina_set_threads((unsigned)luaL_checkinteger(L, 1));
    lua_pushinteger(L, bina_threads());
    return 1;
}

static void push_path(lua_State *L, handle *h, const field *self) { lua_pushstring(L, host_binary_path(h)); }

static void push_isa(lua_State *L, handle *h, const field *self) { lua_pushstring(L, h->binary->isa->name); }

static void push_kind(lua_State *L, handle *h, const field *self) {
    static const char *const names[] = {"executable", "library", "object"};
    lua_pushstring(L, names[h->binary->kind]);
}

static void push_arguments(lua_State *L, handle *h, const field *self) {
    const bina_isa *isa = h->binary->isa;
    lua_newtable(L);
    for (size_t i = 0; i < sizeof isa->arguments; i++) {
        lua_pushstring(L, bina_reg_name(isa, isa->arguments[i]));
        host_append(L);
    }
}

static void push_stack_pointer(lua_State *L, handle *h, const field *self) {
    lua_pushstring(L, bina_reg_name(h->binary->isa, h->binary->isa->stack_pointer));
}

static bool next_function(lua_State *L, handle *h, uint64_t *cursor) {
    if (*cursor >= h->binary->function_count) return false;
    host_push_function(L, h, &h->binary->functions[(*cursor)++]);
    return true;
}

static void push_symbol(lua_State *L, const bina_symbol *symbol) {
    static const char *const kinds[] = {"function", "ifunc", "stub", "data", "label"};
    lua_createtable(L, 0, 5);
    host_set_string(L, "name", symbol->name);
    host_set_integer(L, "address", (lua_Integer)symbol->address);
    host_set_integer(L, "size", (lua_Integer)symbol->size);
    host_set_string(L, "kind", kinds[symbol->kind]);
    host_set_boolean(L, "global", symbol->global);
}

static bool next_symbol(lua_State *L, handle *h, uint64_t *cursor) {
    if (*cursor >= h->binary->symbol_count) return false;
    push_symbol(L, &h->binary->symbols[(*cursor)++]);
    return true;
}

static bool next_section(lua_State *L, handle *h, uint64_t *cursor) {
    if (*cursor >= h->binary->section_count) return false;
    const bina_section *section = &h->binary->sections[(*cursor)++];
    lua_createtable(L, 0, 5);
    host_set_string(L, "name", section->name);
    host_set_integer(L, "address", (lua_Integer)section->address);
    host_set_integer(L, "size", (lua_Integer)section->size);
    host_set_boolean(L, "executable", section->executable);
    host_set_boolean(L, "writable", section->writable);
    return true;
}

static int functions(lua_State *L) { return host_iterate(L, HANDLE_BINARY, next_function); }
static int symbols(lua_State *L) { return host_iterate(L, HANDLE_BINARY, next_symbol); }
static int sections(lua_State *L) { return host_iterate(L, HANDLE_BINARY, next_section); }

static int find_function(lua_State *L) {
    handle h = host_check(L, 1, HANDLE_BINARY);
    host_push_function(L, &h,
                       lua_isinteger(L, 2) ? bina_function_at(h.binary, (uint64_t)lua_tointeger(L, 2))
                                           : bina_function_named(h.binary, luaL_checkstring(L, 2)));
    return 1;
}

static int functions_containing(lua_State *L) {
    handle h = host_check(L, 1, HANDLE_BINARY);
    const char *text = luaL_checkstring(L, 2);
    lua_newtable(L);
    for (uint32_t i = 0; i < h.binary->function_count; i++) {
        if (!strstr(h.binary->functions[i].name, text)) continue;
        host_push_function(L, &h, &h.binary->functions[i]);
        host_append(L);
    }
    return 1;
}

static int find_in_graph(lua_State *L, handle_kind kind, uint32_t (*find)(const bina_cfg *, uint64_t)) {
    handle h = host_check(L, 1, HANDLE_BINARY);
    uint64_t address = (uint64_t)luaL_checkinteger(L, 2);
    h.function = bina_function_at(h.binary, address);
    host_push(L, &h, kind, h.function ? find(host_cfg(L, &h), address) : BINA_NONE);
    return 1;
}

static int block_at(lua_State *L) { return find_in_graph(L, HANDLE_BLOCK, bina_block_at); }
static int instruction_at(lua_State *L) { return find_in_graph(L, HANDLE_INSN, bina_insn_at); }

static int symbol_at(lua_State *L) {
    const bina_symbol *symbol = bina_symbol_at(bina_check_binary(L, 1), (uint64_t)luaL_checkinteger(L, 2));
    lua_pushnil(L);
    if (symbol) push_symbol(L, symbol);
    return 1;
}

static int read_bytes(lua_State *L) {
    size_t available = 0, size = (size_t)luaL_checkinteger(L, 3);
    const uint8_t *bytes = bina_bytes(bina_check_binary(L, 1), (uint64_t)luaL_checkinteger(L, 2), &available);
    lua_pushnil(L);
    if (bytes && size <= available) lua_pushlstring(L, (const char *)bytes, size);
    return 1;
}

void bind_binary(lua_State *L) {
    static const field fields[] = {
        {"path", push_path},
        {"isa", push_isa},
        {"kind", push_kind},
        {"stack_pointer", push_stack_pointer},
        {"argument_registers", push_arguments},
        STRING_FIELD("opened_from", bina_binary, path),
        STRING_FIELD("build_id", bina_binary, build_id),
        STRING_FIELD("soname", bina_binary, soname),
        STRING_FIELD("interpreter", bina_binary, interpreter),
        INTEGER_FIELD("entry", bina_binary, entry),
        INTEGER_FIELD("function_count", bina_binary, function_count),
        FLAG_FIELD("position_independent", bina_binary, position_independent, 1),
        FLAG_FIELD("has_symbols", bina_binary, has_symbols, 1),
        {},
    };
    static const luaL_Reg methods[] = {
        {"functions", functions}, {"symbols", symbols},
        {"sections", sections},   {"func", find_function},
        {"block_at", block_at},   {"instruction_at", instruction_at},
        {"symbol_at", symbol_at}, {"bytes", read_bytes},
        {"close", close_file},    {},
    };
    host_add_fields(L, HANDLE_BINARY, fields);
    host_extend(L, HANDLE_BINARY, methods);
    host_add_library(L, "_host", (luaL_Reg[]){{"open", open_file}, {"functions_containing", functions_containing}, {}});
    luaL_setfuncs(L, (luaL_Reg[]){{"threads", threads}, {}}, 0);
}
