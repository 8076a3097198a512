/* The kernels that take no epilogue, against the reference. Each row is tried in every form. */
#include "backend/cpu/kernels.h"
#include "support/trial.h"

typedef struct kernel_case {
    const char *name;
    shape x;
    int64_t setting; /* what it means depends on the op */
    shape other;
    span spans[2];
} kernel_case;

/* Builds the op on x, which has the row's shape. */
typedef proa_value *op_builder(net *n, proa_value *x, const kernel_case *c);

typedef struct kernel_row {
    op_builder *build;
    const kernel_case *c;
} kernel_row;

static void build(net *n, const void *row, int variant) {
    const kernel_row *r = row;
    proa_value *x = net_operand(n, net_type(n, r->c->x, 0), (form)(variant % FORM_COUNT));
    proa_value *y = r->build(n, x, r->c);
    if (y && y->type.rank && one_in(&n->rng, 3))
        net_nested_output(n, y, (int)random_int(&n->rng, 0, y->type.rank - 1));
    else
        net_output(n, y);
}

/* An exact kernel gets integers, and any other gets reals. */
static void try_cases(const kernel_case *cases, int count, op_builder *builder,
                      const proa_kernel *kernel, double tolerance) {
    for (int i = 0; i < count; i++)
        for (int variant = 0; variant < 2 * FORM_COUNT; variant++) {
            recipe r = {build, &(kernel_row){builder, &cases[i]}, i * 2 * FORM_COUNT + variant,
                        .is_dynamic = variant >= FORM_COUNT, .has_reals = tolerance > 0};
            set_case("%s, variant %d", cases[i].name, variant);
            expect_kernel_agrees(&r, kernel, tolerance);
        }
}

#define TRY_CASES(cases, ...) try_cases(cases, PROA_COUNT(cases), __VA_ARGS__)

/* ---- Maps and copies ---- */

static proa_value *build_chain(net *n, proa_value *x, const kernel_case *c) {
    proa_value *other = net_any_operand(n, net_type(n, c->other, 0));
    proa_value *y = proa_binary(n->graph, PROA_MULTIPLY, x, other);
    for (int64_t i = 0; i < c->setting; i++) {
        y = proa_clamp(n->graph, proa_affine(n->graph, y, -1, 2), -7, 9);
        y = proa_binary(n->graph, PROA_SUBTRACT, y, i % 3 ? net_any_operand(n, x->type) : other);
    }
    return y;
}

TEST(map) {
    static const kernel_case cases[] = {
        {"scalars", {0}, 1, .other = {0}},
        {"a partial vector", SIZES(3), 0, .other = SIZES(3)},
        {"past a block", SIZES(2, 513), 1, .other = SIZES(513)},
        {"a scale for each channel", SIZES(2, 19, 5, 7), 1, .other = SIZES(2, 19, 1, 1)},
        {"a mask for all channels", SIZES(2, 3, 6, 35), 0, .other = SIZES(1, 6, 35)},
        {"both sides broadcast", SIZES(4, 1, 33), 1, .other = SIZES(2, 1, 5, 1)},
        {"more than one chain holds", SIZES(3, 5, 9), 14, .other = SIZES(5, 1)},
        {"many tasks", SIZES(1, 5, 100, 99), 0, .other = SIZES(5, 1, 99)},
        {"one long row", SIZES(50001), 0, .other = SIZES(1)},
        {"the highest rank", SIZES(2, 1, 2, 1, 1, 2, 1, 1, 2, 3), 0, .other = SIZES(2, 1, 3)},
        {"empty", SIZES(3, 0, 4), 1, .other = SIZES(1, 4)},
    };
    TRY_CASES(cases, build_chain, &proa_cpu_map, 0);
}

static proa_value *build_stretched_sum(net *n, proa_value *x, const kernel_case *c) {
    proa_value *larger = net_upsample(n, x, c->setting);
    return proa_binary(n->graph, PROA_ADD, net_any_operand(n, larger->type), larger);
}

TEST(map_of_a_stretched_input) {
    static const kernel_case cases[] = {
        {"doubled", SIZES(2, 9, 3, 5), .setting = 2},
        {"one channel, eightfold", SIZES(1, 1, 2, 67), .setting = 8},
        {"one pixel", SIZES(2, 17, 1, 1), .setting = 4},
        {"a line", SIZES(1, 3, 300), .setting = 2},
    };
    TRY_CASES(cases, build_stretched_sum, &proa_cpu_map, 0);
}

static proa_value *build_copy(net *n, proa_value *x, const kernel_case *c) {
    (void)c;
    return proa_build(n->graph, &proa_op_copy, &x, 1, NULL);
}

TEST(copy) {
    static const kernel_case cases[] = {
        {"a scalar", .x = {0}},
        {"narrow", .x = SIZES(2, 3, 70, 2)},
        {"past a strided block", .x = SIZES(2, 35, 3, 33)},
        {"many tasks", .x = SIZES(1, 9, 11, 700)},
    };
    TRY_CASES(cases, build_copy, &proa_cpu_copy, 0);
}

/* `setting` counts the groups. */
static proa_value *build_shuffle(net *n, proa_value *x, const kernel_case *c) {
    proa_graph *graph = n->graph;
    proa_dim *const *dims = x->type.dims;
    proa_dim *split[] = {dims[0], net_fixed_dim(n, c->setting),
                         net_fixed_dim(n, c->x.sizes[1] / c->setting), dims[2], dims[3]};
    proa_value *groups = proa_reshape(graph, x, split, PROA_COUNT(split));
    return proa_reshape(graph, proa_transpose(graph, groups, (int64_t[]){0, 2, 1, 3, 4}), dims, 4);
}

TEST(channel_shuffle) {
    static const kernel_case cases[] = {
        {"two narrow groups", SIZES(2, 6, 3, 2), .setting = 2},
        {"two groups, with tails", SIZES(2, 22, 3, 5), .setting = 2},
        {"three groups", SIZES(1, 33, 2, 3), .setting = 3},
        {"many tasks", SIZES(1, 116, 14, 29), .setting = 2},
    };
    TRY_CASES(cases, build_shuffle, &proa_cpu_copy, 0);
}

/* Of the parts, one can be written in place, one is empty, and one appears twice. */
static proa_value *build_concat(net *n, proa_value *x, const kernel_case *c) {
    proa_type empty = x->type;
    empty.dims[c->setting] = net_dim(n, 0);
    proa_value *twice = proa_affine(n->graph, x, 2, 1);
    proa_value *parts[] = {twice, x, net_any_operand(n, empty), proa_clamp(n->graph, x, 0, 2),
                           twice};
    return proa_concat(n->graph, parts, PROA_COUNT(parts), (int)c->setting);
}

TEST(concat) {
    static const kernel_case cases[] = {
        {"vectors", SIZES(5), .setting = 0},
        {"batches", SIZES(2, 3, 4, 5), .setting = 0},
        {"channels", SIZES(2, 17, 3, 5), .setting = 1},
        {"single columns", SIZES(2, 3, 9, 1), .setting = 3},
    };
    TRY_CASES(cases, build_concat, &proa_cpu_concat, 0);
}

/* ---- Pooling and resizing ---- */

/* `other` is the overhang. */
static proa_value *build_pool(net *n, proa_value *x, const kernel_case *c) {
    proa_attrs attrs = {.pool = {net_window(n, c->x.rank - 2, c->spans), .reduction = c->setting}};
    for (int i = 0; i < 2; i++) attrs.pool.overhang[i] = net_fixed_dim(n, c->other.sizes[i]);
    return proa_build(n->graph, &proa_op_pool, &x, 1, &attrs);
}

TEST(pool) {
    enum { MAX = PROA_REDUCE_MAX, MEAN = PROA_REDUCE_MEAN, PADDED = PROA_REDUCE_PADDED_MEAN };
    static const kernel_case cases[] = {
        {"halving", SIZES(2, 67, 5, 6), MAX, .spans = {{2, 2, 1, 0, 0}, {2, 2, 1, 0, 0}}},
        {"padding", SIZES(1, 9, 5, 7), MEAN, .spans = {{3, 1, 1, 1, 1}, {3, 2, 1, 2, 0}}},
        {"counted padding",
         SIZES(1, 33, 4, 6),
         PADDED,
         SIZES(1, 1),
         {{3, 2, 1, 1, 0}, {3, 2, 1, 0, 0}}},
        {"dilation", SIZES(1, 3, 8, 9), MAX, SIZES(0, 2), {{2, 1, 3, 1, 2}, {3, 3, 2, 1, 1}}},
        {"runs of pixels", SIZES(1, 11, 3, 23), PADDED,
         .spans = {{2, 1, 1, 0, 1}, {3, 2, 1, 1, 1}}},
        {"empty windows", SIZES(1, 5, 2, 2), MAX, .spans = {{2, 1, 1, 3, 3}, {1, 1, 1, 0, 2}}},
        {"empty means", SIZES(1, 5, 2, 2), MEAN, .spans = {{2, 1, 1, 3, 3}, {1, 1, 1, 0, 2}}},
        {"threads", SIZES(2, 32, 30, 30), MAX, .spans = {{1, 3, 1, 0, 0}, {2, 2, 1, 0, 0}}},
        {"one channel of a line", SIZES(3, 1, 11), MEAN, .spans = {{4, 2, 1, 1, 1}}},
        {"an empty batch", SIZES(0, 3, 4), MAX, .spans = {{2, 2, 1, 0, 0}}},
    };
    TRY_CASES(cases, build_pool, &proa_cpu_pool, 1e-6);
}

static proa_value *build_adaptive_pool(net *n, proa_value *x, const kernel_case *c) {
    proa_attrs attrs = {.adaptive_pool.reduction = c->setting};
    for (int i = 0; i < c->other.rank; i++)
        attrs.adaptive_pool.size[i] = net_dim(n, c->other.sizes[i]);
    return proa_build(n->graph, &proa_op_adaptive_pool, &x, 1, &attrs);
}

TEST(adaptive_pool) {
    static const kernel_case cases[] = {
        {"uneven cells", SIZES(2, 19, 7, 10), PROA_REDUCE_MEAN, .other = SIZES(3, 4)},
        {"more outputs than inputs", SIZES(1, 65, 2, 3), PROA_REDUCE_MAX, .other = SIZES(5, 4)},
        {"a line", SIZES(2, 4, 9), PROA_REDUCE_MEAN, .other = SIZES(2)},
    };
    TRY_CASES(cases, build_adaptive_pool, &proa_cpu_adaptive_pool, 1e-6);
}

static proa_value *build_resize(net *n, proa_value *x, const kernel_case *c) {
    proa_attrs attrs = {.resize.align_corners = c->setting};
    for (int i = 0; i < c->other.rank; i++) attrs.resize.size[i] = net_dim(n, c->other.sizes[i]);
    return proa_build(n->graph, &proa_op_resize, &x, 1, &attrs);
}

TEST(resize) {
    static const kernel_case cases[] = {
        {"larger", SIZES(2, 17, 3, 4), false, .other = SIZES(7, 13)},
        {"smaller", SIZES(1, 3, 9, 11), false, .other = SIZES(1, 4)},
        {"aligned corners", SIZES(1, 8, 4, 7), true, .other = SIZES(6, 3)},
        {"threads", SIZES(1, 64, 5, 5), false, .other = SIZES(31, 33)},
        {"a line", SIZES(2, 1, 5), false, .other = SIZES(12)},
    };
    TRY_CASES(cases, build_resize, &proa_cpu_resize, 0);
}

/* ---- Reductions ---- */

static proa_value *build_mean(net *n, proa_value *x, const kernel_case *c) {
    return proa_build(n->graph, &proa_op_reduce, &x, 1,
                      &(proa_attrs){.reduce = {c->setting, PROA_REDUCE_MEAN}});
}

TEST(mean) {
    static const kernel_case cases[] = {
        {"each channel", SIZES(2, 67, 3, 5), .setting = 4 | 8},
        {"each channel, in blocks", SIZES(2, 19, 50, 41), .setting = 4 | 8},
        {"across channels", SIZES(2, 35, 3, 4), .setting = 2},
        {"axes apart", SIZES(3, 4, 5, 6), .setting = 1 | 4},
        {"long rows", SIZES(2, 9001), .setting = 2},
        {"everything", SIZES(3, 5, 7), .setting = 1 | 2 | 4},
        {"no axes", SIZES(3, 5), .setting = 0},
        {"an axis of one", SIZES(4, 1, 3), .setting = 2},
        {"nothing to sum", SIZES(2, 3, 0), .setting = 4},
    };
    TRY_CASES(cases, build_mean, &proa_cpu_reduce, 4e-6);
}

static proa_value *build_softmax(net *n, proa_value *x, const kernel_case *c) {
    x = proa_affine(n->graph, x, (double)c->setting, 0);
    return proa_build(n->graph, &proa_op_softmax, &x, 1, &(proa_attrs){.axis = c->x.rank - 1});
}

TEST(softmax) {
    static const kernel_case cases[] = {
        {"single elements", SIZES(3, 1), .setting = 1},
        {"a partial vector", SIZES(2, 3, 7), .setting = 4},
        {"huge logits", SIZES(5, 33), .setting = 1 << 12},
        {"long rows on threads", SIZES(3, 8201), .setting = 16},
        {"empty", SIZES(2, 0), .setting = 1},
    };
    TRY_CASES(cases, build_softmax, &proa_cpu_softmax, 1e-6);
}

static proa_value *build_layer_norm(net *n, proa_value *x, const kernel_case *c) {
    int64_t length = 1;
    for (int64_t axis = c->setting; axis < c->x.rank; axis++) length *= c->x.sizes[axis];
    proa_value *operands[3] = {x};
    for (int i = 1; i < 3; i++) operands[i] = net_weights(n, SHAPE(length));
    return proa_build(n->graph, &proa_op_layer_norm, operands, 3,
                      &(proa_attrs){.layer_norm = {c->setting, .epsilon = 0.01}});
}

TEST(layer_norm) {
    static const kernel_case cases[] = {
        {"single elements", SIZES(3, 1), .setting = 1},
        {"a partial vector", SIZES(2, 3, 13), .setting = 2},
        {"several axes", SIZES(2, 3, 4, 11), .setting = 1},
        {"long rows on threads", SIZES(5, 4099), .setting = 1},
        {"no rows", SIZES(0, 4), .setting = 1},
    };
    TRY_CASES(cases, build_layer_norm, &proa_cpu_layer_norm, 1e-5);
}

/* x is the queries, and `other` the transposed keys. The setting is the width of the values. */
static proa_value *build_attention(net *n, proa_value *x, const kernel_case *c) {
    proa_type keys = net_type(n, c->other, 0), values = keys;
    values.dims[values.rank - 2] = keys.dims[keys.rank - 1];
    values.dims[values.rank - 1] = net_dim(n, c->setting);
    proa_value *operands[3] = {x, net_any_operand(n, keys)};
    operands[2] = net_any_operand(n, values);
    return proa_build(n->graph, &proa_op_attention, operands, 3, &(proa_attrs){.scale = 0.75});
}

TEST(attention) {
    static const kernel_case cases[] = {
        {"heads", SIZES(2, 3, 5, 7), 9, .other = SIZES(2, 3, 7, 6)},
        {"one query for each head", SIZES(4, 1, 3), 2, .other = SIZES(4, 3, 67)},
        {"shared keys", SIZES(2, 2, 3, 4), 3, .other = SIZES(4, 5)},
        {"shared queries", SIZES(3, 2), 35, .other = SIZES(2, 2, 3)},
        {"many tasks", SIZES(2, 195, 2), 1, .other = SIZES(2, 2, 33)},
        {"two slabs of keys", SIZES(2, 2), 3, .other = SIZES(2, 770)},
        {"long values", SIZES(2, 2), 131, .other = SIZES(2, 3)},
        {"no keys", SIZES(2, 3, 4), 5, .other = SIZES(2, 4, 0)},
        {"no depth", SIZES(2, 3, 0), 5, .other = SIZES(2, 0, 40)},
    };
    TRY_CASES(cases, build_attention, &proa_cpu_attention, 2e-6);
}

/* The setting is the number of classes. */
static proa_value *build_likeliest(net *n, proa_value *x, const kernel_case *c) {
    int64_t depth = net_size(n, x->type.dims[x->type.rank - 1]);
    proa_value *operands[3] = {x, net_weights(n, SHAPE(depth, c->setting))};
    operands[2] = net_weights(n, SHAPE(c->setting));
    return proa_build(n->graph, &proa_op_likeliest, operands, 2 + c->setting % 2, NULL);
}

TEST(likeliest) {
    static const kernel_case cases[] = {
        {"one class", SIZES(3, 2), .setting = 1},
        {"a partial vector", SIZES(2, 3, 5), .setting = 13},
        {"a wide last panel after a block", SIZES(2, 4), .setting = 261},
        {"one row, and three groups", SIZES(1, 6), .setting = 4200},
        {"many tasks", SIZES(2, 51, 3), .setting = 300},
        {"full tasks of a wide product", SIZES(1, 200, 96), .setting = 131},
        {"no rows", SIZES(0, 4), .setting = 7},
    };
    TRY_CASES(cases, build_likeliest, &proa_cpu_likeliest, 2e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map),
        cmocka_unit_test(map_of_a_stretched_input),
        cmocka_unit_test(copy),
        cmocka_unit_test(concat),
        cmocka_unit_test(pool),
        cmocka_unit_test(adaptive_pool),
        cmocka_unit_test(resize),
        cmocka_unit_test(mean),
        cmocka_unit_test(softmax),
        cmocka_unit_test(layer_norm),
        cmocka_unit_test(channel_shuffle),
        cmocka_unit_test(attention),
        cmocka_unit_test(likeliest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
