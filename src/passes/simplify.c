/* Small algebraic identities, which also leave the later passes fewer forms to know. */
#include "ops/indexing.h"
#include "passes/passes.h"

#include <float.h>
#include <math.h>

/* ---- Arithmetic with numbers ---- */

/* What is left of x / 6 * 6 is a rounding of the exporter's. */
static bool is_one(double number, proa_dtype dtype) {
    return fabs(number - 1) <= (dtype == PROA_F32 ? 2 * FLT_EPSILON : 0);
}

static proa_value *simplify_affine(proa_graph *graph, proa_value *x, double alpha, double beta) {
    if (is_one(alpha, x->type.dtype) && beta == 0) return x;
    const proa_instruction *inner = proa_made_by(x, PROA_AFFINE);
    /* A shift may cancel x exactly, as in 1 - p + 1e-8, and then nothing may be merged with it. */
    if (!inner || inner->beta != 0) return NULL;
    beta += inner->beta * alpha;
    alpha *= inner->alpha;
    if (!isnormal((float)alpha) || !isfinite((float)beta)) return NULL;
    return proa_affine(graph, x->producer->operands[0], alpha, beta);
}

static proa_value *simplify_clamp(proa_graph *graph, proa_value *x, double least, double most) {
    const proa_instruction *inner = proa_made_by(x, PROA_CLAMP);
    if (!inner || !(least <= inner->beta && inner->alpha <= most && inner->alpha <= inner->beta))
        return NULL;
    return proa_clamp(graph, x->producer->operands[0], fmax(least, inner->alpha),
                      fmin(most, inner->beta));
}

/* The roots differ from pow for -0 and for minus infinity alone. */
static proa_value *small_power(proa_graph *graph, proa_value *x, double power) {
    if (power == 1) return x;
    if (power == 0.5) return proa_unary(graph, PROA_SQRT, x);
    if (power == 2 || power == 3)
        return proa_binary(graph, PROA_MULTIPLY, small_power(graph, x, power - 1), x);
    if (power == 4) return small_power(graph, small_power(graph, x, 2), 2);
    if (power != -0.5 && power != -1 && power != -2) return NULL;
    return proa_binary(graph, PROA_DIVIDE, proa_scalar(graph, x->type.dtype, 1),
                       small_power(graph, x, -power));
}

/* A sum with a number that is not 0 is never -0. */
static bool may_be_other_zero(const proa_value *x, double number) {
    const proa_instruction *affine = proa_made_by(x, PROA_AFFINE);
    return number == 0 && (signbit(number) || !affine || affine->beta == 0);
}

/* `y` is the primitive's second operand, or its first if `is_swapped`. */
static proa_value *with_number(proa_graph *graph, proa_primitive primitive, proa_value *x,
                               const proa_value *y, bool is_swapped) {
    double n;
    if (proa_known_numbers(y, &n, 1) != 1 || y->type.rank > x->type.rank || isnan(n)) return NULL;
    /* Of 0 and -0 these give their second operand, and a clamp gives x. */
    if ((primitive == PROA_MINIMUM || primitive == PROA_MAXIMUM) && !is_swapped &&
        may_be_other_zero(x, n))
        return NULL;
    switch (primitive) {
    case PROA_ADD: return proa_affine(graph, x, 1, n);
    case PROA_SUBTRACT: return proa_affine(graph, x, is_swapped ? -1 : 1, is_swapped ? n : -n);
    case PROA_MULTIPLY: return proa_affine(graph, x, n, -0.0);
    case PROA_DIVIDE: /* only a power of two has an exact reciprocal */
        return !is_swapped && fabs(frexp(n, &(int){0})) == 0.5 && isnormal((float)(1 / n))
                   ? proa_affine(graph, x, 1 / n, -0.0)
                   : NULL;
    case PROA_MINIMUM: return proa_clamp(graph, x, -INFINITY, n);
    case PROA_MAXIMUM: return proa_clamp(graph, x, n, INFINITY);
    case PROA_POWER: return is_swapped ? NULL : small_power(graph, x, n);
    default: return NULL;
    }
}

static proa_value *simplify_map(proa_graph *graph, const proa_node *node) {
    const proa_instruction *sole = proa_sole_instruction(node);
    if (!sole || !proa_is_float(sole->from) || sole->to != sole->from) return NULL;
    proa_value *x = node->operands[sole->x], *y = node->operands[sole->y];
    if (sole->primitive == PROA_AFFINE) return simplify_affine(graph, x, sole->alpha, sole->beta);
    if (sole->primitive == PROA_CLAMP) return simplify_clamp(graph, x, sole->alpha, sole->beta);
    proa_value *simpler = with_number(graph, sole->primitive, x, y, false);
    return simpler ? simpler : with_number(graph, sole->primitive, y, x, true);
}

/* ---- Other ops ---- */

static proa_value *without_padding(proa_graph *graph, const proa_node *conv) {
    const proa_node *pad = conv->operands[0]->producer;
    double filler;
    if (!pad || pad->op != &proa_op_pad || pad->attrs.pad.mode != PROA_PAD_CONSTANT ||
        conv->chain || proa_known_numbers(pad->operands[1], &filler, 1) != 1 || filler != 0)
        return NULL;
    proa_attrs attrs = conv->attrs;
    proa_dim *const *given[] = {pad->attrs.pad.before, pad->attrs.pad.after};
    proa_dim **own[] = {attrs.conv.window.before, attrs.conv.window.after};
    for (int side = 0; side < 2; side++) {
        if (!proa_dim_is(given[side][0], 0) || !proa_dim_is(given[side][1], 0)) return NULL;
        for (int i = 0; i < conv->results[0]->type.rank - 2; i++) {
            own[side][i] = proa_dim_add(&graph->dims, own[side][i], given[side][2 + i]);
            if (own[side][i]->most > PROA_MAX_WINDOW) return NULL;
        }
    }
    proa_value *operands[] = {pad->operands[0], conv->operands[1],
                              conv->operands[conv->operand_count - 1]};
    return proa_build(graph, conv->op, operands, conv->operand_count, &attrs);
}

/* A product's vectors run along its rows, so a column or two are better seen as rows. */
static proa_value *weights_on_the_right(proa_graph *graph, const proa_node *matmul) {
    enum { FEW_COLUMNS = 8 };
    proa_value *weights = matmul->operands[0], *x = matmul->operands[1];
    if (!weights->data || weights->type.rank != 2 || x->is_constant || matmul->operand_count > 2 ||
        x->type.dims[x->type.rank - 1]->most > FEW_COLUMNS)
        return NULL;
    proa_node turn = {
        .op = &proa_op_transpose, .operands = &weights, .operand_count = 1, .attrs.order = {1, 0}};
    weights = proa_folded(graph, proa_add_node(graph, &turn));
    proa_value *operands[] = {proa_swap_last_axes(graph, x), weights};
    return proa_swap_last_axes(graph, proa_build(graph, matmul->op, operands, 2, &matmul->attrs));
}

/* Softmax is fast along the last axis alone, and two transposes cost less than any other. */
static proa_value *softmax_along_last_axis(proa_graph *graph, const proa_node *node) {
    int64_t axis = node->attrs.axis, last = node->results[0]->type.rank - 1;
    if (axis == last) return NULL;
    int64_t swap[PROA_MAX_RANK] = {0};
    for (int i = 0; i <= last; i++) swap[i] = i == axis ? last : i == last ? axis : i;
    proa_value *x = proa_transpose(graph, node->operands[0], swap);
    return proa_transpose(graph, proa_build(graph, node->op, &x, 1, &(proa_attrs){.axis = last}),
                          swap);
}

/* Deformable attention turns [n, pixels, heads * c] into images [n * heads, c, h, w] to sample. If
 * the heads move first, the channels stay side by side in memory. */
static proa_value *sample_channels_last(proa_graph *graph, const proa_node *node) {
    const proa_node *split = node->operands[0]->producer;
    const proa_node *turn =
        split && split->op == &proa_op_reshape ? split->operands[0]->producer : NULL;
    if (!turn || turn->op != &proa_op_transpose) return NULL;
    const proa_type *tokens = &turn->operands[0]->type, *images = &node->operands[0]->type;
    if (tokens->rank != 3 || images->rank != 4 || turn->attrs.order[0] != 0 ||
        turn->attrs.order[1] != 2)
        return NULL;
    proa_dim *const *dims = images->dims,
                    *heads = proa_dim_div(&graph->dims, tokens->dims[2], dims[1]);
    if (proa_dim_mul(&graph->dims, heads, dims[1]) != tokens->dims[2] ||
        proa_dim_mul(&graph->dims, dims[2], dims[3]) != tokens->dims[1])
        return NULL;
    proa_value *x =
        proa_reshape(graph, turn->operands[0],
                     (proa_dim *[]){tokens->dims[0], tokens->dims[1], heads, dims[1]}, 4);
    x = proa_reshape(graph, proa_transpose(graph, x, (int64_t[]){0, 2, 1, 3}),
                     (proa_dim *[]){dims[0], dims[2], dims[3], dims[1]}, 4);
    x = proa_transpose(graph, x, (int64_t[]){0, 3, 1, 2});
    return proa_build(graph, node->op, (proa_value *[]){x, node->operands[1]}, 2, &node->attrs);
}

static proa_value *simplify(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    if (node->op == &proa_op_map) return simplify_map(graph, node);
    if (node->op == &proa_op_sample) return sample_channels_last(graph, node);
    if (node->op == &proa_op_softmax) return softmax_along_last_axis(graph, node);
    if (node->op == &proa_op_matmul) return weights_on_the_right(graph, node);
    if (node->op == &proa_op_conv) return without_padding(graph, node);

    const proa_node *inner = node->operands[0]->producer;
    const proa_type *result = &node->results[0]->type;
    if (node->op == &proa_op_reshape && proa_same_shape(&node->operands[0]->type, result))
        return node->operands[0];
    if (!inner || inner->op != node->op) return NULL;
    if (node->op == &proa_op_reshape)
        return proa_reshape(graph, inner->operands[0], result->dims, result->rank);
    if (node->op == &proa_op_transpose) {
        int64_t order[PROA_MAX_RANK] = {0};
        for (int axis = 0; axis < result->rank; axis++)
            order[axis] = inner->attrs.order[node->attrs.order[axis]];
        return proa_transpose(graph, inner->operands[0], order);
    }
    return NULL;
}

void proa_simplify(proa_graph *graph) {
    proa_rewrite(graph, simplify, NULL);
}
