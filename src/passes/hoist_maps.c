/* Moves elementwise work back over the reshapes and transposes that part it from an anchor, so that
 * it can be folded into the anchor's weights, or become its epilogue. */
#include "passes/passes.h"

enum { MOST_VIEWS = 6, MOST_MAPS = 8, NO_AXIS = -1, LOST_AXIS = -2 };

static const proa_node *private_view(const proa_value *value) {
    const proa_node *view = proa_private_producer(value, &proa_op_reshape);
    return view ? view : proa_private_producer(value, &proa_op_transpose);
}

/* Whether a value comes from an anchor, by way of maps that will be its epilogue. */
static bool follows_anchor(const proa_value *value) {
    for (int i = 0; i < MOST_MAPS && value->producer && value->uses == 1; i++) {
        const proa_node *node = value->producer;
        if (node->op != &proa_op_map) return node->op->fusion == PROA_FUSE_ANCHOR;
        value = node->operands[node->operand_count > 1 && node->operands[0]->is_constant];
    }
    return false;
}

/* The one axis of x that a constant varies along. */
static int varying_axis(const proa_value *constant, const proa_type *x) {
    int found = NO_AXIS;
    if (!constant->data || constant->type.rank > x->rank) return LOST_AXIS;
    for (int own = 0, axis = x->rank - constant->type.rank; axis < x->rank; own++, axis++) {
        if (proa_dim_is(constant->type.dims[own], 1)) continue;
        if (found != NO_AXIS || constant->type.dims[own] != x->dims[axis]) return LOST_AXIS;
        found = axis;
    }
    return found;
}

static proa_dim *count_after(proa_graph *graph, const proa_type *type, int axis) {
    return proa_dim_product(&graph->dims, type->dims + axis + 1, type->rank - axis - 1);
}

static int axis_before(proa_graph *graph, const proa_node *view, int axis) {
    if (axis < 0) return axis;
    if (view->op == &proa_op_transpose) return (int)view->attrs.order[axis];
    const proa_type *from = &view->operands[0]->type, *to = &view->results[0]->type;
    for (int source = 0; source < from->rank; source++)
        if (from->dims[source] == to->dims[axis] &&
            count_after(graph, from, source) == count_after(graph, to, axis))
            return source;
    return LOST_AXIS;
}

static proa_value *hoist(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    if (!proa_sole_instruction(node) || node->operand_count > 2) return NULL;
    int moved = node->operand_count == 2 && node->operands[0]->is_constant;
    proa_value *operands[] = {node->operands[0], node->operands[node->operand_count - 1]};
    proa_value **x = &operands[moved], **constant = &operands[!moved];
    int axis = node->operand_count == 2 ? varying_axis(*constant, &(*x)->type) : NO_AXIS;

    const proa_node *views[MOST_VIEWS];
    int count = 0;
    for (; count < MOST_VIEWS && (views[count] = private_view(*x)); count++) {
        axis = axis_before(graph, views[count], axis);
        *x = views[count]->operands[0];
    }
    if (!count || axis == LOST_AXIS || !follows_anchor(*x)) return NULL;

    if (node->operand_count == 2) {
        proa_dim *dims[PROA_MAX_RANK];
        for (int i = 0; i < (*x)->type.rank; i++)
            dims[i] = i == axis ? (*x)->type.dims[i] : graph->dims.one;
        *constant = proa_reshape_constant(graph, *constant, dims, (*x)->type.rank);
    }
    proa_node earlier = *node;
    earlier.operands = operands;
    proa_value *result = proa_add_node(graph, &earlier);
    while (count--) result = proa_build(graph, views[count]->op, &result, 1, &views[count]->attrs);
    return result;
}

void proa_hoist_maps(proa_graph *graph) {
    proa_rewrite(graph, hoist, NULL);
}
