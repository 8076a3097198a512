/* The stream plan, on a device whose streams are threads. */
#include "ops/math.h"
#include "support/async_device.h"
#include "support/fake_engine.h"
#include "support/generator.h"
#include "support/loops.h"

#include <string.h>

#define TOLERANCE 1e-4

static const char *const names[] = {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"};

static proa_code run(trial *t, proa_error *error) {
    return proa_run(t->context, t->net.inputs, (size_t)t->net.graph->body.input_count, error);
}

static bool is_in_order(const async_device *device) {
    return !device->finder.races && !device->finder.pending_count;
}

static void expect_in_order(const async_device *device, const trial *t) {
    if (!is_in_order(device)) proa_graph_print(stderr, t->net.graph);
    EXPECT(is_in_order(device), "%d races, and %d accesses that were not waited for",
           device->finder.races, device->finder.pending_count);
}

/* ---- Random graphs ---- */

static void name_streams(proa_region *region, rng *r, int64_t count) {
    const char *name = NULL;
    PROA_EACH_NODE (node, region) {
        int64_t choice = random_int(r, 0, count);
        if (one_in(r, 2)) name = choice ? names[choice - 1] : NULL;
        node->stream = name;
        for (int i = 0; i < node->region_count; i++) name_streams(node->regions[i], r, count);
    }
}

static recipe plain_recipe(int seed) {
    return seed % 5 ? random_recipe(seed) : random_loops(seed, ROLLED);
}

static void build_with_streams(net *n, const void *row, int seed) {
    (void)row;
    recipe plain = plain_recipe(seed);
    plain.build(n, plain.row, seed);
    rng r = {(uint64_t)seed};
    name_streams(&n->graph->body, &r, random_int(&r, 0, one_in(&r, 4) ? PROA_COUNT(names) : 3));
}

static recipe recipe_with_streams(int seed) {
    set_case("seed %d", seed);
    recipe r = plain_recipe(seed);
    r.build = build_with_streams;
    return r;
}

TEST(random_graphs_run_in_order_on_threads) {
    int events = 0;
    for (int seed = 0; seed < 1000; seed++) {
        recipe r = recipe_with_streams(seed);
        async_device *device = make_async(random_fake(seed), seed);
        trial *wanted = trial_of_reference(&r), *got = trial_on_async(&r, device);
        trial_run(got, 1);
        expect_in_order(device, got);
        expect_same_outputs(got, wanted, TOLERANCE);
        if (seed % 4 == 0) {
            assert_int_equal(run(got, NULL), PROA_OK);
            expect_in_order(device, got);
            expect_same_outputs(got, wanted, TOLERANCE);
        }
        events += got->plan.event_count;
        trial_free(got);
        trial_free(wanted);
        async_free(device);
    }
    EXPECT(events > 3000, "only %d events were planned", events);
}

/* The engine queues its work on the device's streams, or else works on the host beside them. */
TEST(an_engine_keeps_the_order_too) {
    int executions = 0;
    for (int seed = 0; seed < 300; seed++) {
        recipe r = recipe_with_streams(seed);
        async_device *device = make_async(random_fake(seed), seed);
        reset_fake_engine(seed, 40 + seed % 7 * 10, seed % 2);
        if (seed % 3) fake_engine.table.driver = fake_driver.name;
        device->fake->target.engine = &fake_engine.table;
        trial *wanted = trial_of_reference(&r), *got = trial_on_async(&r, device);
        trial_run(got, 1);
        expect_in_order(device, got);
        assert_int_equal(run(got, NULL), PROA_OK);
        expect_in_order(device, got);
        expect_same_outputs(got, wanted, TOLERANCE);
        if (seed % 3) executions += fake_engine.executions;
        trial_free(got);
        trial_free(wanted);
        async_free(device);
    }
    EXPECT(executions > 400, "only %d subgraphs ran on streams", executions);
}

/* ---- Nothing is planned that is not needed ---- */

/* A slice of a concat waits for all of its parts, though it may miss some. */
static bool reads_slice_of_concat(const proa_node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        const proa_node *source = node->operands[i]->producer;
        bool is_sliced = false;
        for (; source && source->op->layout_rule == PROA_RULE_VIEW;
             source = source->operands[0]->producer)
            is_sliced |= source->op == &proa_op_slice;
        if (is_sliced && source && source->op == &proa_op_concat) return true;
    }
    return false;
}

static void expect_disorder(async_device *device, trial *t, const char *removed, int where) {
    trial_run(t, 1);
    if (is_in_order(device)) proa_graph_print(stderr, t->net.graph);
    EXPECT(!is_in_order(device), "%s %d is not needed", removed, where);
    proa_context_free(t->context);
    t->context = NULL;
    device->finder.races = 0;
}

/* Returns how many waits it removed, each in turn and then with its event. */
static int remove_waits(async_device *device, trial *t, int index) {
    proa_indices *waits = &t->plan.steps[index].waits;
    for (int i = 0; i < waits->count; i++) {
        int event = waits->items[i];
        waits->items[i] = waits->items[--waits->count];
        expect_disorder(device, t, "a wait of step", index);
        waits->count++;
        waits->items[i] = event;

        proa_step *source = t->plan.steps;
        while (source->event != event) source++;
        source->event = -1;
        expect_disorder(device, t, "event", event);
        source->event = event;
    }
    return waits->count;
}

static void remove_joins(async_device *device, trial *t) {
    unsigned *joins = &t->plan.stages[0].joins, all = *joins;
    for (int lane = 0; lane < t->plan.lane_count; lane++)
        if ((*joins = all & ~(1U << lane)) != all)
            expect_disorder(device, t, "the join of lane", lane);
    *joins = all;
}

TEST(removing_any_event_or_wait_is_detected) {
    int removed = 0;
    for (int seed = 0; seed < 150; seed++) {
        recipe r = recipe_with_streams(seed);
        async_device *device = make_async(random_fake(seed), seed);
        device->is_immediate = true;
        trial *t = trial_on_async(&r, device);

        /* A profile shows which branches and loops these inputs enter. */
        trial_run(t, 1);
        proa_context_set_profiling(t->context, true);
        assert_int_equal(run(t, NULL), PROA_OK);
        size_t size = (size_t)t->plan.step_count * sizeof(proa_timing);
        proa_timing *timings =
            memcpy(proa_graph_alloc(t->net.graph, size, 1), t->context->timings, size);
        for (int i = 0; i < t->plan.step_count; i++)
            if (timings[i].launches && !reads_slice_of_concat(t->plan.steps[i].node))
                removed += remove_waits(device, t, i);
        if (!t->net.graph->dims.last_stage) remove_joins(device, t);
        trial_free(t);
        async_free(device);
    }
    EXPECT(removed > 400, "only %d waits were removed", removed);
}

/* ---- Small graphs ---- */

/* A program is words such as "a:mx". Each makes a value, which the letter before the colon names,
 * from those after the op's letter. A last letter after "@" is its stream. "x" and "y" are inputs,
 * and the last value is the output. */
static void build_program(net *n, const void *row, int variant) {
    (void)variant;
    proa_graph *graph = n->graph;
    proa_value *values[128] = {NULL}, *last = NULL;
    values['x'] = net_input(n, SHAPE(16, 16));
    values['y'] = net_input(n, SHAPE(16, 16));
    for (const unsigned char *word = row; *word; word += *word == ' ') {
        size_t length = strcspn((const char *)word, " ");
        proa_value *both[] = {values[word[3]], values[word[4]]};
        graph->stream = word[length - 2] == '@' ? names[word[length - 1] - 'a'] : NULL;
        switch (word[2]) {
        case 'm': last = proa_matmul(graph, both[0], net_weights(n, SHAPE(16, 16))); break;
        case 'p': last = proa_matmul(graph, both[0], both[1]); break;
        case 's':
            last = proa_unary(graph, PROA_SIGMOID, both[0]);
            break; /* in place if it can be */
        case 'h': last = proa_unary(graph, PROA_HARDSWISH, both[0]); break; /* on the host */
        case 'f': last = proa_affine(graph, both[0], 2, 1); break;
        case 't': last = proa_swap_last_axes(graph, both[0]); break;
        default: last = proa_concat(graph, both, 2, 0); break;
        }
        values[word[0]] = last;
        word += length;
    }
    graph->stream = NULL;
    net_output(n, last);
}

static fake_device *small_fake(void) {
    fake_device *fake = fake_with("copy matmul concat sigmoid", PROA_LAYOUT_ANY);
    fake->device.traits.takes_fused_nodes = true;
    fake->target.placement = PROA_PLACE_DEVICE;
    return fake;
}

TEST(small_graphs_get_the_fewest_events) {
    static const struct {
        const char *program;
        int steps, streams, events, waits, joins;
    } rows[] = {
        /* Up, along and down. The host joins the download alone. */
        {"a:mx b:ma c:mb", 5, 3, 2, 2, 1},
        /* Waiting for the second upload covers the first. */
        {"a:pxy", 4, 3, 2, 2, 1},
        /* Down to the host and up again; an upload need not wait for the host. */
        {"a:mx b:ha c:mb", 7, 3, 5, 5, 1},
        /* One event serves two waiters. */
        {"a:mx@a b:mx@b c:pab", 5, 5, 4, 5, 1},
        /* The last product comes after `a` and the upload by way of `b`. */
        {"a:mx@a b:ma@b c:pab d:pcx", 6, 5, 4, 4, 1},
        /* A view waits for what it is a view of. */
        {"a:mx@a b:ta c:pbb", 4, 4, 3, 3, 1},
        /* The sigmoid overwrites `a`, so it waits for the stream that reads it. */
        {"a:mx b:ma@a c:sa d:pbc@a", 6, 4, 5, 5, 1},
        /* The parts of a concat are written side by side, and the download waits for both. */
        {"a:mx@a b:mx@b c:cab", 4, 5, 3, 4, 1},
        /* The concat may not lie where `a` to `c` did, as `e` can be written before them. */
        {"a:mx@a b:ma@a c:mb@a d:mc@a e:my@b f:cde g:mf", 9, 5, 5, 5, 1},
        /* Work is fused within a stream, and not across two. */
        {"a:mx@a b:sa@a", 3, 4, 2, 2, 1},
        {"a:mx@a b:sa@b", 4, 5, 3, 3, 1},
        {"a:mx b:sa@b", 4, 4, 3, 3, 1},
        /* A layer stays on its stream when a bias is folded into it. */
        {"a:mx@a b:fa c:mb@a", 4, 4, 2, 2, 1},
        {"a:mx b:fa@a c:mb", 4, 3, 2, 2, 1},
        /* The ninth name shares a stream, here that of the first. */
        {"a:mx@a b:ma@b c:mb@c d:mc@d e:md@e f:me@f g:mf@g h:mg@h i:mh@i", 11, 11, 10, 10, 1},
    };
    EACH_ROW (row, rows) {
        set_case("%s", row->program);
        recipe r = {build_program, row->program, .has_reals = true,
                    .skips_on_target = "move_linear"};
        async_device *device = make_async(small_fake(), 0);
        trial *wanted = trial_of_reference(&r), *got = trial_on_async(&r, device);
        trial_run(got, 1);
        expect_in_order(device, got);
        expect_same_outputs(got, wanted, TOLERANCE);
        int waits = 0, streams = __builtin_popcount(device->agents);
        int joins = __builtin_popcount(got->plan.stages[0].joins);
        for (int i = 0; i < got->plan.step_count; i++) waits += got->plan.steps[i].waits.count;
        EXPECT(got->plan.step_count == row->steps && streams == row->streams &&
                   device->events == row->events && waits == row->waits && joins == row->joins,
               "%d steps, %d streams, %d events, %d waits and %d joins", got->plan.step_count,
               streams, device->events, waits, joins);
        trial_free(got);
        trial_free(wanted);
        async_free(device);
    }
}

TEST(a_synchronous_device_has_no_streams_and_fuses_across_names) {
    recipe r = {build_program, "a:mx@a b:sa@b c:hb d:mc@c", .has_reals = true};
    fake_device *fake = small_fake(); /* its driver has no functions for streams */
    trial *wanted = trial_of_reference(&r), *got = trial_on_fake(&r, fake);
    trial_run(got, 1);
    expect_same_outputs(got, wanted, TOLERANCE);
    assert_int_equal(got->plan.step_count, 7);
    assert_int_equal(got->plan.lane_count, PROA_SIDES);
    assert_int_equal(got->plan.event_count, 0);
    trial_free(got);
    trial_free(wanted);
    fake_free(fake);
}

/* Long runs of work on two streams, which meet at the end of each. */
static void build_ladder(net *n, const void *row, int rungs) {
    (void)row;
    proa_value *x = net_input(n, SHAPE(4, 4)), *weights = net_weights(n, SHAPE(4, 4));
    while (rungs--) {
        proa_value *sides[] = {x, x};
        for (int i = 0; i < 8; i++) {
            n->graph->stream = names[i % 2];
            sides[i % 2] =
                proa_matmul(n->graph, i % 2 ? weights : sides[0], i % 2 ? sides[1] : weights);
        }
        n->graph->stream = NULL;
        x = proa_unary(n->graph, PROA_SIGMOID, proa_matmul(n->graph, sides[0], sides[1]));
    }
    net_output(n, x);
}

TEST(memory_is_reused_across_events) {
    size_t memory[2];
    for (int i = 0; i < 2; i++) {
        int rungs = i ? 40 : 4;
        async_device *device = make_async(small_fake(), 0);
        device->is_immediate = true;
        trial *t = trial_on_async(&(recipe){build_ladder, NULL, rungs, .has_reals = true}, device);
        trial_run(t, 1);
        expect_in_order(device, t);
        assert_int_equal(t->plan.event_count, 3 * rungs + 1);
        memory[i] = proa_context_memory(t->context);
        trial_free(t);
        async_free(device);
    }
    assert_int_equal(memory[1], memory[0]);
}

TEST(a_profile_times_the_work_and_not_its_queueing) {
    async_device *device = make_async(small_fake(), 0);
    trial *t = trial_on_async(&(recipe){build_program, "a:mx@a b:mx@b c:pab"}, device);
    trial_run(t, 1);
    device->delay_ns = 2000000;
    proa_context_set_profiling(t->context, true);
    assert_int_equal(run(t, NULL), PROA_OK);
    proa_layer layer;
    size_t count = 0;
    for (; proa_context_layer(t->context, count, &layer); count++)
        EXPECT(layer.duration_ns >= device->delay_ns, "%s took %" PRId64 " ns", layer.op,
               layer.duration_ns);
    assert_int_equal(count, 5);
    trial_free(t);
    async_free(device);
}

/* ---- Runs that end early ---- */

static void expect_recovery(const async_device *device, trial *got, const trial *wanted) {
    expect_in_order(device, got);
    assert_int_equal(run(got, NULL), PROA_OK);
    expect_in_order(device, got);
    expect_same_outputs(got, wanted, TOLERANCE);
}

/* Returns false if the nth call to the device never came. */
static bool survives_failure(async_device *device, trial *got, const trial *wanted, int nth) {
    proa_error error;
    device->calls_to_failure = nth;
    proa_code code = proa_context_from_plan(&got->plan, 1, &got->context, &error);
    if (!code) code = run(got, &error);
    bool has_failed = !device->calls_to_failure;
    device->calls_to_failure = 0;
    EXPECT(has_failed == (code != PROA_OK), "call %d gave the code %d", nth, code);
    if (code == PROA_NO_MEMORY)
        expect_error(&error, PROA_NO_MEMORY, "on fake");
    else if (code)
        expect_error(&error, PROA_DEVICE_ERROR, "device fake: it is on fire");
    if (got->context) expect_recovery(device, got, wanted);
    proa_context_free(got->context);
    got->context = NULL;
    return has_failed;
}

static bool count_down(void *polls) {
    return --*(int *)polls == 0;
}

static bool survives_cancelling(async_device *device, trial *got, const trial *wanted, int polls) {
    proa_error error;
    proa_context_set_interrupt(got->context, count_down, &polls);
    proa_code code = run(got, &error);
    proa_context_set_interrupt(got->context, NULL, NULL);
    if (!polls) expect_error(&error, PROA_CANCELLED, "cancelled");
    expect_recovery(device, got, wanted);
    return code;
}

TEST(a_run_may_fail_or_be_cancelled_at_any_point) {
    for (int seed = 0; seed < 12; seed++) {
        recipe r = recipe_with_streams(seed);
        async_device *device = make_async(random_fake(seed), seed);
        trial *wanted = trial_of_reference(&r), *got = trial_on_async(&r, device);
        for (int nth = 1; survives_failure(device, got, wanted, nth); nth += 1 + nth / 64) continue;
        trial_run(got, 1);
        for (int nth = 1; survives_cancelling(device, got, wanted, nth); nth += 1 + nth / 16)
            continue;
        trial_free(got);
        trial_free(wanted);
        async_free(device);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_graphs_get_the_fewest_events),
        cmocka_unit_test(a_synchronous_device_has_no_streams_and_fuses_across_names),
        cmocka_unit_test(memory_is_reused_across_events),
        cmocka_unit_test(a_profile_times_the_work_and_not_its_queueing),
        cmocka_unit_test(random_graphs_run_in_order_on_threads),
        cmocka_unit_test(an_engine_keeps_the_order_too),
        cmocka_unit_test(removing_any_event_or_wait_is_detected),
        cmocka_unit_test(a_run_may_fail_or_be_cancelled_at_any_point),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
