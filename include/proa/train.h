/* Fine-tunes a text recognizer or an image classifier on a list of labelled images. It is part of
 * libproa-vision, and docs/training.md is the guide.
 *
 *     proa_train_options training = PROA_TRAIN_OPTIONS_INIT;
 *     training.data = "meters/train.txt";
 *     if (proa_train("PP-OCRv5_mobile_rec", "meter_rec", &training, NULL, &error))
 *         return puts(error.message);
 *
 * Under mpirun every rank makes the same call, and they share each batch. Rank 0 alone reads and
 * writes the output folder. A failure on any rank is a failure on all. */
#ifndef PROA_TRAIN_H
#define PROA_TRAIN_H

#include <proa/step.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each is NaN if there were no images. */
typedef struct proa_score {
    double loss;       /* the mean for an image: CTC's, or cross-entropy */
    double accuracy;   /* the share of lines that are read exactly, or of classes that are right */
    double error_rate; /* edits for each character of the labels, or the share of wrong classes */
} proa_score;

typedef struct proa_epoch {
    proa_score training;   /* of its batches, as each was met */
    proa_score validation; /* at its end */
} proa_epoch;

typedef enum proa_train_stage {
    PROA_TRAIN_CHECKING, /* the rows of the lists */
    PROA_TRAIN_LEARNING,
    PROA_TRAIN_VALIDATING,
    PROA_TRAIN_FINISHED /* the model has been saved */
} proa_train_stage;

/* While the rows are being checked, only the first three fields are set. */
typedef struct proa_train_status {
    proa_train_stage stage;
    int64_t done, total; /* rows while checking, and then the whole run's steps */
    proa_score running;  /* of this epoch's batches so far */
    /* [0] is the model as it came, and one follows for each epoch that has ended, even before the
     * run was resumed. */
    const proa_epoch *history;
    size_t history_count;
    int epochs;
    int64_t training_rows, validation_rows;
    int64_t classes, new_classes;
    int64_t trained_weights, frozen_weights; /* in elements */
} proa_train_status;

/* Start from PROA_TRAIN_OPTIONS_INIT. */
typedef struct proa_train_options {
    size_t size;             /* sizeof(proa_train_options), so that later versions can append */
    const char *data;        /* the label list */
    const char *validation;  /* a second list; if NULL, a share of the first is held out */
    double validation_share; /* from 0 to 0.9 */
    const char *images;      /* where the lists' paths start; NULL for each list's own folder */
    const char *dictionary;  /* a recognizer's present characters, if its folder lacks them */
    const char *classes;     /* a file of the classes or characters that the result is to have */
    bool add_classes;        /* a character or a class's name that is unknown is added */
    /* The weights that stay as they are, joined by commas: "body" for all but the last layer, "60%"
     * for that share from the first on, or a name, which may have a shell's wildcards. */
    const char *freeze;
    int epochs;    /* 0 chooses by the number of rows */
    int batch;     /* images in a step, over all ranks */
    int max_width; /* a recognizer's lines are squeezed to this, at the model's height */
    int64_t seed;  /* of the split and the order */
    /* The rate climbs to `learning_rate`, and then falls along a cosine to 0 at the last step. */
    proa_method method;
    double learning_rate; /* 0 chooses by the method */
    int64_t warmup_steps; /* -1 for a tenth of the run */
    double weight_decay, clip_norm;
    bool shard;
    proa_dtype gradient_dtype;
    bool resume;               /* goes on from the output folder's checkpoint, if it has one */
    double checkpoint_seconds; /* between checkpoints; 0 writes one after every step */
    /* Called often, on the calling thread. If it returns true on any rank, the run writes a
     * checkpoint and ends with PROA_CANCELLED. It may be NULL. */
    bool (*report)(void *user, const proa_train_status *status);
    void *user;
} proa_train_options;

#define PROA_TRAIN_OPTIONS_INIT                                                                    \
    {                                                                                              \
        sizeof(proa_train_options), NULL, NULL, 0.1, NULL, NULL, NULL, false, NULL, 0, 8, 1280, 0, \
            PROA_ADAMW, 0, -1, 0, 5, false, PROA_F32, false, 60, NULL, NULL                        \
    }

/* `model` and `options` are as in proa_model_load. The folder `output` is made, and gets the new
 * model, a checkpoint and loss.png. One that holds a model is refused, unless this run is resumed
 * in it. Rows that cannot be used fail with PROA_BAD_INPUT before the first step, and the message
 * lists the first few by line. */
PROA_API PROA_NODISCARD proa_code proa_train(const char *model, const char *output,
                                             const proa_train_options *training,
                                             const proa_options *options, proa_error *error);

#ifdef __cplusplus
}
#endif
#endif
