/* The libffi bridge. lua/bina/ffi.lua parses declarations into strings of type codes, the result's first. */
#include "bindings.h"

#include <dlfcn.h>
#include <ffi.h>
#include <stdint.h>
#include <string.h>

#define FUNCTION_TYPE "bina.ffi.function"
#define CALLBACK_TYPE "bina.ffi.callback"
#define MEMORY_TYPE "bina.ffi.memory"

enum { MOST_ARGUMENTS = 32 };

/* As in string.pack, plus v for void, ? for bool, p for a pointer and z for a C string. */
static const char CODES[] = "v?bBhHiIlLfdpz";
static ffi_type *const TYPES[] = {&ffi_type_void,    &ffi_type_uint8,  &ffi_type_sint8,  &ffi_type_uint8,
                                  &ffi_type_sint16,  &ffi_type_uint16, &ffi_type_sint32, &ffi_type_uint32,
                                  &ffi_type_sint64,  &ffi_type_uint64, &ffi_type_float,  &ffi_type_double,
                                  &ffi_type_pointer, &ffi_type_pointer};

/* A C function that Lua calls, or with a closure, a Lua function that C calls. */
typedef struct bridge {
    ffi_cif cif;
    ffi_type *types[MOST_ARGUMENTS + 1];
    char codes[MOST_ARGUMENTS + 2];
    void *address;
    ffi_closure *closure;
    int function; /* a reference to the Lua function */
} bridge;

typedef union slot {
    int64_t integer;
    float single;
    double real;
    const void *pointer;
} slot;

/* The call from Lua to C that this thread is in. A callback can run only inside one. */
typedef struct call {
    lua_State *L;
    bool failed; /* a callback raised an error, which waits on top of the stack until C has returned */
} call;
static thread_local call *current;

static const void *to_pointer(lua_State *L, int index) {
    const bridge *callback = luaL_testudata(L, index, CALLBACK_TYPE);
    if (callback) {
        luaL_argcheck(L, callback->closure, index, "the callback was freed");
        return callback->address;
    }
    if (lua_isnil(L, index)) return nullptr;
    if (lua_type(L, index) == LUA_TSTRING) return lua_tostring(L, index);
    if (lua_isinteger(L, index)) return (const void *)(intptr_t)lua_tointeger(L, index);
    return luaL_checkudata(L, index, MEMORY_TYPE);
}

static slot to_c(lua_State *L, int index, char code) {
    switch (code) {
    case 'v': return (slot){};
    case '?': return (slot){.integer = lua_toboolean(L, index)};
    case 'f': return (slot){.single = (float)luaL_checknumber(L, index)};
    case 'd': return (slot){.real = luaL_checknumber(L, index)};
    case 'p':
    case 'z': return (slot){.pointer = to_pointer(L, index)};
    default: return (slot){.integer = luaL_checkinteger(L, index)};
    }
}

static void push_from_c(lua_State *L, const void *value, char code) {
    switch (code) {
    case 'v': lua_pushnil(L); break;
    case '?': lua_pushboolean(L, *(const uint8_t *)value); break;
    case 'b': lua_pushinteger(L, *(const int8_t *)value); break;
    case 'B': lua_pushinteger(L, *(const uint8_t *)value); break;
    case 'h': lua_pushinteger(L, *(const int16_t *)value); break;
    case 'H': lua_pushinteger(L, *(const uint16_t *)value); break;
    case 'i': lua_pushinteger(L, *(const int32_t *)value); break;
    case 'I': lua_pushinteger(L, *(const uint32_t *)value); break;
    case 'f': lua_pushnumber(L, *(const float *)value); break;
    case 'd': lua_pushnumber(L, *(const double *)value); break;
    case 'z': lua_pushstring(L, *(const char *const *)value); break;
    default:
        if (code == 'p' && !*(const int64_t *)value) {
            lua_pushnil(L);
        } else {
            lua_pushinteger(L, *(const int64_t *)value);
        }
    }
}

/* Arguments 1 and 2 are the codes and, for a variadic function, the number of fixed parameters. */
static bridge *new_bridge(lua_State *L, const char *type) {
    size_t count;
    const char *codes = luaL_checklstring(L, 1, &count);
    unsigned fixed = (unsigned)luaL_optinteger(L, 2, 0);
    if (count > MOST_ARGUMENTS + 1) luaL_error(L, "a C function can take %d arguments at most", MOST_ARGUMENTS);
    luaL_argcheck(L, count && strspn(codes, CODES) == count, 1, "unknown type code");
    bridge *b = host_new_object(L, type, sizeof *b, 0);
    memcpy(b->codes, codes, count);
    for (size_t i = 0; i < count; i++) b->types[i] = TYPES[strchr(CODES, codes[i]) - CODES];
    unsigned arguments = (unsigned)count - 1;
    ffi_status status = fixed ? ffi_prep_cif_var(&b->cif, FFI_DEFAULT_ABI, fixed, arguments, b->types[0], b->types + 1)
                              : ffi_prep_cif(&b->cif, FFI_DEFAULT_ABI, arguments, b->types[0], b->types + 1);
    if (status != FFI_OK) luaL_error(L, "C cannot pass these types: after '...', use int or double at least");
    return b;
}

static int call_c(lua_State *L) {
    bridge *b = lua_touserdata(L, lua_upvalueindex(1));
    int count = (int)b->cif.nargs;
    if (lua_gettop(L) != count) return luaL_error(L, "the C function takes %d arguments, not %d", count, lua_gettop(L));
    slot values[MOST_ARGUMENTS], result;
    void *pointers[MOST_ARGUMENTS];
    for (int i = 0; i < count; i++) {
        values[i] = to_c(L, i + 1, b->codes[i + 1]);
        pointers[i] = &values[i];
    }
    call here = {.L = L}, *outer = current;
    void (*function)();
    memcpy(&function, &b->address, sizeof function);
    current = &here;
    ffi_call(&b->cif, function, &result, pointers);
    current = outer;
    if (here.failed) return lua_error(L);
    push_from_c(L, &result, b->codes[0]);
    return 1;
}

static int bind_function(lua_State *L) {
    void *address = (void *)(intptr_t)luaL_checkinteger(L, 3);
    new_bridge(L, FUNCTION_TYPE)->address = address;
    lua_pushcclosure(L, call_c, 1);
    return 1;
}

static int call_lua(lua_State *L) {
    const bridge *b = lua_touserdata(L, 1);
    void **arguments = lua_touserdata(L, 2);
    slot *result = lua_touserdata(L, 3);
    luaL_checkstack(L, MOST_ARGUMENTS + 1, nullptr);
    lua_rawgeti(L, LUA_REGISTRYINDEX, b->function);
    for (unsigned i = 0; i < b->cif.nargs; i++) push_from_c(L, arguments[i], b->codes[i + 1]);
    lua_call(L, (int)b->cif.nargs, 1);
    *result = to_c(L, lua_gettop(L), b->codes[0]);
    return 0;
}

/* An error must not unwind through C frames, so it waits, and C sees zeros from then on. */
static void enter_callback(ffi_cif *cif, void *result, void **arguments, void *data) {
    slot value = {};
    if (current && !current->failed) {
        lua_State *L = current->L;
        lua_pushcfunction(L, call_lua);
        lua_pushlightuserdata(L, data);
        lua_pushlightuserdata(L, arguments);
        lua_pushlightuserdata(L, &value);
        if (lua_pcall(L, 3, 0, 0) != LUA_OK) current->failed = true;
    }
    if (cif->rtype != &ffi_type_void) memcpy(result, &value, sizeof value);
}

static int free_callback(lua_State *L) {
    bridge *b = luaL_checkudata(L, 1, CALLBACK_TYPE);
    if (!b->closure) return 0;
    ffi_closure_free(b->closure);
    luaL_unref(L, LUA_REGISTRYINDEX, b->function);
    b->closure = nullptr;
    return 0;
}

static int new_callback(lua_State *L) {
    luaL_checktype(L, 3, LUA_TFUNCTION);
    bridge *b = new_bridge(L, CALLBACK_TYPE);
    lua_pushvalue(L, 3);
    b->function = luaL_ref(L, LUA_REGISTRYINDEX);
    b->closure = ffi_closure_alloc(sizeof *b->closure, &b->address);
    if (!b->closure || ffi_prep_closure_loc(b->closure, &b->cif, enter_callback, b, b->address) != FFI_OK)
        return luaL_error(L, "cannot make a callback: the system refuses executable memory");
    return 1;
}

/* A library stays loaded, since functions and callbacks into it may outlive any handle. */
static int find_symbol(lua_State *L) {
    void *library = dlopen(luaL_optstring(L, 1, nullptr), RTLD_NOW);
    const char *name = luaL_optstring(L, 2, nullptr);
    void *address = library && name ? dlsym(library, name) : library;
    if (!address) return host_fail(L, dlerror());
    lua_pushinteger(L, (intptr_t)address);
    return 1;
}

static int new_memory(lua_State *L) {
    size_t size = 0;
    const char *bytes = lua_type(L, 1) == LUA_TSTRING ? lua_tolstring(L, 1, &size) : nullptr;
    if (!bytes) size = (size_t)luaL_checkinteger(L, 1);
    void *memory = host_new_object(L, MEMORY_TYPE, size, 0);
    if (bytes) memcpy(memory, bytes, size);
    return 1;
}

static int read_memory(lua_State *L) {
    const char *bytes = to_pointer(L, 1);
    luaL_argcheck(L, bytes, 1, "null pointer");
    bool own = luaL_testudata(L, 1, MEMORY_TYPE);
    size_t size = !lua_isnoneornil(L, 2) ? (size_t)luaL_checkinteger(L, 2) : own ? lua_rawlen(L, 1) : strlen(bytes);
    luaL_argcheck(L, !own || size <= lua_rawlen(L, 1), 2, "past the end of the buffer");
    lua_pushlstring(L, bytes, size);
    return 1;
}

void bind_ffi(lua_State *L) {
    static const luaL_Reg inner[] = {
        {"find_symbol", find_symbol}, {"bind_function", bind_function}, {"new_callback", new_callback}, {}};
    host_new_type(L, FUNCTION_TYPE, nullptr, nullptr);
    host_new_type(L, MEMORY_TYPE, nullptr, nullptr);
    host_new_type(L, CALLBACK_TYPE, nullptr, free_callback);
    host_add_library(L, "_host", inner);
    host_add_library(L, "ffi", (luaL_Reg[]){{"buffer", new_memory}, {"read", read_memory}, {}});
}
