/* ONNX's matrix products, normalisations and recurrent layers. */
#include "ops/layers.h"
#include "import/onnx/rules.h"

#include <string.h>
#include <strings.h>

proa_value *proa_onnx_matmul(proa_call *call) {
    return proa_matmul(call->graph, call->x, proa_arg_tensor(call, "y"));
}

static proa_value *scaled_by(proa_call *call, proa_value *x, const char *name) {
    double factor = proa_arg_real(call, name, 1);
    return factor == 1 ? x : scaled(call, x, factor);
}

proa_value *proa_onnx_gemm(proa_call *call) {
    proa_value *a = proa_transposed_if(call, call->x, "transA");
    proa_value *b = proa_transposed_if(call, proa_onnx_ranked(call, "y", 2, 2), "transB");
    proa_value *product = scaled_by(call, proa_matmul(call->graph, a, b), "alpha");
    if (!proa_arg_given(call, "bias") || proa_arg_real(call, "beta", 1) == 0) return product;
    proa_value *bias = proa_onnx_ranked(call, "bias", 0, call->x->type.rank);
    return plus(call, product, scaled_by(call, bias, "beta"));
}

/* ---- Normalisations ---- */

/* Statistics and parameters may be wider than a 16-bit x, so the work is all done widened. */
static proa_value *parameter(proa_call *call, const char *name) {
    proa_value *given = proa_arg_optional_tensor(call, name);
    if (!given) return NULL;
    proa_dtype dtype = call->x->type.dtype == PROA_F64 ? PROA_F64 : PROA_F32;
    return cast(call, proa_widen(call->graph, given), dtype);
}

static proa_value *like_x(proa_call *call, proa_value *result) {
    return proa_narrow(call->graph, result, call->x->type.dtype);
}

static double read_epsilon(proa_call *call) {
    return proa_arg_real(call, "epsilon", 1e-5F);
}

typedef struct moments {
    proa_value *mean, *centred, *variance;
} moments;

static moments measure(proa_call *call, proa_value *x, int64_t axes) {
    proa_graph *graph = call->graph;
    moments m = {.mean = proa_reduce(graph, x, axes, PROA_REDUCE_MEAN)};
    m.centred = minus(call, x, m.mean);
    m.variance = proa_reduce(graph, times(call, m.centred, m.centred), axes, PROA_REDUCE_MEAN);
    return m;
}

static proa_value *like_operand(proa_call *call, proa_value *result, const char *name) {
    return cast_like(call, result, proa_arg_tensor(call, name));
}

static proa_value *blend(proa_call *call, const char *running, proa_value *current) {
    proa_graph *graph = call->graph;
    double momentum = proa_arg_real(call, "momentum", 0.9F);
    proa_value *kept = proa_affine(graph, parameter(call, running), momentum, 0);
    return like_operand(call, plus(call, kept, proa_affine(graph, current, 1 - momentum, 0)),
                        running);
}

/* A vector is one channel. */
proa_value *proa_onnx_batch_norm(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *x = proa_widen(graph, proa_onnx_ranked(call, "x", 1, PROA_MAX_RANK));
    bool is_vector = call->x->type.rank == 1;
    if (is_vector) x = proa_insert_axis(graph, x, 1);
    proa_value *mean = parameter(call, "mean"), *variance = parameter(call, "variance");
    if (!x || !mean || !variance) return PROA_INVALID(call, "the statistics are missing");
    if (!proa_arg_int(call, "spatial", 1)) return PROA_REFUSE(call, "spatial 0 is not supported");
    if (proa_arg_int(call, "training_mode", 0)) {
        moments m = measure(call, x, every_axis(x) & ~(1 << 1));
        m.mean = flat(call, m.mean);
        m.variance = flat(call, m.variance);
        call->more_results[1] = blend(call, "mean", m.mean);
        call->more_results[2] = blend(call, "variance", m.variance);
        mean = m.mean, variance = m.variance;
    } else if (proa_onnx_wants_result(call, 1)) {
        return PROA_REFUSE(call, "it is in training mode");
    }
    x = proa_batch_norm(graph, x, mean, variance, parameter(call, "scale"), parameter(call, "bias"),
                        read_epsilon(call));
    return like_x(call, is_vector ? proa_drop_axes(graph, x, 1 << 1) : x);
}

static proa_value *group_norm(proa_call *call, proa_dim *groups) {
    return like_x(call, proa_group_norm(call->graph, proa_widen(call->graph, call->x), groups,
                                        parameter(call, "scale"), parameter(call, "bias"),
                                        read_epsilon(call)));
}

proa_value *proa_onnx_instance_norm(proa_call *call) {
    proa_value *x = proa_onnx_ranked(call, "x", 3, PROA_MAX_RANK);
    return x ? group_norm(call, x->type.dims[1]) : NULL;
}

proa_value *proa_onnx_group_norm(proa_call *call) {
    return group_norm(call, proa_onnx_dim(call, "num_groups", NULL));
}

/* The variant says whether it is centred. If not, the result has the scale's dtype. */
proa_value *proa_onnx_layer_norm(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *x = proa_widen(graph, call->x);
    int axis = proa_arg_axis(call, "axis", -1);
    if (call->variant && call->op->result_count > 1) {
        proa_dtype dtype = proa_onnx_dtype_named(call, "stash_type", PROA_F32);
        moments m = measure(call, cast(call, x, dtype), (1 << call->x->type.rank) - (1 << axis));
        proa_value *spread =
            apply(call, PROA_SQRT, proa_affine(graph, m.variance, 1, read_epsilon(call)));
        call->more_results[1] = m.mean;
        call->more_results[2] = over(call, proa_scalar(graph, dtype, 1), spread);
    }
    x = proa_layer_norm(graph, x, axis, parameter(call, "scale"), parameter(call, "bias"),
                        read_epsilon(call), call->variant);
    const proa_value *scale = call->variant ? call->x : proa_arg_tensor(call, "scale");
    if (scale && scale->type.dtype == call->x->type.dtype) return like_x(call, x);
    return like_operand(call, x, "scale");
}

proa_value *proa_onnx_skip_layer_norm(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *sum = plus(call, call->x, proa_arg_tensor(call, "skip"));
    sum =
        proa_onnx_apply_optional(call, PROA_ADD, sum, proa_arg_optional_tensor(call, "skip_bias"));
    call->more_results[3] = sum;
    return like_x(call,
                  proa_layer_norm(graph, proa_widen(graph, sum), proa_arg_axis(call, "axis", -1),
                                  parameter(call, "scale"), parameter(call, "bias"),
                                  proa_arg_real(call, "epsilon", 1e-12F), call->variant));
}

proa_value *proa_onnx_lp_norm(proa_call *call) {
    proa_value *x = call->x;
    int64_t p = proa_arg_int(call, "p", 2);
    if (p != 1 && p != 2) return PROA_INVALID(call, "'p' must be 1 or 2");
    proa_value *norm = p == 1 ? apply(call, PROA_ABS, x) : times(call, x, x);
    norm = proa_reduce(call->graph, norm, 1 << proa_arg_axis(call, "axis", -1), PROA_REDUCE_SUM);
    if (p == 2) norm = apply(call, PROA_SQRT, norm);
    return choose(call, with(call, PROA_EQUAL, norm, 0), norm, over(call, x, norm));
}

proa_value *proa_onnx_mean_variance_norm(proa_call *call) {
    int64_t listed[PROA_MAX_RANK] = {0, 2, 3}, axes = 0;
    int count = proa_arg_attribute(call, "axes") ? proa_arg_ints(call, "axes", listed) : 3;
    for (int i = 0; i < count; i++)
        axes |= 1 << proa_call_axis(call, listed[i], call->x->type.rank);
    moments m = measure(call, call->x, count ? axes : every_axis(call->x));
    proa_value *spread = apply(call, PROA_SQRT, m.variance);
    return over(call, m.centred,
                proa_affine(call->graph, spread, 1, proa_arg_real(call, "epsilon", 1e-9F)));
}

/* ---- Recurrent layers. The variant is the cell. ---- */

static const struct {
    int gate_count, order[4]; /* ONNX's place for each of proa's gates */
    const char *activations;
} cells[] = {[PROA_CELL_PLAIN] = {1, {0}, "Tanh"},
             [PROA_CELL_GRU] = {3, {1, 0, 2}, "Sigmoid,Tanh"},
             [PROA_CELL_LSTM] = {4, {0, 2, 3, 1}, "Sigmoid,Tanh,Tanh"}};

/* Whether a list of activations is `each` over and over. */
static bool repeats(const char *list, const char *each) {
    size_t length = strlen(each);
    while (!strncasecmp(list, each, length)) {
        if (list[length] != ',') return !list[length];
        list += length + 1;
    }
    return false;
}

static bool uses_relu(proa_call *call) {
    const proa_attribute *given = proa_arg_attribute(call, "activations");
    const char *list = given ? given->text : NULL;
    if (!list || !*list || repeats(list, cells[call->variant].activations)) return false;
    if (call->variant != PROA_CELL_PLAIN || !repeats(list, "Relu"))
        PROA_REFUSE(call, "the activations '%s' are not supported", list);
    return true;
}

/* `x` has `total` blocks along its first axis. Takes `count` from `first` on, in another order. */
static proa_value *pick_gates(proa_call *call, proa_value *x, int total, int first, int count,
                              const int *order) {
    if (!x) return NULL;
    proa_dims *dims = call->dims;
    proa_dim *size = proa_dim_div(dims, x->type.dims[0], proa_dim_constant(dims, total));
    proa_require(call->graph, x->type.dims[0], PROA_EQUAL, proa_dim_linear(dims, size, total, 0),
                 "the weights do not fit the gates");
    proa_value *gates[4];
    for (int i = 0; i < count; i++)
        gates[i] = proa_slice(call->graph, x, 0, proa_dim_linear(dims, size, first + order[i], 0),
                              size, 1);
    return proa_concat(call->graph, gates, count, 0);
}

static proa_value *of_direction(proa_call *call, const char *name, int rank, int axis, int index) {
    if (!proa_arg_given(call, name)) return NULL;
    return item_of(call, proa_onnx_ranked(call, name, rank, rank), axis, index);
}

static void read_direction(proa_call *call, int index, int state_axis, proa_recurrence *how) {
    int count = cells[how->cell].gate_count;
    const int *order = cells[how->cell].order;
    proa_value *bias = of_direction(call, "B", 2, 0, index);
    how->input_weights =
        pick_gates(call, of_direction(call, "W", 3, 0, index), count, 0, count, order);
    how->state_weights =
        pick_gates(call, of_direction(call, "R", 3, 0, index), count, 0, count, order);
    how->input_bias = pick_gates(call, bias, 2 * count, 0, count, order);
    how->state_bias = pick_gates(call, bias, 2 * count, count, count, order);
    how->peepholes =
        pick_gates(call, of_direction(call, "P", 2, 0, index), 3, 0, 3, (int[]){0, 2, 1});
    how->state = of_direction(call, "state", 3, state_axis, index);
    how->memory = of_direction(call, "memory", 3, state_axis, index);
    if (!how->input_weights || !how->state_weights) PROA_INVALID(call, "the weights are missing");
}

/* As in ONNX Runtime, a sequence with no steps ends in zeros, whatever it started with. */
static proa_value *last_state(proa_call *call, const proa_recurrence *how, proa_value *state,
                              int direction_axis) {
    proa_graph *graph = call->graph;
    if (!state) return NULL;
    if (how->lengths && (how->state || how->memory)) {
        proa_value *is_empty = with(call, PROA_EQUAL, how->lengths, 0);
        state = choose(call, proa_onnx_along(call, is_empty, 0, 2),
                       proa_scalar(graph, state->type.dtype, 0), state);
    }
    return proa_insert_axis(graph, state, direction_axis);
}

proa_value *proa_onnx_recur(proa_call *call) {
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    enum { FORWARD, REVERSE, BOTH };
    proa_graph *graph = call->graph;
    int direction = proa_arg_choice(call, "direction", directions), count = 1 + (direction == BOTH);
    int is_batch_first = proa_arg_int(call, "layout", 0) != 0;
    if (proa_arg_int(call, "input_forget", 0))
        return PROA_REFUSE(call, "input_forget is not supported");
    proa_value *x = proa_move_axis(graph, proa_onnx_ranked(call, "x", 3, 3), is_batch_first, 0);
    proa_recurrence how = {.cell = call->variant,
                           .uses_relu = uses_relu(call),
                           .resets_first = call->variant == PROA_CELL_GRU &&
                                           !proa_arg_int(call, "linear_before_reset", 0),
                           .lengths = proa_arg_optional_tensor(call, "lengths")};
    proa_value *steps[2], *states[2], *memories[2];
    for (int i = 0; i < count; i++) {
        how.reverse = i || direction == REVERSE;
        read_direction(call, i, is_batch_first, &how);
        proa_recurred result = proa_recur(graph, x, &how);
        steps[i] = proa_insert_axis(graph, result.steps, 1);
        states[i] = last_state(call, &how, result.state, is_batch_first);
        memories[i] = last_state(call, &how, result.memory, is_batch_first);
    }
    call->more_results[1] = proa_concat(graph, states, count, is_batch_first);
    if (*memories) call->more_results[2] = proa_concat(graph, memories, count, is_batch_first);
    proa_value *all = proa_concat(graph, steps, count, 1);
    return is_batch_first ? proa_move_axis(graph, all, 2, 0) : all;
}
