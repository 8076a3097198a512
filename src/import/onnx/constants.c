/* ONNX's ops that make a tensor from a few numbers. */
#include "import/onnx/rules.h"

#include <math.h>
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
    rows = add(graph, rows, proa_onnx_number(call, "k", PROA_I64, 0));
    proa_value *eye = proa_binary(graph, PROA_EQUAL, rows, proa_iota(graph, x->type.dims[1]));
    return proa_cast(graph, eye, proa_onnx_dtype_named(call, "dtype", x->type.dtype));
}

proa_value *proa_onnx_one_hot(proa_call *call) {
    proa_graph *graph = call->graph;
    int rank = call->x->type.rank + 1;
    int axis = proa_call_axis(call, proa_arg_int(call, "axis", -1), rank);
    proa_dim *depth = proa_onnx_dim(call, "depth", NULL);
    proa_value *values = proa_onnx_ranked(call, "values", 1, 1);
    proa_value *index = proa_insert_axis(graph, proa_cast(graph, call->x, PROA_I64), axis);
    if (!index) return NULL;
    index = proa_select(graph, proa_with_number(graph, PROA_LESS, index, 0),
                        add(graph, index, proa_onnx_dim_value(call, depth, PROA_I64)), index);
    proa_value *places = proa_onnx_along(call, proa_iota(graph, depth), axis, rank);
    return proa_select(graph, proa_binary(graph, PROA_EQUAL, index, places),
                       proa_onnx_item(call, values, 0, 1), proa_onnx_item(call, values, 0, 0));
}

proa_value *proa_onnx_range(proa_call *call) {
    return proa_arange(call->graph, call->x, proa_arg_tensor(call, "limit"),
                       proa_arg_tensor(call, "delta"));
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
    const proa_type *type = &call->x->type;
    return proa_onnx_dim_value(call, proa_dim_product(call->dims, type->dims, type->rank),
                               PROA_I64);
}

/* ---- Noise. It is a hash of each element's place, and so is the same in every run. ---- */

static proa_type noise_type(proa_call *call) {
    proa_type type = call->x ? call->x->type : (proa_type){.dtype = PROA_F32};
    if (!call->x) type.rank = proa_onnx_dims(call, "shape", type.dims, PROA_MAX_RANK);
    type.dtype = proa_onnx_dtype_named(call, "dtype", type.dtype);
    return type;
}

/* Float32 strictly between 0 and 1, by the mixing step of MurmurHash3. */
static proa_value *uniform_noise(proa_call *call, const proa_type *type, uint32_t stream) {
    static const struct {
        double factor, shift;
    } rounds[] = {{0x9E3779B1, 16}, {0x85EBCA6B, 13}, {0xC2B2AE35, 16}};
    proa_graph *graph = call->graph;
    float seed = (float)proa_arg_real(call, "seed", graph->value_count);
    uint32_t key;
    memcpy(&key, &seed, sizeof key);
    key = (key + stream) * 0x2C1B3C6DU;
    proa_value *bits = proa_iota(graph, proa_dim_product(call->dims, type->dims, type->rank));
    bits = proa_cast(graph, bits, PROA_U32);
    for (int i = 0; i < PROA_COUNT(rounds); i++) {
        bits = proa_with_number(graph, PROA_MULTIPLY, bits, rounds[i].factor);
        if (!i) bits = proa_with_number(graph, PROA_XOR, bits, key);
        bits = proa_binary(graph, PROA_XOR, bits,
                           proa_with_number(graph, PROA_SHIFT_RIGHT, bits, rounds[i].shift));
    }
    bits = proa_cast(graph, proa_with_number(graph, PROA_SHIFT_RIGHT, bits, 9), PROA_F32);
    return proa_reshape(graph, proa_affine(graph, bits, 0x1p-23, 0x1p-24), type->dims, type->rank);
}

proa_value *proa_onnx_random_uniform(proa_call *call) {
    proa_type type = noise_type(call);
    double low = proa_arg_real(call, "low", 0), high = proa_arg_real(call, "high", 1);
    proa_value *noise = proa_affine(call->graph, uniform_noise(call, &type, 0), high - low, low);
    return proa_cast(call->graph, noise, type.dtype);
}

/* Box and Muller's transform. */
proa_value *proa_onnx_random_normal(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_type type = noise_type(call);
    proa_value *radius = proa_unary(graph, PROA_LOG, uniform_noise(call, &type, 0));
    radius = proa_unary(graph, PROA_SQRT, proa_affine(graph, radius, -2, 0));
    proa_value *angle = proa_affine(graph, uniform_noise(call, &type, 1), 2 * M_PI, 0);
    proa_value *noise = multiply(graph, radius, proa_unary(graph, PROA_COS, angle));
    noise =
        proa_affine(graph, noise, proa_arg_real(call, "scale", 1), proa_arg_real(call, "mean", 0));
    return proa_cast(graph, noise, type.dtype);
}
