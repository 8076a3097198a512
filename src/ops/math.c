/* Arithmetic that is made of a few core ops. */
#include "ops/math.h"

#include "ops/support.h"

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
