/* Finds softmax(q k) v, so that the scores never leave the cache. */
#include "passes/passes.h"

#include <math.h>

/* Looks through a multiplication by a number, which goes into `scale`. */
static proa_value *unscaled(proa_value *value, double *scale) {
    const proa_instruction *affine = proa_made_by(value, PROA_AFFINE);
    if (!affine || affine->beta != 0 || !isnormal((float)affine->alpha) || value->uses != 1)
        return value;
    *scale *= affine->alpha;
    return value->producer->operands[0];
}

/* A product with weights is better left as it is, with the weights packed at load. */
static bool multiplies_activations(const proa_node *node) {
    return node && node->op == &proa_op_matmul && node->operand_count == 2 &&
           !node->operands[1]->is_constant;
}

static proa_value *find(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    if (!multiplies_activations(node) || node->chain) return NULL;
    const proa_node *softmax = proa_private_producer(node->operands[0], &proa_op_softmax);
    if (!softmax || softmax->attrs.axis != node->operands[0]->type.rank - 1) return NULL;
    double scale = 1;
    const proa_node *scores =
        proa_private_producer(unscaled(softmax->operands[0], &scale), &proa_op_matmul);
    if (!multiplies_activations(scores)) return NULL;
    proa_value *q = unscaled(scores->operands[0], &scale);
    proa_value *k = unscaled(scores->operands[1], &scale);
    return proa_build(graph, &proa_op_attention, (proa_value *[]){q, k, node->operands[1]}, 3,
                      &(proa_attrs){.scale = scale});
}

void proa_find_attention(proa_graph *graph) {
    proa_rewrite(graph, find, NULL);
}
