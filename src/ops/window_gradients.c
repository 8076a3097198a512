/* The gradients of convolutions and pools. */
#include "ops/gradients.h"
#include "ops/indexing.h"
#include "ops/math.h"

/* ---- Convolution ---- */

/* Each group's inputs and outputs change places, and the window is turned over. */
static proa_value *mirrored(proa_graph *graph, proa_value *filter, int64_t group_count) {
    proa_dims *dims = &graph->dims;
    proa_type type = filter->type;
    proa_dim *groups = proa_dim_constant(dims, group_count);
    proa_dim *split[] = {groups, proa_dim_div(dims, type.dims[0], groups), type.dims[1],
                         proa_dim_product(dims, type.dims + 2, type.rank - 2)};
    type.dims[0] = proa_dim_mul(dims, groups, split[2]);
    type.dims[1] = split[1];
    filter = proa_transpose(graph, proa_reshape(graph, filter, split, 4), (int64_t[]){0, 2, 1, 3});
    if (split[3] != dims->one) filter = proa_flip(graph, filter, 3);
    return proa_reshape(graph, filter, type.dims, type.rank);
}

/* With no stride this is an ordinary convolution, which has the faster kernels. */
static proa_value *by_image(proa_graph *graph, const proa_node *conv, proa_value *outer) {
    proa_dims *dims = &graph->dims;
    proa_attrs transposed = conv->attrs, plain = conv->attrs;
    proa_window *w = &transposed.conv.window, *full = &plain.conv.window;
    bool is_plain = true;
    for (int i = 0; i < outer->type.rank - 2; i++) {
        int64_t reach = (w->size[i] - 1) * w->dilation[i], stride = w->stride[i];
        full->before[i] = proa_dim_linear(dims, w->before[i], -1, reach);
        full->after[i] = proa_dim_linear(dims, w->after[i], -1, reach);
        is_plain &= stride == 1 && full->before[i]->least >= 0 && full->after[i]->least >= 0;
        proa_dim *read = proa_dim_linear(dims, outer->type.dims[2 + i], stride, reach + 1 - stride);
        w->after[i] = proa_dim_sub(dims, proa_dim_sub(dims, read, w->before[i]),
                                   conv->operands[0]->type.dims[2 + i]);
    }
    proa_value *operands[] = {outer, conv->operands[1]};
    if (!is_plain) return proa_build(graph, &proa_op_conv_transpose, operands, 2, &transposed);
    operands[1] = mirrored(graph, operands[1], plain.conv.groups);
    return proa_build(graph, &proa_op_conv, operands, 2, &plain);
}

/* What a negative `after` added to the result depends on nothing. */
static proa_value *by_spread_image(proa_graph *graph, const proa_node *node, proa_value *outer) {
    proa_dims *dims = &graph->dims;
    proa_attrs attrs = node->attrs;
    for (int axis = 2; outer && axis < outer->type.rank; axis++) {
        proa_dim **after = &attrs.conv.window.after[axis - 2];
        proa_dim *kept =
            proa_dim_add(dims, outer->type.dims[axis], proa_dim_min(dims, *after, dims->zero));
        outer = proa_slice(graph, outer, axis, dims->zero, kept, 1);
        *after = proa_dim_max(dims, *after, dims->zero);
    }
    return proa_build(graph, &proa_op_conv, (proa_value *[]){outer, node->operands[1]}, 2, &attrs);
}

proa_value *proa_grad_conv(proa_graph *graph, const proa_node *node, int index, proa_value *outer) {
    bool is_forward = node->op == &proa_op_conv;
    if (index == 0) return (is_forward ? by_image : by_spread_image)(graph, node, outer);
    int64_t all_but_channels = (1 << outer->type.rank) - 1 - (1 << 1);
    if (index == 2) return proa_reduce(graph, outer, all_but_channels, PROA_REDUCE_SUM);
    proa_value *x = node->operands[0], *images[] = {is_forward ? x : outer, is_forward ? outer : x};
    return proa_build(graph, &proa_op_filter_grad, images, 2, &node->attrs);
}

/* ---- Pooling ---- */

proa_value *proa_grad_pool(proa_graph *graph, const proa_node *node, int index, proa_value *outer) {
    const proa_op *op =
        node->op == &proa_op_pool ? &proa_op_pool_grad : &proa_op_adaptive_pool_grad;
    bool is_max = proa_pool_reduction(node) == PROA_REDUCE_MAX;
    proa_value *x = node->operands[index];
    proa_value *operands[] = {outer, is_max ? x : proa_zeros_like(graph, x), node->results[0]};
    return proa_build(graph, op, operands, 2 + is_max, &node->attrs);
}
