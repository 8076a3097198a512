#ifndef PROA_IMPORT_WEIGHTS_H
#define PROA_IMPORT_WEIGHTS_H

#include "graph/graph.h"

#include <proa/weights.h>

/* Does the work of proa_builder_import_weights. Failure is the graph's error. */
proa_values proa_import_weights(proa_graph *graph, proa_weights *weights, proa_value *const *values,
                                proa_values inputs);

#endif
