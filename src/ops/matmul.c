/* Matrix products, alone, in attention and before a choice of class. */
#include "ops/gradients.h"
#include "ops/support.h"

#include <math.h>

/* Turns the type of the left factor into that of its product with `right`. */
static bool infer_product(proa_graph *graph, const proa_value *right, proa_type *left) {
    if (!proa_require_rank(graph, right, 2, PROA_MAX_RANK)) return false;
    const proa_type *b = &right->type;
    proa_dim *rows = left->dims[left->rank - 2];
    proa_require(graph, left->dims[left->rank - 1], PROA_EQUAL, b->dims[b->rank - 2],
                 "the matrices' inner sizes differ");
    left->rank -= 2;
    proa_broadcast_into(graph, left, b->dims, b->rank - 2);
    left->dims[left->rank++] = rows;
    left->dims[left->rank++] = b->dims[b->rank - 1];
    return !graph->error.code;
}

static bool infer_first_product(proa_graph *graph, const proa_node *node, proa_type *result) {
    bool takes_integers = node->op == &proa_op_matmul && proa_own_operands(node) == 2;
    return (takes_integers ? proa_require_numbers : proa_require_floats)(graph, node) &&
           proa_require_rank(graph, node->operands[0], 2, PROA_MAX_RANK) &&
           infer_product(graph, node->operands[1], result);
}

/* A row of the first operand and a column of the second. */
typedef struct factors {
    int64_t depth, starts[2], steps[2];
} factors;

/* In the matrices that make the result's `at`. */
static factors find_factors(const proa_launch *launch, proa_index at, int64_t column) {
    const proa_array *a = &launch->operands[0], *b = &launch->operands[1];
    int rank = launch->results->rank;
    factors f = {a->shape[a->rank - 1],
                 .steps = {a->strides[a->rank - 1], b->strides[b->rank - 2]}};
    at.at[rank - 1] = 0;
    f.starts[0] = proa_broadcast_offset(a, at.at, rank);
    at.at[rank - 2] = 0;
    at.at[rank - 1] = column;
    f.starts[1] = proa_broadcast_offset(b, at.at, rank);
    return f;
}

static double dot(const proa_launch *launch, proa_index at, int64_t column) {
    factors f = find_factors(launch, at, column);
    double sum = 0;
    for (int64_t k = 0; k < f.depth; k++)
        sum += proa_load(&launch->operands[0], f.starts[0] + k * f.steps[0]) *
               proa_load(&launch->operands[1], f.starts[1] + k * f.steps[1]);
    return sum;
}

static int64_t integer_dot(const proa_launch *launch, proa_index at, int64_t column) {
    const proa_array *a = &launch->operands[0], *b = &launch->operands[1];
    factors f = find_factors(launch, at, column);
    uint64_t sum = 0;
    for (int64_t k = 0; k < f.depth; k++)
        sum += (uint64_t)proa_integer_at(a->dtype, a->data, f.starts[0] + k * f.steps[0]) *
               (uint64_t)proa_integer_at(b->dtype, b->data, f.starts[1] + k * f.steps[1]);
    return (int64_t)sum;
}

static double last_dim(const proa_array *array) {
    return (double)array->shape[array->rank - 1];
}

/* ---- matmul ---- */

static void infer_matmul(proa_graph *graph, proa_node *node, proa_type *result) {
    if (infer_first_product(graph, node, result))
        proa_require_vector(graph, node, 2, result->dims[result->rank - 1]);
}

static void run_matmul(const proa_launch *launch) {
    const proa_array *y = launch->results;
    PROA_EACH_INDEX (out, y->rank, y->shape) {
        if (proa_launch_is_late(launch)) return;
        int64_t column = out.at[y->rank - 1], offset = proa_offset(y, out.at);
        if (proa_is_float(y->dtype))
            proa_store(y, offset, dot(launch, out, column) + proa_load_bias(launch, column));
        else
            proa_set_integer(y->dtype, y->data, offset, integer_dot(launch, out, column));
    }
}

static double matmul_flops(const proa_launch *launch) {
    return 2 * last_dim(&launch->operands[0]);
}

const proa_op proa_op_matmul = {
    .name = "matmul",
    .fewest_operands = 2,
    .most_operands = 3,
    .attrs = (const proa_attr_field[]){PROA_ATTR("is_exact", INT, ONE, matmul.is_exact), {0}},
    .fusion = PROA_FUSE_ANCHOR,
    .layout_rule = PROA_RULE_TO_ROWS,
    .infer = infer_matmul,
    .gradient = proa_grad_matmul,
    .reference = run_matmul,
    .flops_per_element = matmul_flops,
};

/* ---- attention ---- */

static void infer_attention(proa_graph *graph, proa_node *node, proa_type *result) {
    if (!infer_first_product(graph, node, result)) return;
    for (int i = 3; i < node->operand_count; i++) {
        const proa_type *mask = &node->operands[i]->type;
        if (!proa_require_rank(graph, node->operands[i], 0, result->rank)) return;
        for (int back = 1; back <= mask->rank; back++)
            proa_require(graph, mask->dims[mask->rank - back], PROA_EQUAL_OR_ONE,
                         result->dims[result->rank - back], "the mask does not fit the scores");
    }
    infer_product(graph, node->operands[2], result);
}

static double score(const proa_launch *launch, proa_index at, int64_t key) {
    int rank = launch->results->rank;
    double number = launch->node->attrs.scale * dot(launch, at, key);
    at.at[rank - 1] = key;
    for (int i = launch->node->operand_count - 1; i >= 3; i--) {
        const proa_array *mask = &launch->operands[i];
        double element = proa_load(mask, proa_broadcast_offset(mask, at.at, rank));
        number = i == 3 ? number + element : element != 0 ? number : 0;
    }
    return launch->results->dtype == PROA_F32 ? (float)number : number;
}

enum { COLUMNS_AT_ONCE = 128 };

/* Some elements of a row of the result, from `out` on. They share their scores. */
static void attend(const proa_launch *launch, proa_index out, int64_t columns) {
    const proa_array *v = &launch->operands[2], *y = launch->results;
    int last = y->rank - 1;
    int64_t keys = v->shape[v->rank - 2];
    double largest = -INFINITY, total = 0, sums[COLUMNS_AT_ONCE] = {0};
    for (int64_t key = 0; key < keys; key++) largest = fmax(largest, score(launch, out, key));
    for (int64_t key = 0; key < keys; key++) {
        double weight = exp(score(launch, out, key) - largest);
        total += weight;
        proa_index value = out;
        value.at[last - 1] = key;
        for (int64_t i = 0; i < columns; i++, value.at[last]++)
            sums[i] += weight * proa_load(v, proa_broadcast_offset(v, value.at, y->rank));
    }
    for (int64_t i = 0; i < columns; i++, out.at[last]++)
        proa_store(y, proa_offset(y, out.at), keys ? sums[i] / total : 0);
}

static void run_attention(const proa_launch *launch) {
    const proa_array *y = launch->results;
    int64_t width = y->shape[y->rank - 1];
    PROA_EACH_INDEX (out, y->rank, y->shape) {
        int64_t column = out.at[y->rank - 1];
        if (column % COLUMNS_AT_ONCE) continue;
        if (proa_launch_is_late(launch)) return;
        attend(launch, out, proa_min(width - column, COLUMNS_AT_ONCE));
    }
}

static double attention_flops(const proa_launch *launch) {
    const proa_array *q = &launch->operands[0], *k = &launch->operands[1];
    return 2 * last_dim(k) * (1 + last_dim(q) / last_dim(launch->results));
}

const proa_op proa_op_attention = {
    .name = "attention",
    .fewest_operands = 3,
    .most_operands = 5,
    .attrs = (const proa_attr_field[]){PROA_ATTR("scale", FLOAT, ONE, scale), {0}},
    .layout_rule = PROA_RULE_TO_HEADS,
    .infer = infer_attention,
    .reference = run_attention,
    .flops_per_element = attention_flops,
};

/* ---- likeliest ---- */

static void infer_likeliest(proa_graph *graph, proa_node *node, proa_type *result) {
    infer_matmul(graph, node, result);
    if (!graph->error.code) result->dims[result->rank - 1] = proa_dim_constant(&graph->dims, 2);
}

static float logit(const proa_launch *launch, proa_index at, int64_t column) {
    return (float)(dot(launch, at, column) + proa_load_bias(launch, column));
}

static void run_likeliest(const proa_launch *launch) {
    const proa_array *b = &launch->operands[1], *y = launch->results;
    int64_t classes = b->shape[b->rank - 1];
    PROA_EACH_INDEX (out, y->rank, y->shape) {
        if (proa_launch_is_late(launch)) return;
        int64_t best = 0;
        double largest = -INFINITY, total = 0;
        for (int64_t column = 0; column < classes; column++) {
            double number = logit(launch, out, column);
            if (number > largest) largest = number, best = column;
        }
        for (int64_t column = 0; column < classes; column++)
            total += exp(logit(launch, out, column) - largest);
        double index = total > 0 ? (double)best : 0;
        proa_store(y, proa_offset(y, out.at), out.at[y->rank - 1] ? index : 1 / total);
    }
}

static double likeliest_flops(const proa_launch *launch) {
    return last_dim(&launch->operands[0]) * last_dim(&launch->operands[1]);
}

const proa_op proa_op_likeliest = {
    .name = "likeliest",
    .fewest_operands = 2,
    .most_operands = 3,
    .layout_rule = PROA_RULE_TO_ROWS,
    .infer = infer_likeliest,
    .reference = run_likeliest,
    .flops_per_element = likeliest_flops,
};
