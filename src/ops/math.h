/* Arithmetic, built from the core ops. The rules of ops/build.h hold here too.
 *
 * Operands broadcast as in NumPy, and must have one dtype. float16 and bfloat16 are computed in
 * float32, and are rounded only where a result is stored or is cast by name. */
#ifndef PROA_OPS_MATH_H
#define PROA_OPS_MATH_H

#include "ops/build.h"

/* As in C, save that a float which an integer cannot hold saturates, and NaN becomes 0. */
proa_value *proa_cast(proa_graph *graph, proa_value *x, proa_dtype dtype);

/* `condition` is bool. */
proa_value *proa_select(proa_graph *graph, proa_value *condition, proa_value *yes, proa_value *no);

/* A primitive between x and a number of x's dtype. */
proa_value *proa_with_number(proa_graph *graph, proa_primitive primitive, proa_value *x,
                             double number);

/* x as a value of its own, through which no gradient passes. */
proa_value *proa_detach(proa_graph *graph, proa_value *x);

/* x where it is positive, and elsewhere alpha * (exp(x / width) - 1). */
proa_value *proa_elu(proa_graph *graph, proa_value *x, double alpha, double width);
proa_value *proa_mish(proa_graph *graph, proa_value *x);
proa_value *proa_softsign(proa_graph *graph, proa_value *x);
/* 0 where |x| <= limit, and elsewhere x moved towards 0 by `bias`. */
proa_value *proa_shrink(proa_graph *graph, proa_value *x, double limit, double bias);

/* `axes` has a bit for each axis, and they stay in the result with size 1. The reduction is
 * PROA_REDUCE_SUM, PRODUCT, MIN, MAX or MEAN. On bools, MAX is "any" and MIN is "all". */
proa_value *proa_reduce(proa_graph *graph, proa_value *x, int64_t axes, int reduction);
proa_value *proa_log_sum_exp(proa_graph *graph, proa_value *x, int64_t axes);
proa_value *proa_log_softmax(proa_graph *graph, proa_value *x, int axis);

/* The int64 index of the first (or last) MIN or MAX along an axis, which stays with size 1. */
proa_value *proa_arg_reduce(proa_graph *graph, proa_value *x, int axis, int reduction, bool last);

/* Running SUM, PRODUCT, MIN, MAX or LOG_SUM. If `exclusive`, an element does not count itself. */
proa_value *proa_accumulate(proa_graph *graph, proa_value *x, int axis, int reduction,
                            bool exclusive, bool reverse);

/* NumPy's matmul, vectors included. Integers are exact, and wrap around. */
proa_value *proa_matmul(proa_graph *graph, proa_value *a, proa_value *b);
proa_value *proa_matmul_with(proa_graph *graph, proa_value *a, proa_value *b,
                             const proa_attrs *attrs);
proa_value *proa_einsum(proa_graph *graph, const char *equation, proa_value *const *operands,
                        int count);

/* round(x / scale) + zero, saturated to the dtype of `zero`; and (x - zero) * scale, where `zero`
 * may be NULL. */
proa_value *proa_quantize(proa_graph *graph, proa_value *x, proa_value *scale, proa_value *zero);
proa_value *proa_dequantize(proa_graph *graph, proa_value *x, proa_value *scale, proa_value *zero);

/* The exact int32 product, or convolution, of 8-bit operands less their zero points. Those
 * broadcast to their operands, are the same along each sum, and may be NULL. Padding is zero after
 * the subtraction. */
proa_value *proa_integer_matmul(proa_graph *graph, proa_value *a, proa_value *a_zero, proa_value *b,
                                proa_value *b_zero);
proa_value *proa_integer_conv(proa_graph *graph, proa_value *x, proa_value *x_zero,
                              proa_value *filter, proa_value *filter_zero, const proa_attrs *attrs);
/* Whether a node is one of the float32 products that those two are made of. */
bool proa_is_exact(const proa_node *node);

#endif
