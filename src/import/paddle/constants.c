/* Paddle's ops that make a tensor from attributes and shapes. */
#include "import/paddle/rules.h"

/* A tensor beats the legacy str_value, which beats the attribute. */
static proa_value *fill_value(proa_call *call, proa_dtype dtype) {
    bool is_spelled = !proa_arg_optional_tensor(call, "value") && proa_arg_given(call, "str_value");
    return proa_pd_number(call, is_spelled ? "str_value" : "value", dtype, 0);
}

proa_value *proa_pd_full(proa_call *call) {
    proa_dim *dims[PROA_MAX_RANK];
    int rank = proa_arg_dims(call, "shape", dims);
    return proa_broadcast(call->graph, fill_value(call, proa_pd_dtype(call, PROA_F32)), dims, rank);
}

proa_value *proa_pd_full_like(proa_call *call) {
    const proa_type *type = &call->x->type;
    proa_value *value = fill_value(call, proa_pd_dtype(call, type->dtype));
    return proa_broadcast(call->graph, value, type->dims, type->rank);
}

proa_value *proa_pd_full_batch_size_like(proa_call *call) {
    proa_dim *dims[PROA_MAX_RANK];
    int rank = proa_arg_dims(call, "shape", dims);
    int from = proa_call_axis(call, proa_arg_int(call, "input_dim_idx", 0), call->x->type.rank);
    int to = proa_call_axis(call, proa_arg_int(call, "output_dim_idx", 0), rank);
    dims[to] = call->x->type.dims[from];
    return proa_broadcast(call->graph, fill_value(call, proa_pd_dtype(call, PROA_F32)), dims, rank);
}

static proa_value *constant_from(proa_call *call, const proa_attribute *values,
                                 proa_tensor tensor) {
    proa_dtype dtype = tensor.dtype;
    tensor.dtype = proa_is_complex(dtype) ? PROA_C128 : proa_is_float(dtype) ? PROA_F64 : PROA_I64;
    size_t bytes, size = proa_dtype_size(tensor.dtype);
    if (!values || !values->numbers) return PROA_INVALID(call, "its values are missing");
    if (proa_tensor_bytes(&tensor, &bytes, NULL) || bytes != values->count * size)
        return PROA_INVALID(call, "its %zu values do not fill its shape", values->count);
    if (!(tensor.data = proa_graph_alloc(call->graph, values->count, size))) return NULL;
    for (size_t i = 0; i < values->count; i++) {
        if (tensor.dtype == PROA_C128) {
            ((double *)tensor.data)[2 * i] = values->numbers[i].real;
            ((double *)tensor.data)[2 * i + 1] = values->numbers[i].imaginary;
        } else if (tensor.dtype == PROA_F64)
            ((double *)tensor.data)[i] = values->numbers[i].real;
        else
            ((int64_t *)tensor.data)[i] = values->numbers[i].integer;
    }
    return cast(call, proa_add_constant(call->graph, NULL, &tensor), dtype);
}

proa_value *proa_pd_full_int_array(proa_call *call) {
    const proa_attribute *values = proa_arg_attribute(call, "value");
    proa_tensor tensor = {.dtype = proa_pd_dtype(call, PROA_I64), .rank = 1};
    tensor.shape[0] = values ? (int64_t)values->count : 0;
    return constant_from(call, values, tensor);
}

proa_value *proa_pd_listed_values(proa_call *call, proa_dtype dtype) {
    /* Before Paddle 2.6 each dtype had a list of its own, and the others were empty. */
    static const char *const lists[] = {"fp16_values",  "fp32_values",  "fp64_values",
                                        "int32_values", "int64_values", "bool_values"};
    const char *list = "values";
    for (int i = 0; i < PROA_COUNT(lists) && !proa_arg_given(call, list); i++)
        if (proa_arg_given(call, lists[i])) list = lists[i];
    proa_tensor tensor = {.dtype = dtype};
    tensor.rank = proa_arg_ints(call, "shape", tensor.shape);
    return constant_from(call, proa_arg_attribute(call, list), tensor);
}

proa_value *proa_pd_assign_value(proa_call *call) {
    return proa_pd_listed_values(call, proa_pd_dtype(call, PROA_F32));
}

proa_value *proa_pd_assign_value_in_place(proa_call *call) {
    return proa_call_overwrite(call, "x", proa_pd_assign_value(call));
}

proa_value *proa_pd_shape(proa_call *call) {
    const proa_type *type = &call->x->type;
    return proa_dims_vector(call->graph, (proa_dtype)call->variant, type->dims, type->rank);
}

proa_value *proa_pd_numel(proa_call *call) {
    return dim_as(call, PROA_I64, count_of(call, call->x));
}

proa_value *proa_pd_is_empty(proa_call *call) {
    return with(call, PROA_EQUAL, proa_pd_numel(call), 0);
}

proa_value *proa_pd_arange(proa_call *call) {
    proa_dtype dtype = proa_pd_dtype(call, call->x->type.dtype);
    return proa_arange(call->graph, proa_pd_number(call, "x", dtype, 0),
                       proa_pd_number(call, "end", dtype, 0),
                       proa_pd_number(call, "step", dtype, 1));
}

/* The ends are rounded to the op's dtype. The first half counts up from one, and the rest down from
 * the other. */
static proa_value *evenly_spaced(proa_call *call, proa_dtype dtype) {
    proa_value *start = cast(call, proa_pd_number(call, "start", dtype, 0), PROA_F64);
    proa_value *stop = cast(call, proa_pd_number(call, "stop", dtype, 0), PROA_F64);
    proa_dim *count = proa_pd_dim(call, "number", 0);
    proa_value *steps = dim_as(call, PROA_F64, proa_dim_linear(call->dims, count, 1, -1));
    steps = with(call, PROA_MAXIMUM, steps, 1);
    proa_value *step = over(call, minus(call, stop, start), steps);
    proa_value *up = cast(call, proa_iota(call->graph, count), PROA_F64);
    proa_value *down = minus(call, steps, up);
    return choose(call, is_less(call, up, down), plus(call, start, times(call, up, step)),
                  minus(call, stop, times(call, down, step)));
}

proa_value *proa_pd_linspace(proa_call *call) {
    proa_dtype dtype = proa_pd_dtype(call, PROA_F32);
    return cast(call, evenly_spaced(call, dtype), dtype);
}

proa_value *proa_pd_logspace(proa_call *call) {
    proa_dtype dtype = proa_pd_dtype(call, PROA_F32);
    proa_value *base = cast(call, proa_pd_number(call, "base", dtype, 10), PROA_F64);
    return cast(call, proa_binary(call->graph, PROA_POWER, base, evenly_spaced(call, dtype)),
                dtype);
}
