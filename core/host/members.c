/* The pieces from which the fields and methods of handles are made. */
#include "handle.h"

static uint64_t read_member(const handle *h, const field *f) {
    const void *member = (const char *)h->item + f->offset;
    switch (f->size) {
    case 1: return *(const uint8_t *)member;
    case 2: return *(const uint16_t *)member;
    case 4: return *(const uint32_t *)member;
    default: return *(const uint64_t *)member;
    }
}

void push_integer_member(lua_State *L, handle *h, const field *self) {
    lua_pushinteger(L, (lua_Integer)read_member(h, self));
}

void push_string_member(lua_State *L, handle *h, const field *self) {
    lua_pushstring(L, *(const char *const *)((const char *)h->item + self->offset));
}

void push_flag_member(lua_State *L, handle *h, const field *self) {
    lua_pushboolean(L, (read_member(h, self) & self->detail) != 0);
}

void push_link_member(lua_State *L, handle *h, const field *self) {
    host_push(L, h, (handle_kind)self->detail, (uint32_t)read_member(h, self));
}

/* The upvalues of an iterator are what it walks, its cursor, and for a handle the host_next. */
static void set_cursor(lua_State *L, uint64_t cursor) {
    lua_pushinteger(L, (lua_Integer)cursor);
    lua_replace(L, lua_upvalueindex(2));
}

static int step_handle(lua_State *L) {
    handle h = host_check_handle(L, lua_upvalueindex(1));
    uint64_t cursor = (uint64_t)lua_tointeger(L, lua_upvalueindex(2));
    host_next *next = (host_next *)lua_touserdata(L, lua_upvalueindex(3));
    if (!next(L, &h, &cursor)) lua_pushnil(L);
    set_cursor(L, cursor);
    return 1;
}

static int step_list(lua_State *L) {
    lua_Integer cursor = lua_tointeger(L, lua_upvalueindex(2)) + 1;
    lua_rawgeti(L, lua_upvalueindex(1), cursor);
    set_cursor(L, (uint64_t)cursor);
    return 1;
}

static int apply_filter(lua_State *L) {
    if (lua_gettop(L) == 2 || lua_isnil(L, 2)) return 1;
    luaL_checktype(L, 2, LUA_TTABLE);
    int iterator = lua_gettop(L);
    lua_getglobal(L, "bina");
    lua_getfield(L, -1, "filter");
    lua_pushvalue(L, iterator);
    lua_pushvalue(L, 2);
    lua_call(L, 2, 1);
    return 1;
}

int host_iterate(lua_State *L, handle_kind kind, host_next *next) {
    host_check(L, 1, kind);
    lua_pushvalue(L, 1);
    lua_pushinteger(L, 0);
    lua_pushlightuserdata(L, (void *)next);
    lua_pushcclosure(L, step_handle, 3);
    return apply_filter(L);
}

int host_iterate_list(lua_State *L) {
    lua_pushinteger(L, 0);
    lua_pushcclosure(L, step_list, 2);
    return apply_filter(L);
}

void host_push_registers(lua_State *L, const bina_isa *isa, bina_regs set) {
    lua_createtable(L, __builtin_popcountll(set), 0);
    for (; set; set &= set - 1) {
        lua_pushstring(L, bina_reg_name(isa, (bina_reg)__builtin_ctzll(set)));
        host_append(L);
    }
}

void host_set_register(lua_State *L, const char *key, const bina_isa *isa, bina_reg reg) {
    if (reg != BINA_NO_REG) host_set_string(L, key, bina_reg_name(isa, reg));
}
