/* Whatever the oneDNN engine claims, it computes as the reference kernels do. */
#include "api/devices.h"
#include "graph/partition.h"
#include "ops/math.h"
#include "support/generator.h"
#include "support/loops.h"

#include <math.h>
#include <stdlib.h>

/* Returns how many nodes the engine took. PROA_TEST_GRAPHS makes the search longer. */
static int expect_agreement(recipe (*recipe_for)(int seed), int count) {
    const char *setting = getenv("PROA_TEST_GRAPHS");
    proa_target target = {.placement = PROA_PLACE_DEVICE};
    proa_error error;
    setenv("PROA_PLUGIN_PATH", PLUGIN_PATH, true);
    EXPECT(!proa_find_engine(&proa_built_in, "onednn", &target.engine, &error), "%s",
           error.message);
    int taken = 0;
    for (int seed = 0; seed < (setting ? strtol(setting, NULL, 10) : count); seed++) {
        set_case("seed %d", seed);
        recipe r = recipe_for(seed);
        trial *wanted = trial_of_reference(&r), *t = trial_on_target(&r, &target);
        trial_run(t, seed % 8 ? 1 : 3);
        expect_same_outputs(t, wanted, 1e-4);
        for (int i = 0; i < t->plan.step_count; i++) {
            const proa_partition *partition = proa_partition_of(t->plan.steps[i].node);
            taken += partition ? partition->subgraph.node_count : 0;
        }
        trial_free(t);
        trial_free(wanted);
    }
    return taken;
}

TEST(random_graphs_agree) {
    assert_true(expect_agreement(random_recipe, 200) > 2000);
}

static recipe rolled_loops(int seed) {
    return random_loops(seed, ROLLED);
}

TEST(random_loops_agree) {
    assert_true(expect_agreement(rolled_loops, 40) > 40);
}

/* ---- Layers with enough channels for blocks, and what follows them ---- */

static int64_t pick(net *n, int64_t least, int64_t most) {
    return random_int(&n->rng, least, most);
}

static int64_t pick_channels(net *n) {
    return one_in(&n->rng, 2) ? 8 * pick(n, 1, 4) : pick(n, 1, 20);
}

static void pick_spans(net *n, const proa_value *x, span *spans) {
    for (int i = 0; i < x->type.rank - 2; i++) {
        int64_t size = pick(n, 1, 3), dilation = one_in(&n->rng, 6) ? 2 : 1;
        spans[i] =
            (span){size, pick(n, 1, 2), dilation, pick(n, 0, size / 2), pick(n, 0, size / 2)};
        if (net_size(n, x->type.dims[2 + i]) <= dilation * (size - 1)) spans[i] = (span){1, 1, 1};
    }
}

static proa_value *convolve(net *n, proa_value *x) {
    span spans[PROA_MAX_SPATIAL];
    pick_spans(n, x, spans);
    int64_t channels = x->type.dims[1]->number, way = pick(n, 0, 3);
    int64_t groups = way == 0 ? channels : way == 1 && channels % 2 == 0 ? 2 : 1;
    int64_t outputs = way == 0 ? channels : groups * pick_channels(n);
    bool is_transposed = one_in(&n->rng, 5);
    for (int i = 0; is_transposed && i < x->type.rank - 2; i++)
        spans[i].after -= pick(n, 0, spans[i].stride - 1);
    x = net_conv(n, is_transposed ? &proa_op_conv_transpose : &proa_op_conv, x, outputs, groups,
                 spans);
    return proa_affine(n->graph, x, 0.25, 0);
}

static proa_value *pool(net *n, proa_value *x) {
    span spans[PROA_MAX_SPATIAL];
    pick_spans(n, x, spans);
    proa_attrs attrs = {.pool = {net_window(n, x->type.rank - 2, spans),
                                 .reduction = pick(n, PROA_REDUCE_MAX, PROA_REDUCE_PADDED_MEAN)}};
    for (int i = 0; i < x->type.rank - 2; i++)
        attrs.pool.overhang[i] = net_fixed_dim(n, spans[i].size == 3 ? pick(n, 0, 1) : 0);
    return proa_build(n->graph, &proa_op_pool, &x, 1, &attrs);
}

static proa_value *average(net *n, proa_value *x) {
    proa_attrs attrs = {.adaptive_pool.reduction = PROA_REDUCE_MEAN};
    for (int i = 0; i < x->type.rank - 2; i++)
        attrs.adaptive_pool.size[i] = net_fixed_dim(n, pick(n, 1, 2));
    return proa_build(n->graph, &proa_op_adaptive_pool, &x, 1, &attrs);
}

static proa_value *excite(net *n, proa_value *x) {
    proa_attrs attrs = {.reduce = {(1 << x->type.rank) - 4, PROA_REDUCE_MEAN}};
    return proa_binary(n->graph, PROA_MULTIPLY, x,
                       proa_build(n->graph, &proa_op_reduce, &x, 1, &attrs));
}

static proa_value *enlarge(net *n, proa_value *x) {
    return net_upsample(n, x, x->type.rank == 5 ? 2 : pick(n, 2, 4));
}

static proa_value *join(net *n, proa_value *x) {
    proa_value *parts[] = {x, proa_unary(n->graph, PROA_TANH, x)};
    return proa_concat(n->graph, parts, 2, (int)pick(n, 0, 2));
}

static proa_value *project(net *n, proa_value *x) {
    const proa_dim *depth = x->type.dims[x->type.rank - 1];
    if (!proa_dim_is_constant(depth)) return x;
    return proa_matmul(n->graph, x, net_weights(n, SHAPE(depth->number, pick(n, 1, 9))));
}

static proa_value *follow(net *n, proa_value *x) {
    static const proa_primitive unary[] = {PROA_NEGATE, PROA_ABS,       PROA_TANH, PROA_SIGMOID,
                                           PROA_SWISH,  PROA_HARDSWISH, PROA_GELU, PROA_GELU_TANH};
    static const proa_primitive binary[] = {PROA_ADD,    PROA_SUBTRACT, PROA_MULTIPLY,
                                            PROA_DIVIDE, PROA_MINIMUM,  PROA_MAXIMUM};
    int64_t way = pick(n, 0, 8);
    if (way < 3) return proa_unary(n->graph, unary[pick(n, 0, PROA_COUNT(unary) - 1)], x);
    if (way == 7) return proa_affine(n->graph, x, random_real(&n->rng), 0.5);
    if (way == 3) return proa_clamp(n->graph, x, 0, one_in(&n->rng, 2) ? INFINITY : 0.5);
    proa_type type = x->type;
    for (int axis = 0; axis < type.rank; axis++)
        if (way == 4 || (way == 5 && axis != 1) || (way == 6 && one_in(&n->rng, 2)))
            type.dims[axis] = n->graph->dims.one;
    proa_value *y = proa_affine(n->graph, net_operand(n, type, PLANAR), 0.5, 1);
    proa_primitive primitive = binary[pick(n, 0, PROA_COUNT(binary) - 1)];
    bool swaps = primitive != PROA_DIVIDE && one_in(&n->rng, 3);
    return proa_binary(n->graph, primitive, swaps ? y : x, swaps ? x : y);
}

static int64_t size_of(const net *n, const proa_value *x) {
    int64_t count = 1;
    for (int axis = 0; axis < x->type.rank; axis++) count *= net_size(n, x->type.dims[axis]);
    return count;
}

static void build_layers(net *n, const void *row, int variant) {
    static proa_value *(*const layers[])(net * n, proa_value * x) = {
        convolve, convolve, convolve, pool, pool, average, excite, enlarge, join, project};
    (void)row, (void)variant;
    shape s = {one_in(&n->rng, 4) ? (int)pick(n, 3, 5) : 4, {pick(n, 1, 2), pick_channels(n)}};
    for (int axis = 2; axis < s.rank; axis++) s.sizes[axis] = pick(n, 1, s.rank == 5 ? 3 : 7);
    proa_value *x = convolve(n, net_operand(n, net_type(n, s, 2), PLANAR));
    for (int i = 0; i < 3 && x && size_of(n, x) < 3000; i++) {
        for (int64_t steps = pick(n, 0, 3); steps--;) x = follow(n, x);
        if (x && i < 2) x = layers[pick(n, 0, PROA_COUNT(layers) - 1)](n, x);
    }
    net_output(n, x);
}

static recipe random_layers(int seed) {
    return (recipe){build_layers, .variant = seed, .is_dynamic = seed % 3 == 0, .has_reals = true};
}

TEST(random_layers_agree) {
    assert_true(expect_agreement(random_layers, 300) > 1500);
}

static void build_wrongly_fused(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_value *x = net_input(n, SHAPE(2, 1, 1));
    proa_value *y = net_conv(n, &proa_op_conv, x, 1, 1, (span[]){{.size = 1}});
    net_output(n, proa_binary(n->graph, PROA_SUBTRACT, y, x));
    y = proa_matmul(n->graph, net_input(n, SHAPE(2, 4)), net_input(n, SHAPE(4, 2)));
    y = proa_unary(n->graph, PROA_TANH, proa_affine(n->graph, y, 0.5, 1));
    net_output(n, proa_affine(n->graph, y, -2, 0));
}

static recipe wrongly_fused(int seed) {
    return (recipe){build_wrongly_fused, .variant = seed, .has_reals = true};
}

TEST(post_ops_that_onednn_2_gets_wrong_stay_apart) {
    assert_true(expect_agreement(wrongly_fused, 1) >= 6);
}

/* ---- Sizes that only a run brings ---- */

static void build_surprises(net *n, const void *row, int variant) {
    (void)row;
    proa_value *x = net_operand(n, net_type(n, SHAPE(1, 8, 5, variant), 2), PLANAR);
    proa_value *y = net_operand(n, net_type(n, SHAPE(1, 8, 5, 4), 2), PLANAR);
    proa_value *both = proa_concat(n->graph, (proa_value *[]){x, y}, 2, 3);
    proa_attrs attrs = {.resize = {{net_dim(n, 10 + variant), net_dim(n, 8)}, {2, 2}}};
    net_output(n, proa_build(n->graph, &proa_op_resize, &both, 1, &attrs));
    net_output(n, proa_matmul(n->graph, x, proa_swap_last_axes(n->graph, x)));
    net_output(n, proa_unary(n->graph, PROA_TANH, x));
}

static recipe surprises(int seed) {
    return (recipe){build_surprises, .variant = seed % 2, .is_dynamic = true, .has_reals = true};
}

TEST(empty_operands_and_uneven_resizes_agree) {
    assert_true(expect_agreement(surprises, 2) >= 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_agree),
        cmocka_unit_test(random_loops_agree),
        cmocka_unit_test(random_layers_agree),
        cmocka_unit_test(post_ops_that_onednn_2_gets_wrong_stay_apart),
        cmocka_unit_test(empty_operands_and_uneven_resizes_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
