/* What exporters write in pieces becomes the fused op, and what only looks like it does not. */
#include "ops/indexing.h"
#include "ops/math.h"
#include "passes/passes.h"
#include "support/trial.h"

#include <stdlib.h>
#include <string.h>

/* A formula is in postfix form, over an input x of [2, 4, 6, 6]. Its words are numbers, the names
 * of primitives, and those in `word_value`. */
typedef struct pattern {
    const char *formula, *labels;
} pattern;

typedef struct machine {
    net *n;
    bool swaps; /* the operands of each add and multiply */
    proa_value *x, *saved, *stack[8];
    int depth;
} machine;

static proa_value *pop(machine *m) {
    return m->stack[--m->depth];
}

static proa_value *pop_two(machine *m, proa_value **out_first) {
    proa_value *second = pop(m);
    *out_first = pop(m);
    return second;
}

static proa_value *primitive_value(machine *m, const char *word) {
    proa_primitive primitive = 0;
    while (primitive < PROA_PRIMITIVE_COUNT && strcmp(proa_primitives[primitive].name, word) != 0)
        primitive++;
    EXPECT(primitive < PROA_PRIMITIVE_COUNT, "there is no word '%s'", word);
    if (proa_primitives[primitive].operand_count == 1)
        return proa_unary(m->n->graph, primitive, pop(m));
    proa_value *x, *y = pop_two(m, &x);
    bool swaps = m->swaps && (primitive == PROA_ADD || primitive == PROA_MULTIPLY);
    return proa_binary(m->n->graph, primitive, swaps ? y : x, swaps ? x : y);
}

static proa_value *padded(proa_graph *graph, proa_value *x, proa_value *filler) {
    proa_dim *zero = graph->dims.zero, *one = graph->dims.one;
    return proa_pad(graph, x, (proa_dim *[]){zero, zero, one, zero},
                    (proa_dim *[]){zero, zero, one, one}, PROA_PAD_CONSTANT, filler);
}

static proa_value *word_value(machine *m, const char *word) {
    static const char *const signs[][2] = {
        {"+", "add"}, {"-", "subtract"}, {"*", "multiply"}, {"/", "divide"}, {"^", "power"}};
    net *n = m->n;
    proa_graph *graph = n->graph;
    proa_value *a, *b;
    char *end;
    double number = strtod(word, &end);
    if (!*end) return proa_scalar(graph, PROA_F32, number);
#define IS(name) (strcmp(word, name) == 0)
    EACH_ROW (sign, signs)
        if (IS((*sign)[0])) return primitive_value(m, (*sign)[1]);
    if (IS("x")) return m->x;
    if (IS("save")) return m->saved = pop(m);
    if (IS("saved")) return m->saved;
    if (IS("row")) return net_weights(n, SHAPE(6));
    if (IS("channels")) return net_weights(n, SHAPE(4, 1));
    if (IS("matrix")) return net_weights(n, SHAPE(6, 6));
    if (IS("mask")) return net_input(n, SHAPE(2, 1, 1, 6));
    if (IS("masks")) return net_input(n, SHAPE(2, 4, 1, 6));
    if (IS("relu6")) return proa_clamp(graph, pop(m), 0, 6);
    if (IS("unit")) return proa_clamp(graph, pop(m), 0, 1);
    if (IS("mean")) return proa_reduce(graph, pop(m), 8, PROA_REDUCE_MEAN);
    if (IS("sum")) return proa_reduce(graph, pop(m), 8, PROA_REDUCE_SUM);
    if (IS("plane_mean")) return proa_reduce(graph, pop(m), 4 | 8, PROA_REDUCE_MEAN);
    if (IS("channel_mean")) return proa_reduce(graph, pop(m), 2, PROA_REDUCE_MEAN);
    if (IS("turn")) return proa_swap_last_axes(graph, pop(m));
    if (IS("squeeze")) return proa_drop_axes(graph, pop(m), 4);
    if (IS("pad")) return b = pop_two(m, &a), padded(graph, a, b);
    if (IS("matmul")) return b = pop_two(m, &a), proa_matmul(graph, a, b);
    if (IS("conv"))
        return net_conv(n, &proa_op_conv, pop(m), 4, 1, (span[]){{.size = 6}, {.size = 1}});
    if (IS("softmax"))
        return a = pop(m), proa_build(graph, &proa_op_softmax, &a, 1, &(proa_attrs){.axis = 3});
    if (IS("where")) {
        b = pop_two(m, &a);
        return proa_select(
            graph, proa_with_number(graph, PROA_LESS, net_input(n, SHAPE(6, 6)), -0.5), a, b);
    }
    return primitive_value(m, word);
}

static void build(net *n, const void *row, int variant) {
    machine m = {n, variant, .x = proa_affine(n->graph, net_input(n, SHAPE(2, 4, 6, 6)), 4, 0)};
    m.x = proa_build(n->graph, &proa_op_copy, &m.x, 1, NULL); /* so that no pass sees through it */
    char formula[256], *rest = formula;
    snprintf(formula, sizeof formula, "%s", ((const pattern *)row)->formula);
    for (const char *word; (word = strsep(&rest, " "));) {
        proa_value *value = word_value(&m, word);
        m.stack[m.depth++] = value;
    }
    assert_int_equal(m.depth, 1);
    net_output(n, pop(&m));
}

static void try_patterns(const pattern *patterns, int count) {
    for (int i = 0; i < 2 * count; i++) {
        const pattern *p = &patterns[i / 2];
        set_case("'%s', variant %d", p->formula, i % 2);
        recipe r = {build, p, i % 2, .has_reals = true};
        trial *wanted = trial_of_reference(&r), *got = trial_build(&r);
        assert_int_equal(proa_run_passes(got->net.graph, NULL, "attention"), PROA_OK);
        char labels[256];
        snprintf(labels, sizeof labels, "affine copy %s", p->labels);
        expect_labels(got->net.graph, labels);
        trial_free(got);
        EACH_DEVICE (device) {
            got = trial_compile(&r, device, NULL);
            trial_run(got, 1);
            expect_same_outputs(got, wanted, 1e-5);
            trial_free(got);
        }
        trial_free(wanted);
    }
}

#define TRY_PATTERNS(patterns) try_patterns(patterns, PROA_COUNT(patterns))

TEST(activations) {
    static const pattern patterns[] = {
        {"x x 1.4142135 / erf 1 + * .5 *", "gelu"},
        {"x .5 * x .7071068 * erf 1 + *", "gelu"},
        {"x x 1.4142135 / erf 1 + 2 / *", "gelu"},
        {"x x 1.4142135 / erf 1 + *", "gelu affine"},
        {"x x erf 2 + *", "erf affine multiply"},
        {"x .5 * x x 3 ^ .044715 * + .7978846 * tanh 1 + *", "gelu_tanh"},
        {"x .5 * x .7978845608 * x .044715 * x * 1 + * tanh 1 + *", "gelu_tanh"},
        {"x x x x * * .044715 * + .7978846 * tanh 1 + x * .5 *", "gelu_tanh"},
        {"x x x * x * .05 * + .7978846 * tanh 1 + x *",
         "multiply multiply affine add affine tanh affine multiply"},
        {"x x 3 + relu6 * 6 /", "hardswish"},
        {"x x 3 + relu6 6 / *", "hardswish"},
        {"x x 3 + 0 maximum 6 minimum * .16666667 *", "hardswish"},
        {"x x .1666667 * .5 + unit *", "hardswish"},
        {"x x .2 * .5 + unit *", "affine hardswish affine"},
        {"x .9 * .3 + save saved 3 + relu6 * 6 /", "affine hardswish"},
        {"x x 2 + relu6 *", "affine clamp multiply"},
        {"x x sigmoid *", "swish"},
        {"x x 1.702 * sigmoid *", "affine swish affine"},
        {"x x 1 + sigmoid *", "affine sigmoid multiply"},
    };
    TRY_PATTERNS(patterns);
}

TEST(numbers) {
    static const pattern patterns[] = {
        {"x 2 ^", "multiply"},
        {"x abs .5 ^", "abs sqrt"},
        {"x abs 1 + -2 ^", "abs affine multiply divide"},
        {"x 4 / 3 -", "affine"},
        {"1 x - 4 / 3 -", "affine affine"},
        {"x 3 /", "divide"},
        {"x matrix matmul 3 /", "matmul"},
    };
    TRY_PATTERNS(patterns);
}

TEST(norms) {
    static const pattern patterns[] = {
        {"x x mean - save saved 2 ^ mean 1e-5 + sqrt / row * row +", "layer_norm"},
        {"x x sum 6 / - save saved saved * sum 6 / 1e-5 + -.5 ^ * row *", "layer_norm"},
        {"x x plane_mean - save saved 2 ^ plane_mean 1e-5 + sqrt / matrix *", "layer_norm"},
        {"x x mean - x x mean - 2 ^ mean 1e-5 + sqrt / matrix *", "layer_norm multiply"},
        {"x 1 x 2 ^ mean 1e-6 + sqrt / * row *", "layer_norm"},
        {"x x channel_mean - save saved 2 ^ channel_mean .1 + sqrt /",
         "transpose layer_norm transpose"},
        {"x x plane_mean - save saved 2 ^ mean .1 + sqrt /", "reduce subtract layer_norm"},
        {"x x 2 ^ sum .1 + sqrt /", "multiply reduce affine sqrt divide"},
    };
    TRY_PATTERNS(patterns);
}

TEST(work_around_a_product) {
    static const pattern patterns[] = {
        {"x 0 pad conv", "conv"},
        {"matrix x matmul relu6", "transpose matmul clamp transpose"},
        {"x 1 pad conv", "pad conv"},
        {"x conv squeeze channels * channels + relu6", "conv clamp reshape"},
        {"x conv squeeze turn 2 *", "conv reshape transpose"},
        {"x conv squeeze row *", "conv multiply reshape"},
    };
    TRY_PATTERNS(patterns);
}

TEST(attention) {
    static const pattern patterns[] = {
        {"x x turn matmul 9 / softmax x matmul", "transpose attention"},
        {"x .3 * x turn .3 * matmul mask + softmax x matmul", "transpose attention"},
        {"x channel_mean save saved turn matmul masks + softmax x matmul",
         "reduce transpose broadcast broadcast attention"},
        {"x x turn matmul mask + .1 * softmax x matmul", "transpose affine attention"},
        {"-1e4 x x turn matmul .1 * where softmax x matmul",
         "transpose less select select attention"},
        {"x x turn matmul .1 * -1e9 where mask + softmax x matmul",
         "transpose less select select add attention"},
        {"x x turn matmul .1 * mask * softmax x matmul",
         "transpose matmul affine multiply softmax matmul"},
    };
    TRY_PATTERNS(patterns);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(activations), cmocka_unit_test(numbers),
        cmocka_unit_test(norms),       cmocka_unit_test(work_around_a_product),
        cmocka_unit_test(attention),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
