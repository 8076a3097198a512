/* Short names for what translators build most, so that a formula reads like one. */
#ifndef PROA_IMPORT_SHORTHAND_H
#define PROA_IMPORT_SHORTHAND_H

#include "import/call.h"
#include "ops/complex.h"
#include "ops/indexing.h"
#include "ops/math.h"

#define PROA_SHORTHAND(name, primitive)                                                            \
    static inline proa_value *name(proa_call *call, proa_value *x, proa_value *y) {                \
        return proa_binary(call->graph, primitive, x, y);                                          \
    }
PROA_SHORTHAND(plus, PROA_ADD)
PROA_SHORTHAND(minus, PROA_SUBTRACT)
PROA_SHORTHAND(times, PROA_MULTIPLY)
PROA_SHORTHAND(over, PROA_DIVIDE)
PROA_SHORTHAND(smaller, PROA_MINIMUM)
PROA_SHORTHAND(larger, PROA_MAXIMUM)
PROA_SHORTHAND(is_less, PROA_LESS)
PROA_SHORTHAND(is_at_most, PROA_LESS_EQUAL)
PROA_SHORTHAND(is_equal, PROA_EQUAL)
PROA_SHORTHAND(differs, PROA_NOT_EQUAL)
PROA_SHORTHAND(both, PROA_AND)
PROA_SHORTHAND(either, PROA_OR)
#undef PROA_SHORTHAND

static inline proa_value *apply(proa_call *call, proa_primitive primitive, proa_value *x) {
    return proa_unary(call->graph, primitive, x);
}

static inline proa_value *with(proa_call *call, proa_primitive primitive, proa_value *x,
                               double number) {
    return proa_with_number(call->graph, primitive, x, number);
}

static inline proa_value *scaled(proa_call *call, proa_value *x, double factor) {
    return proa_affine(call->graph, x, factor, -0.0);
}

static inline proa_value *is_nan(proa_call *call, proa_value *x) {
    return differs(call, x, x);
}

static inline proa_value *choose(proa_call *call, proa_value *condition, proa_value *yes,
                                 proa_value *no) {
    return proa_select(call->graph, condition, yes, no);
}

static inline proa_value *cast(proa_call *call, proa_value *x, proa_dtype dtype) {
    return proa_cast(call->graph, x, dtype);
}

static inline proa_value *cast_like(proa_call *call, proa_value *x, const proa_value *like) {
    return like ? cast(call, x, like->type.dtype) : NULL;
}

static inline proa_value *as_float(proa_call *call, proa_value *x) {
    return x && proa_is_float(proa_part_dtype(x->type.dtype)) ? x : cast(call, x, PROA_F32);
}

/* A constant of rank 0, with the dtype of `like`. */
static inline proa_value *number_like(proa_call *call, const proa_value *like, double number) {
    return like ? proa_scalar(call->graph, like->type.dtype, number) : NULL;
}

/* A number where the condition holds, and elsewhere x. */
static inline proa_value *number_where(proa_call *call, proa_value *condition, double number,
                                       proa_value *x) {
    return choose(call, condition, number_like(call, x, number), x);
}

static inline proa_value *reciprocal(proa_call *call, proa_value *x) {
    return over(call, number_like(call, x, 1), x);
}

/* A tensor of rank 0. */
static inline proa_value *dim_as(proa_call *call, proa_dtype dtype, proa_dim *dim) {
    proa_value *vector = proa_dims_vector(call->graph, PROA_I64, &dim, 1);
    return cast(call, proa_reshape(call->graph, vector, NULL, 0), dtype);
}

/* 1 or 0. */
static inline proa_dim *is_negative(proa_dims *dims, proa_dim *dim) {
    return proa_dim_is_positive(dims, proa_dim_linear(dims, dim, -1, 0));
}

/* An index that may count from the end. */
static inline proa_dim *from_start(proa_dims *dims, proa_dim *index, proa_dim *length) {
    return proa_dim_add(dims, index, proa_dim_mul(dims, is_negative(dims, index), length));
}

static inline proa_dim *count_of(proa_call *call, const proa_value *x) {
    return x ? proa_dim_product(call->dims, x->type.dims, x->type.rank) : call->dims->one;
}

static inline proa_value *flat(proa_call *call, proa_value *x) {
    return proa_reshape(call->graph, x, (proa_dim *[]){count_of(call, x)}, 1);
}

static inline proa_value *reshape_like(proa_call *call, proa_value *x, const proa_value *like) {
    return like ? proa_reshape(call->graph, x, like->type.dims, like->type.rank) : NULL;
}

static inline proa_value *broadcast_like(proa_call *call, proa_value *x, const proa_value *like) {
    return like ? proa_broadcast(call->graph, x, like->type.dims, like->type.rank) : NULL;
}

static inline proa_value *filled(proa_call *call, proa_dtype dtype, double number,
                                 proa_dim *const *dims, int rank) {
    return proa_broadcast(call->graph, proa_scalar(call->graph, dtype, number), dims, rank);
}

/* x at one index of an axis, which is gone from the result. */
static inline proa_value *item_of(proa_call *call, proa_value *x, int axis, int64_t index) {
    proa_dim *start = proa_dim_constant(call->dims, index);
    return proa_drop_axes(call->graph, proa_slice(call->graph, x, axis, start, call->dims->one, 1),
                          1 << axis);
}

static inline int64_t every_axis(const proa_value *x) {
    return x ? (1 << x->type.rank) - 1 : 0;
}

/* These two leave out the axes that they reduce. */
static inline proa_value *reduced(proa_call *call, proa_value *x, int64_t axes, int reduction) {
    return proa_drop_axes(call->graph, proa_reduce(call->graph, x, axes, reduction), axes);
}

static inline proa_value *wholly_reduced(proa_call *call, proa_value *x, int reduction) {
    return reduced(call, x, every_axis(x), reduction);
}

#endif
