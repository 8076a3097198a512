/* Reductions, and the normalisations that are built on them. */
#include "graph/bulk.h"
#include "ops/gradients.h"
#include "ops/loops.h"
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

proa_primitive proa_reducing_primitive(int64_t reduction) {
    return reduction == PROA_REDUCE_MAX       ? PROA_MAXIMUM
           : reduction == PROA_REDUCE_MIN     ? PROA_MINIMUM
           : reduction == PROA_REDUCE_PRODUCT ? PROA_MULTIPLY
                                              : PROA_ADD;
}

double proa_empty_reduction(int64_t reduction) {
    return reduction == PROA_REDUCE_MAX || reduction == PROA_REDUCE_LOG_SUM ? -INFINITY
           : reduction == PROA_REDUCE_MIN                                   ? INFINITY
                                          : reduction == PROA_REDUCE_PRODUCT;
}

/* An element or a total, in the widest dtype of its kind. */
typedef union number {
    double real;
    int64_t integer;
} number;

static proa_dtype widest_like(proa_dtype dtype) {
    return proa_is_float(dtype) ? PROA_F64 : dtype == PROA_U64 ? PROA_U64 : PROA_I64;
}

static number load_number(const proa_array *x, int64_t offset) {
    return proa_is_float(x->dtype)
               ? (number){.real = proa_load(x, offset)}
               : (number){.integer = proa_integer_at(x->dtype, x->data, offset)};
}

static void store_number(const proa_array *y, int64_t offset, number n) {
    if (proa_is_float(y->dtype))
        proa_store(y, offset, n.real);
    else
        proa_set_integer(y->dtype, y->data, offset, n.integer);
}

static number empty_total(proa_dtype dtype, int64_t reduction) {
    number memory;
    proa_array element = {&memory, dtype, .rank = 0};
    if (dtype == PROA_BOOL && reduction == PROA_REDUCE_MAX) return (number){.integer = 0};
    proa_store(&element, 0, proa_empty_reduction(reduction));
    return load_number(&element, 0);
}

static number apply(proa_primitive primitive, proa_dtype dtype, number a, number b) {
    proa_instruction code = {primitive, .from = widest_like(dtype)};
    proa_loop *loop = proa_find_loop(&code);
    loop(&code, 1, &a, &b, NULL, &a);
    return a;
}

proa_array proa_reduced_terms(const proa_launch *launch) {
    proa_array terms = {.dtype = launch->results->dtype, .rank = launch->results->rank};
    for (int axis = 0; axis < terms.rank; axis++) terms.shape[axis] = 1;
    for (const proa_array *x = launch->operands; x < launch->operands + launch->node->operand_count;
         x++)
        for (int axis = 0; axis < x->rank; axis++)
            if (x->shape[axis] != 1) terms.shape[terms.rank - x->rank + axis] = x->shape[axis];
    return terms;
}

static number load_term(const proa_launch *launch, const proa_index *outer,
                        const proa_index *inner) {
    if (!launch->node->chain)
        return load_number(launch->operands, offset_of(launch->operands, outer, inner));
    int rank = launch->results->rank;
    number memory = {0};
    proa_array inputs[PROA_MAX_CHAIN_INPUTS], term = {&memory, launch->results->dtype, .rank = 0};
    for (int i = 0; i < launch->node->operand_count; i++) {
        const proa_array *x = &launch->operands[i];
        int64_t offset =
            proa_broadcast_offset(x, outer->at, rank) + proa_broadcast_offset(x, inner->at, rank);
        inputs[i] = (proa_array){proa_element(x, offset), x->dtype, .rank = 0};
    }
    proa_op_map.reference(&(proa_launch){launch->node, inputs, &term, .run = launch->run});
    return load_number(&term, 0);
}

static number total_of(const proa_launch *launch, const split *s, const proa_index *outer,
                       int64_t reduction) {
    proa_dtype dtype = launch->results->dtype;
    number total = empty_total(dtype, reduction), count;
    PROA_EACH_INDEX (inner, launch->results->rank, s->inner) {
        if (proa_launch_is_late(launch)) break; /* a broadcast may have any number of terms */
        total = apply(proa_reducing_primitive(reduction), dtype, total,
                      load_term(launch, outer, &inner));
    }
    proa_set_real(widest_like(dtype), &count, 0, s->inner_count);
    return reduction == PROA_REDUCE_MEAN ? apply(PROA_DIVIDE, dtype, total, count) : total;
}

static double reduce(const proa_launch *launch, const split *s, const proa_index *outer,
                     int64_t reduction) {
    return total_of(launch, s, outer, reduction).real;
}

/* ---- reduce ---- */

static void infer_reduce(proa_graph *graph, proa_node *node, proa_type *result) {
    if (node->chain) {
        proa_op_map.infer(graph, node, result);
        proa_require_bulk(graph, result);
    } else {
        proa_require_numbers(graph, node);
    }
    if (node->attrs.reduce.axes >> result->rank)
        proa_graph_fail(graph, PROA_BAD_MODEL, "an axis to be reduced is out of range");
    for (int axis = 0; axis < result->rank; axis++)
        if (node->attrs.reduce.axes >> axis & 1) result->dims[axis] = graph->dims.one;
}

static void run_reduce(const proa_launch *launch) {
    const proa_array terms = proa_reduced_terms(launch), *y = launch->results;
    split s = split_axes(&terms, launch->node->attrs.reduce.axes);
    PROA_EACH_INDEX (outer, y->rank, s.outer)
        store_number(y, proa_offset(y, outer.at),
                     total_of(launch, &s, &outer, launch->node->attrs.reduce.reduction));
}

const proa_op proa_op_reduce = {
    .name = "reduce",
    .fewest_operands = 1,
    .most_operands = PROA_MAX_CHAIN_INPUTS,
    .fusion = PROA_FUSE_REDUCTION,
    .attrs = (const proa_attr_field[]){PROA_ATTR("axes", INT, ONE, reduce.axes),
                                       PROA_ATTR("reduction", INT, ONE, reduce.reduction),
                                       {0}},
    .layout_rule = PROA_RULE_FOLLOW,
    .infer = infer_reduce,
    .gradient = proa_grad_reduce,
    .reference = run_reduce,
    .flops_per_element = proa_reads_per_element,
};

/* ---- arg_reduce and accumulate ---- */

static const proa_attr_field scan_attrs[] = {PROA_ATTR("axis", INT, ONE, scan.axis),
                                             PROA_ATTR("reduction", INT, ONE, scan.reduction),
                                             PROA_ATTR("reverse", INT, ONE, scan.reverse),
                                             PROA_ATTR("exclusive", INT, ONE, scan.exclusive),
                                             {0}};

static void infer_scan(proa_graph *graph, proa_node *node, proa_type *result) {
    int64_t axis = node->attrs.scan.axis;
    if (node->attrs.scan.reduction == PROA_REDUCE_LOG_SUM) proa_require_floats(graph, node);
    if (!proa_require_numbers(graph, node) || !proa_require_axis(graph, node->operands[0], axis) ||
        node->op == &proa_op_accumulate)
        return;
    proa_require(graph, result->dims[axis], PROA_AT_LEAST, graph->dims.one,
                 "an empty axis has no least or greatest element");
    result->dtype = PROA_I64;
    result->dims[axis] = graph->dims.one;
}

/* The index of the element that is reached after so many steps. */
static int64_t scanned_index(const proa_launch *launch, int64_t steps) {
    const proa_attrs *attrs = &launch->node->attrs;
    return attrs->scan.reverse ? launch->operands->shape[attrs->scan.axis] - 1 - steps : steps;
}

/* As in NumPy, NaN beats every number. */
static bool beats(proa_dtype dtype, int64_t reduction, number a, number b) {
    bool is_max = reduction == PROA_REDUCE_MAX;
    if (proa_is_float(dtype))
        return !isnan(b.real) && !(is_max ? a.real <= b.real : a.real >= b.real);
    return apply(proa_reducing_primitive(reduction), dtype, a, b).integer != b.integer;
}

static void run_arg_reduce(const proa_launch *launch) {
    const proa_array *x = launch->operands, *y = launch->results;
    int64_t axis = launch->node->attrs.scan.axis, stride = x->strides[axis];
    PROA_EACH_INDEX (outer, y->rank, y->shape) {
        int64_t start = proa_offset(x, outer.at), best = scanned_index(launch, 0);
        for (int64_t steps = 1; steps < x->shape[axis] && !proa_launch_is_late(launch); steps++) {
            int64_t i = scanned_index(launch, steps);
            if (beats(x->dtype, launch->node->attrs.scan.reduction,
                      load_number(x, start + i * stride), load_number(x, start + best * stride)))
                best = i;
        }
        ((int64_t *)y->data)[proa_offset(y, outer.at)] = best;
    }
}

static double log_sum(double a, double b) {
    if (a == b) return a + M_LN2; /* infinities too */
    return (a > b ? a : b) + log1p(exp(-fabs(a - b)));
}

static void run_accumulate(const proa_launch *launch) {
    const proa_array *x = launch->operands, *y = launch->results;
    const proa_attrs *attrs = &launch->node->attrs;
    int64_t axis = attrs->scan.axis;
    split s = split_axes(x, 1 << axis);
    PROA_EACH_INDEX (outer, x->rank, s.outer) {
        number total = empty_total(x->dtype, attrs->scan.reduction);
        for (int64_t steps = 0; steps < x->shape[axis]; steps++) {
            int64_t i = scanned_index(launch, steps);
            number before = total;
            number next = load_number(x, proa_offset(x, outer.at) + i * x->strides[axis]);
            total =
                attrs->scan.reduction == PROA_REDUCE_LOG_SUM
                    ? (number){.real = log_sum(total.real, next.real)}
                    : apply(proa_reducing_primitive(attrs->scan.reduction), x->dtype, total, next);
            if (x->dtype == PROA_F32) total.real = (float)total.real; /* as other engines do */
            store_number(y, proa_offset(y, outer.at) + i * y->strides[axis],
                         attrs->scan.exclusive ? before : total);
        }
    }
}

const proa_op proa_op_arg_reduce = {
    .name = "arg_reduce",
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = scan_attrs,
    .layout_rule = PROA_RULE_FOLLOW,
    .infer = infer_scan,
    .reference = run_arg_reduce,
    .flops_per_element = proa_reads_per_element,
};

const proa_op proa_op_accumulate = {
    .name = "accumulate",
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = scan_attrs,
    .layout_rule = PROA_RULE_FOLLOW,
    .infer = infer_scan,
    .gradient = proa_grad_accumulate,
    .reference = run_accumulate,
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
        double largest = reduce(launch, &s, &outer, PROA_REDUCE_MAX), total = 0;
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
    .gradient = proa_grad_softmax,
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
        double mean = is_rms ? 0 : reduce(launch, &s, &outer, PROA_REDUCE_MEAN), squares = 0;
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
    .gradient = proa_grad_layer_norm,
    .reference = run_layer_norm,
    .flops_per_element = normalisation_flops,
};
