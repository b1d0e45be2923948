/* Edge profiling with few counters, after Ball and Larus. The arcs of a maximum spanning tree get none: their counts
 * follow from the others, since what flows into a node flows out. Every call and system call has an arc to the
 * outside, which keeps that true under exit, longjmp, exceptions and fork. */
#ifndef PATCH_FLOW_GRAPH_H
#define PATCH_FLOW_GRAPH_H

#include "patch/plan.h"

typedef enum arc_role {
    ARC_SOLVED,
    ARC_COUNTED, /* by the function's next plain counter */
    ARC_TRIPS    /* by the trip counters of the loop that its block heads */
} arc_role;

/* AT_BLOCK and AT_AFTER stand for the instructions from there up to the next call. */
typedef struct arc {
    uint32_t from, to; /* node 0 is the outside */
    place at;
    uint32_t index; /* BINA_NONE for a way out at a call in the middle of a block */
    arc_role role;
    double weight;
} arc;

typedef struct flow_graph {
    VEC(arc) arcs;
    uint32_t node_count, counter_count;
    uint32_t shape; /* tells this graph from another; never 0 */
} flow_graph;

/* The same graph gives the same result. Must run within an `attempt`. */
flow_graph flow_graph_of(const bina_cfg *cfg, bool trips, arena *memory);

enum { SHAPE_HAS_TRIPS = 2 }; /* a bit of `shape` */

#endif
