/* The kernels that take an epilogue, against the reference: convolutions and matrix products.
 *
 * Vectors hold 4, 8 or 16 floats, a panel 8 to 64 columns, a tile up to 8 rows, a task up to 192
 * rows, and a slab 768 terms. The sizes here fall on both sides of each. */
#include "backend/cpu/kernels.h"
#include "support/trial.h"

#include <math.h>
#include <string.h>

/* ---- Epilogues ---- */

/* Each letter is a step; see add_step. Those with h or g are not exact on integers. */
static const struct {
    const char *steps;
    double tolerance;
} epilogues[] = {
    {"", 0},   {"c", 0},  {"+", 0},   {"+c+", 0},  {"h", 1e-6}, {"+ha+", 1e-6}, {"^c", 0},
    {"c_", 0}, {"pc", 0}, {"*c+", 0}, {"ca^*", 0}, {"=", 0},    {"g+", 1e-6},   {"c-", 0},
};

/* A tensor to combine with y, whose columns are adjacent as y's own are. */
static proa_value *side_input(net *n, proa_type type, bool is_image) {
    return net_operand(n, type, !is_image ? PLANAR : one_in(&n->rng, 2) ? CHANNELS_LAST : SLICED);
}

/* An image of half the size, upsampled, if y's sides are even. */
static proa_value *stretched_input(net *n, proa_type type, bool is_image) {
    proa_type half = type;
    for (int axis = 2; axis < type.rank; axis++) {
        is_image = is_image && net_size(n, type.dims[axis]) % 2 == 0;
        half.dims[axis] = proa_dim_div(&n->graph->dims, type.dims[axis], net_fixed_dim(n, 2));
    }
    if (!is_image || n->is_dynamic) return net_operand(n, type, BROADCAST);
    return net_upsample(n, side_input(n, half, true), 2);
}

static proa_value *add_step(net *n, proa_value *y, char step, bool is_image) {
    proa_graph *graph = n->graph;
    proa_type type = y->type;
    switch (step) {
    case 'c': return proa_clamp(graph, y, -5, 40);
    case 'h': return proa_unary(graph, PROA_HARDSWISH, y);
    case 'a': return proa_affine(graph, y, -2, 3);
    case 'g': return proa_unary(graph, PROA_SWISH, y);
    case '+': return proa_binary(graph, PROA_ADD, y, side_input(n, type, is_image));
    case '-': return proa_binary(graph, PROA_SUBTRACT, side_input(n, type, is_image), y);
    case '*': return proa_binary(graph, PROA_MULTIPLY, y, side_input(n, type, is_image));
    case '^': return proa_binary(graph, PROA_ADD, stretched_input(n, type, is_image), y);
    case 'p': return proa_binary(graph, PROA_ADD, y, net_operand(n, type, STEPPED));
    case '=': return proa_binary(graph, PROA_MULTIPLY, proa_clamp(graph, y, 0, 3), y);
    default: /* an addend that is the same in every row */
        for (int axis = 0; axis < type.rank; axis++)
            if (axis != (is_image ? 1 : type.rank - 1)) type.dims[axis] = graph->dims.one;
        return proa_binary(graph, PROA_ADD, y, side_input(n, type, is_image));
    }
}

static void finish(net *n, proa_value *y, int variant, bool is_image) {
    EXPECT(y, "cannot build: %s", n->graph->error.message);
    for (const char *step = epilogues[variant % PROA_COUNT(epilogues)].steps; *step; step++)
        y = add_step(n, y, *step, is_image);
    if (one_in(&n->rng, 3))
        net_nested_output(n, y, (int)random_int(&n->rng, 0, y->type.rank - 1));
    else
        net_output(n, y);
}

/* Tries a row with every epilogue. The rest of each variant depends on the row's place too. */
static void try_variants(recipe r, const char *name, ptrdiff_t place, const proa_kernel *kernel,
                         double tolerance) {
    for (int i = 0; i < PROA_COUNT(epilogues); i++) {
        r.variant = (int)place * PROA_COUNT(epilogues) + i;
        r.is_dynamic = (place + i) % 3 == 0;
        set_case("%s, epilogue '%s'", name, epilogues[i].steps);
        expect_kernel_agrees(&r, kernel, fmax(tolerance, epilogues[i].tolerance));
    }
}

/* ---- Convolutions ---- */

typedef struct conv_case {
    const char *name;
    shape x;
    int64_t outputs, groups;
    span spans[PROA_MAX_SPATIAL]; /* size, stride, dilation, before, after */
} conv_case;

typedef struct conv_row {
    const conv_case *c;
    const proa_kernel *kernel;
} conv_row;

static void build_conv(net *n, const void *row, int variant) {
    const conv_case *c = ((const conv_row *)row)->c;
    const proa_kernel *kernel = ((const conv_row *)row)->kernel;
    const proa_op *op = strcmp(kernel->op, "conv") ? &proa_op_conv_transpose : &proa_op_conv;
    form f = net_any_form(n);
    if (kernel == &proa_cpu_depthwise || kernel == &proa_cpu_winograd)
        f = f % 2 ? CHANNELS_LAST : SLICED;
    proa_value *x = net_operand(n, net_type(n, c->x, 1U << 1), f);
    finish(n, net_conv(n, op, x, c->outputs, c->groups, c->spans), variant, true);
}

static void try_convs(const conv_case *cases, int count, const proa_kernel *kernel,
                      double tolerance) {
    for (int i = 0; i < count; i++)
        try_variants((recipe){build_conv, .row = &(conv_row){&cases[i], kernel}}, cases[i].name, i,
                     kernel, tolerance);
}

#define ONE                                                                                        \
    { 1, 1, 1, 0, 0 }
#define SAME(size, stride)                                                                         \
    { size, stride, 1, (size) / 2, (size) / 2 }
#define VALID(size, stride)                                                                        \
    { size, stride, 1, 0, 0 }

TEST(pointwise_conv) {
    static const conv_case cases[] = {
        {"one input", SIZES(1, 1, 1, 1), 2, 1, {ONE, ONE}},
        {"a partial vector", SIZES(2, 5, 3, 5), 3, 1, {ONE, ONE}},
        {"a few twinned columns", SIZES(2, 6, 3, 5), 3, 1, {ONE, ONE}},
        {"three vectors of twins", SIZES(1, 34, 3, 5), 11, 1, {ONE, ONE}},
        {"twins for the widest vectors", SIZES(1, 18, 3, 5), 23, 1, {ONE, ONE}},
        {"a wide last panel", SIZES(1, 7, 4, 6), 23, 1, {ONE, ONE}},
        {"many panels and tasks", SIZES(1, 9, 14, 14), 81, 1, {ONE, ONE}},
        {"two slabs", SIZES(1, 769, 2, 4), 17, 1, {ONE, ONE}},
        {"one pixel, shared by panels", SIZES(1, 300, 1, 1), 260, 1, {ONE, ONE}},
        {"strides", SIZES(2, 6, 7, 10), 33, 1, {VALID(1, 2), VALID(1, 3)}},
        {"a stride longer than the image", SIZES(2, 4, 2, 3), 8, 1, {VALID(1, 5), VALID(1, 2)}},
        {"a line", SIZES(3, 4, 18), 49, 1, {ONE}},
        {"a volume", SIZES(2, 3, 2, 4, 6), 9, 1, {ONE, VALID(1, 2), ONE}},
        {"an empty batch", SIZES(0, 4, 2, 2), 5, 1, {ONE, ONE}},
    };
    try_convs(cases, PROA_COUNT(cases), &proa_cpu_pointwise, 0);
}

TEST(window_conv) {
    static const conv_case cases[] = {
        {"a stem", SIZES(2, 3, 20, 27), 17, 1, {SAME(3, 2), SAME(3, 2)}},
        {"wider than a task", SIZES(1, 2, 2, 194), 9, 1, {SAME(3, 1), SAME(3, 1)}},
        {"taller than a task", SIZES(1, 3, 34, 12), 8, 1, {SAME(3, 1), SAME(3, 1)}},
        {"few pixels, many panels", SIZES(1, 12, 2, 4), 131, 1, {SAME(3, 1), SAME(5, 1)}},
        {"two slabs", SIZES(1, 86, 4, 4), 7, 1, {SAME(3, 1), SAME(3, 1)}},
        {"a window too large for a tile",
         SIZES(1, 40, 9, 250),
         2,
         1,
         {{2, 1, 5, 0, 0}, VALID(1, 4)}},
        {"groups", SIZES(2, 6, 6, 8), 15, 3, {SAME(3, 1), SAME(3, 1)}},
        {"grouped 1x1", SIZES(1, 8, 4, 4), 68, 2, {ONE, ONE}},
        {"rows read in place", SIZES(1, 4, 5, 141), 6, 2, {{2, 2, 1, 1, 0}, {3, 2, 2, 3, 2}}},
        {"two channels in a group", SIZES(1, 10, 6, 6), 10, 5, {SAME(3, 1), SAME(3, 1)}},
        {"dilation", SIZES(1, 4, 11, 13), 5, 1, {{3, 2, 2, 1, 2}, {2, 1, 4, 3, 0}}},
        {"padding beyond the window", SIZES(2, 3, 2, 3), 4, 1, {{2, 1, 1, 5, 4}, {3, 2, 1, 0, 9}}},
        {"tasks of padding alone", SIZES(1, 2, 1, 2), 4, 1, {{1, 1, 1, 0, 1}, {2, 1, 1, 200, 201}}},
        {"nothing but padding", SIZES(1, 3, 0, 2), 4, 1, {{2, 1, 1, 2, 1}, SAME(3, 1)}},
        {"a line", SIZES(2, 5, 41), 33, 1, {{4, 2, 2, 3, 2}}},
        {"an empty batch", SIZES(0, 3, 4, 4), 4, 1, {SAME(3, 1), SAME(3, 1)}},
    };
    try_convs(cases, PROA_COUNT(cases), &proa_cpu_conv, 0);
}

TEST(transposed_conv) {
    static const conv_case cases[] = {
        {"doubling", SIZES(2, 5, 3, 7), 6, 1, {VALID(2, 2), VALID(2, 2)}},
        {"phases that are whole panels", SIZES(2, 5, 3, 7), 32, 1, {VALID(3, 3), VALID(2, 2)}},
        {"those, cropped", SIZES(1, 3, 9, 50), 32, 1, {{4, 2, 1, 2, 1}, {4, 2, 1, 2, 2}}},
        {"one output, many tasks", SIZES(1, 24, 22, 23), 1, 1, {VALID(2, 2), VALID(2, 2)}},
        {"many phases and panels", SIZES(1, 4, 5, 7), 37, 1, {{4, 2, 1, 1, 1}, {3, 3, 1, 0, 0}}},
        {"stride 1", SIZES(1, 3, 4, 6), 9, 1, {SAME(3, 1), {3, 1, 2, 1, 3}}},
        {"gaps between windows", SIZES(1, 2, 3, 3), 5, 1, {VALID(1, 3), VALID(2, 4)}},
        {"dilation and stride", SIZES(1, 3, 4, 5), 4, 1, {{3, 2, 2, 1, 0}, {2, 3, 2, 2, 1}}},
        {"an extended result", SIZES(2, 3, 3, 4), 7, 1, {{3, 2, 1, 1, -2}, {3, 2, 1, 0, -5}}},
        {"a deep crop", SIZES(1, 2, 6, 7), 3, 1, {{3, 2, 1, 7, 2}, {4, 3, 1, 5, 9}}},
        {"groups", SIZES(2, 6, 3, 4), 9, 3, {VALID(2, 2), {4, 2, 1, 1, 1}}},
        {"depthwise, dilated", SIZES(1, 5, 4, 4), 5, 5, {{4, 2, 2, 1, 1}, {4, 2, 1, 1, 1}}},
        {"two slabs", SIZES(1, 193, 2, 2), 3, 1, {VALID(4, 2), VALID(4, 2)}},
        {"a line", SIZES(2, 3, 199), 5, 1, {{5, 2, 1, 2, 1}}},
        {"an empty batch", SIZES(0, 3, 2, 2), 4, 1, {VALID(2, 2), VALID(2, 2)}},
    };
    try_convs(cases, PROA_COUNT(cases), &proa_cpu_conv_transpose, 0);
}

TEST(transposed_depthwise_conv) {
    static const conv_case cases[] = {
        {"3x3", SIZES(2, 19, 4, 5), 19, 19, {{3, 2, 1, 1, 0}, {3, 2, 1, 1, 0}}},
        {"5x5, strides 2 and 1", SIZES(1, 17, 5, 9), 17, 17, {SAME(5, 2), SAME(5, 1)}},
        {"many tiles", SIZES(1, 3, 6, 67), 3, 3, {SAME(3, 2), SAME(5, 2)}},
        {"channels shared by threads", SIZES(1, 300, 2, 5), 300, 300, {SAME(3, 1), SAME(3, 2)}},
        {"gaps between windows", SIZES(1, 9, 3, 3), 9, 9, {VALID(1, 3), VALID(2, 4)}},
        {"extended and cropped", SIZES(1, 4, 6, 4), 4, 4, {{3, 2, 1, 7, 2}, {3, 3, 1, 0, -5}}},
        {"a line", SIZES(2, 8, 11), 8, 8, {{4, 2, 1, 3, 0}}},
    };
    try_convs(cases, PROA_COUNT(cases), &proa_cpu_depthwise_transpose, 0);
}

TEST(depthwise_conv) {
    static const conv_case cases[] = {
        {"3x3", SIZES(2, 19, 4, 10), 19, 19, {SAME(3, 1), SAME(3, 1)}},
        {"3x3, stride 2", SIZES(1, 33, 7, 19), 33, 33, {SAME(3, 2), SAME(3, 2)}},
        {"5x5", SIZES(1, 16, 4, 8), 16, 16, {SAME(5, 1), SAME(5, 1)}},
        {"5x5, strides 1 and 2", SIZES(1, 21, 3, 17), 21, 21, {SAME(5, 1), SAME(5, 2)}},
        {"7x7", SIZES(1, 17, 2, 7), 17, 17, {SAME(7, 1), SAME(7, 1)}},
        {"wider than is unrolled", SIZES(1, 19, 3, 11), 19, 19, {SAME(3, 1), SAME(11, 1)}},
        {"pixels that crowd the cache", SIZES(1, 256, 3, 35), 256, 256, {SAME(5, 1), SAME(5, 1)}},
        {"those, and padding alone", SIZES(1, 256, 1, 2), 256, 256, {SAME(5, 1), {5, 1, 1, 0, 42}}},
        {"many tiles", SIZES(1, 17, 18, 66), 17, 17, {VALID(1, 1), SAME(3, 1)}},
        {"channels shared by threads", SIZES(1, 1000, 1, 9), 1000, 1000, {SAME(3, 1), SAME(3, 1)}},
        {"one channel", SIZES(2, 1, 6, 6), 1, 1, {SAME(3, 1), SAME(3, 1)}},
        {"1x1", SIZES(1, 9, 4, 4), 9, 9, {ONE, ONE}},
        {"dilation", SIZES(1, 18, 9, 12), 18, 18, {{3, 1, 2, 2, 1}, {3, 3, 2, 0, 4}}},
        {"padding beyond the window", SIZES(1, 8, 2, 2), 8, 8, {{2, 1, 1, 4, 3}, {3, 1, 1, 40, 6}}},
        {"nothing but padding", SIZES(1, 5, 2, 0), 5, 5, {SAME(3, 1), {3, 1, 1, 2, 2}}},
        {"a line", SIZES(2, 35, 40), 35, 35, {{4, 1, 1, 3, 0}}},
        {"an empty batch", SIZES(0, 8, 4, 4), 8, 8, {SAME(3, 1), SAME(3, 1)}},
    };
    try_convs(cases, PROA_COUNT(cases), &proa_cpu_depthwise, 0);
}

TEST(winograd_conv) {
    static const conv_case cases[] = {
        {"one patch", SIZES(1, 16, 4, 4), 16, 1, {SAME(3, 1), SAME(3, 1)}},
        {"partial patches and vectors", SIZES(2, 17, 5, 3), 19, 1, {SAME(3, 1), SAME(3, 1)}},
        {"many panels", SIZES(1, 16, 6, 8), 67, 1, {VALID(3, 1), VALID(3, 1)}},
        {"channels shared by threads", SIZES(1, 32, 5, 5), 133, 1, {SAME(3, 1), SAME(3, 1)}},
        {"tasks that end mid-row", SIZES(1, 16, 10, 34), 16, 1, {SAME(3, 1), SAME(3, 1)}},
        {"padding beyond the window",
         SIZES(1, 18, 1, 2),
         17,
         1,
         {{3, 1, 1, 7, 0}, {3, 1, 1, 1, 5}}},
        {"an empty batch", SIZES(0, 16, 4, 4), 16, 1, {SAME(3, 1), SAME(3, 1)}},
        {"two taps", SIZES(2, 25, 5, 7), 24, 1, {{2, 1, 1, 0, 1}, {2, 1, 1, 1, 0}}},
        {"phases of even sides", SIZES(1, 24, 10, 8), 27, 1, {{3, 2, 1, 1, 1}, {3, 2, 1, 0, 1}}},
        {"phases of odd sides", SIZES(1, 27, 7, 11), 24, 1, {{3, 2, 1, 2, 0}, {3, 2, 1, 1, 1}}},
        {"an empty phase", SIZES(1, 24, 1, 1), 24, 1, {{3, 2, 1, 3, 3}, {3, 2, 1, 4, 2}}},
    };
    /* A clamp shrinks the outputs that the tolerance is measured by, and not their errors. */
    try_convs(cases, PROA_COUNT(cases), &proa_cpu_winograd, 1e-4);
}

TEST(long_winograd_conv) {
    static const conv_case cases[] = {
        {"three taps", SIZES(2, 33, 19), 35, 1, {SAME(3, 1)}},
        {"five taps, dilated", SIZES(1, 32, 101), 32, 1, {{5, 1, 6, 12, 12}}},
        {"two groups, in several tasks", SIZES(1, 32, 420), 32, 1, {{7, 1, 5, 40, 0}}},
        {"a last group of five, on rows", SIZES(1, 32, 2, 25), 32, 1, {VALID(1, 1), VALID(9, 1)}},
    };
    try_convs(cases, PROA_COUNT(cases), &proa_cpu_long_winograd, 1e-4);
}

static void build_bare_conv(net *n, const void *row, int variant) {
    (void)variant;
    const conv_case *c = row;
    proa_value *x = net_operand(n, net_type(n, c->x, 1U << 1), SLICED);
    x = net_conv(n, &proa_op_conv, x, c->outputs, c->groups, c->spans);
    net_nested_output(n, proa_unary(n->graph, PROA_SWISH, x), 1);
}

TEST(square_winograd_conv) {
    static const conv_case cases[] = {
        {"5x5, in several tasks", SIZES(1, 32, 5, 50), 33, 1, {SAME(5, 1), SAME(5, 1)}},
        {"7x7, padded unevenly", SIZES(2, 35, 3, 4), 32, 1, {{7, 1, 1, 8, 0}, {7, 1, 1, 2, 5}}},
        {"9x9", SIZES(1, 32, 6, 5), 32, 1, {SAME(9, 1), SAME(9, 1)}},
    };
    for (int i = 0; i < PROA_COUNT(cases); i++) {
        set_case("%s", cases[i].name);
        recipe r = {build_bare_conv, &cases[i], i, .is_dynamic = true, .has_reals = true};
        expect_kernel_agrees(&r, &proa_cpu_long_winograd, 2e-5);
    }
}

/* ---- Matrix products ---- */

typedef struct matmul_case {
    const char *name;
    shape a, b;
} matmul_case;

static void build_product(net *n, const matmul_case *c, int variant, bool has_weights) {
    proa_value *operands[3];
    for (int i = 0; i < 3; i++) {
        shape s = i == 0 ? c->a : i == 1 ? c->b : SHAPE(c->b.sizes[c->b.rank - 1]);
        form f = net_any_form(n);
        operands[i] = i && has_weights ? net_weights(n, s) : net_operand(n, net_type(n, s, 0), f);
    }
    int count = one_in(&n->rng, 2) ? 2 : 3;
    finish(n, proa_build(n->graph, &proa_op_matmul, operands, count, NULL), variant, false);
}

static void build_with_weights(net *n, const void *row, int variant) {
    build_product(n, row, variant, true);
}

static void build_with_activations(net *n, const void *row, int variant) {
    build_product(n, row, variant, false);
}

TEST(matmul_by_weights) {
    static const matmul_case cases[] = {
        {"a row", SIZES(1, 33), SIZES(33, 65)},
        {"a column", SIZES(15, 7), SIZES(7, 1)},
        {"batches", SIZES(2, 3, 5, 4), SIZES(4, 41)},
        {"many tasks", SIZES(2, 97, 40), SIZES(40, 49)},
        {"shared by panels", SIZES(3, 200), SIZES(200, 280)},
        {"one slab", SIZES(3, 768), SIZES(768, 9)},
        {"three slabs", SIZES(7, 1538), SIZES(1538, 13)},
        {"no rows", SIZES(2, 0, 3), SIZES(3, 4)},
    };
    EACH_ROW (c, cases)
        try_variants((recipe){build_with_weights, .row = c}, c->name, c - cases,
                     &proa_cpu_packed_matmul, 0);
}

TEST(matmul_of_activations) {
    static const matmul_case cases[] = {
        {"matrices", SIZES(13, 5), SIZES(5, 27)},
        {"batches", SIZES(2, 3, 7, 6), SIZES(2, 3, 6, 17)},
        {"batches of rows", SIZES(4, 1, 9), SIZES(4, 9, 5)},
        {"both sides broadcast", SIZES(2, 1, 3, 4), SIZES(3, 4, 9)},
        {"one right side for all", SIZES(3, 2, 5, 4), SIZES(4, 3)},
        {"many tasks", SIZES(2, 195, 24), SIZES(2, 24, 33)},
        {"packed in parts, two slabs", SIZES(2, 800), SIZES(800, 135)},
        {"no depth", SIZES(2, 3, 0), SIZES(2, 0, 35)},
        {"no columns", SIZES(3, 4), SIZES(4, 0)},
    };
    EACH_ROW (c, cases)
        try_variants((recipe){build_with_activations, .row = c}, c->name, c - cases,
                     &proa_cpu_matmul, 0);
}

/* Each count of rows that a tile can be left with, by each count of columns to past two panels. */
TEST(matmul_at_every_edge) {
    for (int columns = 1; columns <= 130; columns++)
        for (int rows = 1 + columns % 3; rows <= 15; rows += 3) {
            matmul_case c = {"", SIZES(rows, 3), SIZES(3, columns)};
            set_case("%d rows and %d columns", rows, columns);
            expect_kernel_agrees(&(recipe){build_with_weights, &c, .variant = 3},
                                 &proa_cpu_packed_matmul, 0);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pointwise_conv),
        cmocka_unit_test(window_conv),
        cmocka_unit_test(transposed_conv),
        cmocka_unit_test(depthwise_conv),
        cmocka_unit_test(winograd_conv),
        cmocka_unit_test(long_winograd_conv),
        cmocka_unit_test(square_winograd_conv),
        cmocka_unit_test(matmul_by_weights),
        cmocka_unit_test(matmul_of_activations),
        cmocka_unit_test(matmul_at_every_edge),
        cmocka_unit_test(transposed_depthwise_conv),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
