/* The sampler, for Lua. */
#include <bina.h>
#include <lauxlib.h>

#define SAMPLER_TYPE "bina.sampler"

static bina_sampler **check(lua_State *L) { return luaL_checkudata(L, 1, SAMPLER_TYPE); }

static bina_sampler *check_open(lua_State *L) {
    luaL_argcheck(L, *check(L), 1, "the sampler is closed");
    return *check(L);
}

static int release(lua_State *L) {
    bina_sampler_free(*check(L));
    *check(L) = nullptr;
    return 0;
}

static int new_sampler(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_getfield(L, 1, "frequency");
    lua_getfield(L, 1, "stack_size");
    lua_getfield(L, 1, "timer");
    lua_getfield(L, 1, "faults");
    bina_sample_options options = {(unsigned)lua_tointeger(L, -4), (unsigned)lua_tointeger(L, -3), lua_toboolean(L, -2),
                                   (unsigned)lua_tointeger(L, -1)};
    bina_sampler **sampler = lua_newuserdatauv(L, sizeof *sampler, 0);
    if (!(*sampler = bina_sampler_new(&options))) return luaL_error(L, "out of memory");
    luaL_setmetatable(L, SAMPLER_TYPE);
    return 1;
}

static int failure(lua_State *L, const bina_error *error) {
    luaL_pushfail(L);
    lua_pushstring(L, error->text);
    return 2;
}

/* sampler:run(program, command) gives the status and the seconds. */
static int run(lua_State *L) {
    bina_run_options options = {
        .data = check_open(L), .program = luaL_checkstring(L, 2), .unchanged = true, .started = bina_sampler_attach};
    int count = (int)luaL_len(L, 3);
    const char **words = lua_newuserdatauv(L, ((size_t)count + 1) * sizeof *words, 0);
    luaL_checkstack(L, count + 2, "too many arguments");
    for (int i = 0; i <= count; i++) words[i] = lua_geti(L, 3, i + 1) == LUA_TNIL ? nullptr : luaL_checkstring(L, -1);
    options.command = words;
    bina_error error;
    bina_run *done = bina_run_program(&options, &error);
    if (!done) return failure(L, &error);
    lua_pushinteger(L, bina_run_outcome(done)->status);
    lua_pushnumber(L, bina_run_outcome(done)->seconds);
    bina_run_free(done);
    return 2;
}

static void append_integer(lua_State *L, uint64_t value) {
    lua_pushinteger(L, (lua_Integer)value);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

static void push_stack(lua_State *L, const bina_sample_stack *stack) {
    lua_createtable(L, 3 + 2 * (int)stack->depth, 0);
    append_integer(L, stack->thread + 1);
    append_integer(L, stack->count);
    append_integer(L, stack->nanoseconds);
    for (const bina_sample_frame *frame = stack->frames; frame < stack->frames + stack->depth; frame++) {
        append_integer(L, frame->object == BINA_NONE ? 0 : frame->object + 1);
        append_integer(L, frame->address);
    }
}

static void set_lists(lua_State *L, const bina_samples *samples) {
    lua_newtable(L);
    for (uint32_t i = 0; i < samples->object_count; i++) {
        lua_pushstring(L, samples->objects[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "objects");
    lua_newtable(L);
    for (uint32_t i = 0; i < samples->thread_count; i++) {
        lua_createtable(L, 2, 0);
        append_integer(L, (uint64_t)samples->threads[i].pid);
        append_integer(L, (uint64_t)samples->threads[i].tid);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "threads");
    lua_newtable(L);
    for (uint32_t i = 0; i < samples->stack_count; i++) {
        push_stack(L, &samples->stacks[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "stacks");
}

/* Gives what stored.lua calls a recording. */
static int finish(lua_State *L) {
    bina_error error;
    const bina_samples *samples = bina_sampler_finish(check_open(L), &error);
    if (!samples) return failure(L, &error);
    lua_newtable(L);
    lua_pushstring(L, samples->timer ? "timer" : "perf_event_open");
    lua_setfield(L, -2, "method");
    lua_pushboolean(L, samples->kernel);
    lua_setfield(L, -2, "kernel");
    lua_pushinteger(L, (lua_Integer)samples->lost);
    lua_setfield(L, -2, "lost");
    lua_pushinteger(L, (lua_Integer)samples->in_probes);
    lua_setfield(L, -2, "in_probes");
    set_lists(L, samples);
    return 1;
}

static int address_of_offset(lua_State *L) {
    uint64_t address;
    if (!bina_address_of_offset(bina_check_binary(L, 1), (uint64_t)luaL_checkinteger(L, 2), &address)) return 0;
    lua_pushinteger(L, (lua_Integer)address);
    return 1;
}

BINA_EXPORT int luaopen_sample_native(lua_State *L) {
    static const luaL_Reg methods[] = {{"run", run}, {"finish", finish}, {"__gc", release}, {"__close", release}, {}};
    static const luaL_Reg functions[] = {{"new", new_sampler}, {"address_of_offset", address_of_offset}, {}};
    luaL_newmetatable(L, SAMPLER_TYPE);
    luaL_setfuncs(L, methods, 0);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
    luaL_newlib(L, functions);
    return 1;
}
