/* Reverse-mode differentiation. Unlike the other passes it runs while the graph is being built,
 * since its results are values to build on, and it only ever adds nodes. */
#ifndef PROA_PASSES_GRADIENTS_H
#define PROA_PASSES_GRADIENTS_H

#include "ops/build.h"

/* Sets out[i] to the gradient of the sum of `of` by by[i], as proa_builder_grad describes it.
 * Returns false once the graph has an error. */
bool proa_add_gradients(proa_graph *graph, proa_value *of, proa_value *const *by, size_t count,
                        proa_value **out);

/* If a value is a convolution by a filter that is no constant, with each channel then scaled or
 * shifted, builds it as a convolution alone. `with_input` also takes in a scale and shift of its
 * whole input. NULL if there is nothing to fold. What has another use is never folded away. */
proa_value *proa_fold_layer(proa_graph *graph, const proa_value *value, bool with_input);

#endif
