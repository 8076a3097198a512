/* Checks what every pass must leave true. A failure is a fault in proa, never in a model. */
#include "graph/partition.h"

#include <stdlib.h>
#include <string.h>

typedef struct verifier {
    proa_graph *graph;
    struct {
        bool in_scope;
        int uses;
    } * values;
} verifier;

static void expect(verifier *v, bool holds, const char *fault, const proa_value *value) {
    if (!holds) proa_graph_fail(v->graph, PROA_INTERNAL, "%%%d %s", value->id, fault);
}

static void use(verifier *v, const proa_value *value) {
    bool is_here = v->values[value->id].in_scope && value->region == v->graph->region;
    expect(v, value->is_constant || is_here, "is not defined here", value);
    v->values[value->id].uses++;
}

static void verify_chain(verifier *v, const proa_node *node) {
    const proa_chain *chain = node->chain;
    const proa_value *result = node->results[0];
    bool is_map = node->op->fusion == PROA_FUSE_MAP;
    if (!chain) {
        expect(v, !is_map, "has a bad chain", result);
        return;
    }
    is_map |= node->op->fusion == PROA_FUSE_REDUCTION;
    expect(v, is_map || node->op->fusion == PROA_FUSE_ANCHOR, "cannot have a chain", result);
    expect(v,
           chain->length > 0 && chain->length <= PROA_MAX_CHAIN_LENGTH &&
               (!is_map || chain->input_count == node->operand_count),
           "has a bad chain", result);
    for (int i = 0; i < chain->length && !v->graph->error.code; i++) {
        int x = chain->code[i].x, y = chain->code[i].y, z = chain->code[i].z;
        expect(v,
               proa_min(x, proa_min(y, z)) >= 0 &&
                   proa_max(x, proa_max(y, z)) < chain->input_count + i,
               "reads a register that is not set", result);
    }
}

/* Bounds only tighten, so a symbolic dim may now have a simpler form than it was given. */
static void verify_type(verifier *v, proa_node *node) {
    const proa_value *result = node->results[0];
    proa_type type;
    if (v->graph->error.code || !proa_infer(v->graph, node, &type)) return;
    for (int i = 0; i < node->operand_count; i++)
        expect(v,
               (node->operands[i]->type.place != result->type.place) ==
                   (strcmp(node->op->name, "transfer") == 0),
               "has an operand in the wrong place", result);
    expect(v, type.dtype == result->type.dtype && type.rank == result->type.rank,
           "has the wrong type", result);
    int64_t inferred = proa_static_count(&type), declared = proa_static_count(&result->type);
    expect(v, inferred < 0 || declared < 0 || proa_same_shape(&type, &result->type),
           "has the wrong shape", result);
}

static void verify_partition(verifier *v, const proa_node *node) {
    const proa_subgraph *subgraph = &node->attrs.partition->subgraph;
    const proa_value *first = node->results[0];
    expect(v,
           subgraph->input_count == node->operand_count &&
               subgraph->output_count == node->result_count,
           "has other ports than its subgraph", first);
    for (int i = 0; i < node->result_count && !v->graph->error.code; i++)
        expect(v,
               node->results[i]->id == subgraph->outputs[i] &&
                   node->results[i]->type.place == first->type.place,
               "is not where its subgraph puts it", node->results[i]);
    for (int n = 0; n < subgraph->node_count; n++)
        for (int i = 0; i < subgraph->nodes[n]->operand_count; i++)
            if (subgraph->nodes[n]->operands[i]->is_constant)
                use(v, subgraph->nodes[n]->operands[i]);
}

static void verify_region(verifier *v, proa_region *region) {
    proa_graph *graph = v->graph;
    graph->region = region;
    for (int i = 0; i < region->input_count; i++) v->values[region->inputs[i]->id].in_scope = true;
    const proa_node *previous = NULL;
    PROA_EACH_NODE (node, region) {
        proa_value *result = node->results[0];
        graph->origin = node->origin;
        expect(v, node->previous == previous && (node->next || node == region->last),
               "is badly linked", result);
        previous = node;
        for (int i = 0; i < node->operand_count; i++) use(v, node->operands[i]);
        verify_chain(v, node);
        if (proa_partition_of(node)) verify_partition(v, node);
        for (int i = 0; i < node->region_count; i++) verify_region(v, node->regions[i]);
        graph->region = region;
        if (!node->region_count) verify_type(v, node);
        if (graph->error.code) return;
        for (int i = 0; i < node->result_count; i++) {
            result = node->results[i];
            expect(v, result->producer == node && !v->values[result->id].in_scope,
                   "is defined twice", result);
            v->values[result->id].in_scope = true;
        }
    }
    for (int i = 0; i < region->output_count; i++) use(v, region->outputs[i].value);
    PROA_EACH_NODE (node, region)
        for (int i = 0; i < node->result_count; i++) {
            const proa_value *result = node->results[i];
            graph->origin = node->origin;
            expect(v, result->uses == v->values[result->id].uses, "has a wrong use count", result);
            v->values[result->id].in_scope = false;
        }
}

proa_code proa_graph_verify(proa_graph *graph) {
    if (graph->error.code) return graph->error.code;
    verifier v = {graph, calloc((size_t)graph->value_count + 1, sizeof *v.values)};
    if (!v.values) return proa_fail_memory(&graph->error);
    /* Inference repeats its checks, which go on a list that is thrown away. */
    proa_check *checks = graph->checks;
    int check_count = graph->check_count;
    graph->check_count = 0;
    verify_region(&v, &graph->body);
    graph->region = &graph->body;
    graph->checks = checks;
    graph->check_count = check_count;
    graph->origin = NULL;
    for (const proa_value *value = graph->constants; value; value = value->next_constant)
        expect(&v, value->uses == v.values[value->id].uses, "has a wrong use count", value);
    free(v.values);
    return graph->error.code;
}
