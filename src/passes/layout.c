/* Decides where each value's elements lie. Going forwards, it picks orders in memory by each op's
 * layout rule, and turns transposes, slices and reshapes into views. Going backwards, it has values
 * written straight into the concat or the in-place op that consumes them. */
#include "base/numbers.h"
#include "device/kernels.h"
#include "graph/partition.h"
#include "ops/gradients.h"
#include "ops/pyramid.h"
#include "passes/passes.h"

#include <stdlib.h>
#include <string.h>

static void redirect(proa_value **use, proa_value *value) {
    (*use)->uses--;
    value->uses++;
    *use = value;
}

/* Has a use read a copy in this layout. The copy goes before the graph's cursor. */
static void use_copy(proa_graph *graph, proa_value **use, proa_layout layout) {
    proa_value *copy = proa_add_node(
        graph, &(proa_node){.op = &proa_op_copy, .operands = use, .operand_count = 1});
    if (!copy) return;
    proa_set_layout(graph, copy, layout);
    redirect(use, copy);
}

static bool has_adjacent_channels(const proa_value *value) {
    return value->type.rank > 2 && proa_dim_is(value->storage.strides[1], 1);
}

/* ---- Views ---- */

/* Walks both shapes from the last axis, matching runs of axes that are contiguous in the operand.
 */
static bool reshape_strides(proa_graph *graph, const proa_value *x, proa_value *view) {
    proa_dims *dims = &graph->dims;
    int source = x->type.rank - 1, axis = view->type.rank - 1;
    do {
        proa_dim *size = dims->one, *stride = dims->one, *covered = dims->one;
        for (; source >= 0; source--) {
            if (x->type.dims[source] == dims->one) continue;
            if (size == dims->one) stride = x->storage.strides[source];
            if (x->storage.strides[source] != proa_dim_mul(dims, stride, size)) break;
            size = proa_dim_mul(dims, size, x->type.dims[source]);
        }
        /* The first run takes all the axes that are left, as the counts are checked to be equal. */
        for (; axis >= 0 && (covered != size || source < 0); axis--) {
            view->storage.strides[axis] = proa_dim_mul(dims, stride, covered);
            covered = proa_dim_mul(dims, covered, view->type.dims[axis]);
        }
        if (source >= 0 && covered != size) return false;
    } while (source >= 0);
    return true;
}

/* Returns false unless each element of the view has its bytes together, and aligned. */
static bool reinterpret_strides(proa_graph *graph, const proa_value *x, proa_value *view) {
    proa_dims *dims = &graph->dims;
    int64_t from = (int64_t)proa_dtype_size(x->type.dtype);
    int64_t to = (int64_t)proa_dtype_size(view->type.dtype);
    if (proa_dtype_size(proa_part_dtype(view->type.dtype)) >
        proa_dtype_size(proa_part_dtype(x->type.dtype)))
        return false;
    if (proa_is_packed(graph, x, PROA_LAYOUT_ROWS)) return true;
    if (to > from && !proa_dim_is(x->storage.strides[view->type.rank], 1)) return false;
    proa_storage storage = view->storage;
    for (int axis = 0; axis < proa_min(x->type.rank, view->type.rank); axis++) {
        proa_dim *bytes = proa_dim_linear(dims, x->storage.strides[axis], from, 0);
        storage.strides[axis] = proa_dim_div(dims, bytes, proa_dim_constant(dims, to));
        if (proa_dim_linear(dims, storage.strides[axis], to, 0) != bytes) return false;
    }
    view->storage = storage;
    return true;
}

static void make_view(proa_graph *graph, proa_node *node);

/* How many last axes a reshape leaves alone, if it only merges the channels of an image that has
 * them last, as a channel shuffle does; or else 0. */
static int kept_spatial_axes(const proa_value *x, const proa_value *view) {
    int rank = view->type.rank, merged = x->type.rank - rank;
    if (rank < 3 || merged < 1 || x->type.place || !has_adjacent_channels(x) ||
        x->type.dims[0] != view->type.dims[0])
        return 0;
    for (int axis = 2; axis < rank; axis++)
        if (x->type.dims[axis + merged] != view->type.dims[axis]) return 0;
    return rank - 2;
}

/* Restates such a reshape between two transposes, so that its copy keeps the channels last. */
static void merge_channels_last(proa_graph *graph, proa_node *node, int spatial) {
    proa_value *x = node->operands[0];
    int channel_axes = x->type.rank - 1 - spatial, rank = spatial + 2;
    proa_attrs there = {.order = {0}}, back = {.order = {0, rank - 1}};
    proa_dim *dims[PROA_MAX_RANK] = {x->type.dims[0]};
    for (int i = 1; i <= spatial; i++) {
        dims[i] = x->type.dims[there.order[i] = channel_axes + i];
        back.order[1 + i] = i;
    }
    for (int i = 1; i <= channel_axes; i++) there.order[spatial + i] = i;
    dims[rank - 1] = node->results[0]->type.dims[1];
    if (!(x = proa_build(graph, &proa_op_transpose, &x, 1, &there))) return;
    make_view(graph, x->producer);
    if (!(x = proa_reshape(graph, x, dims, rank))) return;
    make_view(graph, graph->cursor = x->producer);
    graph->cursor = node;
    redirect(node->operands, x);
    node->op = &proa_op_transpose;
    node->attrs = back;
    make_view(graph, node);
}

static void make_view(proa_graph *graph, proa_node *node) {
    proa_dims *dims = &graph->dims;
    proa_value *view = node->results[0];
    proa_storage *storage = &view->storage;
    proa_index_map map;
    if (node->op->index_map && node->op->index_map(graph, node, &map)) {
        proa_dim *const *strides = node->operands[0]->storage.strides;
        for (int axis = 0; axis < node->operands[0]->type.rank; axis++)
            storage->offset = proa_dim_add(dims, storage->offset,
                                           proa_dim_mul(dims, map.start[axis], strides[axis]));
        for (int axis = 0; axis < view->type.rank; axis++) {
            int source = map.axes[axis].source;
            storage->strides[axis] =
                source < 0 ? dims->zero : proa_dim_mul(dims, strides[source], map.axes[axis].step);
        }
    } else if (node->op == &proa_op_reinterpret) {
        if (!reinterpret_strides(graph, node->operands[0], view))
            use_copy(graph, &node->operands[0], PROA_LAYOUT_ROWS);
    } else if (!reshape_strides(graph, node->operands[0], view)) {
        int spatial = kept_spatial_axes(node->operands[0], view);
        if (spatial) {
            merge_channels_last(graph, node, spatial);
            return;
        }
        use_copy(graph, &node->operands[0], PROA_LAYOUT_ROWS);
        reshape_strides(graph, node->operands[0], view);
    }
    storage->base = node->operands[0];
    view->type.layout = proa_is_packed(graph, view, PROA_LAYOUT_ROWS) ? PROA_LAYOUT_ROWS
                        : has_adjacent_channels(view)                 ? PROA_LAYOUT_CHANNELS_LAST
                                                                      : PROA_LAYOUT_ANY;
}

/* ---- Orders in memory ---- */

static proa_layout layout_of_largest(const proa_node *node) {
    int best = -1;
    proa_layout layout = PROA_LAYOUT_ROWS;
    for (int i = 0; i < node->operand_count; i++) {
        const proa_type *type = &node->operands[i]->type;
        if (type->rank != node->results[0]->type.rank) continue;
        bool channels_last = type->layout == PROA_LAYOUT_CHANNELS_LAST;
        int score = channels_last;                    /* breaks ties */
        for (int axis = 0; axis < type->rank; axis++) /* an axis that only repeats has no order */
            score += 2 * (!proa_dim_is(type->dims[axis], 1) &&
                          !proa_dim_is(node->operands[i]->storage.strides[axis], 0));
        if (score > best) {
            best = score;
            layout = channels_last ? PROA_LAYOUT_CHANNELS_LAST : PROA_LAYOUT_ROWS;
        }
    }
    return layout;
}

/* Attention's heads are put side by side next, which then takes no copy. */
static void interleave_heads(proa_graph *graph, proa_value *value) {
    proa_set_layout(graph, value, PROA_LAYOUT_ROWS);
    if (value->type.rank != 4) return;
    proa_dim *const *dims = value->type.dims;
    value->type.layout = PROA_LAYOUT_ANY;
    value->storage.strides[1] = dims[3];
    value->storage.strides[2] = proa_dim_mul(&graph->dims, dims[1], dims[3]);
}

static void make_channels_adjacent(proa_graph *graph, proa_value **x) {
    if (!has_adjacent_channels(*x) && !proa_is_packed(graph, *x, PROA_LAYOUT_CHANNELS_LAST))
        use_copy(graph, x, PROA_LAYOUT_CHANNELS_LAST);
}

/* A picture's few channels are best read where they lie, but not those of a planar feature map. */
static bool repays_copy(const proa_node *node) {
    enum { MANY_CHANNELS = 16 };
    return node->attrs.conv.groups > 1 || node->operands[0]->type.dims[1]->least >= MANY_CHANNELS;
}

/* ---- Devices ---- */

/* Like use_copy where one is needed, but the uses that want one layout share it. */
static void use_packed(proa_graph *graph, proa_value **use, proa_layout layout) {
    proa_value *value = *use, *copy = value;
    if (proa_is_packed(graph, value, layout)) return;
    while ((copy = copy->relaid))
        if (copy->type.layout == layout && copy->region == graph->region) break;
    if (copy) {
        redirect(use, copy);
        return;
    }
    use_copy(graph, use, layout);
    if (*use == value) return;
    (*use)->relaid = value->relaid;
    value->relaid = *use;
}

static void arrange_transfer(proa_graph *graph, proa_node *node) {
    const proa_value *x = node->operands[0];
    bool keeps_order = x->type.layout == PROA_LAYOUT_CHANNELS_LAST &&
                       proa_is_packed(graph, x, PROA_LAYOUT_CHANNELS_LAST) &&
                       proa_can_copy(graph->target->device, x->type.dtype);
    proa_layout layout = keeps_order ? PROA_LAYOUT_CHANNELS_LAST : PROA_LAYOUT_ROWS;
    use_packed(graph, node->operands, layout);
    proa_set_layout(graph, node->results[0], layout);
}

/* Returns false if the node's kernel takes any strides, which leaves the choice to its op. */
static bool arrange_for_kernel(proa_graph *graph, proa_node *node) {
    const proa_kernel *kernel = node->op->layout_rule == PROA_RULE_VIEW
                                    ? NULL
                                    : proa_kernel_for_layout(node->results[0]->type.place, node);
    node->kernel = kernel && kernel->layout != PROA_LAYOUT_ANY ? kernel : NULL;
    for (int i = 0; i < node->operand_count; i++) {
        proa_value **x = &node->operands[i];
        if (node->kernel)
            use_packed(graph, x, proa_is_image(node, i) ? kernel->layout : PROA_LAYOUT_ROWS);
        else if ((*x)->type.layout == PROA_LAYOUT_NCHW8C) /* strides cannot describe it */
            use_packed(graph, x, PROA_LAYOUT_ROWS);
    }
    if (node->kernel) proa_set_layout(graph, node->results[0], kernel->layout);
    return node->kernel;
}

/* ---- Each node ---- */

static void apply_rule(proa_graph *graph, proa_node *node) {
    proa_value **x = &node->operands[0];
    proa_layout layout = PROA_LAYOUT_ROWS;
    for (int i = 0; node->region_count && i < node->operand_count; i++)
        if (!proa_is_packed(graph, x[i], layout)) use_copy(graph, &x[i], layout);
    for (int i = 0; node->op == &proa_op_engine && i < node->operand_count; i++)
        use_packed(graph, &x[i], layout);
    if (node->op == &proa_op_transfer) arrange_transfer(graph, node);
    if (node->region_count || node->op == &proa_op_engine || node->op == &proa_op_transfer) return;
    if (node->results[0]->type.place && arrange_for_kernel(graph, node)) return;
    switch (node->op->layout_rule) {
    case PROA_RULE_VIEW: make_view(graph, node); return;
    case PROA_RULE_TO_HEADS: interleave_heads(graph, node->results[0]); return;
    case PROA_RULE_FOLLOW: layout = layout_of_largest(node); break;
    case PROA_RULE_TO_ROWS:
        if (node->op != &proa_op_filter_grad) break;
        if (repays_copy(node)) make_channels_adjacent(graph, x);
        make_channels_adjacent(graph, &x[1]);
        break;
    case PROA_RULE_TO_CHANNELS_LAST:
        layout = PROA_LAYOUT_CHANNELS_LAST;
        if (repays_copy(node)) make_channels_adjacent(graph, x);
        break;
    case PROA_RULE_ROWS:
        if (!proa_is_packed(graph, *x, layout)) use_copy(graph, x, layout);
        break;
    case PROA_RULE_CHANNELS_LAST:
        layout = PROA_LAYOUT_CHANNELS_LAST;
        make_channels_adjacent(graph, x);
        for (int i = PROA_FIRST_LEVEL; node->op == &proa_op_pyramid && i < proa_own_operands(node);
             i++)
            make_channels_adjacent(graph, &x[i]);
        if (node->operand_count > 2 &&
            (node->op == &proa_op_pool_grad || node->op == &proa_op_adaptive_pool_grad))
            make_channels_adjacent(graph, &x[1]);
        break;
    }
    proa_set_layout(graph, node->results[0], layout);
}

/* The carried value that an output of a loop's body is the next of; else NULL. */
static proa_value *carried_by(const proa_region *region, int output) {
    return output > 0 && output <= region->carried_count ? region->inputs[output - 1] : NULL;
}

/* Whether a value has memory of its own, which its kernel could as well write anywhere else. */
static bool is_movable(proa_graph *graph, const proa_value *x) {
    return x && x->producer && !x->producer->region_count && !x->producer->next_stage &&
           !x->storage.base && proa_is_packed(graph, x, PROA_LAYOUT_ROWS);
}

/* If a model's output is all of another value by another type, that can lie in the output. */
static void host_base(proa_graph *graph, proa_value *output) {
    proa_value *base = output->storage.base;
    if (graph->region->owner || !is_movable(graph, base) || base->uses != 1) return;
    const proa_op *op = output->producer->op;
    if (op != &proa_op_reshape && op != &proa_op_reinterpret) return;
    for (int axis = 0; op == &proa_op_reshape && axis < output->type.rank; axis++)
        if (output->type.dims[axis]->stage) return;
    output->storage.base = NULL;
    base->storage.base = output;
}

static void isolate_outputs(proa_graph *graph) {
    const proa_region *region = graph->region;
    for (int i = 0; i < region->output_count && !graph->error.code; i++) {
        host_base(graph, region->outputs[i].value);
        proa_value **output = &region->outputs[i].value, *base = (*output)->storage.base;
        const proa_node *producer = (*output)->producer;
        if (*output == carried_by(region, i)) continue;
        bool is_isolated = producer && !producer->region_count &&
                           (!base || (base == carried_by(region, i) && producer->op->in_place)) &&
                           proa_is_packed(graph, *output, PROA_LAYOUT_ROWS);
        for (int j = 0; j < i; j++) is_isolated &= region->outputs[j].value != *output;
        graph->origin = region->outputs[i].name;
        if (!is_isolated) use_copy(graph, output, PROA_LAYOUT_ROWS);
    }
    graph->origin = NULL;
}

void proa_isolate_outputs(proa_graph *graph) {
    proa_each_region(graph, isolate_outputs);
    proa_place_updates(graph);
}

/* ---- Writing in place ---- */

typedef struct usage {
    bool is_fixed;    /* views or the caller depend on where it lies */
    bool is_port;     /* the caller or control flow does */
    bool is_sealed;   /* it is to overwrite state, which an earlier write there could spoil */
    bool needs_rows;  /* its strides may not change */
    int stage;        /* in which it is computed */
    int later_uses;   /* by the node being looked at, and by those after it */
    int uses_by_node; /* by that node alone */
} usage;

static bool nest(const usage *usages, proa_value *value, proa_value *host, proa_dim *offset) {
    size_t size = (size_t)value->type.rank * sizeof(proa_dim *);
    bool keeps_strides = memcmp(value->storage.strides, host->storage.strides, size) == 0;
    if (!value->producer || value->storage.base || usages[value->id].is_fixed) return false;
    /* The host's size may not be known any sooner. */
    if (value->producer->next_stage || usages[value->id].stage != usages[host->id].stage)
        return false;
    if (!keeps_strides && (usages[value->id].needs_rows || value->type.layout != host->type.layout))
        return false;
    value->storage = host->storage;
    value->storage.base = host;
    value->storage.offset = offset;
    return true;
}

/* A part of a vector keeps its strides, so it can move even if it has views or is a reshape. */
static void nest_whole(proa_graph *graph, const usage *usages, proa_value *part, proa_value *vector,
                       proa_dim *offset) {
    bool is_reshape = part->producer && part->producer->op == &proa_op_reshape;
    proa_value *x = is_reshape ? part->producer->operands[0] : part;
    if (!is_movable(graph, x) || usages[x->id].is_port || usages[part->id].is_port ||
        usages[x->id].stage != usages[vector->id].stage)
        return;
    x->storage.base = part->storage.base = vector;
    x->storage.offset = part->storage.offset = offset;
}

static void nest_parts(proa_graph *graph, const usage *usages, const proa_node *concat) {
    proa_dims *dims = &graph->dims;
    proa_value *whole = concat->results[0];
    int64_t axis = concat->attrs.axis;
    proa_dim *offset = dims->zero;
    bool is_vector = whole->type.rank == 1 && whole->storage.strides[0] == dims->one;
    for (int i = 0; i < concat->operand_count; i++) {
        proa_value *part = concat->operands[i];
        if (usages[part->id].uses_by_node == 1 && is_vector)
            nest_whole(graph, usages, part, whole, offset);
        else if (usages[part->id].uses_by_node == 1)
            nest(usages, part, whole, proa_dim_mul(dims, offset, whole->storage.strides[axis]));
        offset = proa_dim_add(dims, offset, part->type.dims[axis]);
    }
}

/* If a carried value is updated in place all the way to its next value, that can lie where it does,
 * and a loop that fills a tensor a row at a time never copies it. */
static bool update_carried(const proa_region *region, const usage *usages, proa_value *x,
                           proa_value *result) {
    while (result->producer && result->producer->op->in_place && result->storage.base)
        result = result->storage.base;
    if (!result->producer || !result->producer->op->in_place || usages[x->id].is_fixed)
        return false;
    for (int i = 1; i <= region->carried_count; i++) {
        if (carried_by(region, i) != x || region->outputs[i].value != result) continue;
        result->storage.base = x;
        return true;
    }
    return false;
}

static void overwrite_an_operand(proa_graph *graph, const usage *usages, const proa_node *node) {
    proa_value *result = node->results[0];
    bool is_map = node->op->fusion == PROA_FUSE_MAP;
    if (usages[(result->storage.base ? result->storage.base : result)->id].is_sealed) return;
    for (int i = 0; i < (is_map ? node->operand_count : 1); i++) {
        proa_value *x = node->operands[i];
        const usage *u = &usages[x->id];
        if (u->later_uses != (is_map ? u->uses_by_node : 1) ||
            x->type.dtype != result->type.dtype || !proa_same_shape(&x->type, &result->type))
            continue;
        /* The parts of a concat live inside it, and may still be read. */
        if (x->producer
                ? x->producer->op != &proa_op_concat && nest(usages, x, result, graph->dims.zero)
                : update_carried(graph->region, usages, x, result))
            return;
    }
}

static void write_in_place(proa_graph *graph, usage *usages) {
    for (int i = 0; i < graph->region->output_count; i++) {
        const proa_output *output = &graph->region->outputs[i];
        usages[output->value->id] = (usage){
            .is_fixed = true, .is_port = true, .is_sealed = output->state && output->state->uses};
    }
    int stage = graph->region->stage;
    PROA_EACH_NODE (node, graph->region) {
        if (node->next_stage) stage = node->next_stage;
        /* A result of control flow may be one of its operands. */
        for (int i = 0; node->region_count && i < node->operand_count; i++)
            usages[node->operands[i]->id].is_fixed = usages[node->operands[i]->id].is_port = true;
        if (node->region_count) continue;
        for (int i = 0; i < node->result_count; i++) usages[node->results[i]->id].stage = stage;
        if (node->op->layout_rule == PROA_RULE_VIEW) usages[node->operands[0]->id].is_fixed = true;
        if (node->op->layout_rule == PROA_RULE_ROWS)
            usages[node->operands[0]->id].needs_rows = usages[node->results[0]->id].needs_rows =
                true;
        bool takes_no_gaps = node->kernel || node->op == &proa_op_transfer;
        for (int i = 0; takes_no_gaps && i < node->operand_count + node->result_count; i++)
            usages[proa_node_value(node, i)->id].needs_rows = true;
    }
    for (const proa_node *node = graph->region->last; node; node = node->previous) {
        for (int i = 0; i < node->operand_count; i++) {
            usages[node->operands[i]->id].later_uses++;
            usages[node->operands[i]->id].uses_by_node++;
        }
        if (node->op == &proa_op_concat) nest_parts(graph, usages, node);
        if (node->op->in_place) overwrite_an_operand(graph, usages, node);
        for (int i = 0; i < node->operand_count; i++)
            usages[node->operands[i]->id].uses_by_node = 0;
    }
    proa_region *region = graph->region;
    PROA_EACH_NODE (node, region)
        for (int i = 0; i < node->region_count; i++) {
            graph->region = node->regions[i];
            write_in_place(graph, usages);
        }
    graph->region = region;
}

static void apply_rules(proa_graph *graph) {
    PROA_EACH_NODE (node, graph->region) {
        graph->cursor = node;
        graph->origin = node->origin;
        apply_rule(graph, node);
    }
    graph->cursor = NULL;
    isolate_outputs(graph);
}

/* It does all regions at once, so that they share one table of the values. */
void proa_assign_layouts(proa_graph *graph) {
    if (graph->region != &graph->body) return;
    proa_each_region(graph, apply_rules);
    usage *usages = calloc((size_t)graph->value_count + 1, sizeof *usages);
    if (!usages) proa_graph_fail_memory(graph);
    if (usages && !graph->error.code) write_in_place(graph, usages);
    free(usages);
}
