/* Placement: right answers on any device, with as little as can be crossing the bus. */
#include "ops/control.h"
#include "ops/layers.h"
#include "ops/math.h"
#include "passes/min_cut.h"
#include "support/fake_device.h"
#include "support/generator.h"
#include "support/loops.h"

/* ---- Answers ---- */

static int expect_agreement(const recipe *r, int seed) {
    trial *wanted = trial_of_reference(r);
    int launches = 0;
    for (int i = 0; i < 3; i++) {
        set_case("seed %d, device %d", seed, i);
        fake_device *fake = random_fake(3 * seed + i);
        trial *t = trial_on_fake(r, fake);
        EXPECT(fake->copies[PROA_TO_DEVICE] <= 1, "the weights went over in pieces");
        trial_run(t, 1);
        expect_same_outputs(t, wanted, 1e-4);
        launches += fake->launches;
        trial_free(t);
        fake_free(fake);
    }
    trial_free(wanted);
    return launches;
}

TEST(random_graphs_agree_on_random_devices) {
    int launches = 0;
    for (int seed = 0; seed < 500; seed++) {
        recipe r = random_recipe(seed);
        launches += expect_agreement(&r, seed);
    }
    assert_true(launches > 5000);
}

TEST(random_loops_agree_on_random_devices) {
    int launches = 0;
    for (int seed = 0; seed < 300; seed++) {
        recipe r = random_loops(seed, ROLLED);
        launches += expect_agreement(&r, seed);
    }
    assert_true(launches > 5000);
}

/* ---- Counts ---- */

static proa_value *convolve(net *n, proa_value *x) {
    static const span window[] = {{3, .before = 1, .after = 1}, {3, .before = 1, .after = 1}};
    return net_conv(n, &proa_op_conv, x, 8, 1, window);
}

static proa_value *pool(net *n, proa_value *x) {
    proa_attrs attrs = {.pool.window = net_window(n, 2, (span[]){{2}, {2}})};
    attrs.pool.overhang[0] = attrs.pool.overhang[1] = n->graph->dims.zero;
    return proa_build(n->graph, &proa_op_pool, &x, 1, &attrs);
}

static proa_value *image(net *n) {
    return net_input(n, SHAPE(1, 8, 9, 9));
}

static void build_light_between_heavy(net *n) {
    net_output(n, convolve(n, proa_unary(n->graph, PROA_TANH, convolve(n, image(n)))));
}

static void build_light_between_pools(net *n) {
    net_output(n, pool(n, proa_unary(n->graph, PROA_TANH, pool(n, image(n)))));
}

static void build_shared_operand(net *n) {
    proa_value *x = pool(n, image(n));
    net_output(n, proa_binary(n->graph, PROA_MAXIMUM, convolve(n, x), convolve(n, x)));
}

static void build_shape_arithmetic(net *n) {
    proa_value *x = net_operand(n, net_type(n, SHAPE(1, 8, 9, 9), 3), PLANAR);
    proa_value *sizes = proa_dims_vector(n->graph, PROA_I64, x->type.dims, 4);
    net_output(n, proa_unary(n->graph, PROA_TANH, proa_cast(n->graph, sizes, PROA_F32)));
    net_output(n, convolve(n, x));
}

static void build_turn(proa_graph *graph, proa_value *const *arguments, proa_value **results,
                       void *weights) {
    results[1] = proa_affine(graph, arguments[0], 1, 1);
    results[2] = proa_unary(graph, PROA_TANH, proa_matmul(graph, arguments[1], weights));
    results[0] = proa_with_number(graph, PROA_LESS, results[1], 5);
}

static void build_loop(net *n) {
    proa_value *carried[] = {proa_scalar(n->graph, PROA_F32, 0), net_input(n, SHAPE(16, 16))};
    proa_build_while(n->graph, proa_scalar(n->graph, PROA_BOOL, 1), build_turn,
                     net_input(n, SHAPE(16, 16)), carried, 2);
    net_output(n, carried[1]);
}

static const struct count_case {
    const char *name;
    void (*build)(net *n);
    const char *ops;
    proa_layout layout;
    int placement, uploads, downloads, launches;
} count_cases[] = {
    {"light work between heavy", build_light_between_heavy, "conv tanh", .uploads = 1, 1, 3},
    {"a gap in the list", build_light_between_heavy, "conv", .uploads = 2, 2, 2},
    {"light work alone", build_light_between_pools, "tanh", .uploads = 0},
    {"light work on request", build_light_between_pools, "tanh", .placement = PROA_PLACE_DEVICE, 1,
     1, 1},
    {"one copy for two uses", build_shared_operand, "conv maximum", .uploads = 1, 1, 3},
    {"blocks from end to end", build_light_between_pools, "copy pool tanh", PROA_LAYOUT_NCHW8C,
     .uploads = 1, 1, 5},
    {"shape arithmetic", build_shape_arithmetic, "conv cast tanh", .placement = PROA_PLACE_DEVICE,
     1, 1, 1},
    {"a loop", build_loop, "matmul tanh affine less", .uploads = 2, 1, 10},
};

static void build_count_case(net *n, const void *row, int variant) {
    (void)variant;
    ((const struct count_case *)row)->build(n);
}

TEST(no_more_crosses_the_bus_than_must) {
    EACH_ROW (c, count_cases) {
        set_case("%s", c->name);
        recipe r = {build_count_case, c, .is_dynamic = true, .has_reals = true};
        fake_device *fake = fake_with(c->ops, c->layout);
        fake->target.placement = c->placement;
        trial *t = trial_on_fake(&r, fake), *wanted = trial_of_reference(&r);
        int uploads = -fake->copies[PROA_TO_DEVICE];
        trial_run(t, 1);
        uploads += fake->copies[PROA_TO_DEVICE];
        expect_same_outputs(t, wanted, 1e-5);
        EXPECT(uploads == c->uploads && fake->copies[PROA_TO_HOST] == c->downloads &&
                   fake->launches == c->launches,
               "%d uploads, %d downloads and %d launches", uploads, fake->copies[PROA_TO_HOST],
               fake->launches);
        trial_free(t);
        trial_free(wanted);
        fake_free(fake);
    }
}

/* ---- Ops in pieces ---- */

static void build_attention(net *n, int operand_count) {
    proa_value *x[5];
    x[0] = net_operand(n, net_type(n, SHAPE(2, 3, 5, 4), 8), PLANAR);
    x[1] = net_operand(n, net_type(n, SHAPE(2, 3, 4, 6), 0), PLANAR);
    x[2] = net_operand(n, net_type(n, SHAPE(2, 3, 6, 7), 0), PLANAR);
    x[3] = net_operand(n, net_type(n, SHAPE(2, 1, 1, 6), 0), PLANAR);
    x[4] = proa_clamp(n->graph, net_input(n, SHAPE(5, 6)), 0, 1);
    net_output(
        n, proa_build(n->graph, &proa_op_attention, x, operand_count, &(proa_attrs){.scale = 1.5}));
}

static void build_norm(net *n, int axis) {
    proa_value *x = net_operand(n, net_type(n, SHAPE(2, 3, 5), 6), PLANAR);
    proa_value *scale = axis ? net_weights(n, SHAPE(3, 5)) : NULL;
    proa_value *bias = axis ? net_input(n, SHAPE(3, 5)) : NULL;
    net_output(n, proa_layer_norm(n->graph, x, axis, scale, bias, 0.01, axis));
}

static void build_activation(net *n, int primitive) {
    proa_value *x = proa_affine(n->graph, net_input(n, SHAPE(200)), 5, 0);
    net_output(n, proa_unary(n->graph, (proa_primitive)primitive, x));
}

static void build_slope(net *n, int primitive) {
    proa_value *x[] = {proa_affine(n->graph, net_input(n, SHAPE(200)), 5, 0),
                       net_input(n, SHAPE(200))};
    proa_instruction code = {primitive, .to = PROA_F32, .alpha = -1, .beta = 2};
    net_output(n, proa_apply(n->graph, code, x));
}

static void build_filter_grad(net *n, int groups) {
    proa_value *x = net_operand(n, net_type(n, SHAPE(2, 4, 6, 5), 2), PLANAR);
    proa_value *y =
        net_conv(n, &proa_op_conv, x, 4, groups, (span[]){{3, 2, 1, 1, 1}, {2, 1, 2, 0, 1}});
    net_output(n, proa_op_conv.gradient(n->graph, y->producer, 1, net_operand(n, y->type, PLANAR)));
}

static const struct piece_case {
    void (*build)(net *n, int argument);
    int argument;
    const char *pieces, *cpu_ops;
    const char *on_host; /* the one step that is, or NULL */
} piece_cases[] = {
    {build_attention, 3, "matmul affine softmax"},
    {build_attention, 4, "matmul affine softmax add"},
    {build_attention, 5, "matmul affine softmax add clamp not_equal select"},
    {build_attention, 4, "matmul affine softmax", .on_host = "attention"},
    {build_attention, 3, "matmul affine softmax", "attention", "attention"},
    {build_attention, 3, "matmul affine softmax", "softmax", "attention"},
    {build_norm, 0, "reduce multiply affine sqrt divide"},
    {build_norm, 1, "reduce multiply affine sqrt divide subtract add"},
    {build_norm, 1, "reduce multiply affine sqrt divide add", .on_host = "layer_norm"},
    {build_activation, PROA_SWISH, "affine multiply sigmoid"},
    {build_activation, PROA_HARDSWISH, "affine multiply clamp"},
    {build_activation, PROA_GELU, "affine multiply erf"},
    {build_activation, PROA_GELU_TANH, "affine multiply tanh"},
    {build_activation, PROA_GELU, "affine multiply tanh", .on_host = "gelu"},
    {build_slope, PROA_CLAMP_GRAD, "affine less select"},
    {build_slope, PROA_HARDSWISH_GRAD, "affine less select clamp add multiply"},
    {build_filter_grad, 2, "copy pad concat matmul"},
    {build_filter_grad, 4, "copy pad concat multiply reduce"},
    {build_filter_grad, 1, "copy pad concat", .on_host = "filter_grad"},
};

static void build_piece_case(net *n, const void *row, int variant) {
    (void)variant;
    const struct piece_case *c = row;
    c->build(n, c->argument);
}

TEST(an_op_is_split_up_only_if_the_device_takes_every_piece) {
    EACH_ROW (c, piece_cases) {
        set_case("case %td", c - piece_cases);
        recipe r = {build_piece_case, c, .is_dynamic = true, .has_reals = true};
        fake_device *fake = fake_with(c->pieces, PROA_LAYOUT_ROWS);
        fake->target.placement = PROA_PLACE_DEVICE;
        fake->target.cpu_ops = c->cpu_ops;
        trial *t = trial_on_fake(&r, fake), *wanted = trial_of_reference(&r);
        trial_run(t, 1);
        expect_same_outputs(t, wanted, 1e-6);
        const char *on_host = "";
        for (const proa_step *s = t->plan.steps; s < t->plan.steps + t->plan.step_count; s++)
            if (s->side == PROA_HOST && s->node->op != &proa_op_copy) on_host = s->label;
        assert_string_equal(on_host, c->on_host ? c->on_host : "");
        trial_free(t);
        trial_free(wanted);
        fake_free(fake);
    }
}

/* ---- The cut ---- */

enum { VERTICES = 9, EDGES = 24 };

static int64_t cost_of(int64_t edges[EDGES][3], unsigned with_sink) {
    int64_t cost = 0;
    for (int e = 0; e < EDGES; e++)
        if (!(with_sink >> edges[e][0] & 1) && with_sink >> edges[e][1] & 1) cost += edges[e][2];
    return cost;
}

TEST(no_cut_is_cheaper_than_the_minimum) {
    rng r = {1};
    for (int round = 0; round < 300; round++) {
        proa_network network = {.vertex_count = VERTICES};
        int64_t edges[EDGES][3];
        for (int e = 0; e < EDGES; e++) {
            for (int i = 0; i < 3; i++) edges[e][i] = random_int(&r, 0, VERTICES - 1);
            proa_add_edge(&network, (int)edges[e][0], (int)edges[e][1], edges[e][2]);
        }
        const bool *is_with_sink = proa_min_cut(&network);
        unsigned found = 0;
        for (int v = 0; v < VERTICES; v++) found |= (unsigned)is_with_sink[v] << v;
        assert_int_equal(found & 3, 1 << PROA_SINK);
        for (unsigned other = 1 << PROA_SINK; other < 1 << VERTICES; other += 4)
            assert_true(cost_of(edges, found) <= cost_of(edges, other));
        proa_heap_free(&network.heap);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_agree_on_random_devices),
        cmocka_unit_test(random_loops_agree_on_random_devices),
        cmocka_unit_test(no_more_crosses_the_bus_than_must),
        cmocka_unit_test(an_op_is_split_up_only_if_the_device_takes_every_piece),
        cmocka_unit_test(no_cut_is_cheaper_than_the_minimum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
