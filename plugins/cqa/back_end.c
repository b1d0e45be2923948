/* The bounds that come from the execution ports and the store path, and the estimate that all bounds make. */
#include "engine.h"

#include <math.h>
#include <string.h>

enum { MAX_SETS = 64 };

/* A simulation that ends this close above a bound only shows the error of its own short run. */
static const double SAME = 1.015;
/* The largest bound names the bottleneck unless the simulation exceeds it by more than this. */
static const double UNEXPLAINED = 1.2;
static const double MOST_DIVIDER_IDLING = 1.25; /* cycles for each divide */

typedef struct demand {
    uint32_t ports[MAX_SETS];
    double cycles[MAX_SETS];
    int count;
} demand;

static void add_demand(demand *d, uint32_t ports, double cycles) {
    int i = 0;
    while (i < d->count && d->ports[i] != ports) i++;
    if (i == MAX_SETS) return;
    if (i == d->count) d->cycles[d->count++] = 0;
    d->ports[i] = ports;
    d->cycles[i] += cycles;
}

/* The uops that can only use ports of a set must share that set. */
static void try_set(const core *c, const demand *d, uint32_t set, estimate *out) {
    double cycles = 0;
    for (int i = 0; i < d->count; i++)
        if (!(d->ports[i] & ~set)) cycles += d->cycles[i];
    cycles /= __builtin_popcount(set);
    bound which = set & c->dividers ? BOUND_DIVIDER : BOUND_PORTS;
    if (cycles <= out->bounds[which] + 1e-9) return;
    out->bounds[which] = cycles;
    if (which == BOUND_PORTS) out->busiest = set;
}

static void bound_ports(const engine *e, estimate *out) {
    demand d;
    d.count = 0;
    for (const node *n = e->nodes; n < e->nodes + e->node_count; n++)
        for (int i = 0; n->cost && i < n->cost->kinds; i++)
            add_demand(&d, open_ports(n, &n->cost->uops[i]),
                       (double)n->share * n->cost->uops[i].count * n->cost->uops[i].hold);
    for (int i = 0; i < d.count; i++) {
        uint32_t linked = d.ports[i];
        try_set(&e->core, &d, linked, out);
        for (int j = 0; j < d.count; j++) {
            if (j < i && d.ports[i] & d.ports[j]) try_set(&e->core, &d, d.ports[i] | d.ports[j], out);
            if (linked & d.ports[j]) linked |= d.ports[j];
        }
        try_set(&e->core, &d, linked, out);
    }
}

/* A divide starts through a pipe that other uops use too. The divider idles if one has it when it comes free. */
static double divider_conflicts(const engine *e) {
    uint32_t pipes = 0;
    int divides = 0, others = 0;
    for (const node *n = e->nodes; n < e->nodes + e->node_count; n++)
        if (n->cost && n->cost->uops[n->cost->kinds - 1].ports & e->core.dividers) {
            pipes |= n->cost->uops[0].ports;
            divides++;
        }
    for (const node *n = e->nodes; n < e->nodes + e->node_count; n++) {
        uint32_t ports = n->cost ? n->cost->uops[0].ports : 0;
        others += ports & pipes && __builtin_popcount(ports) == 2; /* one with more ports has gone elsewhere */
    }
    return fmin(others * e->core.divider_conflicts / 100.0, divides * MOST_DIVIDER_IDLING);
}

/* Haswell and Zen 3 save the registers' upper halves when SSE code follows 256-bit code, and restore them after it.
 */
static int count_transitions(const engine *e) {
    enum { CLEAN, DIRTY, SAVED } state = CLEAN;
    int count = 0;
    for (int pass = 0; pass < 2; pass++)
        for (const step *s = e->steps; s < e->steps + e->step_count; s++) {
            if (!strncmp(s->name, "vzero", 5)) state = CLEAN;
            if (!(s->op.flags & BINA_OP_SIMD)) continue;
            bool legacy = s->op.encoding == BINA_LEGACY, switches = state == (legacy ? DIRTY : SAVED);
            count += pass && switches;
            if (switches || s->op.width > 16) state = legacy ? SAVED : DIRTY;
        }
    return count;
}

void bound_back_end(engine *e, estimate *out) {
    bound_ports(e, out);
    if (e->core.divider_conflicts) out->bounds[BOUND_DIVIDER] += divider_conflicts(e);
    if (e->core.sse_transition && !e->aligned)
        out->bounds[BOUND_TRANSITIONS] = count_transitions(e) * e->core.sse_transition;
    out->bounds[BOUND_STORES] = e->commit_cycles;
    for (const step *s = e->steps; s < e->steps + e->step_count; s++)
        if (s->stalls && s->distance <= 1) out->bounds[BOUND_FORWARDING] += e->core.forwarding_stall;
}

/* No simulation can add to a chain that leaves the core mostly idle, or make up for the unknown time of a call. */
static bool is_settled(const engine *e, const estimate *out) {
    for (const step *s = e->steps; s < e->steps + e->step_count; s++)
        if (s->op.class_ == BINA_CLASS_CALL) return true;
    double others = fmax(out->bounds[BOUND_ISSUE], fmax(out->bounds[BOUND_PORTS], out->bounds[BOUND_DIVIDER]));
    return out->bounds[BOUND_RECURRENCE] > 4 * fmax(others, out->bounds[BOUND_ROB]);
}

void estimate_body(engine *e, bool simulated, estimate *out) {
    *out = (estimate){.chain = -1};
    e->node_count = e->slots = 0;
    e->split_stores = 0;
    if (!e->step_count) return;
    trace_addresses(e);
    build_graph(e);
    bound_recurrence(e, out);
    if (e->core.in_order) return run_in_order(e, out);
    bound_front_end(e, out);
    bound_back_end(e, out);
    out->bounds[BOUND_ROB] = out->longest * fmin(1, (double)e->slots / e->core.rob);
    out->bound = out->bounds[BOUND_RECURRENCE] > 1 ? BOUND_RECURRENCE : BOUND_PORTS; /* every counter takes a cycle */
    for (bound b = 0; b < BOUND_COUNT; b++)
        if (out->bounds[b] > out->bounds[out->bound] + 1e-6) out->bound = b;
    out->cycles = out->bounds[out->bound];
    bool matters = simulated && !is_settled(e, out);
    double cycles = matters || e->detailed ? simulate(e, out) : 0;
    if (!matters) return;
    if (cycles > out->cycles * UNEXPLAINED) out->bounds[out->bound = BOUND_SCHEDULER] = cycles;
    if (cycles > out->cycles * SAME) out->cycles = cycles;
}
