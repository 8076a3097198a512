#include "exec/plan.h"

#include <stdlib.h>

static int add_buffer(proa_plan *plan, const proa_value *owner) {
    proa_dims *dims = &plan->graph->dims;
    proa_dim *count = proa_dim_product(dims, owner->type.dims, owner->type.rank);
    plan->buffers[plan->buffer_count] = (proa_buffer){
        .owner = owner,
        .bytes = proa_dim_linear(dims, count, (int64_t)proa_dtype_size(owner->type.dtype), 0),
        .first_step = -1};
    plan->locations[owner->id] = (proa_location){plan->buffer_count, dims->zero};
    return plan->buffer_count++;
}

/* Follows a value's bases to the buffer that it lies in. `path` has room for every value. */
static proa_buffer *locate(proa_plan *plan, const proa_value *value, const proa_value **path) {
    int depth = 0;
    for (; plan->locations[value->id].buffer < 0 && value->storage.base;
         value = value->storage.base)
        path[depth++] = value;
    if (plan->locations[value->id].buffer < 0) add_buffer(plan, value);
    proa_location location = plan->locations[value->id];
    while (depth--) {
        location.offset =
            proa_dim_add(&plan->graph->dims, location.offset, path[depth]->storage.offset);
        plan->locations[path[depth]->id] = location;
    }
    return &plan->buffers[location.buffer];
}

static void find_buffers(proa_plan *plan) {
    proa_graph *graph = plan->graph;
    size_t count = (size_t)graph->value_count;
    plan->locations = proa_graph_alloc(graph, count, sizeof *plan->locations);
    plan->buffers = proa_graph_alloc(graph, count, sizeof *plan->buffers);
    const proa_value **path = proa_graph_alloc(graph, count, sizeof(proa_value *));
    if (!path) return;
    for (size_t id = 0; id < count; id++) plan->locations[id].buffer = -1;
    for (int i = 0; i < graph->input_count; i++) add_buffer(plan, graph->inputs[i]);
    for (int i = 0; i < graph->output_count; i++) add_buffer(plan, graph->outputs[i].value);

    for (int s = 0; s < plan->step_count; s++) {
        const proa_node *node = plan->steps[s].node;
        int arrays = node->operand_count + node->result_count;
        plan->most_arrays = (int)proa_max(plan->most_arrays, arrays);
        for (int i = 0; i < arrays; i++) {
            proa_buffer *buffer = locate(plan, proa_node_value(node, i), path);
            if (buffer->first_step < 0) buffer->first_step = s;
            buffer->last_step = s;
        }
    }
}

static const char *make_label(proa_graph *graph, const proa_node *node) {
    enum { ROOM = 256 };
    char *label = proa_graph_alloc(graph, ROOM, 1);
    FILE *out = label ? fmemopen(label, ROOM - 1, "w") : NULL;
    if (!out) return proa_graph_fail(graph, PROA_NO_MEMORY, "out of memory");
    proa_node_print_label(out, node);
    fclose(out);
    return label;
}

static void free_if_unused(proa_value *value) {
    if (value->uses) return;
    free(value->data);
    value->data = NULL;
}

/* A constant's elements go as soon as its last user has packed them, so that loading never holds a
 * whole model twice. */
static void add_step(proa_plan *plan, const proa_node *node) {
    proa_step *step = &plan->steps[plan->step_count++];
    proa_preparation preparation = {.node = node, .store = &plan->store};
    step->node = node;
    step->kernel = proa_select_kernel(node);
    step->label = make_label(plan->graph, node);
    if (step->kernel->prepare && !step->kernel->prepare(&preparation))
        proa_graph_fail(plan->graph, PROA_NO_MEMORY, "out of memory");
    step->state = preparation.state;
    for (int i = 0; preparation.absorbed >> i; i++) {
        if (!(preparation.absorbed >> i & 1)) continue;
        node->operands[i]->uses--;
        free_if_unused(node->operands[i]);
    }
}

proa_code proa_plan_create(proa_plan *plan, proa_graph *graph, const proa_device *device) {
    *plan = (proa_plan){.graph = graph, .store.device = device};
    for (proa_value *value = graph->constants; value; value = value->next_constant)
        free_if_unused(value);
    plan->steps = proa_graph_alloc(graph, (size_t)graph->value_count, sizeof *plan->steps);
    PROA_EACH_NODE (node, &graph->body) {
        proa_value *result = node->results[0];
        result->type.place = device;
        bool is_view = node->op->layout_rule == PROA_RULE_VIEW && result->storage.base;
        if (!is_view && !graph->error.code) add_step(plan, node);
    }
    find_buffers(plan);
    if (!graph->error.code) proa_plan_memory(plan);
    return graph->error.code;
}

void proa_plan_free(proa_plan *plan) {
    proa_store_free(&plan->store);
    proa_graph_free(plan->graph);
}
