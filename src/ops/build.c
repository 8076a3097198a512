#include "ops/complex.h"
#include "ops/loops.h"
#include "ops/math.h"
#include "ops/shape_arithmetic.h"
#include "ops/support.h"

#include <math.h>
#include <string.h>

/* ---- What is known while building ---- */

int proa_known_numbers(const proa_value *x, double *numbers, int room) {
    int64_t count = x && x->data && proa_is_real(x->type.dtype) ? proa_static_count(&x->type) : -1;
    if (count > room) return -1;
    for (int i = 0; i < count; i++) numbers[i] = proa_real_at(x->type.dtype, x->data, i);
    return (int)count;
}

proa_value *proa_scalar(proa_graph *graph, proa_dtype dtype, double number) {
    if (proa_is_complex(dtype)) return proa_complex_scalar(graph, dtype, number, 0);
    proa_value *x = proa_add_blank_constant(graph, &(proa_type){.dtype = dtype});
    if (x) proa_set_real(dtype, x->data, 0, number);
    return x;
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

proa_value *proa_dims_vector(proa_graph *graph, proa_dtype dtype, proa_dim *const *dims,
                             int count) {
    if (!proa_allows_rank(graph, count)) return NULL;
    proa_type type = {.dtype = dtype, .rank = 1, .dims = {proa_dim_constant(&graph->dims, count)}};
    return dims_tensor(graph, &type, dims, count);
}

static proa_value *add_node(proa_graph *graph, const proa_node *node) {
    proa_value *value = proa_add_node(graph, node), *constant;
    int64_t count = value ? proa_static_count(&value->type) : -1;
    if (count < 0 || count > PROA_MAX_RANK) return value;
    if ((constant = proa_fold(graph, value->producer))) return constant;
    proa_dim *dims[PROA_MAX_RANK];
    if (proa_compute_on_dims(graph, value->producer, dims))
        return dims_tensor(graph, &value->type, dims, (int)count);
    return graph->error.code ? NULL : value;
}

/* ---- Maps, and 16-bit floats ---- */

proa_value *proa_apply(proa_graph *graph, proa_instruction code, proa_value *const *operands) {
    if (graph->error.code) return NULL;
    if (proa_is_complex(code.to) || proa_is_complex(operands[0]->type.dtype))
        return proa_apply_complex(graph, code, operands);
    proa_value *inputs[3];
    int registers[3], count = 0, last = proa_primitives[code.primitive].operand_count - 1;
    for (int i = 0; i < 3; i++) {
        inputs[count] = operands[proa_min(i, last)];
        for (registers[i] = 0; inputs[registers[i]] != inputs[count];) registers[i]++;
        count += registers[i] == count;
    }
    code.x = registers[0], code.y = registers[1], code.z = registers[2];
    code.from = inputs[0]->type.dtype;
    return add_node(graph, &(proa_node){.op = &proa_op_map,
                                        .operands = inputs,
                                        .operand_count = count,
                                        .chain = &(proa_chain){count, 1, .code = {code}}});
}

static bool is_narrowed(const proa_value *x) {
    const proa_instruction *sole = proa_sole_instruction(x->producer);
    return sole && sole->primitive == PROA_NARROW;
}

proa_value *proa_widen(proa_graph *graph, proa_value *x) {
    if (!x || !proa_is_half(x->type.dtype)) return x;
    if (is_narrowed(x)) return x->producer->operands[0];
    return proa_apply(graph, (proa_instruction){PROA_CAST, .to = PROA_F32}, &x);
}

proa_value *proa_narrow(proa_graph *graph, proa_value *x, proa_dtype dtype) {
    if (!x || x->type.dtype != PROA_F32 || !proa_is_half(dtype)) return x;
    return proa_apply(graph, (proa_instruction){PROA_NARROW, .to = dtype}, &x);
}

static proa_value *add_map(proa_graph *graph, proa_value *x, proa_value *y,
                           proa_primitive primitive, double alpha, double beta) {
    if (!x || !y || graph->error.code) return NULL;
    proa_dtype dtype = x->type.dtype;
    if (y->type.dtype == dtype) {
        bool same = x == y;
        x = proa_widen(graph, x);
        y = same ? x : proa_widen(graph, y);
        if (!y || !x) return NULL;
    }
    proa_instruction code = {primitive,
                             .to = proa_is_comparison(primitive) ? PROA_BOOL : x->type.dtype,
                             .alpha = alpha, .beta = beta};
    return proa_narrow(graph, proa_apply(graph, code, (proa_value *[]){x, y, y}), dtype);
}

proa_value *proa_unary(proa_graph *graph, proa_primitive primitive, proa_value *x) {
    return add_map(graph, x, x, primitive, 0, 0);
}

proa_value *proa_binary(proa_graph *graph, proa_primitive primitive, proa_value *x, proa_value *y) {
    return add_map(graph, x, y, primitive, 0, 0);
}

proa_value *proa_affine(proa_graph *graph, proa_value *x, double alpha, double beta) {
    if (!x || proa_is_float(proa_part_dtype(x->type.dtype)) || alpha != trunc(alpha) ||
        beta != trunc(beta))
        return add_map(graph, x, x, PROA_AFFINE, alpha, beta);
    proa_dtype dtype = x->type.dtype;
    /* By way of int64, so that a negative number wraps around in an unsigned dtype. */
    proa_value *factor = proa_cast(graph, proa_scalar(graph, PROA_I64, alpha), dtype);
    proa_value *addend = proa_cast(graph, proa_scalar(graph, PROA_I64, beta), dtype);
    if (alpha != 1) x = proa_binary(graph, PROA_MULTIPLY, x, factor);
    return beta == 0 ? x : proa_binary(graph, PROA_ADD, x, addend);
}

proa_value *proa_clamp(proa_graph *graph, proa_value *x, double least, double most) {
    if (!x || proa_is_float(x->type.dtype)) return add_map(graph, x, x, PROA_CLAMP, least, most);
    if (least > -INFINITY) x = proa_with_number(graph, PROA_MAXIMUM, x, least);
    return most < INFINITY ? proa_with_number(graph, PROA_MINIMUM, x, most) : x;
}

/* ---- Other ops ---- */

/* Arithmetic is done in float32, and what it gave stays so while it is only moved about. */
static bool runs_widened(const proa_node *node) {
    if (node->operand_count < 1 || !proa_is_half(node->operands[0]->type.dtype)) return false;
    for (int i = 0; i < node->operand_count && node->op->fusion == PROA_FUSE_INJECTIVE; i++)
        if (is_narrowed(node->operands[i])) return true;
    return node->op->flops_per_element;
}

proa_value *proa_build(proa_graph *graph, const proa_op *op, proa_value *const *operands, int count,
                       const proa_attrs *attrs) {
    if (graph->error.code) return NULL;
    proa_node node = {.op = op, .operands = (proa_value **)operands, .operand_count = count};
    if (attrs) node.attrs = *attrs;
    if (proa_is_linear_on_complex(&node)) return proa_build_complex(graph, &node);
    if (!runs_widened(&node)) return add_node(graph, &node);
    node.operands = proa_graph_alloc(graph, (size_t)count, sizeof(proa_value *));
    for (int i = 0; node.operands && i < count; i++)
        node.operands[i] = proa_widen(graph, operands[i]);
    return proa_narrow(graph, add_node(graph, &node), operands[0]->type.dtype);
}

static proa_value *to_shape(proa_graph *graph, const proa_op *op, proa_value *x,
                            proa_dim *const *dims, int rank) {
    if (graph->error.code || !proa_allows_rank(graph, rank)) return NULL;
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

proa_value *proa_reinterpret(proa_graph *graph, proa_value *x, proa_dtype dtype) {
    if (graph->error.code) return NULL;
    if (x->type.dtype == dtype) return x;
    const proa_node *inner = x->producer;
    if (inner && inner->op == &proa_op_reinterpret && inner->operands[0]->type.dtype == dtype)
        return inner->operands[0];
    return proa_build(graph, &proa_op_reinterpret, &x, 1, &(proa_attrs){.dtype = dtype});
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
    if (step < -PROA_MAX_DIM || step > PROA_MAX_DIM)
        return proa_graph_fail(graph, PROA_BAD_MODEL, "a slice's step is out of range");
    if (start == graph->dims.zero && size == x->type.dims[axis] && step == 1) return x;
    proa_attrs attrs = {.slice.step = {0}};
    for (int i = 0; i < x->type.rank; i++) {
        attrs.slice.start[i] = i == axis ? start : graph->dims.zero;
        attrs.slice.size[i] = i == axis ? size : x->type.dims[i];
        attrs.slice.step[i] = proa_dim_constant(&graph->dims, i == axis ? step : 1);
    }
    return proa_build(graph, &proa_op_slice, &x, 1, &attrs);
}

proa_value *proa_concat(proa_graph *graph, proa_value *const *parts, int count, int axis) {
    if (graph->error.code) return NULL;
    if (count == 1) return proa_require_axis(graph, parts[0], axis) ? parts[0] : NULL;
    return proa_build(graph, &proa_op_concat, parts, count, &(proa_attrs){.axis = axis});
}
