/* No pass changes what a graph computes, and each does its job. */
#include "ops/indexing.h"
#include "passes/passes.h"
#include "support/generator.h"

#include <stdlib.h>
#include <string.h>

static void expect_agreement(const recipe *r, const trial *wanted, const proa_device *device,
                             const char *skip) {
    set_case("seed %d, without '%s'", r->variant, skip);
    trial *got = trial_compile(r, device, skip);
    trial_run(got, 1);
    expect_same_outputs(got, wanted, 1e-4);
    trial_free(got);
}

/* Set PROA_TEST_GRAPHS for a longer search. */
TEST(random_graphs_agree_with_any_passes) {
    const char *setting = getenv("PROA_TEST_GRAPHS");
    for (int seed = 0; seed < (setting ? strtol(setting, NULL, 10) : 400); seed++) {
        recipe r = random_recipe(seed);
        set_case("seed %d", seed);
        trial *wanted = trial_of_reference(&r);
        expect_agreement(&r, wanted, reference_device(), "");
        EACH_DEVICE (device) expect_agreement(&r, wanted, device, "");
        for (size_t i = 0; proa_pass_name(i); i++)
            expect_agreement(&r, wanted, best_device(), proa_pass_name(i));
        expect_agreement(&r, wanted, best_device(), all_passes());
        trial_free(wanted);
    }
}

/* ---- Each pass does its job ---- */

static proa_value *pointwise(net *n, proa_value *x) {
    return net_conv(n, &proa_op_conv, x, 4, 1, (span[]){{.size = 1}, {.size = 1}});
}

static proa_value *relu(net *n, proa_value *x) {
    return proa_clamp(n->graph, x, 0, 1000);
}

static proa_value *add(net *n, proa_value *x, proa_value *y) {
    return proa_binary(n->graph, PROA_ADD, x, y);
}

static proa_value *matmul(net *n, proa_value *a, proa_value *b) {
    return proa_build(n->graph, &proa_op_matmul, (proa_value *[]){a, b}, 2, NULL);
}

static proa_value *unused_branch(net *n, proa_value *x) {
    pointwise(n, pointwise(n, x));
    return relu(n, x);
}

static proa_value *computed_weights(net *n, proa_value *x) {
    return matmul(n, x, relu(n, net_weights(n, SHAPE(6, 6))));
}

static proa_value *twins(net *n, proa_value *x) {
    return matmul(n, relu(n, x), relu(n, x));
}

static proa_value *identities(net *n, proa_value *x) {
    x = proa_swap_last_axes(n->graph, proa_swap_last_axes(n->graph, x));
    return relu(n, proa_affine(n->graph, proa_affine(n->graph, x, 2, 0), 0.5, 0));
}

static proa_value *batch_norm(net *n, proa_value *x) {
    x = pointwise(n, x);
    x = proa_binary(n->graph, PROA_MULTIPLY, x, net_weights(n, SHAPE(4, 1, 1)));
    return proa_affine(n->graph, add(n, x, net_weights(n, SHAPE(4, 1, 1))), 2, 1);
}

/* Scaling the first product's weights must leave the second's alone. */
static proa_value *shared_weights(net *n, proa_value *x) {
    proa_value *weights = net_weights(n, SHAPE(6, 6));
    return matmul(n, proa_affine(n->graph, matmul(n, x, weights), 3, 0), weights);
}

static proa_value *self_attention(net *n, proa_value *x) {
    proa_value *scores = matmul(n, x, proa_swap_last_axes(n->graph, x));
    scores = proa_affine(n->graph, scores, 0.125, 0);
    return matmul(n, proa_build(n->graph, &proa_op_softmax, &scores, 1, &(proa_attrs){.axis = 3}),
                  x);
}

static proa_value *residual(net *n, proa_value *x) {
    return relu(n, add(n, relu(n, pointwise(n, x)), x));
}

static proa_value *pyramid(net *n, proa_value *x) {
    proa_value *coarse = net_upsample(n, net_input(n, SHAPE(1, 4, 3, 3)), 2);
    return add(n, pointwise(n, x), coarse);
}

static proa_value *mean_through_views(net *n, proa_value *x) {
    x = relu(n, proa_swap_last_axes(n->graph, add(n, x, x)));
    return proa_build(n->graph, &proa_op_reduce, &x, 1,
                      &(proa_attrs){.reduce = {8, PROA_REDUCE_MEAN}});
}

static proa_value *probabilities_of(net *n, proa_value *x) {
    proa_value *operands[] = {x, net_weights(n, SHAPE(6, 19))};
    x = proa_build(n->graph, &proa_op_matmul, operands, 2, NULL);
    return proa_build(n->graph, &proa_op_softmax, &x, 1, &(proa_attrs){.axis = 3});
}

static proa_value *peak_of(net *n, proa_value *x) {
    return proa_build(n->graph, &proa_op_reduce, &x, 1,
                      &(proa_attrs){.reduce = {8, PROA_REDUCE_MAX}});
}

static proa_value *best_class(net *n, proa_value *x) {
    x = probabilities_of(n, x);
    net_output(n, proa_build(n->graph, &proa_op_arg_reduce, &x, 1,
                             &(proa_attrs){.scan = {3, PROA_REDUCE_MAX}}));
    return peak_of(n, x);
}

static proa_value *every_class(net *n, proa_value *x) {
    net_output(n, x = probabilities_of(n, x));
    return peak_of(n, x);
}

typedef struct pass_case {
    const char *pass;
    proa_value *(*build)(net *n, proa_value *x);
    const char *labels; /* of the nodes that are left when it alone has run */
} pass_case;

static void build_case(net *n, const void *row, int variant) {
    (void)variant;
    net_output(n, ((const pass_case *)row)->build(n, net_input(n, SHAPE(1, 4, 6, 6))));
}

TEST(each_pass_does_its_job) {
    static const pass_case cases[] = {
        {"dead_code", unused_branch, "clamp"},
        {"fold_constants", computed_weights, "matmul"},
        {"common_subexpressions", twins, "clamp matmul"},
        {"simplify", identities, "clamp"},
        {"fold_affines", batch_norm, "conv"},
        {"fold_affines", shared_weights, "matmul matmul"},
        {"attention", self_attention, "transpose attention"},
        {"likeliest", best_class, "likeliest slice cast slice"},
        {"likeliest", every_class, "matmul softmax reduce"},
        {"fuse", residual, "conv+clamp+add+clamp"},
        {"fuse", pyramid, "conv+add"},
        {"fuse", mean_through_views, "transpose add+clamp+reduce"},
    };
    EACH_ROW (c, cases) {
        char others[512];
        snprintf(others, sizeof others, "%s", all_passes());
        memset(strstr(others, c->pass), ',', strlen(c->pass));
        recipe r = {build_case, .row = c};
        trial *wanted = trial_of_reference(&r), *got = trial_compile(&r, best_device(), others);
        set_case("%s", c->labels);
        expect_labels(got->net.graph, c->labels);
        trial_run(got, 1);
        expect_same_outputs(got, wanted, 1e-5);
        trial_free(got);
        trial_free(wanted);
    }
}

/* Two convolutions are joined, and a slice of that is convolved, scaled by its mean, and convolved.
 */
static proa_value *branches(net *n, proa_value *x) {
    proa_value *parts[2] = {pointwise(n, x)};
    parts[1] = pointwise(n, x);
    x = proa_slice(n->graph, proa_concat(n->graph, parts, 2, 1), 1, net_fixed_dim(n, 2),
                   net_fixed_dim(n, 4), 1);
    x = pointwise(n, x);
    proa_value *mean = proa_build(n->graph, &proa_op_reduce, &x, 1,
                                  &(proa_attrs){.reduce = {4 | 8, PROA_REDUCE_MEAN}});
    return pointwise(n, proa_binary(n->graph, PROA_MULTIPLY, x, mean));
}

TEST(layout_shares_memory) {
    recipe r = {build_case, .row = &(pass_case){.build = branches}};
    trial *apart = trial_compile(&r, best_device(), "move_linear,layout");
    trial *shared = trial_compile(&r, best_device(), "move_linear");
    assert_int_equal(apart->plan.stages->temporaries.count, 7);
    /* The concat with its parts and its slice; the scaled image; the mean; and the last result. */
    assert_int_equal(shared->plan.stages->temporaries.count, 4);
    trial_free(apart);
    trial_free(shared);
}

/* One reshape is a part of two concats, of which the second may hold the first too. */
static void build_shared_part(net *n, const void *row, int is_nested) {
    (void)row;
    proa_graph *graph = n->graph;
    proa_value *x = proa_unary(graph, PROA_SIGMOID, net_input(n, SHAPE(2, 3)));
    proa_value *part = proa_reshape(graph, x, (proa_dim *[]){net_fixed_dim(n, 6)}, 1);
    proa_value *first = proa_concat(graph, (proa_value *[]){net_input(n, SHAPE(4)), part}, 2, 0);
    proa_value *other = is_nested ? first : net_input(n, SHAPE(5));
    proa_value *second = proa_concat(graph, (proa_value *[]){part, other}, 2, 0);
    net_output(n, proa_flip(graph, first, 0));
    net_output(n, proa_flip(graph, second, 0));
}

TEST(a_part_lies_in_one_concat_alone) {
    for (int is_nested = 0; is_nested < 2; is_nested++) {
        recipe r = {build_shared_part, .variant = is_nested, .has_reals = true};
        trial *wanted = trial_of_reference(&r);
        expect_agreement(&r, wanted, best_device(), "");
        trial_free(wanted);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_agree_with_any_passes),
        cmocka_unit_test(each_pass_does_its_job),
        cmocka_unit_test(layout_shares_memory),
        cmocka_unit_test(a_part_lies_in_one_concat_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
