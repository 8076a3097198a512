/* Padding, as copies: x goes in the middle, and then grows outwards along one axis at a time. */
#include "ops/gradients.h"
#include "ops/indexing.h"
#include "ops/support.h"

static void infer_pad(proa_graph *graph, proa_node *node, proa_type *result) {
    proa_dims *dims = &graph->dims;
    proa_require_same_dtype(graph, node->operands[0], node->operands[1]);
    proa_require_rank(graph, node->operands[1], 0, 0);
    for (int axis = 0; axis < result->rank; axis++) {
        proa_dim *before = node->attrs.pad.before[axis], *after = node->attrs.pad.after[axis];
        proa_dim *added = proa_dim_add(dims, before, after);
        proa_require(graph, before, PROA_AT_LEAST, dims->zero, "bad padding");
        proa_require(graph, after, PROA_AT_LEAST, dims->zero, "bad padding");
        if (node->attrs.pad.mode != PROA_PAD_CONSTANT)
            proa_require(graph, result->dims[axis], PROA_AT_LEAST,
                         proa_dim_min(dims, added, dims->one), "an empty axis cannot be extended");
        result->dims[axis] = proa_dim_add(dims, result->dims[axis], added);
    }
}

static proa_array part_of(proa_array array, int axis, int64_t first, int64_t count, int64_t step) {
    array.data = proa_element(&array, first * array.strides[axis]);
    array.shape[axis] = count;
    array.strides[axis] *= step;
    return array;
}

/* Adds `count` cells past the end of the `length` that `line` has along an axis. */
static void extend(const proa_launch *launch, proa_copier *copy, const proa_array *line, int axis,
                   int64_t count) {
    int64_t length = line->shape[axis], mode = launch->node->attrs.pad.mode;
    if (length == 1 && mode != PROA_PAD_CONSTANT) mode = PROA_PAD_EDGE;
    int64_t longest = mode == PROA_PAD_WRAP      ? length
                      : mode == PROA_PAD_REFLECT ? length - 1
                                                 : count;
    for (int64_t end = length; end < length + count; end += longest) {
        int64_t size = proa_min(longest, length + count - end);
        proa_array to = part_of(*line, axis, end, size, 1), from;
        switch (mode) {
        case PROA_PAD_EDGE: from = part_of(*line, axis, end - 1, size, 0); break;
        case PROA_PAD_REFLECT: from = part_of(*line, axis, end - 2, size, -1); break;
        case PROA_PAD_WRAP: from = part_of(*line, axis, end - length, size, 1); break;
        default: from = proa_broadcast_view(&launch->operands[1], &to);
        }
        if (proa_array_count(&to)) copy(launch, &to, &from);
    }
}

void proa_copy_padded(const proa_launch *launch, proa_copier *copy) {
    const proa_array *x = launch->operands;
    const proa_attrs *attrs = &launch->node->attrs;
    proa_array done = *launch->results;
    for (int axis = 0; axis < x->rank; axis++)
        done =
            part_of(done, axis, proa_dim_value(launch, attrs->pad.before[axis]), x->shape[axis], 1);
    if (proa_array_count(x)) copy(launch, &done, x);
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        int64_t before = proa_dim_value(launch, attrs->pad.before[axis]), length = x->shape[axis];
        proa_array backwards = part_of(done, axis, length - 1, length, -1);
        extend(launch, copy, &backwards, axis, before);
        extend(launch, copy, &done, axis, proa_dim_value(launch, attrs->pad.after[axis]));
        done = part_of(done, axis, -before, launch->results->shape[axis], 1);
    }
}

static void run_pad(const proa_launch *launch) {
    proa_copy_padded(launch, proa_copy_plainly);
}

const proa_op proa_op_pad = {
    .name = "pad",
    .only_moves = true,
    .fewest_operands = 2,
    .most_operands = 2,
    .attrs = (const proa_attr_field[]){PROA_ATTR("before", DIM, PER_AXIS, pad.before),
                                       PROA_ATTR("after", DIM, PER_AXIS, pad.after),
                                       PROA_ATTR("mode", INT, ONE, pad.mode),
                                       {0}},
    .fusion = PROA_FUSE_INJECTIVE,
    .layout_rule = PROA_RULE_FOLLOW,
    .infer = infer_pad,
    .gradient = proa_grad_pad,
    .reference = run_pad,
};
