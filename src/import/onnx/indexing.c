/* ONNX's ops that pick and place elements by index. */
#include "import/onnx/rules.h"

proa_value *proa_onnx_gather(proa_call *call) {
    return proa_gather(call->graph, call->x, proa_arg_tensor(call, "indices"),
                       proa_arg_axis(call, "axis", 0));
}

proa_value *proa_onnx_gather_elements(proa_call *call) {
    return proa_gather_elements(call->graph, call->x, proa_arg_tensor(call, "indices"),
                                proa_arg_axis(call, "axis", 0));
}

proa_value *proa_onnx_gather_nd(proa_call *call) {
    int batch_axes = proa_call_axis(call, proa_arg_int(call, "batch_dims", 0), call->x->type.rank);
    return proa_gather_nd(call->graph, call->x, proa_arg_tensor(call, "indices"), batch_axes);
}

static proa_update read_update(proa_call *call) {
    static const char *const names[] = {
        [PROA_UPDATE_SET] = "none", [PROA_UPDATE_ADD] = "add", [PROA_UPDATE_MULTIPLY] = "mul",
        [PROA_UPDATE_MIN] = "min",  [PROA_UPDATE_MAX] = "max", NULL};
    return proa_arg_choice(call, "reduction", names);
}

proa_value *proa_onnx_scatter_elements(proa_call *call) {
    return proa_scatter_elements(call->graph, call->x, proa_arg_tensor(call, "indices"),
                                 proa_arg_tensor(call, "updates"), proa_arg_axis(call, "axis", 0),
                                 read_update(call));
}

proa_value *proa_onnx_scatter_nd(proa_call *call) {
    return proa_scatter_nd(call->graph, call->x, proa_arg_tensor(call, "indices"),
                           proa_arg_tensor(call, "updates"), read_update(call));
}

proa_value *proa_onnx_tensor_scatter(proa_call *call) {
    static const char *const modes[] = {"linear", "circular", NULL};
    proa_graph *graph = call->graph;
    proa_value *x = call->x, *starts = proa_arg_optional_tensor(call, "starts");
    int rank = x->type.rank, axis = proa_arg_axis(call, "axis", -2);
    proa_value *updates = proa_onnx_ranked(call, "updates", rank, rank);
    if (proa_call_failed(call)) return NULL;
    proa_value *places =
        proa_onnx_along(call, proa_iota(graph, updates->type.dims[axis]), axis, rank);
    places =
        proa_onnx_apply_optional(call, PROA_ADD, places, proa_onnx_along(call, starts, 0, rank));
    if (proa_arg_choice(call, "mode", modes))
        places =
            proa_binary(graph, PROA_REMAINDER, places, dim_as(call, PROA_I64, x->type.dims[axis]));
    places = proa_broadcast(graph, places, updates->type.dims, rank);
    return proa_scatter_elements(graph, x, places, updates, axis, PROA_UPDATE_SET);
}

/* With no axis, an op works on all the elements in a row. */
static proa_value *read_axis_or_flatten(proa_call *call, int *axis) {
    bool has_axis = proa_arg_given(call, "axis");
    *axis = has_axis ? proa_arg_axis(call, "axis", 0) : 0;
    return has_axis ? call->x : flat(call, call->x);
}

proa_value *proa_onnx_compress(proa_call *call) {
    int axis;
    proa_value *x = read_axis_or_flatten(call, &axis);
    proa_value *places = proa_nonzero(call->graph, proa_onnx_ranked(call, "condition", 1, 1));
    return proa_gather(call->graph, x, flat(call, places), axis);
}

/* ONNX Runtime takes a scalar for a vector. */
proa_value *proa_onnx_non_zero(proa_call *call) {
    proa_value *x = call->x->type.rank ? call->x : flat(call, call->x);
    return proa_swap_last_axes(call->graph, proa_nonzero(call->graph, x));
}

proa_value *proa_onnx_reverse_sequence(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *x = proa_onnx_ranked(call, "x", 2, PROA_MAX_RANK);
    int batch = proa_call_axis(call, proa_arg_int(call, "batch_axis", 1), 2);
    int time = proa_call_axis(call, proa_arg_int(call, "time_axis", 0), 2);
    if (!x) return NULL;
    int rank = x->type.rank;
    proa_value *lengths = proa_onnx_along(call, proa_arg_tensor(call, "lengths"), batch, rank);
    proa_require_counts(call, lengths, "a length is negative");
    proa_value *steps = proa_onnx_along(call, proa_iota(graph, x->type.dims[time]), time, rank);
    proa_value *mirrored = with(call, PROA_SUBTRACT, minus(call, lengths, steps), 1);
    steps = choose(call, is_less(call, steps, lengths), mirrored, steps);
    return proa_gather_elements(graph, x, proa_broadcast(graph, steps, x->type.dims, rank), time);
}

proa_value *proa_onnx_top_k(proa_call *call) {
    int axis = proa_arg_axis(call, "axis", -1);
    call->more_results[1] = proa_argsort(call->graph, call->x, axis, proa_onnx_dim(call, "k", NULL),
                                         proa_arg_int(call, "largest", 1));
    return proa_gather_elements(call->graph, call->x, call->more_results[1], axis);
}

proa_value *proa_onnx_trilu(proa_call *call) {
    return proa_triangle(call->graph, call->x, proa_onnx_dim(call, "k", call->dims->zero),
                         proa_arg_int(call, "upper", 1));
}

proa_value *proa_onnx_unique(proa_call *call) {
    int axis;
    proa_value *x = read_axis_or_flatten(call, &axis);
    proa_distinct distinct = proa_unique(call->graph, x, axis, proa_arg_int(call, "sorted", 1));
    call->more_results[1] = distinct.first;
    call->more_results[2] = distinct.inverse;
    call->more_results[3] = distinct.counts;
    return proa_gather(call->graph, x, distinct.first, axis);
}
