#include "ops/build.h"
#include "ops/support.h"

#include <math.h>
#include <string.h>

/* ---- What is known while building ---- */

static int small_count(const proa_value *x) {
    int64_t count = proa_static_count(&x->type);
    return count <= PROA_MAX_RANK ? (int)count : -1;
}

static bool is_dims_node(const proa_value *x) {
    return x->producer && x->producer->op == &proa_op_dims;
}

int proa_known_dims(proa_graph *graph, const proa_value *x, proa_dim *dims[PROA_MAX_RANK]) {
    if (!x || (x->type.dtype != PROA_I32 && x->type.dtype != PROA_I64)) return -1;
    if (!x->data && !is_dims_node(x)) return -1;
    int count = small_count(x);
    for (int i = 0; i < count; i++)
        dims[i] = !x->data ? x->producer->attrs.shape.dims[i]
                           : proa_dim_constant(&graph->dims, x->type.dtype == PROA_I32
                                                                 ? ((const int32_t *)x->data)[i]
                                                                 : ((const int64_t *)x->data)[i]);
    return count;
}

/* The dtypes that a number can be read from and written to, with the bounds of the integers. */
#define INTEGER_DTYPES(X)                                                                          \
    X(PROA_I8, int8_t, INT8_MIN, INT8_MAX)                                                         \
    X(PROA_I16, int16_t, INT16_MIN, INT16_MAX)                                                     \
    X(PROA_I32, int32_t, INT32_MIN, INT32_MAX)                                                     \
    X(PROA_I64, int64_t, INT64_MIN, INT64_MAX)                                                     \
    X(PROA_U8, uint8_t, 0, UINT8_MAX)                                                              \
    X(PROA_U16, uint16_t, 0, UINT16_MAX)                                                           \
    X(PROA_U32, uint32_t, 0, UINT32_MAX)                                                           \
    X(PROA_U64, uint64_t, 0, UINT64_MAX)

int proa_known_numbers(const proa_value *x, double *numbers, int room) {
    int64_t count = x && x->data ? proa_static_count(&x->type) : -1;
    if (count > room) return -1;
    for (int i = 0; i < count; i++) {
        switch (x->type.dtype) {
#define READ(dtype, type, ...)                                                                     \
    case dtype: numbers[i] = (double)((const type *)x->data)[i]; break;
            INTEGER_DTYPES(READ)
            READ(PROA_BOOL, uint8_t, 0)
            READ(PROA_F32, float, 0)
            READ(PROA_F64, double, 0)
        default: return -1;
        }
    }
    return (int)count;
}

proa_value *proa_scalar(proa_graph *graph, proa_dtype dtype, double number) {
    proa_value *x = proa_add_blank_constant(graph, &(proa_type){.dtype = dtype});
    if (!x) return NULL;
    switch (dtype) {
#define WRITE(dtype, type, least, most)                                                            \
    case dtype:                                                                                    \
        *(type *)x->data = isnan(number)              ? 0                                          \
                           : number <= (least)        ? (least)                                    \
                           : number >= (double)(most) ? (most)                                     \
                                                      : (type)number;                              \
        return x;
        INTEGER_DTYPES(WRITE)
    case PROA_BOOL: *(uint8_t *)x->data = number != 0; return x;
    case PROA_F32: *(float *)x->data = (float)number; return x;
    case PROA_F64: *(double *)x->data = number; return x;
    default:
        return proa_graph_fail(graph, PROA_UNSUPPORTED, "a %s number is not supported",
                               proa_dtype_name(dtype));
    }
}

static proa_value *dims_tensor(proa_graph *graph, const proa_type *type, proa_dim *const *dims,
                               int count) {
    proa_value *like = proa_add_blank_constant(graph, type);
    if (!like) return NULL;
    memset(like->data, 0, (size_t)count * proa_dtype_size(type->dtype));
    proa_attrs attrs = {.shape.rank = count};
    for (int i = 0; i < count; i++) attrs.shape.dims[i] = dims[i];
    return proa_build(graph, &proa_op_dims, &like, 1, &attrs);
}

static bool fits_rank(proa_graph *graph, int count) {
    if (count >= 0 && count <= PROA_MAX_RANK) return true;
    return proa_graph_fail(graph, PROA_UNSUPPORTED, "rank %d is above the limit of %d", count,
                           PROA_MAX_RANK);
}

proa_value *proa_dims_vector(proa_graph *graph, proa_dtype dtype, proa_dim *const *dims,
                             int count) {
    if (!fits_rank(graph, count)) return NULL;
    proa_type type = {.dtype = dtype, .rank = 1, .dims = {proa_dim_constant(&graph->dims, count)}};
    return dims_tensor(graph, &type, dims, count);
}

/* Does a node's work on dims in place of numbers. Data is moved by the op's own reference kernel,
 * as the dims' indices. */
static bool compute_on_dims(proa_graph *graph, const proa_node *node, proa_dim **result) {
    proa_dim *dims[PROA_MAX_RANK][PROA_MAX_RANK];
    int32_t indices[PROA_MAX_RANK][PROA_MAX_RANK], moved[PROA_MAX_RANK];
    void *operands[PROA_MAX_RANK];
    int counts[PROA_MAX_RANK] = {0}, count = small_count(node->results[0]);
    if (node->operand_count > PROA_MAX_RANK) return false;
    for (int i = 0; i < node->operand_count; i++) {
        if ((counts[i] = proa_known_dims(graph, node->operands[i], dims[i])) < 0) return false;
        for (int j = 0; j < counts[i]; j++) indices[i][j] = dims[i][j]->index;
        operands[i] = indices[i];
    }
    if (node->op->fusion == PROA_FUSE_INJECTIVE) {
        if (!proa_evaluate(graph, node, PROA_I32, operands, moved)) return false;
        for (int i = 0; i < count; i++) result[i] = graph->dims.all[moved[i]];
        return true;
    }

    static proa_dim *(*const arithmetic[PROA_PRIMITIVE_COUNT])(proa_dims *, proa_dim *,
                                                               proa_dim *) = {
        [PROA_ADD] = proa_dim_add, [PROA_SUBTRACT] = proa_dim_sub, [PROA_MULTIPLY] = proa_dim_mul};
    const proa_instruction *sole = proa_sole_instruction(node);
    if (!sole || !arithmetic[sole->primitive]) return false;
    int x = counts[sole->x], y = counts[sole->y];
    if ((x != count && x != 1) || (y != count && y != 1)) return false;
    for (int i = 0; i < count; i++)
        result[i] =
            arithmetic[sole->primitive](&graph->dims, dims[sole->x][i % x], dims[sole->y][i % y]);
    return true;
}

static proa_value *add_node(proa_graph *graph, const proa_node *node) {
    proa_value *value = proa_add_node(graph, node), *constant;
    if (!value || small_count(value) < 0) return value;
    if ((constant = proa_fold(graph, value->producer))) return constant;
    proa_dim *dims[PROA_MAX_RANK];
    if (compute_on_dims(graph, value->producer, dims))
        return dims_tensor(graph, &value->type, dims, small_count(value));
    return graph->error.code ? NULL : value;
}

/* ---- Ops ---- */

proa_value *proa_build(proa_graph *graph, const proa_op *op, proa_value *const *operands, int count,
                       const proa_attrs *attrs) {
    proa_node node = {.op = op, .operands = (proa_value **)operands, .operand_count = count};
    if (attrs) node.attrs = *attrs;
    return add_node(graph, &node);
}

static proa_value *add_map(proa_graph *graph, proa_value *x, proa_value *y,
                           proa_primitive primitive, double alpha, double beta) {
    int count = x == y ? 1 : 2;
    proa_chain chain = {count, 1, .code = {{primitive, 0, count - 1, alpha, beta}}};
    return add_node(graph, &(proa_node){.op = &proa_op_map,
                                        .operands = (proa_value *[]){x, y},
                                        .operand_count = count,
                                        .chain = &chain});
}

proa_value *proa_unary(proa_graph *graph, proa_primitive primitive, proa_value *x) {
    return add_map(graph, x, x, primitive, 0, 0);
}

proa_value *proa_binary(proa_graph *graph, proa_primitive primitive, proa_value *x, proa_value *y) {
    return add_map(graph, x, y, primitive, 0, 0);
}

proa_value *proa_affine(proa_graph *graph, proa_value *x, double alpha, double beta) {
    return add_map(graph, x, x, PROA_AFFINE, alpha, beta);
}

proa_value *proa_clamp(proa_graph *graph, proa_value *x, double least, double most) {
    return add_map(graph, x, x, PROA_CLAMP, least, most);
}

static proa_value *to_shape(proa_graph *graph, const proa_op *op, proa_value *x,
                            proa_dim *const *dims, int rank) {
    if (graph->error.code || !fits_rank(graph, rank)) return NULL;
    proa_attrs attrs = {.shape.rank = rank};
    bool same = rank == x->type.rank;
    for (int axis = 0; axis < rank; axis++) {
        attrs.shape.dims[axis] = dims[axis];
        same = same && dims[axis] == x->type.dims[axis];
    }
    return same ? x : proa_build(graph, op, &x, 1, &attrs);
}

proa_value *proa_reshape(proa_graph *graph, proa_value *x, proa_dim *const *dims, int rank) {
    return to_shape(graph, &proa_op_reshape, x, dims, rank);
}

proa_value *proa_broadcast(proa_graph *graph, proa_value *x, proa_dim *const *dims, int rank) {
    return to_shape(graph, &proa_op_broadcast, x, dims, rank);
}

proa_value *proa_transpose(proa_graph *graph, proa_value *x, const int64_t *order) {
    if (graph->error.code) return NULL;
    proa_attrs attrs = {.order = {0}};
    bool same = true;
    for (int axis = 0; axis < x->type.rank; axis++)
        same &= (attrs.order[axis] = order[axis]) == axis;
    return same ? x : proa_build(graph, &proa_op_transpose, &x, 1, &attrs);
}

proa_value *proa_swap_last_axes(proa_graph *graph, proa_value *x) {
    if (graph->error.code || !proa_require_rank(graph, x, 2, PROA_MAX_RANK)) return NULL;
    int64_t order[PROA_MAX_RANK] = {0};
    int rank = x->type.rank;
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return proa_transpose(graph, x, order);
}

proa_value *proa_slice(proa_graph *graph, proa_value *x, int axis, proa_dim *start, proa_dim *size,
                       int64_t step) {
    if (graph->error.code || !proa_require_axis(graph, x, axis)) return NULL;
    if (start == graph->dims.zero && size == x->type.dims[axis] && step == 1) return x;
    proa_attrs attrs = {.slice.step = {0}};
    for (int i = 0; i < x->type.rank; i++) {
        attrs.slice.start[i] = i == axis ? start : graph->dims.zero;
        attrs.slice.size[i] = i == axis ? size : x->type.dims[i];
        attrs.slice.step[i] = i == axis ? step : 1;
    }
    return proa_build(graph, &proa_op_slice, &x, 1, &attrs);
}

proa_value *proa_concat(proa_graph *graph, proa_value *const *parts, int count, int axis) {
    if (graph->error.code) return NULL;
    if (count == 1) return proa_require_axis(graph, parts[0], axis) ? parts[0] : NULL;
    return proa_build(graph, &proa_op_concat, parts, count, &(proa_attrs){.axis = axis});
}
