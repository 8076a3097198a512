/* Paddle's convolution, pooling and resizing. The call's variant is the number of spatial axes. */
#include "import/paddle/rules.h"

#include <inttypes.h>

bool proa_pd_is_channels_last(proa_call *call) {
    static const char *const formats[] = {"NCHW", "NCDHW", "NCL",   "NC", "AnyLayout",
                                          "NHWC", "NLC",   "NDHWC", NULL};
    enum { FIRST_CHANNELS_LAST = 5 };
    return proa_arg_choice(call, "data_format", formats) >= FIRST_CHANNELS_LAST;
}

static proa_value *image_operand(proa_call *call, proa_value *x, const char *what) {
    if (!x || x->type.rank == call->variant + 2) return x;
    return PROA_REFUSE(call, "the %s has rank %d, not %d", what, x->type.rank, call->variant + 2);
}

/* Core ops want the channels at axis 1. */
static proa_value *read_image(proa_call *call) {
    proa_value *x = image_operand(call, call->x, "input");
    const int64_t order[] = {0, call->variant + 1, 1, 2, 3};
    return proa_pd_is_channels_last(call) ? proa_transpose(call->graph, x, order) : x;
}

static proa_value *restore_format(proa_call *call, proa_value *image) {
    int64_t order[] = {0, 2, 3, 4, 1};
    order[call->variant + 1] = 1;
    return proa_pd_is_channels_last(call) ? proa_transpose(call->graph, image, order) : image;
}

static bool is_per_axis(proa_call *call, const char *name, int count) {
    if (count != call->variant)
        PROA_INVALID(call, "'%s' has %d items, not %d", name, count, call->variant);
    return !proa_call_failed(call);
}

static int64_t within_window(proa_call *call, const char *name, int64_t number, int64_t least) {
    if (number >= least && number <= PROA_MAX_WINDOW) return number;
    PROA_INVALID(call, "'%s' has %" PRId64 ", which is not between %" PRId64 " and %d", name,
                 number, least, PROA_MAX_WINDOW);
    return least;
}

/* An absent argument gives `least` on each axis. */
static void read_per_axis(proa_call *call, const char *name, int64_t least, int64_t *numbers) {
    int64_t given[PROA_MAX_RANK];
    int count = proa_arg_ints(call, name, given);
    bool is_given = count && is_per_axis(call, name, count);
    for (int i = 0; i < call->variant; i++)
        numbers[i] = is_given ? within_window(call, name, given[i], least) : least;
}

/* SAME pads so that the result has ceil(size / stride) cells, and forgets the dilation. */
static void pad_same(proa_dims *dims, proa_dim *size, proa_window *window, int axis) {
    int64_t stride = window->stride[axis];
    proa_dim *steps =
        proa_dim_div(dims, proa_dim_linear(dims, size, 1, -1), proa_dim_constant(dims, stride));
    proa_dim *reach = proa_dim_linear(dims, steps, stride, window->size[axis]);
    proa_dim *total = proa_dim_max(dims, proa_dim_sub(dims, reach, size), dims->zero);
    window->before[axis] = proa_dim_div(dims, total, proa_dim_constant(dims, 2));
    window->after[axis] = proa_dim_sub(dims, total, window->before[axis]);
    window->dilation[axis] = 1;
}

/* Completes a window whose size is set. */
static void read_window(proa_call *call, const proa_value *x, proa_window *window) {
    static const char *const algorithms[] = {"EXPLICIT", "VALID", "SAME", NULL};
    enum { EXPLICIT, VALID, SAME };
    int algorithm = proa_arg_choice(call, "padding_algorithm", algorithms);
    read_per_axis(call, "strides", 1, window->stride);
    read_per_axis(call, "dilations", 1, window->dilation);

    int64_t pads[PROA_MAX_RANK] = {0};
    int count = algorithm == EXPLICIT ? proa_arg_ints(call, "paddings", pads) : 0;
    bool has_both_ends = count == 2 * call->variant;
    if (count && !has_both_ends) is_per_axis(call, "paddings", count);
    for (int i = 0; i < call->variant; i++) {
        int64_t before = pads[has_both_ends ? 2 * i : i],
                after = pads[has_both_ends ? 2 * i + 1 : i];
        window->before[i] =
            proa_dim_constant(call->dims, within_window(call, "paddings", before, 0));
        window->after[i] = proa_dim_constant(call->dims, within_window(call, "paddings", after, 0));
        if (algorithm == SAME) pad_same(call->dims, x->type.dims[2 + i], window, i);
    }
}

static proa_dim *padding(proa_dims *dims, const proa_window *window, int axis) {
    return proa_dim_add(dims, window->before[axis], window->after[axis]);
}

/* ---- Convolution ---- */

static bool read_conv(proa_call *call, proa_value *operands[2], proa_attrs *attrs) {
    proa_value *x = operands[0] = read_image(call);
    proa_value *filter = operands[1] =
        image_operand(call, proa_arg_tensor(call, "filter"), "filter");
    if (!x || !filter) return false;
    for (int i = 0; i < call->variant; i++) /* the core op refuses a size that is out of range */
        attrs->conv.window.size[i] =
            proa_limit(filter->type.dims[2 + i]->number, 1, PROA_MAX_WINDOW);
    read_window(call, x, &attrs->conv.window);
    attrs->conv.groups = proa_arg_int(call, "groups", 1);
    return !proa_call_failed(call);
}

proa_value *proa_pd_conv(proa_call *call) {
    proa_value *operands[2];
    proa_attrs attrs = {0};
    if (!read_conv(call, operands, &attrs)) return NULL;
    return restore_format(call, proa_build(call->graph, &proa_op_conv, operands, 2, &attrs));
}

/* How far `wanted` is past what a transposed convolution gives by itself. */
static proa_dim *extension_to(proa_call *call, proa_dim *wanted, proa_dim *size,
                              const proa_window *window, int axis) {
    proa_dims *dims = call->dims;
    int64_t stride = window->stride[axis];
    int64_t span = window->dilation[axis] * (window->size[axis] - 1) + 1;
    proa_dim *plain = proa_dim_sub(dims, proa_dim_linear(dims, size, stride, span - stride),
                                   padding(dims, window, axis));
    proa_dim *extension = proa_dim_sub(dims, wanted, plain);
    proa_require(call->graph, wanted, PROA_AT_LEAST, plain, "output_size is too small");
    proa_require(call->graph, proa_dim_linear(dims, plain, 1, stride - 1), PROA_AT_LEAST, wanted,
                 "output_size is too large");
    return extension;
}

proa_value *proa_pd_conv_transpose(proa_call *call) {
    proa_value *operands[2];
    proa_attrs attrs = {0};
    if (!read_conv(call, operands, &attrs)) return NULL;
    proa_window *window = &attrs.conv.window;
    int64_t output_padding[PROA_MAX_SPATIAL];
    read_per_axis(call, "output_padding", 0, output_padding);
    proa_dim *wanted[PROA_MAX_RANK];
    int count = proa_arg_dims(call, "output_size", wanted);
    if (count && !is_per_axis(call, "output_size", count)) return NULL;
    for (int i = 0; i < call->variant; i++) {
        proa_dim *extension =
            count ? extension_to(call, wanted[i], operands[0]->type.dims[2 + i], window, i)
                  : proa_dim_constant(call->dims, output_padding[i]);
        window->after[i] = proa_dim_sub(call->dims, window->after[i], extension);
    }
    proa_value *result = proa_build(call->graph, &proa_op_conv_transpose, operands, 2, &attrs);
    return restore_format(call, result);
}

/* ---- Pooling ---- */

static proa_value *pool_whole(proa_call *call, proa_value *x, int reduction) {
    proa_attrs attrs = {.reduce = {((1 << call->variant) - 1) << 2, reduction}};
    return proa_build(call->graph, &proa_op_reduce, &x, 1, &attrs);
}

/* Here the kernel size is the size of the result. */
static proa_value *pool_adaptively(proa_call *call, proa_value *x, int reduction) {
    proa_dim *size[PROA_MAX_RANK];
    if (!is_per_axis(call, "kernel_size", proa_arg_dims(call, "kernel_size", size))) return NULL;
    proa_attrs attrs = {.adaptive_pool.reduction = reduction};
    bool is_whole = true;
    for (int i = 0; i < call->variant; i++) {
        attrs.adaptive_pool.size[i] = size[i];
        is_whole &= proa_dim_is(size[i], 1);
    }
    if (is_whole) return pool_whole(call, x, reduction);
    return proa_build(call->graph, &proa_op_adaptive_pool, &x, 1, &attrs);
}

/* Paddle's division rounds toward zero, so an image that is less than a stride too small for the
 * window still gives one cell. */
static proa_dim *overhang(proa_call *call, proa_dim *size, const proa_window *window, int axis) {
    proa_dims *dims = call->dims;
    int64_t slack = window->stride[axis] - 1;
    int64_t least = proa_arg_int(call, "ceil_mode", 0) ? slack : 0;
    proa_dim *padded = proa_dim_add(dims, size, padding(dims, window, axis));
    proa_dim *shortfall = proa_dim_linear(dims, padded, -1, window->size[axis]);
    return proa_dim_min(dims, proa_dim_max(dims, shortfall, proa_dim_constant(dims, least)),
                        proa_dim_constant(dims, least + slack));
}

static proa_value *pool_windows(proa_call *call, proa_value *x, int reduction) {
    if (reduction == PROA_REDUCE_MEAN && !proa_arg_int(call, "exclusive", 1))
        reduction = PROA_REDUCE_PADDED_MEAN;
    if (!proa_arg_given(call, "kernel_size")) return PROA_INVALID(call, "'kernel_size' is missing");
    proa_attrs attrs = {.pool.reduction = reduction};
    proa_window *window = &attrs.pool.window;
    read_per_axis(call, "kernel_size", 1, window->size);
    read_window(call, x, window);
    for (int i = 0; i < call->variant; i++) {
        proa_dim *beyond = overhang(call, x->type.dims[2 + i], window, i);
        /* A mean that counts padding counts as much after the image as there is before it. */
        if (reduction == PROA_REDUCE_PADDED_MEAN) {
            beyond = proa_dim_add(call->dims, beyond,
                                  proa_dim_sub(call->dims, window->after[i], window->before[i]));
            window->after[i] = window->before[i];
        }
        attrs.pool.overhang[i] = beyond;
    }
    return proa_build(call->graph, &proa_op_pool, &x, 1, &attrs);
}

proa_value *proa_pd_pool(proa_call *call) {
    static const char *const types[] = {
        [PROA_REDUCE_MAX] = "max", [PROA_REDUCE_MEAN] = "avg", NULL};
    int reduction = proa_arg_choice(call, "pooling_type", types);
    bool is_global = proa_arg_int(call, "global_pooling", 0);
    bool is_adaptive = proa_arg_int(call, "adaptive", 0);
    proa_value *x = read_image(call);
    if (!x) return NULL;
    if (is_global && is_adaptive)
        return PROA_REFUSE(call, "global_pooling together with adaptive is not supported");
    if (is_global) return restore_format(call, pool_whole(call, x, reduction));
    return restore_format(call, (is_adaptive ? pool_adaptively : pool_windows)(call, x, reduction));
}

/* ---- Resizing ---- */

/* Returns whether there is a scale. The op's first version always has one, but 0 if unused. */
static bool read_scale(proa_call *call, double scale[PROA_MAX_SPATIAL]) {
    double given[PROA_MAX_RANK];
    int count = proa_arg_reals(call, "scale", given);
    if (count == 0 || (count == 1 && given[0] <= 0)) return false;
    if (count > 1 && !is_per_axis(call, "scale", count)) return false;
    for (int i = 0; i < call->variant; i++) {
        scale[i] = given[count > 1 ? i : 0];
        if (!(scale[i] > 0 && scale[i] <= PROA_MAX_WINDOW))
            PROA_INVALID(call, "a scale of %g makes no sense", scale[i]);
    }
    return !proa_call_failed(call);
}

/* The size is that of the list, else of out_size, the scale, or out_h and out_w. A scale that
 * out_size overrides still decides which pixels are read. */
proa_value *proa_pd_nearest_interp(proa_call *call) {
    static const char *const methods[] = {"nearest", NULL};
    static const char *const size_names[] = {"out_h", "out_w"};
    proa_arg_choice(call, "interp_method", methods);
    proa_value *x = read_image(call);
    if (!x) return NULL;
    proa_attrs attrs = {.resize.align_corners = proa_arg_int(call, "align_corners", 1) != 0};
    bool has_list = proa_arg_given(call, "size_tensor");
    bool has_scale = !has_list && read_scale(call, attrs.resize.scale);
    const char *source = has_list ? "size_tensor" : "out_size";
    proa_dim *given[PROA_MAX_RANK];
    int count = proa_arg_dims(call, source, given);
    if (count && !is_per_axis(call, source, count)) return NULL;
    for (int i = 0; i < PROA_COUNT(size_names); i++) {
        proa_dim **size = &attrs.resize.size[i];
        if (count)
            *size = given[i];
        else if (has_scale)
            *size = proa_dim_scale(call->dims, x->type.dims[2 + i], attrs.resize.scale[i]);
        else
            *size = proa_dim_constant(call->dims, proa_arg_int(call, size_names[i], -1));
    }
    return restore_format(call, proa_build(call->graph, &proa_op_resize, &x, 1, &attrs));
}
