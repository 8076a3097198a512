/* Paddle's elementwise ops. Paddle 3 ignores the legacy attributes that once shaped hard_swish,
 * relu6 and swish, and so does proa. */
#include "import/paddle/rules.h"

#include <inttypes.h>
#include <math.h>

proa_value *proa_pd_identity(proa_call *call) {
    return call->x;
}

proa_value *proa_pd_unary(proa_call *call) {
    return proa_unary(call->graph, (proa_primitive)call->variant, call->x);
}

/* A legacy op may place its lower-rank operand at `axis` of the other, and not at the end. */
proa_value *proa_pd_binary(proa_call *call) {
    proa_value *x = call->x, *y = proa_arg_tensor(call, "y");
    int64_t axis = proa_arg_int(call, "axis", -1);
    if (y && axis != -1) {
        proa_value **lower = x->type.rank < y->type.rank ? &x : &y;
        int64_t spare = proa_max(x->type.rank, y->type.rank) - (*lower)->type.rank;
        if (axis < 0 || axis > spare)
            return PROA_INVALID(call, "operands of ranks %d and %d cannot meet at axis %" PRId64,
                                x->type.rank, y->type.rank, axis);
        for (; axis < spare; axis++) *lower = proa_pd_insert_axis(call, *lower, -1);
    }
    return proa_binary(call->graph, (proa_primitive)call->variant, x, y);
}

proa_value *proa_pd_add_n(proa_call *call) {
    proa_list terms = proa_arg_tensors(call, "inputs");
    proa_value *sum = terms.count ? terms.items[0] : NULL;
    for (int i = 1; i < terms.count; i++)
        sum = proa_binary(call->graph, PROA_ADD, sum, terms.items[i]);
    return sum;
}

proa_value *proa_pd_scale(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *x = call->x, *factor = proa_arg_optional_tensor(call, "scale");
    proa_dtype dtype = x->type.dtype;
    double bias = proa_arg_real(call, "bias", 0), scale;
    bool is_bias_last = proa_arg_int(call, "bias_after_scale", 1) || bias == 0;
    if (bias == 0) bias = -0.0; /* adds nothing at all, so a scale of 1 can vanish */

    if (factor && proa_known_numbers(factor, &scale, 1) != 1) {
        factor = proa_reshape(graph, factor, NULL, 0);
    } else {
        scale = proa_arg_real(call, "scale", 1);
        if (proa_is_float(dtype) && is_bias_last) return proa_affine(graph, x, scale, bias);
        factor = proa_scalar(graph, dtype, scale);
    }
    proa_value *addend = proa_scalar(graph, dtype, bias);
    if (is_bias_last)
        return proa_binary(graph, PROA_ADD, proa_binary(graph, PROA_MULTIPLY, x, factor), addend);
    return proa_binary(graph, PROA_MULTIPLY, proa_binary(graph, PROA_ADD, x, addend), factor);
}

proa_value *proa_pd_clip(proa_call *call) {
    double least = proa_arg_real(call, "min", -INFINITY),
           most = proa_arg_real(call, "max", INFINITY);
    if (!(least <= most)) return PROA_INVALID(call, "min %g is not below max %g", least, most);
    return proa_clamp(call->graph, call->x, least, most);
}

proa_value *proa_pd_relu(proa_call *call) {
    return proa_clamp(call->graph, call->x, 0, INFINITY);
}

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
    if (!proa_arg_int(call, "is_test", 0) && p != 0)
        return PROA_REFUSE(call, "it is in training mode; call eval() before exporting");
    bool was_upscaled = proa_arg_choice(call, "mode", modes);
    return was_upscaled ? call->x : proa_affine(call->graph, call->x, 1 - p, -0.0);
}
