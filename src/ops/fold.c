/* Runs a node at build time. */
#include "graph/run.h"
#include "ops/support.h"

#include <stdlib.h>

static bool has_static_attrs(const proa_node *node) {
    for (const proa_attr_field *field = node->op->attrs; field && field->name; field++) {
        int count;
        proa_dim *const *dims = proa_attr_items(node, field, &count);
        for (int i = 0; field->type == PROA_ATTR_DIM && i < count; i++)
            if (!proa_dim_is_constant(dims[i])) return false;
    }
    return proa_static_count(&node->results[0]->type) >= 0;
}

static proa_array packed_array(const proa_type *type, proa_dtype dtype, void *data) {
    proa_array like = {.dtype = dtype == PROA_DTYPE_COUNT ? type->dtype : dtype,
                       .rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++) like.shape[axis] = type->dims[axis]->number;
    return proa_in_rows(&like, data);
}

bool proa_evaluate(proa_graph *graph, const proa_node *node, proa_dtype dtype,
                   void *const *operands, void *result) {
    if (!has_static_attrs(node)) return false;
    int count = node->operand_count;
    proa_array *arrays = malloc(((size_t)count + 1) * sizeof *arrays);
    if (!arrays) return proa_graph_fail_memory(graph);
    for (int i = 0; i < count; i++)
        arrays[i] = packed_array(&node->operands[i]->type, dtype, operands[i]);
    arrays[count] = packed_array(&node->results[0]->type, dtype, result);
    proa_run_state run = {.error = &(proa_error){PROA_OK, ""}, .budget = graph->budget};
    if (proa_array_count(&arrays[count]))
        proa_run_reference(&(proa_launch){node, arrays, arrays + count, .threads = 1, .run = &run});
    free(arrays);
    if (!proa_graph_goes_on(graph)) return false;
    return !run.has_failed; /* a branch that is never taken may hold a node that would fail */
}

proa_value *proa_fold(proa_graph *graph, const proa_node *node) {
    for (int i = 0; i < node->operand_count; i++)
        if (!node->operands[i]->data) return NULL;
    if (node->op->needs_run || !has_static_attrs(node)) return NULL;
    void **operands = proa_graph_alloc(graph, (size_t)node->operand_count, sizeof(void *));
    proa_value *constant = proa_add_blank_constant(graph, &node->results[0]->type);
    if (!constant) return NULL;
    for (int i = 0; i < node->operand_count; i++) operands[i] = node->operands[i]->data;
    return proa_evaluate(graph, node, PROA_DTYPE_COUNT, operands, constant->data) ? constant : NULL;
}
