/* Short names for the builder's ops that a training step is made of. As there, NULL is a valid
 * operand, and the builder keeps the first error. */
#ifndef PROA_TRAIN_FORMULAS_H
#define PROA_TRAIN_FORMULAS_H

#include "base/common.h"

#define OPERAND(x) ((proa_arg){.count = 1, .values = &(proa_value *){x}})
#define INTEGER(name, number) ((proa_arg){name, 1, .integers = &(int64_t){number}})

#define RESULTS_OF(builder, name, ...)                                                             \
    proa_builder_op(builder, name, (proa_arg[]){__VA_ARGS__},                                      \
                    sizeof((proa_arg[]){__VA_ARGS__}) / sizeof(proa_arg))
#define OP(builder, name, ...) (RESULTS_OF(builder, name, __VA_ARGS__).items[0])

static inline proa_value *unary(proa_builder *b, const char *name, proa_value *x) {
    return OP(b, name, OPERAND(x));
}

static inline proa_value *binary(proa_builder *b, const char *name, proa_value *x, proa_value *y) {
    return OP(b, name, OPERAND(x), OPERAND(y));
}

static inline proa_value *plus(proa_builder *b, proa_value *x, proa_value *y) {
    return binary(b, "add", x, y);
}

static inline proa_value *minus(proa_builder *b, proa_value *x, proa_value *y) {
    return binary(b, "subtract", x, y);
}

static inline proa_value *times(proa_builder *b, proa_value *x, proa_value *y) {
    return binary(b, "multiply", x, y);
}

static inline proa_value *scaled(proa_builder *b, proa_value *x, double factor) {
    return OP(b, "scale", OPERAND(x), {"scale", 1, .reals = &factor});
}

static inline proa_value *cast(proa_builder *b, proa_value *x, proa_dtype dtype) {
    return OP(b, "cast", OPERAND(x), {"dtype", .text = proa_dtype_name(dtype)});
}

static inline proa_value *integer(proa_builder *b, int64_t number) {
    return proa_builder_constant(b, &(proa_tensor){&number, PROA_I64});
}

static inline proa_value *zeros(proa_builder *b, proa_dtype dtype, int rank, const int64_t *shape) {
    return OP(b, "full", {"shape", (size_t)rank, .integers = shape}, INTEGER("value", 0),
              {"dtype", .text = proa_dtype_name(dtype)});
}

static inline proa_value *view_shape(proa_builder *b, proa_value *x, int rank,
                                     const int64_t *shape) {
    return OP(b, "view_shape", OPERAND(x), {"dims", (size_t)rank, .integers = shape});
}

static inline proa_value *flat(proa_builder *b, proa_value *x) {
    return view_shape(b, x, 1, (int64_t[]){-1});
}

static inline proa_value *view_slice(proa_builder *b, proa_value *x, int64_t first, int64_t count) {
    return OP(b, "view_slice", OPERAND(x), INTEGER("begin_idx", first),
              INTEGER("end_idx", first + count));
}

static inline proa_value *rows_at(proa_builder *b, proa_value *x, proa_value *rows) {
    return OP(b, "gather", OPERAND(x), OPERAND(rows), INTEGER("axis", 0));
}

/* Where a vector of bools is true. */
static inline proa_value *places_of(proa_builder *b, proa_value *mask) {
    return OP(b, "squeeze", OPERAND(unary(b, "nonzero", mask)), INTEGER("axis", 1));
}

#endif
