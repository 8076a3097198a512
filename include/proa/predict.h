/* Classifies images and finds objects in them, by the steps in a model's inference.yml. It is part
 * of libproa-vision, and docs/predict.md lists the steps.
 *
 *     proa_predictor *predictor;
 *     proa_prediction *found;
 *     if (proa_predictor_create("PP-DocLayout-S", NULL, &predictor, &error) ||
 *         proa_predict(predictor, &image, NULL, &found, &error))
 *         return puts(error.message);
 *     for (size_t i = 0; i < found->count; i++) puts(found->items[i].label);
 *
 * Any number of threads may predict with one proa_predictor at once. */
#ifndef PROA_PREDICT_H
#define PROA_PREDICT_H

#include <proa/image.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct proa_predictor proa_predictor;

/* `path` and `options` are as in proa_model_load. The inference.yml lies beside the program, and a
 * step in it that proa lacks is refused by name. */
PROA_API PROA_NODISCARD proa_code proa_predictor_create(const char *path,
                                                        const proa_options *options,
                                                        proa_predictor **out_predictor,
                                                        proa_error *error);
PROA_API void proa_predictor_free(proa_predictor *predictor); /* NULL is ignored */

/* Start from PROA_PREDICT_SETTINGS_INIT, which leaves both to the inference.yml. */
typedef struct proa_predict_settings {
    size_t size;
    int top;         /* most items, the best by score; 0 for the default */
    float threshold; /* an item must score above this; negative for the default */
} proa_predict_settings;

#define PROA_PREDICT_SETTINGS_INIT                                                                 \
    { sizeof(proa_predict_settings), 0, -1 }

/* A class that the image belongs to, or an object in it. An object's place is in the pixels of the
 * image that was given, and lies within it. */
typedef struct proa_item {
    int class_id;
    const char *label; /* UTF-8; the class's number if the inference.yml has no name for it */
    float score;
    float box[4];     /* left, top, right and bottom */
    float corners[8]; /* x0, y0, x1, y1 and so on: of that box, or of a slanted one inside it */
} proa_item;

typedef struct proa_prediction {
    int width, height;      /* of the image */
    bool has_boxes;         /* it is a detector's */
    const proa_item *items; /* the best first, or in reading order if the model gives one */
    size_t count;
} proa_prediction;

/* `settings` may be NULL, and hold for this call alone. The result may outlive the predictor. */
PROA_API PROA_NODISCARD proa_code proa_predict(proa_predictor *predictor, const proa_image *image,
                                               const proa_predict_settings *settings,
                                               proa_prediction **out_prediction, proa_error *error);
PROA_API void proa_prediction_free(proa_prediction *prediction); /* NULL is ignored */

/* Draws each item's label and score on the image, and each object's outline. */
PROA_API void proa_prediction_draw(const proa_prediction *prediction, proa_image *image);

#ifdef __cplusplus
}
#endif
#endif
