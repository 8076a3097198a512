#include "check/cases.h"

#include "ops/complex.h"
#include "ops/indexing.h"
#include "ops/layers.h"
#include "ops/loops.h"
#include "ops/math.h"
#include "ops/sparse.h"
#include "ops/vision.h"
#include "passes/gradients.h"

/* ---- Operands ---- */

typedef struct shape {
    int rank;
    int64_t sizes[PROA_MAX_RANK]; /* a negative size is one that may change from run to run */
} shape;

#define SHAPE(...) ((shape){PROA_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define VALUES(...) (proa_value *[]){__VA_ARGS__}, PROA_COUNT(((proa_value *[]){__VA_ARGS__}))

static uint32_t next_random(proa_specimen *s) {
    return (uint32_t)((s->seed = s->seed * 6364136223846793005U + 1442695040888963407U) >> 32);
}

/* Floats between -most and most, or whole numbers of that size other than 0. */
static proa_tensor random_tensor(proa_specimen *s, proa_dtype dtype, shape form, int most) {
    proa_tensor tensor = {.dtype = dtype, .rank = form.rank};
    int64_t count = proa_is_complex(dtype) ? 2 : 1;
    for (int axis = 0; axis < form.rank; axis++)
        count *= tensor.shape[axis] = proa_max(form.sizes[axis], -form.sizes[axis]);
    dtype = proa_part_dtype(dtype);
    if (!(tensor.data = proa_heap_alloc(&s->heap, (size_t)count, proa_dtype_size(dtype))))
        proa_graph_fail_memory(s->graph);
    bool is_signed = dtype != PROA_BOOL && (dtype < PROA_U8 || dtype > PROA_U64);
    for (int64_t i = 0; tensor.data && i < count; i++) {
        double size = next_random(s) * 0x1p-32 * most;
        if (!proa_is_float(dtype)) size = dtype == PROA_BOOL ? size > most / 4.0 : floor(size) + 1;
        proa_set_real(dtype, tensor.data, i, is_signed && next_random(s) >> 31 ? -size : size);
    }
    return tensor;
}

static proa_value *input_of(proa_specimen *s, proa_dtype dtype, shape form, int most) {
    int index = s->graph->body.input_count;
    s->inputs[index] = random_tensor(s, dtype, form, most);
    for (int axis = 0; axis < form.rank; axis++)
        if (form.sizes[axis] < 0) form.sizes[axis] = s->has_static_shapes ? -form.sizes[axis] : -1;
    char name[16];
    snprintf(name, sizeof name, "x%d", index);
    return proa_add_input(s->graph, name, dtype, form.rank, form.sizes);
}

static proa_value *input(proa_specimen *s, shape form) {
    proa_tensor *tensor = &s->inputs[s->graph->body.input_count];
    proa_value *x = input_of(s, s->dtype, form, proa_is_float(proa_part_dtype(s->dtype)) ? 2 : 7);
    size_t bytes;
    if (x && s->has_raw_bits && s->dtype != PROA_BOOL && !proa_tensor_bytes(tensor, &bytes, NULL))
        while (bytes--) ((uint8_t *)tensor->data)[bytes] = (uint8_t)next_random(s);
    return x;
}

static proa_value *weights_of(proa_specimen *s, proa_dtype dtype, shape form, int most) {
    proa_tensor tensor = random_tensor(s, dtype, form, most);
    return tensor.data ? proa_add_constant(s->graph, NULL, &tensor) : NULL;
}

static proa_value *weights(proa_specimen *s, shape form) {
    return weights_of(s, s->dtype, form, 1);
}

static proa_dim *dim(proa_specimen *s, int64_t size) {
    return proa_dim_constant(&s->graph->dims, size);
}

static void output(proa_specimen *s, proa_value *value) {
    char name[16];
    snprintf(name, sizeof name, "y%d", s->graph->body.output_count);
    proa_add_output(s->graph, name, value);
}

/* Says what the next ops try. */
static void label(proa_specimen *s, const char *text) {
    s->graph->origin = text;
}

/* ---- Elementwise ops ---- */

static void try_primitive(proa_specimen *s, proa_primitive primitive, proa_dtype to,
                          proa_value *const *operands) {
    proa_instruction code = {primitive, .from = s->dtype, .to = to, .alpha = -0.75, .beta = 1.25};
    label(s, proa_primitives[primitive].name);
    if (proa_find_loop(&code)) output(s, proa_apply(s->graph, code, operands));
}

static void build_primitives(proa_specimen *s) {
    shape form = SHAPE(-3, 8, 3, 7);
    proa_value *operands[] = {input(s, form), input(s, SHAPE(1, 8, 1, 7)),
                              input_of(s, PROA_BOOL, form, 1)};
    if (s->dtype == PROA_BOOL) operands[1] = proa_scalar(s->graph, PROA_BOOL, 1); /* a divisor */
    for (proa_primitive p = 0; p < PROA_CAST; p++)
        try_primitive(s, p, proa_is_comparison(p) ? PROA_BOOL : s->dtype, operands);
}

static void build_casts(proa_specimen *s) {
    proa_value *x = input_of(s, s->dtype, SHAPE(-5, 37), 100);
    for (proa_dtype to = 0; proa_is_real(to); to++)
        if (to != s->dtype) try_primitive(s, PROA_CAST, to, &x);
}

static void build_chains(proa_specimen *s) {
    proa_graph *graph = s->graph;
    proa_value *x = input(s, SHAPE(-2, 16, -5, 9)), *y = input(s, SHAPE(-2, 16, -5, 9));
    label(s, "a chain with weights for each channel");
    proa_value *scaled = proa_binary(graph, PROA_MULTIPLY, x, weights(s, SHAPE(1, 16, 1, 1)));
    output(s, proa_unary(graph, PROA_SIGMOID, proa_binary(graph, PROA_ADD, scaled, y)));
    label(s, "a chain through views");
    proa_value *turned = proa_flip(graph, proa_swap_last_axes(graph, x), 1);
    output(s, proa_binary(graph, PROA_MAXIMUM, turned, input(s, SHAPE(9, 1))));
    label(s, "rank 0");
    output(s, proa_affine(graph, input(s, (shape){0}), 3, 1));
}

/* ---- Windows ---- */

static proa_window square(proa_specimen *s, int64_t size, int64_t stride, int64_t dilation,
                          int64_t padding) {
    return (proa_window){{size, size},
                         {stride, stride},
                         {dilation, dilation},
                         {dim(s, padding), dim(s, padding)},
                         {dim(s, padding), dim(s, padding / 2)}};
}

static void build_convolutions(proa_specimen *s, const proa_op *op) {
    static const struct {
        const char *name;
        int64_t inputs, outputs, groups, size, stride, dilation, padding;
    } rows[] = {
        {"from a picture", 3, 16, 1, 3, 2, 1, 1}, {"3x3", 16, 24, 1, 3, 1, 1, 1},
        {"1x1", 40, 72, 1, 1, 1, 1, 0},           {"odd channels", 19, 5, 1, 1, 2, 1, 0},
        {"depthwise", 24, 24, 24, 3, 1, 1, 2},    {"depthwise 5x5", 13, 13, 13, 5, 2, 1, 2},
        {"groups", 8, 12, 2, 3, 1, 2, 2},         {"2x2", 8, 8, 1, 2, 2, 1, 0},
        {"5x5", 32, 32, 1, 5, 1, 1, 2},
    };
    for (int i = 0; i < PROA_COUNT(rows); i++) {
        int64_t in = rows[i].inputs, out = rows[i].outputs, groups = rows[i].groups;
        int64_t size = rows[i].size;
        label(s, rows[i].name);
        shape filter = op == &proa_op_conv ? SHAPE(out, in / groups, size, size)
                                           : SHAPE(in, out / groups, size, size);
        proa_value *operands[3] = {input(s, SHAPE(-2, in, -9, -11))};
        operands[1] = i == 3 ? input(s, filter) : weights(s, filter);
        operands[2] = weights(s, SHAPE(out));
        proa_window window = square(s, size, rows[i].stride, rows[i].dilation, rows[i].padding);
        proa_value *y = proa_build(s->graph, op, operands, i % 4 == 3 ? 2 : 3,
                                   &(proa_attrs){.conv = {window, groups}});
        if (i % 3 == 0) y = proa_unary(s->graph, PROA_HARDSWISH, y);
        if (i % 3 == 1) y = proa_binary(s->graph, PROA_ADD, y, input(s, SHAPE(-2, out, 1, 1)));
        output(s, i % 3 == 1 ? proa_clamp(s->graph, y, 0, INFINITY) : y);
    }
}

static void build_conv(proa_specimen *s) {
    build_convolutions(s, &proa_op_conv);
    label(s, "along a line");
    proa_value *operands[2] = {input(s, SHAPE(1, 64, -50))};
    operands[1] = weights(s, SHAPE(64, 64, 5));
    proa_attrs attrs = {.conv = {square(s, 5, 1, 1, 2), .groups = 1}};
    output(s, proa_build(s->graph, &proa_op_conv, operands, 2, &attrs));
}

static void build_conv_transpose(proa_specimen *s) {
    build_convolutions(s, &proa_op_conv_transpose);
}

static void build_pools(proa_specimen *s) {
    proa_value *images[2] = {input(s, SHAPE(-2, 16, -9, -11))};
    images[1] = input(s, SHAPE(1, 5, -8, -7));
    for (int i = 0; i < 6; i++) {
        proa_dim *overhang = dim(s, i % 2);
        proa_attrs attrs = {.pool = {square(s, 3, 2, 1, 1), {overhang, overhang}, i / 2}};
        output(s, proa_build(s->graph, &proa_op_pool, &images[i % 2], 1, &attrs));
    }
    for (int i = 0; i < 4; i++) {
        proa_attrs attrs = {.adaptive_pool = {{dim(s, i % 2 ? 3 : 1), dim(s, 1 + i % 2)}, i / 2}};
        output(s, proa_build(s->graph, &proa_op_adaptive_pool, &images[i % 2], 1, &attrs));
    }
}

/* Of the sum of the squares of y. */
static void output_gradients(proa_specimen *s, proa_value *y, proa_value *const *by, size_t count) {
    proa_value *gradients[2];
    y = proa_binary(s->graph, PROA_MULTIPLY, y, y);
    if (y && proa_add_gradients(s->graph, y, by, count, gradients))
        for (size_t i = 0; i < count; i++) output(s, gradients[i]);
}

static void build_gradients(proa_specimen *s) {
    proa_value *operands[2] = {input(s, SHAPE(-2, 16, -9, -11))};
    proa_window window = square(s, 3, 2, 1, 1);
    for (int64_t groups = 1; groups <= 16; groups *= 16) {
        operands[1] = input(s, SHAPE(16, 16 / groups, 3, 3));
        proa_attrs attrs = {.conv = {window, groups}};
        output_gradients(s, proa_build(s->graph, &proa_op_conv, operands, 2, &attrs), operands, 2);
    }
    proa_attrs attrs = {.pool = {window, {dim(s, 0), dim(s, 0)}, PROA_REDUCE_MAX}};
    output_gradients(s, proa_build(s->graph, &proa_op_pool, operands, 1, &attrs), operands, 1);
    attrs = (proa_attrs){.adaptive_pool = {{dim(s, 3), dim(s, 2)}, PROA_REDUCE_MEAN}};
    output_gradients(s, proa_build(s->graph, &proa_op_adaptive_pool, operands, 1, &attrs), operands,
                     1);
}

static void build_resize(proa_specimen *s) {
    proa_value *x = input(s, SHAPE(-2, 8, 5, 7));
    proa_attrs doubled = {.resize.size = {dim(s, 10), dim(s, 14)}};
    proa_attrs uneven = {.resize = {{dim(s, 7), dim(s, 5)}, .align_corners = true}};
    output(s, proa_build(s->graph, &proa_op_resize, &x, 1, &uneven));
    proa_value *large = proa_build(s->graph, &proa_op_resize, &x, 1, &doubled);
    output(s, proa_binary(s->graph, PROA_ADD, large, input(s, SHAPE(-2, 8, 10, 14))));
}

static void build_pyramid(proa_specimen *s) {
    proa_value *parts[2] = {input(s, SHAPE(1, 16, 8, 12))};
    proa_value *small = input(s, SHAPE(1, 16, 4, 6));
    proa_attrs doubled = {.resize.size = {dim(s, 8), dim(s, 12)}};
    parts[1] = proa_build(s->graph, &proa_op_resize, &small, 1, &doubled);
    proa_value *operands[2] = {proa_concat(s->graph, parts, 2, 1)};
    operands[1] = weights(s, SHAPE(16, 32, 3, 3));
    proa_attrs attrs = {.conv = {square(s, 3, 1, 1, 1), .groups = 1}};
    attrs.conv.window.after[1] = dim(s, 1);
    output(s, proa_build(s->graph, &proa_op_conv, operands, 2, &attrs));
}

static void build_sampling(proa_specimen *s) {
    proa_graph *graph = s->graph;
    proa_value *x = input(s, SHAPE(2, 5, -7, -9)), *grid = input(s, SHAPE(2, 4, 3, 2));
    proa_value *positions = input_of(s, PROA_F32, SHAPE(-13), 8);
    for (proa_filter filter = PROA_LINEAR; filter <= PROA_CUBIC; filter++) {
        output(s, proa_resample(graph, x, 1 + (int)filter, positions,
                                &(proa_resampling){filter, .cubic_slope = -0.75}));
        output(s, proa_grid_sample(graph, x, grid, filter, (proa_border)(filter - 1), false));
    }
    proa_value *boxes = proa_unary(graph, PROA_ABS, input_of(s, s->dtype, SHAPE(3, 4), 7));
    proa_value *first =
        proa_broadcast(graph, proa_zero(graph, PROA_I64), &(proa_dim *){dim(s, 3)}, 1);
    output(s, proa_roi_align(graph, x, boxes, first, &(proa_roi_alignment){{2, 3}, 2, .scale = 1}));
}

static void build_boxes(proa_specimen *s) {
    proa_graph *graph = s->graph;
    proa_value *corners = input(s, SHAPE(1, 40, 2)), *scores = input(s, SHAPE(1, 3, 40));
    proa_value *boxes = proa_concat(graph, VALUES(corners, proa_affine(graph, corners, 1, 2)), 2);
    proa_suppression how = {proa_scalar(graph, PROA_F32, 0.3), .decay = 1};
    proa_candidates best = proa_best_boxes(graph, boxes, scores, &how);
    output(s, proa_survivors(graph, &best, &how));
    output(s, proa_faded_scores(graph, &best, false, true, 2));
}

/* ---- Products and norms ---- */

static void build_matmul(proa_specimen *s) {
    proa_graph *graph = s->graph;
    proa_value *x = input(s, SHAPE(-2, -37, 70));
    label(s, "by weights");
    proa_value *y = proa_matmul(graph, x, weights(s, SHAPE(70, 67)));
    y = proa_binary(graph, PROA_ADD, y, weights(s, SHAPE(67)));
    output(s, proa_is_float(s->dtype) ? proa_unary(graph, PROA_GELU, y) : y);
    label(s, "by a transpose");
    output(s, proa_matmul(graph, x, proa_swap_last_axes(graph, input(s, SHAPE(3, 1, -19, 70)))));
    label(s, "of one row");
    output(s, proa_matmul(graph, input(s, SHAPE(1, 33)), weights(s, SHAPE(33, 130))));
}

/* Quantised layers. Their sums become integers, which are compared exactly. */
static void build_exact_products(proa_specimen *s) {
    proa_graph *graph = s->graph;
    proa_value *zero = proa_scalar(graph, PROA_U8, 3);
    for (int64_t size = 1; size <= 3; size += 2) {
        label(s, size == 1 ? "exact 1x1" : "exact 3x3");
        proa_value *x = input_of(s, PROA_U8, SHAPE(-2, 32, -9, -11), 255);
        proa_value *filter = weights_of(s, PROA_I8, SHAPE(24, 32, size, size), 127);
        proa_attrs attrs = {.conv = {square(s, size, 1, 1, 0), .groups = 1}};
        output(s, proa_integer_conv(graph, x, zero, filter, NULL, &attrs));
    }
    label(s, "exact, by weights");
    proa_value *x = input_of(s, PROA_U8, SHAPE(-37, 200), 255);
    output(s,
           proa_integer_matmul(graph, x, zero, weights_of(s, PROA_I8, SHAPE(200, 67), 127), NULL));
    label(s, "exact, by an input");
    output(s, proa_integer_matmul(graph, x, zero, input_of(s, PROA_U8, SHAPE(200, 19), 255), zero));
}

static void build_sparse_matmul(proa_specimen *s) {
    int32_t starts[] = {0, 3, 3, 4, 9};
    proa_value *operands[4] = {input(s, SHAPE(11, -37))};
    operands[1] = proa_add_constant(s->graph, NULL, &(proa_tensor){starts, PROA_I32, 1, {5}});
    operands[2] = proa_unary(s->graph, PROA_ABS, input_of(s, PROA_I32, SHAPE(9), 10));
    operands[3] = input(s, SHAPE(9));
    output(s, proa_build(s->graph, &proa_op_sparse_matmul, operands, 4, NULL));
}

static void build_attention(proa_specimen *s) {
    proa_value *operands[5] = {input(s, SHAPE(-2, 3, -37, 15))};
    operands[1] = proa_swap_last_axes(s->graph, input(s, SHAPE(-2, 3, -70, 15)));
    operands[2] = input(s, SHAPE(-2, 3, -70, 24));
    operands[3] = input(s, SHAPE(-2, 1, 1, -70));
    operands[4] = proa_clamp(s->graph, input(s, SHAPE(-37, -70)), 0, 1);
    for (int count = 3; count <= 5; count++)
        output(s, proa_build(s->graph, &proa_op_attention, operands, count,
                             &(proa_attrs){.scale = 0.25}));
}

static void build_softmax(proa_specimen *s) {
    proa_value *x = input_of(s, s->dtype, SHAPE(-2, 5, -301), 100);
    for (int axis = 1; axis < 3; axis++)
        output(s, proa_build(s->graph, &proa_op_softmax, &x, 1, &(proa_attrs){.axis = axis}));
}

/* The CPU makes one op of these. */
static void build_likeliest(proa_specimen *s) {
    proa_value *x = input(s, SHAPE(-2, -19, 24));
    x = proa_matmul(s->graph, x, weights(s, SHAPE(24, 301)));
    x = proa_binary(s->graph, PROA_ADD, x, weights(s, SHAPE(301)));
    x = proa_build(s->graph, &proa_op_softmax, &x, 1, &(proa_attrs){.axis = 2});
    output(s, proa_reduce(s->graph, x, 4, PROA_REDUCE_MAX));
    output(s, proa_arg_reduce(s->graph, x, 2, PROA_REDUCE_MAX, false));
}

static void build_layer_norm(proa_specimen *s) {
    proa_value *x = input(s, SHAPE(-2, 5, 301)), *scale = weights(s, SHAPE(301));
    output(s, proa_layer_norm(s->graph, x, 2, scale, weights(s, SHAPE(301)), 1e-5, true));
    output(s, proa_layer_norm(s->graph, x, 1, NULL, NULL, 1e-5, false));
}

static void build_recur(proa_specimen *s) {
    static const int64_t gates[] = {1, 3, 4};
    proa_value *x = input(s, SHAPE(-4, -3, 5));
    for (proa_cell cell = PROA_CELL_PLAIN; cell <= PROA_CELL_LSTM; cell++) {
        proa_recurrence how = {cell, .reverse = cell == PROA_CELL_GRU};
        how.input_weights = weights(s, SHAPE(gates[cell] * 9, 5));
        how.state_weights = weights(s, SHAPE(gates[cell] * 9, 9));
        output(s, proa_recur(s->graph, x, &how).steps);
    }
}

static void build_fft(proa_specimen *s) {
    proa_value *x = input(s, SHAPE(-3, 24));
    for (int i = 0; i < 3; i++) {
        int output_form = i < 2                       ? PROA_FFT_ALL_BINS
                          : proa_is_complex(s->dtype) ? PROA_FFT_REALS
                                                      : PROA_FFT_HALF_BINS;
        proa_attrs attrs = {.fft = {dim(s, i == 1 ? 17 : 24), 1, output_form, i == 1, i}};
        attrs.fft.is_inverse |= output_form == PROA_FFT_REALS;
        output(s, proa_fft(s->graph, x, &attrs));
    }
}

/* ---- Reductions ---- */

static void build_reduce(proa_specimen *s) {
    static const int reductions[] = {PROA_REDUCE_MAX, PROA_REDUCE_MIN, PROA_REDUCE_SUM,
                                     PROA_REDUCE_PRODUCT, PROA_REDUCE_MEAN};
    static const int64_t axes[] = {4, 1, 5, 1, 6};
    proa_value *x = input(s, SHAPE(-3, 5, -301));
    int count = s->dtype == PROA_BOOL ? 2 : proa_is_float(s->dtype) ? 5 : 4;
    for (int i = 0; i < count; i++) output(s, proa_reduce(s->graph, x, axes[i], reductions[i]));
    label(s, "of an image");
    output(s, proa_reduce(s->graph, input(s, SHAPE(-2, 16, -5, 7)), 12, reductions[count - 1]));
    label(s, "of a map");
    output(s, proa_reduce(s->graph, proa_binary(s->graph, PROA_MULTIPLY, x, x), 7,
                          reductions[count > 2 ? 2 : 0]));
}

static void build_scans(proa_specimen *s) {
    proa_value *x = input(s, SHAPE(-3, 5, -301));
    for (int i = 0; i < 2; i++) {
        output(s, proa_arg_reduce(s->graph, x, 2 - i, i ? PROA_REDUCE_MIN : PROA_REDUCE_MAX, i));
        output(s,
               proa_accumulate(s->graph, x, 2 - i, i ? PROA_REDUCE_MAX : PROA_REDUCE_SUM, !i, i));
        output(s, proa_argsort(s->graph, x, 2 - i, dim(s, 5), i));
        output(s, proa_sort(s->graph, x, 2 - i, i));
    }
}

/* ---- Moving data ---- */

static void build_views(proa_specimen *s) {
    proa_graph *graph = s->graph;
    proa_value *x = input(s, SHAPE(-2, 8, -35, 33));
    label(s, "transpose");
    output(s, proa_transpose(graph, x, (int64_t[]){3, 0, 2, 1}));
    label(s, "slice");
    output(s, proa_slice(graph, x, 3, dim(s, 30), dim(s, 9), -3));
    label(s, "broadcast");
    proa_dim *const dims[] = {dim(s, 3), dim(s, 5), dim(s, 7)};
    output(s, proa_broadcast(graph, input(s, SHAPE(5, 1)), dims, 3));
}

static void build_concat(proa_specimen *s) {
    proa_value *a = input(s, SHAPE(2, 8, 3, -5)), *b = input(s, SHAPE(2, 8, 3, -5));
    for (int axis = 0; axis < 4; axis++) output(s, proa_concat(s->graph, VALUES(a, b, a), axis));
}

static void build_pad(proa_specimen *s) {
    proa_value *x = input(s, SHAPE(2, 3, -5, 7)), *filler = input(s, (shape){0});
    proa_dim *const before[] = {dim(s, 0), dim(s, 0), dim(s, 2), dim(s, 1)};
    proa_dim *const after[] = {dim(s, 0), dim(s, 1), dim(s, 0), dim(s, 3)};
    for (proa_padding mode = PROA_PAD_CONSTANT; mode <= PROA_PAD_WRAP; mode++)
        output(s, proa_pad(s->graph, x, before, after, mode, filler));
    proa_span spans[] = {{dim(s, 1), dim(s, 2), dim(s, 1)}, {dim(s, 6), dim(s, 3), dim(s, -2)}};
    x = input(s, SHAPE(4, 7));
    output(s, proa_put_spans(s->graph, x, spans, input(s, SHAPE(2, 1))));
}

static void build_picking(proa_specimen *s) {
    proa_graph *graph = s->graph;
    proa_value *x = input(s, SHAPE(-3, 9, 11));
    proa_value *rows = input_of(s, PROA_I64, SHAPE(-4), 8);
    output(s, proa_gather(graph, x, rows, 1));
    output(s, proa_gather(graph, x, input_of(s, PROA_I32, SHAPE(2, 3), 10), 2));
    output(s, proa_gather_elements(graph, x, input_of(s, PROA_I64, SHAPE(3, 9, 2), 10), 2));
    output(s, proa_scatter(graph, x, rows, input(s, SHAPE(-4, 11)), 1, PROA_UPDATE_SET));
}

static void build_counting(proa_specimen *s) {
    proa_value *flags = input_of(s, PROA_BOOL, SHAPE(-7, 9), 1);
    if (!flags) return;
    output(s, proa_iota(s->graph, flags->type.dims[0]));
    output(s, proa_nonzero(s->graph, flags));
}

/* ---- The table ---- */

#define FLOATS (PROA_DTYPE(PROA_F32) | PROA_DTYPE(PROA_F64))
#define HALVES (PROA_DTYPE(PROA_F16) | PROA_DTYPE(PROA_BF16))
#define COMPLEX (PROA_DTYPE(PROA_C64) | PROA_DTYPE(PROA_C128))
#define INDICES (PROA_DTYPE(PROA_I32) | PROA_DTYPE(PROA_I64))
#define REALS (PROA_ANY_DTYPE & ~COMPLEX)

const proa_case proa_cases[] = {
    {"primitives", build_primitives, REALS},
    {"casts", build_casts, REALS},
    {"chains", build_chains, FLOATS | HALVES},
    {"conv", build_conv, FLOATS},
    {"conv_transpose", build_conv_transpose, FLOATS},
    {"pools", build_pools, FLOATS},
    {"gradients", build_gradients, PROA_DTYPE(PROA_F32)},
    {"resize", build_resize, FLOATS},
    {"pyramid", build_pyramid, PROA_DTYPE(PROA_F32)},
    {"sampling", build_sampling, FLOATS},
    {"boxes", build_boxes, PROA_DTYPE(PROA_F32)},
    {"matmul", build_matmul, FLOATS | INDICES},
    {"exact products", build_exact_products, PROA_DTYPE(PROA_F32)},
    {"sparse_matmul", build_sparse_matmul, FLOATS},
    {"attention", build_attention, FLOATS},
    {"softmax", build_softmax, FLOATS},
    {"likeliest", build_likeliest, PROA_DTYPE(PROA_F32)},
    {"layer_norm", build_layer_norm, FLOATS},
    {"recur", build_recur, FLOATS},
    {"fft", build_fft, FLOATS | COMPLEX},
    {"reduce", build_reduce, REALS & ~HALVES},
    {"scans", build_scans, FLOATS | INDICES},
    {"views", build_views, PROA_ANY_DTYPE, true},
    {"concat", build_concat, PROA_ANY_DTYPE, true},
    {"pad and put_spans", build_pad, PROA_ANY_DTYPE, true},
    {"gather and scatter", build_picking, PROA_ANY_DTYPE, true},
    {"iota and nonzero", build_counting, PROA_DTYPE(PROA_I64)},
    {NULL},
};
