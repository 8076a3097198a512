/* The public builder. */
#include "support/reader.h"

#define OPERAND(value)                                                                             \
    {                                                                                              \
        .count = 1, .values = (proa_value *[]) {                                                   \
            value                                                                                  \
        }                                                                                          \
    }
#define INTEGER(key, number)                                                                       \
    {                                                                                              \
        key, 1, .integers = (int64_t[]) {                                                          \
            number                                                                                 \
        }                                                                                          \
    }
#define OP(builder, name, ...)                                                                     \
    proa_builder_op(builder, name, (proa_arg[]){__VA_ARGS__},                                      \
                    sizeof(proa_arg[]){__VA_ARGS__} / sizeof(proa_arg))

static proa_builder *new_builder(void) {
    proa_builder *builder;
    assert_int_equal(proa_builder_create(&builder, NULL), PROA_OK);
    return builder;
}

static proa_value *matrix_input(proa_builder *builder) {
    return proa_builder_input(builder, &(proa_port){"x", PROA_F32, 2, {-1, 2}});
}

/* Frees the builder. */
static reader compile(proa_builder *builder) {
    reader r;
    proa_error error;
    EXPECT(!proa_builder_compile(builder, NULL, &r.model, &error), "%s", error.message);
    proa_builder_free(builder);
    assert_int_equal(proa_context_create(r.model, &r.context, NULL), PROA_OK);
    return r;
}

TEST(a_built_model_runs) {
    proa_builder *b = new_builder();
    proa_value *x = matrix_input(b);
    proa_value *floor = proa_builder_constant(b, &(proa_tensor){(float[]){0, 3}, PROA_F32, 1, {2}});
    x = OP(b, "max", OPERAND(x), OPERAND(floor)).items[0];
    x = OP(b, "scale", OPERAND(x), {"bias", 1, .reals = (double[]){0.5}}).items[0];
    proa_values columns = OP(b, "split", OPERAND(x), INTEGER(NULL, 2), INTEGER("axis", 1));
    assert_int_equal(columns.count, 2);
    x = OP(b, "sum", {.count = 2, .values = columns.items}).items[0];
    proa_port type = proa_value_type(x);
    assert_true(type.dtype == PROA_F32 && type.rank == 2);
    assert_true(type.shape[0] == -1 && type.shape[1] == 1);
    proa_builder_output(b, "y", x);

    reader r = compile(b);
    proa_tensor input = {(float[]){-1, 2, 5, 7}, PROA_F32, 2, {2, 2}};
    assert_int_equal(proa_run(r.context, &input, 1, NULL), PROA_OK);
    assert_memory_equal(proa_context_output(r.context, 0)->data, ((float[]){4, 13}),
                        2 * sizeof(float));
    reader_close(&r);
}

TEST(an_input_may_follow_a_size_that_depends_on_data) {
    proa_builder *b = new_builder();
    proa_builder_output(b, "places", OP(b, "nonzero", OPERAND(matrix_input(b))).items[0]);
    proa_value *late = proa_builder_input(b, &(proa_port){"late", PROA_F32, 1, {-1}});
    proa_builder_output(b, "negated", OP(b, "negative", OPERAND(late)).items[0]);

    reader r = compile(b);
    float data[] = {0, 2, 5, 7};
    proa_tensor inputs[] = {{data, PROA_F32, 2, {2, 2}}, {data, PROA_F32, 1, {4}}};
    assert_int_equal(proa_run(r.context, inputs, 2, NULL), PROA_OK);
    assert_int_equal(proa_context_output(r.context, 0)->shape[0], 3);
    assert_true(((float *)proa_context_output(r.context, 1)->data)[3] == -7);
    reader_close(&r);
}

TEST(the_first_error_is_kept) {
    proa_builder *b = new_builder();
    proa_value *x = matrix_input(b);
    proa_builder_set_label(b, "head.c:7");
    proa_values failed = OP(b, "softmax", OPERAND(x), INTEGER("axis", 2));
    assert_true(!failed.count && !failed.items[0]);
    proa_builder_output(b, "y", OP(b, "relu", OPERAND(failed.items[0])).items[0]);
    proa_model *model;
    proa_error error;
    assert_int_equal(proa_builder_compile(b, NULL, &model, &error), PROA_BAD_ARGUMENT);
    expect_error(&error, PROA_BAD_ARGUMENT, "softmax at head.c:7: there is no axis 2 at rank 2");
    assert_null(model);
    proa_builder_free(b);
}

TEST(an_op_needs_a_name) {
    proa_builder *b = new_builder();
    assert_int_equal(proa_builder_op(b, NULL, NULL, 0).count, 0);
    proa_error error;
    assert_int_equal(proa_builder_status(b, &error), PROA_BAD_ARGUMENT);
    expect_error(&error, PROA_BAD_ARGUMENT, "it needs a name");
    proa_builder_free(b);
}

TEST(a_value_of_another_builder_is_refused) {
    proa_builder *b = new_builder(), *other = new_builder();
    proa_builder_output(b, "y", matrix_input(other));
    proa_error error;
    assert_int_equal(proa_builder_status(b, &error), PROA_BAD_ARGUMENT);
    expect_error(&error, PROA_BAD_ARGUMENT, "another builder");
    proa_builder_free(b);
    proa_builder_free(other);
}

/* The sanitizers judge this too. */
TEST(every_op_takes_or_refuses_any_operands) {
    const char *name;
    for (size_t i = 0; (name = proa_builder_op_name(i)); i++) {
        for (int trial = 0; trial < 5 * 6; trial++) {
            set_case("%s, trial %d", name, trial);
            proa_builder *b = new_builder();
            proa_port port = {"x", PROA_F32, trial / 6, {2, 2, 2, 2}};
            proa_arg x = OPERAND(proa_builder_input(b, &port));
            proa_values results =
                proa_builder_op(b, name, (proa_arg[]){x, x, x, x, x}, (size_t)trial % 6);
            proa_code code = proa_builder_status(b, NULL);
            EXPECT(code != PROA_INTERNAL && !code == !!results.items[0], "the code is %d", code);
            proa_builder_free(b);
        }
    }
}

TEST(every_op_takes_or_refuses_sparse_operands) {
    const char *name;
    for (size_t i = 0; (name = proa_builder_op_name(i)); i++) {
        for (int trial = 0; trial < 3 * 8; trial++) {
            set_case("%s, trial %d", name, trial);
            proa_builder *b = new_builder();
            proa_port port = {"x", PROA_F32, 2, {2, 2}, (proa_form)(1 + trial / 8), PROA_I64};
            proa_arg x = OPERAND(proa_builder_input(b, &port));
            proa_arg y = OPERAND(proa_builder_input(b, &(proa_port){"y", PROA_F32, 2, {2, 2}}));
            int mix = trial % 8;
            proa_arg args[] = {mix > 3 ? y : x, mix % 2 ? y : x, x};
            proa_values results = proa_builder_op(b, name, args, mix ? 2 + (size_t)mix / 2 % 2 : 1);
            proa_code code = proa_builder_status(b, NULL);
            EXPECT(code != PROA_INTERNAL && !code == !!results.items[0], "the code is %d", code);
            proa_builder_free(b);
        }
    }
}

TEST(a_sparse_port_is_a_run_of_dense_ones) {
    proa_builder *b = new_builder();
    proa_value *x =
        proa_builder_input(b, &(proa_port){"x", PROA_F32, 2, {-1, 3}, PROA_CSR, PROA_I32});
    proa_builder_output(b, "y", OP(b, "csr_to_coo_sp", OPERAND(x)).items[0]);

    reader r = compile(b);
    const proa_port *cols = proa_model_input(r.model, 1), *indices = proa_model_output(r.model, 0);
    assert_string_equal(cols->name, "x.cols");
    assert_string_equal(cols->whole->name, "x");
    assert_true(cols->form == PROA_DENSE && cols->whole->form == PROA_CSR);
    assert_true(indices->whole->form == PROA_COO && indices->whole->shape[1] == 3);
    int32_t columns[] = {2, 0, 1};
    proa_tensor inputs[] = {{(int32_t[]){0, 1, 3}, PROA_I32, 1, {3}},
                            {columns, PROA_I32, 1, {3}},
                            {(float[]){5, 6, 7}, PROA_F32, 1, {3}},
                            {(int64_t[]){2, 3}, PROA_I64, 1, {2}}};
    assert_int_equal(proa_run(r.context, inputs, 4, NULL), PROA_OK);
    assert_memory_equal(proa_context_output(r.context, 0)->data, ((int32_t[]){0, 1, 1, 2, 0, 1}),
                        6 * sizeof(int32_t));
    columns[1] = 3;
    proa_error error;
    assert_int_equal(proa_run(r.context, inputs, 4, &error), PROA_BAD_INPUT);
    expect_error(&error, PROA_BAD_INPUT, "input 'x': entry 1 has column 3, on an axis of size 3");
    reader_close(&r);
}

TEST(a_called_model_gives_what_it_gives_alone) {
    reader alone = reader_open(1);
    uint64_t wanted = read_line(alone.context, 2, 67);
    proa_builder *b = new_builder();
    proa_value *line = proa_builder_input(b, proa_model_input(alone.model, 0));
    proa_builder_output(b, "y", proa_builder_call(b, alone.model, &line, 1).items[0]);
    reader_close(&alone);

    reader r = compile(b);
    assert_true(wanted && read_line(r.context, 2, 67) == wanted);
    reader_close(&r);
}

TEST(an_imported_model_can_be_looked_into_and_run_on_any_threads) {
    reader alone = reader_open(1);
    uint64_t wanted = read_line(alone.context, 2, 67);
    proa_builder *b = new_builder();
    proa_value *line = proa_builder_input(b, proa_model_input(alone.model, 0));
    reader_close(&alone);
    proa_value *y = proa_builder_import(b, LINE_READER, &line, 1).items[0];
    assert_null(proa_value_operand(y, "matmul", 0));
    assert_null(proa_value_operand(y, "softmax", 1));
    assert_null(proa_value_operand(line, "softmax", 0));
    proa_value *logits = proa_value_operand(y, "softmax", 0);
    proa_builder_output(b, "y", OP(b, "softmax", OPERAND(logits), INTEGER("axis", 2)).items[0]);

    reader r = compile(b);
    for (int threads = 0; threads < 8; threads += 2) {
        proa_context_set_threads(r.context, threads);
        assert_true(wanted && read_line(r.context, 2, 67) == wanted);
    }
    reader_close(&r);

    proa_error error;
    proa_builder_import(b = new_builder(), LINE_READER, NULL, 0);
    assert_int_not_equal(proa_builder_status(b, &error), PROA_OK);
    expect_error(&error, PROA_BAD_ARGUMENT, "another number of inputs: 1, not 0");
    proa_builder_free(b);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_built_model_runs),
        cmocka_unit_test(an_input_may_follow_a_size_that_depends_on_data),
        cmocka_unit_test(the_first_error_is_kept),
        cmocka_unit_test(an_op_needs_a_name),
        cmocka_unit_test(a_value_of_another_builder_is_refused),
        cmocka_unit_test(every_op_takes_or_refuses_any_operands),
        cmocka_unit_test(every_op_takes_or_refuses_sparse_operands),
        cmocka_unit_test(a_sparse_port_is_a_run_of_dense_ones),
        cmocka_unit_test(a_called_model_gives_what_it_gives_alone),
        cmocka_unit_test(an_imported_model_can_be_looked_into_and_run_on_any_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
