/* Some rows, their images, and how well a model did on them. */
#ifndef PROA_TRAIN_BATCH_H
#define PROA_TRAIN_BATCH_H

#include "train/trainee.h"

/* A zeroed one is empty. */
typedef struct proa_batch {
    proa_heap heap;
    proa_row *rows;
    proa_sample *samples; /* once it is loaded */
    int64_t count;
    int width; /* of the widest of them */
} proa_batch;

/* Where a row has several images, `choice` picks among them. */
proa_code proa_batch_load(proa_batch *batch, proa_trainee *trainee, uint64_t choice, int threads,
                          proa_error *error);
void proa_batch_free(proa_batch *batch);

/* Sums over images. They are all doubles, so that ranks can add them up in one call. */
typedef struct proa_tally {
    double images, loss, right, edits, characters;
} proa_tally;

/* Adds all but the loss. `best` is the output that proa_add_losses adds, for `count` samples. */
proa_code proa_tally_samples(proa_tally *tally, const proa_classes *classes,
                             const proa_sample *samples, int64_t count, const proa_tensor *best,
                             proa_error *error);
void proa_tally_add(proa_tally *tally, const proa_tally *more);
proa_score proa_tally_score(const proa_tally *tally);

#endif
