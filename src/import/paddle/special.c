/* Paddle's functions that are too rare to be primitives. They are worked out in float64. */
#include "import/paddle/rules.h"

#include <float.h>
#include <math.h>

/* One step of Horner's rule: 1 + ratio * x * sum. */
static proa_value *horner(proa_call *call, proa_value *sum, proa_value *x, double ratio) {
    return proa_affine(call->graph, times(call, sum, x), ratio, 1);
}

/* The modified Bessel function times exp(-x), for x >= 0: by its power series, or when x is large
 * by its asymptotic one. Both are then good to the last few bits. */
static proa_value *damped_bessel(proa_call *call, proa_value *x, int order) {
    enum { LARGE = 20, NEAR_TERMS = 40, FAR_TERMS = 20 };
    proa_value *square = times(call, x, x), *inverse = reciprocal(call, x);
    proa_value *near = number_like(call, x, 1), *far = near;
    for (int k = NEAR_TERMS; k > 0; k--)
        near = horner(call, near, square, 0.25 / (k * (k + order)));
    for (int k = FAR_TERMS; k > 0; k--)
        far = horner(call, far, inverse, ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8.0 * k));
    if (order) near = times(call, near, scaled(call, x, 0.5));
    near = over(call, near, apply(call, PROA_EXP, x));
    far = over(call, far, apply(call, PROA_SQRT, scaled(call, x, 2 * M_PI)));
    return choose(call, with(call, PROA_LESS, x, LARGE), near, far);
}

static proa_value *bessel(proa_call *call, bool is_damped) {
    proa_value *x = cast(call, call->x, PROA_F64), *size = apply(call, PROA_ABS, x);
    proa_value *y = damped_bessel(call, size, call->variant);
    if (!is_damped) y = times(call, y, apply(call, PROA_EXP, size));
    if (call->variant) y = proa_binary(call->graph, PROA_COPYSIGN, y, x);
    return cast_like(call, y, as_float(call, call->x));
}

/* The variant is the order, 0 or 1. */
proa_value *proa_pd_bessel(proa_call *call) {
    return bessel(call, false);
}

proa_value *proa_pd_damped_bessel(proa_call *call) {
    return bessel(call, true);
}

/* Reflects x to be positive, and steps it up to where the asymptotic series is good. */
proa_value *proa_pd_digamma(proa_call *call) {
    static const double series[] = {1. / 12,  -691. / 32760, 1. / 132, -1. / 240,
                                    1. / 252, -1. / 120,     1. / 12};
    enum { STEPS = 10 };
    proa_value *x = cast(call, call->x, PROA_F64), *is_low = with(call, PROA_LESS_EQUAL, x, 0);
    proa_value *turn = minus(call, x, apply(call, PROA_ROUND, x));
    proa_value *mirror = reciprocal(call, apply(call, PROA_TAN, scaled(call, turn, M_PI)));
    mirror = number_where(call, with(call, PROA_EQUAL, turn, 0), NAN, scaled(call, mirror, M_PI));
    proa_value *zero = number_like(call, x, 0), *excess = choose(call, is_low, mirror, zero);
    x = choose(call, is_low, proa_affine(call->graph, x, -1, 1), x);
    for (int i = 0; i < STEPS; i++, x = with(call, PROA_ADD, x, 1))
        excess = plus(call, excess, reciprocal(call, x));
    proa_value *inverse = reciprocal(call, x), *square = times(call, inverse, inverse),
               *tail = zero;
    for (int i = 0; i < PROA_COUNT(series); i++)
        tail = times(call, with(call, PROA_ADD, tail, series[i]), square);
    excess = plus(call, excess, plus(call, tail, scaled(call, inverse, 0.5)));
    return cast_like(call, minus(call, apply(call, PROA_LOG, x), excess), as_float(call, call->x));
}

/* A step of just over half a unit in the last place rounds to the neighbour. */
proa_value *proa_pd_nextafter(proa_call *call) {
    proa_value *x = call->x, *y = proa_arg_tensor(call, "y");
    proa_pd_promote(call, &x, &y);
    if (!x) return NULL;
    bool is_wide = x->type.dtype == PROA_F64;
    if (!is_wide && x->type.dtype != PROA_F32)
        return PROA_REFUSE(call, "%s is not supported", proa_dtype_name(x->type.dtype));
    double unit = is_wide ? DBL_EPSILON : FLT_EPSILON, most = is_wide ? DBL_MAX : FLT_MAX;
    proa_value *step = scaled(call, apply(call, PROA_ABS, x), unit / 2 * (1 + unit));
    step = with(call, PROA_MAXIMUM, step, is_wide ? DBL_TRUE_MIN : FLT_TRUE_MIN);
    proa_value *next = plus(call, x, times(call, step, apply(call, PROA_SIGN, minus(call, y, x))));
    proa_value *is_infinite = with(call, PROA_EQUAL, apply(call, PROA_ABS, x), INFINITY);
    next = choose(call, is_infinite, proa_clamp(call->graph, x, -most, most), next);
    return choose(call, either(call, is_equal(call, x, y), is_nan(call, y)), y, next);
}
