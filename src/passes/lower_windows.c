/* Restates convolutions and pools in the forms that have fast kernels: a volume as a batch of
 * planes, a depthwise multiplier as repeated channels, and lone pixels as a matrix. Values are
 * reshaped with their channels last, where that takes no copy. */
#include "ops/indexing.h"
#include "passes/passes.h"

enum { DEEPEST_FILTER = 64 };

static proa_value *channels_last(proa_graph *graph, proa_value *x) {
    return x ? proa_move_axis(graph, x, 1, x->type.rank - 1) : NULL;
}

static proa_value *as_image(proa_graph *graph, proa_value *x, proa_dim *const *dims, int rank) {
    return proa_move_axis(graph, proa_reshape(graph, x, dims, rank), rank - 1, 1);
}

/* [n, d, h, w, c] to [n * d, c, h, w]. */
static proa_value *as_planes(proa_graph *graph, proa_value *volume) {
    if (!volume) return NULL;
    proa_dim *const *d = volume->type.dims;
    proa_dim *dims[] = {proa_dim_mul(&graph->dims, d[0], d[1]), d[2], d[3], d[4]};
    return as_image(graph, volume, dims, 4);
}

static void drop_depth(proa_window *w) {
    for (int i = 0; i < 2; i++) {
        w->size[i] = w->size[i + 1];
        w->stride[i] = w->stride[i + 1];
        w->dilation[i] = w->dilation[i + 1];
        w->before[i] = w->before[i + 1];
        w->after[i] = w->after[i + 1];
    }
}

/* ---- Convolution ---- */

static proa_value *pad_depth(proa_graph *graph, proa_value *volume, proa_dim *before,
                             proa_dim *after) {
    proa_dim *zero = graph->dims.zero;
    return proa_pad(graph, volume, (proa_dim *[]){zero, before, zero, zero, zero},
                    (proa_dim *[]){zero, after, zero, zero, zero}, PROA_PAD_CONSTANT, NULL);
}

/* Adds to `sum`, which may be NULL, what one plane of the filter makes of some planes of x. */
static proa_value *add_tap(proa_graph *graph, const proa_node *conv, int64_t tap,
                           proa_value *volume, proa_value *sum) {
    proa_dims *dims = &graph->dims;
    proa_value *filter =
        proa_slice(graph, conv->operands[1], 2, proa_dim_constant(dims, tap), dims->one, 1);
    proa_value *operands[] = {as_planes(graph, volume), proa_drop_axes(graph, filter, 1 << 2),
                              conv->operands[conv->operand_count - 1]};
    proa_attrs attrs = conv->attrs;
    drop_depth(&attrs.conv.window);
    proa_value *term = proa_build(graph, conv->op, operands, sum ? 2 : conv->operand_count, &attrs);
    return sum ? proa_binary(graph, PROA_ADD, term, sum) : term;
}

static proa_value *convolve_planes(proa_graph *graph, const proa_node *conv) {
    const proa_window *w = &conv->attrs.conv.window;
    proa_dim *const *y = conv->results[0]->type.dims;
    proa_value *x = channels_last(graph, conv->operands[0]), *sum = NULL;
    x = pad_depth(graph, x, w->before[0], w->after[0]);
    for (int64_t tap = 0; tap < w->size[0]; tap++) {
        proa_dim *first = proa_dim_constant(&graph->dims, tap * w->dilation[0]);
        sum = add_tap(graph, conv, tap, proa_slice(graph, x, 1, first, y[2], w->stride[0]), sum);
    }
    return as_image(graph, channels_last(graph, sum), (proa_dim *[]){y[0], y[2], y[3], y[4], y[1]},
                    5);
}

/* Every stride-th plane of the result is a sum over every stride-th tap. */
static proa_value *spread_planes(proa_graph *graph, const proa_node *conv) {
    proa_dims *dims = &graph->dims;
    const proa_window *w = &conv->attrs.conv.window;
    proa_dim *const *y = conv->results[0]->type.dims;
    int64_t stride = w->stride[0], lead = (w->size[0] - 1) * w->dilation[0] / stride;
    proa_dim *end = proa_dim_add(dims, w->before[0], y[2]);
    proa_dim *count = proa_dim_div(dims, proa_dim_linear(dims, end, 1, stride - 1),
                                   proa_dim_constant(dims, stride));
    proa_value *x =
        pad_depth(graph, channels_last(graph, conv->operands[0]), proa_dim_constant(dims, lead),
                  proa_dim_sub(dims, count, conv->operands[0]->type.dims[2]));

    proa_value *phases[DEEPEST_FILTER] = {0};
    for (int64_t tap = 0, reach = 0; tap < w->size[0]; tap++, reach += w->dilation[0]) {
        proa_dim *first = proa_dim_constant(dims, lead - reach / stride);
        proa_value **sum = &phases[reach % stride];
        *sum = add_tap(graph, conv, tap, proa_slice(graph, x, 1, first, count, 1), *sum);
    }
    proa_dim *shape[] = {y[0], count, dims->one, y[3], y[4], y[1]};
    for (int64_t phase = 0; phase < stride; phase++) {
        if (phases[phase]) {
            phases[phase] = proa_reshape(graph, channels_last(graph, phases[phase]), shape, 6);
        } else {
            proa_value *bias =
                conv->operand_count > 2 ? conv->operands[2] : proa_scalar(graph, PROA_F32, 0);
            phases[phase] = proa_broadcast(graph, bias, shape, 6);
        }
    }
    proa_dim *whole[] = {y[0], proa_dim_linear(dims, count, stride, 0), y[3], y[4], y[1]};
    proa_value *all = as_image(graph, proa_concat(graph, phases, (int)stride, 2), whole, 5);
    return proa_slice(graph, all, 2, w->before[0], y[2], 1);
}

static proa_value *repeat_channels(proa_graph *graph, const proa_node *conv) {
    proa_dim *const *filter = conv->operands[1]->type.dims;
    int64_t groups = conv->attrs.conv.groups, multiplier = filter[0]->number / groups;
    if (groups == 1 || multiplier == 1 || !proa_dim_is(filter[1], 1)) return NULL;
    int rank = conv->results[0]->type.rank;
    proa_value *x = proa_insert_axis(graph, channels_last(graph, conv->operands[0]), rank);
    if (!x) return NULL;
    proa_type type = x->type;
    type.dims[rank] = proa_dim_constant(&graph->dims, multiplier);
    x = proa_broadcast(graph, x, type.dims, rank + 1);
    type.dims[rank - 1] = filter[0];
    proa_value *operands[] = {as_image(graph, x, type.dims, rank), conv->operands[1],
                              conv->operands[conv->operand_count - 1]};
    proa_attrs attrs = conv->attrs;
    attrs.conv.groups = filter[0]->number;
    return proa_build(graph, conv->op, operands, conv->operand_count, &attrs);
}

/* A filter that is packed in each run is then read once for the batch, and not once an image. */
static proa_value *multiply_pixels(proa_graph *graph, const proa_node *conv) {
    const proa_type *y = &conv->results[0]->type;
    if (!proa_is_pointwise_conv(conv) || conv->operands[1]->is_constant || !proa_is_one_pixel(y) ||
        conv->attrs.conv.groups > 1)
        return NULL;
    int64_t spatial = (1 << y->rank) - 4;
    proa_value *operands[] = {
        proa_drop_axes(graph, conv->operands[0], spatial),
        proa_swap_last_axes(graph, proa_drop_axes(graph, conv->operands[1], spatial)),
        conv->operands[conv->operand_count - 1]};
    proa_attrs attrs = {.matmul.is_exact = conv->attrs.conv.is_exact};
    return proa_reshape(graph,
                        proa_build(graph, &proa_op_matmul, operands, conv->operand_count, &attrs),
                        y->dims, y->rank);
}

/* ---- Pooling ---- */

/* Each plane is pooled, and then the depth, as the height of an image whose rows are planes. */
static proa_value *pool_planes(proa_graph *graph, const proa_node *pool) {
    proa_dims *dims = &graph->dims;
    proa_dim *const *y = pool->results[0]->type.dims;
    proa_dim *area = proa_dim_mul(dims, y[3], y[4]);
    proa_attrs across = pool->attrs, down = pool->attrs;
    if (pool->op == &proa_op_pool) {
        proa_window *w = &down.pool.window;
        drop_depth(&across.pool.window);
        for (int i = 0; i < 2; i++) across.pool.overhang[i] = across.pool.overhang[i + 1];
        w->size[1] = w->stride[1] = w->dilation[1] = 1;
        w->before[1] = w->after[1] = down.pool.overhang[1] = dims->zero;
    } else {
        for (int i = 0; i < 2; i++) across.adaptive_pool.size[i] = y[3 + i];
        down.adaptive_pool.size[1] = area;
    }
    proa_value *x = as_planes(graph, channels_last(graph, pool->operands[0]));
    x = channels_last(graph, proa_build(graph, pool->op, &x, 1, &across));
    x = as_image(graph, x, (proa_dim *[]){y[0], pool->operands[0]->type.dims[2], area, y[1]}, 4);
    x = channels_last(graph, proa_build(graph, pool->op, &x, 1, &down));
    return as_image(graph, x, (proa_dim *[]){y[0], y[2], y[3], y[4], y[1]}, 5);
}

static proa_value *lower(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    bool is_pool = node->op == &proa_op_pool || node->op == &proa_op_adaptive_pool;
    if (!is_pool && node->op != &proa_op_conv && node->op != &proa_op_conv_transpose) return NULL;
    const proa_type *result = &node->results[0]->type;
    if (result->dtype != PROA_F32) return NULL;
    proa_value *product = multiply_pixels(graph, node);
    if (product) return product;
    if (result->rank < 5) return node->op == &proa_op_conv ? repeat_channels(graph, node) : NULL;
    if (is_pool) return pool_planes(graph, node);
    const proa_window *window = &node->attrs.conv.window;
    if (proa_max(window->size[0], window->stride[0]) > DEEPEST_FILTER) return NULL;
    return (node->op == &proa_op_conv ? convolve_planes : spread_planes)(graph, node);
}

void proa_lower_windows(proa_graph *graph) {
    proa_rewrite(graph, lower, NULL);
}
