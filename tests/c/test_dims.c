/* Symbolic dims, against plain arithmetic. */
#include "graph/graph.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>

enum { SYMBOLS = 3, RUNS = 8, EXPRESSIONS = 24, LARGEST = 1 << 24 };

/* A dim, and what it should come to in each of several runs. */
typedef struct expression {
    proa_dim *dim;
    int64_t values[RUNS];
} expression;

enum operation { ADD, SUB, MUL, DIV, MIN, MAX, BROADCAST, SCALE, OPERATION_COUNT };

static proa_dim *scale(proa_dims *dims, proa_dim *a, proa_dim *b) {
    (void)b;
    return proa_dim_scale(dims, a, 0.75);
}

static proa_dim *(*const builders[])(proa_dims *, proa_dim *, proa_dim *) = {
    proa_dim_add, proa_dim_sub, proa_dim_mul,       proa_dim_div,
    proa_dim_min, proa_dim_max, proa_dim_broadcast, scale};

/* NaN where the result is not defined. */
static double calculate(enum operation operation, double a, double b) {
    switch (operation) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return b ? floor(a / b) : NAN;
    case MIN: return fmin(a, b);
    case MAX: return fmax(a, b);
    case BROADCAST: return a == 1 ? b : b == 1 || a == b ? a : NAN;
    default: return trunc(a * 0.75);
    }
}

static expression random_leaf(rng *r, proa_dims *dims, const expression *known, int count) {
    if (!one_in(r, 3)) return known[random_int(r, 0, count - 1)];
    expression constant = {.dim = proa_dim_constant(dims, random_int(r, -3, 8))};
    for (int run = 0; run < RUNS; run++) constant.values[run] = constant.dim->number;
    return constant;
}

static bool try_operation(rng *r, proa_dims *dims, expression *known, int count) {
    expression a = random_leaf(r, dims, known, count), b = random_leaf(r, dims, known, count);
    enum operation operation = (enum operation)random_int(r, 0, OPERATION_COUNT - 1);
    for (int run = 0; run < RUNS; run++) {
        double value = calculate(operation, (double)a.values[run], (double)b.values[run]);
        if (!(fabs(value) < LARGEST)) return false;
        known[count].values[run] = (int64_t)value;
    }
    known[count].dim = builders[operation](dims, a.dim, b.dim);
    return true;
}

static void expect_values(const proa_dims *dims, const expression *known, int run) {
    int64_t symbols[SYMBOLS], *values = poisoned((size_t)dims->count * sizeof *values);
    for (int i = 0; i < SYMBOLS; i++) symbols[i] = known[i].values[run];
    assert_true(proa_dims_evaluate(dims, symbols, values));
    for (int i = 0; i < EXPRESSIONS; i++)
        EXPECT(values[known[i].dim->index] == known[i].values[run], "expression %d is wrong", i);
    for (int i = 0; i < dims->count; i++)
        EXPECT(values[i] >= dims->all[i]->least && values[i] <= dims->all[i]->most,
               "dim %d is outside its bounds", i);
    free(values);
}

TEST(random_expressions_have_the_right_values_and_bounds) {
    for (int seed = 0; seed < 3000; seed++) {
        set_case("seed %d", seed);
        rng r = {(uint64_t)seed};
        proa_graph *graph = proa_graph_create();
        expression known[EXPRESSIONS];
        for (int i = 0; i < SYMBOLS; i++) {
            int64_t least = random_int(&r, 0, 2), most = least + (one_in(&r, 2) ? 1 : 40);
            known[i].dim = proa_dim_symbol(&graph->dims);
            proa_require(graph, known[i].dim, PROA_AT_LEAST, proa_dim_constant(&graph->dims, least),
                         "too small");
            for (int run = 0; run < RUNS; run++) known[i].values[run] = random_int(&r, least, most);
        }
        for (int count = SYMBOLS; count < EXPRESSIONS;)
            count += try_operation(&r, &graph->dims, known, count);
        EXPECT(!graph->error.code, "%s", graph->error.message);
        for (int run = 0; run < RUNS; run++) expect_values(&graph->dims, known, run);
        proa_graph_free(graph);
    }
}

/* Reverse Polish: x, y and z are symbols, a digit is a constant, and < and > are min and max. */
static proa_dim *parse(proa_dims *dims, proa_dim *const *symbols, const char *text) {
    static const char operators[] = {'+', '-', '*', '/', '<', '>', 'b'};
    proa_dim *stack[8] = {0}, **top = stack;
    for (; *text; text++) {
        if (*text >= 'x') *top++ = symbols[*text - 'x'];
        if (*text >= '0' && *text <= '9') *top++ = proa_dim_constant(dims, *text - '0');
        for (int i = 0; i < PROA_COUNT(operators); i++)
            if (*text == operators[i] && --top > stack) top[-1] = builders[i](dims, top[-1], *top);
    }
    return stack[0];
}

TEST(equal_expressions_are_one_dim) {
    static const struct {
        const char *a, *b;
    } pairs[] = {
        {"xy+z+", "zy+x+"},     {"xy+x-", "y"},         {"xx+", "2x*"},       {"xy*z*", "zx*y*"},
        {"x2*y3**", "xy*6*"},   {"xy*z*y/", "xz*"},     {"x4*6+2/", "x2*3+"}, {"x2/2/", "x4/"},
        {"x1+2/1+2/", "x3+4/"}, {"x2*2+y*", "x1+y*2*"}, {"x0>", "x"},         {"xx1+<", "x"},
        {"xy<", "yx<"},         {"1xb", "x"},           {"x3b", "3"},         {"xybyb", "yxb"},
    };
    proa_graph *graph = proa_graph_create();
    proa_dim *symbols[SYMBOLS];
    for (int i = 0; i < SYMBOLS; i++) symbols[i] = proa_dim_symbol(&graph->dims);
    EACH_ROW (pair, pairs) {
        set_case("%s", pair->a);
        EXPECT(parse(&graph->dims, symbols, pair->a) == parse(&graph->dims, symbols, pair->b),
               "it is not %s", pair->b);
    }
    proa_graph_free(graph);
}

TEST(overflow_is_reported) {
    proa_graph *graph = proa_graph_create();
    proa_dims *dims = &graph->dims;
    proa_dim *x = proa_dim_symbol(dims), *square = proa_dim_mul(dims, x, x);
    int64_t values[8];
    assert_true(proa_dims_evaluate(dims, &(int64_t){INT32_MAX}, values));
    assert_false(proa_dims_evaluate(dims, &(int64_t){PROA_MAX_DIM}, values));
    assert_true(values[square->index] == INT64_MAX);

    proa_dim *huge = proa_dim_constant(dims, PROA_MAX_DIM);
    assert_ptr_equal(proa_dim_mul(dims, huge, huge), dims->one);
    expect_error(&graph->error, PROA_BAD_MODEL, "too large");
    proa_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_expressions_have_the_right_values_and_bounds),
        cmocka_unit_test(equal_expressions_are_one_dim),
        cmocka_unit_test(overflow_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
