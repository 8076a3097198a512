/* Recurrence, norms and the rarer windows reach fast kernels, which agree with the reference. */
#include "backend/cpu/kernels.h"
#include "ops/layers.h"
#include "support/trial.h"

static proa_value *any_operand(net *n, shape s) {
    return net_any_operand(n, net_type(n, s, ~0U));
}

/* ---- Recurrence ---- */

typedef struct recur_case {
    proa_recurrence how;
    int64_t gates, time, batch, hidden;
} recur_case;

/* The variant's bits say: in reverse; with all that is optional; with weights that change. */
static void build_recurrence(net *n, const void *row, int variant) {
    const recur_case *c = row;
    proa_recurrence how = c->how;
    int64_t width = c->gates * c->hidden, lengths[256];
    proa_value *(*weights)(net *, shape) = variant & 4 ? any_operand : net_weights;
    how.reverse = variant & 1;
    how.input_weights = weights(n, SHAPE(width, 5));
    how.state_weights = weights(n, SHAPE(width, c->hidden));
    if (variant & 2) {
        how.input_bias = weights(n, SHAPE(width));
        how.state_bias = weights(n, SHAPE(width));
        if (how.cell == PROA_CELL_LSTM) how.peepholes = weights(n, SHAPE(3 * c->hidden));
        how.state = any_operand(n, SHAPE(c->batch, c->hidden));
        how.memory = any_operand(n, SHAPE(c->batch, c->hidden));
        for (int64_t i = 0; i < c->batch; i++) lengths[i] = (c->time + i) % (c->time + 1);
        how.lengths = proa_add_constant(
            n->graph, NULL,
            &(proa_tensor){.dtype = PROA_I64, .rank = 1, .shape = {c->batch}, .data = lengths});
    }
    proa_value *x = net_operand(n, net_type(n, SHAPE(c->time, c->batch, 5), 6), PLANAR);
    proa_recurred result = proa_recur(n->graph, x, &how);
    net_output(n, result.steps);
    net_output(n, result.state);
    if (how.cell == PROA_CELL_LSTM) net_output(n, result.memory);
}

TEST(recurrence) {
    static const recur_case cases[] = {
        {{.cell = PROA_CELL_PLAIN}, 1, 4, 3, 7},
        {{PROA_CELL_PLAIN, .uses_relu = true}, 1, 3, 200, 2},
        {{.cell = PROA_CELL_GRU}, 3, 4, 5, 19},
        {{PROA_CELL_GRU, .resets_first = true}, 3, 3, 1, 70},
        {{.cell = PROA_CELL_LSTM}, 4, 5, 2, 9},
        {{.cell = PROA_CELL_LSTM}, 4, 2, 7, 90},
        {{.cell = PROA_CELL_LSTM}, 4, 0, 2, 3},
    };
    EACH_ROW (c, cases)
        for (int variant = 0; variant < 8; variant++) {
            set_case("row %d, variant %d", (int)(c - cases), variant);
            recipe r = {build_recurrence, c, variant, .is_dynamic = variant & 1, .has_reals = true};
            expect_kernel_agrees(&r, &proa_cpu_recur, 2e-5);
        }
}

/* ---- Norms ---- */

static void build_rms_norm(net *n, const void *row, int variant) {
    (void)row;
    proa_value *x = net_operand(n, net_type(n, SHAPE(2, 3, 21), 4), (form)variant);
    proa_value *scale = variant % 2 ? net_weights(n, SHAPE(1, 21)) : NULL;
    net_output(n, proa_layer_norm(n->graph, x, 2, scale, NULL, 1e-3, false));
}

static void build_group_norm(net *n, const void *row, int variant) {
    (void)row;
    proa_value *x = net_operand(n, net_type(n, SHAPE(2, 12, 5, 7), 2), (form)variant);
    proa_value *scale = net_weights(n, SHAPE(12)), *bias = net_weights(n, SHAPE(12));
    net_output(
        n, proa_group_norm(n->graph, x, net_fixed_dim(n, variant % 2 ? 3 : 12), scale, bias, 1e-3));
}

TEST(norms) {
    for (int variant = 0; variant < FORM_COUNT; variant++) {
        set_case("variant %d", variant);
        recipe r = {build_rms_norm, NULL, variant, .is_dynamic = true, .has_reals = true};
        expect_kernel_agrees(&r, &proa_cpu_layer_norm, 1e-5);
        r.build = build_group_norm;
        expect_kernel_agrees(&r, &proa_cpu_reduce, 1e-5);
    }
}

/* ---- Windows ---- */

typedef struct window_case {
    const char *name;
    const proa_op *op;
    const proa_kernel *kernel;
    shape x, filter; /* a filter of rank 0 is for a pool, and has its reduction */
    int64_t groups;
    span spans[3];
} window_case;

static void build_window(net *n, const void *row, int variant) {
    const window_case *c = row;
    proa_value *operands[3] = {net_operand(n, net_type(n, c->x, 2), (form)(variant % FORM_COUNT))};
    proa_window window = net_window(n, c->x.rank - 2, c->spans);
    proa_attrs attrs = {.conv = {window, c->groups}};
    if (c->filter.rank) {
        proa_value *(*weights)(net *, shape) = variant >= FORM_COUNT ? any_operand : net_weights;
        operands[1] = weights(n, c->filter);
        operands[2] = weights(
            n, SHAPE(c->op == &proa_op_conv ? c->filter.sizes[0] : c->filter.sizes[1] * c->groups));
    } else if (c->op == &proa_op_pool) {
        proa_dim *zero = n->graph->dims.zero;
        attrs = (proa_attrs){.pool = {window, {n->graph->dims.one, zero, zero}, variant % 3}};
    } else {
        attrs = (proa_attrs){.adaptive_pool.reduction = variant % 2};
        for (int i = 0; i < 3; i++) attrs.adaptive_pool.size[i] = net_dim(n, c->spans[i].size);
    }
    proa_value *y = proa_build(n->graph, c->op, operands, c->filter.rank ? 3 : 1, &attrs);
    net_output(n, proa_binary(n->graph, PROA_PRELU, y, proa_scalar(n->graph, PROA_F32, 0.25)));
}

TEST(windows) {
    static const window_case cases[] = {
        {"a volume",
         &proa_op_conv,
         &proa_cpu_conv,
         SIZES(2, 4, 7, 5, 6),
         SIZES(6, 2, 3, 2, 3),
         2,
         {{3, 2, 2, 1, 2}, {2, 1, 1, 0, 1}, {3, 2, 1, 1, 1}}},
        {"a transposed volume",
         &proa_op_conv_transpose,
         &proa_cpu_conv_transpose,
         SIZES(2, 4, 3, 2, 4),
         SIZES(4, 3, 4, 2, 3),
         2,
         {{4, 2, 1, 1, -1}, {2, 2, 1, 0, 0}, {3, 1, 1, 1, 1}}},
        {"planes that no tap reaches",
         &proa_op_conv_transpose,
         &proa_cpu_conv_transpose,
         SIZES(1, 3, 3, 2, 2),
         SIZES(3, 5, 2, 1, 2),
         1,
         {{2, 4, 6, 5, 2}, {1, 1, 1, 0, 0}, {2, 2, 1, 0, 0}}},
        {"a depthwise multiplier",
         &proa_op_conv,
         &proa_cpu_depthwise,
         SIZES(2, 5, 6, 9),
         SIZES(15, 1, 3, 3),
         5,
         {{3, 1, 1, 1, 1}, {3, 2, 1, 1, 1}}},
        {"a depthwise line",
         &proa_op_conv,
         &proa_cpu_depthwise,
         SIZES(1, 19, 40),
         SIZES(19, 1, 3),
         19,
         {{3, 1, 9, 9, 9}}},
        {"a long dilated line",
         &proa_op_conv,
         &proa_cpu_conv,
         SIZES(1, 17, 450),
         SIZES(9, 17, 11),
         1,
         {{11, 1, 5, 25, 25}}},
        {"a pooled volume", &proa_op_pool, &proa_cpu_pool, SIZES(2, 9, 6, 5, 4),
         .spans = {{3, 2, 1, 1, 0}, {2, 2, 1, 0, 1}, {2, 1, 2, 1, 1}}},
        {"an adaptive volume", &proa_op_adaptive_pool, &proa_cpu_adaptive_pool,
         SIZES(2, 3, 7, 5, 4), .spans = {{.size = 3}, {.size = 2}, {.size = 3}}},
    };
    EACH_ROW (c, cases)
        for (int variant = 0; variant < 2 * FORM_COUNT; variant++) {
            set_case("%s, variant %d", c->name, variant);
            recipe r = {build_window, c, variant, .is_dynamic = variant % 4 > 1, .has_reals = true};
            expect_kernel_agrees(&r, c->kernel, 1e-5);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(recurrence), cmocka_unit_test(norms),
                                       cmocka_unit_test(windows)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
