/* What-ifs: edits of the instruction list, which then goes through the same engine. */
#include "engine.h"

#include <lauxlib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Marks the steps that addresses and the loop's last branch depend on. With `addresses` false, only the branch. */
static bool *find_control(engine *e, bool addresses) {
    bool *marked = reserve(e, SCRATCH, (size_t)e->step_count);
    bina_regs wanted = 0;
    int last = e->step_count - 1;
    while (last > 0 && e->steps[last].op.flow != BINA_FLOW_BRANCH) last--;
    for (int pass = 0; pass < 2; pass++)
        for (int i = e->step_count; i--;) {
            const step *s = &e->steps[i];
            marked[i] = i == last || (s->op.writes & wanted && !(s->op.flags & (BINA_OP_SIMD | BINA_OP_X87)));
            wanted &= ~s->op.kills;
            if (marked[i]) wanted |= s->op.reads;
            if (addresses) wanted |= address_registers(s, &s->load) | address_registers(s, &s->store);
        }
    return marked;
}

/* What is left of a dropped instruction costs nothing and waits for nothing, but still gives its register a new value:
 * else its readers would wait for whatever wrote that register before. */
static void drop(engine *e, step *s) {
    s->cost = cost_named(&e->core, "@free", "-");
    s->op = (bina_op){.address = s->op.address, .writes = s->op.writes, .kills = s->op.kills, .size = s->op.size};
    s->load.operand = s->store.operand = -1;
    s->taken = false;
}

static bool is_scalar_integer(const step *s) {
    return !(s->op.flags & (BINA_OP_SIMD | BINA_OP_X87)) && s->op.flow == BINA_FLOW_NEXT;
}

static void clean(engine *e) {
    const bool *control = find_control(e, false);
    for (int i = 0; i < e->step_count; i++)
        if (!control[i] && is_scalar_integer(&e->steps[i])) drop(e, &e->steps[i]);
    e->aligned = true;
}

/* A packed instruction that does the work of each class: its float and integer names, and its operands. */
static const struct packed_form {
    const char *single, *twice, *integer, *operands;
} packed_forms[BINA_CLASS_COUNT] = {
    [BINA_CLASS_MOVE] = {"vmovaps", "vmovaps", "vmovaps", "V,V"},
    [BINA_CLASS_ADD] = {"vaddps", "vaddpd", "vpaddd", "V,V,V"},
    [BINA_CLASS_MUL] = {"vmulps", "vmulpd", "vpmulld", "V,V,V"},
    [BINA_CLASS_FMA] = {"vfmadd231ps", "vfmadd231pd", "vpmaddwd", "V,V,V"},
    [BINA_CLASS_DIV] = {"vdivps", "vdivpd", nullptr, "V,V,V"},
    [BINA_CLASS_SQRT] = {"vsqrtps", "vsqrtpd", nullptr, "V,V"},
    [BINA_CLASS_RECIPROCAL] = {"vmulps", "vmulpd", nullptr, "V,V,V"},
    [BINA_CLASS_MINMAX] = {"vmaxps", "vmaxpd", "vpmaxsd", "V,V,V"},
    [BINA_CLASS_LOGIC] = {"vandps", "vandps", "vandps", "V,V,V"},
    [BINA_CLASS_SHIFT] = {nullptr, nullptr, "vpslld", "V,V,i"},
    [BINA_CLASS_COMPARE] = {"vmaxps", "vmaxpd", "vpmaxsd", "V,V,V"},
    [BINA_CLASS_SELECT] = {"vandps", "vandps", "vandps", "V,V,V"},
    [BINA_CLASS_CONVERT] = {"vcvtdq2ps", "vcvtdq2ps", "vcvtdq2ps", "V,V"},
    [BINA_CLASS_SHUFFLE] = {"vunpcklps", "vunpcklps", "vunpcklps", "V,V,V"},
};

static const char *packed_name(const bina_op *op) {
    const struct packed_form *form = &packed_forms[op->class_];
    return !(op->flags & BINA_OP_FLOAT) ? form->integer : op->element_size == 4 ? form->single : form->twice;
}

static void make_packed(engine *e, step *s, int width) {
    access_width wide = WIDTH_X + (width > 16) + (width > 32);
    char operands[FORM_TEXT];
    snprintf(operands, sizeof operands, "%s", packed_forms[s->op.class_].operands);
    if (s->op.class_ == BINA_CLASS_MOVE && (step_loads(s) || step_stores(s))) operands[step_loads(s) ? 2 : 0] = 'm';
    for (char *at = operands; (at = strchr(at, 'V'));) *at = (char)('x' + (wide - WIDTH_X));
    s->cost = cost_named(&e->core, packed_name(&s->op), operands);
    s->load.width = s->store.width = wide;
    s->load.size = s->store.size = width;
    s->op.flags |= BINA_OP_SIMD;
    s->op.width = (uint8_t)width;
}

/* The bytes of data that a step handles; 0 for one that only helps, and that serves any number of elements. */
static int data_bytes(const step *s) {
    const bina_op *op = &s->op;
    bool copies = op->class_ == BINA_CLASS_MOVE, packed = op->flags & BINA_OP_PACKED;
    if (copies && (step_loads(s) || step_stores(s))) return step_loads(s) ? s->load.size : s->store.size;
    if (copies || op->class_ == BINA_CLASS_SHUFFLE || op->flags & BINA_OP_ZERO_IDIOM) return 0;
    if (op->flags & BINA_OP_FLOAT && (op->class_ == BINA_CLASS_LOGIC || op->class_ == BINA_CLASS_SELECT)) return 0;
    return packed ? op->width : op->flags & BINA_OP_SIMD ? op->element_size : op->operands[0].size;
}

static bool is_data(const step *s, bool control, bool integers) {
    return !control && s->cost->slots && s->op.flow == BINA_FLOW_NEXT && !(s->op.flags & BINA_OP_X87) &&
           (integers || s->op.flags & BINA_OP_SIMD);
}

/* The width of the body's arithmetic if all of that is packed, or else 0. */
static int packed_width(const engine *e) {
    int widest = 0;
    for (const step *s = e->steps; s < e->steps + e->step_count; s++) {
        if (!(s->op.flags & BINA_OP_SIMD) || s->op.class_ == BINA_CLASS_MOVE || !data_bytes(s)) continue;
        if (!(s->op.flags & BINA_OP_PACKED)) return 0;
        if (s->op.width > widest) widest = s->op.width;
    }
    return widest;
}

/* Whether a step fetches or places one element of a vector, from wherever that lies. A wider vector needs more. */
static bool moves_one_element(const engine *e, const step *s, int packed) {
    const reference *r = step_loads(s) ? &s->load : &s->store;
    if (!packed || (s->op.class_ != BINA_CLASS_MOVE && s->op.class_ != BINA_CLASS_SHUFFLE)) return false;
    if (r->operand < 0) return s->op.flags & BINA_OP_SIMD && s->op.writes & e->isa->general;
    return r->size <= 8 && (!r->regular || llabs(r->stride) > packed);
}

/* Gives each operation on data `width` bytes. The narrowest one sets how many iterations become one, and wider ones
 * are repeated to keep up. Shuffles that only feed scalar code go away. */
static double widen(engine *e, int width, bool integers) {
    int packed = packed_width(e), narrowest = width, count = 0;
    if (packed) trace_addresses(e);
    const bool *control = find_control(e, true);
    for (int i = 0; i < e->step_count; i++) {
        const step *s = &e->steps[i];
        int bytes = is_data(s, control[i], integers) && !moves_one_element(e, s, packed) ? data_bytes(s) : 0;
        if (bytes && bytes < narrowest) narrowest = bytes;
    }
    int factor = width / narrowest;
    for (int i = 0; i < e->step_count; i++) {
        step s = e->steps[i];
        int copies = control[i] || s.op.flow != BINA_FLOW_NEXT ? 1 : factor;
        if (is_data(&s, control[i], integers) && packed_name(&s.op) && !moves_one_element(e, &s, packed)) {
            copies = (factor * data_bytes(&s) + width - 1) / width;
            if (!copies) copies = s.op.class_ != BINA_CLASS_SHUFFLE || narrowest >= 16 || step_loads(&s);
            make_packed(e, &s, width);
        }
        step *edited = reserve(e, EDITED, (size_t)(count + copies) * sizeof s);
        while (copies--) edited[count++] = s;
    }
    buffer old = e->buffers[STEPS];
    e->buffers[STEPS] = e->buffers[EDITED];
    e->buffers[EDITED] = old;
    e->steps = e->buffers[STEPS].data;
    e->step_count = count;
    e->aligned = true;
    return factor;
}

/* Its memory operand becomes a register that is always ready. */
static void unload(engine *e, step *s) {
    if (!s->cost->kinds) s->cost = cost_named(&e->core, "@free", "-");
    s->op.reads = value_registers(s);
    s->load.operand = s->store.operand = -1;
    s->op.flags &= ~(unsigned)(BINA_OP_LOAD | BINA_OP_STORE | BINA_OP_ATOMIC);
}

/* lua/types/cqa.lua lists the changes. */
static void change_step(engine *e, step *s, const char *change) {
    const char *operands = strchr(change, ' ');
    if (!strcmp(change, "drop")) drop(e, s);
    if (!strcmp(change, "unload")) unload(e, s);
    if (!strcmp(change, "free")) s->cost = cost_named(&e->core, "@free", "-");
    if (!strcmp(change, "fresh")) s->fresh = s->op.visible_count > 0;
    if (!operands) return;
    char mnemonic[FORM_TEXT];
    snprintf(mnemonic, sizeof mnemonic, "%.*s", (int)(operands - change), change);
    s->cost = cost_named(&e->core, mnemonic, operands + 1);
    if (s->op.flags & BINA_OP_ATOMIC) unload(e, s);
}

static void change_steps(engine *e, lua_State *L) {
    for (step *s = e->steps; s < e->steps + e->step_count; s++, lua_pop(L, 1))
        if (lua_rawgeti(L, -1, (lua_Integer)s->op.address) == LUA_TSTRING) change_step(e, s, lua_tostring(L, -1));
}

static bool flag(lua_State *L, int options, const char *name) {
    lua_getfield(L, options, name);
    bool set = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return set;
}

double edit_body(engine *e, int options) {
    lua_State *L = e->core.lua;
    if (lua_getfield(L, options, "change") == LUA_TTABLE) change_steps(e, L);
    lua_getfield(L, options, "widen");
    lua_Integer width = lua_tointeger(L, -1);
    lua_pop(L, 2);
    luaL_argcheck(L, !width || width == 16 || width == 32 || width == 64, options, "widen must be 16, 32 or 64");
    e->independent = flag(L, options, "independent");
    e->aligned = flag(L, options, "aligned");
    if (!e->step_count) return 1;
    if (flag(L, options, "clean")) clean(e);
    return width ? widen(e, (int)width, flag(L, options, "integers")) : 1;
}
