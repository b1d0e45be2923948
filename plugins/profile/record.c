/* Runs the program, or reads what it left on its own, and turns the counters into the entries of profile.counts. */
#include "common/streams/predictor.h"
#include "profile.h"

#include <stdlib.h>

#define RUN_TYPE "profile.run"

static const double BURST_PERIOD = 0.05;

typedef struct {
    bina_run *run;
    branch_samples branches;
    uint64_t *addresses; /* these two are here so that an error frees them */
    bina_profile *profile;
} recording;

static int free_recording(lua_State *L) {
    recording *r = luaL_checkudata(L, 1, RUN_TYPE);
    bina_run_free(r->run);
    free(r->branches.at);
    free(r->addresses);
    free(r->profile);
    *r = (recording){};
    return 0;
}

static recording *new_recording(lua_State *L) {
    recording *r = lua_newuserdatauv(L, sizeof *r, 0);
    *r = (recording){.branches.lock = PTHREAD_MUTEX_INITIALIZER};
    luaL_setmetatable(L, RUN_TYPE);
    return r;
}

static int push_result(lua_State *L, const recording *r, const bina_error *error) {
    if (r->run) {
        bina_push_outcome(L, r->run);
    } else {
        lua_pushnil(L);
        lua_pushstring(L, error->text);
    }
    return 2;
}

static void plan_counters(bina_plan *plan, void *flags) { bina_count_flow(plan, nullptr, *(const unsigned *)flags); }

/* record(command, program, only, no_debug, counts_only) gives the recording and its outcome, or nil and why. */
int record_run(lua_State *L) {
    lua_Integer words = luaL_len(L, 1);
    const char *program = luaL_checkstring(L, 2), *only = luaL_optstring(L, 3, nullptr);
    const bool no_debug = lua_toboolean(L, 4), counts_only = lua_toboolean(L, 5);
    const char **command = lua_newuserdatauv(L, (size_t)(words + 1) * sizeof *command, 0);
    for (lua_Integer i = 0; i <= words; i++, lua_pop(L, 1))
        command[i] = lua_geti(L, 1, i + 1) == LUA_TSTRING ? lua_tostring(L, -1) : nullptr;
    recording *r = new_recording(L);
    const bina_consumer predictor = predictor_consumer(&r->branches);
    unsigned flags = counts_only ? 0 : BINA_PROFILE_TRIPS | BINA_PROFILE_TARGETS;
    const bina_run_options options = {.command = command,
                                      .program = program,
                                      .only = only,
                                      .open_flags = no_debug ? BINA_NO_DEBUG : 0,
                                      .trace = counts_only ? nullptr : &(bina_trace){.bursts = true},
                                      .plan = plan_counters,
                                      .key = counts_only ? "counts" : "profile",
                                      .data = &flags,
                                      .rewriting = bina_show_rewriting,
                                      .consumers = &predictor,
                                      .consumer_count = !counts_only,
                                      .burst_period = BURST_PERIOD};
    bina_error error;
    r->run = bina_run_program(&options, &error);
    return push_result(L, r, &error);
}

int open_run(lua_State *L) {
    const char *prefix = luaL_checkstring(L, 1);
    recording *r = new_recording(L);
    bina_error error;
    r->run = bina_run_open(prefix, nullptr, &error);
    return push_result(L, r, &error);
}

static void put(luaL_Buffer *out, entry e) {
    const uint64_t fields[] = {e.kind, e.address, e.other, e.object, e.count};
    char *start = luaL_prepbuffsize(out, 10 * sizeof fields / sizeof *fields), *at = start;
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        uint64_t value = fields[i];
        for (; value >= 0x80; value >>= 7) *at++ = (char)(value | 0x80);
        *at++ = (char)value;
    }
    luaL_addsize(out, (size_t)(at - start));
}

static void put_block(luaL_Buffer *out, const bina_cfg *cfg, const bina_profile *p, uint32_t index) {
    const bina_block *block = &cfg->blocks[index];
    const uint64_t base = cfg->function->address, address = block->address - base;
    for (uint32_t i = block->first_insn, end = i + block->insn_count, next; i < end; i = next) {
        for (next = i + 1; next < end && p->insns[next] == p->insns[i];) next++;
        if (p->insns[i]) put(out, (entry){ENTRY_RUN, cfg->insns[i].address - base, next - i, 0, p->insns[i]});
    }
    for (uint32_t e = block->first_out; e < block->first_out + block->out_count; e++) {
        bool known = p->edges[e] != BINA_UNKNOWN_COUNT;
        uint64_t to = cfg->blocks[cfg->edges[e].to].address - base;
        if (p->edges[e])
            put(out,
                (entry){known ? ENTRY_EDGE : ENTRY_UNKNOWN, address, to, cfg->edges[e].kind, known ? p->edges[e] : 0});
    }
    if (p->arrivals[index]) put(out, (entry){ENTRY_ARRIVAL, address, .count = p->arrivals[index]});
    if (p->leavings[index]) put(out, (entry){ENTRY_LEAVING, address, .count = p->leavings[index]});
}

static void put_trips(luaL_Buffer *out, const bina_object *object, const bina_thread *thread, const bina_loop *loop) {
    uint64_t header = loop->cfg->blocks[loop->header].address;
    uint32_t first = bina_find_counters(object, BINA_COUNTERS_TRIPS, header);
    for (uint32_t bucket = 0; first != BINA_NONE && bucket < BUCKETS; bucket++) {
        uint32_t counter = first + BINA_TRIP_BUCKETS + bucket;
        uint64_t entries = bina_counter(object, nullptr, counter) ? bina_counter(object, thread, counter) : 0;
        if (entries) put(out, (entry){ENTRY_TRIPS, header - loop->cfg->function->address, bucket, 0, entries});
    }
}

static void put_stubs(luaL_Buffer *out, const bina_cfg *cfg, const bina_profile *p) {
    uint64_t sum = 0;
    for (const bina_call *call = cfg->calls; call < cfg->calls + cfg->call_count; call++) {
        uint64_t count = call->tail ? p->leavings[cfg->insns[call->insn].block] : p->insns[call->insn];
        sum += count ? count * stub_length(cfg->function->binary, call) : 0;
    }
    if (sum) put(out, (entry){ENTRY_STUBS, .count = sum});
}

/* Returns how many of the functions that ran are no longer found as they were. */
static size_t put_thread(luaL_Buffer *out, recording *r, const bina_object *object, const bina_binary *binary,
                         const bina_thread *thread) {
    size_t count, lost = 0;
    free(r->addresses);
    if (!(r->addresses = bina_run_functions(object, thread, &count))) luaL_error(out->L, "out of memory");
    for (size_t i = 0; i < count; i++) {
        const bina_function *function = bina_function_at(binary, r->addresses[i]);
        free(r->profile);
        r->profile =
            function && function->address == r->addresses[i] ? bina_run_profile(object, thread, function) : nullptr;
        lost += !r->profile;
        if (!r->profile) continue;
        const bina_cfg *cfg = graph(out->L, function);
        put(out, (entry){ENTRY_FUNCTION, function->address, thread->number, object->index});
        for (uint32_t block = 0; block < cfg->block_count; block++) put_block(out, cfg, r->profile, block);
        put_stubs(out, cfg, r->profile);
        for (const bina_loop *loop = cfg->loops; loop < cfg->loops + cfg->loop_count; loop++)
            if (r->profile->blocks[loop->header]) put_trips(out, object, thread, loop);
    }
    return lost;
}

static void put_targets(luaL_Buffer *out, const bina_object *object, const bina_binary *binary) {
    size_t count;
    for (const bina_target *target = bina_run_targets(object, &count); count--; target++) {
        const bina_function *function = bina_function_at(binary, target->insn);
        if (!function) continue;
        put(out, (entry){ENTRY_FUNCTION, function->address, target->thread->number, object->index});
        put(out, (entry){ENTRY_TARGET, target->insn - function->address, target->address,
                         target->object ? target->object->index + 1 : 0, target->count});
    }
}

static void put_branches(luaL_Buffer *out, const branch_samples *samples, const bina_object *object) {
    for (size_t i = 0; i < samples->count; i++) {
        const branch_sample *sample = &samples->at[i];
        const bina_site *site = sample->site;
        if (site->object != object || !sample->missed) continue;
        put(out, (entry){ENTRY_FUNCTION, site->function, sample->thread->number, object->index});
        put(out, (entry){ENTRY_BRANCH, site->address + site->size - 1 - site->function, sample->missed, 0,
                         sample->executed});
    }
}

static recording *check_recording(lua_State *L, const bina_object **object) {
    recording *r = luaL_checkudata(L, 1, RUN_TYPE);
    lua_Integer position = luaL_checkinteger(L, 2);
    luaL_argcheck(L, r->run && position >= 1 && position <= bina_run_outcome(r->run)->object_count, 2,
                  "no such object");
    *object = bina_run_outcome(r->run)->objects[position - 1];
    return r;
}

/* recording:ran(position): whether any code of that object was counted. */
static int object_ran(lua_State *L) {
    const bina_object *object;
    size_t count;
    check_recording(L, &object);
    free(bina_run_functions(object, nullptr, &count));
    lua_pushboolean(L, count > 0);
    return 1;
}

/* recording:is_current(position): whether the original is still the file that was rewritten. */
static int is_current(lua_State *L) {
    const bina_object *object;
    check_recording(L, &object);
    lua_pushboolean(L, bina_object_binary(object) != nullptr);
    return 1;
}

typedef struct {
    const bina_binary *binary;
    const uint64_t *addresses;
} batch;

static void analyse(size_t index, void *data) {
    const bina_function *function =
        bina_function_at(((const batch *)data)->binary, ((const batch *)data)->addresses[index]);
    if (function) bina_cfg_of(function);
}

/* recording:encode(position, binary) gives the object's entries, and how many functions were lost. */
static int encode(lua_State *L) {
    const bina_object *object;
    recording *r = check_recording(L, &object);
    const bina_binary *binary = bina_check_binary(L, 3);
    const bina_outcome *outcome = bina_run_outcome(r->run);
    size_t count, lost = 0;
    free(r->addresses);
    r->addresses = bina_run_functions(object, nullptr, &count);
    bina_parallel(count, analyse, &(batch){binary, r->addresses});
    luaL_Buffer out;
    luaL_buffinit(L, &out);
    for (uint32_t i = 0; i < outcome->thread_count; i++)
        lost += put_thread(&out, r, object, binary, outcome->threads[i]);
    put_targets(&out, object, binary);
    put_branches(&out, &r->branches, object);
    luaL_pushresult(&out);
    lua_pushinteger(L, (lua_Integer)lost);
    return 2;
}

void define_run_type(lua_State *L) {
    static const luaL_Reg methods[] = {{"ran", object_ran},      {"is_current", is_current},  {"encode", encode},
                                       {"__gc", free_recording}, {"__close", free_recording}, {}};
    luaL_newmetatable(L, RUN_TYPE);
    luaL_setfuncs(L, methods, 0);
    lua_pushvalue(L, -1);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
}
