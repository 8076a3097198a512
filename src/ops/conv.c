/* Convolution, its transpose and the gradient by its filter, over one to three spatial axes. */
#include "ops/gradients.h"
#include "ops/support.h"

#include <inttypes.h>

static const proa_attr_field conv_attrs[] = {PROA_WINDOW_ATTRS(conv),
                                             PROA_ATTR("groups", INT, ONE, conv.groups),
                                             PROA_ATTR("is_exact", INT, ONE, conv.is_exact),
                                             {0}};

/* Sets the window's size and the result's channels. */
static bool infer_channels(proa_graph *graph, proa_node *node, proa_type *result) {
    const proa_type *filter = &node->operands[1]->type;
    if (!proa_require_floats(graph, node) ||
        !proa_require_rank(graph, node->operands[0], 3, 2 + PROA_MAX_SPATIAL) ||
        !proa_require_rank(graph, node->operands[1], result->rank, result->rank))
        return false;
    if (proa_static_count(filter) <= 0)
        return proa_graph_fail(graph, PROA_UNSUPPORTED,
                               "a filter that is empty or changes in size is not supported");
    int64_t groups = node->attrs.conv.groups, whole = filter->dims[0]->number;
    if (groups < 1 || whole % groups)
        return proa_graph_fail(graph, PROA_BAD_MODEL,
                               "%" PRId64 " channels do not form %" PRId64 " groups", whole,
                               groups);
    for (int axis = 2; axis < filter->rank; axis++)
        node->attrs.conv.window.size[axis - 2] = filter->dims[axis]->number;

    proa_dim *grouped = proa_dim_linear(&graph->dims, filter->dims[1], groups, 0);
    bool forward = node->op == &proa_op_conv;
    proa_require(graph, result->dims[1], PROA_EQUAL, forward ? grouped : filter->dims[0],
                 "the image has the wrong number of channels");
    result->dims[1] = forward ? filter->dims[0] : grouped;
    return proa_require_vector(graph, node, 2, result->dims[1]);
}

static void infer_conv(proa_graph *graph, proa_node *node, proa_type *result) {
    if (!infer_channels(graph, node, result)) return;
    for (int axis = 2; axis < result->rank; axis++)
        result->dims[axis] =
            proa_window_places(graph, &node->attrs.conv.window, axis - 2, result->dims[axis]);
}

static void infer_conv_transpose(proa_graph *graph, proa_node *node, proa_type *result) {
    proa_dims *dims = &graph->dims;
    const proa_window *window = &node->attrs.conv.window;
    if (!infer_channels(graph, node, result)) return;
    for (int i = 0; i < result->rank - 2; i++) {
        proa_dim *span = proa_window_span(graph, window, i), **size = &result->dims[2 + i];
        if (!proa_require(graph, *size, PROA_AT_LEAST, dims->one, "the image is empty")) return;
        proa_dim *last = proa_dim_linear(dims, *size, window->stride[i], -window->stride[i]);
        *size = proa_dim_sub(dims, proa_dim_add(dims, last, span),
                             proa_dim_add(dims, window->before[i], window->after[i]));
        proa_require(graph, *size, PROA_AT_LEAST, dims->one, "the padding leaves no image");
    }
}

/* Where one tap of an output reads the image. Returns false if that is padding, or a gap. */
static bool locate_tap(const proa_launch *launch, const int64_t *output, const int64_t *tap,
                       int64_t *input) {
    const proa_window *window = &launch->node->attrs.conv.window;
    const proa_array *x = launch->operands;
    bool inside = true;
    for (int axis = 2; axis < x->rank; axis++) {
        int64_t stride = window->stride[axis - 2];
        int64_t reach = tap[axis] * window->dilation[axis - 2] -
                        proa_dim_value(launch, window->before[axis - 2]);
        if (launch->node->op == &proa_op_conv) {
            input[axis] = output[axis] * stride + reach;
        } else {
            input[axis] = (output[axis] - reach) / stride;
            inside &= (output[axis] - reach) % stride == 0;
        }
        inside &= input[axis] >= 0 && input[axis] < x->shape[axis];
    }
    return inside;
}

static void run_conv(const proa_launch *launch) {
    const proa_array *x = &launch->operands[0], *filter = &launch->operands[1];
    const proa_array *y = launch->results;
    bool forward = launch->node->op == &proa_op_conv;
    int64_t groups = launch->node->attrs.conv.groups;
    int64_t inputs = x->shape[1] / groups, outputs = y->shape[1] / groups;
    int64_t taps[PROA_MAX_RANK] = {1, 1};
    for (int axis = 2; axis < x->rank; axis++) taps[axis] = filter->shape[axis];

    PROA_EACH_INDEX (out, y->rank, y->shape) {
        if (proa_launch_is_late(launch)) return;
        int64_t channel = out.at[1], first = channel / outputs * inputs;
        int64_t in[PROA_MAX_RANK] = {out.at[0], first};
        int64_t weights = forward
                              ? channel * filter->strides[0]
                              : first * filter->strides[0] + channel % outputs * filter->strides[1];
        double sum = proa_load_bias(launch, channel);
        PROA_EACH_INDEX (tap, x->rank, taps) {
            if (!locate_tap(launch, out.at, tap.at, in)) continue;
            int64_t pixel = proa_offset(x, in), weight = weights + proa_offset(filter, tap.at);
            for (int64_t c = 0; c < inputs; c++)
                sum += proa_load(x, pixel + c * x->strides[1]) *
                       proa_load(filter, weight + c * filter->strides[forward]);
        }
        proa_store(y, proa_offset(y, out.at), sum);
    }
}

static double conv_flops(const proa_launch *launch) {
    const proa_array *filter = &launch->operands[1];
    return 2 * (double)proa_array_count(filter) / (double)filter->shape[0];
}

static double conv_transpose_flops(const proa_launch *launch) {
    return conv_flops(launch) * (double)proa_array_count(launch->operands) /
           (double)proa_array_count(launch->results);
}

const proa_op proa_op_conv = {
    .name = "conv",
    .fewest_operands = 2,
    .most_operands = 3,
    .attrs = conv_attrs,
    .fusion = PROA_FUSE_ANCHOR,
    .layout_rule = PROA_RULE_TO_CHANNELS_LAST,
    .infer = infer_conv,
    .gradient = proa_grad_conv,
    .reference = run_conv,
    .flops_per_element = conv_flops,
};

const proa_op proa_op_conv_transpose = {
    .name = "conv_transpose",
    .fewest_operands = 2,
    .most_operands = 3,
    .attrs = conv_attrs,
    .fusion = PROA_FUSE_ANCHOR,
    .layout_rule = PROA_RULE_TO_CHANNELS_LAST,
    .infer = infer_conv_transpose,
    .gradient = proa_grad_conv,
    .reference = run_conv,
    .flops_per_element = conv_transpose_flops,
};

/* ---- filter_grad ---- */

static void infer_filter_grad(proa_graph *graph, proa_node *node, proa_type *result) {
    if (!proa_require_floats(graph, node)) return;
    proa_dim *groups = proa_dim_constant(&graph->dims, node->attrs.conv.groups);
    result->dims[0] = node->operands[1]->type.dims[1];
    result->dims[1] = proa_dim_div(&graph->dims, result->dims[1], groups);
    for (int axis = 2; axis < result->rank; axis++)
        result->dims[axis] =
            proa_dim_constant(&graph->dims, node->attrs.conv.window.size[axis - 2]);
}

static void run_filter_grad(const proa_launch *launch) {
    const proa_array *x = &launch->operands[0], *outer = &launch->operands[1];
    const proa_array *filter = launch->results;
    const proa_window *window = &launch->node->attrs.conv.window;
    int64_t outputs = filter->shape[0] / launch->node->attrs.conv.groups;
    proa_array plane = *outer;
    plane.shape[1] = 1;
    PROA_EACH_INDEX (tap, filter->rank, filter->shape) {
        double sum = 0;
        PROA_EACH_INDEX (pixel, plane.rank, plane.shape) {
            int64_t in[PROA_MAX_RANK] = {pixel.at[0],
                                         tap.at[0] / outputs * filter->shape[1] + tap.at[1]};
            bool inside = true;
            for (int axis = 2; axis < x->rank; axis++) {
                in[axis] = pixel.at[axis] * window->stride[axis - 2] +
                           tap.at[axis] * window->dilation[axis - 2] -
                           proa_dim_value(launch, window->before[axis - 2]);
                inside &= in[axis] >= 0 && in[axis] < x->shape[axis];
            }
            int64_t out = proa_offset(outer, pixel.at) + tap.at[0] * outer->strides[1];
            if (inside) sum += proa_load(x, proa_offset(x, in)) * proa_load(outer, out);
        }
        proa_store(filter, proa_offset(filter, tap.at), sum);
    }
}

static double filter_grad_flops(const proa_launch *launch) {
    const proa_array *outer = &launch->operands[1];
    return 2 * (double)proa_array_count(outer) / (double)outer->shape[1];
}

const proa_op proa_op_filter_grad = {
    .name = "filter_grad",
    .fewest_operands = 2,
    .most_operands = 2,
    .attrs = (const proa_attr_field[]){PROA_WINDOW_ATTRS(conv),
                                       PROA_ATTR("groups", INT, ONE, conv.groups),
                                       {0}},
    .layout_rule = PROA_RULE_TO_ROWS,
    .infer = infer_filter_grad,
    .reference = run_filter_grad,
    .flops_per_element = filter_grad_flops,
};
