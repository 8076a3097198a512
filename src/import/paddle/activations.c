/* Paddle's activations. Paddle 3 ignores the legacy attributes that once shaped hard_swish, relu6
 * and swish, and so does proa. */
#include "import/paddle/rules.h"

proa_value *proa_pd_relu6(proa_call *call) {
    return proa_clamp(call->graph, call->x, 0, 6);
}

proa_value *proa_pd_hardsigmoid(proa_call *call) {
    double slope = proa_arg_real(call, "slope", 0.2), offset = proa_arg_real(call, "offset", 0.5);
    return proa_clamp(call->graph, proa_affine(call->graph, call->x, slope, offset), 0, 1);
}

proa_value *proa_pd_dropout(proa_call *call) {
    static const char *const modes[] = {"downgrade_in_infer", "upscale_in_train", NULL};
    double p = proa_arg_real(call, "p", 0.5);
    if (!proa_arg_int(call, "is_test", 0) && p != 0) return proa_pd_refuse_training(call);
    bool was_upscaled = proa_arg_choice(call, "mode", modes);
    return was_upscaled ? call->x : scaled(call, call->x, 1 - p);
}

proa_value *proa_pd_hardtanh(proa_call *call) {
    return proa_clamp(call->graph, call->x, proa_arg_real(call, "t_min", 0),
                      proa_arg_real(call, "t_max", 24));
}

proa_value *proa_pd_leaky_relu(proa_call *call) {
    return with(call, PROA_PRELU, call->x, proa_arg_real(call, "negative_slope", 0.02));
}

proa_value *proa_pd_rrelu(proa_call *call) {
    if (!proa_arg_int(call, "is_test", 0)) return proa_pd_refuse_training(call);
    double lower = proa_arg_real(call, "lower", 1. / 8),
           upper = proa_arg_real(call, "upper", 1. / 3);
    return with(call, PROA_PRELU, call->x, (lower + upper) / 2);
}

proa_value *proa_pd_prelu(proa_call *call) {
    static const char *const modes[] = {"all", "channel", "element", NULL};
    enum { ALL, CHANNEL, ELEMENT };
    proa_graph *graph = call->graph;
    const proa_type *type = &call->x->type;
    int mode = proa_arg_choice(call, "mode", modes);
    proa_value *slope = proa_arg_tensor(call, "alpha");
    if (mode == ALL || type->rank < 2)
        slope = proa_reshape(graph, slope, NULL, 0);
    else if (mode == ELEMENT)
        slope = proa_reshape(graph, slope, type->dims + 1, type->rank - 1);
    else
        slope = flat(call, slope);
    for (int axis = 2; mode == CHANNEL && !proa_pd_is_channels_last(call) && axis < type->rank;
         axis++)
        slope = proa_insert_axis(graph, slope, 1);
    return proa_binary(graph, PROA_PRELU, call->x, slope);
}

proa_value *proa_pd_thresholded_relu(proa_call *call) {
    proa_value *x = call->x, *threshold = proa_pd_number(call, "threshold", x->type.dtype, 1);
    return choose(call, is_less(call, threshold, x), x,
                  proa_pd_number(call, "value", x->type.dtype, 0));
}

proa_value *proa_pd_selu(proa_call *call) {
    double alpha = proa_arg_real(call, "alpha", 1.6732632423543772);
    return scaled(call, proa_elu(call->graph, call->x, alpha, 1),
                  proa_arg_real(call, "scale", 1.0507009873554805));
}

proa_value *proa_pd_gelu(proa_call *call) {
    return apply(call, proa_arg_int(call, "approximate", 0) ? PROA_GELU_TANH : PROA_GELU, call->x);
}

/* Above this threshold, softplus is x to within rounding. */
enum { USUAL_THRESHOLD = 20 };

static proa_value *softplus(proa_call *call, double beta) {
    proa_value *x = call->x, *steep = scaled(call, x, beta);
    proa_value *curve = scaled(call, apply(call, PROA_SOFTPLUS, steep), 1 / beta);
    double threshold = proa_arg_real(call, "threshold", USUAL_THRESHOLD);
    if (threshold >= USUAL_THRESHOLD) return curve;
    return choose(call, with(call, PROA_LESS_EQUAL, steep, threshold), curve, x);
}

proa_value *proa_pd_softplus(proa_call *call) {
    return softplus(call, proa_arg_real(call, "beta", 1));
}

proa_value *proa_pd_mish(proa_call *call) {
    if (proa_arg_real(call, "threshold", USUAL_THRESHOLD) >= USUAL_THRESHOLD)
        return proa_mish(call->graph, call->x);
    return times(call, call->x, apply(call, PROA_TANH, softplus(call, 1)));
}

proa_value *proa_pd_logsigmoid(proa_call *call) {
    return softplus(call, -1);
}

/* The variant says whether it is soft. */
proa_value *proa_pd_shrink(proa_call *call) {
    double threshold = proa_arg_real(call, "threshold", 0.5);
    return proa_shrink(call->graph, call->x, threshold, call->variant ? threshold : 0);
}

proa_value *proa_pd_tanh_shrink(proa_call *call) {
    return minus(call, call->x, apply(call, PROA_TANH, call->x));
}

proa_value *proa_pd_stanh(proa_call *call) {
    proa_value *x = scaled(call, call->x, proa_arg_real(call, "scale_a", 0.67));
    return scaled(call, apply(call, PROA_TANH, x), proa_arg_real(call, "scale_b", 1.7159));
}

/* Without y, the two halves of x's last axis. */
proa_value *proa_pd_swiglu(proa_call *call) {
    proa_value *x = call->x, *y = proa_arg_optional_tensor(call, "y");
    if (!y) {
        int axis = proa_call_axis(call, -1, x->type.rank);
        if (proa_call_failed(call)) return NULL;
        proa_dim *size = x->type.dims[axis];
        proa_dim *half = proa_dim_div(call->dims, size, proa_dim_constant(call->dims, 2));
        y = proa_slice(call->graph, x, axis, half, half, 1);
        x = proa_slice(call->graph, x, axis, call->dims->zero, half, 1);
        proa_require(call->graph, size, PROA_EQUAL, proa_dim_linear(call->dims, half, 2, 0),
                     "the last axis is odd");
    }
    return times(call, apply(call, PROA_SWISH, x), y);
}

/* The variant says whether it gives the logarithm. */
proa_value *proa_pd_softmax(proa_call *call) {
    proa_value *like = call->x;
    proa_attrs attrs = {.axis = proa_pd_working_axis(call, -1)};
    proa_value *result = call->variant
                             ? proa_log_softmax(call->graph, call->x, (int)attrs.axis)
                             : proa_build(call->graph, &proa_op_softmax, &call->x, 1, &attrs);
    return reshape_like(call, result, like);
}
