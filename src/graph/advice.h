/* What to tell a user whose inputs fail a model's checks. */
#ifndef PROA_GRAPH_ADVICE_H
#define PROA_GRAPH_ADVICE_H

#include "graph/graph.h"

/* Adds to the error the nearby sizes that would pass, if it finds any. The inputs have the ranks
 * and the fixed dims of the graph's. Returns the error's code. */
proa_code proa_suggest_sizes(const proa_graph *graph, const proa_tensor *inputs, proa_error *error);

#endif
