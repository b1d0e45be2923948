/* Runs a program, or replays a stored trace, through analyses (streams/analysis.h). */
#include "streams/analysis.h"
#include "streams/calls.h"
#include "topology.h"

enum { MAX_ANALYSES = 8, MAX_SAMPLERS = 2 };

typedef struct session {
    analysis *analyses[MAX_ANALYSES];
    bina_consumer consumers[MAX_ANALYSES];
    unsigned count;
    bool watches;
    bina_sampler *samplers[MAX_SAMPLERS + 1];
} session;

static void plan_all(bina_plan *plan, void *data) {
    const session *self = data;
    if (self->watches) plan_pointers(plan);
    for (unsigned i = 0; i < self->count; i++)
        if (self->analyses[i]->plan) self->analyses[i]->plan(self->consumers[i].self, plan);
}

static void start_sampling(int pid, void *data) {
    for (bina_sampler **each = ((session *)data)->samplers; *each; each++) bina_sampler_attach(pid, *each);
}

/* A list of strings that ends with nullptr, or nullptr without one. It stays on the stack. */
static const char **get_words(lua_State *L, const char *key) {
    if (lua_getfield(L, 1, key) != LUA_TTABLE) return nullptr;
    lua_Integer count = luaL_len(L, -1);
    const char **words = lua_newuserdatauv(L, (size_t)(count + 1) * sizeof *words, 0);
    for (lua_Integer i = 0; i <= count; i++, lua_pop(L, 1))
        words[i] = lua_geti(L, -2, i + 1) == LUA_TSTRING ? lua_tostring(L, -1) : nullptr;
    return words;
}

static void get_analyses(lua_State *L, session *self) {
    lua_getfield(L, 1, "analyses");
    for (; lua_geti(L, -1, self->count + 1) != LUA_TNIL; lua_pop(L, 1), self->count++) {
        luaL_argcheck(L, self->count < MAX_ANALYSES, 1, "too many analyses");
        self->analyses[self->count] = luaL_checkudata(L, -1, ANALYSIS_TYPE);
        self->consumers[self->count] = self->analyses[self->count]->consumer;
    }
}

static int close_run(lua_State *L) {
    bina_run **kept = luaL_checkudata(L, 1, RUN_TYPE);
    bina_run_free(*kept);
    *kept = nullptr;
    return 0;
}

/* run(options) gives the outcome and each analysis's results, or nil and the cause. common/streams.lua has the options.
 */
static int run(lua_State *L) {
    session self = {};
    get_analyses(L, &self);
    bina_trace trace = {get_boolean(L, 1, "addresses"), get_boolean(L, 1, "times"), .watched = get_words(L, "watched")};
    trace.skips_stack = get_boolean(L, 1, "skips_stack");
    trace.skips_empty = get_boolean(L, 1, "skips_empty");
    self.watches = trace.watched;
    bina_run_options options = {.command = get_words(L, "command"),
                                .program = get_text(L, 1, "program"),
                                .only = get_text(L, 1, "only"),
                                .open_flags = get_boolean(L, 1, "no_debug") ? BINA_NO_DEBUG : 0,
                                .trace = get_boolean(L, 1, "untraced") ? nullptr : &trace,
                                .plan = plan_all,
                                .key = get_text(L, 1, "key"),
                                .data = &self,
                                .consumers = self.consumers,
                                .consumer_count = self.count,
                                .ordered = trace.times};
    if (lua_getfield(L, 1, "samplers") == LUA_TTABLE) {
        for (int i = 0; i < MAX_SAMPLERS && lua_geti(L, -1, i + 1) != LUA_TNIL; i++, lua_pop(L, 1))
            self.samplers[i] = *(bina_sampler **)luaL_checkudata(L, -1, "bina.sampler");
        options.started = start_sampling;
    }
    lua_getfield(L, 1, "burst_period");
    lua_getfield(L, 1, "burst_bytes");
    options.burst_period = lua_tonumber(L, -2);
    options.burst_bytes = (size_t)lua_tointeger(L, -1);
    trace.bursts = options.burst_period > 0;
    const char *stored = get_text(L, 1, "stored");
    bina_run **kept = lua_newuserdatauv(L, sizeof(bina_run *), 0);
    bina_error error;
    *kept = stored ? bina_run_open(stored, &options, &error) : bina_run_program(&options, &error);
    luaL_setmetatable(L, RUN_TYPE);
    lua_toclose(L, -1);
    if (!*kept) {
        lua_pushnil(L);
        lua_pushstring(L, error.text);
        return 2;
    }
    int run_index = lua_gettop(L);
    bina_push_outcome(L, *kept);
    if (lua_getfield(L, 1, "inspect") == LUA_TFUNCTION) {
        lua_pushvalue(L, run_index);
        lua_pushvalue(L, run_index + 1);
        lua_call(L, 2, 1);
    }
    lua_pop(L, 1);
    for (unsigned i = 0; i < self.count; i++) self.analyses[i]->push_results(self.consumers[i].self, L, *kept);
    return 1 + (int)self.count;
}

static int free_analysis(lua_State *L) {
    analysis *self = luaL_checkudata(L, 1, ANALYSIS_TYPE);
    if (self->consumer.self) self->free(self->consumer.self);
    self->consumer.self = nullptr;
    return 0;
}

static int names_runtime(lua_State *L) {
    lua_pushboolean(L, is_runtime(luaL_checkstring(L, 1)));
    return 1;
}

BINA_EXPORT int luaopen_common_native(lua_State *L) {
    luaL_newmetatable(L, RUN_TYPE);
    luaL_setfuncs(L, (luaL_Reg[]){{"__close", close_run}, {}}, 0);
    luaL_newmetatable(L, ANALYSIS_TYPE);
    luaL_setfuncs(L, (luaL_Reg[]){{"__gc", free_analysis}, {"__close", free_analysis}, {}}, 0);
    static const luaL_Reg functions[] = {{"run", run}, {"is_runtime", names_runtime}, {"topology", read_topology}, {}};
    luaL_newlib(L, functions);
    return 1;
}
