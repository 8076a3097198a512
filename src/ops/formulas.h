/* Short names for the builders that formulas use most. The rules of ops/build.h hold here too. */
#ifndef PROA_OPS_FORMULAS_H
#define PROA_OPS_FORMULAS_H

#include "ops/math.h"

static inline proa_value *plus(proa_graph *graph, proa_value *x, proa_value *y) {
    return proa_binary(graph, PROA_ADD, x, y);
}

static inline proa_value *minus(proa_graph *graph, proa_value *x, proa_value *y) {
    return proa_binary(graph, PROA_SUBTRACT, x, y);
}

static inline proa_value *times(proa_graph *graph, proa_value *x, proa_value *y) {
    return proa_binary(graph, PROA_MULTIPLY, x, y);
}

static inline proa_value *over(proa_graph *graph, proa_value *x, proa_value *y) {
    return proa_binary(graph, PROA_DIVIDE, x, y);
}

static inline proa_value *is_zero(proa_graph *graph, proa_value *x) {
    return proa_with_number(graph, PROA_EQUAL, x, 0);
}

/* A number where the condition holds, and elsewhere x. */
static inline proa_value *number_where(proa_graph *graph, proa_value *condition, double number,
                                       proa_value *x) {
    return x ? proa_select(graph, condition, proa_scalar(graph, x->type.dtype, number), x) : NULL;
}

#endif
