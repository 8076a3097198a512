/* Folds a scale or shift of each channel into the convolution before it, where the filter is not a
 * constant, as in training. A batch norm then costs work on the filter, and none on the images. */
#include "ops/indexing.h"
#include "passes/gradients.h"

enum { MOST_STEPS = 8 };

static bool is_per_channel(const proa_type *type, const proa_type *image) {
    int lead = image->rank - type->rank;
    for (int axis = 0; axis < type->rank; axis++)
        if (!proa_dim_is(type->dims[axis], 1) &&
            (lead + axis != 1 || type->dims[axis] != image->dims[1]))
            return false;
    return true;
}

static bool is_one_pixel(const proa_type *image) {
    for (int axis = 2; axis < image->rank; axis++)
        if (!proa_dim_is(image->dims[axis], 1)) return false;
    return true;
}

proa_value *proa_before_channel_step(const proa_value *value) {
    const proa_instruction *code = proa_sole_instruction(value->producer);
    if (!code || value->type.rank < 3) return NULL;
    proa_value *x = value->producer->operands[code->x], *y = value->producer->operands[code->y];
    /* To scale a lone pixel is less work than to scale the filter. */
    if (code->primitive != PROA_ADD && is_one_pixel(&value->type)) return NULL;
    if (code->primitive == PROA_AFFINE) return x;
    if (x == y || (code->primitive != PROA_ADD && code->primitive != PROA_MULTIPLY)) return NULL;
    if (proa_same_shape(&x->type, &value->type) && is_per_channel(&y->type, &x->type)) return x;
    return proa_same_shape(&y->type, &value->type) && is_per_channel(&x->type, &y->type) ? y : NULL;
}

bool proa_is_foldable_layer(const proa_value *value) {
    const proa_value *x = value;
    for (int i = 0; i < MOST_STEPS && (x = proa_before_channel_step(x)); i++) {
        const proa_node *node = x->producer;
        if (!node || x->uses != 1 || node->stream != value->producer->stream) return false;
        if (node->op == &proa_op_conv)
            return !node->chain && !node->attrs.conv.is_exact && !node->operands[1]->is_constant;
    }
    return false;
}

/* What has an element for each channel or one for all, along the first of `rank` axes. */
static proa_value *along_outputs(proa_graph *graph, proa_value *x, int rank) {
    proa_dim *dims[PROA_MAX_RANK] = {proa_dim_product(&graph->dims, x->type.dims, x->type.rank)};
    for (int axis = 1; axis < rank; axis++) dims[axis] = graph->dims.one;
    return proa_reshape(graph, x, dims, rank);
}

/* Sets the convolution's operands. The bias may be NULL, or have one element for all. */
static const proa_node *fold(proa_graph *graph, const proa_value *value, proa_value *operands[3]) {
    const proa_node *node = value->producer;
    if (node->op == &proa_op_conv) {
        for (int i = 0; i < node->operand_count; i++) operands[i] = node->operands[i];
        return node;
    }
    const proa_value *before = proa_before_channel_step(value);
    const proa_node *conv = fold(graph, before, operands);
    const proa_instruction *code = node->chain->code;
    proa_value **filter = &operands[1], **bias = &operands[2];
    if (code->primitive == PROA_AFFINE) {
        if (code->alpha != 1) *filter = proa_affine(graph, *filter, code->alpha, -0.0);
        *bias =
            proa_affine(graph, *bias ? *bias : proa_zero(graph, code->to), code->alpha, code->beta);
        return conv;
    }
    proa_value *other = node->operands[node->operands[0] == before];
    if (code->primitive == PROA_MULTIPLY)
        *filter = proa_binary(graph, PROA_MULTIPLY, *filter,
                              along_outputs(graph, other, value->type.rank));
    if (*bias)
        *bias = proa_binary(graph, code->primitive, *bias, along_outputs(graph, other, 1));
    else if (code->primitive == PROA_ADD)
        *bias = along_outputs(graph, other, 1);
    return conv;
}

proa_value *proa_fold_layer(proa_graph *graph, const proa_value *value) {
    proa_value *operands[3] = {0};
    const proa_node *conv = fold(graph, value, operands);
    if (operands[2]) operands[2] = proa_broadcast(graph, operands[2], value->type.dims + 1, 1);
    proa_value *folded = proa_build(graph, conv->op, operands, operands[2] ? 3 : 2, &conv->attrs);
    if (folded && folded->producer) folded->producer->origin = conv->origin;
    return folded;
}
