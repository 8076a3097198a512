#include "graph/partition.h"

#include <limits.h>

void proa_release_constants(proa_budget *budget, const proa_partition *partition) {
    for (int n = 0; n < partition->subgraph.node_count; n++) {
        const proa_node *node = partition->subgraph.nodes[n];
        for (int i = 0; i < node->operand_count; i++) {
            proa_value *operand = node->operands[i];
            if (operand->is_constant && !--operand->uses) proa_free_elements(budget, operand);
        }
    }
}

/* The types were inferred inside the subgraph. */
static void infer_engine(proa_graph *graph, proa_node *node, proa_type *result) {
    (void)graph;
    *result = node->results[0]->type;
}

static double flops_of(const proa_node *node, const proa_launch *outer) {
    proa_array arrays[PROA_MAX_CHAIN_INPUTS + 1];
    if (!node->op->flops_per_element || node->operand_count >= PROA_COUNT(arrays)) return 0;
    for (int i = 0; i <= node->operand_count; i++) {
        const proa_type *type = &proa_node_value(node, i)->type;
        arrays[i] = (proa_array){.dtype = type->dtype, .rank = type->rank};
        for (int axis = 0; axis < type->rank; axis++)
            arrays[i].shape[axis] = proa_dim_value(outer, type->dims[axis]);
    }
    proa_launch launch = {node,
                          arrays,
                          arrays + node->operand_count,
                          outer->dims,
                          .operand_count = node->operand_count,
                          .result_count = 1};
    double count = (double)proa_array_count(launch.results);
    return count ? count * node->op->flops_per_element(&launch) : 0;
}

static double engine_flops(const proa_launch *launch) {
    const proa_subgraph *subgraph = &launch->node->attrs.partition->subgraph;
    double flops = 0;
    for (int n = 0; n < subgraph->node_count; n++) flops += flops_of(subgraph->nodes[n], launch);
    return flops / (double)proa_array_count(launch->results);
}

const proa_op proa_op_engine = {
    .name = "engine",
    .fewest_operands = 1,
    .most_operands = INT_MAX,
    .needs_run = true,
    .layout_rule = PROA_RULE_ROWS,
    .infer = infer_engine,
    .flops_per_element = engine_flops,
};
