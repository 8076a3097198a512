/* The walk that the passes share. Values keep a count of their uses, and not a list: a replaced
 * value points to its successor, and each later node is brought up to date when it is reached. */
#include "passes/passes.h"

#include <stdlib.h>

void proa_remove_node(proa_graph *graph, proa_node *node) {
    proa_unlink_node(graph->region, node);
    for (; node; node = node->next) { /* `next` now joins the nodes that wait to be released */
        for (int i = 0; i < node->operand_count; i++) {
            proa_value *operand = node->operands[i];
            if (--operand->uses) continue;
            free(operand->data);
            operand->data = NULL;
            if (!operand->producer || operand->producer->next_stage) continue;
            proa_unlink_node(graph->region, operand->producer);
            operand->producer->next = node->next;
            node->next = operand->producer;
        }
    }
}

static void update(proa_value **use) {
    while ((*use)->replacement) *use = (*use)->replacement;
}

void proa_rewrite(proa_graph *graph, proa_rule *rule, void *state) {
    for (proa_node *node = graph->region->first, *next; node && !graph->error.code; node = next) {
        for (int i = 0; i < node->operand_count; i++) update(&node->operands[i]);
        next = node->next;
        proa_value *result = node->results[0];
        if (node->next_stage || !result->uses) continue;
        int first_new = graph->value_count;
        graph->cursor = node;
        graph->origin = node->origin;
        proa_value *replacement = rule(graph, node, state);
        if (!replacement) continue;

        result->replacement = replacement;
        replacement->uses += result->uses;
        result->uses = 0;
        proa_remove_node(graph, node);
        if (replacement->id >= first_new && replacement->producer) next = replacement->producer;
    }
    for (int i = 0; i < graph->region->output_count; i++) update(&graph->region->outputs[i].value);
    graph->cursor = NULL;
    graph->origin = NULL;
}

proa_node *proa_private_producer(const proa_value *value, const proa_op *op) {
    proa_node *node = value->producer;
    return node && node->op == op && !node->chain && value->uses == 1 ? node : NULL;
}

const proa_instruction *proa_made_by(const proa_value *value, proa_primitive primitive) {
    const proa_instruction *sole = proa_sole_instruction(value->producer);
    return sole && sole->primitive == primitive ? sole : NULL;
}
