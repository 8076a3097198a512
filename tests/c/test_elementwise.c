/* The primitives on every dtype: their values, their accuracy, and how they fuse. */
#include "backend/cpu/isa.h"
#include "backend/cpu/kernels.h"
#include "base/numbers.h"
#include "ops/loops.h"
#include "ops/math.h"
#include "support/trial.h"

#include <float.h>
#include <stdlib.h>

/* ---- Values. The expected ones are NumPy's, or Paddle's where NumPy refuses. ---- */

static bool run_loop(proa_primitive primitive, proa_dtype from, proa_dtype to, const void *x,
                     const void *y, void *out) {
    proa_instruction code = {primitive, .from = from, .to = to};
    return proa_find_loop(&code)(&code, 1, x, y, y, out);
}

static bool is_same(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

TEST(integers_are_exact_and_never_trap) {
    static const struct {
        proa_primitive primitive;
        proa_dtype dtype;
        int64_t x, y, result;
    } cases[] = {
        {PROA_DIVIDE, PROA_I32, -7, 2, -3},
        {PROA_FLOOR_DIVIDE, PROA_I32, -7, 2, -4},
        {PROA_FLOOR_DIVIDE, PROA_I8, -6, 2, -3},
        {PROA_REMAINDER, PROA_I16, -7, 3, 2},
        {PROA_REMAINDER, PROA_I64, 7, -3, -2},
        {PROA_FMOD, PROA_I64, -7, 3, -1},
        {PROA_DIVIDE, PROA_I32, INT32_MIN, -1, INT32_MIN},
        {PROA_FLOOR_DIVIDE, PROA_I64, INT64_MIN, -1, INT64_MIN},
        {PROA_REMAINDER, PROA_I64, INT64_MIN, -1, 0},
        {PROA_DIVIDE, PROA_U64, -2, -1, 0},
        {PROA_REMAINDER, PROA_U8, 250, 255, 250},
        {PROA_POWER, PROA_I64, 3, 39, 4052555153018976267},
        {PROA_POWER, PROA_I32, -2, 3, -8},
        {PROA_POWER, PROA_I32, 2, -1, 0},
        {PROA_POWER, PROA_I32, -1, -3, -1},
        {PROA_ADD, PROA_I64, INT64_MAX - 1, 1, INT64_MAX},
        {PROA_MULTIPLY, PROA_U16, 65535, 65535, 1},
        {PROA_MAXIMUM, PROA_U64, -1, 5, -1},
        {PROA_ABS, PROA_I8, -128, 0, -128},
        {PROA_SIGN, PROA_I16, -9, 0, -1},
        {PROA_NOT, PROA_I32, 5, 0, -6},
        {PROA_NOT, PROA_U8, 5, 0, 250},
        {PROA_NOT, PROA_BOOL, 1, 0, 0},
        {PROA_ADD, PROA_BOOL, 1, 1, 1},
        {PROA_SHIFT_LEFT, PROA_U8, 129, 1, 2},
        {PROA_SHIFT_LEFT, PROA_I32, 1, 32, 0},
        {PROA_SHIFT_RIGHT, PROA_I32, -9, 1, -5},
        {PROA_SHIFT_RIGHT, PROA_I64, -9, 64, -1},
    };
    EACH_ROW (c, cases) {
        int64_t x = 0, y = 0, out = 0;
        proa_set_integer(c->dtype, &x, 0, c->x);
        proa_set_integer(c->dtype, &y, 0, c->y);
        EXPECT(run_loop(c->primitive, c->dtype, c->dtype, &x, &y, &out) &&
                   proa_integer_at(c->dtype, &out, 0) == c->result,
               "case %td gives %" PRId64, c - cases, proa_integer_at(c->dtype, &out, 0));
    }
}

TEST(floats_keep_nans_and_signed_zeros) {
    static const struct {
        proa_primitive primitive;
        double x, y, result;
    } cases[] = {
        {PROA_FLOOR_DIVIDE, 1, 0.1, 9},  {PROA_FLOOR_DIVIDE, -1, 0, -INFINITY},
        {PROA_FLOOR_DIVIDE, -7, 2, -4},  {PROA_FLOOR_DIVIDE, -0.0, 2, -0.0},
        {PROA_REMAINDER, -6, 3, -0.0},   {PROA_REMAINDER, -7, 3, 2},
        {PROA_REMAINDER, 1, 0, NAN},     {PROA_MAXIMUM, NAN, 1, NAN},
        {PROA_MAXIMUM, 1, NAN, NAN},     {PROA_MINIMUM, 0, -0.0, -0.0},
        {PROA_ROUND, 2.5, 0, 2},         {PROA_ROUND, -0.5, 0, -0.0},
        {PROA_ERFINV, -1, 0, -INFINITY}, {PROA_ERFINV, 1.5, 0, NAN},
    };
    EACH_ROW (c, cases) {
        double out;
        run_loop(c->primitive, PROA_F64, PROA_F64, &c->x, &c->y, &out);
        EXPECT(is_same(out, c->result), "case %td gives %g", c - cases, out);
    }
}

TEST(erfinv_undoes_erf) {
    for (int i = -900; i <= 900; i++) {
        double x = copysign(i % 2 ? exp(-abs(i) / 9.0) : -expm1(-abs(i) / 25.0), i), y;
        run_loop(PROA_ERFINV, PROA_F64, PROA_F64, &x, &x, &y);
        EXPECT(fabs(erf(y) - x) <= 1e-15 * fabs(x) &&
                   fabs(erfc(fabs(y)) / (1 - fabs(x)) - 1) < 1e-13,
               "erfinv(%.17g) is %.17g", x, y);
    }
}

TEST(casts_saturate_and_round_once) {
    static const struct {
        proa_dtype to;
        double x, result;
    } cases[] = {{PROA_I8, 200, 127},         {PROA_U8, -1, 0},
                 {PROA_I32, NAN, 0},          {PROA_I32, 3e9, INT32_MAX},
                 {PROA_I32, -2.75, -2},       {PROA_I64, -INFINITY, -0x1p63},
                 {PROA_U64, 0x1p63, 0x1p63},  {PROA_BOOL, NAN, 1},
                 {PROA_BOOL, -0.25, 1},       {PROA_F16, 65519, 65504},
                 {PROA_F16, 65520, INFINITY}, {PROA_F16, 1e30, INFINITY},
                 {PROA_BF16, 257, 256},       {PROA_BF16, NAN, NAN}};
    EACH_ROW (c, cases) {
        double wide = 0, narrow = 0;
        float x = (float)c->x;
        run_loop(PROA_CAST, PROA_F64, c->to, &c->x, NULL, &wide);
        run_loop(PROA_CAST, PROA_F32, c->to, &x, NULL, &narrow);
        EXPECT(is_same(proa_real_at(c->to, &wide, 0), c->result) &&
                   is_same(proa_real_at(c->to, &narrow, 0), c->result),
               "case %td", c - cases);
    }
    float out;
    run_loop(PROA_CAST, PROA_I64, PROA_F32, &(int64_t){(1LL << 60) + (1LL << 36) + 1}, NULL, &out);
    EXPECT(out == 0x1p60f + 0x1p37f, "an int64 is rounded twice");
}

static double f16_by_definition(int word) {
    int exponent = word >> 10, fraction = word & 1023;
    return exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
}

TEST(every_f16_widens_exactly_and_ties_go_to_even) {
    enum { FINITE = 0x7C00 };
    static uint16_t words[FINITE], rounded[FINITE];
    static float numbers[FINITE];
    for (int i = 0; i < FINITE; i++) words[i] = (uint16_t)(0x8000 | i);
    EACH_DEVICE (device) {
        const proa_isa *isa = device->context;
        isa->cast(PROA_F16, PROA_F32, FINITE, words, numbers);
        for (int i = 0; i < FINITE; i++) {
            EXPECT(is_same(numbers[i], -f16_by_definition(i)), "%#x is %g", words[i], numbers[i]);
            numbers[i] = (float)((f16_by_definition(i) + f16_by_definition(i + 1)) / 2);
        }
        isa->cast(PROA_F32, PROA_F16, FINITE, numbers, rounded);
        for (int i = 0; i < FINITE; i++) EXPECT(rounded[i] == i + i % 2, "the tie above %#x", i);
    }
    for (int i = 0; i < FINITE; i++) {
        proa_set_real(PROA_F16, rounded, 0, nextafter((double)numbers[i], 0));
        proa_set_real(PROA_F16, rounded, 1, nextafter((double)numbers[i], INFINITY));
        EXPECT(rounded[0] == i && rounded[1] == i + 1, "a double near the tie above %#x", i);
    }
}

/* ---- The vector functions, against libm in double ---- */

enum { POINTS = 1 << 16 };

/* Any bits at all, then numbers of everyday sizes, whole numbers and halves, and the special ones.
 */
static float random_float(rng *r) {
    static const float specials[] = {NAN, INFINITY, -INFINITY, 0, -0.0f, 1, -1, FLT_MAX, FLT_MIN};
    switch (random_int(r, 0, 7)) {
    case 0:
    case 1: return proa_float_of((uint32_t)random_int(r, 0, UINT32_MAX));
    case 2: return (float)random_int(r, -40, 40) / 2;
    case 3: return specials[random_int(r, 0, PROA_COUNT(specials) - 1)];
    default: return ldexpf(random_real(r) + random_real(r) / 999, (int)random_int(r, -2, 7));
    }
}

TEST(vector_functions_are_as_accurate_as_stated) {
    static const struct {
        proa_primitive primitive;
        double units, per_x, floor; /* the error may be the largest of these */
    } cases[] = {
        {PROA_MINIMUM, .units = 0},   {PROA_MAXIMUM, .units = 0}, {PROA_PRELU, .units = 0.5},
        {PROA_NEGATE, .units = 0},    {PROA_ABS, .units = 0},     {PROA_SIGN, .units = 0},
        {PROA_FLOOR, .units = 0},     {PROA_CEIL, .units = 0},    {PROA_ROUND, .units = 0},
        {PROA_TRUNC, .units = 0},     {PROA_EXP, .units = 2},     {PROA_EXPM1, .units = 2},
        {PROA_LOG, .units = 2},       {PROA_LOG1P, .units = 2},   {PROA_POWER, .units = 2},
        {PROA_TANH, .units = 3},      {PROA_ERF, .units = 6},     {PROA_SOFTPLUS, 3, 0, FLT_MIN},
        {PROA_SIN, 3, 2e-16, 0},      {PROA_COS, 3, 2e-16, 0},    {PROA_GELU, 1, 3e-7, 0},
        {PROA_GELU_TANH, 1, 3e-7, 0},
    };
    static float x[POINTS], y[POINTS], got[POINTS];
    rng r = {1};
    for (int i = 0; i < POINTS; i++) x[i] = random_float(&r), y[i] = random_float(&r);
    EACH_DEVICE (device)
        EACH_ROW (c, cases) {
            set_case("%s on %s", proa_primitives[c->primitive].name, device->name);
            ((const proa_isa *)device->context)->primitives[c->primitive](POINTS, x, y, 0, 0, got);
            for (int i = 0; i < POINTS; i++) {
                double exact;
                run_loop(c->primitive, PROA_F64, PROA_F64, &(double){x[i]}, &(double){y[i]},
                         &exact);
                if (is_same(got[i], (float)exact)) continue;
                double unit = ldexp(1, (int)proa_max(ilogb(exact), FLT_MIN_EXP - 1) - 23);
                double allowed = fmax(c->units * unit, c->floor);
                allowed = fmax(allowed, c->per_x * fmin(fabs((double)x[i]), 0x1p23));
                EXPECT(isfinite(exact) && got[i] != exact && fabs(got[i] - exact) <= allowed,
                       "%.9g, %.9g gives %.9g, not %.9g", x[i], y[i], got[i], exact);
            }
        }
}

/* ---- Chains ---- */

static proa_value *operand_of(net *n, proa_dtype dtype, shape s, form f) {
    return proa_cast(n->graph, net_operand(n, net_type(n, s, 0), f), dtype);
}

static void build_mask(net *n, const void *row, int variant) {
    proa_graph *graph = n->graph;
    proa_dtype dtype = *(const proa_dtype *)row;
    proa_value *x = operand_of(n, dtype, SHAPE(2, 37, 53), (form)variant);
    proa_value *y = operand_of(n, dtype, SHAPE(37, 1), PLANAR);
    proa_value *mask = proa_binary(graph, PROA_LESS, x, y);
    x = proa_select(graph, mask, proa_binary(graph, PROA_MULTIPLY, x, y), y);
    net_output(n, proa_cast(graph, x, PROA_F32));
}

/* The transposes keep the dtype in memory, between two loops. */
static void build_stored(net *n, const void *row, int variant) {
    proa_graph *graph = n->graph;
    proa_value *x = operand_of(n, *(const proa_dtype *)row, SHAPE(3, 70, 70), (form)variant);
    proa_value *mask = proa_swap_last_axes(graph, proa_with_number(graph, PROA_EQUAL, x, 1));
    x = proa_select(graph, mask, x, proa_swap_last_axes(graph, x));
    net_output(n, proa_cast(graph, proa_concat(graph, (proa_value *[]){x, x}, 2, 2), PROA_F32));
}

TEST(chains_mix_dtypes) {
    for (proa_dtype dtype = PROA_BOOL; dtype <= PROA_F64; dtype++)
        for (int f = 0; f < FORM_COUNT; f++) {
            set_case("%s in form %d", proa_dtype_name(dtype), f);
            recipe r = {build_mask, &dtype, f, .is_dynamic = false};
            expect_kernel_agrees(&r, &proa_cpu_map, 0);
            r.build = build_stored;
            expect_kernel_agrees(&r, &proa_cpu_map, 0);
        }
}

static void build_one_loop(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_graph *graph = n->graph;
    proa_value *x = net_input(n, SHAPE(99)), *mask = proa_with_number(graph, PROA_LESS, x, 0);
    x = proa_select(graph, mask, proa_unary(graph, PROA_NEGATE, x), x);
    net_output(n, proa_cast(graph, x, PROA_I64));
}

TEST(a_comparison_a_select_and_a_cast_are_one_loop) {
    trial *t = trial_compile(&(recipe){.build = build_one_loop}, best_device(), NULL);
    EXPECT(t->plan.step_count == 1, "there are %d steps", t->plan.step_count);
    trial_run(t, 1);
    const float *x = t->net.inputs[0].data;
    const int64_t *y = t->context->outputs[0].data;
    for (int i = 0; i < 99; i++) EXPECT(y[i] == (int64_t)fabsf(x[i]), "element %d", i);
    trial_free(t);
}

/* 2049 is not a float16. The variant says whether the model asks for a cast on the way. */
static void build_halves(net *n, const void *row, int asks) {
    (void)row;
    proa_graph *graph = n->graph;
    proa_value *x = proa_affine(graph, net_input(n, SHAPE(4, 5)), 0, 2048);
    x = proa_swap_last_axes(graph, proa_affine(graph, proa_cast(graph, x, PROA_F16), 1, 1));
    if (asks) x = proa_cast(graph, proa_cast(graph, x, PROA_F32), PROA_F16);
    x = proa_reduce(graph, proa_affine(graph, x, 1, -2048), 3, PROA_REDUCE_SUM);
    EXPECT(x && x->type.dtype == PROA_F16, "the sum is not float16");
    net_output(n, x);
}

TEST(float16_is_rounded_only_on_request) {
    for (int asks = 0; asks < 2; asks++) {
        trial *t = trial_compile(&(recipe){build_halves, .variant = asks}, best_device(), NULL);
        trial_run(t, 1);
        double sum = proa_real_at(PROA_F16, t->context->outputs[0].data, 0);
        EXPECT(sum == (asks ? 0 : 20), "the sum is %g", sum);
        trial_free(t);
    }
}

static void build_division(net *n, const void *row, int primitive) {
    (void)row;
    proa_value *x = operand_of(n, PROA_I32, SHAPE(5000), PLANAR);
    net_output(n, proa_binary(n->graph, (proa_primitive)primitive, x, x));
}

TEST(integer_division_by_zero_fails_the_run) {
    static const int primitives[] = {PROA_DIVIDE, PROA_FLOOR_DIVIDE, PROA_REMAINDER, PROA_FMOD};
    EACH_ROW (primitive, primitives)
        for (int is_fast = 0; is_fast < 2; is_fast++) {
            trial *t = trial_compile(&(recipe){build_division, .variant = *primitive},
                                     is_fast ? best_device() : reference_device(), NULL);
            proa_error error;
            EXPECT(!proa_context_from_plan(&t->plan, 2, &t->context, &error), "no context");
            EXPECT(proa_run(t->context, t->net.inputs, 1, &error), "the run passed");
            expect_error(&error, PROA_BAD_INPUT, "divided by zero");
            trial_free(t);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_are_exact_and_never_trap),
        cmocka_unit_test(floats_keep_nans_and_signed_zeros),
        cmocka_unit_test(erfinv_undoes_erf),
        cmocka_unit_test(casts_saturate_and_round_once),
        cmocka_unit_test(every_f16_widens_exactly_and_ties_go_to_even),
        cmocka_unit_test(vector_functions_are_as_accurate_as_stated),
        cmocka_unit_test(chains_mix_dtypes),
        cmocka_unit_test(a_comparison_a_select_and_a_cast_are_one_loop),
        cmocka_unit_test(float16_is_rounded_only_on_request),
        cmocka_unit_test(integer_division_by_zero_fails_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
