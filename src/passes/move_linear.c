/* Uses the linearity of pointwise convolutions and matrix products: two in a row become one where
 * that is less work, and the mean of a layer's result is taken of its input instead. */
#include "ops/math.h"
#include "passes/passes.h"

#include <math.h>
#include <string.h>

enum {
    PASS_COST = 8,         /* of storing an element and loading it again, in multiplications */
    MOST_AT_LOAD = 1 << 24 /* multiplications that merging two layers may take */
};

/* ---- Layers ---- */

static bool is_pointwise(const proa_node *node) {
    return proa_is_dense_layer(node) &&
           (node->op == &proa_op_matmul || proa_is_pointwise_conv(node));
}

static int64_t outputs_of(const proa_node *layer) {
    return layer->operands[1]->type.dims[layer->op == &proa_op_matmul]->number;
}

static int64_t depth_of(const proa_node *layer) {
    return proa_static_count(&layer->operands[1]->type) / outputs_of(layer);
}

/* ---- Two layers in a row ---- */

/* c += a b, all in packed rows. */
static void add_product(int64_t rows, int64_t depth, int64_t columns, const float *a,
                        const float *restrict b, float *restrict c) {
    for (int64_t row = 0; row < rows; row++, c += columns)
        for (int64_t k = 0; k < depth; k++) {
            float factor = *a++;
            for (int64_t i = 0; i < columns; i++) c[i] += factor * b[k * columns + i];
        }
}

/* Puts `second` on a layer's weights or bias, which have `depth` elements for each output. Returns
 * false if some element is then not finite. */
static bool apply(const proa_node *second, int64_t depth, const float *from, float *to) {
    int64_t middle = depth_of(second), outputs = outputs_of(second);
    const float *weights = second->operands[1]->data;
    if (second->op == &proa_op_conv)
        add_product(outputs, middle, depth, weights, from, to);
    else
        add_product(depth, middle, outputs, from, weights, to);
    bool is_finite = true;
    for (int64_t i = 0; i < outputs * depth; i++) is_finite &= isfinite(to[i]) != 0;
    return is_finite;
}

static proa_value *merge(proa_graph *graph, proa_node *second, void *unused) {
    (void)unused;
    if (!is_pointwise(second)) return NULL;
    const proa_node *first = proa_private_producer(second->operands[0], second->op);
    if (!proa_is_dense_layer(first) || first->stream != second->stream) return NULL;
    int64_t depth = depth_of(first), middle = outputs_of(first), outputs = outputs_of(second);
    if ((double)depth * (double)middle * (double)outputs > MOST_AT_LOAD ||
        depth * outputs > (depth + PASS_COST + outputs) * middle)
        return NULL;

    proa_type type = first->operands[1]->type;
    proa_dim *channels = proa_dim_constant(&graph->dims, outputs);
    type.dims[second->op == &proa_op_matmul] = channels;
    proa_value *weights = proa_add_zeros(graph, &type);
    proa_value *bias =
        proa_add_zeros(graph, &(proa_type){.dtype = PROA_F32, .rank = 1, .dims = {channels}});
    if (!bias) return NULL;
    if (second->operand_count > 2)
        memcpy(bias->data, second->operands[2]->data, (size_t)outputs * sizeof(float));
    if (!apply(second, depth, first->operands[1]->data, weights->data) ||
        (first->operand_count > 2 && !apply(second, 1, first->operands[2]->data, bias->data)))
        return NULL;
    return proa_build(graph, first->op, (proa_value *[]){first->operands[0], weights, bias}, 3,
                      &first->attrs);
}

/* ---- Squeeze and excitation ---- */

static bool is_otherwise_read_by_maps(const proa_value *value, const proa_node *reader) {
    int left = value->uses - 1;
    for (const proa_node *node = value->producer->next; node && left; node = node->next)
        for (int i = 0; node != reader && i < node->operand_count; i++) {
            if (node->operands[i] != value) continue;
            if (node->op != &proa_op_map) return false;
            left--;
        }
    return !left;
}

/* The maps that read the layer's result can then be its epilogue, though they wait for the mean. */
static proa_value *take_mean_sooner(proa_graph *graph, const proa_node *mean) {
    const proa_node *layer = mean->operands[0]->producer;
    if (mean->chain || mean->attrs.reduce.reduction != PROA_REDUCE_MEAN || !is_pointwise(layer) ||
        layer->op != &proa_op_conv || mean->attrs.reduce.axes & 2 ||
        depth_of(layer) > outputs_of(layer) || !is_otherwise_read_by_maps(mean->operands[0], mean))
        return NULL;
    proa_value *operands[] = {proa_build(graph, mean->op, layer->operands, 1, &mean->attrs),
                              layer->operands[1], layer->operands[layer->operand_count - 1]};
    return proa_build(graph, layer->op, operands, layer->operand_count, &layer->attrs);
}

/* It has one element for each channel, none of them negative, so adding 1 cancels nothing. */
static bool is_gate(const proa_value *gate) {
    const proa_instruction *clamp = proa_made_by(gate, PROA_CLAMP);
    bool fits = gate->type.rank > 2 && (proa_made_by(gate, PROA_SIGMOID) ||
                                        (clamp && 0 <= clamp->alpha && 0 <= clamp->beta));
    return fits && proa_is_one_pixel(&gate->type);
}

/* x + x * gate is x * (gate + 1). */
static proa_value *add_to_gate(proa_graph *graph, const proa_value *sum) {
    for (int i = 0; i < 4; i++) {
        proa_value *x = proa_operand_of(sum, i / 2), *product = proa_operand_of(sum, !(i / 2));
        if (product->uses != 1 || !proa_made_by(product, PROA_MULTIPLY) ||
            proa_operand_of(product, i % 2) != x)
            continue;
        proa_value *gate = proa_operand_of(product, !(i % 2));
        if (is_gate(gate))
            return proa_binary(graph, PROA_MULTIPLY, x, proa_affine(graph, gate, 1, 1));
    }
    return NULL;
}

static proa_value *move(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    const proa_value *result = node->results[0];
    if (result->type.dtype != PROA_F32) return NULL;
    if (node->op == &proa_op_reduce) return take_mean_sooner(graph, node);
    return proa_made_by(result, PROA_ADD) ? add_to_gate(graph, result) : NULL;
}

void proa_move_linear_ops(proa_graph *graph) {
    proa_rewrite(graph, merge, NULL);
    proa_rewrite(graph, move, NULL);
}
