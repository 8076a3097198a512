#include "graph/bulk.h"

proa_dim *proa_bulk_of(proa_graph *graph, const proa_type *type) {
    proa_dims *dims = &graph->dims;
    proa_dim *bulk = proa_dim_constant(dims, (int64_t)proa_dtype_size(type->dtype));
    for (int axis = 0; axis < type->rank; axis++)
        bulk = proa_dim_mul(dims, bulk, proa_dim_max(dims, type->dims[axis], dims->one));
    return bulk;
}

bool proa_require_bulk(proa_graph *graph, const proa_type *type) {
    return !graph->error.code &&
           proa_require(graph, proa_dim_constant(&graph->dims, PROA_MAX_TENSOR_BYTES),
                        PROA_AT_LEAST, proa_bulk_of(graph, type), "a tensor is too large");
}
