/* The rows that a run trains and validates on, and their order. Both are worked out from the seed
 * and the step alone, so nothing is kept for a row, and a checkpoint needs no more than its step.
 */
#ifndef PROA_TRAIN_DATA_H
#define PROA_TRAIN_DATA_H

#include "train/batch.h"

#include <proa/job.h>

/* A zeroed one can be closed. */
typedef struct proa_data {
    proa_label_list lists[2];
    int list_count;
    int64_t training_count, validation_count;
    int64_t batch, steps_per_epoch;
    uint64_t seed;
} proa_data;

proa_code proa_data_open(proa_data *data, proa_trainee *trainee, const proa_train_options *options,
                         proa_error *error);
void proa_data_close(proa_data *data);

/* Fills an empty batch with this rank's part of a step's rows. */
proa_code proa_training_rows(proa_data *data, int64_t step, const proa_job *job, proa_batch *batch,
                             proa_error *error);

/* Likewise with its part of the `count` validation rows from `first` on. */
proa_code proa_validation_rows(proa_data *data, int64_t first, int64_t count, const proa_job *job,
                               proa_batch *batch, proa_error *error);

/* Spreads a number's bits over all of the result's. */
uint64_t proa_scramble(uint64_t number);

#endif
