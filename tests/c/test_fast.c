/* precision="fast": products in int16 stay near the reference, whatever the sizes of their terms.
 */
#include "backend/cpu/isa.h"
#include "ops/math.h"
#include "support/trial.h"

#include <math.h>
#include <string.h>

static trial *run_fast(const recipe *r, const proa_device *cpu, proa_device *fast, int threads) {
    *fast = *cpu;
    fast->is_fast = true;
    trial *t = trial_compile(r, fast, NULL);
    trial_run(t, threads);
    return t;
}

static bool has_same_bits(const trial *a, const trial *b) {
    size_t bytes;
    assert_int_equal(proa_tensor_bytes(a->context->outputs, &bytes, NULL), PROA_OK);
    return memcmp(a->context->outputs->data, b->context->outputs->data, bytes) == 0;
}

/* ---- Every kind of layer ---- */

static void build_layer(net *n, const void *row, int variant) {
    (void)row;
    int64_t inputs = random_int(&n->rng, 60, variant % 4 ? 100 : 900),
            size = variant == 17 ? 5 : variant % 4;
    int64_t outputs = random_int(&n->rng, 60, 130), stride = 1 + variant / 4 % 2;
    span window[] = {{size, stride, .before = size / 2}, {size, stride, .after = size / 2}};
    proa_type type = net_type(n, SHAPE(2, inputs, 5, random_int(&n->rng, 3, 9)), 1U << 1);
    proa_value *x = net_operand(n, type, variant % 3 ? CHANNELS_LAST : SLICED);
    proa_value *y =
        size ? net_conv(n, variant % 5 ? &proa_op_conv : &proa_op_conv_transpose, x, outputs, 1,
                        window)
             : proa_matmul(n->graph, proa_transpose(n->graph, x, (int64_t[]){0, 2, 3, 1}),
                           net_weights(n, SHAPE(inputs, outputs)));
    if (variant % 2) y = proa_binary(n->graph, PROA_ADD, y, net_operand(n, y->type, CHANNELS_LAST));
    net_output(n, proa_clamp(n->graph, y, -1, INFINITY));
}

static void expect_eleven_bits(const proa_device *cpu) {
    int narrowed = 0;
    for (int variant = 0; variant < 24; variant++) {
        set_case("variant %d on %s", variant, cpu->name);
        recipe r = {build_layer, .variant = variant, .has_reals = true};
        proa_device fast;
        trial *wanted = trial_compile(&r, cpu, NULL);
        trial_run(wanted, 1);
        trial *one = run_fast(&r, cpu, &fast, 1), *three = run_fast(&r, cpu, &fast, 3);
        bool is_winograd = strstr(one->plan.steps->kernel->name, "winograd");
        expect_same_outputs(one, wanted, is_winograd ? 1e-2 : 1e-3);
        EXPECT(has_same_bits(one, three), "threads change the result of %s",
               one->plan.steps->kernel->name);
        narrowed += !has_same_bits(one, wanted);
        trial_free(wanted);
        trial_free(one);
        trial_free(three);
    }
    assert_true(narrowed >= 20);
}

TEST(layers_keep_about_eleven_bits_on_any_number_of_threads) {
    EACH_DEVICE (cpu)
        if (((const proa_isa *)cpu->context)->gemm_pairs) expect_eleven_bits(cpu);
}

/* ---- Hard numbers ---- */

enum { ROWS = 8, DEPTH = 200, COLUMNS = 96 };

typedef struct product {
    float a[ROWS][DEPTH], b[DEPTH][COLUMNS];
} product;

static void build_product(net *n, const void *row, int variant) {
    (void)variant;
    const product *p = row;
    proa_value *a = net_input(n, SHAPE(ROWS, DEPTH)), *b = net_weights(n, SHAPE(DEPTH, COLUMNS));
    memcpy(n->inputs->data, p->a, sizeof p->a);
    memcpy(b->data, p->b, sizeof p->b);
    net_output(n, proa_matmul(n->graph, a, b));
}

/* Each sum must be right to within a small part of the size of its own terms. */
static void expect_fair_sums(const product *p, const proa_device *cpu) {
    proa_device fast;
    trial *t = run_fast(&(recipe){build_product, p}, cpu, &fast, 1);
    const float(*got)[COLUMNS] = t->context->outputs->data;
    for (int i = 0; i < ROWS; i++)
        for (int j = 0; j < COLUMNS; j++) {
            double sum = 0, size = 0;
            for (int k = 0; k < DEPTH; k++) {
                sum += (double)p->a[i][k] * p->b[k][j];
                size += fabs((double)p->a[i][k] * p->b[k][j]);
            }
            EXPECT(isfinite(sum) ? fabs(got[i][j] - sum) <= 1e-3 * size : !isfinite(got[i][j]),
                   "on %s, [%d, %d] is %g, not %g", cpu->name, i, j, got[i][j], sum);
        }
    trial_free(t);
}

TEST(rows_columns_and_channels_may_have_any_size) {
    static const float row_sizes[ROWS] = {1, 0, 1e-25f, 1e25f, 1, 1, 1e-3f, 1e6f};
    static product p;
    rng r = {1};
    for (int k = 0; k < DEPTH; k++) {
        float channel = powf(10, (float)(k % 9 - 4));
        for (int i = 0; i < ROWS; i++) p.a[i][k] = random_real(&r) * channel * row_sizes[i];
        for (int j = 0; j < COLUMNS; j++)
            p.b[k][j] = j == 5 ? 0 : random_real(&r) / channel * powf(10, (float)(j % 7 - 3));
    }
    p.a[4][17] = NAN;
    p.a[5][199] = -INFINITY;
    EACH_DEVICE (cpu) expect_fair_sums(&p, cpu);
}

TEST(the_longest_sum_does_not_overflow) {
    static product p;
    for (int k = 0; k < DEPTH; k++) {
        for (int i = 0; i < ROWS; i++) p.a[i][k] = i % 2 ? 3 : k == i ? -3 : 0;
        for (int j = 0; j < COLUMNS; j++) p.b[k][j] = j % 2 ? 5 : -5;
    }
    EACH_DEVICE (cpu) expect_fair_sums(&p, cpu);
}

TEST(a_bank_of_filters_keeps_its_small_sums) {
    static product p;
    for (int k = 0; k < DEPTH; k++) {
        for (int i = 0; i < ROWS; i++) p.a[i][k] = expf((float)-k / 8);
        for (int j = 0; j < COLUMNS; j++) p.b[k][j] = fmaxf(0, 4 - fabsf((float)(k - 2 * j)));
    }
    EACH_DEVICE (cpu) expect_fair_sums(&p, cpu);
}

TEST(a_row_of_one_large_element_does_not_overflow_beside_a_large_weight) {
    static product p;
    rng r = {2};
    for (int k = 0; k < DEPTH; k++) {
        for (int i = 0; i < ROWS; i++) p.a[i][k] = k == i ? 1000 : 0;
        for (int j = 0; j < COLUMNS; j++) p.b[k][j] = random_real(&r) + (k == j ? 12.0f : 2.0f);
    }
    EACH_DEVICE (cpu) expect_fair_sums(&p, cpu);
}

/* ---- What else changes, and what does not ---- */

static proa_value *layer(net *n, proa_value *x, proa_value *weights) {
    return proa_unary(n->graph, PROA_TANH, proa_matmul(n->graph, x, weights));
}

/* The first weights also serve an earlier layer, whose result is not rounded. */
static void build_rounded(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_value *tied = net_weights(n, SHAPE(DEPTH, DEPTH));
    proa_value *other = layer(n, net_input(n, SHAPE(ROWS, DEPTH)), tied);
    proa_value *x = layer(n, net_input(n, SHAPE(ROWS, DEPTH)), tied);
    x = layer(n, x, net_weights(n, SHAPE(DEPTH, DEPTH)));
    net_output(n, proa_unary(n->graph, PROA_CEIL, proa_affine(n->graph, x, 100, 0)));
    net_output(n, other);
}

TEST(what_will_be_rounded_is_not_narrowed) {
    recipe r = {build_rounded, .has_reals = true};
    EACH_DEVICE (cpu) {
        proa_device fast;
        trial *wanted = trial_compile(&r, cpu, NULL), *got = run_fast(&r, cpu, &fast, 1);
        trial_run(wanted, 1);
        EXPECT(has_same_bits(got, wanted), "on %s", cpu->name);
        trial_free(wanted);
        trial_free(got);
    }
}

TEST(the_rough_gelu_is_near_the_true_one) {
    enum { COUNT = 2003 };
    static float x[COUNT] = {NAN, INFINITY, -1e30f, 1e30f}, y[COUNT];
    for (int i = 4; i < COUNT; i++) x[i] = (float)(i - 1000) / 100;
    EACH_DEVICE (cpu) {
        ((const proa_isa *)cpu->context)->rough_gelu(COUNT, x, x, 0, 0, y);
        assert_true(isnan(y[0]) && y[1] == INFINITY);
        for (int i = 2; i < COUNT; i++)
            EXPECT(fabs(y[i] - x[i] / 2 * erfc(-x[i] * M_SQRT1_2)) < 4e-5, "on %s, %g gives %g",
                   cpu->name, x[i], y[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers_keep_about_eleven_bits_on_any_number_of_threads),
        cmocka_unit_test(rows_columns_and_channels_may_have_any_size),
        cmocka_unit_test(the_longest_sum_does_not_overflow),
        cmocka_unit_test(a_bank_of_filters_keeps_its_small_sums),
        cmocka_unit_test(a_row_of_one_large_element_does_not_overflow_beside_a_large_weight),
        cmocka_unit_test(what_will_be_rounded_is_not_narrowed),
        cmocka_unit_test(the_rough_gelu_is_near_the_true_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
