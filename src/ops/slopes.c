/* The derivatives of the primitives. Where it serves, a rule reads the result rather than the
 * operand, which then need not be kept. */
#include "ops/formulas.h"
#include "ops/gradients.h"

#include <math.h>

#define OF(id, x) proa_unary(graph, PROA_##id, x)
#define BOTH(id, x, y) proa_binary(graph, PROA_##id, x, y)
#define PLUS(x, y) BOTH(ADD, x, y)
#define TIMES(x, y) BOTH(MULTIPLY, x, y)
#define OVER(x, y) BOTH(DIVIDE, x, y)
#define LINE(x, alpha, beta) proa_affine(graph, x, alpha, beta)
#define SQUARE_LINE(x, alpha, beta) LINE(TIMES(x, x), alpha, beta)

/* g where x lies strictly between two numbers, as its dtype holds them. */
static proa_value *between(proa_graph *graph, proa_value *x, double least, double most,
                           proa_value *g) {
    if (x->type.dtype == PROA_F32) least = (float)least, most = (float)most;
    proa_instruction code = {PROA_CLAMP_GRAD, .to = x->type.dtype, .alpha = least, .beta = most};
    return proa_apply(graph, code, (proa_value *[]){x, g});
}

/* The slope of x * sigmoid(u), given x times the slope of u. */
static proa_value *gated_slope(proa_graph *graph, proa_value *u, proa_value *lever) {
    proa_value *gate = OF(SIGMOID, u);
    return TIMES(gate, LINE(TIMES(lever, LINE(gate, -1, 1)), 1, 1));
}

static proa_value *gelu_slope(proa_graph *graph, proa_value *x) {
    proa_value *below = LINE(OF(ERF, LINE(x, M_SQRT1_2, 0)), 0.5, 0.5);
    proa_value *density = OF(EXP, SQUARE_LINE(x, -0.5, -log(2 * M_PI) / 2));
    return PLUS(below, TIMES(x, density));
}

static proa_value *gelu_tanh_slope(proa_graph *graph, proa_value *x) {
    const double first = M_2_SQRTPI * M_SQRT2, third = 0.044715 * first;
    proa_value *u = TIMES(x, SQUARE_LINE(x, third, first));
    return gated_slope(graph, u, TIMES(x, SQUARE_LINE(x, 3 * third, first)));
}

/* r is the result, and g the gradient by it. */
static proa_value *by_only(proa_graph *graph, const proa_instruction *code, proa_value *x,
                           proa_value *r, proa_value *g) {
    switch (code->primitive) {
    case PROA_SIGN:
    case PROA_FLOOR:
    case PROA_CEIL:
    case PROA_ROUND:
    case PROA_TRUNC: return NULL;
    case PROA_CAST:
    case PROA_NARROW: return proa_cast(graph, g, code->from);
    case PROA_NEGATE: return OF(NEGATE, g);
    case PROA_ABS: return TIMES(g, OF(SIGN, x));
    case PROA_AFFINE: return code->alpha == 1 ? g : LINE(g, code->alpha, -0.0);
    case PROA_CLAMP: return between(graph, r, code->alpha, code->beta, g);
    case PROA_SQRT: return OVER(g, LINE(r, 2, 0));
    case PROA_CBRT: return OVER(g, SQUARE_LINE(r, 3, 0));
    case PROA_EXP: return TIMES(g, r);
    case PROA_EXPM1: return TIMES(g, OF(EXP, x));
    case PROA_LOG: return OVER(g, x);
    case PROA_LOG1P: return OVER(g, LINE(x, 1, 1));
    case PROA_SIN: return TIMES(g, OF(COS, x));
    case PROA_COS: return TIMES(g, OF(NEGATE, OF(SIN, x)));
    case PROA_TAN: return TIMES(g, SQUARE_LINE(r, 1, 1));
    case PROA_ASIN: return OVER(g, OF(SQRT, SQUARE_LINE(x, -1, 1)));
    case PROA_ACOS: return OVER(g, OF(NEGATE, OF(SQRT, SQUARE_LINE(x, -1, 1))));
    case PROA_ATAN: return OVER(g, SQUARE_LINE(x, 1, 1));
    case PROA_SINH: return TIMES(g, OF(COSH, x));
    case PROA_COSH: return TIMES(g, OF(SINH, x));
    case PROA_TANH: return TIMES(g, SQUARE_LINE(r, -1, 1));
    case PROA_ASINH: return OVER(g, OF(COSH, r));
    case PROA_ACOSH: return OVER(g, OF(SINH, r));
    case PROA_ATANH: return OVER(g, SQUARE_LINE(x, -1, 1));
    case PROA_ERF: return TIMES(g, OF(EXP, SQUARE_LINE(x, -1, log(M_2_SQRTPI))));
    case PROA_ERFINV: return TIMES(g, OF(EXP, SQUARE_LINE(r, 1, -log(M_2_SQRTPI))));
    case PROA_SIGMOID: return TIMES(g, TIMES(r, LINE(r, -1, 1)));
    case PROA_SWISH: return TIMES(g, gated_slope(graph, x, x));
    case PROA_HARDSWISH: return BOTH(HARDSWISH_GRAD, x, g);
    case PROA_GELU: return TIMES(g, gelu_slope(graph, x));
    case PROA_GELU_TANH: return TIMES(g, gelu_tanh_slope(graph, x));
    case PROA_SOFTPLUS: return TIMES(g, OF(SIGMOID, x));
    default: return proa_refuse_gradient(graph, proa_primitives[code->primitive].name);
    }
}

static proa_value *if_chosen(proa_graph *graph, proa_value *chooses_x, bool is_x, proa_value *g) {
    proa_value *zero = proa_scalar(graph, g->type.dtype, 0);
    return proa_select(graph, chooses_x, is_x ? g : zero, is_x ? zero : g);
}

/* By x, or else by y, in the shape of the result. */
static proa_value *by_either(proa_graph *graph, const proa_node *node, bool is_x, proa_value *g) {
    const proa_instruction *code = node->chain->code;
    proa_value *x = node->operands[code->x], *y = node->operands[code->y], *r = node->results[0];
    switch (code->primitive) {
    case PROA_FLOOR_DIVIDE: return NULL;
    case PROA_ADD: return g;
    case PROA_SUBTRACT: return is_x ? g : OF(NEGATE, g);
    case PROA_MULTIPLY: return TIMES(g, is_x ? y : x);
    case PROA_DIVIDE: return is_x ? OVER(g, y) : TIMES(OVER(g, y), OF(NEGATE, r));
    case PROA_REMAINDER:
    case PROA_FMOD: return is_x ? g : TIMES(g, OF(ROUND, OVER(BOTH(SUBTRACT, r, x), y)));
    case PROA_POWER: /* x^0 is 1 and 0^y is 0, where the formulas would give NaN */
        if (is_x)
            return TIMES(TIMES(g, y),
                         BOTH(POWER, x, number_where(graph, is_zero(graph, y), 1, LINE(y, 1, -1))));
        return TIMES(TIMES(g, r), OF(LOG, number_where(graph, is_zero(graph, x), 1, x)));
    case PROA_MINIMUM: return if_chosen(graph, BOTH(LESS, x, y), is_x, g);
    case PROA_MAXIMUM: return if_chosen(graph, BOTH(LESS, y, x), is_x, g);
    case PROA_SELECT: return if_chosen(graph, node->operands[code->z], is_x, g);
    case PROA_PRELU:
        if (!is_x) return TIMES(g, proa_clamp(graph, x, -INFINITY, 0));
        return proa_select(graph, proa_with_number(graph, PROA_LESS_EQUAL, x, 0), TIMES(g, y), g);
    case PROA_ATAN2:
        return OVER(TIMES(g, is_x ? y : OF(NEGATE, x)), PLUS(TIMES(x, x), TIMES(y, y)));
    case PROA_COPYSIGN: return is_x ? TIMES(TIMES(g, OF(SIGN, x)), OF(SIGN, r)) : NULL;
    case PROA_CLAMP_GRAD: return is_x ? NULL : between(graph, x, code->alpha, code->beta, g);
    case PROA_HARDSWISH_GRAD:
        if (!is_x) return BOTH(HARDSWISH_GRAD, x, g);
        return between(graph, x, -3, 3, LINE(TIMES(g, y), 1.0 / 3, 0));
    default: return proa_refuse_gradient(graph, proa_primitives[code->primitive].name);
    }
}

proa_value *proa_grad_map(proa_graph *graph, const proa_node *node, int index, proa_value *outer) {
    const proa_instruction *code = node->chain->code;
    proa_value *operand = node->operands[index];
    if (proa_primitives[code->primitive].operand_count == 1)
        return by_only(graph, code, operand, node->results[0], outer);
    proa_value *by_x = code->x == index ? by_either(graph, node, true, outer) : NULL;
    proa_value *by_y = code->y == index ? by_either(graph, node, false, outer) : NULL;
    return proa_sum_to(graph, by_x && by_y ? PLUS(by_x, by_y) : by_x ? by_x : by_y, &operand->type);
}
