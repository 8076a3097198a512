/* The ops that slide a window over an image, or read it between its cells, a channel at a time. */
#include "backend/gpu/kernels.h"
#include "base/numbers.h"
#include "ops/sample.h"

#include <float.h>

enum { CHANNELS = 1 << 1 };

static int64_t count_taps(const proa_window *window, int spatial) {
    int64_t taps = 1;
    for (int i = 0; i < spatial; i++) taps *= window->size[i];
    return taps;
}

static void declare_image(proa_gpu_writer *w) {
    const proa_type *x = &w->node->operands[0]->type;
    proa_gpu_plain_array(w, "x", 0);
    proa_gpu_dim_list(w, "x_shape", x->dims, x->rank);
}

void proa_gpu_window(proa_gpu_writer *w, const proa_window *window) {
    int spatial = w->node->results[0]->type.rank - 2;
    bool is_transposed = w->node->op == &proa_op_conv_transpose, is_padded = is_transposed;
    for (int i = 0; i < spatial; i++)
        is_padded |= !proa_dim_is(window->before[i], 0) || !proa_dim_is(window->after[i], 0);
    proa_gpu_define_list(w, "SIZES", window->size, spatial);
    proa_gpu_define_list(w, "STRIDES", window->stride, spatial);
    proa_gpu_define_list(w, "DILATIONS", window->dilation, spatial);
    proa_gpu_dim_list(w, "padding", window->before, spatial);
    proa_gpu_define(w, "TAPS", count_taps(window, spatial));
    proa_gpu_define(w, "IS_TRANSPOSED", is_transposed);
    proa_gpu_define(w, "IS_PADDED", is_padded);
}

/* ---- Convolutions ---- */

static bool prepare_plain_conv(proa_preparation *preparation) {
    const proa_node *node = preparation->node;
    proa_gpu_writer w;
    proa_gpu_start_each(&w, preparation, 0);
    declare_image(&w);
    proa_gpu_window(&w, &node->attrs.conv.window);
    proa_gpu_plain_array(&w, "filter", 1);
    proa_dim *const *filter = node->operands[1]->type.dims;
    proa_dim *shared = proa_dim_constant(w.dims, filter[0]->number / node->attrs.conv.groups);
    proa_gpu_dim(&w, "group_outputs", node->op == &proa_op_conv ? shared : filter[1]);
    proa_gpu_dim(&w, "group_inputs", node->op == &proa_op_conv ? filter[1] : shared);
    proa_gpu_epilogue(&w, 1);
    return PROA_GPU_CONCLUDE(&w, "plain_conv", proa_template_window, proa_template_plain_conv);
}

PROA_GPU_KERNEL(plain_conv, "conv", PROA_GPU_FLOATS, .prepare = prepare_plain_conv,
                .run = proa_gpu_run);

PROA_GPU_KERNEL(plain_conv_transpose, "conv_transpose", PROA_GPU_FLOATS,
                .prepare = prepare_plain_conv, .run = proa_gpu_run);

/* The outputs of a thread, and the most cells of a line that it may hold for them. */
enum { STRIP = 4, LONGEST_SPAN = 24 };

static bool is_depthwise(const proa_node *node) {
    const proa_value *filter = node->operands[1];
    const proa_window *window = &node->attrs.conv.window;
    int last = filter->type.rank - 3;
    return filter->is_constant && proa_dim_is(filter->type.dims[0], node->attrs.conv.groups) &&
           proa_dim_is(filter->type.dims[1], 1) &&
           (STRIP - 1) * window->stride[last] + (window->size[last] - 1) * window->dilation[last] <
               LONGEST_SPAN;
}

static bool prepare_depthwise(proa_preparation *preparation) {
    const proa_node *node = preparation->node;
    const proa_value *y = node->results[0];
    const proa_window *window = &node->attrs.conv.window;
    int last = y->type.rank - 3;
    int64_t taps = count_taps(window, last + 1), channels = node->attrs.conv.groups;
    const float *filter = node->operands[1]->data;
    float *packed = proa_store_stage(preparation->store, (size_t)(taps * channels) * sizeof(float));
    if (!packed) return false;
    for (int64_t i = 0; i < taps * channels; i++)
        packed[i % taps * channels + i / taps] = filter[i];
    preparation->absorbed = 1U << 1;

    proa_gpu_writer w;
    proa_gpu_start(&w, preparation, PROA_GPU_THREADS / 2);
    proa_gpu_choose_lanes(&w, 1, y->type.dims[1]);
    proa_gpu_space strips = proa_gpu_space_of(&y->type, y, -1);
    proa_gpu_step_along(&strips, 2 + last, STRIP);
    proa_gpu_outputs(&w, strips, w.threads);
    proa_gpu_plain_array(&w, "y", node->operand_count);
    proa_gpu_dim(&w, "output_width", y->type.dims[2 + last]);
    declare_image(&w);
    proa_value weights = {
        {.dtype = PROA_F32, .rank = 2, .dims = {proa_dim_constant(w.dims, taps), y->type.dims[1]}},
        {.strides = {y->type.dims[1], w.dims->one}},
        .is_constant = true};
    proa_gpu_array(&w, "w", (proa_gpu_view){PROA_GPU_PACKED, &weights, .lanes = w.lanes, 1});
    proa_gpu_window(&w, window);
    proa_gpu_define(&w, "STRIP", STRIP);
    proa_gpu_define(&w, "WIDTH", window->size[last]);
    proa_gpu_define(&w, "STRIDE", window->stride[last]);
    proa_gpu_define(&w, "DILATION", window->dilation[last]);
    proa_gpu_define(&w, "LINES_AT_ONCE", taps <= 25 ? taps / window->size[last] : 1);
    proa_gpu_epilogue(&w, 1);
    return PROA_GPU_CONCLUDE(&w, "depthwise", proa_template_window, proa_template_depthwise);
}

PROA_GPU_KERNEL(depthwise, "conv", PROA_DTYPE(PROA_F32), .priority = 2, .accepts = is_depthwise,
                .prepare = prepare_depthwise, .run = proa_gpu_run);

/* ---- Pools ---- */

static bool has_countable_taps(const proa_node *node) {
    int spatial = node->results[0]->type.rank - 2;
    return count_taps(&node->attrs.pool.window, spatial) <= PROA_GPU_MOST_ELEMENTS;
}

static bool prepare_pool(proa_preparation *preparation) {
    const proa_node *node = preparation->node;
    const proa_type *y = &node->results[0]->type;
    proa_gpu_writer w;
    proa_gpu_start_each(&w, preparation, CHANNELS);
    declare_image(&w);
    if (node->op == &proa_op_pool) {
        proa_gpu_window(&w, &node->attrs.pool.window);
        proa_gpu_dim_list(&w, "end_padding", node->attrs.pool.window.after, y->rank - 2);
    } else {
        proa_gpu_dim_list(&w, "y_shape", y->dims, y->rank);
    }
    proa_gpu_define(&w, "IS_ADAPTIVE", node->op != &proa_op_pool);
    proa_gpu_define(&w, "TAPS_AT_ONCE", node->op == &proa_op_pool ? 9 : 2);
    proa_gpu_define(&w, "IS_MAX", proa_pool_reduction(node) == PROA_REDUCE_MAX);
    proa_gpu_define(&w, "COUNTS_PADDING", proa_pool_reduction(node) == PROA_REDUCE_PADDED_MEAN);
    proa_gpu_real(&w, "LOWEST", y->dtype, y->dtype == PROA_F32 ? -FLT_MAX : -DBL_MAX);
    return PROA_GPU_CONCLUDE(&w, "pool", proa_template_pool);
}

PROA_GPU_KERNEL(pool, "pool", PROA_GPU_FLOATS, .accepts = has_countable_taps,
                .prepare = prepare_pool, .run = proa_gpu_run);

PROA_GPU_KERNEL(adaptive_pool, "adaptive_pool", PROA_GPU_FLOATS, .prepare = prepare_pool,
                .run = proa_gpu_run);

/* ---- Resizing and sampling ---- */

static bool prepare_resize(proa_preparation *preparation) {
    static const char *const names[PROA_MAX_SPATIAL] = {"ratio_0", "ratio_1", "ratio_2"};
    proa_gpu_writer w;
    proa_gpu_start_each(&w, preparation, CHANNELS);
    declare_image(&w);
    for (int i = 0; i < PROA_MAX_SPATIAL; i++) proa_gpu_given(&w, names[i], i, false);
    proa_gpu_define(&w, "ALIGNS_CORNERS", w.node->attrs.resize.align_corners != 0);
    return PROA_GPU_CONCLUDE(&w, "resize", proa_template_resize);
}

static void run_resize(const proa_launch *launch) {
    int64_t ratios[PROA_MAX_SPATIAL] = {0};
    for (int i = 0; i < launch->results->rank - 2; i++)
        ratios[i] = (int32_t)proa_bits_of(proa_nearest_ratio(launch, i));
    proa_gpu_launch_whole(launch, launch->state, ratios);
}

PROA_GPU_KERNEL(resize, "resize", PROA_GPU_FLOATS, .prepare = prepare_resize, .run = run_resize);

static bool prepare_resample(proa_preparation *preparation) {
    const proa_node *node = preparation->node;
    proa_gpu_writer w;
    proa_gpu_start_each(&w, preparation, ~((int64_t)1 << node->attrs.axis));
    proa_gpu_plain_array(&w, "x", 0);
    proa_gpu_array(&w, "firsts", (proa_gpu_view){1});
    proa_gpu_array(&w, "weights", (proa_gpu_view){2});
    proa_gpu_dim(&w, "line_length", node->operands[0]->type.dims[node->attrs.axis]);
    proa_gpu_dim(&w, "taps", node->operands[2]->type.dims[1]);
    proa_gpu_define(&w, "AXIS", node->attrs.axis);
    return PROA_GPU_CONCLUDE(&w, "resample", proa_template_resample);
}

PROA_GPU_KERNEL(resample, "resample", PROA_GPU_FLOATS, .prepare = prepare_resample,
                .run = proa_gpu_run);

static bool prepare_sample(proa_preparation *preparation) {
    const proa_attrs *attrs = &preparation->node->attrs;
    int64_t filter = attrs->sample.filter, taps = 1;
    int64_t side = filter == PROA_CUBIC ? 4 : filter == PROA_LINEAR ? 2 : 1;
    for (int axis = 2; axis < preparation->node->results[0]->type.rank; axis++) taps *= side;
    proa_gpu_writer w;
    proa_gpu_start_each(&w, preparation, CHANNELS);
    declare_image(&w);
    proa_gpu_array(&w, "grid", (proa_gpu_view){1});
    proa_gpu_define(&w, "FILTER_TAPS", side);
    proa_gpu_define(&w, "TAPS", taps);
    proa_gpu_define(&w, "IN_CELLS", attrs->sample.units == PROA_UNITS_CELLS);
    proa_gpu_define(&w, "TO_EDGES", attrs->sample.units == PROA_UNITS_EDGES);
    proa_gpu_define(&w, "REFLECTS", attrs->sample.border == PROA_BORDER_REFLECT);
    proa_gpu_define(&w, "HAS_ZERO_BORDER", attrs->sample.border == PROA_BORDER_ZEROS);
    return PROA_GPU_CONCLUDE(&w, "sample", proa_template_sample);
}

PROA_GPU_KERNEL(sample, "sample", PROA_GPU_FLOATS, .prepare = prepare_sample, .run = proa_gpu_run);
