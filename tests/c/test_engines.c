/* Engines: the subgraphs that they get, their cache, and their failures. */
#include "base/system.h"
#include "device/engine.h"
#include "ops/math.h"
#include "passes/passes.h"
#include "support/fake_engine.h"
#include "support/generator.h"
#include "support/loops.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static trial *trial_on_engine(const recipe *r) {
    return trial_on_target(r, &fake_engine.target);
}

static int count_calls(const proa_region *region) {
    int count = 0;
    PROA_EACH_NODE (node, region) count += node->op == &proa_op_engine;
    return count;
}

/* ---- Answers ---- */

/* The engine is on the host alone, on the host beside a device, or on that device. */
static int expect_agreement(const recipe *r, int seed) {
    trial *wanted = trial_of_reference(r);
    int executions = 0;
    for (int way = 0; way < 3; way++) {
        set_case("seed %d, way %d", seed, way);
        fake_device *fake = random_fake(seed);
        reset_fake_engine(3 * seed + way, 50 + seed % 6 * 10, seed / 2 % 2);
        fake_engine.target.placement = fake->target.placement;
        if (way) fake_engine.target.device = &fake->device;
        if (way == 2) fake_engine.table.driver = fake_driver.name;
        trial *t = trial_on_engine(r);
        trial_run(t, 1);
        expect_same_outputs(t, wanted, 1e-4);
        executions += fake_engine.executions;
        trial_free(t);
        fake_free(fake);
    }
    trial_free(wanted);
    return executions;
}

TEST(random_graphs_agree_with_random_claims) {
    int executions = 0;
    for (int seed = 0; seed < 400; seed++) {
        recipe r = random_recipe(seed);
        executions += expect_agreement(&r, seed);
    }
    assert_true(executions > 1200);
}

TEST(random_loops_agree_with_random_claims) {
    int executions = 0;
    for (int seed = 0; seed < 200; seed++) {
        recipe r = random_loops(seed, ROLLED);
        executions += expect_agreement(&r, seed);
    }
    assert_true(executions > 1200);
}

static void build_empty_and_full(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_value *x = proa_unary(n->graph, PROA_TANH, net_input(n, SHAPE(4, 4)));
    net_output(n, proa_slice(n->graph, x, 0, n->graph->dims.zero, net_dim(n, 0), 1));
    net_output(n, proa_unary(n->graph, PROA_SIN, x));
}

TEST(an_empty_first_result_does_not_stop_the_others) {
    recipe r = {build_empty_and_full, .is_dynamic = true, .has_reals = true};
    reset_fake_engine(0, 100, true);
    trial *t = trial_on_engine(&r), *wanted = trial_of_reference(&r);
    const proa_node *call = t->net.graph->body.first;
    trial_run(t, 1);
    assert_int_equal(call->result_count, 2);
    assert_int_equal(net_size(&t->net, call->results[0]->type.dims[0]), 0);
    expect_same_outputs(t, wanted, 1e-6);
    trial_free(t);
    trial_free(wanted);
}

/* ---- Subgraphs ---- */

enum { MOST_NODES = 256 };

static bool reads(const proa_node *node, const proa_node *producer) {
    for (int i = 0; i < node->operand_count; i++)
        if (node->operands[i]->producer == producer) return true;
    return false;
}

static bool has_work_for_engine(const proa_node *node) {
    return !node->region_count && !node->why && node->op != &proa_op_engine &&
           node->results[0]->uses;
}

/* Nothing that was claimed is left out, nothing is read before it is made, and two subgraphs that
 * touch are apart only because a stage starts between them or a path goes round. Returns how many
 * such pairs there are. */
static int expect_largest(const proa_region *region) {
    const proa_node *nodes[MOST_NODES];
    bool needs[MOST_NODES][MOST_NODES] = {0};
    int stages[MOST_NODES], count = 0, stage = 0, pairs = 0;
    PROA_EACH_NODE (node, region) {
        assert_true(count < MOST_NODES && !has_work_for_engine(node));
        stages[count] = stage;
        stage += node->next_stage != 0;
        nodes[count++] = node;
    }
    for (int to = 0; to < count; to++)
        for (int from = count - 1; from >= 0; from--) {
            if (!reads(nodes[to], nodes[from])) continue;
            EXPECT(from < to, "there is a cycle");
            if (proa_partition_of(nodes[from]) && proa_partition_of(nodes[to])) {
                EXPECT(needs[to][from] || stages[from] != stages[to], "two subgraphs could be one");
                pairs++;
            }
            for (int i = 0; i <= from; i++) needs[to][i] |= i == from || needs[from][i];
        }
    for (int i = 0; i < count; i++)
        for (int r = 0; r < nodes[i]->region_count; r++)
            pairs += expect_largest(nodes[i]->regions[r]);
    return pairs;
}

/* Each node reads two of the `*row` before it, or the input. */
static void build_tangle(net *n, const void *row, int count) {
    proa_value **values = calloc((size_t)count + 1, sizeof(proa_value *));
    values[0] = net_input(n, SHAPE(3));
    for (int i = 1; i <= count; i++) {
        int64_t first = proa_max(0, i - *(const int *)row);
        proa_value *x = values[random_int(&n->rng, first, i - 1)];
        values[i] = proa_binary(n->graph, PROA_ATAN2, x, values[random_int(&n->rng, first, i - 1)]);
    }
    int unused = 0;
    for (int i = 1; i <= count; i++)
        if (!values[i]->uses) values[unused++] = values[i];
    net_output(n, proa_concat(n->graph, values, unused, 0));
    free(values);
}

static trial *partitioned(const recipe *r) {
    trial *t = trial_build(r);
    t->net.graph->target = &fake_engine.target;
    EXPECT(!proa_run_passes(t->net.graph, NULL, "partition"), "%s", t->net.graph->error.message);
    return t;
}

TEST(no_two_subgraphs_could_be_one) {
    int pairs = 0;
    for (int seed = 0; seed < 900; seed++) {
        set_case("seed %d", seed);
        int reach = 2 + seed % 13;
        recipe tangle = {build_tangle, &reach, 10 + seed % 100};
        recipe r = seed % 3 ? tangle : seed % 2 ? random_recipe(seed) : random_loops(seed, ROLLED);
        reset_fake_engine(seed, 60 + seed % 8 * 5, false);
        trial *t = partitioned(&r);
        pairs += expect_largest(&t->net.graph->body);
        trial_free(t);
    }
    assert_true(pairs > 1000);
}

static double seconds_to_partition(int count) {
    reset_fake_engine(1, 70, false);
    trial *t = trial_build(&(recipe){build_tangle, &count, count});
    t->net.graph->target = &fake_engine.target;
    clock_t start = clock();
    proa_partition_for_engine(t->net.graph);
    double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    assert_int_equal(proa_graph_verify(t->net.graph), PROA_OK);
    trial_free(t);
    return seconds;
}

TEST(far_reaching_edges_take_no_quadratic_time) {
    double small = seconds_to_partition(2000), large = seconds_to_partition(32000);
    EXPECT(large < 64 * small, "16 times the nodes take %.3f s, from %.3f s", large, small);
}

/* matmul, tanh, sine, matmul; and the tanh of another input. */
static void build_layers(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_value *x = net_input(n, SHAPE(2, 80));
    x->type.dims[0] = proa_dim_symbol(&n->graph->dims);
    x = proa_matmul(n->graph, x, net_weights(n, SHAPE(80, 80)));
    x = proa_unary(n->graph, PROA_SIN, proa_unary(n->graph, PROA_TANH, x));
    net_output(n, proa_matmul(n->graph, x, net_weights(n, SHAPE(80, 80))));
    net_output(n, proa_unary(n->graph, PROA_TANH, net_input(n, SHAPE(100))));
}

static const recipe layers = {build_layers, .is_dynamic = true, .has_reals = true};

TEST(light_work_and_named_ops_stay_with_the_cpu) {
    static const struct {
        int placement;
        const char *cpu_ops, *labels;
    } cases[] = {{PROA_PLACE_DEVICE, NULL, "engine engine"},
                 {PROA_PLACE_AUTO, NULL, "engine tanh"},
                 {PROA_PLACE_AUTO, "sin", "engine sin engine tanh"},
                 {PROA_PLACE_AUTO, "matmul", "matmul+tanh+sin matmul tanh"}};
    EACH_ROW (c, cases) {
        reset_fake_engine(0, 100, false);
        fake_engine.target.placement = c->placement;
        fake_engine.target.cpu_ops = c->cpu_ops;
        trial *t = trial_on_engine(&layers);
        expect_labels(t->net.graph, c->labels);
        trial_free(t);
    }
}

TEST(strict_placement_names_what_is_not_claimed) {
    reset_fake_engine(0, 0, false);
    fake_engine.target.placement = PROA_PLACE_STRICT;
    trial *t = trial_build(&layers);
    t->net.graph->target = &fake_engine.target;
    proa_run_passes(t->net.graph, NULL, NULL);
    expect_error(&t->net.graph->error, PROA_UNSUPPORTED, "engine dice does not claim matmul");
    trial_free(t);
}

TEST(weights_that_the_engine_has_taken_are_freed) {
    reset_fake_engine(0, 100, false);
    trial *t = trial_on_engine(&layers);
    assert_int_equal(count_calls(&t->net.graph->body), 2);
    for (const proa_value *value = t->net.graph->constants; value; value = value->next_constant)
        assert_null(value->data);
    trial_free(t);
}

TEST(a_profile_counts_the_arithmetic_inside) {
    reset_fake_engine(0, 100, false);
    trial *t = trial_on_engine(&layers);
    trial_run(t, 1);
    proa_context_set_profiling(t->context, true);
    assert_int_equal(proa_run(t->context, t->net.inputs, 2, NULL), PROA_OK);
    proa_layer layer;
    assert_true(proa_context_layer(t->context, 0, &layer));
    assert_string_equal(layer.kernel, "dice");
    assert_int_equal(layer.flops, 2 * 80 * (2 * 80 + 1 + 1 + 2 * 80));
    trial_free(t);
}

/* ---- The cache ---- */

enum { MOST_ROWS = 2 * PROA_KEPT_EXECUTABLES, THREADS = 4 };

/* Any thread may call it. Rows are alike, so each has the answer that the first has. */
static proa_code run_rows(const trial *t, proa_context *context, int64_t rows, proa_error *error) {
    float x[MOST_ROWS][80];
    for (int i = 0; i < rows; i++) memcpy(x[i], t->net.inputs[0].data, sizeof x[i]);
    proa_tensor inputs[] = {t->net.inputs[0], t->net.inputs[1]};
    inputs[0].shape[0] = rows;
    inputs[0].data = x;
    PROA_TRY(proa_run(context, inputs, 2, error));
    const char *last = (const char *)context->outputs->data + (size_t)(rows - 1) * sizeof x[0];
    return memcmp(last, t->context->outputs->data, sizeof x[0]) ? PROA_INTERNAL : PROA_OK;
}

static proa_context *new_context(const trial *t) {
    proa_context *context;
    if (proa_context_from_plan(&t->plan, 1, &context, &(proa_error){0})) abort();
    return context;
}

static trial *trial_with_one_cache(void) {
    reset_fake_engine(0, 100, true);
    fake_engine.target.placement = PROA_PLACE_AUTO;
    trial *t = trial_on_engine(&layers);
    trial_run(t, 1);
    return t;
}

TEST(the_least_recently_used_executable_goes) {
    trial *t = trial_with_one_cache();
    proa_context *context = new_context(t);
    int last_use[MOST_ROWS + 1] = {[2] = 1};
    rng r = {1};
    for (int turn = 2; turn < 300; turn++) {
        int64_t rows = random_int(&r, 1, MOST_ROWS);
        int newer = 0, builds = fake_engine.builds;
        EACH_ROW (use, last_use) newer += *use > last_use[rows];
        assert_int_equal(run_rows(t, context, rows, NULL), PROA_OK);
        assert_int_equal(fake_engine.builds - builds,
                         !last_use[rows] || newer >= PROA_KEPT_EXECUTABLES);
        assert_true(fake_engine.executables <= PROA_KEPT_EXECUTABLES);
        last_use[rows] = turn;
    }
    proa_context_free(context);
    trial_free(t);
}

static void build_window(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_value *x = net_input(n, SHAPE(8));
    net_output(n, proa_slice(n->graph, x, 0, net_dim(n, 3), net_fixed_dim(n, 1), 1));
}

TEST(a_size_in_an_attribute_is_part_of_the_key) {
    reset_fake_engine(0, 100, true);
    trial *t = trial_on_engine(&(recipe){build_window, .is_dynamic = true, .has_reals = true});
    for (int64_t start = 3; start >= 1; start--) {
        t->net.inputs[1].shape[0] = start;
        trial_run(t, 1);
        assert_memory_equal(t->context->outputs->data, (float *)t->net.inputs->data + start,
                            sizeof(float));
    }
    assert_int_equal(fake_engine.builds, 3);
    trial_free(t);
}

static void *run_many_shapes(void *t) {
    static atomic_int seed;
    rng r = {(uint64_t)seed++};
    proa_context *context = new_context(t);
    bool is_right = true;
    for (int turn = 0; turn < 40; turn++)
        is_right &= !run_rows(t, context, random_int(&r, 1, MOST_ROWS), NULL) &&
                    fake_engine.executables <= PROA_KEPT_EXECUTABLES + THREADS + 1;
    proa_context_free(context);
    return is_right ? t : NULL;
}

TEST(threads_share_the_cache) {
    trial *t = trial_with_one_cache();
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, run_many_shapes, t);
    EACH_ROW (thread, threads) {
        void *outcome;
        pthread_join(*thread, &outcome);
        assert_non_null(outcome);
    }
    assert_int_equal(fake_engine.executables, PROA_KEPT_EXECUTABLES);
    trial_free(t);
}

static void *hold_lock(void *is_held) {
    proa_lock();
    *(atomic_bool *)is_held = true;
    proa_sleep_ms(50);
    proa_unlock();
    return NULL;
}

TEST(a_child_finds_the_cache_unlocked) {
    trial *t = trial_with_one_cache();
    static atomic_bool is_held;
    pthread_t thread;
    pthread_create(&thread, NULL, hold_lock, &is_held);
    pthread_detach(thread);
    while (!is_held) proa_sleep_ms(1);
    pid_t child = fork();
    if (!child) {
        alarm(60);
        _exit((int)run_rows(t, new_context(t), 5, NULL));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    trial_free(t);
}

/* ---- Failures ---- */

TEST(a_failure_to_create_names_the_engine_and_leaks_nothing) {
    reset_fake_engine(0, 100, true);
    fake_engine.fails_in = "create";
    fake_engine.grace = 1;
    trial *t = trial_build(&layers);
    t->net.graph->target = &fake_engine.target;
    proa_run_passes(t->net.graph, NULL, NULL);
    proa_plan_create(&t->plan, t->net.graph, best_device());
    expect_error(&t->net.graph->error, PROA_DEVICE_ERROR, "map: engine dice: no luck in create");
    assert_int_equal(fake_engine.states, 1);
    trial_free(t);
    assert_int_equal(fake_engine.states, 0);
}

TEST(a_failure_in_a_run_names_the_engine_and_spoils_no_other) {
    static const char *const functions[] = {"build", "execute", "fail"};
    EACH_ROW (function, functions) {
        trial *t = trial_with_one_cache();
        proa_context *context = new_context(t);
        proa_error error;
        fake_engine.fails_in = *function;
        run_rows(t, context, 7, &error);
        expect_error(&error, PROA_DEVICE_ERROR, "matmul and 3 more: engine dice: no luck in");
        assert_int_equal(fake_engine.executables, 1);
        assert_int_equal(run_rows(t, context, 7, &error), PROA_OK);
        proa_context_free(context);
        trial_free(t);
    }
    reset_fake_engine(0, 0, false);
}

TEST(options_find_the_engine_and_its_device) {
    static const struct {
        const char *engine, *device, *words;
        proa_code code;
    } cases[] = {{"none", NULL, "there is no engine 'none'", PROA_BAD_ARGUMENT},
                 {"old", NULL, "engine old: its table lacks 'create'", PROA_DEVICE_ERROR},
                 {"lame", NULL, "engine lame: its table lacks 'build'", PROA_DEVICE_ERROR},
                 {"remote", "xpu", "works on xpu-sim, and not on xpu", PROA_BAD_ARGUMENT},
                 {"remote", NULL, "xpu-sim"},
                 {"remote", "cpu", "xpu-sim"},
                 {"remote", "xpu-sim:1", "xpu-sim:1"}};
    setenv("PROA_PLUGIN_PATH", PLUGIN_PATH, true);
    EACH_ROW (c, cases) {
        proa_options options = {sizeof options, c->device, .engine = c->engine};
        proa_model *model;
        proa_error error;
        assert_int_equal(proa_model_load(LINE_READER, &options, &model, &error), c->code);
        if (c->code)
            expect_error(&error, c->code, c->words);
        else
            assert_non_null(strstr(proa_model_device(model), c->words));
        proa_model_free(model);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_agree_with_random_claims),
        cmocka_unit_test(random_loops_agree_with_random_claims),
        cmocka_unit_test(an_empty_first_result_does_not_stop_the_others),
        cmocka_unit_test(no_two_subgraphs_could_be_one),
        cmocka_unit_test(far_reaching_edges_take_no_quadratic_time),
        cmocka_unit_test(light_work_and_named_ops_stay_with_the_cpu),
        cmocka_unit_test(strict_placement_names_what_is_not_claimed),
        cmocka_unit_test(weights_that_the_engine_has_taken_are_freed),
        cmocka_unit_test(a_profile_counts_the_arithmetic_inside),
        cmocka_unit_test(the_least_recently_used_executable_goes),
        cmocka_unit_test(a_size_in_an_attribute_is_part_of_the_key),
        cmocka_unit_test(threads_share_the_cache),
        cmocka_unit_test(a_child_finds_the_cache_unlocked),
        cmocka_unit_test(a_failure_to_create_names_the_engine_and_leaks_nothing),
        cmocka_unit_test(a_failure_in_a_run_names_the_engine_and_spoils_no_other),
        cmocka_unit_test(options_find_the_engine_and_its_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
