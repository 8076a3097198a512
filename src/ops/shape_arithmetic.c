#include "ops/shape_arithmetic.h"

#include "ops/support.h"

/* ---- What is known ---- */

static int small_count(const proa_value *x) {
    proa_dtype dtype = x->type.dtype;
    int64_t count = proa_static_count(&x->type);
    bool holds_dims = dtype == PROA_I32 || dtype == PROA_I64 || dtype == PROA_BOOL;
    return holds_dims && count <= PROA_MAX_RANK ? (int)count : -1;
}

static int known_elements(proa_graph *graph, const proa_value *x, proa_dim *dims[PROA_MAX_RANK]) {
    if (!x->data && !(x->producer && x->producer->op == &proa_op_dims)) return -1;
    int count = small_count(x);
    for (int i = 0; i < count; i++)
        dims[i] = x->data
                      ? proa_dim_constant(&graph->dims, proa_integer_at(x->type.dtype, x->data, i))
                      : x->producer->attrs.shape.dims[i];
    return count;
}

int proa_known_dims(proa_graph *graph, const proa_value *x, proa_dim *dims[PROA_MAX_RANK]) {
    return x && x->type.dtype != PROA_BOOL ? known_elements(graph, x, dims) : -1;
}

/* ---- One element. Each gives NULL if the work has to be left to the run. ---- */

/* Programs write INT64_MAX for "to the end", and arithmetic on that would overflow. */
static bool is_huge(const proa_dim *a) {
    return proa_dim_is_constant(a) &&
           (a->number > 2 * PROA_MAX_DIM || a->number < -2 * PROA_MAX_DIM);
}

static proa_dim *negative(proa_dims *dims, proa_dim *a) {
    return proa_dim_linear(dims, a, -1, 0);
}

static proa_dim *opposite(proa_dims *dims, proa_dim *truth) {
    return truth ? proa_dim_linear(dims, truth, -1, 1) : NULL;
}

static proa_dim *is_less(proa_dims *dims, proa_dim *a, proa_dim *b) {
    if (a->most < b->least) return dims->one;
    if (a->least >= b->most) return dims->zero;
    if (is_huge(a) || is_huge(b)) return NULL;
    return proa_dim_min(dims, proa_dim_max(dims, proa_dim_sub(dims, b, a), dims->zero), dims->one);
}

static proa_dim *differs(proa_dims *dims, proa_dim *a, proa_dim *b) {
    proa_dim *below = is_less(dims, a, b), *above = is_less(dims, b, a);
    return below && above ? proa_dim_max(dims, below, above) : NULL;
}

static proa_dim *choose(proa_dims *dims, proa_dim *truth, proa_dim *yes, proa_dim *no) {
    if (proa_dim_is_constant(truth)) return truth->number ? yes : no;
    if (is_huge(yes) || is_huge(no)) return NULL;
    return proa_dim_add(dims, no, proa_dim_mul(dims, truth, proa_dim_sub(dims, yes, no)));
}

static proa_dim *quotient(proa_graph *graph, proa_dim *a, proa_dim *b, bool truncates) {
    proa_dims *dims = &graph->dims;
    if (b->most < 0) a = negative(dims, a), b = negative(dims, b);
    if (b->least < 0 || b->most == 0) return NULL;
    proa_require(graph, b, PROA_AT_LEAST, dims->one, "a size is divided by zero");
    if (!truncates || a->least >= 0) return proa_dim_div(dims, a, b);
    proa_dim *above = proa_dim_max(dims, a, dims->zero);
    proa_dim *below = proa_dim_max(dims, negative(dims, a), dims->zero);
    return proa_dim_sub(dims, proa_dim_div(dims, above, b), proa_dim_div(dims, below, b));
}

static proa_dim *rest(proa_graph *graph, proa_dim *a, proa_dim *b, bool truncates) {
    proa_dim *whole = quotient(graph, a, b, truncates);
    return whole ? proa_dim_sub(&graph->dims, a, proa_dim_mul(&graph->dims, whole, b)) : NULL;
}

static proa_dim *cast(proa_dims *dims, proa_dim *a, proa_dtype dtype) {
    if (dtype == PROA_BOOL) return differs(dims, a, dims->zero);
    bool wraps = dtype == PROA_I32 && (a->least > INT32_MAX || a->most < INT32_MIN);
    return wraps ? NULL : a;
}

static proa_dim *apply_logic(proa_dims *dims, proa_primitive primitive, proa_dim *a, proa_dim *b) {
    switch (primitive) {
    case PROA_NOT: return opposite(dims, a);
    case PROA_AND: return proa_dim_min(dims, a, b);
    case PROA_OR: return proa_dim_max(dims, a, b);
    case PROA_XOR: return differs(dims, a, b);
    default: return NULL;
    }
}

static proa_dim *apply_arithmetic(proa_graph *graph, proa_primitive primitive, proa_dim *a,
                                  proa_dim *b) {
    proa_dims *dims = &graph->dims;
    if (is_huge(a) || is_huge(b)) return NULL;
    switch (primitive) {
    case PROA_ADD: return proa_dim_add(dims, a, b);
    case PROA_SUBTRACT: return proa_dim_sub(dims, a, b);
    case PROA_MULTIPLY: return proa_dim_mul(dims, a, b);
    case PROA_DIVIDE: return quotient(graph, a, b, true);
    case PROA_FLOOR_DIVIDE: return quotient(graph, a, b, false);
    case PROA_FMOD: return rest(graph, a, b, true);
    case PROA_REMAINDER: return rest(graph, a, b, false);
    case PROA_NEGATE: return negative(dims, a);
    case PROA_ABS: return proa_dim_max(dims, a, negative(dims, a));
    default: return NULL;
    }
}

static proa_dim *apply(proa_graph *graph, const proa_instruction *code, proa_dim *a, proa_dim *b,
                       proa_dim *c) {
    proa_dims *dims = &graph->dims;
    switch (code->primitive) {
    case PROA_EQUAL: return opposite(dims, differs(dims, a, b));
    case PROA_NOT_EQUAL: return differs(dims, a, b);
    case PROA_LESS: return is_less(dims, a, b);
    case PROA_LESS_EQUAL: return opposite(dims, is_less(dims, b, a));
    case PROA_MINIMUM: return proa_dim_min(dims, a, b);
    case PROA_MAXIMUM: return proa_dim_max(dims, a, b);
    case PROA_SELECT: return choose(dims, c, a, b);
    case PROA_CAST: return cast(dims, a, code->to);
    default:
        return code->from == PROA_BOOL ? apply_logic(dims, code->primitive, a, b)
                                       : apply_arithmetic(graph, code->primitive, a, b);
    }
}

/* ---- Nodes ---- */

typedef struct known {
    int count;
    proa_dim *dims[PROA_MAX_RANK];
} known;

/* Data is moved by the op's own reference kernel, as the dims' indices. */
static bool move(proa_graph *graph, const proa_node *node, const known *operands, known *result) {
    int32_t indices[PROA_MAX_RANK][PROA_MAX_RANK], moved[PROA_MAX_RANK];
    void *data[PROA_MAX_RANK];
    for (int i = 0; i < node->operand_count; i++) {
        for (int j = 0; j < operands[i].count; j++) indices[i][j] = operands[i].dims[j]->index;
        data[i] = indices[i];
    }
    if (!proa_evaluate(graph, node, PROA_I32, data, moved)) return false;
    for (int i = 0; i < result->count; i++) result->dims[i] = graph->dims.all[moved[i]];
    return true;
}

static bool map(proa_graph *graph, const proa_node *node, const known *operands, known *result) {
    const proa_instruction *code = proa_sole_instruction(node);
    for (int i = 0; i < node->operand_count; i++)
        if (!code || (operands[i].count != result->count && operands[i].count != 1)) return false;
    for (int i = 0; i < result->count; i++) {
        const known *x = &operands[code->x], *y = &operands[code->y], *z = &operands[code->z];
        result->dims[i] =
            apply(graph, code, x->dims[i % x->count], y->dims[i % y->count], z->dims[i % z->count]);
        if (!result->dims[i]) return false;
    }
    return true;
}

static bool reduce(proa_graph *graph, const proa_node *node, const known *x, known *result) {
    int64_t reduction = node->attrs.reduce.reduction;
    if (result->count != 1 || x->count == 0 || reduction == PROA_REDUCE_MEAN) return false;
    proa_instruction code = {proa_reducing_primitive(reduction),
                             .from = node->results[0]->type.dtype};
    proa_dim *total = x->dims[0];
    for (int i = 1; total && i < x->count; i++)
        total = apply(graph, &code, total, x->dims[i], NULL);
    return (result->dims[0] = total);
}

bool proa_compute_on_dims(proa_graph *graph, const proa_node *node, proa_dim *dims[PROA_MAX_RANK]) {
    known operands[PROA_MAX_RANK] = {0}, result = {.count = small_count(node->results[0])};
    if (result.count < 0 || node->operand_count > PROA_MAX_RANK) return false;
    for (int i = 0; i < node->operand_count; i++)
        if ((operands[i].count = known_elements(graph, node->operands[i], operands[i].dims)) < 0)
            return false;
    bool is_done = false;
    if (node->op->fusion == PROA_FUSE_INJECTIVE) is_done = move(graph, node, operands, &result);
    if (node->op == &proa_op_map) is_done = map(graph, node, operands, &result);
    if (node->op == &proa_op_reduce) is_done = reduce(graph, node, operands, &result);
    memcpy(dims, result.dims, sizeof result.dims);
    return is_done;
}
