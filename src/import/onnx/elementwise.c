/* ONNX's ops that work element by element. */
#include "import/onnx/rules.h"

#include <math.h>

proa_value *proa_onnx_dropout(proa_call *call) {
    proa_graph *graph = call->graph;
    const proa_type *type = &call->x->type;
    if (proa_arg_given(call, "training_mode")) {
        proa_value *drops = both(call, proa_onnx_number(call, "ratio", PROA_BOOL, 1),
                                 proa_onnx_number(call, "training_mode", PROA_BOOL, 0));
        proa_dim *is_random = proa_dim_of(graph, cast(call, drops, PROA_I64));
        if (proa_call_failed(call)) return NULL;
        if (proa_dim_is(is_random, 1)) return PROA_REFUSE(call, "it is in training mode");
        proa_require(graph, is_random, PROA_EQUAL, call->dims->zero,
                     "training mode is not supported");
    }
    if (proa_onnx_wants_result(call, 1)) {
        proa_value *kept = proa_scalar(graph, call->op->version < 10 ? type->dtype : PROA_BOOL, 1);
        call->more_results[1] = proa_broadcast(graph, kept, type->dims, type->rank);
    }
    return call->x;
}

proa_value *proa_onnx_cast(proa_call *call) {
    return cast(call, call->x, proa_onnx_dtype_named(call, "to", PROA_NO_DTYPE));
}

proa_value *proa_onnx_cast_like(proa_call *call) {
    return cast_like(call, call->x, proa_arg_tensor(call, "y"));
}

/* ---- Arithmetic ---- */

static proa_value *with_y(proa_call *call, proa_primitive primitive) {
    return proa_binary(call->graph, primitive, call->x, proa_arg_tensor(call, "y"));
}

proa_value *proa_onnx_binary(proa_call *call) {
    return with_y(call, call->variant);
}

proa_value *proa_onnx_combine(proa_call *call) {
    proa_list list = proa_arg_tensors(call, "inputs");
    proa_value *result = list.count ? list.items[0] : NULL;
    for (int i = 1; i < list.count; i++)
        result = proa_binary(call->graph, call->variant, result, list.items[i]);
    return result;
}

proa_value *proa_onnx_mean(proa_call *call) {
    int count = proa_arg_tensors(call, "inputs").count;
    return with(call, PROA_DIVIDE, proa_onnx_combine(call), count);
}

proa_value *proa_onnx_bit_shift(proa_call *call) {
    static const char *const directions[] = {"LEFT", "RIGHT", NULL};
    bool is_right = proa_arg_choice(call, "direction", directions);
    return with_y(call, is_right ? PROA_SHIFT_RIGHT : PROA_SHIFT_LEFT);
}

proa_value *proa_onnx_mod(proa_call *call) {
    return with_y(call, proa_arg_int(call, "fmod", 0) ? PROA_FMOD : PROA_REMAINDER);
}

/* One that holds the exponent exactly, since its last bit decides the sign of a negative base. */
static proa_dtype dtype_of_power(proa_dtype base, const proa_value *exponent) {
    proa_dtype other = exponent->type.dtype;
    if (!proa_is_float(base)) return proa_is_float(other) ? PROA_F64 : base;
    if (base == other || base == PROA_F64) return base;
    double known;
    bool fits = proa_known_numbers(exponent, &known, 1) == 1 ? known == (float)known
                : proa_is_float(other)                       ? other != PROA_F64
                                                             : proa_dtype_size(other) <= 2;
    return fits ? PROA_F32 : PROA_F64;
}

/* The exponent may have any dtype, and the result has that of x. */
proa_value *proa_onnx_pow(proa_call *call) {
    proa_value *x = call->x, *y = proa_arg_tensor(call, "y");
    if (!y) return NULL;
    double exponent;
    if (proa_known_numbers(y, &exponent, 1) == 1 && exponent == 2 && y->type.rank <= x->type.rank)
        return times(call, x, x);
    proa_dtype dtype = x->type.dtype;
    proa_dtype inner = dtype_of_power(dtype, y);
    x = proa_binary(call->graph, PROA_POWER, cast(call, x, inner), cast(call, y, inner));
    return cast(call, x, dtype);
}

proa_value *proa_onnx_reciprocal(proa_call *call) {
    return reciprocal(call, call->x);
}

proa_value *proa_onnx_is_inf(proa_call *call) {
    double above = proa_arg_int(call, "detect_positive", 1) ? INFINITY : NAN;
    double below = proa_arg_int(call, "detect_negative", 1) ? -INFINITY : NAN;
    return either(call, with(call, PROA_EQUAL, call->x, above),
                  with(call, PROA_EQUAL, call->x, below));
}

proa_value *proa_onnx_where(proa_call *call) {
    return choose(call, proa_arg_tensor(call, "condition"), call->x, proa_arg_tensor(call, "y"));
}

/* ---- Activations ---- */

proa_value *proa_onnx_clip(proa_call *call) {
    proa_value *x = call->x;
    proa_value *low = proa_onnx_number(call, "min", x->type.dtype, -INFINITY);
    proa_value *high = proa_onnx_number(call, "max", x->type.dtype, INFINITY);
    double least, most;
    if (proa_is_float(x->type.dtype) && proa_known_numbers(low, &least, 1) == 1 &&
        proa_known_numbers(high, &most, 1) == 1 && least <= most)
        return proa_clamp(call->graph, x, least, most);
    if (proa_arg_given(call, "min")) x = larger(call, x, low);
    return proa_arg_given(call, "max") ? smaller(call, x, high) : x;
}

proa_value *proa_onnx_leaky_relu(proa_call *call) {
    return with(call, PROA_PRELU, call->x, proa_arg_real(call, "alpha", 0.01F));
}

proa_value *proa_onnx_thresholded_relu(proa_call *call) {
    proa_value *x = call->x, *threshold = proa_onnx_number(call, "alpha", x->type.dtype, 1);
    return choose(call, is_less(call, threshold, x), x, proa_scalar(call->graph, x->type.dtype, 0));
}

proa_value *proa_onnx_hard_sigmoid(proa_call *call) {
    double alpha = proa_arg_real(call, "alpha", 0.2F), beta = proa_arg_real(call, "beta", 0.5);
    return proa_clamp(call->graph, proa_affine(call->graph, call->x, alpha, beta), 0, 1);
}

proa_value *proa_onnx_selu(proa_call *call) {
    proa_value *x = proa_elu(call->graph, call->x, proa_arg_real(call, "alpha", 1.67326319F), 1);
    return scaled(call, x, proa_arg_real(call, "gamma", 1.05070102F));
}

proa_value *proa_onnx_mish(proa_call *call) {
    return proa_mish(call->graph, call->x);
}

proa_value *proa_onnx_shrink(proa_call *call) {
    proa_value *x = number_where(call, is_nan(call, call->x), 0, call->x);
    return proa_shrink(call->graph, x, proa_arg_real(call, "lambd", 0.5),
                       proa_arg_real(call, "bias", 0));
}

static proa_value *times_factor(proa_call *call, proa_value *gate) {
    return proa_onnx_apply_optional(call, PROA_MULTIPLY, gate,
                                    proa_arg_optional_tensor(call, "factor"));
}

proa_value *proa_onnx_gelu(proa_call *call) {
    static const char *const forms[] = {"none", "tanh", NULL};
    bool is_tanh = proa_arg_choice(call, "approximate", forms);
    return times_factor(call, apply(call, is_tanh ? PROA_GELU_TANH : PROA_GELU, call->x));
}

static proa_value *swish(proa_call *call, proa_value *x, double alpha) {
    if (alpha == 1) return apply(call, PROA_SWISH, x);
    return times(call, x, apply(call, PROA_SIGMOID, scaled(call, x, alpha)));
}

proa_value *proa_onnx_swish(proa_call *call) {
    return times_factor(call, swish(call, call->x, proa_arg_real(call, "alpha", 1)));
}

proa_value *proa_onnx_quick_gelu(proa_call *call) {
    return swish(call, call->x, proa_arg_real(call, "alpha", 1.702F));
}

proa_value *proa_onnx_biased(proa_call *call) {
    proa_value *bias = proa_arg_optional_tensor(call, "bias");
    return apply(call, call->variant, proa_onnx_apply_optional(call, PROA_ADD, call->x, bias));
}
