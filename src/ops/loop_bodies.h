/* Defines a loop for each primitive and dtype, with a name such as ADD_PROA_I32. A file compiles
 * those that it uses, for its own instruction set. */
#ifndef PROA_OPS_LOOP_BODIES_H
#define PROA_OPS_LOOP_BODIES_H

#include "ops/loops.h"

/* ---- What the expressions in graph/primitives.def are made of ---- */

static inline double clamp(double x, double least, double most) {
    x = x < least ? least : x;
    return x > most ? most : x;
}

static inline double floor_remainder(double x, double y) {
    double rest = fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static inline double rounded(double x, bool is_single) {
    return is_single ? (float)x : x;
}

/* As in Python. It differs from floor(x / y) where that quotient rounds up to a whole number.
 * Paddle and NumPy round each step to the dtype, which shows in a large quotient. */
static inline double floor_divide(double x, double y, bool is_single) {
    if (y == 0) return x / y;
    double rest = fmod(x, y);
    double quotient = rounded(rounded(x - rest, is_single) / y, is_single);
    quotient = rounded(quotient - (rest != 0 && (rest < 0) != (y < 0)), is_single);
    if (quotient == 0) return copysign(0, x / y);
    return floor(quotient) + (quotient - floor(quotient) > 0.5);
}

/* Winitzki's estimate, and then Halley's method. */
static inline double inverse_erf(double x) {
    double size = fabs(x);
    if (!(size < 1)) return size == 1 ? x * INFINITY : NAN;
    double gap = log1p(-size * size), middle = 2 / (M_PI * 0.147) + gap / 2;
    double y = sqrt(fmax(0, sqrt(middle * middle - gap / 0.147) - middle));
    for (int i = 0; i < 4; i++) {
        double error = size < 0.5 ? erf(y) - size : (1 - size) - erfc(y);
        y -= error / (M_2_SQRTPI * exp(-y * y) + y * error);
    }
    return copysign(y, x);
}

static inline uint64_t integer_power(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

static inline bool is_negative(int64_t x) {
    return x < 0;
}

#define WRAP(a, operation, b) ((uint64_t)(a)operation(uint64_t)(b))
#define NEGATIVE(a) (IS_SIGNED && is_negative((int64_t)(a)))
#define MAGNITUDE(a) (WRAP(a, ^, WRAP(0, -, NEGATIVE(a))) + NEGATIVE(a)) /* with no branch */
#define SHIFTS_OUT(a) ((uint64_t)(a) >= 8 * sizeof(a))
#define BITS(a) ((uint64_t)(a)&UINT64_MAX >> (64 - 8 * sizeof(a)))
#define OPPOSES(a, b) ((a) != 0 && NEGATIVE(a) != NEGATIVE(b))
/* The least integer over -1 would trap. */
#define IS_MINUS_ONE(a) (NEGATIVE(a) && MAGNITUDE(a) == 1)
#define QUOTIENT(a, b) (IS_MINUS_ONE(b) ? WRAP(0, -, a) : (uint64_t)((a) / (b)))
#define REST(a, b) (IS_MINUS_ONE(b) ? 0 : (a) % (b))

/* ---- A loop for each primitive and dtype ---- */

#define LOOP(name)                                                                                 \
    static inline bool name(const proa_instruction *code, int64_t count, const void *xs,           \
                            const void *ys, const void *zs, void *out)

#define FLOAT_LOOP(dtype, type, least, most, id, expression)                                       \
    LOOP(id##_##dtype) {                                                                           \
        const bool IS_SINGLE = sizeof(type) == sizeof(float);                                      \
        double alpha = code->alpha, beta = code->beta;                                             \
        PROA_INDEPENDENT                                                                           \
        for (int64_t i = 0; i < count; i++) {                                                      \
            double x = ((const type *)xs)[i], y = ((const type *)ys)[i];                           \
            (void)y, (void)zs, (void)alpha, (void)beta, (void)IS_SINGLE;                           \
            ((type *)out)[i] = (type)(expression);                                                 \
        }                                                                                          \
        return true;                                                                               \
    }

#define INTEGER_LOOP(dtype, type, least, most, id, divides, expression)                            \
    LOOP(id##_##dtype) {                                                                           \
        const bool IS_SIGNED = (least) != 0;                                                       \
        const type ONES = (least) + (most);                                                        \
        PROA_INDEPENDENT                                                                           \
        for (int64_t i = 0; i < count; i++) {                                                      \
            type x = ((const type *)xs)[i], y = ((const type *)ys)[i];                             \
            (void)code, (void)zs, (void)IS_SIGNED, (void)ONES;                                     \
            if ((divides) && y == 0) return false;                                                 \
            type result = (type)(expression);                                                      \
            ((type *)out)[i] = (most) == 1 ? result != 0 : result;                                 \
        }                                                                                          \
        return true;                                                                               \
    }

#define COMPARISON_LOOP(dtype, type, least, most, id, expression)                                  \
    LOOP(id##_##dtype) {                                                                           \
        (void)code, (void)zs;                                                                      \
        PROA_INDEPENDENT                                                                           \
        for (int64_t i = 0; i < count; i++) {                                                      \
            type x = ((const type *)xs)[i], y = ((const type *)ys)[i];                             \
            ((uint8_t *)out)[i] = expression;                                                      \
        }                                                                                          \
        return true;                                                                               \
    }

#define FLOATS(id, expression) PROA_FLOAT_DTYPES(FLOAT_LOOP, id, expression)
#define INTEGERS(id, expression) PROA_INTEGER_DTYPES(INTEGER_LOOP, id, false, expression)
#define NUMBERS(id, on_floats, on_integers) FLOATS(id, on_floats) INTEGERS(id, on_integers)
#define DIVISION(id, on_floats, on_integers)                                                       \
    FLOATS(id, on_floats) PROA_INTEGER_DTYPES(INTEGER_LOOP, id, true, on_integers)
#define COMPARISON(id, expression)                                                                 \
    PROA_FLOAT_DTYPES(COMPARISON_LOOP, id, expression)                                             \
    PROA_INTEGER_DTYPES(COMPARISON_LOOP, id, expression)
#define OTHER(...)

#define PROA_PRIMITIVE(id, name, operands, numbers, kind, ...) kind(id, __VA_ARGS__)
#include "graph/primitives.def"

#endif
