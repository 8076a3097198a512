#include "train/parameters.h"

#include "train/formulas.h"
#include "train/optimizer.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A new class has much further to go than the rest. It is a power of two, so that it costs no bits.
 */
enum { NEW_CLASS_PACE = 32 };

/* The weight is the optimizer's parameter times its paces, and so moves that much faster. */
typedef struct proa_trained_weight {
    size_t index;
    const proa_weight *weight;
    proa_tensor paces; /* it broadcasts; the data is NULL if they are all 1 */
} trained;

static int64_t elements_from(const proa_tensor *tensor, int axis) {
    int64_t count = 1;
    while (axis < tensor->rank) count *= tensor->shape[axis++];
    return count;
}

/* ---- Freezing ---- */

static proa_code freeze_some(proa_parameters *p, const char *item, bool *is_frozen,
                             proa_error *error) {
    char *end;
    long percent = strtol(item, &end, 10);
    bool is_share = end > item && !strcmp(end, "%"), is_body = !strcmp(item, "body"),
         matches = false;
    if (is_share && (percent < 0 || percent > 100))
        return proa_fail(error, PROA_BAD_ARGUMENT, "%s of the weights cannot be frozen", item);
    for (size_t i = 0; i < p->count; i++) {
        const proa_weight *weight = p->items[i].weight;
        bool is_meant = is_share  ? 100 * i < (size_t)percent * p->count
                        : is_body ? weight->class_axis < 0
                                  : !fnmatch(item, weight->name, 0);
        is_frozen[i] |= is_meant;
        matches |= is_meant;
    }
    if (matches || is_share || is_body) return PROA_OK;
    return proa_fail(error, PROA_BAD_ARGUMENT,
                     "there is no weight '%s' to freeze; their names go from '%s' to '%s'", item,
                     p->items[0].weight->name, p->items[p->count - 1].weight->name);
}

proa_code proa_parameters_choose(proa_parameters *parameters, proa_trainee *trainee,
                                 const char *freeze, proa_error *error) {
    proa_parameters *p = parameters;
    size_t count = proa_weights_count(trainee->weights);
    *p = (proa_parameters){trainee, PROA_NEW(&trainee->heap, trained, count),
                           .values = PROA_NEW(&trainee->heap, proa_value *, count)};
    bool *is_frozen = PROA_NEW(&trainee->heap, bool, count);
    char *rest = proa_heap_printf(&trainee->heap, "%s", freeze ? freeze : "");
    if (!p->items || !p->values || !is_frozen || !rest) return proa_fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        const proa_weight *weight = proa_weights_at(trainee->weights, i);
        if (weight->is_trainable && weight->tensor.dtype == PROA_F32)
            p->items[p->count++] = (trained){i, weight};
    }
    if (!p->count)
        return proa_fail(error, PROA_UNSUPPORTED, "%s: it has no float32 weights to train",
                         trainee->path);
    for (char *item; (item = strsep(&rest, ","));)
        if (*(item = proa_trimmed(item))) PROA_TRY(freeze_some(p, item, is_frozen, error));
    count = p->count;
    p->count = 0;
    for (size_t i = 0; i < count; i++)
        if (is_frozen[i])
            p->frozen_elements += elements_from(&p->items[i].weight->tensor, 0);
        else
            p->items[p->count++] = p->items[i];
    return p->count ? PROA_OK
                    : proa_fail(error, PROA_BAD_ARGUMENT, "'%s' freezes every weight", freeze);
}

/* ---- Paces ---- */

static proa_code choose_paces(proa_trainee *trainee, trained *item, proa_error *error) {
    const proa_classes *classes = &trainee->classes;
    int axis = item->weight->class_axis;
    if (axis < 0 || !proa_count_new_classes(classes)) return PROA_OK;
    float *paces = PROA_NEW(&trainee->heap, float, classes->count);
    if (!paces) return proa_fail_memory(error);
    item->paces = (proa_tensor){paces, PROA_F32, item->weight->tensor.rank - axis};
    for (int i = 0; i < item->paces.rank; i++)
        item->paces.shape[i] = i ? 1 : (int64_t)classes->count;
    for (size_t i = 0; i < classes->count; i++)
        paces[i] = classes->items[i].source < 0 ? NEW_CLASS_PACE : 1;
    return PROA_OK;
}

/* Turns a parameter's elements into the weight's, or back, where the weight's lie. */
static void apply_paces(const trained *item, bool undo) {
    const proa_tensor *tensor = &item->weight->tensor;
    const float *paces = item->paces.data;
    if (!paces) return;
    float *x = tensor->data;
    int64_t count = elements_from(tensor, 0), pace_count = elements_from(&item->paces, 0);
    int64_t run = elements_from(tensor, item->weight->class_axis + 1);
    for (int64_t i = 0; i < count; i++) {
        float pace = paces[i / run % pace_count];
        x[i] = undo ? x[i] / pace : x[i] * pace;
    }
}

/* ---- The optimizer ---- */

static proa_value *build_loss(void *user, proa_builder *builder, proa_value *const *values) {
    proa_parameters *p = user;
    for (size_t i = 0; i < p->count; i++) {
        const trained *item = &p->items[i];
        p->values[item->index] =
            item->paces.data
                ? times(builder, values[i], proa_builder_constant(builder, &item->paces))
                : values[i];
    }
    return proa_add_losses(p->trainee, builder, p->values);
}

proa_code proa_parameters_optimize(proa_parameters *parameters, const proa_step_options *options,
                                   const proa_options *model_options,
                                   proa_optimizer **out_optimizer, proa_error *error) {
    proa_parameters *p = parameters;
    proa_parameter *list = PROA_NEW(&p->trainee->heap, proa_parameter, p->count);
    if (!list) return proa_fail_memory(error);
    bool trains_classes = false;
    for (size_t i = 0; i < p->count; i++) {
        const proa_weight *weight = p->items[i].weight;
        PROA_TRY(choose_paces(p->trainee, &p->items[i], error));
        apply_paces(&p->items[i], true);
        list[i] = (proa_parameter){weight->name, weight->tensor, weight->tensor.rank < 2};
        p->trained_elements += elements_from(&weight->tensor, 0);
        trains_classes |= weight->class_axis >= 0;
    }
    if (!trains_classes && proa_count_new_classes(&p->trainee->classes))
        return proa_fail(error, PROA_BAD_ARGUMENT,
                         "new classes cannot be learnt while the last layer is frozen");
    PROA_TRY(proa_optimizer_create(&(proa_problem){list, p->count, build_loss, p}, options,
                                   model_options, out_optimizer, error));
    for (size_t i = 0; i < p->count; i++)
        if ((*out_optimizer)->chunks[i].is_idle)
            return proa_fail(error, PROA_UNSUPPORTED,
                             "%s: no gradient reaches the weight '%s', as happens in a quantized "
                             "model; start from the float model, or freeze that weight",
                             p->trainee->path, list[i].name);
    return PROA_OK;
}

proa_code proa_parameters_fetch(const proa_parameters *parameters, const proa_optimizer *optimizer,
                                proa_error *error) {
    for (size_t i = 0; i < parameters->count; i++) {
        const proa_weight *weight = parameters->items[i].weight;
        PROA_TRY(proa_optimizer_read(optimizer, i, weight->tensor.data, error));
        apply_paces(&parameters->items[i], false);
        const float *x = weight->tensor.data;
        for (int64_t left = elements_from(&weight->tensor, 0); left--;)
            if (!isfinite(x[left]))
                return proa_fail(error, PROA_BAD_INPUT, "the weight '%s' is not finite",
                                 weight->name);
    }
    return PROA_OK;
}
