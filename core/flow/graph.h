/* Dominators and loops, on a plain directed graph. */
#ifndef FLOW_GRAPH_H
#define FLOW_GRAPH_H

#include "base/arena.h"

#include <bina/binary.h>

typedef struct arc {
    uint32_t from, to;
} arc;

/* Node N's neighbours are at[first[N]] up to at[first[N + 1]]. */
typedef struct adjacency {
    uint32_t *first, *at;
} adjacency;

/* A graph with its depth-first search. Ranks number the nodes in preorder from 1; rank 0 is a virtual root above the
 * real ones, and stands for "not reached" in `rank`. */
typedef struct graph {
    arena *memory;
    uint32_t count, reached;
    adjacency successors, predecessors;
    bool *is_root;
    uint32_t *rank;                 /* of each node */
    uint32_t *node, *parent, *last; /* by rank; `last` is the highest rank in the subtree */
    uint32_t *order;                /* the reached nodes, root after root, each root's in reverse postorder */
} graph;

graph graph_search(arena *memory, uint32_t count, const arc *arcs, uint32_t arc_count, const index_vec *roots);

/* Each node's immediate dominator, or BINA_NONE. */
uint32_t *graph_dominators(const graph *self);

/* A loop is a strongly connected region, and its header the node that the search met first. The loops inside it are
 * those of the region without the arcs to its header. */
typedef struct loop_forest {
    uint32_t
        *header; /* for each node: that of the innermost loop around it, not counting a loop that it heads itself */
    bool *heads, *irreducible;
} loop_forest;

loop_forest graph_loops(const graph *self);

#endif
