/* The walk that the passes share. Values keep a count of their uses, and not a list: a replaced
 * value points to its successor, and each later node is brought up to date when it is reached. */
#include "device/device.h"
#include "graph/partition.h"
#include "passes/passes.h"

#include <math.h>
#include <string.h>

bool proa_is_for_device(const proa_graph *graph) {
    return graph->target && graph->target->device;
}

bool proa_is_for_cpu_alone(const proa_graph *graph) {
    return !graph->target || !(graph->target->device || graph->target->engine);
}

bool proa_is_dead(const proa_node *node) {
    for (int i = 0; i < node->result_count; i++)
        if (node->results[i]->uses) return false;
    return !node->next_stage && !node->op->is_collective;
}

void proa_remove_node(proa_graph *graph, proa_node *node) {
    proa_unlink_node(graph->region, node);
    for (; node; node = node->next) { /* `next` now joins the nodes that wait to be released */
        if (proa_partition_of(node)) proa_release_constants(&graph->budget, node->attrs.partition);
        for (int i = 0; i < node->operand_count; i++) {
            proa_value *operand = node->operands[i];
            if (--operand->uses) continue;
            proa_free_elements(&graph->budget, operand);
            if (!operand->producer || !proa_is_dead(operand->producer)) continue;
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
    for (proa_node *node = graph->region->first, *next; node && proa_graph_goes_on(graph);
         node = next) {
        for (int i = 0; i < node->operand_count; i++) update(&node->operands[i]);
        next = node->next;
        proa_value *result = node->results[0];
        if (node->next_stage || node->op->is_collective || node->result_count > 1 || !result->uses)
            continue;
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

bool proa_is_dense_layer(const proa_node *node) {
    if (!node || node->chain || node->results[0]->type.dtype != PROA_F32) return false;
    bool fits = node->op == &proa_op_conv
                    ? node->attrs.conv.groups == 1 && !node->attrs.conv.is_exact
                    : node->op == &proa_op_matmul && !node->attrs.matmul.is_exact &&
                          node->operands[1]->type.rank == 2;
    for (int i = 1; fits && i < node->operand_count; i++)
        fits = node->operands[i]->data && proa_static_count(&node->operands[i]->type) > 0;
    return fits;
}

bool proa_is_pointwise_conv(const proa_node *node) {
    const proa_window *window = &node->attrs.conv.window;
    bool fits = node->op == &proa_op_conv;
    for (int i = 0; fits && i < node->results[0]->type.rank - 2; i++)
        fits = window->size[i] == 1 && window->stride[i] == 1 &&
               proa_dim_is(window->before[i], 0) && proa_dim_is(window->after[i], 0);
    return fits;
}

bool proa_is_one_pixel(const proa_type *image) {
    for (int axis = 2; axis < image->rank; axis++)
        if (!proa_dim_is(image->dims[axis], 1)) return false;
    return true;
}

const proa_instruction *proa_made_by(const proa_value *value, proa_primitive primitive) {
    const proa_instruction *sole = proa_sole_instruction(value->producer);
    return sole && sole->primitive == primitive ? sole : NULL;
}

proa_value *proa_operand_of(const proa_value *value, int index) {
    const proa_instruction *sole = value->producer->chain->code;
    return value->producer->operands[index == 0 ? sole->x : index == 1 ? sole->y : sole->z];
}

static bool is_step_of_line(const proa_value *value, double *alpha, double *beta) {
    const proa_instruction *affine = proa_made_by(value, PROA_AFFINE);
    *alpha = affine ? affine->alpha : 1;
    *beta = affine ? affine->beta : 0;
    if (affine) return true;
    if (!proa_made_by(value, PROA_DIVIDE) || !proa_is_float(value->type.dtype) ||
        proa_operand_of(value, 0)->type.rank != value->type.rank ||
        proa_known_numbers(proa_operand_of(value, 1), alpha, 1) != 1)
        return false;
    *alpha = 1 / *alpha;
    return true;
}

proa_line proa_line_of(proa_value *value) {
    enum { MOST_STEPS = 8 };
    proa_line line = {value, 1, 0};
    double alpha, beta;
    for (int i = 0; i < MOST_STEPS && is_step_of_line(line.x, &alpha, &beta); i++) {
        alpha *= line.alpha;
        beta = beta * line.alpha + line.beta;
        if (!isnormal((float)alpha) || !isfinite((float)beta)) break;
        line = (proa_line){proa_operand_of(line.x, 0), alpha, beta};
    }
    return line;
}

proa_value *proa_add_zeros(proa_graph *graph, const proa_type *type) {
    proa_value *zeros = proa_add_blank_constant(graph, type);
    if (zeros)
        memset(zeros->data, 0, (size_t)proa_static_count(type) * proa_dtype_size(type->dtype));
    return zeros;
}

proa_value *proa_zero_bias(proa_graph *graph, proa_dim *channels) {
    return proa_add_zeros(graph, &(proa_type){.dtype = PROA_F32, .rank = 1, .dims = {channels}});
}

proa_value *proa_folded(proa_graph *graph, proa_value *x) {
    proa_value *constant = x && x->producer && !x->uses ? proa_fold(graph, x->producer) : NULL;
    if (constant) proa_remove_node(graph, x->producer);
    return constant ? constant : x;
}

proa_value *proa_reshape_constant(proa_graph *graph, proa_value *constant, proa_dim *const *dims,
                                  int rank) {
    proa_type type = {.dtype = constant->type.dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++) type.dims[axis] = dims[axis];
    proa_value *copy = proa_add_blank_constant(graph, &type);
    if (copy)
        memcpy(copy->data, constant->data,
               (size_t)proa_static_count(&type) * proa_dtype_size(type.dtype));
    return copy;
}
