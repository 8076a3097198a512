/* Quantised tensors, and their exact products.
 *
 * A float32 holds every whole number up to 2^24. So a product of 8-bit numbers is cut along its
 * depth into slabs whose sums cannot pass that, and each slab is a float32 product, which a
 * device may compute on narrower numbers. */
#include "ops/math.h"
#include "ops/support.h"

enum { LARGEST_EXACT = 1 << 24 };

proa_value *proa_quantize(proa_graph *graph, proa_value *x, proa_value *scale, proa_value *zero) {
    if (!(scale = proa_widen(graph, scale)) || !zero) return NULL;
    proa_dtype dtype = scale->type.dtype;
    proa_value *steps = proa_binary(graph, PROA_DIVIDE, proa_cast(graph, x, dtype), scale);
    steps = proa_unary(graph, PROA_ROUND, steps);
    steps = proa_binary(graph, PROA_ADD, steps, proa_cast(graph, zero, dtype));
    return proa_cast(graph, steps, zero->type.dtype);
}

/* The least and the greatest that the elements of a zero point may be. */
static void bound_zero(const proa_value *zero, double bounds[2]) {
    bounds[0] = bounds[1] = 0;
    if (!zero) return;
    if (zero->producer && zero->producer->op == &proa_op_reshape)
        zero = zero->producer->operands[0];
    bounds[0] = zero->data ? INFINITY : -INFINITY;
    bounds[1] = -bounds[0];
    for (int64_t i = 0; zero->data && i < proa_static_count(&zero->type); i++) {
        double number = proa_real_at(zero->type.dtype, zero->data, i);
        bounds[0] = fmin(bounds[0], number);
        bounds[1] = fmax(bounds[1], number);
    }
}

static proa_value *centre(proa_graph *graph, proa_value *x, proa_value *zero, proa_dtype dtype) {
    double bounds[2];
    bound_zero(zero, bounds);
    x = proa_cast(graph, x, dtype);
    if (!x || !zero) return x;
    proa_type type = x->type;
    proa_broadcast_into(graph, &type, zero->type.dims, zero->type.rank);
    if (bounds[0] == 0 && bounds[1] == 0 && proa_same_shape(&type, &x->type)) return x;
    return proa_binary(graph, PROA_SUBTRACT, x, proa_cast(graph, zero, dtype));
}

proa_value *proa_dequantize(proa_graph *graph, proa_value *x, proa_value *scale, proa_value *zero) {
    if (graph->error.code) return NULL;
    proa_dtype dtype = scale->type.dtype;
    if (!(scale = proa_widen(graph, scale))) return NULL;
    /* A float32 would round wide integers before their difference is taken. */
    bool is_wide = zero && !proa_is_float(x->type.dtype) && proa_dtype_size(x->type.dtype) > 2;
    x = centre(graph, x, zero, is_wide ? PROA_I64 : scale->type.dtype);
    x = proa_binary(graph, PROA_MULTIPLY, proa_cast(graph, x, scale->type.dtype), scale);
    return proa_narrow(graph, x, dtype);
}

/* ---- Exact products ---- */

bool proa_is_exact(const proa_node *node) {
    if (node->op == &proa_op_matmul) return node->attrs.matmul.is_exact;
    return node->op == &proa_op_conv && node->attrs.conv.is_exact;
}

typedef struct factor {
    proa_value *value; /* less its zero point, as float32 */
    int64_t largest;   /* of its magnitudes */
    /* If it is a constant: each byte, once flipped, is an element plus what lies between these. */
    const uint8_t *bytes;
    int flip, least_zero, most_zero;
} factor;

static factor make_factor(proa_graph *graph, proa_value *x, proa_value *zero) {
    if (graph->error.code) return (factor){NULL, 1};
    proa_dtype dtype = x->type.dtype;
    if (dtype != PROA_I8 && dtype != PROA_U8)
        proa_graph_fail(graph, PROA_UNSUPPORTED, "an integer product of %s is not supported",
                        proa_dtype_name(dtype));
    if (zero && zero->type.dtype != dtype)
        proa_graph_fail(graph, PROA_BAD_MODEL, "a %s tensor has a %s zero point",
                        proa_dtype_name(dtype), proa_dtype_name(zero->type.dtype));
    double least = dtype == PROA_I8 ? INT8_MIN : 0, bounds[2];
    bound_zero(zero, bounds);
    int least_zero = (int)fmin(fmax(bounds[0] - least, 0), UINT8_MAX);
    int most_zero = (int)fmin(fmax(bounds[1] - least, 0), UINT8_MAX);
    return (factor){centre(graph, x, zero, PROA_F32),
                    proa_max(UINT8_MAX - least_zero, most_zero),
                    x->data,
                    (int)-least,
                    least_zero,
                    most_zero};
}

/* A constant right-hand factor, as [outer, depth, terms, inner]. A sum takes the middle two. */
typedef struct extents {
    int64_t outer, terms, inner;
} extents;

enum { BLOCK = 64 };

/* Adds up the positive elements of some columns, and the negative ones. */
static inline void add_by_sign(const factor *b, const uint8_t *from, int64_t rows, int64_t stride,
                               int64_t columns, int32_t totals[2][BLOCK]) {
    const int flip = b->flip, least = b->least_zero, most = b->most_zero;
    for (; rows--; from += stride)
        for (int64_t j = 0; j < columns; j++) {
            int x = from[j] ^ flip;
            totals[0][j] += x > least ? x - least : 0;
            totals[1][j] += x < most ? most - x : 0;
        }
}

/* A row of a spans at most 255, and 0 is within that. So no sum, or part of one, is over 255 times
 * the positive weights or the negative ones. */
static bool has_light_slabs(const factor *b, const extents *e, int64_t depth, int64_t each) {
    int64_t length = depth * e->terms;
    for (int64_t outer = 0; outer < e->outer; outer++)
        for (int64_t k = 0; k < length; k += each * e->terms)
            for (int64_t first = 0; first < e->inner; first += BLOCK) {
                const uint8_t *from = b->bytes + (outer * length + k) * e->inner + first;
                int64_t rows = proa_min(each * e->terms, length - k);
                int32_t totals[2][BLOCK] = {{0}};
                if (e->inner == 1)
                    add_by_sign(b, from, rows, 1, 1, totals);
                else
                    add_by_sign(b, from, rows, e->inner, proa_min(BLOCK, e->inner - first), totals);
                for (int j = 0; j < BLOCK; j++)
                    if (proa_max(totals[0][j], totals[1][j]) > LARGEST_EXACT / UINT8_MAX)
                        return false;
            }
    return true;
}

/* Multiplies `count` steps of the depth, from `first`; or all of them, if `count` is 0. */
typedef proa_value *slab_product(proa_graph *graph, proa_value *a, proa_value *b, int64_t first,
                                 int64_t count, const proa_attrs *attrs);

static proa_value *sum_slabs(proa_graph *graph, factor a, factor b, const proa_dim *depth,
                             extents e, slab_product *multiply, const proa_attrs *attrs) {
    enum { MOST_SLABS = 256, MOST_TERMS = INT32_MAX / UINT8_MAX };
    int64_t longest = LARGEST_EXACT / (a.largest * b.largest) / e.terms;
    for (int64_t each = b.bytes ? depth->number : 0; each > proa_max(longest, 1);
         each = proa_ceil_div(each, 2))
        if (each * e.terms <= MOST_TERMS && has_light_slabs(&b, &e, depth->number, each))
            longest = each;
    if (depth->most <= longest)
        return proa_cast(graph, multiply(graph, a.value, b.value, 0, 0, attrs), PROA_I32);
    if (!proa_dim_is_constant(depth) || depth->number > longest * MOST_SLABS) {
        proa_value *whole = multiply(graph, proa_cast(graph, a.value, PROA_F64),
                                     proa_cast(graph, b.value, PROA_F64), 0, 0, attrs);
        return proa_cast(graph, proa_cast(graph, whole, PROA_I64), PROA_I32);
    }
    proa_value *sum = NULL;
    for (int64_t first = 0; first < depth->number; first += longest) {
        int64_t count = proa_min(longest, depth->number - first);
        proa_value *slab =
            proa_cast(graph, multiply(graph, a.value, b.value, first, count, attrs), PROA_I32);
        sum = first ? proa_binary(graph, PROA_ADD, sum, slab) : slab;
    }
    return sum;
}

static proa_value *part(proa_graph *graph, proa_value *x, int axis, int64_t first, int64_t count) {
    return proa_slice(graph, x, axis, proa_dim_constant(&graph->dims, first),
                      proa_dim_constant(&graph->dims, count), 1);
}

static int right_depth_axis(const proa_value *b) {
    return (int)proa_max(b->type.rank - 2, 0);
}

static proa_value *multiply_matrices(proa_graph *graph, proa_value *a, proa_value *b, int64_t first,
                                     int64_t count, const proa_attrs *attrs) {
    if (graph->error.code) return NULL;
    if (count) {
        a = part(graph, a, a->type.rank - 1, first, count);
        b = part(graph, b, right_depth_axis(b), first, count);
    }
    return proa_matmul_with(graph, a, b, attrs);
}

static int64_t count_of(proa_graph *graph, const proa_type *type, int first, int end) {
    return proa_dim_product(&graph->dims, type->dims + first, end - first)->number;
}

/* Requires a zero point to be the same along an axis, which is counted from the end. */
static bool is_even_along(proa_graph *graph, const proa_value *zero, int back) {
    return !zero || zero->type.rank < back ||
           proa_require(graph, zero->type.dims[zero->type.rank - back], PROA_EQUAL, graph->dims.one,
                        "a zero point changes along a sum");
}

proa_value *proa_integer_matmul(proa_graph *graph, proa_value *a, proa_value *a_zero, proa_value *b,
                                proa_value *b_zero) {
    factor left = make_factor(graph, a, a_zero), right = make_factor(graph, b, b_zero);
    if (!left.value || !right.value || !proa_require_rank(graph, left.value, 1, PROA_MAX_RANK) ||
        !proa_require_rank(graph, right.value, 1, PROA_MAX_RANK))
        return NULL;
    proa_dim *width = left.value->type.dims[left.value->type.rank - 1];
    proa_dim *height = right.value->type.dims[right_depth_axis(right.value)];
    if (!proa_require(graph, width, PROA_EQUAL, height, "the matrices' inner sizes differ") ||
        !is_even_along(graph, a_zero, 1) || !is_even_along(graph, b_zero, b->type.rank > 1 ? 2 : 1))
        return NULL;
    const proa_type *type = &right.value->type;
    int axis = right_depth_axis(right.value);
    extents e = {count_of(graph, type, 0, axis), 1, count_of(graph, type, axis + 1, type->rank)};
    if (!proa_same_shape(type, &b->type)) right.bytes = NULL;
    return sum_slabs(graph, left, right, proa_dim_is_constant(width) ? width : height, e,
                     multiply_matrices, &(proa_attrs){.matmul.is_exact = true});
}

/* The same channels of each group. */
static proa_value *part_of_groups(proa_graph *graph, proa_value *x, int64_t groups, proa_dim *width,
                                  int64_t first, int64_t count) {
    if (groups == 1) return part(graph, x, 1, first, count);
    proa_type type = x->type;
    proa_dim *dims[PROA_MAX_RANK] = {type.dims[0], proa_dim_constant(&graph->dims, groups), width};
    for (int axis = 2; axis < type.rank; axis++) dims[axis + 1] = type.dims[axis];
    x = part(graph, proa_reshape(graph, x, dims, type.rank + 1), 2, first, count);
    type.dims[1] = proa_dim_linear(&graph->dims, dims[1], count, 0);
    return proa_reshape(graph, x, type.dims, type.rank);
}

static proa_value *convolve(proa_graph *graph, proa_value *x, proa_value *filter, int64_t first,
                            int64_t count, const proa_attrs *attrs) {
    if (graph->error.code) return NULL;
    if (count) {
        x = part_of_groups(graph, x, attrs->conv.groups, filter->type.dims[1], first, count);
        filter = part(graph, filter, 1, first, count);
    }
    return proa_build(graph, &proa_op_conv, (proa_value *[]){x, filter}, 2, attrs);
}

proa_value *proa_integer_conv(proa_graph *graph, proa_value *x, proa_value *x_zero,
                              proa_value *filter, proa_value *filter_zero,
                              const proa_attrs *attrs) {
    factor image = make_factor(graph, x, x_zero), weights = make_factor(graph, filter, filter_zero);
    proa_attrs exact = *attrs;
    exact.conv.is_exact = true;
    /* Inference checks the whole, before any of it is cut. */
    proa_node whole = {&proa_op_conv, .operands = (proa_value *[]){image.value, weights.value},
                       .operand_count = 2, .attrs = exact};
    if (!image.value || !weights.value || !proa_infer(graph, &whole, &(proa_type){0})) return NULL;
    const proa_type *type = &weights.value->type;
    for (int back = 1; back < type->rank; back++)
        if (!is_even_along(graph, x_zero, back) || !is_even_along(graph, filter_zero, back))
            return NULL;
    if (!proa_same_shape(type, &filter->type)) weights.bytes = NULL;
    extents e = {type->dims[0]->number, count_of(graph, type, 2, type->rank), 1};
    return sum_slabs(graph, image, weights, type->dims[1], e, convolve, &exact);
}
