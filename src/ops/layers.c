#include "ops/layers.h"

#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/support.h"

static proa_value *scale_and_shift(proa_graph *graph, proa_value *x, proa_value *scale,
                                   proa_value *bias) {
    if (scale) x = proa_binary(graph, PROA_MULTIPLY, x, scale);
    return bias ? proa_binary(graph, PROA_ADD, x, bias) : x;
}

/* ---- Layer norm ---- */

/* A scale or bias as the op's vector, or NULL if it is absent or differs from row to row. */
static proa_value *as_row(proa_graph *graph, proa_value *weights, const proa_type *x, int axis) {
    if (!weights || weights->type.rank > x->rank) return NULL;
    int rank = x->rank - axis, outer = (int)proa_max(weights->type.rank - rank, 0);
    for (int i = 0; i < outer; i++)
        if (!proa_dim_is(weights->type.dims[i], 1)) return NULL;
    proa_dim *length = proa_dim_product(&graph->dims, x->dims + axis, rank);
    weights = proa_reshape(graph, weights, weights->type.dims + outer, weights->type.rank - outer);
    return proa_reshape(graph, proa_broadcast(graph, weights, x->dims + axis, rank), &length, 1);
}

proa_value *proa_layer_norm(proa_graph *graph, proa_value *x, int axis, proa_value *scale,
                            proa_value *bias, double epsilon, bool centred) {
    if (graph->error.code || !proa_require_axis(graph, x, axis)) return NULL;
    proa_value *operands[] = {x, as_row(graph, scale, &x->type, axis), NULL};
    if (operands[1]) operands[2] = as_row(graph, bias, &x->type, axis);
    x = proa_build(graph, &proa_op_layer_norm, operands, 1 + !!operands[1] + !!operands[2],
                   &(proa_attrs){.layer_norm = {axis, epsilon, !centred}});
    return scale_and_shift(graph, x, operands[1] ? NULL : scale, operands[2] ? NULL : bias);
}

/* ---- Norms of channels ---- */

/* A vector with an element for each of x's channels, shaped to broadcast along them. */
static proa_value *per_channel(proa_graph *graph, proa_value *vector, const proa_type *x) {
    if (!vector) return NULL;
    proa_dim *count = proa_dim_product(&graph->dims, vector->type.dims, vector->type.rank);
    proa_require(graph, x->dims[1], PROA_EQUAL, count, "the channels differ");
    proa_dim *dims[PROA_MAX_RANK] = {count};
    for (int axis = 1; axis < x->rank - 1; axis++) dims[axis] = graph->dims.one;
    return proa_reshape(graph, vector, dims, x->rank - 1);
}

static proa_value *norm_factor(proa_graph *graph, proa_value *variance, proa_value *scale,
                               double epsilon) {
    proa_value *deviation = proa_unary(graph, PROA_SQRT, proa_affine(graph, variance, 1, epsilon));
    if (!deviation) return NULL;
    if (!scale) scale = proa_scalar(graph, deviation->type.dtype, 1);
    return proa_binary(graph, PROA_DIVIDE, scale, deviation);
}

/* x * factor + shift, where constant folding works both out for each channel. */
proa_value *proa_batch_norm(proa_graph *graph, proa_value *x, proa_value *mean,
                            proa_value *variance, proa_value *scale, proa_value *bias,
                            double epsilon) {
    if (graph->error.code || !proa_require_rank(graph, x, 2, PROA_MAX_RANK)) return NULL;
    const proa_type *type = &x->type;
    variance = per_channel(graph, variance, type);
    proa_value *factor = norm_factor(graph, variance, per_channel(graph, scale, type), epsilon);
    mean = proa_binary(graph, PROA_MULTIPLY, per_channel(graph, mean, type), factor);
    proa_value *shift =
        bias ? proa_binary(graph, PROA_SUBTRACT, per_channel(graph, bias, type), mean)
             : proa_affine(graph, mean, -1, -0.0);
    return scale_and_shift(graph, x, factor, shift);
}

static int64_t spatial_axes(const proa_value *image) {
    return (1 << image->type.rank) - (1 << 2);
}

/* [n, c, 1...]: the mean of each channel's group. Only the channels' means are reshaped, so x is
 * read in whichever layout it has. */
static proa_value *group_means(proa_graph *graph, proa_value *x, proa_dim *groups) {
    if (!x || !(x = proa_reduce(graph, x, spatial_axes(x), PROA_REDUCE_MEAN))) return NULL;
    const proa_type *type = &x->type;
    if (groups == type->dims[1]) return x;
    proa_dim *dims[] = {type->dims[0], groups, proa_dim_div(&graph->dims, type->dims[1], groups)};
    proa_require(graph, proa_dim_mul(&graph->dims, groups, dims[2]), PROA_EQUAL, type->dims[1],
                 "the channels do not form equal groups");
    proa_value *means =
        proa_reduce(graph, proa_reshape(graph, x, dims, 3), 1 << 2, PROA_REDUCE_MEAN);
    return proa_reshape(graph, proa_broadcast(graph, means, dims, 3), type->dims, type->rank);
}

proa_value *proa_group_norm(proa_graph *graph, proa_value *x, proa_dim *groups, proa_value *scale,
                            proa_value *bias, double epsilon) {
    if (graph->error.code || !proa_require_rank(graph, x, 2, PROA_MAX_RANK) ||
        !proa_require(graph, groups, PROA_AT_LEAST, graph->dims.one, "there are no groups"))
        return NULL;
    proa_value *gap = proa_binary(graph, PROA_SUBTRACT, x, group_means(graph, x, groups));
    proa_value *variance = group_means(graph, proa_binary(graph, PROA_MULTIPLY, gap, gap), groups);
    proa_value *factor = norm_factor(graph, variance, per_channel(graph, scale, &x->type), epsilon);
    return scale_and_shift(graph, gap, factor, per_channel(graph, bias, &x->type));
}

/* ---- Recurrence ---- */

static proa_value *or_zeros(proa_graph *graph, proa_value *given, proa_dtype dtype,
                            proa_dim *const *dims, int rank) {
    return given ? given : proa_zeros(graph, dtype, dims, rank);
}

proa_recurred proa_recur(proa_graph *graph, proa_value *x, const proa_recurrence *how) {
    proa_dims *dims = &graph->dims;
    if (graph->error.code || !proa_require_rank(graph, x, 3, 3) ||
        !proa_require_rank(graph, how->input_weights, 2, 2) ||
        !proa_require_rank(graph, how->state_weights, 2, 2))
        return (proa_recurred){0};
    proa_dtype dtype = x->type.dtype;
    proa_dim *time = x->type.dims[0], *const *weights = how->state_weights->type.dims;
    proa_dim *state[] = {x->type.dims[1], weights[1]};

    proa_value *factors[] = {x, proa_swap_last_axes(graph, how->input_weights), how->input_bias};
    proa_value *operands[] = {
        [PROA_RECUR_INPUTS] = proa_build(graph, &proa_op_matmul, factors, 2 + !!factors[2], NULL),
        [PROA_RECUR_WEIGHTS] = how->state_weights,
        [PROA_RECUR_LENGTHS] = how->lengths,
        [PROA_RECUR_PEEPHOLES] = how->peepholes};
    operands[PROA_RECUR_BIAS] = or_zeros(graph, how->state_bias, dtype, weights, 1);
    operands[PROA_RECUR_STATE] = or_zeros(graph, how->state, dtype, state, 2);
    operands[PROA_RECUR_MEMORY] = or_zeros(graph, how->memory, dtype, state, 2);
    if (!how->lengths)
        operands[PROA_RECUR_LENGTHS] =
            proa_broadcast(graph, proa_dims_vector(graph, PROA_I64, &time, 1), state, 1);
    proa_value *all = proa_build(
        graph, &proa_op_recur, operands, PROA_COUNT(operands) - !how->peepholes,
        &(proa_attrs){.recur = {how->cell, how->reverse, how->uses_relu, how->resets_first}});

    proa_recurred result = {.steps = proa_slice(graph, all, 0, dims->zero, time, 1)};
    for (int i = 0; i < 2; i++) {
        proa_value *last =
            proa_slice(graph, all, 0, proa_dim_linear(dims, time, 1, i), dims->one, 1);
        *(i ? &result.memory : &result.state) = proa_reshape(graph, last, state, 2);
    }
    return result;
}
