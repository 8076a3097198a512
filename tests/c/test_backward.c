/* The kernels that only gradients use, against the reference. Small integers sum exactly. */
#include "backend/cpu/kernels.h"
#include "ops/gradients.h"
#include "support/trial.h"

typedef struct window_case {
    const char *name;
    shape x;
    int64_t outputs, groups;
    span spans[PROA_MAX_SPATIAL]; /* size, stride, dilation, before, after */
} window_case;

#define SAME(size, stride)                                                                         \
    { size, stride, 1, (size) / 2, (size) / 2 }

/* The gradient by an operand of the node that made y. */
static void output_gradient(net *n, const proa_value *y, int index, int variant) {
    EXPECT(y, "cannot build: %s", n->graph->error.message);
    proa_value *outer = net_operand(n, y->type, (form)(variant / 2 % FORM_COUNT));
    proa_value *gradient = y->producer->op->gradient(n->graph, y->producer, index, outer);
    if (variant % 4 == 3)
        net_nested_output(n, gradient, 1);
    else
        net_output(n, gradient);
}

static proa_value *image(net *n, const window_case *c, int variant) {
    return net_operand(n, net_type(n, c->x, 1U << 1), (form)(variant % FORM_COUNT));
}

static void try_cases(const window_case *cases, int count, void (*build)(net *, const void *, int),
                      const proa_kernel *kernel, double tolerance) {
    for (int i = 0; i < count; i++)
        for (int variant = i; variant < i + 3; variant++) {
            set_case("%s, variant %d", cases[i].name, variant);
            expect_kernel_agrees(&(recipe){build, &cases[i], variant, .is_dynamic = variant % 2},
                                 kernel, tolerance);
        }
}

static void build_filter_grad(net *n, const void *row, int variant) {
    const window_case *c = row;
    proa_value *y =
        net_conv(n, &proa_op_conv, image(n, c, variant), c->outputs, c->groups, c->spans);
    output_gradient(n, y, 1, variant);
}

TEST(filter_grad) {
    static const window_case cases[] = {
        {"one pixel", SIZES(3, 7, 1, 1), 5, 1, {{1}, {1}}},
        {"several chunks", SIZES(3, 5, 19, 41), 9, 1, {{1}, {1}}},
        {"many inputs and outputs", SIZES(1, 197, 2, 3), 211, 1, {{1}, {1}}},
        {"a strided 1x1", SIZES(2, 17, 7, 9), 23, 1, {{1, 2}, {1, 3}}},
        {"a stem", SIZES(2, 3, 20, 27), 17, 1, {SAME(3, 2), SAME(3, 2)}},
        {"inputs in pieces", SIZES(1, 35, 4, 5), 7, 1, {SAME(3, 1), SAME(3, 1)}},
        {"more taps than rows", SIZES(1, 2, 9, 9), 3, 1, {SAME(15, 4), SAME(15, 4)}},
        {"groups", SIZES(2, 6, 6, 8), 15, 3, {SAME(3, 1), {2, 1, 4, 3, 0}}},
        {"a depthwise multiplier", SIZES(1, 4, 5, 5), 8, 4, {SAME(3, 1), SAME(3, 1)}},
        {"padding beyond the window", SIZES(2, 3, 2, 3), 4, 1, {{2, 1, 1, 5, 4}, {3, 2, 1, 9, 9}}},
        {"a line", SIZES(2, 5, 301), 33, 1, {{4, 2, 2, 3, 2}}},
        {"an empty batch", SIZES(0, 3, 4, 4), 4, 1, {SAME(3, 1), SAME(3, 1)}},
    };
    try_cases(cases, PROA_COUNT(cases), build_filter_grad, &proa_cpu_filter_grad, 0);
}

TEST(depthwise_filter_grad) {
    static const window_case cases[] = {
        {"3x3", SIZES(2, 19, 4, 10), 19, 19, {SAME(3, 1), SAME(3, 1)}},
        {"3x3, stride 2", SIZES(1, 33, 7, 19), 33, 33, {SAME(3, 2), SAME(3, 2)}},
        {"5x5, strides 2 and 1", SIZES(1, 21, 5, 9), 21, 21, {SAME(5, 2), SAME(5, 1)}},
        {"many tiles and chunks", SIZES(2, 9, 18, 66), 9, 9, {{1}, SAME(3, 1)}},
        {"channels shared by threads", SIZES(1, 300, 3, 9), 300, 300, {SAME(3, 1), SAME(5, 1)}},
        {"dilation", SIZES(1, 18, 9, 12), 18, 18, {{3, 1, 2, 2, 1}, {3, 3, 2, 0, 4}}},
        {"a line", SIZES(2, 35, 40), 35, 35, {{4, 1, 1, 3, 0}}},
        {"an empty batch", SIZES(0, 8, 4, 4), 8, 8, {SAME(3, 1), SAME(3, 1)}},
    };
    try_cases(cases, PROA_COUNT(cases), build_filter_grad, &proa_cpu_depthwise_filter_grad, 0);
}

/* `outputs` is the reduction. With no spans the pool is adaptive, to `groups` cells a side. */
static void build_pool_grad(net *n, const void *row, int variant) {
    const window_case *c = row;
    proa_dim *zero = n->graph->dims.zero, *side = net_fixed_dim(n, c->groups);
    proa_attrs attrs = {.pool = {net_window(n, 2, c->spans), {zero, zero}, c->outputs}};
    if (c->groups) attrs = (proa_attrs){.adaptive_pool = {{side, side}, c->outputs}};
    proa_value *x = image(n, c, variant);
    const proa_op *op = c->groups ? &proa_op_adaptive_pool : &proa_op_pool;
    output_gradient(n, proa_build(n->graph, op, &x, 1, &attrs), 0, variant);
}

TEST(pool_grad) {
    static const window_case cases[] = {
        {"max, with ties", SIZES(2, 19, 9, 8), PROA_REDUCE_MAX, 0, {SAME(3, 2), SAME(3, 2)}},
        {"cells left over", SIZES(1, 600, 8, 5), PROA_REDUCE_MEAN, 0, {{3, 3}, {2, 2}}},
        {"gaps", SIZES(1, 5, 11, 9), PROA_REDUCE_MAX, 0, {{2, 5, 2}, {1, 3}}},
        {"padding", SIZES(3, 4, 5, 6), PROA_REDUCE_PADDED_MEAN, 0, {{2, 1, 1, 3, 3}, SAME(3, 1)}},
    };
    static const window_case adaptive[] = {
        {"max", SIZES(2, 9, 7, 5), PROA_REDUCE_MAX, 3},
        {"a mean that enlarges", SIZES(1, 33, 2, 3), PROA_REDUCE_MEAN, 4},
    };
    try_cases(cases, PROA_COUNT(cases), build_pool_grad, &proa_cpu_pool_grad, 1e-6);
    try_cases(adaptive, PROA_COUNT(adaptive), build_pool_grad, &proa_cpu_adaptive_pool_grad, 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(filter_grad),
        cmocka_unit_test(depthwise_filter_grad),
        cmocka_unit_test(pool_grad),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
