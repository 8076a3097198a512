/* Paddle's ops that give the same elements another shape or order. */
#include "import/paddle/rules.h"

proa_value *proa_pd_insert_axis(proa_call *call, proa_value *x, int64_t axis) {
    if (!x) return NULL;
    int rank = x->type.rank + 1, inserted = proa_call_axis(call, axis, rank);
    if (rank > PROA_MAX_RANK) return PROA_REFUSE(call, "the rank exceeds %d", PROA_MAX_RANK);
    proa_dim *dims[PROA_MAX_RANK];
    for (int i = 0; i < rank; i++)
        dims[i] = i == inserted ? call->dims->one : x->type.dims[i - (i > inserted)];
    return proa_reshape(call->graph, x, dims, rank);
}

proa_value *proa_pd_drop_axes(proa_call *call, proa_value *x, int64_t axes) {
    if (!x || !axes) return x;
    proa_dim *dims[PROA_MAX_RANK];
    int rank = 0;
    for (int i = 0; i < x->type.rank; i++) {
        if (axes >> i & 1)
            proa_require(call->graph, x->type.dims[i], PROA_EQUAL, call->dims->one,
                         "an axis that is removed must have size 1");
        else
            dims[rank++] = x->type.dims[i];
    }
    return proa_reshape(call->graph, x, dims, rank);
}

int64_t proa_pd_axes(proa_call *call, const char *name) {
    int64_t axes[PROA_MAX_RANK], bits = 0;
    int count = proa_arg_ints(call, name, axes), rank = call->x->type.rank;
    /* Paddle lets a tensor of rank 0 have axis 0 or -1, which stands for nothing. */
    for (int i = 0; i < count; i++) bits |= 1 << proa_call_axis(call, axes[i], rank ? rank : 1);
    return rank ? bits : 0;
}

/* The product of the dims that are neither 0 nor -1; also counts the zeros. */
static proa_dim *product_of_sizes(proa_call *call, proa_dim *const *dims, int rank, int *zeros) {
    proa_dim *product = call->dims->one;
    *zeros = 0;
    for (int i = 0; i < rank; i++) {
        if (proa_dim_is(dims[i], 0))
            ++*zeros;
        else if (!proa_dim_is(dims[i], -1))
            product = proa_dim_mul(call->dims, product, dims[i]);
    }
    return product;
}

/* A 0 copies the operand's dim, unless the operand is empty: then it is a true 0, and a -1 beside
 * it is inferred from the other dims alone. */
proa_value *proa_pd_reshape(proa_call *call) {
    const proa_type *type = &call->x->type;
    proa_dim *dims[PROA_MAX_RANK];
    int rank = proa_arg_dims(call, "shape", dims), open = -1, zeros_before, zeros_after;
    proa_dim *total = product_of_sizes(call, type->dims, type->rank, &zeros_before);
    for (int i = 0; i < rank; i++) {
        if (proa_dim_is(dims[i], 0) && !zeros_before) {
            if (i >= type->rank) return PROA_INVALID(call, "there is no dim %d for 0 to copy", i);
            dims[i] = type->dims[i];
        } else if (proa_dim_is(dims[i], -1)) {
            if (open >= 0) return PROA_INVALID(call, "the shape has more than one -1");
            open = i;
        }
    }
    if (open >= 0) {
        proa_dim *others = product_of_sizes(call, dims, rank, &zeros_after);
        if (zeros_after && zeros_after != zeros_before)
            return PROA_INVALID(call, "the -1 in the shape of an empty tensor is ambiguous");
        dims[open] = zeros_after == zeros_before ? proa_dim_div(call->dims, total, others)
                                                 : call->dims->zero;
    }
    return proa_reshape(call->graph, call->x, dims, rank);
}

proa_value *proa_pd_flatten(proa_call *call) {
    const proa_type *type = &call->x->type;
    if (type->rank == 0) return proa_pd_insert_axis(call, call->x, 0);
    int first = proa_call_axis(call, proa_arg_int(call, "start_axis", 1), type->rank);
    int last = proa_call_axis(call, proa_arg_int(call, "stop_axis", 1), type->rank);
    if (first > last) return PROA_INVALID(call, "start_axis is after stop_axis");
    proa_dim *dims[PROA_MAX_RANK];
    int merged = last - first, rank = type->rank - merged;
    for (int i = 0; i < rank; i++) dims[i] = type->dims[i > first ? i + merged : i];
    dims[first] = proa_dim_product(call->dims, type->dims + first, merged + 1);
    return proa_reshape(call->graph, call->x, dims, rank);
}

/* Paddle keeps a listed axis whose size is not 1. A rank cannot change from run to run here, so a
 * listed axis that may have size 1 must have it. */
proa_value *proa_pd_squeeze(proa_call *call) {
    int64_t listed = proa_pd_axes(call, "axis"), axes = 0;
    for (int i = 0; i < call->x->type.rank; i++) {
        const proa_dim *size = call->x->type.dims[i];
        if ((listed && !(listed >> i & 1)) || size->least > 1 || size->most < 1) continue;
        if (!listed && !proa_dim_is(size, 1))
            return PROA_REFUSE(call, "with no axes listed, the rank would depend on the input");
        axes |= 1 << i;
    }
    return proa_pd_drop_axes(call, call->x, axes);
}

/* Each axis refers to the shape that those before it left. */
proa_value *proa_pd_unsqueeze(proa_call *call) {
    int64_t axes[PROA_MAX_RANK];
    int count = proa_arg_ints(call, "axis", axes);
    proa_value *x = call->x;
    for (int i = 0; i < count; i++) x = proa_pd_insert_axis(call, x, axes[i]);
    return x;
}

proa_value *proa_pd_transpose(proa_call *call) {
    int64_t order[PROA_MAX_RANK];
    int rank = call->x->type.rank, count = proa_arg_ints(call, "perm", order);
    if (count != rank) return PROA_INVALID(call, "'perm' has %d axes, not %d", count, rank);
    for (int i = 0; i < rank; i++) order[i] = proa_call_axis(call, order[i], rank);
    return proa_transpose(call->graph, call->x, order);
}

/* A -1 keeps the operand's dim. */
proa_value *proa_pd_expand(proa_call *call) {
    const proa_type *type = &call->x->type;
    proa_dim *dims[PROA_MAX_RANK];
    int rank = proa_arg_dims(call, "shape", dims), added = rank - type->rank;
    if (added < 0) return PROA_INVALID(call, "rank %d cannot expand to rank %d", type->rank, rank);
    for (int i = added; i < rank; i++)
        if (proa_dim_is(dims[i], -1)) dims[i] = type->dims[i - added];
    return proa_broadcast(call->graph, call->x, dims, rank);
}

proa_value *proa_pd_flip(proa_call *call) {
    int64_t axes = proa_pd_axes(call, "axis");
    proa_value *x = call->x;
    for (int i = 0; i < call->x->type.rank; i++) {
        proa_dim *size = call->x->type.dims[i];
        if (axes >> i & 1)
            x = proa_slice(call->graph, x, i, proa_dim_linear(call->dims, size, 1, -1), size, -1);
    }
    return x;
}
