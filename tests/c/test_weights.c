/* <proa/weights.h> on the example line reader. test_train.py has Paddle judge the saved files. */
#include "support/testing.h"

#include <proa/weights.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CLASSES = 96, WIDTH = 8, STEPS = WIDTH / 4, MOST_WEIGHTS = 64 };

static proa_error error;

static proa_weights *open_reader(void) {
    proa_weights *weights;
    EXPECT(!proa_weights_open(LINE_READER, &weights, &error), "%s", error.message);
    assert_in_range(proa_weights_count(weights), 1, MOST_WEIGHTS);
    return weights;
}

/* Runs a model on a fixed line, and frees it. Any further inputs follow the first in `inputs`. */
static void run(proa_model *model, proa_tensor *inputs, float *scores, int64_t classes) {
    float pixels[3 * 32 * WIDTH];
    rng r = {1};
    for (int i = 0; i < PROA_COUNT(pixels); i++) pixels[i] = random_real(&r);
    inputs[0] = (proa_tensor){pixels, PROA_F32, 4, {1, 3, 32, WIDTH}};
    proa_context *context;
    assert_int_equal(proa_context_create(model, &context, &error), PROA_OK);
    assert_int_equal(proa_run(context, inputs, proa_model_input_count(model), &error), PROA_OK);
    assert_int_equal(proa_context_output(context, 0)->shape[2], classes);
    memcpy(scores, proa_context_output(context, 0)->data, STEPS * classes * sizeof(float));
    inputs[0].data = NULL;
    proa_context_free(context);
    proa_model_free(model);
}

static void run_folder(const char *path, float *scores, int64_t classes) {
    proa_model *model;
    EXPECT(!proa_model_load(path, NULL, &model, &error), "%s", error.message);
    run(model, &(proa_tensor){0}, scores, classes);
}

static proa_value *add_line(proa_builder **builder) {
    assert_int_equal(proa_builder_create(builder, &error), PROA_OK);
    return proa_builder_input(*builder, &(proa_port){"x", PROA_F32, 4, {1, 3, 32, WIDTH}});
}

TEST(weights_given_as_inputs_make_the_same_model) {
    proa_weights *weights = open_reader();
    proa_builder *builder;
    proa_value *x = add_line(&builder), *values[MOST_WEIGHTS] = {0};
    proa_tensor inputs[1 + MOST_WEIGHTS];
    size_t count = proa_weights_count(weights), given = 1;
    for (size_t i = 0; i < count; i++) {
        const proa_weight *weight = proa_weights_at(weights, i);
        bool is_statistic = strstr(weight->name, ".w_1") || strstr(weight->name, ".w_2");
        assert_int_equal(weight->is_trainable, !is_statistic);
        assert_int_equal(weight->class_axis, i == count - 2 ? 1 : i == count - 1 ? 0 : -1);
        if (is_statistic) continue;
        proa_port port = {weight->name, PROA_F32, weight->tensor.rank};
        memcpy(port.shape, weight->tensor.shape, sizeof port.shape);
        values[i] = proa_builder_input(builder, &port);
        inputs[given++] = weight->tensor;
    }
    proa_builder_output(builder, "y",
                        proa_builder_import_weights(builder, weights, values, &x, 1).items[0]);
    proa_model *model;
    EXPECT(!proa_builder_compile(builder, NULL, &model, &error), "%s", error.message);
    float got[STEPS * CLASSES], wanted[STEPS * CLASSES];
    run(model, inputs, got, CLASSES);
    run_folder(LINE_READER, wanted, CLASSES);
    for (int i = 0; i < PROA_COUNT(got); i++) assert_float_equal(got[i], wanted[i], 1e-4);
    proa_builder_free(builder);
    proa_weights_free(weights);
}

TEST(a_value_of_another_shape_is_refused) {
    proa_weights *weights = open_reader();
    proa_builder *builder;
    proa_value *x = add_line(&builder), *values[MOST_WEIGHTS] = {x};
    assert_int_equal(proa_builder_import_weights(builder, weights, values, &x, 1).count, 0);
    assert_int_not_equal(proa_builder_status(builder, &error), PROA_OK);
    expect_error(&error, PROA_BAD_ARGUMENT, proa_weights_at(weights, 0)->name);
    proa_builder_free(builder);
    proa_weights_free(weights);
}

static void remove_file(const char *folder, const char *name) {
    char path[128];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    assert_int_equal(unlink(path), 0);
}

TEST(classes_keep_their_odds_when_others_come_and_go) {
    const int64_t sources[] = {0, 40, -1, 7};
    enum { COUNT = PROA_COUNT(sources) };
    char folder[] = "/tmp/proa-weights-XXXXXX";
    assert_non_null(mkdtemp(folder));
    proa_weights *weights = open_reader();
    assert_int_equal(proa_weights_set_classes(weights, (int64_t[]){0, CLASSES}, 2, &error),
                     PROA_BAD_ARGUMENT);
    assert_int_equal(proa_weights_set_classes(weights, sources, COUNT, &error), PROA_OK);
    assert_int_equal(proa_weights_save(weights, folder, &error), PROA_OK);
    proa_weights_free(weights);
    float got[STEPS * COUNT], all[STEPS * CLASSES];
    run_folder(folder, got, COUNT);
    run_folder(LINE_READER, all, CLASSES);
    for (int i = 1; i < COUNT; i++)
        if (sources[i] >= 0)
            assert_float_equal(got[i] / got[0] * all[0] / all[sources[i]], 1, 1e-3);

    assert_int_equal(proa_weights_open(folder, &weights, &error), PROA_OK);
    assert_int_not_equal(proa_weights_save(weights, folder, &error), PROA_OK);
    expect_error(&error, PROA_BAD_ARGUMENT, "the model's own file");
    assert_int_not_equal(proa_weights_save(weights, "", &error), PROA_OK);
    expect_error(&error, PROA_BAD_ARGUMENT, "name is empty");
    proa_weights_free(weights);
    remove_file(folder, "inference.json");
    remove_file(folder, "inference.pdiparams");
    assert_int_equal(rmdir(folder), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weights_given_as_inputs_make_the_same_model),
        cmocka_unit_test(a_value_of_another_shape_is_refused),
        cmocka_unit_test(classes_keep_their_odds_when_others_come_and_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
