/* The records of functions, calls and loops. A compiler's run has half a million blocks and edges. */
#include "profile.h"

#include <math.h>

static void put_count(bina_ctx *ctx, const char *key, uint64_t count) {
    if (count == BINA_UNKNOWN_COUNT)
        bina_put_text(ctx, key, nullptr);
    else
        bina_put_integer(ctx, key, (int64_t)count);
}

static void put_location(bina_ctx *ctx, bina_location location) {
    bina_put_text(ctx, "file", location.file);
    put_count(ctx, "line", location.file ? location.line : BINA_UNKNOWN_COUNT);
}

static void put_instructions(bina_ctx *ctx, const counts *all, uint64_t instructions) {
    put_count(ctx, "instructions", instructions);
    bina_put_number(ctx, "share", (double)instructions / fmax((double)all->instructions, 1));
}

static void put_flow(bina_ctx *ctx, const function_counts *f, const bina_cfg *cfg) {
    bina_put_list(ctx, "blocks");
    for (const bina_block *block = cfg->blocks; block < cfg->blocks + cfg->block_count; block++) {
        bina_put_object(ctx, nullptr);
        bina_put_address(ctx, "address", block->address);
        put_count(ctx, "count", f->insns[block->first_insn]);
        bina_put_close(ctx);
    }
    bina_put_close(ctx);
    bina_put_list(ctx, "edges");
    for (uint32_t i = 0; i < cfg->edge_count; i++) {
        bina_put_object(ctx, nullptr);
        bina_put_address(ctx, "from", cfg->blocks[cfg->edges[i].from].address);
        bina_put_address(ctx, "to", cfg->blocks[cfg->edges[i].to].address);
        put_count(ctx, "count", f->edges[i]);
        bina_put_close(ctx);
    }
    bina_put_close(ctx);
}

static void put_data(bina_ctx *ctx, const data_use *uses, size_t count) {
    bina_put_list(ctx, "data");
    for (const data_use *use = uses; use < uses + count; use++) {
        bina_put_object(ctx, nullptr);
        bina_put_text(ctx, "name", use->name);
        bina_put_address(ctx, "address", use->address);
        put_count(ctx, "size", use->size);
        put_count(ctx, "reads", use->reads);
        put_count(ctx, "writes", use->writes);
        put_count(ctx, "references", use->references);
        bina_put_close(ctx);
    }
    bina_put_close(ctx);
}

static void emit_calls(lua_State *L, bina_ctx *ctx, counts *all, const function_counts *f) {
    size_t count;
    const bina_cfg *cfg = graph(L, f->function);
    for (const call_count *call = count_calls(L, all, f, &count); count--; call++) {
        const char *object = call->callee ? object_for(all, call->callee->binary)->path : nullptr;
        bina_begin(ctx, "calls");
        bina_put_text(ctx, "caller", f->function->name);
        bina_put_text(ctx, "callee", call->name);
        put_count(ctx, "count", call->count);
        bina_put_text(ctx, "kind", call_kind(call->call));
        bina_put_boolean(ctx, "tail", call->call->tail);
        bina_put_address(ctx, "site", cfg->insns[call->call->insn].address);
        bina_put_text(ctx, "object", f->object);
        if (call->callee)
            bina_put_address(ctx, "to", call->callee->address);
        else
            bina_put_text(ctx, "to", nullptr);
        bina_put_text(ctx, "callee_object", object);
        bina_end(ctx);
    }
}

/* counts:emit_function(ctx, fn, with_source), with its calls. */
int emit_function(lua_State *L) {
    counts *all = luaL_checkudata(L, 1, COUNTS_TYPE);
    bina_ctx *ctx = bina_check_ctx(L, 2);
    const function_counts *f = counts_of(L, all, bina_check_function(L, 3));
    const bina_location location = lua_toboolean(L, 4) ? bina_function_location(f->function) : (bina_location){};
    const bina_cfg *cfg = graph(L, f->function);
    size_t use_count;
    const data_use *uses = count_data(L, f, &use_count);
    bina_begin(ctx, "functions");
    bina_put_text(ctx, "name", f->function->name);
    bina_put_text(ctx, "object", f->object);
    bina_put_address(ctx, "address", f->function->address);
    put_location(ctx, location);
    put_count(ctx, "calls", f->arrivals[0]);
    put_instructions(ctx, all, f->instructions);
    put_count(ctx, "plt_instructions", f->stub_instructions);
    put_flow(ctx, f, cfg);
    put_data(ctx, uses, use_count);
    bina_end(ctx);
    emit_calls(L, ctx, all, f);
    return 0;
}

static void put_histogram(bina_ctx *ctx, const uint64_t *buckets) {
    bina_put_list(ctx, "histogram");
    for (unsigned k = 0; k < BUCKETS; k++) {
        if (!buckets[k]) continue;
        bina_put_object(ctx, nullptr);
        put_count(ctx, "low", 1ull << k);
        put_count(ctx, "high", (2ull << k) - 1);
        put_count(ctx, "entries", buckets[k]);
        bina_put_close(ctx);
    }
    bina_put_close(ctx);
}

static uint64_t own_instructions(const function_counts *f, const bina_loop *loop) {
    uint64_t sum = 0;
    for (uint32_t i = 0; i < loop->block_count; i++) {
        const bina_block *block = &loop->cfg->blocks[loop->blocks[i]];
        for (uint32_t insn = 0; block->loop == loop->index && insn < block->insn_count; insn++)
            sum += f->insns[block->first_insn + insn];
    }
    return sum;
}

/* counts:emit_loop(ctx, loop, with_source)gives the instructions of its own blocks. */
int emit_loop(lua_State *L) {
    counts *all = luaL_checkudata(L, 1, COUNTS_TYPE);
    bina_ctx *ctx = bina_check_ctx(L, 2);
    const bina_loop *loop = bina_check_loop(L, 3);
    const function_counts *f = counts_of(L, all, loop->cfg->function);
    const loop_counts totals = count_loop(f, loop);
    const bool with_source = lua_toboolean(L, 4);
    const uint64_t own = own_instructions(f, loop);
    lua_getfield(L, 3, "id");
    bina_begin(ctx, "loops");
    bina_put_text(ctx, "id", lua_tostring(L, -1));
    bina_put_text(ctx, "function", f->function->name);
    bina_put_text(ctx, "object", f->object);
    bina_put_address(ctx, "header", loop->cfg->blocks[loop->header].address);
    put_location(ctx, with_source ? bina_loop_location(loop) : (bina_location){});
    put_count(ctx, "depth", loop->depth);
    bina_put_boolean(ctx, "innermost", !loop->nested);
    put_count(ctx, "entries", totals.entries);
    put_count(ctx, "iterations", totals.iterations);
    put_instructions(ctx, all, totals.instructions);
    put_count(ctx, "own_instructions", own);
    bina_put_number(ctx, "own_share", (double)own / fmax((double)all->instructions, 1));
    put_histogram(ctx, f->trips[loop->index]);
    bina_end(ctx);
    lua_pushinteger(L, (lua_Integer)own);
    return 1;
}
