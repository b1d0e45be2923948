#include "handle.h"
#include "buffer.h"

#include <stdlib.h>

/* A handle packs a kind, an index in a graph, and a function number. Numbers run on from one binary to the next and
 * are never used again, so the handle of a closed binary matches nothing. */
enum { KIND_BITS = 3, INDEX_BITS = 27, WIDEST_READ_AHEAD = 512, NEARBY = 4 };

typedef struct open_binary {
    struct open_binary *next;
    bina_binary *binary;
    uint64_t first_number;
    uint32_t ready_from, ready_to; /* the functions that the last read-ahead analysed */
    char path[];
} open_binary;

static open_binary *open_binaries; /* the last used comes first */
static uint64_t next_number;

static const char *const KIND_NAMES[] = {nullptr, "binary", "function", "loop", "block", "instruction"};

static void push_packed(lua_State *L, const open_binary *owner, handle_kind kind, uint32_t function, uint32_t index) {
    uint64_t packed = ((owner->first_number + function) << INDEX_BITS | index) << KIND_BITS | kind;
    lua_pushlightuserdata(L, (void *)(uintptr_t)packed);
}

static open_binary *find_owner(uint64_t number) {
    for (open_binary **link = &open_binaries; *link; link = &(*link)->next) {
        open_binary *owner = *link;
        if (number - owner->first_number > owner->binary->function_count) continue;
        *link = owner->next;
        owner->next = open_binaries;
        return open_binaries = owner;
    }
    return nullptr;
}

static void analyse(size_t index, void *functions) { bina_cfg_of((const bina_function *)functions + index); }

/* A script that walks the functions in order gets them analysed ahead of it, on all threads. */
static void read_ahead(open_binary *owner, uint32_t index) {
    uint32_t width = index - owner->ready_to < NEARBY ? 2 * (owner->ready_to - owner->ready_from) + 1 : 1;
    if (width > WIDEST_READ_AHEAD) width = WIDEST_READ_AHEAD;
    if (width > owner->binary->function_count - index) width = owner->binary->function_count - index;
    owner->ready_from = index;
    owner->ready_to = index + width;
    if (width > 2 * NEARBY) bina_parallel(width, analyse, (void *)&owner->binary->functions[index]);
}

void host_require(lua_State *L, const void *result) {
    if (!result) host_fail(L, "out of memory");
}

const bina_cfg *host_cfg(lua_State *L, handle *h) {
    if (h->cfg) return h->cfg;
    uint32_t index = h->function->index;
    if (h->kind == HANDLE_FUNCTION && (index < h->owner->ready_from || index >= h->owner->ready_to))
        read_ahead(h->owner, index);
    host_require(L, h->cfg = bina_cfg_of(h->function));
    if (h->cfg->insn_count >> INDEX_BITS) host_fail(L, "a function has more than 134 million instructions");
    return h->cfg;
}

static const void *item_of(const bina_cfg *cfg, handle_kind kind, uint32_t index) {
    if (kind == HANDLE_INSN) return index < cfg->insn_count ? &cfg->insns[index] : nullptr;
    if (kind == HANDLE_BLOCK) return index < cfg->block_count ? &cfg->blocks[index] : nullptr;
    return index < cfg->loop_count ? &cfg->loops[index] : nullptr;
}

static uint64_t packed_at(lua_State *L, int index) {
    return lua_islightuserdata(L, index) ? (uintptr_t)lua_touserdata(L, index) : 0;
}

static handle_kind kind_of(uint64_t packed) {
    uint64_t kind = packed & ((1 << KIND_BITS) - 1);
    return kind < HANDLE_KINDS ? (handle_kind)kind : 0;
}

handle host_check_handle(lua_State *L, int index) {
    uint64_t packed = packed_at(L, index), number = packed >> (KIND_BITS + INDEX_BITS);
    handle h = {.kind = kind_of(packed), .index = (packed >> KIND_BITS) & ((1 << INDEX_BITS) - 1)};
    if (!h.kind) luaL_typeerror(L, index, "handle");
    if (!(h.owner = find_owner(number))) {
        luaL_error(L, "stale %s: the binary was closed", KIND_NAMES[h.kind]);
        abort(); /* not reached */
    }
    h.item = h.binary = h.owner->binary;
    if (h.kind == HANDLE_BINARY) return h;
    number -= h.owner->first_number;
    h.item = h.function = number < h.binary->function_count ? &h.binary->functions[number] : nullptr;
    if (h.item && h.kind != HANDLE_FUNCTION) h.item = item_of(host_cfg(L, &h), h.kind, h.index);
    if (!h.item) luaL_typeerror(L, index, "handle");
    return h;
}

handle host_check(lua_State *L, int index, handle_kind kind) {
    handle_kind found = kind_of(packed_at(L, index));
    if (found != kind) {
        const char *got = found ? KIND_NAMES[found] : luaL_typename(L, index);
        luaL_argerror(L, index, lua_pushfstring(L, "%s expected, got %s", KIND_NAMES[kind], got));
    }
    return host_check_handle(L, index);
}

void host_push_binary(lua_State *L, bina_binary *binary, const char *path) {
    size_t size = strlen(path) + 1;
    open_binary *owner = host_resize(nullptr, sizeof *owner + size);
    *owner = (open_binary){.next = open_binaries, .binary = binary, .first_number = next_number};
    memcpy(owner->path, path, size);
    next_number += (uint64_t)binary->function_count + 1;
    push_packed(L, open_binaries = owner, HANDLE_BINARY, 0, 0);
}

void host_close_binary(lua_State *L, int index) {
    uint64_t packed = packed_at(L, index);
    if (kind_of(packed) != HANDLE_BINARY) luaL_typeerror(L, index, "binary");
    open_binary *owner = find_owner(packed >> (KIND_BITS + INDEX_BITS));
    if (!owner) return;
    open_binaries = owner->next;
    bina_close(owner->binary);
    free(owner);
}

const char *host_binary_path(const handle *h) { return h->owner->path; }

void host_push_own_binary(lua_State *L, const handle *h) { push_packed(L, h->owner, HANDLE_BINARY, 0, 0); }

void host_push_function(lua_State *L, const handle *h, const bina_function *function) {
    if (!function) {
        lua_pushnil(L);
        return;
    }
    open_binary *owner = h->owner;
    if (owner->binary != function->binary)
        for (owner = open_binaries; owner && owner->binary != function->binary;) owner = owner->next;
    if (owner) {
        push_packed(L, owner, HANDLE_FUNCTION, function->index, 0);
    } else {
        luaL_error(L, "that function's binary was not opened from Lua");
    }
}

void host_push(lua_State *L, const handle *h, handle_kind kind, uint32_t index) {
    if (index == BINA_NONE) {
        lua_pushnil(L);
    } else {
        push_packed(L, h->owner, kind, h->function->index, index);
    }
}

void host_set_handle(lua_State *L, const char *key, const handle *h, handle_kind kind, uint32_t index) {
    host_push(L, h, kind, index);
    lua_setfield(L, -2, key);
}

/* Upvalue K is the table of the members of kind K: a field in C, a method, or a list that holds a getter in Lua. */
static int index_handle(lua_State *L) {
    handle_kind kind = kind_of(packed_at(L, 1));
    if (!kind) return luaL_error(L, "attempt to index a null value");
    lua_pushvalue(L, 2);
    int type = lua_rawget(L, lua_upvalueindex((int)kind));
    if (type == LUA_TLIGHTUSERDATA) {
        const field *f = lua_touserdata(L, -1);
        handle h = host_check_handle(L, 1);
        f->push(L, &h, f);
    } else if (type == LUA_TTABLE) {
        lua_rawgeti(L, -1, 1);
        lua_pushvalue(L, 1);
        lua_call(L, 1, 1);
    } else if (type == LUA_TNIL) {
        return luaL_error(L, "no field '%s' in this %s", luaL_tolstring(L, 2, nullptr), KIND_NAMES[kind]);
    }
    return 1;
}

static int name_kind(lua_State *L) {
    lua_pushstring(L, KIND_NAMES[kind_of(packed_at(L, 1))]);
    return 1;
}

static void push_members(lua_State *L, handle_kind kind) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, "bina.members");
    luaL_getsubtable(L, -1, KIND_NAMES[kind]);
    lua_remove(L, -2);
}

void host_add_fields(lua_State *L, handle_kind kind, const field *fields) {
    push_members(L, kind);
    for (; fields->name; fields++) {
        lua_pushlightuserdata(L, (void *)fields);
        lua_setfield(L, -2, fields->name);
    }
    lua_pop(L, 1);
}

void host_extend(lua_State *L, handle_kind kind, const luaL_Reg *methods) {
    push_members(L, kind);
    luaL_setfuncs(L, methods, 0);
    lua_pop(L, 1);
}

static int close_all(lua_State *L) {
    while (open_binaries) {
        push_packed(L, open_binaries, HANDLE_BINARY, 0, 0);
        host_close_binary(L, -1);
        lua_pop(L, 1);
    }
    return 0;
}

void bind_handles(lua_State *L) {
    luaL_setfuncs(L, (luaL_Reg[]){{"type", name_kind}, {}}, 0);

    lua_pushlightuserdata(L, nullptr);
    lua_newtable(L);
    for (handle_kind kind = HANDLE_BINARY; kind < HANDLE_KINDS; kind++) push_members(L, kind);
    lua_pushcclosure(L, index_handle, HANDLE_KINDS - 1);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
    lua_pop(L, 1);

    luaL_getsubtable(L, -1, "_host");
    lua_getfield(L, LUA_REGISTRYINDEX, "bina.members");
    lua_setfield(L, -2, "members");
    /* Made first, so finalized last: other objects may still use a binary as they go. */
    host_new_type(L, "bina.binaries", nullptr, close_all);
    host_new_object(L, "bina.binaries", 0, 0);
    lua_setfield(L, -2, "binaries");
    lua_pop(L, 1);
}
