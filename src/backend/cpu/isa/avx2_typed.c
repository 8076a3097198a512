/* The plain loops that are common enough to be compiled again, with AVX2. They are bound by memory,
 * so they serve AVX-512 too. */
#include "backend/cpu/isa.h"
#include "ops/loop_bodies.h"

/* X(id, dtype, type) */
#define ON_INDICES(X, id) X(id, PROA_I32, int32_t) X(id, PROA_I64, int64_t)
#define ON_NUMBERS(X, id) ON_INDICES(X, id) X(id, PROA_F64, double)
#define ON_BYTES_TOO(X, id) ON_NUMBERS(X, id) X(id, PROA_BOOL, uint8_t) X(id, PROA_U8, uint8_t)
#define ON_FLOATS_TOO(X, id) ON_NUMBERS(X, id) X(id, PROA_F32, float)
#define ON_BITS(X, id) ON_INDICES(X, id) X(id, PROA_BOOL, uint8_t)
#define ON_DOUBLES(X, id) X(id, PROA_F64, double)

/* Several totals are kept in registers, and then joined. */
#define FOLD(id, dtype, type)                                                                      \
    static void fold_##id##_##dtype(int64_t count, const void *terms, void *total) {               \
        enum { WIDTH = sizeof(type) == 1 ? 128 : 32 };                                             \
        const type *x = terms;                                                                     \
        const proa_instruction code = {PROA_##id};                                                 \
        type totals[WIDTH] = {*x};                                                                 \
        int64_t done = 1;                                                                          \
        if (count >= WIDTH) {                                                                      \
            for (int i = 0; i < WIDTH; i++) totals[i] = x[i];                                      \
            for (done = WIDTH; done + WIDTH <= count; done += WIDTH)                               \
                id##_##dtype(&code, WIDTH, totals, x + done, NULL, totals);                        \
            _Pragma("GCC unroll 8") for (int half = WIDTH / 2; half; half /= 2)                    \
                id##_##dtype(&code, half, totals, totals + half, NULL, totals);                    \
        }                                                                                          \
        for (; done < count; done++) id##_##dtype(&code, 1, totals, x + done, NULL, totals);       \
        *(type *)total = *totals;                                                                  \
    }
#define FLAT_FOLD(...) __attribute__((flatten)) FOLD(__VA_ARGS__)
ON_NUMBERS(FLAT_FOLD, ADD)
ON_BYTES_TOO(FLAT_FOLD, MINIMUM)
ON_BYTES_TOO(FLAT_FOLD, MAXIMUM)

#define TRUTH(id, dtype, type)                                                                     \
    LOOP(id##_##dtype) {                                                                           \
        if (code->to != PROA_BOOL) return proa_find_loop(code)(code, count, xs, ys, zs, out);      \
        proa_cast_all(dtype, PROA_BOOL, count, xs, out);                                           \
        return true;                                                                               \
    }
ON_FLOATS_TOO(TRUTH, CAST)

/* There is no vector division of integers, but that of doubles is exact enough for small ones. */
#define SMALL_DIVISION(id, dtype, type)                                                            \
    LOOP(small_##id##_##dtype) {                                                                   \
        const type *x = xs, *y = ys, limit = 1 << 30;                                              \
        type misfits = 0;                                                                          \
        for (int64_t i = 0; i < count; i++)                                                        \
            misfits |=                                                                             \
                ((type)(WRAP(x[i], +, limit) | WRAP(y[i], +, limit)) & -2 * limit) | (y[i] == 0);  \
        if (misfits) return proa_find_loop(code)(code, count, xs, ys, zs, out);                    \
        PROA_INDEPENDENT                                                                           \
        for (int64_t i = 0; i < count; i++) {                                                      \
            double a = (int32_t)x[i], b = (int32_t)y[i], quotient = floor(a / b);                  \
            ((type *)out)[i] =                                                                     \
                (int32_t)(PROA_##id == PROA_REMAINDER ? a - quotient * b : quotient);              \
        }                                                                                          \
        return true;                                                                               \
    }
ON_INDICES(SMALL_DIVISION, FLOOR_DIVIDE)
ON_INDICES(SMALL_DIVISION, REMAINDER)

#define LOOP_ENTRY(id, dtype, type) .loops[dtype] = id##_##dtype,
#define FOLD_ENTRY(id, dtype, type) LOOP_ENTRY(id, dtype, type).folds[dtype] = fold_##id##_##dtype,
#define SMALL_ENTRY(id, dtype, type) .loops[dtype] = small_##id##_##dtype,
#define ROW(id, ON, ENTRY)                                                                         \
    [PROA_##id] = &(const proa_typed_loops) {                                                      \
        ON(ENTRY, id)                                                                              \
    }

static const proa_typed_loops *const rows[PROA_PRIMITIVE_COUNT] = {
    ROW(ADD, ON_NUMBERS, FOLD_ENTRY),
    ROW(MINIMUM, ON_BYTES_TOO, FOLD_ENTRY),
    ROW(MAXIMUM, ON_BYTES_TOO, FOLD_ENTRY),
    ROW(SUBTRACT, ON_NUMBERS, LOOP_ENTRY),
    ROW(MULTIPLY, ON_NUMBERS, LOOP_ENTRY),
    ROW(NEGATE, ON_NUMBERS, LOOP_ENTRY),
    ROW(ABS, ON_NUMBERS, LOOP_ENTRY),
    ROW(SIGN, ON_INDICES, LOOP_ENTRY),
    ROW(EQUAL, ON_FLOATS_TOO, LOOP_ENTRY),
    ROW(NOT_EQUAL, ON_FLOATS_TOO, LOOP_ENTRY),
    ROW(LESS, ON_FLOATS_TOO, LOOP_ENTRY),
    ROW(LESS_EQUAL, ON_FLOATS_TOO, LOOP_ENTRY),
    ROW(NOT, ON_BITS, LOOP_ENTRY),
    ROW(AND, ON_BITS, LOOP_ENTRY),
    ROW(OR, ON_BITS, LOOP_ENTRY),
    ROW(XOR, ON_BITS, LOOP_ENTRY),
    ROW(SHIFT_LEFT, ON_INDICES, LOOP_ENTRY),
    ROW(SHIFT_RIGHT, ON_INDICES, LOOP_ENTRY),
    ROW(DIVIDE, ON_DOUBLES, LOOP_ENTRY),
    ROW(AFFINE, ON_DOUBLES, LOOP_ENTRY),
    ROW(CLAMP, ON_DOUBLES, LOOP_ENTRY),
    ROW(SQRT, ON_DOUBLES, LOOP_ENTRY),
    ROW(FLOOR, ON_DOUBLES, LOOP_ENTRY),
    ROW(CEIL, ON_DOUBLES, LOOP_ENTRY),
    ROW(ROUND, ON_DOUBLES, LOOP_ENTRY),
    ROW(FLOOR_DIVIDE, ON_INDICES, SMALL_ENTRY),
    ROW(REMAINDER, ON_INDICES, SMALL_ENTRY),
    ROW(CAST, ON_FLOATS_TOO, LOOP_ENTRY),
};

const proa_typed_loops *proa_avx2_typed_loops(proa_primitive primitive) {
    static const proa_typed_loops none;
    return rows[primitive] ? rows[primitive] : &none;
}
