/* The engine as a Lua module. lua/types/cqa.lua documents each call. */
#include "engine.h"
#include "fields.h"

#include <bina/plugin.h>
#include <cpuid.h>
#include <stdlib.h>
#include <string.h>

#define ENGINE "cqa.engine"
#define ZEROS "cqa.zeros"
enum { MAX_SIMULATED_PATHS = 4 };

static const char *const bound_names[BOUND_COUNT] = {
    "recurrence", "divider",     "ports",     "stores",  "forwarding", "transitions", "issue",
    "branches",   "loop-buffer", "uop-cache", "decoder", "predecoder", "rob",         "scheduler"};

static const bina_isa *check_isa(lua_State *L, int index) {
    const bina_isa *isa = bina_isa_named(luaL_checkstring(L, index));
    luaL_argcheck(L, isa, index, "no such instruction set");
    return isa;
}

/* Leaves the model on the stack, after `arguments` arguments. */
static engine *check_engine(lua_State *L, int arguments) {
    engine *e = luaL_checkudata(L, 1, ENGINE);
    lua_settop(L, arguments);
    lua_getiuservalue(L, 1, 1);
    e->core.lua = L;
    e->core.model = arguments + 1;
    e->unrolled = e->placed = e->detailed = false;
    e->loop = nullptr;
    e->entered = false;
    return e;
}

static int push_zero(lua_State *L) {
    lua_pushnumber(L, 0);
    return 1;
}

/* Most counts of most loops are zero, and are left to the table's metatable. */
static void push_counts(const engine *e, const counts *c, double weight) {
    lua_State *L = e->core.lua;
    lua_createtable(L, 0, 16);
    luaL_setmetatable(L, ZEROS);
#define SET(name)                                                                                                      \
    if (c->name > 0 || e->detailed) set_number(L, #name, c->name / weight);
    COUNTS(SET)
#undef SET
    set_integer(L, "width", c->width);
    set_integer(L, "element", c->element);
    lua_setfield(L, -2, "counts");
}

/* Adds the forms that the model lacks to the set on top of the stack. */
static void note_unknown(const engine *e) {
    for (const step *s = e->steps; s < e->steps + e->step_count; s++)
        if (!s->cost->known) {
            lua_pushboolean(e->core.lua, true);
            lua_setfield(e->core.lua, -2, s->cost->form);
        }
}

static void push_estimate(const engine *e, const estimate *result) {
    lua_State *L = e->core.lua;
    lua_createtable(L, 0, 12);
    set_number(L, "cycles", result->cycles);
    if (e->core.in_order) set_number(L, "groups", result->groups);
    set_text(L, "bound", bound_names[result->bound]);
    set_integer(L, "busiest", result->busiest);
    set_flag(L, "erratum", result->erratum);
    lua_createtable(L, 0, 8);
    for (bound b = 0; b < BOUND_COUNT; b++)
        if (result->bounds[b] > 0) set_number(L, bound_names[b], result->bounds[b]);
    lua_setfield(L, -2, "bounds");
    if (e->detailed || (result->bound == BOUND_RECURRENCE && result->cycles > 1)) push_chain(e, result);
    if (e->detailed) push_listing(e, result);
}

static void push_blocks(const engine *e, const bina_cfg *cfg, uint32_t count) {
    const uint32_t *blocks = e->buffers[PATH].data;
    lua_createtable(e->core.lua, (int)count, 0);
    for (uint32_t i = 0; i < count; i++) {
        lua_pushinteger(e->core.lua, (lua_Integer)cfg->blocks[blocks[i]].address);
        lua_rawseti(e->core.lua, -2, i + 1);
    }
    lua_setfield(e->core.lua, -2, "blocks");
}

static void push_traffic(lua_State *L, traffic moved, const counts *c, double weight) {
    lua_createtable(L, 0, 6);
    set_number(L, "read", moved.read / weight);
    set_number(L, "updated", moved.updated / weight);
    set_number(L, "written", moved.written / weight);
    set_number(L, "streamed", moved.streamed / weight);
    set_number(L, "far_lines", moved.far_lines / weight);
    set_number(L, "indirect", moved.indirect / weight);
    set_integer(L, "elements", moved.elements ? moved.elements : c->lane && c->width ? c->width / c->lane : 1);
    lua_setfield(L, -2, "traffic");
}

static const bina_loop *enter_loop(engine *e) {
    const bina_loop *loop = bina_check_loop(e->core.lua, 2);
    e->isa = loop->cfg->function->binary->isa;
    e->placed = true;
    e->odds = lua_istable(e->core.lua, 4) ? 4 : 0;
    return e->loop = loop;
}

/* engine:loop(loop, detailed, odds) */
static int estimate_loop(lua_State *L) {
    engine *e = check_engine(L, 4);
    const bina_loop *loop = enter_loop(e);
    int paths = path_count(loop);
    e->detailed = lua_toboolean(L, 3);
    double total = 0;
    counts sum = {};
    traffic moved = {};
    lua_createtable(L, 0, 16);
    lua_createtable(L, paths, 0);
    lua_newtable(L);
    for (int i = 0; i < paths; i++) {
        uint32_t blocks;
        estimate result;
        double weight = load_path(e, i, &blocks);
        estimate_body(e, paths <= MAX_SIMULATED_PATHS, &result);
        count_body(e, weight, &sum);
        measure_traffic(e, weight, sum.lane, &moved);
        note_unknown(e);
        push_estimate(e, &result);
        if (paths > 1) push_blocks(e, loop->cfg, blocks);
        set_number(L, "weight", weight);
        lua_rawseti(L, -3, i + 1);
        total += weight;
    }
    lua_setfield(L, -3, "unknown");
    lua_setfield(L, -2, "paths");
    set_number(L, "path_count", paths < MAX_PATHS ? paths : (double)bina_path_count(loop));
    push_counts(e, &sum, total);
    push_traffic(L, moved, &sum, total);
    return 1;
}

/* engine:what_if(loop, edits, odds) */
static int what_if(lua_State *L) {
    engine *e = check_engine(L, 4);
    luaL_checktype(L, 3, LUA_TTABLE);
    const bina_loop *loop = enter_loop(e);
    int paths = path_count(loop);
    double cycles = 0, total = 0;
    for (int i = 0; i < paths; i++) {
        uint32_t blocks;
        estimate result;
        double weight = load_path(e, i, &blocks), factor = edit_body(e, 3);
        estimate_body(e, paths <= MAX_SIMULATED_PATHS, &result);
        cycles += weight * result.cycles / factor;
        total += weight;
    }
    lua_pushnumber(L, cycles / total);
    return 1;
}

/* engine:shape(loop) */
static int shape(lua_State *L) {
    engine *e = check_engine(L, 2);
    push_shape(e, bina_check_loop(L, 2));
    return 1;
}

static int push_body(engine *e, bool detailed) {
    estimate result;
    counts sum = {};
    e->detailed = detailed;
    estimate_body(e, true, &result);
    count_body(e, 1, &sum);
    push_estimate(e, &result);
    push_counts(e, &sum, 1);
    lua_newtable(e->core.lua);
    note_unknown(e);
    lua_setfield(e->core.lua, -2, "unknown");
    return 1;
}

/* engine:code(isa, bytes, unrolled, detailed) */
static int estimate_code(lua_State *L) {
    engine *e = check_engine(L, 5);
    size_t size;
    const uint8_t *bytes = (const uint8_t *)luaL_checklstring(L, 3, &size);
    e->isa = check_isa(L, 2);
    e->unrolled = lua_toboolean(L, 4);
    clear_body(e);
    bina_op op;
    for (size_t at = 0; at < size; at += op.size) {
        if (!bina_decode(e->isa, bytes + at, size - at, at, &op)) return 0;
        add_step(e, &op, !e->unrolled && at + op.size == size);
    }
    return size ? push_body(e, lua_toboolean(L, 5)) : 0;
}

/* engine:body(function, detailed) */
static int estimate_function(lua_State *L) {
    engine *e = check_engine(L, 3);
    const bina_cfg *cfg = bina_cfg_of(bina_check_function(L, 2));
    if (!cfg) return luaL_error(L, "out of memory");
    e->isa = cfg->function->binary->isa;
    clear_body(e);
    e->independent = true;
    for (uint32_t i = 0; i < cfg->block_count; i++)
        if (cfg->blocks[i].loop == BINA_NONE && !(cfg->blocks[i].flags & BINA_BLOCK_UNREACHED))
            add_block(e, cfg, i, BINA_NONE);
    return push_body(e, lua_toboolean(L, 3));
}

static int close_engine(lua_State *L) {
    engine *e = luaL_checkudata(L, 1, ENGINE);
    for (int i = 0; i < BUFFER_COUNT; i++) free(e->buffers[i].data);
    core_free(&e->core);
    free(e->memo);
    *e = (engine){};
    return 0;
}

/* native.engine(model) */
static int new_engine(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    engine *e = lua_newuserdatauv(L, sizeof *e, 1);
    *e = (engine){.core = {.lua = L, .model = 1}};
    luaL_setmetatable(L, ENGINE);
    lua_pushvalue(L, 1);
    lua_setiuservalue(L, -2, 1);
    if (!(e->memo = calloc(MEMO_SIZE, sizeof *e->memo))) return luaL_error(L, "out of memory");
    core_load(&e->core);
    return 1;
}

/* native.form(isa, bytes) */
static int form(lua_State *L) {
    size_t size;
    const bina_isa *isa = check_isa(L, 1);
    const uint8_t *bytes = (const uint8_t *)luaL_checklstring(L, 2, &size);
    char mnemonic[FORM_TEXT], operands[FORM_TEXT];
    bina_op op;
    if (!bina_decode(isa, bytes, size, 0, &op)) return 0;
    form_text(isa, &op, mnemonic, operands);
    lua_pushstring(L, mnemonic);
    lua_pushstring(L, operands);
    lua_pushinteger(L, op.size);
    lua_pushstring(L, bina_class_name(op.class_));
    lua_pushstring(L, op.extension);
    return 5;
}

/* native.host() */
static int host(lua_State *L) {
    unsigned vendor[3], signature, unused;
    __cpuid(0, unused, vendor[0], vendor[2], vendor[1]);
    __cpuid(1, signature, unused, unused, unused);
    unsigned family = signature >> 8 & 15, model = signature >> 4 & 15;
    if (family == 6 || family == 15) model |= signature >> 12 & 0xf0;
    if (family == 15) family += signature >> 20 & 0xff;
    lua_pushlstring(L, (const char *)vendor, sizeof vendor);
    lua_pushinteger(L, family);
    lua_pushinteger(L, model);
    lua_pushinteger(L, __builtin_cpu_supports("avx512f") ? 512 : __builtin_cpu_supports("avx") ? 256 : 128);
    return 4;
}

BINA_EXPORT int luaopen_cqa_native(lua_State *L) {
    static const luaL_Reg methods[] = {{"loop", estimate_loop}, {"what_if", what_if},        {"shape", shape},
                                       {"code", estimate_code}, {"body", estimate_function}, {}};
    static const luaL_Reg functions[] = {{"engine", new_engine}, {"form", form}, {"host", host}, {}};
    luaL_newmetatable(L, ZEROS);
    lua_pushcfunction(L, push_zero);
    lua_setfield(L, -2, "__index");
    luaL_newmetatable(L, ENGINE);
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    lua_pushcfunction(L, close_engine);
    lua_setfield(L, -2, "__gc");
    luaL_newlib(L, functions);
    return 1;
}
