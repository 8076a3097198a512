/* Reading and writing the elements that tensors of indices pick. */
#include "graph/bulk.h"
#include "ops/gradients.h"
#include "ops/indexing.h"
#include "ops/support.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Turns the type of x into that of the elements picked by the operands from `first` on. */
static bool infer_picked(proa_graph *graph, const proa_node *node, int first, proa_type *picked) {
    const proa_type *x = &node->operands[0]->type;
    int count = node->operand_count - first;
    int64_t axis = node->attrs.pick.axis;
    if (!proa_require_axis(graph, node->operands[0], axis) ||
        !proa_require_axis(graph, node->operands[0], axis + count - 1))
        return false;
    proa_type places = {.rank = 0};
    for (int i = first; i < node->operand_count; i++) {
        const proa_type *indices = &node->operands[i]->type;
        proa_require_indices(graph, node->operands[i]);
        proa_broadcast_into(graph, &places, indices->dims, indices->rank);
    }
    int rank = x->rank - count + places.rank;
    if (!proa_allows_rank(graph, rank)) return false;
    picked->rank = rank;
    for (int i = (int)axis; i < rank; i++)
        picked->dims[i] =
            i < axis + places.rank ? places.dims[i - axis] : x->dims[i - places.rank + count];
    return !graph->error.code;
}

void proa_fail_index(const proa_launch *launch, int64_t index, int axis) {
    proa_launch_fail(launch, "index %" PRId64 " is out of range for axis %d, of size %" PRId64,
                     index, axis, launch->operands->shape[axis]);
}

proa_picking proa_start_picking(const proa_launch *launch, const proa_array *x) {
    int first = launch->node->op == &proa_op_gather ? 1 : 2;
    proa_picking picking = {.axis = (int)launch->node->attrs.pick.axis,
                            .count = launch->node->operand_count - first};
    const proa_array *indices = launch->operands + first;
    int axis = picking.axis, places = 0;
    for (int i = 0; i < picking.count; i++) places = (int)proa_max(places, indices[i].rank);

    proa_array *rest = &picking.rest;
    *rest = *x;
    rest->rank = x->rank - picking.count + places;
    for (int i = axis; i < rest->rank; i++) {
        bool is_place = i < axis + places;
        rest->shape[i] = is_place ? 1 : x->shape[i - places + picking.count];
        rest->strides[i] = is_place ? 0 : x->strides[i - places + picking.count];
    }
    for (int i = 0; i < picking.count; i++) {
        proa_array *view = &picking.indices[i];
        *view = (proa_array){indices[i].data, indices[i].dtype, .rank = rest->rank};
        for (int own = 0; own < indices[i].rank; own++) {
            int at = axis + places - indices[i].rank + own;
            if (indices[i].shape[own] == 1) continue;
            rest->shape[at] = indices[i].shape[own];
            view->strides[at] = indices[i].strides[own];
        }
    }
    return picking;
}

/* Returns NULL, and fails the run, if an index is out of range. */
static char *picked(const proa_launch *launch, const proa_picking *picking, const proa_array *x,
                    const int64_t *at) {
    int64_t offset = proa_offset(&picking->rest, at);
    for (int i = 0; i < picking->count; i++) {
        int axis = picking->axis + i;
        int64_t index =
            proa_load_index(&picking->indices[i], proa_offset(&picking->indices[i], at));
        if (index < -x->shape[axis] || index >= x->shape[axis]) {
            proa_fail_index(launch, index, axis);
            return NULL;
        }
        offset += (index < 0 ? index + x->shape[axis] : index) * x->strides[axis];
    }
    return proa_element(x, offset);
}

/* ---- gather ---- */

static void infer_gather(proa_graph *graph, proa_node *node, proa_type *result) {
    infer_picked(graph, node, 1, result);
}

static void run_gather(const proa_launch *launch) {
    const proa_array *result = launch->results;
    proa_picking picking = proa_start_picking(launch, launch->operands);
    PROA_EACH_INDEX (index, result->rank, result->shape) {
        const char *source = picked(launch, &picking, launch->operands, index.at);
        if (!source) return;
        memcpy(proa_element(result, proa_offset(result, index.at)), source,
               proa_dtype_size(result->dtype));
    }
}

const proa_op proa_op_gather = {
    .name = "gather",
    .only_moves = true,
    .fewest_operands = 2,
    .most_operands = 1 + PROA_MAX_RANK,
    .attrs = (const proa_attr_field[]){PROA_ATTR("axis", INT, ONE, pick.axis), {0}},
    .layout_rule = PROA_RULE_FOLLOW,
    .infer = infer_gather,
    .gradient = proa_grad_gather,
    .reference = run_gather,
};

/* ---- scatter ---- */

static void combine(int64_t update, proa_dtype dtype, void *target, const void *source) {
    if (update == PROA_UPDATE_SET) {
        memcpy(target, source, proa_dtype_size(dtype));
    } else if (update == PROA_UPDATE_MIN || update == PROA_UPDATE_MAX) {
        uint64_t old = proa_sort_key(dtype, target), new = proa_sort_key(dtype, source);
        bool wins = isnan(proa_real_at(dtype, source, 0)) ||
                    (update == PROA_UPDATE_MIN ? new < old : new > old);
        if (wins && !isnan(proa_real_at(dtype, target, 0)))
            combine(PROA_UPDATE_SET, dtype, target, source);
    } else if (proa_is_float(dtype)) {
        double a = proa_real_at(dtype, target, 0), b = proa_real_at(dtype, source, 0);
        proa_set_real(dtype, target, 0, update == PROA_UPDATE_ADD ? a + b : a * b);
    } else {
        uint64_t a = (uint64_t)proa_integer_at(dtype, target, 0),
                 b = (uint64_t)proa_integer_at(dtype, source, 0);
        proa_set_integer(dtype, target, 0, (int64_t)(update == PROA_UPDATE_ADD ? a + b : a * b));
    }
}

static void infer_scatter(proa_graph *graph, proa_node *node, proa_type *result) {
    proa_type part = *result;
    if (node->attrs.pick.update != PROA_UPDATE_SET && !proa_is_real(result->dtype))
        proa_graph_fail(graph, PROA_UNSUPPORTED, "a scatter that computes in %s is not supported",
                        proa_dtype_name(result->dtype));
    if (!proa_require_same_dtype(graph, node->operands[0], node->operands[1]) ||
        !infer_picked(graph, node, 2, &part))
        return;
    proa_require_broadcast(graph, node->operands[1], &part);
    proa_require_bulk(graph, &part);
}

static void run_scatter(const proa_launch *launch) {
    const proa_array *x = launch->operands, *result = launch->results;
    if (result->data != x->data) proa_copy_plainly(launch, result, x);
    proa_picking picking = proa_start_picking(launch, result);
    proa_array updates = proa_broadcast_view(&launch->operands[1], &picking.rest);
    PROA_EACH_INDEX (index, updates.rank, updates.shape) {
        const char *source = proa_element(&updates, proa_offset(&updates, index.at));
        char *target = picked(launch, &picking, result, index.at);
        if (!target || proa_launch_is_late(launch)) return;
        combine(launch->node->attrs.pick.update, x->dtype, target, source);
    }
}

const proa_op proa_op_scatter = {
    .name = "scatter",
    .fewest_operands = 3,
    .most_operands = 2 + PROA_MAX_RANK,
    .attrs = (const proa_attr_field[]){PROA_ATTR("axis", INT, ONE, pick.axis),
                                       PROA_ATTR("update", INT, ONE, pick.update),
                                       {0}},
    .layout_rule = PROA_RULE_FOLLOW,
    .in_place = true,
    .infer = infer_scatter,
    .gradient = proa_grad_scatter,
    .reference = run_scatter,
};
