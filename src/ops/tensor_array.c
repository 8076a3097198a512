/* Arrays of tensors. An array is a prefix of a table, and both live until the run ends. Appending
 * to the longest prefix extends the table, and any other write copies it, so no array ever changes.
 */
#include "graph/run.h"
#include "ops/control.h"
#include "ops/support.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

enum form { ONE_ITEM, CONCATENATED, STACKED };

typedef struct table {
    int64_t used, capacity;
    const proa_array *items[];
} table;

typedef struct array {
    int64_t length;
    table *table;
} array;

static const array *array_in(const proa_array *handle) {
    const array *a;
    memcpy(&a, handle->data, sizeof(array *));
    return a;
}

static void give_array(const proa_launch *launch, const array *a) {
    memcpy(launch->results->data, &a, sizeof(array *));
}

/* The second operand, if it lies below `limit`. Else the run fails, and this gives -1. */
static int64_t index_below(const proa_launch *launch, int64_t limit) {
    int64_t given = proa_load_index(&launch->operands[1], 0);
    int64_t length = array_in(launch->operands)->length, index = given < 0 ? given + length : given;
    if (index >= 0 && index < limit) return index;
    proa_launch_fail(launch, "index %" PRId64 " is outside an array of %" PRId64, given, length);
    return -1;
}

/* ---- Kernels ---- */

static void run_create(const proa_launch *launch) {
    static const array empty;
    give_array(launch, &empty);
}

static void run_length(const proa_launch *launch) {
    *(int64_t *)launch->results->data = array_in(launch->operands)->length;
}

static const proa_array *keep(const proa_launch *launch, const proa_array *x) {
    size_t bytes = (size_t)proa_array_count(x) * proa_dtype_size(x->dtype);
    proa_array *item = proa_run_allocate(launch, sizeof *item + bytes);
    if (!item) return NULL;
    *item = proa_in_rows(x, item + 1);
    proa_copy_plainly(launch, item, x);
    return item;
}

static void run_write(const proa_launch *launch) {
    const array *old = array_in(launch->operands);
    int64_t index = index_below(launch, old->length + 1);
    const proa_array *item = index < 0 ? NULL : keep(launch, &launch->operands[2]);
    array *next = item ? proa_run_allocate(launch, sizeof *next) : NULL;
    if (!next) return;
    table *t = old->table;
    if (!t || index != t->used || index == t->capacity) {
        int64_t capacity = index == old->length ? 2 * index + 8 : old->length;
        if (!(t = proa_run_allocate(launch, sizeof *t + (size_t)capacity * sizeof(proa_array *))))
            return;
        t->capacity = capacity;
        if (old->table)
            memcpy(t->items, old->table->items, (size_t)old->length * sizeof(proa_array *));
    }
    t->items[index] = item;
    t->used = proa_max(old->length, index + 1);
    *next = (array){t->used, t};
    give_array(launch, next);
}

/* Finds the items that a read takes, and the shape that they make. Returns false if the run fails.
 */
static bool measure(const proa_launch *launch, int64_t *out_first, int64_t *out_count,
                    int64_t *shape) {
    const array *a = array_in(launch->operands);
    const proa_type *type = launch->node->operands[0]->type.elements;
    int64_t form = launch->node->attrs.array.form, axis = launch->node->attrs.array.axis;
    int64_t first = *out_first = form == ONE_ITEM ? index_below(launch, a->length) : 0;
    int64_t count = *out_count = form == ONE_ITEM ? 1 : a->length;
    if (first < 0) return false;
    for (int i = 0; i < type->rank; i++) {
        int64_t *size = &shape[i + (form == STACKED && i >= axis)];
        bool adds_up = form == CONCATENATED && i == axis;
        *size = adds_up         ? 0
                : count         ? a->table->items[first]->shape[i]
                : type->dims[i] ? proa_dim_value(launch, type->dims[i])
                                : 0;
        for (int64_t item = first; item < first + count; item++) {
            int64_t own = a->table->items[item]->shape[i];
            if (adds_up) *size += own;
            if (adds_up || own == *size) continue;
            proa_launch_fail(launch, "the tensors to be joined differ in shape");
            return false;
        }
    }
    if (form == STACKED) shape[axis] = count;
    return true;
}

static void run_shape(const proa_launch *launch) {
    int64_t first, count;
    measure(launch, &first, &count, launch->results->data);
}

static void run_read(const proa_launch *launch) {
    int64_t first, count, shape[PROA_MAX_RANK];
    if (!measure(launch, &first, &count, shape)) return;
    int64_t form = launch->node->attrs.array.form, axis = launch->node->attrs.array.axis;
    const proa_array *y = launch->results;
    proa_array place = *y;
    for (int64_t i = first, at = 0; i < first + count; i++) {
        const proa_array *item = array_in(launch->operands)->table->items[i];
        place.rank = item->rank;
        for (int own = 0; own < item->rank; own++) {
            place.shape[own] = item->shape[own];
            place.strides[own] = y->strides[own + (form == STACKED && own >= axis)];
        }
        if (i > first)
            place.data =
                (char *)y->data + at * y->strides[axis] * (int64_t)proa_dtype_size(y->dtype);
        proa_copy_plainly(launch, &place, item);
        at += form == CONCATENATED ? item->shape[axis] : 1;
    }
}

/* ---- Rows ---- */

static void infer_create(proa_graph *graph, proa_node *node, proa_type *result) {
    (void)graph, (void)node;
    *result = (proa_type){PROA_KIND_ARRAY, PROA_I64, .rank = 0};
}

static void infer_length(proa_graph *graph, proa_node *node, proa_type *result) {
    (void)graph, (void)node;
    *result = (proa_type){.dtype = PROA_I64};
}

static void infer_write(proa_graph *graph, proa_node *node, proa_type *result) {
    proa_type written = *result, *elements = proa_graph_alloc(graph, 1, sizeof *elements);
    if (!elements) return;
    *elements = node->operands[2]->type;
    written.elements = elements;
    if (elements->kind != PROA_KIND_DENSE)
        proa_graph_fail(graph, PROA_UNSUPPORTED, "an array of arrays is not supported");
    proa_widen_type(graph, result, &written, INT_MAX);
}

static void infer_shape(proa_graph *graph, proa_node *node, proa_type *result) {
    *result = (proa_type){.dtype = PROA_I64,
                          .rank = 1,
                          .dims = {proa_dim_constant(&graph->dims, node->attrs.array.rank)}};
}

static void infer_read(proa_graph *graph, proa_node *node, proa_type *result) {
    (void)graph;
    *result = (proa_type){.dtype = result->elements->dtype, .rank = (int)node->attrs.array.rank};
    memcpy(result->dims, node->attrs.array.dims, sizeof result->dims);
}

static const proa_attr_field read_attrs[] = {PROA_ATTR("dims", DIM, PER_RANK, array.dims),
                                             PROA_ATTR("form", INT, ONE, array.form),
                                             PROA_ATTR("axis", INT, ONE, array.axis),
                                             {0}};

#define ARRAY_OP(id, fewest, most, fields)                                                         \
    static const proa_op array_##id = {.name = "array_" #id,                                       \
                                       .fewest_operands = (fewest),                                \
                                       .most_operands = (most),                                    \
                                       .attrs = (fields),                                          \
                                       .layout_rule = PROA_RULE_TO_ROWS,                           \
                                       .takes_arrays = true,                                       \
                                       .needs_run = true,                                          \
                                       .infer = infer_##id,                                        \
                                       .reference = run_##id}

ARRAY_OP(create, 1, 1, NULL); /* every node has an operand, and this one's is not read */
ARRAY_OP(length, 1, 1, NULL);
ARRAY_OP(write, 3, 3, NULL);
ARRAY_OP(shape, 1, 2, read_attrs + 1);
ARRAY_OP(read, 1, 2, read_attrs);

/* ---- Building ---- */

static bool is_array(proa_graph *graph, const proa_value *value) {
    if (!graph->error.code && value->type.kind != PROA_KIND_ARRAY)
        proa_graph_fail(graph, PROA_BAD_MODEL, "an operand must be an array of tensors");
    return !graph->error.code;
}

static proa_value *as_index(proa_graph *graph, proa_value *x) {
    if (!graph->error.code && (x->type.kind != PROA_KIND_DENSE || !proa_is_index(x->type.dtype)))
        proa_graph_fail(graph, PROA_BAD_MODEL, "an index must be int32 or int64");
    return proa_reshape(graph, x, NULL, 0);
}

static proa_value *add(proa_graph *graph, const proa_op *op, proa_value **operands, int count,
                       const proa_attrs *attrs) {
    return proa_add_node(
        graph, &(proa_node){op, .operands = operands, .operand_count = count, .attrs = *attrs});
}

proa_value *proa_array_create(proa_graph *graph) {
    return add(graph, &array_create, (proa_value *[]){proa_scalar(graph, PROA_I64, 0)}, 1,
               &(proa_attrs){0});
}

proa_value *proa_array_write(proa_graph *graph, proa_value *list, proa_value *index,
                             proa_value *x) {
    is_array(graph, list);
    return add(graph, &array_write, (proa_value *[]){list, as_index(graph, index), x}, 3,
               &(proa_attrs){0});
}

proa_value *proa_array_length(proa_graph *graph, proa_value *list) {
    is_array(graph, list);
    return add(graph, &array_length, &list, 1, &(proa_attrs){0});
}

static proa_value *read_items(proa_graph *graph, proa_value *a, proa_value *index, enum form form,
                              int axis) {
    if (!is_array(graph, a)) return NULL;
    const proa_type *type = a->type.elements;
    if (!type)
        return proa_graph_fail(graph, PROA_BAD_MODEL, "an array is read before it is written");
    int rank = type->rank + (form == STACKED), count = index ? 2 : 1;
    if (form != ONE_ITEM && (axis < 0 || axis >= rank || rank > PROA_MAX_RANK))
        return proa_graph_fail(graph, PROA_BAD_MODEL,
                               "tensors of rank %d cannot be joined along axis %d", type->rank,
                               axis);
    proa_attrs attrs = {.array = {.rank = rank, .form = form, .axis = axis}};
    proa_dim **dims = attrs.array.dims, *measured[PROA_MAX_RANK] = {0};
    for (int i = 0; i < type->rank; i++) dims[i + (form == STACKED && i >= axis)] = type->dims[i];
    if (form != ONE_ITEM) dims[axis] = NULL;

    proa_value *operands[] = {a, index};
    for (int i = 0; i < rank; i++) {
        if (dims[i]) continue;
        if (!measured[i] &&
            !proa_dims_of(graph, add(graph, &array_shape, operands, count, &attrs), measured))
            return NULL;
        dims[i] = measured[i];
        proa_require(graph, dims[i], PROA_AT_LEAST, graph->dims.zero, "a dim is negative");
    }
    return add(graph, &array_read, operands, count, &attrs);
}

proa_value *proa_array_read(proa_graph *graph, proa_value *list, proa_value *index) {
    return read_items(graph, list, as_index(graph, index), ONE_ITEM, 0);
}

proa_value *proa_array_join(proa_graph *graph, proa_value *list, int axis, bool stack) {
    return read_items(graph, list, NULL, stack ? STACKED : CONCATENATED, axis);
}
