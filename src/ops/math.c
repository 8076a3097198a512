/* Arithmetic that is made of a few core ops. */
#include "ops/math.h"

#include "ops/support.h"

#include <float.h>

/* ---- Elementwise ---- */

proa_value *proa_cast(proa_graph *graph, proa_value *x, proa_dtype dtype) {
    if (graph->error.code) return NULL;
    if (x->type.dtype == dtype) return x;
    if (!(x = proa_widen(graph, x)) || x->type.dtype == dtype) return x;
    return proa_apply(graph, (proa_instruction){PROA_CAST, .to = dtype}, &x);
}

proa_value *proa_select(proa_graph *graph, proa_value *condition, proa_value *yes, proa_value *no) {
    if (graph->error.code) return NULL;
    proa_dtype dtype = yes->type.dtype;
    if (no->type.dtype == dtype) {
        yes = proa_widen(graph, yes);
        no = proa_widen(graph, no);
        if (!yes) return NULL;
    }
    proa_instruction code = {PROA_SELECT, .to = yes->type.dtype};
    return proa_narrow(graph, proa_apply(graph, code, (proa_value *[]){yes, no, condition}), dtype);
}

proa_value *proa_with_number(proa_graph *graph, proa_primitive primitive, proa_value *x,
                             double number) {
    if (graph->error.code) return NULL;
    proa_dtype dtype = x->type.dtype;
    proa_value *y = proa_scalar(graph, proa_is_half(dtype) ? PROA_F32 : dtype, number);
    return proa_narrow(graph, proa_binary(graph, primitive, proa_widen(graph, x), y), dtype);
}

proa_value *proa_detach(proa_graph *graph, proa_value *x) {
    if (graph->error.code) return NULL;
    proa_dtype dtype = x->type.dtype;
    proa_attrs same = {.shape.rank = x->type.rank};
    for (int axis = 0; axis < x->type.rank; axis++) same.shape.dims[axis] = x->type.dims[axis];
    x = proa_widen(graph, x);
    if ((x = proa_build(graph, &proa_op_reshape, &x, 1, &same))) x->is_detached = true;
    return proa_narrow(graph, x, dtype);
}

proa_value *proa_elu(proa_graph *graph, proa_value *x, double alpha, double width) {
    proa_value *curve = proa_unary(graph, PROA_EXPM1, proa_affine(graph, x, 1 / width, -0.0));
    return proa_select(graph, proa_with_number(graph, PROA_LESS_EQUAL, x, 0),
                       proa_affine(graph, curve, alpha, -0.0), x);
}

proa_value *proa_mish(proa_graph *graph, proa_value *x) {
    proa_value *gate = proa_unary(graph, PROA_TANH, proa_unary(graph, PROA_SOFTPLUS, x));
    return proa_binary(graph, PROA_MULTIPLY, x, gate);
}

proa_value *proa_softsign(proa_graph *graph, proa_value *x) {
    proa_value *divisor = proa_affine(graph, proa_unary(graph, PROA_ABS, x), 1, 1);
    return proa_binary(graph, PROA_DIVIDE, x, divisor);
}

proa_value *proa_shrink(proa_graph *graph, proa_value *x, double limit, double bias) {
    if (graph->error.code) return NULL;
    proa_dtype dtype = x->type.dtype;
    if (!proa_is_float(dtype))
        return proa_cast(graph, proa_shrink(graph, proa_cast(graph, x, PROA_F64), limit, bias),
                         dtype);
    proa_value *pull = proa_affine(graph, proa_unary(graph, PROA_SIGN, x), bias, -0.0);
    proa_value *moved = proa_binary(graph, PROA_SUBTRACT, x, pull);
    proa_value *is_small =
        proa_with_number(graph, PROA_LESS_EQUAL, proa_unary(graph, PROA_ABS, x), limit);
    return proa_select(graph, is_small, proa_scalar(graph, dtype, 0), moved);
}

/* ---- Reductions ---- */

proa_value *proa_reduce(proa_graph *graph, proa_value *x, int64_t axes, int reduction) {
    if (!axes) return graph->error.code ? NULL : x;
    return proa_build(graph, &proa_op_reduce, &x, 1, &(proa_attrs){.reduce = {axes, reduction}});
}

/* The largest element. It cancels out, so its gradient would be zero. */
static proa_value *shift_for_exp(proa_graph *graph, proa_value *x, int64_t axes) {
    return proa_detach(graph, proa_reduce(graph, x, axes, PROA_REDUCE_MAX));
}

static proa_value *log_of_total(proa_graph *graph, proa_value *x, int64_t axes) {
    proa_value *total = proa_reduce(graph, proa_unary(graph, PROA_EXP, x), axes, PROA_REDUCE_SUM);
    return proa_unary(graph, PROA_LOG, total);
}

proa_value *proa_log_sum_exp(proa_graph *graph, proa_value *x, int64_t axes) {
    if (graph->error.code) return NULL;
    proa_dtype dtype = x->type.dtype;
    if (!proa_is_float(dtype))
        return proa_cast(graph, proa_log_sum_exp(graph, proa_cast(graph, x, PROA_F64), axes),
                         dtype);
    double limit = dtype == PROA_F64 ? DBL_MAX : FLT_MAX; /* infinity less itself would be NaN */
    proa_value *largest = proa_clamp(graph, shift_for_exp(graph, x, axes), -limit, limit);
    proa_value *rest = log_of_total(graph, proa_binary(graph, PROA_SUBTRACT, x, largest), axes);
    return proa_binary(graph, PROA_ADD, rest, largest);
}

proa_value *proa_log_softmax(proa_graph *graph, proa_value *x, int axis) {
    if (graph->error.code || !proa_require_axis(graph, x, axis)) return NULL;
    x = proa_binary(graph, PROA_SUBTRACT, x, shift_for_exp(graph, x, 1 << axis));
    return proa_binary(graph, PROA_SUBTRACT, x, log_of_total(graph, x, 1 << axis));
}

proa_value *proa_arg_reduce(proa_graph *graph, proa_value *x, int axis, int reduction, bool last) {
    return proa_build(graph, &proa_op_arg_reduce, &x, 1,
                      &(proa_attrs){.scan = {axis, reduction, last, false}});
}

proa_value *proa_accumulate(proa_graph *graph, proa_value *x, int axis, int reduction,
                            bool exclusive, bool reverse) {
    return proa_build(graph, &proa_op_accumulate, &x, 1,
                      &(proa_attrs){.scan = {axis, reduction, reverse, exclusive}});
}

/* ---- Products ---- */

proa_value *proa_matmul_with(proa_graph *graph, proa_value *a, proa_value *b,
                             const proa_attrs *attrs) {
    if (graph->error.code) return NULL;
    bool is_row = a->type.rank == 1, is_column = b->type.rank == 1;
    proa_dim *one = graph->dims.one;
    if (is_row) a = proa_reshape(graph, a, (proa_dim *[]){one, a->type.dims[0]}, 2);
    if (is_column) b = proa_reshape(graph, b, (proa_dim *[]){b->type.dims[0], one}, 2);
    proa_value *product = proa_build(graph, &proa_op_matmul, (proa_value *[]){a, b}, 2, attrs);
    if (!product) return NULL;
    proa_type type = product->type;
    if (is_row) type.dims[type.rank - 2] = type.dims[type.rank - 1];
    return proa_reshape(graph, product, type.dims, type.rank - is_row - is_column);
}

proa_value *proa_matmul(proa_graph *graph, proa_value *a, proa_value *b) {
    return proa_matmul_with(graph, a, b, NULL);
}
