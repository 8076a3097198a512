/* Removes nodes that no output depends on. */
#include "passes/passes.h"

void proa_remove_dead_code(proa_graph *graph) {
    /* Removing a node removes only earlier ones with it, so the next one is safe to hold. */
    for (proa_node *node = graph->region->first, *next; node; node = next) {
        next = node->next;
        if (proa_is_dead(node)) proa_remove_node(graph, node);
    }
}
