/* Copies a processor model out of Lua, one instruction form at a time. */
#include "core.h"

#include <lauxlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const trait_names[] = {
    "eliminated", "zero-idiom",      "ones-idiom", "false-dependence", "fuses",       "fuses-arithmetic", "fuses-count",
    "folds",      "complex-decoder", "float-unit", "integer-unit",     "pairs-first", "pairs-second",     "chains"};

/* A field of the table on top of the stack. */
static double field(lua_State *L, const char *name, double otherwise) {
    double value = lua_getfield(L, -1, name) == LUA_TNUMBER ? lua_tonumber(L, -1) : otherwise;
    lua_pop(L, 1);
    return value;
}

static int setting(lua_State *L, const char *c_name) {
    char name[FORM_TEXT] = {};
    for (size_t i = 0; c_name[i]; i++) name[i] = (char)(c_name[i] == '_' ? '-' : c_name[i]);
    return (int)field(L, name, 0);
}

static void read_uops(const core *c, cost *to) {
    lua_State *L = c->lua;
    for (; lua_rawgeti(L, -1, to->kinds + 1) == LUA_TTABLE && to->kinds < MAX_UOP_KINDS; lua_pop(L, 1)) {
        uop *u = &to->uops[to->kinds++];
        *u = (uop){(uint32_t)field(L, "ports", 1), (int)field(L, "count", 1), (float)field(L, "hold", 1), -1};
        for (int i = 0; i < c->scheduler_count; i++)
            if (c->schedulers[i].ports & u->ports) u->scheduler = i;
        if (u->scheduler >= 0) to->issued += u->count;
        to->work =
            (to->work + u->ports + ((uint64_t)u->count << 32) + ((uint64_t)(u->hold * 64) << 44)) * 0x9e3779b97f4a7c15u;
    }
    lua_pop(L, 1);
}

static void read_cost(const core *c, const char *mnemonic, const char *operands, cost *to) {
    static const char *const from[] = {"from1", "from2", "from3"};
    lua_State *L = c->lua;
    lua_getfield(L, c->model, "cost");
    lua_pushvalue(L, c->model);
    lua_pushstring(L, mnemonic);
    lua_pushstring(L, operands);
    lua_call(L, 3, 1);
    snprintf(to->form, sizeof to->form, "%s %s", mnemonic, operands);
    to->latency = (float)field(L, "latency", 1);
    to->slots = (int)field(L, "slots", -1);
    for (int i = 0; i < 3; i++) to->from[i] = (float)field(L, from[i], to->latency);
    for (size_t i = 0; i < sizeof trait_names / sizeof *trait_names; i++) {
        lua_getfield(L, -1, trait_names[i]);
        to->traits |= (unsigned)lua_toboolean(L, -1) << i;
        lua_pop(L, 1);
    }
    to->known = lua_getfield(L, -1, "uops") == LUA_TTABLE;
    if (to->known) read_uops(c, to);
    lua_pop(L, 2);
}

static cost **slot_of(cost **costs, size_t capacity, uint64_t key) {
    size_t at = (key * 0x9e3779b97f4a7c15u) >> 40;
    while (costs[at & (capacity - 1)] && costs[at & (capacity - 1)]->key != key) at++;
    return &costs[at & (capacity - 1)];
}

static void grow(core *c) {
    size_t capacity = c->cost_capacity ? 2 * c->cost_capacity : 256;
    cost **costs = calloc(capacity, sizeof(cost *));
    if (!costs) {
        luaL_error(c->lua, "out of memory");
        return;
    }
    for (size_t i = 0; i < c->cost_capacity; i++)
        if (c->costs[i]) *slot_of(costs, capacity, c->costs[i]->key) = c->costs[i];
    free(c->costs);
    c->costs = costs;
    c->cost_capacity = capacity;
}

/* A form that the model lacks gets the price of `guess`, and stays marked as not known. */
static const cost *add_cost(core *c, uint64_t key, const char *mnemonic, const char *operands, const cost *guess) {
    cost read = {.key = key};
    read_cost(c, mnemonic, operands, &read);
    if (!read.known && guess) {
        cost guessed = *guess;
        memcpy(guessed.form, read.form, sizeof read.form);
        read = guessed;
        read.key = key;
        read.known = false;
    }
    if (2 * ++c->cost_count > c->cost_capacity) grow(c);
    cost *kept = malloc(sizeof *kept);
    if (!kept) {
        luaL_error(c->lua, "out of memory");
        return nullptr;
    }
    *kept = read;
    return *slot_of(c->costs, c->cost_capacity, key) = kept;
}

static uint64_t hash_text(uint64_t hash, const char *text) {
    for (; *text; text++) hash = (hash ^ (uint8_t)*text) * 0x100000001b3u;
    return hash * 0x100000001b3u;
}

const cost *cost_named(core *c, const char *mnemonic, const char *operands) {
    uint64_t key = hash_text(hash_text(0xcbf29ce484222325u, mnemonic), operands) | (uint64_t)1 << 63;
    const cost *found = *slot_of(c->costs, c->cost_capacity, key);
    return found ? found : add_cost(c, key, mnemonic, operands, c->unknown[1]);
}

const cost *cost_of(core *c, const bina_isa *isa, const bina_op *op) {
    uint64_t key = form_key(isa, op);
    const cost *found = *slot_of(c->costs, c->cost_capacity, key);
    if (found) return found;
    char mnemonic[FORM_TEXT], operands[FORM_TEXT];
    form_text(isa, op, mnemonic, operands);
    return add_cost(c, key, mnemonic, operands, c->unknown[!!(op->flags & (BINA_OP_SIMD | BINA_OP_X87))]);
}

static void read_structure(core *c) {
    lua_State *L = c->lua;
    lua_getfield(L, c->model, "schedulers");
    for (; lua_rawgeti(L, -1, c->scheduler_count + 1) == LUA_TTABLE && c->scheduler_count < MAX_SCHEDULERS;
         lua_pop(L, 1))
        c->schedulers[c->scheduler_count++] =
            (scheduler){(int)field(L, "size", 2), (int)field(L, "queue", 0), (uint32_t)field(L, "ports", 0)};
    lua_getfield(L, c->model, "ports");
    for (; lua_rawgeti(L, -1, c->port_count + 1) == LUA_TSTRING && c->port_count < MAX_PORTS; lua_pop(L, 1))
        c->dividers |= (uint32_t)(lua_tostring(L, -1)[0] == 'd') << c->port_count++;
    lua_getfield(L, c->model, "unroll");
    for (int size = 0; size <= MAX_UNROLLED; size++, lua_pop(L, 1))
        c->unroll[size] = lua_rawgeti(L, -1, size) == LUA_TNUMBER ? (int)lua_tonumber(L, -1) : 1;
    lua_pop(L, 5);
}

void core_load(core *c) {
    static const char *const widths[] = {"r8", "r", "x", "y", "z"};
    lua_State *L = c->lua;
    lua_getfield(L, c->model, "settings");
#define READ(name) c->name = setting(L, #name);
    CORE_SETTINGS(READ)
#undef READ
    c->taken_branches = field(L, "taken-branches", 1);
    c->closed_by_512 = (uint32_t)field(L, "closed-by-512", 0);
    lua_pop(L, 1);
    read_structure(c);
    grow(c);
    for (int i = 0; i < WIDTH_COUNT; i++) {
        c->load[i] = cost_named(c, "@load", widths[i]);
        c->store[i] = cost_named(c, "@store", widths[i]);
    }
    c->address[0] = cost_named(c, "@address", "simple");
    c->address[1] = cost_named(c, "@address", "indexed");
    c->branch[0] = cost_named(c, "@branch", "-");
    c->branch[1] = cost_named(c, "@taken-branch", "-");
    c->stack_sync = cost_named(c, "@stack-sync", "-");
    c->lock = cost_named(c, "@lock", "-");
    c->unknown[0] = cost_named(c, "@unknown", "r");
    c->unknown[1] = cost_named(c, "@unknown", "x");
}

void core_free(core *c) {
    for (size_t i = 0; i < c->cost_capacity; i++) free(c->costs[i]);
    free(c->costs);
    *c = (core){};
}
