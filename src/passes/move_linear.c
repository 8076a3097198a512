/* Uses the linearity of convolutions and matrix products: two in a row, or side by side,
 * become one where that is less work, and the mean of a layer's result is taken of its input
 * instead. */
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
    proa_value *bias = proa_zero_bias(graph, channels);
    if (!bias) return NULL;
    if (second->operand_count > 2)
        memcpy(bias->data, second->operands[2]->data, (size_t)outputs * sizeof(float));
    if (!apply(second, depth, first->operands[1]->data, weights->data) ||
        (first->operand_count > 2 && !apply(second, 1, first->operands[2]->data, bias->data)))
        return NULL;
    return proa_build(graph, first->op, (proa_value *[]){first->operands[0], weights, bias}, 3,
                      &first->attrs);
}

/* ---- Two convolutions side by side ---- */

/* Finds where one's window lies inside another's, for the same pixel of the same image. */
static bool find_within(const proa_node *small, const proa_node *large, int64_t corner[2]) {
    if (!proa_is_dense_layer(small) || !proa_is_dense_layer(large) ||
        small->operands[0] != large->operands[0] || small->stream != large->stream ||
        small->results[0]->type.rank != 4 ||
        !proa_same_shape(&small->results[0]->type, &large->results[0]->type))
        return false;
    const proa_window *a = &small->attrs.conv.window, *b = &large->attrs.conv.window;
    for (int axis = 0; axis < 2; axis++) {
        if (!proa_dim_is_constant(a->before[axis]) || !proa_dim_is_constant(b->before[axis]) ||
            a->stride[axis] != b->stride[axis] || a->dilation[axis] != 1 || b->dilation[axis] != 1)
            return false;
        corner[axis] = b->before[axis]->number - a->before[axis]->number;
        if (corner[axis] < 0 || corner[axis] + a->size[axis] > b->size[axis]) return false;
    }
    return true;
}

static void add_filter(const proa_node *conv, const int64_t corner[2], const int64_t size[2],
                       float *filter, float *bias) {
    const int64_t *own = conv->attrs.conv.window.size;
    const float *from = conv->operands[1]->data;
    int64_t planes = proa_static_count(&conv->operands[1]->type) / own[0] / own[1];
    for (int64_t plane = 0; plane < planes; plane++)
        for (int64_t y = 0; y < own[0]; y++)
            for (int64_t x = 0; x < own[1]; x++)
                filter[(plane * size[0] + corner[0] + y) * size[1] + corner[1] + x] += *from++;
    for (int64_t i = 0; conv->operand_count > 2 && i < outputs_of(conv); i++)
        bias[i] += ((const float *)conv->operands[2]->data)[i];
}

static proa_value *merge_branches(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    const proa_value *sum = node->results[0];
    for (int i = 0; i < 2 && proa_made_by(sum, PROA_ADD); i++) {
        const proa_node *small = proa_private_producer(proa_operand_of(sum, i), &proa_op_conv);
        const proa_node *large = proa_private_producer(proa_operand_of(sum, !i), &proa_op_conv);
        int64_t corner[2];
        if (small == large || !find_within(small, large, corner)) continue;
        proa_value *filter = proa_add_zeros(graph, &large->operands[1]->type);
        proa_value *bias = proa_zero_bias(graph, sum->type.dims[1]);
        if (!bias) return NULL;
        const int64_t *size = large->attrs.conv.window.size;
        add_filter(large, (int64_t[]){0, 0}, size, filter->data, bias->data);
        add_filter(small, corner, size, filter->data, bias->data);
        return proa_build(graph, large->op, (proa_value *[]){large->operands[0], filter, bias}, 3,
                          &large->attrs);
    }
    return NULL;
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
    proa_rewrite(graph, merge_branches, NULL);
    proa_rewrite(graph, merge, NULL);
    proa_rewrite(graph, move, NULL);
}
