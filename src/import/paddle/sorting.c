/* Paddle's ops that sort and search. */
#include "import/paddle/rules.h"

/* The first `count` elements once sorted, and their indices as the second result. */
static proa_value *first_sorted(proa_call *call, int axis, proa_dim *count, bool descending) {
    proa_value *order = call->more_results[1] =
        proa_argsort(call->graph, call->x, axis, count, descending);
    if (order && count == call->x->type.dims[axis])
        return proa_sort(call->graph, call->x, axis, descending);
    return proa_gather_elements(call->graph, call->x, order, axis);
}

/* Leaves an axis of size 1 out of both results, if that is wanted or the input had none. */
static proa_value *finish(proa_call *call, proa_value *values, int axis, bool keeps_axis) {
    proa_value *input = proa_arg_tensor(call, "x");
    int64_t axes = keeps_axis && input && input->type.rank ? 0 : 1 << axis;
    call->more_results[1] = proa_drop_axes(call->graph, call->more_results[1], axes);
    return proa_drop_axes(call->graph, values, axes);
}

proa_value *proa_pd_argsort(proa_call *call) {
    int axis = proa_pd_working_axis(call, -1);
    proa_dim *count = call->x->type.dims[axis];
    return finish(call, first_sorted(call, axis, count, proa_arg_int(call, "descending", 0)), axis,
                  true);
}

proa_value *proa_pd_topk(proa_call *call) {
    int axis = proa_pd_working_axis(call, -1);
    proa_dim *count = proa_pd_dim(call, "k", 1);
    return finish(call, first_sorted(call, axis, count, proa_arg_int(call, "largest", 1)), axis,
                  true);
}

/* Narrows sorted values, and their indices, to those at `places` along the axis. */
static proa_value *pick(proa_call *call, proa_value *sorted, proa_value *places, int axis) {
    call->more_results[1] = proa_gather_elements(call->graph, call->more_results[1], places, axis);
    return proa_gather_elements(call->graph, sorted, places, axis);
}

proa_value *proa_pd_kthvalue(proa_call *call) {
    proa_graph *graph = call->graph;
    int axis = proa_pd_working_axis(call, -1);
    proa_dim *count = proa_pd_dim(call, "k", 1), *last = proa_dim_linear(call->dims, count, 1, -1);
    proa_value *values =
        proa_slice(graph, first_sorted(call, axis, count, false), axis, last, call->dims->one, 1);
    call->more_results[1] =
        proa_slice(graph, call->more_results[1], axis, last, call->dims->one, 1);
    return finish(call, values, axis, proa_arg_int(call, "keepdim", 0));
}

/* x moved one place up an axis, its first element being repeated. */
static proa_value *previous(proa_call *call, proa_value *x, proa_value *places, int axis) {
    places = with(call, PROA_MAXIMUM, with(call, PROA_SUBTRACT, flat(call, places), 1), 0);
    return proa_gather(call->graph, x, places, axis);
}

/* The last element of the first longest run, once sorted. */
proa_value *proa_pd_mode(proa_call *call) {
    proa_graph *graph = call->graph;
    int axis = proa_pd_working_axis(call, -1);
    proa_dim *size = call->x->type.dims[axis];
    proa_value *sorted = first_sorted(call, axis, size, false);
    if (!sorted) return NULL;
    proa_value *places = proa_iota_along(graph, size, axis, sorted->type.rank);
    proa_value *is_repeat = is_equal(call, sorted, previous(call, sorted, places, axis));
    proa_value *starts = proa_accumulate(graph, number_where(call, is_repeat, 0, places), axis,
                                         PROA_REDUCE_MAX, false, false);
    proa_value *best =
        proa_arg_reduce(graph, minus(call, places, starts), axis, PROA_REDUCE_MAX, false);
    return finish(call, pick(call, sorted, best, axis), axis, proa_arg_int(call, "keepdim", 0));
}

/* A matrix with a row for each result of a reduction, whose shape this sets. */
static proa_value *rows_to_reduce(proa_call *call, proa_type *result) {
    const proa_type *type = &call->x->type;
    int64_t axes = proa_pd_axes(call, "axis"), order[PROA_MAX_RANK];
    if (!axes) axes = every_axis(call->x);
    int kept = type->rank - __builtin_popcountll((uint64_t)axes), before = 0, after = kept;
    for (int axis = 0; axis < type->rank; axis++) {
        bool is_reduced = axes >> axis & 1;
        order[is_reduced ? after++ : before++] = axis;
        if (!is_reduced || proa_arg_int(call, "keepdim", 0))
            result->dims[result->rank++] = is_reduced ? call->dims->one : type->dims[axis];
    }
    proa_value *x = proa_transpose(call->graph, call->x, order);
    return x ? proa_as_matrix(call, x, kept) : NULL;
}

/* The variant says whether it skips NaN, which is sorted last. Otherwise the first NaN wins. */
proa_value *proa_pd_median(proa_call *call) {
    static const char *const modes[] = {"avg", "min", NULL};
    proa_graph *graph = call->graph;
    bool is_lower = proa_arg_choice(call, "mode", modes);
    proa_type result = {.rank = 0};
    proa_value *x = call->x = rows_to_reduce(call, &result);
    if (!x) return NULL;
    proa_value *sorted = first_sorted(call, 1, x->type.dims[1], false);
    proa_value *count =
        proa_reduce(graph, cast(call, is_equal(call, x, x), PROA_I64), 2, PROA_REDUCE_SUM);
    proa_value *low = with(call, PROA_DIVIDE, with(call, PROA_SUBTRACT, count, 1), 2);
    if (!call->variant)
        low =
            choose(call, is_less(call, count, dim_as(call, PROA_I64, x->type.dims[1])), count, low);
    proa_value *median = pick(call, sorted, low, 1), *index = call->more_results[1];
    call->more_results[1] = is_lower ? proa_reshape(graph, index, result.dims, result.rank) : NULL;
    if (!is_lower) {
        proa_value *high =
            proa_gather_elements(graph, sorted, with(call, PROA_DIVIDE, count, 2), 1);
        median = scaled(call, plus(call, as_float(call, median), as_float(call, high)), 0.5);
    }
    return proa_reshape(graph, median, result.dims, result.rank);
}

/* A binary search, unrolled for the longest that the sequences can be. */
proa_value *proa_pd_search(proa_call *call, proa_value *sequences, proa_value *values, bool right) {
    proa_graph *graph = call->graph;
    if (!sequences || !values) return NULL;
    int axis = proa_call_axis(call, -1, sequences->type.rank);
    if (proa_call_failed(call)) return NULL;
    proa_dim *size = sequences->type.dims[axis];
    proa_value *sought = axis ? values : flat(call, values), *length = dim_as(call, PROA_I64, size);
    proa_value *passed = broadcast_like(call, proa_scalar(graph, PROA_I64, 0), sought);
    for (int64_t step = PROA_MAX_DIM; step; step /= 2) {
        if (step > size->most) continue;
        proa_value *tried = smaller(call, with(call, PROA_ADD, passed, (double)step), length);
        proa_value *met =
            proa_gather_elements(graph, sequences, with(call, PROA_SUBTRACT, tried, 1), axis);
        passed = choose(call, (right ? is_less : is_at_most)(call, sought, met), passed, tried);
    }
    return reshape_like(call, passed, values);
}

proa_value *proa_pd_searchsorted(proa_call *call) {
    proa_value *sequences = call->x, *values = proa_arg_tensor(call, "values");
    proa_pd_promote(call, &sequences, &values);
    proa_value *places = proa_pd_search(call, sequences, values, proa_arg_int(call, "right", 0));
    return cast(call, places, proa_arg_int(call, "out_int32", 0) ? PROA_I32 : PROA_I64);
}

proa_value *proa_pd_nonzero(proa_call *call) {
    return proa_nonzero(call->graph, call->x);
}

/* With no axis, both kinds of unique flatten x. */
static int axis_of_unique(proa_call *call) {
    if (proa_arg_given(call, "axis")) return proa_arg_axis(call, "axis", 0);
    call->x = flat(call, call->x);
    return 0;
}

proa_value *proa_pd_unique(proa_call *call) {
    int axis = axis_of_unique(call);
    proa_dtype dtype = proa_pd_dtype(call, PROA_I64);
    proa_distinct found =
        proa_unique(call->graph, call->x, axis, proa_arg_int(call, "is_sorted", 0));
    call->more_results[1] = cast(call, found.first, dtype);
    call->more_results[2] = cast(call, found.inverse, dtype);
    call->more_results[3] = cast(call, found.counts, dtype);
    return proa_gather(call->graph, call->x, found.first, axis);
}

proa_value *proa_pd_unique_consecutive(proa_call *call) {
    proa_graph *graph = call->graph;
    int axis = axis_of_unique(call);
    proa_dtype dtype = proa_pd_dtype(call, PROA_I64);
    if (proa_call_failed(call)) return NULL;
    proa_value *x = call->x, *places = proa_iota(graph, x->type.dims[axis]);
    proa_value *is_new = reduced(call, differs(call, x, previous(call, x, places, axis)),
                                 every_axis(x) & ~(1 << axis), PROA_REDUCE_MAX);
    proa_value *runs =
        proa_accumulate(graph, cast(call, is_new, dtype), 0, PROA_REDUCE_SUM, false, false);
    proa_value *first =
        flat(call, proa_nonzero(graph, either(call, is_new, with(call, PROA_EQUAL, places, 0))));
    call->more_results[1] = runs;
    call->more_results[2] =
        proa_scatter(graph, broadcast_like(call, number_like(call, runs, 0), first), runs,
                     number_like(call, runs, 1), 0, PROA_UPDATE_ADD);
    return proa_gather(graph, x, first, axis);
}
