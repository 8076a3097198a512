#include "train/trainee.h"

#include "train/formulas.h"
#include "vision/ocr/recognizer.h"
#include "vision/predict/prepare.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PROBE_WIDTH = 320 };

/* ---- Opening ---- */

static proa_code read_settings(proa_trainee *t, proa_error *error) {
    PROA_TRY(proa_yaml_read_beside(t->path, &t->heap, &t->settings, error));
    if (!t->settings) return PROA_OK;
    proa_file file;
    PROA_TRY(proa_file_open(&file, t->settings->key, error));
    uint8_t *copy = PROA_NEW(&t->heap, uint8_t, file.size);
    if (copy) t->settings_file = (proa_file){.data = memcpy(copy, file.data, file.size), file.size};
    proa_file_close(&file);
    return copy ? PROA_OK : proa_fail_memory(error);
}

static proa_code adopt_pixels(proa_trainee *t, const proa_ocr_model *model, proa_error *error) {
    t->takes_bgr = model->takes_bgr;
    return proa_normalization_read(proa_yaml_find(model->steps, "NormalizeImage"),
                                   &t->normalization, error);
}

static proa_code open_recognizer(proa_trainee *t, const proa_port *input,
                                 const proa_train_options *options, proa_error *error) {
    proa_recognizer recognizer = {0};
    t->kind = PROA_RECOGNIZER;
    t->classes.is_text = true;
    const proa_yaml *listed = proa_yaml_find(t->settings, "PostProcess.character_dict");
    t->settings_list_classes = listed && listed->count && !options->dictionary;
    t->normalization = PROA_CENTRED;
    t->least_width = (int)proa_max(input->shape[3], 0);
    t->most_width = t->least_width ? t->least_width : proa_padded_width(options->max_width);
    proa_code code =
        proa_recognizer_load(&recognizer, t->path, options->dictionary, &t->loading, error);
    if (!code) code = adopt_pixels(t, &recognizer.model, error);
    t->height = recognizer.height;
    for (size_t i = 0; !code && i < recognizer.classes; i++)
        code = proa_classes_add(&t->classes, i ? recognizer.characters[i].text : "", (int64_t)i,
                                error);
    proa_ocr_model_free(&recognizer.model);
    return code;
}

static proa_code open_line_classifier(proa_trainee *t, proa_error *error) {
    proa_classifier *c = &t->line_classifier;
    t->kind = PROA_LINE_CLASSIFIER;
    PROA_TRY(proa_line_classifier_load(c, t->path, &t->loading, error));
    t->normalization = c->pads ? PROA_CENTRED : PROA_IMAGENET;
    t->height = c->height;
    t->least_width = t->most_width = c->width;
    PROA_TRY(adopt_pixels(t, &c->model, error));
    PROA_TRY(proa_classes_add(&t->classes, "0", 0, error));
    return proa_classes_add(&t->classes, "180", 1, error);
}

static proa_code open_classifier(proa_trainee *t, int64_t count, proa_error *error) {
    t->kind = PROA_CLASSIFIER;
    t->settings_list_classes = true;
    PROA_TRY(proa_recipe_read(t->path, &t->heap, &t->recipe, error));
    if (!proa_yaml_find(t->settings, "PostProcess.Topk"))
        return proa_fail(error, PROA_UNSUPPORTED,
                         "%s: only a classifier whose PostProcess is Topk can be trained",
                         t->settings->key);
    for (size_t i = 0; i < t->recipe.step_count; i++) {
        const proa_step *step = &t->recipe.steps[i];
        if (step->kind == PROA_STEP_NORMALIZE) continue;
        t->height = step->height; /* which is 0 after resize_short */
        t->least_width = t->most_width = step->width;
    }
    if (!t->height)
        return proa_fail(error, PROA_UNSUPPORTED,
                         "%s: its steps must give every image one size, to make batches",
                         t->settings->key);
    const proa_yaml *labels = t->recipe.labels;
    for (int64_t i = 0; i < count; i++) {
        char number[24];
        snprintf(number, sizeof number, "%lld", (long long)i);
        const proa_yaml *label = labels && (size_t)i < labels->count ? &labels->items[i] : NULL;
        PROA_TRY(proa_classes_add(&t->classes, proa_yaml_text(label, number), i, error));
    }
    return PROA_OK;
}

static void study_output(proa_trainee *t, const proa_tensor *output, int width) {
    const float *scores = output->data;
    double sum = 0, least = 0;
    for (size_t i = 0; i < t->classes.count; i++) {
        sum += scores[i];
        least = fmin(least, scores[i]);
    }
    t->gives_probabilities = least == 0 && fabs(sum - 1) < 1e-3;
    t->pixels_per_step = output->rank == 3 ? width / (double)output->shape[1] : 0;
}

/* Runs the model on a blank image, to learn what its ports do not say. */
static proa_code probe(proa_trainee *t, const proa_model *model, proa_error *error) {
    int width = t->least_width ? t->least_width : PROBE_WIDTH;
    proa_tensor blank = {calloc(3 * (size_t)t->height * (size_t)width, sizeof(float)),
                         PROA_F32,
                         4,
                         {1, 3, t->height, width}};
    proa_context *context = NULL;
    proa_code code =
        blank.data ? proa_context_create(model, &context, error) : proa_fail_memory(error);
    if (!code) code = proa_run(context, &blank, 1, error);
    const proa_tensor *output = code ? NULL : proa_context_output(context, 0);
    if (output && (output->shape[0] != 1 || !output->shape[1]))
        code = proa_fail(error, PROA_UNSUPPORTED, "its output has no row for each image");
    else if (output)
        study_output(t, output, width);
    proa_context_free(context);
    free(blank.data);
    return code ? proa_wrap(error, "%s", t->path) : PROA_OK;
}

static proa_code study(proa_trainee *t, const proa_model *model, const proa_train_options *options,
                       proa_error *error) {
    const proa_port *input = proa_model_input(model, 0), *output = proa_model_output(model, 0);
    if (proa_model_input_count(model) != 1 || proa_model_output_count(model) != 1 ||
        input->rank != 4 || output->dtype != PROA_F32 || output->rank < 2 || output->rank > 3 ||
        output->shape[output->rank - 1] < 2)
        return proa_fail(error, PROA_UNSUPPORTED,
                         "%s: only a text recognizer or an image classifier can be trained, which "
                         "takes images and gives a float32 score for each class",
                         t->path);
    if (input->shape[0] >= 0)
        return proa_fail(error, PROA_UNSUPPORTED,
                         "%s: its batch size is fixed; export it with one that may change",
                         t->path);
    if (output->rank == 2 && options->dictionary)
        return proa_fail(error, PROA_BAD_ARGUMENT, "%s: a classifier has no dictionary", t->path);
    PROA_TRY(read_settings(t, error));
    PROA_TRY(output->rank == 3                       ? open_recognizer(t, input, options, error)
             : !t->settings && output->shape[1] == 2 ? open_line_classifier(t, error)
                                                     : open_classifier(t, output->shape[1], error));
    t->first_class_count = t->classes.count;
    return probe(t, model, error);
}

proa_code proa_trainee_open(proa_trainee *trainee, const char *path,
                            const proa_train_options *options, const proa_options *model_options,
                            proa_error *error) {
    trainee->path = path;
    trainee->loading = (proa_options)PROA_OPTIONS_INIT;
    trainee->loading.max_memory = model_options->max_memory;
    trainee->loading.timeout = model_options->timeout;
    trainee->classes.may_add = options->add_classes;
    proa_model *model;
    PROA_TRY(proa_model_load(path, &trainee->loading, &model, error));
    proa_code code = study(trainee, model, options, error);
    proa_model_free(model);
    if (code) return code;
    PROA_TRY(proa_weights_open(path, &trainee->weights, error));
    return options->classes ? proa_classes_replace(&trainee->classes, options->classes, error)
                            : PROA_OK;
}

void proa_trainee_close(proa_trainee *trainee) {
    proa_weights_free(trainee->weights);
    proa_ocr_model_free(&trainee->line_classifier.model);
    proa_heap_free(&trainee->classes.heap);
    proa_heap_free(&trainee->heap);
}

/* ---- Classes ---- */

bool proa_has_other_classes(const proa_trainee *trainee) {
    for (size_t i = 0; i < trainee->classes.count; i++)
        if (trainee->classes.items[i].source != (int64_t)i) return true;
    return trainee->classes.count != trainee->first_class_count;
}

proa_code proa_trainee_fit_classes(proa_trainee *trainee, proa_error *error) {
    trainee->classes.may_add = false;
    if (!proa_has_other_classes(trainee)) return PROA_OK;
    if (trainee->kind == PROA_LINE_CLASSIFIER)
        return proa_fail(error, PROA_UNSUPPORTED,
                         "%s: a classifier needs an inference.yml to be given other classes",
                         trainee->path);
    size_t count = trainee->classes.count;
    int64_t *sources = PROA_NEW(&trainee->heap, int64_t, count);
    if (!sources) return proa_fail_memory(error);
    for (size_t i = 0; i < count; i++) sources[i] = trainee->classes.items[i].source;
    return proa_weights_set_classes(trainee->weights, sources, count, error);
}

/* ---- Samples ---- */

/* CTC needs a step for each character, and a blank between two that are the same. */
static int64_t width_for(const proa_trainee *t, proa_label label) {
    int64_t steps = label.length;
    for (int32_t i = 1; i < label.length; i++) steps += label.classes[i] == label.classes[i - 1];
    return (int64_t)ceil((double)steps * t->pixels_per_step);
}

static proa_code place_line(const proa_trainee *t, proa_label label, proa_ocr_input *input,
                            proa_error *error) {
    int64_t needed = width_for(t, label);
    if (needed > t->most_width)
        return proa_fail(error, PROA_BAD_INPUT,
                         "the label needs a width of %lld pixels, and max-width is %d",
                         (long long)needed, t->most_width);
    input->height = t->height;
    input->width = (int)proa_min(
        proa_scaled_width(t->height, input->view->width, input->view->height), t->most_width);
    int padded = proa_padded_width((int)proa_max(input->width, needed));
    input->window =
        (proa_window){0, 0, (int)proa_limit(padded, t->least_width, t->most_width), t->height};
    return PROA_OK;
}

static proa_code prepare(const proa_trainee *t, const proa_image *image, proa_sample *sample,
                         proa_error *error) {
    if (t->kind == PROA_CLASSIFIER) {
        proa_prepared ready;
        proa_code code = proa_prepare(&t->recipe, image, &ready, error);
        sample->elements = ready.planes;
        sample->width = ready.width;
        return code;
    }
    proa_view view = proa_view_of(image);
    proa_ocr_input input = {&view};
    if (t->kind == PROA_RECOGNIZER)
        PROA_TRY(place_line(t, sample->label, &input, error));
    else
        input = proa_classifier_input(&t->line_classifier, &view);
    sample->width = input.window.width;
    proa_feed feed = {0};
    proa_code code = proa_feed_resized(&input, 1, t->takes_bgr, 1, &feed, error);
    sample->elements = feed.pixels.pixels;
    return code;
}

proa_code proa_sample_load(const proa_trainee *trainee, const char *path, proa_sample *sample,
                           proa_error *error) {
    proa_image image;
    PROA_TRY(proa_image_read(path, &image, error));
    proa_code code = prepare(trainee, &image, sample, error);
    proa_image_free(&image);
    return code;
}

size_t proa_samples_pack(const proa_trainee *trainee, const proa_sample *samples, int64_t count,
                         int width, proa_heap *heap, proa_tensor inputs[PROA_MOST_INPUTS]) {
    int64_t height = trainee->height, longest = 1;
    for (int64_t i = 0; i < count; i++) longest = proa_max(longest, samples[i].label.length);
    bool has_floats = trainee->kind == PROA_CLASSIFIER, is_text = trainee->classes.is_text;
    size_t pixel = has_floats ? 3 * sizeof(float) : 3, stride = pixel * (size_t)width;
    uint8_t *row = proa_heap_alloc(heap, (size_t)(count * height), stride);
    int32_t *labels = PROA_NEW(heap, int32_t, (size_t)(count * longest));
    int32_t *lengths = PROA_NEW(heap, int32_t, (size_t)count);
    if (!row || !labels || !lengths) return 0;
    inputs[0] = has_floats ? (proa_tensor){row, PROA_F32, 4, {count, 3, height, width}}
                           : (proa_tensor){row, PROA_U8, 4, {count, height, width, 3}};
    inputs[1] = (proa_tensor){labels, PROA_I32, is_text ? 2 : 1, {count, longest}};
    inputs[2] = (proa_tensor){lengths, PROA_I32, 1, {count}};
    for (const proa_sample *s = samples; s < samples + count; s++, labels += longest) {
        size_t filled = pixel * (size_t)s->width; /* floats come at the full width */
        for (int64_t y = 0; y < height; y++, row += stride) {
            memcpy(row, (const uint8_t *)s->elements + (size_t)y * filled, filled);
            memset(row + filled, PROA_MID_GREY, stride - filled);
        }
        memcpy(labels, s->label.classes, (size_t)s->label.length * sizeof *labels);
        *lengths++ = s->label.length;
    }
    return is_text ? 3 : 2;
}

/* ---- The loss ---- */

static proa_value *add_image(const proa_trainee *t, proa_builder *builder) {
    int width = t->least_width ? t->least_width : -1;
    if (t->kind != PROA_CLASSIFIER)
        return proa_add_normalization(builder, proa_add_image_input(builder, -1, width, t->height),
                                      &t->normalization);
    return proa_builder_input(builder,
                              &(proa_port){"image", PROA_F32, 4, {-1, 3, t->height, width}});
}

/* The logarithms of probabilities are logits too, but those before the softmax never underflow. */
static proa_value *logits_of(const proa_trainee *t, proa_builder *builder, proa_value *scores) {
    proa_value *logits = t->gives_probabilities ? proa_value_operand(scores, "softmax", 0) : scores;
    if (logits) return logits;
    proa_value *least = proa_builder_constant(builder, &(proa_tensor){&(float){FLT_MIN}, PROA_F32});
    return unary(builder, "log", plus(builder, scores, least));
}

proa_value *proa_add_losses(proa_trainee *trainee, proa_builder *builder,
                            proa_value *const *weights) {
    bool is_text = trainee->classes.is_text;
    proa_value *image = add_image(trainee, builder);
    proa_value *labels =
        proa_builder_input(builder, &(proa_port){"labels", PROA_I32, is_text ? 2 : 1, {-1, -1}});
    proa_value *lengths =
        is_text ? proa_builder_input(builder, &(proa_port){"lengths", PROA_I32, 1, {-1}}) : NULL;
    proa_value *logits = logits_of(
        trainee, builder,
        proa_builder_import_weights(builder, trainee->weights, weights, &image, 1).items[0]);
    proa_builder_output(builder, "best",
                        OP(builder, "argmax", OPERAND(logits), INTEGER("axis", is_text ? 2 : 1)));
    return is_text ? OP(builder, "ctc_loss", OPERAND(logits), OPERAND(labels), OPERAND(lengths))
                   : binary(builder, "cross_entropy", logits, labels);
}
