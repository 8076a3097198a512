/* ONNX's ops that make a tensor from a few numbers. */
#include "import/onnx/rules.h"
#include "ops/noise.h"

#include <string.h>

proa_value *proa_onnx_constant(proa_call *call) {
    const proa_attribute *ints = proa_arg_attribute(call, "ints");
    const proa_attribute *given = ints ? ints : proa_arg_attribute(call, "floats");
    if (!given || !given->numbers) return proa_arg_tensor(call, "value");
    bool is_list = given->name[strlen(given->name) - 1] == 's';
    if (!is_list && given->count != 1) return PROA_INVALID(call, "'%s' is a list", given->name);
    proa_type type = {.dtype = ints ? PROA_I64 : PROA_F32,
                      .rank = is_list,
                      .dims = {proa_dim_constant(call->dims, (int64_t)given->count)}};
    proa_value *x = proa_add_blank_constant(call->graph, &type);
    for (size_t i = 0; x && i < given->count; i++) {
        if (ints)
            ((int64_t *)x->data)[i] = given->numbers[i].integer;
        else
            ((float *)x->data)[i] = (float)given->numbers[i].real;
    }
    return x;
}

proa_value *proa_onnx_constant_of_shape(proa_call *call) {
    proa_dim *shape[PROA_MAX_RANK];
    int rank = proa_onnx_dims(call, "shape", shape, PROA_MAX_RANK);
    proa_value *value = proa_arg_optional_tensor(call, "value");
    value = proa_onnx_number(call, "value", value ? value->type.dtype : PROA_F32, 0);
    return proa_broadcast(call->graph, value, shape, rank);
}

proa_value *proa_onnx_eye_like(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *x = proa_onnx_ranked(call, "x", 2, 2);
    if (!x) return NULL;
    proa_value *rows = proa_onnx_along(call, proa_iota(graph, x->type.dims[0]), 0, 2);
    rows = plus(call, rows, proa_onnx_number(call, "k", PROA_I64, 0));
    proa_value *eye = is_equal(call, rows, proa_iota(graph, x->type.dims[1]));
    return cast(call, eye, proa_onnx_dtype_named(call, "dtype", x->type.dtype));
}

proa_value *proa_onnx_one_hot(proa_call *call) {
    proa_graph *graph = call->graph;
    int rank = call->x->type.rank + 1;
    int axis = proa_call_axis(call, proa_arg_int(call, "axis", -1), rank);
    proa_dim *depth = proa_onnx_dim(call, "depth", NULL);
    proa_value *values = proa_onnx_ranked(call, "values", 1, 1);
    proa_value *index = proa_insert_axis(graph, cast(call, call->x, PROA_I64), axis);
    if (!index) return NULL;
    index = choose(call, with(call, PROA_LESS, index, 0),
                   plus(call, index, dim_as(call, PROA_I64, depth)), index);
    proa_value *places = proa_onnx_along(call, proa_iota(graph, depth), axis, rank);
    return choose(call, is_equal(call, index, places), item_of(call, values, 0, 1),
                  item_of(call, values, 0, 0));
}

/* Floats are counted in float64, as in ONNX Runtime and NumPy. A last bit can add an element.
 * Only the count is kept, since some devices have no float64. */
proa_value *proa_onnx_range(proa_call *call) {
    proa_dtype dtype = call->x->type.dtype, inner = proa_is_float(dtype) ? PROA_F64 : dtype;
    proa_graph *graph = call->graph;
    proa_value *range = proa_arange(graph, cast(call, call->x, inner),
                                    cast(call, proa_arg_tensor(call, "limit"), inner),
                                    cast(call, proa_arg_tensor(call, "delta"), inner));
    if (!range || inner == dtype) return range;
    proa_value *steps = cast(call, proa_iota(graph, range->type.dims[0]), PROA_F32);
    steps = times(call, steps, proa_onnx_number(call, "delta", PROA_F32, 1));
    return cast(call, plus(call, steps, proa_onnx_number(call, "x", PROA_F32, 0)), dtype);
}

static int place_within(int64_t index, int rank) {
    return (int)proa_limit(index < 0 ? index + rank : index, 0, rank);
}

proa_value *proa_onnx_shape(proa_call *call) {
    const proa_type *type = &call->x->type;
    int start = place_within(proa_arg_int(call, "start", 0), type->rank);
    int end = place_within(proa_arg_int(call, "end", type->rank), type->rank);
    return proa_dims_vector(call->graph, PROA_I64, type->dims + start,
                            (int)proa_max(end - start, 0));
}

proa_value *proa_onnx_size(proa_call *call) {
    return dim_as(call, PROA_I64, count_of(call, call->x));
}

/* ---- Noise ---- */

typedef proa_value *distribution(proa_graph *graph, proa_dim *const *dims, int rank, uint32_t seed);

/* Ops without a seed differ from each other by their places in the graph. */
static proa_value *noise(proa_call *call, distribution *draw, double scale, double shift) {
    proa_graph *graph = call->graph;
    proa_type type = call->x ? call->x->type : (proa_type){.dtype = PROA_F32};
    if (!call->x) type.rank = proa_onnx_dims(call, "shape", type.dims, PROA_MAX_RANK);
    float seed = (float)proa_arg_real(call, "seed", -graph->value_count - 0.25);
    uint32_t bits;
    memcpy(&bits, &seed, sizeof bits);
    proa_value *x = proa_affine(graph, draw(graph, type.dims, type.rank, bits), scale, shift);
    return cast(call, x, proa_onnx_dtype_named(call, "dtype", type.dtype));
}

proa_value *proa_onnx_random_uniform(proa_call *call) {
    double low = proa_arg_real(call, "low", 0);
    return noise(call, proa_uniform_noise, proa_arg_real(call, "high", 1) - low, low);
}

proa_value *proa_onnx_random_normal(proa_call *call) {
    return noise(call, proa_normal_noise, proa_arg_real(call, "scale", 1),
                 proa_arg_real(call, "mean", 0));
}
