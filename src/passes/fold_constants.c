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

void proa_fold_constants(proa_graph *graph) {
    proa_rewrite(graph, fold, NULL);
}
