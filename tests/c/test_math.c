/* Reductions, scans, einsum, exact products, and arithmetic on shapes. */
#include "backend/cpu/kernels.h"
#include "base/numbers.h"
#include "ops/math.h"
#include "support/trial.h"

static void float_output(net *n, proa_value *value) {
    net_output(n, proa_cast(n->graph, value, PROA_F32));
}

static void expect_floats(const trial *t, int output, const float *wanted, int count) {
    const proa_tensor *tensor = &t->context->outputs[output];
    const float *got = tensor->data;
    size_t bytes;
    EXPECT(!proa_tensor_bytes(tensor, &bytes, NULL) && bytes == (size_t)count * sizeof(float),
           "output %d has the wrong size", output);
    for (int i = 0; i < count; i++)
        EXPECT(got[i] == wanted[i] || (isnan(got[i]) && isnan(wanted[i])),
               "element %d of output %d is %.9g, not %.9g", i, output, got[i], wanted[i]);
}

/* ---- Reductions and scans ---- */

static const int reductions[] = {PROA_REDUCE_SUM, PROA_REDUCE_PRODUCT, PROA_REDUCE_MIN,
                                 PROA_REDUCE_MAX, PROA_REDUCE_MEAN};

static void build_known_totals(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_graph *graph = n->graph;
    proa_value *x = net_input(n, SHAPE(2, 4)), *empty = net_input(n, SHAPE(2, 0));
    memcpy(n->inputs[0].data, (float[]){2, -1, 2, 4, 5, NAN, 1, NAN}, 8 * sizeof(float));
    EACH_ROW (reduction, reductions) {
        proa_value *totals[] = {proa_reduce(graph, x, 2, *reduction),
                                proa_reduce(graph, empty, 3, *reduction)};
        net_output(n, proa_concat(graph, totals, 2, 0));
    }
    proa_value *whole = proa_cast(graph, x, PROA_I8);
    float_output(n, proa_arg_reduce(graph, x, 1, PROA_REDUCE_MIN, false));
    float_output(n, proa_arg_reduce(graph, whole, 1, PROA_REDUCE_MIN, true));
    float_output(n, proa_accumulate(graph, whole, 1, PROA_REDUCE_SUM, true, true));
    float_output(n, proa_accumulate(graph, whole, 1, PROA_REDUCE_MAX, false, false));
    float_output(n, proa_reduce(graph, proa_cast(graph, empty, PROA_I8), 3, PROA_REDUCE_MAX));
    float_output(n, proa_reduce(graph, proa_cast(graph, empty, PROA_BOOL), 3, PROA_REDUCE_MAX));
    net_output(n, proa_log_sum_exp(graph, empty, 3));
}

TEST(totals_are_those_of_numpy) {
    static const struct {
        int count;
        float numbers[8];
    } wanted[] = {{3, {7, NAN, 0}},
                  {3, {-16, NAN, 1}},
                  {3, {-1, NAN, INFINITY}},
                  {3, {4, NAN, -INFINITY}},
                  {3, {1.75f, NAN, NAN}},
                  {2, {1, 1}},
                  {2, {1, 3}},
                  {8, {5, 6, 4, 0, 1, 1, 0, 0}},
                  {8, {2, 2, 2, 4, 5, 5, 5, 5}},
                  {1, {-128}},
                  {1, {0}},
                  {1, {-INFINITY}}};
    for (int is_fast = 0; is_fast < 2; is_fast++) {
        trial *t = trial_compile(&(recipe){.build = build_known_totals},
                                 is_fast ? best_device() : reference_device(), NULL);
        trial_run(t, 1);
        EACH_ROW (w, wanted) expect_floats(t, (int)(w - wanted), w->numbers, w->count);
        trial_free(t);
    }
}

typedef struct total_case {
    shape x;
    int64_t axes;
    proa_dtype dtype;
    bool has_nans;
} total_case;

static const total_case total_cases[] = {
    {SIZES(3, 5, 70), 4, PROA_F32, true},      {SIZES(2, 19, 6, 7), 2, PROA_F32, true},
    {SIZES(2, 9, 5, 33), 10, PROA_F32, false}, {SIZES(700, 3), 2, PROA_F32, false},
    {SIZES(150, 530), 1, PROA_F32, false},     {SIZES(2, 20000), 2, PROA_F32, false},
    {SIZES(9000, 2), 1, PROA_I64, false},      {SIZES(3, 1100), 2, PROA_I32, false},
    {SIZES(4, 6, 17), 5, PROA_U8, false},      {SIZES(40, 3), 2, PROA_BOOL, false},
    {SIZES(5, 4, 21), 4, PROA_F64, true},      {SIZES(1, 1), 3, PROA_I16, false},
};

static proa_value *case_operand(net *n, const total_case *c, form f) {
    proa_graph *graph = n->graph;
    proa_value *x = net_operand(n, net_type(n, c->x, 0), f);
    if (c->has_nans) ((float *)n->inputs[graph->body.input_count - 1].data)[2] = NAN;
    return proa_cast(graph, x, c->dtype);
}

static void build_reductions(net *n, const void *row, int f) {
    const total_case *c = row;
    proa_value *x = case_operand(n, c, (form)f), *signs = proa_unary(n->graph, PROA_SIGN, x);
    EACH_ROW (reduction, reductions)
        if (*reduction != PROA_REDUCE_MEAN)
            float_output(n, proa_reduce(n->graph, *reduction == PROA_REDUCE_PRODUCT ? signs : x,
                                        c->axes, *reduction));
}

static void build_scans(net *n, const void *row, int f) {
    const total_case *c = row;
    proa_value *x = case_operand(n, c, (form)f);
    int axis = __builtin_ctzll((uint64_t)c->axes);
    for (int i = 0; i < 4; i++) {
        int reduction = i & 1 ? PROA_REDUCE_MAX : PROA_REDUCE_MIN;
        float_output(n, proa_arg_reduce(n->graph, x, axis, reduction, i & 2));
        if (i == f % 4)
            float_output(n, proa_accumulate(n->graph, x, axis, PROA_REDUCE_SUM, i & 1, i & 2));
    }
}

TEST(fast_totals_agree_with_the_reference) {
    EACH_ROW (c, total_cases)
        for (int f = 0; f < FORM_COUNT; f++) {
            set_case("case %td in form %d", c - total_cases, f);
            expect_kernel_agrees(&(recipe){build_reductions, c, .variant = f}, &proa_cpu_reduce, 0);
            expect_kernel_agrees(&(recipe){build_scans, c, .variant = f}, &proa_cpu_arg_reduce, 0);
        }
}

/* ---- einsum, against its definition ---- */

typedef struct einsum_case {
    const char *equation;
    const char *terms[3], *output; /* the same, spelt out in the letters a to e */
} einsum_case;

enum { LETTERS = 5 };
static const int64_t letter_sizes[LETTERS] = {2, 3, 4, 5, 2};

/* A capital is the letter's axis with a size of 1. */
static proa_array spelt_array(const char *term, const int64_t *at, int64_t *offset) {
    proa_array array = {.rank = (int)strlen(term)};
    *offset = 0;
    for (int axis = 0; axis < array.rank; axis++) {
        bool is_one = term[axis] < 'a';
        array.shape[axis] = is_one ? 1 : letter_sizes[term[axis] - 'a'];
        *offset = *offset * array.shape[axis] + (is_one ? 0 : at[term[axis] - 'a']);
    }
    return array;
}

static void build_einsum(net *n, const void *row, int variant) {
    (void)variant;
    const einsum_case *c = row;
    proa_value *operands[3];
    int count = 0;
    for (int64_t offset; count < 3 && c->terms[count]; count++) {
        proa_array array = spelt_array(c->terms[count], (int64_t[LETTERS]){0}, &offset);
        shape s = {.rank = array.rank};
        memcpy(s.sizes, array.shape, sizeof s.sizes);
        operands[count] = net_input(n, s);
    }
    net_output(n, proa_einsum(n->graph, c->equation, operands, count));
}

TEST(einsum_is_the_sum_of_products) {
    static const einsum_case cases[] = {
        {"ij,jk->ik", {"ab", "bc"}, "ac"},
        {"kj,ji", {"ab", "bc"}, "ca"},
        {"ba", {"ab"}, "ba"},
        {"ii", {"cc"}, ""},
        {"iji->ji", {"cbc"}, "bc"},
        {"iii->i", {"bbb"}, "b"},
        {"...ii ->...i", {"abdd"}, "abd"},
        {"i,j->ji", {"b", "d"}, "db"},
        {"i,i", {"d", "d"}, ""},
        {",ij->j", {"", "bc"}, "c"},
        {"bqhd,bkhd->bhqk", {"abcd", "aecd"}, "acbe"},
        {"...ij,...jk", {"aBcd", "bde"}, "abce"},
        {"ij,jk->ik", {"aB", "bc"}, "ac"},
        {"ij,jk,kl->li", {"ab", "bc", "cd"}, "da"},
        {"i,ij,i->j", {"b", "bc", "b"}, "c"},
        {"i...,Z...->...", {"ab", "cb"}, "b"},
    };
    EACH_ROW (c, cases) {
        set_case("%s", c->equation);
        trial *t = trial_compile(&(recipe){build_einsum, c, .variant = 1}, best_device(), NULL);
        trial_run(t, 1);
        int64_t sizes[LETTERS + 1] = {1, 1, 1, 1, 1}, offset;
        for (int i = 0; i < 3 && c->terms[i]; i++)
            for (const char *letter = c->terms[i]; *letter; letter++)
                if (*letter >= 'a') sizes[*letter - 'a'] = letter_sizes[*letter - 'a'];
        float wanted[240] = {0};
        proa_array output = {0};
        for (int64_t at[LETTERS + 1] = {0}; !at[LETTERS];) {
            float product = 1;
            for (int i = 0; i < 3 && c->terms[i]; i++) {
                spelt_array(c->terms[i], at, &offset);
                product *= ((const float *)t->net.inputs[i].data)[offset];
            }
            output = spelt_array(c->output, at, &offset);
            wanted[offset] += product;
            for (int i = 0; ++at[i] == sizes[i]; i++) at[i] = 0;
        }
        EXPECT(!memcmp(t->context->outputs[0].shape, output.shape, sizeof output.shape),
               "the shape");
        expect_floats(t, 0, wanted, (int)proa_array_count(&output));
        trial_free(t);
    }
}

TEST(bad_equations_are_refused) {
    static const char *const equations[] = {"",       "i",     "ijk", "ij,jk",           "ij->k",
                                            "ij->ii", "i.j",   "i1",  "ij->i,",          "......",
                                            "ijk...", "ii->i", "ij-", "abcdefghijklmnop"};
    EACH_ROW (equation, equations) {
        proa_graph *graph = proa_graph_create();
        proa_value *x = proa_add_input(graph, "x", PROA_F32, 2, (int64_t[]){2, 3});
        EXPECT(!proa_einsum(graph, *equation, &x, 1) && graph->error.code, "'%s'", *equation);
        proa_graph_free(graph);
    }
}

/* ---- Exact products. Most numbers are near their limits, where a float32 would round. ---- */

static proa_value *large_bytes(net *n, proa_value *small, proa_dtype dtype) {
    return proa_cast(n->graph, proa_affine(n->graph, small, 1, dtype == PROA_U8 ? 252 : -125),
                     dtype);
}

static proa_value *centred(net *n, proa_value *x, proa_value *zero, proa_dtype dtype) {
    return proa_binary(n->graph, PROA_SUBTRACT, proa_cast(n->graph, x, dtype),
                       proa_cast(n->graph, zero, dtype));
}

/* Outputs the exact product, and then the same by the reference kernels on wider numbers. */
static void build_integer_matmul(net *n, const void *row, int depth) {
    (void)row;
    proa_graph *graph = n->graph;
    proa_value *a = large_bytes(n, net_input(n, SHAPE(5, 3, depth)), PROA_U8);
    proa_value *b = large_bytes(n, net_weights(n, SHAPE(depth, 35)), PROA_I8);
    proa_value *a_zero = proa_cast(graph, net_input(n, SHAPE(3, 1)), PROA_U8);
    proa_value *b_zero = proa_scalar(graph, PROA_I8, depth % 2 ? 127 : 0);
    net_output(n, proa_integer_matmul(graph, a, a_zero, b, b_zero));
    net_output(
        n, proa_matmul(graph, centred(n, a, a_zero, PROA_I32), centred(n, b, b_zero, PROA_I32)));
}

static void build_integer_conv(net *n, const void *row, int groups) {
    proa_graph *graph = n->graph;
    const span *s = row;
    proa_attrs attrs = {.conv = {net_window(n, 2, (span[]){*s, *s}), .groups = groups}};
    proa_value *x = large_bytes(n, net_input(n, SHAPE(1, 70, 5, 6)), PROA_U8);
    proa_value *filter =
        large_bytes(n, net_weights(n, SHAPE(70, 70 / groups, s->size, s->size)), PROA_U8);
    proa_value *zero = proa_scalar(graph, PROA_U8, 2);
    net_output(n, proa_integer_conv(graph, x, zero, filter, zero, &attrs));
    proa_value *wide[] = {centred(n, x, zero, PROA_F64), centred(n, filter, zero, PROA_F64)};
    net_output(n, proa_cast(graph, proa_build(graph, &proa_op_conv, wide, 2, &attrs), PROA_I32));
}

TEST(integer_products_are_exact) {
    static const span same = {3, 1, 1, 1, 1}, point = {1, 2, 1, 0, 0};
    static const recipe recipes[] = {
        {build_integer_matmul, .variant = 0},      {build_integer_matmul, .variant = 514},
        {build_integer_matmul, .variant = 257},    {build_integer_matmul, .variant = 259},
        {build_integer_matmul, .variant = 1536},   {build_integer_conv, &same, .variant = 1},
        {build_integer_conv, &same, .variant = 2}, {build_integer_conv, &same, .variant = 70},
        {build_integer_conv, &point, .variant = 1}};
    EACH_DEVICE (device)
        EACH_ROW (r, recipes) {
            set_case("recipe %td", r - recipes);
            trial *t = trial_compile(r, device, NULL);
            trial_run(t, 1);
            const proa_tensor *outputs = t->context->outputs;
            size_t bytes;
            EXPECT(outputs->dtype == PROA_I32 && !proa_tensor_bytes(outputs, &bytes, NULL) &&
                       !memcmp(outputs[0].data, outputs[1].data, bytes),
                   "on %s", device->name);
            trial_free(t);
        }
}

/* ---- Arithmetic on shapes ---- */

static proa_value *apply(proa_graph *graph, proa_primitive primitive, proa_value *x,
                         proa_value *y) {
    if (proa_primitives[primitive].operand_count == 1) return proa_unary(graph, primitive, x);
    proa_value *result = proa_binary(graph, primitive, x, y);
    return result->type.dtype == PROA_BOOL
               ? proa_select(graph, result, x, proa_affine(graph, y, 3, 1))
               : result;
}

/* Outputs the work done on dims, and then the same on constants. */
static void build_on_dims(net *n, const void *row, int primitive) {
    (void)row;
    proa_graph *graph = n->graph;
    static const int64_t sizes[2][6] = {{0, 1, 8, 9, 16, 11}, {2, 3, 0, 4, 2, 2}};
    for (int is_fixed = 0; is_fixed < 2; is_fixed++) {
        proa_value *vectors[2];
        proa_dim *dims[PROA_MAX_RANK];
        for (int v = 0; v < 2; v++) {
            for (int i = 0; i < 6; i++)
                dims[i] = (is_fixed ? net_fixed_dim : net_dim)(n, sizes[v][i]);
            vectors[v] = proa_dims_vector(graph, PROA_I64, dims, 6);
        }
        proa_value *x = proa_affine(graph, vectors[0], 1, -8);
        for (int sign = -1; sign <= 1; sign += 2) {
            proa_value *y = apply(graph, (proa_primitive)primitive, x,
                                  proa_affine(graph, vectors[1], sign, sign));
            y = proa_cast(graph, y, PROA_I32);
            EXPECT(proa_known_dims(graph, y, dims) == 6, "the result is not made of dims");
            float_output(n, y);
        }
    }
}

TEST(arithmetic_on_dims_is_that_on_numbers) {
    static const int primitives[] = {PROA_DIVIDE,    PROA_FLOOR_DIVIDE, PROA_REMAINDER,
                                     PROA_FMOD,      PROA_MINIMUM,      PROA_MAXIMUM,
                                     PROA_NEGATE,    PROA_ABS,          PROA_EQUAL,
                                     PROA_NOT_EQUAL, PROA_LESS,         PROA_LESS_EQUAL};
    EACH_ROW (primitive, primitives) {
        set_case("%s", proa_primitives[*primitive].name);
        trial *t =
            trial_of_reference(&(recipe){build_on_dims, NULL, *primitive, .is_dynamic = true});
        for (int i = 0; i < 2; i++) expect_floats(t, i, t->context->outputs[2 + i].data, 6);
        trial_free(t);
    }
}

static proa_value *through_floats(proa_graph *graph, proa_value *sizes, proa_primitive rounding) {
    proa_value *x = proa_cast(graph, sizes, PROA_F32);
    proa_value *parts[] = {proa_affine(graph, x, 1.5, -8), proa_binary(graph, PROA_MULTIPLY, x, x)};
    x = proa_with_number(graph, PROA_DIVIDE, proa_concat(graph, parts, 2, 0), 3);
    return proa_cast(graph, proa_unary(graph, rounding, x), PROA_I64);
}

static void build_through_floats(net *n, const void *row, int rounding) {
    (void)row;
    static const int64_t sizes[] = {0, 2, 9, 22, 1001};
    for (int is_fixed = 0; is_fixed < 2; is_fixed++) {
        proa_dim *dims[PROA_MAX_RANK];
        for (int i = 0; i < 5; i++) dims[i] = (is_fixed ? net_fixed_dim : net_dim)(n, sizes[i]);
        proa_value *y = through_floats(n->graph, proa_dims_vector(n->graph, PROA_I64, dims, 5),
                                       (proa_primitive)rounding);
        EXPECT(proa_known_dims(n->graph, y, dims) == 10, "the result is not made of dims");
        float_output(n, y);
    }
}

TEST(sizes_pass_through_floats) {
    static const int roundings[] = {PROA_FLOOR, PROA_CEIL, PROA_TRUNC};
    EACH_ROW (rounding, roundings) {
        set_case("%s", proa_primitives[*rounding].name);
        trial *t = trial_of_reference(
            &(recipe){build_through_floats, NULL, *rounding, .is_dynamic = true});
        expect_floats(t, 0, t->context->outputs[1].data, 10);
        trial_free(t);
    }
}

TEST(bounds_decide_what_they_can) {
    proa_graph *graph = proa_graph_create();
    proa_dim *const *sides =
        proa_add_input(graph, "x", PROA_F32, 2, (int64_t[]){-1, -1})->type.dims;
    proa_dim *dims[PROA_MAX_RANK] = {sides[0], proa_dim_constant(&graph->dims, -1), sides[1]};
    proa_value *sizes = proa_dims_vector(graph, PROA_I64, dims, 3);
    proa_value *is_free = proa_with_number(graph, PROA_EQUAL, sizes, -1);
    EXPECT(is_free && is_free->data, "the comparison is not a constant");
    sizes = proa_select(graph, is_free, proa_scalar(graph, PROA_I64, 1), sizes);
    sizes = proa_with_number(graph, PROA_MINIMUM, sizes, 0x1p63);
    EXPECT(proa_known_dims(graph, proa_reduce(graph, sizes, 1, PROA_REDUCE_PRODUCT), dims) == 1 &&
               dims[0] == proa_dim_mul(&graph->dims, sides[0], sides[1]),
           "the product is not that of the sides");
    proa_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(totals_are_those_of_numpy),
        cmocka_unit_test(fast_totals_agree_with_the_reference),
        cmocka_unit_test(einsum_is_the_sum_of_products),
        cmocka_unit_test(bad_equations_are_refused),
        cmocka_unit_test(integer_products_are_exact),
        cmocka_unit_test(arithmetic_on_dims_is_that_on_numbers),
        cmocka_unit_test(sizes_pass_through_floats),
        cmocka_unit_test(bounds_decide_what_they_can),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
