/* Small algebraic identities, which also leave the later passes fewer forms to know. */
#include "passes/passes.h"

#include <math.h>

static proa_value *simplify_affine(proa_graph *graph, proa_value *x,
                                   const proa_instruction *outer) {
    if (outer->alpha == 1 && outer->beta == 0) return x;
    const proa_instruction *inner = proa_made_by(x, PROA_AFFINE);
    if (!inner) return NULL;
    double alpha = inner->alpha * outer->alpha, beta = inner->beta * outer->alpha + outer->beta;
    if (!isnormal((float)alpha) || !isfinite((float)beta)) return NULL;
    return proa_affine(graph, x->producer->operands[0], alpha, beta);
}

/* `x` and `y` are the operands of an add or a multiply, in either order. */
static proa_value *simplify_pair(proa_graph *graph, const proa_node *node, proa_value *x,
                                 const proa_value *y) {
    bool is_add = node->chain->code[0].primitive == PROA_ADD;
    double number;
    if (proa_known_numbers(y, &number, 1) == 1 && y->type.rank <= x->type.rank)
        return proa_affine(graph, x, is_add ? 1 : number, is_add ? number : -0.0);
    if (!is_add && proa_made_by(y, PROA_SIGMOID) && y->producer->operands[0] == x)
        return proa_unary(graph, PROA_SWISH, x);
    return NULL;
}

static proa_value *simplify_map(proa_graph *graph, const proa_node *node) {
    const proa_instruction *sole = proa_sole_instruction(node);
    if (!sole || !proa_is_float(node->results[0]->type.dtype)) return NULL;
    proa_value *x = node->operands[sole->x], *y = node->operands[sole->y];
    if (sole->primitive == PROA_AFFINE) return simplify_affine(graph, x, sole);
    if (sole->primitive != PROA_ADD && sole->primitive != PROA_MULTIPLY) return NULL;
    proa_value *simpler = simplify_pair(graph, node, x, y);
    return simpler ? simpler : simplify_pair(graph, node, y, x);
}

/* Softmax is fast along the last axis alone, and two transposes cost less than any other. */
static proa_value *softmax_along_last_axis(proa_graph *graph, const proa_node *node) {
    int64_t axis = node->attrs.axis, last = node->results[0]->type.rank - 1;
    if (axis == last) return NULL;
    int64_t swap[PROA_MAX_RANK] = {0};
    for (int i = 0; i <= last; i++) swap[i] = i == axis ? last : i == last ? axis : i;
    proa_value *x = proa_transpose(graph, node->operands[0], swap);
    return proa_transpose(graph, proa_build(graph, node->op, &x, 1, &(proa_attrs){.axis = last}),
                          swap);
}

static proa_value *simplify(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    if (node->op == &proa_op_map) return simplify_map(graph, node);
    if (node->op == &proa_op_softmax) return softmax_along_last_axis(graph, node);

    const proa_node *inner = node->operands[0]->producer;
    const proa_type *result = &node->results[0]->type;
    if (!inner || inner->op != node->op) return NULL;
    if (node->op == &proa_op_reshape)
        return proa_reshape(graph, inner->operands[0], result->dims, result->rank);
    if (node->op == &proa_op_transpose) {
        int64_t order[PROA_MAX_RANK] = {0};
        for (int axis = 0; axis < result->rank; axis++)
            order[axis] = inner->attrs.order[node->attrs.order[axis]];
        return proa_transpose(graph, inner->operands[0], order);
    }
    return NULL;
}

void proa_simplify(proa_graph *graph) {
    proa_rewrite(graph, simplify, NULL);
}
