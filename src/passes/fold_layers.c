/* Folds scales and shifts into a convolution whose filter is not a constant, as in training. A
 * batch norm then costs work on the filter, and none on the images. */
#include "ops/indexing.h"
#include "ops/math.h"
#include "passes/gradients.h"
#include "passes/passes.h"

enum { MOST_STEPS = 8 };

static bool is_per_channel(const proa_type *type, const proa_type *image) {
    int lead = image->rank - type->rank;
    for (int axis = 0; axis < type->rank; axis++)
        if (!proa_dim_is(type->dims[axis], 1) &&
            (lead + axis != 1 || type->dims[axis] != image->dims[1]))
            return false;
    return true;
}

/* If a value is its operand, scaled or shifted alike over each channel: that operand. Else NULL. */
static proa_value *before_step(const proa_value *value) {
    const proa_instruction *code = proa_sole_instruction(value->producer);
    if (!code || value->type.rank < 3) return NULL;
    proa_value *x = value->producer->operands[code->x], *y = value->producer->operands[code->y];
    /* To scale a lone pixel is less work than to scale the filter. */
    if (code->primitive != PROA_ADD && proa_is_one_pixel(&value->type)) return NULL;
    if (code->primitive == PROA_AFFINE) return x;
    if (x == y || (code->primitive != PROA_ADD && code->primitive != PROA_MULTIPLY)) return NULL;
    if (proa_same_shape(&x->type, &value->type) && is_per_channel(&y->type, &x->type)) return x;
    return proa_same_shape(&y->type, &value->type) && is_per_channel(&x->type, &y->type) ? y : NULL;
}

/* The scale or shift of a step that is no affine. */
static proa_value *amount_of(const proa_value *step) {
    return step->producer->operands[step->producer->operands[0] == before_step(step)];
}

/* ---- Steps after the convolution ---- */

static const proa_node *conv_under(const proa_value *value) {
    const proa_value *x = value;
    for (int i = 0; x->producer->op != &proa_op_conv; i++)
        if (i == MOST_STEPS || !(x = before_step(x)) || !x->producer || x->uses != 1 ||
            x->producer->stream != value->producer->stream)
            return NULL;
    const proa_node *conv = x->producer;
    return conv->chain || conv->attrs.conv.is_exact || conv->operands[1]->is_constant ? NULL : conv;
}

/* What has an element for each channel or one for all, along the first of `rank` axes. */
static proa_value *along_outputs(proa_graph *graph, proa_value *x, int rank) {
    proa_dim *dims[PROA_MAX_RANK] = {proa_dim_product(&graph->dims, x->type.dims, x->type.rank)};
    for (int axis = 1; axis < rank; axis++) dims[axis] = graph->dims.one;
    return proa_reshape(graph, x, dims, rank);
}

/* Changes the convolution's operands. The bias may be NULL, or have one element for all. */
static void fold_outputs(proa_graph *graph, const proa_value *value, proa_value *operands[3]) {
    if (value->producer->op == &proa_op_conv) return;
    fold_outputs(graph, before_step(value), operands);
    const proa_instruction *code = value->producer->chain->code;
    proa_value **filter = &operands[1], **bias = &operands[2];
    if (code->primitive == PROA_AFFINE) {
        if (code->alpha != 1) *filter = proa_affine(graph, *filter, code->alpha, -0.0);
        *bias =
            proa_affine(graph, *bias ? *bias : proa_zero(graph, code->to), code->alpha, code->beta);
        return;
    }
    proa_value *amount = amount_of(value);
    if (code->primitive == PROA_MULTIPLY)
        *filter = proa_binary(graph, PROA_MULTIPLY, *filter,
                              along_outputs(graph, amount, value->type.rank));
    if (*bias)
        *bias = proa_binary(graph, code->primitive, *bias, along_outputs(graph, amount, 1));
    else if (code->primitive == PROA_ADD)
        *bias = along_outputs(graph, amount, 1);
}

static proa_value *rebuilt(proa_graph *graph, const proa_node *conv, proa_value *x,
                           proa_value *filter, proa_value *bias) {
    if (bias) bias = proa_broadcast(graph, bias, conv->results[0]->type.dims + 1, 1);
    proa_value *y =
        proa_build(graph, conv->op, (proa_value *[]){x, filter, bias}, bias ? 3 : 2, &conv->attrs);
    if (y && y->producer) y->producer->origin = conv->origin;
    return y;
}

/* ---- Steps before it ---- */

/* A constant would simply be fused with the activation before it. */
static bool is_learnt_number(const proa_value *step, proa_primitive primitive) {
    return step->uses == 1 && proa_made_by(step, primitive) && before_step(step) &&
           proa_static_count(&amount_of(step)->type) == 1 && !amount_of(step)->is_constant;
}

static bool is_padded(const proa_node *conv) {
    const proa_window *window = &conv->attrs.conv.window;
    for (int i = 0; i < conv->results[0]->type.rank - 2; i++)
        if (!proa_dim_is(window->before[i], 0) || !proa_dim_is(window->after[i], 0)) return true;
    return false;
}

/* With padding it takes the convolution of one more image, which is cheap only if depthwise. */
static bool reads_scaled_image(const proa_node *conv) {
    const proa_value *x = conv->operands[0];
    return is_learnt_number(x, PROA_ADD) && is_learnt_number(before_step(x), PROA_MULTIPLY) &&
           (!is_padded(conv) || proa_dim_is(conv->operands[1]->type.dims[1], 1));
}

/* conv(x * scale + shift, filter) is conv(x, filter * scale) + conv(shift, filter). */
static proa_value *fold_input(proa_graph *graph, const proa_node *conv, proa_value *filter,
                              proa_value *bias) {
    const proa_value *shifted = conv->operands[0], *scaled = before_step(shifted);
    proa_value *shift = proa_reshape(graph, amount_of(shifted), NULL, 0), *x = before_step(scaled);
    proa_value *scaled_filter =
        proa_binary(graph, PROA_MULTIPLY, filter, proa_reshape(graph, amount_of(scaled), NULL, 0));
    proa_type image = x->type;
    if (is_padded(conv)) {
        image.dims[0] = graph->dims.one;
        shift = rebuilt(graph, conv, proa_broadcast(graph, shift, image.dims, image.rank), filter,
                        bias);
        return proa_binary(graph, PROA_ADD, rebuilt(graph, conv, x, scaled_filter, NULL), shift);
    }
    proa_value *sums = proa_reduce(graph, filter, (1 << image.rank) - 2, PROA_REDUCE_SUM);
    if (sums) shift = proa_binary(graph, PROA_MULTIPLY, along_outputs(graph, sums, 1), shift);
    if (bias) shift = proa_binary(graph, PROA_ADD, shift, bias);
    return rebuilt(graph, conv, x, scaled_filter, shift);
}

proa_value *proa_fold_layer(proa_graph *graph, const proa_value *value, bool with_input) {
    const proa_node *conv = conv_under(value);
    with_input = with_input && conv && reads_scaled_image(conv);
    if (!conv || (conv == value->producer && !with_input)) return NULL;
    proa_value *operands[3] = {0};
    for (int i = 0; i < conv->operand_count; i++) operands[i] = conv->operands[i];
    fold_outputs(graph, value, operands);
    return with_input ? fold_input(graph, conv, operands[1], operands[2])
                      : rebuilt(graph, conv, operands[0], operands[1], operands[2]);
}
