/* The cheapest way to split a directed graph's vertices between two sides. */
#ifndef PROA_PASSES_MIN_CUT_H
#define PROA_PASSES_MIN_CUT_H

#include "base/heap.h"

enum { PROA_SOURCE, PROA_SINK, PROA_FIRST_VERTEX };
#define PROA_UNCUTTABLE (INT64_MAX / 2)

typedef struct proa_network {
    proa_heap heap;
    struct proa_edge *edges;
    int edge_count, vertex_count; /* the caller counts the vertices, from PROA_FIRST_VERTEX */
    bool has_failed;              /* memory ran out */
} proa_network;

/* It costs this much to put `from` with the source and `to` with the sink. */
void proa_add_edge(proa_network *network, int from, int to, int64_t cost);

/* Returns whether each vertex goes with the sink, which gets as few as it can; or NULL if memory
 * ran out. The list lies in the network's heap. */
const bool *proa_min_cut(proa_network *network);

#endif
