/* Finds the max and arg-max of softmax(x w + bias), as at the end of a CTC recognizer or a
 * classifier. If nothing else reads the probabilities, they are never stored. */
#include "ops/math.h"
#include "passes/passes.h"

enum { MOST_CLASSES = 1 << 24 }; /* whose indices float32 holds */

static bool takes_peak(const proa_node *node) {
    if (node->op != &proa_op_reduce && node->op != &proa_op_arg_reduce) return false;
    int last = node->operands[0]->type.rank - 1;
    if (node->chain || last < 0) return false;
    if (node->op == &proa_op_reduce)
        return node->attrs.reduce.reduction == PROA_REDUCE_MAX &&
               node->attrs.reduce.axes == 1 << last;
    return node->attrs.scan.reduction == PROA_REDUCE_MAX && node->attrs.scan.axis == last &&
           !node->attrs.scan.reverse;
}

static bool has_only_peaks_taken(const proa_value *probabilities) {
    int peaks = 0;
    for (const proa_node *node = probabilities->producer; node; node = node->next)
        peaks += takes_peak(node) && node->operands[0] == probabilities;
    return peaks == probabilities->uses;
}

static const proa_node *product_under(const proa_value *probabilities) {
    const proa_node *softmax = probabilities->producer;
    if (!softmax || softmax->op != &proa_op_softmax || probabilities->type.dtype != PROA_F32 ||
        softmax->attrs.axis != probabilities->type.rank - 1)
        return NULL;
    const proa_node *product = proa_private_producer(softmax->operands[0], &proa_op_matmul);
    for (int i = 1; product && i < product->operand_count; i++)
        if (!product->operands[i]->is_constant) return NULL;
    if (!product || product->attrs.matmul.is_exact) return NULL;
    const proa_type *weights = &product->operands[1]->type;
    bool fits = weights->rank == 2 && proa_static_count(weights) > 0 &&
                weights->dims[1]->number <= MOST_CLASSES;
    return fits && has_only_peaks_taken(probabilities) ? product : NULL;
}

/* What the last peak was taken of, so that the max and the arg-max share one node. */
typedef struct memo {
    const proa_value *probabilities;
    proa_value *likeliest;
} memo;

static proa_value *find(proa_graph *graph, proa_node *node, void *state) {
    memo *last = state;
    if (!takes_peak(node)) return NULL;
    if (last->probabilities != node->operands[0]) {
        const proa_node *product = product_under(node->operands[0]);
        if (!product) return NULL;
        *last = (memo){node->operands[0], proa_build(graph, &proa_op_likeliest, product->operands,
                                                     product->operand_count, NULL)};
    }
    const proa_type *type = &node->results[0]->type;
    proa_dim *field = proa_dim_constant(&graph->dims, node->op == &proa_op_arg_reduce);
    return proa_cast(graph,
                     proa_slice(graph, last->likeliest, type->rank - 1, field, graph->dims.one, 1),
                     type->dtype);
}

void proa_find_likeliest(proa_graph *graph) {
    /* Devices and engines have the plain ops, and would have to leave this one to the CPU. */
    if (proa_is_for_cpu_alone(graph)) proa_rewrite(graph, find, &(memo){0});
}
