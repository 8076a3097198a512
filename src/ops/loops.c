#include "ops/loops.h"

/* ---- What the expressions in graph/primitives.def are made of ---- */

static inline double clamp(double x, double least, double most) {
    x = x < least ? least : x;
    return x > most ? most : x;
}

static double floor_remainder(double x, double y) {
    double rest = fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static inline double rounded(double x, bool is_single) {
    return is_single ? (float)x : x;
}

/* As in Python. It differs from floor(x / y) where that quotient rounds up to a whole number.
 * Paddle and NumPy round each step to the dtype, which shows in a large quotient. */
static double floor_divide(double x, double y, bool is_single) {
    if (y == 0) return x / y;
    double rest = fmod(x, y);
    double quotient = rounded(rounded(x - rest, is_single) / y, is_single);
    quotient = rounded(quotient - (rest != 0 && (rest < 0) != (y < 0)), is_single);
    if (quotient == 0) return copysign(0, x / y);
    return floor(quotient) + (quotient - floor(quotient) > 0.5);
}

/* Winitzki's estimate, and then Halley's method. */
static double inverse_erf(double x) {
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

static uint64_t integer_power(uint64_t base, uint64_t exponent) {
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
    static bool name(const proa_instruction *code, int64_t count, const void *xs, const void *ys,  \
                     const void *zs, void *out)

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

#define ENTRY(dtype, type, least, most, id) [dtype] = id##_##dtype,
#define ROW_FLOATS(id) .by_dtype = {PROA_FLOAT_DTYPES(ENTRY, id)}
#define ROW_INTEGERS(id) .by_dtype = {PROA_INTEGER_DTYPES(ENTRY, id)}
#define ROW_NUMBERS(id) .by_dtype = {PROA_FLOAT_DTYPES(ENTRY, id) PROA_INTEGER_DTYPES(ENTRY, id)}
#define ROW_DIVISION(id) ROW_NUMBERS(id)
#define ROW_COMPARISON(id) ROW_NUMBERS(id), .is_comparison = true
#define ROW_OTHER(id) .is_comparison = false

static const struct {
    proa_loop *by_dtype[PROA_DTYPE_COUNT];
    bool is_comparison;
} loops[] = {
#define PROA_PRIMITIVE(id, name, operands, numbers, kind, ...) {ROW_##kind(id)},
#include "graph/primitives.def"
};

/* ---- select ---- */

#define SELECT_CASE(type)                                                                          \
    case sizeof(type):                                                                             \
        PROA_INDEPENDENT                                                                           \
        for (int64_t i = 0; i < count; i++) {                                                      \
            typedef type __attribute__((may_alias)) word;                                          \
            type x = ((const word *)xs)[i], y = ((const word *)ys)[i];                             \
            ((word *)out)[i] = y ^ ((x ^ y) & -(type)(((const uint8_t *)zs)[i] != 0));             \
        }                                                                                          \
        break;

LOOP(select_loop) {
    switch (proa_dtype_size(code->to)) {
        SELECT_CASE(uint8_t)
        SELECT_CASE(uint16_t)
        SELECT_CASE(uint32_t)
        SELECT_CASE(uint64_t)
    }
    return true;
}

/* ---- cast ---- */

#define REAL_DTYPES(X) PROA_INTEGER_DTYPES(X, ) PROA_FLOAT_DTYPES(X, ) X(PROA_F16, ) X(PROA_BF16, )

PROA_INLINE void cast_to_any(proa_dtype from, proa_dtype to, int64_t count, const void *x,
                             void *out) {
    switch (to) {
#define TO_CASE(dtype, ...)                                                                        \
    case dtype: proa_cast_all(from, dtype, count, x, out); break;
        REAL_DTYPES(TO_CASE)
    default: break;
    }
}

LOOP(cast_loop) {
    (void)ys, (void)zs;
    switch (code->from) {
#define FROM_CASE(dtype, ...)                                                                      \
    case dtype: cast_to_any(dtype, code->to, count, xs, out); break;
        REAL_DTYPES(FROM_CASE)
    default: break;
    }
    return true;
}

proa_loop *proa_find_loop(const proa_instruction *code) {
    if (!proa_is_real(code->from) || !proa_is_real(code->to)) return NULL;
    if (code->primitive == PROA_SELECT) return select_loop;
    if (code->primitive == PROA_CAST || code->primitive == PROA_NARROW) return cast_loop;
    return loops[code->primitive].by_dtype[code->from];
}

bool proa_is_comparison(proa_primitive primitive) {
    return loops[primitive].is_comparison;
}

void proa_fail_loop(const proa_launch *launch) {
    proa_launch_fail(launch, "an integer is divided by zero");
}

/* ---- Copying ---- */

PROA_INLINE void copy_elements(int64_t size, int64_t count, const char *restrict from,
                               int64_t from_stride, char *restrict to, int64_t to_stride) {
    if (from_stride == 0 && to_stride == 1) /* apart, so that it is vectorised */
        for (int64_t i = 0; i < count; i++) memcpy(to + i * size, from, (size_t)size);
    else
        for (int64_t i = 0; i < count; i++)
            memcpy(to + i * to_stride * size, from + i * from_stride * size, (size_t)size);
}

void proa_copy_strided(size_t size, int64_t count, const void *from, int64_t from_stride, void *to,
                       int64_t to_stride) {
    if (from_stride == 1 && to_stride == 1) {
        memcpy(to, from, size * (size_t)count);
        return;
    }
    switch (size) {
    case 1: copy_elements(1, count, from, from_stride, to, to_stride); break;
    case 2: copy_elements(2, count, from, from_stride, to, to_stride); break;
    case 4: copy_elements(4, count, from, from_stride, to, to_stride); break;
    case 8: copy_elements(8, count, from, from_stride, to, to_stride); break;
    default: copy_elements(16, count, from, from_stride, to, to_stride); break;
    }
}
