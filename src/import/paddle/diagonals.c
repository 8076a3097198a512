/* Paddle's ops on the diagonals and triangles of matrices. */
#include "import/paddle/rules.h"
#include "ops/control.h"

proa_value *proa_pd_eye_of(proa_call *call, proa_dim *rows, proa_dim *columns, proa_dtype dtype) {
    return cast(
        call,
        is_equal(call, proa_iota_along(call->graph, rows, 0, 2), proa_iota(call->graph, columns)),
        dtype);
}

proa_value *proa_pd_eye(proa_call *call) {
    proa_dim *sizes[2];
    const char *const names[] = {"num_rows", "num_columns"};
    for (int i = 0; i < 2; i++) /* they may have come as floats */
        sizes[i] = proa_dim_of(call->graph, proa_pd_number(call, names[i], PROA_I64, -1));
    if (proa_call_failed(call)) return NULL;
    return proa_pd_eye_of(call, sizes[0], sizes[sizes[1]->most >= 0],
                          proa_pd_dtype(call, PROA_F32));
}

/* The variant says whether it is the upper one, unless the op does. */
proa_value *proa_pd_triangle(proa_call *call) {
    return proa_triangle(call->graph, call->x, proa_pd_dim(call, "diagonal", 0),
                         !proa_arg_int(call, "lower", !call->variant));
}

proa_value *proa_pd_triangle_indices(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_dim *dims[] = {proa_pd_dim(call, "rows", 0), proa_pd_dim(call, "cols", 0)};
    proa_value *mask = proa_triangle(graph, filled(call, PROA_BOOL, 1, dims, 2),
                                     proa_pd_dim(call, "offset", 0), call->variant);
    return cast(call, proa_swap_last_axes(graph, proa_nonzero(graph, mask)),
                proa_pd_dtype(call, PROA_I64));
}

/* An order of axes that puts the op's two last, and its inverse. */
typedef struct matrix_axes {
    int64_t order[PROA_MAX_RANK], inverse[PROA_MAX_RANK];
} matrix_axes;

static matrix_axes read_matrix_axes(proa_call *call, int rank) {
    matrix_axes axes = {{0}, {0}};
    int rows = proa_call_axis(call, proa_arg_int(call, "axis1", 0), rank);
    int columns = proa_call_axis(call, proa_arg_int(call, "axis2", 1), rank), next = 0;
    if (rows == columns) PROA_INVALID(call, "the two axes are the same");
    for (int axis = 0; !proa_call_failed(call) && axis < rank; axis++) {
        int place = axis == rows ? rank - 2 : axis == columns ? rank - 1 : next++;
        axes.order[place] = axis;
        axes.inverse[axis] = place;
    }
    return axes;
}

/* The rows and the columns of the diagonal of the last two axes. */
static bool find_diagonal(proa_call *call, const proa_value *x, proa_value *indices[2]) {
    if (!x) return false;
    proa_dims *dims = call->dims;
    proa_dim *offset = proa_pd_dim(call, "offset", 0), *room[2];
    proa_dim *skipped[] = {proa_dim_max(dims, proa_dim_linear(dims, offset, -1, 0), dims->zero),
                           proa_dim_max(dims, offset, dims->zero)};
    for (int i = 0; i < 2; i++)
        room[i] = proa_dim_sub(dims, x->type.dims[x->type.rank - 2 + i], skipped[i]);
    proa_value *places = proa_iota(
        call->graph, proa_dim_max(dims, proa_dim_min(dims, room[0], room[1]), dims->zero));
    for (int i = 0; i < 2; i++) indices[i] = plus(call, places, dim_as(call, PROA_I64, skipped[i]));
    return !proa_call_failed(call);
}

proa_value *proa_pd_diagonal(proa_call *call) {
    int rank = call->x->type.rank;
    matrix_axes axes = read_matrix_axes(call, rank);
    proa_value *x = proa_transpose(call->graph, call->x, axes.order), *indices[2];
    return find_diagonal(call, x, indices) ? proa_gather_each(call->graph, x, indices, 2, rank - 2)
                                           : NULL;
}

proa_value *proa_pd_trace(proa_call *call) {
    proa_value *diagonal = proa_pd_diagonal(call);
    return diagonal ? reduced(call, diagonal, 1 << (diagonal->type.rank - 1), PROA_REDUCE_SUM)
                    : NULL;
}

/* x has the matrix axes last, and the result has them in place. */
static proa_value *put_diagonal(proa_call *call, proa_value *x, const matrix_axes *axes,
                                proa_value *values) {
    proa_value *indices[2];
    if (!find_diagonal(call, x, indices)) return NULL;
    x = proa_scatter_each(call->graph, x, indices, 2, values, x->type.rank - 2, PROA_UPDATE_SET);
    return proa_transpose(call->graph, x, axes->inverse);
}

proa_value *proa_pd_fill_diagonal(proa_call *call) {
    matrix_axes axes = read_matrix_axes(call, call->x->type.rank);
    proa_value *x = proa_transpose(call->graph, call->x, axes.order);
    return put_diagonal(call, x, &axes, proa_arg_tensor(call, "y"));
}

proa_value *proa_pd_diag_embed(proa_call *call) {
    proa_type type = call->x->type;
    if (!type.rank || type.rank == PROA_MAX_RANK)
        return PROA_REFUSE(call, "rank %d is not supported", type.rank);
    proa_dim *offset = proa_pd_dim(call, "offset", 0), **side = &type.dims[type.rank - 1];
    offset = proa_dim_max(call->dims, offset, proa_dim_linear(call->dims, offset, -1, 0));
    side[0] = side[1] = proa_dim_add(call->dims, side[0], offset);
    matrix_axes axes = read_matrix_axes(call, ++type.rank);
    double padding = proa_arg_real(call, "padding_value", 0);
    return put_diagonal(call, filled(call, type.dtype, padding, type.dims, type.rank), &axes,
                        call->x);
}

proa_value *proa_pd_diag(proa_call *call) {
    if (call->x->type.rank == 2) return proa_pd_diagonal(call);
    return (call->x = flat(call, call->x)) ? proa_pd_diag_embed(call) : NULL;
}
