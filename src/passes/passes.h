/* Graph to graph. A pass works on the current region, and reports failure as the graph's error. For
 * the CPU alone, any of them may be left out. */
#ifndef PROA_PASSES_PASSES_H
#define PROA_PASSES_PASSES_H

#include "ops/build.h"

/* Runs each pass that is not in `skip` (names joined by commas), up to and including the stage
 * `last`: "import", a pass's name, or NULL for all. */
proa_code proa_run_passes(proa_graph *graph, const char *skip, const char *last);

void proa_remove_dead_code(proa_graph *graph);
void proa_lower_windows(proa_graph *graph);
void proa_lower_quantized(proa_graph *graph);
void proa_fold_constants(proa_graph *graph);
void proa_merge_common_subexpressions(proa_graph *graph);
void proa_simplify(proa_graph *graph);
void proa_find_activations(proa_graph *graph);
void proa_find_norms(proa_graph *graph);
void proa_hoist_maps(proa_graph *graph);
void proa_fold_affines(proa_graph *graph);
void proa_remove_dead_channels(proa_graph *graph);
void proa_move_linear_ops(proa_graph *graph);
void proa_find_attention(proa_graph *graph);
void proa_find_likeliest(proa_graph *graph);
void proa_split_up(proa_graph *graph);
void proa_partition_for_engine(proa_graph *graph);
void proa_find_pyramids(proa_graph *graph);
void proa_place(proa_graph *graph);
void proa_fuse(proa_graph *graph);
void proa_schedule(proa_graph *graph);
void proa_overlap(proa_graph *graph);
void proa_assign_layouts(proa_graph *graph);

/* Has each region's outputs computed into packed rows of their own, by adding copies where needed.
 * It ends with the second, which moves those that update state into its memory. */
void proa_isolate_outputs(proa_graph *graph);
void proa_place_updates(proa_graph *graph);

/* Shows each node to the rule, in order. The rule may build nodes, which go before that one, and
 * return a value to replace its result; then whatever that leaves unused is removed, and a
 * replacement that is new is shown to the rule in turn. A node that starts a stage is never shown,
 * moved or removed, since any later dim may depend on it. Nor is a collective, or a node with
 * several results, shown. */
typedef proa_value *proa_rule(proa_graph *graph, proa_node *node, void *state);
void proa_rewrite(proa_graph *graph, proa_rule *rule, void *state);

/* Whether the graph is meant for a device; or for neither a device nor an engine. */
bool proa_is_for_device(const proa_graph *graph);
bool proa_is_for_cpu_alone(const proa_graph *graph);

/* Whether no result of a node is used, and it neither starts a stage nor is a collective. */
bool proa_is_dead(const proa_node *node);

/* Removes a node whose results are unused, and whatever only it used. */
void proa_remove_node(proa_graph *graph, proa_node *node);

/* The producer of a value that has one use, if it is this op and has no epilogue. */
proa_node *proa_private_producer(const proa_value *value, const proa_op *op);

/* Whether a node, which may be NULL, is a float32 product or ungrouped convolution, with constant
 * weights and no epilogue. */
bool proa_is_dense_layer(const proa_node *node);

/* Whether each pixel of a node's result is a convolution of that pixel alone. */
bool proa_is_pointwise_conv(const proa_node *node);

/* Whether an image has size 1 along each spatial axis. */
bool proa_is_one_pixel(const proa_type *image);

/* The instruction that makes a value, if that is this primitive alone. */
const proa_instruction *proa_made_by(const proa_value *value, proa_primitive primitive);

/* Whether a value is made by an activation that is x times a gate of x. */
bool proa_is_gated(const proa_value *x);

/* A value as x * alpha + beta. Division by a number is one too, but only a pattern may treat it so:
 * a product with the reciprocal may round to the other side of a whole number. */
typedef struct proa_line {
    proa_value *x;
    double alpha, beta;
} proa_line;
proa_line proa_line_of(proa_value *value);

/* An operand of the instruction that makes a value: 0 is its x, 1 its y and 2 its z. */
proa_value *proa_operand_of(const proa_value *value, int index);

/* A constant whose dims are constants, and whose bytes are all 0; and one that is a layer's bias.
 */
proa_value *proa_add_zeros(proa_graph *graph, const proa_type *type);
proa_value *proa_zero_bias(proa_graph *graph, proa_dim *channels);

/* A value that was just built, as a constant if its operands are. Its node is then removed. */
proa_value *proa_folded(proa_graph *graph, proa_value *x);

/* A constant with the same elements, which must be as many as the dims ask for. */
proa_value *proa_reshape_constant(proa_graph *graph, proa_value *constant, proa_dim *const *dims,
                                  int rank);

#endif
