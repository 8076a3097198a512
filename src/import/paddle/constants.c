/* Paddle's ops that make a tensor from attributes and shapes. */
#include "import/paddle/paddle.h"
#include "import/paddle/rules.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

/* PIR names a dtype, and the legacy form numbers it. Either may leave it undefined. */
static proa_dtype read_dtype(proa_call *call, proa_dtype fallback) {
    const proa_attribute *attribute = proa_arg_attribute(call, "dtype");
    const char *name = attribute ? attribute->text : NULL;
    int64_t code = name ? 0 : proa_arg_int(call, "dtype", -1);
    if (code == -1 || (name && !strncmp(name, "Undefined", strlen("Undefined")))) return fallback;
    const proa_paddle_dtype *row =
        name ? proa_paddle_dtype_named(name) : proa_paddle_dtype_coded(code);
    if (row->dtype != PROA_NO_DTYPE) return row->dtype;
    if (name) PROA_REFUSE(call, "dtype %s is not supported", name);
    PROA_REFUSE(call, "dtype %" PRId64 " (%s) is not supported", code, row->name);
    return fallback;
}

/* Through jansson, because strtod follows the locale. */
static double parse_number(proa_call *call, const char *text) {
    double number;
    if (proa_paddle_nonfinite(text, &number)) return number;
    json_t *json = json_loads(text, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    if (!json_is_number(json)) PROA_INVALID(call, "'%s' is not a number", text);
    number = json_number_value(json);
    json_decref(json);
    return number;
}

/* A tensor beats the legacy str_value, which beats the attribute. */
static proa_value *fill_value(proa_call *call, proa_dtype dtype) {
    proa_value *tensor = proa_arg_optional_tensor(call, "value");
    if (tensor && tensor->type.dtype == dtype) return proa_reshape(call->graph, tensor, NULL, 0);
    const proa_attribute *spelled = tensor ? NULL : proa_arg_attribute(call, "str_value");
    bool is_spelled = spelled && spelled->text && *spelled->text;
    double number =
        is_spelled ? parse_number(call, spelled->text) : proa_arg_real(call, "value", 0);
    return proa_scalar(call->graph, dtype, number);
}

proa_value *proa_pd_full(proa_call *call) {
    proa_dim *dims[PROA_MAX_RANK];
    int rank = proa_arg_dims(call, "shape", dims);
    return proa_broadcast(call->graph, fill_value(call, read_dtype(call, PROA_F32)), dims, rank);
}

proa_value *proa_pd_full_like(proa_call *call) {
    const proa_type *type = &call->x->type;
    proa_value *value = fill_value(call, read_dtype(call, type->dtype));
    return proa_broadcast(call->graph, value, type->dims, type->rank);
}

proa_value *proa_pd_full_batch_size_like(proa_call *call) {
    proa_dim *dims[PROA_MAX_RANK];
    int rank = proa_arg_dims(call, "shape", dims);
    int from = proa_call_axis(call, proa_arg_int(call, "input_dim_idx", 0), call->x->type.rank);
    int to = proa_call_axis(call, proa_arg_int(call, "output_dim_idx", 0), rank);
    dims[to] = call->x->type.dims[from];
    return proa_broadcast(call->graph, fill_value(call, read_dtype(call, PROA_F32)), dims, rank);
}

static proa_value *constant_from(proa_call *call, const proa_attribute *values,
                                 proa_tensor tensor) {
    size_t bytes, size = proa_dtype_size(tensor.dtype);
    if (!values || !values->numbers) return PROA_INVALID(call, "its values are missing");
    if (proa_tensor_bytes(&tensor, &bytes, NULL) || bytes != values->count * size)
        return PROA_INVALID(call, "its %zu values do not fill its shape", values->count);
    if (!(tensor.data = proa_graph_alloc(call->graph, values->count, size))) return NULL;
    for (size_t i = 0; i < values->count; i++) {
        proa_number number = values->numbers[i];
        switch (tensor.dtype) {
        case PROA_BOOL: ((uint8_t *)tensor.data)[i] = number.real != 0; break;
        case PROA_I32: ((int32_t *)tensor.data)[i] = (int32_t)number.integer; break;
        case PROA_I64: ((int64_t *)tensor.data)[i] = number.integer; break;
        case PROA_F32: ((float *)tensor.data)[i] = (float)number.real; break;
        case PROA_F64: ((double *)tensor.data)[i] = number.real; break;
        default:
            return PROA_REFUSE(call, "dtype %s is not supported", proa_dtype_name(tensor.dtype));
        }
    }
    return proa_add_constant(call->graph, NULL, &tensor);
}

proa_value *proa_pd_full_int_array(proa_call *call) {
    const proa_attribute *values = proa_arg_attribute(call, "value");
    proa_tensor tensor = {.dtype = read_dtype(call, PROA_I64), .rank = 1};
    tensor.shape[0] = values ? (int64_t)values->count : 0;
    return constant_from(call, values, tensor);
}

proa_value *proa_pd_assign_value(proa_call *call) {
    /* Before Paddle 2.6 each dtype had a list of its own, and the others were empty. */
    static const char *const lists[] = {"fp32_values", "fp64_values", "int32_values",
                                        "int64_values", "bool_values"};
    const char *list = "values";
    for (int i = 0; i < PROA_COUNT(lists) && !proa_arg_given(call, list); i++)
        if (proa_arg_given(call, lists[i])) list = lists[i];
    proa_tensor tensor = {.dtype = read_dtype(call, PROA_F32)};
    tensor.rank = proa_arg_ints(call, "shape", tensor.shape);
    return constant_from(call, proa_arg_attribute(call, list), tensor);
}

proa_value *proa_pd_assign_value_in_place(proa_call *call) {
    return proa_call_overwrite(call, "x", proa_pd_assign_value(call));
}

proa_value *proa_pd_shape(proa_call *call) {
    const proa_type *type = &call->x->type;
    return proa_dims_vector(call->graph, (proa_dtype)call->variant, type->dims, type->rank);
}

/* No core op converts data, but the sizes that a program works out can change their width. */
proa_value *proa_pd_cast(proa_call *call) {
    const proa_type *type = &call->x->type;
    proa_dtype dtype = read_dtype(call, type->dtype);
    if (dtype == type->dtype) return call->x;
    proa_dim *dims[PROA_MAX_RANK];
    int count = proa_known_dims(call->graph, call->x, dims);
    if (count < 0 || (dtype != PROA_I32 && dtype != PROA_I64))
        return PROA_REFUSE(call, "a cast of data from %s to %s is not supported",
                           proa_dtype_name(type->dtype), proa_dtype_name(dtype));
    proa_value *vector = proa_dims_vector(call->graph, dtype, dims, count);
    return proa_reshape(call->graph, vector, type->dims, type->rank);
}
