/* The translators that are the same in Paddle and ONNX, and parts of those that are not. */
#ifndef PROA_IMPORT_COMMON_H
#define PROA_IMPORT_COMMON_H

#include "import/shorthand.h"

/* The variant of the second is its primitive. */
proa_translator proa_common_identity, proa_common_unary, proa_common_is_nan, proa_common_relu,
    proa_common_elu, proa_common_celu, proa_common_softsign, proa_common_einsum,
    proa_common_join_array;

/* Fails the run if any of these integers is negative. */
void proa_require_counts(proa_call *call, proa_value *counts, const char *what);

/* The axes before `split` make the rows, and the rest the columns. */
proa_value *proa_as_matrix(proa_call *call, proa_value *x, int64_t split);

/* x with its last two axes swapped, if it has two and the argument `flag` says so. */
proa_value *proa_transposed_if(proa_call *call, proa_value *x, const char *flag);

/* Fills the call's list of results with parts of x, which has one size for each. */
void proa_split_x(proa_call *call, int axis, proa_dim *const *sizes);

/* ---- Windows ---- */

/* `count` numbers, from `least` to PROA_MAX_WINDOW. An absent argument gives `least` for each. */
void proa_read_window_numbers(proa_call *call, const char *name, int count, int64_t least,
                              int64_t *numbers);

static inline int64_t proa_span_of(const proa_window *window, int axis) {
    return window->dilation[axis] * (window->size[axis] - 1) + 1;
}

static inline proa_dim *proa_padding_of(proa_dims *dims, const proa_window *window, int axis) {
    return proa_dim_add(dims, window->before[axis], window->after[axis]);
}

/* What a window covers, less its padding, as it spreads each cell of x along a spatial axis. */
proa_dim *proa_spread_size(proa_dims *dims, const proa_value *x, const proa_window *window,
                           int axis);

/* The sum over each window of a pool, whose reduction is not read. */
proa_value *proa_pool_sums(proa_call *call, proa_value *x, proa_attrs pool);

#endif
