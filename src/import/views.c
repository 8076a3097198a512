#include "import/views.h"

#include "ops/math.h"
#include "ops/support.h"

static int64_t size_of(proa_dtype dtype) {
    return (int64_t)proa_dtype_size(dtype);
}

static proa_dim *count_in(proa_graph *graph, const proa_type *type, proa_dtype unit) {
    return proa_dim_linear(&graph->dims, proa_dim_product(&graph->dims, type->dims, type->rank),
                           size_of(type->dtype) / size_of(unit), 0);
}

proa_view proa_whole_view(proa_graph *graph, const proa_value *storage) {
    return (proa_view){storage->type, storage->type.dtype, storage->type.dtype, graph->dims.zero};
}

proa_view proa_view_inside(proa_graph *graph, const proa_view *outer, proa_dim *offset,
                           const proa_type *type) {
    proa_dims *dims = &graph->dims;
    proa_dtype unit = size_of(type->dtype) < size_of(outer->unit) ? type->dtype : outer->unit;
    if (unit == PROA_BOOL && outer->stored != PROA_BOOL) unit = PROA_U8;
    offset = proa_dim_add(
        dims, proa_dim_linear(dims, offset, size_of(outer->type.dtype) / size_of(unit), 0),
        proa_dim_linear(dims, outer->offset, size_of(outer->unit) / size_of(unit), 0));
    return (proa_view){*type, outer->stored, unit, offset};
}

/* ---- Pieces. Nodes are added as they are, since the builders would widen 16-bit floats. ---- */

static proa_value *before_reshaping(proa_value *x) {
    return x->producer && x->producer->op == &proa_op_reshape ? x->producer->operands[0] : x;
}

static proa_value *flatten(proa_graph *graph, proa_value *x) {
    if (graph->error.code) return NULL;
    if (before_reshaping(x)->type.rank == 1) return before_reshaping(x);
    if (x->type.rank == 1) return x;
    proa_node reshape = {.op = &proa_op_reshape, .operands = &x, .operand_count = 1};
    reshape.attrs.shape.rank = 1;
    reshape.attrs.shape.dims[0] = count_in(graph, &x->type, x->type.dtype);
    return proa_add_node(graph, &reshape);
}

proa_value *proa_join_pieces(proa_graph *graph, proa_value **pieces, int count) {
    int kept = 0;
    for (int i = 0; i < count; i++) {
        if (!(pieces[kept] = flatten(graph, pieces[i]))) return NULL;
        kept += !proa_dim_is(pieces[kept]->type.dims[0], 0);
    }
    if (kept <= 1) return pieces[0];
    return proa_add_node(
        graph, &(proa_node){.op = &proa_op_concat, .operands = pieces, .operand_count = kept});
}

static const proa_node *joined_by(proa_value *x) {
    x = before_reshaping(x);
    return x->type.rank == 1 && x->producer && x->producer->op == &proa_op_concat ? x->producer
                                                                                  : NULL;
}

int proa_count_pieces(proa_value *storage) {
    return storage && joined_by(storage) ? joined_by(storage)->operand_count : 1;
}

/* The pieces of a vector that a range may touch. */
typedef struct overlap {
    proa_value *const *pieces;
    int count, first, end;
    proa_dim *start, *stop; /* of those from `first` up to `end` */
} overlap;

static overlap find_overlap(proa_dims *dims, proa_value *const *vector, proa_dim *start,
                            proa_dim *stop) {
    const proa_node *concat = joined_by(*vector);
    int count = proa_count_pieces(*vector);
    overlap o = {
        concat ? concat->operands : vector, count, 0, count, dims->zero, (*vector)->type.dims[0]};
    for (; o.end - o.first > 1; o.first++) {
        proa_dim *next = proa_dim_add(dims, o.start, o.pieces[o.first]->type.dims[0]);
        if (proa_dim_sub(dims, start, next)->least < 0) break;
        o.start = next;
    }
    for (; o.end - o.first > 1; o.end--) {
        proa_dim *next = proa_dim_sub(dims, o.stop, o.pieces[o.end - 1]->type.dims[0]);
        if (proa_dim_sub(dims, next, stop)->least < 0) break;
        o.stop = next;
    }
    return o;
}

static proa_value *cut(proa_graph *graph, proa_value *vector, proa_dim *start, proa_dim *stop) {
    proa_dims *dims = &graph->dims;
    overlap o = find_overlap(dims, &vector, start, stop);
    proa_dim *count = proa_dim_sub(dims, stop, start);
    if (o.end - o.first > 1) return proa_slice(graph, vector, 0, start, count, 1);
    return proa_slice(graph, o.pieces[o.first], 0, proa_dim_sub(dims, start, o.start), count, 1);
}

/* ---- Reading and writing ---- */

static proa_value *as_units(proa_graph *graph, proa_value *x, proa_dtype unit) {
    return flatten(graph, proa_reinterpret(graph, flatten(graph, x), unit));
}

static proa_value *from_units(proa_graph *graph, proa_value *units, const proa_type *type) {
    int64_t ratio = units ? size_of(type->dtype) / size_of(units->type.dtype) : 0;
    proa_dim *groups[] = {count_in(graph, type, type->dtype),
                          proa_dim_constant(&graph->dims, ratio)};
    if (ratio > 1) units = proa_reshape(graph, units, groups, 2);
    if (units && type->dtype == PROA_BOOL && units->type.dtype != PROA_BOOL) /* 0 or 1, always */
        units = proa_cast(graph, proa_reinterpret(graph, units, PROA_U8), PROA_BOOL);
    return proa_reshape(graph, proa_reinterpret(graph, units, type->dtype), type->dims, type->rank);
}

/* An op that worked in place may have changed the storage's type since the view was made. */
static proa_value *open_storage(proa_graph *graph, proa_value *storage, const proa_view *view,
                                proa_dim **out_stop) {
    if (graph->error.code) return NULL;
    if (storage->type.dtype != view->stored)
        return proa_graph_fail(graph, PROA_UNSUPPORTED,
                               "a storage that has views was changed from %s to %s",
                               proa_dtype_name(view->stored), proa_dtype_name(storage->type.dtype));
    *out_stop = proa_dim_add(&graph->dims, view->offset, count_in(graph, &view->type, view->unit));
    proa_require(graph, count_in(graph, &storage->type, view->unit), PROA_AT_LEAST, *out_stop,
                 "a storage is too small for its view");
    return as_units(graph, storage, view->unit);
}

proa_value *proa_read_view(proa_graph *graph, proa_value *storage, const proa_view *view) {
    proa_dim *stop = NULL;
    proa_value *units = open_storage(graph, storage, view, &stop);
    return units ? from_units(graph, cut(graph, units, view->offset, stop), &view->type) : NULL;
}

bool proa_reshapes_view(proa_graph *graph, const proa_view *view, const proa_type *type) {
    if (type->rank != view->type.rank) return true;
    for (int axis = 0; axis < type->rank; axis++) {
        proa_dim *a = type->dims[axis], *b = view->type.dims[axis];
        if (a != b && proa_dim_is_constant(a) && proa_dim_is_constant(b)) return true;
    }
    for (int axis = 0; axis < type->rank; axis++)
        proa_require(graph, type->dims[axis], PROA_EQUAL, view->type.dims[axis],
                     "what is written to a view has the wrong shape");
    return false;
}

proa_value *proa_write_view(proa_graph *graph, proa_value *storage, const proa_view *view,
                            proa_value *value) {
    proa_dim *stop = NULL;
    proa_value *units = open_storage(graph, storage, view, &stop);
    if (!units) return NULL;
    if (view->stored == PROA_BOOL && view->type.dtype != PROA_BOOL)
        return proa_graph_fail(graph, PROA_UNSUPPORTED,
                               "bools cannot be written through a view of %s",
                               proa_dtype_name(view->type.dtype));
    if (value->type.dtype != view->type.dtype)
        return proa_graph_fail(graph, PROA_UNSUPPORTED, "a view of %s cannot be changed to %s",
                               proa_dtype_name(view->type.dtype),
                               proa_dtype_name(value->type.dtype));
    proa_require(graph, count_in(graph, &value->type, value->type.dtype), PROA_EQUAL,
                 count_in(graph, &view->type, view->type.dtype),
                 "what is written to a view has the wrong number of elements");
    overlap o = find_overlap(&graph->dims, &units, view->offset, stop);
    proa_value **pieces = proa_graph_alloc(graph, (size_t)o.count + 2, sizeof(proa_value *));
    if (!pieces) return NULL;
    int count = 0;
    for (; count < o.first; count++) pieces[count] = o.pieces[count];
    pieces[count++] = cut(graph, units, o.start, view->offset);
    pieces[count++] = as_units(graph, value, view->unit);
    pieces[count++] = cut(graph, units, stop, o.stop);
    for (int i = o.end; i < o.count; i++) pieces[count++] = o.pieces[i];
    return from_units(graph, proa_join_pieces(graph, pieces, count), &storage->type);
}
