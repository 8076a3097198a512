/* ONNX's reductions, softmaxes and losses. */
#include "import/onnx/rules.h"

static proa_value *reduce(proa_graph *graph, proa_value *x, int64_t axes, int kind) {
    if (kind == PROA_ONNX_LOG_SUM_EXP) return proa_log_sum_exp(graph, x, axes);
    return proa_reduce(graph, x, axes, kind >= PROA_ONNX_L1 ? PROA_REDUCE_SUM : kind);
}

/* Axes that are known only as the model runs are reduced one at a time. */
static proa_value *reduce_axes(proa_call *call, proa_value *x, proa_dim *const *axes, int count) {
    proa_dims *dims = call->dims;
    proa_type type = call->x->type;
    int64_t fixed = 0;
    for (int i = 0; i < count; i++)
        if (proa_dim_is_constant(axes[i])) fixed |= 1 << axes[i]->number;
    if (fixed) x = reduce(call->graph, x, fixed, call->variant);
    for (int i = 0; x && i < count; i++) {
        if (proa_dim_is_constant(axes[i])) continue;
        for (int j = 0; j < type.rank; j++)
            type.dims[j] = proa_onnx_for_axis(dims, j, &axes[i], &dims->one, 1, x->type.dims[j]);
        x = reduce(call->graph, proa_onnx_around(call, x, axes[i]), 1 << 1, call->variant);
        x = proa_reshape(call->graph, x, type.dims, type.rank);
    }
    return x;
}

proa_value *proa_onnx_reduce(proa_call *call) {
    proa_value *x = call->x;
    proa_dim *axes[PROA_MAX_RANK];
    int kind = call->variant, rank = x->type.rank;
    int count = proa_arg_int(call, "noop_with_empty_axes", 0)
                    ? proa_onnx_axes(call, "axes", rank, axes)
                    : proa_onnx_axes_or_all(call, rank, axes);
    bool needs_floats =
        kind == PROA_ONNX_L2 || kind == PROA_ONNX_LOG_SUM || kind == PROA_ONNX_LOG_SUM_EXP;
    if (needs_floats && !proa_is_float(x->type.dtype)) x = cast(call, x, PROA_F64);
    if (kind == PROA_ONNX_L1) x = apply(call, PROA_ABS, x);
    if (kind == PROA_ONNX_L2 || kind == PROA_ONNX_SQUARES) x = times(call, x, x);
    x = reduce_axes(call, x, axes, count);
    if (kind == PROA_ONNX_L2) x = apply(call, PROA_SQRT, x);
    if (kind == PROA_ONNX_LOG_SUM) x = apply(call, PROA_LOG, x);
    x = cast(call, x, call->x->type.dtype);
    return proa_arg_int(call, "keepdims", 1) ? x : proa_onnx_without_axes(call, x, axes, count);
}

proa_value *proa_onnx_arg_reduce(proa_call *call) {
    int axis = proa_arg_axis(call, "axis", 0);
    proa_value *index = proa_arg_reduce(call->graph, call->x, axis, call->variant,
                                        proa_arg_int(call, "select_last_index", 0));
    return proa_arg_int(call, "keepdims", 1) ? index
                                             : proa_drop_axes(call->graph, index, 1 << axis);
}

proa_value *proa_onnx_accumulate(proa_call *call) {
    const proa_type *type = &call->x->type;
    proa_dim *axes[PROA_MAX_RANK];
    if (proa_onnx_axes(call, "axis", type->rank, axes) != 1)
        return PROA_INVALID(call, "'axis' must be one number");
    bool is_fixed = proa_dim_is_constant(*axes);
    proa_value *x = is_fixed ? call->x : proa_onnx_around(call, call->x, *axes);
    x = proa_accumulate(call->graph, x, is_fixed ? (int)(*axes)->number : 1, call->variant,
                        proa_arg_int(call, "exclusive", 0), proa_arg_int(call, "reverse", 0));
    return proa_reshape(call->graph, x, type->dims, type->rank);
}

/* ---- Softmaxes ---- */

typedef proa_value *axis_builder(proa_graph *graph, proa_value *x, int axis);

/* Before opset 13, all the axes from `axis` on count as one. */
static proa_value *along_axis(proa_call *call, axis_builder *build) {
    const proa_type *type = &call->x->type;
    bool is_old = call->op->version < 13;
    int axis = proa_arg_axis(call, "axis", is_old ? 1 : -1);
    if (proa_call_failed(call)) return NULL;
    proa_type merged = *type;
    if (is_old) {
        merged.dims[axis] = proa_dim_product(call->dims, type->dims + axis, type->rank - axis);
        merged.rank = axis + 1;
    }
    proa_value *x = proa_reshape(call->graph, call->x, merged.dims, merged.rank);
    return proa_reshape(call->graph, x ? build(call->graph, x, axis) : NULL, type->dims,
                        type->rank);
}

static proa_value *softmax(proa_graph *graph, proa_value *x, int axis) {
    return proa_build(graph, &proa_op_softmax, &x, 1, &(proa_attrs){.axis = axis});
}

static proa_value *hardmax(proa_graph *graph, proa_value *x, int axis) {
    proa_value *zeros =
        proa_broadcast(graph, proa_scalar(graph, x->type.dtype, 0), x->type.dims, x->type.rank);
    return proa_scatter_elements(graph, zeros,
                                 proa_arg_reduce(graph, x, axis, PROA_REDUCE_MAX, false),
                                 proa_scalar(graph, x->type.dtype, 1), axis, PROA_UPDATE_SET);
}

proa_value *proa_onnx_softmax(proa_call *call) {
    return along_axis(call, softmax);
}

proa_value *proa_onnx_log_softmax(proa_call *call) {
    return along_axis(call, proa_log_softmax);
}

proa_value *proa_onnx_hardmax(proa_call *call) {
    return along_axis(call, hardmax);
}

/* ---- Losses ---- */

static proa_value *likelihood_loss(proa_call *call, proa_value *scores) {
    static const char *const reductions[] = {"mean", "sum", "none", NULL};
    enum { MEAN, SUM, NONE };
    proa_graph *graph = call->graph;
    int reduction = proa_arg_choice(call, "reduction", reductions);
    proa_value *labels = cast(call, proa_arg_tensor(call, "labels"), PROA_I64);
    proa_value *weights = proa_arg_optional_tensor(call, "weights"), *counts = NULL;
    if (!scores || !labels) return NULL;
    proa_value *zero = proa_scalar(graph, scores->type.dtype, 0);
    if (proa_arg_given(call, "ignore_index")) {
        counts = differs(call, labels, proa_onnx_number(call, "ignore_index", PROA_I64, 0));
        labels = choose(call, counts, labels, proa_scalar(graph, PROA_I64, 0));
    }
    proa_value *loss = proa_gather_elements(graph, scores, proa_insert_axis(graph, labels, 1), 1);
    if (!(loss = apply(call, PROA_NEGATE, proa_drop_axes(graph, loss, 1 << 1)))) return NULL;
    weights = weights ? proa_gather(graph, weights, labels, 0)
                      : filled(call, scores->type.dtype, 1, loss->type.dims, loss->type.rank);
    loss = times(call, loss, weights);
    if (counts) {
        loss = choose(call, counts, loss, zero);
        weights = choose(call, counts, weights, zero);
    }
    if (reduction == NONE) return loss;
    loss = wholly_reduced(call, loss, PROA_REDUCE_SUM);
    if (reduction == SUM) return loss;
    return over(call, loss, wholly_reduced(call, weights, PROA_REDUCE_SUM));
}

proa_value *proa_onnx_likelihood_loss(proa_call *call) {
    return likelihood_loss(call, call->x);
}

proa_value *proa_onnx_entropy_loss(proa_call *call) {
    call->more_results[1] =
        proa_log_softmax(call->graph, proa_onnx_ranked(call, "x", 2, PROA_MAX_RANK), 1);
    return likelihood_loss(call, call->more_results[1]);
}
