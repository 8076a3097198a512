/* Paddle's normalisations. */
#include "import/paddle/rules.h"
#include "ops/layers.h"

/* NULL if the op lacks it. */
static proa_value *parameter(proa_call *call, const char *name, proa_dim *const *dims, int rank) {
    proa_value *given = proa_arg_optional_tensor(call, name);
    return given ? proa_reshape(call->graph, given, dims, rank) : NULL;
}

static double epsilon(proa_call *call) {
    return proa_arg_real(call, "epsilon", 1e-5);
}

proa_value *proa_pd_batch_norm(proa_call *call) {
    bool is_frozen =
        proa_arg_int(call, "is_test", 0) && !proa_arg_int(call, "trainable_statistics", 0);
    if (!is_frozen && !proa_arg_int(call, "use_global_stats", 0))
        return proa_pd_refuse_training(call);
    proa_value *x =
        proa_batch_norm(call->graph, proa_pd_channels_first(call), proa_arg_tensor(call, "mean"),
                        proa_arg_tensor(call, "variance"), proa_arg_optional_tensor(call, "scale"),
                        proa_arg_optional_tensor(call, "bias"), epsilon(call));
    return proa_pd_restore_format(call, x);
}

proa_value *proa_pd_layer_norm(proa_call *call) {
    int axis = proa_arg_axis(call, "begin_norm_axis", 1), rank = call->x->type.rank - axis;
    proa_dim *const *dims = call->x->type.dims + axis;
    return proa_layer_norm(call->graph, call->x, axis, parameter(call, "scale", dims, rank),
                           parameter(call, "bias", dims, rank), epsilon(call), true);
}

proa_value *proa_pd_rms_norm(proa_call *call) {
    proa_dim *dims[PROA_MAX_RANK];
    int rank = proa_arg_dims(call, "normalized_shape", dims);
    int axis = proa_call_axis(call, -proa_max(rank, 1), call->x->type.rank);
    proa_value *scale =
        parameter(call, "scale", call->x->type.dims + axis, call->x->type.rank - axis);
    return proa_layer_norm(call->graph, call->x, axis, scale, NULL, epsilon(call), false);
}

/* An instance norm states no groups, and has one for each channel. */
proa_value *proa_pd_group_norm(proa_call *call) {
    proa_value *x = proa_pd_channels_first(call);
    if (!x) return NULL;
    proa_dim *groups =
        proa_arg_given(call, "groups") ? proa_pd_dim(call, "groups", 1) : x->type.dims[1];
    x = proa_group_norm(call->graph, x, groups, proa_arg_optional_tensor(call, "scale"),
                        proa_arg_optional_tensor(call, "bias"), epsilon(call));
    return proa_pd_restore_format(call, x);
}

static proa_value *normalised(proa_call *call, proa_value *vector) {
    proa_value *length = proa_pd_vector_norm(call, vector, 1, 2);
    return over(call, vector, with(call, PROA_ADD, length, proa_arg_real(call, "eps", 1e-12)));
}

/* x over its largest singular value, as a few steps of power iteration find it. */
proa_value *proa_pd_spectral_norm(proa_call *call) {
    enum { MOST_STEPS = 1000 };
    proa_graph *graph = call->graph;
    int64_t steps = proa_arg_int(call, "power_iters", 1);
    if (steps > MOST_STEPS) PROA_REFUSE(call, "power_iters is above %d", MOST_STEPS);
    proa_value *matrix = proa_move_axis(graph, call->x, proa_arg_axis(call, "dim", 0), 0);
    if (!matrix) return NULL;
    matrix = proa_as_matrix(call, matrix, 1);
    proa_value *u = flat(call, proa_arg_tensor(call, "u")),
               *v = flat(call, proa_arg_tensor(call, "v"));
    for (int64_t i = 0; i < steps; i++) {
        v = normalised(call, proa_matmul(graph, u, matrix));
        u = normalised(call, proa_matmul(graph, matrix, v));
    }
    return over(call, call->x, proa_matmul(graph, u, proa_matmul(graph, matrix, v)));
}

/* Scales down each slice along the axis whose norm is too large. */
proa_value *proa_pd_renorm(proa_call *call) {
    proa_value *x = call->x, *most = proa_pd_number(call, "max_norm", x->type.dtype, 1);
    int64_t others = every_axis(x) & ~(1 << proa_arg_axis(call, "axis", 0));
    proa_value *norm = proa_pd_vector_norm(call, x, others, proa_arg_real(call, "p", 2));
    return choose(call, is_less(call, most, norm), times(call, x, over(call, most, norm)), x);
}
