/* Has each update of state computed straight into the state's memory. Where that would overwrite
 * what is still to be read, it is computed elsewhere, and copied there last of all. */
#include "passes/passes.h"

#include <string.h>

static const proa_value *owner_of(const proa_value *value) {
    while (value->storage.base) value = value->storage.base;
    return value;
}

static bool starts_its_owner(const proa_value *value) {
    for (; value->storage.base; value = value->storage.base)
        if (!proa_dim_is(value->storage.offset, 0)) return false;
    return true;
}

/* Whether an operand could be overwritten, were it and the result given one owner. */
static bool lies_under_result(const proa_node *node, int index) {
    const proa_value *x = node->operands[index], *result = node->results[0];
    return node->op->in_place && (index == 0 || node->op->fusion == PROA_FUSE_MAP) &&
           proa_same_shape(&x->type, &result->type) && x->type.dtype == result->type.dtype &&
           starts_its_owner(x) && starts_its_owner(result) &&
           !memcmp(x->storage.strides, result->storage.strides,
                   (size_t)x->type.rank * sizeof(proa_dim *));
}

static bool can_overwrite(const proa_region *body, const proa_output *update) {
    bool is_written = false;
    PROA_EACH_NODE (node, body) {
        bool is_view = node->op->layout_rule == PROA_RULE_VIEW && !node->region_count;
        if (is_view && owner_of(node->operands[0]) == owner_of(node->results[0])) continue;
        bool writes = false;
        for (int i = 0; i < node->result_count; i++)
            writes |= owner_of(node->results[i]) == update->value;
        if (writes && is_view) return false; /* with a base, it would be taken to need no kernel */
        for (int i = 0; i < node->operand_count; i++) {
            if (owner_of(node->operands[i]) != update->state) continue;
            /* A result of control flow may be one of its operands, and be read at any time. */
            if (is_written || node->region_count || (writes && !lies_under_result(node, i)))
                return false;
        }
        is_written |= writes;
    }
    return true;
}

void proa_place_updates(proa_graph *graph) {
    for (int i = 0; i < graph->body.output_count && !graph->error.code; i++) {
        proa_output *update = &graph->body.outputs[i];
        if (!update->state) continue;
        graph->origin = update->name;
        if (!can_overwrite(&graph->body, update)) {
            proa_value *copy = proa_add_node(
                graph, &(proa_node){&proa_op_copy, .operands = &update->value, .operand_count = 1});
            if (!copy) return;
            update->value->uses--;
            (update->value = copy)->uses++;
        }
        update->value->storage.base = update->state;
    }
    graph->origin = NULL;
}
