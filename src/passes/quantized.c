/* Makes the most of a quantised model. A layer whose operands are both dequantised becomes an exact
 * product, and 8-bit numbers that are at once widened again stay floats all along. */
#include "ops/math.h"
#include "passes/passes.h"

#include <math.h>

enum { MOST_STEPS = 4 };

static bool is_byte(proa_dtype dtype) {
    return dtype == PROA_I8 || dtype == PROA_U8;
}

static double least_of(proa_dtype dtype) {
    return dtype == PROA_I8 ? INT8_MIN : 0;
}

static bool fits_byte(double number, proa_dtype dtype) {
    return number == fmin(fmax(rint(number), least_of(dtype)), least_of(dtype) + UINT8_MAX);
}

/* The 8-bit value that x was cast from, or NULL. */
static proa_value *bytes_behind(const proa_value *x) {
    const proa_instruction *cast = proa_made_by(x, PROA_CAST);
    return cast && is_byte(cast->from) && cast->to == PROA_F32 ? proa_operand_of(x, 0) : NULL;
}

/* A float32 constant of rank 0, or else NaN. */
static double number_in(const proa_value *x) {
    double number;
    bool fits =
        !x->type.rank && x->type.dtype == PROA_F32 && proa_known_numbers(x, &number, 1) == 1;
    return fits ? number : NAN;
}

/* A widened zero point as it was, or NULL if it cannot have had this dtype. */
static proa_value *zero_behind(proa_graph *graph, proa_value *zero, proa_dtype dtype) {
    proa_value *bytes = bytes_behind(zero);
    if (bytes) return bytes->type.dtype == dtype ? bytes : NULL;
    double numbers[PROA_MAX_RANK]; /* so few are folded as they are built */
    int count = proa_known_numbers(zero, numbers, PROA_MAX_RANK);
    for (int i = 0; i < count; i++)
        if (!fits_byte(numbers[i], dtype)) return NULL;
    return count > 0 ? proa_cast(graph, zero, dtype) : NULL;
}

/* ---- Layers ---- */

typedef struct quantized {
    proa_value *bytes, *zero, *scale; /* the second may be NULL */
} quantized;

static bool read_dequantized(proa_graph *graph, const proa_value *x, quantized *q) {
    if (!proa_made_by(x, PROA_MULTIPLY)) return false;
    const proa_value *steps = proa_operand_of(x, 0);
    bool has_zero = proa_made_by(steps, PROA_SUBTRACT);
    *q = (quantized){bytes_behind(has_zero ? proa_operand_of(steps, 0) : steps),
                     .scale = proa_operand_of(x, 1)};
    if (!q->bytes || !proa_same_shape(&q->bytes->type, &x->type)) return false;
    if (has_zero) q->zero = zero_behind(graph, proa_operand_of(steps, 1), q->bytes->type.dtype);
    return !has_zero || q->zero;
}

/* Whether x changes along no axis but the one that is `back` from the end. */
static bool changes_only_along(const proa_value *x, int back) {
    for (int axis = 0; x && axis < x->type.rank; axis++)
        if (x->type.rank - axis != back && !proa_dim_is(x->type.dims[axis], 1)) return false;
    return true;
}

static const proa_value *before_reshape(const proa_value *x) {
    return x->producer && x->producer->op == &proa_op_reshape ? x->producer->operands[0] : x;
}

/* So that their products can be divided by. */
static bool are_modest(const proa_value *scales) {
    scales = before_reshape(scales);
    for (int64_t i = 0; scales->data && i < proa_static_count(&scales->type); i++) {
        float size = fabsf(((const float *)scales->data)[i]);
        if (!(size > 0x1p-45f && size < 0x1p30f)) return false;
    }
    return scales->data;
}

/* A vector that is followed by so many axes of size 1. */
static proa_value *per_channel(proa_graph *graph, proa_value *x, int later) {
    if (!x) return NULL;
    proa_dim *one = graph->dims.one;
    proa_dim *dims[] = {proa_dim_product(&graph->dims, x->type.dims, x->type.rank), one, one};
    return proa_reshape(graph, x, dims, 1 + later);
}

static proa_value *multiply_exactly(proa_graph *graph, const proa_node *node, const quantized *x,
                                    const quantized *w, bool is_turned) {
    if (node->op == &proa_op_conv)
        return proa_integer_conv(graph, x->bytes, x->zero, w->bytes, w->zero, &node->attrs);
    proa_value *weights = is_turned ? proa_swap_last_axes(graph, w->bytes) : w->bytes;
    if (weights && weights->producer) weights = proa_fold(graph, weights->producer);
    return proa_integer_matmul(graph, x->bytes, x->zero, weights, per_channel(graph, w->zero, 0));
}

static proa_value *find_layer(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    bool is_conv = node->op == &proa_op_conv;
    if ((!is_conv && node->op != &proa_op_matmul) || node->chain ||
        (is_conv && node->attrs.conv.groups != 1))
        return NULL;
    const proa_value *weights = node->operands[1];
    int rank = weights->type.rank, later = is_conv ? 2 : 0;
    bool is_turned = !is_conv && weights->producer && weights->producer->op == &proa_op_transpose &&
                     weights->producer->attrs.order[0] == 1;
    int back = is_conv || is_turned ? rank : 1; /* the axis of the outputs */
    quantized x, w;
    if (rank != 2 + later || !read_dequantized(graph, node->operands[0], &x) ||
        !read_dequantized(graph, is_turned ? weights->producer->operands[0] : weights, &w) ||
        !w.bytes->data || !are_modest(x.scale) || !are_modest(w.scale) ||
        !changes_only_along(x.scale, 0) || !changes_only_along(x.zero, 0) ||
        !changes_only_along(w.scale, back) || !changes_only_along(w.zero, back))
        return NULL;
    proa_value *scale = proa_binary(graph, PROA_MULTIPLY, per_channel(graph, w.scale, later),
                                    proa_reshape(graph, x.scale, NULL, 0));
    proa_value *y = proa_cast(graph, multiply_exactly(graph, node, &x, &w, is_turned), PROA_F32);
    if (node->operand_count < 3) return proa_binary(graph, PROA_MULTIPLY, y, scale);
    proa_value *bias = per_channel(graph, node->operands[2], later);
    y = proa_binary(graph, PROA_ADD, y, proa_binary(graph, PROA_DIVIDE, bias, scale));
    return proa_binary(graph, PROA_MULTIPLY, y, scale);
}

/* ---- Steps between layers ---- */

static bool comes_from_exact_product(const proa_value *x) {
    for (int i = 0; i < MOST_STEPS && (proa_made_by(x, PROA_ADD) || proa_made_by(x, PROA_CAST));
         i++)
        x = proa_operand_of(x, 0);
    return x->producer && proa_is_exact(x->producer);
}

/* Whether x is whole numbers times a constant. */
static bool is_in_steps(const proa_value *x) {
    if (!proa_made_by(x, PROA_MULTIPLY) || isnan(number_in(proa_operand_of(x, 1))) ||
        !are_modest(proa_operand_of(x, 1)))
        return false;
    x = proa_operand_of(x, 0);
    return bytes_behind(proa_made_by(x, PROA_SUBTRACT) ? proa_operand_of(x, 0) : x);
}

/* Whether a factor can join the scales that x was made with, and so cost nothing. */
static bool takes_factor(const proa_value *x, int steps_left) {
    const proa_instruction *code = proa_sole_instruction(x->producer);
    if (is_in_steps(x)) return true;
    if (!code || x->uses != 1 || !steps_left) return false;
    const proa_value *a = proa_operand_of(x, 0), *b = proa_operand_of(x, 1);
    switch (code->primitive) {
    case PROA_AFFINE:
    case PROA_CLAMP: return takes_factor(a, steps_left - 1);
    case PROA_ADD: return takes_factor(a, steps_left - 1) && takes_factor(b, steps_left - 1);
    case PROA_MULTIPLY: return comes_from_exact_product(a) || (is_in_steps(a) && is_in_steps(b));
    default: return false;
    }
}

/* The older term is left as it is, so that the newer one's layer can add it as a residual. */
static proa_value *divided_sum(proa_graph *graph, const proa_value *a, const proa_value *b,
                               double divisor) {
    const proa_value *older = a->id < b->id ? a : b, *newer = a->id < b->id ? b : a;
    double unit = number_in(proa_operand_of(older, 1));
    proa_value *sum = proa_affine(graph, proa_operand_of(newer, 0),
                                  number_in(proa_operand_of(newer, 1)) / unit, -0.0);
    sum = proa_binary(graph, PROA_ADD, sum, proa_operand_of(older, 0));
    return proa_affine(graph, sum, unit / divisor, -0.0);
}

static proa_value *divided(proa_graph *graph, const proa_value *x, double divisor) {
    const proa_instruction *code = proa_sole_instruction(x->producer);
    proa_value *a = proa_operand_of(x, 0), *b = proa_operand_of(x, 1);
    switch (code->primitive) {
    case PROA_AFFINE:
        return proa_affine(graph, divided(graph, a, divisor), code->alpha, code->beta / divisor);
    case PROA_CLAMP:
        return proa_clamp(graph, divided(graph, a, divisor), code->alpha / divisor,
                          code->beta / divisor);
    case PROA_ADD:
        if (is_in_steps(a) && is_in_steps(b)) return divided_sum(graph, a, b, divisor);
        a = divided(graph, a, divisor);
        return proa_binary(graph, PROA_ADD, a, divided(graph, b, divisor));
    default: break;
    }
    if (is_in_steps(a) && is_in_steps(b)) {
        double scale = number_in(proa_operand_of(a, 1)) * number_in(proa_operand_of(b, 1));
        a = proa_binary(graph, PROA_MULTIPLY, proa_operand_of(a, 0), proa_operand_of(b, 0));
        return proa_affine(graph, a, scale / divisor, -0.0);
    }
    return proa_binary(graph, PROA_MULTIPLY, a, proa_with_number(graph, PROA_DIVIDE, b, divisor));
}

/* Where quantised values are combined and quantised again, as ONNX Runtime does. */
static proa_value *merge_scales(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    const proa_value *result = node->results[0];
    if (!proa_made_by(result, PROA_ROUND) || !proa_made_by(proa_operand_of(result, 0), PROA_DIVIDE))
        return NULL;
    const proa_value *quotient = proa_operand_of(result, 0), *x = proa_operand_of(quotient, 0);
    double divisor = number_in(proa_operand_of(quotient, 1));
    if (!(divisor > 0) || !are_modest(proa_operand_of(quotient, 1)) || is_in_steps(x) ||
        !takes_factor(x, MOST_STEPS))
        return NULL;
    return proa_unary(graph, PROA_ROUND, divided(graph, x, divisor));
}

/* What proa_quantize made, as floats. A NaN then stays one, where ONNX leaves it undefined. */
static proa_value *without_bytes(proa_graph *graph, const proa_value *bytes) {
    const proa_instruction *cast = proa_made_by(bytes, PROA_CAST);
    proa_value *sum = cast && cast->from == PROA_F32 ? proa_operand_of(bytes, 0) : NULL;
    if (!sum || !proa_made_by(sum, PROA_ADD) || !proa_made_by(proa_operand_of(sum, 0), PROA_ROUND))
        return NULL;
    proa_value *zero = proa_operand_of(sum, 1);
    double least = least_of(cast->to), number = number_in(zero);
    if (bytes_behind(zero) || proa_made_by(zero, PROA_ROUND))
        return proa_clamp(graph, sum, least, least + UINT8_MAX);
    if (!fits_byte(number, cast->to)) return NULL;
    proa_value *steps = proa_operand_of(proa_operand_of(sum, 0), 0);
    steps = proa_clamp(graph, steps, least - number, least + UINT8_MAX - number);
    steps = proa_unary(graph, PROA_ROUND, steps);
    return number ? proa_binary(graph, PROA_ADD, steps, zero) : steps;
}

/* (steps + zero) - zero, where the steps are as without_bytes leaves them. */
static proa_value *without_zero(const proa_value *difference) {
    const proa_value *sum = proa_operand_of(difference, 0);
    double zero = number_in(proa_operand_of(difference, 1));
    if (!proa_made_by(sum, PROA_ADD) || number_in(proa_operand_of(sum, 1)) != zero) return NULL;
    proa_value *steps = proa_operand_of(sum, 0);
    const proa_instruction *clamp = proa_made_by(steps, PROA_ROUND)
                                        ? proa_made_by(proa_operand_of(steps, 0), PROA_CLAMP)
                                        : NULL;
    bool is_exact = clamp && zero == rint(zero) &&
                    fmax(fabs(zero), fmax(-clamp->alpha, clamp->beta)) <= UINT8_MAX;
    return is_exact ? steps : NULL;
}

static proa_value *stay_in_floats(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    const proa_value *result = node->results[0], *bytes = bytes_behind(result);
    if (result->type.dtype != PROA_F32) return NULL;
    if (bytes) return without_bytes(graph, bytes);
    if (proa_made_by(result, PROA_SUBTRACT)) return without_zero(result);
    if (!proa_made_by(result, PROA_CAST)) return NULL;
    const proa_value *sums = proa_operand_of(result, 0);
    if (sums->type.dtype != PROA_I32 || !proa_made_by(sums, PROA_CAST)) return NULL;
    proa_value *product = proa_operand_of(sums, 0);
    bool is_same =
        product->type.dtype == PROA_F32 && product->producer && proa_is_exact(product->producer);
    return is_same ? product : NULL;
}

void proa_lower_quantized(proa_graph *graph) {
    /* Other devices and engines have no faster way with exact products, and may refuse them. */
    if (proa_is_for_cpu_alone(graph)) proa_rewrite(graph, find_layer, NULL);
    proa_rewrite(graph, merge_scales, NULL);
    proa_rewrite(graph, stay_in_floats, NULL);
    proa_remove_dead_code(graph); /* what was folded as it was built */
}
