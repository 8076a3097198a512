/* Sparse arithmetic, from dense ops. It works on keys: an entry's key is its place, in row-major
 * order, among the axes that the indices cover. So each form needs only a way to keys and back. */
#include "ops/sparse.h"

#include "ops/complex.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/support.h"

#include <math.h>

proa_value *proa_sparse_value(proa_graph *graph, const proa_sparse *fields, proa_dim *const *dims,
                              int rank) {
    proa_sparse *kept = proa_graph_alloc(graph, 1, sizeof *kept);
    if (!kept) return NULL;
    *kept = *fields;
    proa_type type = {PROA_KIND_SPARSE, fields->values->type.dtype, .rank = rank, .sparse = kept};
    for (int axis = 0; axis < rank; axis++) type.dims[axis] = dims[axis];
    return proa_add_value(graph, &type);
}

const proa_sparse *proa_sparse_fields(proa_graph *graph, const proa_value *x) {
    if (graph->error.code) return NULL;
    if (x->type.sparse) return x->type.sparse;
    return proa_graph_fail(graph, PROA_BAD_MODEL, "an operand is dense, where sparse is needed");
}

proa_value *proa_with_values(proa_graph *graph, proa_value *x, proa_value *values) {
    if (!proa_sparse_fields(graph, x)) return NULL;
    proa_sparse fields = *x->type.sparse;
    const proa_type *old = &fields.values->type;
    fields.values = proa_broadcast(graph, values, old->dims, old->rank);
    return proa_sparse_value(graph, &fields, x->type.dims, x->type.rank);
}

/* ---- Keys ---- */

static proa_dim *entry_count(const proa_value *x) {
    return x->type.sparse->values->type.dims[0];
}

/* The product of the dims from `first` up to `end`. */
static proa_dim *span(proa_graph *graph, const proa_value *x, int first, int end) {
    return proa_dim_product(&graph->dims, x->type.dims + first, end - first);
}

static proa_value *with_dim(proa_graph *graph, proa_primitive primitive, proa_value *x,
                            proa_dim *dim) {
    if (dim == graph->dims.one && primitive != PROA_REMAINDER) return x;
    return proa_binary(graph, primitive, x, proa_dims_vector(graph, PROA_I64, &dim, 1));
}

static proa_value *ravel(proa_graph *graph, proa_value *major, proa_dim *size, proa_value *minor) {
    return proa_binary(graph, PROA_ADD, with_dim(graph, PROA_MULTIPLY, major, size),
                       proa_cast(graph, minor, PROA_I64));
}

static proa_value *coordinate(proa_graph *graph, const proa_value *x, int sparse_rank,
                              proa_value *keys, int axis) {
    keys = with_dim(graph, PROA_DIVIDE, keys, span(graph, x, axis + 1, sparse_rank));
    return axis ? with_dim(graph, PROA_REMAINDER, keys, x->type.dims[axis]) : keys;
}

/* `count` slices like those of `values`, filled with one number. */
static proa_value *slices_of(proa_graph *graph, proa_value *filler, proa_dim *count,
                             const proa_value *values) {
    if (graph->error.code) return NULL;
    proa_type type = values->type;
    type.dims[0] = count;
    return proa_broadcast(graph, filler, type.dims, type.rank);
}

static proa_value *place(proa_graph *graph, proa_dim *count, proa_value *places, proa_value *values,
                         proa_update update) {
    if (graph->error.code) return NULL;
    if (proa_is_complex(values->type.dtype))
        return proa_from_pairs(graph,
                               place(graph, count, places, proa_as_pairs(graph, values), update));
    proa_value *zeros = slices_of(graph, proa_zero(graph, values->type.dtype), count, values);
    return proa_scatter(graph, zeros, places, values, 0, update);
}

/* Where each row of a CSR value starts, counting on through its matrices, and then its end. */
static proa_value *row_starts(proa_graph *graph, const proa_value *x) {
    proa_dims *dims = &graph->dims;
    proa_value *crows = x->type.sparse->crows;
    if (x->type.rank == 2) return crows;
    proa_dim *rows = x->type.dims[1], *all = span(graph, x, 0, 2), *count = entry_count(x);
    crows = proa_reshape(graph, proa_cast(graph, crows, PROA_I64),
                         (proa_dim *[]){x->type.dims[0], proa_dim_linear(dims, rows, 1, 1)}, 2);
    proa_value *before = proa_accumulate(graph, proa_slice(graph, crows, 1, rows, dims->one, 1), 0,
                                         PROA_REDUCE_SUM, true, false);
    proa_value *starts =
        proa_binary(graph, PROA_ADD, proa_slice(graph, crows, 1, dims->zero, rows, 1), before);
    proa_value *parts[] = {proa_reshape(graph, starts, &all, 1),
                           proa_dims_vector(graph, PROA_I64, &count, 1)};
    return proa_concat(graph, parts, 2, 0);
}

/* The row of each entry of a CSR value is the number of rows that end by it. */
static proa_value *entry_rows(proa_graph *graph, const proa_value *x) {
    proa_dims *dims = &graph->dims;
    proa_value *ends = proa_slice(graph, row_starts(graph, x), 0, dims->one,
                                  span(graph, x, 0, x->type.rank - 1), 1);
    proa_value *ending = proa_count_each(graph, ends, proa_dim_linear(dims, entry_count(x), 1, 1));
    return proa_accumulate(graph, proa_slice(graph, ending, 0, dims->zero, entry_count(x), 1), 0,
                           PROA_REDUCE_SUM, false, false);
}

static proa_value *keys_of(proa_graph *graph, const proa_value *x) {
    const proa_sparse *fields = proa_sparse_fields(graph, x);
    if (!fields) return NULL;
    if (fields->form == PROA_SELECTED_ROWS) return proa_cast(graph, fields->indices, PROA_I64);
    proa_require(graph, proa_dim_constant(&graph->dims, (int64_t)1 << 62), PROA_AT_LEAST,
                 span(graph, x, 0, proa_sparse_rank(x)),
                 "the limit is below the product of the sparse dims");
    if (fields->form == PROA_CSR)
        return ravel(graph, entry_rows(graph, x), x->type.dims[x->type.rank - 1], fields->indices);
    proa_value *keys = NULL;
    for (int axis = 0; axis < proa_sparse_rank(x); axis++) {
        proa_value *line =
            proa_gather(graph, fields->indices, proa_scalar(graph, PROA_I64, axis), 0);
        keys =
            axis ? ravel(graph, keys, x->type.dims[axis], line) : proa_cast(graph, line, PROA_I64);
    }
    return keys;
}

static proa_value *crows_of_keys(proa_graph *graph, const proa_value *x, proa_value *keys) {
    proa_dims *dims = &graph->dims;
    int last = x->type.rank - 1;
    proa_value *counts = proa_count_each(
        graph, with_dim(graph, PROA_DIVIDE, keys, x->type.dims[last]), span(graph, x, 0, last));
    proa_dim *shape[] = {span(graph, x, 0, last - 1), x->type.dims[last - 1]};
    proa_value *ends = proa_accumulate(graph, proa_reshape(graph, counts, shape, 2), 1,
                                       PROA_REDUCE_SUM, false, false);
    proa_value *crows = proa_pad(graph, ends, (proa_dim *[]){dims->zero, dims->one},
                                 (proa_dim *[]){dims->zero, dims->zero}, PROA_PAD_CONSTANT, NULL);
    return crows ? proa_reshape(graph, crows, (proa_dim *[]){span(graph, crows, 0, 2)}, 1) : NULL;
}

/* A value with the dims of x, and its index dtype if it has one. CSR wants the rows in order. */
static proa_value *from_keys(proa_graph *graph, const proa_value *x, proa_form form,
                             proa_value *keys, proa_value *values, bool is_coalesced) {
    if (graph->error.code) return NULL;
    int rank = x->type.rank, sparse_rank = rank - (values->type.rank - 1);
    if (form == PROA_SELECTED_ROWS ? sparse_rank != 1
                                   : form == PROA_CSR && (sparse_rank != rank || rank / 2 != 1))
        return proa_graph_fail(graph, PROA_BAD_MODEL, "%s cannot have %d sparse axes and %d dense",
                               proa_form_name(form), sparse_rank, rank - sparse_rank);
    proa_dtype dtype = x->type.sparse ? x->type.sparse->indices->type.dtype : PROA_I64;
    proa_sparse fields = {form, .indices = keys, .values = values, .is_coalesced = is_coalesced};
    if (form == PROA_CSR) {
        if (dtype == PROA_I32)
            proa_require(graph, proa_dim_constant(&graph->dims, INT32_MAX), PROA_AT_LEAST,
                         values->type.dims[0], "int32 cannot count the entries");
        fields.crows = proa_cast(graph, crows_of_keys(graph, x, keys), dtype);
        fields.indices = coordinate(graph, x, rank, keys, rank - 1);
    } else if (form == PROA_COO) {
        proa_value *lines[PROA_MAX_RANK];
        for (int axis = 0; axis < sparse_rank; axis++)
            lines[axis] = proa_insert_axis(graph, coordinate(graph, x, sparse_rank, keys, axis), 0);
        fields.indices = proa_concat(graph, lines, sparse_rank, 0);
    }
    fields.indices = proa_cast(graph, fields.indices, dtype);
    return proa_sparse_value(graph, &fields, x->type.dims, rank);
}

/* Dense x, with one axis in place of its first few, so that a key indexes it. */
static proa_value *by_key(proa_graph *graph, proa_value *x, int sparse_rank) {
    if (graph->error.code) return NULL;
    proa_dim *dims[PROA_MAX_RANK] = {span(graph, x, 0, sparse_rank)};
    for (int axis = sparse_rank; axis < x->type.rank; axis++)
        dims[axis - sparse_rank + 1] = x->type.dims[axis];
    return proa_reshape(graph, x, dims, x->type.rank - sparse_rank + 1);
}

/* ---- Conversions ---- */

static proa_value *coalesce_as(proa_graph *graph, proa_value *x, proa_form form) {
    proa_value *keys = keys_of(graph, x);
    if (!keys) return NULL;
    proa_value *values = x->type.sparse->values;
    if (x->type.sparse->is_coalesced) return from_keys(graph, x, form, keys, values, true);
    proa_distinct distinct = proa_unique(graph, keys, 0, true);
    if (graph->error.code) return NULL;
    return from_keys(
        graph, x, form, proa_gather(graph, keys, distinct.first, 0),
        place(graph, distinct.first->type.dims[0], distinct.inverse, values, PROA_UPDATE_ADD),
        true);
}

proa_value *proa_coalesce(proa_graph *graph, proa_value *x) {
    const proa_sparse *fields = proa_sparse_fields(graph, x);
    return !fields ? NULL : fields->is_coalesced ? x : coalesce_as(graph, x, fields->form);
}

static proa_value *from_dense(proa_graph *graph, proa_value *x, proa_form form, int sparse_rank) {
    if (form != PROA_COO) sparse_rank = form == PROA_CSR ? x->type.rank : 1;
    if (sparse_rank < 1 || sparse_rank > x->type.rank)
        return proa_graph_fail(graph, PROA_BAD_MODEL, "there cannot be %d sparse axes at rank %d",
                               sparse_rank, x->type.rank);
    proa_value *slices = by_key(graph, x, sparse_rank);
    int64_t within = ((int64_t)1 << (x->type.rank - sparse_rank + 1)) - 2;
    proa_value *is_kept = proa_cast(graph, slices, PROA_BOOL);
    if (within)
        is_kept =
            proa_drop_axes(graph, proa_reduce(graph, is_kept, within, PROA_REDUCE_MAX), within);
    proa_value *keys = proa_drop_axes(graph, proa_nonzero(graph, is_kept), 1 << 1);
    return from_keys(graph, x, form, keys, proa_gather(graph, slices, keys, 0), true);
}

proa_value *proa_convert_form(proa_graph *graph, proa_value *x, proa_form form, int sparse_rank) {
    if (graph->error.code) return NULL;
    const proa_sparse *fields = x->type.sparse;
    if (form == (fields ? fields->form : PROA_DENSE)) return x;
    if (!fields) return from_dense(graph, x, form, sparse_rank);
    if (form == PROA_CSR) return coalesce_as(graph, x, form);
    proa_value *keys = keys_of(graph, x);
    if (form != PROA_DENSE)
        return from_keys(graph, x, form, keys, fields->values, fields->is_coalesced);
    proa_value *slices = place(graph, span(graph, x, 0, proa_sparse_rank(x)), keys, fields->values,
                               fields->is_coalesced ? PROA_UPDATE_SET : PROA_UPDATE_ADD);
    return proa_reshape(graph, slices, x->type.dims, x->type.rank);
}

proa_value *proa_sparse_transpose(proa_graph *graph, proa_value *x, const int64_t *order) {
    proa_value *keys = keys_of(graph, x), *moved = NULL;
    if (!keys) return NULL;
    int sparse_rank = proa_sparse_rank(x), seen = 0;
    int64_t within[PROA_MAX_RANK] = {0};
    proa_dim *dims[PROA_MAX_RANK];
    for (int axis = 0; axis < x->type.rank; axis++) {
        int from = (int)order[axis];
        if (seen >> from & 1)
            return proa_graph_fail(graph, PROA_BAD_MODEL, "axis %d is repeated", from);
        if ((axis < sparse_rank) != (from < sparse_rank))
            return proa_graph_fail(graph, PROA_UNSUPPORTED,
                                   "a sparse axis cannot become a dense one");
        seen |= 1 << from;
        dims[axis] = x->type.dims[from];
        proa_value *line =
            axis < sparse_rank ? coordinate(graph, x, sparse_rank, keys, from) : NULL;
        if (line) moved = axis ? ravel(graph, moved, dims[axis], line) : line;
        if (axis >= sparse_rank) within[axis - sparse_rank + 1] = from - sparse_rank + 1;
    }
    proa_form form = x->type.sparse->form;
    proa_value *values = proa_transpose(graph, x->type.sparse->values, within);
    x = proa_sparse_value(graph, x->type.sparse, dims, x->type.rank);
    x = from_keys(graph, x, form == PROA_CSR ? PROA_COO : form, moved, values, false);
    return proa_convert_form(graph, x, form, 0);
}

/* ---- Elementwise ---- */

static bool require_shape(proa_graph *graph, const proa_value *x, const proa_type *type) {
    return proa_require_shape(graph, x, type->dims, type->rank, "the shapes differ");
}

proa_value *proa_sparse_binary(proa_graph *graph, proa_primitive primitive, proa_value *x,
                               proa_value *y) {
    const proa_sparse *a = proa_sparse_fields(graph, x), *b = proa_sparse_fields(graph, y);
    if (!a || !b || !require_shape(graph, y, &x->type)) return NULL;
    if (proa_sparse_rank(x) != proa_sparse_rank(y))
        return proa_graph_fail(graph, PROA_BAD_MODEL, "the operands have %d and %d sparse axes",
                               proa_sparse_rank(x), proa_sparse_rank(y));
    proa_value *places[] = {keys_of(graph, x), keys_of(graph, y)}, *keys;
    if (primitive == PROA_DIVIDE) {
        keys = proa_iota(graph, span(graph, x, 0, proa_sparse_rank(x)));
    } else {
        keys = proa_concat(graph, places, 2, 0);
        proa_distinct both = proa_unique(graph, keys, 0, true);
        keys = proa_gather(graph, keys, both.first, 0);
        places[0] = proa_slice(graph, both.inverse, 0, graph->dims.zero, entry_count(x), 1);
        places[1] = proa_slice(graph, both.inverse, 0, entry_count(x), entry_count(y), 1);
    }
    if (graph->error.code) return NULL;
    proa_value *left = place(graph, keys->type.dims[0], places[0], a->values, PROA_UPDATE_ADD);
    proa_value *right = place(graph, keys->type.dims[0], places[1], b->values, PROA_UPDATE_ADD);
    return from_keys(graph, x, a->form, keys, proa_binary(graph, primitive, left, right), true);
}

proa_value *proa_mask_as(proa_graph *graph, proa_value *x, proa_value *mask) {
    proa_value *keys = keys_of(graph, mask);
    if (!keys || !require_shape(graph, x, &mask->type)) return NULL;
    return proa_with_values(graph, mask,
                            proa_gather(graph, by_key(graph, x, proa_sparse_rank(mask)), keys, 0));
}

proa_value *proa_sparse_softmax(proa_graph *graph, proa_value *x, int axis) {
    const proa_sparse *fields = proa_sparse_fields(graph, x);
    if (!fields || !proa_require_axis(graph, x, axis)) return NULL;
    if (!proa_is_float(x->type.dtype))
        return proa_graph_fail(graph, PROA_UNSUPPORTED, "a softmax of %s is not supported",
                               proa_dtype_name(x->type.dtype));
    int sparse_rank = proa_sparse_rank(x);
    if (axis >= sparse_rank)
        return proa_with_values(graph, x,
                                proa_build(graph, &proa_op_softmax, &fields->values, 1,
                                           &(proa_attrs){.axis = axis - sparse_rank + 1}));
    proa_value *lines;
    proa_dim *count = span(graph, x, 0, axis);
    if (fields->form == PROA_CSR && axis == sparse_rank - 1) {
        lines = entry_rows(graph, x);
    } else { /* a line is known by the key of its start */
        proa_value *keys = keys_of(graph, x);
        proa_value *along =
            with_dim(graph, PROA_MULTIPLY, coordinate(graph, x, sparse_rank, keys, axis),
                     span(graph, x, axis + 1, sparse_rank));
        lines = proa_unique(graph, proa_binary(graph, PROA_SUBTRACT, keys, along), 0, true).inverse;
        count = entry_count(x);
    }
    proa_value *values = proa_widen(graph, fields->values);
    if (graph->error.code) return NULL;
    proa_value *lowest =
        slices_of(graph, proa_scalar(graph, values->type.dtype, -INFINITY), count, values);
    proa_value *peaks = proa_scatter(graph, lowest, lines, values, 0, PROA_UPDATE_MAX);
    values =
        proa_unary(graph, PROA_EXP,
                   proa_binary(graph, PROA_SUBTRACT, values, proa_gather(graph, peaks, lines, 0)));
    proa_value *sums = place(graph, count, lines, values, PROA_UPDATE_ADD);
    values = proa_binary(graph, PROA_DIVIDE, values, proa_gather(graph, sums, lines, 0));
    return proa_with_values(graph, x, proa_narrow(graph, values, x->type.dtype));
}

/* ---- Products ---- */

/* For each entry of a batch of matrices, its column as a row of the batch's transposes, stacked. */
static proa_value *stacked_columns(proa_graph *graph, const proa_value *x, proa_value *rows,
                                   proa_value *columns) {
    if (x->type.rank == 2) return columns;
    return ravel(graph, with_dim(graph, PROA_DIVIDE, rows, x->type.dims[1]), x->type.dims[2],
                 columns);
}

proa_value *proa_sparse_matmul(proa_graph *graph, proa_value *x, proa_value *y) {
    if (!proa_sparse_fields(graph, x) || !(x = proa_convert_form(graph, x, PROA_CSR, 0)) ||
        !proa_require_rank(graph, y, 1, x->type.rank))
        return NULL;
    int last = x->type.rank - 1;
    bool is_vector = y->type.rank == 1;
    if (is_vector && !(y = proa_insert_axis(graph, y, 1))) return NULL;
    proa_type result = x->type;
    result.dims[last] = y->type.dims[y->type.rank - 1];
    proa_require(graph, y->type.dims[y->type.rank - 2], PROA_EQUAL, x->type.dims[last],
                 "the inner sizes differ");
    proa_value *columns = x->type.sparse->indices;
    if (y->type.rank == 3) {
        proa_require(graph, y->type.dims[0], PROA_EQUAL, x->type.dims[0], "the batches differ");
        columns = stacked_columns(graph, x, entry_rows(graph, x), columns);
        y = by_key(graph, y, 2);
    }
    proa_value *operands[] = {y, row_starts(graph, x), columns, x->type.sparse->values};
    return proa_reshape(graph, proa_build(graph, &proa_op_sparse_matmul, operands, 4, NULL),
                        result.dims, result.rank - is_vector);
}

proa_value *proa_masked_matmul(proa_graph *graph, proa_value *x, proa_value *y, proa_value *mask) {
    proa_value *keys = keys_of(graph, mask);
    if (!keys || !proa_require_rank(graph, mask, 2, 3) ||
        !proa_require_rank(graph, mask->type.sparse->values, 1, 1) ||
        !proa_require_rank(graph, x, mask->type.rank, mask->type.rank))
        return NULL;
    int last = mask->type.rank - 1;
    proa_type left = mask->type, right = mask->type;
    left.dims[last] = right.dims[last - 1] = x->type.dims[last];
    if (!require_shape(graph, x, &left) || !require_shape(graph, y, &right)) return NULL;
    proa_value *rows = with_dim(graph, PROA_DIVIDE, keys, mask->type.dims[last]);
    proa_value *columns =
        stacked_columns(graph, mask, rows, coordinate(graph, mask, last + 1, keys, last));
    proa_value *terms = proa_binary(
        graph, PROA_MULTIPLY, proa_gather(graph, by_key(graph, x, last), rows, 0),
        proa_gather(graph, by_key(graph, proa_swap_last_axes(graph, y), last), columns, 0));
    return proa_with_values(
        graph, mask,
        proa_drop_axes(graph, proa_reduce(graph, terms, 1 << 1, PROA_REDUCE_SUM), 1 << 1));
}
