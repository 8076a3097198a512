/* Takes an image through a recipe's steps, to what the model reads. */
#ifndef PROA_VISION_PREDICT_PREPARE_H
#define PROA_VISION_PREDICT_PREPARE_H

#include "vision/predict/recipe.h"

typedef struct proa_prepared {
    float *planes; /* 3 x height x width; the caller frees them, even after a failure */
    int width, height;
    int64_t max_pixels;
    float shape[2], scale[2]; /* y and x: the size that the image was resized to, and the factor */
} proa_prepared;

proa_code proa_prepare(const proa_recipe *recipe, const proa_image *image, proa_prepared *out,
                       proa_error *error);

#endif
