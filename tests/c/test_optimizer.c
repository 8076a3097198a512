/* <proa/step.h>, as a program in C uses it. tests/python compares the methods with Paddle's. */
#include "support/testing.h"
#include "train/formulas.h"

#include <math.h>
#include <proa/step.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 6, WIDTH = 3 };

static float first_table[WORDS][WIDTH] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {1, 1, 0}, {7, 8, 9}};
static const proa_parameter parameters[] = {
    {"table", {first_table, PROA_F32, 2, {WORDS, WIDTH}}},
    {"weights", {(float[]){0.5f, -0.5f, 0.25f}, PROA_F32, 1, {WIDTH}}, .skips_decay = true}};

static proa_value *score_words(void *user, proa_builder *b, proa_value *const *p) {
    (void)user;
    proa_value *words = proa_builder_input(b, &(proa_port){"words", PROA_I64, 1, {-1}});
    proa_value *wanted = proa_builder_input(b, &(proa_port){"wanted", PROA_F32, 1, {-1}});
    proa_value *scores = binary(b, "matmul", rows_at(b, p[0], words), p[1]);
    proa_builder_output(b, "scores", scores);
    return binary(b, "mse_loss", scores, wanted);
}

static const proa_problem problem = {parameters, PROA_COUNT(parameters), score_words};
static const proa_tensor batch[] = {{(int64_t[]){0, 3, 1, 3}, PROA_I64, 1, {4}},
                                    {(float[]){1, -1, 2, -1}, PROA_F32, 1, {4}}};

static proa_optimizer *new_optimizer(void) {
    proa_step_options options = PROA_STEP_OPTIONS_INIT;
    options.learning_rate = 0.05;
    proa_optimizer *optimizer;
    proa_error error;
    EXPECT(!proa_optimizer_create(&problem, &options, NULL, &optimizer, &error), "%s",
           error.message);
    return optimizer;
}

static proa_step_report take_steps(proa_optimizer *optimizer, int count) {
    proa_step_report report;
    proa_error error;
    while (count--)
        EXPECT(!proa_optimizer_step(optimizer, batch, 2, &report, &error), "%s", error.message);
    return report;
}

TEST(it_fits_the_scores_and_leaves_the_other_rows) {
    proa_optimizer *optimizer = new_optimizer();
    assert_string_equal(proa_optimizer_input(optimizer, 1)->name, "wanted");
    assert_null(proa_optimizer_input(optimizer, 2));
    assert_null(proa_optimizer_output(optimizer, 0));
    assert_true(take_steps(optimizer, 1).loss == (0.25 + 1 + 6.25 + 1) / 4);
    assert_true(take_steps(optimizer, 300).loss < 1e-8);
    assert_true(fabsf(((float *)proa_optimizer_output(optimizer, 0)->data)[2] - 2) < 1e-3);
    assert_null(proa_optimizer_output(optimizer, 1));

    float table[WORDS][WIDTH];
    assert_int_equal(proa_optimizer_read(optimizer, 0, table, NULL), PROA_OK);
    assert_memory_equal(table[4], first_table[4], sizeof table[4]);
    assert_int_equal(proa_optimizer_read(optimizer, 2, table, NULL), PROA_BAD_ARGUMENT);
    assert_int_equal(proa_optimizer_step(optimizer, NULL, 0, NULL, NULL), PROA_BAD_INPUT);
    assert_int_equal(proa_optimizer_steps(optimizer), 301);
    proa_optimizer_free(optimizer);
}

TEST(each_phase_can_be_profiled) {
    proa_optimizer *optimizer = new_optimizer();
    proa_context *update = proa_optimizer_context(optimizer, PROA_UPDATE_PHASE);
    proa_context *gradients = proa_optimizer_context(optimizer, PROA_GRADIENT_PHASE);
    proa_context_set_profiling(update, true);
    take_steps(optimizer, 1);
    proa_layer layer;
    assert_true(proa_context_layer(update, 0, &layer));
    assert_false(proa_context_layer(gradients, 0, &layer));
    proa_optimizer_free(optimizer);
}

TEST(a_state_need_not_be_aligned) {
    proa_optimizer *first = new_optimizer(), *second = new_optimizer();
    take_steps(first, 3);
    size_t size = proa_optimizer_state_size(first);
    char *memory = poisoned(size + 1);
    assert_false(proa_optimizer_export(first, NULL, NULL) ||
                 proa_optimizer_export(first, memory + 1, NULL) ||
                 proa_optimizer_import(second, memory + 1, size, NULL));
    assert_true(take_steps(first, 2).loss == take_steps(second, 2).loss);
    free(memory);
    proa_optimizer_free(first);
    proa_optimizer_free(second);
}

/* `user` counts the calls, and each builds something else. */
static proa_value *waver(void *user, proa_builder *b, proa_value *const *p) {
    int call = ++*(int *)user;
    proa_value *words = proa_builder_input(b, &(proa_port){"words", PROA_I64, 1, {-1}});
    return call == 1 ? rows_at(b, p[0], words) : call == 2 ? p[0] : NULL;
}

TEST(a_loss_that_cannot_be_trained_is_refused) {
    proa_optimizer *optimizer;
    proa_error error;
    proa_problem wavering = {parameters, 1, waver, &(int){0}};
    assert_int_not_equal(proa_optimizer_create(&wavering, NULL, NULL, &optimizer, &error), PROA_OK);
    expect_error(&error, PROA_BAD_ARGUMENT, "the same each time");
    assert_int_not_equal(proa_optimizer_create(&wavering, NULL, NULL, &optimizer, &error), PROA_OK);
    expect_error(&error, PROA_BAD_ARGUMENT, "no loss was built");
    assert_int_not_equal(
        proa_optimizer_create(&problem, &(proa_step_options){0}, NULL, &optimizer, &error),
        PROA_OK);
    expect_error(&error, PROA_BAD_ARGUMENT, "PROA_STEP_OPTIONS_INIT");
    assert_null(optimizer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_fits_the_scores_and_leaves_the_other_rows),
        cmocka_unit_test(each_phase_can_be_profiled),
        cmocka_unit_test(a_state_need_not_be_aligned),
        cmocka_unit_test(a_loss_that_cannot_be_trained_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
