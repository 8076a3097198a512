/* Reverse-mode differentiation. Unlike the other passes it runs while the graph is being built,
 * since its results are values to build on, and it only ever adds nodes. */
#ifndef PROA_PASSES_GRADIENTS_H
#define PROA_PASSES_GRADIENTS_H

#include "ops/build.h"

/* Sets out[i] to the gradient of the sum of `of` by by[i], as proa_builder_grad describes it.
 * Returns false once the graph has an error. */
bool proa_add_gradients(proa_graph *graph, proa_value *of, proa_value *const *by, size_t count,
                        proa_value **out);

/* ---- fold_layers.c ---- */

/* If a value is its operand, scaled or shifted alike over each channel: that operand. Else NULL. */
proa_value *proa_before_channel_step(const proa_value *value);

/* Whether such steps lead back to a convolution with a filter that is no constant, by way of values
 * that have no other use. */
bool proa_is_foldable_layer(const proa_value *value);

/* Builds the one convolution that gives such a value. */
proa_value *proa_fold_layer(proa_graph *graph, const proa_value *value);

#endif
