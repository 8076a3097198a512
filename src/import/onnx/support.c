/* What ONNX's translators share. */
#include "ops/support.h"
#include "import/onnx/onnx.h"
#include "import/onnx/rules.h"

/* ---- Arguments ---- */

static int read_attribute_dims(proa_call *call, const proa_attribute *a, proa_dim **dims,
                               int room) {
    if (!a->numbers || a->count > (size_t)room) {
        PROA_INVALID(call, "'%s' must be at most %d numbers", a->name, room);
        return 0;
    }
    for (size_t i = 0; i < a->count; i++)
        dims[i] = proa_dim_constant(call->dims, a->numbers[i].integer);
    return (int)a->count;
}

static int read_tensor_dims(proa_call *call, const char *name, proa_value *x, proa_dim **dims,
                            int room) {
    int64_t count = proa_static_count(&x->type);
    if (count < 0 || count > room)
        PROA_REFUSE(call, "'%s' must have a fixed number of items, and at most %d", name, room);
    if (x->type.dtype != PROA_I32) x = cast(call, x, PROA_I64);
    if (count > PROA_MAX_RANK) x = flat(call, x);
    for (int64_t at = 0; at < count && !proa_call_failed(call); at += PROA_MAX_RANK) {
        proa_dim *size = proa_dim_constant(call->dims, proa_min(count - at, PROA_MAX_RANK));
        proa_dim *start = proa_dim_constant(call->dims, at), *some[PROA_MAX_RANK];
        proa_value *part =
            count > PROA_MAX_RANK ? proa_slice(call->graph, x, 0, start, size, 1) : x;
        for (int i = proa_dims_of(call->graph, part, some); i--;) dims[at + i] = some[i];
    }
    return (int)count;
}

/* Exporters write the largest int64 for "to the end", which arithmetic has no room for. */
int proa_onnx_dims(proa_call *call, const char *name, proa_dim **dims, int room) {
    const proa_attribute *attribute = proa_arg_attribute(call, name);
    proa_value *tensor = proa_arg_optional_tensor(call, name);
    int count = attribute ? read_attribute_dims(call, attribute, dims, room)
                : tensor  ? read_tensor_dims(call, name, tensor, dims, room)
                          : 0;
    for (int i = 0; i < count && !proa_call_failed(call); i++)
        if (proa_dim_is_constant(dims[i]))
            dims[i] = proa_dim_constant(
                call->dims, proa_limit(dims[i]->number, -2 * PROA_MAX_DIM, 2 * PROA_MAX_DIM));
    return proa_call_failed(call) ? 0 : count;
}

proa_dim *proa_onnx_dim(proa_call *call, const char *name, proa_dim *fallback) {
    proa_dim *dim;
    if (proa_onnx_dims(call, name, &dim, 1)) return dim;
    if (!fallback) PROA_INVALID(call, "'%s' is missing", name);
    return fallback ? fallback : call->dims->one;
}

static proa_dim *place_axis(proa_call *call, proa_dim *axis, int rank) {
    proa_dims *dims = call->dims;
    if (proa_dim_is_constant(axis))
        return proa_dim_constant(dims, proa_call_axis(call, axis->number, rank));
    axis = from_start(dims, axis, proa_dim_constant(dims, rank));
    const char *what = "an axis is out of range";
    proa_require(call->graph, axis, PROA_AT_LEAST, dims->zero, what);
    proa_require(call->graph, proa_dim_constant(dims, rank - 1), PROA_AT_LEAST, axis, what);
    return axis;
}

int proa_onnx_axes(proa_call *call, const char *name, int rank, proa_dim *axes[PROA_MAX_RANK]) {
    proa_dims *dims = call->dims;
    int count = proa_onnx_dims(call, name, axes, rank);
    for (int i = 0; i < count; i++) {
        axes[i] = place_axis(call, axes[i], rank);
        for (int j = 0; j < i; j++)
            proa_require(call->graph,
                         proa_dim_equals(dims, proa_dim_sub(dims, axes[i], axes[j]), 0), PROA_EQUAL,
                         dims->zero, "an axis is listed twice");
    }
    return proa_call_failed(call) ? 0 : count;
}

int proa_onnx_axes_or_all(proa_call *call, int rank, proa_dim *axes[PROA_MAX_RANK]) {
    int count = proa_onnx_axes(call, "axes", rank, axes);
    for (int i = 0; !count && i < rank; i++) axes[i] = proa_dim_constant(call->dims, i);
    return count ? count : rank;
}

proa_value *proa_onnx_number(proa_call *call, const char *name, proa_dtype dtype, double fallback) {
    proa_value *tensor = proa_onnx_unless_empty(call, name);
    if (tensor) return cast(call, proa_reshape(call->graph, tensor, NULL, 0), dtype);
    if (proa_arg_attribute(call, name)) fallback = proa_arg_real(call, name, fallback);
    return proa_scalar(call->graph, dtype, fallback);
}

proa_dtype proa_onnx_dtype_named(proa_call *call, const char *name, proa_dtype fallback) {
    int64_t code = proa_arg_int(call, name, 0);
    proa_onnx_dtype row = proa_onnx_dtype_coded(code);
    if (!code && fallback != PROA_NO_DTYPE) return fallback;
    if (row.dtype != PROA_NO_DTYPE) return row.dtype;
    PROA_REFUSE(call, "'%s' is the unsupported type %s", name, row.name);
    return PROA_F32;
}

proa_value *proa_onnx_ranked(proa_call *call, const char *name, int least, int most) {
    proa_value *x = proa_arg_tensor(call, name);
    return x && proa_require_rank(call->graph, x, least, most) ? x : NULL;
}

proa_value *proa_onnx_unless_empty(proa_call *call, const char *name) {
    proa_value *x = proa_arg_optional_tensor(call, name);
    return x && proa_static_count(&x->type) ? x : NULL;
}

bool proa_onnx_wants_result(const proa_call *call, size_t index) {
    return index < call->op->result_count && call->op->results[index].count;
}

/* ---- Lists of axes ---- */

proa_dim *proa_onnx_is_listed(proa_dims *dims, int axis, proa_dim *const *axes, int count) {
    proa_dim *is_listed = dims->zero;
    for (int i = 0; i < count; i++)
        is_listed = proa_dim_max(dims, is_listed, proa_dim_equals(dims, axes[i], axis));
    return is_listed;
}

proa_dim *proa_onnx_for_axis(proa_dims *dims, int axis, proa_dim *const *axes,
                             proa_dim *const *items, int count, proa_dim *fallback) {
    for (int i = 0; i < count; i++)
        fallback = proa_dim_choose(dims, proa_dim_equals(dims, axes[i], axis), items[i], fallback);
    return fallback;
}

/* ---- Tensors ---- */

proa_value *proa_onnx_along(proa_call *call, proa_value *x, int axis, int rank) {
    if (!x) return NULL;
    proa_dim *dims[PROA_MAX_RANK] = {count_of(call, x)};
    for (int i = 1; i < rank - axis; i++) dims[i] = call->dims->one;
    return proa_reshape(call->graph, x, dims, (int)proa_max(rank - axis, 1));
}

proa_value *proa_onnx_around(proa_call *call, proa_value *x, proa_dim *axis) {
    if (!x) return NULL;
    proa_dims *dims = call->dims;
    proa_dim *parts[] = {dims->one, dims->one, dims->one};
    for (int i = 0; i < x->type.rank; i++) {
        proa_dim *belongs[] = {proa_dim_is_positive(dims, proa_dim_linear(dims, axis, 1, -i)),
                               proa_dim_equals(dims, axis, i),
                               proa_dim_is_positive(dims, proa_dim_linear(dims, axis, -1, i))};
        for (int j = 0; j < 3; j++)
            parts[j] = proa_dim_mul(dims, parts[j],
                                    proa_dim_choose(dims, belongs[j], x->type.dims[i], dims->one));
    }
    return proa_reshape(call->graph, x, parts, 3);
}

proa_value *proa_onnx_without_axes(proa_call *call, proa_value *x, proa_dim *const *axes,
                                   int count) {
    if (!x) return NULL;
    proa_dims *dims = call->dims;
    proa_dim *kept = dims->zero, *shape[PROA_MAX_RANK];
    for (int i = 0; i < PROA_MAX_RANK; i++) shape[i] = dims->one;
    for (int i = 0; i < x->type.rank; i++) {
        proa_dim *is_listed = proa_onnx_is_listed(dims, i, axes, count);
        proa_require(call->graph, proa_dim_choose(dims, is_listed, x->type.dims[i], dims->one),
                     PROA_EQUAL, dims->one, "an axis that is removed must have size 1");
        for (int place = 0; place <= i; place++) /* if it is removed, the next takes its place */
            shape[place] = proa_dim_choose(dims, proa_dim_equals(dims, kept, place),
                                           x->type.dims[i], shape[place]);
        kept = proa_dim_add(dims, kept, proa_dim_linear(dims, is_listed, -1, 1));
    }
    return proa_reshape(call->graph, x, shape, x->type.rank - count);
}

proa_value *proa_onnx_apply_optional(proa_call *call, proa_primitive primitive, proa_value *x,
                                     proa_value *y) {
    return y ? proa_binary(call->graph, primitive, x, y) : x;
}
