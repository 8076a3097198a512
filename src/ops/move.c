/* Ops that only move data. They see an element's width, and never its meaning. */
#include "ops/gradients.h"
#include "ops/loops.h"
#include "ops/support.h"

#include <limits.h>

void proa_copy_plainly(const proa_launch *launch, const proa_array *to, const proa_array *from) {
    (void)launch;
    int last = (int)proa_max(to->rank - 1, 0);
    int64_t length = to->rank ? to->shape[last] : 1;
    if (!length) return;
    PROA_EACH_INDEX (index, last, to->shape)
        proa_copy_strided(
            proa_dtype_size(to->dtype), length, proa_element(from, proa_offset(from, index.at)),
            to->rank ? from->strides[last] : 1, proa_element(to, proa_offset(to, index.at)),
            to->rank ? to->strides[last] : 1);
}

static bool take_shape(proa_graph *graph, const proa_node *node, proa_type *result) {
    if (!proa_allows_rank(graph, node->attrs.shape.rank)) return false;
    result->rank = (int)node->attrs.shape.rank;
    for (int axis = 0; axis < result->rank; axis++) {
        result->dims[axis] = node->attrs.shape.dims[axis];
        proa_require(graph, result->dims[axis], PROA_AT_LEAST, graph->dims.zero,
                     "a dim is negative");
    }
    return !graph->error.code;
}

static const proa_attr_field shape_attrs[] = {
    PROA_ATTR("rank", INT, ONE, shape.rank), PROA_ATTR("dims", DIM, PER_RANK, shape.dims), {0}};

/* ---- copy ---- */

static void run_copy(const proa_launch *launch) {
    proa_copy_plainly(launch, launch->results, launch->operands);
}

const proa_op proa_op_copy = {
    .name = "copy",
    .only_moves = true,
    .takes_arrays = true,
    .fewest_operands = 1,
    .most_operands = 1,
    .layout_rule = PROA_RULE_TO_ROWS,
    .reference = run_copy,
};

const proa_op proa_op_transfer = {
    .name = "transfer",
    .fewest_operands = 1,
    .most_operands = 1,
    .needs_run = true,
    .layout_rule = PROA_RULE_FOLLOW,
};

/* ---- reshape ---- */

static void infer_reshape(proa_graph *graph, proa_node *node, proa_type *result) {
    proa_dim *count = proa_dim_product(&graph->dims, result->dims, result->rank);
    if (take_shape(graph, node, result))
        proa_require(graph, proa_dim_product(&graph->dims, result->dims, result->rank), PROA_EQUAL,
                     count, "the new shape has the wrong number of elements");
}

/* The result is packed rows, so it can be seen in the operand's shape. */
static void run_reshape(const proa_launch *launch) {
    proa_array rows = proa_in_rows(launch->operands, launch->results->data);
    proa_copy_plainly(launch, &rows, launch->operands);
}

const proa_op proa_op_reshape = {
    .name = "reshape",
    .only_moves = true,
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = shape_attrs,
    .fusion = PROA_FUSE_INJECTIVE,
    .layout_rule = PROA_RULE_VIEW,
    .infer = infer_reshape,
    .gradient = proa_grad_reshape,
    .reference = run_reshape,
};

/* ---- reinterpret ---- */

static void infer_reinterpret(proa_graph *graph, proa_node *node, proa_type *result) {
    int64_t from = (int64_t)proa_dtype_size(result->dtype);
    result->dtype = (proa_dtype)node->attrs.dtype;
    int64_t to = (int64_t)proa_dtype_size(result->dtype);
    if (to < from && proa_require_rank(graph, node->operands[0], 0, PROA_MAX_RANK - 1))
        result->dims[result->rank++] = proa_dim_constant(&graph->dims, from / to);
    if (to > from && proa_require_rank(graph, node->operands[0], 1, PROA_MAX_RANK))
        proa_require(graph, result->dims[--result->rank], PROA_EQUAL,
                     proa_dim_constant(&graph->dims, to / from),
                     "the last axis has the wrong size");
}

const proa_op proa_op_reinterpret = {
    .name = "reinterpret",
    .only_moves = true,
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = (const proa_attr_field[]){PROA_ATTR("dtype", INT, ONE, dtype), {0}},
    .layout_rule = PROA_RULE_VIEW,
    .infer = infer_reinterpret,
    .reference = run_reshape,
};

/* ---- transpose ---- */

static void infer_transpose(proa_graph *graph, proa_node *node, proa_type *result) {
    const proa_value *x = node->operands[0];
    unsigned seen = 0;
    for (int axis = 0; axis < result->rank; axis++) {
        int64_t source = node->attrs.order[axis];
        if (!proa_require_axis(graph, x, source)) return;
        if (seen >> source & 1)
            proa_graph_fail(graph, PROA_BAD_MODEL, "axis %d appears twice", (int)source);
        seen |= 1U << source;
        result->dims[axis] = x->type.dims[source];
    }
}

static bool map_transpose(proa_graph *graph, const proa_node *node, proa_index_map *map) {
    int rank = node->results[0]->type.rank;
    proa_identity_map(graph, rank, map);
    for (int axis = 0; axis < rank; axis++) map->axes[axis].source = (int)node->attrs.order[axis];
    return true;
}

static void run_transpose(const proa_launch *launch) {
    proa_array view = *launch->operands;
    for (int axis = 0; axis < view.rank; axis++)
        view.strides[axis] = launch->operands->strides[launch->node->attrs.order[axis]];
    proa_copy_plainly(launch, launch->results, &view);
}

const proa_op proa_op_transpose = {
    .name = "transpose",
    .only_moves = true,
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = (const proa_attr_field[]){PROA_ATTR("order", INT, PER_AXIS, order), {0}},
    .fusion = PROA_FUSE_INJECTIVE,
    .layout_rule = PROA_RULE_VIEW,
    .infer = infer_transpose,
    .index_map = map_transpose,
    .gradient = proa_grad_transpose,
    .reference = run_transpose,
};

/* ---- slice and put_spans ---- */

/* Checks that an index is inside an axis, unless `count` is 0 and so nothing is read. */
static void require_inside(proa_graph *graph, proa_dim *index, proa_dim *length, proa_dim *count) {
    proa_dims *dims = &graph->dims;
    proa_dim *any = proa_dim_min(dims, count, dims->one);
    const char *what = "a slice reaches outside its tensor";
    proa_require(graph, proa_dim_mul(dims, index, any), PROA_AT_LEAST, dims->zero, what);
    proa_require(graph, length, PROA_AT_LEAST,
                 proa_dim_mul(dims, proa_dim_linear(dims, index, 1, 1), any), what);
}

static void infer_slice(proa_graph *graph, proa_node *node, proa_type *result) {
    proa_dims *dims = &graph->dims;
    for (int axis = 0; axis < result->rank; axis++) {
        proa_dim *start = node->attrs.slice.start[axis], *size = node->attrs.slice.size[axis];
        proa_dim *step = node->attrs.slice.step[axis];
        if (start == dims->zero && size == result->dims[axis] && step == dims->one) continue;
        proa_dim *stride = proa_dim_max(dims, step, proa_dim_linear(dims, step, -1, 0));
        proa_dim *reach = proa_dim_mul(dims, proa_dim_linear(dims, size, 1, -1), step);
        proa_require(graph, stride, PROA_AT_LEAST, dims->one, "a slice's step is zero");
        proa_require(graph, size, PROA_AT_LEAST, dims->zero, "a slice's size is negative");
        require_inside(graph, start, result->dims[axis], size);
        require_inside(graph, proa_dim_add(dims, start, reach), result->dims[axis], size);
        result->dims[axis] = size;
    }
}

static bool map_slice(proa_graph *graph, const proa_node *node, proa_index_map *map) {
    int rank = node->results[0]->type.rank;
    proa_identity_map(graph, rank, map);
    for (int axis = 0; axis < rank; axis++) {
        map->axes[axis].step = node->attrs.slice.step[axis];
        map->start[axis] = node->attrs.slice.start[axis];
    }
    return true;
}

static proa_array sliced(const proa_launch *launch, proa_array view) {
    const proa_attrs *attrs = &launch->node->attrs;
    for (int axis = 0; axis < view.rank; axis++) {
        view.shape[axis] = proa_dim_value(launch, attrs->slice.size[axis]);
        if (!view.shape[axis]) continue;
        int64_t start = proa_dim_value(launch, attrs->slice.start[axis]);
        view.data = proa_element(&view, start * view.strides[axis]);
        if (view.shape[axis] > 1)
            view.strides[axis] *= proa_dim_value(launch, attrs->slice.step[axis]);
    }
    return view;
}

static void run_slice(const proa_launch *launch) {
    proa_array view = sliced(launch, *launch->operands);
    proa_copy_plainly(launch, launch->results, &view);
}

static const proa_attr_field slice_attrs[] = {PROA_ATTR("start", DIM, PER_AXIS, slice.start),
                                              PROA_ATTR("size", DIM, PER_AXIS, slice.size),
                                              PROA_ATTR("step", DIM, PER_AXIS, slice.step),
                                              {0}};

const proa_op proa_op_slice = {
    .name = "slice",
    .only_moves = true,
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = slice_attrs,
    .fusion = PROA_FUSE_INJECTIVE,
    .layout_rule = PROA_RULE_VIEW,
    .infer = infer_slice,
    .index_map = map_slice,
    .gradient = proa_grad_slice,
    .reference = run_slice,
};

static void infer_put_spans(proa_graph *graph, proa_node *node, proa_type *result) {
    proa_type part = *result;
    infer_slice(graph, node, &part);
    proa_require_same_dtype(graph, node->operands[0], node->operands[1]);
    proa_require_broadcast(graph, node->operands[1], &part);
}

void proa_copy_into_spans(const proa_launch *launch, proa_copier *copy) {
    const proa_array *x = launch->operands, *result = launch->results;
    if (result->data != x->data) copy(launch, result, x);
    proa_array part = sliced(launch, *result);
    proa_array values = proa_broadcast_view(&launch->operands[1], &part);
    if (proa_array_count(&part)) copy(launch, &part, &values);
}

static void run_put_spans(const proa_launch *launch) {
    proa_copy_into_spans(launch, proa_copy_plainly);
}

const proa_op proa_op_put_spans = {
    .name = "put_spans",
    .only_moves = true,
    .fewest_operands = 2,
    .most_operands = 2,
    .attrs = slice_attrs,
    .fusion = PROA_FUSE_INJECTIVE,
    .layout_rule = PROA_RULE_FOLLOW,
    .in_place = true,
    .infer = infer_put_spans,
    .gradient = proa_grad_put_spans,
    .reference = run_put_spans,
};

/* ---- broadcast ---- */

static void infer_broadcast(proa_graph *graph, proa_node *node, proa_type *result) {
    if (take_shape(graph, node, result)) proa_require_broadcast(graph, node->operands[0], result);
}

static bool map_broadcast(proa_graph *graph, const proa_node *node, proa_index_map *map) {
    proa_dims *dims = &graph->dims;
    const proa_type *x = &node->operands[0]->type, *result = &node->results[0]->type;
    proa_identity_map(graph, 0, map);
    for (int source = 0; source < x->rank; source++) {
        int axis = result->rank - x->rank + source;
        map->axes[axis].source = source;
        if (x->dims[source] != result->dims[axis]) /* 0 in the runs in which it is stretched */
            map->axes[axis].step =
                proa_dim_min(dims, proa_dim_linear(dims, x->dims[source], 1, -1), dims->one);
    }
    return true;
}

static void run_broadcast(const proa_launch *launch) {
    proa_array view = proa_broadcast_view(launch->operands, launch->results);
    proa_copy_plainly(launch, launch->results, &view);
}

const proa_op proa_op_broadcast = {
    .name = "broadcast",
    .only_moves = true,
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = shape_attrs,
    .fusion = PROA_FUSE_INJECTIVE,
    .layout_rule = PROA_RULE_VIEW,
    .infer = infer_broadcast,
    .index_map = map_broadcast,
    .gradient = proa_grad_broadcast,
    .reference = run_broadcast,
};

/* ---- concat ---- */

static void infer_concat(proa_graph *graph, proa_node *node, proa_type *result) {
    if (!proa_require_axis(graph, node->operands[0], node->attrs.axis)) return;
    for (int i = 1; i < node->operand_count; i++) {
        const proa_type *part = &node->operands[i]->type;
        if (part->dtype != result->dtype)
            proa_graph_fail(graph, PROA_BAD_MODEL, "the parts mix %s and %s",
                            proa_dtype_name(result->dtype), proa_dtype_name(part->dtype));
        if (!proa_require_rank(graph, node->operands[i], result->rank, result->rank)) return;
        for (int axis = 0; axis < result->rank; axis++)
            if (axis == node->attrs.axis)
                result->dims[axis] =
                    proa_dim_add(&graph->dims, result->dims[axis], part->dims[axis]);
            else
                proa_require(graph, part->dims[axis], PROA_EQUAL, result->dims[axis],
                             "the parts to be joined differ in shape");
    }
}

void proa_copy_parts(const proa_launch *launch, proa_copier *copy) {
    int64_t axis = launch->node->attrs.axis;
    proa_array place = *launch->results;
    for (int i = 0; i < launch->node->operand_count; i++) {
        const proa_array *part = &launch->operands[i];
        place.shape[axis] = part->shape[axis];
        bool is_in_place = launch->node->operands[i]->storage.base == launch->node->results[0];
        if (!is_in_place && part->shape[axis]) copy(launch, &place, part);
        place.data = proa_element(&place, part->shape[axis] * place.strides[axis]);
    }
}

static void run_concat(const proa_launch *launch) {
    proa_copy_parts(launch, proa_copy_plainly);
}

const proa_op proa_op_concat = {
    .name = "concat",
    .only_moves = true,
    .fewest_operands = 1,
    .most_operands = INT_MAX,
    .attrs = (const proa_attr_field[]){PROA_ATTR("axis", INT, ONE, axis), {0}},
    .fusion = PROA_FUSE_INJECTIVE,
    .layout_rule = PROA_RULE_FOLLOW,
    .infer = infer_concat,
    .gradient = proa_grad_concat,
    .reference = run_concat,
};

/* ---- dims ---- */

static void infer_dims(proa_graph *graph, proa_node *node, proa_type *result) {
    if ((!proa_is_index(result->dtype) && result->dtype != PROA_BOOL) ||
        proa_static_count(result) != node->attrs.shape.rank)
        proa_graph_fail(graph, PROA_BAD_MODEL, "a shape must be int32 or int64");
}

static void run_dims(const proa_launch *launch) {
    const proa_array *result = launch->results;
    proa_dim *const *dim = launch->node->attrs.shape.dims;
    PROA_EACH_INDEX (index, result->rank, result->shape)
        proa_set_integer(result->dtype, result->data, proa_offset(result, index.at),
                         proa_dim_value(launch, *dim++));
}

const proa_op proa_op_dims = {
    .name = "dims",
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = shape_attrs,
    .layout_rule = PROA_RULE_TO_ROWS,
    .infer = infer_dims,
    .reference = run_dims,
};
