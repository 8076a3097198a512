/* The model that is being trained: its weights, its classes, and how an image is prepared for it.
 */
#ifndef PROA_TRAIN_TRAINEE_H
#define PROA_TRAIN_TRAINEE_H

#include "base/file.h"
#include "train/classes.h"
#include "vision/ocr/classifier.h"
#include "vision/predict/recipe.h"

#include <proa/train.h>
#include <proa/weights.h>

typedef enum proa_trainee_kind {
    PROA_RECOGNIZER,
    PROA_CLASSIFIER,     /* which takes floats, by its recipe; the others take bytes */
    PROA_LINE_CLASSIFIER /* PaddleOCR 2's, which has no inference.yml */
} proa_trainee_kind;

/* A zeroed one can be closed. */
typedef struct proa_trainee {
    proa_heap heap;
    const char *path;
    proa_options loading;       /* to study it: on the CPU, within the caller's limits */
    const proa_yaml *settings;  /* NULL if it has no inference.yml */
    proa_file settings_file;    /* a copy of it */
    bool settings_list_classes; /* as it came, or have no need to */
    proa_weights *weights;
    proa_classes classes;
    size_t first_class_count;
    proa_trainee_kind kind;
    proa_recipe recipe;
    proa_classifier line_classifier;
    proa_normalization normalization;
    bool takes_bgr;
    int height, least_width, most_width; /* of its input */
    double pixels_per_step;              /* of a recognizer's output */
    bool gives_probabilities;            /* as opposed to logits */
} proa_trainee;

proa_code proa_trainee_open(proa_trainee *trainee, const char *path,
                            const proa_train_options *options, const proa_options *model_options,
                            proa_error *error);
void proa_trainee_close(proa_trainee *trainee);

/* Whether its classes are no longer those that it came with. */
bool proa_has_other_classes(const proa_trainee *trainee);

/* Changes the last layer to suit the classes, once they are all known. */
proa_code proa_trainee_fit_classes(proa_trainee *trainee, proa_error *error);

/* An image as the model takes it, with its label. */
typedef struct proa_sample {
    void *elements; /* the caller frees them, even after a failure */
    int width;
    proa_label label;
} proa_sample;

/* The sample has its label already. Any number of threads may do this at once. */
proa_code proa_sample_load(const proa_trainee *trainee, const char *path, proa_sample *sample,
                           proa_error *error);

enum { PROA_MOST_INPUTS = 3 };

/* Puts samples together, padded to `width`, as the inputs that proa_add_losses adds. They live in
 * `heap`. Returns how many there are, or 0 if memory runs out. */
size_t proa_samples_pack(const proa_trainee *trainee, const proa_sample *samples, int64_t count,
                         int width, proa_heap *heap, proa_tensor inputs[PROA_MOST_INPUTS]);

/* Adds the model around `weights`, which are as for proa_builder_import_weights, and an output with
 * the best classes. Gives each sample's loss. */
proa_value *proa_add_losses(proa_trainee *trainee, proa_builder *builder,
                            proa_value *const *weights);

#endif
