/* Makes the analysis from mica/store.lua's options, and gives its rows to Lua. */
#include "mica.h"

#include <stdio.h>
#include <stdlib.h>

static void plan_counters(void *self, bina_plan *plan) { bina_count_flow(plan, nullptr, 0); }

static void count_function(mica *self, const bina_object *object, const bina_function *function, row *into) {
    bina_profile *profile = bina_run_profile(object, nullptr, function);
    const bina_cfg *cfg = profile ? bina_cfg_of(function) : nullptr;
    for (uint32_t i = 0; cfg && i < cfg->insn_count; i++) {
        bina_op op;
        if (!profile->insns[i] || !bina_decode_at(function->binary, cfg->insns[i].address, &op)) continue;
        instruction insn = describe(&self->classifier, &self->settings, function->binary->isa, &op);
        count_mix(self, &insn, profile->insns[i], into);
    }
    free(profile);
}

/* The mix alone needs no trace: it follows from each instruction's count. */
static void count_from_counters(mica *self, const bina_outcome *outcome) {
    interval whole = {0, outcome->thread_count ? outcome->threads[0]->process->pid : 0};
    for (uint32_t i = 0; i < outcome->object_count; i++) {
        size_t count = 0;
        uint64_t *addresses = bina_run_functions(outcome->objects[i], nullptr, &count);
        const bina_binary *binary = count ? bina_object_binary(outcome->objects[i]) : nullptr;
        for (size_t k = 0; binary && k < count; k++) {
            const bina_function *function = bina_function_at(binary, addresses[k]);
            if (function) count_function(self, outcome->objects[i], function, &whole.row);
        }
        free(addresses);
    }
    whole.row.once = whole.row.instructions;
    APPEND(self->intervals, whole);
}

static void push_row(lua_State *L, const interval *from, size_t groups) {
    const row *counts = &from->row;
    lua_createtable(L, 0, 12);
    set_integer(L, "thread", from->thread);
    set_integer(L, "pid", (uint64_t)from->pid);
    set_integer(L, "instructions", counts->instructions);
    set_integer(L, "once", counts->once);
    set_integer(L, "unmatched", counts->groups[UNMATCHED]);
    set_integers(L, "ilp", counts->cycles, WINDOWS);
    set_integers(L, "itypes", counts->groups, groups);
    set_integers(L, "ppm", (const uint64_t *)&counts->ppm, sizeof counts->ppm / sizeof(uint64_t));
    set_integers(L, "reg", (const uint64_t *)&counts->reg, sizeof counts->reg / sizeof(uint64_t));
    set_integers(L, "stride", (const uint64_t *)&counts->strides, sizeof counts->strides / sizeof(uint64_t));
    set_integers(L, "memfootprint", counts->footprint, 4);
    set_integers(L, "memstackdist", (const uint64_t *)&counts->stack, sizeof counts->stack / sizeof(uint64_t));
}

static void push_results(void *owner, lua_State *L, const bina_run *run) {
    mica *self = owner;
    uint64_t footprint[4] = {};
    size_t groups =
        self->classifier.members.count ? self->classifier.members.at[self->classifier.members.count - 1].group + 1 : 0;
    if (self->from_counters) count_from_counters(self, bina_run_outcome(run));
    for (int i = 0; i < 4; i++)
        EACH_ENTRY(each, self->ever[i]) footprint[i] += (uint64_t)__builtin_popcountll(each->number);
    lua_newtable(L);
    set_integers(L, "memfootprint", footprint, 4);
    lua_newtable(L);
    EACH(each, self->intervals) {
        push_row(L, each, groups);
        append(L);
    }
    lua_setfield(L, -2, "rows");
    lua_newtable(L);
    EACH_ENTRY(each, self->unmatched) {
        lua_pushstring(L, each->pointer);
        append(L);
    }
    lua_setfield(L, -2, "unmatched");
}

static void free_mica(void *owner) {
    mica *self = owner;
    for (int i = 0; i < 4; i++) map_free(&self->ever[i]);
    map_free(&self->unmatched);
    map_free(&self->classifier.known);
    free(self->classifier.members.at);
    free(self->intervals.at);
    free(self);
}

static void read_members(mica *self, lua_State *L) {
    static const char *const kinds[] = {"CATEGORY", "OPCODE", "SPECIAL", "EXTENSION", "CLASS", nullptr};
    lua_getfield(L, 1, "members");
    for (lua_Integer i = 1; lua_geti(L, -1, i) != LUA_TNIL; i++, lua_pop(L, 2)) {
        member made = {(unsigned)get_integer(L, -1, "group", 0)};
        luaL_argcheck(L, made.group < MAX_GROUPS && get_text(L, -1, "name"), 1, "a member needs a group and a name");
        snprintf(made.name, sizeof made.name, "%s", get_text(L, -1, "name"));
        lua_getfield(L, -1, "kind");
        made.kind = (member_kind)luaL_checkoption(L, -1, nullptr, kinds);
        APPEND(self->classifier.members, made);
    }
}

static settings read_settings(lua_State *L) {
    static const char *const names[] = {"ilp", "itypes", "ppm", "reg", "stride", "memfootprint", "memstackdist"};
    settings made = {0, (unsigned)get_integer(L, 1, "block_bits", 6), (unsigned)get_integer(L, 1, "page_bits", 12),
                     .interval = (uint64_t)get_integer(L, 1, "interval", -1),
                     .aliases_apart = get_boolean(L, 1, "aliases_apart")};
    lua_getfield(L, 1, "analyses");
    for (unsigned i = 0; i < sizeof names / sizeof *names; i++)
        made.analyses |= (unsigned)get_boolean(L, -1, names[i]) << i;
    lua_getfield(L, 1, "windows");
    for (int i = 0; i < WINDOWS; i++, lua_pop(L, 1)) {
        lua_geti(L, -1, i + 1);
        made.windows[i] = (uint32_t)luaL_optinteger(L, -1, made.windows[0]);
    }
    return made;
}

static int new_analysis(lua_State *L) {
    mica *self = zeroed(1, sizeof *self);
    self->from_counters = get_boolean(L, 1, "from_counters");
    bina_consumer consumer =
        self->from_counters ? (bina_consumer){self} : (bina_consumer){self, start_thread, unpack_batch, end_thread};
    push_analysis(L, (analysis){consumer, self->from_counters ? plan_counters : nullptr, push_results, free_mica});
    pthread_mutex_init(&self->lock, nullptr);
    self->settings = read_settings(L);
    read_members(self, L);
    lua_settop(L, 2);
    return 1;
}

BINA_EXPORT int luaopen_mica_native(lua_State *L) {
    static const luaL_Reg functions[] = {{"new", new_analysis}, {}};
    luaL_newlib(L, functions);
    return 1;
}
