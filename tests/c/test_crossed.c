/* Wide products, whose weights and activations are mixed on the way, keep them apart in the end. */
#include "backend/cpu/isa.h"
#include "backend/cpu/kernels.h"
#include "ops/math.h"
#include "support/trial.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

static const span point[] = {{.size = 1}, {.size = 1}};

/* The loops are right on any CPU that has their instructions, though only some are given them. This
 * counts their calls. */
static atomic_int crossings, rows_skipping;
static const proa_isa *loops;
static int lanes_under_test;

static void count_and_cross(const proa_gemm *gemm) {
    crossings++;
    loops->gemm_crossed(gemm);
}

static void count_and_skip(const proa_narrowing *narrowing, const proa_gemm *gemm) {
    rows_skipping += (int)gemm->rows;
    loops->gemm_skipping(narrowing, gemm);
}

static const proa_device *crossing_device(void) {
    static proa_device crossing;
    static proa_isa isa;
    loops = NULL;
    EACH_DEVICE (device) {
        const proa_isa *own = device->context;
        if (own->lanes != lanes_under_test) continue;
        crossing = *device, isa = *own, loops = own;
#ifdef __x86_64__
        if (!own->gemm_crossed) loops = own->lanes == 8 ? &proa_isa_avx2 : &proa_isa_avx512;
#endif
    }
    if (!loops) {
        print_message("this CPU has no vectors of %d lanes\n", lanes_under_test);
        skip();
    }
    isa.gemm_crossed = count_and_cross;
    if (isa.gemm_skipping) isa.gemm_skipping = count_and_skip;
    crossing.context = &isa;
    return &crossing;
}

/* Returns whether the run crossed anything. */
static bool run_counting(trial *t, int threads) {
    crossings = rows_skipping = 0;
    trial_run(t, threads);
    return crossings;
}

static void build_random(net *n, const void *row, int seed) {
    (void)row;
    proa_graph *graph = n->graph;
    int64_t inputs = seed == 0 ? 1024 : random_int(&n->rng, 160, 200);
    int64_t outputs = random_int(&n->rng, 160, 200), stride = one_in(&n->rng, 4) ? 2 : 1;
    shape size = SHAPE(random_int(&n->rng, 1, 2), inputs, random_int(&n->rng, 1, 5),
                       random_int(&n->rng, 1, seed % 8 ? 7 : 45));
    proa_value *x = net_operand(n, net_type(n, size, 2), seed % 3);
    x = net_conv(n, &proa_op_conv, x, outputs, 1, (span[]){{1, stride}, {1, stride}});
    proa_type gate = x->type;
    gate.dims[2] = gate.dims[3] = graph->dims.one;
    if (seed & 1) x = proa_binary(graph, PROA_MULTIPLY, x, net_operand(n, gate, CHANNELS_LAST));
    if (seed & 2) x = proa_binary(graph, PROA_ADD, x, net_operand(n, x->type, SLICED));
    if (seed & 4) x = proa_unary(graph, one_in(&n->rng, 2) ? PROA_GELU : PROA_HARDSWISH, x);
    if (seed & 8) x = proa_binary(graph, PROA_ADD, x, net_operand(n, x->type, CHANNELS_LAST));
    net_nested_output(n, x, 1);
}

TEST(random_layers) {
    for (int seed = 0; seed < 32; seed++) {
        set_case("seed %d", seed);
        recipe r = {build_random, NULL, seed, .is_dynamic = true, .has_reals = true};
        const proa_device *device = crossing_device();
        trial *wanted = trial_of_reference(&r), *one = trial_compile(&r, device, NULL),
              *several = trial_compile(&r, device, NULL);
        assert_true(run_counting(one, 1) && run_counting(several, 3));
        expect_same_outputs(one, wanted, 3e-6);
        expect_same_outputs(several, one, 0);
        trial_free(several);
        trial_free(one);
        trial_free(wanted);
    }
}

/* Each pixel has its own share of zeros, from none to all. */
static void build_rectified(net *n, const void *row, int seed) {
    (void)row;
    proa_graph *graph = n->graph;
    int64_t inputs = seed == 0 ? 800 : random_int(&n->rng, 160, 200), width = seed == 1 ? 75 : 7;
    proa_value *x = net_operand(n, net_type(n, SHAPE(2, inputs, 3, width), 2), CHANNELS_LAST);
    proa_value *shifts = net_operand(n, net_type(n, SHAPE(1, 1, 3, width), 15), PLANAR);
    x = proa_binary(graph, PROA_ADD, x, proa_affine(graph, shifts, 1.2, 0));
    span window[] = {{.size = 1}, {seed % 3 == 2 ? 2 : 1, .before = seed % 3 == 2}};
    x = net_conv(n, &proa_op_conv, proa_clamp(graph, x, 0, INFINITY), 16 * (10 + seed % 4), 1,
                 window);
    if (seed & 1) x = proa_binary(graph, PROA_MULTIPLY, x, net_operand(n, x->type, CHANNELS_LAST));
    if (seed & 2) x = proa_binary(graph, PROA_ADD, x, net_operand(n, x->type, SLICED));
    if (seed & 4) x = proa_unary(graph, PROA_HARDSWISH, x);
    if (seed & 8) x = proa_binary(graph, PROA_ADD, x, net_operand(n, x->type, CHANNELS_LAST));
    net_nested_output(n, x, 1);
}

TEST(rows_that_are_mostly_zeros_skip_them) {
    for (int seed = 0; seed < 16; seed++) {
        set_case("seed %d", seed);
        recipe r = {build_rectified, NULL, seed, .is_dynamic = true, .has_reals = true};
        const proa_device *device = crossing_device();
        trial *wanted = trial_of_reference(&r), *one = trial_compile(&r, device, NULL),
              *several = trial_compile(&r, device, NULL);
        assert_true(run_counting(one, 1) && rows_skipping && run_counting(several, 3));
        expect_same_outputs(one, wanted, 3e-6);
        expect_same_outputs(several, one, 0);
        trial_free(several);
        trial_free(one);
        trial_free(wanted);
    }
}

/* Its rows are about 7/16 zeros. They are one run in a task of one column, and otherwise four. */
static void build_upright(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_value *x = proa_affine(n->graph, net_input(n, SHAPE(1, 141, 8, 8)), 1, 0.125);
    net_output(n, net_conv(n, &proa_op_conv, proa_clamp(n->graph, x, 0, INFINITY), 128, 1,
                           (span[]){{.size = 4}, {.size = 1}}));
}

TEST(which_rows_skip_does_not_depend_on_the_tasks) {
    recipe r = {build_upright, .has_reals = true};
    trial *one = trial_compile(&r, crossing_device(), NULL);
    trial *many = trial_compile(&r, crossing_device(), NULL);
    assert_true(run_counting(one, 1) && rows_skipping && run_counting(many, 32));
    expect_same_outputs(many, one, 0);
    trial_free(many);
    trial_free(one);
}

static void build_classifier(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_graph *graph = n->graph;
    proa_value *x = net_operand(n, net_type(n, SHAPE(2, 9, 128), 4), PLANAR);
    x = proa_matmul(graph, proa_clamp(graph, x, 0, INFINITY), net_weights(n, SHAPE(128, 256)));
    x = proa_build(graph, &proa_op_softmax, &x, 1, &(proa_attrs){.axis = 2});
    net_output(n, proa_reduce(graph, x, 4, PROA_REDUCE_MAX));
    net_output(n, proa_arg_reduce(graph, x, 2, PROA_REDUCE_MAX, false));
}

TEST(a_product_with_no_epilogue_skips_too) {
    recipe r = {build_classifier, .is_dynamic = true, .has_reals = true};
    trial *got = trial_compile(&r, crossing_device(), NULL), *wanted = trial_of_reference(&r);
    run_counting(got, 1);
    assert_true(rows_skipping);
    expect_same_outputs(got, wanted, 1e-5);
    trial_free(got);
    trial_free(wanted);
}

enum { CHANNELS = 128, PIXELS = 257 };

typedef enum trouble {
    UNLIKE_PIXELS,
    UNLIKE_INPUTS,
    UNLIKE_OUTPUTS,
    EXTREME_PIXELS,
    POSITIVE_PIXELS,
    BAD_PIXELS,
    SPARSE_WEIGHTS,
    TROUBLE_COUNT
} trouble;

static void build_troubled(net *n, const void *row, int kind) {
    (void)row;
    proa_value *operands[2] = {net_input(n, SHAPE(1, CHANNELS, 1, PIXELS))};
    operands[1] = net_weights(n, SHAPE(CHANNELS, CHANNELS, 1, 1));
    float *x = n->inputs[0].data, *weights = operands[1]->data, sizes[PIXELS];
    for (int i = 0; i < PIXELS; i++)
        sizes[i] = one_in(&n->rng, 8) ? 0 : powf(1e5f, random_real(&n->rng));
    for (int k = 0; k < CHANNELS; k++) {
        for (int i = 0; i < PIXELS; i++)
            x[k * PIXELS + i] *= kind == UNLIKE_PIXELS   ? sizes[i]
                                 : kind == UNLIKE_INPUTS ? 1 / (sizes[k] + 1e-5f)
                                                         : 1;
        for (int j = 0; j < CHANNELS; j++)
            weights[j * CHANNELS + k] *= kind == UNLIKE_INPUTS    ? sizes[k]
                                         : kind == UNLIKE_OUTPUTS ? sizes[j]
                                         : kind == SPARSE_WEIGHTS ? (float)(j == k)
                                                                  : 1;
    }
    for (int i = 0; i < CHANNELS * PIXELS; i++) {
        if (kind == EXTREME_PIXELS) x[i] *= i % PIXELS % 2 ? 1e30f : 1e-25f;
        if (kind == POSITIVE_PIXELS) x[i] += 10;
    }
    for (int i = 0; kind == BAD_PIXELS && i < PIXELS; i += 7)
        x[i % CHANNELS * PIXELS + i] = i % 3 ? INFINITY : NAN;
    proa_attrs attrs = {.conv = {net_window(n, 2, point), .groups = 1}};
    net_output(n, proa_build(n->graph, &proa_op_conv, operands, 2, &attrs));
}

/* The size of an output's neighbours along the axis that the trouble leaves even. */
static float size_around(const float *y, trouble kind, int channel, int pixel) {
    float size = 0;
    for (int i = 0; i < CHANNELS; i++)
        size = fmaxf(
            size, fabsf(kind == UNLIKE_OUTPUTS ? y[channel * PIXELS + i] : y[i * PIXELS + pixel]));
    return size;
}

TEST(the_small_are_as_accurate_as_the_large) {
    for (trouble kind = 0; kind < TROUBLE_COUNT; kind++) {
        set_case("trouble %d", kind);
        recipe r = {build_troubled, NULL, kind, .has_reals = true};
        trial *got = trial_compile(&r, crossing_device(), NULL), *wanted = trial_of_reference(&r);
        assert_int_equal(run_counting(got, 1), kind != SPARSE_WEIGHTS);
        const float *a = got->context->outputs->data, *b = wanted->context->outputs->data;
        for (int at = 0; at < CHANNELS * PIXELS; at++) {
            float allowed = 2e-6f * size_around(b, kind, at / PIXELS, at % PIXELS);
            EXPECT(isfinite(b[at]) ? fabsf(a[at] - b[at]) <= allowed : !isfinite(a[at]),
                   "element %d is %g, not %g", at, a[at], b[at]);
        }
        trial_free(got);
        trial_free(wanted);
    }
}

static void build_block(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_value *x = net_input(n, SHAPE(2, CHANNELS, 91, 3));
    x = proa_unary(n->graph, PROA_GELU, net_conv(n, &proa_op_conv, x, 128, 1, point));
    x = net_conv(n, &proa_op_conv, x, 128, 128, (span[]){{3, 1, 1, 1, 1}, {.size = 1}});
    net_output(n, net_conv(n, &proa_op_conv, x, CHANNELS, 1, point));
}

TEST(bands_change_no_bit) {
    recipe r = {build_block, .has_reals = true};
    trial *whole = trial_compile(&r, crossing_device(), NULL);
    trial *got = trial_compile(&r, crossing_device(), NULL);
    trial_run(whole, 1);
    got->plan.band_bytes = 4 << 10;
    for (int threads = 1; threads <= 3; threads++) {
        assert_true(run_counting(got, threads) && got->context->bands[1].bytes);
        expect_same_outputs(got, whole, 0);
    }
    trial_free(got);
    trial_free(whole);
}

int main(void) {
    /* These kernels need the most stack, and the pool must get it where the default is small. */
    pthread_attr_t small;
    if (pthread_attr_init(&small) || pthread_attr_setstacksize(&small, 128 << 10) ||
        pthread_setattr_default_np(&small))
        return 1;
    pthread_attr_destroy(&small);
    const struct CMUnitTest crossing[] = {
        cmocka_unit_test(random_layers),
        cmocka_unit_test(the_small_are_as_accurate_as_the_large),
        cmocka_unit_test(bands_change_no_bit),
    };
    const struct CMUnitTest skipping[] = {
        cmocka_unit_test(rows_that_are_mostly_zeros_skip_them),
        cmocka_unit_test(which_rows_skip_does_not_depend_on_the_tasks),
        cmocka_unit_test(a_product_with_no_epilogue_skips_too),
    };
    lanes_under_test = 16;
    int failures = cmocka_run_group_tests(crossing, NULL, NULL);
    lanes_under_test = 8;
    return failures + cmocka_run_group_tests(crossing, NULL, NULL) +
           cmocka_run_group_tests(skipping, NULL, NULL);
}
