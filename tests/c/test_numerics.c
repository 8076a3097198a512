/* The accuracy that the kernels' comments promise, and what they do with NaNs and infinities. */
#include "backend/cpu/isa.h"
#include "backend/cpu/kernels.h"
#include "support/trial.h"

#include <float.h>
#include <math.h>

static double units_in_last_place(float got, double exact) {
    return fabs(got - exact) / ldexp(1, (int)proa_max(ilogb(exact), FLT_MIN_EXP - 1) - 23);
}

static float sigmoid_of(const proa_isa *isa, float x) {
    isa->primitives[PROA_SIGMOID](1, &x, &x, 0, 0, &x);
    return x;
}

/* Below -17, 1 + e^x rounds to 1, so the sigmoid is the exponential itself. That range holds every
 * argument that its polynomial ever gets. */
TEST(exp_and_sigmoid_are_accurate) {
    static const struct {
        const char *name;
        float least, most;
        double units;
    } ranges[] = {
        {"exp", -87.6f, -17.4f, 2}, {"sigmoid", -17.4f, 20, 3}, {"near 0", -.01f, .01f, 3}};
    enum { POINTS = 200000 };
    EACH_DEVICE (device)
        EACH_ROW (range, ranges) {
            double worst = 0;
            for (int i = 0; i <= POINTS; i++) {
                float x = range->least + (range->most - range->least) * (float)i / POINTS;
                double exact = 1 / (1 + exp(-(double)x));
                double units = units_in_last_place(sigmoid_of(device->context, x), exact);
                if (!(units <= worst)) worst = units;
            }
            EXPECT(worst <= range->units, "on %s, %s is off by %.2f units", device->name,
                   range->name, worst);
        }
}

TEST(sigmoid_saturates_exactly) {
    static const float pairs[][2] = {{-INFINITY, 0}, {-FLT_MAX, 0}, {-88.4f, 0},  {0, 0.5f},
                                     {18, 1},        {FLT_MAX, 1},  {INFINITY, 1}};
    EACH_DEVICE (device)
        for (int i = 0; i < PROA_COUNT(pairs); i++)
            EXPECT(sigmoid_of(device->context, pairs[i][0]) == pairs[i][1], "%s at %g",
                   device->name, pairs[i][0]);
}

static const float specials[] = {NAN, INFINITY, -INFINITY, 0, -0.0f, 1, -1, -3, 3, 0.3f, 50, -50};
enum { SPECIALS = PROA_COUNT(specials) };

static proa_value *special_input(net *n, shape s) {
    proa_value *x = net_input(n, s);
    float *data = n->inputs[n->graph->body.input_count - 1].data;
    for (int64_t i = 0; i < proa_static_count(&x->type); i++) data[i] = specials[i % SPECIALS];
    return x;
}

/* With two operands, each output is one special number against them all. */
static void build_primitive(net *n, const void *row, int primitive) {
    (void)row;
    proa_value *x = special_input(n, SHAPE(SPECIALS));
    if (primitive == PROA_AFFINE) {
        net_output(n, proa_affine(n->graph, x, 0, 1));
        net_output(n, proa_affine(n->graph, x, -2, INFINITY));
    } else if (primitive == PROA_CLAMP) {
        net_output(n, proa_clamp(n->graph, x, 0, INFINITY));
        net_output(n, proa_clamp(n->graph, x, 2, -2));
    } else if (proa_primitives[primitive].operand_count == 1) {
        net_output(n, proa_unary(n->graph, (proa_primitive)primitive, x));
    } else {
        for (int i = 0; i < SPECIALS; i++) {
            proa_value *y = proa_slice(n->graph, x, 0, net_fixed_dim(n, i), n->graph->dims.one, 1);
            net_output(n, proa_binary(n->graph, (proa_primitive)primitive, x, y));
        }
    }
}

TEST(primitives_treat_special_numbers_as_the_reference_does) {
    for (int primitive = 0; primitive < PROA_PRIMITIVE_COUNT; primitive++) {
        const proa_isa *isa = best_device()->context;
        if (!isa->primitives[primitive]) continue;
        set_case("%s", proa_primitives[primitive].name);
        expect_kernel_agrees(&(recipe){build_primitive, .variant = primitive}, &proa_cpu_map,
                             2 * FLT_EPSILON); /* the 4 units that a function below 1 may be off */
    }
}

static void build_activations(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_value *x = special_input(n, SHAPE(SPECIALS, 1));
    for (int i = 0; i < 3; i++) {
        proa_value *operands[] = {x, net_weights(n, SHAPE(1, 9))};
        proa_value *y = proa_build(n->graph, &proa_op_matmul, operands, 2, NULL);
        y = i ? proa_unary(n->graph, PROA_HARDSWISH, y) : proa_clamp(n->graph, y, 0, 6);
        net_output(n, i == 2 ? proa_affine(n->graph, y, -2, 1) : y);
    }
}

TEST(epilogues_treat_special_numbers_as_the_reference_does) {
    set_case("activations");
    expect_kernel_agrees(&(recipe){.build = build_activations}, &proa_cpu_packed_matmul, 1e-6);
}

static void build_softmax(net *n, const void *row, int length) {
    (void)row;
    proa_value *x = special_input(n, SHAPE(SPECIALS, length));
    net_output(n, proa_build(n->graph, &proa_op_softmax, &x, 1, &(proa_attrs){.axis = 1}));
}

TEST(softmax_treats_special_numbers_as_the_reference_does) {
    static const int lengths[] = {1, 2, 5, 37};
    EACH_ROW (length, lengths) {
        set_case("rows of %d", *length);
        expect_kernel_agrees(&(recipe){build_softmax, .variant = *length}, &proa_cpu_softmax, 1e-6);
    }
}

static void build_3x3_conv(net *n, const void *row, int channels) {
    (void)row;
    static const span same[] = {{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}};
    proa_value *x = net_operand(n, net_type(n, SHAPE(1, channels, 12, 12), 0), CHANNELS_LAST);
    net_output(n, net_conv(n, &proa_op_conv, x, 32, 1, same));
}

TEST(winograd_is_accurate) {
    static const int depths[] = {16, 64, 256};
    EACH_ROW (channels, depths) {
        set_case("%d channels", *channels);
        recipe r = {build_3x3_conv, .variant = *channels, .has_reals = true};
        expect_kernel_agrees(&r, &proa_cpu_winograd, 1.2e-5);
    }
}

TEST(a_long_sum_stays_accurate) {
    enum { COUNT = 1 << 20 };
    static float tenths[COUNT];
    for (int i = 0; i < COUNT; i++) tenths[i] = 0.1f;
    EACH_DEVICE (device) {
        double mean = ((const proa_isa *)device->context)->sum(COUNT, tenths) / COUNT;
        EXPECT(fabs(mean / 0.1f - 1) < 1e-5, "on %s, the mean is %.9g", device->name, mean);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exp_and_sigmoid_are_accurate),
        cmocka_unit_test(sigmoid_saturates_exactly),
        cmocka_unit_test(primitives_treat_special_numbers_as_the_reference_does),
        cmocka_unit_test(epilogues_treat_special_numbers_as_the_reference_does),
        cmocka_unit_test(softmax_treats_special_numbers_as_the_reference_does),
        cmocka_unit_test(winograd_is_accurate),
        cmocka_unit_test(a_long_sum_stays_accurate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
