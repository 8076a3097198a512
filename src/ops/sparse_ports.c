/* Sparse values that enter or leave a model or a block. They do so as a run of dense ones. */
#include "ops/control.h"
#include "ops/indexing.h"
#include "ops/sparse.h"
#include "ops/support.h"

/* ---- Fields ---- */

static bool require_field_ranks(proa_graph *graph, const proa_sparse *fields, int rank) {
    int index_rank = fields->form == PROA_COO ? 2 : 1;
    if (graph->error.code || !proa_require_rank(graph, fields->indices, index_rank, index_rank) ||
        !proa_require_rank(graph, fields->values, 1, fields->crows ? 1 : PROA_MAX_RANK))
        return false;
    int sparse_rank = rank - (fields->values->type.rank - 1);
    if (sparse_rank < 1 || (fields->crows && rank != 2 && rank != 3))
        return proa_graph_fail(graph, PROA_BAD_MODEL,
                               "%s with values of rank %d cannot have rank %d",
                               proa_form_name(fields->form), fields->values->type.rank, rank);
    if (fields->crows)
        return proa_require_rank(graph, fields->crows, 1, 1) &&
               proa_require_same_dtype(graph, fields->crows, fields->indices);
    return proa_require(graph, index_rank == 2 ? fields->indices->type.dims[0] : graph->dims.one,
                        PROA_EQUAL, proa_dim_constant(&graph->dims, sparse_rank),
                        "the indices cover the wrong number of axes");
}

proa_value *proa_sparse_from_fields(proa_graph *graph, proa_sparse fields, proa_dim *const *dims,
                                    int rank) {
    if (!require_field_ranks(graph, &fields, rank)) return NULL;
    proa_dims *table = &graph->dims;
    for (int axis = 0; axis < rank; axis++) {
        proa_require(graph, dims[axis], PROA_AT_LEAST, table->zero, "a size is negative");
        proa_require(graph,
                     proa_dim_constant(
                         table, fields.indices->type.dtype == PROA_I32 ? INT32_MAX : PROA_MAX_DIM),
                     PROA_AT_LEAST, dims[axis], "the indices cannot reach along an axis");
    }
    proa_type values = fields.values->type;
    int sparse_rank = rank - (values.rank - 1), covered = fields.crows ? 1 : sparse_rank;
    for (int axis = 0; axis < values.rank; axis++) {
        proa_dim *wanted = axis ? dims[sparse_rank + axis - 1]
                                : fields.indices->type.dims[fields.form == PROA_COO];
        proa_require(graph, values.dims[axis], PROA_EQUAL, wanted,
                     axis ? "the values do not fit the shape"
                          : "the values and indices differ in number");
        values.dims[axis] = wanted;
    }
    fields.values = proa_reshape(graph, fields.values, values.dims, values.rank);

    proa_value *operands[3] = {
        proa_reshape(graph, fields.indices,
                     (proa_dim *[]){proa_dim_constant(table, covered), values.dims[0]}, 2),
        proa_dims_vector(graph, PROA_I64, dims + sparse_rank - covered, covered)};
    if (fields.crows) {
        proa_dim *shape[] = {rank == 3 ? dims[0] : table->one,
                             proa_dim_linear(table, dims[rank - 2], 1, 1)};
        proa_require(graph, fields.crows->type.dims[0], PROA_EQUAL,
                     proa_dim_product(table, shape, 2), "crows has the wrong length");
        operands[2] = proa_reshape(graph, fields.crows, shape, 2);
    }
    /* What is read as a dim is never dead, and runs before all that follows. */
    proa_dim_of(graph,
                proa_build(graph, &proa_op_check_sparse, operands, fields.crows ? 3 : 2, NULL));
    return proa_sparse_value(graph, &fields, dims, rank);
}

/* ---- Parts: the sizes, then the indices and values, and then any crows ---- */

int proa_count_sparse_parts(const proa_value *x) {
    return proa_sparse_rank(x) + 2 + (x->type.sparse->crows != NULL);
}

void proa_sparse_to_parts(proa_graph *graph, const proa_value *x, proa_value **parts) {
    const proa_sparse *fields = x->type.sparse;
    for (int axis = 0; axis < proa_sparse_rank(x); axis++)
        *parts++ = proa_broadcast(graph, proa_scalar(graph, PROA_BOOL, 0),
                                  (proa_dim *[]){graph->dims.zero, x->type.dims[axis]}, 2);
    *parts++ = fields->indices;
    *parts++ = fields->values;
    if (fields->crows) *parts = fields->crows;
}

/* The parts have each been given dims of their own, so the indices take back those of the values.
 */
proa_value *proa_sparse_from_parts(proa_graph *graph, const proa_value *like,
                                   proa_value *const *parts) {
    if (graph->error.code) return NULL;
    int sparse_rank = proa_sparse_rank(like);
    proa_value *const *own = parts + sparse_rank;
    proa_sparse fields = {like->type.sparse->form, .values = own[1]};
    proa_dim *const *stored = fields.values->type.dims, *dims[PROA_MAX_RANK] = {0};
    for (int axis = 0; axis < like->type.rank; axis++)
        dims[axis] =
            axis < sparse_rank ? parts[axis]->type.dims[1] : stored[axis - sparse_rank + 1];
    proa_dim *shape[] = {proa_dim_constant(&graph->dims, sparse_rank), stored[0]};
    bool is_coo = fields.form == PROA_COO;
    fields.indices = proa_reshape(graph, own[0], shape + !is_coo, 1 + is_coo);
    if (fields.form == PROA_CSR) {
        proa_dim *length = proa_dim_linear(&graph->dims, dims[sparse_rank - 2], 1, 1);
        if (sparse_rank == 3) length = proa_dim_mul(&graph->dims, dims[0], length);
        fields.crows = proa_reshape(graph, own[2], &length, 1);
    }
    return proa_sparse_value(graph, &fields, dims, like->type.rank);
}

/* ---- Ports ---- */

proa_port proa_port_of(const char *name, const proa_type *type) {
    proa_port port = {.name = name, .dtype = type->dtype, .rank = type->rank};
    for (int axis = 0; axis < type->rank; axis++)
        port.shape[axis] = proa_dim_is_constant(type->dims[axis]) ? type->dims[axis]->number : -1;
    if (!type->sparse) return port;
    port.form = type->sparse->form;
    port.index_dtype = type->sparse->indices->type.dtype;
    port.dense_rank = type->sparse->values->type.rank - 1;
    return port;
}

static const char *field_name(proa_graph *graph, const char *name, const char *field) {
    const char *joined = proa_graph_printf(graph, "%s.%s", name, field);
    return joined ? joined : field;
}

static const char *const index_names[] = {
    [PROA_SELECTED_ROWS] = "rows", [PROA_COO] = "indices", [PROA_CSR] = "cols"};

static void group_ports(proa_graph *graph, const char *name, const proa_value *x, bool is_output,
                        int first) {
    proa_port_group *group = proa_graph_alloc(graph, 1, sizeof *group);
    if (!group) return;
    int end = is_output ? graph->body.output_count : graph->body.input_count;
    name = proa_graph_printf(graph, "%s", name);
    *group = (proa_port_group){proa_port_of(name, &x->type), is_output, first, end, graph->groups};
    graph->groups = group;
}

static proa_value *add_field(proa_graph *graph, const proa_port *port, const char *field,
                             proa_dtype dtype, int rank, const int64_t *shape) {
    return proa_add_input(graph, field_name(graph, port->name, field), dtype, rank, shape);
}

proa_value *proa_add_any_input(proa_graph *graph, const proa_port *port) {
    if (port->form == PROA_DENSE)
        return proa_add_input(graph, port->name, port->dtype, port->rank, port->shape);
    if (!proa_form_name(port->form) || !proa_is_index(port->index_dtype))
        return proa_graph_fail(graph, PROA_BAD_MODEL,
                               "'%s' needs a form, and int32 or int64 indices", port->name);
    int rank = port->rank, first = graph->body.input_count;
    int dense_rank = port->form == PROA_SELECTED_ROWS && rank > 0 ? rank - 1 : port->dense_rank;
    if (rank > PROA_MAX_RANK || dense_rank < 0 || dense_rank >= rank)
        return proa_graph_fail(graph, PROA_BAD_MODEL,
                               "sparse '%s' cannot have rank %d and %d dense axes", port->name,
                               rank, dense_rank);
    int64_t shape[PROA_MAX_RANK] = {-1}, coo_shape[] = {rank - dense_rank, -1};
    for (int axis = 0; axis < dense_rank; axis++)
        shape[axis + 1] = port->shape[rank - dense_rank + axis];
    bool is_coo = port->form == PROA_COO;
    proa_sparse fields = {.form = port->form};
    if (port->form == PROA_CSR)
        fields.crows = add_field(graph, port, "crows", port->index_dtype, 1, shape);
    fields.indices = add_field(graph, port, index_names[port->form], port->index_dtype, 1 + is_coo,
                               is_coo ? coo_shape : shape);
    fields.values = add_field(graph, port, "values", port->dtype, dense_rank + 1, shape);
    proa_value *sizes = add_field(graph, port, "shape", PROA_I64, 1, (int64_t[]){rank});

    const char *origin = graph->origin;
    graph->origin = proa_graph_printf(graph, "input '%s'", port->name);
    proa_dim *dims[PROA_MAX_RANK];
    for (int axis = proa_dims_of(graph, sizes, dims); axis--;) {
        if (port->shape[axis] < 0) continue;
        proa_dim *fixed = proa_dim_constant(&graph->dims, port->shape[axis]);
        proa_require(graph, dims[axis], PROA_EQUAL, fixed, "it has the wrong shape");
        dims[axis] = fixed;
    }
    proa_value *x = proa_sparse_from_fields(graph, fields, dims, rank);
    graph->origin = origin;
    group_ports(graph, port->name, x, false, first);
    return x;
}

void proa_add_any_output(proa_graph *graph, const char *name, proa_value *value) {
    const proa_sparse *fields = value ? value->type.sparse : NULL;
    if (!fields) {
        proa_add_output(graph, name, value);
        return;
    }
    int first = graph->body.output_count;
    if (fields->crows) proa_add_output(graph, field_name(graph, name, "crows"), fields->crows);
    proa_add_output(graph, field_name(graph, name, index_names[fields->form]), fields->indices);
    proa_add_output(graph, field_name(graph, name, "values"), fields->values);
    proa_add_output(graph, field_name(graph, name, "shape"),
                    proa_dims_vector(graph, PROA_I64, value->type.dims, value->type.rank));
    group_ports(graph, name, value, true, first);
}
