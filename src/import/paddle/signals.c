/* Paddle's complex numbers, Fourier transforms and frames. */
#include "import/paddle/rules.h"

/* ---- Complex numbers ---- */

proa_value *proa_pd_complex(proa_call *call) {
    return proa_complex(call->graph, call->x, proa_arg_tensor(call, "y"));
}

proa_value *proa_pd_part(proa_call *call) {
    return (call->variant ? proa_imaginary_part : proa_real_part)(call->graph, call->x);
}

proa_value *proa_pd_conj(proa_call *call) {
    return proa_conjugate(call->graph, call->x);
}

proa_value *proa_pd_as_real(proa_call *call) {
    return proa_as_pairs(call->graph, call->x);
}

proa_value *proa_pd_as_complex(proa_call *call) {
    return proa_from_pairs(call->graph, call->x);
}

/* ---- Transforms ---- */

typedef struct transform {
    proa_attrs attrs;
    int axes[PROA_MAX_RANK], count;
} transform;

static transform read_transform(proa_call *call) {
    static const char *const norms[] = {"backward", "ortho", "forward", NULL};
    int64_t axes[PROA_MAX_RANK];
    transform t = {.count = proa_arg_ints(call, "axes", axes)};
    if (!t.count) PROA_INVALID(call, "'axes' is empty");
    for (int i = 0; i < t.count; i++) t.axes[i] = proa_call_axis(call, axes[i], call->x->type.rank);
    double power = proa_arg_choice(call, "normalization", norms) / 2.0;
    t.attrs.fft.is_inverse = !proa_arg_int(call, "forward", 1);
    t.attrs.fft.power = t.attrs.fft.is_inverse ? 1 - power : power;
    return t;
}

static proa_value *along(proa_call *call, transform t, proa_value *x, int axis, int output) {
    if (proa_call_failed(call)) return NULL;
    t.attrs.fft.axis = axis;
    t.attrs.fft.output = output;
    if (output != PROA_FFT_REALS) t.attrs.fft.length = x->type.dims[axis];
    return proa_fft(call->graph, x, &t.attrs);
}

static proa_value *along_all_but_last(proa_call *call, transform t, proa_value *x) {
    for (int i = 0; i < t.count - 1; i++) x = along(call, t, x, t.axes[i], PROA_FFT_ALL_BINS);
    return x;
}

static int last_axis(const transform *t) {
    return t->count ? t->axes[t->count - 1] : 0;
}

static proa_value *to_bins(proa_call *call, bool is_one_sided) {
    transform t = read_transform(call);
    int output = is_one_sided ? PROA_FFT_HALF_BINS : PROA_FFT_ALL_BINS;
    return along_all_but_last(call, t, along(call, t, call->x, last_axis(&t), output));
}

proa_value *proa_pd_fft_c2c(proa_call *call) {
    return to_bins(call, false);
}

proa_value *proa_pd_fft_r2c(proa_call *call) {
    return to_bins(call, proa_arg_int(call, "onesided", 1));
}

proa_value *proa_pd_fft_c2r(proa_call *call) {
    transform t = read_transform(call);
    if (proa_call_failed(call)) return NULL;
    t.attrs.fft.length = proa_pd_dim(call, "last_dim_size", 0);
    if (proa_dim_is(t.attrs.fft.length, 0))
        t.attrs.fft.length = proa_dim_linear(call->dims, call->x->type.dims[last_axis(&t)], 2, -2);
    return along(call, t, along_all_but_last(call, t, call->x), last_axis(&t), PROA_FFT_REALS);
}

/* [batch, time] to [batch, bins, frames] */
proa_value *proa_pd_stft(proa_call *call) {
    proa_graph *graph = call->graph;
    if (call->x->type.rank != 2) return PROA_INVALID(call, "the signal must have rank 2");
    proa_attrs attrs = {.fft = {.length = proa_pd_dim(call, "n_fft", 0), .axis = 2}};
    attrs.fft.output = proa_arg_int(call, "onesided", 1) ? PROA_FFT_HALF_BINS : PROA_FFT_ALL_BINS;
    attrs.fft.power = proa_arg_int(call, "normalized", 0) ? 0.5 : 0;
    proa_value *frames =
        proa_frames(graph, call->x, 1, attrs.fft.length, proa_pd_dim(call, "hop_length", 0));
    proa_value *window = proa_reshape(graph, proa_arg_tensor(call, "window"), &attrs.fft.length, 1);
    return proa_swap_last_axes(graph, proa_fft(graph, times(call, frames, window), &attrs));
}

/* ---- Frames. Along the first axis they are [frames, length], and along the last the reverse. */

static bool is_along_last_axis(proa_call *call) {
    int64_t axis = proa_arg_int(call, "axis", -1);
    if (axis != 0 && axis != -1) PROA_INVALID(call, "'axis' must be 0 or -1, not %g", (double)axis);
    return axis;
}

proa_value *proa_pd_frame(proa_call *call) {
    bool is_last = is_along_last_axis(call);
    proa_dim *length = proa_pd_dim(call, "frame_length", 0);
    proa_value *frames = proa_frames(call->graph, call->x, is_last ? call->x->type.rank - 1 : 0,
                                     length, proa_pd_dim(call, "hop_length", 0));
    return is_last ? proa_swap_last_axes(call->graph, frames) : frames;
}

proa_value *proa_pd_overlap_add(proa_call *call) {
    bool is_last = is_along_last_axis(call);
    proa_value *frames = is_last ? proa_swap_last_axes(call->graph, call->x) : call->x;
    return proa_overlap_add(call->graph, frames, is_last ? call->x->type.rank - 2 : 0,
                            proa_pd_dim(call, "hop_length", 0));
}
