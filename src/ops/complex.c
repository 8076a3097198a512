#include "ops/complex.h"

#include "ops/formulas.h"
#include "ops/indexing.h"
#include "ops/support.h"

/* ---- Parts ---- */

proa_value *proa_complex_scalar(proa_graph *graph, proa_dtype dtype, double real,
                                double imaginary) {
    proa_value *z = proa_add_blank_constant(graph, &(proa_type){.dtype = dtype});
    if (!z) return NULL;
    proa_set_real(proa_part_dtype(dtype), z->data, 0, real);
    proa_set_real(proa_part_dtype(dtype), z->data, 1, imaginary);
    return z;
}

proa_value *proa_as_pairs(proa_graph *graph, proa_value *z) {
    if (graph->error.code) return NULL;
    if (!proa_is_complex(z->type.dtype))
        return proa_graph_fail(graph, PROA_BAD_MODEL, "%s is not complex",
                               proa_dtype_name(z->type.dtype));
    return proa_reinterpret(graph, z, proa_part_dtype(z->type.dtype));
}

proa_value *proa_from_pairs(proa_graph *graph, proa_value *pairs) {
    if (graph->error.code) return NULL;
    if (pairs->type.dtype != PROA_F32 && pairs->type.dtype != PROA_F64)
        return proa_graph_fail(graph, PROA_UNSUPPORTED, "there are no complex numbers of %s",
                               proa_dtype_name(pairs->type.dtype));
    return proa_reinterpret(graph, pairs, proa_complex_dtype(pairs->type.dtype));
}

/* Each has a last axis of size 1, so that it can be written straight into its half of a result. */
typedef struct parts {
    proa_value *re, *im;
} parts;

/* The concat that made z from its parts, if one did. */
static const proa_node *joined_by(const proa_value *z) {
    if (!z || !z->producer || z->producer->op != &proa_op_reinterpret) return NULL;
    const proa_value *pairs = z->producer->operands[0];
    const proa_node *concat = pairs->producer;
    bool joins = pairs->type.dtype == proa_part_dtype(z->type.dtype) && concat &&
                 concat->op == &proa_op_concat && concat->operand_count == 2 &&
                 concat->attrs.axis == z->type.rank &&
                 proa_dim_is(concat->operands[0]->type.dims[z->type.rank], 1);
    return joins ? concat : NULL;
}

static parts split(proa_graph *graph, proa_value *z) {
    const proa_node *concat = joined_by(z);
    if (concat) return (parts){concat->operands[0], concat->operands[1]};
    proa_value *pairs = proa_as_pairs(graph, z);
    if (!pairs) return (parts){0};
    proa_dim *one = graph->dims.one;
    proa_value *re = proa_slice(graph, pairs, z->type.rank, graph->dims.zero, one, 1);
    return (parts){re, proa_slice(graph, pairs, z->type.rank, one, one, 1)};
}

static proa_value *join(proa_graph *graph, parts z) {
    if (!z.re || !z.im) return NULL;
    proa_type type = z.re->type;
    proa_broadcast_into(graph, &type, z.im->type.dims, z.im->type.rank);
    proa_value *halves[2] = {proa_broadcast(graph, z.re, type.dims, type.rank)};
    halves[1] = proa_broadcast(graph, z.im, type.dims, type.rank);
    return proa_from_pairs(graph, proa_concat(graph, halves, 2, type.rank - 1));
}

static proa_value *as_part(proa_graph *graph, proa_value *x) {
    return x ? proa_insert_axis(graph, x, x->type.rank) : NULL;
}

static proa_value *from_part(proa_graph *graph, proa_value *part) {
    return part ? proa_reshape(graph, part, part->type.dims, part->type.rank - 1) : NULL;
}

proa_value *proa_complex(proa_graph *graph, proa_value *real, proa_value *imaginary) {
    if (graph->error.code || !proa_require_same_dtype(graph, real, imaginary)) return NULL;
    real = as_part(graph, real);
    return join(graph, (parts){real, as_part(graph, imaginary)});
}

proa_value *proa_real_part(proa_graph *graph, proa_value *z) {
    return z && proa_is_complex(z->type.dtype) ? from_part(graph, split(graph, z).re) : z;
}

proa_value *proa_imaginary_part(proa_graph *graph, proa_value *z) {
    if (graph->error.code) return NULL;
    if (proa_is_complex(z->type.dtype)) return from_part(graph, split(graph, z).im);
    return proa_zeros(graph, z->type.dtype, z->type.dims, z->type.rank);
}

/* ---- Formulas ---- */

static parts each(proa_graph *graph, proa_primitive primitive, parts z) {
    proa_value *re = proa_unary(graph, primitive, z.re);
    return (parts){re, proa_unary(graph, primitive, z.im)};
}

static parts conjugate(proa_graph *graph, parts z) {
    return (parts){z.re, proa_unary(graph, PROA_NEGATE, z.im)};
}

static parts product(proa_graph *graph, parts x, parts y) {
    proa_value *re = minus(graph, times(graph, x.re, y.re), times(graph, x.im, y.im));
    return (parts){re, plus(graph, times(graph, x.re, y.im), times(graph, x.im, y.re))};
}

/* This and the next square nothing above 1, so they overflow only if their results do. */
static parts quotient(proa_graph *graph, parts x, parts y) {
    parts sizes = each(graph, PROA_ABS, y);
    proa_value *scale = proa_binary(graph, PROA_MAXIMUM, sizes.re, sizes.im);
    proa_value *by_zero = is_zero(graph, scale);
    y.re = number_where(graph, by_zero, 1, over(graph, y.re, scale));
    y.im = number_where(graph, by_zero, 0, over(graph, y.im, scale));
    proa_value *norm = plus(graph, times(graph, y.re, y.re), times(graph, y.im, y.im));
    x = product(graph, x,
                conjugate(graph, (parts){over(graph, y.re, norm), over(graph, y.im, norm)}));
    return (parts){over(graph, x.re, scale), over(graph, x.im, scale)};
}

static proa_value *magnitude(proa_graph *graph, parts z) {
    z = each(graph, PROA_ABS, z);
    proa_value *larger = proa_binary(graph, PROA_MAXIMUM, z.re, z.im);
    proa_value *smaller = proa_binary(graph, PROA_MINIMUM, z.re, z.im);
    proa_value *ratio = number_where(graph, proa_binary(graph, PROA_EQUAL, smaller, larger), 1,
                                     over(graph, smaller, larger));
    proa_value *square = proa_affine(graph, times(graph, ratio, ratio), 1, 1);
    return times(graph, larger, proa_unary(graph, PROA_SQRT, square));
}

static parts exponential(proa_graph *graph, parts z) {
    proa_value *size = proa_unary(graph, PROA_EXP, z.re);
    proa_value *im = times(graph, size, proa_unary(graph, PROA_SIN, z.im));
    im = proa_select(graph, is_zero(graph, z.im), z.im, im);
    return (parts){times(graph, size, proa_unary(graph, PROA_COS, z.im)), im};
}

static parts logarithm(proa_graph *graph, parts z) {
    proa_value *re = proa_unary(graph, PROA_LOG, magnitude(graph, z));
    return (parts){re, proa_binary(graph, PROA_ATAN2, z.im, z.re)};
}

/* The larger part comes first, as it takes no subtraction. */
static parts square_root(proa_graph *graph, parts z) {
    parts sizes = each(graph, PROA_ABS, z);
    proa_value *mean = plus(graph, proa_affine(graph, magnitude(graph, z), 0.5, 0),
                            proa_affine(graph, sizes.re, 0.5, 0));
    proa_value *larger = proa_unary(graph, PROA_SQRT, mean);
    proa_value *smaller = number_where(graph, is_zero(graph, larger), 0,
                                       over(graph, sizes.im, proa_affine(graph, larger, 2, 0)));
    proa_value *is_left = proa_with_number(graph, PROA_LESS, z.re, 0);
    proa_value *im = proa_select(graph, is_left, larger, smaller);
    return (parts){proa_select(graph, is_left, smaller, larger),
                   proa_binary(graph, PROA_COPYSIGN, im, z.im)};
}

static proa_value *both_zero(proa_graph *graph, parts z) {
    return proa_binary(graph, PROA_AND, is_zero(graph, z.re), is_zero(graph, z.im));
}

static parts power(proa_graph *graph, parts x, parts y) {
    parts z = exponential(graph, product(graph, y, logarithm(graph, x)));
    proa_value *is_one = both_zero(graph, y);
    proa_value *is_real = proa_binary(graph, PROA_OR, is_one, both_zero(graph, x));
    return (parts){number_where(graph, is_one, 1, number_where(graph, is_real, 0, z.re)),
                   number_where(graph, is_real, 0, z.im)};
}

proa_value *proa_conjugate(proa_graph *graph, proa_value *z) {
    if (!z || !proa_is_complex(z->type.dtype)) return z;
    return join(graph, conjugate(graph, split(graph, z)));
}

proa_value *proa_angle(proa_graph *graph, proa_value *z) {
    parts p = split(graph, z);
    return from_part(graph, proa_binary(graph, PROA_ATAN2, p.im, p.re));
}

/* ---- Primitives ---- */

/* Parts that are apart stay so, and fuse with what made them; pairs take one dense loop. */
static proa_value *on_each_part(proa_graph *graph, proa_instruction code, proa_value *x,
                                proa_value *y, proa_value *condition) {
    code.to = proa_part_dtype(code.to);
    condition = as_part(graph, condition);
    if (!joined_by(x) && !joined_by(y)) {
        proa_value *pairs[] = {proa_as_pairs(graph, x), NULL, condition};
        pairs[1] = x == y ? pairs[0] : proa_as_pairs(graph, y);
        return proa_from_pairs(graph, proa_apply(graph, code, pairs));
    }
    parts a = split(graph, x), b = x == y ? a : split(graph, y);
    a.re = proa_apply(graph, code, (proa_value *[]){a.re, b.re, condition});
    a.im = proa_apply(graph, code, (proa_value *[]){a.im, b.im, condition});
    return join(graph, a);
}

static proa_value *affine(proa_graph *graph, proa_instruction code, proa_value *z) {
    if (code.beta == 0) return on_each_part(graph, code, z, z, NULL);
    parts p = split(graph, z);
    p.re = proa_affine(graph, p.re, code.alpha, code.beta);
    p.im = proa_affine(graph, p.im, code.alpha, -0.0);
    return join(graph, p);
}

static proa_value *cast(proa_graph *graph, proa_instruction code, proa_value *x) {
    proa_dtype part = proa_part_dtype(code.to);
    if (proa_is_real(x->type.dtype))
        return proa_complex(graph, proa_cast(graph, x, part), proa_zero(graph, part));
    if (proa_is_complex(code.to)) return on_each_part(graph, code, x, x, NULL);
    if (code.to == PROA_BOOL)
        return from_part(graph, proa_unary(graph, PROA_NOT, both_zero(graph, split(graph, x))));
    return proa_graph_fail(graph, PROA_UNSUPPORTED, "it needs real numbers, and not %s",
                           proa_dtype_name(x->type.dtype));
}

static proa_value *compare(proa_graph *graph, proa_primitive primitive, parts x, parts y) {
    proa_value *re = proa_binary(graph, primitive, x.re, y.re);
    proa_value *im = proa_binary(graph, primitive, x.im, y.im);
    return from_part(graph,
                     proa_binary(graph, primitive == PROA_EQUAL ? PROA_AND : PROA_OR, re, im));
}

proa_value *proa_apply_complex(proa_graph *graph, proa_instruction code,
                               proa_value *const *operands) {
    const proa_primitive_info *info = &proa_primitives[code.primitive];
    proa_value *x = operands[0], *y = operands[info->operand_count > 1];
    if (!proa_require_same_dtype(graph, x, y)) return NULL;
    switch (code.primitive) {
    case PROA_CAST: return cast(graph, code, x);
    case PROA_AFFINE: return affine(graph, code, x);
    case PROA_SELECT: return on_each_part(graph, code, x, y, operands[2]);
    case PROA_ADD:
    case PROA_SUBTRACT:
    case PROA_NEGATE: return on_each_part(graph, code, x, y, NULL);
    default: break;
    }
    parts a = split(graph, x), b = x == y ? a : split(graph, y);
    switch (code.primitive) {
    case PROA_EQUAL:
    case PROA_NOT_EQUAL: return compare(graph, code.primitive, a, b);
    case PROA_ABS: return from_part(graph, magnitude(graph, a));
    case PROA_MULTIPLY: return join(graph, product(graph, a, b));
    case PROA_DIVIDE: return join(graph, quotient(graph, a, b));
    case PROA_POWER: return join(graph, power(graph, a, b));
    case PROA_EXP: return join(graph, exponential(graph, a));
    case PROA_LOG: return join(graph, logarithm(graph, a));
    case PROA_SQRT: return join(graph, square_root(graph, a));
    default:
        return proa_graph_fail(graph, PROA_UNSUPPORTED, "%s of %s is not supported", info->name,
                               proa_dtype_name(x->type.dtype));
    }
}

/* ---- Sums and products of matrices ---- */

/* [..., n] as [..., 2 n] */
static proa_value *interleaved(proa_graph *graph, proa_value *z) {
    if (graph->error.code) return NULL;
    proa_type type = z->type;
    type.dims[type.rank - 1] = proa_dim_linear(&graph->dims, type.dims[type.rank - 1], 2, 0);
    return proa_reshape(graph, proa_as_pairs(graph, z), type.dims, type.rank);
}

/* One real product: each row of b is followed by itself times i, for the imaginary part of a. */
static proa_value *matmul(proa_graph *graph, proa_value *a, proa_value *b) {
    proa_dims *dims = &graph->dims;
    if (!proa_require_same_dtype(graph, a, b) || !proa_require_rank(graph, a, 2, PROA_MAX_RANK) ||
        !proa_require_rank(graph, b, 2, PROA_MAX_RANK))
        return NULL;
    proa_type type = b->type;
    proa_dim **depth = &type.dims[type.rank - 2], *columns = depth[1];
    proa_require(graph, a->type.dims[a->type.rank - 1], PROA_EQUAL, *depth,
                 "the matrices' inner sizes differ");
    parts p = conjugate(graph, split(graph, b));
    proa_value *rows[2] = {interleaved(graph, b)};
    rows[1] = interleaved(graph, join(graph, (parts){p.im, p.re}));
    for (int i = 0; i < 2; i++) depth[i] = proa_dim_linear(dims, depth[i], 2, 0);
    b = proa_reshape(graph, proa_concat(graph, rows, 2, type.rank - 1), type.dims, type.rank);
    proa_value *c = proa_matmul(graph, interleaved(graph, a), b);
    if (!c) return NULL;
    type = c->type;
    type.dims[type.rank - 1] = columns; /* each factor had room for one more axis */
    type.dims[type.rank] = proa_dim_constant(dims, 2);
    return proa_from_pairs(graph, proa_reshape(graph, c, type.dims, type.rank + 1));
}

bool proa_is_linear_on_complex(const proa_node *node) {
    const proa_op *op = node->op;
    if (node->operand_count < 1 || !proa_is_complex(node->operands[0]->type.dtype)) return false;
    if (op == &proa_op_reduce)
        return node->attrs.reduce.reduction == PROA_REDUCE_SUM ||
               node->attrs.reduce.reduction == PROA_REDUCE_MEAN;
    if (op == &proa_op_accumulate) return node->attrs.scan.reduction == PROA_REDUCE_SUM;
    return op == &proa_op_matmul && node->operand_count == 2;
}

proa_value *proa_build_complex(proa_graph *graph, const proa_node *node) {
    proa_value *z = node->operands[0];
    if (node->op == &proa_op_matmul) return matmul(graph, z, node->operands[1]);
    int64_t last_axis = node->op == &proa_op_reduce
                            ? 63 - __builtin_clzll((uint64_t)node->attrs.reduce.axes | 1)
                            : node->attrs.scan.axis;
    if (!proa_require_axis(graph, z, last_axis)) return NULL;
    proa_value *pairs = proa_as_pairs(graph, z);
    return proa_from_pairs(graph, proa_build(graph, node->op, &pairs, 1, &node->attrs));
}
