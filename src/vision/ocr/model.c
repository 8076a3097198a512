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
    proa_value *x = proa_add_image_input(builder, network->takes_batches ? -1 : 1, network->width,
                                         network->height, &normalization);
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

proa_code proa_ocr_model_compile(proa_ocr_model *model, const proa_ocr_network *network,
                                 const proa_options *options, proa_error *error) {
    proa_builder *builder;
    PROA_TRY(proa_builder_create(&builder, error));
    const char *mode = proa_yaml_text(proa_yaml_find(model->steps, "DecodeImage.img_mode"), NULL);
    model->takes_bgr = mode ? !strcmp(mode, "BGR") : network->takes_bgr;
    proa_code code = build(builder, model, network, error);
    if (!code) code = proa_builder_compile(builder, options, &model->compiled, error);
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

enum { BAND = 64, MID_GREY = 128 };

typedef struct resize_job {
    const proa_ocr_input *input;
    bool swap;
    proa_image out;
} resize_job;

static void resize_band(void *user, int64_t index, int seat) {
    (void)seat;
    const resize_job *job = user;
    const proa_ocr_input *input = job->input;
    int top = (int)index * BAND;
    proa_resizing resizing = {input->width, input->height, input->window.x, input->window.y + top,
                              job->swap};
    proa_image band = job->out;
    band.pixels += (size_t)top * band.stride;
    band.width = (int)proa_min(band.width, resizing.width - resizing.x);
    band.height = (int)proa_min(BAND, input->window.height - top);
    proa_resize(input->view, &resizing, &band);
    size_t filled = 3 * (size_t)band.width;
    for (int y = 0; y < band.height; y++)
        memset(band.pixels + (size_t)y * band.stride + filled, MID_GREY, band.stride - filled);
}

static void fill_blank_rows(const resize_job *job) {
    const uint8_t *paper = job->input->paper;
    for (int y = job->input->window.height; y < job->out.height; y++) {
        uint8_t *pixel = job->out.pixels + (size_t)y * job->out.stride;
        for (int x = 0; x < job->out.width; x++)
            for (int c = 0; c < 3; c++) *pixel++ = paper[job->swap ? 2 - c : c];
    }
}

static proa_code run_on(proa_ocr_model *model, const proa_tensor *images, const proa_runner *runner,
                        proa_context **out_context, proa_error *error) {
    PROA_TRY(borrow(model, runner->seat, out_context, error));
    proa_context_set_threads(*out_context, runner->threads);
    proa_context_set_interrupt(*out_context, runner->should_stop, runner->user);
    proa_code code = proa_run(*out_context, images, 1, error);
    if (!code) return PROA_OK;
    proa_ocr_model_give_back(model, runner, *out_context);
    return code == PROA_CANCELLED ? code : proa_wrap(error, "%s", model->path);
}

proa_code proa_ocr_model_run_batch(proa_ocr_model *model, const proa_ocr_input *inputs, int count,
                                   const proa_runner *runner, proa_context **out_context,
                                   proa_error *error) {
    int height = inputs->window.height + inputs->blank_rows;
    proa_image stack;
    PROA_TRY(proa_image_create(inputs->window.width, count * height, &stack, error));
    resize_job job = {.swap = model->takes_bgr, .out = stack};
    job.out.height = height;
    for (job.input = inputs; job.input < inputs + count; job.input++) {
        fill_blank_rows(&job);
        proa_parallel_for(runner->threads, proa_ceil_div(inputs->window.height, BAND), resize_band,
                          &job);
        job.out.pixels += (size_t)height * stack.stride;
    }
    proa_tensor images = {stack.pixels, PROA_U8, 4, {count, height, stack.width, 3}};
    proa_code code = run_on(model, &images, runner, out_context, error);
    proa_image_free(&stack);
    return code;
}

proa_code proa_ocr_model_run(proa_ocr_model *model, const proa_ocr_input *input,
                             const proa_runner *runner, proa_context **out_context,
                             proa_error *error) {
    return proa_ocr_model_run_batch(model, input, 1, runner, out_context, error);
}
