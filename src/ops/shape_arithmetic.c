#include "ops/shape_arithmetic.h"

#include "ops/support.h"

/* ---- What is known ---- */

/* Returns -1 if there are more elements than a shape has. */
static int small_count(const proa_value *x) {
    int64_t count = proa_static_count(&x->type);
    return count <= PROA_MAX_RANK ? (int)count : -1;
}

static int count_as_dims(const proa_value *x) {
    proa_dtype dtype = x->type.dtype;
    return proa_is_index(dtype) || dtype == PROA_BOOL ? small_count(x) : -1;
}

static int known_elements(proa_graph *graph, const proa_value *x, proa_dim *dims[PROA_MAX_RANK]) {
    if (!x->data && !(x->producer && x->producer->op == &proa_op_dims)) return -1;
    int count = count_as_dims(x);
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
    return proa_dim_is_positive(dims, proa_dim_sub(dims, b, a));
}

static proa_dim *differs(proa_dims *dims, proa_dim *a, proa_dim *b) {
    proa_dim *below = is_less(dims, a, b), *above = is_less(dims, b, a);
    return below && above ? proa_dim_max(dims, below, above) : NULL;
}

static proa_dim *choose(proa_dims *dims, proa_dim *truth, proa_dim *yes, proa_dim *no) {
    if (!proa_dim_is_constant(truth) && (is_huge(yes) || is_huge(no))) return NULL;
    return proa_dim_choose(dims, truth, yes, no);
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

/* ---- Moving data ---- */

/* Where each element of an injective node's result comes from, as PROA_MAX_RANK times the operand
 * plus the element. The op's own reference kernel works that out. */
static bool trace_sources(proa_graph *graph, const proa_node *node, int32_t *sources) {
    int32_t labels[PROA_MAX_RANK * PROA_MAX_RANK];
    void *data[PROA_MAX_RANK];
    if (node->op->fusion != PROA_FUSE_INJECTIVE || node->operand_count > PROA_MAX_RANK)
        return false;
    for (int i = 0; i < PROA_COUNT(labels); i++) labels[i] = i;
    for (int i = 0; i < node->operand_count; i++) {
        if (small_count(node->operands[i]) < 0) return false;
        data[i] = labels + i * PROA_MAX_RANK;
    }
    return proa_evaluate(graph, node, PROA_I32, data, sources);
}

/* ---- Sizes that pass through floats, as in int(ceil(width / 32)) ----
 *
 * The arithmetic here is exact, as that of floats is while the numbers stay below 2^24. */

enum { LARGEST_DIVISOR = 1 << 12, DEEPEST = 8 };

typedef struct fraction {
    proa_dim *top; /* NULL if the number is not known */
    int64_t bottom;
} fraction;

static fraction make_fraction(proa_dim *top, int64_t bottom) {
    return (fraction){top && !is_huge(top) && bottom <= LARGEST_DIVISOR ? top : NULL, bottom};
}

static fraction from_number(proa_dims *dims, double number) {
    int64_t bottom = 1;
    for (; number != trunc(number) && bottom <= LARGEST_DIVISOR; bottom *= 2) number *= 2;
    bool is_small = fabs(number) < 0x1p24;
    return make_fraction(is_small ? proa_dim_constant(dims, (int64_t)number) : NULL, bottom);
}

/* A float only approximates any other, so that can be rounded but not computed with. */
static bool is_binary(fraction a) {
    return a.top && !(a.bottom & (a.bottom - 1));
}

static fraction combine(proa_dims *dims, proa_primitive primitive, fraction a, fraction b) {
    if (!is_binary(a) || !is_binary(b)) return (fraction){0};
    if (primitive == PROA_MULTIPLY)
        return make_fraction(proa_dim_mul(dims, a.top, b.top), a.bottom * b.bottom);
    proa_dim *left = proa_dim_linear(dims, a.top, b.bottom, 0);
    if (primitive == PROA_DIVIDE)
        return proa_dim_is_constant(b.top) && b.top->number > 0
                   ? make_fraction(left, a.bottom * b.top->number)
                   : (fraction){0};
    proa_dim *right = proa_dim_linear(dims, b.top, primitive == PROA_ADD ? a.bottom : -a.bottom, 0);
    return make_fraction(proa_dim_add(dims, left, right), a.bottom * b.bottom);
}

static proa_dim *round_fraction(proa_graph *graph, proa_primitive rounding, fraction a) {
    if (!a.top || a.bottom == 1) return a.top;
    if (rounding == PROA_CEIL) a.top = proa_dim_linear(&graph->dims, a.top, 1, a.bottom - 1);
    return quotient(graph, a.top, proa_dim_constant(&graph->dims, a.bottom),
                    rounding == PROA_TRUNC);
}

static fraction fraction_at(proa_graph *graph, const proa_value *x, int index, int depth);

static fraction operand_at(proa_graph *graph, const proa_node *node, int operand, int index,
                           int depth) {
    int count = small_count(node->operands[operand]);
    if (count != 1 && count != small_count(node->results[0])) return (fraction){0};
    return fraction_at(graph, node->operands[operand], count == 1 ? 0 : index, depth + 1);
}

static fraction fraction_at(proa_graph *graph, const proa_value *x, int index, int depth) {
    proa_dims *dims = &graph->dims;
    proa_dim *whole[PROA_MAX_RANK];
    if (known_elements(graph, x, whole) > index) return make_fraction(whole[index], 1);
    if (x->type.dtype != PROA_F32 && x->type.dtype != PROA_F64) return (fraction){0};
    if (x->data) return from_number(dims, proa_real_at(x->type.dtype, x->data, index));
    const proa_node *node = x->producer;
    if (!node || depth > DEEPEST) return (fraction){0};
    int32_t sources[PROA_MAX_RANK];
    if (trace_sources(graph, node, sources))
        return fraction_at(graph, node->operands[sources[index] / PROA_MAX_RANK],
                           sources[index] % PROA_MAX_RANK, depth + 1);

    const proa_instruction *code = proa_sole_instruction(node);
    fraction a = code ? operand_at(graph, node, code->x, index, depth) : (fraction){0};
    if (!a.top) return a;
    switch (code->primitive) {
    case PROA_CAST: return a;
    case PROA_FLOOR:
    case PROA_CEIL:
    case PROA_TRUNC: return make_fraction(round_fraction(graph, code->primitive, a), 1);
    case PROA_AFFINE:
        a = combine(dims, PROA_MULTIPLY, a, from_number(dims, code->alpha));
        return combine(dims, PROA_ADD, a, from_number(dims, code->beta));
    case PROA_ADD:
    case PROA_SUBTRACT:
    case PROA_MULTIPLY:
    case PROA_DIVIDE:
        return combine(dims, code->primitive, a, operand_at(graph, node, code->y, index, depth));
    default: return (fraction){0};
    }
}

/* ---- Nodes ---- */

typedef struct known {
    int count;
    proa_dim *dims[PROA_MAX_RANK];
} known;

static bool cast_from_floats(proa_graph *graph, const proa_node *node, int count, proa_dim **dims) {
    for (int i = 0; i < count; i++) {
        dims[i] = round_fraction(graph, PROA_TRUNC, fraction_at(graph, node->operands[0], i, 0));
        if (!dims[i] || !cast(&graph->dims, dims[i], node->results[0]->type.dtype)) return false;
    }
    return true;
}

static bool move(proa_graph *graph, const proa_node *node, const known *operands, known *result) {
    int32_t sources[PROA_MAX_RANK];
    if (!trace_sources(graph, node, sources)) return false;
    for (int i = 0; i < result->count; i++)
        result->dims[i] = operands[sources[i] / PROA_MAX_RANK].dims[sources[i] % PROA_MAX_RANK];
    return true;
}

static proa_dim *broadcast_element(const known *x, int index) {
    return x->dims[x->count == 1 ? 0 : index];
}

static bool map(proa_graph *graph, const proa_node *node, const known *operands, known *result) {
    const proa_instruction *code = proa_sole_instruction(node);
    for (int i = 0; i < node->operand_count; i++)
        if (!code || (operands[i].count != result->count && operands[i].count != 1)) return false;
    for (int i = 0; i < result->count; i++) {
        const known *x = &operands[code->x], *y = &operands[code->y], *z = &operands[code->z];
        result->dims[i] = apply(graph, code, broadcast_element(x, i), broadcast_element(y, i),
                                broadcast_element(z, i));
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
    known operands[PROA_MAX_RANK] = {0}, result = {.count = count_as_dims(node->results[0])};
    if (result.count < 0 || node->operand_count > PROA_MAX_RANK) return false;
    const proa_instruction *code = proa_sole_instruction(node);
    if (code && code->primitive == PROA_CAST && proa_is_float(code->from) && code->to != PROA_BOOL)
        return cast_from_floats(graph, node, result.count, dims);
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
