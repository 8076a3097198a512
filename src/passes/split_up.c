/* Spells an op in simpler ones where an engine or a device lacks it but takes them all, so that the
 * work stays there. These are the ops that earlier passes make out of such pieces, and those of
 * gradients. */
#include "device/kernels.h"
#include "ops/gradients.h"
#include "ops/indexing.h"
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

/* y where x lies strictly between two numbers, and elsewhere 0. */
static proa_value *between(proa_graph *graph, proa_value *x, double least, double most,
                           proa_value *y) {
    proa_dtype dtype = x->type.dtype;
    proa_value *zero = proa_zero(graph, dtype);
    y = proa_select(graph, proa_with_number(graph, PROA_LESS, x, most), y, zero);
    return proa_select(graph, proa_binary(graph, PROA_LESS, proa_scalar(graph, dtype, least), x), y,
                       zero);
}

static proa_value *slope_in_pieces(proa_graph *graph, const proa_node *node) {
    const proa_instruction *code = node->chain->code;
    proa_value *x = node->operands[code->x], *y = node->operands[code->y];
    if (code->primitive == PROA_CLAMP_GRAD) return between(graph, x, code->alpha, code->beta, y);
    proa_value *bend = between(graph, x, -3, 3, proa_affine(graph, x, 1.0 / 6, 0));
    proa_value *slope = proa_binary(graph, PROA_ADD, gate_of(graph, PROA_HARDSWISH, x), bend);
    return proa_binary(graph, PROA_MULTIPLY, y, slope);
}

/* [groups, a group's channels, every pixel of the batch] */
static proa_value *by_group(proa_graph *graph, proa_value *image, int64_t groups) {
    if (!(image = proa_move_axis(graph, image, 1, 0))) return NULL;
    const proa_type *type = &image->type;
    proa_dim *dims[] = {proa_dim_constant(&graph->dims, groups), NULL,
                        proa_dim_product(&graph->dims, type->dims + 1, type->rank - 1)};
    dims[1] = proa_dim_div(&graph->dims, type->dims[0], dims[0]);
    return proa_reshape(graph, image, dims, 3);
}

/* The gradient by one tap of each filter, from the pixels that it read: [outputs, inputs, 1]. */
static proa_value *by_tap(proa_graph *graph, const proa_node *node, proa_value *pixels) {
    const proa_type *filter = &node->results[0]->type;
    int64_t groups = node->attrs.conv.groups;
    proa_value *outer = node->operands[1], *sums;
    if (proa_dim_is(filter->dims[0], groups) && proa_dim_is(filter->dims[1], 1))
        sums = proa_reduce(graph, proa_binary(graph, PROA_MULTIPLY, pixels, outer),
                           (1 << filter->rank) - 3, PROA_REDUCE_SUM);
    else
        sums = proa_matmul(graph, by_group(graph, outer, groups),
                           proa_swap_last_axes(graph, by_group(graph, pixels, groups)));
    return proa_reshape(graph, sums,
                        (proa_dim *[]){filter->dims[0], filter->dims[1], graph->dims.one}, 3);
}

static proa_value *filter_grad_in_pieces(proa_graph *graph, const proa_node *node) {
    enum { MOST_TAPS = 256 };
    proa_dims *dims = &graph->dims;
    const proa_window *w = &node->attrs.conv.window;
    const proa_type *filter = &node->results[0]->type, *outer = &node->operands[1]->type;
    int64_t count = proa_dim_product(dims, filter->dims + 2, filter->rank - 2)->number;
    if (count > MOST_TAPS) return NULL;
    proa_dim *before[PROA_MAX_RANK] = {dims->zero, dims->zero};
    proa_dim *after[PROA_MAX_RANK] = {dims->zero, dims->zero};
    for (int axis = 2; axis < filter->rank; axis++)
        before[axis] = w->before[axis - 2], after[axis] = w->after[axis - 2];
    proa_value *x = proa_pad(graph, node->operands[0], before, after, PROA_PAD_CONSTANT, NULL);
    proa_value *taps[MOST_TAPS];
    for (int64_t tap = 0; tap < count; tap++) {
        proa_value *pixels = x;
        for (int64_t i = filter->rank - 3, rest = tap; i >= 0; rest /= w->size[i--]) {
            proa_dim *first = proa_dim_constant(dims, rest % w->size[i] * w->dilation[i]);
            pixels = proa_slice(graph, pixels, 2 + (int)i, first, outer->dims[2 + i], w->stride[i]);
        }
        taps[tap] = by_tap(graph, node, pixels);
    }
    return proa_reshape(graph, proa_concat(graph, taps, (int)count, 2), filter->dims, filter->rank);
}

static bool is_slope(const proa_value *x) {
    return proa_made_by(x, PROA_CLAMP_GRAD) || proa_made_by(x, PROA_HARDSWISH_GRAD);
}

static bool has_pieces(const proa_node *node) {
    return node->op == &proa_op_filter_grad || is_slope(node->results[0]) ||
           node->op == &proa_op_attention || node->op == &proa_op_layer_norm ||
           proa_is_gated(node->results[0]);
}

static proa_value *in_pieces(proa_graph *graph, const proa_node *node) {
    if (node->op == &proa_op_attention) return attention_in_pieces(graph, node);
    if (node->op == &proa_op_layer_norm) return norm_in_pieces(graph, node);
    if (node->op == &proa_op_filter_grad) return filter_grad_in_pieces(graph, node);
    if (is_slope(node->results[0])) return slope_in_pieces(graph, node);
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
    if (!proa_is_for_cpu_alone(graph)) proa_rewrite(graph, split, NULL);
}
