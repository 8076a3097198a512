/* Paddle's products of vectors and matrices. */
#include "import/paddle/rules.h"

proa_value *proa_pd_matmul(proa_call *call) {
    proa_value *x = proa_transposed_if(call, proa_arg_tensor(call, "x"), "transpose_x");
    proa_value *y = proa_transposed_if(call, proa_arg_tensor(call, "y"), "transpose_y");
    return proa_matmul(call->graph, x, y);
}

proa_value *proa_pd_scaled_matmul(proa_call *call) {
    double alpha = proa_arg_real(call, "alpha", 1);
    return alpha == 1 ? proa_pd_matmul(call) : scaled(call, proa_pd_matmul(call), alpha);
}

proa_value *proa_pd_addmm(proa_call *call) {
    double beta = proa_arg_real(call, "beta", 1);
    proa_value *product = proa_pd_scaled_matmul(call);
    return plus(call, product, scaled(call, proa_arg_tensor(call, "input"), beta));
}

/* The result has x's leading dims, then y's trailing ones. */
proa_value *proa_pd_flattened_matmul(proa_call *call) {
    proa_value *x = call->x, *y = proa_arg_tensor(call, "y");
    if (!y) return NULL;
    int64_t x_split = proa_arg_int(call, "x_num_col_dims", 1);
    int64_t y_split = proa_arg_int(call, "y_num_col_dims", 1);
    proa_value *a = proa_as_matrix(call, x, x_split), *b = proa_as_matrix(call, y, y_split);
    proa_value *product = proa_matmul(call->graph, a, b);
    if (!product) return NULL;
    proa_dim *dims[2 * PROA_MAX_RANK];
    int rank = 0;
    for (int64_t i = 0; i < x_split; i++) dims[rank++] = x->type.dims[i];
    for (int64_t i = y_split; i < y->type.rank; i++) dims[rank++] = y->type.dims[i];
    return proa_reshape(call->graph, product, dims, rank);
}

proa_value *proa_pd_multi_dot(proa_call *call) {
    proa_list factors = proa_arg_tensors(call, "inputs");
    proa_value *product = factors.count ? factors.items[0] : NULL;
    for (int i = 1; i < factors.count; i++)
        product = proa_matmul(call->graph, product, factors.items[i]);
    return product;
}

/* By repeated squaring. */
proa_value *proa_pd_matrix_power(proa_call *call) {
    proa_value *x = call->x, *product = NULL;
    int64_t exponent = proa_arg_int(call, "n", 1);
    int axis = proa_call_axis(call, -2, x->type.rank);
    if (exponent < 0) PROA_REFUSE(call, "a negative power is not supported");
    if (proa_call_failed(call)) return NULL;
    proa_dim *size = x->type.dims[axis];
    proa_require(call->graph, x->type.dims[axis + 1], PROA_EQUAL, size, "the matrix is not square");
    if (!exponent) return broadcast_like(call, proa_pd_eye_of(call, size, size, x->type.dtype), x);
    for (; exponent; exponent >>= 1, x = proa_matmul(call->graph, x, x))
        if (exponent & 1) product = product ? proa_matmul(call->graph, product, x) : x;
    return product;
}

proa_value *proa_pd_bilinear(proa_call *call) {
    proa_value *operands[] = {call->x, proa_arg_tensor(call, "weight"), proa_arg_tensor(call, "y")};
    proa_value *product = proa_einsum(call->graph, "bi,oij,bj->bo", operands, 3);
    proa_value *bias = proa_arg_optional_tensor(call, "bias");
    return bias ? plus(call, product, bias) : product;
}

proa_value *proa_pd_dot(proa_call *call) {
    int axis = proa_call_axis(call, -1, call->x->type.rank);
    return reduced(call, times(call, call->x, proa_arg_tensor(call, "y")), 1 << axis,
                   PROA_REDUCE_SUM);
}

/* x moved back by `shift` places along an axis of size 3. */
static proa_value *rotated(proa_call *call, proa_value *x, int axis, int shift) {
    proa_value *places = proa_iota(call->graph, proa_dim_constant(call->dims, 3));
    return proa_gather(call->graph, x, with(call, PROA_SUBTRACT, places, 3 - shift), axis);
}

proa_value *proa_pd_cross(proa_call *call) {
    enum { FIRST_OF_SIZE_3 = 9 };
    proa_value *x = call->x, *y = proa_arg_tensor(call, "y");
    int64_t given = proa_arg_int(call, "axis", FIRST_OF_SIZE_3);
    if (given == FIRST_OF_SIZE_3)
        for (given = 0; given < x->type.rank && !proa_dim_is(x->type.dims[given], 3);) given++;
    int axis = proa_call_axis(call, given, x->type.rank);
    if (proa_call_failed(call)) return NULL;
    proa_require(call->graph, x->type.dims[axis], PROA_EQUAL, proa_dim_constant(call->dims, 3),
                 "the vectors have the wrong length");
    y = broadcast_like(call, y, x);
    return minus(call, times(call, rotated(call, x, axis, 1), rotated(call, y, axis, 2)),
                 times(call, rotated(call, x, axis, 2), rotated(call, y, axis, 1)));
}

/* Interleaves the operands' axes, and then joins each pair. */
proa_value *proa_pd_kron(proa_call *call) {
    proa_value *operands[] = {call->x, proa_arg_tensor(call, "y")};
    if (!operands[1]) return NULL;
    int rank = (int)proa_max(operands[0]->type.rank, operands[1]->type.rank);
    proa_dim *spread[2][2 * PROA_MAX_RANK], *joined[PROA_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        joined[axis] = call->dims->one;
        for (int i = 0; i < 2; i++) {
            int own = axis - (rank - operands[i]->type.rank);
            proa_dim *size = own < 0 ? call->dims->one : operands[i]->type.dims[own];
            spread[i][2 * axis + i] = size;
            spread[i][2 * axis + 1 - i] = call->dims->one;
            joined[axis] = proa_dim_mul(call->dims, joined[axis], size);
        }
    }
    for (int i = 0; i < 2; i++)
        operands[i] = proa_reshape(call->graph, operands[i], spread[i], 2 * rank);
    return proa_reshape(call->graph, times(call, operands[0], operands[1]), joined, rank);
}
