/* Branches, loops, arrays and sizes that depend on data. */
#include "ops/control.h"
#include "ops/math.h"
#include "support/loops.h"

#include <string.h>

TEST(control_flow_agrees_with_the_same_work_unrolled) {
    for (int seed = 0; seed < 400; seed++) {
        recipe unrolled = random_loops(seed, UNROLLED), rolled = random_loops(seed, ROLLED);
        set_case("seed %d", seed);
        trial *wanted = trial_of_reference(&unrolled);
        for (int with_passes = 0; with_passes < 2; with_passes++) {
            trial *t = trial_compile(&rolled, best_device(), with_passes ? NULL : all_passes());
            trial_run(t, 1);
            expect_same_outputs(t, wanted, 1e-5);
            /* A second run finds sizes and blocks as the first left them. */
            assert_int_equal(
                proa_run(t->context, t->net.inputs, (size_t)t->net.graph->body.input_count, NULL),
                PROA_OK);
            expect_same_outputs(t, wanted, 1e-5);
            trial_free(t);
        }
        trial_free(wanted);
    }
}

/* ---- A loop that never ends ---- */

static void build_endless_turn(proa_graph *graph, proa_value *const *arguments,
                               proa_value **results, void *x) {
    results[0] = proa_scalar(graph, PROA_BOOL, 1);
    results[1] = proa_binary(graph, PROA_ADD, arguments[0], proa_matmul(graph, x, x));
}

static void build_endless(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_value *x = net_input(n, SHAPE(4, 4)), *carried = x;
    proa_build_while(n->graph, proa_scalar(n->graph, PROA_BOOL, 1), build_endless_turn, x, &carried,
                     1);
    net_output(n, carried);
}

TEST(a_turn_neither_repeats_invariant_work_nor_copies_what_it_updates) {
    trial *t = trial_compile(&(recipe){.build = build_endless}, best_device(), NULL);
    const proa_node *loop = t->net.graph->body.first;
    while (loop->op != &proa_op_while) loop = loop->next;
    const proa_region *body = loop->regions[0];
    PROA_EACH_NODE (node, body) assert_ptr_not_equal(node->op, &proa_op_matmul);
    assert_ptr_equal(body->outputs[1].value->storage.base, body->inputs[0]);
    trial_free(t);
}

static bool count_down(void *left) {
    return !--*(int *)left;
}

TEST(a_run_can_be_cancelled_again_and_again) {
    trial *t = trial_compile(&(recipe){.build = build_endless}, best_device(), NULL);
    proa_error error;
    assert_int_equal(proa_context_from_plan(&t->plan, 1, &t->context, &error), PROA_OK);
    for (int polls = 1; polls < 20; polls++) {
        proa_context_set_interrupt(t->context, count_down, &(int){polls});
        assert_int_equal(proa_run(t->context, t->net.inputs, 1, &error), PROA_CANCELLED);
        expect_error(&error, PROA_CANCELLED, "cancelled");
        assert_null(proa_context_output(t->context, 0));
    }
    trial_free(t);
}

/* ---- Bad data ---- */

static void build_sized_by_data(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    proa_value *x = net_input(n, SHAPE(1));
    proa_dim *size = proa_dim_of(n->graph, proa_cast(n->graph, x, PROA_I64));
    net_output(n, proa_broadcast(n->graph, x, (proa_dim *[]){size, size}, 2));
}

TEST(a_bad_size_in_the_data_fails_only_that_run) {
    static const struct {
        float size;
        proa_code code;
        const char *words;
    } rows[] = {{3, PROA_OK, ""},
                {-1, PROA_BAD_INPUT, "negative"},
                {-1, PROA_BAD_INPUT, "negative"},
                {1e30f, PROA_BAD_INPUT, "too large"},
                {1e8f, PROA_BAD_INPUT, "the limit is 16 TiB"},
                {0, PROA_OK, ""},
                {3, PROA_OK, ""}};
    trial *t = trial_compile(&(recipe){.build = build_sized_by_data}, best_device(), NULL);
    proa_error error;
    assert_int_equal(proa_context_from_plan(&t->plan, 1, &t->context, &error), PROA_OK);
    EACH_ROW (row, rows) {
        memcpy(t->net.inputs[0].data, &row->size, sizeof(float));
        assert_int_equal(proa_run(t->context, t->net.inputs, 1, &error), row->code);
        if (row->code)
            expect_error(&error, row->code, row->words);
        else
            assert_int_equal(proa_context_output(t->context, 0)->shape[1], (int)row->size);
    }
    trial_free(t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(control_flow_agrees_with_the_same_work_unrolled),
        cmocka_unit_test(a_turn_neither_repeats_invariant_work_nor_copies_what_it_updates),
        cmocka_unit_test(a_run_can_be_cancelled_again_and_again),
        cmocka_unit_test(a_bad_size_in_the_data_fails_only_that_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
