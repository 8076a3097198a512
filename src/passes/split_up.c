/* Spells an op in simpler ones where an engine or a device lacks it but takes them all, so that the
 * work stays there. These are the ops that earlier passes make out of such pieces. */
#include "device/kernels.h"
#include "ops/math.h"
#include "passes/passes.h"
#include "passes/place.h"

#include <math.h>

/* ---- The pieces ---- */

static proa_value *attention_in_pieces(proa_graph *graph, const proa_node *node) {
    proa_value *const *x = node->operands;
    proa_value *product = proa_matmul(graph, x[0], x[1]);
    if (!product) return NULL;
    const proa_type *type = &product->type;
    proa_value *scores = proa_affine(graph, product, node->attrs.scale, -0.0);
    if (node->operand_count > 4)
        scores = proa_select(graph, proa_with_number(graph, PROA_NOT_EQUAL, x[4], 0), scores,
                             proa_scalar(graph, type->dtype, 0));
    if (node->operand_count > 3) scores = proa_binary(graph, PROA_ADD, scores, x[3]);
    /* A mask never stretches the scores, though symbolic dims may not show that. */
    scores = proa_reshape(graph, scores, type->dims, type->rank);
    scores = proa_build(graph, &proa_op_softmax, &scores, 1, &(proa_attrs){.axis = type->rank - 1});
    return proa_matmul(graph, scores, x[2]);
}

static proa_value *norm_in_pieces(proa_graph *graph, const proa_node *node) {
    proa_value *x = node->operands[0];
    const proa_type *type = &x->type;
    int axis = (int)node->attrs.layer_norm.axis;
    int64_t axes = (1 << type->rank) - (1 << axis);
    if (!node->attrs.layer_norm.is_rms)
        x = proa_binary(graph, PROA_SUBTRACT, x, proa_reduce(graph, x, axes, PROA_REDUCE_MEAN));
    proa_value *variance =
        proa_reduce(graph, proa_binary(graph, PROA_MULTIPLY, x, x), axes, PROA_REDUCE_MEAN);
    variance = proa_affine(graph, variance, 1, node->attrs.layer_norm.epsilon);
    x = proa_binary(graph, PROA_DIVIDE, x, proa_unary(graph, PROA_SQRT, variance));
    for (int i = 1; i < node->operand_count; i++)
        x = proa_binary(
            graph, i == 1 ? PROA_MULTIPLY : PROA_ADD, x,
            proa_reshape(graph, node->operands[i], type->dims + axis, type->rank - axis));
    return x;
}

/* What an activation multiplies x by. */
static proa_value *gate_of(proa_graph *graph, proa_primitive activation, proa_value *x) {
    if (activation == PROA_SWISH) return proa_unary(graph, PROA_SIGMOID, x);
    if (activation == PROA_HARDSWISH)
        return proa_clamp(graph, proa_affine(graph, x, 1.0 / 6, 0.5), 0, 1);
    if (activation == PROA_GELU)
        return proa_affine(graph, proa_unary(graph, PROA_ERF, proa_affine(graph, x, M_SQRT1_2, 0)),
                           0.5, 0.5);
    const double slope = M_2_SQRTPI * M_SQRT1_2;
    proa_value *square = proa_binary(graph, PROA_MULTIPLY, x, x);
    proa_value *cubic =
        proa_binary(graph, PROA_MULTIPLY, x, proa_affine(graph, square, 0.044715 * slope, slope));
    return proa_affine(graph, proa_unary(graph, PROA_TANH, cubic), 0.5, 0.5);
}

static bool has_pieces(const proa_node *node) {
    return node->op == &proa_op_attention || node->op == &proa_op_layer_norm ||
           proa_is_gated(node->results[0]);
}

static proa_value *in_pieces(proa_graph *graph, const proa_node *node) {
    if (node->op == &proa_op_attention) return attention_in_pieces(graph, node);
    if (node->op == &proa_op_layer_norm) return norm_in_pieces(graph, node);
    proa_value *x = node->operands[0];
    return proa_binary(graph, PROA_MULTIPLY, x, gate_of(graph, node->chain->code->primitive, x));
}

/* ---- Who takes them ---- */

/* Whether the engine, or else the device, takes every node from `first` up to `end`. */
static bool are_taken(const proa_target *target, const proa_node *first, const proa_node *end) {
    bool by_engine = target->engine, by_device = target->device;
    for (const proa_node *node = first; node != end; node = node->next) {
        if (proa_tie_to_cpu(target, node)) return false;
        by_engine = by_engine && target->engine->claims(node);
        by_device = by_device && !proa_refusal(target->device, node);
    }
    return by_engine || by_device;
}

static proa_value *split(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    const proa_target *target = graph->target;
    const proa_node *before = node->previous;
    if (!has_pieces(node) || proa_tie_to_cpu(target, node) || are_taken(target, node, node->next))
        return NULL;
    proa_value *result = in_pieces(graph, node);
    if (!result) return NULL;
    if (proa_same_shape(&result->type, &node->results[0]->type) &&
        are_taken(target, before ? before->next : graph->region->first, node))
        return result;
    while (node->previous != before) proa_remove_node(graph, node->previous);
    return NULL;
}

void proa_split_up(proa_graph *graph) {
    const proa_target *target = graph->target;
    if (target && (target->device || target->engine)) proa_rewrite(graph, split, NULL);
}
