/* Folds a constant scale or shift of each channel into the weights and bias of the convolution or
 * matrix product before it. Biases, batch norms and scalar affines all arrive in this form. */
#include "ops/math.h"
#include "passes/gradients.h"
#include "passes/passes.h"

#include <math.h>

/* Channel c becomes c * scales[c * scale_step] + shifts[c * shift_step]. */
typedef struct channel_affine {
    const float *scales, *shifts;
    int64_t scale_step, shift_step;
} channel_affine;

static int channel_axis(const proa_node *linear) {
    return linear->op == &proa_op_matmul ? linear->results[0]->type.rank - 1 : 1;
}

/* The producer of a value, if it is a linear op whose weights and bias may be changed. */
static proa_node *linear_producer(const proa_value *value) {
    proa_node *node = proa_private_producer(value, &proa_op_conv);
    if (!node) node = proa_private_producer(value, &proa_op_conv_transpose);
    if (!node) node = proa_private_producer(value, &proa_op_matmul);
    if (!node || value->type.dtype != PROA_F32) return NULL;
    for (int i = 1; i < node->operand_count; i++)
        if (!node->operands[i]->data || !proa_static_count(&node->operands[i]->type)) return NULL;
    return node;
}

/* 1 if a constant has an element for each channel, 0 if it has one for all, and otherwise -1. */
static int64_t channel_step(const proa_value *constant, const proa_node *linear) {
    const proa_type *result = &linear->results[0]->type;
    int64_t count = proa_static_count(&constant->type);
    int axis = channel_axis(linear) - (result->rank - constant->type.rank);
    if (!constant->data || constant->type.rank > result->rank) return -1;
    if (count == 1) return 0;
    bool per_channel = axis >= 0 && proa_dim_is(constant->type.dims[axis], count) &&
                       proa_dim_is(result->dims[channel_axis(linear)], count);
    return per_channel ? 1 : -1;
}

static proa_value *writable(proa_graph *graph, proa_value *constant) {
    if (constant->uses == 1) return constant;
    return proa_reshape_constant(graph, constant, constant->type.dims, constant->type.rank);
}

static void scale_weights(const proa_node *linear, proa_value *weights, int64_t channels,
                          const channel_affine *affine) {
    /* The weights are [groups, repeats, channels / groups, run] in memory. */
    int64_t count = proa_static_count(&weights->type), groups = 1, repeats = 1;
    if (linear->op == &proa_op_matmul) repeats = count / channels;
    if (linear->op == &proa_op_conv_transpose) {
        groups = linear->attrs.conv.groups;
        repeats = weights->type.dims[0]->number / groups;
    }
    int64_t run = count / repeats / channels, width = channels / groups;
    float *weight = weights->data;
    for (int64_t row = 0; row < groups * repeats; row++)
        for (int64_t c = row / repeats * width, end = c + width; c < end; c++, weight += run) {
            float scale = affine->scales[c * affine->scale_step];
            for (int64_t i = 0; i < run; i++) weight[i] *= scale;
        }
}

static proa_value *absorb(proa_graph *graph, const proa_node *linear,
                          const channel_affine *affine) {
    proa_dim *channels = linear->results[0]->type.dims[channel_axis(linear)];
    bool scales = false;
    for (int64_t c = 0; c < channels->number; c++) {
        if (!isfinite(affine->scales[c * affine->scale_step])) return NULL;
        scales |= affine->scales[c * affine->scale_step] != 1;
    }
    if (scales && proa_is_exact(linear)) return NULL;
    proa_value *weights = scales ? writable(graph, linear->operands[1]) : linear->operands[1];
    proa_value *bias = proa_add_blank_constant(
        graph, &(proa_type){.dtype = PROA_F32, .rank = 1, .dims = {channels}});
    if (!bias) return NULL;
    if (scales) scale_weights(linear, weights, channels->number, affine);
    const float *old = linear->operand_count > 2 ? linear->operands[2]->data : NULL;
    for (int64_t c = 0; c < channels->number; c++)
        ((float *)bias->data)[c] = (old ? old[c] * affine->scales[c * affine->scale_step] : 0) +
                                   affine->shifts[c * affine->shift_step];
    graph->origin = linear->origin;
    proa_node folded = *linear;
    folded.operands = (proa_value *[]){linear->operands[0], weights, bias};
    folded.operand_count = 3;
    proa_value *result = proa_add_node(graph, &folded);
    if (result) result->producer->stream = linear->stream; /* even if that is the default */
    return result;
}

static proa_value *fold(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    const proa_instruction *sole = proa_sole_instruction(node);
    for (int i = 0; sole && i < node->operand_count; i++) {
        const proa_node *linear = linear_producer(node->operands[i]);
        if (!linear) continue;
        proa_line line = proa_line_of(node->results[0]);
        if (line.x == node->operands[i])
            return absorb(
                graph, linear,
                &(channel_affine){&(float){(float)line.alpha}, &(float){(float)line.beta}, 0, 0});
        const proa_value *other = node->operands[node->operand_count - 1 - i];
        int64_t step = channel_step(other, linear);
        if (step >= 0 && sole->primitive == PROA_ADD)
            return absorb(graph, linear, &(channel_affine){&(float){1}, other->data, 0, step});
        if (step >= 0 && sole->primitive == PROA_MULTIPLY)
            return absorb(graph, linear, &(channel_affine){other->data, &(float){0}, step, 0});
    }
    return NULL;
}

static proa_value *fold_variables(proa_graph *graph, proa_node *node, void *with_input) {
    return proa_fold_layer(graph, node->results[0], *(bool *)with_input);
}

void proa_fold_affines(proa_graph *graph) {
    proa_rewrite(graph, fold, NULL);
    /* Inputs come second, as a layer may then be a sum, into which nothing more would fold. */
    proa_rewrite(graph, fold_variables, &(bool){false});
    proa_rewrite(graph, fold_variables, &(bool){true});
}
