/* The kinds of argument that many of Paddle's ops have. */
#include "base/json_tree.h"
#include "import/paddle/paddle.h"
#include "import/paddle/rules.h"
#include "ops/control.h"

#include <inttypes.h>
#include <string.h>

/* PIR names a dtype, and the legacy form numbers it. Either may leave it undefined. */
proa_dtype proa_pd_dtype(proa_call *call, proa_dtype fallback) {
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
    proa_json_tree tree = {0};
    proa_error error;
    if (proa_json_parse(&tree, text, strlen(text), JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL,
                        &error))
        proa_graph_fail(call->graph, error.code, "%s", error.message);
    else if (!json_is_number(tree.root))
        PROA_INVALID(call, "'%s' is not a number", text);
    number = json_number_value(tree.root);
    proa_json_tree_free(&tree);
    return number;
}

proa_value *proa_pd_number(proa_call *call, const char *name, proa_dtype dtype, double fallback) {
    proa_value *tensor = proa_arg_optional_tensor(call, name);
    if (tensor) return cast(call, proa_reshape(call->graph, tensor, NULL, 0), dtype);
    const proa_attribute *attribute = proa_arg_attribute(call, name);
    const proa_number *given = attribute && attribute->count == 1 ? attribute->numbers : NULL;
    if (given && dtype == PROA_I64) /* a double may not hold it */
        return proa_add_constant(call->graph, NULL, &(proa_tensor){(void *)&given->integer, dtype});
    if (given && proa_is_complex(dtype))
        return proa_complex_scalar(call->graph, dtype, given->real, given->imaginary);
    bool is_spelled = attribute && attribute->text;
    double number =
        is_spelled ? parse_number(call, attribute->text) : proa_arg_real(call, name, fallback);
    return proa_scalar(call->graph, dtype, number);
}

proa_dim *proa_pd_dim(proa_call *call, const char *name, int64_t fallback) {
    proa_dim *dims[PROA_MAX_RANK];
    int count = proa_arg_dims(call, name, dims);
    if (count > 1) PROA_INVALID(call, "'%s' must be one number, not %d", name, count);
    return count ? dims[0] : proa_dim_constant(call->dims, fallback);
}

int proa_pd_many_dims(proa_call *call, const char *name, proa_dim ***out_dims) {
    if (!proa_arg_given(call, name)) return 0;
    const proa_attribute *attribute = proa_arg_attribute(call, name);
    proa_list list = attribute ? (proa_list){0} : proa_arg_tensors(call, name);
    proa_value *vector = list.count == 1 ? flat(call, list.items[0]) : NULL;
    int64_t count = attribute ? (int64_t)attribute->count
                    : vector  ? proa_static_count(&vector->type)
                              : list.count;
    if (count < 0 || count > PROA_MAX_LIST)
        PROA_REFUSE(call, "'%s' must have a fixed length of up to %d", name, PROA_MAX_LIST);
    proa_dim **dims = *out_dims = proa_graph_alloc(call->graph, (size_t)count, sizeof(proa_dim *));
    for (int i = 0; dims && i < count; i++)
        dims[i] = attribute ? proa_dim_constant(call->dims, attribute->numbers[i].integer)
                            : proa_dim_of(call->graph,
                                          vector ? item_of(call, vector, 0, i) : list.items[i]);
    return proa_call_failed(call) ? 0 : (int)count;
}

int64_t proa_pd_axes(proa_call *call, const char *name) {
    int64_t axes[PROA_MAX_RANK], bits = 0;
    int count = proa_arg_ints(call, name, axes), rank = call->x->type.rank;
    /* Paddle lets a tensor of rank 0 have axis 0 or -1, which stands for nothing. */
    for (int i = 0; i < count; i++) bits |= 1 << proa_call_axis(call, axes[i], rank ? rank : 1);
    return rank ? bits : 0;
}

int proa_pd_working_axis(proa_call *call, int64_t fallback) {
    if (call->x->type.rank && !proa_arg_int(call, "flatten", 0))
        return proa_arg_axis(call, "axis", fallback);
    proa_value *vector = flat(call, call->x);
    if (vector) call->x = vector;
    return 0;
}

bool proa_pd_is_channels_last(proa_call *call) {
    static const char *const formats[] = {"NCHW", "NCDHW", "NCL", "NCW",   "NC", "AnyLayout",
                                          "NHWC", "NLC",   "NWC", "NDHWC", NULL};
    enum { FIRST_CHANNELS_LAST = 6 };
    return proa_arg_choice(call, "data_format", formats) >= FIRST_CHANNELS_LAST;
}

proa_value *proa_pd_channels_first(proa_call *call) {
    proa_value *x = call->x;
    if (x->type.rank < 2) return PROA_INVALID(call, "the input has no axis of channels");
    return proa_move_axis(call->graph, x, proa_pd_is_channels_last(call) ? x->type.rank - 1 : 1, 1);
}

proa_value *proa_pd_restore_format(proa_call *call, proa_value *x) {
    if (!x || !proa_pd_is_channels_last(call)) return x;
    return proa_move_axis(call->graph, x, 1, x->type.rank - 1);
}

void *proa_pd_refuse_training(proa_call *call) {
    return PROA_REFUSE(call, "it is in training mode; call eval() before exporting");
}

/* No other can be this far below 0. */
bool proa_pd_is_from_data(const proa_dim *dim) {
    return dim->least < -PROA_MAX_DIM && !proa_dim_is_constant(dim);
}

proa_dim *proa_pd_size_or(proa_dims *dims, proa_dim *size, proa_dim *otherwise) {
    if (!proa_pd_is_from_data(size)) return proa_dim_is(size, -1) ? otherwise : size;
    proa_dim *change = proa_dim_sub(dims, otherwise, size);
    return proa_dim_add(dims, size, proa_dim_mul(dims, is_negative(dims, size), change));
}
