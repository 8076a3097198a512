/* Finds layer norms and RMS norms that arrive in pieces, and gives them their scales and biases. */
#include "ops/indexing.h"
#include "ops/layers.h"
#include "passes/passes.h"

#include <math.h>

/* A line of a mean, which may have been spelt as a sum. Returns the reduction, or NULL. */
static const proa_node *mean_in(proa_value *value, double *out_shift) {
    proa_line line = proa_line_of(value);
    const proa_node *reduce = line.x->producer;
    if (!reduce || reduce->op != &proa_op_reduce || reduce->chain) return NULL;
    const proa_type *x = &reduce->operands[0]->type;
    bool is_sum = reduce->attrs.reduce.reduction == PROA_REDUCE_SUM;
    for (int axis = 0; is_sum && axis < x->rank; axis++) {
        if (!(reduce->attrs.reduce.axes >> axis & 1)) continue;
        if (!proa_dim_is_constant(x->dims[axis])) return NULL;
        line.alpha *= (double)x->dims[axis]->number;
    }
    *out_shift = line.beta;
    bool is_mean = is_sum || reduce->attrs.reduce.reduction == PROA_REDUCE_MEAN;
    return is_mean && fabs(line.alpha - 1) < 1e-6 ? reduce : NULL;
}

/* What a value is the centred form of, or else the value itself. */
static proa_value *uncentred(proa_value *value, int64_t axes) {
    if (!proa_made_by(value, PROA_SUBTRACT)) return value;
    double shift;
    proa_value *x = proa_operand_of(value, 0);
    const proa_node *mean = mean_in(proa_operand_of(value, 1), &shift);
    bool fits = mean && shift == 0 && mean->operands[0] == x && mean->attrs.reduce.axes == axes;
    return fits ? x : value;
}

/* A width that changes from run to run is that of an instance norm's image. Its channels are likely
 * last, and then the pieces cost less than two transposes. */
static bool is_over_an_image(const proa_type *x, int64_t axes) {
    for (int axis = 2; axis < x->rank && !(axes & 3); axis++)
        if (axes >> axis & 1 && !proa_dim_is_constant(x->dims[axis])) return true;
    return false;
}

/* x / deviation, where that is sqrt(mean(x * x) + epsilon). */
static proa_value *normalised(proa_graph *graph, proa_value *x, const proa_value *deviation) {
    if (!proa_made_by(deviation, PROA_SQRT)) return NULL;
    double epsilon;
    const proa_node *mean = mean_in(proa_operand_of(deviation, 0), &epsilon);
    if (!mean || !proa_made_by(mean->operands[0], PROA_MULTIPLY) ||
        proa_operand_of(mean->operands[0], 0) != x || proa_operand_of(mean->operands[0], 1) != x)
        return NULL;
    int64_t axes = mean->attrs.reduce.axes;
    if (!axes || is_over_an_image(&x->type, axes)) return NULL;
    int first = __builtin_ctzll((uint64_t)axes), last = x->type.rank - 1;
    proa_value *source = uncentred(x, axes);
    if (axes + (1 << first) == 2 << last)
        return proa_layer_norm(graph, source, first, NULL, NULL, epsilon, source != x);
    if (axes != 1 << first) return NULL;
    proa_value *rows = proa_move_axis(graph, source, first, last);
    rows = proa_layer_norm(graph, rows, last, NULL, NULL, epsilon, source != x);
    return proa_move_axis(graph, rows, last, first);
}

static bool is_reciprocal(const proa_value *value) {
    double one;
    return proa_made_by(value, PROA_DIVIDE) &&
           proa_operand_of(value, 1)->type.rank == value->type.rank &&
           proa_known_numbers(proa_operand_of(value, 0), &one, 1) == 1 && one == 1;
}

/* Makes a constant the norm's operand at `index`, if that comes next and the shapes allow it. */
static proa_value *with_weights(proa_graph *graph, const proa_value *x, proa_value *weights,
                                int index) {
    const proa_node *norm = proa_private_producer(x, &proa_op_layer_norm);
    if (!norm || norm->operand_count != index || !weights->data ||
        weights->type.rank > x->type.rank)
        return NULL;
    for (int axis = 0; axis < x->type.rank; axis++) {
        int own = axis - (x->type.rank - weights->type.rank);
        if ((own < 0 ? graph->dims.one : weights->type.dims[own]) !=
            (axis < norm->attrs.layer_norm.axis ? graph->dims.one : x->type.dims[axis]))
            return NULL;
    }

    proa_dim *length = proa_dim_product(&graph->dims, weights->type.dims, weights->type.rank);
    proa_value *operands[] = {norm->operands[0], norm->operands[index - 1], NULL};
    operands[index] = proa_reshape_constant(graph, weights, &length, 1);
    graph->origin = norm->origin;
    return proa_build(graph, norm->op, operands, index + 1, &norm->attrs);
}

static proa_value *find(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    const proa_instruction *sole = proa_sole_instruction(node);
    if (!sole || node->operand_count != 2 || !proa_is_float(sole->from)) return NULL;
    if (sole->primitive == PROA_DIVIDE)
        return normalised(graph, node->operands[sole->x], node->operands[sole->y]);
    proa_value *found = NULL;
    for (int i = 0; i < 2 && !found; i++) {
        proa_value *x = node->operands[i], *other = node->operands[!i];
        if (sole->primitive == PROA_MULTIPLY)
            found = is_reciprocal(other) ? normalised(graph, x, proa_operand_of(other, 1))
                                         : with_weights(graph, x, other, 1);
        if (sole->primitive == PROA_ADD) found = with_weights(graph, x, other, 2);
    }
    return found;
}

void proa_find_norms(proa_graph *graph) {
    proa_rewrite(graph, find, NULL);
}
