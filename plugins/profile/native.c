/* The counts as Lua sees them. plugins/profile/counts.lua describes each method. */
#include "profile.h"

static counts *check_counts(lua_State *L) { return luaL_checkudata(L, 1, COUNTS_TYPE); }

static function_counts *check_owner(lua_State *L) {
    return counts_of(L, check_counts(L), bina_check_function_of(L, 2));
}

static void set_count(lua_State *L, const char *key, uint64_t count) {
    lua_pushinteger(L, (lua_Integer)count);
    lua_setfield(L, -2, key);
}

static void set_text(lua_State *L, const char *key, const char *text) {
    lua_pushstring(L, text);
    lua_setfield(L, -2, key);
}

static void append(lua_State *L) { lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1); }

static int push_count(lua_State *L, uint64_t count) {
    if (count != BINA_UNKNOWN_COUNT) lua_pushinteger(L, (lua_Integer)count);
    return count != BINA_UNKNOWN_COUNT;
}

static int total(lua_State *L) { return push_count(L, check_counts(L)->instructions); }

static int functions(lua_State *L) {
    const bina_binary *binary = bina_check_binary(L, 2);
    const object_counts *object = object_for(check_counts(L), binary);
    lua_newtable(L);
    for (uint32_t i = 0; object && i < object->function_count; i++) {
        if (!object->functions[i] || !object->functions[i]->instructions) continue;
        bina_push_function(L, 2, &binary->functions[i]);
        append(L);
    }
    return 1;
}

static int loops(lua_State *L) {
    const function_counts *f = check_owner(L);
    const bina_cfg *cfg = graph(L, f->function);
    lua_newtable(L);
    for (const bina_loop *loop = cfg->loops; loop < cfg->loops + cfg->loop_count; loop++) {
        if (!count_loop(f, loop).instructions) continue;
        bina_push_loop(L, 2, f->function, loop);
        append(L);
    }
    return 1;
}

static int of_function(lua_State *L) {
    const function_counts *f = check_owner(L);
    return push_count(L, f->instructions) + push_count(L, f->arrivals[0]);
}

static int of_insn(lua_State *L) {
    const function_counts *f = check_owner(L);
    return push_count(L, f->insns[bina_check_insn(L, 2) - graph(L, f->function)->insns]);
}

static int of_edge(lua_State *L) {
    const function_counts *f = check_owner(L);
    const bina_block *from = bina_check_block(L, 2), *to = bina_check_block(L, 3);
    const bina_cfg *cfg = graph(L, f->function);
    uint64_t sum = 0;
    for (uint32_t i = from->first_out; i < from->first_out + from->out_count && sum != BINA_UNKNOWN_COUNT; i++)
        if (&cfg->blocks[cfg->edges[i].to] == to)
            sum = f->edges[i] == BINA_UNKNOWN_COUNT ? f->edges[i] : sum + f->edges[i];
    return push_count(L, sum);
}

static int of_loop(lua_State *L) {
    const loop_counts totals = count_loop(check_owner(L), bina_check_loop(L, 2));
    return push_count(L, totals.instructions) + push_count(L, totals.iterations) + push_count(L, totals.entries);
}

static int of_branch(lua_State *L) {
    const function_counts *f = check_owner(L);
    const branch_count *branch = &f->branches[bina_check_block(L, 2) - graph(L, f->function)->blocks];
    return push_count(L, branch->missed) + push_count(L, branch->sampled);
}

static int calls(lua_State *L) {
    const function_counts *f = check_owner(L);
    size_t count;
    const call_count *call = count_calls(L, check_counts(L), f, &count);
    for (lua_newtable(L); count--; call++, append(L)) {
        lua_newtable(L);
        bina_push_insn(L, 2, f->function, &graph(L, f->function)->insns[call->call->insn]);
        lua_setfield(L, -2, "instruction");
        bina_push_function(L, 2, call->callee);
        lua_setfield(L, -2, "callee");
        set_text(L, "name", call->name);
        set_text(L, "kind", call_kind(call->call));
        set_count(L, "count", call->count);
        set_count(L, "plt_instructions", call->count * stub_length(f->function->binary, call->call));
        lua_pushboolean(L, call->call->tail);
        lua_setfield(L, -2, "tail");
    }
    return 1;
}

static int data(lua_State *L) {
    size_t count;
    const data_use *use = count_data(L, check_owner(L), &count);
    for (lua_newtable(L); count--; use++, append(L)) {
        lua_newtable(L);
        set_text(L, "name", use->name);
        set_count(L, "address", use->address);
        set_count(L, "reads", use->reads);
        set_count(L, "writes", use->writes);
        set_count(L, "references", use->references);
        lua_pushboolean(L, use->through_slot);
        lua_setfield(L, -2, "through_slot");
    }
    return 1;
}

static int new_counts(lua_State *L) {
    *(counts *)lua_newuserdatauv(L, sizeof(counts), 0) = (counts){};
    luaL_setmetatable(L, COUNTS_TYPE);
    return 1;
}

BINA_EXPORT int luaopen_profile_native(lua_State *L);

int luaopen_profile_native(lua_State *L) {
    static const luaL_Reg methods[] = {{"add", counts_add},
                                       {"total", total},
                                       {"functions", functions},
                                       {"loops", loops},
                                       {"of_function", of_function},
                                       {"of_instruction", of_insn},
                                       {"of_edge", of_edge},
                                       {"of_loop", of_loop},
                                       {"of_branch", of_branch},
                                       {"calls", calls},
                                       {"data", data},
                                       {"emit_function", emit_function},
                                       {"emit_loop", emit_loop},
                                       {"__gc", counts_free},
                                       {}};
    static const luaL_Reg library[] = {{"record", record_run}, {"open", open_run}, {"new_counts", new_counts}, {}};
    define_run_type(L);
    luaL_newmetatable(L, COUNTS_TYPE);
    luaL_setfuncs(L, methods, 0);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
    luaL_newlib(L, library);
    set_text(L, "magic", COUNTS_MAGIC);
    return 1;
}
