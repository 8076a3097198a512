/* Finds the values that lead, by way of floats in their own region, to something that is rounded,
 * such as the length of a sound. */
#include "exec/plan.h"

static bool rounds(const proa_node *node) {
    for (int i = 0; node->chain && i < node->chain->length; i++) {
        const proa_instruction *code = &node->chain->code[i];
        bool is_step = code->primitive == PROA_FLOOR || code->primitive == PROA_CEIL ||
                       code->primitive == PROA_ROUND || code->primitive == PROA_TRUNC;
        if (is_step && proa_is_float(code->from)) return true;
    }
    return false;
}

static void mark(const proa_region *region, bool *marks) {
    for (const proa_node *node = region->last; node; node = node->previous) {
        bool leads = rounds(node);
        if (leads) marks[node->results[0]->id] = true;
        for (int i = 0; i < node->result_count; i++) leads |= marks[node->results[i]->id];
        for (int i = 0; leads && i < node->operand_count; i++)
            marks[node->operands[i]->id] |= proa_is_float(node->operands[i]->type.dtype);
        for (int i = 0; i < node->region_count; i++) mark(node->regions[i], marks);
    }
}

const bool *proa_find_what_leads_to_rounding(proa_graph *graph) {
    bool *marks = proa_graph_alloc(graph, (size_t)graph->value_count, sizeof *marks);
    if (marks) mark(&graph->body, marks);
    return marks;
}
