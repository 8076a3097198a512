/* What is decided as a model runs: sizes that depend on data, branches, loops and arrays of
 * tensors. The rules of ops/build.h hold here too. */
#ifndef PROA_OPS_CONTROL_H
#define PROA_OPS_CONTROL_H

#include "ops/build.h"

/* The elements of a small int32 or int64 tensor, as dims, which are read during the run if they are
 * not known sooner. Those read saturate at twice PROA_MAX_DIM either way. Returns how many there
 * are, or 0 after an error. */
int proa_dims_of(proa_graph *graph, proa_value *x, proa_dim *dims[PROA_MAX_RANK]);
proa_dim *proa_dim_of(proa_graph *graph, proa_value *x); /* of a tensor with one element */

/* Builds a block from its arguments, and sets its results. It may use any value built before, and
 * it may be called more than once, when all that it built the last time is gone. */
typedef void proa_block_builder(proa_graph *graph, proa_value *const *arguments,
                                proa_value **results, void *user);

/* Builds something only to see whether that can be done, and drops it. Of its errors, the graph
 * keeps only those that are no fault of the model's, such as running out of memory. */
bool proa_can_build(proa_graph *graph, void (*build)(proa_graph *graph, void *user), void *user);

/* A condition is a bool with one element. The blocks have no arguments, and `count` results. One of
 * them may leave a result NULL, which says that nobody will read it after that branch; if both do,
 * it stays NULL. Results may be sparse, here and in a loop. */
bool proa_build_if(proa_graph *graph, proa_value *condition, proa_block_builder *build,
                   void *then_user, void *else_user, proa_value **results, int count);

/* The block takes the carried values, and gives the next condition and then the next of each.
 * `carried` holds their first values, and is set to their last. Their shapes may change. One that
 * the block never reads may start as NULL, and is NULL for as long as the block leaves it so. */
bool proa_build_while(proa_graph *graph, proa_value *condition, proa_block_builder *build,
                      void *user, proa_value **carried, int count);

/* Arrays hold tensors of one dtype and rank. Like every value they never change: a write gives a
 * new array. An index has one element, and writing at the length appends. */
proa_value *proa_array_create(proa_graph *graph);
proa_value *proa_array_write(proa_graph *graph, proa_value *list, proa_value *index, proa_value *x);
proa_value *proa_array_read(proa_graph *graph, proa_value *list, proa_value *index);
proa_value *proa_array_length(proa_graph *graph, proa_value *list); /* an int64 of rank 0 */
/* Concatenates the elements along an axis, or stacks them along a new one. */
proa_value *proa_array_join(proa_graph *graph, proa_value *list, int axis, bool stack);

#endif
