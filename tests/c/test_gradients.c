/* Every gradient rule, against finite differences in float64. Each case runs with fixed sizes and
 * with symbols, and then in float32 on the fast kernels. */
#include "ops/ctc.h"
#include "ops/gradients.h"
#include "ops/indexing.h"
#include "ops/layers.h"
#include "ops/loops.h"
#include "ops/math.h"
#include "ops/sparse.h"
#include "passes/gradients.h"
#include "support/trial.h"

#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_VARIABLES = 8 };

typedef struct example {
    proa_value *(*build)(net *n, proa_value *const *x, const struct example *e);
    shape shapes[MOST_VARIABLES]; /* up to the first of rank 0, but at least one */
    int a, b;                     /* the builder's own */
    span spans[3];
    double middle, reach; /* of the inputs' elements; a reach of 0 is 1 */
    unsigned fixed;       /* a bit for each input whose sizes are never symbols */
} example;

#define BUILDER(name)                                                                              \
    static proa_value *name(net *n, proa_value *const *x, __attribute__((unused)) const example *e)

static proa_value *indices(net *n, shape s, const int64_t *numbers) {
    proa_tensor tensor = {.data = (void *)numbers, .dtype = PROA_I64, .rank = s.rank};
    memcpy(tensor.shape, s.sizes, sizeof s.sizes);
    return proa_add_constant(n->graph, NULL, &tensor);
}

static int count_variables(const example *e) {
    int count = 1;
    while (count < MOST_VARIABLES && e->shapes[count].rank) count++;
    return count;
}

/* ---- The cases ---- */

BUILDER(primitive) {
    proa_instruction code = {e->a, .to = x[0]->type.dtype, .alpha = 0.3, .beta = 0.7};
    return proa_apply(n->graph, code, (proa_value *[]){x[0], x[count_variables(e) - 1]});
}

BUILDER(selection) {
    return proa_select(n->graph, proa_binary(n->graph, PROA_LESS, x[0], x[1]), x[1], x[2]);
}

BUILDER(ctc) {
    proa_value *labels = indices(n, SHAPE(2, 3), (int64_t[]){1, 1, 2, 3, 2, 0});
    proa_value *label_lengths = indices(n, SHAPE(2), (int64_t[]){3, 2});
    proa_value *lengths = indices(n, SHAPE(2), (int64_t[]){6, 4});
    return proa_ctc_loss(n->graph, &(proa_ctc){x[0], labels, label_lengths, lengths});
}

BUILDER(casts) {
    proa_value *whole = proa_cast(n->graph, proa_affine(n->graph, x[0], 3, 0), PROA_I32);
    proa_value *sum = proa_binary(n->graph, PROA_ADD, proa_cast(n->graph, x[0], PROA_F64),
                                  proa_cast(n->graph, whole, PROA_F64));
    return proa_cast(n->graph, sum, x[0]->type.dtype);
}

BUILDER(views) {
    proa_graph *graph = n->graph;
    proa_value *y = proa_transpose(graph, x[0], (int64_t[]){1, 2, 0});
    y = proa_slice(graph, y, 1, net_fixed_dim(n, 3), net_fixed_dim(n, 2), -2);
    y = proa_tile(graph, y, (proa_dim *[]){net_fixed_dim(n, 2), graph->dims.one, graph->dims.one});
    return proa_accumulate(graph, y, 0, PROA_REDUCE_SUM, e->a, e->b);
}

BUILDER(concat) {
    return proa_concat(n->graph, (proa_value *[]){x[0], x[1], x[0]}, 3, e->a);
}

BUILDER(put_spans) {
    proa_dim *one = n->graph->dims.one, *two = net_fixed_dim(n, 2);
    return proa_put_spans(n->graph, x[0], (proa_span[]){{one, two, one}, {one, two, two}}, x[1]);
}

BUILDER(pad) {
    proa_dim *one = n->graph->dims.one, *two = net_fixed_dim(n, 2), *crop = net_fixed_dim(n, -1);
    return proa_pad(n->graph, x[0], (proa_dim *[]){one, two}, (proa_dim *[]){two, crop}, e->a,
                    x[1]);
}

/* With `b`, the table has another use as well. */
BUILDER(gathers) {
    proa_graph *graph = n->graph;
    proa_value *first = indices(n, SHAPE(2, 2), (int64_t[]){2, -1, 0, 2});
    proa_value *second = indices(n, SHAPE(2, 2), (int64_t[]){1, 1, 0, -3});
    proa_value *y = proa_gather(graph, x[0], first, e->a);
    if (e->b) y = proa_binary(graph, PROA_ADD, y, proa_reduce(graph, x[0], 3, PROA_REDUCE_MEAN));
    return proa_binary(graph, PROA_MULTIPLY, y, proa_gather(graph, x[0], second, e->a));
}

BUILDER(gather_elements) {
    return proa_gather_elements(n->graph, x[0], indices(n, SHAPE(2, 2), (int64_t[]){2, 2, 0, 1}),
                                1);
}

BUILDER(scatter) {
    return proa_scatter(n->graph, x[0], indices(n, SHAPE(3), (int64_t[]){2, 0, 2}), x[1], 0, e->a);
}

BUILDER(reduce) {
    return proa_reduce(n->graph, x[0], e->a, e->b);
}

/* Some factors are exactly zero, though their slopes are not. */
BUILDER(product_with_zeros) {
    proa_tensor start = n->inputs[0];
    proa_value *shift = proa_add_constant(n->graph, NULL, &start);
    proa_value *is_zero = proa_with_number(n->graph, PROA_LESS, shift, -0.3);
    shift = proa_select(n->graph, is_zero, shift, proa_zero(n->graph, start.dtype));
    return proa_reduce(n->graph, proa_binary(n->graph, PROA_SUBTRACT, x[0], shift), 2,
                       PROA_REDUCE_PRODUCT);
}

BUILDER(softmaxes) {
    proa_graph *graph = n->graph;
    proa_value *y = proa_build(graph, &proa_op_softmax, x, 1, &(proa_attrs){.axis = e->a});
    y = proa_binary(graph, PROA_ADD, y, proa_log_softmax(graph, x[0], e->a));
    return proa_binary(graph, PROA_MULTIPLY, y, proa_log_sum_exp(graph, x[0], 3));
}

BUILDER(layer_norm) {
    return proa_layer_norm(n->graph, x[0], e->a, x[1], x[2], 1e-2, e->b);
}

BUILDER(group_norm) {
    return proa_group_norm(n->graph, x[0], net_fixed_dim(n, e->a), x[1], x[2], 1e-2);
}

BUILDER(matmul) {
    return x[2] ? proa_build(n->graph, &proa_op_matmul, x, 3, NULL)
                : proa_matmul(n->graph, x[0], x[1]);
}

/* `a` is the number of groups, and with `b` it is transposed. */
BUILDER(conv) {
    proa_attrs attrs = {.conv = {net_window(n, x[0]->type.rank - 2, e->spans), .groups = e->a}};
    return proa_build(n->graph, e->b ? &proa_op_conv_transpose : &proa_op_conv, x, x[2] ? 3 : 2,
                      &attrs);
}

/* A convolution, a batch norm and some scalars, which all fold into one. */
BUILDER(layer) {
    proa_graph *graph = n->graph;
    proa_value *variance = proa_unary(graph, PROA_EXP, x[4]);
    proa_value *y = proa_batch_norm(graph, conv(n, x, e), x[3], variance, x[5], x[6], 1e-5);
    y = proa_affine(graph, proa_binary(graph, PROA_MULTIPLY, x[7], y), 0.5, 0.25);
    return proa_unary(graph, PROA_HARDSWISH, proa_binary(graph, PROA_ADD, y, x[7]));
}

/* The same, between scales and shifts of whole images. */
BUILDER(scaled_layer) {
    proa_graph *graph = n->graph;
    proa_value *operands[MOST_VARIABLES];
    memcpy(operands, x, sizeof operands);
    proa_value *scaled = proa_binary(graph, PROA_MULTIPLY, proa_unary(graph, PROA_EXP, x[7]), x[0]);
    operands[0] = proa_binary(graph, PROA_ADD, scaled, x[7]);
    return layer(n, operands, e);
}

/* With `b` its sequences have lengths. The result has each step, the state and the memory. */
BUILDER(recurrence) {
    proa_recurrence how = {
        e->a / 2,           .reverse = e->a % 2, .input_weights = x[1], .state_weights = x[2],
        .state_bias = x[3], .state = x[4],       .memory = x[5]};
    if (e->b) how.lengths = indices(n, SHAPE(3), (int64_t[]){4, 0, 2});
    return proa_recur(n->graph, x[0], &how).steps->producer->operands[0];
}

BUILDER(pool) {
    proa_attrs attrs = {.pool = {net_window(n, x[0]->type.rank - 2, e->spans), .reduction = e->a}};
    for (int i = 0; i < PROA_MAX_SPATIAL; i++) attrs.pool.overhang[i] = net_fixed_dim(n, e->b);
    return proa_build(n->graph, &proa_op_pool, x, 1, &attrs);
}

BUILDER(adaptive_pool) {
    proa_attrs attrs = {.adaptive_pool = {{net_fixed_dim(n, 2), net_fixed_dim(n, 3)}, e->a}};
    return proa_build(n->graph, &proa_op_adaptive_pool, x, 1, &attrs);
}

#define IMAGE SIZES(2, 4, 5, 6)
#define FOUR SIZES(4)
#define NORMED FOUR, FOUR, FOUR, FOUR, FOUR, SIZES(1)
#define LSTM SIZES(4, 3, 5), SIZES(8, 5), SIZES(8, 2)

static const example examples[] = {
    {selection, {SIZES(2, 3), SIZES(3), SIZES(2, 1)}},
    {ctc, {SIZES(2, 6, 4)}},
    {casts, {SIZES(5)}},
    {views, {SIZES(2, 3, 4)}, false, false},
    {views, {SIZES(2, 3, 4)}, true, true},
    {concat, {SIZES(2, 3), SIZES(2, 4)}, 1},
    {put_spans, {SIZES(4, 5), SIZES(2, 1)}},
    {pad, {SIZES(2, 3), SIZES(1)}, PROA_PAD_CONSTANT},
    {gathers, {SIZES(4, 3)}, 0},
    {gathers, {SIZES(3, 2)}, 0},
    {gathers, {SIZES(4, 3)}, 0, true},
    {gathers, {SIZES(4, 3)}, 1},
    {gather_elements, {SIZES(2, 3)}},
    {scatter, {SIZES(4, 2), SIZES(3, 1)}, PROA_UPDATE_ADD},
    {reduce, {SIZES(2, 3, 4)}, 5, PROA_REDUCE_SUM},
    {reduce, {SIZES(2, 3, 4)}, 6, PROA_REDUCE_MEAN},
    {reduce, {SIZES(2, 3, 4)}, 2, PROA_REDUCE_MAX},
    {reduce, {SIZES(2, 3, 4)}, 7, PROA_REDUCE_MIN},
    {product_with_zeros, {SIZES(12, 3)}},
    {softmaxes, {SIZES(2, 3, 4)}, 1},
    {softmaxes, {SIZES(2, 3, 4)}, 2},
    {layer_norm, {SIZES(2, 3, 4)}, 2, true},
    {layer_norm, {SIZES(2, 3, 4), SIZES(3, 4), SIZES(4)}, 1, true},
    {layer_norm, {SIZES(3, 4), SIZES(4)}, 0, false},
    {group_norm, {IMAGE, FOUR, FOUR}, 2},
    {matmul, {SIZES(2, 3, 4), SIZES(4, 5), SIZES(5)}},
    {matmul, {SIZES(2, 1, 3, 4), SIZES(3, 4, 2)}},
    {matmul, {SIZES(3, 4), SIZES(2, 4, 1)}},
    {matmul, {SIZES(4), SIZES(4)}},
    {conv, {IMAGE, SIZES(3, 4, 1, 1), SIZES(3)}, 1, .spans = {{1}, {1}}, .fixed = 2},
    {conv, {IMAGE, SIZES(3, 4, 1, 1)}, 1, .spans = {{1, 2}, {1, 2}}, .fixed = 2},
    {conv, {IMAGE, SIZES(6, 2, 3, 2)}, 2, .spans = {{3, 1, 1, 1, 0}, {2, 1, 2, 0, 2}}, .fixed = 2},
    {conv, {IMAGE, SIZES(2, 4, 2, 3)}, 1, .spans = {{2, 1, 1, 3, 2}, {3}}, .fixed = 2},
    {conv, {IMAGE, SIZES(2, 4, 3, 3)}, 1, .spans = {{3, 2, 1, 1, 1}, {3, 2, 1, 1, 1}}, .fixed = 2},
    {conv, {IMAGE, SIZES(4, 1, 5, 3)}, 4, .spans = {{5, 1, 1, 2, 2}, {3, 1, 1, 1, 1}}, .fixed = 2},
    {conv, {IMAGE, SIZES(4, 1, 3, 5)}, 4, .spans = {{3, 2, 1, 1, 1}, {5, 1, 1, 2, 2}}, .fixed = 2},
    {conv, {IMAGE, SIZES(8, 1, 2, 2)}, 4, .spans = {{2, 3}, {2, 2, 3}}, .fixed = 2},
    {conv, {SIZES(2, 2, 7), SIZES(3, 2, 3)}, 1, .spans = {{3, 2, 1, 0, 1}}, .fixed = 2},
    {conv,
     {SIZES(1, 2, 4, 3, 4), SIZES(2, 2, 2, 2, 3)},
     1,
     .spans = {{2, 2}, {2}, {3, 1, 1, 1, 1}},
     .fixed = 2},
    {conv,
     {IMAGE, SIZES(4, 3, 3, 2), SIZES(6)},
     2,
     true,
     .spans = {{3, 2, 1, 1, 1}, {2, 2, 1, 0, -3}},
     .fixed = 2},
    {layer, {IMAGE, SIZES(4, 2, 3, 1), NORMED}, 2, .spans = {{3, 1, 1, 1, 1}, {1}}, .fixed = 254},
    {scaled_layer, {IMAGE, SIZES(4, 4, 2, 1), NORMED}, 1, .spans = {{2, 2}, {1}}, .fixed = 254},
    {scaled_layer,
     {IMAGE, SIZES(4, 1, 3, 3), NORMED},
     4,
     .spans = {{3, 2, 1, 1, 1}, {3, 1, 1, 1, 0}},
     .fixed = 254},
    {layer, {SIZES(3, 5, 1, 1), SIZES(4, 5, 1, 1), NORMED}, 1, .spans = {{1}, {1}}, .fixed = 254},
    {recurrence, {LSTM}, 2 * PROA_CELL_LSTM},
    {recurrence, {LSTM, SIZES(8), SIZES(3, 2), SIZES(3, 2)}, 2 * PROA_CELL_LSTM, true},
    {recurrence, {LSTM, SIZES(8), SIZES(3, 2), SIZES(3, 2)}, 2 * PROA_CELL_LSTM + 1, true},
    {pool, {IMAGE}, PROA_REDUCE_MAX, .spans = {{3, 2, 1, 1, 1}, {2, 1, 2}}},
    {pool, {IMAGE}, PROA_REDUCE_MEAN, 1, .spans = {{3, 2, 1, 1, 1}, {2, 3}}},
    {pool, {SIZES(2, 3, 7)}, PROA_REDUCE_PADDED_MEAN, .spans = {{3, 2, 1, 1, 2}}},
    {adaptive_pool, {IMAGE}, PROA_REDUCE_MAX},
    {adaptive_pool, {IMAGE}, PROA_REDUCE_MEAN},
};

/* ---- Running them ---- */

static char exercised[1024] = " "; /* the ops that a gradient has passed through */

static proa_value *add_variable(net *n, const example *e, int index, proa_dtype dtype) {
    shape declared = e->shapes[index];
    proa_tensor *tensor = &n->inputs[index];
    *tensor = (proa_tensor){.dtype = dtype, .rank = declared.rank};
    int64_t count = 1;
    for (int axis = 0; axis < declared.rank; axis++) {
        count *= tensor->shape[axis] = declared.sizes[axis];
        if (n->is_dynamic && !(e->fixed >> index & 1)) declared.sizes[axis] = -1;
    }
    tensor->data = poisoned((size_t)count * proa_dtype_size(dtype));
    for (int64_t i = 0; i < count; i++)
        proa_set_real(dtype, tensor->data, i,
                      (float)(e->middle + (e->reach ? e->reach : 1) * random_real(&n->rng)));
    return proa_add_input(n->graph, (char[]){(char)('a' + index), 0}, dtype, declared.rank,
                          declared.sizes);
}

/* The outputs are a loss, and its gradient by each input. The variant is the dtype. */
static void build(net *n, const void *row, int variant) {
    const example *e = row;
    proa_graph *graph = n->graph;
    proa_value *x[MOST_VARIABLES] = {0}, *gradients[MOST_VARIABLES];
    int count = count_variables(e);
    n->rng = (rng){1};
    for (int i = 0; i < count; i++) x[i] = add_variable(n, e, i, (proa_dtype)variant);
    proa_value *y = e->build(n, x, e);
    PROA_EACH_NODE (node, &graph->body) {
        char word[64];
        snprintf(word, sizeof word, " %s ", node->op->name);
        size_t end = strlen(exercised);
        if (!strstr(exercised, word))
            snprintf(exercised + end, sizeof exercised - end, "%s", word + 1);
    }
    /* The sine gives each element a gradient of its own. */
    y = proa_unary(graph, PROA_SIN, proa_affine(graph, y, 1, 0.5));
    if (!y || !proa_add_gradients(graph, y, x, (size_t)count, gradients)) return;
    net_output(n, proa_reduce(graph, y, (1 << y->type.rank) - 1, PROA_REDUCE_SUM));
    for (int i = 0; i < count; i++)
        net_output(n, proa_convert_form(graph, gradients[i], PROA_DENSE, 0));
}

static int64_t count_elements(const proa_tensor *tensor) {
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
    return count;
}

static double loss_with(trial *t, double *element, double step) {
    double old = *element;
    *element += step;
    proa_error error;
    EXPECT(!proa_run(t->context, t->net.inputs, (size_t)t->net.graph->body.input_count, &error),
           "cannot run: %s", error.message);
    *element = old;
    return *(double *)t->context->outputs[0].data;
}

/* The same loss, without its gradients. */
static void build_loss(net *n, const void *row, int variant) {
    build(n, row, variant);
    proa_region *body = &n->graph->body;
    while (body->output_count > 1) body->outputs[--body->output_count].value->uses--;
}

static void expect_slopes(const example *e) {
    const double step = 1e-5, tolerance[] = {1e-7, 1e-7, 2e-4, 2e-4};
    trial *plain =
        trial_compile(&(recipe){build_loss, e, PROA_F64}, reference_device(), "fold_affines");
    trial *runs[PROA_COUNT(tolerance)];
    trial_run(plain, 1);
    for (int i = 0; i < PROA_COUNT(runs); i++) {
        recipe r = {build, e, i < 2 ? PROA_F64 : PROA_F32, .is_dynamic = i % 2};
        trial_run(runs[i] = trial_compile(&r, best_device(), NULL), 1);
    }
    for (int input = 0; input < count_variables(e); input++) {
        const proa_tensor *x = &plain->net.inputs[input];
        for (int64_t at = 0; at < count_elements(x); at++) {
            double *element = (double *)x->data + at;
            double slope =
                (loss_with(plain, element, step) - loss_with(plain, element, -step)) / (2 * step);
            for (int i = 0; i < PROA_COUNT(runs); i++) {
                const proa_tensor *gradient = &runs[i]->context->outputs[1 + input];
                EXPECT(!memcmp(gradient->shape, x->shape, sizeof x->shape), "a shape is wrong");
                double got = proa_real_at(gradient->dtype, gradient->data, at);
                EXPECT(fabs(got - slope) <= tolerance[i] * fmax(1, fabs(slope)),
                       "in run %d, element %" PRId64 " of input %d has slope %.9g, not %.9g", i, at,
                       input, got, slope);
            }
        }
    }
    for (int i = 0; i < PROA_COUNT(runs); i++) trial_free(runs[i]);
    trial_free(plain);
}

static void expect_refusal(const example *e, const char *words) {
    net n = {proa_graph_create()};
    build(&n, e, PROA_F64);
    expect_error(&n.graph->error, PROA_UNSUPPORTED, words);
    for (int i = 0; i < n.graph->body.input_count; i++) free(n.inputs[i].data);
    proa_graph_free(n.graph);
}

TEST(each_primitive_has_its_slope) {
    for (int id = 0; id < PROA_PRIMITIVE_COUNT; id++) {
        proa_instruction code = {id, .from = PROA_F64, .to = PROA_F64};
        if (id >= PROA_SELECT || proa_is_comparison(id) || !proa_find_loop(&code)) continue;
        set_case("%s", proa_primitives[id].name);
        example e = {primitive, {SIZES(3, 1, 5)}, id, .reach = 4};
        if (id == PROA_SQRT || id == PROA_LOG || id == PROA_LOG1P || id == PROA_ACOSH ||
            id == PROA_POWER)
            e.middle = 1.6, e.reach = 0.5;
        if (id == PROA_ASIN || id == PROA_ACOS || id == PROA_ATANH || id == PROA_ERFINV ||
            id == PROA_TAN || id == PROA_CLAMP || id == PROA_CLAMP_GRAD)
            e.reach = 0.9;
        if (id == PROA_LGAMMA) {
            expect_refusal(&e, "the gradient of lgamma is not supported");
            continue;
        }
        /* The remainder of x by itself is on a cliff. */
        if (id != PROA_FLOOR_DIVIDE && id != PROA_REMAINDER && id != PROA_FMOD) expect_slopes(&e);
        e.shapes[1] = SHAPE(2, 1);
        if (proa_primitives[id].operand_count == 2) expect_slopes(&e);
    }
}

/* Whether the source at `row`, which starts an op's definition, fills the column. */
static bool has_rule(const char *row) {
    const char *rule = strstr(row, ".gradient =");
    return rule && rule < strstr(row, "};");
}

static void expect_rules_exercised(const char *path) {
    static char text[64 << 10];
    FILE *file = fopen(path, "r");
    EXPECT(file, "cannot read %s", path);
    text[fread(text, 1, sizeof text - 1, file)] = 0;
    fclose(file);
    for (const char *row = text; (row = strstr(row, "\nconst proa_op proa_op_")); row++) {
        char name[48], word[64];
        EXPECT(sscanf(strchr(row, '"'), "\"%47[^\"]", name) == 1, "an op of %s has no name", path);
        snprintf(word, sizeof word, " %s ", name);
        EXPECT(!has_rule(row) || strstr(exercised, word), "no case tests the rule of %s", name);
    }
}

TEST(each_rule_has_its_slope) {
    EACH_ROW (e, examples) {
        set_case("example %d", (int)(e - examples));
        expect_slopes(e);
    }
    glob_t found;
    EXPECT(!glob(OP_SOURCES, 0, NULL, &found), "there are no sources");
    for (size_t i = 0; i < found.gl_pathc; i++) expect_rules_exercised(found.gl_pathv[i]);
    globfree(&found);
}

/* ---- What is refused, and what is built ---- */

BUILDER(sorted) {
    return proa_sort(n->graph, x[0], 0, false);
}

BUILDER(by_way_of_bits) {
    return proa_reinterpret(
        n->graph, proa_flip(n->graph, proa_reinterpret(n->graph, x[0], PROA_I64), 0), PROA_F64);
}

BUILDER(by_way_of_complex) {
    proa_attrs attrs = {.fft.length = x[0]->type.dims[0]};
    return proa_unary(n->graph, PROA_ABS, proa_build(n->graph, &proa_op_fft, x, 1, &attrs));
}

TEST(the_rest_is_refused_by_name) {
    expect_refusal(&(example){sorted, {FOUR}}, "the gradient of sort is not");
    expect_refusal(&(example){by_way_of_bits, {FOUR}}, "the gradient of reinterpret is not");
    expect_refusal(&(example){by_way_of_complex, {FOUR}}, "the gradient of complex numbers is");
    expect_refusal(
        &(example){recurrence, {SIZES(4, 3, 5), SIZES(6, 5), SIZES(6, 2)}, 2 * PROA_CELL_GRU},
        "a GRU");
    expect_refusal(&(example){pad, {SIZES(3, 4), SIZES(1)}, PROA_PAD_EDGE}, "a pad that");
    expect_refusal(&(example){scatter, {FOUR, SIZES(3)}, PROA_UPDATE_MAX}, "a scatter that");
}

TEST(scales_and_norms_leave_no_work_on_images) {
    example e = {
        scaled_layer, {IMAGE, SIZES(4, 1, 3, 1), NORMED}, 4, .spans = {{3, 1, 1, 1, 1}, {1}}};
    trial *t = trial_compile(&(recipe){build, &e, PROA_F32}, best_device(), NULL);
    int images = 0;
    PROA_EACH_NODE (node, &t->net.graph->body)
        images +=
            !node->op->only_moves && proa_static_count(&node->results[0]->type) == 2 * 4 * 5 * 6;
    /* The layer, its activation, and the gradients by their operands. */
    assert_int_equal(images, 4);
    trial_free(t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_primitive_has_its_slope),
        cmocka_unit_test(each_rule_has_its_slope),
        cmocka_unit_test(the_rest_is_refused_by_name),
        cmocka_unit_test(scales_and_norms_leave_no_work_on_images),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
