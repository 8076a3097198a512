/* Computes at load what does not depend on the inputs. */
#include "passes/passes.h"

/* A larger result that outgrows its operands is cheaper to make in each run than to keep. */
enum { SMALL_RESULT = 1 << 16 };

static proa_value *fold(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    double elements = 0;
    for (int i = 0; i < node->operand_count; i++)
        elements += (double)proa_static_count(&node->operands[i]->type);
    double result = (double)proa_static_count(&node->results[0]->type);
    return result > SMALL_RESULT && result > elements ? NULL : proa_fold(graph, node);
}

/* A value that a region captures may have become a constant, which it can use directly. */
static void uncapture_constants(const proa_region *region) {
    for (int i = region->carried_count; region->owner && i < region->input_count; i++) {
        proa_value *input = region->inputs[i];
        proa_value *captured = region->owner->operands[region->first_operand + i];
        if (!captured->is_constant) continue;
        input->replacement = captured;
        captured->uses += input->uses;
        input->uses = 0;
    }
}

void proa_fold_constants(proa_graph *graph) {
    uncapture_constants(graph->region);
    proa_rewrite(graph, fold, NULL);
}
