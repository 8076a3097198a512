/* Finds the cascades of a plan: steps in a row that each make an image from nearby rows of others,
 * where only the last one's result is seen from outside. */
#include "base/system.h"
#include "exec/plan.h"

enum {
    HEAVY_FILTER = 32 << 10, /* elements. Each band would fetch more weights than pixels. */
    PATCH = 4                /* rows that a dense convolution may transform together */
};

/* ---- Steps that can make a band ---- */

/* Whether each window has a row of the image under it, so that no band reads an empty one. */
static bool has_thin_padding(const proa_window *window, int64_t overhang) {
    int64_t span = (window->size[0] - 1) * window->dilation[0] + 1;
    return window->before[0]->least >= 0 && window->before[0]->most < span &&
           window->after[0]->least >= 0 && window->after[0]->most < span - overhang;
}

static bool has_light_weights(const proa_node *node) {
    for (int i = 1; i < proa_min(proa_own_operands(node), PROA_FIRST_LEVEL); i++)
        if (!node->operands[i]->is_constant) return false;
    return proa_static_count(&node->operands[1]->type) <= HEAVY_FILTER;
}

/* How many rows of its result one row of a node's first operand makes, or 0 if it is not known. */
static int64_t growth_of(proa_graph *graph, const proa_node *node) {
    const proa_window *window = &node->attrs.conv.window;
    proa_index_map map;
    if (node->op == &proa_op_map) return 1;
    if (node->op == &proa_op_pool)
        return has_thin_padding(&node->attrs.pool.window, node->attrs.pool.overhang[0]->most);
    if (node->op == &proa_op_conv || node->op == &proa_op_pyramid)
        return has_light_weights(node) && has_thin_padding(window, 0);
    if (node->op == &proa_op_resize)
        return node->op->index_map(graph, node, &map) ? 1 << map.axes[2].stretch : 0;
    bool tiles = node->op == &proa_op_conv_transpose && has_light_weights(node) &&
                 window->size[0] == window->stride[0] && window->dilation[0] == 1 &&
                 proa_dim_is(window->before[0], 0) && proa_dim_is(window->after[0], 0);
    return tiles ? window->stride[0] : 0;
}

static bool can_cascade(proa_graph *graph, const proa_node *node) {
    const proa_type *result = &node->results[0]->type;
    return !node->region_count && result->dtype == PROA_F32 && result->rank == 4 &&
           result->dims[2]->most > 1 && growth_of(graph, node);
}

static int64_t granule_of(const proa_node *node, int64_t growth) {
    const proa_window *window = &node->attrs.conv.window;
    int64_t granule = 1;
    if (node->op == &proa_op_conv && node->attrs.conv.groups == 1 && window->size[0] > 1)
        granule = PATCH;
    if (node->op == &proa_op_pyramid)
        granule = proa_max(PATCH, proa_level_stretch(node, proa_own_operands(node) - 1));
    for (int i = 0; node->chain && i < node->chain->input_count; i++)
        for (int axis = 0; axis < PROA_MAX_RANK; axis++)
            granule = proa_max(granule, 1 << node->chain->stretch[i][axis]);
    return growth > 1 && granule % growth ? granule * growth : granule;
}

/* ---- Values that stay inside ---- */

/* The concat that a value is written straight into, or else the value. */
static const proa_value *whole_of(const proa_value *value) {
    const proa_value *base = value->storage.base;
    bool is_part = base && base->producer && base->producer->op == &proa_op_concat &&
                   value->producer->op->layout_rule != PROA_RULE_VIEW;
    return is_part ? base : value;
}

static const proa_value *result_of(const proa_step *step) {
    return step->node->results[0];
}

static int reads_of(const proa_step *steps, int count, const proa_value *value) {
    int reads = 0;
    for (const proa_step *step = steps; step < steps + count; step++)
        for (int i = 0; i < step->node->operand_count; i++)
            reads += step->node->operands[i] == value;
    return reads;
}

/* A bit for each step that writes some of a value. */
static unsigned makers_of(const proa_step *steps, int count, const proa_value *value) {
    unsigned makers = 0;
    for (int i = 0; i < count; i++)
        if (result_of(&steps[i]) == value || whole_of(result_of(&steps[i])) == value)
            makers |= 1U << i;
    return makers;
}

static bool stays_inside(const proa_step *steps, int count, const proa_value *value) {
    const proa_value *whole = whole_of(value);
    if (whole->type.layout != PROA_LAYOUT_CHANNELS_LAST ||
        reads_of(steps, count, whole) != whole->uses)
        return false;
    if (whole == value) return true;
    return whole->producer->attrs.axis == 1 && reads_of(steps, count, value) == value->uses - 1 &&
           __builtin_popcount(makers_of(steps, count - 1, whole)) == whole->producer->operand_count;
}

static proa_buffer *buffer_of(const proa_plan *plan, const proa_value *value) {
    return &plan->buffers[plan->locations[value->id].buffer];
}

/* Its result may not lie on what it takes from outside, which a later band may still need. */
static bool is_cascade(const proa_plan *plan, const proa_step *steps, int count) {
    for (int i = 0; i < count - 1; i++)
        if (!stays_inside(steps, count, result_of(&steps[i]))) return false;
    const proa_buffer *written = buffer_of(plan, result_of(&steps[count - 1]));
    for (int s = 0; s < count; s++)
        for (int i = 0; i < steps[s].node->operand_count; i++) {
            const proa_value *x = steps[s].node->operands[i];
            if (buffer_of(plan, x) == written && !makers_of(steps, s, x)) return false;
        }
    return true;
}

/* ---- The plan ---- */

/* What it takes from outside, and its result, are live from its first band to its last. */
static void claim_buffers(proa_plan *plan, int first, int last) {
    proa_buffer *written = buffer_of(plan, result_of(&plan->steps[last]));
    written->first_step = (int)proa_min(written->first_step, first);
    for (const proa_step *step = &plan->steps[first]; step <= &plan->steps[last]; step++)
        for (int i = 0; i < step->node->operand_count; i++) {
            proa_buffer *buffer = buffer_of(plan, step->node->operands[i]);
            if (buffer->kind == PROA_TEMPORARY && buffer != written && buffer->first_step >= first)
                buffer->cascade = first;
            else
                buffer->last_step = (int)proa_max(buffer->last_step, last);
        }
}

static void add_cascade(proa_plan *plan, int first, int count) {
    proa_step *steps = &plan->steps[first];
    proa_cascade *cascade = proa_graph_alloc(plan->graph, 1, sizeof *cascade);
    if (!cascade) return;
    cascade->length = count;
    for (int s = 0; s < count; s++) {
        const proa_node *node = steps[s].node;
        proa_link *link = &cascade->links[s];
        link->growth = growth_of(plan->graph, node);
        link->granule = granule_of(node, link->growth);
        link->whole = whole_of(node->results[0]);
        link->keeper = __builtin_ctz(makers_of(steps, count, link->whole));
        for (int i = 0; i < node->operand_count; i++)
            link->makers[i] = makers_of(steps, s, node->operands[i]);
    }
    steps->cascade = cascade;
    claim_buffers(plan, first, first + count - 1);
}

void proa_plan_cascades(proa_plan *plan) {
    plan->band_bytes = proa_cache_bytes();
    for (int stage = 0; stage <= plan->graph->dims.last_stage; stage++) {
        int first = plan->stages[stage].first_step, end = first + plan->stages[stage].step_count;
        for (int count; first < end; first += (int)proa_max(count, 1)) {
            const proa_step *steps = &plan->steps[first];
            count = 0;
            while (count < proa_min(end - first, PROA_LONGEST_CASCADE) &&
                   can_cascade(plan->graph, steps[count].node))
                count++;
            while (count > 1 && !is_cascade(plan, steps, count)) count--;
            if (count > 1) add_cascade(plan, first, count);
        }
    }
}
