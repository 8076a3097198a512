/* The passes that save a feature pyramid arithmetic, and the kernels that they lead to. */
#include "backend/cpu/kernels.h"
#include "ops/math.h"
#include "passes/passes.h"
#include "support/trial.h"

#include <math.h>

static const span point[] = {{.size = 1}, {.size = 1}},
                  square[] = {{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}};

static proa_value *conv(net *n, proa_value *x, int64_t outputs, const span *spans) {
    return net_conv(n, &proa_op_conv, x, outputs, 1, spans);
}

static void expect_graph(const recipe *r, const char *last_pass, const char *labels) {
    trial *t = trial_build(r);
    assert_int_equal(proa_run_passes(t->net.graph, NULL, last_pass), PROA_OK);
    expect_labels(t->net.graph, labels);
    trial_free(t);
}

static void expect_same_as_reference(const recipe *r, const proa_device *device, double tolerance) {
    trial *wanted = trial_of_reference(r), *got = trial_compile(r, device, NULL);
    trial_run(got, 1);
    expect_same_outputs(got, wanted, tolerance);
    trial_free(got);
    trial_free(wanted);
}

/* ---- A convolution of upsampled levels ---- */

static void build_levels(net *n, const void *row, int seed) {
    (void)row;
    int count = (int)random_int(&n->rng, 2, 6), coarsest = 1 + seed % 4;
    int full = (int)random_int(&n->rng, 0, count - 1);
    int64_t most = coarsest > 2 ? 2 : 5;
    proa_type smallest = net_type(
        n,
        SHAPE(coarsest > 2 ? 1 : 2, 1, random_int(&n->rng, 1, most), random_int(&n->rng, 1, most)),
        2);
    proa_value *parts[6];
    for (int i = 0; i < count; i++) {
        int64_t shift = i == full                 ? 0
                        : i == (full + 1) % count ? coarsest
                                                  : random_int(&n->rng, 0, coarsest);
        proa_type type = smallest;
        type.dims[1] = net_fixed_dim(n, random_int(&n->rng, count > 3 ? 4 : 8, count > 3 ? 9 : 18));
        for (int axis = 2; axis < 4; axis++)
            type.dims[axis] =
                proa_dim_linear(&n->graph->dims, type.dims[axis], 1 << (coarsest - shift), 0);
        parts[i] = net_any_operand(n, type);
        if (shift) parts[i] = net_upsample(n, parts[i], 1 << shift);
    }
    proa_value *y =
        conv(n, proa_concat(n->graph, parts, count, 1), random_int(&n->rng, 16, 19), square);
    net_output(n, seed % 3 ? proa_unary(n->graph, PROA_HARDSWISH, y) : y);
}

TEST(levels) {
    for (int seed = 0; seed < 16; seed++) {
        set_case("seed %d", seed);
        recipe r = {build_levels, NULL, seed, seed / 4 % 2, .has_reals = true};
        expect_kernel_agrees(&r, &proa_cpu_pyramid, 2e-5);
        if (seed % 4 > 1 && seed > 4) continue;
        expect_same_as_reference(&r, reference_device(), 1e-6);
    }
}

static proa_value *widened(net *n, proa_value *x, int64_t outputs) {
    proa_attrs attrs = {.conv = {net_window(n, 2, point), .groups = 1}};
    proa_value *filter = net_weights(n, SHAPE(outputs, x->type.dims[1]->number, 1, 1));
    return proa_build(n->graph, &proa_op_conv, (proa_value *[]){x, filter}, 2, &attrs);
}

/* Each level has sizes of its own, which only a run shows to fit. Bit i of the seed gates one. */
static void build_sum_of_levels(net *n, const void *row, int seed) {
    (void)row;
    proa_graph *graph = n->graph;
    int64_t channels = random_int(&n->rng, 64, 70), batch = random_int(&n->rng, 1, 2);
    int64_t height = random_int(&n->rng, 1, 2), width = random_int(&n->rng, 1, 3);
    proa_value *sum =
        net_operand(n, net_type(n, SHAPE(batch, channels, height, width), 14), PLANAR);
    for (int level = 0; level <= seed / 4 % 2; level++) {
        bool is_lone = n->is_dynamic && seed == 13; /* its one pixel is then broadcast */
        height *= 2, width *= 2;
        shape s =
            SHAPE(batch, random_int(&n->rng, 1, 9), is_lone ? 1 : height, is_lone ? 1 : width);
        proa_value *x = widened(n, net_operand(n, net_type(n, s, 2), seed % FORM_COUNT), channels);
        if (seed >> level & 1) {
            proa_type gate = net_type(n, SHAPE(seed % 3 ? batch : 1, channels, 1, 1), 14);
            x = proa_binary(graph, PROA_MULTIPLY, net_operand(n, gate, PLANAR), x);
        }
        sum = proa_binary(graph, PROA_ADD, net_upsample(n, sum, 2), x);
    }
    net_output(n, proa_unary(graph, PROA_SWISH, conv(n, sum, random_int(&n->rng, 16, 35), square)));
}

TEST(sums_of_levels) {
    for (int seed = 0; seed < 20; seed++) {
        set_case("seed %d", seed);
        recipe r = {build_sum_of_levels, NULL, seed, seed % 4 || seed >= 16, .has_reals = true};
        expect_kernel_agrees(&r, &proa_cpu_pyramid, 2e-5);
        if (seed % 5) continue;
        expect_same_as_reference(&r, reference_device(), 2e-6);
    }
}

/* Bit i of the seed leaves it to the run to say how many channels level i is widened from. */
static void build_unknown_channels(net *n, const void *row, int seed) {
    (void)row;
    proa_attrs attrs = {.conv = {net_window(n, 2, point), .groups = 1}};
    proa_value *levels[2];
    for (int i = 0; i < 2; i++) {
        proa_type type = net_type(n, SHAPE(1, 4, 8 >> i, 8 >> i), seed >> i & 1 ? 13 : 15);
        proa_value *operands[] = {net_operand(n, type, PLANAR), net_weights(n, SHAPE(64, 4, 1, 1))};
        levels[i] = proa_build(n->graph, &proa_op_conv, operands, 2, &attrs);
    }
    levels[1] = net_upsample(n, levels[1], 2);
    proa_value *joined = seed & 4 ? proa_concat(n->graph, levels, 2, 1)
                                  : proa_binary(n->graph, PROA_ADD, levels[0], levels[1]);
    net_output(n, conv(n, joined, 16, square));
}

TEST(levels_may_come_from_any_number_of_channels) {
    for (int seed = 0; seed < 8; seed++) {
        set_case("seed %d", seed);
        recipe r = {build_unknown_channels, NULL, seed, .is_dynamic = true, .has_reals = true};
        expect_same_as_reference(&r, best_device(), 2e-5);
    }
}

enum { SIDE = 16, CHANNELS = 16 };

static void build_spoiled_level(net *n, const void *row, int shift) {
    int64_t side = SIDE >> shift;
    proa_value *level = net_input(n, SHAPE(1, CHANNELS, side, side));
    ((float *)n->inputs[0].data)[side + 1] = *(const float *)row;
    proa_value *parts[] = {net_upsample(n, level, 1 << shift),
                           net_input(n, SHAPE(1, 1, SIDE, SIDE))};
    net_output(n, conv(n, proa_concat(n->graph, parts, 2, 1), CHANNELS, square));
}

TEST(what_is_not_finite_spreads_over_patches_and_no_further) {
    static const float spoilers[] = {NAN, INFINITY};
    for (int i = 0; i < 6; i++) {
        set_case("case %d", i);
        recipe r = {build_spoiled_level, &spoilers[i % 2], 1 + i / 2, .has_reals = true};
        trial *wanted = trial_of_reference(&r), *got = trial_compile(&r, best_device(), NULL);
        trial_run(got, 1);
        const float *a = got->context->outputs->data, *b = wanted->context->outputs->data;
        for (int at = 0; at < CHANNELS * SIDE * SIDE; at++) {
            int corner = at - at % 4 - at / SIDE % 4 * SIDE;
            bool is_near = false;
            for (int k = 0; k < 16; k++) is_near |= !isfinite(b[corner + k / 4 * SIDE + k % 4]);
            EXPECT(isfinite(a[at]) ? isfinite(b[at]) : is_near, "element %d is %g", at, a[at]);
        }
        trial_free(got);
        trial_free(wanted);
    }
}

/* ---- Layers in a row ---- */

typedef struct pair {
    int64_t inputs, middle, outputs;
    const span *first, *second; /* NULL for matrix products */
    const char *labels;
} pair;

static proa_value *dense(net *n, proa_value *x, int64_t inputs, int64_t outputs) {
    x = proa_matmul(n->graph, x, net_weights(n, SHAPE(inputs, outputs)));
    return one_in(&n->rng, 3) ? x
                              : proa_binary(n->graph, PROA_ADD, x, net_weights(n, SHAPE(outputs)));
}

static void build_pair(net *n, const void *row, int seed) {
    (void)seed;
    const pair *p = row;
    proa_value *x = net_input(n, p->first ? SHAPE(2, p->inputs, 3, 4) : SHAPE(2, 3, p->inputs));
    net_output(n, p->first ? conv(n, conv(n, x, p->middle, p->first), p->outputs, p->second)
                           : dense(n, dense(n, x, p->inputs, p->middle), p->middle, p->outputs));
}

TEST(pairs_merge_where_that_is_less_work) {
    static const span padded[] = {{1, 1, 1, 1, 0}, {.size = 1}}, strided[] = {{1, 2}, {.size = 1}};
    static const pair pairs[] = {
        {9, 20, 5, point, point, "conv"},       {3, 7, 6, square, point, "conv"},
        {40, 3, 30, point, point, "conv conv"}, {9, 20, 5, point, square, "conv conv"},
        {9, 20, 5, point, padded, "conv conv"}, {9, 20, 5, point, strided, "conv conv"},
        {9, 20, 5, NULL, NULL, "matmul"},       {40, 3, 30, NULL, NULL, "matmul matmul"},
    };
    for (int i = 0; i < 6 * PROA_COUNT(pairs); i++) {
        set_case("pair %d, seed %d", i / 6, i);
        recipe r = {build_pair, &pairs[i / 6], i};
        expect_graph(&r, "move_linear", pairs[i / 6].labels);
        expect_same_as_reference(&r, best_device(), 0);
    }
}

typedef struct branches {
    span first[2], second[2];
    const char *labels;
} branches;

static void build_branches(net *n, const void *row, int seed) {
    const branches *b = row;
    proa_value *x = net_input(n, SHAPE(2, 3, 7, 9));
    proa_value *y[] = {conv(n, x, 5, b->first), conv(n, x, 5, b->second)};
    net_output(n, proa_binary(n->graph, PROA_ADD, y[seed % 2], y[!(seed % 2)]));
}

TEST(branches_merge_where_one_window_holds_the_other) {
    static const branches cases[] = {
        {{{5, 1, 1, 2, 2}, {5, 1, 1, 2, 2}}, {{5, 1, 1, 2, 2}, {.size = 1}}, "conv"},
        {{{3, 2, 1, 1, 1}, {4, 2, 1, 0, 3}}, {{1, 2}, {2, 2, 1, 0, 1}}, "conv"},
        {{{3, 1, 1, 1, 1}, {.size = 1}}, {{.size = 1}, {3, 1, 1, 1, 1}}, "conv conv add"},
        {{{3, 1, 1, 2, 0}, {.size = 1}}, {{2, 1, 1, 0, 1}, {.size = 1}}, "conv conv add"},
        {{{3, 1, 2, 2, 2}, {.size = 1}}, {{3, 1, 1, 1, 1}, {.size = 1}}, "conv conv add"},
    };
    for (int i = 0; i < 4 * PROA_COUNT(cases); i++) {
        set_case("case %d, seed %d", i / 4, i);
        recipe r = {build_branches, &cases[i / 4], i};
        expect_graph(&r, "move_linear", cases[i / 4].labels);
        expect_same_as_reference(&r, best_device(), 0);
    }
}

/* ---- Dead channels ---- */

typedef struct decay {
    float made, read; /* the scales of every other channel's weights, in the two layers */
    float first_output, bias;
    int64_t kept;
    float least; /* of a clamp, which takes the place of GELU unless this is 0 */
} decay;

enum { MIDDLE = 70 };

static void build_decayed(net *n, const void *row, int is_conv) {
    const decay *d = row;
    proa_value *x = net_input(n, is_conv ? SHAPE(2, 5, 3, 4) : SHAPE(2, 3, 5));
    x = is_conv ? widened(n, x, MIDDLE)
                : proa_matmul(n->graph, x, net_weights(n, SHAPE(5, MIDDLE)));
    proa_value *shifts = net_weights(n, is_conv ? SHAPE(MIDDLE, 1, 1) : SHAPE(MIDDLE));
    float *made = x->producer->operands[1]->data, *bias = shifts->data;
    x = proa_binary(n->graph, PROA_ADD, x, shifts);
    x = d->least ? proa_clamp(n->graph, x, d->least, INFINITY) : proa_unary(n->graph, PROA_GELU, x);
    x = is_conv ? widened(n, x, 3) : proa_matmul(n->graph, x, net_weights(n, SHAPE(MIDDLE, 3)));
    float *read = x->producer->operands[1]->data;
    for (int c = 0; c < MIDDLE; c++) {
        for (int i = 0; c % 2 && i < 5; i++) made[is_conv ? c * 5 + i : i * MIDDLE + c] *= d->made;
        for (int i = 0; i < 3; i++)
            read[is_conv ? i * MIDDLE + c : c * 3 + i] *=
                c % 2 ? d->read : (i ? 1 : d->first_output);
        if (c % 2) bias[c] *= d->bias;
    }
    net_output(n, x);
}

TEST(dead_channels_go_only_if_nothing_can_tell) {
    static const decay decays[] = {
        {1e-30f, 1e-30f, 1, 1, 48},     {0, 0, 0, 1, 48},
        {1, 1e-30f, 1, 1, MIDDLE},      {1e-30f, 1e-9f, 1, 1, MIDDLE},
        {0, 1e-30f, 1e-30f, 1, MIDDLE}, {0, 1e-30f, 1, 1e30f, MIDDLE},
        {0, 1e-30f, 1, 1, 48, -1},      {0, 1e-30f, 1, 1, MIDDLE, 1e30f}};
    for (int i = 0; i < 2 * PROA_COUNT(decays); i++) {
        set_case("case %d", i);
        recipe r = {build_decayed, &decays[i / 2], i % 2, .has_reals = true};
        trial *t = trial_build(&r);
        assert_int_equal(proa_run_passes(t->net.graph, NULL, "dead_channels"), PROA_OK);
        const proa_node *last = t->net.graph->body.outputs->value->producer;
        assert_int_equal(proa_static_count(&last->operands[1]->type), 3 * decays[i / 2].kept);
        trial_free(t);
        expect_same_as_reference(&r, best_device(), 1e-6);
    }
}

/* ---- A lateral layer, with a gate and the level above ---- */

static void build_lateral(net *n, const void *row, int seed) {
    (void)row;
    proa_graph *graph = n->graph;
    int64_t channels = random_int(&n->rng, 9, 70), batch = random_int(&n->rng, 1, 3);
    int64_t height = random_int(&n->rng, 1, 4), width = random_int(&n->rng, 1, 9);
    bool is_lone = n->is_dynamic && seed % 4 == 1; /* its one pixel is then broadcast */
    proa_type fine =
        net_type(n, SHAPE(batch, 7, is_lone ? 1 : 2 * height, is_lone ? 1 : 2 * width), 3);
    proa_type coarse = net_type(n, SHAPE(batch, channels, height, width), 3);
    proa_value *above = net_operand(n, coarse, CHANNELS_LAST);
    proa_value *x = conv(n, net_operand(n, fine, seed % FORM_COUNT), channels, point);
    proa_value *gate =
        proa_unary(graph, PROA_SIGMOID, proa_reduce(graph, x, 4 | 8, PROA_REDUCE_MEAN));
    x = proa_binary(graph, PROA_ADD, x, proa_binary(graph, PROA_MULTIPLY, x, gate));
    net_output(n, proa_binary(graph, PROA_ADD, x, net_upsample(n, above, 2)));
}

TEST(a_lateral_layer_is_one_pass) {
    for (int seed = 0; seed < 24; seed++) {
        set_case("seed %d", seed);
        recipe r = {build_lateral, NULL, seed, seed % 2, .has_reals = true};
        expect_kernel_agrees(&r, &proa_cpu_pointwise, 1e-5);
    }
    expect_graph(&(recipe){build_lateral, NULL, 0}, "fuse",
                 "reshape transpose reshape reduce conv+sigmoid+affine conv+multiply+add");
    expect_graph(
        &(recipe){build_lateral, NULL, 0, true}, "fuse",
        "reshape transpose reshape reduce conv+sigmoid+affine broadcast conv+multiply+add");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(levels),
        cmocka_unit_test(sums_of_levels),
        cmocka_unit_test(levels_may_come_from_any_number_of_channels),
        cmocka_unit_test(what_is_not_finite_spreads_over_patches_and_no_further),
        cmocka_unit_test(pairs_merge_where_that_is_less_work),
        cmocka_unit_test(branches_merge_where_one_window_holds_the_other),
        cmocka_unit_test(dead_channels_go_only_if_nothing_can_tell),
        cmocka_unit_test(a_lateral_layer_is_one_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
