/* Paddle's ops that read or write a slice, or that pad. */
#include "import/paddle/rules.h"

static void whole_spans(proa_call *call, proa_span *spans) {
    for (int axis = 0; axis < call->x->type.rank; axis++)
        spans[axis] = (proa_span){call->dims->zero, call->x->type.dims[axis], call->dims->one};
}

/* An index i is written as i to i + 1, even when i is -1. */
static proa_span single_span(proa_call *call, proa_dim *size, proa_dim *index) {
    proa_dims *dims = call->dims;
    index = from_start(dims, index, size);
    const char *what = "an index is out of range";
    proa_require(call->graph, index, PROA_AT_LEAST, dims->zero, what);
    proa_require(call->graph, size, PROA_AT_LEAST, proa_dim_linear(dims, index, 1, 1), what);
    return (proa_span){index, dims->one, dims->one};
}

/* `dropped` has a bit for each axis that is indexed, and not sliced. */
static bool read_spans(proa_call *call, int64_t dropped, proa_span *spans) {
    const proa_type *type = &call->x->type;
    int64_t axes[PROA_MAX_RANK];
    proa_dim *starts[PROA_MAX_RANK], *ends[PROA_MAX_RANK], *steps[PROA_MAX_RANK];
    int count = proa_arg_ints(call, "axes", axes), step_count = proa_arg_dims(call, "steps", steps);
    if (proa_arg_dims(call, "starts", starts) != count ||
        proa_arg_dims(call, "ends", ends) != count || (step_count && step_count != count))
        return PROA_INVALID(call, "'starts', 'ends', 'steps' and 'axes' differ in length");
    whole_spans(call, spans);
    for (int i = 0; i < count; i++) {
        int axis = proa_call_axis(call, axes[i], type->rank);
        if (proa_call_failed(call)) return false;
        proa_dim *size = type->dims[axis], *step = step_count ? steps[i] : call->dims->one;
        /* Paddle 2, which names the operand so, wrote x[::-1] with an end of -1. */
        if (proa_find_slot(call->op->operands, call->op->operand_count, "Input") &&
            step->most < 0 && proa_dim_is(ends[i], -1))
            ends[i] = proa_dim_constant(call->dims, -2 * PROA_MAX_DIM);
        spans[axis] = dropped >> axis & 1
                          ? single_span(call, size, starts[i])
                          : proa_python_span(call->graph, size, starts[i], ends[i], step);
    }
    return !proa_call_failed(call);
}

proa_value *proa_pd_slice(proa_call *call) {
    int64_t dropped = proa_pd_axes(call, "decrease_axis");
    proa_span spans[PROA_MAX_RANK];
    if (!read_spans(call, dropped, spans)) return NULL;
    return proa_drop_axes(call->graph, proa_take_spans(call->graph, call->x, spans), dropped);
}

/* The values broadcast to the slice as Python sees it: without the axes that are indexed, and with
 * a new one for each None. This gives them the axes of x. */
static proa_value *align_values(proa_call *call, proa_value *values, int64_t dropped) {
    int64_t nones[PROA_MAX_RANK];
    int none_count = proa_arg_ints(call, "none_axes", nones), next = values->type.rank - 1;
    proa_dim *dims[PROA_MAX_RANK];
    for (int axis = call->x->type.rank - 1; axis >= 0; axis--) {
        for (; none_count && nones[none_count - 1] > axis; none_count--) next--;
        bool is_spread = dropped >> axis & 1 || next < 0;
        dims[axis] = is_spread ? call->dims->one : values->type.dims[next--];
    }
    return proa_reshape(call->graph, values, dims, call->x->type.rank);
}

proa_value *proa_pd_set_value(proa_call *call) {
    proa_value *values = proa_arg_optional_tensor(call, "tensor");
    if (!values) values = proa_pd_listed_values(call, call->x->type.dtype);
    int64_t dropped = proa_pd_axes(call, "decrease_axes");
    proa_span spans[PROA_MAX_RANK];
    if (!read_spans(call, dropped, spans)) return NULL;
    values = cast_like(call, align_values(call, values, dropped), call->x);
    return proa_put_spans(call->graph, call->x, spans, values);
}

/* A size of -1 takes all that follows the offset. */
proa_value *proa_pd_crop(proa_call *call) {
    proa_value *x = call->x;
    proa_dim *sizes[PROA_MAX_RANK], *offsets[PROA_MAX_RANK];
    int rank = x->type.rank;
    if (proa_arg_dims(call, "shape", sizes) != rank ||
        proa_arg_dims(call, "offsets", offsets) != rank)
        return PROA_INVALID(call, "'shape' and 'offsets' must have %d items", rank);
    for (int axis = 0; axis < rank; axis++) {
        proa_dim *rest = proa_dim_sub(call->dims, call->x->type.dims[axis], offsets[axis]);
        x = proa_slice(call->graph, x, axis, offsets[axis],
                       proa_pd_size_or(call->dims, sizes[axis], rest), 1);
    }
    return x;
}

/* "paddings" has a pair for each of `count` axes, from `first` in steps of `step`. */
static proa_value *pad_axes(proa_call *call, int first, int step, int count) {
    static const char *const modes[] = {[PROA_PAD_CONSTANT] = "constant",
                                        [PROA_PAD_EDGE] = "replicate",
                                        [PROA_PAD_REFLECT] = "reflect",
                                        [PROA_PAD_WRAP] = "circular",
                                        NULL};
    proa_dim **given = NULL, *before[PROA_MAX_RANK], *after[PROA_MAX_RANK];
    if (proa_pd_many_dims(call, "paddings", &given) != 2 * count)
        return PROA_INVALID(call, "'paddings' must have %d items", 2 * count);
    for (int axis = 0; axis < PROA_MAX_RANK; axis++) before[axis] = after[axis] = call->dims->zero;
    for (int axis = first; count--; axis += step) before[axis] = *given++, after[axis] = *given++;
    return proa_pad(call->graph, call->x, before, after,
                    (proa_padding)proa_arg_choice(call, "mode", modes),
                    proa_pd_number(call, "pad_value", call->x->type.dtype, 0));
}

proa_value *proa_pd_pad(proa_call *call) {
    return pad_axes(call, 0, 1, call->x->type.rank);
}

/* It lists the last spatial axis first. */
proa_value *proa_pd_pad3d(proa_call *call) {
    return proa_pd_image(call) ? pad_axes(call, proa_pd_is_channels_last(call) ? 3 : 4, -1, 3)
                               : NULL;
}
