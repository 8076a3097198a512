/* Picking and placing elements of any dtype. The rules of ops/build.h hold here too.
 *
 * Indices are int32 or int64, and a negative one counts from the end. One that is out of range
 * fails the run. Indices that are returned are int64. */
#ifndef PROA_OPS_INDEXING_H
#define PROA_OPS_INDEXING_H

#include "ops/build.h"

/* A constant of rank 0, and a broadcast of that. */
proa_value *proa_zero(proa_graph *graph, proa_dtype dtype);
proa_value *proa_zeros(proa_graph *graph, proa_dtype dtype, proa_dim *const *dims, int rank);

/* The int64 vector 0, 1, ... count - 1. */
proa_value *proa_iota(proa_graph *graph, proa_dim *count);
/* The same along one of `rank` axes, the others having size 1. */
proa_value *proa_iota_along(proa_graph *graph, proa_dim *count, int axis, int rank);
/* From `start` up to but not including `stop`, all three having one element and one dtype. */
proa_value *proa_arange(proa_graph *graph, proa_value *start, proa_value *stop, proa_value *step);

/* x with a new axis of size 1; and without the axes that have a bit set, which must have size 1. */
proa_value *proa_insert_axis(proa_graph *graph, proa_value *x, int axis);
proa_value *proa_drop_axes(proa_graph *graph, proa_value *x, int64_t axes);
proa_value *proa_move_axis(proa_graph *graph, proa_value *x, int from, int to);
proa_value *proa_flip(proa_graph *graph, proa_value *x, int axis);
proa_value *proa_tile(proa_graph *graph, proa_value *x, proa_dim *const *repeats);

/* What start:stop:step picks from `length` elements, by Python's rules. */
typedef struct proa_span {
    proa_dim *start, *count, *step;
} proa_span;
proa_span proa_python_span(proa_graph *graph, proa_dim *length, proa_dim *start, proa_dim *stop,
                           proa_dim *step);

/* These two take a span for each axis. `values` broadcasts to the part that it replaces. */
proa_value *proa_take_spans(proa_graph *graph, proa_value *x, const proa_span *spans);
proa_value *proa_put_spans(proa_graph *graph, proa_value *x, const proa_span *spans,
                           proa_value *values);

typedef enum proa_padding {
    PROA_PAD_CONSTANT,
    PROA_PAD_EDGE,
    PROA_PAD_REFLECT,
    PROA_PAD_WRAP
} proa_padding;

/* Negative padding crops. `filler` has one element, or is NULL for zero. */
proa_value *proa_pad(proa_graph *graph, proa_value *x, proa_dim *const *before,
                     proa_dim *const *after, proa_padding mode, proa_value *filler);

/* int64 indices for an op in which a negative one is out of range. `size` is the axis's. */
proa_value *proa_strict_indices(proa_graph *graph, proa_value *indices, proa_dim *size);

/* ONNX's Gather, GatherElements (whose result has the shape of the indices) and GatherND. */
proa_value *proa_gather(proa_graph *graph, proa_value *x, proa_value *indices, int axis);
proa_value *proa_gather_elements(proa_graph *graph, proa_value *x, proa_value *indices, int axis);
proa_value *proa_gather_nd(proa_graph *graph, proa_value *x, proa_value *indices, int batch_axes);

/* NumPy's x[:, i, j]: `count` indices, which broadcast together, for the axes from `axis` on. */
proa_value *proa_gather_each(proa_graph *graph, proa_value *x, proa_value *const *indices,
                             int count, int axis);

typedef enum proa_update {
    PROA_UPDATE_SET, /* of several updates to one place, the last wins */
    PROA_UPDATE_ADD,
    PROA_UPDATE_MULTIPLY,
    PROA_UPDATE_MIN,
    PROA_UPDATE_MAX
} proa_update;

/* x, changed at the places that the matching gather would read. `updates` broadcasts to the shape
 * which that would give. */
proa_value *proa_scatter(proa_graph *graph, proa_value *x, proa_value *indices, proa_value *updates,
                         int axis, proa_update update);
proa_value *proa_scatter_elements(proa_graph *graph, proa_value *x, proa_value *indices,
                                  proa_value *updates, int axis, proa_update update);
proa_value *proa_scatter_nd(proa_graph *graph, proa_value *x, proa_value *indices,
                            proa_value *updates, proa_update update);
proa_value *proa_scatter_each(proa_graph *graph, proa_value *x, proa_value *const *indices,
                              int count, proa_value *updates, int axis, proa_update update);

/* The indices of the first `count` elements along an axis, once sorted. Ties keep their order, and
 * NaN is larger than any number. */
proa_value *proa_argsort(proa_graph *graph, proa_value *x, int axis, proa_dim *count,
                         bool descending);

/* The elements themselves. Of those that tie, -0 is below 0. */
proa_value *proa_sort(proa_graph *graph, proa_value *x, int axis, bool descending);

/* [count, rank]: where x is not zero, in row-major order. */
proa_value *proa_nonzero(proa_graph *graph, proa_value *x);

/* int64 [count]: how often each number below `count` occurs in a vector. */
proa_value *proa_count_each(proa_graph *graph, proa_value *numbers, proa_dim *count);

/* The distinct slices along an axis, sorted or else in order of first appearance. */
typedef struct proa_distinct {
    proa_value *first, *inverse, *counts; /* vectors of indices into x and into them, and counts */
} proa_distinct;
proa_distinct proa_unique(proa_graph *graph, proa_value *x, int axis, bool sorted);

/* x with zeros below (if `upper`) or above the diagonal that is `offset` right of the main one. */
proa_value *proa_triangle(proa_graph *graph, proa_value *x, proa_dim *offset, bool upper);

#endif
