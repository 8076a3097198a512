/* Paddle's arithmetic, comparisons and logic. */
#include "import/paddle/rules.h"
#include "ops/sparse.h"

#include <inttypes.h>
#include <math.h>

/* ---- Of one tensor ---- */

proa_value *proa_pd_assign_out(proa_call *call) {
    return proa_call_overwrite(call, "output", call->x);
}

proa_value *proa_pd_cast(proa_call *call) {
    proa_dtype dtype = proa_pd_dtype(call, call->x->type.dtype);
    bool is_to_real = proa_is_real(dtype) && dtype != PROA_BOOL;
    return cast(call, is_to_real ? proa_real_part(call->graph, call->x) : call->x, dtype);
}

/* One that gives a float32 for an integer. */
proa_value *proa_pd_function(proa_call *call) {
    return apply(call, (proa_primitive)call->variant, as_float(call, call->x));
}

proa_value *proa_pd_square(proa_call *call) {
    return times(call, call->x, call->x);
}

proa_value *proa_pd_reciprocal(proa_call *call) {
    return reciprocal(call, as_float(call, call->x));
}

proa_value *proa_pd_rsqrt(proa_call *call) {
    return reciprocal(call, apply(call, PROA_SQRT, as_float(call, call->x)));
}

/* The variant is the base. Working in float64 makes the logarithms of its powers whole. */
proa_value *proa_pd_log_to_base(proa_call *call) {
    proa_value *natural = apply(call, PROA_LOG, cast(call, call->x, PROA_F64));
    return cast_like(call, with(call, PROA_DIVIDE, natural, log(call->variant)),
                     as_float(call, call->x));
}

proa_value *proa_pd_logit(proa_call *call) {
    double margin = proa_arg_real(call, "eps", 1e-6);
    proa_value *x = margin > 0 ? proa_clamp(call->graph, call->x, margin, 1 - margin) : call->x;
    return apply(call, PROA_LOG, over(call, x, proa_affine(call->graph, x, -1, 1)));
}

proa_value *proa_pd_round(proa_call *call) {
    double decimals = proa_arg_real(call, "decimals", 0), unit = pow(10, fabs(decimals));
    if (decimals == 0 || !proa_is_float(call->x->type.dtype))
        return apply(call, PROA_ROUND, call->x);
    proa_value *x = with(call, decimals > 0 ? PROA_MULTIPLY : PROA_DIVIDE, call->x, unit);
    return with(call, decimals > 0 ? PROA_DIVIDE : PROA_MULTIPLY, apply(call, PROA_ROUND, x), unit);
}

proa_value *proa_pd_angle(proa_call *call) {
    if (proa_is_complex(call->x->type.dtype)) return proa_angle(call->graph, call->x);
    proa_value *x = call->x, *zero = choose(call, is_nan(call, x), x, number_like(call, x, 0));
    return number_where(call, with(call, PROA_LESS, x, 0), M_PI, zero);
}

/* The variant compares the magnitude with infinity. */
proa_value *proa_pd_against_infinity(proa_call *call) {
    return with(call, (proa_primitive)call->variant, apply(call, PROA_ABS, as_float(call, call->x)),
                INFINITY);
}

proa_value *proa_pd_logical_not(proa_call *call) {
    return apply(call, PROA_NOT, cast(call, call->x, PROA_BOOL));
}

/* ---- Of a tensor and numbers, any of which may have come as a tensor ---- */

static bool is_known(proa_call *call, const char *name) {
    proa_value *tensor = proa_arg_optional_tensor(call, name);
    return !tensor || proa_known_numbers(tensor, &(double){0}, 1) == 1;
}

proa_value *proa_pd_scale(proa_call *call) {
    proa_value *x = call->x;
    double bias = proa_arg_real(call, "bias", 0);
    bool is_bias_last = proa_arg_int(call, "bias_after_scale", 1) || bias == 0;
    if (bias == 0) bias = -0.0; /* adds nothing at all, so a scale of 1 can vanish */
    if (proa_is_float(proa_part_dtype(x->type.dtype)) && is_bias_last && is_known(call, "scale"))
        return proa_affine(call->graph, x, proa_arg_real(call, "scale", 1), bias);
    proa_value *factor = proa_pd_number(call, "scale", x->type.dtype, 1);
    return is_bias_last ? with(call, PROA_ADD, times(call, x, factor), bias)
                        : times(call, with(call, PROA_ADD, x, bias), factor);
}

proa_value *proa_pd_increment(proa_call *call) {
    return with(call, PROA_ADD, call->x, proa_arg_real(call, "value", 1));
}

proa_value *proa_pd_pow(proa_call *call) {
    return proa_binary(call->graph, PROA_POWER, call->x,
                       proa_pd_number(call, "y", call->x->type.dtype, 1));
}

proa_value *proa_pd_clip(proa_call *call) {
    proa_dtype dtype = call->x->type.dtype;
    if (!proa_is_float(dtype) || !is_known(call, "min") || !is_known(call, "max"))
        return smaller(call, larger(call, call->x, proa_pd_number(call, "min", dtype, -INFINITY)),
                       proa_pd_number(call, "max", dtype, INFINITY));
    double least = proa_arg_real(call, "min", -INFINITY),
           most = proa_arg_real(call, "max", INFINITY);
    if (!(least <= most)) return PROA_INVALID(call, "min %g is not below max %g", least, most);
    return proa_clamp(call->graph, call->x, least, most);
}

/* ---- Of two tensors ---- */

/* Complex numbers beat floats, which beat integers, which beat bools. Within a class, a tensor of
 * rank 0 yields to others. */
void proa_pd_promote(proa_call *call, proa_value **x, proa_value **y) {
    if (!*x || !*y || (*x)->type.dtype == (*y)->type.dtype) return;
    const proa_type *a = &(*x)->type, *b = &(*y)->type;
    size_t a_size = proa_dtype_size(a->dtype), b_size = proa_dtype_size(b->dtype);
    proa_dtype dtype;
    if (proa_is_complex(a->dtype) != proa_is_complex(b->dtype))
        dtype = proa_complex_dtype(proa_part_dtype(a->dtype) == PROA_F64 ? a->dtype : b->dtype);
    else if (proa_is_float(a->dtype) != proa_is_float(b->dtype))
        dtype = proa_is_float(a->dtype) ? a->dtype : b->dtype;
    else if (a->dtype == PROA_BOOL || b->dtype == PROA_BOOL)
        dtype = a->dtype == PROA_BOOL ? b->dtype : a->dtype;
    else if (!a->rank != !b->rank)
        dtype = a->rank ? a->dtype : b->dtype;
    else if (a_size != b_size)
        dtype = a_size > b_size ? a->dtype : b->dtype;
    else if (proa_is_float(a->dtype) || a_size == 1)
        dtype = proa_is_float(a->dtype) ? PROA_F32 : PROA_I16;
    else /* a signed and an unsigned integer, which Paddle never mixes; the op refuses them */
        return;
    *x = cast(call, *x, dtype);
    *y = cast(call, *y, dtype);
}

typedef struct pair {
    proa_value *x, *y;
} pair;

/* A legacy op may place its lower-rank operand at `axis` of the other, and not at the end. */
static pair read_pair(proa_call *call) {
    proa_value *x = call->x, *y = proa_arg_tensor(call, "y");
    int64_t axis = proa_arg_int(call, "axis", -1);
    if (y && axis != -1) {
        proa_value **lower = x->type.rank < y->type.rank ? &x : &y;
        int rank = (*lower)->type.rank;
        int64_t spare = proa_max(x->type.rank, y->type.rank) - rank;
        if (axis < 0 || axis > spare)
            PROA_INVALID(call, "operands of ranks %d and %d cannot meet at axis %" PRId64,
                         x->type.rank, y->type.rank, axis);
        for (; *lower && axis < spare; axis++) *lower = proa_insert_axis(call->graph, *lower, rank);
    }
    proa_pd_promote(call, &x, &y);
    return proa_call_failed(call) ? (pair){0} : (pair){x, y};
}

proa_value *proa_pd_binary(proa_call *call) {
    pair p = read_pair(call);
    proa_primitive primitive = (proa_primitive)call->variant;
    if (p.x && p.x->type.dtype == PROA_BOOL && primitive == PROA_ADD) primitive = PROA_OR;
    return proa_binary(call->graph, primitive, p.x, p.y);
}

/* minimum and maximum. A tie gives y, but Paddle swaps the operands if y has the higher rank. */
proa_value *proa_pd_extreme(proa_call *call) {
    proa_value *y = proa_arg_tensor(call, "y");
    return y && y->type.rank > call->x->type.rank ? proa_pd_swapped_binary(call)
                                                  : proa_pd_binary(call);
}

/* Integers go through float64, and one that does not fit on the way back is the least. */
proa_value *proa_pd_elementwise_pow(proa_call *call) {
    pair p = read_pair(call);
    if (!p.x || (p.x->type.dtype != PROA_I32 && p.x->type.dtype != PROA_I64))
        return proa_binary(call->graph, PROA_POWER, p.x, p.y);
    double limit = p.x->type.dtype == PROA_I32 ? 0x1p31 : 0x1p63;
    proa_value *power =
        proa_binary(call->graph, PROA_POWER, cast(call, p.x, PROA_F64), cast(call, p.y, PROA_F64));
    power =
        number_where(call, is_at_most(call, number_like(call, power, limit), power), -limit, power);
    proa_value *is_pole = both(call, with(call, PROA_EQUAL, p.x, 0), with(call, PROA_LESS, p.y, 0));
    return number_where(call, is_pole, 0, cast_like(call, power, p.x));
}

proa_value *proa_pd_swapped_binary(proa_call *call) {
    pair p = read_pair(call);
    return proa_binary(call->graph, (proa_primitive)call->variant, p.y, p.x);
}

proa_value *proa_pd_logical(proa_call *call) {
    pair p = read_pair(call);
    return proa_binary(call->graph, (proa_primitive)call->variant, cast(call, p.x, PROA_BOOL),
                       cast(call, p.y, PROA_BOOL));
}

proa_value *proa_pd_shift_right(proa_call *call) {
    pair p = read_pair(call);
    if (!p.x) return NULL;
    proa_dtype dtype = p.x->type.dtype, working = dtype;
    if (!proa_arg_int(call, "is_arithmetic", 1) && dtype >= PROA_I8 && dtype <= PROA_I64)
        working = dtype - PROA_I8 + PROA_U8;
    proa_value *x = cast(call, p.x, working), *y = cast(call, p.y, working);
    return cast(call, proa_binary(call->graph, PROA_SHIFT_RIGHT, x, y), dtype);
}

proa_value *proa_pd_trunc_divide(proa_call *call) {
    return apply(call, PROA_TRUNC, proa_pd_binary(call));
}

/* Integers give a float64. */
proa_value *proa_pd_atan2(proa_call *call) {
    pair p = read_pair(call);
    proa_dtype dtype = p.x && proa_is_float(p.x->type.dtype) ? p.x->type.dtype : PROA_F64;
    return proa_binary(call->graph, PROA_ATAN2, cast(call, p.x, dtype), cast(call, p.y, dtype));
}

/* fmin and fmax. */
proa_value *proa_pd_skipping_nan(proa_call *call) {
    pair p = read_pair(call);
    return proa_binary(call->graph, (proa_primitive)call->variant,
                       choose(call, is_nan(call, p.x), p.y, p.x),
                       choose(call, is_nan(call, p.y), p.x, p.y));
}

proa_value *proa_pd_heaviside(proa_call *call) {
    pair p = read_pair(call);
    proa_value *step = cast_like(call, is_less(call, number_like(call, p.x, 0), p.x), p.x);
    return choose(call, with(call, PROA_EQUAL, p.x, 0), p.y, step);
}

proa_value *proa_pd_isclose(proa_call *call) {
    pair p = read_pair(call);
    proa_value *x = cast(call, p.x, PROA_F64), *y = cast(call, p.y, PROA_F64);
    proa_value *size = apply(call, PROA_ABS, y), *gap = apply(call, PROA_ABS, minus(call, x, y));
    proa_value *room = plus(call, proa_pd_number(call, "atol", PROA_F64, 1e-8),
                            times(call, proa_pd_number(call, "rtol", PROA_F64, 1e-5), size));
    proa_value *close = either(call, is_equal(call, x, y), is_at_most(call, gap, room));
    if (!proa_arg_int(call, "equal_nan", 0)) return close;
    return either(call, close, both(call, is_nan(call, x), is_nan(call, y)));
}

proa_value *proa_pd_allclose(proa_call *call) {
    return wholly_reduced(call, proa_pd_isclose(call), PROA_REDUCE_MIN);
}

/* Tensors of different shapes are unequal, so this compares the shapes and what they share. */
proa_value *proa_pd_equal_all(proa_call *call) {
    proa_graph *graph = call->graph;
    pair p = read_pair(call);
    if (!p.x || p.x->type.rank != p.y->type.rank) return proa_scalar(graph, PROA_BOOL, 0);
    const proa_type *a = &p.x->type, *b = &p.y->type;
    proa_value *same = proa_scalar(graph, PROA_BOOL, 1);
    for (int axis = 0; axis < a->rank; axis++) {
        proa_dim *shared = proa_dim_min(call->dims, a->dims[axis], b->dims[axis]);
        p.x = proa_slice(graph, p.x, axis, call->dims->zero, shared, 1);
        p.y = proa_slice(graph, p.y, axis, call->dims->zero, shared, 1);
        same = both(call, same,
                    is_equal(call, dim_as(call, PROA_I64, a->dims[axis]),
                             dim_as(call, PROA_I64, b->dims[axis])));
    }
    return both(call, same, wholly_reduced(call, is_equal(call, p.x, p.y), PROA_REDUCE_MIN));
}

/* ---- Of more ---- */

proa_value *proa_pd_add_n(proa_call *call) {
    proa_list terms = proa_arg_tensors(call, "inputs");
    proa_value *sum = terms.count ? terms.items[0] : NULL;
    for (int i = 1; sum && i < terms.count; i++) /* it is sparse only while all the terms are */
        sum = sum->type.sparse && terms.items[i]->type.sparse
                  ? proa_sparse_binary(call->graph, PROA_ADD, sum, terms.items[i])
                  : plus(call, proa_convert_form(call->graph, sum, PROA_DENSE, 0),
                         proa_convert_form(call->graph, terms.items[i], PROA_DENSE, 0));
    return sum;
}

proa_value *proa_pd_where(proa_call *call) {
    pair p = read_pair(call);
    return choose(call, proa_arg_tensor(call, "condition"), p.x, p.y);
}

proa_value *proa_pd_masked_fill(proa_call *call) {
    return choose(call, cast(call, proa_arg_tensor(call, "mask"), PROA_BOOL),
                  cast_like(call, proa_arg_tensor(call, "value"), call->x), call->x);
}

proa_value *proa_pd_lerp(proa_call *call) {
    pair p = read_pair(call);
    return plus(call, p.x, times(call, proa_arg_tensor(call, "weight"), minus(call, p.y, p.x)));
}
