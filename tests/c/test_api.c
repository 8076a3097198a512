/* The public API, on the example line reader. */
#include "support/reader.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const int64_t widths[] = {40, 67, 128};

typedef struct caller {
    const proa_model *model;
    int first;
    uint64_t hashes[PROA_COUNT(widths)];
} caller;

static void *read_every_width(void *user) {
    caller *c = user;
    proa_context *context;
    if (proa_context_create(c->model, &context, NULL)) return NULL;
    for (int i = 0; i < PROA_COUNT(widths); i++) {
        int which = (c->first + i) % PROA_COUNT(widths);
        c->hashes[which] = read_line(context, 1 + which % 2, widths[which]);
    }
    proa_context_free(context);
    return NULL;
}

static caller read_alone(int threads) {
    reader r = reader_open(threads);
    assert_int_equal(proa_model_threads(r.model), threads);
    caller c = {.model = r.model};
    read_every_width(&c);
    EACH_ROW (hash, c.hashes) assert_true(*hash);
    reader_close(&r);
    return c;
}

TEST(any_thread_count_gives_the_same_bits) {
    caller wanted = read_alone(1);
    for (int threads = 2; threads <= 8; threads++) {
        caller got = read_alone(threads);
        assert_memory_equal(got.hashes, wanted.hashes, sizeof got.hashes);
    }
}

TEST(threads_that_share_a_model_give_the_same_bits) {
    enum { CALLERS = 8 };
    caller wanted = read_alone(1), callers[CALLERS];
    reader r = reader_open(3);
    pthread_t threads[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        callers[i] = (caller){r.model, .first = i};
        assert_int_equal(pthread_create(&threads[i], NULL, read_every_width, &callers[i]), 0);
    }
    for (int i = 0; i < CALLERS; i++) pthread_join(threads[i], NULL);
    EACH_ROW (c, callers) assert_memory_equal(c->hashes, wanted.hashes, sizeof c->hashes);
    reader_close(&r);
}

TEST(ports_describe_the_model) {
    reader r = reader_open(1);
    assert_int_equal(proa_model_input_count(r.model), 1);
    assert_int_equal(proa_model_output_count(r.model), 1);
    assert_null(proa_model_input(r.model, 1));
    assert_null(proa_model_output(r.model, 1));
    const proa_port *input = proa_model_input(r.model, 0);
    assert_true(input->dtype == PROA_F32 && input->rank == 4);
    assert_memory_equal(input->shape, ((int64_t[]){-1, 3, 32, -1}), 4 * sizeof(int64_t));

    size_t index;
    proa_error error;
    assert_int_equal(proa_model_find_input(r.model, input->name, &index, NULL), PROA_OK);
    assert_int_equal(index, 0);
    assert_int_equal(proa_model_find_input(r.model, "?", &index, &error), PROA_BAD_INPUT);
    expect_error(&error, PROA_BAD_INPUT, input->name);
    reader_close(&r);
}

TEST(bad_options_are_refused) {
    const size_t size = sizeof(proa_options);
    const struct {
        proa_options options;
        const char *words;
    } cases[] = {
        {{.size = 0}, "PROA_OPTIONS_INIT"},
        {{size, .device = "abacus"}, "no device 'abacus'"},
        {{size, .precision = "fp7"}, "not 'fp7'"},
        {{size, .threads = -2}, "cannot be -2"},
        {{size, .skip_passes = "fuse,melt"}, "no pass 'melt'"},
    };
    EACH_ROW (c, cases) {
        proa_model *model;
        proa_error error;
        assert_true(proa_model_load(LINE_READER, &c->options, &model, &error));
        expect_error(&error, PROA_BAD_ARGUMENT, c->words);
        assert_int_equal(proa_model_load(LINE_READER, &c->options, &model, NULL), error.code);
        assert_null(model);
    }
}

static void expect_refusal(proa_context *context, const proa_tensor *inputs, size_t count,
                           proa_code code, const char *words) {
    proa_error error;
    assert_int_equal(proa_run(context, inputs, count, &error), code);
    expect_error(&error, code, words);
    assert_null(proa_context_output(context, 0));
}

TEST(bad_inputs_are_refused_and_the_context_lives_on) {
    static float pixels[3 * 32 * 8 + 1];
    const int64_t huge = INT64_C(1) << 40;
    const struct {
        proa_tensor image;
        proa_code code;
        const char *words;
    } cases[] = {
        {{pixels, PROA_I32, 4, {1, 3, 32, 8}}, PROA_BAD_INPUT, "its dtype is int32"},
        {{pixels, PROA_DTYPE_COUNT, 4, {1, 3, 32, 8}}, PROA_BAD_INPUT, "is not a dtype"},
        {{pixels, PROA_F32, 3, {3, 32, 8}}, PROA_BAD_INPUT, "takes [?, 3, 32, ?]"},
        {{pixels, PROA_F32, 11, {1, 3, 32, 8}}, PROA_BAD_INPUT, "rank 11"},
        {{pixels, PROA_F32, 4, {1, 2, 32, 8}}, PROA_BAD_INPUT, "its shape is [1, 2, 32, 8]"},
        {{pixels, PROA_F32, 4, {1, 3, 32, -8}}, PROA_BAD_INPUT, "negative"},
        {{pixels, PROA_F32, 4, {1, 3, 32, 0}}, PROA_BAD_INPUT, "smaller than the window"},
        {{pixels, PROA_F32, 4, {huge, 3, 32, huge}}, PROA_BAD_INPUT, "too large"},
        {{pixels, PROA_F32, 4, {huge, 3, 32, 64}}, PROA_BAD_INPUT, "the limit is 16 TiB"},
        {{NULL, PROA_F32, 4, {1, 3, 32, 8}}, PROA_BAD_INPUT, "NULL"},
        {{(char *)pixels + 1, PROA_F32, 4, {1, 3, 32, 8}}, PROA_BAD_INPUT, "not aligned"},
    };
    reader r = reader_open(2);
    uint64_t wanted = read_line(r.context, 1, 40);
    EACH_ROW (c, cases) {
        expect_refusal(r.context, &c->image, 1, c->code, c->words);
        assert_true(wanted && read_line(r.context, 1, 40) == wanted);
    }
    proa_tensor own = {proa_context_output(r.context, 0)->data, PROA_F32, 4, {1, 3, 32, 8}};
    expect_refusal(r.context, &own, 1, PROA_BAD_INPUT, "an output of this context");
    expect_refusal(r.context, NULL, 0, PROA_BAD_INPUT, "takes 1 input, and was given 0");
    expect_refusal(r.context, NULL, 1, PROA_BAD_INPUT, "NULL");
    reader_close(&r);
}

TEST(an_empty_batch_gives_an_empty_output) {
    reader r = reader_open(2);
    assert_int_equal(
        proa_run(r.context, &(proa_tensor){NULL, PROA_F32, 4, {0, 3, 32, 40}}, 1, NULL), PROA_OK);
    assert_int_equal(proa_context_output(r.context, 0)->shape[0], 0);
    reader_close(&r);
}

/* Fails if it has nowhere to note the output. */
static void *allocate_output(void *user, size_t index, const proa_tensor *output, size_t bytes) {
    proa_tensor *mine = user;
    if (!mine || index || output->data) return NULL;
    *mine = *output;
    return mine->data = poisoned(bytes);
}

TEST(outputs_can_go_to_the_callers_memory) {
    reader r = reader_open(2);
    uint64_t wanted = read_line(r.context, 2, 50);
    proa_tensor mine = {0}, image = line_image(2, 50);
    proa_context_set_output_allocator(r.context, allocate_output, &mine);
    assert_int_equal(proa_run(r.context, &image, 1, NULL), PROA_OK);
    assert_ptr_equal(proa_context_output(r.context, 0)->data, mine.data);
    proa_context_set_output_allocator(r.context, allocate_output, NULL);
    expect_refusal(r.context, &image, 1, PROA_NO_MEMORY, "no memory for output");
    proa_context_set_output_allocator(r.context, NULL, NULL);
    assert_true(read_line(r.context, 2, 50) == wanted);
    reader_close(&r);
    assert_true(wanted && hash_tensor(&mine) == wanted);
    free(mine.data);
    free(image.data);
}

TEST(trimming_hands_back_all_memory) {
    reader r = reader_open(2);
    assert_int_equal(proa_context_memory(r.context), 0);
    uint64_t wanted = read_line(r.context, 1, 64);
    size_t held = proa_context_memory(r.context);
    assert_true(wanted && held);
    proa_context_trim(r.context);
    assert_int_equal(proa_context_memory(r.context), 0);
    assert_null(proa_context_output(r.context, 0));
    assert_true(read_line(r.context, 1, 64) == wanted);
    assert_int_equal(proa_context_memory(r.context), held);
    reader_close(&r);
}

TEST(profiling_describes_each_layer) {
    reader r = reader_open(2);
    proa_layer layer;
    uint64_t wanted = read_line(r.context, 1, 64);
    assert_false(proa_context_layer(r.context, 0, &layer));
    proa_context_set_profiling(r.context, true);
    assert_true(wanted && read_line(r.context, 1, 64) == wanted);

    size_t count = 0;
    for (int64_t end = 0; proa_context_layer(r.context, count, &layer); count++) {
        assert_true(*layer.name && *layer.op && layer.bytes > 0 && !layer.output.data);
        assert_true(layer.flops > 0 || !strstr(layer.op, "conv"));
        assert_string_not_equal(layer.kernel, "reference");
        assert_true(layer.start_ns >= end && layer.duration_ns >= 0);
        end = layer.start_ns + layer.duration_ns;
    }
    assert_true(count > 3);
    assert_memory_equal(layer.output.shape, proa_context_output(r.context, 0)->shape,
                        sizeof layer.output.shape);
    assert_int_equal(read_line(r.context, 1, 0), 0);
    assert_false(proa_context_layer(r.context, 0, &layer));
    reader_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_thread_count_gives_the_same_bits),
        cmocka_unit_test(threads_that_share_a_model_give_the_same_bits),
        cmocka_unit_test(ports_describe_the_model),
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(bad_inputs_are_refused_and_the_context_lives_on),
        cmocka_unit_test(an_empty_batch_gives_an_empty_output),
        cmocka_unit_test(outputs_can_go_to_the_callers_memory),
        cmocka_unit_test(trimming_hands_back_all_memory),
        cmocka_unit_test(profiling_describes_each_layer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
