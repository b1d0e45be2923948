/* The cycle of dependences with the most latency for each iteration that it spans, by Howard's policy iteration:
 * each node follows one of its edges, and changes to a better one until none is left. */
#include "engine.h"

#include <math.h>

enum { MAX_ROUNDS = 200, UNSEEN = -1, DONE = -2 };
static const double EPSILON = 1e-6;

typedef struct label {
    double ratio, value; /* of the cycle that its policy leads to; the latency on the way, less ratio times distance */
    int mark;
} label;

static int next_of(const engine *e, int n) { return e->policy[n] < 0 ? n : e->edges[e->policy[n]].from; }

static double cycle_ratio(const engine *e, int start) {
    double latency = 0;
    int distance = 0, n = start;
    if (e->policy[n] < 0) return 0;
    do {
        latency += e->edges[e->policy[n]].latency;
        distance += e->edges[e->policy[n]].distance;
        n = next_of(e, n);
    } while (n != start);
    return latency / distance;
}

static double value_through(const label *labels, const edge *link) {
    return labels[link->from].value + link->latency - labels[link->from].ratio * link->distance;
}

/* Labels every node by the present policy, and notes the best cycle. */
static void evaluate(const engine *e, label *labels, int *trail, estimate *out) {
    for (int n = 0; n < e->node_count; n++) labels[n].mark = UNSEEN;
    out->bounds[BOUND_RECURRENCE] = 0;
    for (int start = 0; start < e->node_count; start++) {
        int length = 0, n = start;
        for (; labels[n].mark == UNSEEN; n = next_of(e, n)) labels[trail[length++] = n].mark = start;
        if (labels[n].mark == start) {
            labels[n].ratio = cycle_ratio(e, n);
            labels[n].mark = DONE;
            if (labels[n].ratio > out->bounds[BOUND_RECURRENCE] + EPSILON) {
                out->bounds[BOUND_RECURRENCE] = labels[n].ratio;
                out->chain = n;
            }
        }
        while (length--) {
            if (labels[trail[length]].mark == DONE) continue;
            const edge *link = &e->edges[e->policy[trail[length]]];
            labels[trail[length]] = (label){labels[link->from].ratio, value_through(labels, link), DONE};
        }
    }
}

static bool improve(engine *e, label *labels) {
    bool changed = false;
    for (int n = 0; n < e->node_count; n++)
        for (int i = e->nodes[n].first_edge; i < e->nodes[n].first_edge + e->nodes[n].edge_count; i++) {
            double gain = labels[e->edges[i].from].ratio - labels[n].ratio, value = value_through(labels, &e->edges[i]);
            if (gain < -EPSILON || (gain < EPSILON && value < labels[n].value + EPSILON)) continue;
            labels[n].ratio += gain;
            labels[n].value = value;
            e->policy[n] = i;
            changed = true;
        }
    return changed;
}

static double longest_chain(const engine *e, label *labels) {
    double longest = 0;
    for (int n = 0; n < e->node_count; n++) {
        const edge *link = &e->edges[e->nodes[n].first_edge];
        labels[n].value = 0;
        for (int i = 0; i < e->nodes[n].edge_count; i++, link++)
            if (!link->distance && labels[link->from].value + link->latency > labels[n].value)
                labels[n].value = labels[link->from].value + link->latency;
        longest = fmax(longest, labels[n].value + e->nodes[n].latency);
    }
    return longest;
}

/* On Zen 5, an add that runs beside a chain of other floating-point operations often costs one of them a cycle. */
static double adder_conflicts(const engine *e, int chain) {
    int adds = 0, links = 0, distance = 0, n = chain;
    for (const step *s = e->steps; s < e->steps + e->step_count; s++) adds += !!(s->cost->traits & CHAINS);
    do {
        unsigned traits = e->nodes[n].role == ROLE_COMPUTE ? e->steps[e->nodes[n].step].cost->traits : 0;
        adds -= !!(traits & CHAINS);
        links += (traits & (FLOAT_UNIT | CHAINS)) == FLOAT_UNIT;
        distance += e->edges[e->policy[n]].distance;
        n = next_of(e, n);
    } while (n != chain);
    return fmin(adds, (double)links / distance) * e->core.adder_conflicts / 100;
}

void bound_recurrence(engine *e, estimate *out) {
    size_t count = (size_t)e->node_count;
    label *labels = reserve(e, SCRATCH, count * (sizeof(label) + sizeof(int)));
    e->policy = reserve(e, POLICY, count * sizeof(int));
    out->longest = longest_chain(e, labels);
    for (int n = 0; n < e->node_count; n++) {
        labels[n] = (label){};
        e->policy[n] = -1;
    }
    for (int round = 0; round < MAX_ROUNDS && improve(e, labels); round++)
        evaluate(e, labels, (int *)(labels + count), out);
    if (e->core.adder_conflicts && out->chain >= 0) out->bounds[BOUND_RECURRENCE] += adder_conflicts(e, out->chain);
}
