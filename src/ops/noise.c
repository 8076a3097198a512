#include "ops/noise.h"

#include "ops/indexing.h"
#include "ops/math.h"

#include <math.h>
#include <stdatomic.h>

/* ---- draw ---- */

static void infer_draw(proa_graph *graph, proa_node *node, proa_type *result) {
    (void)node;
    if (result->dtype != PROA_U32 || result->rank)
        proa_graph_fail(graph, PROA_BAD_MODEL, "a key must be one uint32");
}

/* All contexts share the count, so no two threads get the same numbers. */
static void run_draw(const proa_launch *launch) {
    uint32_t earlier = atomic_fetch_add((atomic_uint *)&launch->node->attrs.draws, 1);
    *(uint32_t *)launch->results->data =
        *(const uint32_t *)launch->operands->data + earlier * 0x9E3779B9U;
}

const proa_op proa_op_draw = {
    .name = "draw",
    .needs_run = true,
    .fewest_operands = 1,
    .most_operands = 1,
    .layout_rule = PROA_RULE_ROWS,
    .infer = infer_draw,
    .reference = run_draw,
};

/* ---- Distributions ---- */

/* By the mixing step of MurmurHash3. */
proa_value *proa_uniform_noise(proa_graph *graph, proa_dim *const *dims, int rank, uint32_t seed) {
    static const struct {
        double factor, shift;
    } rounds[] = {{0x9E3779B1, 16}, {0x85EBCA6B, 13}, {0xC2B2AE35, 16}};
    proa_value *key = proa_scalar(graph, PROA_U32, seed * 0x2C1B3C6DU);
    key = proa_build(graph, &proa_op_draw, &key, 1, &(proa_attrs){0});
    proa_value *bits = proa_iota(graph, proa_dim_product(&graph->dims, dims, rank));
    bits = proa_cast(graph, bits, PROA_U32);
    for (int i = 0; i < PROA_COUNT(rounds); i++) {
        bits = proa_with_number(graph, PROA_MULTIPLY, bits, rounds[i].factor);
        if (!i) bits = proa_binary(graph, PROA_XOR, bits, key);
        bits = proa_binary(graph, PROA_XOR, bits,
                           proa_with_number(graph, PROA_SHIFT_RIGHT, bits, rounds[i].shift));
    }
    bits = proa_cast(graph, proa_with_number(graph, PROA_SHIFT_RIGHT, bits, 9), PROA_F32);
    return proa_reshape(graph, proa_affine(graph, bits, 0x1p-23, 0x1p-24), dims, rank);
}

/* Box and Muller's transform. */
proa_value *proa_normal_noise(proa_graph *graph, proa_dim *const *dims, int rank, uint32_t seed) {
    proa_value *radius = proa_unary(graph, PROA_LOG, proa_uniform_noise(graph, dims, rank, seed));
    radius = proa_unary(graph, PROA_SQRT, proa_affine(graph, radius, -2, 0));
    proa_value *turn = proa_uniform_noise(graph, dims, rank, ~seed);
    return proa_binary(graph, PROA_MULTIPLY, radius,
                       proa_unary(graph, PROA_COS, proa_affine(graph, turn, 2 * M_PI, 0)));
}
