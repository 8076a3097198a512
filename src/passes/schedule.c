/* Moves a convolution whose result is larger than its inputs down to the one node that reads it.
 * Less memory is then live in between, and the two may run in one cascade. */
#include "passes/passes.h"

static double size_of(const proa_value *value, const int64_t *sizes) {
    double size = (double)proa_dtype_size(value->type.dtype);
    for (int axis = 0; axis < value->type.rank; axis++)
        size *= (double)sizes[value->type.dims[axis]->index];
    return size;
}

static bool grows(const proa_node *node, const int64_t *sizes) {
    double growth = size_of(node->results[0], sizes);
    for (int i = 0; i < node->operand_count; i++)
        if (!node->operands[i]->is_constant) growth -= size_of(node->operands[i], sizes);
    return growth > 0;
}

void proa_schedule(proa_graph *graph) {
    /* On a device the order also settles what overlaps, and between stages what is kept. */
    if (proa_is_for_device(graph) || graph->dims.last_stage) return;
    const int64_t *sizes = proa_typical_sizes(&graph->dims, &graph->heap);
    if (!sizes) proa_graph_fail_memory(graph);
    for (proa_node *node = graph->region->last; sizes && node; node = node->previous) {
        const proa_value *x = node->operands[0];
        proa_node *conv = x->producer;
        if (node->op != &proa_op_conv || !conv || conv->op != &proa_op_conv || x->uses != 1 ||
            !grows(conv, sizes))
            continue;
        proa_unlink_node(graph->region, conv);
        graph->cursor = node;
        proa_link_node(graph, conv);
    }
    graph->cursor = NULL;
}
