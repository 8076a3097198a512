/* A tensor's size, as PROA_MAX_TENSOR_BYTES limits it. */
#ifndef PROA_GRAPH_BULK_H
#define PROA_GRAPH_BULK_H

#include "graph/graph.h"

proa_dim *proa_bulk_of(proa_graph *graph, const proa_type *type);

/* The graph and the plan hold each value to the limit. This does so for a tensor that a kernel
 * steps through, but that is no value. */
bool proa_require_bulk(proa_graph *graph, const proa_type *type);

#endif
