/* State that a run updates in place. */
#include "ops/indexing.h"
#include "ops/math.h"
#include "support/async_device.h"

#include <stdlib.h>
#include <string.h>

enum { STATES = 3, SIDE = 4, BYTES = SIDE * SIDE * sizeof(float), MOST_VALUES = 14 };

#define TOLERANCE 1e-4

/* ---- Random graphs, in which any value may be the next of any state ---- */

static proa_value *random_value(net *n, proa_value *x, proa_value *y) {
    proa_graph *g = n->graph;
    proa_dim *half = net_fixed_dim(n, SIDE / 2), *whole = net_fixed_dim(n, SIDE * SIDE);
    switch (random_int(&n->rng, 0, 9)) {
    case 0: return proa_swap_last_axes(g, x);
    case 1: return proa_flip(g, x, 0);
    case 2: return proa_matmul(g, x, y);
    case 3: return proa_binary(g, PROA_SUBTRACT, x, proa_slice(g, y, 0, half, g->dims.one, 1));
    case 4: return proa_build(g, &proa_op_softmax, &x, 1, &(proa_attrs){.axis = 1});
    case 5:
        return proa_scatter(g, x, proa_scalar(g, PROA_I64, 1),
                            proa_gather(g, y, proa_scalar(g, PROA_I64, 2), 0), 0, PROA_UPDATE_ADD);
    case 6: {
        proa_value *parts[] = {
            proa_unary(g, PROA_TANH, proa_slice(g, x, 0, half, half, 1)),
            proa_unary(g, PROA_TANH, proa_slice(g, y, 0, g->dims.zero, half, 1))};
        return proa_concat(g, parts, 2, 0);
    }
    case 7:
        return proa_reshape(g, proa_unary(g, PROA_TANH, proa_reshape(g, x, &whole, 1)),
                            x->type.dims, 2);
    default: return proa_binary(g, PROA_ADD, proa_affine(g, x, 0.5, 0), y);
    }
}

/* With no row, the updates are ordinary outputs. */
static void build_updates(net *n, const void *row, int seed) {
    (void)seed;
    static const char *const streams[] = {NULL, "a", "b"};
    proa_value *values[MOST_VALUES];
    int count = 0, end = (int)random_int(&n->rng, STATES + 1, MOST_VALUES);
    for (; count < STATES; count++) {
        values[count] = net_input(n, SHAPE(SIDE, SIDE));
        values[count]->is_state = row != NULL;
    }
    for (; count < end; count++) {
        proa_value *x = values[random_int(&n->rng, 0, count - 1)];
        n->graph->stream = streams[random_int(&n->rng, 0, 2)];
        values[count] = random_value(n, x, values[random_int(&n->rng, 0, count - 1)]);
    }
    n->graph->stream = NULL;
    for (int i = 0; i <= STATES; i++) net_output(n, values[random_int(&n->rng, 0, count - 1)]);
    for (int i = 0; row && i < STATES; i++) n->graph->body.outputs[i].state = values[i];
}

static recipe recipe_of(int seed, bool has_state) {
    set_case("seed %d", seed);
    return (recipe){build_updates, has_state ? "" : NULL, seed, .has_reals = true};
}

TEST(an_update_is_what_an_output_would_be) {
    for (int seed = 0; seed < 3000; seed++) {
        recipe plain = recipe_of(seed, false), r = recipe_of(seed, true);
        const char *skipped[] = {NULL, "fuse", "layout", NULL};
        trial *wanted = trial_of_reference(&plain);
        trial *got = trial_compile(&r, best_device(), skipped[seed % 4]);
        trial_run(got, 1);
        for (int i = 0; i < STATES; i++)
            assert_ptr_equal(got->context->outputs[i].data, got->net.inputs[i].data);
        expect_same_outputs(got, wanted, TOLERANCE);
        trial_free(got);
        trial_free(wanted);
    }
}

TEST(no_stream_writes_state_that_another_still_reads) {
    for (int seed = 0; seed < 400; seed++) {
        recipe plain = recipe_of(seed, false), r = recipe_of(seed, true);
        async_device *async = make_async(random_fake(seed), seed);
        const proa_device *device = &async->fake->device;
        trial *wanted = trial_of_reference(&plain), *got = trial_on_async(&r, async);
        void *on_host[STATES];
        for (int i = 0; i < STATES; i++) {
            void **data = &got->net.inputs[i].data;
            on_host[i] = *data;
            assert_false(proa_device_allocate(device, BYTES, data, NULL) ||
                         proa_device_copy(device, PROA_TO_DEVICE, *data, on_host[i], BYTES, NULL));
        }
        trial_run(got, 1);
        EXPECT(!async->finder.races && !async->finder.pending_count, "there is a race");
        for (int i = 0; i < STATES; i++) {
            void *data = got->net.inputs[i].data;
            assert_false(proa_device_copy(device, PROA_TO_HOST, on_host[i], data, BYTES, NULL));
            proa_device_release(device, data, BYTES);
            got->context->outputs[i].data = got->net.inputs[i].data = on_host[i];
        }
        expect_same_outputs(got, wanted, TOLERANCE);
        trial_free(got);
        trial_free(wanted);
        async_free(async);
    }
}

/* ---- Through the builder ---- */

static proa_builder *new_builder(void) {
    proa_builder *builder;
    assert_int_equal(proa_builder_create(&builder, NULL), PROA_OK);
    return builder;
}

TEST(a_running_sum_needs_one_kernel_and_no_memory) {
    enum { COUNT = 1 << 14 };
    proa_builder *b = new_builder();
    proa_value *sum = proa_builder_state(b, &(proa_port){"sum", PROA_F32, 1, {COUNT}});
    proa_value *x = proa_builder_input(b, &(proa_port){"x", PROA_F32, 0});
    proa_arg operands[] = {{.count = 1, .values = &sum}, {.count = 1, .values = &x}};
    proa_builder_update(b, sum, proa_builder_op(b, "add", operands, 2).items[0]);
    proa_model *model;
    proa_context *context = NULL;
    assert_false(proa_builder_compile(b, NULL, &model, NULL) ||
                 proa_context_create(model, &context, NULL));
    proa_context_set_profiling(context, true);
    static float sums[COUNT];
    proa_tensor inputs[] = {{sums, PROA_F32, 1, {COUNT}}, {&(float){2}, PROA_F32}};
    for (int run = 0; run < 3; run++) assert_int_equal(proa_run(context, inputs, 2, NULL), PROA_OK);
    assert_true(sums[0] == 6 && sums[COUNT - 1] == 6);
    assert_false(proa_context_layer(context, 1, &(proa_layer){0}));
    assert_true(proa_context_memory(context) < sizeof sums / 8);
    proa_context_free(context);
    proa_model_free(model);
    proa_builder_free(b);
}

static void expect_refusal(proa_builder *builder, const char *words) {
    proa_error error;
    assert_int_not_equal(proa_builder_status(builder, &error), PROA_OK);
    expect_error(&error, PROA_BAD_ARGUMENT, words);
    proa_builder_free(builder);
}

TEST(what_cannot_be_updated_is_refused) {
    const proa_port pair = {"s", PROA_F32, 1, {2}}, triple = {"x", PROA_F32, 1, {3}};
    proa_builder *b = new_builder();
    proa_builder_state(b, &(proa_port){"s", PROA_F32, 1, {-1}});
    expect_refusal(b, "fixed shape");

    proa_value *x = proa_builder_input(b = new_builder(), &pair);
    proa_builder_update(b, x, x);
    expect_refusal(b, "only state");

    x = proa_builder_state(b = new_builder(), &pair);
    proa_builder_update(b, x, proa_builder_input(b, &triple));
    expect_refusal(b, "dtype and shape");

    x = proa_builder_state(b = new_builder(), &pair);
    proa_builder_update(b, x, x);
    proa_builder_update(b, x, x);
    expect_refusal(b, "two outputs are named 's'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_update_is_what_an_output_would_be),
        cmocka_unit_test(no_stream_writes_state_that_another_still_reads),
        cmocka_unit_test(a_running_sum_needs_one_kernel_and_no_memory),
        cmocka_unit_test(what_cannot_be_updated_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
