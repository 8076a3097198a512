/* Paddle's losses, which a model may give as scores, and those that the builder adds. */
#include "import/paddle/rules.h"
#include "ops/ctc.h"
#include "ops/support.h"

#include <math.h>

enum reduction { MEAN, SUM, NONE, BATCH_MEAN };

static enum reduction read_reduction(proa_call *call) {
    static const char *const names[] = {"mean", "sum", "none", "batchmean", NULL};
    return (enum reduction)proa_arg_choice(call, "reduction", names);
}

static proa_value *read_label(proa_call *call) {
    return proa_arg_tensor(call, "label");
}

static proa_value *is_ignored(proa_call *call, proa_value *label) {
    return with(call, PROA_EQUAL, label, proa_arg_real(call, "ignore_index", -100));
}

static proa_value *complement(proa_call *call, proa_value *x) {
    return proa_affine(call->graph, x, -1, 1);
}

/* -(label * yes + (1 - label) * no), for the logarithms of two probabilities. */
static proa_value *binary_entropy(proa_call *call, proa_value *yes, proa_value *no) {
    proa_value *label = read_label(call);
    return scaled(
        call, plus(call, times(call, label, yes), times(call, complement(call, label), no)), -1);
}

static proa_value *log_at_least(proa_call *call, proa_value *x, double least) {
    return proa_clamp(call->graph, apply(call, PROA_LOG, x), least, INFINITY);
}

proa_value *proa_pd_bce_loss(proa_call *call) {
    return binary_entropy(call, log_at_least(call, call->x, -100),
                          log_at_least(call, complement(call, call->x), -100));
}

proa_value *proa_pd_log_loss(proa_call *call) {
    double epsilon = proa_arg_real(call, "epsilon", 1e-4);
    return binary_entropy(
        call, apply(call, PROA_LOG, proa_affine(call->graph, call->x, 1, epsilon)),
        apply(call, PROA_LOG, proa_affine(call->graph, call->x, -1, 1 + epsilon)));
}

proa_value *proa_pd_sigmoid_cross_entropy(proa_call *call) {
    proa_value *label = read_label(call), *skipped = is_ignored(call, label);
    proa_value *loss = apply(call, PROA_SOFTPLUS, scaled(call, call->x, -1));
    proa_value *weight = proa_arg_optional_tensor(call, "pos_weight");
    if (weight) loss = times(call, loss, weight);
    loss = number_where(call, skipped, 0,
                        plus(call, loss, times(call, complement(call, label), call->x)));
    if (!proa_arg_int(call, "normalize", 0)) return loss;
    proa_value *count = wholly_reduced(call, cast_like(call, apply(call, PROA_NOT, skipped), loss),
                                       PROA_REDUCE_SUM);
    return over(call, loss, with(call, PROA_MAXIMUM, count, 1e-5));
}

proa_value *proa_pd_huber_loss(proa_call *call) {
    proa_value *gap = apply(call, PROA_ABS, minus(call, read_label(call), call->x));
    proa_value *near = with(call, PROA_MINIMUM, gap, proa_arg_real(call, "delta", 1));
    return times(call, near, minus(call, gap, scaled(call, near, 0.5)));
}

proa_value *proa_pd_kldiv_loss(proa_call *call) {
    proa_value *label = read_label(call), *loss;
    if (proa_arg_int(call, "log_target", 0))
        loss = times(call, apply(call, PROA_EXP, label), minus(call, label, call->x));
    else
        loss = number_where(call, with(call, PROA_LESS_EQUAL, label, 0), 0,
                            times(call, label, minus(call, apply(call, PROA_LOG, label), call->x)));
    enum reduction reduction = read_reduction(call);
    if (reduction == NONE) return loss;
    loss = wholly_reduced(call, loss, reduction == MEAN ? PROA_REDUCE_MEAN : PROA_REDUCE_SUM);
    if (reduction != BATCH_MEAN || !call->x->type.rank) return loss;
    return over(call, loss, dim_as(call, call->x->type.dtype, call->x->type.dims[0]));
}

/* x at each label along an axis, or 0 where that is ignored. */
static proa_value *at_labels(proa_call *call, proa_value *x, proa_value *labels, int axis) {
    if (!x) return NULL;
    proa_value *skipped = is_ignored(call, labels);
    labels = proa_strict_indices(call->graph, number_where(call, skipped, 0, labels),
                                 x->type.dims[axis]);
    return number_where(call, skipped, 0, proa_gather_elements(call->graph, x, labels, axis));
}

proa_value *proa_pd_nll_loss(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *x = call->x, *labels = proa_insert_axis(graph, read_label(call), 1);
    if (!labels || x->type.rank < 2) return PROA_INVALID(call, "the input has no axis of classes");
    proa_value *weights = proa_arg_optional_tensor(call, "weight");
    for (int axis = 2; weights && axis < x->type.rank; axis++)
        weights = proa_insert_axis(graph, weights, 1);
    weights = at_labels(call, broadcast_like(call, weights ? weights : number_like(call, x, 1), x),
                        labels, 1);
    proa_value *loss = scaled(call, times(call, at_labels(call, x, labels, 1), weights), -1);
    enum reduction reduction = read_reduction(call);
    if (reduction == NONE) return proa_drop_axes(graph, loss, 2);
    loss = wholly_reduced(call, loss, PROA_REDUCE_SUM);
    proa_value *total = call->more_results[1] = wholly_reduced(call, weights, PROA_REDUCE_SUM);
    if (reduction == SUM) return loss;
    return over(call, loss, number_where(call, with(call, PROA_EQUAL, total, 0), 1, total));
}

/* Gives the probabilities, and then the loss. */
proa_value *proa_pd_cross_entropy(proa_call *call) {
    int axis = proa_arg_axis(call, "axis", -1);
    proa_value *logs = proa_arg_int(call, "use_softmax", 1)
                           ? proa_log_softmax(call->graph, call->x, axis)
                           : apply(call, PROA_LOG, call->x);
    proa_value *label = read_label(call);
    if (label && label->type.rank < call->x->type.rank)
        label = proa_insert_axis(call->graph, label, axis);
    proa_value *score =
        proa_arg_int(call, "soft_label", 0)
            ? proa_reduce(call->graph, times(call, logs, label), 1 << axis, PROA_REDUCE_SUM)
            : at_labels(call, logs, label, axis);
    call->more_results[1] = scaled(call, score, -1);
    return apply(call, PROA_EXP, logs);
}

proa_value *proa_pd_label_smooth(proa_call *call) {
    proa_value *x = call->x, *prior = proa_arg_optional_tensor(call, "prior");
    double epsilon = proa_arg_real(call, "epsilon", 0);
    int axis = proa_call_axis(call, -1, x->type.rank);
    if (proa_call_failed(call)) return NULL;
    prior = prior ? flat(call, prior)
                  : reciprocal(call, dim_as(call, x->type.dtype, x->type.dims[axis]));
    return plus(call, scaled(call, x, 1 - epsilon), scaled(call, prior, epsilon));
}

/* ---- Losses to train with, of which there is one for each sample ---- */

static proa_value *ctc_of(proa_call *call, proa_value *logits) {
    proa_ctc ctc = {logits, read_label(call), proa_arg_optional_tensor(call, "label_lengths"),
                    proa_arg_optional_tensor(call, "lengths"), proa_arg_int(call, "blank", 0)};
    return proa_ctc_loss(call->graph, &ctc);
}

proa_value *proa_pd_ctc_loss(proa_call *call) {
    return ctc_of(call, call->x);
}

/* It has the frames first, and gives a column. */
proa_value *proa_pd_warpctc(proa_call *call) {
    if (call->x->type.rank != 3 || !proa_arg_given(call, "lengths"))
        return PROA_REFUSE(call, "only padded sequences, with their lengths, are supported");
    if (proa_arg_int(call, "norm_by_times", 0))
        return PROA_REFUSE(call, "norm_by_times is not supported");
    return proa_insert_axis(call->graph, ctc_of(call, proa_move_axis(call->graph, call->x, 0, 1)),
                            1);
}

/* A shape that would only broadcast is refused, as a column against a row is a common slip. */
static proa_value *fitted(proa_call *call, proa_value *label, const proa_type *wanted) {
    if (!label || !proa_require_rank(call->graph, label, wanted->rank, wanted->rank)) return NULL;
    for (int axis = 0; axis < wanted->rank; axis++)
        proa_require(call->graph, label->type.dims[axis], PROA_EQUAL, wanted->dims[axis],
                     "the labels have the wrong shape");
    return proa_reshape(call->graph, label, wanted->dims, wanted->rank);
}

/* No log probability is stored, so many classes cost little. A float label is a distribution. */
proa_value *proa_pd_sample_cross_entropy(proa_call *call) {
    proa_graph *graph = call->graph;
    int axis = proa_arg_axis(call, "axis", -1);
    double smoothing = proa_arg_real(call, "label_smoothing", 0);
    proa_value *x = call->x, *label = read_label(call);
    if (proa_call_failed(call)) return NULL;
    bool is_soft = proa_is_float(label->type.dtype);
    if (!proa_is_float(x->type.dtype) || !(smoothing >= 0 && smoothing <= 1))
        return PROA_INVALID(call, "the logits must be floats, and label_smoothing from 0 to 1");
    if (!is_soft && label->type.rank < x->type.rank) label = proa_insert_axis(graph, label, axis);
    proa_type wanted = x->type;
    if (!is_soft) wanted.dims[axis] = call->dims->one;
    label = fitted(call, label, &wanted);

    proa_value *total = proa_log_sum_exp(graph, x, 1 << axis);
    proa_value *loss = is_soft ? proa_reduce(graph, times(call, label, minus(call, total, x)),
                                             1 << axis, PROA_REDUCE_SUM)
                               : minus(call, total, at_labels(call, x, label, axis));
    if (smoothing > 0) {
        proa_value *even = minus(call, total, proa_reduce(graph, x, 1 << axis, PROA_REDUCE_MEAN));
        loss = plus(call, scaled(call, loss, 1 - smoothing), scaled(call, even, smoothing));
    }
    if (!is_soft) loss = number_where(call, is_ignored(call, label), 0, loss);
    return proa_drop_axes(graph, loss, 1 << axis);
}

proa_value *proa_pd_mse_loss(proa_call *call) {
    proa_value *gap = minus(call, call->x, fitted(call, read_label(call), &call->x->type));
    return times(call, gap, gap);
}
