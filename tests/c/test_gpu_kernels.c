/* The generated kernels, on OpenCL. With arguments, it runs conformance cases instead:
 * `test_gpu_kernels all`, or `test_gpu_kernels CASE DTYPE ...`. After `--compile TARGET FOLDER` it
 * only compiles them, as `proa compile` would. */
#include "backend/gpu/host/driver.h"
#include "backend/gpu/host/offline.h"
#include "backend/gpu/host/sources.h"
#include "backend/gpu/program.h"
#include "backend/gpu/tiles.h"
#include "check/cases.h"
#include "check/compare.h"
#include "ops/indexing.h"
#include "ops/layers.h"
#include "ops/math.h"
#include "passes/passes.h"
#include "support/generator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* PoCL and its compiler keep memory that nothing points to at exit. */
PROA_API const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:libpocl\nleak:libLLVM\nleak:libclang-cpp\n";
}

/* ---- An OpenCL device that passes for another chip ---- */

typedef struct chip {
    int units, capability;
    bool is_fast;
} chip;

static proa_device device;
static proa_target target = {&device, .placement = PROA_PLACE_DEVICE};
static proa_code (*real_launch)(proa_gpu *, void *, const proa_gpu_call *, proa_error *);
static char launched[1024]; /* the kernels' names */

static proa_code note_launch(proa_gpu *gpu, void *stream, const proa_gpu_call *call,
                             proa_error *error) {
    size_t length = strlen(launched);
    snprintf(launched + length, sizeof launched - length, "%s ", call->function->source.name);
    return real_launch(gpu, stream, call, error);
}

static trial *compile_for(const recipe *r, chip c) {
    proa_error error;
    EXPECT(!proa_device_start(&device, &proa_opencl_driver, &(proa_open_request){0, c.is_fast},
                              &error),
           "%s", error.message);
    proa_gpu *gpu = device.context;
    gpu->units = c.units, gpu->capability = c.capability;
    real_launch = gpu->launch;
    gpu->launch = note_launch;
    launched[0] = '\0';

    trial *t = trial_build(r);
    t->net.graph->target = &target;
    proa_run_passes(t->net.graph, NULL, NULL);
    proa_isolate_outputs(t->net.graph);
    EXPECT(!proa_plan_create(&t->plan, t->net.graph, reference_device()), "cannot compile: %s",
           t->net.graph->error.message);
    return t;
}

static void release(trial *t) {
    trial_free(t);
    proa_device_stop(&device);
}

static void expect_agreement(const recipe *r, chip c, const char *kernels, double tolerance) {
    trial *wanted = trial_of_reference(r), *got = compile_for(r, c);
    trial_run(got, 1);
    EXPECT(strstr(launched, kernels), "it launched %sand not %s", launched, kernels);
    expect_same_outputs(got, wanted, tolerance);
    trial_free(wanted);
    release(got);
}

static void expect_failure(trial *t, proa_code code, const char *words) {
    proa_error error;
    EXPECT(!proa_context_from_plan(&t->plan, 1, &t->context, &error), "%s", error.message);
    size_t count = (size_t)t->net.graph->body.input_count;
    EXPECT(proa_run(t->context, t->net.inputs, count, &error), "it ran");
    expect_error(&error, code, words);
    release(t);
}

/* ---- Products. Small whole numbers sum exactly, in TF32 too. ---- */

typedef struct conv_case {
    const char *kernels;
    chip chip;
    shape x;
    int64_t outputs, groups;
    span spans[PROA_MAX_SPATIAL];
    bool is_transposed;
} conv_case;

static void build_conv(net *n, const void *row, int variant) {
    const conv_case *c = row;
    proa_value *x =
        net_operand(n, net_type(n, c->x, 1U << 1), variant % 2 ? SLICED : CHANNELS_LAST);
    proa_value *y = net_conv(n, c->is_transposed ? &proa_op_conv_transpose : &proa_op_conv, x,
                             c->outputs, c->groups, c->spans);
    EXPECT(y, "cannot build: %s", n->graph->error.message);
    y = proa_binary(n->graph, PROA_ADD, y, net_operand(n, y->type, CHANNELS_LAST));
    net_output(n, proa_clamp(n->graph, y, -5, INFINITY));
}

#define ONE                                                                                        \
    { 1, 1, 1, 0, 0 }
#define SAME(size, stride)                                                                         \
    { size, stride, 1, (size) / 2, (size) / 2 }
#define PLAIN(units)                                                                               \
    { units, 0, false }
#define STAGED(units)                                                                              \
    { units, 90, false }
#define TENSOR(units)                                                                              \
    { units, 90, true }

static void try_convs(const conv_case *cases, int count) {
    for (int i = 0; i < count; i++) {
        set_case("row %d", i);
        expect_agreement(&(recipe){build_conv, &cases[i]}, cases[i].chip, cases[i].kernels, 0);
    }
}

TEST(every_tile_convolves) {
    static const conv_case cases[] = {
        {"conv_128x64", STAGED(1), SIZES(2, 12, 11, 11), 60, 1, {SAME(3, 1), SAME(3, 1)}},
        {"conv_128x32", PLAIN(1), SIZES(1, 3, 30, 33), 30, 1, {SAME(5, 2), SAME(5, 2)}},
        {"conv_128x16", STAGED(1), SIZES(1, 24, 9, 27), 4, 1, {{2, 2}, {2, 2}}, true},
        {"conv_64x64", PLAIN(3), SIZES(1, 40, 6, 10), 188, 1, {ONE, ONE}},
        {"conv_64x32", STAGED(4), SIZES(1, 16, 11, 12), 48, 2, {ONE, {3, 1, 2, 2, 1}}},
        {"conv_32x32 proa_add_splits",
         STAGED(12),
         SIZES(1, 268, 5, 6),
         37,
         1,
         {SAME(3, 1), SAME(3, 1)}},
    };
    try_convs(cases, PROA_COUNT(cases));
}

TEST(tensor_core_fragments_tile_the_same_sums) {
    static const conv_case cases[] = {
        {"conv_128x128", TENSOR(1), SIZES(1, 8, 11, 22), 124, 1, {SAME(3, 1), SAME(3, 1)}},
        {"conv_32x32", TENSOR(132), SIZES(1, 200, 5, 7), 37, 1, {ONE, ONE}},
    };
    try_convs(cases, PROA_COUNT(cases));
}

TEST(depthwise_strips_end_anywhere) {
    static const conv_case cases[] = {
        {"depthwise", PLAIN(132), SIZES(2, 8, 7, 13), 8, 8, {SAME(5, 2), {3, 1, 2, 2, 1}}},
    };
    try_convs(cases, PROA_COUNT(cases));
}

TEST(tilings_cover_each_product) {
    rng r = {1};
    for (int i = 0; i < 2000; i++) {
        proa_product_size size = {random_int(&r, 1, 3),        random_int(&r, 1, 1 << i % 18),
                                  random_int(&r, 1, 3000),     random_int(&r, 0, 5000),
                                  (int)random_int(&r, 1, 132), i % 2};
        proa_tile_set set = proa_survey_tiles(size, PROA_MAX_DIM);
        size.rows *= random_int(&r, 1, 40);
        proa_tiling t = proa_choose_tiling(&size, set);
        const proa_tile_form *tile = &proa_tiles[t.tile];
        int64_t split_depth = t.split_steps * tile->slices * PROA_SLAB;
        EXPECT(set.tiles >> t.tile & 1 && (set.may_split || t.splits == 1), "it was not compiled");
        EXPECT(t.row_tiles * proa_tile_rows(tile) >= size.rows &&
                   t.column_tiles * proa_tile_columns(tile) >= size.columns &&
                   t.splits * split_depth >= size.depth,
               "some of it is left out");
        EXPECT(t.splits == 1 || (t.splits - 1) * split_depth < size.depth, "a split is empty");
    }
}

TEST(small_layers_fill_a_large_chip) {
    static const int64_t layers[][3] = {
        {3136, 64, 576}, {784, 128, 1152}, {196, 256, 2304}, {49, 512, 4608}, {49, 2048, 512}};
    EACH_ROW (layer, layers) {
        proa_product_size size = {1, (*layer)[0], (*layer)[1], (*layer)[2], .units = 132};
        proa_tiling t = proa_choose_tiling(&size, proa_survey_tiles(size, PROA_MAX_DIM));
        int64_t groups = t.row_tiles * t.column_tiles * t.splits;
        EXPECT(groups >= 96, "%" PRId64 " rows make only %" PRId64 " groups", size.rows, groups);
    }
}

/* ---- Lines ---- */

static void build_long_lines(net *n, const void *row, int variant) {
    (void)row;
    proa_value *x = net_operand(n, net_type(n, SHAPE(2, 8, 61, 83), 1U << 1), CHANNELS_LAST);
    if (!variant) net_output(n, proa_reduce(n->graph, x, 12, PROA_REDUCE_SUM));
    if (!variant) return;
    x = net_operand(n, net_type(n, SHAPE(2, 20011), 0), PLANAR);
    net_output(
        n, proa_cast(n->graph, proa_arg_reduce(n->graph, x, 1, PROA_REDUCE_MAX, true), PROA_F32));
}

TEST(long_lines_are_split) {
    recipe r = {build_long_lines, .is_dynamic = true};
    expect_agreement(&r, (chip)PLAIN(8), "proa_reduce proa_reduce", 0);
    r.variant = 1;
    expect_agreement(&r, (chip)PLAIN(8), "proa_arg_reduce proa_arg_reduce", 0);
}

/* The conformance cases mostly have odd sizes, and so take one element at a time. */
static void build_quads(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_graph *graph = n->graph;
    proa_value *x = net_input(n, SHAPE(3, 6, 40));
    for (int axis = 1; axis < 3; axis++) {
        net_output(n, proa_build(graph, &proa_op_softmax, &x, 1, &(proa_attrs){.axis = axis}));
        proa_value *best = proa_arg_reduce(graph, x, axis, PROA_REDUCE_MIN, axis == 1);
        net_output(n, proa_cast(graph, best, PROA_F32));
    }
    proa_dim *const margins[] = {graph->dims.zero, net_dim(n, 2), graph->dims.zero};
    net_output(n, proa_pad(graph, x, margins, margins, PROA_PAD_CONSTANT, NULL));
    proa_value *scale = net_weights(n, SHAPE(40));
    net_output(n, proa_layer_norm(graph, x, 2, scale, net_weights(n, SHAPE(40)), 1e-5, false));
    net_output(n, proa_matmul(graph, x, proa_swap_last_axes(graph, net_input(n, SHAPE(3, 8, 40)))));
}

TEST(even_sizes_go_by_quads) {
    expect_agreement(&(recipe){build_quads}, (chip)STAGED(2), "softmax", 1e-6);
}

/* Each takes seconds to compile, so there are few unless PROA_RANDOM_GRAPHS asks for more. */
TEST(random_graphs) {
    const char *count = getenv("PROA_RANDOM_GRAPHS");
    for (int seed = 0; seed < (count ? strtol(count, NULL, 10) : 1); seed++) {
        recipe r = random_recipe(seed);
        set_case("seed %d", seed);
        expect_agreement(&r, (chip){seed % 3 ? 132 : 1, seed % 4 < 2 ? 0 : 90}, "", 1e-4);
    }
}

/* ---- Failures ---- */

static void build_bad_data(net *n, const void *row, int variant) {
    (void)row;
    proa_graph *graph = n->graph;
    proa_value *x = net_input(n, SHAPE(4, 4));
    proa_value *numbers = proa_cast(graph, proa_affine(graph, x, 0, variant), PROA_I32);
    net_output(n, variant
                      ? proa_gather(graph, x, numbers, 0)
                      : proa_binary(graph, PROA_DIVIDE, proa_cast(graph, x, PROA_I32), numbers));
}

TEST(bad_data_sets_the_error_word) {
    expect_failure(compile_for(&(recipe){build_bad_data}, (chip)PLAIN(2)), PROA_BAD_INPUT,
                   "by zero");
    expect_failure(compile_for(&(recipe){build_bad_data, .variant = 4}, (chip)PLAIN(2)),
                   PROA_BAD_INPUT, "out of range");
}

/* It needs no memory, since it is a sum over a broadcast. */
static void build_vast(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_dim *const dims[] = {net_dim(n, 1 << 16), net_dim(n, 1 << 15)};
    proa_value *x = proa_broadcast(n->graph, net_input(n, SHAPE(1, 1)), dims, 2);
    net_output(n, proa_reduce(n->graph, x, 3, PROA_REDUCE_SUM));
}

TEST(more_than_32_bits_can_count_is_refused) {
    expect_failure(compile_for(&(recipe){build_vast, .is_dynamic = true}, (chip)PLAIN(2)),
                   PROA_BAD_INPUT, "too large");
}

/* ---- The conformance cases ---- */

typedef struct attempt {
    const proa_case *row;
    proa_specimen specimen;
    proa_comparison comparison;
} attempt;

static proa_code build_case(void *user, proa_graph *graph, proa_error *error) {
    attempt *a = user;
    a->specimen.graph = graph, a->specimen.seed = 1;
    a->row->build(&a->specimen);
    a->comparison.input_count = (size_t)graph->body.input_count;
    *error = graph->error;
    return error->code;
}

static bool conforms(const proa_case *row, proa_dtype dtype) {
    proa_options options = PROA_OPTIONS_INIT;
    options.device = "opencl", options.placement = "device";
    attempt a = {row,
                 {.dtype = dtype, .has_raw_bits = row->only_moves},
                 {build_case, &a, &options, a.specimen.inputs, .is_strict = true,
                  .tolerance = row->only_moves ? 0 : 1e-4}};
    proa_error error, *fault = proa_compare(&a.comparison, &error) ? &error : &a.comparison.fault;
    proa_heap_free(&a.specimen.heap);
    printf("%s %s: %s\n", row->name, proa_dtype_name(dtype),
           fault->code ? fault->message : "agrees");
    fflush(stdout);
    return !fault->code;
}

static const char *offline_target, *offline_folder;

static bool compiles(const proa_case *row, proa_dtype dtype) {
    proa_options options = PROA_OPTIONS_INIT;
    options.placement = "device";
    proa_platform platform;
    proa_plan plan = {.graph = proa_graph_create()};
    proa_error *error = &plan.graph->error;
    attempt a = {row, {.dtype = dtype}};
    if (!proa_platform_aim(&platform, &options, offline_target, error) &&
        !build_case(&a, plan.graph, error)) {
        plan.graph->target = &platform.target;
        proa_run_passes(plan.graph, NULL, NULL);
        proa_isolate_outputs(plan.graph);
    }
    bool has_compiled =
        !error->code && !proa_plan_create(&plan, plan.graph, &platform.host) &&
        !proa_offline_write(&platform.device, offline_folder, &(proa_compiled){0}, error);
    printf("%s %s: %s\n", row->name, proa_dtype_name(dtype),
           has_compiled ? "compiles" : error->message);
    proa_heap_free(&a.specimen.heap);
    proa_plan_free(&plan);
    proa_platform_close(&platform);
    return has_compiled;
}

static int try_cases(bool (*passes)(const proa_case *, proa_dtype), int count, char **words) {
    int tried = 0, failed = 0;
    for (int i = 0; i < count; i += 2)
        for (const proa_case *row = proa_cases; row->name; row++)
            for (proa_dtype dtype = 0; dtype < PROA_DTYPE_COUNT; dtype++) {
                if (!(row->dtypes & PROA_DTYPE(dtype)) ||
                    (strcmp(words[i], "all") != 0 && strcmp(words[i], row->name) != 0) ||
                    (i + 1 < count && strcmp(words[i + 1], proa_dtype_name(dtype)) != 0))
                    continue;
                tried++;
                failed += !passes(row, dtype);
            }
    return failed || !tried;
}

int main(int count, char **words) {
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0); /* or it compiles each kernel twice */
    if (count > 4 && strcmp(words[1], "--compile") == 0) {
        offline_target = words[2], offline_folder = words[3];
        return try_cases(compiles, count - 4, words + 4);
    }
    if (count > 1) return try_cases(conforms, count - 1, words + 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tile_convolves),
        cmocka_unit_test(tensor_core_fragments_tile_the_same_sums),
        cmocka_unit_test(depthwise_strips_end_anywhere),
        cmocka_unit_test(tilings_cover_each_product),
        cmocka_unit_test(small_layers_fill_a_large_chip),
        cmocka_unit_test(long_lines_are_split),
        cmocka_unit_test(even_sizes_go_by_quads),
        cmocka_unit_test(random_graphs),
        cmocka_unit_test(bad_data_sets_the_error_word),
        cmocka_unit_test(more_than_32_bits_can_count_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
