/* Runs as Lua objects, and events as calls of Lua functions. */
#include "bind_patch.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#define RUN "bina.run"

/* Where `run` and `open_run` keep things on the stack. */
enum { SETTINGS = 1, ON_RECORD, ON_ACCESS, FAILURE };

static int deliver(lua_State *L) {
    const bina_batch *batch = lua_touserdata(L, 1);
    bina_span spans[BINA_MAX_SPANS];
    luaL_checkstack(L, BINA_MAX_VALUES + 8, nullptr);
    for (bina_event e = bina_events(batch); bina_next_event(batch, &e);) {
        if (e.site->kind == BINA_SITE_RECORD) {
            lua_pushvalue(L, ON_RECORD);
            lua_pushinteger(L, e.site->tag);
            for (unsigned i = 0; i < e.count; i++) lua_pushinteger(L, (lua_Integer)e.values[i]);
            lua_call(L, 1 + (int)e.count, 0);
        }
        for (unsigned i = 0, count = lua_isnil(L, ON_ACCESS) ? 0 : bina_spans(&e, spans); i < count; i++) {
            lua_pushvalue(L, ON_ACCESS);
            lua_pushinteger(L, (lua_Integer)spans[i].address);
            lua_pushinteger(L, (lua_Integer)spans[i].size);
            lua_pushboolean(L, spans[i].access->flags & BINA_ACCESS_STORE);
            lua_pushinteger(L, (lua_Integer)spans[i].access->insn);
            lua_pushinteger(L, batch->thread->number);
            lua_call(L, 5, 0);
        }
    }
    return 0;
}

/* After an error the program runs on unheard, and the error is raised when it has ended. */
static void on_batch(void *self, void *, const bina_batch *batch) {
    lua_State *L = self;
    if (!lua_isnil(L, FAILURE)) return;
    lua_pushcfunction(L, deliver);
    lua_pushlightuserdata(L, (void *)(uintptr_t)batch);
    lua_pushvalue(L, ON_RECORD);
    lua_pushvalue(L, ON_ACCESS);
    if (lua_pcall(L, 3, 0, 0) != LUA_OK) lua_replace(L, FAILURE);
}

void bina_show_rewriting(const char *path, size_t size) {
    enum { WORTH_TELLING = 4 << 20 };
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name, "%s", basename(path));
    bina_clean_text(name, strlen(name));
    if (size >= WORTH_TELLING && isatty(STDERR_FILENO))
        fprintf(stderr, "bina: rewriting %s (%zu MB); later runs take it from the cache\n", name, size >> 20);
}

void bina_push_outcome(lua_State *L, const bina_run *run) {
    const bina_outcome *outcome = bina_run_outcome(run);
    lua_newtable(L);
    host_set_integer(L, "status", outcome->status);
    host_set_string(L, "partial", outcome->partial);
    host_set_number(L, "seconds", outcome->seconds);
    host_set_number(L, "rewriting", outcome->rewriting);
    lua_newtable(L);
    for (uint32_t i = 0; i < outcome->object_count; i++) {
        host_push_coverage(L, &outcome->objects[i]->coverage);
        host_set_string(L, "path", outcome->objects[i]->path);
        host_set_string(L, "left", outcome->objects[i]->left);
        host_set_boolean(L, "main", outcome->objects[i]->main);
        host_append(L);
    }
    lua_setfield(L, -2, "objects");
    lua_newtable(L);
    for (uint32_t i = 0; i < outcome->thread_count; i++) {
        lua_newtable(L);
        host_set_integer(L, "number", outcome->threads[i]->number);
        host_set_integer(L, "tid", outcome->threads[i]->tid);
        host_set_integer(L, "pid", outcome->threads[i]->process->pid);
        host_append(L);
    }
    lua_setfield(L, -2, "threads");
}

static const char *text_setting(lua_State *L, const char *key) {
    lua_getfield(L, SETTINGS, key);
    return luaL_optstring(L, -1, nullptr);
}

static bina_plan **plans_setting(lua_State *L) {
    lua_getfield(L, SETTINGS, "plans");
    int list = lua_gettop(L);
    size_t count = lua_istable(L, list) ? lua_rawlen(L, list) : 0;
    bina_plan **plans = lua_newuserdatauv(L, (count + 1) * sizeof(bina_plan *), 0);
    for (size_t i = 0; i < count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, list, (lua_Integer)i + 1);
        plans[i] = host_check_plan(L, lua_gettop(L));
    }
    plans[count] = nullptr;
    return plans;
}

/* run(settings, on_record, on_access) gives the run and its outcome, or nil and a message. With `prefix` in the
 * settings it reads a stored run. */
static int start_run(lua_State *L) {
    luaL_checktype(L, SETTINGS, LUA_TTABLE);
    lua_settop(L, FAILURE);
    const bina_consumer consumer = {L, .batch = on_batch};
    bina_run_options options = {
        .consumers = &consumer, .consumer_count = 1, .serial = true, .rewriting = bina_show_rewriting};
    const char *prefix = text_setting(L, "prefix");
    options.program = text_setting(L, "program");
    options.plans = plans_setting(L);
    lua_getfield(L, SETTINGS, "command");
    options.command = host_check_words(L, -1);
    bina_run **run = host_new_object(L, RUN, sizeof *run, 0);
    bina_error error;
    *run = prefix ? bina_run_open(prefix, &options, &error) : bina_run_program(&options, &error);
    if (!lua_isnil(L, FAILURE)) {
        lua_pushvalue(L, FAILURE);
        return lua_error(L);
    }
    if (*run) {
        bina_push_outcome(L, *run);
    } else {
        lua_pushnil(L);
        lua_pushstring(L, error.text);
    }
    return 2;
}

static int free_run(lua_State *L) {
    bina_run **run = luaL_checkudata(L, 1, RUN);
    bina_run_free(*run);
    *run = nullptr;
    return 0;
}

static const bina_outcome *check_outcome(lua_State *L) {
    bina_run **run = luaL_checkudata(L, 1, RUN);
    luaL_argcheck(L, *run, 1, "the run is closed");
    return bina_run_outcome(*run);
}

/* Objects and threads go by their positions in the outcome. */
static uint32_t check_position(lua_State *L, int index, uint32_t count) {
    lua_Integer position = luaL_checkinteger(L, index);
    luaL_argcheck(L, position >= 1 && position <= count, index, "out of range");
    return (uint32_t)position - 1;
}

static int run_counter(lua_State *L) {
    const bina_outcome *outcome = check_outcome(L);
    const bina_object *object = outcome->objects[check_position(L, 2, outcome->object_count)];
    const bina_thread *thread =
        lua_isnoneornil(L, 4) ? nullptr : outcome->threads[check_position(L, 4, outcome->thread_count)];
    lua_pushinteger(L, (lua_Integer)bina_counter(object, thread, (uint32_t)luaL_checkinteger(L, 3)));
    return 1;
}

static int run_targets(lua_State *L) {
    const bina_outcome *outcome = check_outcome(L);
    size_t count;
    const bina_target *targets =
        bina_run_targets(outcome->objects[check_position(L, 2, outcome->object_count)], &count);
    lua_newtable(L);
    for (const bina_target *target = targets; count--; target++) {
        lua_newtable(L);
        host_set_integer(L, "insn", (lua_Integer)target->insn);
        host_set_string(L, "object", target->object ? target->object->path : nullptr);
        host_set_integer(L, "address", (lua_Integer)target->address);
        host_set_integer(L, "count", (lua_Integer)target->count);
        host_append(L);
    }
    return 1;
}

static int run_locate(lua_State *L) {
    const bina_outcome *outcome = check_outcome(L);
    uint64_t address = (uint64_t)luaL_checkinteger(L, 2);
    const bina_object *object =
        bina_locate(outcome->threads[check_position(L, 3, outcome->thread_count)]->process, &address);
    if (!object) return 0;
    lua_pushinteger(L, (lua_Integer)address);
    lua_pushstring(L, object->path);
    return 2;
}

void bind_run(lua_State *L) {
    host_new_type(L, RUN,
                  (const luaL_Reg[]){{"counter", run_counter}, {"targets", run_targets}, {"locate", run_locate}, {}},
                  free_run);
    host_add_library(L, "_host", (const luaL_Reg[]){{"run", start_run}, {}});
}
