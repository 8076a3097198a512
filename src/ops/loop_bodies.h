/* Defines a loop for each primitive and dtype, with a name such as ADD_PROA_I32. A file compiles
 * those that it uses, for its own instruction set. */
#ifndef PROA_OPS_LOOP_BODIES_H
#define PROA_OPS_LOOP_BODIES_H

#include "ops/loops.h"

#define PROA_TERM static inline
typedef double proa_wide;
#include "ops/terms.h"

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
