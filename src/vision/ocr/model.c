#include "vision/ocr/model.h"

#include <string.h>

proa_code proa_ocr_model_open(proa_ocr_model *model, const char *path, const char *role,
                              const char *post_process, proa_error *error) {
    if (!(model->path = proa_heap_printf(&model->heap, "%s", path))) return proa_fail_memory(error);
    PROA_TRY(proa_yaml_read_beside(path, &model->heap, &model->settings, error));
    model->steps = proa_yaml_find(model->settings, "PreProcess.transform_ops");
    const proa_yaml *after = proa_yaml_find(model->settings, "PostProcess");
    if (!after || !after->count || !post_process || proa_yaml_find(after, post_process))
        return PROA_OK;
    const char *name = proa_yaml_text(proa_yaml_find(after, "name"), after->items[0].key);
    if (!name || !strcmp(name, post_process)) return PROA_OK;
    return proa_fail(error, PROA_BAD_MODEL, "%s: this is not a %s: its PostProcess is %s, not %s",
                     model->settings->key, role, name, post_process);
}

proa_code proa_blame_settings(const proa_ocr_model *model, proa_code code, proa_error *error) {
    return code ? proa_wrap(error, "%s", model->settings->key) : PROA_OK;
}

static proa_code build(proa_builder *builder, const proa_ocr_model *model,
                       const proa_ocr_network *network, proa_error *error) {
    proa_normalization normalization = network->normalization;
    const proa_yaml *step = proa_yaml_find(model->steps, "NormalizeImage");
    PROA_TRY(
        proa_blame_settings(model, proa_normalization_read(step, &normalization, error), error));
    int batch = network->takes_batches ? -1 : 1, width = network->width, height = network->height;
    proa_value *x = model->resizes
                        ? proa_add_resizing(builder, batch, width, height, model->takes_bgr)
                        : proa_add_image_input(builder, batch, width, height);
    x = proa_add_normalization(builder, x, &normalization);
    proa_values outputs = proa_builder_import(builder, model->path, &x, 1);
    proa_code code = proa_builder_status(builder, error);
    if (code == PROA_BAD_INPUT) code = error->code = PROA_BAD_MODEL; /* no image is at fault */
    if (code) return code;
    proa_port type = proa_value_type(outputs.items[0]);
    if (outputs.count == 1 && type.rank == network->rank && type.dtype == PROA_F32 &&
        network->add_outputs(builder, outputs.items[0], network->user))
        return PROA_OK;
    return proa_fail(error, PROA_BAD_MODEL, "%s: its output is not that of a %s", model->path,
                     network->role);
}

/* A plug-in's device may lack the ops that resizing takes. */
static bool is_gpu(const char *device) {
    static const char *const kinds[] = {"cuda", "hip", "opencl"};
    for (int i = 0; device && i < PROA_COUNT(kinds); i++)
        if (strcspn(device, ":") == strlen(kinds[i]) && strstr(device, kinds[i]) == device)
            return true;
    return false;
}

proa_code proa_ocr_model_compile(proa_ocr_model *model, const proa_ocr_network *network,
                                 const proa_options *options, proa_error *error) {
    proa_builder *builder;
    PROA_TRY(proa_builder_create(&builder, error));
    proa_builder_set_limits(builder, options->max_memory, options->timeout);
    const char *mode = proa_yaml_text(proa_yaml_find(model->steps, "DecodeImage.img_mode"), NULL);
    model->takes_bgr = mode ? !strcmp(mode, "BGR") : network->takes_bgr;
    model->resizes = is_gpu(options->device);
    proa_options own = *options;
    /* The placer guesses at small images, for which resizing is not worth its three copies. */
    if (model->resizes && (!own.placement || !strcmp(own.placement, "auto")))
        own.placement = "device";
    proa_code code = build(builder, model, network, error);
    if (!code) code = proa_builder_compile(builder, &own, &model->compiled, error);
    proa_builder_free(builder);
    return code;
}

void proa_ocr_model_trim(proa_ocr_model *model) {
    for (int i = 0; i < PROA_MAX_THREADS; i++)
        proa_context_free(atomic_exchange(&model->idle[i], NULL));
}

void proa_ocr_model_free(proa_ocr_model *model) {
    proa_ocr_model_trim(model);
    proa_model_free(model->compiled);
    proa_heap_free(&model->heap);
}

/* A seat looks in its own place first, to meet memory that its core has seen. No lock is held, so
 * a fork cannot leave one locked. */
static proa_code borrow(proa_ocr_model *model, int seat, proa_context **out_context,
                        proa_error *error) {
    for (int i = 0; i < PROA_MAX_THREADS; i++)
        if ((*out_context = atomic_exchange(&model->idle[(seat + i) % PROA_MAX_THREADS], NULL)))
            return PROA_OK;
    return proa_context_create(model->compiled, out_context, error);
}

void proa_ocr_model_give_back(proa_ocr_model *model, const proa_runner *runner,
                              proa_context *context) {
    for (int i = 0; context && i < PROA_MAX_THREADS; i++)
        context = atomic_exchange(&model->idle[(runner->seat + i) % PROA_MAX_THREADS], context);
    proa_context_free(context);
}

static proa_code run_on(proa_ocr_model *model, const proa_feed *feed, const proa_runner *runner,
                        proa_context **out_context, proa_error *error) {
    PROA_TRY(borrow(model, runner->seat, out_context, error));
    proa_context_set_threads(*out_context, runner->threads);
    proa_context_set_interrupt(*out_context, runner->should_stop, runner->user);
    proa_code code = proa_run(*out_context, feed->tensors, feed->count, error);
    if (!code) return PROA_OK;
    proa_ocr_model_give_back(model, runner, *out_context);
    return code == PROA_CANCELLED ? code : proa_wrap(error, "%s", model->path);
}

proa_code proa_ocr_model_run_batch(proa_ocr_model *model, const proa_ocr_input *inputs, int count,
                                   const proa_runner *runner, proa_context **out_context,
                                   proa_error *error) {
    proa_feed feed = {0};
    proa_code code =
        model->resizes
            ? proa_feed_unresized(inputs, count, runner->threads, &feed, error)
            : proa_feed_resized(inputs, count, model->takes_bgr, runner->threads, &feed, error);
    if (!code) code = run_on(model, &feed, runner, out_context, error);
    proa_feed_free(&feed);
    return code;
}

proa_code proa_ocr_model_run(proa_ocr_model *model, const proa_ocr_input *input,
                             const proa_runner *runner, proa_context **out_context,
                             proa_error *error) {
    return proa_ocr_model_run_batch(model, input, 1, runner, out_context, error);
}
