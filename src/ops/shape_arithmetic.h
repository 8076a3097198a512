/* Does a node's work on dims in place of numbers, so that the shapes a program computes are dims
 * too. A bool is a dim that is 0 or 1. */
#ifndef PROA_OPS_SHAPE_ARITHMETIC_H
#define PROA_OPS_SHAPE_ARITHMETIC_H

#include "ops/build.h"

/* Sets the elements of a node's result. Returns false if they cannot be had as dims. */
bool proa_compute_on_dims(proa_graph *graph, const proa_node *node, proa_dim *dims[PROA_MAX_RANK]);

#endif
