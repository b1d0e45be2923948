/* Counts the entries and iterations of every loop, without slowing the loops that are being timed.
 *
 * A counter in memory would put a store and a load between the iterations of a tight loop. So such a loop only adds its
 * induction register to one sum on the way in, and to another on the way out. */
#include "common/streams/analysis.h"
#include "common/streams/predictor.h"

#include <stdlib.h>
#include <string.h>

enum { ENTRIES, EXITS, AT_ENTRY, AT_EXIT, COUNTERS };
enum { ITERATIONS = AT_EXIT, TIGHT = 48 /* instructions */ };

typedef struct method {
    bina_reg reg; /* BINA_NO_REG: count each iteration */
    int64_t step;
    bool leaves_early; /* the last iteration ends before the register steps */
} method;

/* The one block from which a loop without calls is left, or BINA_NONE. */
static uint32_t only_exit(const bina_loop *loop) {
    const bina_cfg *cfg = loop->cfg;
    uint32_t found = BINA_NONE, size = 0;
    for (uint32_t i = 0; i < loop->block_count; i++) {
        const bina_block *block = &cfg->blocks[loop->blocks[i]];
        if ((size += block->insn_count) > TIGHT) return BINA_NONE;
        for (uint32_t k = block->first_insn; k < block->first_insn + block->insn_count; k++)
            if (cfg->insns[k].flow > BINA_FLOW_JUMP) return BINA_NONE;
        for (uint32_t k = block->first_out; k < block->first_out + block->out_count; k++) {
            if (bina_loop_has(loop, cfg->edges[k].to)) continue;
            if (found != BINA_NONE) return BINA_NONE;
            found = loop->blocks[i];
        }
    }
    return found;
}

/* How many instructions of the loop write a register. */
static unsigned writers_of(const bina_loop *loop, bina_reg reg) {
    unsigned count = 0;
    for (uint32_t i = 0; i < loop->block_count; i++) {
        const bina_block *block = &loop->cfg->blocks[loop->blocks[i]];
        for (uint32_t k = block->first_insn; k < block->first_insn + block->insn_count; k++) {
            bina_op op;
            bina_decode_at(loop->cfg->function->binary, loop->cfg->insns[k].address, &op);
            count += !!(op.writes & BINA_REG(reg));
        }
    }
    return count;
}

/* A register of 32 bits may wrap around, so one of 64 is better. */
static method method_for(const bina_loop *loop) {
    const bina_binary *binary = loop->cfg->function->binary;
    uint32_t exit = loop->irreducible || loop->nested ? BINA_NONE : only_exit(loop);
    const bina_loop_flow *flow = exit == BINA_NONE ? nullptr : bina_loop_flow_of(loop);
    method best = {BINA_NO_REG};
    for (uint32_t i = 0; flow && i < flow->induction_count; i++) {
        const bina_induction *counter = &flow->inductions[i];
        const bina_insn *update = &loop->cfg->insns[counter->insn];
        bina_op op;
        if (counter->step.kind != BINA_STRIDE_CONSTANT || !counter->step.bytes) continue;
        if (!(BINA_REG(counter->reg) & binary->isa->general & ~BINA_REG(binary->isa->stack_pointer))) continue;
        if (!bina_decode_at(binary, update->address, &op) || op.operands[0].size < 4) continue;
        if (!(op.reads & BINA_REG(counter->reg)) || writers_of(loop, counter->reg) != 1) continue;
        best = (method){counter->reg, counter->step.bytes, !bina_dominates(loop->cfg, update->block, exit)};
        if (op.operands[0].size == 8) break;
    }
    return best;
}

static uint64_t tag_of(const bina_loop *loop) { return loop->cfg->blocks[loop->header].address; }

static void plan_loop(bina_plan *plan, const bina_loop *loop) {
    const bina_function *function = loop->cfg->function;
    bina_point entry = {BINA_AT_LOOP_ENTRY, function, loop->index}, exit = {BINA_AT_LOOP_EXIT, function, loop->index};
    uint32_t first = bina_counters(plan, tag_of(loop), COUNTERS);
    method how = method_for(loop);
    bina_count(plan, entry, first + ENTRIES);
    if (how.reg == BINA_NO_REG) {
        bina_count(plan, (bina_point){BINA_AT_LOOP_ITERATION, function, loop->index}, first + ITERATIONS);
        return;
    }
    bina_count_sum(plan, entry, first + AT_ENTRY, how.reg);
    bina_count_sum(plan, exit, first + AT_EXIT, how.reg);
    bina_count(plan, exit, first + EXITS);
}

/* No advice is given about these. */
static bool is_run_time(const bina_binary *binary) {
    static const char *const names[] = {"libc.",   "libm.",        "libmvec.",     "libgomp.", "libomp.",  "libstdc++.",
                                        "libgcc_", "libgfortran.", "libquadmath.", "libmpi",   "libopen-", "libpmix"};
    for (size_t i = 0; binary->soname && i < sizeof names / sizeof *names; i++)
        if (!strncmp(binary->soname, names[i], strlen(names[i]))) return true;
    return false;
}

static void analyse(size_t index, void *binary) {
    const bina_cfg *cfg = bina_cfg_of(&((const bina_binary *)binary)->functions[index]);
    for (uint32_t i = 0; cfg && i < cfg->loop_count; i++) method_for(&cfg->loops[i]);
}

static void plan_trips(void *, bina_plan *plan) {
    bina_binary *binary = bina_plan_binary(plan);
    if (is_run_time(binary)) return;
    bina_parallel(binary->function_count, analyse, binary);
    for (uint32_t f = 0; f < binary->function_count; f++) {
        const bina_cfg *cfg = bina_cfg_of(&binary->functions[f]);
        for (uint32_t i = 0; cfg && i < cfg->loop_count; i++) plan_loop(plan, &cfg->loops[i]);
    }
}

/* { object, address, executed, taken, missed } for each thread and each block that ends in a branch. */
static void push_branches(void *self, lua_State *L, const bina_run *run) {
    const branch_samples *samples = self;
    lua_createtable(L, (int)samples->count, 0);
    for (const branch_sample *each = samples->at; each != samples->at + samples->count; each++) {
        lua_createtable(L, 0, 5);
        set_place(L, each->site->object, each->site->block);
        set_integer(L, "executed", each->executed);
        set_integer(L, "taken", each->taken);
        set_integer(L, "missed", each->missed);
        append(L);
    }
}

static void free_branches(void *self) {
    free(((branch_samples *)self)->at);
    free(self);
}

/* native.counter() gives the analysis that plans the counters, and follows the branches of the bursts. */
static int counter(lua_State *L) {
    branch_samples *samples = malloc(sizeof *samples);
    if (!samples) return luaL_error(L, "out of memory");
    *samples = (branch_samples){.lock = PTHREAD_MUTEX_INITIALIZER};
    push_analysis(L, (analysis){predictor_consumer(samples), plan_trips, push_branches, free_branches});
    return 1;
}

/* One thread's iterations; -1 if it was still in the loop at the end, or its register wrapped around. */
static int64_t iterations_of(const bina_object *object, const bina_thread *thread, uint32_t first, method how) {
    uint64_t count[COUNTERS];
    for (uint32_t i = 0; i < COUNTERS; i++) count[i] = bina_counter(object, thread, first + i);
    if (how.reg == BINA_NO_REG) return (int64_t)count[ITERATIONS];
    int64_t moved = (int64_t)(count[AT_EXIT] - count[AT_ENTRY]);
    if (count[ENTRIES] != count[EXITS] || moved == INT64_MIN || moved % how.step) return -1;
    int64_t iterations = moved / how.step + (how.leaves_early ? (int64_t)count[EXITS] : 0);
    return iterations < (int64_t)count[ENTRIES] ? -1 : iterations;
}

/* native.trips(run, object, loop) gives { entries, iterations, threads }, or nil if the loop was not counted. */
static int trips(lua_State *L) {
    const bina_run *run = *(bina_run **)luaL_checkudata(L, 1, RUN_TYPE);
    luaL_argcheck(L, run, 1, "the run is over");
    const bina_outcome *outcome = bina_run_outcome(run);
    lua_Integer position = luaL_checkinteger(L, 2);
    luaL_argcheck(L, position >= 1 && position <= outcome->object_count, 2, "no such object");
    const bina_object *object = outcome->objects[position - 1];
    const bina_loop *loop = bina_check_loop(L, 3);
    uint32_t first = object->left ? BINA_NONE : bina_find_counters(object, BINA_COUNTERS_PLAIN, tag_of(loop));
    if (first == BINA_NONE) return 0;
    method how = method_for(loop);
    double total = 0, most = 0;
    bool known = true;
    for (uint32_t i = 0; i < outcome->thread_count; i++) {
        double own = (double)iterations_of(object, outcome->threads[i], first, how);
        known &= own >= 0;
        total += own;
        most = own > most ? own : most;
    }
    lua_createtable(L, 0, 3);
    set_integer(L, "entries", bina_counter(object, nullptr, first + ENTRIES));
    if (!known || most == 0) return 1;
    set_integer(L, "iterations", (uint64_t)total);
    lua_pushnumber(L, total / most);
    lua_setfield(L, -2, "threads");
    return 1;
}

BINA_EXPORT int luaopen_diagnose_native(lua_State *L) {
    static const luaL_Reg functions[] = {{"counter", counter}, {"trips", trips}, {}};
    luaL_newlib(L, functions);
    return 1;
}
