/* What stands between a loop and vector code: the values that it carries, and the branches that depend on data. */
#include "engine.h"
#include "fields.h"

#include <string.h>

enum { MAX_CARRIED = 64 };
enum mark { COUNTER = 1, DATA = 2, MOVING = 4, GROUPED = 8, AFTER = 16, BEFORE = 32, MEMBER = AFTER | BEFORE };

typedef struct graph {
    const bina_loop *loop;
    const bina_loop_flow *flow;
    const bina_dependence *links, *end;
    uint8_t *marks; /* for each instruction of the function; only those of the loop are used */
} graph;

static void decode(const graph *g, uint32_t insn, bina_op *op) {
    bina_decode_at(g->loop->cfg->function->binary, g->loop->cfg->insns[insn].address, op);
}

/* Passes a mark along the dependences until it spreads no further. */
static void spread(const graph *g, uint8_t mark, bool forward) {
    for (bool grew = true; grew;) {
        grew = false;
        for (ptrdiff_t i = 0, count = g->end - g->links; i < count; i++) {
            const bina_dependence *link = forward ? g->links + i : g->end - 1 - i;
            uint8_t *from = &g->marks[forward ? link->from : link->to],
                    *to = &g->marks[forward ? link->to : link->from];
            if (!(*from & mark) || *to & mark) continue;
            *to |= mark;
            grew = true;
        }
    }
}

static void append_address(lua_State *L, const graph *g, uint32_t insn) {
    lua_pushinteger(L, (lua_Integer)g->loop->cfg->insns[insn].address);
    append(L);
}

static bool is_member(const graph *g, uint32_t insn) { return (g->marks[insn] & MEMBER) == MEMBER; }

/* Whether an instruction adds or multiplies by the carried value in a way that can be regrouped. */
static bool regroups(const graph *g, const bina_dependence *link, const bina_op *op) {
    const char *name = bina_mnemonic_name(g->loop->cfg->function->binary->isa, op->mnemonic);
    const bina_operand *o = op->operands + (op->operands[1].flags & BINA_WRITEMASK ? 1 : 0);
    int last = op->visible_count - 1;
    if (op->class_ == BINA_CLASS_FMA) {
        const bina_operand *addend = strstr(name, "231") ? op->operands : strstr(name, "213") ? o + 2 : o + 1;
        return addend->reg == link->reg || (addend->kind == BINA_MEMORY && link->reg == BINA_NO_REG);
    }
    if (op->class_ == BINA_CLASS_ADD && (strstr(name, "sub") || strstr(name, "sbb")))
        return op->operands[last].kind != BINA_REGISTER || op->operands[last].reg != link->reg;
    if (!strcmp(name, "lea")) return op->operands[1].base != op->operands[1].index && op->operands[1].base == link->reg;
    return op->class_ == BINA_CLASS_ADD || op->class_ == BINA_CLASS_MUL || op->class_ == BINA_CLASS_MINMAX ||
           op->class_ == BINA_CLASS_LOGIC || op->class_ == BINA_CLASS_MOVE;
}

/* Whether the instruction takes a second partial result too, as the coupled sums of a checksum do. */
static bool takes_another(const graph *g, const bina_dependence *link) {
    for (const bina_dependence *other = g->links; other < g->end; other++)
        if (other->to == link->to && other->reg != link->reg && is_member(g, other->from)) return true;
    return false;
}

/* A reduction applies one operation, and nothing else in the loop looks at its partial results. Flags that are merely
 * set do not count. Pushes the cycle that the members form. */
static void push_cycle(lua_State *L, const graph *g) {
    bina_class class_ = BINA_CLASS_OTHER;
    bool reduces = true, memory = false;
    unsigned flags = 0;
    int operations = 0;
    lua_createtable(L, 0, 8);
    lua_newtable(L);
    for (const bina_dependence *link = g->links; link < g->end; link++) {
        if (!is_member(g, link->from)) continue;
        bina_op op;
        decode(g, link->to, &op);
        if (!is_member(g, link->to)) {
            bool keeps = op.class_ == BINA_CLASS_MOVE && op.flags & BINA_OP_STORE && !(g->marks[link->to] & MOVING);
            bool merges = op.class_ == BINA_CLASS_MOVE && !(op.flags & BINA_OP_STORE) && link->distance;
            reduces &= keeps || merges;
            memory |= keeps;
            continue;
        }
        bina_class kind = op.class_ == BINA_CLASS_FMA ? BINA_CLASS_ADD : op.class_;
        reduces &= regroups(g, link, &op) && (link->reg != BINA_NO_REG || !(g->marks[link->to] & MOVING));
        reduces = reduces && (kind == BINA_CLASS_MOVE || op.flags & BINA_OP_MASKED || !takes_another(g, link));
        memory |= link->reg == BINA_NO_REG;
        if (g->marks[link->to] & GROUPED) continue;
        g->marks[link->to] |= GROUPED | DATA;
        append_address(L, g, link->to);
        if (kind == BINA_CLASS_MOVE) continue;
        reduces &= !operations++ || kind == class_;
        class_ = kind;
        flags |= op.flags;
    }
    lua_setfield(L, -2, "addresses");
    set_text(L, "kind", reduces && operations ? "reduction" : "recurrence");
    set_text(L, "class", bina_class_name(class_));
    set_integer(L, "operations", operations);
    set_flag(L, "float", flags & BINA_OP_FLOAT);
    set_flag(L, "packed", flags & BINA_OP_PACKED);
    set_flag(L, "memory", memory);
}

/* An instruction that only fills the low element of a register needs nothing from the rest. */
static bool is_merge(const graph *g, const bina_dependence *link) {
    bina_op op;
    decode(g, link->to, &op);
    const bina_operand *source = &op.operands[op.visible_count ? op.visible_count - 1 : 0];
    bool one_input = op.class_ == BINA_CLASS_CONVERT || op.class_ == BINA_CLASS_SQRT || op.class_ == BINA_CLASS_MOVE;
    return one_input && link->reg != BINA_NO_REG && !(op.flags & BINA_OP_MASKED) &&
           op.operands[0].kind == BINA_REGISTER &&
           (source->kind == BINA_REGISTER ? source->reg != link->reg
                                          : source->base != link->reg && source->index != link->reg);
}

static void push_carried(lua_State *L, const graph *g) {
    lua_newtable(L);
    int count = 0;
    for (const bina_dependence *link = g->links; link < g->end && count < MAX_CARRIED; link++) {
        if (!link->distance || (g->marks[link->from] | g->marks[link->to]) & (COUNTER | GROUPED)) continue;
        for (const bina_dependence *each = g->links; each < g->end; each++) {
            g->marks[each->from] &= (uint8_t)~MEMBER;
            g->marks[each->to] &= (uint8_t)~MEMBER;
        }
        g->marks[link->to] |= AFTER;
        spread(g, AFTER, true);
        if (!(g->marks[link->from] & AFTER)) continue;
        g->marks[link->from] |= BEFORE;
        spread(g, BEFORE, false);
        bool is_counter = false;
        for (uint32_t i = 0; i < g->flow->induction_count; i++) is_counter |= is_member(g, g->flow->inductions[i].insn);
        if (is_counter) continue;
        push_cycle(L, g);
        lua_rawseti(L, -2, ++count);
    }
    lua_setfield(L, -2, "carried");
}

static void mark_sources(const graph *g) {
    const bina_cfg *cfg = g->loop->cfg;
    for (uint32_t i = 0; i < g->loop->block_count; i++) {
        const bina_block *b = &cfg->blocks[g->loop->blocks[i]];
        for (uint32_t insn = b->first_insn; insn < b->first_insn + b->insn_count; insn++)
            g->marks[insn] =
                cfg->insns[insn].flow == BINA_FLOW_CALL || cfg->insns[insn].flow == BINA_FLOW_CALL_INDIRECT ? DATA : 0;
    }
    for (uint32_t i = 0; i < g->flow->induction_count; i++) g->marks[g->flow->inductions[i].insn] |= COUNTER;
    for (const bina_access *a = g->flow->accesses; a < g->flow->accesses + g->flow->access_count; a++) {
        bina_stride stride = g->flow->streams[a->stream].stride;
        if (stride.kind != BINA_STRIDE_CONSTANT || stride.bytes) g->marks[a->insn] |= MOVING | (a->load ? DATA : 0);
    }
}

/* Pushes the inner branches with a mark, or with 0 those without any. Gives the number of exits that have it. */
static int push_branches(lua_State *L, const graph *g, uint8_t mark, const char *key) {
    const bina_cfg *cfg = g->loop->cfg;
    int exits = 0;
    lua_newtable(L);
    for (uint32_t i = 0; i < g->loop->block_count; i++) {
        const bina_block *b = &cfg->blocks[g->loop->blocks[i]];
        uint32_t last = b->first_insn + b->insn_count - 1;
        bool leaves = false, chosen = mark ? g->marks[last] & mark : !(g->marks[last] & (DATA | COUNTER));
        for (uint32_t k = 0; k < b->out_count; k++) leaves |= !bina_loop_has(g->loop, cfg->edges[b->first_out + k].to);
        exits += leaves && chosen;
        if (chosen && !leaves && b->out_count > 1) append_address(L, g, last);
    }
    lua_setfield(L, -2, key);
    return exits;
}

void push_shape(engine *e, const bina_loop *loop) {
    lua_State *L = e->core.lua;
    uint32_t count = 0, kept = 0;
    const bina_dependence *all = bina_dependences(loop, &count);
    bina_dependence *links = reserve(e, EDGES, count * sizeof *links);
    graph g = {loop, bina_loop_flow_of(loop), links, links, reserve(e, SCRATCH, loop->cfg->insn_count)};
    if (!g.flow) {
        luaL_error(L, "out of memory");
        return;
    }
    for (uint32_t i = 0; i < count; i++)
        if (!all[i].distance || !is_merge(&g, &all[i])) links[kept++] = all[i];
    g.end = links + kept;
    mark_sources(&g);
    lua_createtable(L, 0, 4);
    push_carried(L, &g);
    spread(&g, DATA, true);
    spread(&g, COUNTER, true);
    int by_data = push_branches(L, &g, DATA, "data_branches");
    push_branches(L, &g, 0, "fixed_branches");
    int by_count = push_branches(L, &g, COUNTER, "counted_branches");
    set_flag(L, "single_exit", by_count == 1);
    set_flag(L, "countable", by_count > 0 && !by_data);
}
