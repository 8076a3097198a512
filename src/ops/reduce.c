/* Reductions, and the normalisations that are built on them. */
#include "ops/support.h"

#include <math.h>

/* Splits an array's shape into the axes that are reduced together, and the rest. */
typedef struct split {
    int64_t outer[PROA_MAX_RANK], inner[PROA_MAX_RANK];
    double inner_count;
} split;

static split split_axes(const proa_array *x, int64_t axes) {
    split s = {.inner_count = 1};
    for (int axis = 0; axis < x->rank; axis++) {
        s.outer[axis] = axes >> axis & 1 ? 1 : x->shape[axis];
        s.inner[axis] = axes >> axis & 1 ? x->shape[axis] : 1;
        s.inner_count *= (double)s.inner[axis];
    }
    return s;
}

static int64_t offset_of(const proa_array *array, const proa_index *outer,
                         const proa_index *inner) {
    return proa_offset(array, outer->at) + proa_offset(array, inner->at);
}

static double reduce(const proa_array *x, const split *s, const proa_index *outer,
                     int64_t reduction) {
    double result = reduction == PROA_REDUCE_MAX ? -INFINITY : 0;
    PROA_EACH_INDEX (inner, x->rank, s->inner) {
        double number = proa_load(x, offset_of(x, outer, &inner));
        if (reduction != PROA_REDUCE_MAX)
            result += number;
        else if (number > result || isnan(number))
            result = number;
    }
    return reduction == PROA_REDUCE_MAX ? result : result / s->inner_count;
}

/* ---- reduce ---- */

static void infer_reduce(proa_graph *graph, proa_node *node, proa_type *result) {
    if (!proa_require_floats(graph, node)) return;
    if (node->attrs.reduce.axes >> result->rank)
        proa_graph_fail(graph, PROA_BAD_MODEL, "an axis to be reduced is out of range");
    for (int axis = 0; axis < result->rank; axis++)
        if (node->attrs.reduce.axes >> axis & 1) result->dims[axis] = graph->dims.one;
}

static void run_reduce(const proa_launch *launch) {
    const proa_array *x = launch->operands, *y = launch->results;
    split s = split_axes(x, launch->node->attrs.reduce.axes);
    PROA_EACH_INDEX (outer, x->rank, s.outer)
        proa_store(y, proa_offset(y, outer.at),
                   reduce(x, &s, &outer, launch->node->attrs.reduce.reduction));
}

const proa_op proa_op_reduce = {
    .name = "reduce",
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = (const proa_attr_field[]){PROA_ATTR("axes", INT, ONE, reduce.axes),
                                       PROA_ATTR("reduction", INT, ONE, reduce.reduction),
                                       {0}},
    .layout_rule = PROA_RULE_FOLLOW,
    .infer = infer_reduce,
    .reference = run_reduce,
    .flops_per_element = proa_reads_per_element,
};

/* ---- softmax ---- */

static void infer_softmax(proa_graph *graph, proa_node *node, proa_type *result) {
    (void)result;
    if (proa_require_floats(graph, node))
        proa_require_axis(graph, node->operands[0], node->attrs.axis);
}

static void run_softmax(const proa_launch *launch) {
    const proa_array *x = launch->operands, *y = launch->results;
    split s = split_axes(x, 1 << launch->node->attrs.axis);
    PROA_EACH_INDEX (outer, x->rank, s.outer) {
        double largest = reduce(x, &s, &outer, PROA_REDUCE_MAX), total = 0;
        PROA_EACH_INDEX (inner, x->rank, s.inner)
            total += exp(proa_load(x, offset_of(x, &outer, &inner)) - largest);
        PROA_EACH_INDEX (inner, x->rank, s.inner)
            proa_store(y, offset_of(y, &outer, &inner),
                       exp(proa_load(x, offset_of(x, &outer, &inner)) - largest) / total);
    }
}

static double normalisation_flops(const proa_launch *launch) {
    return launch->node->op == &proa_op_softmax ? 5 : 7;
}

const proa_op proa_op_softmax = {
    .name = "softmax",
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = (const proa_attr_field[]){PROA_ATTR("axis", INT, ONE, axis), {0}},
    .layout_rule = PROA_RULE_ROWS,
    .in_place = true,
    .infer = infer_softmax,
    .reference = run_softmax,
    .flops_per_element = normalisation_flops,
};

/* ---- layer_norm ---- */

static void infer_layer_norm(proa_graph *graph, proa_node *node, proa_type *result) {
    int64_t axis = node->attrs.layer_norm.axis;
    if (!proa_require_floats(graph, node) || !proa_require_axis(graph, node->operands[0], axis))
        return;
    proa_dim *length =
        proa_dim_product(&graph->dims, result->dims + axis, result->rank - (int)axis);
    proa_require_vector(graph, node, 1, length);
    proa_require_vector(graph, node, 2, length);
}

static void run_layer_norm(const proa_launch *launch) {
    const proa_array *x = &launch->operands[0], *scale = &launch->operands[1];
    const proa_array *y = launch->results;
    bool is_rms = launch->node->attrs.layer_norm.is_rms;
    split s = split_axes(x, -(1 << launch->node->attrs.layer_norm.axis));
    PROA_EACH_INDEX (outer, x->rank, s.outer) {
        double mean = is_rms ? 0 : reduce(x, &s, &outer, PROA_REDUCE_MEAN), squares = 0;
        PROA_EACH_INDEX (inner, x->rank, s.inner)
            squares += pow(proa_load(x, offset_of(x, &outer, &inner)) - mean, 2);
        double deviation = sqrt(squares / s.inner_count + launch->node->attrs.layer_norm.epsilon);
        int64_t i = 0;
        PROA_EACH_INDEX (inner, x->rank, s.inner) {
            double normal = (proa_load(x, offset_of(x, &outer, &inner)) - mean) / deviation;
            if (launch->node->operand_count > 1) normal *= proa_load(scale, i * scale->strides[0]);
            proa_store(y, offset_of(y, &outer, &inner), normal + proa_load_bias(launch, i++));
        }
    }
}

const proa_op proa_op_layer_norm = {
    .name = "layer_norm",
    .fewest_operands = 1,
    .most_operands = 3,
    .attrs = (const proa_attr_field[]){PROA_ATTR("axis", INT, ONE, layer_norm.axis),
                                       PROA_ATTR("epsilon", FLOAT, ONE, layer_norm.epsilon),
                                       PROA_ATTR("is_rms", INT, ONE, layer_norm.is_rms),
                                       {0}},
    .layout_rule = PROA_RULE_ROWS,
    .in_place = true,
    .infer = infer_layer_norm,
    .reference = run_layer_norm,
    .flops_per_element = normalisation_flops,
};
