/* ONNX's windows and Fourier transforms. A complex number is a last axis of size 2. */
#include "import/onnx/rules.h"

#include <math.h>

/* a - b cos(t) + c cos(2 t), where t goes once round the circle. */
static proa_value *cosine_window(proa_call *call, double a, double b, double c) {
    proa_graph *graph = call->graph;
    proa_dim *size = proa_onnx_dim(call, "size", NULL);
    proa_dim *period =
        proa_dim_linear(call->dims, size, 1, proa_arg_int(call, "periodic", 1) ? 0 : -1);
    proa_value *turns =
        over(call, cast(call, proa_iota(graph, size), PROA_F64), dim_as(call, PROA_F64, period));
    proa_value *once = apply(call, PROA_COS, proa_affine(graph, turns, 2 * M_PI, 0));
    proa_value *twice = apply(call, PROA_COS, proa_affine(graph, turns, 4 * M_PI, 0));
    proa_value *window =
        plus(call, proa_affine(graph, once, -b, a), proa_affine(graph, twice, c, 0));
    return cast(call, window, proa_onnx_dtype_named(call, "output_datatype", PROA_F32));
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

/* Only a run may tell whether the numbers are real. If they are, they get a part that is 0. */
static proa_value *with_both_parts(proa_call *call, proa_value *x) {
    if (!x) return NULL;
    proa_dims *dims = call->dims;
    proa_type type = x->type;
    int last = type.rank - 1;
    proa_dim *two = proa_dim_constant(dims, 2), *before[PROA_MAX_RANK], *after[PROA_MAX_RANK];
    proa_require(call->graph, type.dims[last], PROA_EQUAL_OR_ONE, two,
                 "the last axis must hold a real or a complex number");
    if (type.dims[last] == two) return x;
    for (int axis = 0; axis <= last; axis++) before[axis] = after[axis] = dims->zero;
    after[last] = proa_dim_sub(dims, two, type.dims[last]);
    return proa_pad(call->graph, x, before, after, PROA_PAD_CONSTANT, NULL);
}

/* [..., 1 or 2] to [..., 2], or for real results to [..., 1]. */
static proa_value *fourier(proa_call *call, proa_value *x, const proa_attrs *attrs) {
    proa_graph *graph = call->graph;
    if (!x) return NULL;
    proa_dtype dtype = x->type.dtype;
    int last = x->type.rank - 1;
    if (proa_dim_is(x->type.dims[last], 1))
        x = proa_drop_axes(graph, x, 1 << last);
    else
        x = proa_from_pairs(graph, with_both_parts(call, proa_widen(graph, x)));
    x = proa_fft(graph, x, attrs);
    x = attrs->fft.output == PROA_FFT_REALS ? proa_insert_axis(graph, x, last)
                                            : proa_as_pairs(graph, x);
    return proa_narrow(graph, x, dtype);
}

/* The axis may not be known before the run, so the tensor is seen as [before, axis, after]. */
proa_value *proa_onnx_dft(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_dims *dims = call->dims;
    proa_type type = call->x->type;
    proa_dim *axes[PROA_MAX_RANK] = {
        proa_dim_constant(dims, call->op->version < 20 ? 1 : type.rank - 2)};
    bool is_inverse = proa_arg_int(call, "inverse", 0);
    proa_attrs attrs = {.fft = {.axis = 1, .is_inverse = is_inverse, .power = is_inverse}};
    if (proa_arg_int(call, "onesided", 0))
        attrs.fft.output = is_inverse ? PROA_FFT_REALS : PROA_FFT_HALF_BINS;
    proa_onnx_axes(call, "axis", type.rank, axes);
    proa_require(graph, proa_dim_constant(dims, type.rank - 2), PROA_AT_LEAST, *axes,
                 "the axis is the last");
    proa_value *x = proa_onnx_around(call, proa_onnx_ranked(call, "x", 2, PROA_MAX_RANK), *axes);
    if (!x) return NULL;
    proa_dim *const *around = x->type.dims, *parts = type.dims[type.rank - 1];
    attrs.fft.length = proa_onnx_dim(
        call, "length",
        attrs.fft.output == PROA_FFT_REALS ? proa_dim_linear(dims, around[1], 2, -2) : around[1]);
    x = proa_reshape(
        graph, x, (proa_dim *[]){around[0], around[1], proa_dim_div(dims, around[2], parts), parts},
        4);
    if (!(x = fourier(call, x, &attrs))) return NULL;
    for (int i = 0; i < type.rank; i++)
        type.dims[i] = proa_onnx_for_axis(dims, i, axes, &x->type.dims[1], 1, type.dims[i]);
    type.dims[type.rank - 1] = x->type.dims[3];
    return proa_reshape(graph, x, type.dims, type.rank);
}

enum { SHORT_FRAME = 32 };

/* Real frames [batch, count, length, 1], as a matrix product. An FFT's butterflies cancel a steady
 * frame to exactly 0 in most bins, and vocoders such as Kokoro's divide one part by the other. */
static proa_value *short_fourier(proa_call *call, proa_value *frames, const proa_attrs *attrs) {
    proa_graph *graph = call->graph;
    int64_t length = attrs->fft.length->number;
    int64_t bins = attrs->fft.output == PROA_FFT_HALF_BINS ? length / 2 + 1 : length;
    double basis[SHORT_FRAME * SHORT_FRAME * 2], *next = basis;
    for (int64_t sample = 0; sample < length; sample++)
        for (int64_t bin = 0; bin < bins; bin++) {
            double angle = (double)(sample * bin % length) / (double)length * (-2 * M_PI);
            *next++ = cos(angle);
            *next++ = sin(angle);
        }
    proa_type type = frames->type;
    type.dims[2] = proa_dim_constant(call->dims, bins);
    type.dims[3] = proa_dim_constant(call->dims, 2);
    proa_value *matrix =
        proa_add_constant(graph, NULL, &(proa_tensor){basis, PROA_F64, 2, {length, 2 * bins}});
    proa_value *parts =
        proa_matmul(graph, proa_drop_axes(graph, frames, 1 << 3), cast(call, matrix, type.dtype));
    return proa_reshape(graph, parts, type.dims, 4);
}

proa_value *proa_onnx_stft(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *x = proa_onnx_ranked(call, "x", 2, 3);
    proa_value *window =
        proa_arg_given(call, "window") ? proa_onnx_ranked(call, "window", 1, 1) : NULL;
    if (x && x->type.rank == 2) x = proa_insert_axis(graph, x, 2);
    if (!x) return NULL;
    proa_dim *step = proa_onnx_dim(call, "step", NULL);
    proa_attrs attrs = {.fft.axis = 2};
    attrs.fft.length = proa_onnx_dim(call, "length", window ? window->type.dims[0] : NULL);
    attrs.fft.output = proa_arg_int(call, "onesided", 1) ? PROA_FFT_HALF_BINS : PROA_FFT_ALL_BINS;
    proa_value *frames = proa_frames(graph, x, 1, attrs.fft.length, step);
    frames =
        proa_onnx_apply_optional(call, PROA_MULTIPLY, frames, proa_onnx_along(call, window, 2, 4));
    const proa_dim *length = attrs.fft.length;
    bool is_short = frames && proa_is_float(frames->type.dtype) &&
                    proa_dim_is(frames->type.dims[3], 1) && proa_dim_is_constant(length) &&
                    length->number > 0 && length->number <= SHORT_FRAME;
    return (is_short ? short_fourier : fourier)(call, frames, &attrs);
}
