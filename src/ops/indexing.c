#include "ops/indexing.h"

#include "ops/control.h"
#include "ops/math.h"
#include "ops/support.h"
#include <string.h>

proa_value *proa_iota(proa_graph *graph, proa_dim *count) {
    proa_value *first = proa_scalar(graph, PROA_I64, 0);
    return proa_build(graph, &proa_op_iota, &first, 1, &(proa_attrs){.list.count = count});
}

proa_value *proa_iota_along(proa_graph *graph, proa_dim *count, int axis, int rank) {
    proa_dim *dims[PROA_MAX_RANK];
    for (int i = 0; i < PROA_MAX_RANK; i++) dims[i] = i == axis ? count : graph->dims.one;
    return proa_reshape(graph, proa_iota(graph, count), dims, rank);
}

proa_value *proa_zero(proa_graph *graph, proa_dtype dtype) {
    return proa_scalar(graph, dtype, 0);
}

proa_value *proa_zeros(proa_graph *graph, proa_dtype dtype, proa_dim *const *dims, int rank) {
    return proa_broadcast(graph, proa_zero(graph, dtype), dims, rank);
}

/* ---- Axes ---- */

proa_value *proa_insert_axis(proa_graph *graph, proa_value *x, int axis) {
    if (graph->error.code) return NULL;
    if (axis != x->type.rank && !proa_require_axis(graph, x, axis)) return NULL;
    proa_dim *dims[PROA_MAX_RANK + 1];
    for (int i = 0; i <= x->type.rank; i++)
        dims[i] = i == axis ? graph->dims.one : x->type.dims[i - (i > axis)];
    return proa_reshape(graph, x, dims, x->type.rank + 1);
}

proa_value *proa_drop_axes(proa_graph *graph, proa_value *x, int64_t axes) {
    if (graph->error.code) return NULL;
    if (axes && !proa_require_axis(graph, x, 63 - __builtin_clzll((uint64_t)axes))) return NULL;
    proa_dim *dims[PROA_MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < x->type.rank; axis++)
        if (axes >> axis & 1)
            proa_require(graph, x->type.dims[axis], PROA_EQUAL, graph->dims.one,
                         "an axis to be dropped has the wrong size");
        else
            dims[rank++] = x->type.dims[axis];
    return proa_reshape(graph, x, dims, rank);
}

proa_value *proa_move_axis(proa_graph *graph, proa_value *x, int from, int to) {
    if (graph->error.code || !proa_require_axis(graph, x, from) || !proa_require_axis(graph, x, to))
        return NULL;
    int64_t order[PROA_MAX_RANK];
    for (int axis = 0; axis < x->type.rank; axis++) {
        int other = axis - (axis > to);
        order[axis] = axis == to ? from : other + (other >= from);
    }
    return proa_transpose(graph, x, order);
}

proa_value *proa_flip(proa_graph *graph, proa_value *x, int axis) {
    if (graph->error.code || !proa_require_axis(graph, x, axis)) return NULL;
    proa_dim *length = x->type.dims[axis];
    return proa_slice(graph, x, axis, proa_dim_linear(&graph->dims, length, 1, -1), length, -1);
}

/* The last axis goes first, so that the larger copies have the longer runs. */
proa_value *proa_tile(proa_graph *graph, proa_value *x, proa_dim *const *repeats) {
    for (int axis = x ? x->type.rank - 1 : -1; axis >= 0 && !graph->error.code; axis--) {
        if (repeats[axis] == graph->dims.one) continue;
        proa_type tiled = x->type;
        tiled.dims[axis] = proa_dim_mul(&graph->dims, tiled.dims[axis], repeats[axis]);
        if (!(x = proa_insert_axis(graph, x, axis))) break;
        proa_type repeated = x->type;
        repeated.dims[axis] = repeats[axis];
        x = proa_reshape(graph, proa_broadcast(graph, x, repeated.dims, repeated.rank), tiled.dims,
                         tiled.rank);
    }
    return graph->error.code ? NULL : x;
}

/* ---- Spans ---- */

/* 1 or 0. */
static proa_dim *is_negative(proa_dims *dims, proa_dim *dim) {
    if (dim->least >= 0 || dim->most < 0) return proa_dim_constant(dims, dim->most < 0);
    return proa_dim_is_positive(dims, proa_dim_linear(dims, dim, -1, 0));
}

static proa_dim *count_from_end(proa_dims *dims, proa_dim *index, proa_dim *length) {
    return proa_dim_add(dims, index, proa_dim_mul(dims, is_negative(dims, index), length));
}

/* A bound of a slice lies between 0 and the length, or both less 1 if the slice runs backwards. */
static proa_dim *place_bound(proa_dims *dims, proa_dim *bound, proa_dim *length,
                             proa_dim *backwards) {
    proa_dim *low = proa_dim_linear(dims, backwards, -1, 0),
             *high = proa_dim_add(dims, length, low);
    if (bound->least >= PROA_MAX_DIM) return high;
    if (bound->most < -PROA_MAX_DIM) return low;
    proa_dim *place = proa_dim_max(dims, count_from_end(dims, bound, length), low);
    return bound->most < 0 ? place : proa_dim_min(dims, place, high);
}

/* How many steps from `start` fall short of `stop`. */
static proa_dim *count_steps(proa_graph *graph, proa_dim *start, proa_dim *stop, proa_dim *step) {
    proa_dims *dims = &graph->dims;
    proa_dim *sign = proa_dim_linear(dims, is_negative(dims, step), -2, 1);
    proa_require(graph, proa_dim_mul(dims, step, sign), PROA_AT_LEAST, dims->one, "a step is zero");
    proa_dim *reach =
        proa_dim_add(dims, proa_dim_sub(dims, stop, start), proa_dim_sub(dims, step, sign));
    return proa_dim_max(dims, proa_dim_div(dims, reach, step), dims->zero);
}

proa_span proa_python_span(proa_graph *graph, proa_dim *length, proa_dim *start, proa_dim *stop,
                           proa_dim *step) {
    proa_dims *dims = &graph->dims;
    proa_dim *backwards = is_negative(dims, step);
    bool may_overflow_strides = step->most > PROA_MAX_WINDOW || step->least < -PROA_MAX_WINDOW;
    if (may_overflow_strides) {
        proa_dim *longest = proa_dim_max(dims, length, dims->one);
        step = proa_dim_max(dims, proa_dim_min(dims, step, longest),
                            proa_dim_linear(dims, longest, -1, 0));
    }
    start = place_bound(dims, start, length, backwards);
    stop = place_bound(dims, stop, length, backwards);
    return (proa_span){start, count_steps(graph, start, stop, step), step};
}

/* Returns whether the spans cover x in order. */
static bool describe_spans(proa_graph *graph, const proa_value *x, const proa_span *spans,
                           proa_attrs *attrs) {
    bool is_whole = true;
    for (int axis = 0; axis < x->type.rank; axis++) {
        attrs->slice.start[axis] = spans[axis].start;
        attrs->slice.size[axis] = spans[axis].count;
        attrs->slice.step[axis] = spans[axis].step;
        is_whole &= spans[axis].start == graph->dims.zero &&
                    spans[axis].count == x->type.dims[axis] && spans[axis].step == graph->dims.one;
    }
    return is_whole;
}

proa_value *proa_take_spans(proa_graph *graph, proa_value *x, const proa_span *spans) {
    if (graph->error.code) return NULL;
    proa_attrs attrs = {.slice.start = {0}};
    if (describe_spans(graph, x, spans, &attrs)) return x;
    return proa_build(graph, &proa_op_slice, &x, 1, &attrs);
}

proa_value *proa_put_spans(proa_graph *graph, proa_value *x, const proa_span *spans,
                           proa_value *values) {
    if (graph->error.code) return NULL;
    proa_attrs attrs = {.slice.start = {0}};
    if (describe_spans(graph, x, spans, &attrs) && proa_require_same_dtype(graph, x, values))
        return proa_broadcast(graph, values, x->type.dims, x->type.rank);
    return proa_build(graph, &proa_op_put_spans, (proa_value *[]){x, values}, 2, &attrs);
}

proa_value *proa_pad(proa_graph *graph, proa_value *x, proa_dim *const *before,
                     proa_dim *const *after, proa_padding mode, proa_value *filler) {
    if (graph->error.code) return NULL;
    proa_dims *dims = &graph->dims;
    proa_attrs attrs = {.pad.mode = mode};
    proa_span kept[PROA_MAX_RANK];
    bool grows = false, crops_last = mode == PROA_PAD_CONSTANT; /* so it may crop padding too */
    for (int axis = 0; axis < x->type.rank; axis++) {
        proa_dim *first = attrs.pad.before[axis] = proa_dim_max(dims, before[axis], dims->zero);
        proa_dim *last = attrs.pad.after[axis] = proa_dim_max(dims, after[axis], dims->zero);
        proa_dim *start = proa_dim_sub(dims, first, before[axis]);
        proa_dim *cut = proa_dim_add(dims, start, proa_dim_sub(dims, last, after[axis]));
        if (crops_last) cut = proa_dim_sub(dims, cut, proa_dim_add(dims, first, last));
        kept[axis] = (proa_span){start, proa_dim_sub(dims, x->type.dims[axis], cut), dims->one};
        grows |= first != dims->zero || last != dims->zero;
    }
    filler = filler ? proa_reshape(graph, filler, NULL, 0) : proa_zero(graph, x->type.dtype);
    if (!crops_last) x = proa_take_spans(graph, x, kept);
    if (grows) x = proa_build(graph, &proa_op_pad, (proa_value *[]){x, filler}, 2, &attrs);
    return crops_last ? proa_take_spans(graph, x, kept) : x;
}

/* ---- Gathering and scattering ---- */

/* A gather if `updates` is NULL. */
static proa_value *pick(proa_graph *graph, proa_value *x, proa_value *const *indices, int count,
                        proa_value *updates, int axis, proa_update update) {
    if (graph->error.code || !proa_require_rank(graph, x, count, PROA_MAX_RANK)) return NULL;
    proa_value *operands[PROA_MAX_RANK + 2] = {x, updates};
    int first = updates ? 2 : 1;
    for (int i = 0; i < count; i++) operands[first + i] = indices[i];
    return proa_build(graph, updates ? &proa_op_scatter : &proa_op_gather, operands, first + count,
                      &(proa_attrs){.pick = {axis, update}});
}

proa_value *proa_gather_each(proa_graph *graph, proa_value *x, proa_value *const *indices,
                             int count, int axis) {
    return pick(graph, x, indices, count, NULL, axis, PROA_UPDATE_SET);
}

proa_value *proa_scatter_each(proa_graph *graph, proa_value *x, proa_value *const *indices,
                              int count, proa_value *updates, int axis, proa_update update) {
    return pick(graph, x, indices, count, updates, axis, update);
}

static proa_value *slice_at(proa_graph *graph, proa_value *x, int axis, proa_dim *index,
                            proa_dim *length) {
    proa_dims *dims = &graph->dims;
    proa_dim *needed =
        proa_dim_max(dims, proa_dim_linear(dims, index, 1, 1), proa_dim_linear(dims, index, -1, 0));
    proa_require(graph, length, PROA_AT_LEAST, needed, "an axis is too short for an index");
    return proa_slice(graph, x, axis, count_from_end(dims, index, length), dims->one, 1);
}

proa_value *proa_strict_indices(proa_graph *graph, proa_value *indices, proa_dim *size) {
    if (!size) return NULL;
    indices = proa_cast(graph, indices, PROA_I64);
    proa_value *shift = proa_reshape(graph, proa_dims_vector(graph, PROA_I64, &size, 1), NULL, 0);
    return proa_select(graph, proa_with_number(graph, PROA_LESS, indices, 0),
                       proa_binary(graph, PROA_SUBTRACT, indices, shift), indices);
}

/* One known index makes a view, and known indices into a shape keep it known. */
proa_value *proa_gather(proa_graph *graph, proa_value *x, proa_value *indices, int axis) {
    if (graph->error.code || !proa_require_axis(graph, x, axis)) return NULL;
    proa_dim *known[PROA_MAX_RANK], *length = x->type.dims[axis];
    bool is_shape = proa_known_dims(graph, x, known) >= 0;
    int count = proa_known_dims(graph, indices, known);
    bool takes_slices = count == 1 || (count > 1 && is_shape);
    for (int i = 0; i < count; i++) /* one that can never be right fails only if it is run */
        takes_slices &= known[i]->least < length->most && known[i]->most >= -length->most;
    proa_value *gathered = pick(graph, x, &indices, 1, NULL, axis, PROA_UPDATE_SET);
    if (!gathered || !takes_slices || gathered->is_constant) return gathered;

    proa_value *parts[PROA_MAX_RANK];
    for (int i = 0; i < count; i++) parts[i] = slice_at(graph, x, axis, known[i], length);
    return proa_reshape(graph, proa_concat(graph, parts, count, axis), gathered->type.dims,
                        gathered->type.rank);
}

proa_value *proa_scatter(proa_graph *graph, proa_value *x, proa_value *indices, proa_value *updates,
                         int axis, proa_update update) {
    return pick(graph, x, &indices, 1, updates, axis, update);
}

static proa_value *pick_elements(proa_graph *graph, proa_value *x, proa_value *indices,
                                 proa_value *updates, int axis, proa_update update) {
    if (graph->error.code || !proa_require_axis(graph, x, axis) ||
        !proa_require_rank(graph, indices, x->type.rank, x->type.rank))
        return NULL;
    proa_value *each[PROA_MAX_RANK];
    int rank = x->type.rank;
    for (int i = 0; i < rank; i++)
        each[i] = i == axis ? indices : proa_iota_along(graph, indices->type.dims[i], i, rank);
    return pick(graph, x, each, rank, updates, 0, update);
}

proa_value *proa_gather_elements(proa_graph *graph, proa_value *x, proa_value *indices, int axis) {
    return pick_elements(graph, x, indices, NULL, axis, PROA_UPDATE_SET);
}

proa_value *proa_scatter_elements(proa_graph *graph, proa_value *x, proa_value *indices,
                                  proa_value *updates, int axis, proa_update update) {
    return pick_elements(graph, x, indices, updates, axis, update);
}

static proa_value *pick_nd(proa_graph *graph, proa_value *x, proa_value *indices,
                           proa_value *updates, int batch_axes, proa_update update) {
    if (graph->error.code || !proa_require_axis(graph, indices, batch_axes)) return NULL;
    proa_dims *dims = &graph->dims;
    const proa_type *type = &indices->type;
    int last = type->rank - 1;
    if (!proa_dim_is_constant(type->dims[last]))
        return proa_graph_fail(graph, PROA_UNSUPPORTED,
                               "the last axis of the indices must have a fixed size");
    int count = batch_axes + (int)proa_min(type->dims[last]->number, PROA_MAX_RANK + 1);
    if (!proa_require_rank(graph, x, count, PROA_MAX_RANK)) return NULL;

    proa_value *each[PROA_MAX_RANK];
    for (int axis = 0; axis < batch_axes; axis++) {
        proa_require(graph, type->dims[axis], PROA_EQUAL, x->type.dims[axis],
                     "the indices have the wrong batch size");
        each[axis] = proa_iota_along(graph, type->dims[axis], axis, last);
    }
    for (int axis = batch_axes; axis < count; axis++) {
        proa_dim *column = proa_dim_constant(dims, axis - batch_axes);
        each[axis] = proa_reshape(graph, proa_slice(graph, indices, last, column, dims->one, 1),
                                  type->dims, last);
    }
    if (count > batch_axes) return pick(graph, x, each, count, updates, 0, update);

    /* An index of no coordinates picks everything, as 0 does along a new axis. */
    each[count] = proa_zeros(graph, PROA_I64, type->dims, last);
    x = pick(graph, proa_insert_axis(graph, x, count), each, count + 1, updates, 0, update);
    return updates ? proa_drop_axes(graph, x, 1) : x;
}

proa_value *proa_gather_nd(proa_graph *graph, proa_value *x, proa_value *indices, int batch_axes) {
    return pick_nd(graph, x, indices, NULL, batch_axes, PROA_UPDATE_SET);
}

proa_value *proa_scatter_nd(proa_graph *graph, proa_value *x, proa_value *indices,
                            proa_value *updates, proa_update update) {
    return pick_nd(graph, x, indices, updates, 0, update);
}

/* ---- Sorting and searching ---- */

static proa_value *sort_rows(proa_graph *graph, proa_value *rows, proa_dim *count,
                             bool descending) {
    return proa_build(graph, &proa_op_argsort, &rows, 1,
                      &(proa_attrs){.list = {count, descending}});
}

proa_value *proa_argsort(proa_graph *graph, proa_value *x, int axis, proa_dim *count,
                         bool descending) {
    if (graph->error.code) return NULL;
    int last = x->type.rank - 1;
    proa_value *rows = proa_insert_axis(graph, proa_move_axis(graph, x, axis, last), last + 1);
    return proa_move_axis(graph, sort_rows(graph, rows, count, descending), last, axis);
}

proa_value *proa_sort(proa_graph *graph, proa_value *x, int axis, bool descending) {
    if (graph->error.code) return NULL;
    int last = x->type.rank - 1;
    x = proa_move_axis(graph, x, axis, last);
    x = proa_build(graph, &proa_op_sort, &x, 1, &(proa_attrs){.list.descending = descending});
    return proa_move_axis(graph, x, last, axis);
}

proa_value *proa_nonzero(proa_graph *graph, proa_value *x) {
    if (!(x = proa_cast(graph, x, PROA_BOOL))) return NULL;
    proa_value *total = proa_reduce(graph, proa_cast(graph, x, PROA_I64),
                                    ((int64_t)1 << x->type.rank) - 1, PROA_REDUCE_SUM);
    proa_attrs attrs = {.list.count = proa_dim_of(graph, total)};
    return proa_build(graph, &proa_op_nonzero, &x, 1, &attrs);
}

proa_value *proa_count_each(proa_graph *graph, proa_value *numbers, proa_dim *count) {
    proa_value *zeros = proa_zeros(graph, PROA_I64, &count, 1);
    return proa_scatter(graph, zeros, numbers, proa_scalar(graph, PROA_I64, 1), 0, PROA_UPDATE_ADD);
}

/* Whether each row of a matrix is the first, or differs from the one before. */
static proa_value *starts_a_run(proa_graph *graph, proa_value *rows, proa_dim *count) {
    proa_value *row = proa_iota(graph, count);
    proa_value *previous =
        proa_gather(graph, rows, proa_with_number(graph, PROA_SUBTRACT, row, 1), 0);
    proa_value *differs = proa_reduce(graph, proa_binary(graph, PROA_NOT_EQUAL, rows, previous),
                                      1 << 1, PROA_REDUCE_MAX);
    return proa_binary(graph, PROA_OR, proa_with_number(graph, PROA_EQUAL, row, 0),
                       proa_drop_axes(graph, differs, 1 << 1));
}

proa_distinct proa_unique(proa_graph *graph, proa_value *x, int axis, bool sorted) {
    if (!(x = proa_move_axis(graph, x, axis, 0))) return (proa_distinct){0};
    proa_dim *count = x->type.dims[0];
    proa_dim *width = proa_dim_product(&graph->dims, x->type.dims + 1, x->type.rank - 1);
    proa_value *rows = proa_reshape(graph, x, (proa_dim *[]){count, width}, 2);
    proa_value *order = sort_rows(graph, rows, count, false);
    proa_value *starts = starts_a_run(graph, proa_gather(graph, rows, order, 0), count);
    proa_value *runs = proa_accumulate(graph, proa_cast(graph, starts, PROA_I64), 0,
                                       PROA_REDUCE_SUM, false, false);
    proa_distinct distinct = {.first = proa_gather_nd(graph, order, proa_nonzero(graph, starts), 0),
                              .inverse =
                                  proa_scatter(graph, order, order,
                                               proa_with_number(graph, PROA_SUBTRACT, runs, 1), 0,
                                               PROA_UPDATE_SET)};
    if (!distinct.first) return (proa_distinct){0};

    proa_dim *kinds = distinct.first->type.dims[0];
    if (!sorted) {
        proa_value *by_appearance = proa_argsort(graph, distinct.first, 0, kinds, false);
        proa_value *renumbered = proa_argsort(graph, by_appearance, 0, kinds, false);
        distinct.first = proa_gather(graph, distinct.first, by_appearance, 0);
        distinct.inverse = proa_gather(graph, renumbered, distinct.inverse, 0);
    }
    distinct.counts = proa_count_each(graph, distinct.inverse, kinds);
    return distinct;
}

/* ---- Ranges and triangles ---- */

static proa_dim *range_length(proa_graph *graph, proa_value *start, proa_value *stop,
                              proa_value *step) {
    proa_dims *dims = &graph->dims;
    proa_value *distance = proa_binary(graph, PROA_SUBTRACT, stop, start);
    if (!distance) return dims->zero;
    if (!proa_is_float(distance->type.dtype)) {
        proa_value *wide = proa_binary(graph, PROA_SUBTRACT, proa_cast(graph, stop, PROA_I64),
                                       proa_cast(graph, start, PROA_I64));
        return count_steps(graph, dims->zero, proa_dim_of(graph, wide),
                           proa_dim_of(graph, proa_cast(graph, step, PROA_I64)));
    }
    double known;
    if (proa_known_numbers(step, &known, 1) == 1 && known == 0)
        proa_graph_fail(graph, PROA_BAD_MODEL, "the step is zero");
    proa_value *steps =
        proa_unary(graph, PROA_CEIL, proa_binary(graph, PROA_DIVIDE, distance, step));
    return proa_dim_max(dims, proa_dim_of(graph, proa_cast(graph, steps, PROA_I64)), dims->zero);
}

proa_value *proa_arange(proa_graph *graph, proa_value *start, proa_value *stop, proa_value *step) {
    start = proa_reshape(graph, start, NULL, 0);
    step = proa_reshape(graph, step, NULL, 0);
    proa_dim *count = range_length(graph, start, proa_reshape(graph, stop, NULL, 0), step);
    if (graph->error.code) return NULL;
    proa_value *steps = proa_cast(graph, proa_iota(graph, count), start->type.dtype);
    return proa_binary(graph, PROA_ADD, proa_binary(graph, PROA_MULTIPLY, steps, step), start);
}

proa_value *proa_triangle(proa_graph *graph, proa_value *x, proa_dim *offset, bool upper) {
    if (graph->error.code || !proa_require_rank(graph, x, 2, PROA_MAX_RANK)) return NULL;
    proa_dim *const *sides = x->type.dims + x->type.rank - 2;
    proa_value *diagonal = proa_binary(graph, PROA_SUBTRACT, proa_iota(graph, sides[1]),
                                       proa_iota_along(graph, sides[0], 0, 2));
    proa_value *edge = proa_dims_vector(graph, PROA_I64, &offset, 1);
    proa_value *is_kept = upper ? proa_binary(graph, PROA_LESS_EQUAL, edge, diagonal)
                                : proa_binary(graph, PROA_LESS_EQUAL, diagonal, edge);
    return proa_select(graph, is_kept, x, proa_zero(graph, x->type.dtype));
}
