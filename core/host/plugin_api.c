/* bina/plugin.h. What needs policy goes to the Lua half of the context, and no Lua error unwinds through a plugin. */
#include "context.h"

#include <stdarg.h>

/* Calls ctx:METHOD with the arguments on the stack, and leaves one result there: nil after an error. */
static void call_method(bina_ctx *ctx, const char *method, int argument_count) {
    lua_State *L = ctx->L;
    lua_rawgeti(L, LUA_REGISTRYINDEX, ctx->lua_half);
    lua_getfield(L, -1, method);
    lua_insert(L, -2);
    lua_rotate(L, -2 - argument_count, 2);
    if (lua_pcall(L, argument_count + 1, 1, 0) == LUA_OK) return;
    if (ctx->first_error) {
        lua_pop(L, 1);
    } else {
        ctx->first_error = luaL_ref(L, LUA_REGISTRYINDEX);
    }
    lua_pushnil(L);
}

/* Pops a value, and keeps it alive for the rest of the run. */
static void pin(bina_ctx *ctx) {
    lua_rawgeti(ctx->L, LUA_REGISTRYINDEX, ctx->pinned);
    lua_insert(ctx->L, -2);
    host_append(ctx->L);
    lua_pop(ctx->L, 1);
}

int bina_fail(bina_ctx *ctx, const char *format, ...) {
    bina_error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.text, sizeof error.text, format, arguments);
    va_end(arguments);
    lua_pushstring(ctx->L, error.text);
    call_method(ctx, "c_fail", 1);
    lua_pop(ctx->L, 1);
    return 1;
}

const char *bina_option_value(bina_ctx *ctx, const char *name) {
    lua_pushstring(ctx->L, name);
    call_method(ctx, "c_option", 1);
    const char *value = lua_tostring(ctx->L, -1);
    pin(ctx);
    return value;
}

bina_binary *bina_ctx_binary(bina_ctx *ctx) {
    call_method(ctx, "c_binary", 0);
    bina_binary *binary = lua_isnil(ctx->L, -1) ? nullptr : bina_check_binary(ctx->L, -1);
    lua_pop(ctx->L, 1);
    return binary;
}

static const void *selection(bina_ctx *ctx, const char *what, size_t *count) {
    lua_State *L = ctx->L;
    lua_pushstring(L, what);
    call_method(ctx, "c_selection", 1);
    *count = lua_istable(L, -1) ? lua_rawlen(L, -1) : 0;
    const void **items = lua_newuserdatauv(L, *count * sizeof *items, 0);
    pin(ctx);
    for (size_t i = 0; i < *count; i++) {
        lua_rawgeti(L, -1, (lua_Integer)i + 1);
        items[i] = host_check_handle(L, -1).item;
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
    return items;
}

const bina_function *const *bina_selected_functions(bina_ctx *ctx, size_t *count) {
    return selection(ctx, "functions", count);
}

const bina_loop *const *bina_selected_loops(bina_ctx *ctx, size_t *count) { return selection(ctx, "loops", count); }

void bina_begin(bina_ctx *ctx, const char *table) {
    output_begin(&ctx->output, table);
    record_open(&ctx->output.record, nullptr, false);
}

void bina_end(bina_ctx *ctx) {
    record_close(&ctx->output.record);
    if (!output_end(&ctx->output))
        bina_fail(ctx, "a record has a field without a key, or is not closed as it was opened");
}

void bina_put_text(bina_ctx *ctx, const char *key, const char *value) {
    if (value) {
        record_text(&ctx->output.record, key, value, strlen(value));
    } else {
        record_null(&ctx->output.record, key);
    }
}

void bina_put_integer(bina_ctx *ctx, const char *key, int64_t value) {
    record_integer(&ctx->output.record, key, value);
}
void bina_put_number(bina_ctx *ctx, const char *key, double value) { record_number(&ctx->output.record, key, value); }
void bina_put_boolean(bina_ctx *ctx, const char *key, bool value) { record_boolean(&ctx->output.record, key, value); }
void bina_put_address(bina_ctx *ctx, const char *key, uint64_t value) {
    record_address(&ctx->output.record, key, value);
}
void bina_put_list(bina_ctx *ctx, const char *key) { record_open(&ctx->output.record, key, true); }
void bina_put_object(bina_ctx *ctx, const char *key) { record_open(&ctx->output.record, key, false); }
void bina_put_close(bina_ctx *ctx) { record_close(&ctx->output.record); }

void bina_finding(bina_ctx *ctx, const char *id, const bina_function *function, uint64_t address, const char *why,
                  const char *fix) {
    lua_State *L = ctx->L;
    lua_createtable(L, 0, 4);
    host_set_string(L, "id", id);
    host_set_string(L, "why", why);
    host_set_string(L, "fix", fix);
    lua_pushinteger(L, (lua_Integer)function->address);
    lua_pushinteger(L, (lua_Integer)address);
    call_method(ctx, "c_finding", 3);
    lua_pop(L, 1);
}

void bina_write(bina_ctx *ctx, const char *bytes, size_t size) {
    lua_pushlstring(ctx->L, bytes, size);
    call_method(ctx, "write", 1);
    lua_pop(ctx->L, 1);
}

bina_ctx *bina_check_ctx(lua_State *L, int index) {
    luaL_checktype(L, index, LUA_TTABLE);
    lua_getfield(L, index, "output");
    bina_ctx *ctx = luaL_testudata(L, -1, CONTEXT_TYPE);
    lua_pop(L, 1);
    if (ctx && ctx->lua_half) {
        ctx->L = L;
    } else {
        luaL_typeerror(L, index, "context of a running module");
    }
    return ctx;
}

bina_binary *bina_check_binary(lua_State *L, int index) { return host_check_handle(L, index).binary; }
const bina_function *bina_check_function(lua_State *L, int index) { return host_check(L, index, HANDLE_FUNCTION).item; }
const bina_loop *bina_check_loop(lua_State *L, int index) { return host_check(L, index, HANDLE_LOOP).item; }
const bina_block *bina_check_block(lua_State *L, int index) { return host_check(L, index, HANDLE_BLOCK).item; }
const bina_insn *bina_check_insn(lua_State *L, int index) { return host_check(L, index, HANDLE_INSN).item; }

const bina_function *bina_check_function_of(lua_State *L, int index) {
    handle h = host_check_handle(L, index);
    luaL_argexpected(L, h.function, index, "function, loop, block or instruction");
    return h.function;
}

void bina_push_function(lua_State *L, int owner, const bina_function *function) {
    handle h = host_check_handle(L, owner);
    host_push_function(L, &h, function);
}

/* Unpacks a function's handle, with its graph. */
static handle graph_of(lua_State *L, int owner, const bina_function *function) {
    bina_push_function(L, owner, function);
    handle h = host_check(L, -1, HANDLE_FUNCTION);
    lua_pop(L, 1);
    host_require(L, h.cfg = bina_cfg_of(function));
    return h;
}

void bina_push_loop(lua_State *L, int owner, const bina_function *function, const bina_loop *loop) {
    handle h = graph_of(L, owner, function);
    host_push(L, &h, HANDLE_LOOP, loop ? loop->index : BINA_NONE);
}

void bina_push_block(lua_State *L, int owner, const bina_function *function, const bina_block *block) {
    handle h = graph_of(L, owner, function);
    host_push(L, &h, HANDLE_BLOCK, block ? (uint32_t)(block - h.cfg->blocks) : BINA_NONE);
}

void bina_push_insn(lua_State *L, int owner, const bina_function *function, const bina_insn *insn) {
    handle h = graph_of(L, owner, function);
    host_push(L, &h, HANDLE_INSN, insn ? (uint32_t)(insn - h.cfg->insns) : BINA_NONE);
}
