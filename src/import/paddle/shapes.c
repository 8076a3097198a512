/* Paddle's ops that give the same elements another shape or order. */
#include "import/paddle/rules.h"
#include "ops/sparse.h"
#include "ops/support.h"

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

/* 1 or 0, for a dim that is not negative. */
static proa_dim *is_zero(proa_dims *dims, proa_dim *dim) {
    return proa_dim_sub(dims, dims->one, proa_dim_min(dims, dim, dims->one));
}

static proa_dim *product_of_nonzeros(proa_dims *dims, proa_dim *const *factors, int count) {
    proa_dim *product = dims->one;
    for (int i = 0; i < count; i++)
        product = proa_dim_mul(dims, product, proa_dim_max(dims, factors[i], dims->one));
    return product;
}

/* The rules below, as arithmetic, for a shape in which only a run tells where 0 and -1 are. */
static proa_value *reshape_by_data(proa_call *call, proa_dim **shape, int rank) {
    proa_dims *dims = call->dims;
    const proa_type *type = &call->x->type;
    proa_dim *total = count_of(call, call->x), *is_open[PROA_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        is_open[i] = is_negative(dims, shape[i]);
        proa_require(call->graph, proa_dim_linear(dims, shape[i], 1, 1), PROA_AT_LEAST, dims->zero,
                     "a dim is below -1");
        shape[i] = proa_dim_max(dims, shape[i], is_open[i]);
        if (i >= type->rank) continue;
        proa_dim *copied = proa_dim_min(dims, type->dims[i], total);
        shape[i] =
            proa_dim_add(dims, shape[i], proa_dim_mul(dims, is_zero(dims, shape[i]), copied));
    }
    proa_dim *others = proa_dim_product(dims, shape, rank);
    proa_dim *rest = proa_dim_div(dims, product_of_nonzeros(dims, type->dims, type->rank),
                                  product_of_nonzeros(dims, shape, rank));
    rest = proa_dim_mul(
        dims, rest,
        proa_dim_max(dims, proa_dim_min(dims, total, dims->one), is_zero(dims, others)));
    for (int i = 0; i < rank; i++)
        shape[i] = proa_dim_add(dims, shape[i],
                                proa_dim_mul(dims, is_open[i], proa_dim_linear(dims, rest, 1, -1)));
    return proa_reshape(call->graph, call->x, shape, rank);
}

/* A 0 copies the operand's dim, unless the operand is empty: then it is a true 0, and a -1 beside
 * it is inferred from the other dims alone. */
proa_value *proa_pd_reshape(proa_call *call) {
    const proa_type *type = &call->x->type;
    proa_dim *dims[PROA_MAX_RANK];
    int rank = proa_arg_dims(call, "shape", dims), open = -1, zeros_before, zeros_after;
    for (int i = 0; i < rank; i++)
        if (proa_pd_is_from_data(dims[i])) return reshape_by_data(call, dims, rank);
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
    if (type->rank == 0) return flat(call, call->x);
    int first = proa_arg_axis(call, "start_axis", 1);
    int last = proa_arg_axis(call, "stop_axis", 1);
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
    return proa_drop_axes(call->graph, call->x, axes);
}

/* Each axis refers to the shape that those before it left. */
proa_value *proa_pd_unsqueeze(proa_call *call) {
    int64_t axes[PROA_MAX_RANK];
    int count = proa_arg_ints(call, "axis", axes);
    proa_value *x = call->x;
    for (int i = 0; x && i < count; i++)
        x = proa_insert_axis(call->graph, x, proa_call_axis(call, axes[i], x->type.rank + 1));
    return x;
}

proa_value *proa_pd_transpose(proa_call *call) {
    int64_t order[PROA_MAX_RANK];
    int rank = call->x->type.rank, count = proa_arg_ints(call, "perm", order);
    if (!proa_call_has_count(call, "perm", count, rank)) return NULL;
    for (int i = 0; i < rank; i++) order[i] = proa_call_axis(call, order[i], rank);
    return (call->x->type.sparse ? proa_sparse_transpose : proa_transpose)(call->graph, call->x,
                                                                           order);
}

/* The first flatten, which makes a matrix. */
proa_value *proa_pd_flatten_to_matrix(proa_call *call) {
    return proa_as_matrix(call, call->x, proa_arg_int(call, "axis", 1));
}

/* A -1 keeps the operand's dim. */
proa_value *proa_pd_expand(proa_call *call) {
    const proa_type *type = &call->x->type;
    proa_dim *dims[PROA_MAX_RANK];
    int rank = proa_arg_dims(call, "shape", dims), added = rank - type->rank;
    if (added < 0) return PROA_INVALID(call, "rank %d cannot expand to rank %d", type->rank, rank);
    for (int i = added; i < rank; i++)
        dims[i] = proa_pd_size_or(call->dims, dims[i], type->dims[i - added]);
    return proa_broadcast(call->graph, call->x, dims, rank);
}

proa_value *proa_pd_expand_as(proa_call *call) {
    proa_value *like = proa_arg_optional_tensor(call, "y");
    return like ? broadcast_like(call, call->x, like) : proa_pd_expand(call);
}

/* Gives each result the shape that they all broadcast to. */
static proa_value *broadcast_results(proa_call *call) {
    proa_type common = {.rank = 0};
    proa_value **items = call->results.items;
    for (int i = 0; !proa_call_failed(call) && i < call->results.count; i++)
        proa_broadcast_into(call->graph, &common, items[i]->type.dims, items[i]->type.rank);
    for (int i = 0; !proa_call_failed(call) && i < call->results.count; i++)
        items[i] = proa_broadcast(call->graph, items[i], common.dims, common.rank);
    return NULL;
}

proa_value *proa_pd_broadcast_tensors(proa_call *call) {
    proa_list list = proa_arg_tensors(call, "inputs");
    proa_value **results = proa_call_results(call, list.count);
    for (int i = 0; results && i < list.count; i++) results[i] = list.items[i];
    return broadcast_results(call);
}

proa_value *proa_pd_meshgrid(proa_call *call) {
    proa_list list = proa_arg_tensors(call, "inputs");
    proa_value **results = proa_call_results(call, list.count);
    for (int i = 0; results && i < list.count; i++) {
        results[i] = flat(call, list.items[i]);
        for (int later = i + 1; results[i] && later < list.count; later++)
            results[i] = proa_insert_axis(call->graph, results[i], 1);
    }
    return broadcast_results(call);
}

/* Whichever of the shape and the repeats is shorter gets leading ones. */
proa_value *proa_pd_tile(proa_call *call) {
    proa_dim *given[PROA_MAX_RANK], *repeats[PROA_MAX_RANK];
    int count = proa_arg_dims(call, "repeat_times", given);
    proa_value *x = call->x;
    while (x && x->type.rank < count) x = proa_insert_axis(call->graph, x, 0);
    for (int i = 0; x && i < x->type.rank; i++) {
        int listed = i - (x->type.rank - count);
        repeats[i] = listed < 0 ? call->dims->one : given[listed];
    }
    return proa_tile(call->graph, x, repeats);
}

proa_value *proa_pd_flip(proa_call *call) {
    int64_t axes = proa_pd_axes(call, "axis");
    proa_value *x = call->x;
    for (int i = 0; i < call->x->type.rank; i++)
        if (axes >> i & 1) x = proa_flip(call->graph, x, i);
    return x;
}

/* With no axes, it rolls all the elements as one row. */
proa_value *proa_pd_roll(proa_call *call) {
    proa_dims *dims = call->dims;
    int64_t axes[PROA_MAX_RANK] = {0};
    proa_dim *shifts[PROA_MAX_RANK];
    int listed = proa_arg_ints(call, "axis", axes), count = proa_arg_dims(call, "shifts", shifts);
    if (count != (listed ? listed : 1))
        return PROA_INVALID(call, "'shifts' and 'axis' differ in length");
    proa_value *x = listed ? call->x : flat(call, call->x);
    for (int i = 0; x && i < count; i++) {
        int axis = proa_call_axis(call, axes[i], x->type.rank);
        if (proa_call_failed(call)) return NULL;
        proa_dim *size = x->type.dims[axis], *period = proa_dim_max(dims, size, dims->one);
        proa_dim *turns = proa_dim_mul(dims, proa_dim_div(dims, shifts[i], period), period);
        proa_dim *tail = proa_dim_sub(dims, shifts[i], turns),
                 *head = proa_dim_sub(dims, size, tail);
        proa_value *parts[] = {proa_slice(call->graph, x, axis, head, tail, 1),
                               proa_slice(call->graph, x, axis, dims->zero, head, 1)};
        x = proa_concat(call->graph, parts, 2, axis);
    }
    return reshape_like(call, x, call->x);
}
