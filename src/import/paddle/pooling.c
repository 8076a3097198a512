/* Paddle's pooling. The call's variant is the number of spatial axes. */
#include "import/paddle/rules.h"
#include "ops/vision.h"

#include <math.h>

static int64_t spatial_axes(const proa_call *call) {
    return ((1 << call->variant) - 1) << 2;
}

/* Here the kernel size is the size of the result. */
static proa_value *pool_adaptively(proa_call *call, proa_value *x, int reduction) {
    proa_dim *size[PROA_MAX_RANK];
    if (!proa_pd_is_per_axis(call, "kernel_size", proa_arg_dims(call, "kernel_size", size)))
        return NULL;
    proa_attrs attrs = {.adaptive_pool.reduction = reduction};
    bool is_whole = true;
    for (int i = 0; i < call->variant; i++) {
        attrs.adaptive_pool.size[i] = size[i];
        is_whole &= proa_dim_is(size[i], 1);
    }
    if (is_whole) return proa_reduce(call->graph, x, spatial_axes(call), reduction);
    return proa_build(call->graph, &proa_op_adaptive_pool, &x, 1, &attrs);
}

/* Paddle's division rounds toward zero, so an image that is less than a stride too small for the
 * window still gives one cell. */
static proa_dim *overhang(proa_call *call, proa_dim *size, const proa_window *window, int axis) {
    proa_dims *dims = call->dims;
    int64_t slack = window->stride[axis] - 1;
    int64_t least = proa_arg_int(call, "ceil_mode", 0) ? slack : 0;
    proa_dim *padded = proa_dim_add(dims, size, proa_padding_of(dims, window, axis));
    proa_dim *shortfall = proa_dim_linear(dims, padded, -1, window->size[axis]);
    return proa_dim_min(dims, proa_dim_max(dims, shortfall, proa_dim_constant(dims, least)),
                        proa_dim_constant(dims, least + slack));
}

static proa_attrs read_pool(proa_call *call, const proa_value *x, int reduction) {
    if (!proa_arg_given(call, "kernel_size")) PROA_INVALID(call, "'kernel_size' is missing");
    proa_attrs attrs = {.pool.reduction = reduction};
    proa_pd_read_per_axis(call, "kernel_size", 1, attrs.pool.window.size);
    proa_pd_read_window(call, x, &attrs.pool.window);
    for (int i = 0; i < call->variant; i++)
        attrs.pool.overhang[i] = overhang(call, x->type.dims[2 + i], &attrs.pool.window, i);
    return attrs;
}

static proa_value *pool_windows(proa_call *call, proa_value *x, int reduction) {
    if (reduction == PROA_REDUCE_MEAN && !proa_arg_int(call, "exclusive", 1))
        reduction = PROA_REDUCE_PADDED_MEAN;
    proa_attrs attrs = read_pool(call, x, reduction);
    proa_window *window = &attrs.pool.window;
    /* A mean that counts padding counts as much after the image as there is before it. */
    for (int i = 0; reduction == PROA_REDUCE_PADDED_MEAN && i < call->variant; i++) {
        proa_dim *excess = proa_dim_sub(call->dims, window->after[i], window->before[i]);
        attrs.pool.overhang[i] = proa_dim_add(call->dims, attrs.pool.overhang[i], excess);
        window->after[i] = window->before[i];
    }
    return proa_build(call->graph, &proa_op_pool, &x, 1, &attrs);
}

proa_value *proa_pd_pool(proa_call *call) {
    static const char *const types[] = {"max", "avg", NULL};
    int reduction =
        proa_arg_choice(call, "pooling_type", types) ? PROA_REDUCE_MEAN : PROA_REDUCE_MAX;
    bool is_global = proa_arg_int(call, "global_pooling", 0);
    bool is_adaptive = proa_arg_int(call, "adaptive", 0);
    proa_value *x = proa_pd_image(call);
    if (!x) return NULL;
    if (is_global && is_adaptive)
        return PROA_REFUSE(call, "global_pooling together with adaptive is not supported");
    x = is_global ? proa_reduce(call->graph, x, spatial_axes(call), reduction)
                  : (is_adaptive ? pool_adaptively : pool_windows)(call, x, reduction);
    return proa_pd_restore_format(call, x);
}

proa_value *proa_pd_lp_pool(proa_call *call) {
    double order = proa_arg_real(call, "norm_type", 2);
    if (proa_arg_int(call, "global_pooling", 0) || proa_arg_int(call, "adaptive", 0))
        return PROA_REFUSE(call, "global_pooling and adaptive are not supported");
    proa_value *x = proa_pd_image(call);
    if (!x) return NULL;
    if (order == INFINITY)
        return proa_pd_restore_format(call, pool_windows(call, x, PROA_REDUCE_MAX));
    proa_attrs attrs = read_pool(call, x, PROA_REDUCE_PADDED_MEAN);
    x = proa_pool_sums(call, with(call, PROA_POWER, x, order), attrs);
    return proa_pd_restore_format(call, with(call, PROA_POWER, x, 1 / order));
}

/* ---- Maxima, and where they are ---- */

/* The first and last cell of each window along an axis. None has more than `longest` cells. */
typedef struct ranges {
    proa_value *first, *last;
    proa_dim *longest;
} ranges;

typedef ranges range_finder(proa_call *call, proa_dim *size, proa_dim *count, int spatial_axis);

static proa_dim *longest_share(proa_call *call, proa_dim *size, proa_dim *count) {
    return proa_dim_linear(call->dims, proa_dim_div(call->dims, size, count), 1, 2);
}

static ranges adaptive_ranges(proa_call *call, proa_dim *size, proa_dim *count, int spatial_axis) {
    (void)spatial_axis;
    proa_value *in = dim_as(call, PROA_I64, size), *out = dim_as(call, PROA_I64, count);
    proa_value *start = times(call, proa_iota(call->graph, count), in);
    proa_value *end = with(call, PROA_SUBTRACT, plus(call, start, in), 1);
    return (ranges){over(call, start, out), over(call, end, out), longest_share(call, size, count)};
}

/* trunc((i + u) * alpha) - trunc(u * alpha) */
static proa_value *fractional_edges(proa_call *call, proa_value *i, proa_value *u,
                                    proa_value *alpha) {
    return minus(call, cast(call, times(call, plus(call, i, u), alpha), PROA_I64),
                 cast(call, times(call, u, alpha), PROA_I64));
}

static ranges fractional_ranges(proa_call *call, proa_dim *size, proa_dim *count,
                                int spatial_axis) {
    proa_dims *dims = call->dims;
    int64_t kernels[PROA_MAX_SPATIAL];
    proa_pd_read_per_axis(call, "kernel_size", 0, kernels);
    int64_t kernel = kernels[spatial_axis];
    proa_value *steps = dim_as(call, PROA_F32, proa_dim_linear(dims, count, 1, kernel ? -1 : 0));
    proa_value *alpha =
        over(call, dim_as(call, PROA_F32, proa_dim_linear(dims, size, 1, -kernel)), steps);
    proa_value *u = proa_pd_number(call, "random_u", PROA_F32, 0);
    if (!kernel) { /* u is scaled so that no window is too long */
        proa_value *base = dim_as(call, PROA_F32, proa_dim_div(dims, size, count));
        proa_value *rest = minus(call, dim_as(call, PROA_F32, size), base);
        proa_value *head = over(call, with(call, PROA_ADD, base, 2), alpha);
        proa_value *tail = over(call, with(call, PROA_ADD, rest, 1), alpha);
        u = times(call, u,
                  smaller(call, with(call, PROA_SUBTRACT, head, 1),
                          minus(call, tail, with(call, PROA_SUBTRACT, steps, 1))));
    }
    proa_value *i = cast(call, proa_iota(call->graph, count), PROA_F32);
    proa_value *first = fractional_edges(call, i, u, alpha);
    proa_value *end = kernel ? with(call, PROA_ADD, first, (double)kernel)
                             : fractional_edges(call, with(call, PROA_ADD, i, 1), u, alpha);
    end = smaller(call, end, dim_as(call, PROA_I64, size));
    return (ranges){first, with(call, PROA_SUBTRACT, end, 1),
                    kernel ? proa_dim_constant(dims, kernel) : longest_share(call, size, count)};
}

/* Takes the axes one at a time, the last first, so that a tie goes to the first cell. `counts`
 * names the argument that has the result's size. */
static proa_value *pool_ranges(proa_call *call, proa_value *x, const char *counts,
                               range_finder *find) {
    proa_graph *graph = call->graph;
    proa_dim *const *sizes = x->type.dims + 2, *count[PROA_MAX_RANK];
    if (!proa_pd_is_per_axis(call, counts, proa_arg_dims(call, counts, count))) return NULL;
    proa_value *places = proa_iota(graph, proa_dim_product(call->dims, sizes, call->variant));
    places = broadcast_like(call, proa_reshape(graph, places, sizes, call->variant), x);
    for (int i = call->variant - 1, axis = i + 2; i >= 0; i--, axis--) {
        ranges r = find(call, sizes[i], count[i], i);
        proa_value *cells = smaller(
            call, plus(call, proa_insert_axis(graph, r.first, 1), proa_iota(graph, r.longest)),
            proa_insert_axis(graph, r.last, 1));
        x = proa_gather(graph, x, cells, axis);
        proa_value *best = proa_arg_reduce(graph, x, axis + 1, PROA_REDUCE_MAX, false);
        x = reduced(call, x, 2 << axis, PROA_REDUCE_MAX);
        places =
            proa_gather_elements(graph, proa_gather(graph, places, cells, axis), best, axis + 1);
        places = proa_drop_axes(graph, places, 2 << axis);
    }
    call->more_results[1] = cast(call, places, PROA_I32);
    return x;
}

proa_value *proa_pd_max_pool_with_index(proa_call *call) {
    proa_value *x = proa_pd_image(call);
    if (!x) return NULL;
    if (proa_arg_int(call, "global_pooling", 0))
        return PROA_REFUSE(call, "global_pooling is not supported");
    if (proa_arg_int(call, "adaptive", 0)) {
        pool_ranges(call, x, "kernel_size", adaptive_ranges); /* dropped if the mask goes unread */
        return pool_adaptively(call, x, PROA_REDUCE_MAX);
    }
    proa_attrs attrs = read_pool(call, x, PROA_REDUCE_MAX);
    call->more_results[1] = cast(call, proa_max_pool_indices(call->graph, x, &attrs), PROA_I32);
    return proa_build(call->graph, &proa_op_pool, &x, 1, &attrs);
}

proa_value *proa_pd_fractional_max_pool(proa_call *call) {
    double u = proa_arg_real(call, "random_u", 0);
    if (!(u > 0 && u < 1)) return PROA_REFUSE(call, "with a random_u of %g it is random", u);
    proa_value *x = proa_pd_image(call);
    return x ? pool_ranges(call, x, "output_size", fractional_ranges) : NULL;
}

proa_value *proa_pd_unpool(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *x = proa_pd_image(call);
    proa_dim *dims[PROA_MAX_RANK + 2];
    if (!proa_pd_is_per_axis(call, "output_size", proa_arg_dims(call, "output_size", dims + 2)))
        return NULL;
    dims[0] = x->type.dims[0], dims[1] = x->type.dims[1];
    proa_dim *from[] = {dims[0], dims[1],
                        proa_dim_product(call->dims, x->type.dims + 2, call->variant)};
    proa_dim *to[] = {dims[0], dims[1], proa_dim_product(call->dims, dims + 2, call->variant)};
    proa_value *places = proa_reshape(graph, proa_arg_tensor(call, "indices"), from, 3);
    proa_value *image = proa_scatter_elements(graph, filled(call, x->type.dtype, 0, to, 3), places,
                                              proa_reshape(graph, x, from, 3), 2, PROA_UPDATE_SET);
    return proa_reshape(graph, image, dims, x->type.rank);
}

/* The largest of each run of `groups` channels. */
proa_value *proa_pd_maxout(proa_call *call) {
    proa_value *x = call->x;
    int axis = proa_arg_axis(call, "axis", 1);
    proa_dim *groups = proa_pd_dim(call, "groups", 1), *dims[PROA_MAX_RANK + 1];
    if (proa_call_failed(call)) return NULL;
    for (int i = 0; i < x->type.rank; i++) dims[i + (i > axis)] = x->type.dims[i];
    dims[axis] = proa_dim_div(call->dims, dims[axis], groups);
    dims[axis + 1] = groups;
    x = proa_reshape(call->graph, x, dims, x->type.rank + 1);
    return reduced(call, x, 2 << axis, PROA_REDUCE_MAX);
}
