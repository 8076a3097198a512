/* Products of 8-bit numbers are exact on every kernel, however their sums are narrowed. */
#include "backend/cpu/isa.h"
#include "ops/math.h"
#include "support/trial.h"

#include <math.h>
#include <string.h>

/* How elements lie about their zero point. Each suits another size of chunk, or none. */
typedef enum spread { SMALL, MIDDLING, SPIKY, EVEN, EXTREME, SPREAD_COUNT } spread;

static int draw(rng *r, spread s, int zero) {
    float bell = random_real(r) + random_real(r) + random_real(r);
    if (s == EXTREME) return random_int(r, 0, 1) ? UINT8_MAX : 0;
    if (s == EVEN || (s == SPIKY && !random_int(r, 0, 30))) return (int)random_int(r, 0, UINT8_MAX);
    return (int)proa_limit(zero + lrintf(bell * (s == MIDDLING ? 35 : 10)), 0, UINT8_MAX);
}

typedef struct layer {
    int64_t inputs, outputs, height, width, size, stride; /* a size of 0 is a matmul */
    spread of_x, of_w;
    int x_zero, w_zero;
    bool is_worst; /* the signs are those that make a Winograd point, and the sums, largest */
    bool is_planar;
} layer;

static int sign_at(int64_t place) {
    return place % 4 < 2 ? 1 : -1;
}

static void build_layer(net *n, const void *row, int variant) {
    (void)variant;
    const layer *l = row;
    proa_graph *graph = n->graph;
    int64_t pixels = l->height * l->width, taps = l->size ? l->size * l->size : 1;
    proa_value *x = net_input(n, l->is_planar ? SHAPE(1, l->inputs, l->height, l->width)
                                              : SHAPE(1, l->height, l->width, l->inputs));
    for (int64_t i = 0, pixel; (pixel = i / l->inputs) < pixels; i++)
        ((float *)n->inputs->data)[i] =
            l->is_worst
                ? (float)(sign_at(pixel / l->width) * sign_at(pixel % l->width) > 0) * UINT8_MAX
                : (float)draw(&n->rng, l->of_x, l->x_zero);
    shape s =
        l->size ? SHAPE(l->outputs, l->inputs, l->size, l->size) : SHAPE(l->inputs, l->outputs);
    proa_type type = net_type(n, s, ~0U);
    type.dtype = PROA_U8;
    proa_value *w = proa_add_blank_constant(graph, &type);
    for (int64_t i = 0; i < l->inputs * l->outputs * taps; i++)
        ((uint8_t *)w->data)[i] =
            (uint8_t)(l->is_worst ? UINT8_MAX - l->w_zero : draw(&n->rng, l->of_w, l->w_zero));

    x = proa_cast(graph, x, PROA_U8);
    proa_value *x_zero = proa_scalar(graph, PROA_U8, l->x_zero),
               *w_zero = proa_scalar(graph, PROA_U8, l->w_zero);
    if (!l->size) return net_output(n, proa_integer_matmul(graph, x, x_zero, w, w_zero));
    span window = {l->size, l->stride, 1, l->size / 2, l->size / 2};
    proa_attrs attrs = {.conv = {net_window(n, 2, (span[]){window, window}), .groups = 1}};
    if (!l->is_planar) x = proa_transpose(graph, x, (int64_t[]){0, 3, 1, 2});
    net_output(n, proa_integer_conv(graph, x, x_zero, w, w_zero, &attrs));
}

/* By the definition, from a trial that has not been compiled. */
static int32_t sum_at(const layer *l, const float *x, const uint8_t *w, int64_t output, int64_t row,
                      int64_t column) {
    int64_t size = proa_max(l->size, 1);
    int32_t sum = 0;
    for (int64_t tap = 0; tap < size * size; tap++) {
        int64_t i = row * l->stride + tap / size - size / 2,
                j = column * l->stride + tap % size - size / 2;
        if (i < 0 || i >= l->height || j < 0 || j >= l->width) continue;
        int64_t pixel = i * l->width + j, pixels = l->height * l->width;
        for (int64_t c = 0; c < l->inputs; c++)
            sum += ((int)x[l->is_planar ? c * pixels + pixel : pixel * l->inputs + c] - l->x_zero) *
                   (w[l->size ? (output * l->inputs + c) * size * size + tap
                              : c * l->outputs + output] -
                    l->w_zero);
    }
    return sum;
}

static const uint8_t *weights_of(const trial *t) {
    const proa_value *w = t->net.graph->constants;
    while (w->type.dtype != PROA_U8 || !w->type.rank) w = w->next_constant;
    return w->data;
}

static bool runs(const trial *t, const char *kernel) {
    for (int i = 0; i < t->plan.step_count; i++)
        if (t->plan.steps[i].kernel && strcmp(t->plan.steps[i].kernel->name, kernel) == 0)
            return true;
    return false;
}

/* Returns on how many devices it was done by Winograd's method. */
static int expect_exact(const layer *l, int seed) {
    recipe r = {build_layer, l, .variant = seed};
    trial *built = trial_build(&r);
    int64_t height = proa_ceil_div(l->height, l->stride),
            width = proa_ceil_div(l->width, l->stride);
    int64_t pixels = height * width;
    int32_t *wanted = test_calloc((size_t)(pixels * l->outputs), sizeof *wanted);
    for (int64_t i = 0; i < pixels; i++)
        for (int64_t j = 0; j < l->outputs; j++)
            wanted[l->size ? j * pixels + i : i * l->outputs + j] =
                sum_at(l, built->net.inputs->data, weights_of(built), j, i / width, i % width);
    int by_points = 0;
    EACH_DEVICE (cpu) {
        trial *t = trial_compile(&r, cpu, NULL);
        trial_run(t, 1 + seed % 3);
        EXPECT(!memcmp(t->context->outputs->data, wanted,
                       (size_t)(pixels * l->outputs) * sizeof *wanted),
               "on %s", cpu->name);
        by_points += runs(t, "winograd");
        trial_free(t);
    }
    test_free(wanted);
    trial_free(built);
    return by_points;
}

TEST(any_layer_with_any_spread_of_numbers) {
    static const int zeros[] = {0, 0, 3, 40, 128, 255};
    rng r = {1};
    for (int seed = 0; seed < 3 * SPREAD_COUNT * SPREAD_COUNT; seed++) {
        set_case("seed %d", seed);
        int64_t size = (int64_t[]){0, 0, 1, 3}[random_int(&r, 0, 3)];
        layer l = {random_int(&r, 16,
                              size == 3  ? 100
                              : seed % 4 ? 300
                                         : 1700),
                   random_int(&r, 16, 110),
                   random_int(&r, 1, 6),
                   random_int(&r, 1, 7),
                   size,
                   size ? random_int(&r, 1, 2) : 1,
                   seed % SPREAD_COUNT,
                   seed / SPREAD_COUNT % SPREAD_COUNT,
                   zeros[random_int(&r, 0, PROA_COUNT(zeros) - 1)],
                   seed % 7 ? 128 : 100};
        expect_exact(&l, seed);
    }
}

TEST(the_planes_of_an_image_are_interleaved) {
    rng r = {2};
    for (int seed = 0; seed < 2 * SPREAD_COUNT; seed++) {
        set_case("seed %d", seed);
        expect_exact(&(layer){random_int(&r, 2, 6), random_int(&r, 40, 70), random_int(&r, 1, 14),
                              seed % 3 ? random_int(&r, 1, 20) : 150, 2 * random_int(&r, 2, 3) + 1,
                              random_int(&r, 1, 2), seed % SPREAD_COUNT, MIDDLING, 25 * seed,
                              seed % 4 ? 128 : 100, .is_planar = true},
                     seed);
    }
}

TEST(many_rows_go_in_several_pieces) {
    for (spread s = SMALL; s < SPREAD_COUNT; s++)
        expect_exact(&(layer){768, 40, 13, 17, 0, 1, s, MIDDLING, 0, 128}, 0);
}

TEST(the_largest_points_and_sums_do_not_overflow) {
    static const int zeros[][2] = {{0, 0}, {255, 0}, {0, 255}, {128, 127}};
    EACH_ROW (z, zeros) {
        set_case("zero points %d and %d", (*z)[0], (*z)[1]);
        int by_points =
            expect_exact(&(layer){56, 16, 9, 9, 3, 1, .x_zero = (*z)[0], (*z)[1], true}, 0);
        assert_true(by_points || !((const proa_isa *)best_device()->context)->gemm_pairs);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_layer_with_any_spread_of_numbers),
        cmocka_unit_test(the_planes_of_an_image_are_interleaved),
        cmocka_unit_test(many_rows_go_in_several_pieces),
        cmocka_unit_test(the_largest_points_and_sums_do_not_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
