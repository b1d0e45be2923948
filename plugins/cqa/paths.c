/* Picks the paths through a loop that its estimate averages over.
 * Unless a run tells, each way out of a branch is equally likely, except into code that is known to be rare. */
#include "engine.h"

#include <string.h>

enum { RARE = 1000 };

/* Compilers inline these, and keep the call for the error case. */
static bool is_fallback(const char *name) {
    static const char *const names[] = {"sqrt", "sqrtf", "sqrtl", "__muldc3", "__mulsc3"};
    for (size_t i = 0; name && i < sizeof names / sizeof *names; i++)
        if (!strcmp(name, names[i])) return true;
    return false;
}

/* The part of a block's runs in which a run took this way out of it; negative if that is not known. */
static double observed(const engine *e, const bina_edge *way) {
    lua_State *L = e->core.lua;
    const bina_block *blocks = e->loop->cfg->blocks;
    int top = lua_gettop(L);
    bool known = lua_rawgeti(L, e->odds, (lua_Integer)blocks[way->from].address) == LUA_TTABLE &&
                 lua_rawgeti(L, -1, (lua_Integer)blocks[way->to].address) == LUA_TNUMBER;
    double part = known ? lua_tonumber(L, -1) : -1;
    lua_settop(L, top);
    return part;
}

static bool is_rare(const engine *e, uint32_t block) {
    const bina_cfg *cfg = e->loop->cfg;
    const bina_block *b = &cfg->blocks[block];
    const bina_range *body = &cfg->function->parts[0];
    if (b->address - body->address >= body->size || b->flags & BINA_BLOCK_LANDING_PAD) return true;
    uint32_t low = 0, high = cfg->call_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (cfg->calls[middle].insn < b->first_insn)
            low = middle + 1;
        else
            high = middle;
    }
    return low < cfg->call_count && cfg->calls[low].insn < b->first_insn + b->insn_count &&
           is_fallback(cfg->calls[low].name);
}

static unsigned odds(const engine *e, const bina_edge *way) {
    if (!bina_loop_has(e->loop, way->to)) return 0;
    double part = e->odds ? observed(e, way) : -1;
    if (part >= 0) return 1 + (unsigned)((part < 1 ? part : 1) * RARE);
    return is_rare(e, way->to) ? 1 : RARE;
}

/* The odds of all ways out of a block that stay in the loop, or only of those to `next`. */
static uint64_t odds_from(const engine *e, uint32_t block, uint32_t next) {
    const bina_loop *loop = e->loop;
    const bina_block *b = &loop->cfg->blocks[block];
    uint64_t sum = 0;
    for (const bina_edge *way = &loop->cfg->edges[b->first_out]; way < &loop->cfg->edges[b->first_out + b->out_count];
         way++)
        if (next == BINA_NONE || way->to == next) sum += odds(e, way);
    return sum;
}

static double likelihood(const engine *e, const uint32_t *blocks, uint32_t count) {
    double product = 1;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t chosen = odds_from(e, blocks[i], blocks[(i + 1) % count]);
        if (chosen) product *= (double)chosen / (double)odds_from(e, blocks[i], BINA_NONE);
    }
    return product;
}

/* Walk number `index` of MAX_PATHS. At each branch the walks share out the odds evenly, in an order of its own. */
static uint32_t walk(const engine *e, int index, uint32_t *blocks) {
    const bina_loop *loop = e->loop;
    const bina_cfg *cfg = loop->cfg;
    uint32_t count = 0, block = loop->header;
    do {
        blocks[count++] = block;
        uint64_t total = odds_from(e, block, BINA_NONE), mix = (count + block * 31u) * 0x9e3779b97f4a7c15u >> 32;
        if (!total) break;
        uint64_t turn = ((uint64_t)index * (mix >> 8 | 1) + mix) % MAX_PATHS;
        uint64_t draw = (2 * turn + 1) * total / MAX_PATHS / 2;
        const bina_edge *way = &cfg->edges[cfg->blocks[block].first_out];
        for (; draw >= odds(e, way); way++) draw -= odds(e, way);
        block = way->to;
    } while (block != loop->header && count < loop->block_count);
    return count;
}

int path_count(const bina_loop *loop) {
    uint64_t count = loop->block_count == 1 ? 1 : bina_path_count(loop);
    return count && count < MAX_PATHS ? (int)count : MAX_PATHS;
}

double load_path(engine *e, int index, uint32_t *block_count) {
    const bina_loop *loop = e->loop;
    uint32_t *blocks = reserve(e, PATH, loop->block_count * sizeof *blocks);
    uint64_t all = loop->block_count == 1 ? 0 : bina_path_count(loop);
    uint32_t count = all && all <= MAX_PATHS ? bina_path(loop, (uint64_t)index, blocks) : 0;
    double weight = count ? likelihood(e, blocks, count) : 1;
    if (!count) count = walk(e, index, blocks);
    clear_body(e);
    for (uint32_t i = 0; i < count; i++) add_block(e, loop->cfg, blocks[i], blocks[(i + 1) % count]);
    *block_count = count;
    return weight;
}
