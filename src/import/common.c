#include "import/common.h"

#include "ops/control.h"

#include <inttypes.h>
#include <math.h>

/* ---- Translators ---- */

proa_value *proa_common_identity(proa_call *call) {
    return call->x;
}

proa_value *proa_common_unary(proa_call *call) {
    return apply(call, (proa_primitive)call->variant, call->x);
}

proa_value *proa_common_is_nan(proa_call *call) {
    return is_nan(call, call->x);
}

proa_value *proa_common_relu(proa_call *call) {
    return proa_clamp(call->graph, call->x, 0, INFINITY);
}

proa_value *proa_common_elu(proa_call *call) {
    return proa_elu(call->graph, call->x, proa_arg_real(call, "alpha", 1), 1);
}

proa_value *proa_common_celu(proa_call *call) {
    double alpha = proa_arg_real(call, "alpha", 1);
    return proa_elu(call->graph, call->x, alpha, alpha);
}

proa_value *proa_common_softsign(proa_call *call) {
    return proa_softsign(call->graph, call->x);
}

proa_value *proa_common_einsum(proa_call *call) {
    const proa_attribute *equation = proa_arg_attribute(call, "equation");
    proa_list operands = proa_arg_tensors(call, "inputs");
    if (!equation || !equation->text) return PROA_INVALID(call, "'equation' is missing");
    return proa_einsum(call->graph, equation->text, operands.items, operands.count);
}

proa_value *proa_common_join_array(proa_call *call) {
    const proa_type *elements = call->x->type.elements;
    bool stacks = proa_arg_int(call, "use_stack", 0);
    int axis =
        elements ? proa_call_axis(call, proa_arg_int(call, "axis", 0), elements->rank + stacks) : 0;
    return proa_array_join(call->graph, call->x, axis, stacks);
}

/* ---- Parts of translators ---- */

void proa_require_counts(proa_call *call, proa_value *counts, const char *what) {
    proa_dim *least = proa_dim_of(call->graph, wholly_reduced(call, counts, PROA_REDUCE_MIN));
    proa_require(call->graph, least, PROA_AT_LEAST, call->dims->zero, what);
}

proa_value *proa_as_matrix(proa_call *call, proa_value *x, int64_t split) {
    const proa_type *type = &x->type;
    if (split < 0 || split > type->rank)
        return PROA_INVALID(call, "rank %d cannot be split at %" PRId64, type->rank, split);
    proa_dim *dims[] = {proa_dim_product(call->dims, type->dims, (int)split),
                        proa_dim_product(call->dims, type->dims + split, type->rank - (int)split)};
    return proa_reshape(call->graph, x, dims, 2);
}

proa_value *proa_transposed_if(proa_call *call, proa_value *x, const char *flag) {
    bool swaps = x && x->type.rank > 1 && proa_arg_int(call, flag, 0);
    return swaps ? proa_swap_last_axes(call->graph, x) : x;
}

void proa_split_x(proa_call *call, int axis, proa_dim *const *sizes) {
    proa_dim *start = call->dims->zero;
    for (int i = 0; i < call->results.count; i++) {
        call->results.items[i] = proa_slice(call->graph, call->x, axis, start, sizes[i], 1);
        start = proa_dim_add(call->dims, start, sizes[i]);
    }
    proa_require(call->graph, start, PROA_EQUAL, call->x->type.dims[axis],
                 "the parts do not add up to the whole");
}

/* ---- Windows ---- */

void proa_read_window_numbers(proa_call *call, const char *name, int count, int64_t least,
                              int64_t *numbers) {
    int64_t given[PROA_MAX_RANK];
    int given_count = proa_arg_ints(call, name, given);
    bool is_given = given_count && proa_call_has_count(call, name, given_count, count);
    for (int i = 0; i < count; i++) {
        numbers[i] = is_given ? proa_limit(given[i], least, PROA_MAX_WINDOW) : least;
        if (is_given && numbers[i] != given[i])
            PROA_INVALID(call, "'%s' has %" PRId64 ", which is not between %" PRId64 " and %d",
                         name, given[i], least, PROA_MAX_WINDOW);
    }
}

proa_dim *proa_spread_size(proa_dims *dims, const proa_value *x, const proa_window *window,
                           int axis) {
    int64_t stride = window->stride[axis];
    proa_dim *size =
        proa_dim_linear(dims, x->type.dims[2 + axis], stride, proa_span_of(window, axis) - stride);
    return proa_dim_sub(dims, size, proa_padding_of(dims, window, axis));
}

/* A sum is a mean, with every cell counted, times the window's area. */
proa_value *proa_pool_sums(proa_call *call, proa_value *x, proa_attrs pool) {
    proa_window *window = &pool.pool.window;
    double area = 1;
    for (int i = 0; x && i < x->type.rank - 2; i++) {
        window->after[i] = proa_dim_add(call->dims, window->after[i], pool.pool.overhang[i]);
        pool.pool.overhang[i] = call->dims->zero;
        area *= (double)window->size[i];
    }
    pool.pool.reduction = PROA_REDUCE_PADDED_MEAN;
    return scaled(call, proa_build(call->graph, &proa_op_pool, &x, 1, &pool), area);
}
