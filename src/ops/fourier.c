/* The Fourier transform, and the frames of a signal. */
#include "ops/complex.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/support.h"

/* ---- fft ---- */

proa_dim *proa_half_bins(proa_dims *dims, proa_dim *length) {
    return proa_dim_linear(dims, proa_dim_div(dims, length, proa_dim_constant(dims, 2)), 1, 1);
}

static void infer_fft(proa_graph *graph, proa_node *node, proa_type *result) {
    proa_dims *dims = &graph->dims;
    proa_dim *length = node->attrs.fft.length;
    proa_dtype part = proa_part_dtype(result->dtype);
    int64_t output = node->attrs.fft.output;
    if ((part != PROA_F32 && part != PROA_F64) ||
        (output == PROA_FFT_REALS && part == result->dtype))
        proa_graph_fail(graph, PROA_UNSUPPORTED, "this transform of %s is not supported",
                        proa_dtype_name(result->dtype));
    if (!proa_require_axis(graph, node->operands[0], node->attrs.fft.axis)) return;
    proa_require(graph, length, PROA_AT_LEAST, dims->one, "the transform is empty");
    proa_require(graph, proa_dim_constant(dims, PROA_MAX_FFT), PROA_AT_LEAST, length,
                 "the limit is below the transform's length");
    result->dtype = output == PROA_FFT_REALS ? part : proa_complex_dtype(part);
    result->dims[node->attrs.fft.axis] =
        output == PROA_FFT_HALF_BINS ? proa_half_bins(dims, length) : length;
}

static void run_fft(const proa_launch *launch) {
    const proa_array *x = launch->operands, *y = launch->results;
    const proa_attrs *attrs = &launch->node->attrs;
    proa_dtype part = proa_part_dtype(x->dtype);
    int64_t axis = attrs->fft.axis, length = proa_dim_value(launch, attrs->fft.length);
    bool gives_reals = attrs->fft.output == PROA_FFT_REALS;
    int64_t given = proa_min(x->shape[axis], gives_reals ? length / 2 + 1 : length);
    double turn = (attrs->fft.is_inverse ? 2 : -2) * M_PI / (double)length;
    double scale = pow((double)length, -attrs->fft.power);
    PROA_EACH_INDEX (index, y->rank, y->shape) {
        proa_index from = index;
        double re = 0, im = 0;
        for (int64_t k = 0; k < given; k++) {
            from.at[axis] = k;
            const void *term = proa_element(x, proa_offset(x, from.at));
            double a = proa_real_at(part, term, 0);
            double b = x->dtype == part ? 0 : proa_real_at(part, term, 1);
            double angle = turn * (double)(k * index.at[axis] % length);
            double copies = gives_reals && k && 2 * k < length ? 2 : 1;
            re += copies * (a * cos(angle) - b * sin(angle));
            im += a * sin(angle) + b * cos(angle);
        }
        void *sum = proa_element(y, proa_offset(y, index.at));
        proa_set_real(part, sum, 0, re * scale);
        if (!gives_reals) proa_set_real(part, sum, 1, im * scale);
    }
}

static double fft_flops(const proa_launch *launch) {
    return 5 * log2((double)proa_dim_value(launch, launch->node->attrs.fft.length));
}

const proa_op proa_op_fft = {
    .name = "fft",
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = (const proa_attr_field[]){PROA_ATTR("length", DIM, ONE, fft.length),
                                       PROA_ATTR("axis", INT, ONE, fft.axis),
                                       PROA_ATTR("output", INT, ONE, fft.output),
                                       PROA_ATTR("inverse", INT, ONE, fft.is_inverse),
                                       PROA_ATTR("power", FLOAT, ONE, fft.power),
                                       {0}},
    .layout_rule = PROA_RULE_TO_ROWS,
    .needs_run = true, /* the reference is quadratic */
    .infer = infer_fft,
    .reference = run_fft,
    .flops_per_element = fft_flops,
};

proa_value *proa_fft(proa_graph *graph, proa_value *x, const proa_attrs *attrs) {
    x = proa_widen(graph, x);
    return proa_build(graph, &proa_op_fft, &x, 1, attrs);
}

/* ---- Frames ---- */

/* [count, length] */
static proa_value *frame_places(proa_graph *graph, proa_dim *count, proa_dim *length,
                                proa_dim *step) {
    proa_require(graph, step, PROA_AT_LEAST, graph->dims.one, "the step is not positive");
    proa_require(graph, length, PROA_AT_LEAST, graph->dims.one, "the frames are empty");
    proa_value *starts = proa_iota_along(graph, count, 0, 2);
    starts = proa_binary(graph, PROA_MULTIPLY, starts, proa_dims_vector(graph, PROA_I64, &step, 1));
    return proa_binary(graph, PROA_ADD, starts, proa_iota(graph, length));
}

proa_value *proa_frames(proa_graph *graph, proa_value *x, int axis, proa_dim *length,
                        proa_dim *step) {
    proa_dims *dims = &graph->dims;
    if (graph->error.code || !proa_require_axis(graph, x, axis)) return NULL;
    proa_require(graph, x->type.dims[axis], PROA_AT_LEAST, length,
                 "the signal is shorter than a frame");
    proa_dim *steps = proa_dim_div(dims, proa_dim_sub(dims, x->type.dims[axis], length),
                                   proa_dim_max(dims, step, dims->one));
    proa_value *places = frame_places(graph, proa_dim_linear(dims, steps, 1, 1), length, step);
    return proa_gather(graph, x, places, axis);
}

proa_value *proa_overlap_add(proa_graph *graph, proa_value *frames, int axis, proa_dim *step) {
    proa_dims *dims = &graph->dims;
    if (graph->error.code || !proa_require_axis(graph, frames, axis + 1)) return NULL;
    if (proa_is_complex(frames->type.dtype))
        return proa_from_pairs(graph,
                               proa_overlap_add(graph, proa_as_pairs(graph, frames), axis, step));
    proa_type type = frames->type;
    proa_dim *count = type.dims[axis], *length = type.dims[axis + 1];
    proa_require(graph, count, PROA_AT_LEAST, dims->one, "there are no frames");
    proa_value *places = frame_places(graph, count, length, step);
    for (int i = axis + 1; i < type.rank; i++) type.dims[i - 1] = type.dims[i];
    type.dims[axis] =
        proa_dim_add(dims, proa_dim_mul(dims, proa_dim_linear(dims, count, 1, -1), step), length);
    proa_value *zeros = proa_zeros(graph, type.dtype, type.dims, type.rank - 1);
    return proa_scatter(graph, zeros, places, frames, axis, PROA_UPDATE_ADD);
}
