/* An in-order core with two pipes, as Knights Corner: walks the body with a scoreboard until its timing repeats. */
#include "engine.h"

#include <math.h>

enum { WARM = 4, MEASURED = 4, THREAD_GAP = 2 };

/* The second of a pair may not touch what the first writes, except that a branch may read its flags. */
static bool pairs(const engine *e, const step *first, const step *second) {
    bina_regs shared = first->op.writes & (second->op.reads | (second->op.writes & ~e->isa->flags));
    if (second->op.flow == BINA_FLOW_BRANCH) shared &= ~e->isa->flags;
    if (first->op.class_ == BINA_CLASS_STACK && second->op.class_ == BINA_CLASS_STACK)
        shared &= ~BINA_REG(e->isa->stack_pointer);
    for (const step *s = first; s <= second; s++)
        if (s->op.encoding == BINA_LEGACY && s->op.displacement_size && s->op.immediate_size) return false;
    return first->cost->traits & (PAIRS_FIRST | PAIRS_SECOND) && second->cost->traits & PAIRS_SECOND && !shared &&
           !first->taken && first->op.flow == BINA_FLOW_NEXT &&
           first->op.size + second->op.size <= e->core.predecode_bytes;
}

/* When its inputs are ready. An address is needed in an earlier stage than a value, and a load then costs nothing. */
static double ready_at(const engine *e, const step *s, const double *issued, int iteration) {
    double ready = 0;
    for (const node *n = e->nodes + s->first_node; n < e->nodes + s->first_node + s->node_count; n++)
        for (const edge *link = e->edges + n->first_edge; link < e->edges + n->first_edge + n->edge_count; link++) {
            int from = e->nodes[link->from].step;
            bool is_address = n->role != ROLE_COMPUTE && link->reg != BINA_NO_REG;
            if ((from == n->step && !link->distance) || link->distance > iteration) continue;
            double at = issued[(iteration - link->distance) * e->step_count + from] + link->latency;
            ready = fmax(ready, at + (is_address ? e->core.issue_delay : 0));
        }
    return ready;
}

static double held(const step *s) {
    double cycles = 0;
    for (int i = 0; i < s->cost->kinds; i++) cycles += s->cost->uops[i].count * (double)s->cost->uops[i].hold;
    return fmax(cycles, 1);
}

/* Cycles for one thread. It cannot issue in two cycles running, so other threads fill the gaps. */
void run_in_order(engine *e, estimate *out) {
    double *issued = reserve(e, SCRATCH, (size_t)e->step_count * (WARM + MEASURED) * sizeof *issued);
    double next = 0, begin = 0;
    for (int iteration = 0; iteration < WARM + MEASURED; iteration++) {
        double *now = issued + (size_t)iteration * (size_t)e->step_count;
        if (iteration == WARM) begin = next;
        out->groups = out->bounds[BOUND_ISSUE] = 0;
        for (int i = 0; i < e->step_count; i++) {
            step *s = &e->steps[i];
            double busy = held(s);
            now[i] = fmax(next, ready_at(e, s, issued, iteration));
            s->fused = i + 1 < e->step_count && pairs(e, s, s + 1);
            if (s->fused) {
                now[i + 1] = s[1].op.flow == BINA_FLOW_BRANCH && s[1].op.reads & s->op.writes
                                 ? now[i]
                                 : fmax(now[i], ready_at(e, s + 1, issued, iteration));
                i++;
            }
            next = now[i] + fmax(busy, THREAD_GAP);
            out->groups += busy;
            out->bounds[BOUND_ISSUE] += fmax(busy, THREAD_GAP);
        }
    }
    out->cycles = (next - begin) / MEASURED;
    out->bound = out->cycles <= out->bounds[BOUND_ISSUE] ? BOUND_ISSUE : BOUND_SCHEDULER;
    if (out->bounds[BOUND_RECURRENCE] >= out->cycles) out->bound = BOUND_RECURRENCE;
    out->bounds[out->bound] = out->cycles;
}
