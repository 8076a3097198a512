/* The builder's errors, the verifier and the printer. */
#include "support/trial.h"

#include <stdlib.h>
#include <string.h>

#define AWKWARD_NAME "a\"b\\c\nd"

/* x, then sigmoid, then the sum of that and a constant. */
static proa_graph *small_graph(void) {
    proa_graph *graph = proa_graph_create();
    EXPECT(graph, "no graph");
    graph->origin = AWKWARD_NAME;
    proa_value *x = proa_add_input(graph, AWKWARD_NAME, PROA_F32, 2, (int64_t[]){4, 3});
    proa_tensor three = {(float[]){1, 2, 3}, PROA_F32, 1, {3}};
    proa_value *constant = proa_add_constant(graph, AWKWARD_NAME, &three);
    x = proa_binary(graph, PROA_ADD, proa_unary(graph, PROA_SIGMOID, x), constant);
    proa_add_output(graph, AWKWARD_NAME, x);
    assert_int_equal(proa_graph_verify(graph), PROA_OK);
    return graph;
}

/* ---- The verifier ---- */

enum fault {
    USE_BEFORE_DEFINITION,
    EXTRA_USE,
    EXTRA_USE_OF_CONSTANT,
    WRONG_DTYPE,
    WRONG_SHAPE,
    WRONG_PRODUCER,
    BROKEN_LINK,
    WRONG_LAST_NODE,
    EARLY_REGISTER,
    NEGATIVE_REGISTER,
    EMPTY_CHAIN,
    MISSING_CHAIN,
    MISCOUNTED_CHAIN_INPUTS,
    CHAIN_ON_A_COPY
};

static void plant(proa_graph *graph, enum fault fault) {
    proa_node *first = graph->body.first, *last = graph->body.last;
    proa_chain *chain = (proa_chain *)last->chain;
    switch (fault) {
    case USE_BEFORE_DEFINITION: first->operands[0] = last->results[0]; break;
    case EXTRA_USE: first->results[0]->uses++; break;
    case EXTRA_USE_OF_CONSTANT: graph->constants->uses++; break;
    case WRONG_DTYPE: last->results[0]->type.dtype = PROA_F64; break;
    case WRONG_SHAPE: last->results[0]->type.dims[0] = graph->dims.one; break;
    case WRONG_PRODUCER: last->results[0]->producer = first; break;
    case BROKEN_LINK: last->previous = NULL; break;
    case WRONG_LAST_NODE: graph->body.last = first; break;
    case EARLY_REGISTER: chain->code[0].y = 2; break;
    case NEGATIVE_REGISTER: chain->code[0].x = -1; break;
    case EMPTY_CHAIN: chain->length = 0; break;
    case MISSING_CHAIN: last->chain = NULL; break;
    case MISCOUNTED_CHAIN_INPUTS: chain->input_count = 3; break;
    case CHAIN_ON_A_COPY: first->op = &proa_op_copy; break;
    }
}

TEST(the_verifier_catches_planted_faults) {
    static const char *const messages[] = {
        [USE_BEFORE_DEFINITION] = "is not defined here",
        [EXTRA_USE] = "wrong use count",
        [EXTRA_USE_OF_CONSTANT] = "wrong use count",
        [WRONG_DTYPE] = "wrong type",
        [WRONG_SHAPE] = "wrong shape",
        [WRONG_PRODUCER] = "defined twice",
        [BROKEN_LINK] = "badly linked",
        [WRONG_LAST_NODE] = "badly linked",
        [EARLY_REGISTER] = "register",
        [NEGATIVE_REGISTER] = "register",
        [EMPTY_CHAIN] = "bad chain",
        [MISSING_CHAIN] = "bad chain",
        [MISCOUNTED_CHAIN_INPUTS] = "bad chain",
        [CHAIN_ON_A_COPY] = "cannot have a chain",
    };
    for (int fault = 0; fault < PROA_COUNT(messages); fault++) {
        set_case("fault %d", fault);
        proa_graph *graph = small_graph();
        plant(graph, (enum fault)fault);
        proa_graph_verify(graph);
        expect_error(&graph->error, PROA_INTERNAL, messages[fault]);
        proa_graph_free(graph);
    }
}

/* Inference adds checks. At a power of two the list is full, and each node would copy all of it. */
TEST(the_verifier_leaves_the_checks_alone) {
    proa_graph *graph = proa_graph_create();
    proa_value *x = proa_add_input(graph, "x", PROA_F32, 1, (int64_t[]){-1});
    proa_value *y = proa_add_input(graph, "y", PROA_F32, 1, (int64_t[]){-1});
    while (graph->check_count < 64) proa_binary(graph, PROA_ADD, x, y);
    const proa_check *checks = graph->checks;
    assert_int_equal(proa_graph_verify(graph), PROA_OK);
    assert_int_equal(graph->check_count, 64);
    assert_ptr_equal(graph->checks, checks);
    proa_graph_free(graph);
}

/* ---- Building ---- */

TEST(building_keeps_the_first_error) {
    proa_graph *graph = small_graph();
    proa_value *x = graph->body.inputs[0];
    graph->origin = "first";
    proa_value *bad = proa_binary(graph, PROA_ADD, x, proa_swap_last_axes(graph, x));
    assert_null(bad);
    graph->origin = "second";
    assert_null(proa_concat(graph, (proa_value *[]){x, proa_swap_last_axes(graph, bad)}, 2, 7));
    assert_null(proa_clamp(graph, proa_slice(graph, bad, 0, NULL, NULL, 1), 0, 1));
    expect_error(&graph->error, PROA_BAD_MODEL, "first: the shapes do not broadcast");
    proa_graph_free(graph);
}

TEST(arithmetic_on_shapes_gives_dims) {
    proa_graph *graph = proa_graph_create();
    proa_dims *dims = &graph->dims;
    proa_dim *sides[] = {proa_dim_symbol(dims), proa_dim_symbol(dims)}, *known[PROA_MAX_RANK];
    proa_value *size = proa_dims_vector(graph, PROA_I64, sides, 2);
    size = proa_binary(graph, PROA_MULTIPLY, size, proa_scalar(graph, PROA_I64, 3));
    size = proa_slice(graph, size, 0, dims->one, proa_dim_constant(dims, 2), -1);
    assert_int_equal(proa_known_dims(graph, size, known), 2);
    assert_ptr_equal(known[0], proa_dim_linear(dims, sides[1], 3, 0));
    assert_ptr_equal(known[1], proa_dim_linear(dims, sides[0], 3, 0));
    proa_graph_free(graph);
}

/* ---- Printing ---- */

static char *printed(void (*print)(FILE *, const proa_graph *)) {
    proa_graph *graph = small_graph();
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    print(out, graph);
    fclose(out);
    proa_graph_free(graph);
    return text;
}

#define ESCAPED_NAME "a\\\"b\\\\c?d"

TEST(the_printer_escapes_names) {
    char *text = printed(proa_graph_print);
    assert_string_equal(
        text, "%0 = input \"" ESCAPED_NAME "\" : float32[4, 3]\n"
              "%1 = constant \"" ESCAPED_NAME "\" : float32[3]\n"
              "%2 = map(%0) { t1 = sigmoid(%0) } : float32[4, 3]  # " ESCAPED_NAME "\n"
              "%3 = map(%2, %1) { t1 = add(%2, %1) } : float32[4, 3]  # " ESCAPED_NAME "\n"
              "output \"" ESCAPED_NAME "\" = %3\n");
    free(text);

    text = printed(proa_graph_print_dot);
    assert_non_null(strstr(text, "v0 [shape=ellipse, label=\"" ESCAPED_NAME "\\nfloat32[4, 3]\"]"));
    assert_non_null(strstr(text, "v2 [label=\"sigmoid\\n" ESCAPED_NAME "\\nfloat32[4, 3]\"]"));
    assert_null(strstr(text, "a\"b"));
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_verifier_catches_planted_faults),
        cmocka_unit_test(the_verifier_leaves_the_checks_alone),
        cmocka_unit_test(building_keeps_the_first_error),
        cmocka_unit_test(arithmetic_on_shapes_gives_dims),
        cmocka_unit_test(the_printer_escapes_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
