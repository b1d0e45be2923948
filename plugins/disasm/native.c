/* Cuts the code into pages, has threads write them, and sends them out in order. */
#include "listing.h"

#include <lauxlib.h>
#include <stdlib.h>

enum { PAGE_CODE = 1 << 14, PAGES = 64 };
enum { CONTEXT = 1, BINARY, RANGES, OPTIONS, SOURCE_HEADING }; /* on the Lua stack */

typedef struct book {
    listing listing;
    page pages[PAGES];
    size_t count;
    bool as_text;
} book;

static int close_book(lua_State *L) {
    book *b = lua_touserdata(L, 1);
    listing_close(&b->listing);
    for (page *p = b->pages; p < b->pages + PAGES; p++) {
        free(p->text);
        free(p->marks);
    }
    return 0;
}

static void write_page(size_t index, void *pages) { page_write((page *)pages + index); }

static void send_text(lua_State *L, const page *p) {
    luaL_Buffer text;
    luaL_buffinitsize(L, &text, p->size);
    size_t sent = 0;
    for (const mark *m = p->marks; m < p->marks + p->mark_count; sent = m++->offset) {
        luaL_addlstring(&text, p->text + sent, m->offset - sent);
        lua_pushvalue(L, SOURCE_HEADING);
        lua_pushstring(L, m->location.file);
        lua_pushinteger(L, m->location.line);
        lua_call(L, 2, 1);
        luaL_addvalue(&text);
    }
    luaL_addlstring(&text, p->text + sent, p->size - sent);
    luaL_pushresult(&text);
    lua_getfield(L, CONTEXT, "write");
    lua_pushvalue(L, CONTEXT);
    lua_rotate(L, -3, -1);
    lua_call(L, 2, 0);
}

static void flush(lua_State *L, book *b) {
    if (b->as_text) bina_parallel(b->count, write_page, b->pages);
    for (page *p = b->pages; p < b->pages + b->count; p++) {
        if (p->failed) luaL_error(L, "out of memory");
        if (!b->as_text) page_emit(p, bina_check_ctx(L, CONTEXT));
        if (b->as_text && p->size) send_text(L, p);
    }
    b->count = 0;
}

static uint64_t integer_field(lua_State *L, const char *key) {
    lua_getfield(L, -1, key);
    uint64_t value = (uint64_t)luaL_checkinteger(L, -1);
    lua_pop(L, 1);
    return value;
}

static bool option(lua_State *L, const char *key) {
    lua_getfield(L, OPTIONS, key);
    bool value = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return value;
}

/* The range is on top of the stack, and a section's has a name. */
static void add_range(lua_State *L, book *b) {
    uint64_t address = integer_field(L, "address"), end = address + integer_field(L, "size");
    lua_getfield(L, -1, "name");
    const char *section = lua_tostring(L, -1);
    lua_pop(L, 1);
    for (; address < end; section = nullptr) {
        page *p = &b->pages[b->count++];
        p->listing = &b->listing;
        p->section = section;
        p->start = address;
        p->end = address = listing_next_label(&b->listing, address + PAGE_CODE, end);
        if (b->count == PAGES) flush(L, b);
    }
}

static int list(lua_State *L) {
    luaL_checktype(L, RANGES, LUA_TTABLE);
    luaL_checktype(L, OPTIONS, LUA_TTABLE);
    lua_settop(L, OPTIONS);
    lua_getfield(L, OPTIONS, "source");
    book *b = lua_newuserdatauv(L, sizeof *b, 0);
    *b = (book){.as_text = option(L, "as_text"),
                .listing = {bina_check_binary(L, BINARY), option(L, "intel") ? BINA_INTEL : BINA_ATT,
                            option(L, "bytes"), option(L, "source")}};
    lua_newtable(L);
    luaL_setfuncs(L, (luaL_Reg[]){{"__close", close_book}, {}}, 0);
    lua_setmetatable(L, -2);
    lua_toclose(L, -1);
    if (!listing_open(&b->listing)) return luaL_error(L, "out of memory");
    for (lua_Integer i = 1; lua_geti(L, RANGES, i) == LUA_TTABLE; i++, lua_pop(L, 1)) add_range(L, b);
    flush(L, b);
    return 0;
}

BINA_EXPORT int luaopen_disasm_native(lua_State *L) {
    static const luaL_Reg functions[] = {{"list", list}, {}};
    luaL_newlib(L, functions);
    return 1;
}
