/* The record of a function's graph. A large library has millions of blocks, which is too many for Lua tables. */
#include <bina.h>
#include <lauxlib.h>
#include <stdlib.h>

static void put_block(bina_ctx *ctx, const char *key, const bina_cfg *cfg, uint32_t block) {
    if (block == BINA_NONE) {
        bina_put_text(ctx, key, nullptr);
    } else {
        bina_put_address(ctx, key, cfg->blocks[block].address);
    }
}

static void put_loop(bina_ctx *ctx, const bina_loop *loop) {
    size_t size = bina_loop_id(loop, nullptr, 0) + 1;
    char *id = malloc(size);
    if (id) bina_loop_id(loop, id, size);
    bina_put_text(ctx, "loop", id);
    free(id);
}

static void put_marks(bina_ctx *ctx, uint32_t flags) {
    /* In the order of bina_block_flags. */
    static const char *const names[] = {"entry",     "landing-pad", "address-taken", "unreached", "exit",
                                        "no-return", "unresolved",  "invalid",       "overlaps"};
    bina_put_list(ctx, "marks");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (flags >> i & 1) bina_put_text(ctx, nullptr, names[i]);
    bina_put_close(ctx);
}

static void put_blocks(bina_ctx *ctx, const bina_cfg *cfg, const uint32_t *post_dominators) {
    bina_put_list(ctx, "blocks");
    for (uint32_t i = 0; i < cfg->block_count; i++) {
        const bina_block *block = &cfg->blocks[i];
        bina_put_object(ctx, nullptr);
        bina_put_address(ctx, "address", block->address);
        bina_put_integer(ctx, "size", block->size);
        bina_put_integer(ctx, "instructions", block->insn_count);
        bina_put_list(ctx, "successors");
        for (uint32_t e = 0; e < block->out_count; e++)
            put_block(ctx, nullptr, cfg, cfg->edges[block->first_out + e].to);
        bina_put_close(ctx);
        put_block(ctx, "idom", cfg, block->idom);
        put_block(ctx, "ipdom", cfg, post_dominators[i]);
        if (block->loop != BINA_NONE) put_loop(ctx, &cfg->loops[block->loop]);
        if (block->flags) put_marks(ctx, block->flags);
        bina_put_close(ctx);
    }
    bina_put_close(ctx);
}

static int emit(lua_State *L) {
    bina_ctx *ctx = bina_check_ctx(L, 1);
    const bina_function *function = bina_check_function(L, 2);
    const bina_cfg *cfg = bina_cfg_of(function);
    const uint32_t *post_dominators = cfg ? bina_post_dominators(cfg) : nullptr;
    if (!post_dominators) return luaL_error(L, "out of memory");
    int64_t unresolved = 0;
    for (uint32_t i = 0; i < cfg->block_count; i++) unresolved += !!(cfg->blocks[i].flags & BINA_BLOCK_UNRESOLVED);
    bina_begin(ctx, "functions");
    bina_put_text(ctx, "name", function->name);
    bina_put_address(ctx, "address", function->address);
    bina_put_integer(ctx, "block_count", cfg->block_count);
    bina_put_integer(ctx, "edge_count", cfg->edge_count);
    bina_put_integer(ctx, "loop_count", cfg->loop_count);
    bina_put_integer(ctx, "unresolved", unresolved);
    put_blocks(ctx, cfg, post_dominators);
    bina_end(ctx);
    return 0;
}

BINA_EXPORT int luaopen_cfg_native(lua_State *L) {
    static const luaL_Reg functions[] = {{"emit", emit}, {}};
    luaL_newlib(L, functions);
    return 1;
}
