/* What a run has measured so far. A checkpoint holds it byte for byte. */
#ifndef PROA_TRAIN_HISTORY_H
#define PROA_TRAIN_HISTORY_H

#include "train/batch.h"

enum { PROA_CURVE_POINTS = 200 };

typedef struct proa_history {
    int64_t epoch_count;                  /* that have been validated, with the model as it came */
    proa_tally running;                   /* the batches since then */
    proa_tally points[PROA_CURVE_POINTS]; /* each for an equal share of the run's steps */
    proa_epoch epochs[];
} proa_history;

/* Draws the loss and the accuracy over a run of so many epochs, as a PNG file. */
proa_code proa_draw_curve(const proa_history *history, int epochs, const char *path,
                          proa_error *error);

#endif
