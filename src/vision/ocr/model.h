/* What the pipeline's five models have in common: settings, loading, and contexts to lend. */
#ifndef PROA_VISION_OCR_MODEL_H
#define PROA_VISION_OCR_MODEL_H

#include "vision/network.h"
#include "vision/ocr/feed.h"

#include <stdatomic.h>

/* A zeroed one is a stage that does not run. */
typedef struct proa_ocr_model {
    proa_heap heap;
    const char *path;
    const proa_yaml *settings; /* NULL if it has no inference.yml */
    const proa_yaml *steps;    /* of its pre-processing */
    proa_model *compiled;
    bool takes_bgr, resizes; /* the second, if that is compiled into it */
    _Atomic(proa_context *) idle[PROA_MAX_THREADS];
} proa_ocr_model;

/* Reads the settings, if there are any. They must name `post_process` as the key or the name of
 * their PostProcess, unless that is NULL. `role` is what the model should be, for messages. */
proa_code proa_ocr_model_open(proa_ocr_model *model, const char *path, const char *role,
                              const char *post_process, proa_error *error);

/* Puts the settings' file before a message, if there is an error. */
proa_code proa_blame_settings(const proa_ocr_model *model, proa_code code, proa_error *error);

typedef struct proa_ocr_network {
    const char *role;
    int width, height;                /* -1 if it may change */
    proa_normalization normalization; /* these two hold unless the settings say otherwise */
    bool takes_bgr;
    int rank; /* of the model's one output */
    /* Adds the outputs that the stage wants of that one, or returns false if it cannot. */
    bool (*add_outputs)(proa_builder *builder, proa_value *output, void *user);
    void *user;
    bool takes_batches;
} proa_ocr_network;

proa_code proa_ocr_model_compile(proa_ocr_model *model, const proa_ocr_network *network,
                                 const proa_options *options, proa_error *error);
void proa_ocr_model_free(proa_ocr_model *model);

/* Who runs a model, and how. */
typedef struct proa_runner {
    int seat, threads;
    bool (*should_stop)(void *user);
    void *user;
} proa_runner;

/* On success the outputs are in a borrowed context, which the caller gives back. */
proa_code proa_ocr_model_run(proa_ocr_model *model, const proa_ocr_input *input,
                             const proa_runner *runner, proa_context **out_context,
                             proa_error *error);
/* The same for inputs whose windows are all of one size. */
proa_code proa_ocr_model_run_batch(proa_ocr_model *model, const proa_ocr_input *inputs, int count,
                                   const proa_runner *runner, proa_context **out_context,
                                   proa_error *error);
void proa_ocr_model_give_back(proa_ocr_model *model, const proa_runner *runner,
                              proa_context *context);

/* Hands the memory of the idle contexts back to the system. */
void proa_ocr_model_trim(proa_ocr_model *model);

#endif
