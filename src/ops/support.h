/* What the ops' inference and reference kernels share. */
#ifndef PROA_OPS_SUPPORT_H
#define PROA_OPS_SUPPORT_H

#include "ops/array.h"
#include "ops/ops.h"

/* ---- Inference. Each returns false once the graph has an error. ---- */

/* The node's own operands must have one dtype, and it must be float32 or float64. */
bool proa_require_floats(proa_graph *graph, const proa_node *node);
bool proa_require_numbers(proa_graph *graph, const proa_node *node); /* or a bool or an integer */
bool proa_require_rank(proa_graph *graph, const proa_value *value, int least, int most);
bool proa_require_axis(proa_graph *graph, const proa_value *value, int64_t axis);

/* `what` is as for proa_require. */
bool proa_require_shape(proa_graph *graph, const proa_value *x, proa_dim *const *dims, int rank,
                        const char *what);

/* The operand at `index`, if the node has it, must be a vector of this length. */
bool proa_require_vector(proa_graph *graph, const proa_node *node, int index, proa_dim *length);

bool proa_require_indices(proa_graph *graph, const proa_value *x);
bool proa_require_same_dtype(proa_graph *graph, const proa_value *a, const proa_value *b);
bool proa_require_broadcast(proa_graph *graph, const proa_value *x, const proa_type *to);

/* Broadcasts `rank` dims into the result's, aligned at their ends. */
bool proa_broadcast_into(proa_graph *graph, proa_type *result, proa_dim *const *dims, int rank);

/* Checks one axis of a window, and returns how many cells it spans. */
proa_dim *proa_window_span(proa_graph *graph, const proa_window *window, int axis);

/* How many places a window has along an axis of `length` cells, which its padding extends. */
proa_dim *proa_window_places(proa_graph *graph, const proa_window *window, int axis,
                             proa_dim *length);

/* Makes a type cover another, by setting to NULL each dim that differs or is not known before
 * `stage`. Returns whether it changed. A different dtype or rank is an error. */
bool proa_widen_type(proa_graph *graph, proa_type *type, const proa_type *other, int stage);

/* The padding, at both ends together, that gives a window ceil(length / stride) places. */
proa_dim *proa_same_padding(proa_dims *dims, proa_dim *length, int64_t span, int64_t stride);

/* Maps the first `rank` axes to themselves, and the rest to none. */
void proa_identity_map(proa_graph *graph, int rank, proa_index_map *map);

#define PROA_WINDOW_ATTRS(op)                                                                      \
    PROA_ATTR("size", INT, PER_SPATIAL, op.window.size),                                           \
        PROA_ATTR("stride", INT, PER_SPATIAL, op.window.stride),                                   \
        PROA_ATTR("dilation", INT, PER_SPATIAL, op.window.dilation),                               \
        PROA_ATTR("before", DIM, PER_SPATIAL, op.window.before),                                   \
        PROA_ATTR("after", DIM, PER_SPATIAL, op.window.after)

/* ---- Reference kernels ---- */

/* These take any real dtype. For exact integers, see base/numbers.h. */
double proa_load(const proa_array *array, int64_t offset);
void proa_store(const proa_array *array, int64_t offset, double number);

/* The element of an optional bias, the third operand. */
static inline double proa_load_bias(const proa_launch *launch, int64_t index) {
    if (proa_own_operands(launch->node) < 3) return 0;
    return proa_load(&launch->operands[2], index * launch->operands[2].strides[0]);
}

/* The arithmetic of an op that does one thing with each element of its operand. */
double proa_reads_per_element(const proa_launch *launch);

/* Runs a node whose sizes are all constant, on packed rows of `dtype`, or of each value's own dtype
 * if that is PROA_DTYPE_COUNT. Returns false if some size is not constant. */
bool proa_evaluate(proa_graph *graph, const proa_node *node, proa_dtype dtype,
                   void *const *operands, void *result);

#endif
