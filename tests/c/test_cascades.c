/* Layers that run band by band give the very bits that they give one after another. */
#include "exec/bands.h"
#include "ops/math.h"
#include "support/trial.h"

enum { SEEDS = 200, NARROW_BAND = 512 };

static span random_span(net *n, int64_t stride) {
    span s = {random_int(&n->rng, 1, 4), stride, one_in(&n->rng, 4) ? 2 : 1};
    int64_t reach = (s.size - 1) * s.dilation;
    s.before = random_int(&n->rng, 0, reach);
    s.after = reach - s.before;
    return s;
}

static int64_t channels_of(const proa_value *x) {
    return x->type.dims[1]->number;
}

static proa_value *pool(net *n, proa_value *x, const span *spans) {
    proa_attrs attrs = {.pool = {net_window(n, 2, spans),
                                 {n->graph->dims.zero, n->graph->dims.zero},
                                 random_int(&n->rng, PROA_REDUCE_MAX, PROA_REDUCE_PADDED_MEAN)}};
    return proa_build(n->graph, &proa_op_pool, &x, 1, &attrs);
}

static proa_value *conv(net *n, proa_value *x, int64_t outputs, const span *spans) {
    return proa_affine(n->graph, net_conv(n, &proa_op_conv, x, outputs, 1, spans), 0.25, 0);
}

/* It keeps the size of the image. */
static proa_value *random_filter(net *n, proa_value *x, int64_t outputs) {
    span spans[] = {random_span(n, 1), random_span(n, 1)};
    switch (random_int(&n->rng, 0, 4)) {
    case 0: return conv(n, x, outputs, (span[]){{.size = 1}, {.size = 1}});
    case 1: return conv(n, x, outputs, (span[]){{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}});
    case 2: x = net_conv(n, &proa_op_conv, x, channels_of(x), channels_of(x), spans); break;
    case 3: x = pool(n, x, spans); break;
    default: break;
    }
    return channels_of(x) == outputs && x->producer->op == &proa_op_pool
               ? x
               : conv(n, x, outputs, spans);
}

static proa_value *side_input(net *n, const proa_value *x) {
    proa_type type = x->type;
    for (int axis = 0; axis < type.rank; axis++)
        if (one_in(&n->rng, 3)) type.dims[axis] = n->graph->dims.one;
    return net_any_operand(n, type);
}

static proa_value *random_block(net *n, proa_value *x) {
    proa_graph *graph = n->graph;
    int64_t outputs = one_in(&n->rng, 2) ? 16 : random_int(&n->rng, 1, 20);
    int64_t height = net_size(n, x->type.dims[2]), factor = one_in(&n->rng, 3) ? 4 : 2;
    span halving[] = {random_span(n, 2), random_span(n, 2)};
    proa_value *a, *b;
    switch (random_int(&n->rng, 0, 8)) {
    case 0:
        if (height < 20 || outputs != 16) return height < 20 ? x : conv(n, x, outputs, halving);
        /* Wide enough for Winograd's method. */
        a = conv(n, random_filter(n, x, 24), 24, (span[]){{2, 1, 1, 0, 1}, {2, 1, 1, 0, 1}});
        return conv(n, a, 24, (span[]){{3, 2, 1, factor / 2, 1}, {3, 2, 1, 1, 1}});
    case 1: return height < 20 ? x : pool(n, x, halving);
    case 2:
        a = random_filter(n, proa_unary(graph, PROA_GELU, random_filter(n, x, outputs)),
                          channels_of(x));
        return proa_binary(graph, PROA_ADD, x, a);
    case 3:
        a = random_filter(n, x, outputs);
        b = random_filter(n, one_in(&n->rng, 2) ? a : x, 16);
        return proa_concat(graph, (proa_value *[]){a, b}, 2, 1);
    case 4: return proa_binary(graph, PROA_MULTIPLY, x, side_input(n, x));
    case 5:
        if (height > 40) return x;
        factor = random_int(&n->rng, 2, 3);
        return net_conv(n, &proa_op_conv_transpose, x, outputs, 1,
                        (span[]){{factor, factor}, {.size = 1}});
    case 6:
        if (height > 30) return x;
        a = net_upsample(n, x, factor);
        b = random_filter(n, net_operand(n, a->type, CHANNELS_LAST), channels_of(x));
        if (one_in(&n->rng, 2)) return proa_binary(graph, PROA_ADD, a, b);
        return conv(n, proa_concat(graph, (proa_value *[]){a, b}, 2, 1), 16,
                    (span[]){{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}});
    default: return proa_clamp(graph, random_filter(n, x, outputs), -1, 2);
    }
}

static void build_random(net *n, const void *row, int seed) {
    (void)row, (void)seed;
    shape size =
        SHAPE(random_int(&n->rng, 1, 2), one_in(&n->rng, 2) ? 16 : 3,
              random_int(&n->rng, 9, one_in(&n->rng, 2) ? 30 : 300), random_int(&n->rng, 1, 5));
    proa_value *x = net_any_operand(n, net_type(n, size, 2));
    for (int64_t left = random_int(&n->rng, 2, 5); left--;) {
        x = random_block(n, x);
        if (one_in(&n->rng, 12)) net_output(n, x);
    }
    net_output(n, random_filter(n, x, random_int(&n->rng, 1, 9)));
}

static int banded_steps(const trial *t) {
    int count = 0;
    for (int i = 0; i < t->plan.step_count; i++)
        if (t->context->bands[i].bytes) count += proa_steps_at_once(t->context, i);
    return count;
}

TEST(random_nets) {
    int banded[2] = {0};
    for (int seed = 0; seed < SEEDS; seed++) {
        set_case("seed %d", seed);
        recipe r = {build_random, NULL, seed, seed % 2, .has_reals = true};
        const proa_device *device = seed % 3 ? best_device() : cpu_devices();
        trial *whole = trial_compile(&r, device, NULL), *got = trial_compile(&r, device, NULL);
        whole->plan.band_bytes = INT32_MAX;
        trial_run(whole, 1);
        assert_int_equal(banded_steps(whole), 0);
        for (int threads = 1; threads <= 3; threads++) {
            got->plan.band_bytes = threads == 1 ? NARROW_BAND << seed % 4 : NARROW_BAND / 4;
            trial_run(got, threads);
            expect_same_outputs(got, whole, 0);
            banded[threads > 1] += banded_steps(got);
        }
        if (seed % 8 < 2) {
            trial *wanted = trial_of_reference(&r);
            expect_same_outputs(got, wanted, 1e-4);
            trial_free(wanted);
        }
        trial_free(got);
        trial_free(whole);
    }
    EXPECT(banded[0] > 2 * SEEDS && banded[1] > SEEDS, "only %d and %d steps ran in bands",
           banded[0], banded[1]);
}

static void build_bottleneck(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    span plain[] = {{.size = 1}, {.size = 1}}, square[] = {{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}};
    proa_value *x =
        proa_clamp(n->graph, conv(n, net_input(n, SHAPE(1, 1, 2048, 32)), 32, plain), 0, 6);
    x = proa_clamp(n->graph, net_conv(n, &proa_op_conv, x, 32, 32, square), 0, 6);
    net_output(n, conv(n, x, 1, plain));
}

TEST(inner_images_take_no_memory_and_are_profiled) {
    const size_t inner_bytes = (size_t)2048 * 32 * 32 * sizeof(float);
    trial *t = trial_compile(&(recipe){build_bottleneck}, best_device(), NULL);
    t->plan.band_bytes = 512 << 10;
    trial_run(t, 1);
    assert_in_range(proa_context_memory(t->context), 1, inner_bytes / 3);
    proa_context_set_profiling(t->context, true);
    assert_int_equal(proa_run(t->context, t->net.inputs, 1, NULL), PROA_OK);
    proa_layer layer;
    size_t count = 0;
    for (; proa_context_layer(t->context, count, &layer); count++)
        EXPECT(layer.duration_ns > 0 && layer.flops > 0, "%s is not in the profile", layer.op);
    assert_int_equal(count, 3);
    trial_free(t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_nets),
        cmocka_unit_test(inner_images_take_no_memory_and_are_profiled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
