/* Paddle's ops that take tensors apart and put them together. */
#include "import/paddle/rules.h"

#include <inttypes.h>

/* Packing and unpacking differ only in how many variables their slots have. */
proa_value *proa_pd_same_list(proa_call *call) {
    call->results = proa_arg_tensors(call, "inputs");
    return NULL;
}

proa_value *proa_pd_list_item(proa_call *call) {
    proa_list list = proa_arg_tensors(call, "inputs");
    int64_t index = proa_arg_int(call, "index", -1);
    if (index >= 0 && index < list.count) return list.items[index];
    return PROA_INVALID(call, "a list of %d has no item %" PRId64, list.count, index);
}

static proa_value *join(proa_call *call, proa_value *const *parts, int count) {
    if (!parts || proa_call_failed(call)) return NULL;
    int axis = proa_call_axis(call, proa_arg_int(call, "axis", 0), parts[0]->type.rank);
    return proa_concat(call->graph, parts, count, axis);
}

proa_value *proa_pd_concat(proa_call *call) {
    proa_list list = proa_arg_tensors(call, "inputs");
    return join(call, list.items, list.count);
}

proa_value *proa_pd_stack(proa_call *call) {
    proa_list list = proa_arg_tensors(call, "inputs");
    int64_t axis = proa_arg_int(call, "axis", 0);
    proa_value **parts = proa_graph_alloc(call->graph, (size_t)list.count, sizeof(proa_value *));
    for (int i = 0; parts && i < list.count; i++)
        parts[i] = proa_pd_insert_axis(call, list.items[i], axis);
    return join(call, parts, list.count);
}

/* As in Python: a negative index counts from the end, and then none lies outside. */
static proa_dim *place_index(proa_dims *dims, proa_dim *index, proa_dim *size) {
    if (index->least >= PROA_MAX_DIM) return size;
    if (index->most <= -PROA_MAX_DIM) return dims->zero;
    proa_dim *below_zero = proa_dim_max(dims, proa_dim_linear(dims, index, -1, 0), dims->zero);
    proa_dim *is_negative = proa_dim_min(dims, below_zero, dims->one);
    index = proa_dim_add(dims, index, proa_dim_mul(dims, is_negative, size));
    return proa_dim_min(dims, proa_dim_max(dims, index, dims->zero), size);
}

proa_value *proa_pd_slice(proa_call *call) {
    proa_dims *dims = call->dims;
    proa_value *x = call->x;
    int64_t axes[PROA_MAX_RANK], dropped = proa_pd_axes(call, "decrease_axis");
    proa_dim *starts[PROA_MAX_RANK], *ends[PROA_MAX_RANK];
    int count = proa_arg_ints(call, "axes", axes);
    if (proa_arg_dims(call, "starts", starts) != count ||
        proa_arg_dims(call, "ends", ends) != count)
        return PROA_INVALID(call, "'starts', 'ends' and 'axes' differ in length");
    for (int i = 0; x && i < count; i++) {
        int axis = proa_call_axis(call, axes[i], x->type.rank);
        if (proa_call_failed(call)) return NULL;
        proa_dim *extent = x->type.dims[axis], *start = place_index(dims, starts[i], extent);
        bool is_dropped = dropped >> axis & 1;
        /* Indexing with a tensor i is written as i to i + 1, even when i is -1. */
        bool is_last = is_dropped && proa_dim_is(starts[i], -1) && proa_dim_is(ends[i], 0);
        proa_dim *end = is_last ? extent : place_index(dims, ends[i], extent);
        proa_dim *size = proa_dim_max(dims, proa_dim_sub(dims, end, start), dims->zero);
        if (is_dropped)
            proa_require(call->graph, size, PROA_EQUAL, dims->one, "an index is out of range");
        x = proa_slice(call->graph, x, axis, start, is_dropped ? dims->one : size, 1);
    }
    return proa_pd_drop_axes(call, x, dropped);
}

/* One section may be -1, for all that the others leave. */
static int read_sections(proa_call *call, proa_dim *extent, proa_dim *sections[PROA_MAX_RANK]) {
    int count = proa_arg_dims(call, "sections", sections), open = -1;
    proa_dim *rest = extent;
    for (int i = 0; i < count; i++) {
        if (open < 0 && proa_dim_is(sections[i], -1))
            open = i;
        else
            rest = proa_dim_sub(call->dims, rest, sections[i]);
    }
    if (open >= 0) sections[open] = rest;
    return count;
}

/* Into `num` equal parts, or else into `sections`. */
proa_value *proa_pd_split(proa_call *call) {
    proa_dims *dims = call->dims;
    int axis = proa_call_axis(call, proa_arg_int(call, "axis", 0), call->x->type.rank);
    int64_t equal_parts = proa_arg_int(call, "num", 0);
    if (proa_call_failed(call)) return NULL;
    proa_dim *extent = call->x->type.dims[axis], *sections[PROA_MAX_RANK], *start = dims->zero;
    int64_t count = equal_parts > 0 ? equal_parts : read_sections(call, extent, sections);
    proa_value **parts = proa_call_results(call, count);
    for (int i = 0; parts && i < count; i++) {
        proa_dim *size = equal_parts > 0
                             ? proa_dim_div(dims, extent, proa_dim_constant(dims, count))
                             : sections[i];
        parts[i] = proa_slice(call->graph, call->x, axis, start, size, 1);
        start = proa_dim_add(dims, start, size);
    }
    proa_require(call->graph, start, PROA_EQUAL, extent, "the parts do not add up to the whole");
    return NULL;
}

proa_value *proa_pd_unbind(proa_call *call) {
    int axis = proa_call_axis(call, proa_arg_int(call, "axis", 0), call->x->type.rank);
    if (proa_call_failed(call)) return NULL;
    const proa_dim *extent = call->x->type.dims[axis];
    if (!proa_dim_is_constant(extent)) return PROA_REFUSE(call, "the axis must have a fixed size");
    proa_value **parts = proa_call_results(call, extent->number);
    for (int i = 0; parts && i < extent->number; i++) {
        proa_dim *start = proa_dim_constant(call->dims, i);
        proa_value *part = proa_slice(call->graph, call->x, axis, start, call->dims->one, 1);
        parts[i] = proa_pd_drop_axes(call, part, 1 << axis);
    }
    return NULL;
}
