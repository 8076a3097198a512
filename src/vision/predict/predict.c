/* Joins a recipe and its model behind <proa/predict.h>. */
#include "vision/predict/items.h"
#include "vision/predict/prepare.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum role { IMAGE, SHAPE, SCALE, ROLE_COUNT } role;

struct proa_predictor {
    proa_heap heap;
    proa_recipe recipe;
    proa_model *model;
    role roles[ROLE_COUNT];        /* of the model's inputs */
    _Atomic(proa_context *) spare; /* the last call's, kept for the next */
};

typedef struct owned_prediction {
    proa_prediction prediction;
    proa_heap heap;
} owned_prediction;

/* ---- Loading --------------------------------------------------------------------------------- */

static role role_of(const proa_port *port) {
    if (port->dtype != PROA_F32) return ROLE_COUNT;
    if (strcmp(port->name, "im_shape") == 0) return SHAPE;
    if (strcmp(port->name, "scale_factor") == 0) return SCALE;
    return port->rank == 4 ? IMAGE : ROLE_COUNT;
}

static proa_code find_roles(proa_predictor *p, proa_error *error) {
    bool is_taken[ROLE_COUNT] = {0};
    const proa_port *port;
    for (size_t i = 0; (port = proa_model_input(p->model, i)); i++) {
        role found = role_of(port);
        if (found == ROLE_COUNT || is_taken[found])
            return proa_fail(error, PROA_UNSUPPORTED,
                             "the input '%s' is not supported; there may be one float32 image, "
                             "'im_shape' and 'scale_factor'",
                             port->name);
        is_taken[found] = true;
        p->roles[i] = found;
    }
    if (!is_taken[IMAGE]) return proa_fail(error, PROA_UNSUPPORTED, "it takes no image");
    if (p->recipe.is_detector && !is_taken[SCALE] && !is_taken[SHAPE])
        return proa_fail(error, PROA_UNSUPPORTED,
                         "it takes no 'scale_factor', so its boxes would not fit the image");
    return PROA_OK;
}

static proa_code load(proa_predictor *p, const char *path, const proa_options *options,
                      proa_error *error) {
    if (options && options->size >= sizeof *options &&
        (options->inputs_on_device || options->outputs_on_device))
        return proa_fail(error, PROA_BAD_ARGUMENT,
                         "a predictor's inputs and outputs are the host's");
    PROA_TRY(proa_model_load(path, options, &p->model, error));
    PROA_TRY(proa_recipe_read(path, &p->heap, &p->recipe, error));
    size_t affordable = options ? options->max_memory / (3 * sizeof(float)) : 0;
    if (affordable) p->recipe.max_pixels = proa_min(p->recipe.max_pixels, (int64_t)affordable);
    if (proa_items_check(&p->recipe, p->model, error) || find_roles(p, error))
        return proa_wrap(error, "%s", path);
    return PROA_OK;
}

proa_code proa_predictor_create(const char *path, const proa_options *options,
                                proa_predictor **out_predictor, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_predictor = NULL;
    proa_predictor *p = calloc(1, sizeof *p);
    if (!p) return proa_fail_memory(error);
    proa_code code = load(p, path, options, error);
    if (code)
        proa_predictor_free(p);
    else
        *out_predictor = p;
    return code;
}

void proa_predictor_free(proa_predictor *predictor) {
    if (!predictor) return;
    proa_context_free(predictor->spare);
    proa_model_free(predictor->model);
    proa_heap_free(&predictor->heap);
    free(predictor);
}

/* ---- Predicting ------------------------------------------------------------------------------ */

static proa_code apply_settings(const proa_predict_settings *settings, proa_recipe *recipe,
                                proa_error *error) {
    if (!settings) return PROA_OK;
    if (settings->size < sizeof *settings)
        return proa_fail(error, PROA_BAD_ARGUMENT, "start from PROA_PREDICT_SETTINGS_INIT");
    if (settings->top < 0)
        return proa_fail(error, PROA_BAD_ARGUMENT, "top cannot be %d", settings->top);
    if (!(settings->threshold <= 1))
        return proa_fail(error, PROA_BAD_ARGUMENT, "the threshold must be from 0 to 1");
    if (settings->top) recipe->top = settings->top;
    if (settings->threshold >= 0) recipe->threshold = settings->threshold;
    return PROA_OK;
}

static proa_code run(const proa_predictor *p, const proa_image *image, proa_context *context,
                     proa_error *error) {
    proa_prepared ready;
    proa_code code = proa_prepare(&p->recipe, image, &ready, error);
    const proa_tensor by_role[] = {
        [IMAGE] = {ready.planes, PROA_F32, 4, {1, 3, ready.height, ready.width}},
        [SHAPE] = {ready.shape, PROA_F32, 2, {1, 2}},
        [SCALE] = {ready.scale, PROA_F32, 2, {1, 2}},
    };
    proa_tensor inputs[ROLE_COUNT];
    size_t count = proa_model_input_count(p->model);
    for (size_t i = 0; i < count; i++) inputs[i] = by_role[p->roles[i]];
    if (!code) code = proa_run(context, inputs, count, error);
    free(ready.planes);
    return code;
}

static proa_code predict(proa_predictor *p, const proa_recipe *recipe, const proa_image *image,
                         owned_prediction *out, proa_error *error) {
    proa_context *context = atomic_exchange(&p->spare, NULL);
    if (!context) PROA_TRY(proa_context_create(p->model, &context, error));
    out->prediction =
        (proa_prediction){image->width, image->height, .has_boxes = recipe->is_detector};
    proa_code code = run(p, image, context, error);
    if (!code) code = proa_items_read(recipe, context, &out->heap, &out->prediction, error);
    proa_context_free(atomic_exchange(&p->spare, context));
    return code;
}

proa_code proa_predict(proa_predictor *predictor, const proa_image *image,
                       const proa_predict_settings *settings, proa_prediction **out_prediction,
                       proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_prediction = NULL;
    proa_recipe recipe = predictor->recipe;
    PROA_TRY(apply_settings(settings, &recipe, error));
    PROA_TRY(proa_check_viewable(image, error));
    owned_prediction *owned = calloc(1, sizeof *owned);
    if (!owned) return proa_fail_memory(error);
    proa_code code = predict(predictor, &recipe, image, owned, error);
    if (code)
        proa_prediction_free(&owned->prediction);
    else
        *out_prediction = &owned->prediction;
    return code;
}

void proa_prediction_free(proa_prediction *prediction) {
    owned_prediction *owned = (owned_prediction *)prediction;
    if (owned) proa_heap_free(&owned->heap);
    free(owned);
}

/* ---- Drawing --------------------------------------------------------------------------------- */

static uint32_t colour_of(const proa_item *item) {
    static const uint32_t colours[] = {0xD7263D, 0x1B6CA8, 0x2E8540, 0xF49D37, 0x7B2D8E,
                                       0x00A6A6, 0x8C5A2B, 0xE85D9E, 0x4A4E69, 0xB5C400};
    return colours[(unsigned)item->class_id % PROA_COUNT(colours)];
}

/* The best labels are drawn last, over the others. A classifier's make a list at the top left. */
void proa_prediction_draw(const proa_prediction *prediction, proa_image *image) {
    for (size_t i = 0; prediction->has_boxes && i < prediction->count; i++)
        proa_image_draw_outline(image, prediction->items[i].corners, 4,
                                colour_of(&prediction->items[i]));
    for (size_t i = prediction->count; i--;) {
        const proa_item *item = &prediction->items[i];
        char text[128];
        snprintf(text, sizeof text, "%.80s %.2f", item->label, item->score);
        float below = (float)(i + 1) * (float)proa_image_label_height(image);
        proa_image_draw_label(image, item->box[0], prediction->has_boxes ? item->box[1] : below,
                              text, colour_of(item));
    }
}
