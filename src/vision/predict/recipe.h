/* What an inference.yml says to do before and after a classifier or a detector. */
#ifndef PROA_VISION_PREDICT_RECIPE_H
#define PROA_VISION_PREDICT_RECIPE_H

#include "vision/network.h"
#include "vision/predict/filters.h"

typedef enum proa_step_kind {
    /* These work on bytes, and come first. */
    PROA_STEP_RESIZE,       /* to the size */
    PROA_STEP_RESIZE_SHORT, /* until the short side is `width` */
    PROA_STEP_FIT,          /* until the long and the short side are within those of the size */
    PROA_STEP_CROP,         /* the size, from the centre */
    PROA_STEP_LETTERBOX,    /* makes the long side `width`, and centres that on black; gives BGR */
    PROA_STEP_CENTRE,       /* on black, up to the next multiples of 32; gives BGR */
    /* These work on floats. */
    PROA_STEP_NORMALIZE,
    PROA_STEP_PAD,       /* to the size, at the right and the bottom */
    PROA_STEP_PAD_STRIDE /* likewise, to multiples of `width` */
} proa_step_kind;

typedef struct proa_step {
    proa_step_kind kind;
    int width, height;
    proa_filter filter;
    proa_normalization normalization;
    double fill[3];
} proa_step;

typedef struct proa_recipe {
    bool is_detector;
    proa_step *steps;
    size_t step_count;
    const proa_yaml *labels; /* a list, or NULL */
    int top;
    float threshold;
    int64_t max_pixels; /* in what any step makes */
} proa_recipe;

/* Reads the inference.yml beside a model. The recipe lives in `heap`. */
proa_code proa_recipe_read(const char *model, proa_heap *heap, proa_recipe *out_recipe,
                           proa_error *error);

#endif
