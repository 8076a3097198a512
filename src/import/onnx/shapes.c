/* ONNX's ops that reshape tensors, take them apart and put them together. */
#include "import/onnx/rules.h"
#include "ops/support.h"

/* A 0 copies the operand's dim, and a -1 takes what is left. A size that was computed from other
 * sizes is taken to be neither, or no two shapes in a model could be seen to be the same. */
proa_value *proa_onnx_reshape(proa_call *call) {
    proa_dims *dims = call->dims;
    const proa_type *type = &call->x->type;
    proa_dim *shape[PROA_MAX_RANK], *is_open[PROA_MAX_RANK], *others = dims->one;
    bool is_data = proa_known_dims(call->graph, proa_arg_optional_tensor(call, "shape"), shape) < 0;
    bool copies = !proa_arg_int(call, "allowzero", 0);
    int rank = proa_onnx_dims(call, "shape", shape, PROA_MAX_RANK);
    for (int i = 0; i < rank; i++) {
        bool is_plain = !is_data && !proa_dim_is_constant(shape[i]);
        is_open[i] = is_plain ? dims->zero : proa_dim_equals(dims, shape[i], -1);
        if (!is_plain && copies && i < type->rank)
            shape[i] =
                proa_dim_choose(dims, proa_dim_equals(dims, shape[i], 0), type->dims[i], shape[i]);
        others = proa_dim_mul(dims, others, proa_dim_choose(dims, is_open[i], dims->one, shape[i]));
    }
    proa_dim *rest = proa_dim_div(dims, proa_dim_product(dims, type->dims, type->rank), others);
    for (int i = 0; i < rank; i++) shape[i] = proa_dim_choose(dims, is_open[i], rest, shape[i]);
    return proa_reshape(call->graph, call->x, shape, rank);
}

proa_value *proa_onnx_flatten(proa_call *call) {
    const proa_type *type = &call->x->type;
    int axis =
        proa_arg_int(call, "axis", 1) == type->rank ? type->rank : proa_arg_axis(call, "axis", 1);
    return proa_as_matrix(call, call->x, axis);
}

/* A rank cannot change from run to run. So with no axes listed, one that may have size 1 is kept,
 * and a run in which it does have that size fails. */
proa_value *proa_onnx_squeeze(proa_call *call) {
    const proa_type *type = &call->x->type;
    proa_dim *axes[PROA_MAX_RANK];
    int listed = proa_onnx_axes(call, "axes", type->rank, axes), count = listed;
    for (int i = 0; !listed && i < type->rank; i++) {
        if (proa_dim_is(type->dims[i], 1))
            axes[count++] = proa_dim_constant(call->dims, i);
        else
            proa_require(call->graph, proa_dim_equals(call->dims, type->dims[i], 1), PROA_EQUAL,
                         call->dims->zero, "with no axes listed, a size that varies cannot be 1");
    }
    return proa_onnx_without_axes(call, call->x, axes, count);
}

proa_value *proa_onnx_unsqueeze(proa_call *call) {
    proa_dims *dims = call->dims;
    const proa_type *type = &call->x->type;
    proa_dim *axes[PROA_MAX_RANK], *shape[PROA_MAX_RANK], *source = dims->zero;
    const proa_attribute *attribute = proa_arg_attribute(call, "axes");
    const proa_value *tensor = attribute ? NULL : proa_arg_tensor(call, "axes");
    int64_t count = attribute ? (int64_t)attribute->count
                    : tensor  ? proa_static_count(&tensor->type)
                              : 0;
    if (count < 0 || count > PROA_MAX_RANK - type->rank)
        return PROA_REFUSE(call, "the rank must be fixed, and at most %d", PROA_MAX_RANK);
    int rank = type->rank + (int)count;
    if (proa_onnx_axes(call, "axes", rank, axes) != count) return NULL;
    for (int i = 0; i < rank; i++) {
        proa_dim *is_new = proa_onnx_is_listed(dims, i, axes, (int)count), *size = dims->one;
        for (int j = 0; j < type->rank; j++)
            size = proa_dim_choose(dims, proa_dim_equals(dims, source, j), type->dims[j], size);
        shape[i] = proa_dim_choose(dims, is_new, dims->one, size);
        source = proa_dim_add(dims, source, proa_dim_linear(dims, is_new, -1, 1));
    }
    return proa_reshape(call->graph, call->x, shape, rank);
}

proa_value *proa_onnx_transpose(proa_call *call) {
    int64_t order[PROA_MAX_RANK];
    int rank = call->x->type.rank, count = proa_arg_ints(call, "perm", order);
    if (count && !proa_call_has_count(call, "perm", count, rank)) return NULL;
    for (int i = 0; i < rank; i++)
        order[i] = count ? proa_call_axis(call, order[i], rank) : rank - 1 - i;
    return proa_transpose(call->graph, call->x, order);
}

/* The shape broadcasts too. */
proa_value *proa_onnx_expand(proa_call *call) {
    proa_type result = call->x->type;
    proa_dim *shape[PROA_MAX_RANK];
    int rank = proa_onnx_dims(call, "shape", shape, PROA_MAX_RANK);
    if (proa_call_failed(call) || !proa_broadcast_into(call->graph, &result, shape, rank))
        return NULL;
    return proa_broadcast(call->graph, call->x, result.dims, result.rank);
}

proa_value *proa_onnx_tile(proa_call *call) {
    proa_dim *repeats[PROA_MAX_RANK];
    int count = proa_onnx_dims(call, "repeats", repeats, PROA_MAX_RANK);
    if (!proa_call_has_count(call, "repeats", count, call->x->type.rank)) return NULL;
    return proa_tile(call->graph, call->x, repeats);
}

proa_value *proa_onnx_concat(proa_call *call) {
    proa_list list = proa_arg_tensors(call, "inputs");
    if (!list.count) return NULL;
    if (!proa_arg_given(call, "axis")) return PROA_INVALID(call, "'axis' is missing");
    int axis = proa_call_axis(call, proa_arg_int(call, "axis", 0), list.items[0]->type.rank);
    return proa_concat(call->graph, list.items, list.count, axis);
}

/* Without sizes the parts are equal, save that the last may be smaller. */
proa_value *proa_onnx_split(proa_call *call) {
    proa_dims *dims = call->dims;
    int axis = proa_arg_axis(call, "axis", 0);
    proa_value **parts =
        proa_call_results(call, call->op->result_count ? (int64_t)call->op->results->count : 0);
    int count = call->results.count;
    proa_dim **sizes = proa_graph_alloc(call->graph, (size_t)count, sizeof(proa_dim *));
    if (!parts || !sizes) return NULL;
    int given = proa_onnx_dims(call, "split", sizes, count);
    if (given && !proa_call_has_count(call, "split", given, count)) return NULL;
    if (proa_arg_int(call, "num_outputs", count) != count)
        return PROA_INVALID(call, "'num_outputs' is not the number of outputs");
    proa_dim *extent = call->x->type.dims[axis];
    bool is_ragged = !given && proa_arg_given(call, "num_outputs");
    proa_dim *share =
        proa_dim_div(dims, proa_dim_linear(dims, extent, 1, is_ragged ? count - 1 : 0),
                     proa_dim_constant(dims, count));
    for (int i = given; i < count; i++) sizes[i] = share;
    if (is_ragged)
        sizes[count - 1] = proa_dim_sub(dims, extent, proa_dim_linear(dims, share, count - 1, 0));
    proa_split_x(call, axis, sizes);
    return NULL;
}

proa_value *proa_onnx_slice(proa_call *call) {
    proa_dims *dims = call->dims;
    const proa_type *type = &call->x->type;
    proa_dim *starts[PROA_MAX_RANK], *ends[PROA_MAX_RANK], *axes[PROA_MAX_RANK],
        *steps[PROA_MAX_RANK];
    int count = proa_onnx_dims(call, "starts", starts, type->rank);
    int listed = proa_onnx_axes_or_all(call, type->rank, axes);
    int step_count = proa_onnx_dims(call, "steps", steps, type->rank);
    if (!proa_call_has_count(call, "ends", proa_onnx_dims(call, "ends", ends, type->rank), count) ||
        (proa_onnx_unless_empty(call, "axes") &&
         !proa_call_has_count(call, "axes", listed, count)) ||
        (step_count && !proa_call_has_count(call, "steps", step_count, count)) ||
        !proa_call_has_count(call, "axes", (int)proa_min(listed, count), count))
        return NULL;
    proa_span spans[PROA_MAX_RANK];
    for (int i = 0; i < type->rank; i++) {
        proa_dim *length = type->dims[i];
        spans[i] = (proa_span){dims->zero, length, dims->one};
        if (proa_onnx_is_listed(dims, i, axes, count) == dims->zero) continue;
        proa_dim *start = proa_onnx_for_axis(dims, i, axes, starts, count, dims->zero);
        proa_dim *end = proa_onnx_for_axis(dims, i, axes, ends, count, length);
        proa_dim *step = proa_onnx_for_axis(dims, i, axes, steps, step_count, dims->one);
        /* Unlike Python's, a backward slice from before the axis takes its first element. */
        if (step->least < 0 && !proa_dim_is(start, -1))
            start = proa_dim_max(dims, start, proa_dim_linear(dims, length, -1, 0));
        /* To ONNX Runtime the largest integers mean "all the way", in either direction. */
        proa_dim *is_backward = is_negative(dims, step);
        proa_dim *is_endless =
            proa_dim_is_positive(dims, proa_dim_linear(dims, end, 1, 1 - INT32_MAX));
        end = proa_dim_choose(dims, proa_dim_mul(dims, is_backward, is_endless),
                              proa_dim_constant(dims, -2 * PROA_MAX_DIM), end);
        spans[i] = proa_python_span(call->graph, length, start, end, step);
    }
    return proa_take_spans(call->graph, call->x, spans);
}

proa_value *proa_onnx_pad(proa_call *call) {
    static const char *const modes[] = {[PROA_PAD_CONSTANT] = "constant",
                                        [PROA_PAD_EDGE] = "edge",
                                        [PROA_PAD_REFLECT] = "reflect",
                                        [PROA_PAD_WRAP] = "wrap",
                                        NULL};
    proa_dims *dims = call->dims;
    const proa_type *type = &call->x->type;
    proa_dim *pads[2 * PROA_MAX_RANK], *axes[PROA_MAX_RANK];
    proa_dim *before[PROA_MAX_RANK], *after[PROA_MAX_RANK];
    int count = proa_onnx_axes_or_all(call, type->rank, axes);
    int pad_count = proa_onnx_dims(call, "pads", pads, PROA_COUNT(pads));
    if (!pad_count && proa_arg_given(call, "axes") && !proa_onnx_unless_empty(call, "axes"))
        return call->x;
    if (!proa_call_has_count(call, "pads", pad_count, 2 * count)) return NULL;
    for (int i = 0; i < type->rank; i++) {
        before[i] = proa_onnx_for_axis(dims, i, axes, pads, count, dims->zero);
        after[i] = proa_onnx_for_axis(dims, i, axes, pads + count, count, dims->zero);
    }
    return proa_pad(call->graph, call->x, before, after, proa_arg_choice(call, "mode", modes),
                    proa_onnx_number(call, "value", type->dtype, 0));
}

proa_value *proa_onnx_center_crop_pad(proa_call *call) {
    proa_dims *dims = call->dims;
    const proa_type *type = &call->x->type;
    proa_dim *shape[PROA_MAX_RANK], *axes[PROA_MAX_RANK], *two = proa_dim_constant(dims, 2);
    proa_dim *before[PROA_MAX_RANK], *after[PROA_MAX_RANK];
    int count = proa_onnx_axes_or_all(call, type->rank, axes);
    if (!proa_call_has_count(call, "shape", proa_onnx_dims(call, "shape", shape, type->rank),
                             count))
        return NULL;
    for (int i = 0; i < type->rank; i++) {
        proa_dim *size = proa_onnx_for_axis(dims, i, axes, shape, count, type->dims[i]);
        proa_dim *growth = proa_dim_sub(dims, size, type->dims[i]);
        proa_dim *gain = proa_dim_max(dims, growth, dims->zero);
        before[i] = proa_dim_sub(dims, proa_dim_div(dims, gain, two),
                                 proa_dim_div(dims, proa_dim_sub(dims, gain, growth), two));
        after[i] = proa_dim_sub(dims, growth, before[i]);
    }
    return proa_pad(call->graph, call->x, before, after, PROA_PAD_CONSTANT, NULL);
}
