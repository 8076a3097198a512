/* Builds the ops that sample and rearrange images. */
#include "ops/vision.h"

#include "ops/control.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/sample.h"
#include "ops/support.h"

static bool require_image(proa_graph *graph, const proa_value *x) {
    return !graph->error.code && proa_require_rank(graph, x, 3, 2 + PROA_MAX_SPATIAL);
}

static proa_value *number_of(proa_graph *graph, proa_dim *dim, proa_dtype dtype) {
    return proa_cast(graph, proa_dims_vector(graph, PROA_I64, &dim, 1), dtype);
}

/* ---- Sampling ---- */

/* Keys's kernel, factored: (d - 1) ((a + 2) d^2 - d - 1) up to 1, and a (d - 1) (d - 2)^2 up to 2.
 */
static proa_value *cubic_weights(proa_graph *graph, proa_value *distance, double slope) {
    proa_value *near =
        proa_binary(graph, PROA_MULTIPLY, proa_affine(graph, distance, slope + 2, -1), distance);
    proa_value *left = proa_clamp(graph, proa_affine(graph, distance, -1, 2), 0, 2);
    proa_value *far = proa_binary(graph, PROA_MULTIPLY, proa_affine(graph, left, slope, 0), left);
    proa_value *factor = proa_select(graph, proa_with_number(graph, PROA_LESS, distance, 1),
                                     proa_affine(graph, near, 1, -1), far);
    return proa_binary(graph, PROA_MULTIPLY, proa_affine(graph, distance, 1, -1), factor);
}

proa_value *proa_resample(proa_graph *graph, proa_value *x, int axis, proa_value *positions,
                          const proa_resampling *how) {
    if (graph->error.code || !proa_require_axis(graph, x, axis) ||
        !proa_require_rank(graph, positions, 1, 1))
        return NULL;
    proa_dtype stored = x->type.dtype;
    if (!(x = proa_widen(graph, x))) return NULL;
    proa_dtype dtype = x->type.dtype;
    if (dtype != PROA_F32 && dtype != PROA_F64)
        return proa_graph_fail(graph, PROA_UNSUPPORTED, "interpolating %s is not supported",
                               proa_dtype_name(dtype));
    proa_value *widening =
        how->widening ? proa_cast(graph, proa_reshape(graph, how->widening, NULL, 0), dtype) : NULL;
    int radius = how->filter == PROA_CUBIC ? 2 : 1;
    proa_dim *reach = proa_dim_constant(&graph->dims, radius);
    if (widening)
        reach = proa_dim_of(
            graph,
            proa_cast(graph, proa_unary(graph, PROA_CEIL, proa_affine(graph, widening, radius, 0)),
                      PROA_I64));

    positions = proa_cast(graph, positions, dtype);
    proa_value *first =
        proa_binary(graph, PROA_SUBTRACT, proa_unary(graph, PROA_FLOOR, positions),
                    number_of(graph, proa_dim_linear(&graph->dims, reach, 1, -1), dtype));
    proa_value *taps =
        proa_cast(graph, proa_iota(graph, proa_dim_linear(&graph->dims, reach, 2, 0)), dtype);
    proa_value *cells = proa_binary(graph, PROA_ADD, proa_insert_axis(graph, first, 1), taps);
    proa_value *distance =
        proa_unary(graph, PROA_ABS,
                   proa_binary(graph, PROA_SUBTRACT, cells, proa_insert_axis(graph, positions, 1)));
    if (widening) distance = proa_binary(graph, PROA_DIVIDE, distance, widening);
    proa_value *weights = how->filter == PROA_CUBIC
                              ? cubic_weights(graph, distance, how->cubic_slope)
                              : proa_clamp(graph, proa_affine(graph, distance, -1, 1), 0, 1);
    if (how->exclude_outside) {
        proa_value *is_inside = proa_binary(
            graph, PROA_AND,
            proa_with_number(graph, PROA_LESS, proa_unary(graph, PROA_NEGATE, cells), 1),
            proa_binary(graph, PROA_LESS, cells, number_of(graph, x->type.dims[axis], dtype)));
        weights = proa_select(graph, is_inside, weights, proa_zero(graph, dtype));
    }
    if (widening || how->exclude_outside)
        weights = proa_binary(graph, PROA_DIVIDE, weights,
                              proa_reduce(graph, weights, 1 << 1, PROA_REDUCE_SUM));
    proa_value *operands[] = {x, proa_cast(graph, first, PROA_I64), weights};
    x = proa_build(graph, &proa_op_resample, operands, 3, &(proa_attrs){.axis = axis});
    return proa_narrow(graph, x, stored);
}

proa_value *proa_grid_sample(proa_graph *graph, proa_value *x, proa_value *grid, proa_filter filter,
                             proa_border border, bool align_corners) {
    proa_attrs attrs = {
        .sample = {filter, border, align_corners ? PROA_UNITS_CENTRES : PROA_UNITS_EDGES}};
    if (graph->error.code) return NULL;
    proa_value *operands[] = {proa_widen(graph, x),
                              proa_widen(graph, proa_cast(graph, grid, x->type.dtype))};
    return proa_narrow(graph, proa_build(graph, &proa_op_sample, operands, 2, &attrs),
                       x->type.dtype);
}

proa_value *proa_affine_grid(proa_graph *graph, proa_value *matrices, proa_dim *const *sizes,
                             bool align_corners) {
    if (graph->error.code || !proa_require_rank(graph, matrices, 3, 3)) return NULL;
    proa_dims *dims = &graph->dims;
    proa_dim *const *shape = matrices->type.dims;
    if (!proa_dim_is(shape[1], 2) && !proa_dim_is(shape[1], 3))
        return proa_graph_fail(graph, PROA_UNSUPPORTED, "the matrices must have 2 or 3 rows");
    proa_require(graph, shape[2], PROA_EQUAL, proa_dim_linear(dims, shape[1], 1, 1),
                 "the matrices have the wrong width");
    int axes = (int)shape[1]->number;
    proa_dtype dtype = matrices->type.dtype;
    proa_dim *spread[] = {shape[0], dims->one, dims->one, dims->one, dims->one};
    spread[axes + 1] = shape[1];
    proa_value *terms[PROA_MAX_SPATIAL + 1] = {0};
    for (int column = 0; column <= axes; column++)
        terms[column] = proa_reshape(
            graph, proa_slice(graph, matrices, 2, proa_dim_constant(dims, column), dims->one, 1),
            spread, axes + 2);
    proa_value *grid = terms[axes];
    for (int column = 0; column < axes; column++) {
        proa_dim *size = sizes[axes - 1 - column];
        proa_dim *steps =
            proa_dim_max(dims, proa_dim_linear(dims, size, 1, -align_corners), dims->one);
        proa_value *cells =
            proa_cast(graph, proa_iota_along(graph, size, axes - column, axes + 2), dtype);
        proa_value *part =
            proa_binary(graph, PROA_DIVIDE, proa_affine(graph, cells, 2, !align_corners),
                        number_of(graph, steps, dtype));
        grid = proa_binary(
            graph, PROA_ADD, grid,
            proa_binary(graph, PROA_MULTIPLY, proa_affine(graph, part, 1, -1), terms[column]));
    }
    return grid;
}

proa_value *proa_roi_align(proa_graph *graph, proa_value *x, proa_value *boxes, proa_value *images,
                           const proa_roi_alignment *how) {
    proa_attrs attrs = {.roi = {how->size[0], how->size[1], how->samples, how->half_pixel,
                                how->is_max, how->scale}};
    if (graph->error.code) return NULL;
    proa_value *operands[] = {proa_widen(graph, x), proa_widen(graph, boxes), images};
    return proa_narrow(graph, proa_build(graph, &proa_op_roi_align, operands, 3, &attrs),
                       x->type.dtype);
}

/* ---- Blocks of pixels ---- */

/* The order of [n, the three parts of a channel, h, w] that gives [n, c, h, row, w, column]. */
static const int64_t block_orders[2][6] = {{0, 3, 4, 1, 5, 2}, {0, 1, 4, 2, 5, 3}};

static proa_value *regroup(proa_graph *graph, proa_value *x, int64_t size, bool channels_first,
                           bool to_space) {
    if (graph->error.code || !proa_require_rank(graph, x, 4, 4)) return NULL;
    if (size < 1 || size > PROA_MAX_WINDOW)
        return proa_graph_fail(graph, PROA_BAD_MODEL, "a block's size is out of range");
    proa_dims *dims = &graph->dims;
    proa_dim *side = proa_dim_constant(dims, size), *area = proa_dim_constant(dims, size * size);
    proa_dim *n = x->type.dims[0], *c = x->type.dims[1], *h = x->type.dims[2], *w = x->type.dims[3];
    if (to_space)
        c = proa_dim_div(dims, c, area);
    else
        h = proa_dim_div(dims, h, side), w = proa_dim_div(dims, w, side);
    proa_dim *deep[] = {n, proa_dim_mul(dims, c, area), h, w};
    proa_dim *wide[] = {n, c, proa_dim_mul(dims, h, side), proa_dim_mul(dims, w, side)};
    proa_dim *parts[] = {n, c, h, side, w, side}, *split[6];
    int64_t order[6];
    for (int axis = 0; axis < 6; axis++) {
        int64_t other = block_orders[channels_first][axis];
        split[to_space ? other : axis] = parts[axis];
        order[to_space ? axis : other] = to_space ? other : axis;
    }
    x = proa_transpose(graph, proa_reshape(graph, x, split, 6), order);
    return proa_reshape(graph, x, to_space ? wide : deep, 4);
}

proa_value *proa_depth_to_space(proa_graph *graph, proa_value *x, int64_t size,
                                bool channels_first) {
    return regroup(graph, x, size, channels_first, true);
}

proa_value *proa_space_to_depth(proa_graph *graph, proa_value *x, int64_t size,
                                bool channels_first) {
    return regroup(graph, x, size, channels_first, false);
}

/* ---- Windows ---- */

/* Where a window's taps fall in an image. */
typedef struct sweep {
    int axes;
    proa_dim *before[PROA_MAX_RANK], *after[PROA_MAX_RANK]; /* for each of the image's axes */
    proa_dim *shape[2 + 2 * PROA_MAX_SPATIAL];              /* [n, c, taps..., places...] */
    proa_dim *taps, *places;                                /* along all axes together */
    proa_value *cells[PROA_MAX_SPATIAL]; /* in the padded image, as [taps..., places...] */
} sweep;

static sweep sweep_window(proa_graph *graph, const proa_type *image, const proa_window *window) {
    proa_dims *dims = &graph->dims;
    int axes = image->rank - 2;
    sweep s = {axes,
               {dims->zero, dims->zero},
               {dims->zero, dims->zero},
               .shape = {image->dims[0], image->dims[1]}};
    for (int i = 0; i < axes; i++) {
        s.before[2 + i] = window->before[i];
        s.after[2 + i] = window->after[i];
        proa_dim *size = s.shape[2 + i] = proa_dim_constant(dims, window->size[i]);
        proa_dim *places = s.shape[2 + axes + i] =
            proa_window_places(graph, window, i, image->dims[2 + i]);
        proa_value *tap = proa_iota_along(graph, size, i, 2 * axes);
        proa_value *place = proa_iota_along(graph, places, axes + i, 2 * axes);
        s.cells[i] =
            proa_binary(graph, PROA_ADD,
                        proa_with_number(graph, PROA_MULTIPLY, tap, (double)window->dilation[i]),
                        proa_with_number(graph, PROA_MULTIPLY, place, (double)window->stride[i]));
    }
    s.taps = proa_dim_product(dims, s.shape + 2, axes);
    s.places = proa_dim_product(dims, s.shape + 2 + axes, axes);
    return s;
}

static proa_value *read_windows(proa_graph *graph, proa_value *x, const sweep *s,
                                proa_value *filler) {
    x = proa_pad(graph, x, s->before, s->after, PROA_PAD_CONSTANT, filler);
    return proa_gather_each(graph, x, s->cells, s->axes, 2);
}

proa_value *proa_unfold(proa_graph *graph, proa_value *x, const proa_window *window) {
    if (!require_image(graph, x)) return NULL;
    sweep s = sweep_window(graph, &x->type, window);
    proa_dim *columns[] = {s.shape[0], proa_dim_mul(&graph->dims, s.shape[1], s.taps), s.places};
    return proa_reshape(graph, read_windows(graph, x, &s, NULL), columns, 3);
}

proa_value *proa_fold_columns(proa_graph *graph, proa_value *columns, proa_dim *const *sizes,
                              int spatial_rank, const proa_window *window) {
    if (graph->error.code || !proa_require_rank(graph, columns, 3, 3)) return NULL;
    if (spatial_rank < 1 || spatial_rank > PROA_MAX_SPATIAL)
        return proa_graph_fail(graph, PROA_UNSUPPORTED, "%d spatial axes are not supported",
                               spatial_rank);
    proa_dims *dims = &graph->dims;
    proa_type image = columns->type;
    image.rank = 2 + spatial_rank;
    for (int i = 0; i < spatial_rank; i++) image.dims[2 + i] = sizes[i];
    sweep s = sweep_window(graph, &image, window);
    s.shape[1] = image.dims[1] = proa_dim_div(dims, image.dims[1], s.taps);
    proa_require(graph, columns->type.dims[2], PROA_EQUAL, s.places,
                 "the number of columns is wrong");
    proa_span inside[PROA_MAX_RANK];
    for (int axis = 0; axis < image.rank; axis++) {
        inside[axis] = (proa_span){s.before[axis], image.dims[axis], dims->one};
        image.dims[axis] =
            proa_dim_add(dims, image.dims[axis], proa_dim_add(dims, s.before[axis], s.after[axis]));
    }
    proa_value *sums = proa_zeros(graph, image.dtype, image.dims, image.rank);
    sums = proa_scatter_each(graph, sums, s.cells, s.axes,
                             proa_reshape(graph, columns, s.shape, 2 + 2 * s.axes), 2,
                             PROA_UPDATE_ADD);
    return proa_take_spans(graph, sums, inside);
}

proa_value *proa_max_pool_indices(proa_graph *graph, proa_value *x, const proa_attrs *pool) {
    if (!require_image(graph, x)) return NULL;
    proa_dims *dims = &graph->dims;
    proa_window window = pool->pool.window;
    proa_type plane = x->type, result = x->type;
    plane.dims[0] = plane.dims[1] = dims->one;
    for (int i = 0; i < plane.rank - 2; i++)
        window.after[i] = proa_dim_add(dims, window.after[i], pool->pool.overhang[i]);
    sweep s = sweep_window(graph, &plane, &window);
    for (int i = 0; i < s.axes; i++) result.dims[2 + i] = s.shape[2 + s.axes + i];

    /* A tap in the padding reads the window's first cell again. */
    proa_dim *area = proa_dim_product(dims, plane.dims, plane.rank);
    proa_value *beyond = number_of(graph, area, PROA_I64);
    proa_value *cells = read_windows(
        graph, proa_reshape(graph, proa_iota(graph, area), plane.dims, plane.rank), &s, beyond);
    cells = proa_reshape(graph, cells, (proa_dim *[]){s.taps, s.places}, 2);
    cells = proa_select(graph, proa_binary(graph, PROA_LESS, cells, beyond), cells,
                        proa_reduce(graph, cells, 1, PROA_REDUCE_MIN));

    x = proa_reshape(graph, x, (proa_dim *[]){result.dims[0], result.dims[1], area}, 3);
    proa_value *best[] = {
        proa_arg_reduce(graph, proa_gather(graph, x, cells, 2), 2, PROA_REDUCE_MAX, false),
        proa_iota(graph, s.places)};
    return proa_reshape(graph, proa_gather_each(graph, cells, best, 2, 0), result.dims,
                        result.rank);
}

/* The samples make an image with a row for each place and a column for each tap, so that a filter
 * one row high finishes the work. */
proa_value *proa_deformable_conv(proa_graph *graph, proa_value *x, proa_value *filter,
                                 proa_value *offsets, proa_value *mask, int64_t offset_groups,
                                 const proa_attrs *conv) {
    if (graph->error.code || !proa_require_rank(graph, x, 4, 4) ||
        !proa_require_rank(graph, filter, 4, 4) || !proa_require_rank(graph, offsets, 4, 4))
        return NULL;
    proa_dims *dims = &graph->dims;
    proa_dim *const *in = x->type.dims, *const *weights = filter->type.dims;
    if (offset_groups < 1 || !proa_dim_is_constant(weights[2]) || !proa_dim_is_constant(weights[3]))
        return proa_graph_fail(graph, PROA_BAD_MODEL,
                               "the groups or the filter's size are not valid");
    proa_window window = conv->conv.window;
    for (int i = 0; i < 2; i++) window.size[i] = weights[2 + i]->number;
    sweep s = sweep_window(graph, &x->type, &window);
    proa_dim *groups = proa_dim_constant(dims, offset_groups), *two = proa_dim_constant(dims, 2);
    proa_dim *images = proa_dim_mul(dims, in[0], groups);
    proa_dim *pairs[] = {images, weights[2], weights[3], two, s.shape[4], s.shape[5]};

    proa_value *coordinates[2];
    for (int i = 0; i < 2; i++) {
        proa_require(graph, offsets->type.dims[2 + i], PROA_EQUAL, s.shape[4 + i],
                     "the offsets have the wrong size");
        proa_value *cells = proa_binary(graph, PROA_SUBTRACT, s.cells[i],
                                        number_of(graph, window.before[i], PROA_I64));
        proa_value *moves = proa_gather(graph, proa_reshape(graph, offsets, pairs, 6),
                                        proa_scalar(graph, PROA_I64, i), 3);
        coordinates[!i] = proa_reshape(
            graph, proa_binary(graph, PROA_ADD, moves, proa_cast(graph, cells, x->type.dtype)),
            (proa_dim *[]){images, s.taps, s.places, dims->one}, 4);
    }
    proa_value *operands[] = {
        proa_reshape(graph, x,
                     (proa_dim *[]){images, proa_dim_div(dims, in[1], groups), in[2], in[3]}, 4),
        proa_move_axis(graph, proa_concat(graph, coordinates, 2, 3), 1, 2)};
    proa_value *samples =
        proa_build(graph, &proa_op_sample, operands, 2,
                   &(proa_attrs){.sample = {PROA_LINEAR, PROA_BORDER_ZEROS, PROA_UNITS_CELLS}});
    if (mask) {
        mask = proa_reshape(graph, mask, (proa_dim *[]){images, dims->one, s.taps, s.places}, 4);
        samples = proa_binary(graph, PROA_MULTIPLY, samples, proa_swap_last_axes(graph, mask));
    }
    operands[0] = proa_reshape(graph, samples, (proa_dim *[]){in[0], in[1], s.places, s.taps}, 4);
    operands[1] =
        proa_reshape(graph, filter, (proa_dim *[]){weights[0], weights[1], dims->one, s.taps}, 4);
    proa_attrs plain = {.conv = {.window = {.stride = {1, 1},
                                            .dilation = {1, 1},
                                            .before = {dims->zero, dims->zero},
                                            .after = {dims->zero, dims->zero}},
                                 conv->conv.groups}};
    return proa_reshape(graph, proa_build(graph, &proa_op_conv, operands, 2, &plain),
                        (proa_dim *[]){in[0], weights[0], s.shape[4], s.shape[5]}, 4);
}
