/* Adds ops to a graph. Every function here takes NULL for a value, and returns NULL once the graph
 * has an error. Axes count from 0. A call that would change nothing may return its operand.
 *
 * Arithmetic on small integer tensors whose elements are known as dims is done here and now, so
 * that the shapes a program computes are dims too. */
#ifndef PROA_OPS_BUILD_H
#define PROA_OPS_BUILD_H

#include "ops/ops.h"

/* Any op but a map. `attrs` may be NULL if it has none. */
proa_value *proa_build(proa_graph *graph, const proa_op *op, proa_value *const *operands, int count,
                       const proa_attrs *attrs);

proa_value *proa_unary(proa_graph *graph, proa_primitive primitive, proa_value *x);
proa_value *proa_binary(proa_graph *graph, proa_primitive primitive, proa_value *x, proa_value *y);
/* x * alpha + beta. Only a beta of -0.0 keeps the sign of every zero. */
proa_value *proa_affine(proa_graph *graph, proa_value *x, double alpha, double beta);
proa_value *proa_clamp(proa_graph *graph, proa_value *x, double least, double most);

/* One instruction, on operands as they are. Its registers and `from` are set here. */
proa_value *proa_apply(proa_graph *graph, proa_instruction code, proa_value *const *operands);

/* A 16-bit float as float32; and a float32 as `dtype`, if that is a 16-bit float. Anything else is
 * returned as it is. Widening undoes narrowing, so the two round only what is stored. */
proa_value *proa_widen(proa_graph *graph, proa_value *x);
proa_value *proa_narrow(proa_graph *graph, proa_value *x, proa_dtype dtype);

proa_value *proa_reshape(proa_graph *graph, proa_value *x, proa_dim *const *dims, int rank);
/* The same bytes. A narrower dtype adds a last axis, and a wider one takes that away. */
proa_value *proa_reinterpret(proa_graph *graph, proa_value *x, proa_dtype dtype);
proa_value *proa_broadcast(proa_graph *graph, proa_value *x, proa_dim *const *dims, int rank);
proa_value *proa_transpose(proa_graph *graph, proa_value *x, const int64_t *order);
proa_value *proa_swap_last_axes(proa_graph *graph, proa_value *x);
/* `size` elements along one axis; all of them must lie inside x. */
proa_value *proa_slice(proa_graph *graph, proa_value *x, int axis, proa_dim *start, proa_dim *size,
                       int64_t step);
proa_value *proa_concat(proa_graph *graph, proa_value *const *parts, int count, int axis);

/* A constant of rank 0, of any dtype. An integer is truncated, and saturates. */
proa_value *proa_scalar(proa_graph *graph, proa_dtype dtype, double number);

/* An int32 or int64 vector of up to PROA_MAX_RANK dims. */
proa_value *proa_dims_vector(proa_graph *graph, proa_dtype dtype, proa_dim *const *dims, int count);

/* The elements of an int32 or int64 tensor, as dims. Returns how many, or -1 if there are more than
 * PROA_MAX_RANK, or they depend on tensor data. */
int proa_known_dims(proa_graph *graph, const proa_value *x, proa_dim *dims[PROA_MAX_RANK]);

/* The elements of a small tensor of any real dtype, if they are known while building. Returns how
 * many, or -1 if there are more than `room`. */
int proa_known_numbers(const proa_value *x, double *numbers, int room);

#endif
