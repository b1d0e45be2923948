/* Hands Lua the detail behind an estimate: the critical chain, and each instruction's uops. */
#include "engine.h"
#include "fields.h"

static void push_link(const engine *e, const node *n, const edge *in, double latency) {
    const step *s = &e->steps[n->step];
    lua_State *L = e->core.lua;
    lua_createtable(L, 0, 6);
    set_integer(L, "address", s->op.address);
    set_text(L, "mnemonic", s->name);
    set_text(L, "class", bina_class_name(s->op.class_));
    set_flag(L, "chases", n->role == ROLE_LOAD && in->reg != BINA_NO_REG);
    set_text(L, "through", in->reg == BINA_NO_REG ? "memory" : bina_reg_name(e->isa, in->reg));
    set_integer(L, "distance", (uint64_t)in->distance);
    set_number(L, "latency", latency);
    append(L);
}

/* One link for each instruction, against the flow of values. */
void push_chain(const engine *e, const estimate *result) {
    lua_State *L = e->core.lua;
    double latency = 0;
    lua_newtable(L);
    int start = result->bounds[BOUND_RECURRENCE] > 0 ? result->chain : -1;
    for (int n = start, laps = 0; n >= 0 && laps < 2;) {
        const edge *in = &e->edges[e->policy[n]];
        bool enters = e->nodes[in->from].step != e->nodes[n].step || in->distance;
        if (enters && laps) push_link(e, &e->nodes[n], in, latency);
        latency = (enters ? 0 : latency) + in->latency;
        n = in->from;
        laps += n == start;
    }
    lua_setfield(L, -2, "chain");
}

static void push_uops(const engine *e, const step *s) {
    lua_State *L = e->core.lua;
    lua_newtable(L);
    for (const node *n = e->nodes + s->first_node; n < e->nodes + s->first_node + s->node_count; n++)
        for (int i = 0; n->cost && i < n->cost->kinds; i++) {
            lua_createtable(L, 0, 3);
            set_integer(L, "ports", open_ports(n, &n->cost->uops[i]));
            set_number(L, "count", (double)n->share * n->cost->uops[i].count);
            set_number(L, "hold", n->cost->uops[i].hold);
            append(L);
        }
    lua_setfield(L, -2, "uops");
}

void push_listing(const engine *e, const estimate *result) {
    lua_State *L = e->core.lua;
    lua_createtable(L, e->step_count, 0);
    for (const step *s = e->steps; s < e->steps + e->step_count; s++) {
        lua_createtable(L, 0, 8);
        set_integer(L, "address", s->op.address);
        set_text(L, "form", s->cost->form);
        set_integer(L, "slots", (uint64_t)s->slots);
        set_number(L, "latency", e->nodes[s->result].latency);
        if (step_loads(s)) set_number(L, "load_latency", e->nodes[s->first_node].latency);
        if (s->source >= 0) set_integer(L, "forwarded_from", e->steps[s->source].op.address);
        const reference *place = step_loads(s) ? &s->load : &s->store;
        if (place->operand >= 0 && place->regular) set_integer(L, "offset", place->address % PAGE);
        if (s->load.split > 0) set_number(L, "split", s->load.split);
        set_flag(L, e->core.in_order ? "paired" : "fused", s->fused);
        set_flag(L, "eliminated", s->eliminated);
        set_flag(L, "idiom", s->idiom);
        set_flag(L, "unlaminated", s->slots > s->decoded && step_loads(s));
        set_flag(L, "stalls", s->stalls && s->distance <= 1);
        set_flag(L, "estimated", !s->cost->known);
        push_uops(e, s);
        append(L);
    }
    lua_setfield(L, -2, "listing");
    lua_createtable(L, e->core.port_count, 0);
    for (int port = 0; port < e->core.port_count; port++) {
        lua_pushnumber(L, result->pressure[port]);
        append(L);
    }
    lua_setfield(L, -2, "pressure");
}
