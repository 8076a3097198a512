/* The gradients of the ops that move, reduce, normalise and multiply. */
#include "ops/gradients.h"

#include "ops/formulas.h"
#include "ops/indexing.h"
#include "ops/layers.h"

proa_value *proa_refuse_gradient(proa_graph *graph, const char *what) {
    return proa_graph_fail(graph, PROA_UNSUPPORTED, "the gradient of %s is not supported", what);
}

proa_value *proa_zeros_like(proa_graph *graph, const proa_value *x) {
    return proa_zeros(graph, x->type.dtype, x->type.dims, x->type.rank);
}

/* Only a run can tell whether `size` is 1 or the whole axis, so the axis is seen as some copies of
 * that size. */
static proa_value *sum_copies(proa_graph *graph, proa_value *x, int axis, proa_dim *size) {
    if (!(x = proa_insert_axis(graph, x, axis))) return NULL;
    proa_type copies = x->type;
    copies.dims[axis] = proa_dim_div(&graph->dims, copies.dims[axis + 1], size);
    copies.dims[axis + 1] = size;
    x = proa_reshape(graph, x, copies.dims, copies.rank);
    return proa_drop_axes(graph, proa_reduce(graph, x, 1 << axis, PROA_REDUCE_SUM), 1 << axis);
}

proa_value *proa_sum_to(proa_graph *graph, proa_value *x, const proa_type *type) {
    if (!x) return NULL;
    int lead = x->type.rank - type->rank;
    int64_t axes = 0;
    for (int axis = 0; axis < x->type.rank; axis++)
        if (!proa_dim_is(x->type.dims[axis], 1) &&
            (axis < lead || proa_dim_is(type->dims[axis - lead], 1)))
            axes |= 1 << axis;
    x = proa_reduce(graph, x, axes, PROA_REDUCE_SUM);
    for (int axis = 0; x && axis < type->rank; axis++) {
        proa_dim *size = type->dims[axis];
        if (size != x->type.dims[lead + axis] && size->least <= 1 && size->most >= 1)
            x = sum_copies(graph, x, lead + axis, size);
    }
    return proa_reshape(graph, x, type->dims, type->rank);
}

/* ---- Moves ---- */

proa_value *proa_grad_reshape(proa_graph *graph, const proa_node *node, int index,
                              proa_value *outer) {
    const proa_type *x = &node->operands[index]->type;
    return proa_reshape(graph, outer, x->dims, x->rank);
}

proa_value *proa_grad_broadcast(proa_graph *graph, const proa_node *node, int index,
                                proa_value *outer) {
    return proa_sum_to(graph, outer, &node->operands[index]->type);
}

proa_value *proa_grad_transpose(proa_graph *graph, const proa_node *node, int index,
                                proa_value *outer) {
    int64_t back[PROA_MAX_RANK] = {0};
    for (int axis = 0; axis < node->operands[index]->type.rank; axis++)
        back[node->attrs.order[axis]] = axis;
    return proa_transpose(graph, outer, back);
}

proa_value *proa_grad_slice(proa_graph *graph, const proa_node *node, int index,
                            proa_value *outer) {
    proa_value *operands[] = {proa_zeros_like(graph, node->operands[index]), outer};
    return proa_build(graph, &proa_op_put_spans, operands, 2, &node->attrs);
}

proa_value *proa_grad_put_spans(proa_graph *graph, const proa_node *node, int index,
                                proa_value *outer) {
    if (index == 1)
        return proa_sum_to(graph, proa_build(graph, &proa_op_slice, &outer, 1, &node->attrs),
                           &node->operands[1]->type);
    proa_value *operands[] = {outer, proa_zero(graph, outer->type.dtype)};
    return proa_build(graph, node->op, operands, 2, &node->attrs);
}

proa_value *proa_grad_concat(proa_graph *graph, const proa_node *node, int index,
                             proa_value *outer) {
    int axis = (int)node->attrs.axis;
    proa_dim *start = graph->dims.zero;
    for (int i = 0; i < index; i++)
        start = proa_dim_add(&graph->dims, start, node->operands[i]->type.dims[axis]);
    return proa_slice(graph, outer, axis, start, node->operands[index]->type.dims[axis], 1);
}

proa_value *proa_grad_pad(proa_graph *graph, const proa_node *node, int index, proa_value *outer) {
    if (node->attrs.pad.mode != PROA_PAD_CONSTANT)
        return proa_refuse_gradient(graph, "a pad that reflects, wraps or repeats the edge");
    const proa_type *x = &node->operands[0]->type;
    proa_span middle[PROA_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        middle[axis] = (proa_span){node->attrs.pad.before[axis], x->dims[axis], graph->dims.one};
    if (index == 0) return proa_take_spans(graph, outer, middle);
    return proa_sum_to(graph, proa_put_spans(graph, outer, middle, proa_zero(graph, x->dtype)),
                       &node->operands[1]->type);
}

proa_value *proa_grad_gather(proa_graph *graph, const proa_node *node, int index,
                             proa_value *outer) {
    return proa_scatter_each(graph, proa_zeros_like(graph, node->operands[index]),
                             node->operands + 1, node->operand_count - 1, outer,
                             (int)node->attrs.pick.axis, PROA_UPDATE_ADD);
}

proa_value *proa_grad_scatter(proa_graph *graph, const proa_node *node, int index,
                              proa_value *outer) {
    if (node->attrs.pick.update != PROA_UPDATE_ADD)
        return proa_refuse_gradient(graph, "a scatter that does not add");
    if (index == 0) return outer;
    proa_value *picked = proa_gather_each(graph, outer, node->operands + 2, node->operand_count - 2,
                                          (int)node->attrs.pick.axis);
    return proa_sum_to(graph, picked, &node->operands[1]->type);
}

/* ---- Reductions ---- */

static proa_value *count_terms(proa_graph *graph, const proa_type *x, int64_t axes) {
    proa_dim *count = graph->dims.one;
    for (int axis = 0; axis < x->rank; axis++)
        if (axes >> axis & 1) count = proa_dim_mul(&graph->dims, count, x->dims[axis]);
    return proa_cast(graph, proa_dims_vector(graph, PROA_I64, &count, 1), x->dtype);
}

/* The product of the other terms, even where some are zero. */
static proa_value *other_factors(proa_graph *graph, proa_value *x, int64_t axes) {
    proa_dtype dtype = x->type.dtype;
    proa_value *where_zero = proa_cast(graph, is_zero(graph, x), dtype);
    proa_value *factors = plus(graph, x, where_zero);
    proa_value *zeros = proa_reduce(graph, where_zero, axes, PROA_REDUCE_SUM);
    proa_value *product = proa_reduce(graph, factors, axes, PROA_REDUCE_PRODUCT);
    proa_value *others = over(graph, product, factors);
    proa_value *has_no_zero = proa_binary(graph, PROA_EQUAL, zeros, where_zero);
    return proa_select(graph, has_no_zero, others, proa_zero(graph, dtype));
}

proa_value *proa_grad_reduce(proa_graph *graph, const proa_node *node, int index,
                             proa_value *outer) {
    proa_value *x = node->operands[index];
    int64_t axes = node->attrs.reduce.axes, reduction = node->attrs.reduce.reduction;
    if (reduction == PROA_REDUCE_PRODUCT) return times(graph, outer, other_factors(graph, x, axes));
    if (reduction == PROA_REDUCE_MEAN && axes)
        outer = over(graph, outer, count_terms(graph, &x->type, axes));
    if (reduction == PROA_REDUCE_MEAN || reduction == PROA_REDUCE_SUM)
        return proa_broadcast(graph, outer, x->type.dims, x->type.rank);
    /* Terms that tie for the extreme have equal shares. */
    proa_value *wins =
        proa_cast(graph, proa_binary(graph, PROA_EQUAL, x, node->results[0]), x->type.dtype);
    proa_value *winners = proa_reduce(graph, wins, axes, PROA_REDUCE_SUM);
    return times(graph, wins, over(graph, outer, winners));
}

proa_value *proa_grad_accumulate(proa_graph *graph, const proa_node *node, int index,
                                 proa_value *outer) {
    (void)index;
    proa_attrs back = node->attrs;
    if (back.scan.reduction != PROA_REDUCE_SUM)
        return proa_refuse_gradient(graph, "an accumulate that does not add");
    back.scan.reverse = !back.scan.reverse;
    return proa_build(graph, node->op, &outer, 1, &back);
}

/* ---- Normalisations ---- */

proa_value *proa_grad_softmax(proa_graph *graph, const proa_node *node, int index,
                              proa_value *outer) {
    (void)index;
    proa_value *y = node->results[0];
    proa_value *expected =
        proa_reduce(graph, times(graph, outer, y), 1 << node->attrs.axis, PROA_REDUCE_SUM);
    return times(graph, y, minus(graph, outer, expected));
}

proa_value *proa_grad_layer_norm(proa_graph *graph, const proa_node *node, int index,
                                 proa_value *outer) {
    proa_value *x = node->operands[0];
    int axis = (int)node->attrs.layer_norm.axis, rank = x->type.rank;
    int64_t rows = (1 << axis) - 1, within = (1 << rank) - 1 - rows;
    proa_value *normal = proa_build(graph, node->op, &x, 1, &node->attrs);
    if (index) {
        if (index == 1) outer = times(graph, outer, normal);
        return proa_grad_reshape(graph, node, index,
                                 proa_reduce(graph, outer, rows, PROA_REDUCE_SUM));
    }
    if (node->operand_count > 1)
        outer = times(graph, outer,
                      proa_reshape(graph, node->operands[1], x->type.dims + axis, rank - axis));
    proa_value *along = proa_reduce(graph, times(graph, outer, normal), within, PROA_REDUCE_MEAN);
    if (!node->attrs.layer_norm.is_rms) {
        x = minus(graph, x, proa_reduce(graph, x, within, PROA_REDUCE_MEAN));
        outer = minus(graph, outer, proa_reduce(graph, outer, within, PROA_REDUCE_MEAN));
    }
    proa_value *variance = proa_reduce(graph, times(graph, x, x), within, PROA_REDUCE_MEAN);
    proa_value *deviation = proa_unary(
        graph, PROA_SQRT, proa_affine(graph, variance, 1, node->attrs.layer_norm.epsilon));
    outer = minus(graph, outer, times(graph, normal, along));
    return over(graph, outer, deviation);
}

/* ---- Products ---- */

/* A stack of matrices as one. */
static proa_value *all_rows(proa_graph *graph, proa_value *x) {
    int last = x->type.rank - 1;
    proa_dim *dims[] = {proa_dim_product(&graph->dims, x->type.dims, last), x->type.dims[last]};
    return proa_reshape(graph, x, dims, 2);
}

proa_value *proa_grad_matmul(proa_graph *graph, const proa_node *node, int index,
                             proa_value *outer) {
    proa_value *a = node->operands[0], *b = node->operands[1];
    if (index == 1 && b->type.rank == 2) a = all_rows(graph, a), outer = all_rows(graph, outer);
    if (index == 0) outer = proa_matmul(graph, outer, proa_swap_last_axes(graph, b));
    if (index == 1) outer = proa_matmul(graph, proa_swap_last_axes(graph, a), outer);
    if (!outer) return NULL;
    /* The matrices' own sizes do not broadcast, though their dims may be equal only by a check. */
    const proa_type *wanted = &node->operands[index]->type;
    proa_type stack = outer->type;
    for (int back = 1; back <= 2 && back <= wanted->rank; back++)
        stack.dims[stack.rank - back] = wanted->dims[wanted->rank - back];
    return proa_sum_to(graph, proa_reshape(graph, outer, stack.dims, stack.rank), wanted);
}
