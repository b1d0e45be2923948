/* Plans as Lua objects. lua/bina/patch.lua builds the API that scripts use on them. */
#include "bind_patch.h"

#include <string.h>

#define PLAN "bina.plan"

bina_plan *host_check_plan(lua_State *L, int index) {
    bina_plan **plan = luaL_checkudata(L, index, PLAN);
    luaL_argcheck(L, *plan, index, "the patch is closed");
    lua_getiuservalue(L, index, 1);
    bina_check_binary(L, -1); /* it may have been closed */
    lua_pop(L, 1);
    return *plan;
}

static int new_plan(lua_State *L) {
    bina_binary *binary = bina_check_binary(L, 1);
    bina_plan **plan = host_new_object(L, PLAN, sizeof *plan, 1);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 1);
    host_require(L, *plan = bina_plan_new(binary));
    return 1;
}

static int free_plan(lua_State *L) {
    bina_plan **plan = luaL_checkudata(L, 1, PLAN);
    bina_plan_free(*plan);
    *plan = nullptr;
    return 0;
}

static int done(lua_State *L, const bina_plan *plan, int results) {
    return bina_plan_error(plan) ? host_fail(L, bina_plan_error(plan)) : results;
}

static int plan_counters(lua_State *L) {
    bina_plan *plan = host_check_plan(L, 1);
    lua_pushinteger(L, bina_counters(plan, 0, (uint32_t)luaL_checkinteger(L, 2)));
    return done(L, plan, 1);
}

static int plan_trips(lua_State *L) {
    bina_plan *plan = host_check_plan(L, 1);
    lua_pushinteger(L, bina_count_trips(plan, bina_check_loop(L, 2)));
    return done(L, plan, 1);
}

static int plan_targets(lua_State *L) {
    bina_plan *plan = host_check_plan(L, 1);
    handle insn = host_check(L, 2, HANDLE_INSN);
    bina_count_targets(plan, insn.function, insn.index);
    return done(L, plan, 0);
}

/* Of one function, or of all. */
static int plan_flow(lua_State *L) {
    bina_plan *plan = host_check_plan(L, 1);
    const unsigned flags = BINA_PROFILE_TRIPS | BINA_PROFILE_TARGETS;
    bina_count_flow(plan, lua_isnoneornil(L, 2) ? nullptr : bina_check_function(L, 2), flags);
    return done(L, plan, 0);
}

static int plan_move_all(lua_State *L) {
    bina_move_all(host_check_plan(L, 1));
    return 0;
}

static bool flag_in(lua_State *L, int table, const char *key) {
    lua_getfield(L, table, key);
    bool set = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return set;
}

const char **host_check_words(lua_State *L, int index) {
    index = lua_absindex(L, index);
    size_t count = lua_istable(L, index) ? lua_rawlen(L, index) : 0;
    const char **words = lua_newuserdatauv(L, (count + 1) * sizeof *words, 0);
    for (size_t i = 0; i < count; i++, lua_pop(L, 1)) {
        if (lua_rawgeti(L, index, (lua_Integer)i + 1) != LUA_TSTRING) luaL_error(L, "word %d is no string", (int)i + 1);
        words[i] = lua_tostring(L, -1);
    }
    words[count] = nullptr;
    return words;
}

static int plan_trace(lua_State *L) {
    bina_plan *plan = host_check_plan(L, 1);
    luaL_checktype(L, 2, LUA_TTABLE);
    lua_getfield(L, 2, "watched");
    const char **watched = host_check_words(L, -1);
    bina_plan_trace(
        plan, &(bina_trace){flag_in(L, 2, "addresses"), flag_in(L, 2, "times"), flag_in(L, 2, "bursts"), watched});
    return done(L, plan, 0);
}

/* A list of { kind, operand }; a register goes by its name. */
static unsigned read_values(lua_State *L, int list, const bina_isa *isa, bina_value *values) {
    static const char *const kinds[] = {"constant", "register", "flags",     "address", "size",   "taken",
                                        "target",   "caller",   "time",      "thread",  "static", "storage",
                                        "version",  "machine",  "countdown", nullptr};
    lua_Integer count = luaL_len(L, list);
    if (count > BINA_MAX_VALUES) luaL_error(L, "a probe takes at most %d values", BINA_MAX_VALUES);
    for (lua_Integer i = 0; i < count; i++, lua_pop(L, 3)) {
        lua_geti(L, list, i + 1);
        lua_geti(L, -1, 1);
        lua_geti(L, -2, 2);
        values[i] =
            (bina_value){(bina_value_kind)luaL_checkoption(L, -2, nullptr, kinds), (uint64_t)lua_tointeger(L, -1)};
        if (values[i].kind != BINA_VALUE_REGISTER) continue;
        values[i].operand = bina_reg_named(isa, luaL_checkstring(L, -1));
        if (values[i].operand == BINA_NO_REG) luaL_error(L, "there is no register %s", lua_tostring(L, -1));
    }
    return (unsigned)count;
}

/* The first, then their count. */
static bina_versions check_versions(lua_State *L, int index) {
    return (bina_versions){(uint16_t)luaL_optinteger(L, index, 0), (uint16_t)luaL_optinteger(L, index + 1, 0)};
}

enum { PROBE = 7 }; /* where the arguments of `add` that describe the probe begin */

static void add_probe(lua_State *L, bina_plan *plan, bina_point at) {
    static const char *const kinds[] = {"count", "record", "call", "insert", "replace", "switch", nullptr};
    const bina_isa *isa = bina_plan_binary(plan)->isa;
    bina_value values[BINA_MAX_VALUES];
    size_t size;
    int kind = luaL_checkoption(L, PROBE, nullptr, kinds);
    unsigned count = kind == 1 || kind == 2 ? read_values(L, PROBE + 1, isa, values) : 0;
    if (kind == 0) {
        bina_count(plan, at, (uint32_t)luaL_checkinteger(L, PROBE + 1));
    } else if (kind == 1) {
        bina_record(plan, at, (uint32_t)luaL_checkinteger(L, PROBE + 2), values, count);
    } else if (kind == 2) {
        bina_call_function(plan, at, luaL_checkstring(L, PROBE + 2), luaL_checkstring(L, PROBE + 3), values, count);
    } else if (kind == 5) {
        bina_switch(plan, at, check_versions(L, PROBE + 1));
    } else {
        const char *bytes = luaL_checklstring(L, PROBE + 1, &size);
        (kind == 3 ? bina_insert : bina_replace)(plan, at, (const uint8_t *)bytes, size);
    }
}

/* plan:add(point, handle, to, first version, versions, kind, ...): `to` is the block that an edge leads to. */
static int plan_add(lua_State *L) {
    static const char *const points[] = {"before",     "after",         "block",       "edge", "loop_entry",
                                         "iteration",  "loop_exit",     "entry",       "exit", "thread_start",
                                         "thread_end", "program_start", "program_end", nullptr};
    static const handle_kind handles[] = {HANDLE_INSN, HANDLE_INSN, HANDLE_BLOCK,    HANDLE_BLOCK,   HANDLE_LOOP,
                                          HANDLE_LOOP, HANDLE_LOOP, HANDLE_FUNCTION, HANDLE_FUNCTION};
    bina_plan *plan = host_check_plan(L, 1);
    bina_point at = {(bina_point_kind)luaL_checkoption(L, 2, nullptr, points), .versions = check_versions(L, 5)};
    handle h = at.kind <= BINA_AT_EXIT ? host_check(L, 3, handles[at.kind]) : (handle){HANDLE_FUNCTION};
    at.function = h.function;
    at.index = h.kind == HANDLE_FUNCTION ? 0 : h.index;
    if (at.kind != BINA_AT_EDGE) {
        add_probe(L, plan, at);
        return done(L, plan, 0);
    }
    const bina_block *from = h.item, *to = bina_check_block(L, 4);
    bool found = false;
    for (at.index = from->first_out; at.index < from->first_out + from->out_count; at.index++) {
        if (&h.cfg->blocks[h.cfg->edges[at.index].to] != to) continue;
        found = true;
        add_probe(L, plan, at);
    }
    return found ? done(L, plan, 0) : luaL_error(L, "no edge joins these blocks");
}

void host_push_coverage(lua_State *L, const bina_coverage *coverage) {
    lua_newtable(L);
    host_set_integer(L, "functions", coverage->functions);
    host_set_integer(L, "instrumented", coverage->moved);
    host_set_integer(L, "unredirected", coverage->unredirected);
    lua_newtable(L);
    for (const bina_skipped *s = coverage->skipped; s < coverage->skipped + coverage->skipped_count; s++) {
        lua_newtable(L);
        host_set_string(L, "name", s->name);
        host_set_string(L, "reason", s->reason);
        host_set_integer(L, "address", (lua_Integer)s->address);
        host_append(L);
    }
    lua_setfield(L, -2, "skipped");
}

static int plan_write(lua_State *L) {
    bina_coverage coverage;
    bina_error error;
    if (!bina_plan_write(host_check_plan(L, 1), luaL_checkstring(L, 2), luaL_checkstring(L, 3), &coverage, &error))
        return host_fail(L, error.text);
    host_push_coverage(L, &coverage);
    return 1;
}

void bind_patch(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"counters", plan_counters}, {"trips", plan_trips},       {"targets", plan_targets},
        {"flow", plan_flow},         {"move_all", plan_move_all}, {"trace", plan_trace},
        {"add", plan_add},           {"write", plan_write},       {}};
    host_new_type(L, PLAN, methods, free_plan);
    host_add_library(L, "_host", (const luaL_Reg[]){{"new_plan", new_plan}, {}});
    bind_run(L);
}
