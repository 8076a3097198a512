/* Paddle's ops that read or write elements by index. */
#include "import/paddle/rules.h"
#include "ops/control.h"

#include <math.h>

static proa_value *read_index(proa_call *call) {
    return proa_arg_tensor(call, "index");
}

/* A column of indices counts as a vector. */
static proa_value *without_column(proa_call *call, proa_value *index) {
    return index && index->type.rank == 2 ? proa_drop_axes(call->graph, index, 2) : index;
}

/* ---- Reading ---- */

proa_value *proa_pd_gather(proa_call *call) {
    return proa_gather(call->graph, call->x, without_column(call, read_index(call)),
                       proa_arg_axis(call, "axis", 0));
}

proa_value *proa_pd_index_select(proa_call *call) {
    return proa_gather(call->graph, call->x, flat(call, read_index(call)),
                       proa_arg_axis(call, "axis", 0));
}

proa_value *proa_pd_gather_nd(proa_call *call) {
    return proa_gather_nd(call->graph, call->x, read_index(call), 0);
}

proa_value *proa_pd_take_along_axis(proa_call *call) {
    return proa_gather_elements(call->graph, call->x, read_index(call),
                                proa_arg_axis(call, "axis", 1));
}

/* x broadcast as it would be in arithmetic with `other`. */
static proa_value *broadcast_with(proa_call *call, proa_value *x, proa_value *other) {
    return broadcast_like(call, x,
                          both(call, cast(call, x, PROA_BOOL), cast(call, other, PROA_BOOL)));
}

proa_value *proa_pd_masked_select(proa_call *call) {
    proa_value *mask = proa_arg_tensor(call, "mask"), *x = broadcast_with(call, call->x, mask);
    proa_value *places = proa_nonzero(call->graph, flat(call, broadcast_like(call, mask, x)));
    return proa_gather(call->graph, flat(call, x), flat(call, places), 0);
}

/* Row i comes from the input that index i names. */
proa_value *proa_pd_multiplex(proa_call *call) {
    proa_value *stacked = proa_pd_stack(call), *index = flat(call, read_index(call));
    if (!index) return NULL;
    proa_value *indices[] = {index, proa_iota(call->graph, index->type.dims[0])};
    return proa_gather_each(call->graph, stacked, indices, 2, 0);
}

proa_value *proa_pd_repeat_interleave(proa_call *call) {
    proa_graph *graph = call->graph;
    int axis = proa_arg_axis(call, "axis", 0);
    proa_value *counts = proa_arg_optional_tensor(call, "repeats");
    if (proa_call_failed(call)) return NULL;
    proa_type type = call->x->type;
    if (counts) {
        counts = proa_broadcast(graph, cast(call, counts, PROA_I64), &type.dims[axis], 1);
        proa_dim *total = proa_dim_of(graph, wholly_reduced(call, counts, PROA_REDUCE_SUM));
        proa_require_counts(call, counts, "a number of repeats is negative");
        proa_value *ends = proa_accumulate(graph, counts, 0, PROA_REDUCE_SUM, false, false);
        return proa_gather(graph, call->x,
                           proa_pd_search(call, ends, proa_iota(graph, total), true), axis);
    }
    proa_value *x = proa_insert_axis(graph, call->x, axis + 1);
    if (!x) return NULL;
    proa_type spread = x->type;
    spread.dims[axis + 1] = proa_pd_dim(call, "repeats", 1);
    type.dims[axis] = proa_dim_mul(call->dims, type.dims[axis], spread.dims[axis + 1]);
    return proa_reshape(graph, proa_broadcast(graph, x, spread.dims, spread.rank), type.dims,
                        type.rank);
}

/* ---- Words and classes ---- */

/* The variant says whether the ids end in an axis of size 1, as in the op's first version. */
proa_value *proa_pd_embedding(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *ids = call->x, *table = proa_arg_tensor(call, "weight");
    if (!table || table->type.rank != 2) return PROA_INVALID(call, "the table is not a matrix");
    if (call->variant)
        ids = proa_drop_axes(graph, ids, 1 << proa_call_axis(call, -1, ids->type.rank));
    proa_value *rows =
        proa_gather(graph, table, proa_strict_indices(call->graph, ids, table->type.dims[0]), 0);
    double padding = proa_arg_real(call, "padding_idx", -1);
    if (!rows || padding == -1) return rows;
    proa_value *is_padding = with(call, PROA_EQUAL, ids, padding);
    return number_where(call, proa_insert_axis(graph, is_padding, ids->type.rank), 0, rows);
}

/* Compares 0, 1, ... size - 1, along a new last axis, with each element of x. */
static proa_value *compare_with_places(proa_call *call, proa_primitive comparison, proa_dim *size,
                                       proa_value *x) {
    x = proa_insert_axis(call->graph, cast(call, x, PROA_I64), call->x->type.rank);
    return proa_binary(call->graph, comparison, proa_iota(call->graph, size), x);
}

proa_value *proa_pd_one_hot(proa_call *call) {
    proa_dim *depth = proa_pd_dim(call, "num_classes", -1);
    proa_value *classes = call->x;
    if (!proa_arg_int(call, "allow_out_of_range", 0)) /* the gather checks them */
        classes = proa_gather(call->graph, proa_iota(call->graph, depth),
                              proa_strict_indices(call->graph, classes, depth), 0);
    return cast(call, compare_with_places(call, PROA_EQUAL, depth, classes), PROA_F32);
}

proa_value *proa_pd_sequence_mask(proa_call *call) {
    proa_dim *size = proa_pd_dim(call, "max_len", -1);
    if (size->most < 0)
        size = proa_dim_of(call->graph,
                           wholly_reduced(call, cast(call, call->x, PROA_I64), PROA_REDUCE_MAX));
    return cast(call, compare_with_places(call, PROA_LESS, size, call->x),
                proa_pd_dtype(call, PROA_I64));
}

proa_value *proa_pd_shard_index(proa_call *call) {
    double size = ceil(proa_arg_real(call, "index_num", 0) / proa_arg_real(call, "nshards", 1));
    proa_value *shard = with(call, PROA_DIVIDE, call->x, size);
    return number_where(call, with(call, PROA_NOT_EQUAL, shard, proa_arg_real(call, "shard_id", 0)),
                        proa_arg_real(call, "ignore_value", -1),
                        with(call, PROA_FMOD, call->x, size));
}

/* ---- Writing ---- */

/* Rows that are added to start from 0. */
proa_value *proa_pd_scatter(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *x = call->x, *index = without_column(call, read_index(call));
    proa_value *updates = proa_arg_tensor(call, "updates");
    if (!index || !updates) return NULL;
    if (index->type.rank && updates->type.rank) /* any further rows are ignored */
        updates = proa_slice(graph, updates, 0, call->dims->zero, index->type.dims[0], 1);
    if (proa_arg_int(call, "overwrite", 1))
        return proa_scatter(graph, x, index, updates, 0, PROA_UPDATE_SET);
    x = proa_scatter(graph, x, index, number_like(call, x, 0), 0, PROA_UPDATE_SET);
    return proa_scatter(graph, x, index, updates, 0, PROA_UPDATE_ADD);
}

proa_value *proa_pd_scatter_nd_add(proa_call *call) {
    return proa_scatter_nd(call->graph, call->x, read_index(call), proa_arg_tensor(call, "updates"),
                           PROA_UPDATE_ADD);
}

proa_value *proa_pd_index_add(proa_call *call) {
    return proa_scatter(call->graph, call->x, read_index(call), proa_arg_tensor(call, "updates"),
                        proa_arg_axis(call, "axis", 0), PROA_UPDATE_ADD);
}

proa_value *proa_pd_put_along_axis(proa_call *call) {
    static const char *const names[] = {"assign",   "mean", "add",  "mul",
                                        "multiply", "amin", "amax", NULL};
    enum { ASSIGN, MEAN };
    static const struct {
        proa_update update;
        double neutral;
    } ways[] = {{PROA_UPDATE_SET, 0},        {PROA_UPDATE_ADD, 0},      {PROA_UPDATE_ADD, 0},
                {PROA_UPDATE_MULTIPLY, 1},   {PROA_UPDATE_MULTIPLY, 1}, {PROA_UPDATE_MIN, INFINITY},
                {PROA_UPDATE_MAX, -INFINITY}};
    proa_graph *graph = call->graph;
    int way = proa_arg_choice(call, "reduce", names), axis = proa_arg_axis(call, "axis", 0);
    proa_value *x = call->x, *index = read_index(call), *values = proa_arg_tensor(call, "values");
    for (int i = 0; values && values->type.rank == index->type.rank && i < index->type.rank; i++) {
        proa_dim *used = proa_dim_min(call->dims, values->type.dims[i], index->type.dims[i]);
        values = proa_slice(graph, values, i, call->dims->zero, used, 1);
    }
    proa_value *one = number_like(call, x, 1), *counts = broadcast_like(call, one, x);
    if (way != ASSIGN && !proa_arg_int(call, "include_self", 1)) {
        proa_value *neutral = number_like(call, x, ways[way].neutral);
        x = proa_scatter_elements(graph, x, index, neutral, axis, PROA_UPDATE_SET);
        counts = proa_scatter_elements(graph, counts, index, neutral, axis, PROA_UPDATE_SET);
    }
    x = proa_scatter_elements(graph, x, index, values, axis, ways[way].update);
    if (way != MEAN) return x;
    counts = proa_scatter_elements(graph, counts, index, one, axis, PROA_UPDATE_ADD);
    return proa_binary(graph, proa_is_float(call->x->type.dtype) ? PROA_DIVIDE : PROA_FLOOR_DIVIDE,
                       x, counts);
}

/* x[i, j] = value. A mask stands for the indices at which it is true. */
proa_value *proa_pd_index_put(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_list given = proa_arg_tensors(call, "indices");
    proa_value *indices[PROA_MAX_RANK];
    int count = 0;
    for (int i = 0; i < given.count; i++) {
        proa_value *index = given.items[i];
        bool is_mask = index->type.dtype == PROA_BOOL;
        int axes = is_mask ? index->type.rank : 1;
        if (count + axes > call->x->type.rank)
            return PROA_INVALID(call, "there are too many indices");
        proa_value *places = is_mask ? proa_nonzero(graph, index) : NULL;
        for (int axis = 0; axis < axes; axis++)
            indices[count++] = is_mask ? item_of(call, places, 1, axis) : index;
    }
    return proa_scatter_each(
        graph, call->x, indices, count, cast_like(call, proa_arg_tensor(call, "value"), call->x), 0,
        proa_arg_int(call, "accumulate", 0) ? PROA_UPDATE_ADD : PROA_UPDATE_SET);
}
