/* Paddle's matrix products, normalisations and reductions. */
#include "import/paddle/rules.h"

#include <inttypes.h>

static proa_value *multiply_matrices(proa_call *call, proa_value *a, proa_value *b) {
    return proa_build(call->graph, &proa_op_matmul, (proa_value *[]){a, b}, 2, NULL);
}

/* A vector becomes a matrix by a new axis at `vector_axis`, and is never transposed. */
static proa_value *as_matrix(proa_call *call, proa_value *x, int vector_axis, const char *flag) {
    if (x->type.rank == 0) return PROA_INVALID(call, "an operand has rank 0");
    if (x->type.rank == 1) return proa_pd_insert_axis(call, x, vector_axis);
    return proa_arg_int(call, flag, 0) ? proa_swap_last_axes(call->graph, x) : x;
}

proa_value *proa_pd_matmul(proa_call *call) {
    proa_value *x = call->x, *y = proa_arg_tensor(call, "y");
    if (!y) return NULL;
    proa_value *a = as_matrix(call, x, 0, "transpose_x"), *b = as_matrix(call, y, 1, "transpose_y");
    proa_value *product = multiply_matrices(call, a, b);
    if (!product) return NULL;
    int64_t vector_axes = (x->type.rank == 1) | (y->type.rank == 1) << 1;
    return proa_pd_drop_axes(call, product, vector_axes << (product->type.rank - 2));
}

proa_value *proa_pd_scaled_matmul(proa_call *call) {
    return proa_affine(call->graph, proa_pd_matmul(call), proa_arg_real(call, "alpha", 1), -0.0);
}

static proa_value *flatten_at(proa_call *call, proa_value *x, int64_t split) {
    const proa_type *type = &x->type;
    if (split < 1 || split >= type->rank)
        return PROA_INVALID(call, "rank %d cannot be split at %" PRId64, type->rank, split);
    proa_dim *dims[] = {proa_dim_product(call->dims, type->dims, (int)split),
                        proa_dim_product(call->dims, type->dims + split, type->rank - (int)split)};
    return proa_reshape(call->graph, x, dims, 2);
}

/* The result has x's leading dims, then y's trailing ones. */
proa_value *proa_pd_flattened_matmul(proa_call *call) {
    proa_value *x = call->x, *y = proa_arg_tensor(call, "y");
    if (!y) return NULL;
    int64_t x_split = proa_arg_int(call, "x_num_col_dims", 1);
    int64_t y_split = proa_arg_int(call, "y_num_col_dims", 1);
    proa_value *a = flatten_at(call, x, x_split), *b = flatten_at(call, y, y_split);
    proa_value *product = multiply_matrices(call, a, b);
    if (!product) return NULL;
    proa_dim *dims[2 * PROA_MAX_RANK];
    int rank = 0;
    for (int64_t i = 0; i < x_split; i++) dims[rank++] = x->type.dims[i];
    for (int64_t i = y_split; i < y->type.rank; i++) dims[rank++] = y->type.dims[i];
    return proa_reshape(call->graph, product, dims, rank);
}

/* A vector with `size` elements, each `fallback` if the operand is absent. */
static proa_value *parameter(proa_call *call, const char *name, proa_dim *size, double fallback) {
    proa_value *given = proa_arg_optional_tensor(call, name);
    if (given) return proa_reshape(call->graph, given, &size, 1);
    proa_value *scalar = proa_scalar(call->graph, call->x->type.dtype, fallback);
    return proa_broadcast(call->graph, scalar, &size, 1);
}

/* x * factor + shift, where constant folding works both out for each channel. */
proa_value *proa_pd_batch_norm(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *x = call->x, *variance = proa_arg_tensor(call, "variance");
    proa_value *mean = proa_arg_tensor(call, "mean");
    bool is_frozen =
        proa_arg_int(call, "is_test", 0) && !proa_arg_int(call, "trainable_statistics", 0);
    if (!is_frozen && !proa_arg_int(call, "use_global_stats", 0))
        return PROA_REFUSE(call, "it is in training mode; call eval() before exporting");
    int axis = proa_call_axis(call, proa_pd_is_channels_last(call) ? -1 : 1, x->type.rank);
    if (proa_call_failed(call)) return NULL;
    proa_dim *channels = proa_dim_product(call->dims, variance->type.dims, variance->type.rank);
    proa_require(graph, x->type.dims[axis], PROA_EQUAL, channels, "the channels differ");

    variance = proa_reshape(graph, variance, &channels, 1);
    variance = proa_affine(graph, variance, 1, proa_arg_real(call, "epsilon", 1e-5));
    proa_value *factor = proa_binary(graph, PROA_DIVIDE, parameter(call, "scale", channels, 1),
                                     proa_unary(graph, PROA_SQRT, variance));
    mean = proa_binary(graph, PROA_MULTIPLY, proa_reshape(graph, mean, &channels, 1), factor);
    proa_value *shift =
        proa_binary(graph, PROA_SUBTRACT, parameter(call, "bias", channels, 0), mean);

    proa_dim *dims[PROA_MAX_RANK];
    int rank = x->type.rank - axis;
    for (int i = 0; i < rank; i++) dims[i] = i ? call->dims->one : channels;
    x = proa_binary(graph, PROA_MULTIPLY, x, proa_reshape(graph, factor, dims, rank));
    return proa_binary(graph, PROA_ADD, x, proa_reshape(graph, shift, dims, rank));
}

proa_value *proa_pd_layer_norm(proa_call *call) {
    const proa_type *type = &call->x->type;
    int axis = proa_call_axis(call, proa_arg_int(call, "begin_norm_axis", 1), type->rank);
    proa_dim *size = proa_dim_product(call->dims, type->dims + axis, type->rank - axis);
    proa_value *scale = parameter(call, "scale", size, 1), *bias = parameter(call, "bias", size, 0);
    proa_attrs attrs = {.layer_norm = {axis, proa_arg_real(call, "epsilon", 1e-5)}};
    return proa_build(call->graph, &proa_op_layer_norm, (proa_value *[]){call->x, scale, bias}, 3,
                      &attrs);
}

proa_value *proa_pd_softmax(proa_call *call) {
    int axis = proa_call_axis(call, proa_arg_int(call, "axis", -1), call->x->type.rank);
    return proa_build(call->graph, &proa_op_softmax, &call->x, 1, &(proa_attrs){.axis = axis});
}

/* No axes means all of them. */
proa_value *proa_pd_reduce(proa_call *call) {
    int64_t axes = proa_arg_int(call, "reduce_all", 0) ? 0 : proa_pd_axes(call, "axis");
    if (!axes) axes = (1 << call->x->type.rank) - 1;
    proa_attrs attrs = {.reduce = {axes, call->variant}};
    proa_value *result = proa_build(call->graph, &proa_op_reduce, &call->x, 1, &attrs);
    return proa_arg_int(call, "keepdim", 0) ? result : proa_pd_drop_axes(call, result, axes);
}
