/* Ops that change an image's size, channel by channel: pooling and resizing. */
#include "ops/gradients.h"
#include "ops/sample.h"
#include "ops/support.h"

#include <float.h>

static bool require_image(proa_graph *graph, const proa_node *node) {
    return proa_require_floats(graph, node) &&
           proa_require_rank(graph, node->operands[0], 3, 2 + PROA_MAX_SPATIAL);
}

static void infer_resized(proa_graph *graph, proa_node *node, proa_dim *const *size,
                          proa_type *result) {
    if (!require_image(graph, node)) return;
    for (int axis = 2; axis < result->rank; axis++) {
        proa_require(graph, result->dims[axis], PROA_AT_LEAST, graph->dims.one,
                     "the image is empty");
        result->dims[axis] = size[axis - 2];
        proa_require(graph, size[axis - 2], PROA_AT_LEAST, graph->dims.one, "the result is empty");
    }
}

/* ---- Pooling ---- */

static const proa_attr_field pool_attrs[] = {PROA_WINDOW_ATTRS(pool),
                                             PROA_ATTR("overhang", DIM, PER_SPATIAL, pool.overhang),
                                             PROA_ATTR("reduction", INT, ONE, pool.reduction),
                                             {0}};
static const proa_attr_field adaptive_pool_attrs[] = {
    PROA_ATTR("size", DIM, PER_SPATIAL, adaptive_pool.size),
    PROA_ATTR("reduction", INT, ONE, adaptive_pool.reduction),
    {0}};

/* How many of a window's cells come before `limit`. */
static int64_t cells_before(int64_t limit, int64_t start, int64_t size, int64_t dilation) {
    return proa_min(size, proa_ceil_div(proa_max(limit - start, 0), dilation));
}

int64_t proa_pool_reduction(const proa_node *node) {
    return node->op == &proa_op_pool ? node->attrs.pool.reduction
                                     : node->attrs.adaptive_pool.reduction;
}

proa_cells proa_pooled_cells(const proa_launch *launch, int axis, int64_t index) {
    int64_t length = launch->operands->shape[2 + axis];
    if (launch->node->op == &proa_op_adaptive_pool) {
        int64_t outputs = launch->results->shape[2 + axis], first = index * length / outputs;
        int64_t count = proa_ceil_div((index + 1) * length, outputs) - first;
        return (proa_cells){first, count, 1, count};
    }
    const proa_window *window = &launch->node->attrs.pool.window;
    int64_t size = window->size[axis], step = window->dilation[axis];
    int64_t start = index * window->stride[axis] - proa_dim_value(launch, window->before[axis]);
    int64_t skipped = cells_before(0, start, size, step);
    int64_t count = cells_before(length, start, size, step) - skipped;
    int64_t padded =
        cells_before(length + proa_dim_value(launch, window->after[axis]), start, size, step);
    bool counts_padding = proa_pool_reduction(launch->node) == PROA_REDUCE_PADDED_MEAN;
    return (proa_cells){start + skipped * step, count, step, counts_padding ? padded : count};
}

static void run_pool(const proa_launch *launch) {
    const proa_array *x = launch->operands, *y = launch->results;
    bool is_max = proa_pool_reduction(launch->node) == PROA_REDUCE_MAX;
    PROA_EACH_INDEX (out, y->rank, y->shape) {
        if (proa_launch_is_late(launch)) return;
        proa_cells cells[PROA_MAX_SPATIAL];
        int64_t counts[PROA_MAX_SPATIAL] = {0};
        double divisor = 1, result = !is_max ? 0 : x->dtype == PROA_F32 ? -FLT_MAX : -DBL_MAX;
        for (int i = 0; i < y->rank - 2; i++) {
            cells[i] = proa_pooled_cells(launch, i, out.at[2 + i]);
            counts[i] = cells[i].count;
            divisor *= (double)cells[i].divisor;
        }
        PROA_EACH_INDEX (cell, y->rank - 2, counts) {
            proa_index in = out;
            for (int i = 0; i < y->rank - 2; i++)
                in.at[2 + i] = cells[i].first + cell.at[i] * cells[i].step;
            double number = proa_load(x, proa_offset(x, in.at));
            result = !is_max ? result + number : result > number ? result : number;
        }
        proa_store(y, proa_offset(y, out.at), is_max ? result : result / divisor);
    }
}

static void infer_pool(proa_graph *graph, proa_node *node, proa_type *result) {
    if (!require_image(graph, node)) return;
    for (int i = 0; i < result->rank - 2; i++) {
        proa_dim *length =
            proa_dim_add(&graph->dims, result->dims[2 + i], node->attrs.pool.overhang[i]);
        result->dims[2 + i] = proa_window_places(graph, &node->attrs.pool.window, i, length);
    }
}

static double pool_flops(const proa_launch *launch) {
    double flops = 1;
    for (int i = 0; i < launch->results->rank - 2; i++)
        flops *= (double)launch->node->attrs.pool.window.size[i];
    return flops;
}

const proa_op proa_op_pool = {
    .name = "pool",
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = pool_attrs,
    .layout_rule = PROA_RULE_CHANNELS_LAST,
    .infer = infer_pool,
    .gradient = proa_grad_pool,
    .reference = run_pool,
    .flops_per_element = pool_flops,
};

static void infer_adaptive_pool(proa_graph *graph, proa_node *node, proa_type *result) {
    infer_resized(graph, node, node->attrs.adaptive_pool.size, result);
}

const proa_op proa_op_adaptive_pool = {
    .name = "adaptive_pool",
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = adaptive_pool_attrs,
    .layout_rule = PROA_RULE_CHANNELS_LAST,
    .infer = infer_adaptive_pool,
    .gradient = proa_grad_pool,
    .reference = run_pool,
    .flops_per_element = proa_reads_per_element,
};

/* ---- The gradients of pooling ---- */

static void infer_pool_grad(proa_graph *graph, proa_node *node, proa_type *result) {
    if (proa_require_floats(graph, node)) *result = node->operands[1]->type;
}

proa_launch proa_pool_before(const proa_launch *launch, proa_node *node) {
    *node = *launch->node;
    node->op = node->op == &proa_op_pool_grad ? &proa_op_pool : &proa_op_adaptive_pool;
    return (proa_launch){node, launch->results, launch->operands, .dims = launch->dims};
}

static void run_pool_grad(const proa_launch *launch) {
    const proa_array *outer = launch->operands, *x = outer + 1, *y = outer + 2;
    const proa_array *result = launch->results;
    proa_node node;
    proa_launch pool = proa_pool_before(launch, &node);
    bool is_max = proa_pool_reduction(&node) == PROA_REDUCE_MAX;
    PROA_EACH_INDEX (in, result->rank, result->shape)
        proa_store(result, proa_offset(result, in.at), 0);
    PROA_EACH_INDEX (out, outer->rank, outer->shape) {
        proa_cells cells[PROA_MAX_SPATIAL];
        int64_t counts[PROA_MAX_SPATIAL] = {0};
        double share = proa_load(outer, proa_offset(outer, out.at));
        for (int i = 0; i < outer->rank - 2; i++) {
            cells[i] = proa_pooled_cells(&pool, i, out.at[2 + i]);
            counts[i] = cells[i].count;
            if (!is_max) share /= (double)cells[i].divisor;
        }
        PROA_EACH_INDEX (cell, outer->rank - 2, counts) {
            proa_index in = out;
            for (int i = 0; i < outer->rank - 2; i++)
                in.at[2 + i] = cells[i].first + cell.at[i] * cells[i].step;
            if (is_max &&
                proa_load(x, proa_offset(x, in.at)) != proa_load(y, proa_offset(y, out.at)))
                continue;
            int64_t offset = proa_offset(result, in.at);
            proa_store(result, offset, proa_load(result, offset) + share);
            if (is_max) break;
        }
    }
}

const proa_op proa_op_pool_grad = {
    .name = "pool_grad",
    .fewest_operands = 2,
    .most_operands = 3,
    .attrs = pool_attrs,
    .layout_rule = PROA_RULE_CHANNELS_LAST,
    .infer = infer_pool_grad,
    .reference = run_pool_grad,
    .flops_per_element = proa_reads_per_element,
};

const proa_op proa_op_adaptive_pool_grad = {
    .name = "adaptive_pool_grad",
    .fewest_operands = 2,
    .most_operands = 3,
    .attrs = adaptive_pool_attrs,
    .layout_rule = PROA_RULE_CHANNELS_LAST,
    .infer = infer_pool_grad,
    .reference = run_pool_grad,
    .flops_per_element = proa_reads_per_element,
};

/* ---- Resizing ---- */

/* The small n for which `to` is always 2^n times `from`, or -1. */
static int stretch_between(proa_graph *graph, proa_dim *from, const proa_dim *to) {
    for (int stretch = 0; stretch <= 6; stretch++)
        if (proa_dim_linear(&graph->dims, from, 1 << stretch, 0) == to) return stretch;
    return -1;
}

/* A scale that the sizes imply is written out, since a plug-in cannot compare dims. */
static void infer_resize(proa_graph *graph, proa_node *node, proa_type *result) {
    infer_resized(graph, node, node->attrs.resize.size, result);
    for (int axis = 2; axis < result->rank && !graph->error.code; axis++) {
        double *scale = &node->attrs.resize.scale[axis - 2];
        int stretch =
            stretch_between(graph, node->operands[0]->type.dims[axis], result->dims[axis]);
        if (*scale == 0 && stretch >= 0) *scale = 1 << stretch;
        if (!(*scale >= 0)) proa_graph_fail(graph, PROA_BAD_MODEL, "a scale is negative");
    }
}

/* Only for powers of two is the float ratio exact. */
static bool map_resize(proa_graph *graph, const proa_node *node, proa_index_map *map) {
    const proa_type *x = &node->operands[0]->type, *result = &node->results[0]->type;
    proa_identity_map(graph, x->rank, map);
    for (int axis = 2; axis < x->rank; axis++) {
        int stretch = stretch_between(graph, x->dims[axis], result->dims[axis]);
        if (stretch < 0 || node->attrs.resize.scale[axis - 2] != 1 << stretch) return false;
        map->axes[axis].stretch = stretch;
    }
    return !node->attrs.resize.align_corners;
}

float proa_nearest_ratio(const proa_launch *launch, int spatial_axis) {
    const proa_array *x = launch->operands, *y = launch->results;
    bool unchanged = true;
    for (int axis = 2; axis < x->rank; axis++) unchanged &= x->shape[axis] == y->shape[axis];
    if (unchanged) return -1;

    int64_t from = x->shape[2 + spatial_axis], to = y->shape[2 + spatial_axis];
    double scale = launch->node->attrs.resize.scale[spatial_axis];
    if (launch->node->attrs.resize.align_corners)
        return to > 1 ? (float)(from - 1) / (float)(to - 1) : 0;
    return scale ? (float)(1 / scale) : (float)from / (float)to;
}

int64_t proa_nearest_source(const proa_launch *launch, int spatial_axis, int64_t index) {
    float ratio = proa_nearest_ratio(launch, spatial_axis);
    if (ratio < 0 || index == 0) return index;
    int64_t from = launch->operands->shape[2 + spatial_axis];
    bool aligned = launch->node->attrs.resize.align_corners;
    double source = (double)(ratio * (float)index) + (aligned ? 0.5 : 0);
    return source < (double)from ? (int64_t)source : from - 1;
}

static void run_resize(const proa_launch *launch) {
    const proa_array *x = launch->operands, *y = launch->results;
    PROA_EACH_INDEX (out, y->rank, y->shape) {
        proa_index in = out;
        for (int axis = 2; axis < y->rank; axis++)
            in.at[axis] = proa_nearest_source(launch, axis - 2, out.at[axis]);
        proa_store(y, proa_offset(y, out.at), proa_load(x, proa_offset(x, in.at)));
    }
}

const proa_op proa_op_resize = {
    .name = "resize",
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = (const proa_attr_field[]){PROA_ATTR("size", DIM, PER_SPATIAL, resize.size),
                                       PROA_ATTR("scale", FLOAT, PER_SPATIAL, resize.scale),
                                       PROA_ATTR("align_corners", INT, ONE, resize.align_corners),
                                       {0}},
    .fusion = PROA_FUSE_INJECTIVE,
    .layout_rule = PROA_RULE_CHANNELS_LAST,
    .infer = infer_resize,
    .index_map = map_resize,
    .reference = run_resize,
};
