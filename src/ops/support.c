#include "ops/support.h"

#include <inttypes.h>

static bool require_one_dtype(proa_graph *graph, const proa_node *node, bool takes_integers) {
    proa_dtype dtype = node->operands[0]->type.dtype;
    if (dtype != PROA_F32 && dtype != PROA_F64 && !(takes_integers && dtype < PROA_F16))
        return proa_graph_fail(graph, PROA_UNSUPPORTED, "%s of %s is not supported", node->op->name,
                               proa_dtype_name(dtype));
    for (int i = 1; i < proa_own_operands(node); i++)
        proa_require_same_dtype(graph, node->operands[0], node->operands[i]);
    return !graph->error.code;
}

bool proa_require_floats(proa_graph *graph, const proa_node *node) {
    return require_one_dtype(graph, node, false);
}

bool proa_require_numbers(proa_graph *graph, const proa_node *node) {
    return require_one_dtype(graph, node, true);
}

bool proa_require_rank(proa_graph *graph, const proa_value *value, int least, int most) {
    int rank = value->type.rank;
    if (rank < least || rank > most)
        proa_graph_fail(graph, PROA_BAD_MODEL, "an operand has rank %d, where %s%d is needed", rank,
                        least == most  ? ""
                        : rank < least ? "at least "
                                       : "at most ",
                        rank < least ? least : most);
    return !graph->error.code;
}

bool proa_require_axis(proa_graph *graph, const proa_value *value, int64_t axis) {
    if (axis < 0 || axis >= value->type.rank)
        proa_graph_fail(graph, PROA_BAD_MODEL, "a tensor of rank %d has no axis %" PRId64,
                        value->type.rank, axis);
    return !graph->error.code;
}

bool proa_require_shape(proa_graph *graph, const proa_value *x, proa_dim *const *dims, int rank,
                        const char *what) {
    if (graph->error.code || !proa_require_rank(graph, x, rank, rank)) return false;
    for (int axis = 0; axis < rank; axis++)
        proa_require(graph, x->type.dims[axis], PROA_EQUAL, dims[axis], what);
    return !graph->error.code;
}

bool proa_require_vector(proa_graph *graph, const proa_node *node, int index, proa_dim *length) {
    if (index >= proa_own_operands(node)) return !graph->error.code;
    return proa_require_shape(graph, node->operands[index], &length, 1,
                              "a scale or bias has the wrong length");
}

bool proa_require_indices(proa_graph *graph, const proa_value *x) {
    if (!proa_is_index(x->type.dtype))
        proa_graph_fail(graph, PROA_BAD_MODEL, "indices must be int32 or int64, not %s",
                        proa_dtype_name(x->type.dtype));
    return !graph->error.code;
}

bool proa_require_same_dtype(proa_graph *graph, const proa_value *a, const proa_value *b) {
    if (a->type.dtype != b->type.dtype)
        proa_graph_fail(graph, PROA_BAD_MODEL, "the operands mix %s and %s",
                        proa_dtype_name(a->type.dtype), proa_dtype_name(b->type.dtype));
    return !graph->error.code;
}

bool proa_require_broadcast(proa_graph *graph, const proa_value *x, const proa_type *to) {
    if (!proa_require_rank(graph, x, 0, to->rank)) return false;
    for (int axis = 0; axis < x->type.rank; axis++)
        proa_require(graph, x->type.dims[axis], PROA_EQUAL_OR_ONE,
                     to->dims[to->rank - x->type.rank + axis], "the shapes do not broadcast");
    return !graph->error.code;
}

bool proa_broadcast_into(proa_graph *graph, proa_type *result, proa_dim *const *dims, int rank) {
    proa_type before = *result;
    result->rank = (int)proa_max(rank, before.rank);
    for (int back = 1; back <= result->rank; back++) {
        proa_dim *a = back <= before.rank ? before.dims[before.rank - back] : graph->dims.one;
        proa_dim *b = back <= rank ? dims[rank - back] : graph->dims.one;
        proa_dim *both = result->dims[result->rank - back] = proa_dim_broadcast(&graph->dims, a, b);
        proa_require(graph, a, PROA_EQUAL_OR_ONE, both, "the shapes do not broadcast");
        proa_require(graph, b, PROA_EQUAL_OR_ONE, both, "the shapes do not broadcast");
    }
    return !graph->error.code;
}

proa_dim *proa_window_span(proa_graph *graph, const proa_window *window, int axis) {
    int64_t size = window->size[axis], stride = window->stride[axis];
    int64_t dilation = window->dilation[axis];
    if (proa_min(size, proa_min(stride, dilation)) < 1 ||
        proa_max(size, proa_max(stride, dilation)) > PROA_MAX_WINDOW) {
        proa_graph_fail(graph, PROA_BAD_MODEL,
                        "a window's size, stride and dilation (%" PRId64 ", %" PRId64 ", %" PRId64
                        ") must be between 1 and %d",
                        size, stride, dilation, PROA_MAX_WINDOW);
        return graph->dims.one;
    }
    proa_dim *limit = proa_dim_constant(&graph->dims, PROA_MAX_WINDOW);
    proa_require(graph, window->before[axis], PROA_AT_LEAST, graph->dims.zero, "bad padding");
    proa_require(graph, limit, PROA_AT_LEAST, window->before[axis], "too much padding");
    proa_require(graph, limit, PROA_AT_LEAST, window->after[axis], "too much padding");
    return proa_dim_constant(&graph->dims, (size - 1) * dilation + 1);
}

proa_dim *proa_window_places(proa_graph *graph, const proa_window *window, int axis,
                             proa_dim *length) {
    proa_dims *dims = &graph->dims;
    proa_dim *span = proa_window_span(graph, window, axis);
    proa_require(graph, window->after[axis], PROA_AT_LEAST, dims->zero, "bad padding");
    length =
        proa_dim_add(dims, length, proa_dim_add(dims, window->before[axis], window->after[axis]));
    if (!proa_require(graph, length, PROA_AT_LEAST, span, "the image is smaller than the window"))
        return dims->one;
    proa_dim *steps = proa_dim_div(dims, proa_dim_sub(dims, length, span),
                                   proa_dim_constant(dims, window->stride[axis]));
    return proa_dim_linear(dims, steps, 1, 1);
}

proa_dim *proa_same_padding(proa_dims *dims, proa_dim *length, int64_t span, int64_t stride) {
    proa_dim *steps =
        proa_dim_div(dims, proa_dim_linear(dims, length, 1, -1), proa_dim_constant(dims, stride));
    proa_dim *reach = proa_dim_linear(dims, steps, stride, span);
    return proa_dim_max(dims, proa_dim_sub(dims, reach, length), dims->zero);
}

void proa_identity_map(proa_graph *graph, int rank, proa_index_map *map) {
    for (int axis = 0; axis < PROA_MAX_RANK; axis++) {
        map->axes[axis].source = axis < rank ? axis : -1;
        map->axes[axis].stretch = 0;
        map->axes[axis].step = graph->dims.one;
        map->start[axis] = graph->dims.zero;
    }
}

double proa_load(const proa_array *array, int64_t offset) {
    return proa_real_at(array->dtype, array->data, offset);
}

void proa_store(const proa_array *array, int64_t offset, double number) {
    proa_set_real(array->dtype, array->data, offset, number);
}

proa_array proa_in_rows(const proa_array *like, void *data) {
    proa_array rows = *like;
    rows.data = data;
    for (int last = rows.rank - 1, axis = last; axis >= 0; axis--)
        rows.strides[axis] = axis == last ? 1 : rows.strides[axis + 1] * rows.shape[axis + 1];
    return rows;
}

proa_array proa_broadcast_view(const proa_array *array, const proa_array *like) {
    proa_array view = {array->data, array->dtype, .rank = like->rank};
    for (int axis = 0; axis < view.rank; axis++) {
        int source = axis - (view.rank - array->rank);
        view.shape[axis] = like->shape[axis];
        if (source >= 0 && array->shape[source] != 1) view.strides[axis] = array->strides[source];
    }
    return view;
}

double proa_reads_per_element(const proa_launch *launch) {
    return (double)proa_array_count(launch->operands) / (double)proa_array_count(launch->results);
}
