/* Paddle's reductions, running totals and counts. */
#include "import/paddle/rules.h"
#include "ops/control.h"

#include <math.h>

/* No axes means all of them. */
static int64_t reduced_axes(proa_call *call) {
    int64_t axes = proa_arg_int(call, "reduce_all", 0) ? 0 : proa_pd_axes(call, "axis");
    return axes ? axes : every_axis(call->x);
}

static proa_value *kept_or_dropped(proa_call *call, proa_value *result, int64_t axes) {
    return proa_arg_int(call, "keepdim", 0) ? result : proa_drop_axes(call->graph, result, axes);
}

static proa_value *reduce_as_dtype(proa_call *call, proa_dtype dtype) {
    int64_t axes = reduced_axes(call);
    proa_value *x = cast(call, call->x, dtype);
    return kept_or_dropped(call, proa_reduce(call->graph, x, axes, call->variant), axes);
}

proa_value *proa_pd_reduce(proa_call *call) {
    return reduce_as_dtype(call, call->x->type.dtype);
}

proa_value *proa_pd_mean(proa_call *call) {
    proa_dtype dtype = call->x->type.dtype;
    return cast(call, reduce_as_dtype(call, dtype == PROA_BOOL ? PROA_F32 : dtype), dtype);
}

proa_value *proa_pd_sum(proa_call *call) {
    proa_dtype dtype = call->x->type.dtype;
    return reduce_as_dtype(
        call, proa_pd_dtype(call, proa_is_float(proa_part_dtype(dtype)) ? dtype : PROA_I64));
}

/* all and any. */
proa_value *proa_pd_reduce_truth(proa_call *call) {
    return reduce_as_dtype(call, PROA_BOOL);
}

proa_value *proa_pd_logsumexp(proa_call *call) {
    int64_t axes = reduced_axes(call);
    return kept_or_dropped(call, proa_log_sum_exp(call->graph, call->x, axes), axes);
}

/* Undoes a broadcast from the target's shape. */
proa_value *proa_pd_reduce_as(proa_call *call) {
    proa_value *x = call->x, *target = proa_arg_tensor(call, "target");
    int64_t axes = 0;
    for (int axis = 0; target && axis < x->type.rank; axis++) {
        int own = axis - (x->type.rank - target->type.rank);
        if (own < 0 || target->type.dims[own]->most <= 1) axes |= 1 << axis;
    }
    return reshape_like(call, proa_reduce(call->graph, x, axes, PROA_REDUCE_SUM), target);
}

/* argmin and argmax. */
proa_value *proa_pd_arg_reduce(proa_call *call) {
    int rank = call->x->type.rank, axis = proa_pd_working_axis(call, -1);
    proa_value *index = proa_arg_reduce(call->graph, call->x, axis, call->variant, false);
    index =
        proa_drop_axes(call->graph, cast(call, index, proa_pd_dtype(call, PROA_I64)), 1 << axis);
    while (index && proa_arg_int(call, "keepdims", 0) && index->type.rank < rank)
        index = proa_insert_axis(call->graph, index, axis);
    return index;
}

/* ---- Norms ---- */

proa_value *proa_pd_vector_norm(proa_call *call, proa_value *x, int64_t axes, double order) {
    proa_graph *graph = call->graph;
    if (x && proa_is_complex(x->type.dtype)) x = apply(call, PROA_ABS, x);
    if (order == 2)
        return apply(call, PROA_SQRT, proa_reduce(graph, times(call, x, x), axes, PROA_REDUCE_SUM));
    x = apply(call, PROA_ABS, x);
    if (isinf(order))
        return proa_reduce(graph, x, axes, order > 0 ? PROA_REDUCE_MAX : PROA_REDUCE_MIN);
    if (order == 0) x = cast_like(call, cast(call, x, PROA_BOOL), x);
    if (order == 0 || order == 1) return proa_reduce(graph, x, axes, PROA_REDUCE_SUM);
    x = proa_reduce(graph, with(call, PROA_POWER, x, order), axes, PROA_REDUCE_SUM);
    return with(call, PROA_POWER, x, 1 / order);
}

/* The variant says that the norm of a complex tensor is complex too. */
proa_value *proa_pd_norm(proa_call *call) {
    int64_t axes = reduced_axes(call);
    double order = proa_arg_real(call, "porder", 2);
    proa_value *norm = proa_pd_vector_norm(call, call->x, axes, order);
    return kept_or_dropped(call, call->variant ? cast_like(call, norm, call->x) : norm, axes);
}

proa_value *proa_pd_dist(proa_call *call) {
    proa_value *gap = minus(call, call->x, proa_arg_tensor(call, "y"));
    proa_value *norm = proa_pd_vector_norm(call, gap, every_axis(gap), proa_arg_real(call, "p", 2));
    return proa_reshape(call->graph, norm, NULL, 0);
}

/* ---- Running along an axis ---- */

/* A tensor of rank 0 stays so, unless it is flattened. */
static proa_value *shaped_as_input(proa_call *call, proa_value *result) {
    if (proa_arg_int(call, "flatten", 0)) return result;
    return reshape_like(call, result, proa_arg_tensor(call, "x"));
}

proa_value *proa_pd_accumulate(proa_call *call) {
    int axis = proa_pd_working_axis(call, -1);
    return shaped_as_input(call, proa_accumulate(call->graph, call->x, axis, call->variant,
                                                 proa_arg_int(call, "exclusive", 0),
                                                 proa_arg_int(call, "reverse", 0)));
}

/* cummin and cummax, with the last index at which each was seen. */
proa_value *proa_pd_running_best(proa_call *call) {
    proa_graph *graph = call->graph;
    int axis = proa_pd_working_axis(call, -1);
    proa_value *x = call->x, *best = proa_accumulate(graph, x, axis, call->variant, false, false);
    if (!best) return NULL;
    proa_value *places = proa_iota_along(graph, x->type.dims[axis], axis, x->type.rank);
    places = choose(call, either(call, is_equal(call, x, best), is_nan(call, x)), places,
                    number_like(call, places, 0));
    places = proa_accumulate(graph, places, axis, PROA_REDUCE_MAX, false, false);
    call->more_results[1] =
        shaped_as_input(call, cast(call, places, proa_pd_dtype(call, PROA_I64)));
    return shaped_as_input(call, best);
}

/* ---- Counting ---- */

static proa_value *tally(proa_call *call, proa_dim *size, proa_value *bins, proa_value *weights) {
    if (!weights) return NULL;
    return proa_scatter(call->graph, filled(call, weights->type.dtype, 0, &size, 1), bins, weights,
                        0, PROA_UPDATE_ADD);
}

proa_value *proa_pd_bincount(proa_call *call) {
    proa_value *bins = cast(call, flat(call, call->x), PROA_I64);
    proa_require_counts(call, bins, "an element is negative");
    proa_value *sizes[] = {with(call, PROA_ADD, bins, 1),
                           flat(call, proa_pd_number(call, "minlength", PROA_I64, 0))};
    proa_value *size = wholly_reduced(call, proa_concat(call->graph, sizes, 2, 0), PROA_REDUCE_MAX);
    proa_value *weights = proa_arg_optional_tensor(call, "weights");
    if (!weights) weights = number_like(call, bins, 1);
    if (weights && weights->type.dtype != PROA_F32 && weights->type.rank)
        weights = cast(call, weights, PROA_F64);
    return tally(call, proa_dim_of(call->graph, size), bins, weights);
}

/* A range that is empty means that of the data. */
proa_value *proa_pd_histogram(proa_call *call) {
    proa_value *x = flat(call, as_float(call, call->x));
    if (!x) return NULL;
    double bins = proa_arg_real(call, "bins", 100);
    proa_value *low = proa_pd_number(call, "min", x->type.dtype, 0);
    proa_value *high = proa_pd_number(call, "max", x->type.dtype, 0);
    if (proa_arg_real(call, "min", 0) == proa_arg_real(call, "max", 0)) {
        low = wholly_reduced(call, x, PROA_REDUCE_MIN),
        high = wholly_reduced(call, x, PROA_REDUCE_MAX);
        proa_value *margin = cast_like(call, is_equal(call, low, high), x);
        low = minus(call, low, margin), high = plus(call, high, margin);
    }
    proa_value *range = minus(call, high, low);
    proa_value *at = over(call, scaled(call, minus(call, x, low), bins), range);
    at = cast(call, proa_clamp(call->graph, at, 0, bins - 1), PROA_I64);
    proa_value *weights =
        cast(call, both(call, is_at_most(call, low, x), is_at_most(call, x, high)), PROA_I64);
    proa_value *given = proa_arg_optional_tensor(call, "weight");
    if (given)
        weights = times(call, as_float(call, weights), cast(call, flat(call, given), PROA_F32));
    proa_value *counts = tally(call, proa_pd_dim(call, "bins", 100), at, weights);
    if (!proa_arg_int(call, "density", 0)) return counts;
    counts = as_float(call, counts);
    proa_value *width = cast(call, scaled(call, range, 1 / bins), PROA_F32);
    return over(call, counts, times(call, wholly_reduced(call, counts, PROA_REDUCE_SUM), width));
}
