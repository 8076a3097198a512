/* Sorting, and the ops whose results are lists of indices. */
#include "ops/loops.h"
#include "ops/support.h"

static const proa_attr_field count_attrs[] = {PROA_ATTR("count", DIM, ONE, list.count), {0}};

static void infer_list(proa_graph *graph, const proa_node *node, proa_type *result, int rank,
                       int axis) {
    proa_require(graph, node->attrs.list.count, PROA_AT_LEAST, graph->dims.zero,
                 "a count is negative");
    result->dtype = PROA_I64;
    result->rank = rank;
    result->dims[axis] = node->attrs.list.count;
}

/* ---- iota ---- */

static void infer_iota(proa_graph *graph, proa_node *node, proa_type *result) {
    infer_list(graph, node, result, 1, 0);
}

static void run_iota(const proa_launch *launch) {
    int64_t first = proa_load_index(launch->operands, 0), *result = launch->results->data;
    int64_t count = launch->results->shape[0], stride = launch->results->strides[0];
    for (int64_t i = 0; i < count; i++) result[i * stride] = first + i;
}

const proa_op proa_op_iota = {
    .name = "iota",
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = count_attrs,
    .layout_rule = PROA_RULE_TO_ROWS,
    .infer = infer_iota,
    .reference = run_iota,
};

/* ---- argsort ---- */

static void require_order(proa_graph *graph, proa_dtype dtype) {
    if (!proa_is_real(dtype))
        proa_graph_fail(graph, PROA_UNSUPPORTED, "sorting %s is not supported",
                        proa_dtype_name(dtype));
}

static void infer_argsort(proa_graph *graph, proa_node *node, proa_type *result) {
    require_order(graph, result->dtype);
    if (!proa_require_rank(graph, node->operands[0], 2, PROA_MAX_RANK)) return;
    proa_require(graph, result->dims[result->rank - 2], PROA_AT_LEAST, node->attrs.list.count,
                 "there are too few elements to choose from");
    infer_list(graph, node, result, result->rank - 1, result->rank - 2);
}

/* The rows chosen so far from one matrix, with the one that sorts last at the root. */
typedef struct heap {
    const proa_array *x;
    int64_t matrix; /* its offset */
    bool descending;
    int64_t *rows, stride, count;
} heap;

static bool precedes(const heap *h, int64_t a, int64_t b) {
    const int64_t *strides = h->x->strides + h->x->rank - 2;
    for (int64_t column = 0; column < h->x->shape[h->x->rank - 1]; column++) {
        int64_t top = h->matrix + column * strides[1];
        uint64_t first = proa_sort_key(h->x->dtype, proa_element(h->x, top + a * strides[0]));
        uint64_t second = proa_sort_key(h->x->dtype, proa_element(h->x, top + b * strides[0]));
        if (first != second) return (first < second) != h->descending;
    }
    return a < b;
}

/* Puts a row in the place of the one at `at`, or as far below it as it belongs. */
static void sink(const heap *h, int64_t at, int64_t row) {
    for (int64_t child; (child = 2 * at + 1) < h->count; at = child) {
        const int64_t *children = h->rows + child * h->stride;
        child += child + 1 < h->count && precedes(h, children[0], children[h->stride]);
        if (!precedes(h, row, h->rows[child * h->stride])) break;
        h->rows[at * h->stride] = h->rows[child * h->stride];
    }
    h->rows[at * h->stride] = row;
}

static void run_argsort(const proa_launch *launch) {
    const proa_array *x = launch->operands, *result = launch->results;
    int axis = result->rank - 1;
    PROA_EACH_INDEX (index, axis, result->shape) {
        heap h = {x,
                  proa_offset(x, index.at),
                  launch->node->attrs.list.descending,
                  (int64_t *)result->data + proa_offset(result, index.at),
                  result->strides[axis],
                  result->shape[axis]};
        for (int64_t row = h.count - 1; row >= 0; row--) sink(&h, row, row);
        for (int64_t row = h.count; row < x->shape[axis]; row++)
            if (precedes(&h, row, h.rows[0])) sink(&h, 0, row);
        while (--h.count) {
            int64_t displaced = h.rows[h.count * h.stride];
            h.rows[h.count * h.stride] = h.rows[0];
            sink(&h, 0, displaced);
        }
    }
}

const proa_op proa_op_argsort = {
    .name = "argsort",
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = (const proa_attr_field[]){PROA_ATTR("count", DIM, ONE, list.count),
                                       PROA_ATTR("descending", INT, ONE, list.descending),
                                       {0}},
    .layout_rule = PROA_RULE_ROWS,
    .infer = infer_argsort,
    .reference = run_argsort,
};

/* ---- sort ---- */

static void infer_sort(proa_graph *graph, proa_node *node, proa_type *result) {
    require_order(graph, result->dtype);
    proa_require_rank(graph, node->operands[0], 1, PROA_MAX_RANK);
}

static bool is_below(proa_dtype dtype, const void *a, const void *b) {
    uint64_t first = proa_sort_key(dtype, a), second = proa_sort_key(dtype, b);
    if (first != second) return first < second;
    double x = proa_real_at(dtype, a, 0);
    return x == 0 && signbit(x) && !signbit(proa_real_at(dtype, b, 0));
}

/* Shell's sort, which needs no memory. */
static void sort_line(proa_dtype dtype, char *line, int64_t count, int64_t stride) {
    size_t size = proa_dtype_size(dtype);
    _Alignas(double) char moved[sizeof(double)];
    for (int64_t gap = count; gap > 1;) {
        gap = proa_max(1, (5 * gap - 1) / 11);
        for (int64_t i = gap, at; i < count; i++) {
            memcpy(moved, line + i * stride, size);
            for (at = i; at >= gap && is_below(dtype, moved, line + (at - gap) * stride); at -= gap)
                memcpy(line + at * stride, line + (at - gap) * stride, size);
            memcpy(line + at * stride, moved, size);
        }
    }
}

static void run_sort(const proa_launch *launch) {
    const proa_array *x = launch->operands, *result = launch->results;
    int axis = x->rank - 1;
    size_t size = proa_dtype_size(x->dtype);
    bool descending = launch->node->attrs.list.descending;
    int64_t count = x->shape[axis], stride = result->strides[axis];
    PROA_EACH_INDEX (index, axis, x->shape) {
        int64_t first = proa_offset(result, index.at);
        proa_copy_strided(size, count, proa_element(x, proa_offset(x, index.at)), x->strides[axis],
                          proa_element(result, first), stride);
        sort_line(x->dtype, proa_element(result, first + descending * (count - 1) * stride), count,
                  (descending ? -stride : stride) * (int64_t)size);
    }
}

const proa_op proa_op_sort = {
    .name = "sort",
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = (const proa_attr_field[]){PROA_ATTR("descending", INT, ONE, list.descending), {0}},
    .layout_rule = PROA_RULE_ROWS,
    .infer = infer_sort,
    .reference = run_sort,
};

/* ---- nonzero ---- */

static void infer_nonzero(proa_graph *graph, proa_node *node, proa_type *result) {
    result->dims[1] = proa_dim_constant(&graph->dims, result->rank);
    infer_list(graph, node, result, 2, 0);
}

static void run_nonzero(const proa_launch *launch) {
    const proa_array *x = launch->operands, *result = launch->results;
    int64_t row = 0, *coordinates = result->data;
    int last = x->rank - 1;
    PROA_EACH_INDEX (index, last, x->shape) {
        const uint8_t *line = proa_element(x, proa_offset(x, index.at));
        for (int64_t i = 0; i < x->shape[last]; i++) {
            if (!line[i * x->strides[last]]) continue;
            for (int axis = 0; axis <= last; axis++)
                coordinates[row * result->strides[0] + axis * result->strides[1]] =
                    axis < last ? index.at[axis] : i;
            if (++row == result->shape[0]) return;
        }
    }
}

const proa_op proa_op_nonzero = {
    .name = "nonzero",
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = count_attrs,
    .layout_rule = PROA_RULE_TO_ROWS,
    .infer = infer_nonzero,
    .reference = run_nonzero,
};
