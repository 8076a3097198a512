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

typedef struct factor {
    proa_value *value; /* less its zero point, as float32 */
    int64_t largest;   /* of its magnitudes */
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
    double largest = fmax(least + UINT8_MAX - bounds[0], bounds[1] - least);
    return (factor){centre(graph, x, zero, PROA_F32), (int64_t)fmin(fmax(largest, 1), UINT8_MAX)};
}

/* Multiplies `count` steps of the depth, from `first`; or all of them, if `count` is 0. */
typedef proa_value *slab_product(proa_graph *graph, proa_value *a, proa_value *b, int64_t first,
                                 int64_t count, const proa_attrs *attrs);

/* Each step of the depth adds `terms` products to a sum. */
static proa_value *sum_slabs(proa_graph *graph, factor a, factor b, const proa_dim *depth,
                             int64_t terms, slab_product *multiply, const proa_attrs *attrs) {
    enum { MOST_SLABS = 256 };
    int64_t longest = LARGEST_EXACT / (a.largest * b.largest) / terms;
    if (depth->most <= longest)
        return proa_cast(graph, multiply(graph, a.value, b.value, 0, 0, attrs), PROA_I32);
    if (!proa_dim_is_constant(depth) || depth->number > longest * MOST_SLABS) {
        proa_value *whole = multiply(graph, proa_cast(graph, a.value, PROA_F64),
                                     proa_cast(graph, b.value, PROA_F64), 0, 0, attrs);
        return proa_cast(graph, proa_cast(graph, whole, PROA_I64), PROA_I32);
    }
    int64_t each = proa_ceil_div(depth->number, proa_ceil_div(depth->number, longest));
    proa_value *sum = NULL;
    for (int64_t first = 0; first < depth->number; first += each) {
        int64_t count = proa_min(each, depth->number - first);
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

proa_value *proa_integer_matmul(proa_graph *graph, proa_value *a, proa_value *a_zero, proa_value *b,
                                proa_value *b_zero) {
    factor left = make_factor(graph, a, a_zero), right = make_factor(graph, b, b_zero);
    if (!left.value || !right.value || !proa_require_rank(graph, left.value, 1, PROA_MAX_RANK) ||
        !proa_require_rank(graph, right.value, 1, PROA_MAX_RANK))
        return NULL;
    proa_dim *width = left.value->type.dims[left.value->type.rank - 1];
    proa_dim *height = right.value->type.dims[right_depth_axis(right.value)];
    proa_require(graph, width, PROA_EQUAL, height, "the matrices' inner sizes differ");
    return sum_slabs(graph, left, right, proa_dim_is_constant(width) ? width : height, 1,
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
    int64_t taps = proa_dim_product(&graph->dims, type->dims + 2, type->rank - 2)->number;
    return sum_slabs(graph, image, weights, type->dims[1], taps, convolve, &exact);
}
