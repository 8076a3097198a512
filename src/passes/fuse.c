/* Grows each elementwise node backwards over its producers, by their fusion class:
 *
 *   map        the two chains become one
 *   anchor     the chain becomes the anchor's epilogue
 *   injective  if its index map only repeats elements, the chain reads the smaller tensor; and a
 *              view of a map becomes a map of views, whose strides the layout pass composes
 *
 * A reduction then takes the map before it as its prologue. */
#include "device/device.h"
#include "ops/pyramid.h"
#include "passes/passes.h"

#include <string.h>

enum { MOST_OWN_OPERANDS = PROA_FIRST_LEVEL + PROA_MOST_LEVELS, MOST_VIEWS = 8 };

/* A chain being put together. A NULL input is what the anchor computed. */
typedef struct draft {
    proa_chain chain;
    proa_value *inputs[PROA_MAX_CHAIN_INPUTS];
} draft;

/* Returns the input's register, or -1 if there is no room. */
static int add_input(draft *d, proa_value *value, const uint8_t *stretch) {
    int index = 0;
    for (; index < d->chain.input_count; index++)
        if (d->inputs[index] == value && !memcmp(d->chain.stretch[index], stretch, PROA_MAX_RANK))
            return index;
    if (index == PROA_MAX_CHAIN_INPUTS) return -1;
    d->inputs[index] = value;
    memcpy(d->chain.stretch[index], stretch, PROA_MAX_RANK);
    return d->chain.input_count++;
}

/* Adds the inputs of a node's chain, save `fused`, and notes the register that each one gets. */
static bool add_inputs(draft *d, const proa_node *node, const proa_value *fused, int *registers) {
    const proa_chain *chain = node->chain;
    for (int i = 0; i < chain->input_count; i++) {
        bool is_anchor = i == 0 && node->op->fusion == PROA_FUSE_ANCHOR;
        proa_value *input = node->operands[node->operand_count - chain->input_count + i];
        if (input == fused) continue;
        if ((registers[i] = add_input(d, is_anchor ? NULL : input, chain->stretch[i])) < 0)
            return false;
    }
    return true;
}

static void add_code(draft *d, const proa_chain *chain, int *registers) {
    for (int i = 0; i < chain->length; i++) {
        proa_instruction instruction = chain->code[i];
        instruction.x = registers[instruction.x];
        instruction.y = registers[instruction.y];
        instruction.z = registers[instruction.z];
        registers[chain->input_count + i] = d->chain.input_count + d->chain.length;
        d->chain.code[d->chain.length++] = instruction;
    }
}

static proa_value *merge(proa_graph *graph, const proa_node *producer, const proa_node *node) {
    static const proa_chain no_epilogue = {.input_count = 1};
    proa_node merged = *producer;
    if (!merged.chain) merged.chain = &no_epilogue;
    const proa_value *fused = producer->results[0];
    draft d = {0};
    int first[PROA_CHAIN_REGISTERS] = {0}, second[PROA_CHAIN_REGISTERS] = {0};
    if (merged.chain->length + node->chain->length > PROA_MAX_CHAIN_LENGTH ||
        !add_inputs(&d, &merged, NULL, first) || !add_inputs(&d, node, fused, second))
        return NULL;
    add_code(&d, merged.chain, first);
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i] == fused)
            second[i] = d.chain.length ? d.chain.input_count + d.chain.length - 1 : 0;
    add_code(&d, node->chain, second);

    proa_value *operands[MOST_OWN_OPERANDS + PROA_MAX_CHAIN_INPUTS];
    int count = producer->op->fusion == PROA_FUSE_ANCHOR ? proa_own_operands(producer) : 0;
    memcpy(operands, producer->operands, (size_t)count * sizeof(proa_value *));
    for (int i = 0; i < d.chain.input_count; i++)
        if (d.inputs[i]) operands[count++] = d.inputs[i];
    merged.operands = operands;
    merged.operand_count = count;
    merged.chain = &d.chain;
    graph->origin = producer->origin;
    return proa_add_node(graph, &merged);
}

static proa_value *with_operand(proa_graph *graph, const proa_node *node, int index,
                                proa_value *operand, const proa_chain *chain) {
    proa_value *operands[PROA_MAX_CHAIN_INPUTS];
    memcpy(operands, node->operands, (size_t)node->operand_count * sizeof(proa_value *));
    operands[index] = operand;
    proa_node changed = *node;
    changed.operands = operands;
    changed.chain = chain;
    return proa_add_node(graph, &changed);
}

/* Work that was asked for on different streams stays apart, where there are streams. */
static bool are_kept_apart(const proa_node *producer, const proa_node *node) {
    const proa_device *place = node->results[0]->type.place;
    return place && place->traits.is_asynchronous && producer->op->layout_rule != PROA_RULE_VIEW &&
           !proa_same_stream(producer->stream, node->stream);
}

/* The producer of a value with one use, if it is a map that stretches no input and may join `node`.
 */
static const proa_node *plain_map(const proa_value *value, const proa_node *node) {
    const proa_node *map = value->producer;
    if (!map || map->op != &proa_op_map || value->uses != 1 || are_kept_apart(map, node))
        return NULL;
    for (int i = 0; i < map->operand_count; i++)
        if (proa_is_stretched(map->chain, i)) return NULL;
    return map;
}

/* Whether to reshape a map's inputs is no more likely to take a copy than to reshape its result. */
static bool reshapes_freely(const proa_node *map) {
    int computed = 0;
    for (int i = 0; i < map->operand_count; i++) {
        const proa_value *input = map->operands[i];
        if (proa_static_count(&input->type) == 1) continue;
        if (!proa_same_shape(&input->type, &map->results[0]->type)) return false;
        computed += input->producer != NULL;
    }
    return computed <= 1;
}

static proa_value *read_through_views(proa_graph *graph, const proa_node *node, int index) {
    const proa_node *views[MOST_VIEWS];
    const proa_value *value = node->operands[index];
    int count = 0;
    bool reshapes = false;
    for (; count < MOST_VIEWS && value->uses == 1 && value->producer; count++) {
        const proa_node *view = views[count] = value->producer;
        if (view->op != &proa_op_reshape && view->op != &proa_op_transpose &&
            view->op != &proa_op_slice)
            break;
        reshapes |= view->op == &proa_op_reshape;
        value = view->operands[0];
    }
    const proa_node *map = plain_map(value, node);
    if (!count || !map || (reshapes && !reshapes_freely(map))) return NULL;

    /* If every input were a lone number, the map would lose its shape. */
    bool is_lone = proa_static_count(&value->type) == 1;
    proa_value *inputs[PROA_MAX_CHAIN_INPUTS];
    for (int i = 0; i < map->operand_count; i++) {
        proa_value **x = &inputs[i];
        bool is_number = !is_lone && proa_static_count(&map->operands[i]->type) == 1;
        *x = is_number
                 ? proa_reshape(graph, map->operands[i], NULL, 0)
                 : proa_broadcast(graph, map->operands[i], value->type.dims, value->type.rank);
        for (int v = count; !is_number && v--;)
            *x = proa_build(graph, views[v]->op, x, 1, &views[v]->attrs);
    }
    proa_node moved = *map;
    moved.operands = inputs;
    return with_operand(graph, node, index, proa_add_node(graph, &moved), node->chain);
}

static proa_value *read_before_stretching(proa_graph *graph, const proa_node *node, int index) {
    const proa_node *producer = node->operands[index]->producer;
    const proa_type *source = &producer->operands[0]->type;
    proa_index_map map;
    if (!producer->op->index_map || source->rank != node->operands[index]->type.rank ||
        proa_is_stretched(node->chain, index) || !producer->op->index_map(graph, producer, &map))
        return NULL;
    proa_chain chain = *node->chain;
    for (int axis = 0; axis < source->rank; axis++) {
        int stretch = map.axes[axis].stretch;
        if (map.axes[axis].source != axis || map.axes[axis].step != graph->dims.one ||
            map.start[axis] != graph->dims.zero ||
            proa_dim_linear(&graph->dims, source->dims[axis], 1 << stretch, 0) !=
                node->operands[index]->type.dims[axis])
            return NULL;
        chain.stretch[index][axis] = (uint8_t)stretch;
    }
    return with_operand(graph, node, index, producer->operands[0], &chain);
}

static bool feeds_only(const proa_value *value, const proa_node *node) {
    int uses = 0;
    for (int i = 0; i < node->operand_count; i++)
        uses += node->operands[i] == value && !proa_is_stretched(node->chain, i);
    return uses == value->uses;
}

/* Whether fusing would compute each element many times over. */
static bool is_plainly_smaller(const proa_type *part, const proa_type *whole) {
    for (int back = 1; back <= whole->rank; back++)
        if (!proa_dim_is(whole->dims[whole->rank - back], 1) &&
            (back > part->rank || proa_dim_is(part->dims[part->rank - back], 1)))
            return true;
    return false;
}

/* Where a pyramid adds an upsampled level to a finer one, their sizes are equal unless the finer is
 * 1. A pointwise convolution can make the sum's shape either way, from a broadcast view. */
static bool takes_any_size(const proa_node *anchor, const proa_type *result) {
    const proa_type *own = &anchor->results[0]->type;
    bool fits = !own->place && proa_is_pointwise_conv(anchor) && own->dtype == result->dtype &&
                own->rank == result->rank && own->dims[1] == result->dims[1] &&
                !is_plainly_smaller(own, result);
    for (int i = 0; fits && anchor->chain && i < anchor->chain->input_count; i++)
        fits = !proa_is_stretched(anchor->chain, i);
    return fits;
}

static proa_value *merge_at_full_size(proa_graph *graph, const proa_node *conv,
                                      const proa_node *node) {
    proa_value *operands[MOST_OWN_OPERANDS + PROA_MAX_CHAIN_INPUTS];
    memcpy(operands, conv->operands, (size_t)conv->operand_count * sizeof(proa_value *));
    proa_type type = node->results[0]->type;
    type.dims[1] = operands[0]->type.dims[1];
    if (!(operands[0] = proa_broadcast(graph, operands[0], type.dims, type.rank))) return NULL;
    proa_node spread = *conv;
    spread.operands = operands;
    proa_value *merged = merge(graph, &spread, node);
    if (!merged && !operands[0]->uses) proa_remove_node(graph, operands[0]->producer);
    return merged;
}

static proa_value *fuse_operand(proa_graph *graph, const proa_node *node, int index,
                                proa_fusion fusion) {
    const proa_value *value = node->operands[index];
    const proa_type *result = &node->results[0]->type;
    if (!value->producer || value->producer->op->fusion != fusion ||
        are_kept_apart(value->producer, node))
        return NULL;
    if (fusion == PROA_FUSE_INJECTIVE) {
        proa_value *fused = read_through_views(graph, node, index);
        return fused || graph->error.code ? fused : read_before_stretching(graph, node, index);
    }
    bool can_be_result =
        value->type.dtype == result->dtype && proa_same_shape(&value->type, result);
    if (!can_be_result && takes_any_size(value->producer, result) && feeds_only(value, node))
        return merge_at_full_size(graph, value->producer, node);
    bool fits =
        fusion == PROA_FUSE_ANCHOR ? can_be_result : !is_plainly_smaller(&value->type, result);
    return fits && feeds_only(value, node) ? merge(graph, value->producer, node) : NULL;
}

static proa_value *take_prologue(proa_graph *graph, const proa_node *node) {
    const proa_node *map = plain_map(node->operands[0], node);
    if (!map) return read_through_views(graph, node, 0);
    proa_node fused = *node;
    fused.operands = map->operands;
    fused.operand_count = map->operand_count;
    fused.chain = map->chain;
    return proa_add_node(graph, &fused);
}

static proa_value *fuse(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    const proa_device *place = node->results[0]->type.place;
    if (place && !place->traits.takes_fused_nodes) return NULL;
    if (node->op->fusion == PROA_FUSE_REDUCTION && !node->chain) return take_prologue(graph, node);
    if (node->op->fusion != PROA_FUSE_MAP) return NULL;
    /* Anchors come last, since a node that has become an epilogue grows no further back. */
    static const proa_fusion classes[] = {PROA_FUSE_MAP, PROA_FUSE_INJECTIVE, PROA_FUSE_ANCHOR};
    for (int c = 0; c < PROA_COUNT(classes); c++)
        for (int i = 0; i < node->operand_count; i++) {
            proa_value *fused = fuse_operand(graph, node, i, classes[c]);
            if (fused) return fused;
        }
    return NULL;
}

void proa_fuse(proa_graph *graph) {
    proa_rewrite(graph, fuse, NULL);
}
