/* Collectives beside the CPU's work, in a job whose other rank is a mirror. */
#include "base/library.h"
#include "support/mirror_plugin.h"
#include "support/reader.h"

#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 24, ELEMENTS = SIDE * SIDE };

static mirror_gate *gate;

/* `y` is NULL for an op with one operand. */
static proa_value *op(proa_builder *b, const char *name, proa_value *x, proa_value *y) {
    proa_arg args[] = {{.count = 1, .values = &x}, {.count = 1, .values = &y}};
    return proa_builder_op(b, name, args, y ? 2 : 1).items[0];
}

static proa_value *on_stream(proa_builder *b, const char *stream, const char *name, proa_value *x) {
    proa_builder_set_stream(b, stream);
    x = op(b, name, x, NULL);
    proa_builder_set_stream(b, NULL);
    return x;
}

static proa_value *start(proa_builder **out_builder) {
    assert_int_equal(proa_builder_create(out_builder, NULL), PROA_OK);
    return proa_builder_input(*out_builder, &(proa_port){"x", PROA_F32, 2, {SIDE, SIDE}});
}

static reader compile(proa_builder *builder, const char *skipped) {
    reader r;
    proa_error error;
    proa_options options = {sizeof options, .threads = 1, .skip_passes = skipped};
    EXPECT(!proa_builder_compile(builder, &options, &r.model, &error), "%s", error.message);
    proa_builder_free(builder);
    assert_int_equal(proa_context_create(r.model, &r.context, NULL), PROA_OK);
    return r;
}

static proa_code run(const reader *r, proa_error *error) {
    float x[ELEMENTS];
    rng numbers = {1};
    for (int i = 0; i < ELEMENTS; i++) x[i] = random_real(&numbers) / 4;
    return proa_run(r->context, &(proa_tensor){x, PROA_F32, 2, {SIDE, SIDE}}, 1, error);
}

/* ---- Overlap ---- */

enum { LAYERS = 6 };

/* As a training step is built: all the layers, and then each one's reduction and its use. */
static reader layers_then_reductions(void) {
    proa_builder *b;
    proa_value *x = start(&b), *layers[LAYERS], *total = x;
    for (int i = 0; i < LAYERS; i++) layers[i] = op(b, "matmul", i ? layers[i - 1] : x, x);
    for (int i = 0; i < LAYERS; i++)
        total = op(b, "matmul", total, on_stream(b, "comm", "all_reduce", layers[i]));
    proa_builder_output(b, "y", total);
    return compile(b, NULL);
}

/* It is called before each step. */
static bool open_after_the_last_layer(void *user) {
    int *steps = user;
    if (++*steps == 2 * LAYERS) gate->is_shut = false;
    return false;
}

TEST(all_the_layers_run_while_the_first_reduction_is_held_up) {
    reader r = layers_then_reductions();
    proa_context_set_interrupt(r.context, open_after_the_last_layer, &(int){0});
    gate->is_shut = true;
    assert_int_equal(run(&r, NULL), PROA_OK);
    assert_false(gate->was_forced);

    proa_context_set_profiling(r.context, true);
    assert_int_equal(run(&r, NULL), PROA_OK);
    proa_layer layer;
    for (int i = 0; i < 2 * LAYERS; i++) {
        assert_true(proa_context_layer(r.context, (size_t)i, &layer));
        assert_string_equal(layer.op, i % 2 ? "all_reduce" : "matmul");
    }
    reader_close(&r);
}

static bool cancel_midway(void *user) {
    int *steps = user;
    gate->is_shut = ++*steps < LAYERS;
    return !gate->is_shut;
}

TEST(a_cancelled_run_leaves_nothing_in_flight) {
    reader r = layers_then_reductions();
    int steps = 0, before = gate->reductions;
    proa_context_set_interrupt(r.context, cancel_midway, &steps);
    assert_int_equal(run(&r, NULL), PROA_CANCELLED);
    assert_int_equal(gate->reductions - before, (LAYERS - 1) / 2);
    proa_context_set_interrupt(r.context, NULL, NULL);
    assert_int_equal(run(&r, NULL), PROA_OK);
    reader_close(&r);
}

static bool exchange_meanwhile(void *error) {
    assert_int_equal(proa_job_exchange(&(proa_exchange){PROA_BROADCAST}, error), PROA_BAD_ARGUMENT);
    return false;
}

TEST(nothing_else_makes_collectives_during_a_run) {
    reader r = layers_then_reductions();
    proa_error error;
    proa_context_set_interrupt(r.context, exchange_meanwhile, &error);
    assert_int_equal(run(&r, NULL), PROA_OK);
    expect_error(&error, PROA_BAD_ARGUMENT, "another thread");
    reader_close(&r);
}

/* ---- Random graphs ---- */

static proa_value *rows_of(proa_builder *b, proa_value *x, int64_t first, int64_t end) {
    proa_arg args[] = {{.count = 1, .values = &x},
                       {"begin_idx", 1, .integers = &first},
                       {"end_idx", 1, .integers = &end}};
    return proa_builder_op(b, "view_slice", args, PROA_COUNT(args)).items[0];
}

static proa_value *stacked(proa_builder *b, proa_value *top, proa_value *bottom) {
    proa_arg parts = {.count = 2, .values = (proa_value *[]){top, bottom}};
    return proa_builder_op(b, "concat", &parts, 1).items[0];
}

/* With no stream, it is what the mirror's collectives come to in plain ops. */
static proa_value *random_op(proa_builder *b, rng *r, const char *stream, proa_value *x,
                             proa_value *y) {
    switch (random_int(r, 0, 7)) {
    case 0: return op(b, "matmul", x, y);
    case 1: return op(b, "subtract", x, y);
    case 2: return op(b, "tanh", x, NULL);
    case 3: return rows_of(b, stacked(b, x, y), SIDE / 2, SIDE + SIDE / 2);
    case 4: return stream ? on_stream(b, stream, "all_reduce", x) : op(b, "add", x, x);
    case 5: return stream ? op(b, "broadcast", x, NULL) : x;
    case 6:
        return stream ? on_stream(b, stream, "reduce_scatter", stacked(b, x, y))
                      : op(b, "add", x, x);
    default:
        x = rows_of(b, x, 1, 1 + SIDE / 2);
        return stream ? on_stream(b, "another", "all_gather", x) : stacked(b, x, x);
    }
}

static reader random_graph(uint64_t seed, const char *stream, const char *skipped) {
    enum { OPS = 30, REACH = 5 };
    rng r = {seed};
    proa_builder *b;
    proa_value *values[1 + OPS] = {start(&b)};
    for (int i = 1; i <= OPS; i++) {
        proa_value *x = values[random_int(&r, proa_max(i - REACH, 0), i - 1)];
        proa_value *y = values[random_int(&r, 0, i - 1)];
        values[i] = random_op(b, &r, stream, x, y);
    }
    proa_builder_output(b, "y",
                        stacked(b, values[OPS], stacked(b, values[OPS - 1], values[OPS / 2])));
    return compile(b, skipped);
}

TEST(random_graphs_give_the_bits_of_plain_ops) {
    for (uint64_t seed = 1; seed <= 150; seed++) {
        set_case("seed %" PRIu64, seed);
        reader plain = random_graph(seed, NULL, NULL);
        reader r = random_graph(seed, "comm", seed % 3 ? NULL : "overlap");
        proa_error error;
        EXPECT(!run(&plain, &error), "%s", error.message);
        for (int turn = 0; turn < 2; turn++) {
            EXPECT(!run(&r, &error), "%s", error.message);
            EXPECT(hash_tensor(proa_context_output(r.context, 0)) ==
                       hash_tensor(proa_context_output(plain.context, 0)),
                   "the results differ");
        }
        reader_close(&plain);
        reader_close(&r);
    }
}

int main(void) {
    setenv("OMPI_COMM_WORLD_SIZE", "2", true);
    setenv("PROA_PLUGIN_PATH", MIRROR_PLUGIN, true);
    void *library, *symbol;
    proa_error error;
    if (proa_library_open(MIRROR_PLUGIN, &library, &error) ||
        proa_library_symbol(library, "mirror_plugin_gate", &symbol, &error))
        return puts(error.message), 1;
    gate = symbol;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_the_layers_run_while_the_first_reduction_is_held_up),
        cmocka_unit_test(a_cancelled_run_leaves_nothing_in_flight),
        cmocka_unit_test(nothing_else_makes_collectives_during_a_run),
        cmocka_unit_test(random_graphs_give_the_bits_of_plain_ops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
