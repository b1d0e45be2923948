/* Packs the report's data: deflated, which browsers can undo, and in base 64, which no HTML parser can misread. */
#include <bina.h>
#include <lauxlib.h>
#include <zlib.h>

static void add_base64(luaL_Buffer *out, const uint8_t *bytes, size_t size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < size; i += 3) {
        uint32_t group = 0;
        for (size_t j = 0; j < 3; j++) group = group << 8 | (i + j < size ? bytes[i + j] : 0);
        for (size_t j = 0; j < 4; j++) luaL_addchar(out, i + j <= size ? digits[group >> (18 - 6 * j) & 63] : '=');
    }
}

static int pack(lua_State *L) {
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    uLongf packed_size = compressBound(size);
    uint8_t *packed = lua_newuserdatauv(L, packed_size, 0);
    if (compress(packed, &packed_size, (const uint8_t *)text, size) != Z_OK) return luaL_error(L, "out of memory");
    luaL_Buffer out;
    luaL_buffinit(L, &out);
    add_base64(&out, packed, packed_size);
    luaL_pushresult(&out);
    return 1;
}

BINA_EXPORT int luaopen_report_native(lua_State *L) {
    static const luaL_Reg functions[] = {{"pack", pack}, {}};
    luaL_newlib(L, functions);
    return 1;
}
