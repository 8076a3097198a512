/* Wide 1x1 convolutions, whose pixels and channels are mixed on the way, keep them apart in the
 * end.
 */
#include "backend/cpu/isa.h"
#include "backend/cpu/kernels.h"
#include "ops/math.h"
#include "support/trial.h"

#include <math.h>

static const span point[] = {{.size = 1}, {.size = 1}};

/* The matrix kernel's own state is private, but only this method needs scratch for each thread. */
static bool uses_strassen(const trial *t) {
    for (const proa_step *step = t->plan.steps; step < t->plan.steps + t->plan.step_count; step++) {
        if (step->kernel != &proa_cpu_pointwise) continue;
        proa_launch launch = proa_bind_step(t->context, step);
        return step->kernel->scratch_size(&launch) > 64 << 10;
    }
    return false;
}

static const proa_device *device_with_strassen(void) {
    const proa_device *best = cpu_devices();
    EACH_DEVICE (device)
        if (((const proa_isa *)device->context)->strassen_step) best = device;
    return best;
}

static void build_random(net *n, const void *row, int seed) {
    (void)row;
    proa_graph *graph = n->graph;
    int64_t inputs = seed == 0 ? 1024 : 16 * random_int(&n->rng, 6, 9);
    int64_t outputs = 32 * random_int(&n->rng, 3, 5), stride = one_in(&n->rng, 4) ? 2 : 1;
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
        expect_kernel_agrees(&r, &proa_cpu_pointwise, 3e-6);
        trial *t = trial_compile(&r, device_with_strassen(), NULL);
        trial_run(t, 1);
        assert_true(uses_strassen(t));
        trial_free(t);
    }
}

enum { CHANNELS = 96, PIXELS = 257 };

typedef enum trouble {
    UNLIKE_PIXELS,
    UNLIKE_INPUTS,
    UNLIKE_OUTPUTS,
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
        trial *wanted = trial_of_reference(&r),
              *got = trial_compile(&r, device_with_strassen(), NULL);
        trial_run(got, 1);
        assert_int_equal(uses_strassen(got), kind != SPARSE_WEIGHTS);
        const float *a = got->context->outputs->data, *b = wanted->context->outputs->data;
        for (int at = 0; at < CHANNELS * PIXELS; at++) {
            float allowed = 2e-5f * size_around(b, kind, at / PIXELS, at % PIXELS) + 1e-15f;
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

TEST(bands_keep_the_pairs) {
    recipe r = {build_block, .has_reals = true};
    trial *whole = trial_compile(&r, device_with_strassen(), NULL);
    trial *got = trial_compile(&r, device_with_strassen(), NULL);
    trial_run(whole, 1);
    got->plan.band_bytes = 4 << 10;
    for (int threads = 1; threads <= 3; threads++) {
        trial_run(got, threads);
        assert_true(uses_strassen(got) && got->context->bands[1].bytes);
        expect_same_outputs(got, whole, 0);
    }
    trial_free(got);
    trial_free(whole);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_layers),
        cmocka_unit_test(the_small_are_as_accurate_as_the_large),
        cmocka_unit_test(bands_keep_the_pairs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
