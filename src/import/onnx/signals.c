/* ONNX's windows and Fourier transforms. A complex number is a last axis of size 2. */
#include "import/onnx/rules.h"

#include <math.h>

/* A transform is a product with a matrix, which grows as the square of the length. */
enum { LONGEST_TRANSFORM = 4096 };

/* a - b cos(t) + c cos(2 t), where t goes once round the circle. */
static proa_value *cosine_window(proa_call *call, double a, double b, double c) {
    proa_graph *graph = call->graph;
    proa_dim *size = proa_onnx_dim(call, "size", NULL);
    proa_dim *period =
        proa_dim_linear(call->dims, size, 1, proa_arg_int(call, "periodic", 1) ? 0 : -1);
    proa_value *turns = divide(graph, proa_cast(graph, proa_iota(graph, size), PROA_F64),
                               proa_onnx_dim_value(call, period, PROA_F64));
    proa_value *once = proa_unary(graph, PROA_COS, proa_affine(graph, turns, 2 * M_PI, 0));
    proa_value *twice = proa_unary(graph, PROA_COS, proa_affine(graph, turns, 4 * M_PI, 0));
    proa_value *window =
        add(graph, proa_affine(graph, once, -b, a), proa_affine(graph, twice, c, 0));
    return proa_cast(graph, window, proa_onnx_dtype_named(call, "output_datatype", PROA_F32));
}

proa_value *proa_onnx_blackman_window(proa_call *call) {
    return cosine_window(call, 0.42, 0.5, 0.08);
}

proa_value *proa_onnx_hamming_window(proa_call *call) {
    bool is_old = call->op->version < 29;
    return cosine_window(call, proa_arg_real(call, "alpha", is_old ? 25.0 / 46 : 0.54),
                         proa_arg_real(call, "beta", is_old ? 21.0 / 46 : 0.46), 0);
}

proa_value *proa_onnx_hann_window(proa_call *call) {
    return cosine_window(call, 0.5, 0.5, 0);
}

typedef struct transform {
    proa_dim *length, *bins;
    bool is_inverse;
} transform;

/* [samples, parts, bins, 2]: what each part of each sample adds to each part of each bin. */
static proa_value *make_basis(proa_call *call, const transform *t, proa_dim *samples, int parts) {
    proa_graph *graph = call->graph;
    proa_value *steps = multiply(graph, proa_onnx_along(call, proa_iota(graph, samples), 0, 4),
                                 proa_onnx_along(call, proa_iota(graph, t->bins), 2, 4));
    steps =
        proa_binary(graph, PROA_REMAINDER, steps, proa_onnx_dim_value(call, t->length, PROA_I64));
    proa_value *length = proa_onnx_dim_value(call, t->length, PROA_F64);
    proa_value *angles = divide(graph, proa_cast(graph, steps, PROA_F64), length);
    angles = proa_affine(graph, angles, t->is_inverse ? 2 * M_PI : -2 * M_PI, 0);
    proa_value *cosine = proa_unary(graph, PROA_COS, angles),
               *sine = proa_unary(graph, PROA_SIN, angles);
    proa_value *rows[] = {
        proa_concat(graph, (proa_value *[]){cosine, sine}, 2, 3),
        proa_concat(graph, (proa_value *[]){proa_unary(graph, PROA_NEGATE, sine), cosine}, 2, 3)};
    proa_value *basis = proa_concat(graph, rows, parts, 1);
    return t->is_inverse ? divide(graph, basis, length) : basis;
}

/* [batch, rows, samples, 1 or 2] to [batch, rows, bins, 2]. Missing samples are zeros. */
static proa_value *fourier(proa_call *call, proa_value *x, const transform *t) {
    proa_graph *graph = call->graph;
    proa_dims *dims = call->dims;
    if (!x) return NULL;
    proa_dim *const *shape = x->type.dims, *samples = proa_dim_min(dims, shape[2], t->length);
    if (!proa_dim_is(shape[3], 1) && !proa_dim_is(shape[3], 2))
        return PROA_INVALID(call, "the last axis must have size 1 or 2");
    if (t->length->least > LONGEST_TRANSFORM)
        return PROA_REFUSE(call, "a length above %d is not supported", LONGEST_TRANSFORM);
    proa_require(graph, proa_dim_constant(dims, LONGEST_TRANSFORM), PROA_AT_LEAST, t->length,
                 "the transform is too long");
    proa_require(graph, t->length, PROA_AT_LEAST, dims->one, "the transform is empty");
    proa_dim *matrix[] = {proa_dim_mul(dims, samples, shape[3]),
                          proa_dim_linear(dims, t->bins, 2, 0)};
    proa_value *basis =
        proa_cast(graph, make_basis(call, t, samples, (int)shape[3]->number), x->type.dtype);
    x = proa_reshape(graph, proa_slice(graph, x, 2, dims->zero, samples, 1),
                     (proa_dim *[]){shape[0], shape[1], matrix[0]}, 3);
    x = proa_matmul(graph, x, proa_reshape(graph, basis, matrix, 2));
    return proa_reshape(graph, x,
                        (proa_dim *[]){shape[0], shape[1], t->bins, proa_dim_constant(dims, 2)}, 4);
}

static proa_dim *count_bins(proa_call *call, proa_dim *length, bool is_one_sided) {
    proa_dim *half = proa_dim_div(call->dims, length, proa_dim_constant(call->dims, 2));
    return is_one_sided ? proa_dim_linear(call->dims, half, 1, 1) : length;
}

proa_value *proa_onnx_dft(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_dims *dims = call->dims;
    proa_type type = call->x->type;
    proa_dim *axes[PROA_MAX_RANK] = {
        proa_dim_constant(dims, call->op->version < 20 ? 1 : type.rank - 2)};
    transform t = {.is_inverse = proa_arg_int(call, "inverse", 0)};
    bool is_one_sided = proa_arg_int(call, "onesided", 0);
    if (t.is_inverse && is_one_sided)
        return PROA_REFUSE(call, "a one-sided inverse is not supported");
    proa_onnx_axes(call, "axis", type.rank, axes);
    proa_require(graph, proa_dim_constant(dims, type.rank - 2), PROA_AT_LEAST, *axes,
                 "the axis is the last");
    proa_value *x = proa_onnx_around(call, proa_onnx_ranked(call, "x", 2, PROA_MAX_RANK), *axes);
    if (!x) return NULL;
    proa_dim *const *around = x->type.dims, *parts = type.dims[type.rank - 1];
    t.length = proa_onnx_dim(call, "length", around[1]);
    t.bins = count_bins(call, t.length, is_one_sided);
    x = proa_reshape(
        graph, x, (proa_dim *[]){around[0], around[1], proa_dim_div(dims, around[2], parts), parts},
        4);
    x = proa_move_axis(graph, fourier(call, proa_move_axis(graph, x, 1, 2), &t), 2, 1);
    for (int i = 0; i < type.rank; i++)
        type.dims[i] = proa_onnx_for_axis(dims, i, axes, &t.bins, 1, type.dims[i]);
    type.dims[type.rank - 1] = proa_dim_constant(dims, 2);
    return proa_reshape(graph, x, type.dims, type.rank);
}

proa_value *proa_onnx_stft(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_dims *dims = call->dims;
    proa_value *x = proa_onnx_ranked(call, "x", 2, 3);
    proa_value *window =
        proa_arg_given(call, "window") ? proa_onnx_ranked(call, "window", 1, 1) : NULL;
    if (x && x->type.rank == 2) x = proa_insert_axis(graph, x, 2);
    if (!x) return NULL;
    proa_dim *step = proa_onnx_dim(call, "step", NULL);
    transform t = {.length = proa_onnx_dim(call, "length", window ? window->type.dims[0] : NULL)};
    t.bins = count_bins(call, t.length, proa_arg_int(call, "onesided", 1));
    proa_require(graph, step, PROA_AT_LEAST, dims->one, "the step is not positive");
    proa_require(graph, x->type.dims[1], PROA_AT_LEAST, t.length,
                 "the signal is shorter than a frame");
    proa_dim *steps = proa_dim_div(dims, proa_dim_sub(dims, x->type.dims[1], t.length), step);
    proa_value *starts = multiply(graph, proa_iota(graph, proa_dim_linear(dims, steps, 1, 1)),
                                  proa_onnx_dim_value(call, step, PROA_I64));
    proa_value *frames = proa_gather(
        graph, x, add(graph, proa_onnx_along(call, starts, 0, 2), proa_iota(graph, t.length)), 1);
    frames =
        proa_onnx_apply_optional(call, PROA_MULTIPLY, frames, proa_onnx_along(call, window, 2, 4));
    return fourier(call, frames, &t);
}
