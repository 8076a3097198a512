/* ONNX's ops that slide a window: convolution and pooling. */
#include "import/onnx/rules.h"
#include "ops/support.h"
#include "ops/vision.h"

enum auto_pad { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER };

static enum auto_pad read_auto_pad(proa_call *call) {
    static const char *const names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    return proa_arg_given(call, "auto_pad") ? proa_arg_choice(call, "auto_pad", names) : EXPLICIT;
}

/* The number of x's spatial axes; 0 after an error. */
static int count_spatial(proa_call *call) {
    if (call->x->type.rank > 2 + PROA_MAX_SPATIAL)
        PROA_REFUSE(call, "more than %d spatial axes are not supported", PROA_MAX_SPATIAL);
    proa_value *x = proa_onnx_ranked(call, "x", 3, 2 + PROA_MAX_SPATIAL);
    return x ? x->type.rank - 2 : 0;
}

/* The size is the filter's, if there is one. */
static bool read_window(proa_call *call, int spatial, const proa_value *filter,
                        proa_window *window) {
    int64_t pads[2 * PROA_MAX_SPATIAL] = {0};
    if (!filter && !proa_arg_given(call, "kernel_shape"))
        PROA_INVALID(call, "'kernel_shape' is missing");
    proa_read_window_numbers(call, "kernel_shape", spatial, 1, window->size);
    proa_read_window_numbers(call, "strides", spatial, 1, window->stride);
    proa_read_window_numbers(call, "dilations", spatial, 1, window->dilation);
    if (read_auto_pad(call) == EXPLICIT)
        proa_read_window_numbers(call, "pads", 2 * spatial, 0, pads);
    for (int i = 0; i < spatial; i++) {
        /* The core op refuses a filter whose size varies or is out of range. */
        if (filter && filter->type.rank == spatial + 2)
            window->size[i] = proa_limit(filter->type.dims[2 + i]->number, 1, PROA_MAX_WINDOW);
        window->before[i] = proa_dim_constant(call->dims, pads[i]);
        window->after[i] = proa_dim_constant(call->dims, pads[spatial + i]);
    }
    return !proa_call_failed(call);
}

/* A total that is negative all goes after. */
static void share_padding(proa_call *call, proa_dim *total, proa_window *window, int axis) {
    proa_dims *dims = call->dims;
    proa_dim *shared = proa_dim_max(dims, total, dims->zero);
    shared = proa_dim_linear(dims, shared, 1, read_auto_pad(call) != SAME_UPPER);
    window->before[axis] = proa_dim_div(dims, shared, proa_dim_constant(dims, 2));
    window->after[axis] = proa_dim_sub(dims, total, window->before[axis]);
}

static bool read_sliding_window(proa_call *call, const proa_value *filter, proa_window *window) {
    int spatial = count_spatial(call);
    if (!read_window(call, spatial, filter, window)) return false;
    for (int i = 0; read_auto_pad(call) >= SAME_UPPER && i < spatial; i++) {
        proa_dim *total = proa_same_padding(call->dims, call->x->type.dims[2 + i],
                                            proa_span_of(window, i), window->stride[i]);
        share_padding(call, total, window, i);
    }
    return true;
}

/* ---- Convolution ---- */

bool proa_onnx_read_conv(proa_call *call, const proa_value *filter, proa_attrs *attrs) {
    *attrs = (proa_attrs){.conv.groups = proa_arg_int(call, "group", 1)};
    return filter && read_sliding_window(call, filter, &attrs->conv.window);
}

static proa_value *convolve(proa_call *call, const proa_op *op, proa_value *x,
                            const proa_attrs *attrs) {
    proa_value *operands[] = {x, proa_arg_tensor(call, "filter"),
                              proa_arg_optional_tensor(call, "bias")};
    return proa_build(call->graph, op, operands, operands[2] ? 3 : 2, attrs);
}

proa_value *proa_onnx_conv(proa_call *call) {
    proa_attrs attrs;
    if (!proa_onnx_read_conv(call, proa_arg_tensor(call, "filter"), &attrs)) return NULL;
    return convolve(call, &proa_op_conv, call->x, &attrs);
}

proa_value *proa_onnx_conv_transpose(proa_call *call) {
    proa_dims *dims = call->dims;
    proa_attrs attrs = {.conv.groups = proa_arg_int(call, "group", 1)};
    proa_window *window = &attrs.conv.window;
    int64_t extension[PROA_MAX_SPATIAL];
    proa_dim *wanted[PROA_MAX_RANK];
    int spatial = count_spatial(call),
        count = proa_onnx_dims(call, "output_shape", wanted, spatial + 2);
    proa_read_window_numbers(call, "output_padding", spatial, 0, extension);
    if (count && count < spatial) return PROA_INVALID(call, "'output_shape' is too short");
    if (!read_window(call, spatial, proa_arg_tensor(call, "filter"), window)) return NULL;
    for (int i = 0; i < spatial; i++) {
        if (count || read_auto_pad(call) >= SAME_UPPER) {
            proa_dim *size =
                count ? wanted[count - spatial + i]
                      : proa_dim_linear(dims, call->x->type.dims[2 + i], window->stride[i], 0);
            window->before[i] = window->after[i] = dims->zero;
            proa_dim *excess = proa_dim_sub(dims, proa_spread_size(dims, call->x, window, i), size);
            share_padding(call, proa_dim_linear(dims, excess, 1, extension[i]), window, i);
        }
        window->after[i] = proa_dim_linear(dims, window->after[i], 1, -extension[i]);
    }
    return convolve(call, &proa_op_conv_transpose, call->x, &attrs);
}

proa_value *proa_onnx_deform_conv(proa_call *call) {
    proa_value *filter = proa_arg_tensor(call, "filter");
    proa_attrs attrs;
    if (!proa_onnx_read_conv(call, filter, &attrs)) return NULL;
    proa_value *y = proa_deformable_conv(
        call->graph, call->x, filter, proa_arg_tensor(call, "offsets"),
        proa_arg_optional_tensor(call, "mask"), proa_arg_int(call, "offset_group", 1), &attrs);
    proa_value *bias = proa_onnx_along(call, proa_arg_optional_tensor(call, "bias"), 1, 4);
    return proa_onnx_apply_optional(call, PROA_ADD, y, bias);
}

proa_value *proa_onnx_causal_conv(proa_call *call) {
    static const char *const activations[] = {"none", "silu", "swish", NULL};
    proa_graph *graph = call->graph;
    proa_value *x = proa_onnx_ranked(call, "x", 3, 3),
               *filter = proa_onnx_ranked(call, "filter", 3, 3);
    proa_attrs attrs;
    if (!proa_onnx_read_conv(call, filter, &attrs)) return NULL;
    proa_read_window_numbers(call, "dilation", 1, 1, attrs.conv.window.dilation);
    attrs.conv.groups = filter->type.dims[0]->number;
    proa_dim *kept = proa_dim_constant(call->dims, proa_span_of(&attrs.conv.window, 0) - 1);
    proa_value *state = proa_arg_optional_tensor(call, "state");
    state = proa_broadcast(graph, state ? state : proa_scalar(graph, x->type.dtype, 0),
                           (proa_dim *[]){x->type.dims[0], x->type.dims[1], kept}, 3);
    proa_value *whole = proa_concat(graph, (proa_value *[]){state, x}, 2, 2);
    call->more_results[1] = proa_slice(graph, whole, 2, x->type.dims[2], kept, 1);
    if (x->type.dims[2] == call->dims->zero) return x;
    proa_value *y = convolve(call, &proa_op_conv, whole, &attrs);
    return proa_arg_choice(call, "activation", activations) ? apply(call, PROA_SWISH, y) : y;
}

proa_value *proa_onnx_columns_to_image(proa_call *call) {
    proa_dim *sizes[PROA_MAX_SPATIAL];
    proa_window window = {0};
    int spatial = proa_onnx_dims(call, "image_shape", sizes, PROA_MAX_SPATIAL);
    if (!read_window(call, spatial, NULL, &window)) return NULL;
    return proa_fold_columns(call->graph, call->x, sizes, spatial, &window);
}

/* ---- Pooling ---- */

/* In ceil mode the last window may hang over the end, but may not start in the padding. */
static bool read_pool(proa_call *call, int reduction, proa_attrs *attrs) {
    proa_dims *dims = call->dims;
    proa_window *window = &attrs->pool.window;
    *attrs = (proa_attrs){.pool.reduction = reduction};
    if (!read_sliding_window(call, NULL, window)) return false;
    bool rounds_up = proa_arg_int(call, "ceil_mode", 0) && read_auto_pad(call) < SAME_UPPER;
    for (int i = 0; i < call->x->type.rank - 2; i++) {
        int64_t room = proa_span_of(window, i) - 1 - window->after[i]->number;
        attrs->pool.overhang[i] =
            proa_dim_constant(dims, rounds_up ? proa_limit(room, 0, window->stride[i] - 1) : 0);
    }
    return true;
}

proa_value *proa_onnx_average_pool(proa_call *call) {
    bool counts_padding = proa_arg_int(call, "count_include_pad", 0);
    proa_attrs attrs;
    if (!read_pool(call, counts_padding ? PROA_REDUCE_PADDED_MEAN : PROA_REDUCE_MEAN, &attrs))
        return NULL;
    return proa_build(call->graph, &proa_op_pool, &call->x, 1, &attrs);
}

static proa_value *to_power_p(proa_call *call) {
    return with(call, PROA_POWER, apply(call, PROA_ABS, call->x), proa_arg_real(call, "p", 2));
}

static proa_value *root_p(proa_call *call, proa_value *sum) {
    return with(call, PROA_POWER, sum, 1 / proa_arg_real(call, "p", 2));
}

proa_value *proa_onnx_lp_pool(proa_call *call) {
    proa_attrs attrs;
    if (!read_pool(call, PROA_REDUCE_PADDED_MEAN, &attrs)) return NULL;
    return root_p(call, proa_pool_sums(call, to_power_p(call), attrs));
}

/* Indices into all of x, in which an image may be counted with its first axis fastest. */
static proa_value *pool_indices(proa_call *call, proa_value *x, const proa_attrs *attrs) {
    proa_graph *graph = call->graph;
    proa_type planes = call->x->type;
    proa_value *indices = proa_max_pool_indices(graph, x, attrs), *transposed = NULL;
    proa_dim *area = proa_dim_product(call->dims, planes.dims + 2, planes.rank - 2);
    for (int i = planes.rank - 1; i >= 2; i--) {
        proa_value *size = dim_as(call, PROA_I64, planes.dims[i]);
        planes.dims[i] = call->dims->one;
        if (!proa_arg_int(call, "storage_order", 0)) continue;
        proa_value *place = proa_binary(graph, PROA_REMAINDER, indices, size);
        transposed = transposed ? plus(call, times(call, transposed, size), place) : place;
        indices = over(call, indices, size);
    }
    proa_value *starts = proa_iota(graph, proa_dim_product(call->dims, planes.dims, 2));
    starts = times(call, starts, dim_as(call, PROA_I64, area));
    return plus(call, transposed ? transposed : indices,
                proa_reshape(graph, starts, planes.dims, planes.rank));
}

proa_value *proa_onnx_max_pool(proa_call *call) {
    proa_dtype dtype = call->x->type.dtype;
    proa_value *x = dtype == PROA_I8 || dtype == PROA_U8 ? cast(call, call->x, PROA_F32) : call->x;
    proa_attrs attrs;
    if (!read_pool(call, PROA_REDUCE_MAX, &attrs)) return NULL;
    if (proa_onnx_wants_result(call, 1)) call->more_results[1] = pool_indices(call, x, &attrs);
    return cast(call, proa_build(call->graph, &proa_op_pool, &x, 1, &attrs), dtype);
}

proa_value *proa_onnx_max_unpool(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_type type = call->x->type;
    proa_window window = {0};
    if (!read_window(call, count_spatial(call), NULL, &window)) return NULL;
    for (int i = 2; i < type.rank; i++)
        type.dims[i] = proa_spread_size(call->dims, call->x, &window, i - 2);
    int given = proa_onnx_dims(call, "output_shape", type.dims, type.rank);
    if (given && given != type.rank) return PROA_INVALID(call, "'output_shape' is too short");
    proa_value *y = filled(call, type.dtype, 0, type.dims, type.rank);
    y = proa_scatter(graph, flat(call, y), proa_arg_tensor(call, "indices"), call->x, 0,
                     PROA_UPDATE_SET);
    return proa_reshape(graph, y, type.dims, type.rank);
}

static int64_t spatial_axes(const proa_value *x) {
    return every_axis(x) & ~3;
}

proa_value *proa_onnx_global_pool(proa_call *call) {
    return proa_reduce(call->graph, call->x, spatial_axes(call->x), call->variant);
}

proa_value *proa_onnx_global_lp_pool(proa_call *call) {
    return root_p(
        call, proa_reduce(call->graph, to_power_p(call), spatial_axes(call->x), PROA_REDUCE_SUM));
}

/* The mean over nearby channels is a pool of an image whose rows they are. */
proa_value *proa_onnx_local_response_norm(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_dims *dims = call->dims;
    proa_value *x = proa_onnx_ranked(call, "x", 2, PROA_MAX_RANK);
    int64_t size;
    proa_read_window_numbers(call, "size", 1, 1, &size);
    if (!x) return NULL;
    proa_attrs attrs = {.pool = {{.size = {size, 1},
                                  .stride = {1, 1},
                                  .dilation = {1, 1},
                                  .before = {proa_dim_constant(dims, (size - 1) / 2), dims->zero},
                                  .after = {proa_dim_constant(dims, size / 2), dims->zero}},
                                 .overhang = {dims->zero, dims->zero},
                                 .reduction = PROA_REDUCE_PADDED_MEAN}};
    proa_value *squares = proa_onnx_around(call, times(call, x, x), dims->one);
    squares = proa_insert_axis(graph, squares, 1);
    proa_value *mean = proa_build(graph, &proa_op_pool, &squares, 1, &attrs);
    mean = proa_affine(graph, proa_reshape(graph, mean, x->type.dims, x->type.rank),
                       proa_arg_real(call, "alpha", 1e-4F), proa_arg_real(call, "bias", 1));
    return over(call, x, with(call, PROA_POWER, mean, proa_arg_real(call, "beta", 0.75)));
}
